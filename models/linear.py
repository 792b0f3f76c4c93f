"""A hierarchical model that assumes less about the outcome's shape."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from riverside.models.effects.posterior import Variables
from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import Likelihood, LinearLikelihood
from riverside.models.latent import LatentNormal
from riverside.models.priors import PERSON_PRIOR
from riverside.models.samplers.sampling import Draws, Problem
from riverside.models.samplers.site_draws import Site
from riverside.models.variances import variance_prior

if TYPE_CHECKING:
    from riverside.models.declare import Declaration, Tensor

AT_ONCE = 100  # draws


@dataclass(frozen=True, repr=False)
class HierarchicalLinear(LatentNormal):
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

    @property
    def name(self) -> str:
        return "linear model"

    def declare(self, pieces: "Declaration") -> "Tensor":
        """y ~ N(x' beta_j, sigma_jT^2), with a sigma for each site and arm."""
        import pymc as pm
        import pytensor.tensor as pt

        trial, prior, ratio = pieces.trial, variance_prior(pieces.problem.data), pt.zeros(())
        if pieces.has_units():
            ratio = pieces.standard_deviation(f"{self.unit_kind}_ratio", PERSON_PRIOR)
        precision = pm.Gamma("precision_by_cell_std", prior.r / 2, prior.ss.reshape(-1, 2) / 2)
        sigma = pieces.problem.scaling.scale / pt.sqrt(precision * (1 + ratio**2))
        sigma = pt.broadcast_to(sigma, (len(trial.sites), 2))
        sd = pm.Deterministic("sigma", sigma, dims=("site", "arm")).ravel()[trial.cell[pieces.rows]]
        mu = pieces.predictor()
        if pieces.has_units():
            mu += (
                ratio * sd * pieces.by_row(pm.Normal(f"{self.unit_kind}_draws", shape=pieces.units))
            )
        return pm.Normal("y", mu, sd, observed=pieces.y, dims="row")

    def cell_variances(self, data: Standardised) -> np.ndarray:
        prior = variance_prior(data)
        return prior.ss.reshape(-1, 2) / prior.r

    def likelihood(self, problem: Problem) -> Likelihood:
        return LinearLikelihood(problem.data)

    def sd_draws(
        self, problem: Problem, draws: Draws, sites: int, rng: np.random.Generator
    ) -> Variables:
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

    def free_sds(self, posterior: xr.Dataset, scale: float) -> dict[str, np.ndarray]:
        sigma = posterior["sigma"].to_numpy()[:, :, : 1 if self.pooling == "complete" else None]
        precision, found = (scale / sigma) ** 2, {}
        if (name := f"{self.unit_kind}_ratio") in posterior:
            ratio = posterior[name].to_numpy()
            found[f"{name}_precision_std"] = ratio**-2
            precision /= 1 + ratio[..., None, None] ** 2
        return found | {"precision_by_cell_std": precision}

    def mean_outcome(self, c: np.ndarray, weight: np.ndarray, site: Site) -> np.ndarray:
        return site.coefficients @ (weight @ c / weight.sum())

    def simulated_mean(
        self,
        c: np.ndarray,
        person: np.ndarray,
        site: Site,
        rng: np.random.Generator,
        weight: np.ndarray,
    ) -> np.ndarray:
        # A mean of normal outcomes is itself normal, so one draw serves for all the rows.
        shared = (np.bincount(person - person[0], weight) ** 2).sum() * site.ratio[:, None] ** 2
        sd = site.sigma * np.sqrt(weight @ weight + shared) / weight.sum()
        return rng.normal(self.mean_outcome(c, weight, site), sd)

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
