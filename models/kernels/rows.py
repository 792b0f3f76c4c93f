"""Sums over rows of a function of each row's linear predictor, at many draws at once.

This is where large trials spend their time. Draws are the last axis, so that a cell's rows times
its coefficients are one matrix product.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from riverside.models.kernels.jit import kernel

BLOCK = 65_000  # rows times draws at a time, which stay in the processor's cache

# From (rows, D) linear predictors, and whether slopes are wanted, to values and slopes.
type RowFunction = Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]]


class Rows:
    """Rows x with weights, sorted by cell. Coefficients are shaped (cells, K, D)."""

    def __init__(self, x: np.ndarray, cell: np.ndarray, weight: np.ndarray) -> None:
        self.x, self.cell = np.ascontiguousarray(x, dtype=float), cell.astype(np.int64)
        self.weight = np.array(weight, dtype=float)[:, None]

    @classmethod
    def merged(cls, x: np.ndarray, cell: np.ndarray, weight: np.ndarray) -> "Rows":
        """The same sums from fewer rows, where neighbours are equal."""
        first, run = distinct(x, cell)
        return cls(x[first], cell[first], np.bincount(run, weight))

    @classmethod
    def for_squares(cls, x: np.ndarray, cell: np.ndarray, weight: np.ndarray) -> "Rows":
        """At most K rows for each cell, with the same sums of squares: the R of its QR."""
        x, edges = x * np.sqrt(weight[:, None]), np.flatnonzero(np.diff(cell, prepend=-1))
        kept = np.ones(len(x), dtype=bool)
        for start, stop in pairwise([*edges, len(x)]):
            if (end := start + x.shape[1]) < stop:
                x[start:end], kept[end:stop] = np.linalg.qr(x[start:stop], "r"), False
        return cls(x[kept], cell[kept], np.ones(kept.sum()))

    def total(
        self, function: RowFunction, coefficients: np.ndarray, gradient: np.ndarray | None = None
    ) -> np.ndarray:
        """(cells, D) each cell's weighted sum of the function. Adds its gradient to any given."""
        cells, _, D = coefficients.shape
        total = np.zeros((cells, D))
        for block in self.blocks(D):
            values, slopes = function(self.times(coefficients, block), gradient is not None)
            self.add(values, total, block)
            if gradient is not None:
                self.pull(slopes, gradient, block)
        return total

    def blocks(self, draws: int) -> list[slice]:
        size = max(1, BLOCK // draws)
        return [slice(start, start + size) for start in range(0, len(self.x), size)]

    def times(self, coefficients: np.ndarray, block: slice = slice(None)) -> np.ndarray:
        """(rows, D) the linear predictors."""
        x = self.x[block]
        result = np.empty((len(x), coefficients.shape[2]))
        _times(x, self.cell[block], coefficients, result)
        return result

    def add(self, values: np.ndarray, total: np.ndarray, block: slice = slice(None)) -> None:
        """Add the weighted (rows, D) values to their cells' totals."""
        _add_transposed(
            self.weight[block], self.cell[block], values, total.reshape(len(total), 1, -1)
        )

    def pull(self, slopes: np.ndarray, gradient: np.ndarray, block: slice = slice(None)) -> None:
        """The chain rule through `times` and `add`: add the slopes' part to the gradient."""
        weighted = np.multiply(slopes, self.weight[block], order="C")
        _add_transposed(self.x[block], self.cell[block], weighted, gradient)


def distinct(x: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of neighbours with the same row and group: where each begins, and each row's run."""
    first = np.diff(group, prepend=-1) != 0
    for column in x.T:
        first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(first), np.cumsum(first) - 1


@kernel
def _times(x: np.ndarray, cell: np.ndarray, coefficients: np.ndarray, out: np.ndarray) -> None:
    start = 0
    for stop in range(1, len(x) + 1):
        if stop == len(x) or cell[stop] != cell[start]:
            np.dot(x[start:stop], coefficients[cell[start]], out[start:stop])
            start = stop


@kernel
def _add_transposed(x: np.ndarray, cell: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    start, part = 0, np.empty(out.shape[1:])
    for stop in range(1, len(x) + 1):
        if stop == len(x) or cell[stop] != cell[start]:
            np.dot(x[start:stop].T, values[start:stop], part)
            own = cell[start]
            for k in range(len(part)):
                for d in range(part.shape[1]):
                    out[own, k, d] += part[k, d]
            start = stop
