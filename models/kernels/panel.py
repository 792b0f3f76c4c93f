"""The Tobit likelihood for people with several rows, in the terms of `likelihood.py`.

In a trial that randomized clusters, read "cluster" for "person".
"""

import math
from itertools import pairwise

import numpy as np

from riverside.models.design.scales import intraclass_correlation
from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.jit import kernel, step
from riverside.models.kernels.likelihood import TobitLikelihood
from riverside.models.kernels.rows import BLOCK, Rows, distinct
from riverside.models.kernels.tables import (
    HALF_LOG_2PI,
    LIMIT,
    log_cdf_table,
    log_cdf_tail,
    look_up,
)
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR

# The trapezoid rule over a person's intercept.
STEP = 1.25  # between nodes, in SDs of the integrand
NEGLIGIBLE = 7.0  # a tail ends where the log integrand is this far below its peak
NEAR = 0.4  # rows within this many sigmas of their mean share one Taylor series
OUTLYING = 4.0  # a row this many sigmas below their mean decides where the peak is
MAX_NODES = 2000  # reached only at absurd parameters
LANES = 64  # integrals that advance together, so that the compiler can use vector instructions


class PanelTobitLikelihood(TobitLikelihood):
    """Equation (1) with a person intercept integrated out. ``log_sd`` is [log sigma, log omega]."""

    priors = (SIGMA_PRIOR, PERSON_PRIOR)

    def _prepare_zeros(self, x: np.ndarray, data: Standardised) -> None:
        assert data.unit is not None
        self.unit = 1 - (share := intercepts_share(data)), share
        firsts, (weight, within) = run_starts(data.unit), data.unit_weights()
        totals = np.add.reduceat(x * (within * ~data.censored)[:, None], firsts)  # c begins with 1
        self.people = Rows(totals, data.cell[firsts], weight)
        at, group, self.sides = by_side(data.unit, data.side)
        first, run = distinct(x[at], group)
        kept = at[first]
        self.zeros = Rows(x[kept], data.cell[kept], weight[data.unit[kept]])
        self.repeats = np.bincount(run, within[at]).astype(float)
        self.starts = np.searchsorted(group[first], np.arange(self.sides * len(firsts) + 1))

    def _zeros(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None, d_log_sd: np.ndarray
    ) -> np.ndarray:
        """What the censored rows and the intercepts add."""
        (cells, _, D), ratio = v.shape, np.exp(2 * (log_sd[1] - log_sd[0]))
        value, people = np.zeros((cells, D)), len(self.people.x)
        size = max(1, BLOCK * people // (D * (people + len(self.repeats))))
        for first, last in pairwise([*range(0, people, size), people]):
            starts = self.starts[self.sides * first : self.sides * last + 1]
            some, their = slice(first, last), slice(starts[0], starts[-1])
            t, residual = self.zeros.times(v, their), self.people.times(v, some)
            starts, seen = starts - their.start, self.people.x[some, 0]
            each, d_log_omega = integrate_intercepts(
                t, self.repeats[their], starts, residual, seen, ratio, d_v is not None
            )
            self.people.add(each, value, some)
            if d_v is not None:
                self.zeros.pull(t, d_v, their)
                self.people.pull(residual, d_v, some)
                d_log_sd += np.outer([-1, 1], self.people.weight[some, 0] @ d_log_omega)
        return value


def by_side(person: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The censored rows in order of their group, each one's group, and the groups that a person
    has: one of rows censored from below and, if anyone has any, one of those from above."""
    at, sides = np.flatnonzero(side), 1 + int((side > 0).any())
    group = sides * person[at] + (side[at] > 0)
    order = np.argsort(group, kind="stable")
    return at[order], group[order], sides


def intercepts_share(data: Standardised) -> float:
    """Roughly the intercepts' part in the variance of a unit's mean outcome."""
    assert data.unit is not None
    y = data.side if data.censored.all() else data.y
    means = np.bincount(data.cell, y) / np.bincount(data.cell).clip(1)
    alike = intraclass_correlation(y - means[data.cell], data.unit)
    size = len(data.y) / (data.unit[-1] + 1)
    return float(size * alike / (1 + (size - 1) * alike))


def integrate_intercepts(
    t: np.ndarray,
    count: np.ndarray,
    starts: np.ndarray,
    residual: np.ndarray,
    seen: np.ndarray,
    ratio: np.ndarray,
    slopes: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """(people, D) what each person's intercept and censored rows add to the log likelihood.

    Parameters
    ----------
    t, count, starts
        The censored rows' residuals in sigmas, (rows, D), negated if they are censored from above;
        how many rows each stands for; and where each group of `by_side` begins and ends.
    residual, seen
        The total residual of each person's uncensored rows, (people, D), and their number.
    ratio : (D,)
        The intercepts' variance over sigma's.
    slopes : bool
        Overwrite t and residual with the derivatives in them. The second result is then the
        derivative in log omega.
    """
    # The uncensored rows have a closed form, and leave a normal distribution for the intercept.
    share = 1 / (1 + np.outer(seen, ratio))
    variance = ratio * share
    mean = variance * residual
    value, integrals = (mean * residual + np.log(share)) / 2, np.zeros((3, *mean.shape))
    sides = (len(starts) - 1) // len(seen)
    some = np.flatnonzero(np.diff(starts[::sides]))
    _integrate(log_cdf_table(), t, count, starts, sides, some, mean, variance, slopes, integrals)
    value += integrals[0]
    d_mean, d_variance = integrals[1:]
    if not slopes:
        return value, d_variance
    d_variance += residual * (d_mean + residual / 2)
    residual[:] = mean + variance * d_mean
    return value, variance * (2 * share * d_variance - seen[:, None])


@kernel
def _integrate(
    table: np.ndarray,
    t: np.ndarray,
    count: np.ndarray,
    starts: np.ndarray,
    sides: int,
    people: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    slopes: bool,
    out: np.ndarray,
) -> None:
    """For these people, at each draw, log E[prod Phi(t -+ a)^count] with a ~ N(mean, variance), and
    its derivatives in the mean and the variance. Each *lane* holds one person at one draw.

    The trapezoid rule walks out from the peak until the integrand is negligible. It is log-concave,
    so nothing lies further out. It is skewed for people who never earn, which defeats
    Gauss-Hermite at high persistence; this rule just takes more steps.
    """
    work, place, D = np.zeros((12, LANES)), np.zeros((2, LANES), np.int64), t.shape[1]
    centre, precision, peak, stride, gap, top = work[0], work[1], work[2], work[3], work[4], work[5]
    height, weight, mass, first, second = work[6], work[7], work[8], work[9], work[10]
    own = np.zeros((14, 2, LANES))  # for each side's rows
    zeros, middle, m2, m3, m4, far, at = own[0], own[1], own[2], own[3], own[4], own[5], own[6]
    f0, f1, e1, e2, e3, e4, low = own[7], own[8], own[9], own[10], own[11], own[12], own[13]
    at_node, d_t, move = np.empty(t.shape), np.zeros(t.shape if slopes else (0, 0)), work[11]
    for begin in range(0, len(people) * D, LANES):
        lanes, scattered = min(LANES, len(people) * D - begin), False
        for i in range(lanes):
            p, d = people[(begin + i) // D], (begin + i) % D
            place[0, i], place[1, i] = sides * p, d
            peak[i] = centre[i] = mean[p, d]
            precision[i], mass[i], first[i], second[i] = 1 / variance[p, d], 0.0, 0.0, 0.0
            for s in range(sides):
                found = _moments(t, count, starts, sides * p + s, d)
                zeros[s, i], middle[s, i], m2[s, i], m3[s, i], m4[s, i], below, above = found
                far[s, i], low[s, i] = max(below, above), middle[s, i] - max(below - OUTLYING, 0.0)
                e1[s, i] = e2[s, i] = e3[s, i] = e4[s, i] = 0.0
                scattered = scattered or far[s, i] > NEAR

        for _ in range(50):  # Newton's method for the peak, with all rows at one place
            for i in range(lanes):
                move[i], stride[i] = (centre[i] - peak[i]) * precision[i], precision[i]
            for s in range(sides):
                for i in range(lanes):
                    x = low[s, i] - (1 - 2 * s) * peak[i]
                    slope = _log_cdf(table, x)[1]
                    stride[i] += zeros[s, i] * min(max(slope * (x + slope), 0.0), 1.0)
                    move[i] -= (1 - 2 * s) * zeros[s, i] * slope
            moving = 0
            for i in range(lanes):
                peak[i] += move[i] / stride[i]
                moving += move[i] * move[i] > stride[i] / 4
            if not moving:
                break
        most = cliff = 0.0  # the curvature where Phi^n falls
        for i in range(lanes):
            if most != max(zeros[0, i], zeros[1, i]):
                most = max(zeros[0, i], zeros[1, i])
                cliff = 1 + 2 * math.log(most) if most > 3.5 else most
            stride[i] = STEP / math.sqrt(max(stride[i], precision[i] + cliff))

        for way in range(2):
            for node in range(way, MAX_NODES):
                for i in range(lanes):
                    gap[i] = peak[i] + (1 - 2 * way) * node * stride[i] - centre[i]
                    height[i] = -gap[i] * gap[i] * precision[i] / 2
                for s in range(sides):
                    for i in range(lanes):
                        at[s, i] = middle[s, i] - (1 - 2 * s) * (centre[i] + gap[i])
                        f0[s, i], f1[s, i] = _log_cdf(table, at[s, i])
                    for i in range(lanes if scattered else 0):
                        if far[s, i] > NEAR:
                            g, d, total = place[0, i] + s, place[1, i], 0.0
                            for row in range(starts[g], starts[g + 1]):
                                x = t[row, d] - middle[s, i] + at[s, i]
                                value, at_node[row, d] = _log_cdf(table, x)
                                total += count[row] * value
                            f0[s, i], f1[s, i] = total / zeros[s, i], 0.0
                    for i in range(lanes):  # rows are usually alike, and one series covers them all
                        f2, f3, f4 = _derivatives(at[s, i], f1[s, i])
                        height[i] += zeros[s, i] * f0[s, i] + m2[s, i] * f2
                        height[i] += m3[s, i] * f3 + m4[s, i] * f4
                for i in range(0 if node else lanes):
                    top[i] = height[i]
                heard = 0
                for i in range(lanes):
                    weight[i] = _exp(height[i] - top[i])
                    mass[i] += weight[i]
                    heard += height[i] > top[i] - NEGLIGIBLE
                for i in range(lanes if slopes else 0):
                    first[i] += weight[i] * gap[i]
                    second[i] += weight[i] * gap[i] * gap[i]
                for s in range(sides if slopes else 0):
                    for i in range(lanes):
                        (f2, f3, f4), w = _derivatives(at[s, i], f1[s, i]), weight[i]
                        e1[s, i], e2[s, i] = e1[s, i] + w * f1[s, i], e2[s, i] + w * f2
                        e3[s, i], e4[s, i] = e3[s, i] + w * f3, e4[s, i] + w * f4
                    for i in range(lanes if scattered else 0):
                        if far[s, i] > NEAR:
                            for row in range(starts[place[0, i] + s], starts[place[0, i] + s + 1]):
                                d_t[row, place[1, i]] += weight[i] * at_node[row, place[1, i]]
                if not heard:
                    break

        for i in range(lanes):
            p, d, share = place[0, i] // sides, place[1, i], precision[i] / mass[i]
            area = mass[i] * stride[i] * math.sqrt(precision[i])
            out[0, p, d] = top[i] + math.log(area) - HALF_LOG_2PI
            out[1, p, d] = first[i] * share
            out[2, p, d] = (second[i] * share - 1) * precision[i] / 2
            for s in range(sides if slopes else 0):
                for row in range(starts[sides * p + s], starts[sides * p + s + 1]):
                    x = t[row, d] - middle[s, i]
                    series = e1[s, i] + x * (e2[s, i] + x * (e3[s, i] / 2 + x * e4[s, i] / 6))
                    t[row, d] = (d_t[row, d] + series) * count[row] / mass[i]


@step
def _moments(
    t: np.ndarray, count: np.ndarray, starts: np.ndarray, g: int, d: int
) -> tuple[float, ...]:
    """A group's rows, their mean t, the Taylor series' sums of powers 2 to 4 about it, and how
    far its rows reach below and above it."""
    rows = range(np.uint64(starts[g]), np.uint64(starts[g + 1]))
    n = middle = m2 = m3 = m4 = below = above = 0.0
    for row in rows:
        n, middle = n + count[row], middle + count[row] * t[row, d]
    middle /= n if n else 1.0
    for row in rows:
        gap = t[row, d] - middle
        square, below, above = count[row] * gap * gap, max(below, -gap), max(above, gap)
        m2, m3, m4 = m2 + square, m3 + square * gap, m4 + square * gap * gap
    return n, middle, m2 / 2, m3 * (1 / 6), m4 * (1 / 24), below, above


@step
def _log_cdf(table: np.ndarray, t: float) -> tuple[float, float]:
    value, slope = look_up(table, min(t, LIMIT) if t > -LIMIT else -LIMIT)
    return (value, slope) if t > -LIMIT else log_cdf_tail(t)


@step
def _derivatives(t: float, f1: float) -> tuple[float, float, float]:
    """The second to fourth derivatives of log Phi, from the first."""
    f2 = -f1 * (t + f1)
    f3 = -f2 * (t + 2 * f1) - f1
    return f2, f3, -f3 * (t + 2 * f1) - 2 * f2 * (1 + f2)


@step
def _exp(x: float) -> float:
    """Taylor's series at x / 256, squared eight times, which unlike `math.exp` takes vector
    instructions. It is good to 1e-9 for x within 10 of zero, where the integrand counts."""
    small, power = min(max(x, -100.0), 100.0) / 256, 1.0
    for inverse in (1 / 5, 1 / 4, 1 / 3, 1 / 2, 1.0):
        power = 1 + power * small * inverse
    for _ in range(8):
        power *= power
    return power
