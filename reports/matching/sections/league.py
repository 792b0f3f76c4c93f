"""How the local areas differ, and how they rank."""

from dataclasses import replace

from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.blocks import Section
from riverside.reports.page.effect_sections import span
from riverside.reports.page.site_sections import league_section

CSV = ["league", "spread", "population_mean"]


def section(evidence: Evidence) -> Section | None:
    if (areas := evidence.areas) is None:
        return None
    mean, amount = areas.population_mean, areas.sites.amount
    text = (
        "The mean effect in the population of areas like these, each counting once, is "
        f"{amount(mean['effect'])} ({span(mean, amount)})."
    )
    section = league_section(areas.sites, more_text=text)
    table = mean.to_frame("population of areas").T.infer_objects().rename_axis("area")
    return replace(section, details={**section.details, "population_mean": table})
