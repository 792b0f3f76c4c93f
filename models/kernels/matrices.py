"""Linear algebra on small matrices, whose entries may be numbers or `Lanes`.

At these sizes a loop beats a call to BLAS, and with Lanes it serves eight sites at once.
"""

import math

import numpy as np

from riverside.models.kernels.instructions import lanes
from riverside.models.kernels.jit import loops
from riverside.models.kernels.lanes import Lanes

# What `multiply` may skip: the zeros of triangular factors, or the upper half of the result.
FULL, LEFT_LOWER, LEFT_UPPER, RIGHT_LOWER, HALF = 0, 1, 2, 4, 8


@loops
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, skip: int) -> None:
    """out = left @ right, two rows by two columns at a time. ``out``'s sides must be even."""
    for i in range(0, len(out), 2):
        stop = i + 2 if skip & LEFT_LOWER else len(right)
        for k in range(0, i + 2 if skip & HALF else out.shape[1], 2):
            start = max(i if skip & LEFT_UPPER else 0, k if skip & RIGHT_LOWER else 0)
            a = b = c = d = 0.0
            for m in range(start, stop):
                a, b = a + left[i, m] * right[m, k], b + left[i, m] * right[m, k + 1]
                c, d = c + left[i + 1, m] * right[m, k], d + left[i + 1, m] * right[m, k + 1]
            out[i, k], out[i, k + 1], out[i + 1, k], out[i + 1, k + 1] = a, b, c, d


@loops
def add_product(out: np.ndarray, sign: float, matrix: np.ndarray, vector: np.ndarray) -> None:
    """out += sign * matrix @ vector."""
    for i in range(len(out)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[i, k] * vector[k]
        out[i] += sign * total


@loops
def add_transposed(out: np.ndarray, sign: float, matrix: np.ndarray, vector: np.ndarray) -> None:
    """out += sign * matrix.T @ vector."""
    for k in range(len(vector)):
        factor = sign * vector[k]
        for i in range(len(out)):
            out[i] += factor * matrix[k, i]


@loops
def inverse_root(C: np.ndarray, pivot: np.ndarray) -> Lanes:
    """Overwrite C, given by its lower triangle, with the inverse U of its Cholesky factor, so
    that U' U = C^-1. Returns log det U. ``pivot`` is room for one row. Rows of plain
    numbers must be padded with zeros to whole Lanes.

    Gaussian elimination: left of column k stands the inverse so far, and right of it what is
    left of C.
    """
    n, log_det, previous = len(C), 0.0, 1.0
    rows, pivot_row = lanes(C), lanes(pivot)  # plain numbers go eight columns at a time
    shift = 0 if len(pivot_row) == len(pivot) else 3  # a column's Lanes is column >> shift
    for k in range(n):
        scale = 1 / math.sqrt(C[k, k])
        C[k, k] = 1.0
        for i in range(k + 1):
            C[k, i] = pivot[i] = scale * C[k, i]
        for i in range(k + 1, n):
            pivot[i] = scale * C[i, k]
            C[i, k] = C[k, i] = 0.0
        for i in range(k + 1, n):
            factor = pivot[i]
            for m in range((i >> shift) + 1):
                rows[i, m] -= factor * pivot_row[m]
        if k % 2:  # n is even, and logs are slow
            log_det += math.log(scale * previous)
        previous = scale
    return log_det
