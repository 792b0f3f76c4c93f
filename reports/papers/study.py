"""The data of a study like Mueser, Troske and Gorislavsky's (2004)."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from riverside import estimators as rs
from riverside.data.checks import (
    as_numbers,
    as_treatment,
    as_weights,
    examples,
    require_columns,
    require_complete,
    require_one_spelling,
)
from riverside.data.frames import as_pandas
from riverside.data.outliers import (
    Real,
    doubted,
    is_real,
    refuse_codes,
    refuse_deciding_rows,
    require_used,
)
from riverside.estimators.inputs.doubts import row_shift
from riverside.estimators.inputs.reading import read_outcomes, read_sample, refuse_matched_outcomes
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import draw_seed, require_choice
from riverside.estimators.inputs.unstated import refuse_suspects, suspects
from riverside.estimators.together import Estimators, match_all
from riverside.runtime.seeds import Seed, as_seed

if TYPE_CHECKING:
    from riverside.data import AnalysisSample, Windows
    from riverside.data.wages.delivery import Delivery

CROSS_SECTION, DIFFERENCES = "cross-section", "difference-in-differences"
MAX_GROUPS = 200
REMEDY = (
    "If they are people or were assigned together, pass cluster={name!r}. "
    "If each row was assigned on its own, pass independent=True."
)


class Study:
    """A table of people and the part that each column plays. The study's functions take one.

    Each group's score is fitted once and serves every table and figure.

    Parameters
    ----------
    table : DataFrame
        A row for each person, or several with ``cluster``.
    treatment, outcome : str
        The columns that say who took part, and how each person fared afterwards.
    covariates : list of str, or dict of such lists
        The columns to match on. A dict names the groups that `drop_covariates` leaves out.
    baseline : str, optional
        The outcome before the program. It gives difference-in-differences and the level test.
    growth : str, optional
        The outcome's growth before the program, for the growth test.
    paths : DataFrame, optional
        The outcome in each period around entry: the rows of ``table``, and a column a period.
    by : str, optional
        A column such as sex. Each of its groups is matched and analysed on its own.
    scores : str, optional
        A column of your own propensity scores.
    cluster : str, optional
        A column or index level whose value rows share if they are one person's or were assigned
        together. Every standard error allows for it, and ``clusters`` holds its values.
    weights : str, optional
        A column of sampling or nonresponse weights.
    balance_on : list of str
        Columns from before the program that are not matched on, but whose balance a report shows.
        It adds the baseline, the growth, and any ``paths`` whose periods are negative numbers.
    independent : bool
        The study stops if any column or the named index shows clusters that were not stated.
        True says that each row, or each stated cluster, was assigned on its own.
    real : list of str, or True
        Columns whose values are real, or all of them. Otherwise what looks like a code, such as a
        pile of 999s, stops the study, and so does one row that alone decides the finding.
    random_state : int, optional
        The seed for estimators that have none.

    Attributes
    ----------
    windows, delivery
        Those of the sample, in a study made by `from_sample`, and otherwise None. Its tables then
        have the effects' ``period`` and ``per_year`` in their ``attrs``.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re75"]
    >>> Study(load_lalonde("cps"), treatment="treat", outcome="re78", covariates=covariates)
    Study of re78 by treat: 16,177 people in 1 group, 7 covariates
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        treatment: str,
        outcome: str,
        covariates: Sequence[str] | Mapping[str, Sequence[str]],
        baseline: str | None = None,
        growth: str | None = None,
        paths: pd.DataFrame | None = None,
        by: str | None = None,
        scores: str | None = None,
        cluster: str | None = None,
        weights: str | None = None,
        balance_on: Sequence[str] = (),
        independent: bool = False,
        real: Real = (),
        random_state: Seed = None,
    ) -> None:
        table, paths = as_pandas(table), as_pandas(paths)
        self.treatment, self.outcome, self.by = treatment, outcome, by
        self.baseline, self.growth, self.scores = baseline, growth, scores
        self.weights, self.balance_on = weights, _listed(balance_on)
        require_choice("independent", independent, [True, False])
        self.cluster, self.independent, self.real = cluster, independent, real
        if not isinstance(covariates, Mapping):
            covariates = {name: [name] for name in _listed(covariates)}
        groups = {
            name: [c for c in _listed(group) if c != by] for name, group in covariates.items()
        }
        self.covariate_groups = {name: group for name, group in groups.items() if group}
        self.covariates = list(dict.fromkeys(c for group in groups.values() for c in group))
        roles = [name for name in (treatment, outcome, baseline, growth, by) if name is not None]
        if len(set(roles)) < len(roles) or treatment in self.covariates or cluster in roles:
            raise ValueError("One column is given two parts to play. Each needs its own.")
        if {treatment, outcome} & {weights, *self.balance_on}:
            raise ValueError("The treatment and the outcome cannot be weights, or in balance_on.")
        extra = [*filter(None, [scores, weights]), *self.balance_on]
        used = list(dict.fromkeys([*roles, *self.covariates, *extra]))
        require_columns(table, used)
        require_complete(table[used])
        if paths is not None and not paths.index.equals(table.index):
            raise ValueError("paths must have the same index as the table.")
        self.table = table[used].copy()
        self.table[treatment] = as_treatment(table[treatment])
        if weights is not None:
            as_weights(table[weights])
        self.paths = None if paths is None else paths.copy()
        self.source = table.copy(deep=False)  # pandas copies on write
        self.clusters = None if cluster is None else _labels(self.source, cluster)
        self.random_state = as_seed(random_state)
        self.seed = draw_seed(self.random_state)
        self.rows: dict[Hashable, np.ndarray] = {"all": np.arange(len(table))}
        if by is not None:
            self.rows = dict(self.table.groupby(by).indices)
            if len(self.rows) > MAX_GROUPS:
                raise ValueError(
                    f"by={by!r} makes {len(self.rows):,} groups; at most {MAX_GROUPS}."
                )
        self.windows: Windows | None = None
        self.delivery: Delivery | None = None
        self._samples: dict[Hashable, Sample] = {}
        self._refuse_doubtful_values()
        if not independent:
            self._refuse_unstated_clusters()

    def _refuse_doubtful_values(self) -> None:
        require_used(self.real, self.source.columns)
        if self.by is not None:
            self.check_areas(self.by)
        amounts = [name for name in (self.outcome, self.baseline) if name is not None]
        columns = doubted(self.table[[*amounts, *self.covariates]].items(), self.real)
        refuse_codes(columns)
        others = [*filter(None, [self.growth]), *self.balance_on]
        refuse_codes(doubted(((name, self.table[name]) for name in others), self.real))

        def shift(name: Hashable, row: int) -> float:
            """In the row's own group, and under either design."""
            group, rows = next((g, rows) for g, rows in self.rows.items() if row in rows)
            sample, within = self.sample(group), int(np.searchsorted(rows, row))
            designs = self.outcomes(group).to_numpy().T
            return max(row_shift(sample, outcome, within, name in amounts) for outcome in designs)

        refuse_deciding_rows(columns, shift)

    def check_outcome(self, outcome: str, baseline: str | None, real: Real) -> None:
        """Refuse in a further outcome what would be refused in the study's own."""
        other, names = copy(self), [name for name in (outcome, baseline) if name is not None]
        other.outcome, other.baseline = outcome, baseline
        other.table = self.table.assign(**{name: as_numbers(self.column(name)) for name in names})
        judged = [name for name in self.source if name not in names]
        other.real = [*judged, *(n for n in names if is_real(n, real) or is_real(n, self.real))]
        other.each(other.outcomes)
        Study._refuse_doubtful_values(other)
        if not self.independent:
            Study._refuse_unstated_clusters(other)

    def check_areas(self, labels: str, covariates: Sequence[str] = ()) -> None:
        """Refuse a group that is spelled in two ways, or a code in what describes the groups."""
        column = self.column(labels)
        if not is_real(labels, self.real):
            require_one_spelling(column)
        refuse_codes(doubted(((name, self.column(name)) for name in covariates), self.real))

    def _refuse_unstated_clusters(self) -> None:
        table, treated = self.table, self.table[self.treatment].to_numpy()
        stated = [self.treatment, self.outcome, self.by, self.cluster, self.weights]
        others = self.source.loc[:, ~self.source.columns.isin(stated)]
        site = None if self.by is None else pd.factorize(table[self.by])[0]
        found = suspects(others, treated, table.columns, site)
        if found.empty:
            return
        outcomes = [as_numbers(table[self.outcome])]
        if self.baseline is not None:  # the tables give both designs
            outcomes.insert(0, outcomes[0] - as_numbers(table[self.baseline]))
        sample = read_sample(table[self.covariates], treated, clusters=self.clusters)
        refuse_suspects(found, sample, np.column_stack(outcomes), REMEDY, site)

    @classmethod
    def from_sample(
        cls,
        sample: "AnalysisSample",
        by: str | None = None,
        random_state: Seed = None,
        **roles: Any,
    ) -> Self:
        """The paper's study of a sample from `riverside.data.build_sample`.

        ``roles`` may name its ``cluster``, ``weights`` and ``balance_on``.
        """
        first, last = sample.windows.pre
        study = cls(
            sample.table,
            treatment="treated",
            outcome="post_earnings",
            covariates=sample.covariate_groups,
            baseline="pre_earnings",
            growth="pre_growth" if first < last else None,
            paths=sample.paths,
            by=by,
            independent=True,
            real=True,
            random_state=random_state,
            **roles,
        )
        study.windows, study.delivery = sample.windows, sample.delivery
        return study

    @property
    def during(self) -> str:
        """The period of the outcome, if it is known, as words to follow its name."""
        return "" if self.windows is None else f" in {self.windows.period}"

    def __repr__(self) -> str:
        groups = "1 group" if len(self.rows) == 1 else f"{len(self.rows)} groups"
        size = f"{len(self.table):,} people"
        if self.clusters is not None:
            size = f"{len(self.table):,} rows of {self.clusters.nunique():,} clusters"
        return (
            f"Study of {self.outcome}{self.during} by {self.treatment}: {size} in {groups}, "
            f"{len(self.covariates)} covariates"
        )

    def match(self, estimator: rs.Estimator) -> dict[Hashable, rs.Estimator]:
        """For each group, a copy of the estimator that is matched but has seen no outcome."""
        name = type(estimator).__name__
        return self.each(lambda group: self.matched(group, {name: estimator})[name])

    def each[T](self, compute: Callable[[Hashable], T]) -> dict[Hashable, T]:
        """Compute something for each group. An error names the group."""
        results = {}
        for group in self.rows:
            try:
                results[group] = compute(group)
            except ValueError as error:
                raise self.in_group(group, error) from error
        return results

    def in_group(self, group: Hashable, error: ValueError) -> ValueError:
        where = "" if self.by is None else f"Where {self.by} is {examples([group])}: "
        return ValueError(f"{where}{error}")

    @cached_property
    def unmatched(self) -> pd.DataFrame:
        """What is known from before the program, and is no covariate."""
        names = [*filter(None, [self.baseline, self.growth]), *self.balance_on]
        table = self.table[[name for name in dict.fromkeys(names) if name not in self.covariates]]
        if self.paths is None or not pd.api.types.is_numeric_dtype(self.paths.columns):
            return table
        covariates = [column for _, column in self.table[self.covariates].items()]
        earlier = {
            f"{self.outcome if self.windows is None else 'earnings'} in period {period}": column
            for period, column in self.paths.loc[:, self.paths.columns < 0].dropna(axis=1).items()
            if not any(np.array_equal(column, covariate) for covariate in covariates)
        }
        return table.assign(**earlier)

    def stack(self, compute: Callable[[Hashable], pd.DataFrame]) -> pd.DataFrame:
        """Each group's table, one under the other."""
        table = pd.concat(self.each(compute), names=["group"])
        if self.windows is not None:
            table.attrs = {"period": self.windows.period, "per_year": self.windows.per_year}
        return table

    def column(self, name: str) -> pd.Series:
        """Any complete column of the table that was given."""
        require_columns(self.source, [name])
        require_complete(self.source[[name]])
        return self.source[name]

    def people(self, group: Hashable) -> pd.DataFrame:
        """A group's rows of the table."""
        return self.table.iloc[self.rows[group]]

    def sample(self, group: Hashable, without: Sequence[str] = ()) -> Sample:
        """A group as the estimators see it, less some covariates."""
        if group in self._samples and not without:
            return self._samples[group]
        people = self.people(group)
        kept = [name for name in self.covariates if name not in without]
        clusters = None if self.clusters is None else self.clusters.iloc[self.rows[group]]
        treatment, scores = people[self.treatment], people.get(self.scores)
        # The study has already looked for clusters, in more columns than these.
        sample = read_sample(
            people[kept], treatment, scores, clusters, True, people.get(self.weights)
        )
        return sample if without else self._samples.setdefault(group, sample)

    def matched(
        self, group: Hashable, estimators: Estimators, without: Sequence[str] = ()
    ) -> dict[str, rs.Estimator]:
        """Copies of the estimators, matched on a group."""
        return match_all(estimators, self.sample(group, without), self.seed)

    def outcomes(self, group: Hashable) -> pd.DataFrame:
        """A group's outcome and, given a baseline, its change from that."""
        sample, people = self.sample(group), self.people(group)
        columns = {CROSS_SECTION: read_outcomes(sample, people[self.outcome])}
        refuse_matched_outcomes(sample, columns[CROSS_SECTION])
        if self.baseline is not None:
            columns[DIFFERENCES] = read_outcomes(
                sample, people[self.outcome], people[self.baseline]
            )
        return pd.concat(columns, axis=1).droplevel(1, axis=1)


def _labels(table: pd.DataFrame, name: str) -> pd.Series:
    """A complete column, or a level of the index."""
    if name in table.index.names and name not in table.columns:
        table = table.index.get_level_values(name).to_frame().set_axis(table.index)
    require_columns(table, [name])
    require_complete(table[[name]])
    return table[name]


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
