"""Which of a trial's impacts the loss of rows puts in doubt."""

from collections.abc import Callable, Hashable

import numpy as np

from riverside.data.checks import as_treatment, require_columns
from riverside.models.design.attrition import BEYOND_CHANCE, measure_attrition
from riverside.models.design.balance import randomization_test
from riverside.models.design.experiment import Average
from riverside.models.inputs.trial import Trial, run_starts
from riverside.reports.impacts.cells import FAILED, Cell
from riverside.reports.impacts.questions import WHOLE
from riverside.reports.impacts.results import Impacts
from riverside.reports.trial.reading import Answers
from riverside.reports.trial.study import RandomizedStudy

_LOST = "The arms lost different shares of their rows, by enough to matter there."
_ABSENT = "The arms differ in the share of people who have a row there."


def doubts_from_loss(
    study: RandomizedStudy, answers: Answers, impacts: Impacts
) -> Callable[[Cell], str]:
    """Each outcome and arm has the headline's test of attrition, and each period a like one."""
    undermined = set() if study.analysed.all() else _undermined(study, answers, impacts)
    uneven = _uneven_periods(study.trial, answers)

    def doubt(cell: Cell) -> str:
        if Cell(study.roles.outcome) in undermined:
            return FAILED
        if Cell(cell.outcome, cell.arm) in undermined:
            return _LOST
        return _ABSENT * ((cell.arm, cell.period) in uneven)

    return doubt


def _undermined(study: RandomizedStudy, answers: Answers, impacts: Impacts) -> set[Cell]:
    table, arms, found = study.randomized, answers.people.arms, set()
    require_columns(table, [*answers.outcomes, *([arms.column] if arms else [])])
    known = table[study.roles.treatment].notna().to_numpy()
    control = np.zeros(len(table), dtype=bool)
    control[known] = ~as_treatment(table[study.roles.treatment][known])
    for arm in (WHOLE, *answers.people.arm_names):
        rows = known if arms is None or arm == WHOLE else control | table[arms.column].isin([arm])
        for outcome in answers.outcomes:
            if (estimate := impacts.cells[Cell(outcome, arm)].estimate) is None:
                break
            try:
                loss = measure_attrition(
                    table[rows], study.analysed[rows], study.roles_for(outcome)
                )
            except ValueError:  # the report says that the loss could not be tested
                break
            if loss.p_value >= BEYOND_CHANCE:  # which is the same for every outcome
                break
            if loss.undermines(Average(estimate.effect, estimate.std_error, estimate.freedom)):
                found.add(Cell(outcome, arm))
    return found


def _uneven_periods(trial: Trial, answers: Answers) -> set[tuple[Hashable, Hashable]]:
    """The arms and periods in which having a row goes with the lottery."""
    people, period, found = answers.people, answers.period, set[tuple[Hashable, Hashable]]()
    if period is None:
        return found
    present = np.zeros((trial.person[-1] + 1, len(period.labels)))
    present[trial.person, period.code] = 1
    first = np.isin(np.arange(len(trial.y)), run_starts(trial.person))
    for arm in () if present.all() else (WHOLE, *people.arm_names):
        rows = first & (people.in_arm(arm) | ~trial.treated)
        own = trial.take(rows)
        if own.compared.any():
            seen = present[trial.person[rows]][own.compared]
            p_values = randomization_test(own.take(own.compared), seen)[0] * len(period.labels)
            found |= {(arm, period.labels[j]) for j in np.flatnonzero(p_values < BEYOND_CHANCE)}
    return found
