"""The normal hierarchy for estimates with known errors, and exact draws from its posterior.

    y_j ~ N(theta_j, s_j^2)      theta_j ~ N(gamma' z_j, tau^2)

Given tau everything is normal, so the posterior factors as p(tau) p(gamma | tau)
p(theta | gamma, tau), and only tau needs a grid (Gelman et al., Bayesian Data Analysis, ch. 5).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.integrate import cumulative_trapezoid

from riverside.models.inputs.scaling import standardiser
from riverside.models.meta.estimates import Estimates

GAMMA_SD = 10.0  # prior SD of gamma, in units of S
TAU_SCALE = 2.5  # tau's half-normal scale, in units of S
GRID = 800


@dataclass(frozen=True)
class NormalHierarchy:
    """One posterior, in standardised units: estimates less ``centre``, over ``scale`` (S)."""

    y: np.ndarray  # (J,) NaN where a site has no estimate
    s: np.ndarray  # (J,)
    z: np.ndarray  # (J, q)
    tau_scale: float
    centre: float
    scale: float
    z_map: np.ndarray  # (q, q) from the user's covariates to z

    @classmethod
    def of(cls, estimates: Estimates, spread: float | None) -> Self:
        """S exceeds any plausible spread of true effects, since the estimates add noise to it."""
        y, s = estimates.effect, estimates.std_error
        centre, scale = float(np.nanmedian(y)), float(np.hypot(np.nanstd(y), np.nanmedian(s)))
        z_map = standardiser(estimates.z[estimates.seen])
        tau_scale = TAU_SCALE if spread is None else spread / scale
        y, z = (y - centre) / scale, estimates.z @ z_map
        return cls(y, s / scale, z, tau_scale, centre, scale, z_map)

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.y)

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Independent draws of tau (D,), gamma (D, q) and theta (D, J)."""
        tau = self._draw_tau(count, rng)
        _, root, mean = self._given_tau(tau)
        gamma = mean + np.linalg.solve(root.mT, rng.standard_normal((*mean.shape, 1)))[..., 0]
        # Each site moves from its prediction towards its own estimate, by how reliable that is.
        predicted, variance = gamma @ self.z.T, tau[:, None] ** 2
        own = variance / (variance + np.where(self.seen, self.s, np.inf) ** 2)
        theta = predicted + own * (np.nan_to_num(self.y) - predicted)
        theta += np.sqrt(variance * (1 - own)) * rng.standard_normal(theta.shape)
        return {"tau": tau, "gamma": gamma, "theta": theta}

    def log_marginal(self, tau: np.ndarray) -> np.ndarray:
        """log p(tau | y) up to a constant, with gamma and theta integrated out."""
        weight, root, mean = self._given_tau(tau)
        residual = self.y[self.seen] - mean @ self.z[self.seen].T
        misfit = np.vecdot(weight, residual**2) + np.vecdot(mean, mean) / GAMMA_SD**2
        volume = np.log(weight).sum(axis=1) / 2 - np.log(np.linalg.diagonal(root)).sum(axis=1)
        return volume - misfit / 2 - (tau / self.tau_scale) ** 2 / 2

    def _given_tau(self, tau: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weighted least squares for each tau: the weights, and gamma's precision root and mean."""
        y, z, q = self.y[self.seen], self.z[self.seen], self.z.shape[1]
        weight = 1 / (self.s[self.seen] ** 2 + tau[:, None] ** 2)
        precision = np.tensordot(weight, z[:, :, None] * z[:, None, :], 1) + np.eye(q) / GAMMA_SD**2
        mean = np.linalg.solve(precision, ((weight * y) @ z)[..., None])[..., 0]
        return weight, np.linalg.cholesky(precision), mean

    def _draw_tau(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Invert the CDF of log tau: a wide grid finds the mass, and a second one resolves it."""
        least = 1e-5 * min(np.nanmin(self.s), self.tau_scale) / len(self.y)
        ends = np.log([least, 10 * max(self.tau_scale, GAMMA_SD)])
        for _ in range(2):
            grid = np.linspace(ends[0], ends[1], GRID)
            density = self.log_marginal(np.exp(grid)) + grid
            mass = np.flatnonzero(density > density.max() - 20)
            ends = grid[np.clip([mass[0] - 1, mass[-1] + 1], 0, GRID - 1)]
        cdf = cumulative_trapezoid(np.exp(density - density.max()), initial=0)
        return np.exp(np.interp(rng.random(count), cdf / cdf[-1], grid))
