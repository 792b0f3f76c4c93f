"""A hierarchical model that assumes less about the outcome's shape."""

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

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False)
class HierarchicalLinear(HierarchicalModel):
    """A linear regression whose coefficients vary by site, with a variance for each site and arm.

    Its effects rest on means and variances only, so they hold for skewed, zero-heavy and negative
    outcomes. It takes the arguments of `HierarchicalTobit` except ``lower`` and ``power``, and is
    sampled by NUTS.

    Parameters
    ----------
    formula, treatment, site, site_covariates, person, pooling, prior
        As in `HierarchicalTobit`.
    """

    remedy = "Try less smoothing or pooling='none', and look for a few extreme outcomes."

    def likelihood(self, data: Standardised) -> Likelihood:
        return LinearLikelihood(data)

    def scale_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        # NUTS ran with the variances integrated out; given its draws, they have a known form.
        likelihood, shape = LinearLikelihood(problem.data), draws.beta.shape[:2]
        scatter = likelihood.scatter(np.concatenate(draws.beta), np.concatenate(draws.log_sd))
        variance = scatter / rng.chisquare(likelihood.rows.df, scatter.shape)
        variance = variance.reshape(*shape, -1, 2)
        sigma = problem.scaling.scale * np.sqrt(np.broadcast_to(variance, (*shape, sites, 2)))
        people = {} if self.person is None else {"person_ratio": ((), np.exp(draws.log_sd[..., 0]))}
        return {"sigma": (("site", "arm"), sigma), **people}

    def mean_outcome(self, c: np.ndarray, coefficients: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return coefficients @ c.mean(axis=0)

    def simulated_mean(
        self, c: np.ndarray, person: np.ndarray, draws: SiteDraws, j: int, rng: np.random.Generator
    ) -> np.ndarray:
        # A mean of normal outcomes is itself normal, so one draw serves for all the rows.
        shared = (np.bincount(person - person[0]) ** 2).sum() * draws.ratio[:, None] ** 2
        sd = draws.sigma[:, j] * np.sqrt(len(c) + shared) / len(c)
        return rng.normal(self.mean_outcome(c, draws.coefficients(j), sd), sd)

    def _declare(self, problem: Problem, trial: Trial, coords: dict[str, Any]) -> "pm.Model":
        from riverside.models.declare import declare_linear

        return declare_linear(problem, trial, coords)

    def _equations(self) -> list[str]:
        mean = "x' beta_j" if self.person is None else "x' beta_j + alpha_i"
        lines = [f"{self.roles.outcome} ~ Normal({mean}, sigma),  a sigma for each site and arm"]
        people = [f"alpha_i ~ Normal(0, person_ratio * sigma) for each {self.person}"]
        return lines if self.person is None else lines + people

    def _scale_priors(self) -> list[str]:
        people = [] if self.person is None else [PERSON_PRIOR.describe("person_ratio", unit="")]
        own = "1 / variance ~ ChiSquared(r) / (r v),  v: the arm's,  r = 2 (kurtosis - 1) >= 4"
        return [own, *people]
