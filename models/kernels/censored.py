"""Kernels for the censored rows: their log likelihood, and expected outcomes.

Uncensored rows reduce to sums of squares, so these loops are where large trials spend their time.
Each takes eight rows, people or draws at once: see `lanes.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from riverside.models.kernels.instructions import across, every, lanes, some, where
from riverside.models.kernels.jit import inlined, kernel, loops, step
from riverside.models.kernels.lanes import Lanes, deal, exp, pack, scratch
from riverside.models.kernels.tables import LIMIT, look_up, moment_table

HALF_LOG_2PI = math.log(2 * math.pi) / 2

# The trapezoid rule over a person's intercept.
STEP = 1.25  # between nodes, in SDs of the integrand
NEGLIGIBLE = 7.0  # a tail ends where the log integrand is this far below its peak
NEAR = 0.4  # rows within this many sigmas of their mean share one Taylor series
MAX_NODES = 2000  # reached only at absurd parameters


class Rows(NamedTuple):
    """Packs of rows, in groups."""

    c: np.ndarray  # (packs, K) the terms
    repeats: np.ndarray  # (packs,) how many rows each stands for; 0 in a spare lane
    starts: np.ndarray  # (groups + 1,) each group's first pack


def merge_rows(
    c: np.ndarray, group: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge neighbours with the same terms and group. Returns terms, group and total weight."""
    first = np.ones(len(c), dtype=bool)
    first[1:] = (c[1:] != c[:-1]).any(axis=1) | (group[1:] != group[:-1])
    kept = np.flatnonzero(first)
    return c[kept], group[kept], np.bincount(np.cumsum(first) - 1, weight).astype(float)


def pack_rows(c: np.ndarray, repeats: np.ndarray, place: np.ndarray, starts: np.ndarray) -> Rows:
    return Rows(
        pack(c, place, starts[-1]), pack(repeats[:, None], place, starts[-1]).ravel(), starts
    )


def rows_by_cell(c: np.ndarray, cell: np.ndarray, weight: np.ndarray, cells: int) -> Rows:
    """Independent rows, sorted by cell, as `independent_zeros` takes them."""
    c, cell, repeats = merge_rows(c, cell, weight)
    return pack_rows(c, repeats, *deal(cell, cells))


@step
def independent_zeros(
    rows: Rows, index: np.ndarray, table: np.ndarray, d_index: np.ndarray
) -> float:
    """The sum of log Phi(c' index[cell]) over the rows. Fills in its gradient in index."""
    c, repeats, K = lanes(rows.c), lanes(rows.repeats), index.shape[1]
    total, pull = 0.0, scratch(K)
    for cell in range(len(index)):
        for i in range(rows.starts[cell], rows.starts[cell + 1]):
            t = every(0)
            for k in range(K):
                t += c[i, k] * index[cell, k]
            value, slope = log_cdf(table, t)
            total += repeats[i] * value
            slope *= repeats[i]
            for k in range(K):
                pull[k] += slope * c[i, k]
        for k in range(K):
            d_index[cell, k], pull[k] = across(pull[k]), 0.0
    return across(total)


@inlined
def intercept_given(seen: Lanes, residual: Lanes, ratio: Lanes) -> tuple[Lanes, ...]:
    """A person's intercept given their ``seen`` uncensored rows, whose residuals sum to
    ``residual``: its mean, its variance, that variance as a share of the prior's ``ratio``, and
    what integrating it out adds to those rows' log likelihood. All are in units of sigma."""
    share = 1 / (1 + seen * ratio)
    variance = ratio * share
    mean = variance * residual
    return mean, variance, share, (mean * residual + math.log(share)) / 2


@loops
def integrate(
    table: np.ndarray,
    t: np.ndarray,
    count: np.ndarray,
    mean: Lanes,
    variance: Lanes,
    d_t: np.ndarray,
    slopes: np.ndarray,
) -> tuple[Lanes, Lanes, Lanes]:
    """One person's log E[prod Phi(t - a)^count] with a ~ N(mean, variance), and its derivatives in
    mean and variance. Fills in those in t; ``slopes`` is scratch space.

    The trapezoid rule walks out from the peak until the integrand is negligible. It is log-concave,
    so nothing lies further out. It is skewed for people who never earn, which defeats
    Gauss-Hermite at high persistence; this rule just takes more steps.
    """
    zeros, middle, scattered, m2, m3, m4 = _moments(t, count)
    precision = 1 / variance
    peak, stride = _place_nodes(table, zeros, middle, mean, precision)
    rows = len(t) if scattered else 0
    for i in range(len(t)):
        d_t[i] = 0.0
    top = mass = first = second = e1 = e2 = e3 = e4 = every(0)
    for direction in range(2):
        for node in range(direction, MAX_NODES):
            a = peak + (1 - 2 * direction) * node * stride
            height = -(a - mean) * (a - mean) * precision / 2
            f1 = f2 = f3 = f4 = every(0)
            if rows == 0:  # a person's rows are usually alike: one Taylor series covers them all
                f0, f1 = log_cdf(table, middle - a)
                f2 = -f1 * (middle - a + f1)
                f3 = -f2 * (middle - a + 2 * f1) - f1
                f4 = -f3 * (middle - a + 2 * f1) - 2 * f2 * (1 + f2)
                height += zeros * f0 + m2 * f2 / 2 + m3 * f3 / 6 + m4 * f4 / 24
            for i in range(rows):
                value, slopes[i] = log_cdf(table, t[i] - a)
                height += count[i] * value
            if node == 0:
                top = height
            weight = exp(height - top)
            mass += weight
            first += weight * (a - mean)
            second += weight * (a - mean) * (a - mean)
            e1, e2, e3, e4 = e1 + weight * f1, e2 + weight * f2, e3 + weight * f3, e4 + weight * f4
            for i in range(rows):
                d_t[i] += weight * slopes[i]
            if not some(height > top - NEGLIGIBLE):
                break
    share = where(zeros > 0, 1 / mass, 0)  # a person without zeros has nothing to integrate
    for i in range(len(t)):
        d = t[i] - middle
        d_t[i] = (d_t[i] + e1 + d * (e2 + d * (e3 / 2 + d * e4 / 6))) * count[i] * share
    log_integral = top + math.log(mass * stride * math.sqrt(precision)) - HALF_LOG_2PI
    d_variance = (second * precision - mass) * share * precision / 2
    return where(zeros > 0, log_integral, 0), first * share * precision, d_variance


@inlined
def _moments(t: np.ndarray, count: np.ndarray) -> tuple[Lanes, Lanes, bool, Lanes, Lanes, Lanes]:
    """The number of rows, their mean, whether any lies far from it, and sums of powers 2 to 4."""
    n = middle = far = m2 = m3 = m4 = every(0)
    for i in range(len(t)):
        n += count[i]
        middle += count[i] * t[i]
    middle /= where(n > 0, n, 1)
    for i in range(len(t)):
        d = t[i] - middle
        far += count[i] * (math.fabs(d) > NEAR)
        square = count[i] * d * d
        m2, m3, m4 = m2 + square, m3 + square * d, m4 + square * d * d
    return n, middle, some(far), m2, m3, m4


@inlined
def _place_nodes(
    table: np.ndarray, zeros: Lanes, middle: Lanes, mean: Lanes, precision: Lanes
) -> tuple[Lanes, Lanes]:
    """The integrand's peak, by Newton's method with all rows at their middle, and a safe step."""
    peak, bend = mean, every(0)
    for _ in range(50):
        slope = log_cdf(table, middle - peak)[1]
        bend = slope * (middle - peak + slope)
        bend = zeros * where(bend > 1, 1, where(bend > 0, bend, 0))
        move = ((mean - peak) * precision - zeros * slope) / (precision + bend)
        peak += move
        if not some(move * move * (precision + bend) > 0.25):
            break
    cliff = where(zeros > 3.5, 1 + 2 * math.log(zeros), zeros)  # the curvature where Phi^n falls
    return peak, STEP / math.sqrt(precision + where(bend > cliff, bend, cliff))


@inlined
def log_cdf(table: np.ndarray, t: Lanes) -> tuple[Lanes, Lanes]:
    """log Phi(t) and its derivative. Above LIMIT both are zero, as the table's last piece is."""
    value, slope = look_up(table, t)
    if some(t < -LIMIT):
        r = 1 / (t * t)
        series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r)))  # Phi(t) = phi(t) series / -t
        value = where(t < -LIMIT, math.log(series / -t) - t * t / 2 - HALF_LOG_2PI, value)
        slope = where(t < -LIMIT, -t / series, slope)
    return value, slope


def mean_moment(c: np.ndarray, count: np.ndarray, index: np.ndarray, k: float) -> np.ndarray:
    """For each row of ``index``, the weighted mean over rows of E[max(c' index + e, 0)^k]."""
    packed = pack(index)
    total = np.zeros_like(packed, shape=packed.size // index.shape[1])
    _add_moments(c, count, packed, float(k), moment_table(k), total)
    return total[: len(index)] / count.sum()


@kernel
def _add_moments(
    c: np.ndarray,
    count: np.ndarray,
    packed: np.ndarray,
    k: float,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    index, total = lanes(packed), lanes(out)
    for start in range(0, len(c), 256):  # a block of rows stays in the fastest cache
        for draw in range(len(index)):
            subtotal = 0.0
            for i in range(start, min(start + 256, len(c))):
                t = every(0)
                for m in range(c.shape[1]):
                    t += c[i, m] * index[draw, m]
                moment = look_up(table, t)[0]
                if some(t > LIMIT):
                    r = 1 / (t * t)
                    series = 1 + k * (k - 1) / 2 * r * (1 + (k - 2) * (k - 3) / 4 * r)
                    moment = where(t > LIMIT, exp(k * math.log(t)) * series, moment)
                subtotal += count[i] * moment
            total[draw] += subtotal
