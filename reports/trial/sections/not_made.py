"""What the sections before this one had to leave out, and why."""

from riverside.reports.page.blocks import Section
from riverside.reports.trial.evidence import Evidence


def section(evidence: Evidence) -> Section | None:
    gaps = [f"{part}: {reason}" for part, reason in evidence.gaps.items()]
    if evidence.fit.assigned_sites:
        gaps.append("Whole sites were assigned, so there are no degrees of pooling to compare.")
    if evidence.quick:
        gaps.append("This is a quick report, which fits no rival models.")
    return Section(settings={"Not made": "\n".join(gaps)}) if gaps else None
