"""The linear model's prior on the variance of each cell (one arm of one site)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from riverside.models.design.scales import intraclass_correlation, kind_and_site_variances, swamped
from riverside.models.inputs.scaling import Standardised

NORMAL_ROWS = 4.0  # the prior's weight, for normal outcomes
LEAST_VARIANCE = 1e-4  # so that outcomes that never vary still have a proper prior
ALIKE = 0.01  # sites are taken to share one scale unless Bartlett's test rejects it at this level


@dataclass(frozen=True)
class VariancePrior:
    """1 / variance ~ chi2(r) / ss, for a row's whole variance, its unit's intercept included."""

    r: float
    ss: np.ndarray  # (2 J,)


def variance_prior(data: Standardised) -> VariancePrior:
    """Centred on the arm's variance times the site's, and firmer the heavier the tails.

    A cell's own variance gets 2 / (kurtosis - 1) of the say that it has with normal outcomes.
    Taking it at face value would discount every cell that holds a large outcome.
    """
    residual, cells = _residuals(data), np.arange(2 * data.sites)
    total, squares, fourths = (
        np.bincount(data.cell, data.weight * residual**power, len(cells)) for power in (0, 2, 4)
    )
    rows, varies = np.bincount(data.cell, minlength=len(cells)), squares > 1e-20 * squares.max()
    if not varies.any():
        return VariancePrior(NORMAL_ROWS, np.full(len(cells), NORMAL_ROWS * LEAST_VARIANCE))

    # Cell by cell, so that variances that truly differ are not mistaken for heavy tails.
    each = total[varies] * fourths[varies] / squares[varies] ** 2
    kurtosis, size = max(np.average(each, weights=rows[varies]), 3.0), np.median(total[varies])
    r = (size + NORMAL_ROWS) * (kurtosis - 1) / 2 - size

    variance = np.zeros(len(cells))
    variance[varies] = (squares * rows)[varies] / (total * (rows - 1))[varies]
    freedom = np.maximum(rows - 1, 0) / _redundancy(data, residual)
    of_arm, of_site, _ = kind_and_site_variances(
        variance, freedom, cells % 2, cells // 2, data.sites
    )
    site_freedom = freedom.reshape(-1, 2).sum(axis=1)
    typical = np.average(of_site, weights=site_freedom)
    # Bartlett's statistic, which is lower for moderated variances than for raw ones.
    if data.sites < 2 or chdtrc(data.sites - 1, site_freedom @ np.log(typical / of_site)) > ALIKE:
        of_site = np.full(data.sites, typical)
    return VariancePrior(r, r * np.outer(of_site, of_arm).ravel())


def _residuals(data: Standardised) -> np.ndarray:
    """From each cell's mean and each arm's slopes."""
    columns = pd.DataFrame(np.column_stack([data.c[:, 1:], data.y]))
    within = (columns - columns.groupby(data.cell).transform("mean")).to_numpy()
    residual = within[:, -1].copy()
    for arm in (0, 1):
        own = data.cell % 2 == arm
        slopes, _, rank, _ = np.linalg.lstsq(within[own, :-1], within[own, -1])
        spare = own.sum() - len(np.unique(data.cell[own]))
        if spare - rank >= NORMAL_ROWS:
            residual[own] -= within[own, :-1] @ slopes
            residual[own] *= np.sqrt(spare / (spare - rank))
    return np.where(swamped(within[:, -1], residual, data.cell // 2), within[:, -1], residual)


def _redundancy(data: Standardised, residual: np.ndarray) -> float:
    """How many rows of a unit tell as much about a variance as one independent row."""
    if data.unit is None:
        return 1.0
    size = np.bincount(data.unit)
    others = size @ (size - 1) / size.sum()
    return float(1 + others * intraclass_correlation(residual, data.unit) ** 2)
