"""Plots of a trial: degrees of pooling, predictions, and checks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.reports.papers.site_tables import ROWS
from riverside.reports.plots.effects import flag_unreliable, plot_forest, plot_shrinkage
from riverside.reports.style import BLUE, GREY, ORANGE, RED, axes, panel_axes, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from riverside.models import Check

VERDICTS = {"agrees": (BLUE, "."), "detectable": (ORANGE, "+"), "fails": (RED, "x")}


def plot_pooling(table: pd.DataFrame, ax: "Sequence[Axes] | None" = None) -> "list[Axes]":
    """The paper's Figure 1: pooled, minimally smoothed and smoothed effects, from `site_table`.

    ``ax`` takes three axes.

    ``table`` must hold rows 1, 3 and 4.
    """
    names = [ROWS[row] for row in (1, 3, 4)]
    if not set(names) <= set(table.index.get_level_values(0)):
        raise ValueError("The figure needs rows 1, 3 and 4 of site_table.")
    height = min(1.5 + 0.22 * len(table.loc[names[0]]), 14)
    panels = panel_axes(ax, 3, 3, (11, height), share="x")
    for panel, name in zip(panels, names, strict=True):
        plot_forest(table.loc[name], panel).set_title(name.capitalize())
    return panels


def plot_smoothing_path(path: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    """A line for each site, from `smoothing_path`. The highest and lowest sites are named.

    ``path`` is that function's table. ``ax`` is where to draw; by default a new figure.
    """
    effects = path["effect"].unstack("smoothing")
    ax = plot_shrinkage(effects.rename(columns=lambda s: f"{s:g}" if s < np.inf else "pooled"), ax)
    ax.set(xlabel="Smoothing", ylabel="Effect at each site")
    flag_unreliable(ax, path)
    return ax


def plot_predicted(left_out: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    """Measured against predicted effects, from ``leave_out``. Sites that it missed are named.

    ``left_out`` is that method's table. ``ax`` is where to draw; by default a new figure.
    """
    ax = axes(ax, (6, 4.8))
    predicted, measured = left_out["effect"], left_out["experimental"]
    reach = 1.96 * left_out["experimental_se"]
    ax.hlines(measured, left_out["lower"], left_out["upper"], color=BLUE, alpha=0.35, linewidth=1)
    ax.vlines(predicted, measured - reach, measured + reach, color=GREY, alpha=0.35, linewidth=1)
    missed = ~left_out["covered"].fillna(True).astype(bool)
    ax.plot(predicted[~missed], measured[~missed], "o", color=BLUE, markersize=5)
    ax.plot(predicted[missed], measured[missed], "X", color=RED)
    for site in left_out["error"][missed].abs().nlargest(5).index:
        ax.annotate(
            tick(site), (predicted[site], measured[site]), (5, 3), textcoords="offset points"
        )
    ax.axline((np.nan_to_num(predicted.mean()),) * 2, slope=1, color="black", linewidth=0.8)
    ax.set(xlabel="Predicted without the site's data", ylabel="Measured by the experiment")
    flag_unreliable(ax, left_out)
    return ax


def plot_check(check: "Check", ax: "Sequence[Axes] | None" = None) -> "list[Axes]":
    """Fitted against observed, a panel for each statistic of ``fit.check()``.

    A point is a site, or one arm of it, and a square is all sites. A good fit lies along the
    diagonal. ``ax`` takes one axes for each statistic.

    ``check`` is what `Fit.check` returns.
    """
    from riverside.models.effects.summaries import ALL

    statistics = check.table.groupby("statistic", sort=False)
    panels = panel_axes(ax, len(statistics), len(statistics), (3.1 * len(statistics), 3.2))
    titles = {"zeros": "Share of zeros", "upper tail": "Share in the top 5%"}
    for panel, (name, rows) in zip(panels, statistics, strict=True):
        overall = rows.index.get_level_values("site") == ALL
        for verdict, (colour, marker) in VERDICTS.items():
            these = (rows["verdict"] == verdict).to_numpy()
            each, whole = rows[these & ~overall], rows[these & overall]
            panel.vlines(
                rows["observed"][these],
                rows["lower"][these],
                rows["upper"][these],
                colour,
                alpha=0.4,
            )
            panel.plot(each["observed"], each["fitted"], marker, color=colour, label=verdict)
            panel.plot(
                whole["observed"], whole["fitted"], "s", color=colour, markeredgecolor="black"
            )
        middle = np.nan_to_num(rows["observed"].mean())
        panel.axline((middle, middle), slope=1, color="black", linewidth=0.8)
        panel.set(title=titles.get(name, name.capitalize()), xlabel="Observed", ylabel="Fitted")
        panel.locator_params(nbins=4)
    low, high = panels[0].get_ylim()
    panels[0].set_ylim(top=high + 0.15 * (high - low))  # room for the legend
    spacing: dict = {"handletextpad": 0, "columnspacing": 0.3, "borderaxespad": 0}
    panels[0].legend(loc="upper left", ncols=3, frameon=False, fontsize="small", **spacing)
    return panels
