"""Whether the program pays."""

from dataclasses import replace

from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.blocks import Section
from riverside.reports.page.effect_sections import (
    value_section,
)

CSV = ["value", "area_value"]


def section(evidence: Evidence) -> Section | None:
    if (costs := evidence.asked.costs) is None:
        return None
    unit = evidence.asked.labels.unit(evidence.study.outcome)
    if evidence.areas is not None:
        value = value_section(costs, evidence.areas.sites.fit, unit, new=True)
        return _beside_path(value) if evidence.brief.values_path else value
    if evidence.brief.values_path:
        return None
    value = value_section(costs, evidence.headline, unit)
    return value if evidence.study.by is None else replace(value, finding=[])  # no one answer


def _beside_path(value: Section) -> Section:
    """The areas have no effects by quarter, so theirs is a second and rougher table."""
    rough = "This takes only each area's effect on the outcome, and so ignores any earlier losses."
    blocks = [rough, value.blocks[0], replace(value.tables[0], name="area_value")]
    return Section("Does it pay in each area?", blocks)
