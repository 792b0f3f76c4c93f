"""Who is compared, and who was left out."""

from collections.abc import Hashable

import pandas as pd

from riverside import estimators as rs
from riverside.reports.matching.evidence import Evidence, ungrouped
from riverside.reports.page.blocks import Block, Headings, Section, Table, Verdict
from riverside.reports.page.labels import quoted


def section(evidence: Evidence) -> Section:
    blocks: list[Block] = []
    if (flow := evidence.asked.flow) is not None:
        headings: Headings = {name: str(name).replace("_", " ").capitalize() for name in flow}
        blocks.append(
            Table(
                "flow",
                "Who was removed before matching, and who was left.",
                flow.rename_axis("step"),
                headings,
            )
        )

    def counts(match: rs.Estimator) -> pd.DataFrame:
        used = match.weights_ != 0
        arms = {"Participants": match.treated_, "Comparison": ~match.treated_}
        rows = {}
        for arm, members in arms.items():
            weights = match.weights_[members]
            size = round(weights.sum() ** 2 / (weights**2).sum())
            rows[arm] = [members.sum(), (members & used).sum(), size]
        return pd.DataFrame(rows, ["In the sample", "Used", "Effective number"])

    table = pd.concat(
        {group: counts(match) for group, match in evidence.leads.items()}, names=["group", "count"]
    )
    caption = (
        f"Who {quoted(evidence.lead)} compares. The effective number is how many equally weighted "
        "people would be as precise."
    )
    blocks.append(Table("sample", caption, ungrouped(table)))
    return Section(
        "The sample",
        blocks,
        verdicts=evidence.lead_verdicts(lambda group: _overlap(evidence, group)),
    )


def _overlap(evidence: Evidence, group: Hashable) -> list[Verdict]:
    if text := evidence.headline.loc[group, "cautions"]:
        return [Verdict("caution", f"{text[0].upper()}{text[1:]}.")]
    return [Verdict("passed", "Nobody is left out for want of a comparison.")]
