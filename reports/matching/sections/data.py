"""The wage records behind a study: rows and people by quarter, linkage, and what was set aside."""

import pandas as pd

from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.blocks import Block, Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import counted

_GROUPS: Headings = {"participants": "Participants", "comparison": "Comparison"}


def section(evidence: Evidence) -> Section | None:
    if (delivery := evidence.study.delivery) is None:
        return None
    quarters: Headings = {
        "rows": "Wage rows",
        "participants": "Participants followed",
        "participants_paid": "Of them, paid",
        "comparison": "Comparison followed",
        "comparison_paid": "Of those, paid",
        "status": "Records",
    }
    blocks: list[Block] = [
        "A quarter without a wage record counts as one without earnings, so the estimates are "
        "only as good as the delivery is complete.",
        Table(
            "quarters",
            "The wage files' rows, for listed people and all others; and the people in the sample "
            "whose window includes each quarter.",
            delivery.quarters,
            quarters,
        ),
        Table(
            "linkage",
            "The people in the sample who have any wage record.",
            delivery.linkage.assign(percent=delivery.linkage["share"].map("{:.1%}".format)),
            {"people": "People", "linked": "With a record", "percent": "Share"},
        ),
    ]
    if len(delivery.set_aside):
        caption = "What was removed, replaced or capped."
        blocks.append(Table("set_aside", caption, delivery.set_aside, _GROUPS))
    passed = "No repeated or partial quarter, failed linkage or impossible amount was found."
    return Section(
        "The data",
        blocks,
        finding=[_set_aside(delivery.set_aside)] if len(delivery.set_aside) else [],
        verdicts=[Verdict("caution", text) for text in delivery.cautions]
        or [Verdict("passed", passed)],
    )


def _set_aside(table: pd.DataFrame) -> str:
    parts = [
        f"{counted(treated, kind.lower().removesuffix('s'))} of participants and {comparison:,} of "
        "the comparison group"
        for kind, (treated, comparison) in table.groupby("kind", sort=False).sum().iterrows()
    ]
    return f"Set aside or capped: {'; '.join(parts)}."
