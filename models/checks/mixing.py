"""ArviZ's R-hat and effective sample sizes, for the elements of a variable that mix worst.

ArviZ takes a few milliseconds for each quantity, and a fit can have tens of thousands.
"""

import numpy as np

SUSPECTS = 2  # the elements that each of four signs picks
TAILS = (0.05, 0.95)


def worst_r_hat(draws: np.ndarray) -> float:
    """The largest rank-normalised R-hat of draws shaped (chain, draw, ...)."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return float(np.max(array_stats.rhat(suspects(draws), chain_axis=0, draw_axis=1)))


def worst_mixing(draws: np.ndarray) -> tuple[float, float, float]:
    """That, and the least bulk and tail ESS. They are NaN for chains of under four draws."""
    from arviz_stats.base import array_stats

    x, axes = suspects(draws), {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):
        bulk = array_stats.ess(x, method="bulk", **axes)
        tail = array_stats.ess(x, method="tail", prob=TAILS, **axes)
    return worst_r_hat(x), float(np.min(bulk)), float(np.min(tail))


def suspects(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, few) the elements whose half-chains differ most or whose successive draws are
    most alike, in their values or in their distances from the mean."""
    chains, half = len(draws), draws.shape[1] // 2
    x = draws.reshape(chains, draws.shape[1], np.prod(draws.shape[2:], dtype=int))
    if x.shape[2] > 4 * SUSPECTS and half > 1:
        values, signs = x[:, : 2 * half].reshape(2 * chains, half, -1).copy(), []
        for _ in range(2):
            values -= values.mean(axis=(0, 1))
            successive = np.einsum("cdk,cdk->k", values[:, 1:], values[:, :-1])
            with np.errstate(all="ignore"):  # what never moves gets NaN, which sorts as the worst
                each = np.array([values.mean(axis=1).var(axis=0), successive])
                signs += [*each / np.einsum("cdk,cdk->k", values, values)]
            np.abs(values, out=values)
        x = x[..., np.unique(np.argsort(signs)[:, -SUSPECTS:])]
    # R-hat can still compare one chain's halves.
    return x if chains > 1 else x[:, : 2 * half].reshape(2, half, x.shape[2])
