"""Who was lost from each arm, and the bounds that this puts on the effect."""

import pandas as pd

from riverside.models.design.attrition import BEYOND_CHANCE, Attrition
from riverside.reports.page.blocks import Block, Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import counted, p_text
from riverside.reports.trial.basics import Basics
from riverside.reports.trial.small_cells import BOUNDS

CSV = ["attrition", "bounds"]
SUSPECT = 0.05  # the p-value under which a difference in loss is a caution
HEAVY = 0.2  # a share lost that is a caution even if the arms lose alike
UNSEEN = "People who were randomized but are absent from the file cannot be seen here."
HEADINGS = {
    "rows": "Rows",
    "no_outcome": "No outcome",
    "dropped": "Dropped for other columns",
    "analysed": "Analysed",
    "people": "People",
    "people_lost": "People with no row left",
    "share_lost": "Lost",
}


def section(evidence: Basics) -> Section:
    counts, found = evidence.losses, evidence.attrition
    if found is not None:
        counts = counts.assign(share_lost=pd.Series(found.rates, ["control", "treated"]))
    headings: Headings = {name: text for name, text in HEADINGS.items() if name in counts}
    caption = "Rows by arm."
    if found is not None:
        caption += " The share lost is weighted by the design, and counts each person once."
    table = Table("attrition", caption, counts, headings)
    if evidence.study.analysed.all():
        return Section("Attrition", [f"No row lacked an outcome. {UNSEEN}", table])
    if found is None:
        text = f"Rows were lost, and that could not be tested. {evidence.gaps['Attrition']}"
        return Section("Attrition", [UNSEEN, table], verdicts=[Verdict("caution", text)])
    trimmed = "a few" if evidence.bounds_withheld else f"{found.bounds.trimmed:.1%}"
    lower, upper = 100 * found.difference.interval()
    gap = (
        f"The treated arm's loss less the control arm's is {100 * found.difference.effect:z.1f} "
        f"percentage points (95% interval {lower:z.1f} to {upper:z.1f}; {p_text(found.p_value)})."
    )
    if evidence.bounds_withheld:
        gap = f"The arms' losses differ by only a few people ({p_text(found.p_value)})."
    blocks: list[Block] = [
        f"{gap} "
        f"The check fails if p is under {BEYOND_CHANCE} and the bounds below are further apart "
        f"than both the estimate's standard error and a tenth of the estimate. {UNSEEN}",
        table,
        f"Lee's bounds trim {trimmed} of the arm that lost fewer, first its "
        "highest outcomes and then its lowest. They hold the effect on people who would be seen in "
        "either arm, if the program moves loss in one direction only. Unlike the estimate, they "
        "are not adjusted for covariates.",
        _bounds(evidence, found),
    ]
    return Section(
        "Attrition", blocks, verdicts=_verdicts(found, evidence.loss_in_words, evidence.undermined)
    )


def _bounds(evidence: Basics, found: Attrition) -> Table:
    estimate, bounds = evidence.estimate, found.bounds
    rows = {
        "Estimate, from those seen": [estimate["effect"]] * 2 + [*estimate[["lower", "upper"]]],
        BOUNDS: [bounds.least.effect, bounds.most.effect, *bounds.interval()],
    }
    table = pd.DataFrame(rows, ["least", "most", "lower", "upper"]).T.rename_axis("method")
    headings: Headings = {"least": "Least", "most": "Most", ("lower", "upper"): "95% interval"}
    return Table("bounds", "The interval of the bounds is Imbens and Manski's.", table, headings)


def _verdicts(found: Attrition, loss: str, undermined: bool) -> list[Verdict]:
    text = f"The {loss} ({p_text(found.p_value)})."
    if undermined:
        verdict = Verdict("failed", f"{text} Those who are left may not be alike: use the bounds.")
    elif found.p_value < SUSPECT:
        verdict = Verdict("caution", f"{text} That may be more than chance, so mind the bounds.")
    elif found.rates.max() > HEAVY:
        verdict = Verdict("caution", f"{text} So much loss can bias an estimate even when equal.")
    else:
        verdict = Verdict("passed", f"{text} The difference is within chance.")
    if not found.unplaced:
        return [verdict]
    unplaced = (
        f"The test of attrition and the bounds leave out {counted(found.unplaced, 'row')} with no "
        "arm, site or block."
    )
    return [verdict, Verdict("caution", unplaced)]
