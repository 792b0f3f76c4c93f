"""The experimental estimate: a yardstick that rests on randomization and on no model."""

from dataclasses import dataclass

import numpy as np

from riverside.models.inputs.trial import Trial


@dataclass(frozen=True)
class Experiment:
    """Each array is (J,), and NaN where a site's own people are too few to say."""

    effect: np.ndarray
    std_error: np.ndarray
    typical_error: np.ndarray  # the standard error if the site's variances were the trial's
    average: float  # over the sites with both arms, weighted by their people
    average_error: float


def experimental_estimate(trial: Trial) -> Experiment:
    """Treated less control within each site, regression-adjusted, with errors clustered by person.

    Each arm has its own slopes (Lin 2013), which all sites share, so small sites can be adjusted
    too. They move each arm's mean to the site's average covariates.
    """
    cells, cell = 2 * len(trial.sites), trial.cell
    rows = np.bincount(cell, minlength=cells)
    columns = np.column_stack([trial.c[:, 1:], trial.y])
    totals = np.column_stack([np.bincount(cell, column, cells) for column in columns.T])
    with np.errstate(invalid="ignore", divide="ignore"):
        cell_mean = totals / rows[:, None]
    site_mean = totals.reshape(-1, 2, columns.shape[1]).sum(1) / np.bincount(trial.site)[:, None]
    within = columns - cell_mean[cell]

    people = trial.cell_size
    mean, variance, typical = np.empty((3, *people.shape))
    for arm in (0, 1):
        own = trial.treated == arm
        x, y = within[own, :-1], within[own, -1]
        spare = np.maximum(people[:, arm] - 1, 0).sum()
        unit = trial.c[:, 1:].std(axis=0)
        slopes, rank = np.zeros(len(unit)), 0
        if (
            spare > 3 * len(unit) > 0
        ):  # with fewer people, adjusting adds more noise than it removes
            slopes, _, rank, _ = np.linalg.lstsq(x / unit, y, rcond=1e-9)
            slopes /= unit
        gap = cell_mean[arm::2, :-1] - site_mean[:, :-1]
        mean[:, arm] = cell_mean[arm::2, -1] - gap @ slopes

        # A person's share of their cell's error is the sum of their residuals over its rows.
        share = np.bincount(trial.person[own], (y - x @ slopes) / rows[cell[own]])
        squares = np.bincount(
            trial.site[own], trial.weight[own] * share[trial.person[own]] ** 2, cells // 2
        )
        n = np.where(people[:, arm] > 0, people[:, arm], np.nan)
        with np.errstate(invalid="ignore", divide="ignore"):
            variance[:, arm] = (
                np.where(n > 1, squares * n / (n - 1), np.nan) * spare / (spare - rank)
            )
            typical[:, arm] = np.nansum(variance[:, arm] * n * (n - 1)) / spare / n

    effect = mean[:, 1] - mean[:, 0]
    both = people.all(axis=1)
    weight = trial.size[both] / trial.size[both].sum()
    filled = np.where(np.isnan(variance), typical, variance).sum(axis=1)
    return Experiment(
        effect,
        np.sqrt(variance.sum(axis=1)),
        np.sqrt(typical.sum(axis=1)),
        float(weight @ effect[both]),
        float(np.sqrt(weight**2 @ filled[both])),
    )
