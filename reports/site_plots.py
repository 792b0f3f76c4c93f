"""Plots of site effects and of their checks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.reports.site_tables import ROWS
from riverside.reports.style import BLUE, GREY, ORANGE, RED, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from riverside.models import Check, Fit

MOST_LABELS = 60
VERDICTS = {"agrees": (BLUE, "."), "detectable": (ORANGE, "+"), "fails": (RED, "x")}


def plot_forest(effects: "Fit | pd.DataFrame", ax: "Axes | None" = None) -> "Axes":
    """Each site's effect and interval, beside the experimental estimate where there is one.

    Parameters
    ----------
    effects : Fit or DataFrame
        A fit, or any table of effects, such as that of ``leave_out``.
    ax : Axes, optional
    """
    table = effects if isinstance(effects, pd.DataFrame) else effects.site_effects()
    ax = axes(ax, (7, min(1.8 + 0.28 * len(table), 14)))
    place, size = np.arange(len(table)), 5 if len(table) <= MOST_LABELS else 2
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(place, table["lower"], table["upper"], color=BLUE, linewidth=size / 2.5)
    ax.plot(table["effect"], place, "o", color=BLUE, markersize=size, label="Model")
    if "experimental" in table:
        seen, reach = table["experimental"], 1.96 * table["experimental_se"]
        ax.hlines(place + 0.3, seen - reach, seen + reach, color=GREY, linewidth=size / 6)
        ax.plot(seen, place + 0.3, "D", color=GREY, markersize=0.6 * size, label="Experiment alone")
    label = "Effect"
    if not isinstance(effects, pd.DataFrame):
        average = effects.average_effect()
        ax.axvspan(
            average["lower"],
            average["upper"],
            color=BLUE,
            alpha=0.12,
            linewidth=0,
            label="Average effect",
        )
        label = f"Effect on {plain(effects.model.roles.outcome)}, with 95% intervals"
    if "experimental" in table:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    every = -(-len(table) // MOST_LABELS)
    ax.set_yticks(place[::every], [plain(site) for site in table.index[::every]])
    ax.set(xlabel=label, ylabel="Site", ylim=(len(table) - 0.2, -0.7))
    _flag(ax, table)
    return ax


def plot_pooling(table: pd.DataFrame, ax: "Sequence[Axes] | None" = None) -> "list[Axes]":
    """The paper's Figure 1: pooled, minimally smoothed and smoothed effects, from `site_table`.

    ``ax`` takes three axes.
    """
    names = [ROWS[row] for row in (1, 3, 4)]
    if not set(names) <= set(table.index.get_level_values(0)):
        raise ValueError("The figure needs rows 1, 3 and 4 of site_table.")
    panels = _panels(ax, 3, (11, min(1.5 + 0.22 * len(table.loc[names[0]]), 14)), sharex=True)
    for panel, name in zip(panels, names, strict=True):
        plot_forest(table.loc[name], panel).set_title(name.capitalize())
    return panels


def plot_smoothing_path(path: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    """A line for each site, from `smoothing_path`. The highest and lowest sites are named."""
    ax = axes(ax)
    effects = path["effect"].unstack("site")
    named = {effects.iloc[0].idxmin(), effects.iloc[0].idxmax()}
    for site, line in effects.items():
        colour, alpha = (BLUE, 1.0) if site in named else (GREY, 0.5)
        ax.plot(line.to_numpy(), marker=".", linewidth=1, color=colour, alpha=alpha)
        if site in named:
            ax.annotate(
                plain(site),
                (0, line.iloc[0]),
                (-6, 0),
                textcoords="offset points",
                ha="right",
                va="center",
            )
    ax.set_xticks(
        range(len(effects)), [f"{s:g}" if s < np.inf else "pooled" for s in effects.index]
    )
    ax.set(xlabel="Smoothing", ylabel="Effect at each site", xlim=(-0.7, len(effects) - 0.8))
    _flag(ax, path)
    return ax


def plot_check(check: "Check", ax: "Sequence[Axes] | None" = None) -> "list[Axes]":
    """Fitted against observed, a panel for each statistic of ``fit.check()``.

    A point is a site, or one arm of it, and a square is all sites. A good fit lies along the
    diagonal. ``ax`` takes one axes for each statistic.
    """
    from riverside.models.checking import ALL

    statistics = check.table.groupby("statistic", sort=False)
    panels = _panels(ax, len(statistics), (3.1 * len(statistics), 3.7))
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
        middle = rows["observed"].mean()
        panel.axline((middle, middle), slope=1, color="black", linewidth=0.8)
        panel.set(title=titles.get(name, name.capitalize()), xlabel="Observed")
        panel.locator_params(nbins=4)
    panels[0].set_ylabel("Fitted, with 95% range")
    panels[0].legend(
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=3,
        frameon=False,
        fontsize="small",
        handletextpad=0,
        columnspacing=0.5,
    )
    return panels


def _panels(
    given: "Sequence[Axes] | None", count: int, size: tuple[float, float], sharex: bool = False
) -> "list[Axes]":
    import matplotlib.pyplot as plt

    if given is None:
        given = plt.subplots(1, count, figsize=size, layout="constrained", sharex=sharex)[1]
    panels = np.array(given, dtype=object).ravel()
    if len(panels) != count:
        raise ValueError(f"This plot has {count} panels, so ax must hold {count} axes.")
    return [axes(panel) for panel in panels]


def _flag(ax: "Axes", table: pd.DataFrame) -> None:
    if "reliable" in table and not table["reliable"].all():
        ax.set_xlabel(f"{ax.get_xlabel()}\nNOT RELIABLE: see the fit's check()", color=RED)
