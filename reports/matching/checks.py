"""The verdicts that open a matching report."""

from collections.abc import Hashable

import pandas as pd

from riverside.estimators import Estimator
from riverside.reports.matching.evidence import Evidence
from riverside.reports.page.effect_sections import counted, quoted
from riverside.reports.page.report import Verdict
from riverside.reports.papers.study_tables import read_tests

BALANCED, IMBALANCED = 0.1, 0.25  # standardised differences


def verdicts(evidence: Evidence) -> list[Verdict]:
    """The checks of the leading estimator, in each group."""
    everything = []
    for group, match in evidence.leads.items():
        lead = evidence.headline.loc[group]
        found = [_balance(match), _overlap(lead), *_agreement(evidence, group)]
        found += _placebos(evidence, group, evidence.lead)
        label = f"{group}: " * (len(evidence.leads) > 1)
        everything += [Verdict(verdict.status, label + verdict.text) for verdict in found]
    return everything + _untested(evidence)


def area_verdicts(
    evidence: Evidence, own: pd.DataFrame, average: pd.Series, tested_as: str
) -> list[Verdict]:
    """The checks of matching within areas."""
    found = [Verdict("passed", "Every area has a usable comparison group.")]
    if lacking := int(own["effect"].isna().sum()):
        text = f"No usable comparison in {counted(lacking, 'area')}, predicted from the others."
        found = [Verdict("caution", text)]
    if dropped := int(own["n_dropped"].sum()):
        found.append(Verdict("caution", f"{dropped:,} people have no match within their area."))
    if stretched := int((own["overlap_allowance"] > 0).sum()):
        text = f"Overlap is poor in {counted(stretched, 'area')}, whose intervals are widened."
        found.append(Verdict("caution", text))
    if average["lower"] <= evidence.headline["effect"].item() <= average["upper"]:
        found.append(Verdict("passed", "Matching across areas gives much the same answer."))
    else:
        found.append(Verdict("caution", "Matching across areas gives a different answer."))
    return found + _placebos(evidence, "all", tested_as) + _untested(evidence)


def _balance(match: Estimator) -> Verdict:
    summary = match.summary()
    gap = abs(summary.worst_difference)
    text = (
        f"The groups compared differ by at most {gap:.2f} standard deviations, in "
        f"{quoted(summary.worst_term)}."
    )
    if gap <= BALANCED:
        return Verdict("passed", text)
    if match.adjust or hasattr(match, "outcome_model"):
        return Verdict("caution", f"{text} The estimate relies on a regression to close that gap.")
    return Verdict("caution" if gap <= IMBALANCED else "failed", f"{text} That may bias it.")


def _overlap(lead: pd.Series) -> Verdict:
    if text := lead["cautions"]:
        return Verdict("caution", f"{text[0].upper()}{text[1:]}.")
    return Verdict("passed", "Nobody is left out for want of a comparison.")


def _agreement(evidence: Evidence, group: Hashable) -> list[Verdict]:
    table, lead = evidence.matching_estimates, evidence.headline.loc[group]
    effects = table["effect"][table.index.get_level_values("group") == group]
    if len(effects) < 2 or pd.isna(lead["lower"]):
        return []
    if apart := int((~effects.between(lead["lower"], lead["upper"])).sum()):
        text = f"The leading method's interval misses {apart} of the {len(effects)} methods."
        return [Verdict("caution", text)]
    return [Verdict("passed", "Every method that matches lies in the leading method's interval.")]


def _placebos(evidence: Evidence, group: Hashable, name: str) -> list[Verdict]:
    """A design that the tests reject at 5% is a caution, and at 1% a failure."""
    if evidence.tests is None:
        return []
    usual, strict = (read_tests(evidence.tests, a).loc[group, name] for a in (0.05, 0.01))
    reading = f"Specification tests: {usual['reading'][0].lower()}{usual['reading'][1:]}"
    if usual["supports"] in ("both", evidence.design):
        return [Verdict("passed", reading)]
    if usual["supports"].endswith("untested"):
        return [Verdict("caution", f"{reading} The estimate assumes that this gap would persist.")]
    rejected = strict["supports"] not in ("both", evidence.design)
    text = f"{reading} That speaks against the {evidence.design} estimate."
    return [Verdict("failed" if rejected else "caution", text)]


def _untested(evidence: Evidence) -> list[Verdict]:
    text = f"Nothing tests whether the groups would have fared alike. {evidence.untested}"
    return [Verdict("caution", text)] * (evidence.tests is None)
