"""Plots of a match: earnings paths, the overlap of scores, and balance.

Each takes ``ax``, one axes for each panel, and returns the panels' axes as a list.
"""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.estimators.base import Estimator, UsesScore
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
    named = _by_title(fits)
    scored = {title: fit for title, fit in named.items() if isinstance(fit, UsesScore)}
    if len(scored) < len(named):
        raise ValueError("Overlap is drawn from scores, so it needs a method that uses them.")
    edges = np.linspace(0, max(fit.scores_.max() for fit in scored.values()), bins + 1)
    panels = _grid(ax, len(named), min(len(named), 2), height=3.4)
    for panel, (title, fit) in zip(panels, scored.items(), strict=True):
        treated = fit.treated_.to_numpy()
        above, below, matched = (
            100 * np.histogram(fit.scores_, edges, weights=weights / weights.sum())[0]
            for weights in (treated, ~treated, ~treated * fit.weights_.to_numpy())
        )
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
    tables = {
        title: fit.balance()[["smd_before", "smd_after"]] for title, fit in _by_title(fits).items()
    }
    worst = pd.concat(tables.values()).abs().max(axis=1).groupby(level=0, sort=False).max()
    terms = worst.nlargest(most).index[::-1]
    panels = _grid(ax, len(tables), min(len(tables), 3), height=1.2 + 0.2 * len(terms))
    rows = np.arange(len(terms))
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        table = table[~table.index.duplicated()].reindex(terms)
        panel.axvspan(-0.1, 0.1, color=GREY, alpha=0.15, linewidth=0)
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.hlines(rows, table["smd_before"], table["smd_after"], color=GREY, linewidth=0.5)
        panel.plot(table["smd_before"], rows, "o", color=ORANGE, fillstyle="none", label="Before")
        panel.plot(table["smd_after"], rows, "o", color=BLUE, markersize=5, label="After")
        panel.set_yticks(rows, [tick(term, 32) for term in terms], fontsize=8)
        panel.set_title(title, fontsize=10)
    shown = f"The {len(terms)} least balanced of {len(worst)} terms"
    return _finish(panels, "Standardised difference", shown if len(worst) > len(terms) else "")


def _by_title(fits: Fits) -> dict[str, Estimator]:
    if not isinstance(fits, Mapping):
        return {"": fits}
    return {"" if name == "all" else plain(name): fit for name, fit in fits.items()}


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
