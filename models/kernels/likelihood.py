"""Log likelihoods and their gradients, in standardised units.

Each is called with beta (J, M) and the logs of its standard deviations, and returns the value and
the gradient in both. A cell's *residual weights* v = (-coefficients, 1) turn a row [c, y] into its
residual, so uncensored rows enter only through sums of squares made once.

Each has a class that prepares the data, and a kernel that returns the value and fills in the
gradient.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.censored import (
    HALF_LOG_2PI,
    Rows,
    independent_zeros,
    rows_by_cell,
)
from riverside.models.kernels.jit import kernel, loops, step
from riverside.models.kernels.tables import log_cdf_table
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, ScalePrior
from riverside.models.variances import variance_prior

Gradient = tuple[float, np.ndarray, np.ndarray]


class Likelihood:
    priors: tuple[ScalePrior, ...]  # one for each standard deviation
    rows: Any  # the prepared data
    kernel: Any  # takes rows, beta, log_sd, d_beta and d_log_sd

    def __call__(self, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
        d_beta, d_log_sd = np.zeros(beta.shape), np.zeros(len(log_sd))
        return (
            self.kernel(self.rows, beta.copy(), log_sd.copy(), d_beta, d_log_sd),
            d_beta,
            d_log_sd,
        )


class TobitLikelihood(Likelihood):
    """Equation (1): y = max(y*, lower), with independent rows. ``log_sd`` is [log sigma]."""

    priors = (SIGMA_PRIOR,)

    def __init__(self, data: Standardised) -> None:
        at = data.censored
        zeros = rows_by_cell(data.c[at], data.cell[at], data.weight[at], 2 * data.sites)
        uncensored = float(data.weight[~at].sum())
        self.kernel = _tobit
        self.rows = TobitRows(cell_grams(data), uncensored, zeros, data.lower, log_cdf_table())


class TobitRows(NamedTuple):
    gram: np.ndarray  # (2 J, K + 1, K + 1) of the uncensored rows
    uncensored: float  # their total weight
    zeros: Rows
    lower: float
    table: np.ndarray


@kernel
def _tobit(
    rows: TobitRows, beta: np.ndarray, log_sd: np.ndarray, d_beta: np.ndarray, d_log_sd: np.ndarray
) -> float:
    sigma = math.exp(log_sd[0])
    v, index, d_v, d_index = cell_weights(beta, rows.lower, sigma)
    value = independent_zeros(rows.zeros, index, rows.table, d_index)
    for cell in range(len(v)):
        value -= sum_of_squares(rows.gram, cell, v, cell, -1.0, d_v) / 2
    d_log_sigma = from_cell_weights(v, index, d_v, d_index, sigma, d_beta)
    d_log_sd[0] = d_log_sigma - rows.uncensored
    return value - rows.uncensored * (log_sd[0] + HALF_LOG_2PI)


class LinearLikelihood(Likelihood):
    """Normal errors with a variance for each cell, which is integrated out under its prior.

    ``log_sd`` is empty, or with units holds the log of their intercepts' SD in units of sigma.
    """

    def __init__(self, data: Standardised) -> None:
        self.priors = () if data.unit is None else (PERSON_PRIOR,)
        count, prior = np.bincount(data.cell, data.weight, 2 * data.sites), variance_prior(data)
        df = count + prior.r
        constant = gammaln(df / 2) - gammaln(prior.r / 2) + prior.r / 2 * np.log(prior.ss)
        constant -= count / 2 * math.log(math.pi)
        self.kernel = _linear
        self.rows = LinearRows(
            cell_grams(data),
            df,
            float(prior.r),
            prior.ss,
            float(constant.sum()),
            *_kinds(data),
            data.site_scale,
            data.site_share,
        )

    def scatter(self, beta: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        """(D, 2 J) for D draws of `Standardised.coefficients`: each cell's variance is
        scatter / chi2(df), given the rest."""
        return _scatter_at_draws(self.rows, beta.copy(), np.exp(2 * log_sd).sum(axis=1))


class LinearRows(NamedTuple):
    gram: np.ndarray  # (2 J, K + 1, K + 1)
    df: np.ndarray  # (2 J,)
    r: float  # of the prior: 1 / variance ~ chi2(r) / ss
    ss: np.ndarray  # (2 J,)
    constant: float
    kinds: np.ndarray  # (kinds, 2) the cell, and the rows of each unit
    units: np.ndarray  # (kinds,) their total weight
    between: np.ndarray  # (kinds, K + 1, K + 1) the squares of those units' totals
    scale: np.ndarray  # (J,) and
    share: np.ndarray  # (J,) as in `Standardised`


@kernel
def _linear(
    rows: LinearRows, beta: np.ndarray, log_sd: np.ndarray, d_beta: np.ndarray, d_log_sd: np.ndarray
) -> float:
    ratio = math.exp(2 * log_sd[0]) if len(log_sd) else 0.0
    (J, M), coefficients = beta.shape, np.empty(beta.shape)
    for j in range(J):  # `Standardised.coefficients`
        for k in range(M // 2):
            coefficients[j, M // 2 + k] = effect = rows.scale[j] * beta[j, M // 2 + k]
            coefficients[j, k] = rows.scale[j] * beta[j, k] - rows.share[j] * effect
    v, index, d_v, d_index = cell_weights(coefficients, 0.0, 1.0)
    scatter, between = _scatter(rows, v, ratio, d_v)
    # The prior is on sigma^2 (1 + ratio), so it too depends on the ratio.
    value, slope = rows.constant - len(v) * rows.r * math.log1p(ratio) / 2, 0.0
    for cell in range(len(v)):
        precision = rows.df[cell] / scatter[cell]
        value -= rows.df[cell] * math.log(scatter[cell]) / 2
        slope += (precision * rows.ss[cell] / (1 + ratio) - rows.r) / (1 + ratio)
        for k in range(v.shape[1]):
            d_v[cell, k] *= -precision
    for kind in range(len(between)):
        cell, length, units = rows.kinds[kind, 0], rows.kinds[kind, 1], rows.units[kind]
        keep = 1 / (1 + length * ratio)
        value += units * math.log(keep) / 2
        slope += keep * (rows.df[cell] / scatter[cell] * between[kind] * keep - units * length)
    if len(log_sd):
        d_log_sd[0] = ratio * slope
    from_cell_weights(v, index, d_v, d_index, 1.0, d_beta)
    for j in range(J):
        for k in range(M // 2):
            d_beta[j, k] *= rows.scale[j]
            d_beta[j, M // 2 + k] = (
                rows.scale[j] * d_beta[j, M // 2 + k] - rows.share[j] * d_beta[j, k]
            )
    return value


@step
def _scatter(
    rows: LinearRows, v: np.ndarray, ratio: float, pull: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's scatter, with half its gradient added to ``pull``; and each kind's squares."""
    scatter, between = np.zeros(len(v)), np.zeros(len(rows.kinds))
    for cell in range(len(v)):
        squares = sum_of_squares(rows.gram, cell, v, cell, 1.0, pull)
        scatter[cell] = squares + rows.ss[cell] / (1 + ratio)
    for kind in range(len(between)):
        cell, shrink = rows.kinds[kind, 0], ratio / (1 + rows.kinds[kind, 1] * ratio)
        between[kind] = sum_of_squares(rows.between, kind, v, cell, -shrink, pull)
        scatter[cell] -= shrink * between[kind]
    return scatter, between


@kernel
def _scatter_at_draws(rows: LinearRows, beta: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    result = np.zeros((len(beta), len(rows.gram)))
    for draw in range(len(beta)):
        v, _, pull, _ = cell_weights(beta[draw], 0.0, 1.0)
        scatter = _scatter(rows, v, ratio[draw], pull)[0]
        for cell in range(len(v)):
            result[draw, cell] = scatter[cell]
    return result


def _kinds(data: Standardised) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Units with as many rows, in the same cell, are of a kind and share one matrix."""
    if data.unit is None:
        width = data.c.shape[1] + 1
        return np.zeros((0, 2), dtype=int), np.zeros(0), np.zeros((0, width, width))
    firsts, (weight, within) = run_starts(data.unit), data.unit_weights()
    totals = np.add.reduceat(np.column_stack([data.c, data.y]) * within[:, None], firsts)
    each = np.column_stack([data.cell[firsts], np.bincount(data.unit)])
    kinds, kind = np.unique(each, axis=0, return_inverse=True)
    order, totals = np.argsort(kind, kind="stable"), totals * np.sqrt(weight[:, None])
    between = _grams(totals[order], kind[order], len(kinds))
    return np.ascontiguousarray(kinds), np.bincount(kind, weight), between


def cell_grams(data: Standardised) -> np.ndarray:
    seen = ~data.censored
    rows = np.column_stack([data.c[seen], data.y[seen]]) * np.sqrt(data.weight[seen, None])
    return _grams(rows, data.cell[seen], 2 * data.sites)


def _grams(rows: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """Each group's sums of squares and products; ``group`` must be sorted."""
    edges, width = np.searchsorted(group, np.arange(groups + 1)), rows.shape[1]
    return np.reshape([rows[a:b].T @ rows[a:b] for a, b in pairwise(edges)], (groups, width, width))


@step
def cell_weights(beta: np.ndarray, lower: float, sigma: float) -> tuple[np.ndarray, ...]:
    """For each cell, in sigmas: v, and the index with c' index = lower - c' coefficients. Then
    zeros for the gradient in each."""
    cells, K = 2 * len(beta), beta.shape[1] // 2
    v, index = np.zeros((cells, K + 1)), np.zeros((cells, K))
    for cell in range(cells):
        j, treated = cell // 2, cell % 2
        for k in range(K):
            v[cell, k] = index[cell, k] = -(beta[j, k] + treated * beta[j, K + k]) / sigma
        v[cell, K] = 1 / sigma
        index[cell, 0] += lower / sigma
    return v, index, np.zeros((cells, K + 1)), np.zeros((cells, K))


@loops
def from_cell_weights(
    v: np.ndarray,
    index: np.ndarray,
    d_v: np.ndarray,
    d_index: np.ndarray,
    sigma: float,
    d_beta: np.ndarray,
) -> float:
    """The chain rule through `cell_weights`: fills in d_beta, and returns d_log_sigma."""
    K, d_log_sigma = index.shape[1], 0.0
    for cell in range(len(v)):
        j, treated = cell // 2, cell % 2
        for k in range(K):
            slope = -(d_v[cell, k] + d_index[cell, k]) / sigma
            d_beta[j, k] = slope + (d_beta[j, k] if treated else 0.0)
            d_beta[j, K + k] = slope  # the treated cell's comes last
            d_log_sigma -= d_v[cell, k] * v[cell, k] + d_index[cell, k] * index[cell, k]
        d_log_sigma -= d_v[cell, K] * v[cell, K]
    return d_log_sigma


@loops
def sum_of_squares(
    gram: np.ndarray, group: int, v: np.ndarray, cell: int, factor: float, pull: np.ndarray
) -> float:
    """v' G v, for one group's G and one cell's v. Adds factor * G v to that cell's ``pull``."""
    squares = 0.0
    for k in range(v.shape[1]):
        total = 0.0
        for m in range(v.shape[1]):
            total += gram[group, k, m] * v[cell, m]
        pull[cell, k] += factor * total
        squares += total * v[cell, k]
    return squares
