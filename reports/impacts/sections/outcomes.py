"""The standard table: every outcome's effect, beside its control mean."""

from collections import defaultdict

from riverside.reports.impacts.brief import CLEAR, STANDARD, Brief, clear, usable
from riverside.reports.impacts.cells import FAILED, Cell
from riverside.reports.impacts.questions import WHOLE
from riverside.reports.page.blocks import Section, Verdict
from riverside.reports.page.effect_sections import p_text, verb
from riverside.reports.page.labels import listed

CSV = ["outcomes"]


def section(brief: Brief) -> Section:
    table = brief.rows(whole=["arm", "group", "period"])
    caption = (
        "The control mean is what people would have had without the program. The effect size is "
        "the effect in the control group's standard deviations."
    )
    headings = dict(STANDARD)
    if len(table) > 1:
        caption += f" The adjusted p allows for there being {len(table)} outcomes."
    else:
        del headings["p_adjusted"]
    return Section(
        "The impacts",
        [brief.table("outcomes", caption, table, headings)],
        finding=_finding(brief) if len(table) > 1 else [],
        verdicts=_problems(brief),
    )


def _finding(brief: Brief) -> list[str]:
    table, name = brief.rows(whole=["arm", "group", "period"]), brief.labels.name
    primary, others = table.iloc[0], usable(table[1:])
    found, sentences = clear(others), []
    if len(found):
        changes = listed(
            f"{verb(row['effect'])} {name(key[0])} by about {brief.size(key[0], row)}"
            for key, row in found.iterrows()
        )
        sentences.append(f"Among the other outcomes, the program {changes}.")
    if unclear := [name(key[0]) for key in others.index if key not in found.index]:
        sentences.append(f"There is no clear effect on {listed(unclear)}.")
    if sentences:
        sentences.append(f"That allows for testing {len(table)} outcomes.")
    if primary["reliable"] and primary["p_value"] < CLEAR <= primary["p_adjusted"]:
        sentences.append(
            f"Unless {name(brief.outcome)} was chosen beforehand, its effect could be chance "
            f"(adjusted {p_text(primary['p_adjusted'])})."
        )
    return [" ".join(sentences)] if sentences else []


def _problems(brief: Brief) -> list[Verdict]:
    """One caution for each cause that leaves some rows without an estimate, or in doubt."""
    causes = defaultdict(list)
    for cell, found in brief.impacts.cells.items():
        if found.problem not in ("", FAILED):
            causes[found.estimate is None, found.problem].append(cell)
    return [
        Verdict(
            "caution",
            f"{'No estimate' if none else 'Not reliable'} for {_which(brief, cells)}. {why}",
        )
        for (none, why), cells in causes.items()
    ]


def _which(brief: Brief, cells: list[Cell]) -> str:
    """The cells by the labels that tell them from the others."""
    every_outcome = len({cell.outcome for cell in cells}) == len(brief.impacts.outcomes)
    names, totals = [], {cell for cell in cells if cell.period == WHOLE}
    for cell in cells:
        words = [] if every_outcome else [brief.labels.name(cell.outcome)]
        words += [brief.arm(cell.arm)] if cell.arm != WHOLE else []
        words += [f"“{brief.heading('group', cell.group)}”"] if cell.group != WHOLE else []
        if cell.period != WHOLE and cell._replace(period=WHOLE) not in totals:
            words.append(f"{brief.period_noun} {cell.period}")
        names.append(" in ".join(words) or "the whole")
    return listed(dict.fromkeys(names))
