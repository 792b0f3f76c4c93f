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
MAX_NODES = 2000  # reached only at absurd parameters
LANES = 64  # integrals that advance together, so that the compiler can use vector instructions


class PanelTobitLikelihood(TobitLikelihood):
    """Equation (1) with a person intercept integrated out. ``log_sd`` is [log sigma, log omega]."""

    priors = (SIGMA_PRIOR, PERSON_PRIOR)

    def _prepare_zeros(self, x: np.ndarray, data: Standardised) -> None:
        assert data.unit is not None
        self.unit = 1 - (share := _intercepts_share(data)), share
        firsts, at, (weight, within) = run_starts(data.unit), data.censored, data.unit_weights()
        totals = np.add.reduceat(x * (within * ~at)[:, None], firsts)  # c begins with a 1
        self.people = Rows(totals, data.cell[firsts], weight)
        first, run = distinct(x[at], data.unit[at])
        kept = np.flatnonzero(at)[first]
        self.zeros = Rows(x[kept], data.cell[kept], weight[data.unit[kept]])
        self.repeats = np.bincount(run, within[at]).astype(float)
        self.starts = np.searchsorted(data.unit[kept], np.arange(len(firsts) + 1))

    def _zeros(
        self, v: np.ndarray, log_sd: np.ndarray, d_v: np.ndarray | None, d_log_sd: np.ndarray
    ) -> np.ndarray:
        """What the censored rows and the intercepts add."""
        (cells, _, D), ratio = v.shape, np.exp(2 * (log_sd[1] - log_sd[0]))
        value, people = np.zeros((cells, D)), len(self.starts) - 1
        size = max(1, BLOCK * people // (D * (people + len(self.repeats))))
        for first, last in pairwise([*range(0, people, size), people]):
            some, their = slice(first, last), slice(self.starts[first], self.starts[last])
            t, residual = self.zeros.times(v, their), self.people.times(v, some)
            starts, seen = self.starts[first : last + 1] - their.start, self.people.x[some, 0]
            each, d_log_omega = integrate_intercepts(
                t, self.repeats[their], starts, residual, seen, ratio, d_v is not None
            )
            self.people.add(each, value, some)
            if d_v is not None:
                self.zeros.pull(t, d_v, their)
                self.people.pull(residual, d_v, some)
                d_log_sd += np.outer([-1, 1], self.people.weight[some, 0] @ d_log_omega)
        return value


def _intercepts_share(data: Standardised) -> float:
    """Roughly the intercepts' part in the variance of a unit's mean outcome."""
    assert data.unit is not None
    means = np.bincount(data.cell, data.y) / np.bincount(data.cell).clip(1)
    alike = intraclass_correlation(data.y - means[data.cell], data.unit)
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
        The censored rows' residuals in sigmas, (rows, D); how many rows each stands for; and where
        each person's begin and end.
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
    some = np.flatnonzero(starts[1:] > starts[:-1])
    _integrate(log_cdf_table(), t, count, starts, some, mean, variance, slopes, integrals)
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
    people: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    slopes: bool,
    out: np.ndarray,
) -> None:
    """For these people, at each draw, log E[prod Phi(t - a)^count] with a ~ N(mean, variance), and
    its derivatives in the mean and the variance. Each *lane* holds one person at one draw.

    The trapezoid rule walks out from the peak until the integrand is negligible. It is log-concave,
    so nothing lies further out. It is skewed for people who never earn, which defeats
    Gauss-Hermite at high persistence; this rule just takes more steps.
    """
    work, place, D = np.zeros((23, LANES)), np.zeros((2, LANES), np.int64), t.shape[1]
    zeros, middle, m2, m3, m4, far = work[0], work[1], work[2], work[3], work[4], work[5]
    centre, precision, peak, stride, at = work[6], work[7], work[8], work[9], work[10]
    f0, f1, top, weight, mass, first = work[11], work[12], work[13], work[14], work[15], work[16]
    second, e1, e2, e3, e4, height = work[17], work[18], work[19], work[20], work[21], work[22]
    at_node, d_t = np.empty(t.shape), np.zeros(t.shape if slopes else (0, 0))
    for begin in range(0, len(people) * D, LANES):
        lanes, scattered = min(LANES, len(people) * D - begin), False
        for i in range(lanes):
            p, d = place[0, i], place[1, i] = people[(begin + i) // D], (begin + i) % D
            zeros[i], middle[i], m2[i], m3[i], m4[i], far[i] = _moments(t, count, starts, p, d)
            peak[i] = centre[i] = mean[p, d]
            precision[i], scattered = 1 / variance[p, d], scattered or far[i] > NEAR
            mass[i] = first[i] = second[i] = e1[i] = e2[i] = e3[i] = e4[i] = 0.0

        for _ in range(50):  # Newton's method for the peak, with all rows at their middle
            moving = 0
            for i in range(lanes):
                slope = _log_cdf(table, middle[i] - peak[i])[1]
                bend = zeros[i] * min(max(slope * (middle[i] - peak[i] + slope), 0.0), 1.0)
                move = (centre[i] - peak[i]) * precision[i] - zeros[i] * slope
                peak[i], stride[i] = peak[i] + move / (precision[i] + bend), bend
                moving += move * move > (precision[i] + bend) / 4
            if not moving:
                break
        cliff = 0.0  # the curvature where Phi^n falls
        for i in range(lanes):
            if i == 0 or zeros[i] != zeros[i - 1]:
                cliff = 1 + 2 * math.log(zeros[i]) if zeros[i] > 3.5 else zeros[i]
            stride[i] = STEP / math.sqrt(precision[i] + max(stride[i], cliff))

        for side in range(2):
            for node in range(side, MAX_NODES):
                for i in range(lanes):
                    at[i] = middle[i] - peak[i] - (1 - 2 * side) * node * stride[i]
                    f0[i], f1[i] = _log_cdf(table, at[i])
                for i in range(lanes if scattered else 0):
                    if far[i] > NEAR:
                        p, d, total = place[0, i], place[1, i], 0.0
                        for row in range(starts[p], starts[p + 1]):
                            value, at_node[row, d] = _log_cdf(table, t[row, d] - middle[i] + at[i])
                            total += count[row] * value
                        f0[i], f1[i] = total / zeros[i], 0.0
                for i in range(lanes):  # rows are usually alike, and one series covers them all
                    f2, f3, f4 = _derivatives(at[i], f1[i])
                    gap = middle[i] - at[i] - centre[i]
                    series = zeros[i] * f0[i] + m2[i] * f2 + m3[i] * f3 + m4[i] * f4
                    height[i] = series - gap * gap * precision[i] / 2
                    top[i] = top[i] if node else height[i]
                heard = 0
                for i in range(lanes):
                    weight[i] = _exp(height[i] - top[i])
                    mass[i] += weight[i]
                    heard += height[i] > top[i] - NEGLIGIBLE
                for i in range(lanes if slopes else 0):
                    (f2, f3, f4), gap = _derivatives(at[i], f1[i]), middle[i] - at[i] - centre[i]
                    first[i] += weight[i] * gap
                    second[i] += weight[i] * gap * gap
                    e1[i], e2[i] = e1[i] + weight[i] * f1[i], e2[i] + weight[i] * f2
                    e3[i], e4[i] = e3[i] + weight[i] * f3, e4[i] + weight[i] * f4
                for i in range(lanes if slopes and scattered else 0):
                    if far[i] > NEAR:
                        for row in range(starts[place[0, i]], starts[place[0, i] + 1]):
                            d_t[row, place[1, i]] += weight[i] * at_node[row, place[1, i]]
                if not heard:
                    break

        for i in range(lanes):
            p, d, share = place[0, i], place[1, i], precision[i] / mass[i]
            area = mass[i] * stride[i] * math.sqrt(precision[i])
            out[0, p, d] = top[i] + math.log(area) - HALF_LOG_2PI
            if slopes:
                out[1, p, d] = first[i] * share
                out[2, p, d] = (second[i] * share - 1) * precision[i] / 2
                for row in range(starts[p], starts[p + 1]):
                    gap = t[row, d] - middle[i]
                    series = e1[i] + gap * (e2[i] + gap * (e3[i] / 2 + gap * e4[i] / 6))
                    t[row, d] = (d_t[row, d] + series) * count[row] / mass[i]


@step
def _moments(
    t: np.ndarray, count: np.ndarray, starts: np.ndarray, p: int, d: int
) -> tuple[float, ...]:
    """A person's zeros, their mean t, the Taylor series' sums of powers 2 to 4 about it, and the
    furthest row's distance."""
    rows = range(np.uint64(starts[p]), np.uint64(starts[p + 1]))
    n = middle = m2 = m3 = m4 = far = 0.0
    for row in rows:
        n, middle = n + count[row], middle + count[row] * t[row, d]
    middle /= n
    for row in rows:
        gap = t[row, d] - middle
        square, far = count[row] * gap * gap, max(far, abs(gap))
        m2, m3, m4 = m2 + square, m3 + square * gap, m4 + square * gap * gap
    return n, middle, m2 / 2, m3 * (1 / 6), m4 * (1 / 24), far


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
    small, power = max(x, -100.0) / 256, 1.0
    for inverse in (1 / 5, 1 / 4, 1 / 3, 1 / 2, 1.0):
        power = 1 + power * small * inverse
    for _ in range(8):
        power *= power
    return power
