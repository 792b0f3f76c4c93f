"""The exact log likelihood, as a function of what the sampler moves.

That is each site's beta, (J, M, D), and the parameters that the sites have in common, (G, D): the
log standard deviations, and then the shared coefficients. Draws are the last axis.

Coefficients are multiples of the likelihood's own *unit*, such as the Tobit's sigma. In them its
curvature hardly depends on sigma (Olsen 1978), so that one Gaussian serves for every sigma.
"""

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.kernels.likelihood import Likelihood

WORK = 2_000_000  # rows and coefficients, times the draws that are taken at a time
LIGHT = 10_000  # with fewer rows and less sites' arithmetic, threads only fight over the GIL


class Target:
    """The likelihood, with the prior of the common parameters."""

    def __init__(self, likelihood: Likelihood, data: Standardised, shared_sd: float) -> None:
        self.likelihood, self.data, self.S = likelihood, data, len(likelihood.priors)
        self.r, self.ss = np.reshape([(p.r, p.ss) for p in likelihood.priors], (-1, 2)).T[..., None]
        # (G,) the least that each common parameter is known: its prior SD, or 1 on a log scale.
        self.widest = np.repeat([1.0, shared_sd], [self.S, 2 * np.sum(~data.varies)])
        self.log_unit = np.pad(likelihood.unit, (0, len(self.widest) - self.S))  # its slopes
        self.width = int(
            np.clip(WORK // (len(data.y) + 2 * data.sites * len(data.varies)), 64, 512)
        )

    def threads(self, n_jobs: int, rows: bool = True) -> int:
        """How many of them to use for many calls, which may not touch the ``rows``."""
        work = rows * len(self.data.y) + self.data.sites * (2 * self.data.varies.sum()) ** 3
        return n_jobs if work > LIGHT else 1

    def __call__(self, beta: np.ndarray, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each site's log likelihood, (J, D), and the log prior, (D,)."""
        unit, log_sd, shared = self.split(common)
        by_cell = self.likelihood(self.data.residual_weights(unit * beta, shared), log_sd)[0]
        return by_cell[0::2] + by_cell[1::2], self._log_prior(common, shared)[0]

    def with_gradient(self, beta: np.ndarray, common: np.ndarray) -> tuple[np.ndarray, ...]:
        """(D,) all sites' log likelihood plus the log prior, and its gradient in each argument."""
        unit, log_sd, shared = self.split(common)
        v = self.data.residual_weights(unit * beta, shared)
        d_v, (value, d_common) = np.zeros(v.shape), self._log_prior(common, shared)
        by_cell, d_log_sd = self.likelihood(v, log_sd, d_v)
        d_beta, d_shared = self.data.from_residual_weights(d_v)
        d_common += np.concatenate([d_log_sd, unit * d_shared])
        d_common += self.log_unit[:, None] * (d_v[:, :-1] * v[:, :-1]).sum(axis=(0, 1))
        return value + by_cell.sum(axis=0), unit * d_beta, d_common

    def split(self, common: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The unit, (D,); the log standard deviations; and the shared coefficients themselves."""
        unit = np.exp(self.log_unit @ common)
        return unit, common[: self.S], unit * common[self.S :]

    def _log_prior(self, common: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Up to a constant, with its gradient. For a log SD it is that of a `ScalePrior`."""
        log_sd, sd = common[: self.S], self.widest[self.S :, None]
        pull = self.ss * np.exp(-2 * log_sd)
        value, gradient = -(self.r * log_sd + pull / 2).sum(axis=0), pull - self.r
        if not len(shared):
            return value, gradient
        log_unit, squares = self.log_unit @ common, ((shared / sd) ** 2).sum(axis=0)
        gradient = np.concatenate([gradient, -np.exp(log_unit) * shared / sd**2])
        gradient += np.outer(self.log_unit, len(shared) - squares)
        return value + len(shared) * log_unit - squares / 2, gradient
