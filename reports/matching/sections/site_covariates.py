"""What each covariate of the local areas does to the effect."""

from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.blocks import Section
from riverside.reports.page.site_sections import site_covariate_section

CSV = ["site_covariates"]


def section(evidence: Evidence) -> Section | None:
    if evidence.areas is None or not evidence.asked.site_covariates:
        return None
    return site_covariate_section(evidence.areas.sites, evidence.study.outcome)
