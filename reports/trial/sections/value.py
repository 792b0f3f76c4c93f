"""Whether the program pays."""

from dataclasses import asdict, replace

import pandas as pd

from riverside.reports.page.effect_sections import chance, cost_clause, value_section
from riverside.reports.page.report import Section
from riverside.reports.trial.evidence import Evidence

CSV = ["value"]


def section(evidence: Evidence) -> Section | None:
    fit, costs = evidence.fit, evidence.costs
    if costs is None:
        return None
    if evidence.attrition is not None and evidence.undermined:
        bounds = evidence.attrition.bounds
        ends = {
            "At the lower bound": asdict(bounds.least),
            "At the upper bound": asdict(bounds.most),
        }
        table = pd.DataFrame(ends).T.assign(reliable=False).rename_axis("across")
        least, most = map(chance, costs.evaluate(table)["prob_pays"])
        sentence = f"{cost_clause(costs)} {least} at the lower bound, and {most} at the upper."
        return replace(value_section(costs, table), finding=[sentence])
    if not evidence.model_passed:
        return value_section(costs, evidence.estimate.to_frame("all").T)
    return value_section(costs, fit, new=fit.model.pooling == "partial")
