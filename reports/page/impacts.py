"""The table of impacts, which has the same columns in every report."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from riverside.reports.page.report import IMPACTS, Report

WHOLE = "all"
FIGURES = ["effect", "std_error", "lower", "upper", "p_value"]


def posterior_figures(row: pd.Series) -> pd.Series:
    """The `FIGURES` of a posterior's summary. Its p-value takes the posterior as normal."""
    effect, sd = row["effect"], row["sd"]
    return pd.Series([effect, sd, row["lower"], row["upper"], 2 * ndtr(-abs(effect / sd))], FIGURES)


def over_groups(groups: pd.DataFrame, sizes: pd.Series, independent: bool) -> pd.Series:
    """The `FIGURES` of the groups' mean effect, weighted by their sizes.

    Groups that share clusters are not ``independent``, and their errors are taken to add up.
    """
    shares = (sizes / sizes.sum())[groups.index].to_numpy()
    effect, error, lower, upper = groups[FIGURES[:4]].to_numpy(float).T
    mean, z = shares @ effect, ndtri(0.975)
    spread = np.linalg.norm(shares * error, 2 if independent else 1)
    # What an interval allows for bias does not average out as chance does.
    below, above = (shares @ (side - z * error) for side in (effect - lower, upper - effect))
    ends = mean - z * spread - below, mean + z * spread + above
    return pd.Series([mean, spread, *ends, _p_value(mean, spread, *ends)], FIGURES)


def adding_up(periods: pd.DataFrame, total: float) -> pd.DataFrame:
    """The periods' `FIGURES`, all moved alike so that they add up to the effect on their total.

    A method that learns from the outcome gives effects that do so only roughly.
    """
    shift = (total - periods["effect"].sum()) / max(len(periods), 1)
    if not (abs(shift) > 1e-9 * periods["effect"].abs()).any():
        return periods
    moved = periods.copy()
    moved[["effect", "lower", "upper"]] += shift
    return moved.assign(p_value=[_p_value(*row) for row in moved[FIGURES[:4]].to_numpy(float)])


def _p_value(effect: float, error: float, lower: float, upper: float) -> float:
    """That of a normal interval, which may be stretched on the side towards zero."""
    nearest = (lower if effect > 0 else -upper) + ndtri(0.975) * error
    return min(2 * ndtr(-nearest / error), 1)


def with_impacts(report: Report, outcome: Hashable, estimates: pd.DataFrame) -> Report:
    """The report with its table ``impacts``.

    ``estimates`` has the `FIGURES`, ``people`` and ``reliable`` for each group, or for each group
    and period, headline first.
    """
    index = estimates.index
    periods = index.get_level_values(1) if index.nlevels > 1 else WHOLE
    keys = {"outcome": outcome, "arm": WHOLE, "group": index.get_level_values(0), "period": periods}
    rows = report.disclosure.screen(estimates).reset_index(drop=True)
    table = (
        pd.DataFrame(keys)
        .join(rows[FIGURES].astype(float))
        .assign(
            p_adjusted=lambda table: table["p_value"],  # one outcome needs no adjustment
            people=rows["people"].astype("Int64"),
            reliable=rows["reliable"].astype(bool),
        )
    )
    return replace(report, details={IMPACTS: table} | report.details)
