"""Functions of the normal distribution as piecewise polynomials, several times faster than erfc."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import factorial, log_ndtr

from riverside.models.kernels.instructions import rows_at
from riverside.models.kernels.jit import inlined
from riverside.models.kernels.lanes import Lanes, blank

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
    """(pieces, WIDTH): each piece's quintic, in the fraction of the way through the piece."""
    pieces = np.arange(int(2 * LIMIT * PER_UNIT) + 1, dtype=float)
    spline = make_interp_spline(pieces, function(pieces / PER_UNIT - LIMIT), k=5)
    table = blank(len(pieces), 1)
    for order in range(6):
        table[:, order] = spline(pieces, nu=order) / factorial(order)
    return table


@inlined
def look_up(table: np.ndarray, t: Lanes) -> tuple[Lanes, Lanes]:
    """A tabulated function and its derivative, for t within LIMIT of zero."""
    place = (t + LIMIT) * PER_UNIT
    whole = math.floor(place)
    c0, c1, c2, c3, c4, c5, _, _ = rows_at(table, whole)
    f = place - whole
    p4 = c4 + f * c5
    p3 = c3 + f * p4
    p2 = c2 + f * p3
    p1 = c1 + f * p2
    return c0 + f * p1, (p1 + f * (p2 + f * (p3 + f * (p4 + f * c5)))) * PER_UNIT
