"""The experimental estimate for several outcomes at once, with each row's part in its error."""

import numpy as np

from riverside.models.design.experiment import (
    Experiment,
    adjusted_outcomes,
    from_adjusted,
    weighted_means,
)
from riverside.models.inputs.trial import Trial, run_starts


def experimental_estimates(
    trial: Trial, outcomes: np.ndarray
) -> tuple[list[Experiment], np.ndarray]:
    """`experimental_estimate` for each of the (K, n) ``outcomes``, and their (K, n) influence
    values. Every lottery of the trial must have both arms."""
    lottery = np.unique(trial.lottery, return_inverse=True)[1]
    adjusted, inflation = adjusted_outcomes(trial, lottery, outcomes)
    found = [from_adjusted(trial, lottery, y, inflation) for y in adjusted]
    return found, _influence(trial, lottery, adjusted)


def _influence(trial: Trial, lottery: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Summed within units and squared, these come to about the estimate's variance. They serve
    for the correlations between estimates, whose standard errors are found with more care."""
    cell = 2 * lottery + trial.treated
    population = np.bincount(lottery, trial.weight * trial.fraction)
    weight, means = population / population.sum(), weighted_means(y, cell, trial.weight)
    share = trial.weight / np.bincount(cell, trial.weight)[cell]
    lone = (np.bincount(cell[run_starts(trial.unit)]) == 1).reshape(-1, 2).any(axis=1)
    left = np.maximum(1 - np.bincount(trial.unit, share)[trial.unit], 1e-8)
    scale = np.where(trial.treated, share, -share) * (weight * ~lone)[lottery] / np.sqrt(left)
    parts = scale * (y - means.take(cell, axis=1))
    if lone.any():  # such as a pair, whose noise shows only beside the other lotteries' effects
        first, effects = np.unique(lottery, return_index=True)[1], means[:, 1::2] - means[:, ::2]
        site = trial.site[first]
        at_site = weighted_means(effects, site, weight)[:, site]
        usual = np.where(np.bincount(site)[site] > 1, at_site, (effects @ weight)[:, None])
        parts[:, first[lone]] = (weight * (effects - usual))[:, lone]
    return parts
