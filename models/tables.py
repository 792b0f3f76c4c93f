"""Functions of the normal distribution as piecewise polynomials, several times faster than erfc."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import factorial, log_ndtr

LIMIT = 40.0  # beyond this the kernels use each function's asymptote
PER_UNIT = 32


@cache
def log_cdf_table() -> np.ndarray:
    """log Phi(t)."""
    return _tabulate(log_ndtr)


@cache
def moment_table(k: float) -> np.ndarray:
    """E[max(t + e, 0)^k] for a standard normal e: Phi(t) at k = 0, t Phi(t) + phi(t) at k = 1."""
    nodes, weights = np.polynomial.legendre.leggauss(120)

    def moment(t: np.ndarray) -> np.ndarray:
        # Integrate over v = sqrt(t + e), which smooths the corner at zero.
        low, high = np.sqrt(np.maximum(t - 12, 0)), np.sqrt(np.maximum(t, 0) + 12)
        v = low + (high - low) * (nodes[:, None] + 1) / 2
        density = np.exp(-((v**2 - t) ** 2) / 2) / np.sqrt(2 * np.pi)
        return (high - low) * (weights @ (v ** (2 * k + 1) * density))

    return _tabulate(moment)


def _tabulate(function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """(pieces, 6): each piece's quintic, in the fraction of the way through the piece."""
    pieces = np.arange(int(2 * LIMIT * PER_UNIT) + 1, dtype=float)
    spline = make_interp_spline(pieces, function(pieces / PER_UNIT - LIMIT), k=5)
    return np.column_stack([spline(pieces, nu=order) / factorial(order) for order in range(6)])
