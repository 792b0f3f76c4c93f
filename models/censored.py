"""Kernels for the censored rows: their log likelihood, and expected outcomes.

Uncensored rows reduce to sums of squares, so these loops are where large trials spend their time.
"""

import math
from typing import NamedTuple

import numpy as np

from riverside.models.jit import kernel
from riverside.models.tables import LIMIT, PER_UNIT

BLOCK = 512  # rows at a time, so that a block stays in the fastest cache
HALF_LOG_2PI = math.log(2 * math.pi) / 2

# The rule for a person's intercept: its step in SDs, the fall in log height at which a tail is
# spent, how near their mean the rows must lie for a series, and a bound for absurd parameters.
STEP, SPENT, NEAR, MAX_NODES = 1.25, 7.0, 0.4, 2000


class Rows(NamedTuple):
    """Rows in groups, with identical neighbours merged."""

    columns: np.ndarray  # (K, n) the terms, transposed
    repeats: np.ndarray  # (n,) how many rows each stands for
    starts: np.ndarray  # (groups + 1,) where each group begins


def merge_rows(c: np.ndarray, group: np.ndarray, groups: int) -> Rows:
    """Merge neighbours with the same terms and group; ``group`` must be sorted."""
    first = np.ones(len(c), dtype=bool)
    first[1:] = (c[1:] != c[:-1]).any(axis=1) | (group[1:] != group[:-1])
    kept = np.flatnonzero(first)
    return Rows(
        np.ascontiguousarray(c[kept].T),
        np.diff(kept, append=len(c)).astype(float),
        np.searchsorted(group[kept], np.arange(groups + 1)),
    )


@kernel
def independent_zeros(rows: Rows, index: np.ndarray, table: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of log Phi(c' index[cell]) over rows grouped by cell, and its gradient in index."""
    total, d_index, t = 0.0, np.zeros(index.shape), np.empty(BLOCK)
    for cell in range(len(index)):
        for start in range(rows.starts[cell], rows.starts[cell + 1], BLOCK):
            stop = min(start + BLOCK, rows.starts[cell + 1])
            block, count = t[: stop - start], rows.repeats[start:stop]
            _project(rows.columns, start, index[cell], block)
            for i in range(len(block)):
                value, slope = _log_cdf(table, block[i])
                total += count[i] * value
                block[i] = count[i] * slope
            _accumulate(rows.columns, start, block, d_index[cell])
    return total, d_index


@kernel
def person_zeros(
    rows: Rows,
    first: np.ndarray,
    index: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    table: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each person, log E[prod_t Phi(c_t' index - a)] with a ~ N(mean, variance).

    ``rows`` are grouped by person, and ``first`` (cells + 1,) holds each cell's first person.
    Returns these logs, and the gradient of their sum in index, mean and variance.
    """
    people = len(mean)
    value, d_mean, d_variance = np.zeros(people), np.zeros(people), np.zeros(people)
    d_index = np.zeros(index.shape)
    for cell in range(len(index)):
        start, stop = rows.starts[first[cell]], rows.starts[first[cell + 1]]
        t, d_t, scratch = np.empty(stop - start), np.zeros(stop - start), np.empty(stop - start)
        _project(rows.columns, start, index[cell], t)
        count = rows.repeats[start:stop]
        for i in range(first[cell], first[cell + 1]):
            own = slice(rows.starts[i] - start, rows.starts[i + 1] - start)
            if own.stop > own.start:
                value[i], d_mean[i], d_variance[i] = _integrate(
                    table, t[own], count[own], mean[i], variance[i], d_t[own], scratch
                )
        _accumulate(rows.columns, start, d_t, d_index[cell])
    return value, d_index, d_mean, d_variance


@kernel
def _integrate(
    table: np.ndarray,
    t: np.ndarray,
    count: np.ndarray,
    mean: float,
    variance: float,
    d_t: np.ndarray,
    slopes: np.ndarray,
) -> tuple[float, float, float]:
    """One person's integral by the trapezoid rule, walking out from the peak until it is spent.

    The integrand is log-concave, so nothing lies further out. It is lopsided for people who never
    earn, which defeats Gauss-Hermite at high persistence; this rule just takes more steps.
    """
    zeros, middle, reach, m2, m3, m4 = _moments(t, count)
    peak, step = _place_nodes(table, zeros, middle, mean, variance)
    rows = 0 if reach < NEAR else len(t)
    top, mass, first, second = 0.0, 0.0, 0.0, 0.0
    e1, e2, e3, e4 = 0.0, 0.0, 0.0, 0.0
    for direction in (1, -1):
        for node in range(0 if direction == 1 else 1, MAX_NODES):
            a = peak + direction * node * step
            height = -((a - mean) ** 2) / (2 * variance)
            f1, f2, f3, f4 = 0.0, 0.0, 0.0, 0.0
            if rows == 0:  # a person's rows are usually alike: one Taylor series covers them all
                f0, f1 = _log_cdf(table, middle - a)
                f2, f3, f4 = _higher_derivatives(middle - a, f1)
                height += zeros * f0 + m2 * f2 / 2 + m3 * f3 / 6 + m4 * f4 / 24
            for i in range(rows):
                value, slopes[i] = _log_cdf(table, t[i] - a)
                height += count[i] * value
            if node == 0:
                top = height
            weight = math.exp(height - top)
            mass += weight
            first += weight * (a - mean)
            second += weight * (a - mean) ** 2
            e1, e2, e3, e4 = e1 + weight * f1, e2 + weight * f2, e3 + weight * f3, e4 + weight * f4
            for i in range(rows):
                d_t[i] += weight * slopes[i]
            if not height > top - SPENT:
                break
    for i in range(len(t)):
        d = t[i] - middle
        d_t[i] = (d_t[i] + e1 + d * (e2 + d * (e3 / 2 + d * e4 / 6))) * count[i] / mass
    log_integral = top + math.log(mass * step / math.sqrt(variance)) - HALF_LOG_2PI
    return log_integral, first / mass / variance, (second / mass / variance - 1) / (2 * variance)


@kernel
def _moments(t: np.ndarray, count: np.ndarray) -> tuple[float, float, float, float, float, float]:
    """The number of rows, their mean, the largest distance from it, and sums of powers 2 to 4."""
    n, middle = 0.0, 0.0
    for i in range(len(t)):
        n += count[i]
        middle += count[i] * t[i]
    middle /= n
    reach, m2, m3, m4 = 0.0, 0.0, 0.0, 0.0
    for i in range(len(t)):
        d = t[i] - middle
        reach = max(reach, abs(d))
        m2, m3, m4 = m2 + count[i] * d**2, m3 + count[i] * d**3, m4 + count[i] * d**4
    return n, middle, reach, m2, m3, m4


@kernel
def _place_nodes(
    table: np.ndarray, zeros: float, middle: float, mean: float, variance: float
) -> tuple[float, float]:
    """The integrand's peak, by Newton's method with all rows at their middle, and a safe step."""
    peak, bend = mean, 0.0
    for _ in range(50):
        slope = _log_cdf(table, middle - peak)[1]
        bend = zeros * min(max(slope * (middle - peak + slope), 0.0), 1.0)
        move = ((mean - peak) / variance - zeros * slope) / (1 / variance + bend)
        peak += move
        if not move**2 * (1 / variance + bend) > 0.25:
            break
    cliff = min(zeros, 1 + 2 * math.log(zeros))  # the curvature where the product of Phi falls
    return peak, STEP / math.sqrt(1 / variance + max(bend, cliff))


@kernel
def _higher_derivatives(t: float, slope: float) -> tuple[float, float, float]:
    """The second to fourth derivatives of log Phi, from the first."""
    second = -slope * (t + slope)
    third = -second * (t + 2 * slope) - slope
    return second, third, -third * (t + 2 * slope) - 2 * second * (1 + second)


@kernel
def pointwise_zeros(
    t: np.ndarray, starts: np.ndarray, mean: np.ndarray, variance: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """The logs of `person_zeros` for many draws: t is (D, rows), and the others (D, people)."""
    value, ones = np.zeros(mean.shape), np.ones(t.shape[1])
    d_t, slopes = np.zeros(t.shape[1]), np.zeros(t.shape[1])
    for draw in range(len(t)):
        for i in range(len(starts) - 1):
            own = t[draw, starts[i] : starts[i + 1]]
            if len(own) and variance[draw, i] > 0:
                value[draw, i] = _integrate(
                    table, own, ones, mean[draw, i], variance[draw, i], d_t, slopes
                )[0]
            else:
                for row in own:
                    value[draw, i] += _log_cdf(table, row)[0]
    return value


@kernel
def mean_moment(
    columns: np.ndarray, count: np.ndarray, index: np.ndarray, k: float, table: np.ndarray
) -> np.ndarray:
    """For each row of ``index``, the mean over rows of E[max(c' index + e, 0)^k]."""
    total, t = np.zeros(len(index)), np.empty(BLOCK)
    for start in range(0, len(count), BLOCK):
        weight = count[start : start + BLOCK]
        block = t[: len(weight)]
        for draw in range(len(index)):
            _project(columns, start, index[draw], block)
            subtotal = 0.0
            for i in range(len(block)):
                x = block[i]
                if abs(x) < LIMIT:
                    subtotal += weight[i] * _look_up(table, x)[0]
                elif not x < 0:
                    series = 1 + k * (k - 1) / (2 * x**2) * (1 + (k - 2) * (k - 3) / (4 * x**2))
                    subtotal += weight[i] * x**k * series
            total[draw] += subtotal
    return total / count.sum()


@kernel
def _log_cdf(table: np.ndarray, t: float) -> tuple[float, float]:
    """log Phi(t) and its derivative."""
    if abs(t) < LIMIT:
        return _look_up(table, t)
    return _far_log_cdf(t)


@kernel
def _far_log_cdf(t: float) -> tuple[float, float]:
    if t > 0:
        return 0.0, 0.0
    r = 1 / (t * t)
    series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r)))  # Phi(t) = phi(t) series / -t
    return -t * t / 2 - HALF_LOG_2PI + math.log(series / -t), -t / series


@kernel
def _look_up(table: np.ndarray, t: float) -> tuple[float, float]:
    """A tabulated function and its derivative."""
    place = (t + LIMIT) * PER_UNIT
    whole = np.floor(place)
    i, f = np.uint32(whole), place - whole
    p4 = table[i, 4] + f * table[i, 5]
    p3 = table[i, 3] + f * p4
    p2 = table[i, 2] + f * p3
    p1 = table[i, 1] + f * p2
    slope = p1 + f * (p2 + f * (p3 + f * (p4 + f * table[i, 5])))
    return table[i, 0] + f * p1, slope * PER_UNIT


@kernel
def _project(columns: np.ndarray, start: int, index: np.ndarray, out: np.ndarray) -> None:
    """out = c' index for the rows from ``start`` on. The first term is the constant."""
    for i in range(len(out)):
        out[i] = index[0]
    rest = len(index) - (len(index) - 1) % 4
    for k in range(1, rest, 4):  # four columns at once keep more reads from memory in flight
        a, b = columns[k, start:], columns[k + 1, start:]
        c, d = columns[k + 2, start:], columns[k + 3, start:]
        on_a, on_b, on_c, on_d = index[k], index[k + 1], index[k + 2], index[k + 3]
        for i in range(len(out)):
            out[i] += on_a * a[i] + on_b * b[i] + on_c * c[i] + on_d * d[i]
    for k in range(rest, len(index)):
        column, factor = columns[k, start:], index[k]
        for i in range(len(out)):
            out[i] += factor * column[i]


@kernel
def _accumulate(columns: np.ndarray, start: int, weight: np.ndarray, out: np.ndarray) -> None:
    """out += sum of weight * c over the rows from ``start`` on."""
    constant = 0.0
    for i in range(len(weight)):
        constant += weight[i]
    out[0] += constant
    for k in range(1, len(out)):
        column, total = columns[k, start:], 0.0
        for i in range(len(weight)):
            total += weight[i] * column[i]
        out[k] += total
