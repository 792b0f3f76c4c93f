"""The second part of `HierarchicalTwoPart`: how much, among those who have any.

It is a gamma regression with a log link. Its score is y / E[y] - 1, so its means are right whatever
the outcome's shape, where a model of log y must guess the tail (Manning and Mullahy 2001).
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln

from riverside.models.family import Scored, by_person
from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import Trial
from riverside.models.kernels.gamma import GammaLikelihood, PanelGammaLikelihood, integrate_factors
from riverside.models.kernels.likelihood import Likelihood
from riverside.models.kernels.moments import mean_over_rows
from riverside.models.model import HierarchicalModel
from riverside.models.priors import PERSON_PRIOR
from riverside.models.samplers.maximum_likelihood import PooledFit, fit_pooled
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.site_draws import Site

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor


@dataclass(frozen=True, repr=False)
class Amounts(HierarchicalModel):
    """y ~ Gamma with the mean a_i exp(x' beta_j), and sigma as its SD over its mean.

    A person's factor a_i ~ InverseGamma(phi + 1, phi) has a mean of 1, with phi = 1 / omega^2.
    """

    def declare(self, pieces: "Declaration", chance: "Tensor | float" = 1.0) -> "Tensor":
        """``chance`` is that of having any."""
        import pymc as pm

        mean, k = pm.math.exp(pieces.predictor()), pieces.sigma() ** -2
        if pieces.has_units(0):
            phi = pieces.standard_deviation(f"{self.unit_kind}_sd", PERSON_PRIOR) ** -2
            factors = pm.InverseGamma(f"{self.unit_kind}_draws", phi + 1, phi, shape=pieces.units)
            mean *= pieces.by_row(factors)
        return pm.HurdleGamma("y", chance, k, k / mean, observed=pieces.y, dims="row")

    def likelihood_weights(self, trial: Trial) -> np.ndarray:
        return super().likelihood_weights(trial) * (trial.y > 0)

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return super().latent(np.log(y))

    def standardise(self, data: Standardised) -> tuple[Standardised, PooledFit]:
        centre = float(np.log(np.exp(data.y).mean()))  # logs have no units, so the scale is 1
        data = data.in_units(centre, 1.0)
        return data, fit_pooled(GammaLikelihood, data, centre)

    def likelihood(self, problem: Problem) -> Likelihood:
        data = problem.data
        return GammaLikelihood(data) if data.unit is None else PanelGammaLikelihood(data)

    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        return mean_over_rows(np.exp, c, weight, site.coefficients)

    def simulate(
        self, c: np.ndarray, person: np.ndarray, site: Site, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        mean, k = np.exp(site.coefficients[:, arm] @ c.T), site.sigma[:, arm, None] ** -2
        if site.ratio.any():
            phi, people = k / site.ratio[:, None] ** 2, person - person[0]
            mean *= (phi / rng.standard_gamma(phi + 1, (len(site), people[-1] + 1)))[:, people]
        return mean * rng.standard_gamma(k, mean.shape) / k

    def pointwise(self, rows: Scored, site: Site) -> np.ndarray:
        """Rows with none count for nothing."""
        some, people, k = rows.y > 0, rows.person[-1] + 1, site.sigma[:, rows.arm] ** -2
        log_y, side, person = np.log(rows.y[some, None]), rows.side[some], rows.person[some]
        r = log_y - rows.c[some] @ site.coefficients[:, rows.arm].T
        ratio, each = np.exp(r), k * (np.log(k) + r) - gammaln(k) - log_y
        if site.ratio.any():
            if side.any():
                raise ValueError(
                    f"The outcome {self.roles.outcome!r} piles up at an amount other than 0. With "
                    "people or clusters, the two-part model cannot score such rows."
                )
            own = by_person(ratio, person, people), np.bincount(person, minlength=people)
            return by_person(each, person, people) + integrate_factors(*own, k, k / site.ratio**2)
        each -= k * ratio
        for beyond, tail in ((side < 0, gammainc), (side > 0, gammaincc)):
            each[beyond] = np.log(tail(k, k * ratio[beyond]).clip(np.finfo(float).tiny))
        return by_person(each, person, people)

    def _equations(self) -> list[str]:
        y, unit = self.roles.outcome, self.roles.unit
        factor = "" if unit is None else "a_i "
        lines = [f"if so, {y} ~ Gamma with mean {factor}exp(x' beta_j) and SD sigma * mean"]
        people = f"a_i ~ InverseGamma(1 + 1 / {self.unit_kind}_sd^2) with mean 1, for each {unit}"
        return lines if unit is None else [*lines, people]
