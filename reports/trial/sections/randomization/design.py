"""The design that was stated: what was assigned, within what, and with which weights."""

import numpy as np

from riverside.models.inputs.trial import Trial, run_starts
from riverside.reports.page.blocks import Section, Verdict
from riverside.reports.page.effect_sections import counted, people_count
from riverside.reports.page.labels import quoted
from riverside.reports.trial.basics import Basics

FEW_DEGREES = 10  # of freedom, under which a standard error is itself unsure


def section(evidence: Basics) -> Section:
    roles, trial = evidence.study.roles, evidence.trial
    arms = np.bincount(trial.treated[run_starts(trial.unit)])
    split = f"{arms[1]:,} treated and {arms[0]:,} control"
    people = people_count(trial.size.sum())
    if roles.cluster is None:
        text = [f"The analysis has {people}, taken to have been assigned one by one: {split}."]
    else:
        text = [
            f"The analysis has {people} in {counted(int(arms.sum()), 'cluster')} of "
            f"{quoted(roles.cluster)}, which were assigned whole: {split}. Every interval allows "
            "for them."
        ]
    if trial.assigned_sites:
        text.append(
            f"Each of the {trial.assigned_sites:,} sites lies wholly in one arm, so no site has an "
            "effect of its own, and only the average is reported."
        )
    if roles.blocks is not None:
        text.append(
            f"The arms are compared within {counted(len(np.unique(trial.lottery)), 'block')} of "
            f"{quoted(roles.blocks)}."
        )
    elif roles.site is not None and not trial.assigned_sites:
        text.append("The arms are compared within each site.")
    if roles.person is not None:
        text.append(f"{quoted(roles.person)} links each person's rows, {len(trial.y):,} in all.")
    if roles.weights is not None:
        weight = np.bincount(trial.person, trial.weight * trial.fraction)
        text.append(
            f"People are weighted by {quoted(roles.weights)}. The {len(weight):,} of them are as "
            f"precise as {weight.sum() ** 2 / (weight @ weight):,.0f} of equal weight."
        )
    if evidence.study.independent:
        text.append("No other grouping was looked for, as the rows were said to be independent.")
    verdicts = [*_one_arm(trial, roles.blocks is not None), *_few_units(evidence)]
    return Section("The design", [" ".join(text)], verdicts=verdicts)


def _one_arm(trial: Trial, blocked: bool) -> list[Verdict]:
    alone = ~trial.compared
    if not alone.any():
        return []
    places = counted(len(np.unique(trial.lottery[alone])), "block" if blocked else "site")
    people = people_count(len(np.unique(trial.person[alone])))
    text = f"Only one arm is present in {places}, with {people}. They do not inform the effect."
    return [Verdict("caution", text)]


def _few_units(evidence: Basics) -> list[Verdict]:
    if (freedom := evidence.study.experiment.freedom) >= FEW_DEGREES:
        return []
    units = "people" if evidence.study.roles.cluster is None else "clusters"
    text = (
        f"Few {units} carry the estimate: its standard error has about {freedom:.0f} degrees of "
        "freedom. The interval is widened for that, but is itself unsure."
    )
    return [Verdict("caution", text)]
