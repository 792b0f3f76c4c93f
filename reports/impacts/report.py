"""A whole report: the sections of its kind of study, with those that all kinds share."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from riverside.reports.impacts.brief import Brief
from riverside.reports.impacts.cells import FAILED, Cell
from riverside.reports.impacts.results import COLUMNS
from riverside.reports.impacts.sections.periods import clear_periods
from riverside.reports.page.blocks import Section
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import verb
from riverside.reports.page.labels import capital
from riverside.reports.page.report import Outline, Report, assemble

OUTLINE = Outline(
    "riverside.reports.impacts.sections",
    ["outcomes", "periods", "subgroups", "arms", "compliers", "value", "filled", "methods"],
)


def impact_report(
    outline: Outline,
    evidence: object,
    disclosure: Disclosure,
    brief: Brief,
    notes: Mapping[str, str],
    strata: str | None = None,
) -> Report:
    """The first sentences of the ``outline`` open it, and the shared sections come next.

    A matching study's failed check spoils every row, unless it is about one of the groups of the
    column ``strata``. A trial's impacts rest on no model, and already heed its design's checks.
    """
    disclosure = replace(disclosure, rules=[*disclosure.rules, *brief.rules])
    own = outline.sections(evidence, disclosure)
    failed = {check.group for part in own for check in part.verdicts if check.status == "failed"}
    if failed and not brief.randomized:
        groups: dict[Hashable, Hashable] = {
            group: label for group, (by, label) in brief.impacts.groups.items() if by == strata
        }

        def doubt(cell: Cell) -> str:
            spared = cell.group in groups and failed.isdisjoint({None, groups[cell.group]})
            return "" if spared else FAILED

        brief = replace(brief, impacts=brief.impacts.doubting(doubt))
    first = next(number for number, part in enumerate(own) if part.finding)
    opening, own[first] = Section(finding=own[first].finding), replace(own[first], finding=[])
    parts = [opening, *OUTLINE.sections(brief, disclosure), *own]
    csv, claim = ["impacts", *OUTLINE.csv, *outline.csv], _claim(brief)
    report = assemble(brief.labels.title or claim, parts, disclosure, notes, csv)
    table = disclosure.screen(brief.impacts.table[COLUMNS]).astype({"people": "Int64"})
    return replace(
        report,
        details={"impacts": table.reset_index()} | report.details,
        claim=claim if brief.labels.title else "",
        design="A randomized trial" if brief.randomized else "A matched comparison, not a trial",
    )


def _claim(brief: Brief) -> str:
    """The finding in one line, which says no more than the checks and the intervals allow."""
    program = brief.labels.program(brief.treatment, column=False)
    outcome, row = brief.labels.name(brief.outcome), brief.impacts.headline
    if not brief.impacts.cells[Cell(brief.outcome)].reliable:
        return f"The effect of {program} on {outcome}{brief.during} is in doubt"
    if row["lower"] > 0 or row["upper"] < 0:
        size = brief.size(brief.outcome, row)
        return f"{capital(program)} {verb(row['effect'])} {outcome} by {size}{brief.during}"
    if len(runs := clear_periods(brief, brief.outcome)) == 2 and runs[0].sign != runs[1].sign:
        first, later = (verb(run.sign) for run in runs)
        return f"{capital(program)} first {first} and later {later} {outcome}"
    if row.isna()["lower"]:
        return f"The effect of {program} on {outcome}{brief.during}"
    return f"No clear effect of {program} on {outcome}{brief.during or ' overall' * bool(runs)}"
