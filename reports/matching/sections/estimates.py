"""Every method's estimate, and the finding of the one that leads."""

from collections.abc import Hashable

import pandas as pd

from riverside.reports.matching.evidence import Evidence, ungrouped
from riverside.reports.page.effect_sections import (
    effect_sentence,
    quoted,
)
from riverside.reports.page.export import amount_format
from riverside.reports.page.figures import Figure
from riverside.reports.page.impacts import WHOLE
from riverside.reports.page.report import INTERVAL, Headings, Section, Table, Verdict
from riverside.reports.plots.effects import plot_forest, rows_height

CSV = ["estimates"]
MOST_SENTENCES = 4


def section(evidence: Evidence) -> Section:
    table = ungrouped(evidence.estimates)
    headings: Headings = {**INTERVAL, "std_error": "Std. error"}
    if "cross_section_effect" in table:
        headings = {**headings, "cross_section_effect": "Without the baseline"}
    headings = {**headings, "n_treated": "Participants used", "worst_smd": "Imbalance"}
    notes: Headings = {"inference": "Standard error", "cautions": "Cautions"}
    return Section(
        "All methods",
        [
            f"Each method builds the comparison in its own way, and {quoted(evidence.lead)} leads. "
            f"These are {evidence.design} estimates{evidence.study.during}, from the whole sample "
            "at once. The methods share their data, so their agreement cannot rule out a bias that "
            "they share too.",
            Figure(
                "Each method's estimate, with its 95% interval.",
                table,
                plot_forest,
                rows_height(len(table)),
            ),
            Table(
                "estimates",
                "Imbalance is the largest gap left between the groups in any covariate, in "
                "standard deviations, before any regression.",
                table,
                headings,
            ),
            Table("methods", "How each standard error was found.", table, notes),
            *_quarters(evidence),
        ],
        finding=_finding(evidence) if evidence.site is None else [],
        verdicts=evidence.lead_verdicts(lambda group: _agreement(evidence, group)),
    )


def _quarters(evidence: Evidence) -> list[Table]:
    table = evidence.impacts[~evidence.impacts.index.isin([WHOLE], level="period")]
    caption = "The finding, quarter by quarter."
    return [Table("by_quarter", caption, ungrouped(table), INTERVAL)] if len(table) else []


def _finding(evidence: Evidence) -> list[str]:
    study, rows, amount = evidence.study, evidence.headline, amount_format(evidence.headline)
    finding = []
    if len(rows) > 1:
        shown = " in the groups that are shown" if evidence.small_groups else ""
        whole, people = evidence.impacts.iloc[0], f"for all {evidence.whom}{shown}{study.during}"
        finding.append(effect_sentence(study.treatment, study.outcome, people, whole, amount))
    if len(rows) > MOST_SENTENCES:
        return [
            *finding,
            f"Across the {len(rows)} groups of {quoted(study.by)}, the estimated effect runs "
            f"from {amount(rows['effect'].min())} to {amount(rows['effect'].max())}.",
        ]
    for group, row in rows.iterrows():
        where = "" if study.by is None else f" whose {quoted(study.by)} is {quoted(group)}"
        people = f"for {evidence.whom}{where or study.during}"
        finding.append(effect_sentence(study.treatment, study.outcome, people, row, amount))
    others = evidence.matching_estimates
    if len(rows) == 1 and len(others) > 1:
        least, most = (amount(end) for end in others["effect"].agg(["min", "max"]))
        unclear = int(((others["lower"] <= 0) & (others["upper"] >= 0)).sum())
        doubt = f", and by {unclear} of them it could be zero" if unclear else ""
        finding.append(
            f"That is by the method {quoted(evidence.lead)}. The {len(others)} methods that "
            f"match or weight give {least} to {most}{doubt}."
        )
    return finding


def _agreement(evidence: Evidence, group: Hashable) -> list[Verdict]:
    table, lead = evidence.matching_estimates, evidence.headline.loc[group]
    effects = table["effect"][table.index.get_level_values("group") == group]
    if len(effects) < 2 or pd.isna(lead["lower"]):
        return []
    if apart := int((~effects.between(lead["lower"], lead["upper"])).sum()):
        text = f"The leading method's interval misses {apart} of the {len(effects)} methods."
        return [Verdict("caution", text)]
    return [Verdict("passed", "Every method that matches lies in the leading method's interval.")]
