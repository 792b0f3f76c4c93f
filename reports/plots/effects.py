"""Plots that serve any effects: those of a trial, of pooled estimates, or of several estimators."""

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.reports.style import BLUE, GREY, RED, axes, legend_above, plain, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from riverside.models import SiteResults

MOST_LABELS = 60
WILD = 3.0  # times the typical interval's width, from which one is cut short
_RANKS = ("rank", "rank_lower", "rank_upper", "raw_rank")
_OWN = {"experimental": "Experiment alone", "raw": "Own estimate"}
CROWD = 200  # rows, whose intervals would merge and hide their points


def plot_forest(effects: "SiteResults | pd.DataFrame", ax: "Axes | None" = None) -> "Axes":
    """Each row's effect and interval, beside its own unpooled estimate where there is one.

    The highest effect is at the top. An arrow ends an interval that would dwarf the rest.

    Parameters
    ----------
    effects : fit or DataFrame
        Any fit, or any table of effects, such as that of ``leave_out`` or ``compare``.
    ax : Axes, optional
        Where to draw; by default a new figure.
    """
    if isinstance(effects, pd.DataFrame):
        return draw_forest(effects, ax)
    return draw_forest(effects.site_effects(), ax, effects.average_effect(), effect_label(effects))


def draw_forest(
    table: pd.DataFrame,
    ax: "Axes | None",
    average: pd.Series | None = None,
    label: str = "Effect",
    by_effect: bool = True,
) -> "Axes":
    """`plot_forest` of a table, with a band for the interval of any ``average``."""
    table = table.sort_values("effect", ascending=False, kind="stable") if by_effect else table
    ax = axes(ax, (7, rows_height(len(table))))
    place, size = _rows(ax, table.index)
    ax.axvline(0, color="black", linewidth=0.8)
    lines = {"Model": (table[["effect", "lower", "upper"]].to_numpy(float, na_value=np.nan), 0.0)}
    if own := next((name for name in _OWN if f"{name}_se" in table), None):
        seen, error = table[[own, f"{own}_se"]].to_numpy(float, na_value=np.nan).T
        reach = 1.96 * error * (len(table) <= MOST_LABELS)  # hundreds of bars would hide the rest
        lines[_OWN[own]] = np.column_stack([seen, seen - reach, seen + reach]), 0.3
    left, right = _view([ends for ends, _ in lines.values()])
    for (name, (ends, down)), first in zip(lines.items(), (True, False), strict=False):
        style: dict = {"color": BLUE if first else GREY, "markersize": size * (1 if first else 0.6)}
        width = size / (2.5 if first else 6)
        line = {"color": style["color"], "lw": width, "alpha": 1 if len(table) < CROWD else 0.3}
        ax.hlines(place + down, *ends.T[1:].clip(left, right), **line)
        ax.plot(ends[:, 0], place + down, "o" if first else "D", label=name, **style)
        for edge, beyond, arrow in (
            (left, ends[:, 1] < left, "<"),
            (right, ends[:, 2] > right, ">"),
        ):
            if beyond.any():
                ax.plot(np.full(beyond.sum(), edge), place[beyond] + down, arrow, **style)
    ax.set_xlim(left - 0.03 * (right - left), right + 0.03 * (right - left))
    ax.set_xlabel(label)
    if average is not None:
        lower, upper = average[["lower", "upper"]]
        ax.axvspan(lower, upper, color=BLUE, alpha=0.12, linewidth=0, label="Average")
        ax.set_xlabel(f"{label}, with 95% intervals")
    if own:
        legend_above(ax)
    flag_unreliable(ax, table)
    return ax


def _view(lines: list[np.ndarray]) -> tuple[float, float]:
    """The range that holds zero and every (rows, 3) point and interval, except for wild ones."""
    ends, model = np.vstack(lines), lines[0]
    widths = [np.diff(line[:, 1:])[:, 0] for line in lines]
    typical = [np.median(w[np.isfinite(w)]) for w in widths if np.isfinite(w).any()]
    tame = ends[~(np.concatenate(widths) > WILD * max(typical, default=0))]
    if len(model) > MOST_LABELS and len(lines) > 1:  # nor may a few own estimates set the scale
        own = lines[1][np.isfinite(lines[1][:, 0]), 0]
        tame = np.append(
            model[~(widths[0] > WILD * typical[0])], np.quantile([*own, 0], [0.02, 0.98])
        )
    shown = np.append(tame[np.isfinite(tame)], 0)
    return (shown.min(), shown.max()) if np.ptp(shown) else (-1.0, 1.0)


def plot_league(league: "SiteResults | pd.DataFrame", ax: "Axes | None" = None) -> "Axes":
    """Each site's rank with its interval, and where its own estimate alone would rank it.

    ``league`` is any fit, or its ``league_table()``. A site without a rank is left out.

    ``ax`` is where to draw; by default a new figure.
    """
    table = league if isinstance(league, pd.DataFrame) else league.league_table()
    table = table[table["rank"].notna()].astype(dict.fromkeys(_RANKS, float))
    ax = axes(ax, (7, rows_height(len(table))))
    place, size = _rows(ax, table.index)
    ax.hlines(place, table["rank_lower"], table["rank_upper"], color=BLUE, linewidth=size / 2.5)
    ax.plot(table["rank"], place, "o", color=BLUE, markersize=size, label="Rank")
    own = table["raw_rank"]
    ax.plot(own, place + 0.3, "D", color=GREY, markersize=0.6 * size, label="By own estimate")
    ticks = np.linspace(1, len(table), min(len(table), 8)).round()
    ax.set(xlabel="Rank (1 is best)", xticks=ticks)
    legend_above(ax)
    flag_unreliable(ax, table)
    return ax


def plot_shrinkage(effects: "SiteResults | pd.DataFrame", ax: "Axes | None" = None) -> "Axes":
    """A line for each site, from less pooling to more. The highest and lowest sites are named.

    ``effects`` is any fit, or a table of effects with a row for each site and a column for each
    degree of pooling.

    ``ax`` is where to draw; by default a new figure.
    """
    ax, label = axes(ax), "Effect"
    if not isinstance(effects, pd.DataFrame):
        table, label = effects.site_effects(), effect_label(effects)
        flag_unreliable(ax, table)
        effects = pd.DataFrame({"Own estimate": effects.raw["effect"], "Model": table["effect"]})
    return draw_shrinkage(effects, ax, name_ends=True, label=label)


def draw_shrinkage(
    effects: pd.DataFrame, ax: "Axes", name_ends: bool, label: str = "Effect"
) -> "Axes":
    """`plot_shrinkage` of a table. Only with ``name_ends`` does any site stand out."""
    ax, first = axes(ax), effects.iloc[:, 0].dropna()
    named = {first.idxmin(), first.idxmax()} if name_ends and len(first) else set()
    for site, line in effects.iterrows():
        colour, alpha = (BLUE, 1.0) if site in named else (GREY, 0.5)
        ax.plot(line.to_numpy(), marker=".", linewidth=1, color=colour, alpha=alpha)
        if site in named:
            ax.annotate(tick(site), (0, first[site]), (6, 2), textcoords="offset points")
    ax.set_xticks(range(effects.shape[1]), [plain(name) for name in effects.columns])
    ax.set_ylabel(label)
    ax.margins(0.08)
    return ax


def rows_height(rows: int) -> float:
    """In inches, for a plot with a row for each site."""
    return min(1.4 + 0.29 * rows, 12) if rows <= MOST_LABELS else 6.5


def flag_unreliable(ax: "Axes", table: pd.DataFrame) -> None:
    if "reliable" in table and not table["reliable"].all():
        ax.set_xlabel(f"{ax.get_xlabel()}\nNOT RELIABLE: see the fit's checks", color=RED)


def _rows(ax: "Axes", labels: pd.Index) -> tuple[np.ndarray, float]:
    """Label the rows from the top, and give their places and a size for their markers."""
    place, shown = np.arange(len(labels)), labels
    noun = labels.name if labels.name in ("site", "area") else ""
    ax.set(ylabel=noun.title(), ylim=(len(labels) - 0.2, -0.7))
    if len(labels) > MOST_LABELS:  # the table names them
        ax.set(yticks=[], ylabel=f"{len(labels):,} {noun or 'row'}s, in order")
        return place, 2 if len(labels) < CROWD else 1.2
    if isinstance(labels, pd.MultiIndex):  # a level that never changes tells nothing
        same = [n for n in range(1, labels.nlevels) if labels.get_level_values(n).nunique() == 1]
        shown = labels.droplevel(same)
    text = [", ".join(map(str, key)) if isinstance(key, tuple) else key for key in shown]
    ticks = [tick(label) for label in text]
    ax.set_yticks(place, ticks)
    if ax.figure.bbox.width < 4.5 * ax.figure.dpi and max(map(len, ticks)) > 14:  # as on a phone
        ax.set_yticks(place, [fill(label, 15) for label in ticks], fontsize=8, linespacing=0.9)
    return place, 5


def effect_label(fit: "SiteResults") -> str:
    return f"Effect on {tick(fit.model.roles.outcome)}" if hasattr(fit, "model") else "Effect"
