"""The linear model's prior on the variance of each cell (one arm of one site)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverside.models.inputs.scaling import Standardised

NORMAL_ROWS = 4.0  # the prior's weight, for normal outcomes
LEAST_VARIANCE = 1e-4  # so that an arm whose outcomes never vary still has a proper prior


@dataclass(frozen=True)
class VariancePrior:
    """1 / variance ~ chi2(r) / ss, for a row's whole variance, person intercept included."""

    r: float
    ss: np.ndarray  # (2 J,)


def variance_prior(data: Standardised) -> VariancePrior:
    """Centred on the arm's variance within sites, and firmer the heavier the tails.

    A cell's own variance is only 2 / (kurtosis - 1) as informative as with normal outcomes. Taking
    it at face value would discount every cell that holds a large outcome, and bias the means down.
    """
    columns = pd.DataFrame(np.column_stack([data.c[:, 1:], data.y]))
    within = (columns - columns.groupby(data.cell).transform("mean")).to_numpy()
    residual, typical = np.empty(len(data.y)), np.ones(2)
    for arm in (0, 1):
        own = data.cell % 2 == arm
        slopes, _, rank, _ = np.linalg.lstsq(within[own, :-1], within[own, -1])
        residual[own] = within[own, -1] - within[own, :-1] @ slopes
        if (spare := own.sum() - len(np.unique(data.cell[own])) - rank) >= NORMAL_ROWS:
            typical[arm] = max(residual[own] @ residual[own] / spare, LEAST_VARIANCE)

    # Cell by cell, so that variances that truly differ are not mistaken for heavy tails.
    rows, squares, fourths = (np.bincount(data.cell, residual**power) for power in (0, 2, 4))
    varies, kurtosis = squares > 0, 3.0
    if varies.any():
        each = rows[varies] * fourths[varies] / squares[varies] ** 2
        kurtosis = max(np.average(each, weights=rows[varies]), 3.0)
    r = NORMAL_ROWS * (kurtosis - 1) / 2
    return VariancePrior(r, r * np.tile(typical, data.sites))
