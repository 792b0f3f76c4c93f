"""Whether the program pays."""

from dataclasses import asdict, replace

import pandas as pd

from riverside.reports.page.blocks import Section
from riverside.reports.page.effect_sections import chance, cost_clause, value_section
from riverside.reports.trial.basics import Basics
from riverside.reports.trial.evidence import Evidence

CSV = ["value"]


def section(evidence: Basics) -> Section | None:
    costs, unit = evidence.costs, evidence.unit
    if costs is None or evidence.brief.values_path:
        return None
    if evidence.attrition is not None and evidence.undermined:
        bounds = evidence.attrition.bounds
        ends = {
            "At the lower bound": asdict(bounds.least),
            "At the upper bound": asdict(bounds.most),
        }
        table = pd.DataFrame(ends).T.assign(reliable=False).rename_axis("across")
        least, most = map(chance, costs.evaluate(table)["prob_pays"])
        sentence = (
            f"{cost_clause(costs, unit)} {least} at the lower bound, and {most} at the upper."
        )
        return replace(value_section(costs, table, unit), finding=[sentence])
    if not (isinstance(evidence, Evidence) and evidence.model_passed):
        return value_section(costs, evidence.estimate.to_frame("all").T, unit)
    return value_section(costs, evidence.fit, unit, new=evidence.fit.model.pooling == "partial")
