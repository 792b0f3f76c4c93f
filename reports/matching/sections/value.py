"""Whether the program pays."""

from dataclasses import replace

from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.effect_sections import (
    value_section,
)
from riverside.reports.page.report import Section

CSV = ["value"]


def section(evidence: Evidence) -> Section | None:
    if evidence.asked.costs is None:
        return None
    if evidence.areas is not None:
        return value_section(evidence.asked.costs, evidence.areas.sites.fit, new=True)
    value = value_section(evidence.asked.costs, evidence.headline)
    return value if evidence.study.by is None else replace(value, finding=[])  # no one answer
