"""Log likelihoods and their gradients, in standardised units.

Each is called with beta (J, M) and the logs of its standard deviations, and returns the value and
the gradient in both. A cell's *residual weights* v = (-coefficients, 1) turn a row [c, y] into its
residual, so uncensored rows enter only through sums of squares made once.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from riverside.models.censored import (
    HALF_LOG_2PI,
    Rows,
    independent_zeros,
    merge_rows,
    person_zeros,
)
from riverside.models.jit import kernel
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, ScalePrior
from riverside.models.scaling import Standardised
from riverside.models.tables import log_cdf_table
from riverside.models.variances import variance_prior

Gradient = tuple[float, np.ndarray, np.ndarray]


class Likelihood(Protocol):
    @property
    def priors(self) -> tuple[ScalePrior, ...]:
        """One for each standard deviation."""

    def __call__(self, beta: np.ndarray, log_sd: np.ndarray, /) -> Gradient: ...


class TobitRows(NamedTuple):
    gram: np.ndarray  # (2 J, K + 1, K + 1) of the uncensored rows
    uncensored: int
    zeros: Rows
    lower: float
    table: np.ndarray


class TobitLikelihood:
    """Equation (1): y = max(y*, lower), with independent rows. ``log_sd`` is [log sigma]."""

    def __init__(self, data: Standardised) -> None:
        self.priors: tuple[ScalePrior, ...] = (SIGMA_PRIOR,)
        zeros = merge_rows(data.c[data.censored], data.cell[data.censored], 2 * data.sites)
        uncensored = int((~data.censored).sum())
        self.rows = TobitRows(_cell_grams(data), uncensored, zeros, data.lower, log_cdf_table())

    def __call__(self, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
        return tobit_likelihood(self.rows, beta, log_sd)


def tobit_likelihood(rows: TobitRows, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
    sigma = np.exp(log_sd[0])
    v, index = _cell_weights(beta, rows.lower, sigma)
    zeros, d_index = independent_zeros(rows.zeros, index, rows.table)
    squares, pull = _sums_of_squares(rows.gram, v)
    d_beta, d_log_sigma = _from_cell_weights(v, index, -pull, d_index, sigma)
    value = zeros - squares.sum() / 2 - rows.uncensored * (log_sd[0] + HALF_LOG_2PI)
    return value, d_beta, np.full(1, d_log_sigma - rows.uncensored)


class PanelTobitLikelihood:
    """The same with a normal person intercept integrated out. ``log_sd`` is [log sigma, log omega].

    A person's uncensored rows have a closed form, and leave a normal distribution for the
    intercept. Only the censored rows are then integrated numerically, over that distribution.
    """

    def __init__(self, data: Standardised) -> None:
        assert data.person is not None
        self.priors: tuple[ScalePrior, ...] = (SIGMA_PRIOR, PERSON_PRIOR)
        self.gram, self.uncensored = _cell_grams(data), int((~data.censored).sum())
        self.sums, self.seen, home = person_sums(data)
        self.sums_transposed = self.sums.T.tocsr()
        self.first = np.searchsorted(home, np.arange(2 * data.sites + 1))
        self.zeros = merge_rows(data.c[data.censored], data.person[data.censored], len(home))
        self.lower, self.table = data.lower, log_cdf_table()

    def __call__(self, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
        sigma, ratio = np.exp(log_sd[0]), np.exp(2 * (log_sd[1] - log_sd[0]))
        v, index = _cell_weights(beta, self.lower, sigma)
        squares, pull = _sums_of_squares(self.gram, v)
        residual = self.sums @ v.ravel()  # each person's total, in sigmas
        keep = 1 / (1 + self.seen * ratio)
        variance = ratio * keep
        mean = variance * residual
        zeros, d_index, d_mean, d_variance = person_zeros(
            self.zeros, self.first, index, mean, variance, self.table
        )
        value = zeros.sum() + (mean @ residual + np.log(keep).sum() - squares.sum()) / 2
        value -= self.uncensored * (log_sd[0] + HALF_LOG_2PI)

        d_v = (self.sums_transposed @ (mean + variance * d_mean)).reshape(v.shape) - pull
        d_beta, d_log_sigma = _from_cell_weights(v, index, d_v, d_index, sigma)
        d_variance += residual * (d_mean + residual / 2)
        d_log_omega = variance @ (2 * keep * d_variance - self.seen)
        return value, d_beta, np.array([d_log_sigma - self.uncensored - d_log_omega, d_log_omega])


class LinearLikelihood:
    """Normal errors with a variance for each cell, which is integrated out under its prior.

    ``log_sd`` is empty, or with people holds the log of their intercepts' SD in units of sigma.
    """

    def __init__(self, data: Standardised) -> None:
        self.priors: tuple[ScalePrior, ...] = () if data.person is None else (PERSON_PRIOR,)
        self.gram = _cell_grams(data)
        rows = np.bincount(data.cell, minlength=2 * data.sites)
        prior = self.variances = variance_prior(data)
        self.df = rows + prior.r
        self.constant = np.sum(
            gammaln(self.df / 2)
            - gammaln(prior.r / 2)
            + prior.r / 2 * np.log(prior.ss)
            - rows / 2 * math.log(math.pi)
        )
        if data.person is not None:
            # People with as many rows, in the same cell, share one matrix of squared totals.
            firsts = np.flatnonzero(np.diff(data.person, prepend=-1))
            totals = np.add.reduceat(np.column_stack([data.c, data.y]), firsts)
            kinds = np.column_stack([data.cell[firsts], np.bincount(data.person)])
            kinds, kind, self.people = np.unique(
                kinds, axis=0, return_inverse=True, return_counts=True
            )
            order = np.argsort(kind, kind="stable")
            self.home, self.rows = kinds.T
            self.between = _grams(totals[order], kind[order], len(kinds))

    def scatter(self, beta: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
        """(2 J,) with ``df``, each cell's variance is scatter / chi2(df) given the rest."""
        return self._squares(_cell_weights(beta, 0.0, 1.0)[0], log_sd)[0]

    def __call__(self, beta: np.ndarray, log_sd: np.ndarray) -> Gradient:
        v, index = _cell_weights(beta, 0.0, 1.0)
        scatter, pull, between = self._squares(v, log_sd)
        precision = self.df / scatter
        value = self.constant - self.df @ np.log(scatter) / 2
        d_beta, _ = _from_cell_weights(v, index, -precision[:, None] * pull, 0 * index, 1.0)
        if not self.priors:
            return value, d_beta, np.zeros(0)
        ratio = np.exp(2 * log_sd[0])
        keep = 1 / (1 + self.rows * ratio)
        d_log_sd = (ratio * keep) @ (
            precision[self.home] * between * keep - self.people * self.rows
        )
        value += self.people @ np.log(keep) / 2
        # The prior is on sigma^2 (1 + ratio), so it too depends on the ratio.
        weight = len(self.df) * self.variances.r
        value -= weight * np.log1p(ratio) / 2
        d_log_sd += ratio / (1 + ratio) * (precision @ self.variances.ss / (1 + ratio) - weight)
        return value, d_beta, np.array([d_log_sd])

    def _squares(self, v: np.ndarray, log_sd: np.ndarray) -> tuple[np.ndarray, ...]:
        squares, pull = _sums_of_squares(self.gram, v)
        between = np.zeros(0)
        if self.priors:
            between, between_pull = _sums_of_squares(self.between, v[self.home])
            shrink = 1 / (self.rows + np.exp(-2 * log_sd[0]))
            np.subtract.at(squares, self.home, shrink * between)
            np.subtract.at(pull, self.home, shrink[:, None] * between_pull)
        return squares + self.variances.ss / (1 + np.exp(2 * log_sd).sum()), pull, between


def person_sums(data: Standardised) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """The matrix that takes all cells' v to each person's total residual over uncensored rows;
    how many such rows each person has; and each person's cell."""
    assert data.person is not None
    firsts = np.flatnonzero(np.diff(data.person, prepend=-1))
    seen = ~data.censored
    totals = np.add.reduceat(np.column_stack([data.c, data.y]) * seen[:, None], firsts)
    people, width = totals.shape
    home = data.cell[firsts]
    places = (home[:, None] * width + np.arange(width)).ravel()
    matrix = csr_array(
        (totals.ravel(), places, width * np.arange(people + 1)), (people, 2 * data.sites * width)
    )
    matrix.eliminate_zeros()
    return matrix, np.bincount(data.person, seen), home


def _cell_grams(data: Standardised) -> np.ndarray:
    seen = ~data.censored
    return _grams(np.column_stack([data.c[seen], data.y[seen]]), data.cell[seen], 2 * data.sites)


def _grams(rows: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """Each group's sums of squares and products; ``group`` must be sorted."""
    edges = np.searchsorted(group, np.arange(groups + 1))
    return np.array([rows[a:b].T @ rows[a:b] for a, b in pairwise(edges)])


@kernel
def _cell_weights(beta: np.ndarray, lower: float, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, in sigmas: v, and the index with c' index = lower - c' coefficients."""
    K = beta.shape[1] // 2
    v, index = np.empty((2 * len(beta), K + 1)), np.empty((2 * len(beta), K))
    for cell in range(len(v)):
        j, treated = cell // 2, cell % 2
        for k in range(K):
            v[cell, k] = index[cell, k] = -(beta[j, k] + treated * beta[j, K + k]) / sigma
        v[cell, K] = 1 / sigma
        index[cell, 0] += lower / sigma
    return v, index


@kernel
def _from_cell_weights(
    v: np.ndarray, index: np.ndarray, d_v: np.ndarray, d_index: np.ndarray, sigma: float
) -> tuple[np.ndarray, float]:
    """The chain rule through `_cell_weights`: the gradient in beta and log sigma."""
    K = index.shape[1]
    d_beta, d_log_sigma = np.zeros((len(v) // 2, 2 * K)), 0.0
    for cell in range(len(v)):
        j, treated = cell // 2, cell % 2
        for k in range(K):
            slope = -(d_v[cell, k] + d_index[cell, k]) / sigma
            d_beta[j, k] += slope
            d_beta[j, K + k] += treated * slope
            d_log_sigma -= d_v[cell, k] * v[cell, k] + d_index[cell, k] * index[cell, k]
        d_log_sigma -= d_v[cell, K] * v[cell, K]
    return d_beta, d_log_sigma


@kernel
def _sums_of_squares(gram: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """v' G v and G v for each group."""
    squares, pull = np.zeros(len(v)), np.zeros(v.shape)
    for group in range(len(v)):
        for k in range(v.shape[1]):
            total = 0.0
            for m in range(v.shape[1]):
                total += gram[group, k, m] * v[group, m]
            pull[group, k] = total
            squares[group] += total * v[group, k]
    return squares, pull
