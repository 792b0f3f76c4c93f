"""The data of a randomized trial and its design, with no model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import pandas as pd

from riverside.data.checks import as_numbers
from riverside.data.frames import as_pandas
from riverside.data.joining import join_columns
from riverside.data.outliers import Real, is_real, require_used
from riverside.models import Fit
from riverside.models.design.attrition import analysed_rows
from riverside.models.design.doubts import refuse_doubtful_values
from riverside.models.design.experiment import Average, experimental_estimate
from riverside.models.design.unstated import refuse_unstated_design
from riverside.models.inputs.formula import sum_of
from riverside.models.inputs.reading import read_trial
from riverside.models.inputs.records import Records
from riverside.models.inputs.roles import Roles
from riverside.models.inputs.support import require_comparison


class RandomizedStudy:
    """A trial's table and the part that each column plays, for what rests on the lottery alone.

    Parameters
    ----------
    table : DataFrame
        Never changed. No row is dropped: a missing value in a column named here is an error.
    treatment, outcome : str
        The columns that say who was assigned to the program, and how each person fared.
    covariates : list of str
        Columns from before the lottery, to adjust for.
    site : str or list of str, optional
        The column, or columns, that name the sites. The arms are compared within each.
    person, cluster, blocks, weights, independent, real
        As in `riverside.models.HierarchicalTobit`.
    randomized : DataFrame, optional
        The table before rows with missing values were dropped. Loss is then tested by arm, and
        the effect is bounded.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> RandomizedStudy(load_lalonde("nsw"), treatment="treat", outcome="re78")
    Trial of re78 by treat: 445 people
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        treatment: str,
        outcome: str,
        covariates: Sequence[str] = (),
        site: str | Sequence[str] | None = None,
        person: str | None = None,
        cluster: str | None = None,
        blocks: str | None = None,
        weights: str | None = None,
        independent: bool = False,
        real: Real = (),
        randomized: pd.DataFrame | None = None,
    ) -> None:
        table, randomized = as_pandas(table), as_pandas(randomized)
        if not isinstance(site, str | None):
            names, joined = site, join_columns(table, site)
            table = table.assign(**{(site := str(joined.name)): joined})
            if randomized is not None:
                randomized = randomized.assign(**{site: join_columns(randomized, names)})
        terms = sum_of([covariates] if isinstance(covariates, str) else covariates)
        formula = f"{sum_of([outcome])} ~ {terms}"
        roles = Roles(formula, treatment, site, (), person, cluster, blocks, weights)
        require_used(real, roles.columns)
        trial, encoding = read_trial(table, roles)
        self._hold(Records(table.copy(deep=False), trial, encoding), roles, randomized)
        self.independent, self.real = independent, real
        require_comparison(trial, roles)
        self.check_outcome(outcome)

    @classmethod
    def from_fit(cls, fit: Fit, randomized: pd.DataFrame | None = None) -> Self:
        """The trial behind a ``fit`` that holds its rows. ``randomized`` is as above."""
        study = cls.__new__(cls)
        RandomizedStudy._hold(study, fit.rows(), fit.model.roles, as_pandas(randomized))
        study.independent, study.real = fit.model.independent, fit.model.real
        return study

    def _hold(self, records: Records, roles: Roles, randomized: pd.DataFrame | None) -> None:
        self.table, self.trial, self.encoding = records.table, records.trial, records.encoding
        self.roles, self.randomized = roles, self.table if randomized is None else randomized
        self.analysed = analysed_rows(self.randomized, self.table, roles)

    @property
    def experiment(self) -> Average:
        """The average effect on the outcome, with its ``std_error`` and ``interval()``."""
        return experimental_estimate(self.trial).average

    def roles_for(self, outcome: str) -> Roles:
        return replace(self.roles, formula=f"{sum_of([outcome])} ~ {self.roles.right}")

    def check_outcome(self, outcome: str, real: Real = ()) -> None:
        """Refuse a code, a row that decides all, or a design that was not stated."""
        roles, trial = self.roles_for(outcome), self.trial
        known = [c for c in roles.columns if is_real(c, self.real) or is_real(c, real)]
        if outcome != self.roles.outcome:  # the other columns were judged with the first
            trial = replace(trial, y=as_numbers(self.table[outcome])[trial.position])
            known = [*known, *(name for name in roles.columns if name != outcome)]
        refuse_doubtful_values(self.table, trial, roles, self.encoding, known)
        if not self.independent:
            refuse_unstated_design(self.table, trial, roles)

    def __repr__(self) -> str:
        people = self.trial.size.sum()
        return f"Trial of {self.roles.outcome} by {self.roles.treatment}: {people:,} people"
