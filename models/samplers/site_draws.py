"""Draws of each site's parameters in the user's units, as plain arrays."""

from dataclasses import dataclass

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class SiteDraws:
    """D draws of all that governs outcomes at J sites, in the user's units."""

    beta: np.ndarray  # (D, J, M) of the terms that vary
    sigma: np.ndarray  # (D, J, 2) in the control and treated arms
    ratio: np.ndarray  # (D,) the SD of the units' intercepts over sigma, or 0
    shift: np.ndarray | None = None  # (D, J, 2) what benchmarking adds to each arm's mean
    shared: np.ndarray | None = None  # (D, F) of the other terms, if there are any
    varies: np.ndarray | None = None  # (K,) which terms are which

    @classmethod
    def from_posterior(cls, posterior: xr.Dataset, varies: np.ndarray) -> "SiteDraws":
        beta, sigma = flat(posterior["beta"]), flat(posterior["sigma"])
        ratio = np.zeros(len(beta))
        for unit in ("person", "cluster"):
            if f"{unit}_sd" in posterior:
                ratio = flat(posterior[f"{unit}_sd"]) / sigma
            elif f"{unit}_ratio" in posterior:
                ratio = flat(posterior[f"{unit}_ratio"])
        if sigma.ndim == 1:
            sigma = np.broadcast_to(sigma[:, None, None], (*beta.shape[:2], 2))
        shift = flat(posterior["benchmark_shift"]) if "benchmark_shift" in posterior else None
        shared = flat(posterior["shared"]) if "shared" in posterior else None
        return cls(beta, sigma, ratio, shift, shared, varies)

    def take(self, draws: np.ndarray | slice) -> "SiteDraws":
        shift, shared = (None if x is None else x[draws] for x in (self.shift, self.shared))
        always = self.beta[draws], self.sigma[draws], self.ratio[draws]
        return SiteDraws(*always, shift, shared, self.varies)

    def thinned(self, most: int) -> "SiteDraws":
        return self.take(evenly(len(self.beta), most))

    def coefficients(self, j: int) -> np.ndarray:
        """(D, 2, K) the coefficients on c in each arm."""
        beta = self.beta[:, j]
        if self.shared is not None and self.varies is not None:
            own = np.tile(self.varies, 2)
            beta = np.empty((len(beta), len(own)))
            beta[:, own], beta[:, ~own] = self.beta[:, j], self.shared
        control, effect = np.split(beta, 2, axis=1)
        return np.stack([control, control + effect], axis=1)

    def total_sd(self, j: int) -> np.ndarray:
        """(D, 2) the latent SD for a person whose intercept is unknown."""
        return self.sigma[:, j] * np.hypot(1, self.ratio)[:, None]

    def simulate(
        self, c: np.ndarray, person: np.ndarray, j: int, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(D, rows) latent outcomes in one arm of site j, for new people with the terms c."""
        latent = rng.standard_normal((len(self.beta), len(c)))
        if self.ratio.any():
            intercepts = rng.standard_normal((len(latent), person[-1] - person[0] + 1))
            latent += (self.ratio[:, None] * intercepts)[:, person - person[0]]
        latent *= self.sigma[:, j, arm, None]
        latent += self.coefficients(j)[:, arm] @ c.T
        return latent


def flat(variable: xr.DataArray) -> np.ndarray:
    """A posterior variable with its chains end to end."""
    return variable.to_numpy().reshape(-1, *variable.shape[2:])


def evenly(total: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spaced positions out of ``total``."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)
