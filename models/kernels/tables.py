"""Functions of the normal distribution as piecewise polynomials, several times faster than erfc."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from riverside.models.kernels.jit import kernel, step

HALF_LOG_2PI = math.log(2 * math.pi) / 2
LIMIT = 40.0  # beyond this each function's asymptote is used
PER_UNIT = 32
_CAP_RULE = np.polynomial.legendre.leggauss(24)


def log_cdf(t: np.ndarray, slope: bool) -> tuple[np.ndarray, np.ndarray]:
    """log Phi(t), and if asked its ``slope``."""
    return _evaluate(log_cdf_table(), t, slope, lambda far: np.where(far > 0, 0, log_cdf_tail(far)))


def moment(k: float, t: np.ndarray) -> np.ndarray:
    """E[max(t + e, 0)^k] for a standard normal e. It is Phi(t) at k = 0, and t Phi(t) + phi(t) at
    k = 1."""

    def tail(far: np.ndarray) -> tuple[np.ndarray, None]:
        second, fourth = k * (k - 1) / 2 / far**2, (k - 2) * (k - 3) / 4 / far**2
        return np.where(far > 0, np.abs(far) ** k, 0) * (1 + second * (1 + fourth)), None

    return _evaluate(_moment_table(k), t, False, tail)[0]


def capped_moment(k: float, t: np.ndarray, cap: np.ndarray) -> np.ndarray:
    """The same for min(t + e, cap), which is the integral of k s^(k - 1) Phi(t - s) to the cap."""
    if k in (0, 1):
        return moment(k, t) - k * moment(k, t - cap)
    low, high = np.clip(t - 6, 0, cap), np.minimum(np.maximum(t, 0) + 6, cap)
    total, width = low**k, high - low
    for node, weight in zip(*_CAP_RULE, strict=True):
        root = (node + 1) / 2  # squared, which smooths the corner at zero
        s = low + width * root**2
        total += weight * root * k * width * s ** (k - 1) * moment(0, t - s)
    return total


@cache
def log_cdf_table() -> np.ndarray:
    return _tabulate(log_ndtr)


@cache
def _moment_table(k: float) -> np.ndarray:
    nodes, weights = np.polynomial.legendre.leggauss(120)

    def integral(t: np.ndarray) -> np.ndarray:
        # Integrate over v = sqrt(t + e), which smooths the corner at zero.
        low, high = np.sqrt(np.maximum(t - 12, 0)), np.sqrt(np.maximum(t, 0) + 12)
        v = low + (high - low) * (nodes[:, None] + 1) / 2
        density = np.exp(-((v**2 - t) ** 2) / 2 - HALF_LOG_2PI)
        return (high - low) * (weights @ (v ** (2 * k + 1) * density))

    return _tabulate(integral)


def _tabulate(function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """(pieces, 6): each piece's quintic, in the fraction of the way through the piece. It passes
    through the function at the six nearest ends of pieces."""
    pieces, near = np.arange(int(2 * LIMIT * PER_UNIT) + 1), np.arange(-2, 4)
    values = function(np.arange(-2, len(pieces) + 3) / PER_UNIT - LIMIT)
    powers = np.vander(near, increasing=True)
    return np.linalg.solve(powers, values[pieces + 2 + near[:, None]]).T.copy()


def _evaluate(
    table: np.ndarray, t: np.ndarray, slope: bool, tail: Callable
) -> tuple[np.ndarray, np.ndarray]:
    values, slopes = np.empty(t.shape), np.empty(t.shape if slope else 0)
    if _fill(table, t.ravel(), values.ravel(), slopes.ravel()):
        far = ~(np.abs(t) < LIMIT)
        with np.errstate(all="ignore"):
            values[far], beyond = tail(t[far])
        if slope:
            slopes[far] = beyond
    return values, slopes


@kernel
def _fill(table: np.ndarray, t: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> int:
    """Returns how many of t lie beyond the table. ``slopes`` may be empty."""
    beyond = 0
    for i in range(len(t)):
        if not abs(t[i]) < LIMIT:
            beyond += 1
        elif len(slopes):
            values[i], slopes[i] = look_up(table, t[i])
        else:
            values[i] = look_up(table, t[i])[0]
    return beyond


@step
def look_up(table: np.ndarray, t: float) -> tuple[float, float]:
    """A tabulated function and its derivative, for t within LIMIT of zero."""
    place = (t + LIMIT) * PER_UNIT
    piece, f = np.uint32(place), place - np.floor(place)
    p4 = table[piece, 4] + f * table[piece, 5]
    p3 = table[piece, 3] + f * p4
    p2 = table[piece, 2] + f * p3
    p1 = table[piece, 1] + f * p2
    slope = p1 + f * (p2 + f * (p3 + f * (p4 + f * table[piece, 5])))
    return table[piece, 0] + f * p1, slope * PER_UNIT


@step
def log_cdf_tail(t: Any) -> tuple[Any, Any]:
    """log Phi(t) and its derivative far below zero, where Phi(t) = phi(t) series / -t."""
    r = 1 / (t * t)
    series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r)))
    return np.log(series / -t) - t * t / 2 - HALF_LOG_2PI, -t / series
