"""The linear algebra that the logit, the regressions and the Mahalanobis metric share."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from riverside.runtime.compiled import compiled

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]

BLOCK = 1024  # rows that stay in the cache


def gram(columns: Floats, weights: Floats) -> Floats:
    """X'WX for ``columns`` (n, p) and non-negative ``weights`` (n,)."""
    columns, weights = np.ascontiguousarray(columns), np.ascontiguousarray(weights)
    total = np.zeros((columns.shape[1], columns.shape[1]))
    block, done = np.empty((min(len(columns), BLOCK), columns.shape[1])), 0
    while done < len(columns):
        done, filled = _next_block(columns, weights, done, block)
        total += block[:filled].T @ block[:filled]
    return total


@compiled()
def _next_block(columns: Floats, weights: Floats, row: int, block: Floats) -> tuple[int, int]:
    """Fill ``block`` with the next rows that have weight, each times the root of that."""
    filled = 0
    while row < len(columns) and filled < len(block):
        if weights[row] != 0:
            root = math.sqrt(weights[row])
            for j in range(columns.shape[1]):
                block[filled, j] = root * columns[row, j]
            filled += 1
        row += 1
    return row, filled


def totals(group: Ints, values: Floats, groups: int) -> Floats:
    """Sum the rows of ``values`` (n, columns) by ``group`` (n,)."""
    if values.size < 10_000 or values.shape[1] <= 2:
        return np.column_stack([np.bincount(group, column, groups) for column in values.T])
    starts = np.arange(len(group) + 1)
    return csc_array((np.ones(len(group)), group, starts), shape=(groups, len(group))) @ values


@compiled()
def independent(products: Floats) -> Bools:
    """Which columns are not combinations of earlier ones, from their Gram matrix (p, p).

    The columns should be standardised, so that one that holds only rounding error can be told
    from one that is measured in small units.
    """
    size = len(products)
    keep = np.zeros(size, dtype=np.bool_)
    rest = products.copy()
    for j in range(size):
        keep[j] = rest[j, j] > 1e-10 * products[j, j] and products[j, j] > 1e-18
        if keep[j]:
            for row in range(j + 1, size):
                share = rest[j, row] / rest[j, j]
                for column in range(row, size):
                    rest[row, column] -= share * rest[j, column]
    return keep


def inverse(products: Floats) -> Floats:
    """The inverse of a Gram matrix, with zeros for its redundant columns."""
    keep = independent(products)
    if keep.all():
        return np.linalg.inv(products).astype(float, copy=False)
    kept = np.ix_(keep, keep)
    result = np.zeros_like(products)
    result[kept] = np.linalg.inv(products[kept])
    return result


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted people would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))
