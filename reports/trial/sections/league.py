"""How the sites differ, and what to expect at a new one."""

from riverside.reports.page.blocks import Section, Verdict
from riverside.reports.page.effect_sections import chance, span
from riverside.reports.page.site_sections import league_section
from riverside.reports.trial.evidence import Evidence

CSV = ["league", "spread"]


def section(evidence: Evidence) -> Section | None:
    fit, amount = evidence.fit, evidence.sites.amount
    if len(fit.sites) == 1:  # as it is where whole sites were assigned
        return None
    if fit.model.pooling == "complete":
        text = "Complete pooling assumes that the sites are alike, so it cannot compare them."
        return Section(verdicts=[Verdict("caution", text)])
    if fit.model.pooling == "none" or fit.changed:
        return league_section(evidence.sites)
    new = fit.next_site()
    forecast = (
        f"At a new site like these, expect about {amount(new['effect'])} ({span(new, amount)}). "
        f"The chance that its effect is positive is {chance(new['prob_positive'])}."
    )
    return league_section(evidence.sites, [forecast])
