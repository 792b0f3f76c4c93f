"""The effect in each period, with a band that holds for all of them at once."""

from collections.abc import Hashable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riverside.reports.impacts.brief import Brief, of_outcome, usable
from riverside.reports.impacts.questions import WHOLE
from riverside.reports.page.blocks import INTERVAL, Block, Headings, Section, Verdict
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import capital, listed
from riverside.reports.plots.effects import flag_unreliable
from riverside.reports.plots.periods import draw_periods
from riverside.reports.style import tick

CSV = ["periods"]
MOST_PANELS = 6  # in a figure; the file holds them all
HEADINGS: Headings = {
    "control_mean": "Control mean",
    **INTERVAL,
    ("band_lower", "band_upper"): "95% band",
    "p_adjusted": "Adjusted p",
    "people": "People",
}


class Run(NamedTuple):
    """Neighbouring periods in which the band lies on one side of zero."""

    sign: int
    rows: pd.DataFrame


def section(brief: Brief) -> Section | None:
    if (every := brief.rows(divided=["period"])).empty:
        return None
    whole, noun = brief.rows(["arm", "group"], ["period"]), brief.period_noun
    blocks: list[Block] = [
        f"Each interval holds for one {noun} alone, so among many, some will miss by chance. The "
        f"band holds for all of an outcome's at once. {brief.impacts.timeline.note}".strip(),
        _figure(brief, whole, "The bars are the 95% intervals, and the shading is the 95% band."),
        brief.table("by_period", f"The effect in each {noun}.", whole, HEADINGS),
    ]
    parts = of_outcome(every, brief.outcome)[len(brief.impacts.timeline.periods) :]
    if len(parts):
        caption = f"{brief.labels.heading(brief.outcome)}, in parts of the study."
        blocks.append(_figure(brief, parts, caption))
    return Section("Over time", blocks, _finding(brief), _before(brief), details={"periods": every})


def _figure(brief: Brief, table: pd.DataFrame, caption: str) -> Figure:
    panels = table.index.droplevel("period").unique()[:MOST_PANELS]

    def draw(shown: pd.DataFrame, axes: Any) -> None:
        for ax, (outcome, arm, group) in zip(axes, panels, strict=True):
            rows = shown[shown.index.droplevel("period").isin([(outcome, arm, group)])]
            periods = rows.index.get_level_values("period")
            noun = brief.impacts.timeline.noun
            draw_periods(rows, ax, [brief.labels.value(noun, p) or p for p in periods])
            level, label = ("arm", arm) if arm != WHOLE else ("group", group)
            title = brief.heading(*((level, label) if label != WHOLE else ("outcome", outcome)))
            ax.set_title(tick(title, 40), fontsize=10)
            ax.set(xlabel=tick(capital(brief.period_noun), 40), ylabel="Effect")
            flag_unreliable(ax, rows[rows["effect"].notna()])

    return Figure(caption, table, draw, 3.2 if len(panels) == 1 else 2.8, len(panels))


def clear_periods(brief: Brief, outcome: str, before: bool = False) -> list[Run]:
    """An outcome's runs, from the start of the program or ``before`` it."""
    table = of_outcome(brief.rows(["arm", "group"], ["period"]), outcome)
    after = brief.impacts.timeline.after
    table = table[(table.index.get_level_values("period").isin(after) != before) & bool(after)]
    signs = ((table["band_lower"] > 0) * 1 - (table["band_upper"] < 0) * 1) * table["reliable"]
    runs = groupby(range(len(table)), key=signs.tolist().__getitem__)
    return [Run(sign, table.iloc[list(rows)]) for sign, rows in runs if sign]


def _when(brief: Brief, rows: pd.DataFrame) -> str:
    def name(period: Hashable) -> str:
        bare = f"“{period}”" if isinstance(period, str) else f"{brief.period_noun} {period}"
        return brief.labels.value(brief.impacts.timeline.noun, period) or bare

    first, last = (name(key[-1]) for key in rows.index[[0, -1]])
    return f"in {first}" if len(rows) == 1 else f"from {first} to {last}"


def _finding(brief: Brief) -> list[str]:
    table = usable(of_outcome(brief.rows(["arm", "group"], ["period"]), brief.outcome))
    if not table.index.get_level_values("period").isin(brief.impacts.timeline.after).any():
        return []
    name, parts = brief.labels.name(brief.outcome), []
    for sign, rows in clear_periods(brief, brief.outcome):
        largest = rows.iloc[int(np.argmax(rows["effect"].abs()))]
        size = "about " if len(rows) == 1 else "reaching "
        size += brief.size(brief.outcome, largest, signed=True)
        parts.append(
            f"clearly {'positive' if sign > 0 else 'negative'} {_when(brief, rows)} ({size})"
        )
    found = listed(parts, 4) or f"clear in no one {brief.period_noun}"
    return [f"Over time, the effect on {name} is {found}."]


def _before(brief: Brief) -> list[Verdict]:
    return [
        Verdict(
            "caution",
            f"Before the program, the groups' {brief.labels.name(outcome)} already parted "
            f"{listed(_when(brief, run.rows) for run in runs)}, which no effect can explain.",
        )
        for outcome in brief.impacts.outcomes
        if (runs := clear_periods(brief, outcome, before=True))
    ]
