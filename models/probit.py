"""A hierarchical model for yes/no outcomes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.support import require_support
from riverside.models.inputs.trial import Trial
from riverside.models.kernels.likelihood import Likelihood, ProbitLikelihood, TobitLikelihood
from riverside.models.kernels.moments import mean_over_rows
from riverside.models.kernels.panel import PanelTobitLikelihood
from riverside.models.kernels.tables import moment
from riverside.models.latent import LatentNormal
from riverside.models.samplers.maximum_likelihood import PooledFit, fit_pooled
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.site_draws import Site

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor


@dataclass(frozen=True, repr=False, kw_only=True)
class HierarchicalProbit(LatentNormal):
    """A probit whose coefficients vary by site, for an outcome of 0 or 1, such as employment.

    Its means are shares, and its effects are differences between them. `Fit.rate_effects` gives
    those in percentage points and as ratios.

    Parameters
    ----------
    formula, treatment, site, site_covariates, person, cluster, blocks, weights, independent
        As in `HierarchicalTobit`.
    real, varying, pooling, prior, benchmark
        As in `HierarchicalTobit`.

    Examples
    --------
    >>> from riverside.data import load_rand_hie
    >>> trial = load_rand_hie().query("year == 1").eval("any_care = meddol > 0")
    >>> fit = HierarchicalProbit("any_care ~ xage", "free", "site").fit(trial, random_state=0)
    >>> fit.rate_effects().shape[0]
    7
    """

    has_sigma = False
    mean_range = (0.0, 1.0)

    benchmark: bool = False

    @property
    def name(self) -> str:
        return "probit"

    @property
    def floor(self) -> float:
        return 0.0

    @property
    def ceiling(self) -> float:
        return 1.0

    def declare(self, pieces: "Declaration") -> "Tensor":
        """P(y = 1) = Phi(x' beta_j), as log odds, which stay finite far out."""
        import pymc as pm

        eta, normal = pieces.predictor() + pieces.intercepts(), pm.Normal.dist()
        log_odds = pm.logcdf(normal, eta) - pm.logcdf(normal, -eta)
        return pm.Bernoulli("y", logit_p=log_odds, observed=pieces.y, dims="row")

    def latent(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if other := int(((y != 0) & (y != 1)).sum()):
            raise ValueError(
                f"The outcome {self.roles.outcome!r} has {other:,} values that are neither 0 nor "
                "1. Recode it, or use the linear model."
            )
        return np.zeros(len(y)), (2 * y - 1).astype(np.int8)

    def observe(self, latent: np.ndarray) -> np.ndarray:
        return (latent > 0).astype(float)

    def require_support(self, trial: Trial, encoding: Encoding) -> None:
        self.latent(trial.y)
        require_support(
            trial, np.zeros(len(trial.y), dtype=bool), self.roles, encoding, self.pooling
        )

    def standardise(self, data: Standardised) -> tuple[Standardised, PooledFit]:
        pooled = fit_pooled(_likelihood, data)
        # An arm with no yes at all has an enormous coefficient, which should not widen the priors.
        return data, replace(pooled, total=float(np.hypot(1, min(pooled.fitted(data).std(), 2))))

    def likelihood(self, problem: Problem) -> Likelihood:
        return _likelihood(problem.data)

    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        t = site.coefficients / site.total_sd[:, :, None]
        return mean_over_rows(partial(moment, 0), c, weight, t)

    def moment(self, c: np.ndarray, weight: np.ndarray, site: Site, order: int) -> np.ndarray:
        """As in `HierarchicalTobit`."""
        return self.mean_outcome(c, weight, site)

    def _equations(self) -> list[str]:
        return self._with_intercepts(f"P({self.roles.outcome} = 1) = Phi({{}})")


def _likelihood(data: Standardised) -> Likelihood:
    kind = TobitLikelihood if data.unit is None else PanelTobitLikelihood
    return ProbitLikelihood(kind(data))
