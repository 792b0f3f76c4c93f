"""Expected outcomes, averaged over many rows at many draws."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from riverside.models.kernels.rows import BLOCK, Rows

LARGE = 200  # rows and draws from which an expansion is tried
CHECKED = 16  # the draws furthest from its centre, which test it
TOLERANCE = 0.01  # of its error at those, in posterior SDs
THINNING = 13  # one row in this many corrects an expansion that fails


def mean_over_rows(
    function: Callable[..., np.ndarray], c: np.ndarray, weight: np.ndarray, *arguments: np.ndarray
) -> np.ndarray:
    """(D, 2) the weighted mean over rows of a function of linear predictors.

    Each argument is the coefficients on c in each arm, (D, 2, K), or else (D, 2) a value that is
    the same in every row. At a large site the draws lie close together, and a quadratic in the
    coefficients serves for them all.
    """
    rows, constant = Rows.merged(c, np.zeros(len(c), dtype=int), weight), np.eye(1, c.shape[1])[0]
    x, share = rows.x, rows.weight[:, 0] / weight.sum()
    index = np.stack([a if a.ndim == 3 else a[..., None] * constant for a in arguments])
    if min(len(x), index.shape[1]) < LARGE:
        return _exact(function, x, share, index)

    def expanded(x: np.ndarray, share: np.ndarray) -> np.ndarray:
        arms = [_expansion(function, x, share, index[:, :, arm]) for arm in (0, 1)]
        return np.transpose(arms, (1, 2, 0))

    rough, bend = expanded(x, share)
    furthest = np.argsort(bend.sum(axis=1))[-CHECKED:]
    exact = _exact(function, x, share, index[:, furthest])
    allowed = TOLERANCE * min(*rough.std(axis=0), np.diff(rough).std())
    if np.abs(rough[furthest] - exact).max() < allowed:
        return rough
    if len(x) >= THINNING * LARGE:  # what the quadratic leaves is small, so a few rows may tell it
        few = x[::THINNING], share[::THINNING] / share[::THINNING].sum()
        rough += _exact(function, *few, index) - expanded(*few)[0]
        if np.abs(rough[furthest] - exact).max() < allowed:
            return rough
    return _exact(function, x, share, index)


def _exact(function: Callable, x: np.ndarray, share: np.ndarray, index: np.ndarray) -> np.ndarray:
    flat, size = index.reshape(len(index), -1, x.shape[1]), max(2, BLOCK // len(x))
    means = [function(*flat[:, d : d + size] @ x.T) @ share for d in range(0, flat.shape[1], size)]
    return np.concatenate(means).reshape(-1, 2)


def _expansion(
    function: Callable, x: np.ndarray, share: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(D,) to second order about the mean of the (predictors, D, K) index, and the size of the
    second-order term. Derivatives are central differences over a tenth of a posterior SD."""
    centre, step = index.mean(axis=1), (index @ (share @ x)).std(axis=1).clip(1e-8) / 10
    at, move = centre @ x.T, (index - centre[:, None]) / step[:, None, None]
    here, steps, each = function(*at), np.diag(step)[..., None], range(len(index))
    up, down = ([function(*at + sign * steps[a]) for a in each] for sign in (1, -1))
    second = {(a, a): (up[a] + down[a]) / 2 - here for a in each}
    for a, b in combinations(each, 2):
        both = function(*at + steps[a] + steps[b]) + function(*at - steps[a] - steps[b])
        second[a, b] = both / 2 - here - second[a, a] - second[b, b]
    line = sum(move[a] @ (share * (up[a] - down[a]) / 2 @ x) for a in each)
    bend = sum(
        np.vecdot(move[a] @ (x.T * (share * s) @ x), move[b]) for (a, b), s in second.items()
    )
    return share @ here + line + bend, np.abs(bend)
