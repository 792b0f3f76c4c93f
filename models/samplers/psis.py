"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), for many
sets of weights at once. The tests hold it equal to ArviZ's, which takes one set at a time."""

import math

import numpy as np

from riverside.models.kernels.jit import kernel

FEWEST_DRAWS = 25  # which leave five in the tail


def smooth(log_ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of log importance ratios, smoothed log weights of at most 0, and Pareto k.

    The largest ratios give way to the quantiles of a generalised Pareto distribution fitted to
    them. Where too many are tied for a fit, they stay as they are and k is NaN.
    """
    D = log_ratio.shape[1]
    if D < FEWEST_DRAWS:
        raise ValueError(f"Importance sampling needs {FEWEST_DRAWS} draws or more, not {D}.")
    n, row = int(min(D / 5, 3 * math.sqrt(D))), np.arange(len(log_ratio))[:, None]
    largest = np.argpartition(log_ratio, -n - 1)[:, -n - 1 :]
    largest = largest[row, log_ratio[row, largest].argsort()]
    log_weight = log_ratio - log_ratio[row, largest[:, -1:]]
    tail = log_weight[row, largest]
    cutoff = np.exp(tail[:, :1])
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(np.exp(tail[:, 1:]) - cutoff)
        quantiles = cutoff + scale * np.expm1(-k * np.log1p(-np.arange(0.5, n) / n)) / k
        smoothed = np.log(np.minimum(quantiles, 1))
    log_weight[row, largest[:, 1:]] = np.where(np.isfinite(k), smoothed, tail[:, 1:])
    return log_weight, k[:, 0]


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Over the last axis, in a quarter of the passes that SciPy's makes."""
    top = values.max(axis=-1, keepdims=True)
    shifted = values - top
    return top[..., 0] + np.log(np.exp(shifted, out=shifted).sum(axis=-1))


def _fit_pareto(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's (2009) shape and scale for each sorted row, as columns. They average
    theta = -shape / scale over a grid, weighted by its profile likelihood."""
    n = x.shape[1]
    points, quartile = 30 + math.isqrt(n), x[:, [(n + 2) // 4 - 1]]
    theta = 1 / x[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    shapes = np.zeros(theta.shape)
    for start in range(0, n, 24):  # products need few logs, and so few factors cannot overflow
        shapes += np.log(_products(theta, x, start, min(start + 24, n))) / n
    for row in np.flatnonzero(~np.isfinite(shapes).all(axis=1)):  # unless the tail is absurd
        shapes[row] = np.log1p(-np.outer(theta[row], x[row])).mean(axis=1)
    profile = n * (np.log(-theta / shapes) - shapes - 1)
    best = np.vecdot(theta, np.exp(profile - log_sum_exp(profile)[:, None]))[:, None]
    shape = np.log1p(-best * x).mean(axis=1, keepdims=True)
    k = np.nan_to_num((n * shape + 5) / (n + 10), nan=np.inf)  # a weak prior at 0.5
    return np.where(quartile > x[:, :1], k, np.nan), -shape / best


@kernel
def _products(theta: np.ndarray, x: np.ndarray, start: int, stop: int) -> np.ndarray:
    """In each row and for each theta, the product of 1 - theta x over these columns of x."""
    result = np.empty(theta.shape)
    for row in range(len(x)):
        some = x[row, start:stop]
        for point in range(theta.shape[1]):
            product = 1.0
            for i in range(len(some)):
                product *= 1 - theta[row, point] * some[i]
            result[row, point] = product
    return result
