"""The caller's tables as the arrays that every estimator works on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverside.data.checks import (
    as_numbers,
    as_treatment,
    counted_rows,
    examples,
    require_columns,
    require_complete,
)
from riverside.data.frames import as_pandas
from riverside.estimators.inputs.clusters import number_clusters
from riverside.estimators.inputs.encoding import (
    count_terms,
    design_matrix,
    find_levels,
    standardise,
    term_columns,
)
from riverside.estimators.inputs.linear import Bools, Floats, Ints, gram, inverse
from riverside.estimators.inputs.settings import require_choice
from riverside.runtime.memory import require_memory

# What the most demanding estimator needs: copies of the design matrix, and more for each person.
WORKING_COPIES, BYTES_EACH = 4, 400


@dataclass(frozen=True, eq=False)
class Sample:
    """People, their covariates and their group; or a resample of them.

    Each distinct row of covariates, or *pattern*, is stored once, in an order that depends on its
    values alone. So people who look alike get the very same score, no score depends on the order
    of the rows, and a resample copies no matrix.

    Attributes
    ----------
    table : DataFrame
        The covariates as the caller gave them.
    terms : list of str
        The names of the columns of ``matrix`` that follow its constant.
    matrix : ndarray (patterns, 1 + terms)
        The design matrix: a constant, then each term standardised by ``centre`` and ``sd``.
    example : ndarray (patterns,)
        A row of ``table`` that has each pattern.
    pattern, treated : ndarray (people,)
        Each person's row of ``matrix``, and group.
    supplied : ndarray (people,) or None
        The caller's own scores.
    cluster : ndarray (people,) or None
        Each row's cluster, from 0. With clusters, "people" here and elsewhere are rows.
    independent : bool
        Whether there is no need to look for clusters that were not stated.
    origin, person : Sample and ndarray (people,), or None
        For a resample, the sample it was drawn from and who was drawn.
    swapped : bool
        Whether the groups have swapped parts, so that ``treated`` marks the untreated.
    lenient : bool
        Whether people whom their covariates single out are dropped, and not an error. That suits
        a resample or one group of many, where it happens by chance.
    """

    table: pd.DataFrame
    terms: list[str]
    matrix: Floats
    centre: Floats
    sd: Floats
    example: Ints
    pattern: Ints
    treated: Bools
    supplied: Floats | None = None
    cluster: Ints | None = None
    independent: bool = False
    origin: "Sample | None" = None
    person: Ints | None = None
    swapped: bool = False
    lenient: bool = False
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for all the estimators that work on this sample."""
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]

    def take(self, people: Ints) -> "Sample":
        """The sample of these people, who may repeat."""
        return replace(
            self,
            pattern=self.pattern[people],
            treated=self.treated[people],
            supplied=None if self.supplied is None else self.supplied[people],
            cluster=self._clusters_of(people),
            origin=self,
            person=people,
            lenient=True,
            memo={},
        )

    def part(self, people: Ints) -> "Sample":
        """These people as a sample of their own, less the terms that are constant among them."""
        present, pattern = np.unique(self.pattern[people], return_inverse=True)
        rows = self.matrix[present]
        varies = np.flatnonzero(np.ptp(rows[:, 1:], axis=0))
        matrix = rows.take(np.append(0, varies + 1), axis=1)
        centre, sd = standardise(matrix)
        return Sample(
            self.table,
            [self.terms[j] for j in varies],
            matrix,
            self.centre[varies] + self.sd[varies] * centre,
            self.sd[varies] * sd,
            self.example[present],
            pattern,
            self.treated[people],
            None if self.supplied is None else self.supplied[people],
            self._clusters_of(people),
            lenient=True,
        )

    def _clusters_of(self, people: Ints) -> Ints | None:
        if self.cluster is None:
            return None
        return np.unique(self.cluster[people], return_inverse=True)[1]

    def swap(self) -> "Sample":
        """The same people with the groups' parts swapped. The two share what they compute."""
        return replace(self, treated=~self.treated, swapped=not self.swapped)

    @property
    def actual(self) -> "Sample":
        """The sample in which ``treated`` marks the treated."""
        return self.swap() if self.swapped else self

    @property
    def names(self) -> tuple[str, str]:
        """For messages: the group that seeks matches, and the group that supplies them."""
        return ("comparison", "treated") if self.swapped else ("treated", "comparison")

    @property
    def units(self) -> Ints:
        """Number what is independent: the clusters, or else the rows."""
        return np.arange(len(self.treated)) if self.cluster is None else self.cluster

    @property
    def unit_name(self) -> str:
        """For messages: what `count` counts."""
        return "people" if self.cluster is None else "clusters"

    def count(self, among: Bools | Ints) -> int:
        """How many people these rows are, or how many clusters they come from."""
        if self.cluster is None:
            return len(self.treated[among])
        return len(np.unique(self.cluster[among]))

    def by_pattern(self, values: Floats | Bools) -> Floats:
        """Sum a value over the people of each pattern."""
        return np.bincount(self.pattern, values, len(self.matrix)).astype(float, copy=False)

    def kinds(self) -> Ints:
        """Number the sets of people whom no estimator can tell apart, whatever the row order."""
        kind = self.treated * len(self.matrix) + self.pattern
        if self.supplied is not None:
            kind = kind * len(kind) + np.unique(self.supplied, return_inverse=True)[1]
        if self.cluster is not None:
            kind = np.unique(kind, return_inverse=True)[1] * len(kind) + self.cluster
        return kind

    def cells(self, exact: Sequence[Hashable]) -> Ints:
        """Number the combinations of the ``exact`` columns; one number for each pattern."""
        if self.origin is not None:
            return self.origin.cells(exact)

        def number() -> Ints:
            rows = self.table[list(exact)].iloc[self.example].reset_index(drop=True)
            return np.array(rows.groupby(list(exact), sort=False).ngroup(), dtype=np.int64)

        return self.shared(("cells", *exact), number)


def read_sample(
    X: pd.DataFrame | ArrayLike,
    treatment: ArrayLike,
    scores: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    independent: bool = False,
) -> Sample:
    """Check and encode the covariates, the treatment, and any scores and clusters."""
    require_choice("independent", independent, [True, False])
    table = as_table(X, "X")
    if not isinstance(X, pd.DataFrame | pd.Series) and isinstance(treatment, pd.Series):
        table = _aligned(table, treatment.index, "X", labelled=False)
    if table.empty:
        raise ValueError(f"X is empty: it has {len(table)} rows and {table.shape[1]} columns.")
    require_columns(table, table.columns[table.columns.duplicated()])
    require_complete(table)
    treated = as_treatment(one_column(treatment, table.index, "treatment"))
    supplied = None
    if scores is not None:
        supplied = as_numbers(one_column(scores, table.index, "scores"))
        if (outside := (supplied < 0) | (supplied > 1)).any():
            raise ValueError(
                f"scores must be probabilities, but are not in {counted_rows(outside)}."
            )

    levels = find_levels(table)
    size = count_terms(table, levels)
    require_memory(
        len(table) * (WORKING_COPIES * 8 * size + BYTES_EACH),
        f"Matching {len(table):,} people on {size:,} terms",
        "Use fewer covariates, merge rare categories, or draw a sample of the comparison group.",
    )
    terms, columns = term_columns(table, levels)
    matrix, example, pattern = design_matrix(columns, len(table))
    centre, sd = standardise(matrix)
    sample = Sample(table, terms, matrix, centre, sd, example, pattern, treated, supplied)
    cluster = None
    if clusters is not None:
        cluster = number_clusters(one_column(clusters, table.index, "clusters"), sample.kinds())
    return replace(sample, cluster=cluster, independent=independent)


def read_outcomes(
    sample: Sample, outcomes: pd.DataFrame | ArrayLike, baseline: ArrayLike | None = None
) -> pd.DataFrame:
    """The outcomes as columns of numbers in the sample's order, less their baseline if any."""
    table = read_numbers(outcomes, sample.table.index, "y")
    if baseline is None:
        return table
    before = read_numbers(baseline, sample.table.index, "baseline")
    if before.shape[1] not in (1, table.shape[1]):
        raise ValueError(
            f"baseline must have one column, or one for each of the {table.shape[1]} outcomes, "
            f"but has {before.shape[1]}."
        )
    for name, column in before.items():
        if sources := determined_by(sample, column.to_numpy()):
            through = f", through {examples(sources)}" if sources != [str(name)] else ""
            raise ValueError(
                f"The baseline {name!r} is also among the covariates{through}. "
                "Matching or adjusting on the baseline turns difference-in-differences back into "
                "the cross-sectional estimate. Take it out of the covariates, or give no baseline."
            )
    return table - before.to_numpy()


def refuse_matched_outcomes(sample: Sample, outcomes: pd.DataFrame) -> None:
    """Refuse an outcome that is among the covariates."""
    for name, column in outcomes.items():
        if copies := copies_of(sample, column.to_numpy()):
            raise ValueError(
                f"The outcome {name!r} is also the covariate {examples(copies)}. Matching on the "
                "outcome would hide any effect. Take it out of the covariates."
            )


def copies_of(sample: Sample, values: Floats) -> list[str]:
    """The covariates that hold these very values."""
    first = sample.matrix[sample.pattern[:50], 1:] * sample.sd + sample.centre
    if not (np.abs(first - values[:50, None]) <= 1e-6 * sample.sd).all(axis=0).any():
        return []
    return [
        str(name)
        for name, column in sample.table.items()
        if column.dtype.kind in "biuf" and np.array_equal(column, values) and np.ptp(values) > 0
    ]


def determined_by(sample: Sample, values: Floats) -> list[str]:
    """The terms of which ``values`` is a copy or an exact linear combination, if there are any."""
    if copies := copies_of(sample, values):
        return copies
    if len(values) < 2 * sample.matrix.shape[1] or np.ptp(values) == 0:
        return []  # with so few rows, anything would fit exactly
    scaled = (values - values.mean()) / values.std()
    products = gram(sample.matrix, sample.by_pattern(np.ones(len(values))))
    slopes = inverse(products) @ (sample.by_pattern(scaled) @ sample.matrix)
    if np.std(scaled - (sample.matrix @ slopes)[sample.pattern]) > 1e-5:
        return []
    return [term for term, b in zip(sample.terms, slopes[1:], strict=True) if abs(b) > 1e-4]


def as_table(values: pd.DataFrame | ArrayLike, role: str) -> pd.DataFrame:
    """Any table, column or array as a DataFrame that later changes to it will not reach."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame):
        return values.copy(deep=False)  # pandas copies on write
    if isinstance(values, pd.Series):
        return values.to_frame(role if values.name in (None, "") else values.name)
    if np.ndim(values) == 1:
        return pd.DataFrame({role: values})
    if np.ndim(values) == 2:
        return pd.DataFrame(values, columns=getattr(values, "columns", None))
    raise ValueError(f"{role} must hold a value for each person, such as a column of a DataFrame.")


def _aligned(table: pd.DataFrame, index: pd.Index, role: str, labelled: bool) -> pd.DataFrame:
    """Line rows up with ``index``: by label if they have labels, and otherwise by position."""
    if len(table) != len(index):
        raise ValueError(f"{role} has {len(table):,} rows, but the sample has {len(index):,}.")
    if not labelled or table.index.equals(index):
        return table.set_axis(index)
    if index.is_unique and table.index.is_unique and index.isin(table.index).all():
        return table.reindex(index)
    raise ValueError(
        f"The index of {role} differs from that of X, so their rows cannot be lined up. Give them "
        f"the same index, or pass {role} as an array to go by position."
    )


def _read(values: pd.DataFrame | ArrayLike, index: pd.Index, role: str) -> pd.DataFrame:
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    return _aligned(as_table(values, role), index, role, labelled)


def one_column(values: ArrayLike, index: pd.Index, role: str) -> pd.Series:
    """A value for each person, lined up with ``index``."""
    table = _read(values, index, role)
    if table.shape[1] != 1:
        raise ValueError(f"{role} must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0]


def read_numbers(values: pd.DataFrame | ArrayLike, index: pd.Index, role: str) -> pd.DataFrame:
    """Columns of numbers, lined up with ``index``."""
    table = _read(values, index, role)
    if table.shape[1] == 0:
        raise ValueError(f"{role} has no columns.")
    numbers = np.column_stack([as_numbers(column) for _, column in table.items()])
    return pd.DataFrame(numbers, columns=table.columns)
