"""The table of impacts, which has the same columns in every report."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd
from scipy.special import ndtr

from riverside.reports.page.report import IMPACTS, Report

WHOLE = "all"
FIGURES = ["effect", "std_error", "lower", "upper", "p_value"]


def posterior_figures(row: pd.Series) -> pd.Series:
    """The `FIGURES` of a posterior's summary. Its p-value takes the posterior as normal."""
    effect, sd = row["effect"], row["sd"]
    return pd.Series([effect, sd, row["lower"], row["upper"], 2 * ndtr(-abs(effect / sd))], FIGURES)


def with_impacts(report: Report, outcome: Hashable, estimates: pd.DataFrame) -> Report:
    """The report with its table ``impacts``.

    ``estimates`` has the `FIGURES`, ``people`` and ``reliable`` for each group, headline first.
    """
    keys = {"outcome": outcome, "arm": WHOLE, "group": estimates.index, "period": WHOLE}
    rows = estimates.reset_index(drop=True)
    table = (
        pd.DataFrame(keys)
        .join(rows[FIGURES].astype(float))
        .assign(
            p_adjusted=lambda table: table["p_value"],  # one outcome needs no adjustment
            people=rows["people"].astype(int),
            reliable=rows["reliable"].astype(bool),
        )
    )
    return replace(report, details={IMPACTS: table} | report.details)
