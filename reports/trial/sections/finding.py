"""The sentences that open a trial's report."""

import pandas as pd

from riverside.reports.page.blocks import Section
from riverside.reports.page.effect_sections import effect_sentence, people_count, span
from riverside.reports.trial.basics import Basics


def section(evidence: Basics) -> Section:
    data = f"{len(evidence.trial.y):,} rows, {people_count(evidence.trial.size.sum())}"
    return Section(finding=_finding(evidence), settings={"Data": data})


def _finding(evidence: Basics) -> list[str]:
    """The estimate and then any bounds, or the bounds first if attrition undermines it."""
    roles, estimate, attrition = evidence.study.roles, evidence.estimate, evidence.attrition
    labels, amount, whom = evidence.labels, evidence.unit.amount(estimate), f"for {evidence.whom}"
    sentence = effect_sentence(roles.treatment, roles.outcome, whom, estimate, labels)
    if not evidence.model_passed:
        sentence += " That is by the experiment alone, because the model failed a check."
    if attrition is None or evidence.bounds_withheld:
        return [sentence]
    bounds = attrition.bounds
    ends = pd.Series(bounds.interval(), ["lower", "upper"])
    between = (
        f"between {amount(bounds.least.effect)} and {amount(bounds.most.effect)}"
        f"{evidence.unit.after} (Lee bounds; {span(ends, amount)})"
    )
    if not evidence.undermined:
        return [f"{sentence} Allowing for the rows that were lost, it lies {between}."]
    zero = ", and it could be zero" if ends["lower"] <= 0 <= ends["upper"] else ""
    return [
        f"The effect of {labels.program(roles.treatment)} on {labels.name(roles.outcome)} can "
        f"only be placed {between}{zero}.",
        f"That is because the {evidence.loss_in_words}. "
        f"Comparing the {people_count(evidence.people)} who are left "
        f"gives {amount(estimate['effect'])}, which may reflect who was lost.",
    ]
