"""Every method's estimate, and the finding of the one that leads."""

from collections.abc import Hashable
from functools import partial

import pandas as pd

from riverside.reports.matching.evidence import Evidence, ungrouped
from riverside.reports.matching.impacts import IMBALANCED
from riverside.reports.page.blocks import INTERVAL, Headings, Section, Table, Verdict
from riverside.reports.page.effect_sections import counted, effect_sentence
from riverside.reports.page.export import amount_format
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import Amount, quoted
from riverside.reports.plots.effects import draw_forest, rows_height

CSV = ["estimates"]
MOST_SENTENCES = 4


def section(evidence: Evidence) -> Section:
    table = ungrouped(evidence.estimates)
    headings: Headings = {**INTERVAL}
    caption = (
        "Imbalance is the largest gap left between the groups in any covariate, in standard "
        "deviations, before any regression."
    )
    if (table["overlap_allowance"] > 0).any():
        headings = {**headings, ("plain_lower", "plain_upper"): "Without the bound"}
        caption += " The interval includes a bound on the bias from people with no counterpart."
    headings = {**headings, "std_error": "Std. error"}
    if "cross_section_effect" in table:
        headings = {**headings, "cross_section_effect": "Without the baseline"}
    headings = {**headings, "n_treated": "Participants used", "worst_smd": "Imbalance"}
    notes: Headings = {"inference": "Standard error", "cautions": "Cautions"}
    drawn = table[table["problem"] == ""]
    return Section(
        "All methods",
        [
            f"Each method builds the comparison in its own way, and {quoted(evidence.lead)} leads. "
            f"These are {evidence.design} estimates{evidence.study.during}, from the whole sample "
            "at once. The methods share their data, so their agreement cannot rule out a bias that "
            "they share too.",
            Figure(
                "Each method's estimate, with its 95% interval.",
                drawn,
                partial(draw_forest, by_effect=drawn.index.nlevels == 1),  # groups stay together
                rows_height(len(drawn)),
            ),
            Table("estimates", caption, table, headings),
            Table("methods", "How each standard error was found.", drawn, notes),
            *_failures(evidence),
        ],
        finding=_finding(evidence) if evidence.asked.site is None else [],
        verdicts=[
            *_failure_verdicts(evidence),
            *evidence.lead_verdicts(lambda group: _agreement(evidence, group)),
        ],
    )


def _failures(evidence: Evidence) -> list[Table]:
    rows = {(group, evidence.lead): why for group, why in evidence.failed_groups.items()}
    rows |= {cell: why for cell, why in evidence.estimates["problem"].items() if why}
    if not rows:
        return []
    table = pd.Series(rows).to_frame("problem").rename_axis(["group", "estimator"])
    return [Table("failures", "These give no estimate.", ungrouped(table), {"problem": "Why"})]


def _failure_verdicts(evidence: Evidence) -> list[Verdict]:
    found = [
        Verdict(
            "caution",
            f"There is no estimate where {quoted(evidence.study.by)} is {quoted(group)}, and the "
            f"overall effect leaves those people out. {why}",
        )
        for group, why in evidence.failed_groups.items()
    ]
    wanted = evidence.first_choice
    if wanted != evidence.lead:
        why = next(iter(evidence.runs.values())).problems[wanted]
        text = f"{quoted(evidence.lead)} leads, since {quoted(wanted)} gives no estimate. {why}"
        found.append(Verdict("caution", text))
    return found


def _finding(evidence: Evidence) -> list[str]:
    study, rows, labels = evidence.study, evidence.headline, evidence.asked.labels
    finding, amount = [], labels.unit(study.outcome).amount(rows)
    if len(rows) > 1:
        some = evidence.small_groups or evidence.failed_groups
        shown = " in the groups that are shown" if some else ""
        whole, people = (
            evidence.brief.impacts.headline,
            f"for all {evidence.whom}{shown}{study.during}",
        )
        finding.append(effect_sentence(study.treatment, study.outcome, people, whole, labels))
    if len(rows) > MOST_SENTENCES:
        return [
            *finding,
            f"Across the {len(rows)} groups of {labels.name(study.by)}, the estimated effect runs "
            f"from {amount(rows['effect'].min())} to {amount(rows['effect'].max())}.",
        ]
    for group, row in rows.iterrows():
        where = "" if study.by is None else f" whose {labels.name(study.by)} is {quoted(group)}"
        people = f"for {labels.value(study.by, group) or evidence.whom + (where or study.during)}"
        finding.append(effect_sentence(study.treatment, study.outcome, people, row, labels))
        if row["overlap_allowance"] > 0:
            finding[-1] += (
                " Many have no counterpart, and without a bound for that the interval would be "
                f"{amount(row['plain_lower'])} to {amount(row['plain_upper'])}."
            )
    if len(rows) == 1:
        finding += _other_methods(evidence, rows.index[0], amount)
    return finding


def _other_methods(evidence: Evidence, group: Hashable, amount: Amount) -> list[str]:
    others, everyone = _balanced(evidence, group), len(evidence.matching_estimates)
    if everyone < 2:
        return []
    text = f"That is by the method {quoted(evidence.lead)}."
    if _sees_curve(evidence.headline.loc[group]):
        return [f"{text} {_curve_text(evidence.headline.loc[group], amount)}"]
    if len(others) > 1:
        least, most = (amount(end) for end in others["effect"].agg(["min", "max"]))
        unclear = int(((others["lower"] <= 0) & (others["upper"] >= 0)).sum())
        doubt = f", and by {unclear} of them it could be zero" if unclear else ""
        text += f" The {len(others)} methods that match or weight give {least} to {most}{doubt}."
    if unbalanced := everyone - len(others):
        text += (
            f" That leaves out {counted(unbalanced, 'method')} that failed to balance the groups."
        )
    return [text]


def _balanced(evidence: Evidence, group: Hashable) -> pd.DataFrame:
    table = evidence.matching_estimates
    return table[table.index.isin([group], level="group") & (table["worst_smd"] <= IMBALANCED)]


def _sees_curve(row: pd.Series) -> bool:
    return bool(abs(row["curve_correction"]) > row["std_error"])


def _curve_text(row: pd.Series, amount: Amount) -> str:
    return (
        "The outcome is not linear in the covariates. The methods that take it to be linear "
        f"share a bias, and give about {amount(row['effect'] - row['curve_correction'])}."
    )


def _agreement(evidence: Evidence, group: Hashable) -> list[Verdict]:
    table, lead = _balanced(evidence, group), evidence.headline.loc[group]
    if _sees_curve(lead):
        text = _curve_text(lead, amount_format(evidence.headline))
        return [Verdict("passed", f"{text} The leading method allows for it.")]
    for (_, name), row in table.iterrows():
        if _sees_curve(row) and not row["lower"] <= lead["effect"] <= row["upper"]:
            text = f"The leading method misses a curve in the outcome, which {quoted(name)} sees."
            return [Verdict("failed", text)]
    if len(table) < 2 or pd.isna(lead["lower"]):
        return []
    if apart := int((~table["effect"].between(lead["lower"], lead["upper"])).sum()):
        text = f"The leading method's interval misses {apart} of the {len(table)} methods."
        return [Verdict("caution", text)]
    return [Verdict("passed", "Every method that balances lies in the leading method's interval.")]
