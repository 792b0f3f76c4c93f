"""The design that was stated: what was assigned, within what, and with which weights."""

import numpy as np

from riverside.models.inputs.trial import Trial, run_starts
from riverside.reports.page.effect_sections import counted, people_count, quoted
from riverside.reports.page.report import Section, Verdict
from riverside.reports.trial.evidence import Evidence

FEW_DEGREES = 10  # of freedom, under which a standard error is itself unsure


def section(evidence: Evidence) -> Section:
    model, trial = evidence.fit.model, evidence.trial
    arms = np.bincount(trial.treated[run_starts(trial.unit)])
    split = f"{arms[1]:,} treated and {arms[0]:,} control"
    people = people_count(trial.size.sum())
    if model.cluster is None:
        text = [f"The analysis has {people}, taken to have been assigned one by one: {split}."]
    else:
        text = [
            f"The analysis has {people} in {counted(int(arms.sum()), 'cluster')} of "
            f"{quoted(model.cluster)}, which were assigned whole: {split}. Every interval allows "
            "for them."
        ]
    if trial.assigned_sites:
        text.append(
            f"Each of the {trial.assigned_sites:,} sites lies wholly in one arm, so no site has an "
            "effect of its own, and only the average is reported."
        )
    if model.blocks is not None:
        text.append(
            f"The arms are compared within {counted(len(np.unique(trial.lottery)), 'block')} of "
            f"{quoted(model.blocks)}."
        )
    elif not trial.assigned_sites:
        text.append("The arms are compared within each site.")
    if model.person is not None:
        text.append(f"{quoted(model.person)} links each person's rows, {len(trial.y):,} in all.")
    if model.weights is not None:
        weight = np.bincount(trial.person, trial.weight * trial.fraction)
        text.append(
            f"People are weighted by {quoted(model.weights)}. The {len(weight):,} of them are as "
            f"precise as {weight.sum() ** 2 / (weight @ weight):,.0f} of equal weight."
        )
    if model.independent:
        text.append("No other grouping was looked for, as the rows were said to be independent.")
    verdicts = [*_one_arm(trial, model.blocks is not None), *_few_units(evidence)]
    return Section("The design", [" ".join(text)], verdicts=verdicts)


def _one_arm(trial: Trial, blocked: bool) -> list[Verdict]:
    alone = ~trial.compared
    if not alone.any():
        return []
    places = counted(len(np.unique(trial.lottery[alone])), "block" if blocked else "site")
    people = people_count(len(np.unique(trial.person[alone])))
    text = f"Only one arm is present in {places}, with {people}. They do not inform the effect."
    return [Verdict("caution", text)]


def _few_units(evidence: Evidence) -> list[Verdict]:
    if (freedom := evidence.fit.experiment.freedom) >= FEW_DEGREES:
        return []
    units = "people" if evidence.fit.model.cluster is None else "clusters"
    text = (
        f"Few {units} carry the estimate: its standard error has about {freedom:.0f} degrees of "
        "freedom. The interval is widened for that, but is itself unsure."
    )
    return [Verdict("caution", text)]
