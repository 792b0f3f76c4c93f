"""Shortlists of likely neighbours in several dimensions, found for many people at once."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from riverside.estimators.inputs.linear import Floats, Ints
from riverside.estimators.search.nearest import Shortlist, Space
from riverside.runtime.compiled import compiled

type Singles = NDArray[np.float32]

TREE_DIMENSIONS = 7  # above this, a tree visits most of its leaves
WORTH_LISTING = 20_000  # fewer pairs than this in a cell are quicker to walk through
SHUFFLE_SEED = 0  # sorted rows would keep replacing the heaps' entries; any other order will do


def shortlist(space: Space, count: Ints, queries: Ints, length: int) -> Shortlist:
    """For each of the sorted ``queries``, about the ``length`` nearest occupied points."""
    row = np.full(len(count), -1)
    if space.points.shape[1] == 1:
        return Shortlist(row, np.empty((0, 0), dtype=np.int64), np.empty(0))
    occupied = np.flatnonzero(count)
    starts, first, asking = np.unique(space.start[queries], return_index=True, return_counts=True)
    low, high = np.searchsorted(occupied, [starts, space.stop[starts]])
    cells = np.flatnonzero((asking * (high - low) > WORTH_LISTING) & (high - low > length))
    nearby = np.empty((asking[cells].sum(), length), dtype=np.int64)
    radius = np.empty(len(nearby))
    done = 0
    for cell in cells:
        askers = queries[first[cell] : first[cell] + asking[cell]]
        pool = occupied[low[cell] : high[cell]]
        rows = row[askers] = done + np.arange(len(askers))
        near, radius[rows] = candidates(space.points[askers], space.points[pool], length)
        nearby[rows] = pool[near]
        done += len(askers)
    return Shortlist(row, nearby, radius)


def candidates(queries: Floats, pool: Floats, length: int) -> tuple[Ints, Floats]:
    """``length`` rows of ``pool`` for each query, nearest first, and a radius that they cover."""
    if pool.shape[1] <= TREE_DIMENSIONS:
        distance, near = KDTree(pool).query(queries, k=length)
        return near.reshape(-1, length), distance.reshape(-1, length)[:, -1] * (1 - 1e-12)

    # |q - c|^2 = |q|^2 + (|c|^2 - 2 q.c), and the bracket is one matrix product. It is taken in
    # single precision, one tile at a time, so no treated-by-control matrix ever exists.
    shuffle = np.random.default_rng(SHUFFLE_SEED).permutation(len(pool))
    middle = queries.mean(axis=0)
    queries, pool = queries - middle, pool[shuffle] - middle
    left = np.column_stack([-2 * queries, np.ones(len(queries))]).astype(np.float32)
    right = np.column_stack([pool, np.einsum("ij,ij->i", pool, pool)]).astype(np.float32)
    near = np.zeros((len(queries), length), dtype=np.int64)
    value = np.full(near.shape, np.inf, dtype=np.float32)
    for top in range(0, len(left), 256):
        rows = slice(top, top + 256)
        for offset in range(0, len(right), 512):
            tile = left[rows] @ right[offset : offset + 512].T
            _keep_smallest(tile, offset, value[rows], near[rows])
    # Shrink the radius by the most that rounding can have hidden.
    norm = np.linalg.norm(queries, axis=1)
    squared = np.maximum(value[:, 0] + norm**2, 0)
    error = (pool.shape[1] + 4) * np.finfo(np.float32).eps * (2 * norm + np.sqrt(squared)) ** 2
    near = np.take_along_axis(near, np.argsort(value, axis=1), axis=1)
    return shuffle[near], np.sqrt(np.maximum(squared - error, 0))


@compiled()
def _keep_smallest(tile: Singles, offset: int, value: Singles, near: Ints) -> None:
    """Update each row's heap of smallest values, whose largest is in column 0."""
    length = value.shape[1]
    for row in range(len(tile)):
        for start in range(0, tile.shape[1], 128):
            run = tile[row, start : start + 128]
            worst = value[row, 0]
            better = False
            for j in range(len(run)):  # a loop without branches, which the compiler vectorises
                better |= run[j] < worst
            if not better:
                continue
            for j in range(len(run)):
                if run[j] >= worst:
                    continue
                slot = 0
                while 2 * slot + 1 < length:
                    child = 2 * slot + 1
                    if child + 1 < length and value[row, child + 1] > value[row, child]:
                        child += 1
                    if value[row, child] <= run[j]:
                        break
                    value[row, slot], near[row, slot] = value[row, child], near[row, child]
                    slot = child
                value[row, slot], near[row, slot] = run[j], offset + start + j
                worst = value[row, 0]
