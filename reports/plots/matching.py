"""Plots of a match: earnings paths, the overlap of scores, and balance.

Each takes ``ax``, one axes for each panel, and returns the panels' axes as a list.
"""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riverside.data.small_cells import levelled
from riverside.estimators.base import Estimator
from riverside.estimators.methods.scored import UsesScore
from riverside.reports.style import BLUE, GREY, ORANGE, Panels, panel_axes, plain, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Fits = Estimator | Mapping[Hashable, Estimator]


def plot_paths(paths: pd.DataFrame, ax: Panels = None) -> "list[Axes]":
    """Figures 1, 2, 4 and 5, from `earnings_paths`: matches in rows and groups in columns.

    ``paths`` is that function's table, and ``ax`` takes one axes for each panel.
    """
    groups, methods = paths.index.unique("group"), paths.index.unique("estimator")
    parts = dict(iter(paths.groupby(["estimator", "group"], sort=False)))
    columns = len(groups) if len(groups) > 1 else min(len(methods), 2)
    panels = _grid(ax, len(groups) * len(methods), columns, height=2.6)
    for panel, (method, group) in zip(
        panels, [(m, g) for m in methods for g in groups], strict=True
    ):
        part = parts[method, group]
        periods = part.index.get_level_values("period")
        if pd.api.types.is_numeric_dtype(periods) and periods.min() <= 0 <= periods.max():
            panel.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        if not pd.api.types.is_numeric_dtype(periods):
            periods = periods.map(tick)
        panel.plot(periods, part["treated"], "o-", color=BLUE, markersize=3, label="Treated")
        panel.plot(
            periods, part["comparison"], "s--", color=ORANGE, markersize=3, label="Comparison"
        )
        panel.set_title(plain(method if group == "all" else f"{method}: {group}"), fontsize=10)
        if pd.api.types.is_integer_dtype(periods):
            panel.locator_params(axis="x", integer=True)
    ends = [end for panel in panels for end in panel.get_ylim()]
    for panel in panels:
        panel.set_ylim(min(ends), max(ends))
    numbered = pd.api.types.is_numeric_dtype(paths.index.unique("period"))
    return _finish(panels, "Periods since entry" if numbered else "Period", "Mean earnings")


def plot_overlap(fits: Fits, ax: Panels = None, bins: int = 40) -> "list[Axes]":
    """Figure 3: each group's scores, the treated above the line and the comparison group below.

    The outline is the comparison group as the match weights it, which should mirror the treated.
    ``fits`` is a fitted score method, or a dict of them such as `Study.match` returns.

    ``bins`` is the number of bars, and ``ax`` takes one axes for each fit.
    """
    named = _by_group(fits)
    if not all(isinstance(fit, UsesScore) for fit in named.values()):
        raise ValueError("Overlap is drawn from scores, so it needs a method that uses them.")
    return draw_overlap(overlap_bars(named, bins), ax)


def overlap_bars(
    fits: Mapping[Hashable, Any],
    bins: int = 40,
    people: Mapping[Hashable, np.ndarray] | None = None,
    min_cell: int = 1,
    weights: Mapping[Hashable, np.ndarray] | None = None,
) -> pd.DataFrame:
    """By group and bar, where it ends and the percent of each arm in it. Bars of fewer than
    ``min_cell`` of the rows' ``people`` are levelled with their neighbours. The matched
    ``weights`` are by default the fits' own."""
    top = np.ceil(20 * max(fit.scores_.max() for fit in fits.values())) / 20  # no one's own score
    edges, tables = np.linspace(0, top, bins + 1), {}
    for group, fit in fits.items():
        treated, bar = fit.treated_.to_numpy(), np.digitize(fit.scores_, edges[1:-1])
        person = np.arange(len(bar)) if people is None else people[group]
        mass, after = fit.design_.sample.mass, weights[group] if weights else fit.design_.weights
        arms = {"above": treated * mass, "below": ~treated * mass, "matched": ~treated * after}
        heights = {
            name: levelled(
                np.bincount(bar, w, bins) / w.sum(), bar[w != 0], person[w != 0], min_cell
            )
            for name, w in arms.items()
        }
        tables[group] = (100 * pd.DataFrame(heights)).assign(end=edges[1:])
    return pd.concat(tables, names=["group", "bar"])


def draw_overlap(bars: pd.DataFrame, ax: Panels) -> "list[Axes]":
    """`plot_overlap` of `overlap_bars`."""
    groups = _by_title(bars)
    panels = _grid(ax, len(groups), min(len(groups), 2), height=3.4)
    for panel, (title, table) in zip(panels, groups.items(), strict=True):
        above, below, matched, ends = table.to_numpy().T
        edges = np.append(0, ends)
        panel.stairs(above, edges, fill=True, color=BLUE, label="Treated")
        panel.stairs(-below, edges, fill=True, color=ORANGE, label="Comparison")
        panel.stairs(-matched, edges, color="black", label="Comparison, matched")
        panel.margins(y=0.25)  # room for the legend
        panel.yaxis.set_major_formatter(lambda share, _: f"{abs(share):g}")
        panel.set_title(title, fontsize=10)
    return _finish(panels, "Propensity score", "Percent of the group")


def plot_balance(fits: Fits, ax: Panels = None, most: int = 30) -> "list[Axes]":
    """A Love plot: standardised differences before and after, for at ``most`` so many terms.

    ``fits`` is a fitted estimator, or a dict of them such as `Study.match` returns.

    ``ax`` takes one axes for each fit.
    """
    tables = {group: fit.balance() for group, fit in _by_group(fits).items()}
    return draw_balance(pd.concat(tables, names=["group"]), ax, most)


def draw_balance(balance: pd.DataFrame, ax: Panels, most: int = 30) -> "list[Axes]":
    """`plot_balance` of a table by group and term."""
    tables = _by_title(balance[["smd_before", "smd_after"]])
    worst = pd.concat(tables.values()).abs().max(axis=1).groupby(level=0, sort=False).max()
    terms = worst.dropna().nlargest(most).index[::-1]
    panels = _grid(ax, len(tables), min(len(tables), 3), height=1.2 + 0.2 * len(terms))
    rows = np.arange(len(terms))
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        table = table[~table.index.duplicated()].reindex(terms)
        panel.axvspan(-0.05, 0.05, color=GREY, alpha=0.15, linewidth=0)
        for mark in (-0.25, 0.25):
            panel.axvline(mark, color=GREY, linewidth=0.8, linestyle=":")
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.hlines(rows, table["smd_before"], table["smd_after"], color=GREY, linewidth=0.5)
        panel.plot(table["smd_before"], rows, "o", color=ORANGE, fillstyle="none", label="Before")
        panel.plot(table["smd_after"], rows, "o", color=BLUE, markersize=5, label="After")
        panel.set_yticks(rows, [tick(term, 32) for term in terms], fontsize=8)
        panel.set_title(title, fontsize=10)
    shown = f"The {len(terms)} least balanced of {len(worst)} terms"
    return _finish(panels, "Standardised difference", shown if len(worst) > len(terms) else "")


def _by_group(fits: Fits) -> dict[Hashable, Estimator]:
    if not isinstance(fits, Mapping):
        return {"all": fits}
    return {str(name) if isinstance(name, tuple) else name: fit for name, fit in fits.items()}


def _by_title(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    groups = table.groupby(level="group", sort=False)
    return {"" if name == "all" else plain(name): rows.droplevel("group") for name, rows in groups}


def _grid(ax: Panels, count: int, columns: int, height: float) -> "list[Axes]":
    """Panels on common scales, each ``height`` inches tall."""
    size = (max(6.5, 1 + 4 * columns), 0.4 + height * -(-count // columns))
    return panel_axes(ax, count, columns, size, share="xy")


def _finish(panels: "list[Axes]", across: str, up: str) -> "list[Axes]":
    for panel in panels:
        panel.set_xlabel(across)
        panel.set_ylabel(up if panel is panels[0] or _on_the_left(panel) else "")
    panels[0].legend(frameon=False, fontsize=9)
    return panels


def _on_the_left(panel: "Axes") -> bool:
    place = panel.get_subplotspec()
    return place is None or place.is_first_col()
