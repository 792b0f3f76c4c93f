"""Whether the groups overlap, and are alike once matched."""

from collections.abc import Hashable

import pandas as pd

from riverside import estimators as rs
from riverside.reports.matching.evidence import MOST_PANELS, Evidence, ungrouped
from riverside.reports.matching.impacts import IMBALANCED
from riverside.reports.page.blocks import Block, Headings, Section, Table, Verdict
from riverside.reports.page.figures import Figure
from riverside.reports.page.labels import quoted
from riverside.reports.plots.matching import draw_balance, draw_overlap, overlap_bars

CSV = ["balance", "unmatched"]
BALANCED = 0.1  # the standardised difference up to which a match passes
EQUIVALENT = 0.05  # with IMBALANCED, the What Works Clearinghouse's marks
_HEADINGS: Headings = {
    "treated_before": "Participants",
    "control_before": "Comparison, before",
    "control_after": "Comparison, after",
    "smd_before": "Gap before",
    "smd_after": "Gap after",
    "variance_ratio_after": "Variance ratio",
    "mark": "Mark",
}


def section(evidence: Evidence) -> Section:
    name, drawn = evidence.behind_finding, list(evidence.runs)[:MOST_PANELS]
    by_group, where = _marked(evidence.balance.xs(name, level="estimator")), {"estimator": name}
    others = _unmatched(evidence)
    blocks: list[Block] = [
        "A fair comparison needs people on both sides who were about as likely to take part "
        "(overlap), and groups that are alike once matched (balance).",
        *_overlap(evidence, drawn),
        Figure(
            f"Gaps between the groups, before and after {quoted(name)}. The band is "
            f"{EQUIVALENT} standard deviations, and the dotted lines are at {IMBALANCED}.",
            by_group.loc[drawn],
            draw_balance,
            1.4 + 0.19 * min(len(by_group.index.unique("term")), 30),
            len(drawn),
            where,
        ),
        Table(
            "lead_balance",
            "Means, and their gaps in standard deviations.",
            ungrouped(by_group),
            _HEADINGS,
            where,
        ),
    ]
    if others is not None:
        blocks += [
            "What was not matched on is the harder test. Reviewers commonly take a gap of up to "
            f"{EQUIVALENT} standard deviations as none, ask for an adjustment up to {IMBALANCED}, "
            "and reject the comparison beyond that.",
            Table("unmatched", "What was not matched on.", ungrouped(others), _HEADINGS, where),
        ]

    def verdicts(group: Hashable) -> list[Verdict]:
        found = [_balance(evidence, group, by_group.loc[group])]
        return found if others is None else [*found, _review(evidence, group, others.loc[group])]

    return Section(
        "Overlap and balance",
        blocks,
        verdicts=evidence.by_group(verdicts),
        details={"balance": ungrouped(evidence.balance)},
    )


def _overlap(evidence: Evidence, groups: list[Hashable]) -> list[Figure]:
    """The scores are the lead's, or else the first that every group has."""
    for name in (evidence.lead, *evidence.asked.estimators):
        fits = {group: evidence.matched[group].get(name) for group in groups}
        if all(hasattr(fit, "propensity") for fit in fits.values()):
            break
    else:
        return []
    bars = overlap_bars(
        fits,
        people={group: evidence.people[evidence.study.rows[group]] for group in groups},
        min_cell=evidence.asked.min_cell,
        weights={group: evidence.finding_weights(group) for group in groups},
    )
    caption = (
        "The estimated chance of taking part. The outline is the comparison group as "
        f"{quoted(evidence.behind_finding)} weights it, and should mirror the participants. Bars "
        "of only a few people are merged with their neighbours."
    )
    return [Figure(caption, bars, draw_overlap, 3.2, len(fits))]


def _unmatched(evidence: Evidence) -> pd.DataFrame | None:
    study = evidence.study
    if study.unmatched.empty:
        return None
    tables = {
        group: evidence.finding_balance(group, study.unmatched.iloc[rows])
        for group, rows in study.rows.items()
    }
    return _marked(pd.concat(tables, names=["group"]))


def _marked(balance: pd.DataFrame) -> pd.DataFrame:
    marks = [f"<{EQUIVALENT}", f"<{IMBALANCED}", f">{IMBALANCED}"]
    gaps = balance["smd_after"].abs()
    return balance.assign(mark=[marks[(g > EQUIVALENT) + (g > IMBALANCED)] for g in gaps.tolist()])


def _worst(evidence: Evidence, group: Hashable, balance: pd.DataFrame) -> tuple[float, str]:
    """The largest gap, and the same in words."""
    gaps = balance["smd_after"].abs()
    if gaps.max() < 0.005:
        return gaps.max(), "under 0.01 standard deviations"
    cell = {"group": group, "estimator": evidence.behind_finding, "term": gaps.idxmax()}
    if evidence.disclosure.withholds("smd_after", **cell):
        bound = next((mark for mark in (BALANCED, IMBALANCED) if gaps.max() <= mark), None)
        size = f"over {IMBALANCED}" if bound is None else f"at most {bound}"
        return gaps.max(), f"{size} standard deviations, in a term that is withheld"
    return gaps.max(), f"at most {gaps.max():.2f} standard deviations, in {quoted(gaps.idxmax())}"


def _balance(evidence: Evidence, group: Hashable, balance: pd.DataFrame) -> Verdict:
    (gap, size), match = _worst(evidence, group, balance), evidence.leads[group]
    text = f"The groups compared differ by {size}."
    if gap <= BALANCED:
        return Verdict("passed", text)
    if gap > IMBALANCED and isinstance(match, rs.AugmentedBalancing | rs.EntropyBalancing):
        return Verdict("failed", f"{text} No weighting of these people can make them alike.")
    if match.procedure_.slopes or hasattr(match, "outcome_model"):
        return Verdict("caution", f"{text} The estimate relies on a regression to close that gap.")
    return Verdict("caution" if gap <= IMBALANCED else "failed", f"{text} That may bias it.")


def _review(evidence: Evidence, group: Hashable, balance: pd.DataFrame) -> Verdict:
    gap, size = _worst(evidence, group, balance)
    text = f"In what was not matched on, they differ by {size}."
    if gap <= IMBALANCED:
        return Verdict("passed", text)
    return Verdict("caution", f"{text} A reviewer would not take them to be alike.")
