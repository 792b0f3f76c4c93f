"""Whether the program pays."""

from riverside.reports.page.effect_sections import value_section
from riverside.reports.page.report import Section
from riverside.reports.trial.evidence import Evidence

CSV = ["value"]


def section(evidence: Evidence) -> Section | None:
    if evidence.costs is None:
        return None
    return value_section(evidence.costs, evidence.fit, new=evidence.fit.model.pooling == "partial")
