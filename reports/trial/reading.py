"""The columns that a trial's further questions name, checked and in the order of its rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverside.data.checks import as_numbers, counted_rows, require_complete
from riverside.data.labels import arm_of
from riverside.models.inputs.formula import columns_in
from riverside.reports.impacts.questions import (
    Division,
    People,
    Questions,
    divide,
    read_people,
    require_lasting,
)
from riverside.reports.trial.study import RandomizedStudy


@dataclass(frozen=True)
class Answers:
    outcomes: list[str]  # the primary one first
    values: list[np.ndarray]
    people: People
    period: Division | None
    took_part: np.ndarray | None


def read_answers(study: RandomizedStudy, asked: Questions) -> Answers:
    roles, trial = study.roles, study.trial
    asked.require_columns(study.table, roles.outcome, roles.treatment)
    if any(asked.baselines.values()):
        raise ValueError("In a trial, an outcome's baseline goes among the covariates.")
    if asked.took_part in columns_in(roles.right):
        raise ValueError(
            f"{asked.took_part!r} came after the lottery, so it cannot be a covariate."
        )
    if asked.period is not None and roles.person is None:
        raise ValueError("Periods need person=, to link each person's rows.")
    for outcome in asked.outcomes:
        study.check_outcome(outcome, asked.real)
    named = [*asked.by, *filter(None, [asked.arms, asked.period])]
    table = study.table[named].iloc[trial.position]
    people = read_people(table, trial.treated, trial.person, asked)
    for by in people.by if roles.person else ():
        require_lasting(by, trial.person, str(roles.person), trial.position)
    if people.arms is not None and roles.unit is not None:
        require_lasting(people.arms, trial.unit, roles.unit, trial.position)
    period = took_part = None
    if asked.period is not None:
        require_complete(table[[asked.period]])
        period = divide(table[asked.period], asked.real)
    if asked.took_part is not None:
        took_part = _yes_or_no(study.table[asked.took_part])[trial.position]
    values = [as_numbers(study.table[outcome])[trial.position] for outcome in asked.outcomes]
    return Answers([roles.outcome, *asked.outcomes], [trial.y, *values], people, period, took_part)


def _yes_or_no(column: pd.Series) -> np.ndarray:
    require_complete(column.to_frame())
    codes, labels = pd.factorize(column)
    values = np.array([arm_of(label) for label in labels], dtype=float)[codes]
    if np.isnan(values).any():
        raise ValueError(
            f"Column {column.name!r} must say who took part, as 1/0 or yes/no, but does not in "
            f"{counted_rows(np.isnan(values))}."
        )
    return values
