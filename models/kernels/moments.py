"""The Tobit's expected outcomes, averaged over many rows at many draws."""

from functools import partial

import numpy as np

from riverside.models.kernels.rows import Rows
from riverside.models.kernels.tables import moment

AT_ONCE = 128  # draws
LARGE = 200  # rows and draws from which an expansion is tried
CHECKED = 16  # the draws furthest from its centre, which test it
TOLERANCE = 0.01  # of its error at those, in posterior SDs


def mean_moment(c: np.ndarray, weight: np.ndarray, index: np.ndarray, k: float) -> np.ndarray:
    """(D, 2) the weighted mean over rows of E[max(c' index + e, 0)^k], for an index (D, 2, K).

    At a large site the draws lie close together, and a quadratic in the index serves for them all.
    """
    rows = Rows.merged(c, np.zeros(len(c), dtype=int), weight / weight.sum())
    if min(len(rows.x), len(index)) >= LARGE:
        rough, bend = np.transpose(
            [_expansion(rows, index[:, arm], k) for arm in (0, 1)], (1, 2, 0)
        )
        furthest = np.argsort(bend.sum(axis=1))[-CHECKED:]
        error = np.abs(rough[furthest] - _exact(rows, index[furthest], k)).max()
        if error < TOLERANCE * min(*rough.std(axis=0), np.diff(rough).std()):
            return rough
    return _exact(rows, index, k)


def _exact(rows: Rows, index: np.ndarray, k: float) -> np.ndarray:
    blocks = (np.concatenate(index[d : d + AT_ONCE]) for d in range(0, len(index), AT_ONCE))
    parts = [rows.total(partial(moment, k), block.T.copy()[None]) for block in blocks]
    return np.hstack(parts).reshape(index.shape[:2])


def _expansion(rows: Rows, index: np.ndarray, k: float) -> tuple[np.ndarray, np.ndarray]:
    """(D,) to second order about the mean index, and the size of the second-order term."""
    x, weight, centre, step = rows.x, rows.weight[:, 0], index.mean(axis=0), 1e-3
    (_, value, _), (below, slope, above) = moment(k, x @ centre + [[-step], [0], [step]], True)
    move, curvature = index - centre, x.T * (weight * (above - below) / (2 * step)) @ x
    bend = np.vecdot(move @ curvature, move) / 2
    return weight @ value + move @ (weight * slope @ x) + bend, np.abs(bend)
