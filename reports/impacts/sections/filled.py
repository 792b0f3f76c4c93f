"""Who lacked a covariate, and was kept all the same."""

from riverside.reports.impacts.brief import Brief
from riverside.reports.page.blocks import Section, Verdict
from riverside.reports.page.labels import listed


def section(brief: Brief) -> Section | None:
    if (lacking := brief.lacking) is None:
        return None
    counts = listed(f"{n:,} for {brief.labels.name(name)}" for name, n in lacking.sum().items())
    text = (
        f"Of {len(lacking):,} rows, {lacking.any(axis=1).sum():,} lacked a covariate ({counts}). "
        "They are kept, with a typical value and an indicator of the gap."
    )
    if brief.randomized:
        return Section(finding=[text])
    doubt = (
        "The match can balance who lacks a covariate, but not the values that are missing. If "
        "those differ between the groups, some bias remains."
    )
    return Section(finding=[text], verdicts=[Verdict("caution", doubt)])
