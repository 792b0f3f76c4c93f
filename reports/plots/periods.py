"""An effect over time."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riverside.reports.plots.effects import flag_unreliable
from riverside.reports.style import BLUE, GREY, axes, legend_above, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 9


def plot_periods(impacts: Any, ax: "Axes | None" = None) -> "Axes":
    """The effect in each period, with its 95% interval and the band that holds for all at once.

    ``impacts`` gives the primary outcome's. For another, or for an arm or a group, give those rows
    of its ``table``.

    ``ax`` is where to draw; by default a new figure.
    """
    table = impacts if isinstance(impacts, pd.DataFrame) else impacts.table
    table = table[table.index.get_level_values("period") != "all"]
    if table.empty:
        raise ValueError("These impacts have no periods.")
    keys = table.index.droplevel("period")
    table, ax = table[keys.isin(keys[:1])], axes(ax)
    draw_periods(table, ax, list(table.index.get_level_values("period")))
    legend_above(ax)
    ax.set(xlabel="Period", ylabel="Effect")
    flag_unreliable(ax, table)
    return ax


def draw_periods(table: pd.DataFrame, ax: "Axes", periods: list) -> None:
    """A period with no band was matched on, or has no estimate."""
    names = ["effect", "lower", "upper", "band_lower", "band_upper"]
    effect, lower, upper, *band = table[names].to_numpy(float, na_value=np.nan).T
    ax, place, fixed = axes(ax), np.arange(len(table)), np.isnan(band[0]) & ~np.isnan(lower)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.fill_between(place, *band, color=BLUE, alpha=0.15, linewidth=0, label="All at once")
    ax.vlines(place[~fixed], lower[~fixed], upper[~fixed], color=BLUE, label="Each alone")
    ax.plot(place, np.where(fixed, np.nan, effect), "o-", color=BLUE, markersize=4, linewidth=1)
    ax.plot(place[fixed], effect[fixed], "o", color=GREY, markerfacecolor="white", markersize=4)
    if 0 in periods[1:]:
        ax.axvline(periods.index(0) - 0.5, color=GREY, linewidth=0.8, linestyle=":")
    every = -(-len(periods) // MOST_TICKS)
    ticks = [tick(period, 16) for period in periods[::every]]
    slanted: dict = {"rotation": 30, "ha": "right"} if sum(map(len, ticks)) > 30 else {}
    ax.set_xticks(place[::every], ticks, **slanted)
