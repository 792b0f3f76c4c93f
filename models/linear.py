"""A hierarchical model that assumes less about the outcome's shape."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import Trial
from riverside.models.kernels.likelihood import Likelihood, LinearLikelihood
from riverside.models.model import HierarchicalModel
from riverside.models.priors import PERSON_PRIOR
from riverside.models.samplers.sampling import Draws, Problem
from riverside.models.samplers.site_draws import SiteDraws
from riverside.models.variances import variance_prior

if TYPE_CHECKING:
    import pymc as pm

AT_ONCE = 100  # draws


@dataclass(frozen=True, repr=False)
class HierarchicalLinear(HierarchicalModel):
    """A linear regression whose coefficients vary by site, with a variance for each site and arm.

    Its effects rest on means and variances only, so they hold for skewed, zero-heavy and negative
    outcomes, and for sites of any scale. Their average is the experimental estimate. It is sampled
    by NUTS.

    Parameters
    ----------
    formula, treatment, site, site_covariates, person, cluster, blocks, weights, independent
        As in `HierarchicalTobit`.
    real, varying, pooling, prior
        As in `HierarchicalTobit`.
    """

    remedy = "Try less smoothing or pooling='none', and look for a few extreme outcomes."

    def cell_variances(self, data: Standardised) -> np.ndarray:
        prior = variance_prior(data)
        return prior.ss.reshape(-1, 2) / prior.r

    def likelihood(self, data: Standardised) -> Likelihood:
        return LinearLikelihood(data)

    def scale_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        # NUTS ran with the variances integrated out; given its draws, they have a known form.
        likelihood, shape = LinearLikelihood(problem.data), draws.beta.shape[:2]
        parts = [
            np.moveaxis(np.concatenate(x), 0, -1) for x in (draws.beta, draws.shared, draws.log_sd)
        ]
        blocks = (
            [x[..., d : d + AT_ONCE] for x in parts] for d in range(0, math.prod(shape), AT_ONCE)
        )
        scatter = np.hstack(
            [
                likelihood.scatter(problem.data.residual_weights(beta, shared), log_sd)[0]
                for beta, shared, log_sd in blocks
            ]
        )
        variance = (scatter / rng.chisquare(likelihood.df, scatter.shape)).T
        variance = variance.reshape(*shape, -1, 2)
        sigma = problem.scaling.scale * np.sqrt(np.broadcast_to(variance, (*shape, sites, 2)))
        ratios = {
            f"{self.unit_kind}_ratio": ((), np.exp(x)) for x in np.moveaxis(draws.log_sd, -1, 0)
        }
        return {"sigma": (("site", "arm"), sigma), **ratios}

    def mean_outcome(
        self, c: np.ndarray, weight: np.ndarray, coefficients: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        return coefficients @ np.average(c, axis=0, weights=weight)

    def simulated_mean(
        self,
        c: np.ndarray,
        person: np.ndarray,
        draws: SiteDraws,
        j: int,
        rng: np.random.Generator,
        weight: np.ndarray | None = None,
    ) -> np.ndarray:
        # A mean of normal outcomes is itself normal, so one draw serves for all the rows.
        weight = np.ones(len(c)) if weight is None else weight
        shared = (np.bincount(person - person[0], weight) ** 2).sum() * draws.ratio[:, None] ** 2
        sd = draws.sigma[:, j] * np.sqrt(weight @ weight + shared) / weight.sum()
        return rng.normal(self.mean_outcome(c, weight, draws.coefficients(j), sd), sd)

    def _declare(self, problem: Problem, trial: Trial, coords: dict[str, Any]) -> "pm.Model":
        from riverside.models.declare import declare_linear

        return declare_linear(problem, trial, coords, self.unit_kind)

    def _equations(self) -> list[str]:
        mean = "x' beta_j" if self.roles.unit is None else "x' beta_j + alpha_i"
        lines = [f"{self.roles.outcome} ~ Normal({mean}, sigma),  a sigma for each site and arm"]
        people = [f"alpha_i ~ Normal(0, {self.unit_kind}_ratio * sigma) for each {self.roles.unit}"]
        return lines if self.roles.unit is None else lines + people

    def _scale_priors(self) -> list[str]:
        people = (
            []
            if self.roles.unit is None
            else [PERSON_PRIOR.describe(f"{self.unit_kind}_ratio", unit="")]
        )
        own = "1 / variance ~ ChiSquared(r) / (r v),  v: by site and arm,  r >= 4"
        scale = "where sites differ in scale, so does Sigma, and the scale is one more term in z"
        return [own, *people, *([scale] if self.pooling == "partial" else [])]
