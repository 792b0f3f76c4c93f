"""Whether the groups overlap, and are alike once matched."""

from collections.abc import Hashable

from riverside.reports.matching.evidence import MOST_PANELS, Evidence, ungrouped
from riverside.reports.page.effect_sections import (
    quoted,
)
from riverside.reports.page.figures import Figure
from riverside.reports.page.report import Block, Headings, Section, Table, Verdict
from riverside.reports.plots.matching import draw_balance, draw_overlap, overlap_bars

CSV = ["balance"]
BALANCED, IMBALANCED = 0.1, 0.25  # standardised differences


def section(evidence: Evidence) -> Section:
    leads = dict(list(evidence.leads.items())[:MOST_PANELS])
    by_group = evidence.balance.xs(evidence.lead, level="estimator")
    table, where = ungrouped(by_group), {"estimator": evidence.lead}
    blocks: list[Block] = [
        "A fair comparison needs people on both sides who were about as likely to take part "
        "(overlap), and groups that are alike once matched (balance)."
    ]
    first = next(iter(evidence.matched.values()))
    by_balance = evidence.estimates["worst_smd"].sort_values().index.unique("estimator")
    scored = [name for name in (evidence.lead, *by_balance) if hasattr(first[name], "propensity")]
    if scored:
        fits = {group: evidence.matched[group][scored[0]] for group in leads}
        people = {group: evidence.people[evidence.study.rows[group]] for group in leads}
        bars = overlap_bars(fits, people=people, min_cell=evidence.min_cell)
        caption = (
            "The estimated chance of taking part. The outline is the comparison group as "
            f"{quoted(scored[0])} weights it, and should mirror the participants. Bars of only a "
            "few people are merged with their neighbours."
        )
        blocks.append(Figure(caption, bars, draw_overlap, 3.2, len(fits)))
    headings: Headings = {
        "treated_before": "Participants",
        "control_before": "Comparison, before",
        "control_after": "Comparison, after",
        "smd_before": "Gap before",
        "smd_after": "Gap after",
        "variance_ratio_after": "Variance ratio",
    }
    terms = min(len(table.index.unique("term")), 30)
    blocks += [
        Figure(
            f"Gaps between the groups, before and after {quoted(evidence.lead)}. The band is a "
            "tenth of a standard deviation.",
            by_group.loc[list(leads)],
            draw_balance,
            1.4 + 0.19 * terms,
            len(leads),
            where,
        ),
        Table(
            "lead_balance", "Means, and their gaps in standard deviations.", table, headings, where
        ),
    ]
    return Section(
        "Overlap and balance",
        blocks,
        verdicts=evidence.lead_verdicts(lambda group: _balance(evidence, group)),
        details={"balance": ungrouped(evidence.balance)},
    )


def _balance(evidence: Evidence, group: Hashable) -> list[Verdict]:
    match = evidence.leads[group]
    summary = match.summary()
    gap = abs(summary.worst_difference)
    cell = {"group": group, "estimator": evidence.lead, "term": summary.worst_term}
    withheld = evidence.disclosure.withholds("smd_after", **cell)
    term = "a term that is withheld" if withheld else quoted(summary.worst_term)
    text = f"The groups compared differ by at most {gap:.2f} standard deviations, in {term}."
    if gap <= BALANCED:
        return [Verdict("passed", text)]
    if match.adjust or hasattr(match, "outcome_model"):
        text += " The estimate relies on a regression to close that gap."
        return [Verdict("caution", text)]
    return [Verdict("caution" if gap <= IMBALANCED else "failed", f"{text} That may bias it.")]
