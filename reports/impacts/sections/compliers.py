"""Take-up, and the effect on those whom the offer moved to take part."""

import pandas as pd

from riverside.reports.impacts.brief import Brief, select
from riverside.reports.page.blocks import Block, Headings, Section, Verdict
from riverside.reports.page.effect_sections import span

CSV = ["compliers"]
HEADINGS: Headings = {
    "take_up_treated": "Took part, if offered",
    "take_up_control": "If not",
    "take_up": "Gap",
    "effect": "Effect on compliers",
    ("lower", "upper"): "95% interval",
    "people": "People",
}


def section(brief: Brief) -> Section | None:
    if (table := brief.impacts.compliers).empty:
        return None
    blocks: list[Block] = [
        "Every other effect in this report is that of the offer. Compliers are the people who take "
        "part if it is made to them, and otherwise do not. Their effect is that of the offer over "
        "the gap in take-up. It holds if the offer matters only through taking part, and puts "
        "nobody off. Where the gap could be zero, the interval has no limits.",
        brief.table(
            "take_up", "The gap is adjusted as every effect is.", select(table, ["site"]), HEADINGS
        ),
    ]
    if len(sites := select(table, divided=["site"])):
        caption = "Each site by itself. These are not pooled, so much of their spread is chance."
        blocks.append(brief.table("take_up_by_site", caption, sites, HEADINGS))
    row, finding, verdicts = table.iloc[0], [], []
    if row["reliable"]:
        amount = brief.labels.unit(brief.outcome).amount(row)
        zero = "" if row["lower"] > 0 or row["upper"] < 0 else ", but it could be zero"
        finding = [
            f"The offer {'raised' if row['take_up'] > 0 else 'lowered'} the share who took part by "
            f"{100 * abs(row['take_up']):.0f} percentage points. For the people whom it moved, the "
            f"effect of taking part on {brief.labels.name(brief.outcome)} is about "
            f"{brief.size(brief.outcome, row, signed=True)}{zero} ({span(row, amount)}), if the "
            "offer mattered in no other way."
        ]
    if pd.notna(row["take_up"]) and row["take_up_lower"] <= 0:
        text = (
            f"The offer did not clearly raise {brief.labels.name(brief.questions.took_part)}. "
            "Check that it marks who took part."
        )
        verdicts = [Verdict("caution", text)]
    return Section("Take-up", blocks, finding, verdicts, details={"compliers": table})
