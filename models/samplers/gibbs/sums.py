"""Sums of squares of the columns [c, y, depth], one matrix for each cell (site and arm).

Person intercepts are integrated out of these sums, and drawn afresh at the end of each sweep.
"""

import numpy as np

from riverside.models.kernels.jit import plain_step
from riverside.models.samplers.gibbs.state import Data, Prior, State


@plain_step
def censored_means(data: Data, state: State) -> np.ndarray:
    """x' beta, with any person intercept, for each censored row."""
    coefficients, means = by_cell(state.beta), np.empty(len(data.c))
    for i in range(len(means)):
        mean = state.alpha[data.person[i]] if len(data.person) else 0.0
        for k in range(data.c.shape[1]):
            mean += data.c[i, k] * coefficients[data.cell[i], k]
        means[i] = mean
    return means


@plain_step
def sums_of_squares(data: Data, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``data.gram`` and ``data.totals`` with their depth columns filled in."""
    K = data.c.shape[1]
    gram, totals = data.gram.copy(), data.totals.copy()
    for i in range(len(depth)):
        cell, d = data.cell[i], depth[i]
        for k in range(K):
            gram[cell, K + 1, k] += d * data.c[i, k]
        gram[cell, K + 1, K] += d * data.lower
        gram[cell, K + 1, K + 1] += d * d
    for cell in range(len(gram)):
        for k in range(K + 1):
            gram[cell, k, K + 1] = gram[cell, K + 1, k]
    for i in range(len(data.person)):
        totals[data.person[i], K + 1] += depth[i]
    return gram, totals


@plain_step
def remove_intercepts(data: Data, gram: np.ndarray, totals: np.ndarray, ratio: float) -> np.ndarray:
    """Generalised least squares: the sums of squares with person intercepts integrated out."""
    gram = gram.copy()
    for p in range(len(totals)):
        shrink = ratio / (1 + totals[p, 0] * ratio)
        for k in range(totals.shape[1]):
            cell, factor = data.home[p], shrink * totals[p, k]
            for m in range(totals.shape[1]):
                gram[cell, k, m] -= factor * totals[p, m]
    return gram


@plain_step
def sigma_prior(prior: Prior, ratio: float) -> tuple[float, float]:
    """sigma's r and ss. With the ratio held, omega's prior speaks about sigma too."""
    if ratio > 0:
        return prior.r[0] + prior.r[1], prior.ss[0] + prior.ss[1] / ratio
    return prior.r[0], prior.ss[0]


@plain_step
def normal_equations(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X'X and X'y* at each site, for x = [c, T c]."""
    J, K = len(gram) // 2, gram.shape[1] - 2
    xx, xy = np.zeros((J, 2 * K, 2 * K)), np.zeros((J, 2 * K))
    for cell in range(2 * J):
        j, width = cell // 2, K * (1 + cell % 2)
        for k in range(width):
            xy[j, k] += gram[cell, k % K, K] - gram[cell, k % K, K + 1]
            for half in range(0, width, K):
                for m in range(K):
                    xx[j, k, half + m] += gram[cell, k % K, m]
    return xx, xy


@plain_step
def by_cell(beta: np.ndarray) -> np.ndarray:
    """(2 J, K) the coefficients on c in each arm of each site."""
    coefficients = beta.copy().reshape(2 * len(beta), -1)
    for cell in range(1, len(coefficients), 2):
        for k in range(coefficients.shape[1]):
            coefficients[cell, k] += coefficients[cell - 1, k]
    return coefficients


@plain_step
def residual_weights(beta: np.ndarray, on_y: float, on_depth: float) -> np.ndarray:
    """Each cell's weights on [c, y, depth]; (1, -1) give the residual y* - x' beta."""
    coefficients = by_cell(beta)
    K = coefficients.shape[1]
    weights = np.empty((len(coefficients), K + 2))
    for cell in range(len(weights)):
        for k in range(K):
            weights[cell, k] = -coefficients[cell, k]
        weights[cell, K], weights[cell, K + 1] = on_y, on_depth
    return weights


@plain_step
def product(gram: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """The sum over rows of one weighted combination of the columns times another."""
    total = 0.0
    for cell in range(len(gram)):
        for k in range(gram.shape[1]):
            for m in range(gram.shape[1]):
                total += left[cell, k] * gram[cell, k, m] * right[cell, m]
    return total


@plain_step
def person_residuals(data: Data, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    result = np.zeros(len(totals))
    for p in range(len(totals)):
        for k in range(totals.shape[1]):
            result[p] += totals[p, k] * weights[data.home[p], k]
    return result
