"""The linear algebra that the logit, the regressions and the Mahalanobis metric share."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]


def gram(columns: Floats, weights: Floats) -> Floats:
    """X'WX for ``columns`` (n, p) and non-negative ``weights`` (n,)."""
    total = np.zeros((columns.shape[1], columns.shape[1]))
    roots = np.sqrt(weights)[:, None]
    for start in range(0, len(columns), 1024):  # a block at a time stays in the cache
        block = columns[start : start + 1024] * roots[start : start + 1024]
        total += block.T @ block
    return total


@njit(nogil=True, cache=True)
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
    kept = np.ix_(*[independent(products)] * 2)
    result = np.zeros_like(products)
    result[kept] = np.linalg.inv(products[kept])
    return result
