"""How the local areas rank."""

from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.effect_sections import league_section
from riverside.reports.page.report import Section

CSV = ["league"]


def section(evidence: Evidence) -> Section | None:
    return None if evidence.areas is None else league_section(evidence.areas.sites)
