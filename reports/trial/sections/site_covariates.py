"""What each site covariate does to the effect."""

from riverside.reports.page.blocks import Section
from riverside.reports.page.site_sections import site_covariate_section
from riverside.reports.trial.evidence import Evidence

CSV = ["site_covariates"]


def section(evidence: Evidence) -> Section | None:
    model = evidence.fit.model
    if model.site_covariates:
        with evidence.trying("Site covariates"):
            return site_covariate_section(evidence.sites, model.roles.outcome)
    return None
