"""Whether someone earns, and how much if so (Cragg 1971; Duan and others 1983).

The two parts share no parameter, so each is sampled alone. Their draws are then laid side by side
as one model's, whose terms are the amount's and then the rate's.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from riverside.models.amounts import Amounts
from riverside.models.family import Scored
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import Trial
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.kernels.moments import mean_over_rows
from riverside.models.kernels.tables import moment
from riverside.models.model import HierarchicalModel
from riverside.models.priors import PERSON_PRIOR
from riverside.models.probit import HierarchicalProbit
from riverside.models.samplers.maximum_likelihood import PooledFit
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.site_draws import Site

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor

SURE = 1e-12  # the declared chance of any stays this far from 0 and 1


class _Rate(HierarchicalProbit):
    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return super().latent(y > 0)


@dataclass(frozen=True, repr=False, kw_only=True)
class HierarchicalTwoPart(HierarchicalModel):
    """A probit for having any of the outcome, and a gamma regression for its amount if so.

    Each part has its own coefficients at each site, which the Tobit forces to move together.
    `Fit.effect_parts` splits each site's effect between them.

    Parameters
    ----------
    formula, treatment, site, site_covariates, person, cluster, blocks, weights, independent
        As in `HierarchicalTobit`.
    real, varying, pooling, prior, benchmark
        As in `HierarchicalTobit`.

    Examples
    --------
    >>> from riverside.data import load_rand_hie
    >>> model = HierarchicalTwoPart("outpdol ~ xage + female", "free", "site")
    >>> model.fit(load_rand_hie().query("year == 1"), random_state=0).effect_parts().shape[0]
    7
    """

    prefixes = ("", "rate_")

    benchmark: bool = False

    @property
    def name(self) -> str:
        return "two-part model"

    @property
    def floor(self) -> float:
        return 0.0

    @cached_property
    def part_models(self) -> tuple[Amounts, HierarchicalProbit]:
        return self.recast(Amounts), self.recast(_Rate)

    def declare(self, pieces: "Declaration") -> "Tensor":
        import pymc as pm

        chance = pm.math.invprobit(pieces.predictor(1) + pieces.intercepts(1))
        return self.part_models[0].declare(pieces, chance.clip(SURE, 1 - SURE))

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if below := int((y < 0).sum()):
            raise ValueError(
                f"The outcome {self.roles.outcome!r} has {below:,} values below 0. Use the linear "
                "model."
            )
        return y, -(y == 0).astype(np.int8)

    def term_names(self, names: list[str], treatment: str) -> list[str]:
        halves = np.reshape(super().term_names(names, treatment), (2, -1))
        return [
            f"{part}: {name}" for half in halves for part in ("amount", "rate") for name in half
        ]

    def prepare(self, trial: Trial, encoding: Encoding) -> Problem:
        amount, rate = (model.prepare(trial, encoding) for model in self.part_models)
        one = amount.scaling  # the probit's has the same scale, and no centre
        both = replace(one, c_map=block_diag(one.c_map, one.c_map), varies=np.tile(one.varies, 2))
        return replace(amount, scaling=both, parts=(amount, rate))

    def standardise(self, data: Standardised) -> tuple[Standardised, PooledFit]:
        raise TypeError("Each of the parts has its own.")

    def likelihood(self, problem: Problem) -> Likelihood:
        raise TypeError("Each of the parts has its own.")

    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        return self.moment(c, weight, site, 1)

    def moment(self, c: np.ndarray, weight: np.ndarray, site: Site, order: int) -> np.ndarray:
        """E[y^order] = Phi(t) E[y^order | y > 0], for an order of 0, 1 or 2."""
        amount, t = _predictors(site)
        spread = 1 + site.sigma**2 if order == 2 else 1
        return spread * mean_over_rows(_product, c, weight, order * amount, t)

    def more_effects(self, c: np.ndarray, weight: np.ndarray, site: Site) -> dict[str, np.ndarray]:
        """The effect on the rate; and what that adds to the mean, at both arms' average amount."""
        (amount, t), (_, rate) = _predictors(site), _parts(site)
        own, crossed = (
            mean_over_rows(_product, c, weight, a, t) for a in (amount, amount[:, ::-1])
        )
        return {
            "rate_effect": self.part_models[1].mean_outcome(c, weight, rate) @ [-1, 1],
            "through_rate": (own + crossed) @ [-0.5, 0.5],
        }

    def simulate(
        self, c: np.ndarray, person: np.ndarray, site: Site, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        each = zip(self.part_models, _parts(site), strict=True)
        amount, any_at_all = (model.simulate(c, person, part, arm, rng) for model, part in each)
        return amount * any_at_all

    def pointwise(self, rows: Scored, site: Site) -> np.ndarray:
        (amounts, probit), (amount, rate) = self.part_models, _parts(site)
        any_at_all = rows._replace(side=probit.latent(rows.y)[1])
        return amounts.pointwise(rows, amount) + probit.pointwise(any_at_all, rate)

    def _equations(self) -> list[str]:
        first, *people = self._with_intercepts(f"P({self.roles.outcome} > 0) = Phi({{}})")
        people = [line.replace("(0, ", "(0, rate_") for line in people]
        rest = self.part_models[0]._equations()  # noqa: SLF001
        return [first, *people, *rest, "each of the two parts has its own beta, gamma and Sigma"]

    def _scale_priors(self) -> list[str]:
        people = [PERSON_PRIOR.describe(f"rate_{self.unit_kind}_sd")]
        return [*super()._scale_priors(), *people * (self.roles.unit is not None), "s = 1"]


def _parts(site: Site) -> tuple[Site, Site]:
    amount, rate = np.split(site.coefficients, 2, axis=2)
    probit = Site(rate, np.ones(site.sigma.shape), site.rate_sd, site.rate_sd)
    return replace(site, coefficients=amount), probit


def _predictors(site: Site) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the log amount, and those of the probit over its total SD."""
    amount, rate = _parts(site)
    return amount.coefficients, rate.coefficients / rate.total_sd[:, :, None]


def _product(log_amount: np.ndarray, t: np.ndarray) -> np.ndarray:
    return np.exp(log_amount) * moment(0, t)
