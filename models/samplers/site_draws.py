"""Draws of each site's parameters in the user's units, as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Site:
    """D draws of all that governs outcomes at one site. See `SiteDraws`."""

    coefficients: np.ndarray  # (D, 2, K) on c, in each arm
    sigma: np.ndarray  # (D, 2)
    ratio: np.ndarray  # (D,)
    rate_sd: np.ndarray  # (D,)

    def __len__(self) -> int:
        return len(self.ratio)

    def __getitem__(self, draws: slice) -> "Site":
        return Site(*(values[draws] for values in vars(self).values()))

    @property
    def total_sd(self) -> np.ndarray:
        """(D, 2) the latent SD for a person whose intercept is unknown."""
        return self.sigma * np.hypot(1, self.ratio)[:, None]

    def predictor(
        self, c: np.ndarray, person: np.ndarray, arm: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(D, rows) the linear predictor in one arm, for new people with the terms c."""
        eta = self.coefficients[:, arm] @ c.T
        if self.ratio.any():
            intercepts = rng.standard_normal((len(self), person[-1] - person[0] + 1))
            eta += ((self.ratio * self.sigma[:, arm])[:, None] * intercepts)[:, person - person[0]]
        return eta


@dataclass(frozen=True)
class SiteDraws:
    """D draws of all that governs outcomes at J sites, in the user's units."""

    beta: np.ndarray  # (D, J, M) of the terms that vary
    sigma: np.ndarray  # (D, J, 2) in the control and treated arms; 1 if the family has none
    ratio: np.ndarray  # (D,) the SD of the units' intercepts over sigma, or 0
    shift: np.ndarray | None = None  # (D, J, 2) what benchmarking adds to each arm's mean
    shared: np.ndarray | None = None  # (D, F) of the other terms, if there are any
    varies: np.ndarray | None = None  # (K,) which terms are which
    rate_sd: np.ndarray | None = None  # (D,) the intercepts' SD in a two-part model's probit

    @classmethod
    def from_posterior(cls, posterior: xr.Dataset, varies: np.ndarray) -> "SiteDraws":
        def draws(name: str) -> np.ndarray | None:
            return flat(posterior[name]) if name in posterior else None

        beta = flat(posterior["beta"])
        sigma = flat(posterior["sigma"]) if "sigma" in posterior else np.ones(len(beta))
        ratio, rate_sd = np.zeros(len(beta)), None
        for unit in ("person", "cluster"):
            if f"{unit}_sd" in posterior:
                ratio = flat(posterior[f"{unit}_sd"]) / sigma
            elif f"{unit}_ratio" in posterior:
                ratio = flat(posterior[f"{unit}_ratio"])
            rate_sd = draws(f"rate_{unit}_sd") if rate_sd is None else rate_sd
        if sigma.ndim == 1:
            sigma = np.broadcast_to(sigma[:, None, None], (*beta.shape[:2], 2))
        return cls(beta, sigma, ratio, draws("benchmark_shift"), draws("shared"), varies, rate_sd)

    def take(self, draws: np.ndarray | slice) -> "SiteDraws":
        drawn = {name: x for name, x in vars(self).items() if x is not None and name != "varies"}
        return replace(self, **{name: x[draws] for name, x in drawn.items()})

    def thinned(self, most: int) -> "SiteDraws":
        return self.take(evenly(len(self.beta), most))

    def at(self, j: int) -> Site:
        beta = self.beta[:, j]
        if self.shared is not None and self.varies is not None:
            own = np.tile(self.varies, 2)
            beta = np.empty((len(beta), len(own)))
            beta[:, own], beta[:, ~own] = self.beta[:, j], self.shared
        coefficients = beta.reshape(len(beta), 2, -1).copy()
        coefficients[:, 1] += coefficients[:, 0]
        rate_sd = np.zeros(len(beta)) if self.rate_sd is None else self.rate_sd
        return Site(coefficients, self.sigma[:, j], self.ratio, rate_sd)


def flat(variable: xr.DataArray) -> np.ndarray:
    """A posterior variable with its chains end to end."""
    return variable.to_numpy().reshape(-1, *variable.shape[2:])


def evenly(total: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spaced positions out of ``total``."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)
