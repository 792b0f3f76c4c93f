"""The effect in each subgroup, and whether the subgroups differ."""

from typing import Any

import pandas as pd

from riverside.reports.impacts.brief import (
    CLEAR,
    STANDARD,
    Brief,
    clear,
    of_outcome,
    select,
    usable,
)
from riverside.reports.page.blocks import Block, Headings, Section
from riverside.reports.page.effect_sections import p_text
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import listed
from riverside.reports.plots.effects import draw_forest, rows_height
from riverside.reports.style import tick

CSV = ["subgroups", "differences"]
HEADINGS: Headings = {
    "groups": "Groups",
    "effect": "Second less first",
    ("lower", "upper"): "95% interval",
    "p_value": "p-value",
    "p_adjusted": "Adjusted p",
}


def section(brief: Brief) -> Section | None:
    if not brief.impacts.groups:
        return None
    table, tests = brief.rows(["period"]), brief.impacts.differences
    caption = "The subgroups' adjusted p allows for every subgroup and outcome."
    blocks: list[Block] = [
        "An effect that is clear in one subgroup and not in another may still be the same in both. "
        "Only the test of their difference can tell. Subgroups differ in many ways, so it does not "
        "say why.",
        forest(brief, of_outcome(brief.rows(["arm", "period"]), brief.outcome), "group"),
        brief.table("subgroups", caption, table, STANDARD),
    ]
    if len(tests):
        caption = "The test that the effect is the same in each group. The adjusted p is Holm's."
        blocks.append(brief.table("differences", caption, tests, HEADINGS))
    return Section("Subgroups", blocks, _finding(brief))


def forest(brief: Brief, table: pd.DataFrame, level: str) -> Figure:
    """The whole, which is the first row, as a band behind its parts."""

    def draw(shown: pd.DataFrame, ax: Any) -> None:
        names = [brief.heading(level, label) for label in shown.index.get_level_values(level)]
        parts = shown.set_axis(names)[1:].dropna(subset="effect")
        label = f"Effect on {tick(brief.labels.heading(brief.outcome, first=False), 50)}"
        # The groups of several columns stay together.
        columns = {column for column, _ in brief.impacts.groups.values()}
        draw_forest(parts, ax, shown.iloc[0], label, by_effect=level == "arm" or len(columns) == 1)

    caption = "The band is the 95% interval of the effect on everyone."
    return Figure(caption, table, draw, rows_height(len(table) - 1))


def _finding(brief: Brief) -> list[str]:
    tests, name = usable(select(brief.impacts.differences, ["arm"])), brief.labels.name
    effects = usable(of_outcome(brief.rows(["arm", "period"], ["group"]), brief.outcome))
    sentences, alike = [], []
    for (_, _, column), row in of_outcome(tests, brief.outcome).iterrows():
        if row["p_adjusted"] >= CLEAR:
            alike.append(name(column))
            continue
        own = effects[[brief.impacts.groups[key[2]][0] == column for key in effects.index]]
        ends = []
        for key, end in own.sort_values("effect").iloc[[0, -1]].iterrows():
            value = brief.impacts.groups[key[2]][1]
            words = brief.labels.value(column, value)
            where = f"for {words}" if words else f"where it is “{value}”"
            ends.append(f"{brief.size(brief.outcome, end, signed=True)} {where}")
        sentences.append(
            f"The effect on {name(brief.outcome)} clearly differs by {name(column)} (adjusted "
            f"{p_text(row['p_adjusted'])}), from {ends[0]} to {ends[1]}."
        )
    if alike:
        sentences.append(
            f"The effect on {name(brief.outcome)} shows no clear difference by {listed(alike)}."
        )
    others = [
        f"on {name(y)} by {name(by)}" for y, _, by in clear(tests).index if y != brief.outcome
    ]
    if others:
        sentences.append(f"There is a clear difference in the effect {listed(others, 4)}.")
    return [" ".join(sentences)] if sentences else []
