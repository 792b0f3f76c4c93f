"""Stopping a trial whose rows were assigned in groups that the model was not told of."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverside.data.grouping import refuse_unstated_groups
from riverside.models.design.experiment import adjusted_outcomes
from riverside.models.inputs.roles import Roles
from riverside.models.inputs.trial import Trial

_REMEDY = (
    "If they are people, pass person={name!r}. If they were assigned together, pass "
    "cluster={name!r}. If each row was assigned on its own, pass independent=True."
)


def refuse_unstated_design(table: pd.DataFrame, trial: Trial, roles: Roles) -> None:
    """Look through every other column, with the outcome adjusted as the estimate adjusts it."""
    stated = [roles.outcome, roles.treatment, roles.site, roles.person, *roles.design.values()]
    rows = np.argsort(trial.position)
    outcome = adjusted_outcomes(replace(trial, block=None), trial.site, trial.y[None])[0][0]
    refuse_unstated_groups(
        table.loc[:, ~table.columns.isin(stated)],
        trial.treated[rows],
        outcome[rows],
        _REMEDY,
        site=trial.site[rows],
        unit=trial.unit[rows],
    )
