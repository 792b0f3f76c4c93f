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
    examples,
    require_columns,
    require_complete,
)
from riverside.estimators.linear import Bools, Floats, Ints, gram, inverse

MAX_TERMS = 1000
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}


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
        The names of the columns of ``design`` that follow its constant.
    design : ndarray (patterns, 1 + terms)
        A constant, then each term standardised by ``centre`` and ``spread``.
    example : ndarray (patterns,)
        A row of ``table`` that has each pattern.
    pattern, treated : ndarray (people,)
        Each person's row of ``design``, and group.
    supplied : ndarray (people,) or None
        The caller's own scores.
    origin, person : Sample and ndarray (people,), or None
        For a resample, the sample it was drawn from and who was drawn.
    """

    table: pd.DataFrame
    terms: list[str]
    design: Floats
    centre: Floats
    spread: Floats
    example: Ints
    pattern: Ints
    treated: Bools
    supplied: Floats | None = None
    origin: "Sample | None" = None
    person: Ints | None = None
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
            origin=self,
            person=people,
            memo={},
        )

    def by_pattern(self, values: Floats | Bools) -> Floats:
        """Sum a value over the people of each pattern."""
        return np.bincount(self.pattern, values, len(self.design)).astype(float, copy=False)

    def kinds(self) -> Ints:
        """Number the sets of people whom no estimator can tell apart, whatever the row order."""
        kind = self.treated * len(self.design) + self.pattern
        if self.supplied is not None:
            kind = kind * len(kind) + np.unique(self.supplied, return_inverse=True)[1]
        return kind

    def cells(self, exact: Sequence[Hashable]) -> Ints:
        """Number the combinations of the ``exact`` columns; one number for each pattern."""
        if self.origin is not None:
            return self.origin.cells(exact)
        require_columns(self.table, exact)

        def number() -> Ints:
            rows = self.table[list(exact)].iloc[self.example].reset_index(drop=True)
            return np.array(rows.groupby(list(exact), sort=False).ngroup(), dtype=np.int64)

        return self.shared(("cells", *exact), number)


def read_sample(
    X: pd.DataFrame | ArrayLike, treatment: ArrayLike, scores: ArrayLike | None = None
) -> Sample:
    """Check and encode the covariates, the treatment and any scores that the caller supplies."""
    table = as_table(X, "X")
    if not isinstance(X, pd.DataFrame | pd.Series) and isinstance(treatment, pd.Series):
        table = _aligned(table, treatment.index, "X", labelled=False)
    if table.empty:
        raise ValueError(f"X is empty: it has {len(table)} rows and {table.shape[1]} columns.")
    require_columns(table, table.columns[table.columns.duplicated()])
    require_complete(table)
    treated = as_treatment(_one_column(treatment, table.index, "treatment"))
    supplied = None
    if scores is not None:
        supplied = as_numbers(_one_column(scores, table.index, "scores"))
        if len(outside := supplied[(supplied < 0) | (supplied > 1)]):
            raise ValueError(f"scores must be probabilities, but include {examples(outside)}.")

    terms, columns = encode(table, find_levels(table))
    example, pattern = distinct_rows(columns)
    design, centre, spread = standardised(columns[:, example])
    return Sample(table, terms, design, centre, spread, example, pattern, treated, supplied)


def read_outcomes(
    sample: Sample, outcomes: pd.DataFrame | ArrayLike, baseline: ArrayLike | None = None
) -> pd.DataFrame:
    """The outcomes as columns of numbers in the sample's order, less their baseline if any."""
    table = _numbers(outcomes, sample.table.index, "y")
    if baseline is None:
        return table
    before = _numbers(baseline, sample.table.index, "baseline")
    if before.shape[1] not in (1, table.shape[1]):
        raise ValueError(
            f"baseline must have one column, or one for each of the {table.shape[1]} outcomes, "
            f"but has {before.shape[1]}."
        )
    for name, column in before.items():
        if sources := determined_by(sample, column.to_numpy()):
            through = f", through {examples(sources)}" * (sources != [str(name)])
            raise ValueError(
                f"The baseline {name!r} is also among the covariates{through}. "
                "Matching or adjusting on the baseline turns difference-in-differences back into "
                "the cross-sectional estimate. Take it out of the covariates, or give no baseline."
            )
    return table - before.to_numpy()


def copies_of(sample: Sample, values: Floats) -> list[str]:
    """The covariates that hold these very values."""
    return [
        str(name)
        for name, column in sample.table.items()
        if column.dtype.kind in "biuf" and np.array_equal(column, values) and np.ptp(values) > 0
    ]


def determined_by(sample: Sample, values: Floats) -> list[str]:
    """The terms of which ``values`` is a copy or an exact linear combination, if there are any."""
    if copies := copies_of(sample, values):
        return copies
    if len(values) < 2 * sample.design.shape[1] or np.ptp(values) == 0:
        return []  # with so few rows, anything would fit exactly
    scaled = (values - values.mean()) / values.std()
    products = gram(sample.design, sample.by_pattern(np.ones(len(values))))
    slopes = inverse(products) @ (sample.by_pattern(scaled) @ sample.design)
    if np.std(scaled - (sample.design @ slopes)[sample.pattern]) > 1e-5:
        return []
    return [term for term, b in zip(sample.terms, slopes[1:], strict=True) if abs(b) > 1e-4]


def as_table(values: pd.DataFrame | ArrayLike, role: str) -> pd.DataFrame:
    """Any table, column or array as a DataFrame that later changes to it will not reach."""
    if isinstance(values, pd.DataFrame):
        return values.copy()
    if isinstance(values, pd.Series):
        return values.to_frame(role if values.name is None else values.name).copy()
    if np.ndim(values) == 1:
        return pd.DataFrame({role: values})
    if np.ndim(values) == 2:
        return pd.DataFrame(values, columns=getattr(values, "columns", None))
    raise ValueError(f"{role} must hold a value for each person, such as a column of a DataFrame.")


def find_levels(table: pd.DataFrame) -> dict[Hashable, pd.Index]:
    """The values that each text or categorical column takes."""
    levels = {}
    for name, column in table.items():
        if column.dtype.kind in "mMc":
            raise ValueError(
                f"Covariate {name!r} holds {column.dtype} values. Turn it into a number, or into "
                "a category such as the quarter."
            )
        if pd.api.types.infer_dtype(column) in _NUMERIC:
            continue
        found = pd.Index(column.unique())
        if len(found) > min(MAX_TERMS, max(20, len(table) // 3)):
            raise ValueError(
                f"Covariate {name!r} has {len(found):,} different values in {len(table):,} rows "
                f"({examples(found[:9], 3)}), too many for categories. Leave out an id, convert "
                "numbers that are stored as text, or merge rare categories."
            )
        levels[name] = found.sort_values(key=(lambda v: v.map(str)) if found.dtype == "O" else None)
    terms = table.shape[1] + sum(len(found) - 2 for found in levels.values())
    if terms > MAX_TERMS:
        raise ValueError(f"The covariates make {terms:,} terms, and the limit is {MAX_TERMS:,}.")
    return levels


def encode(
    table: pd.DataFrame, levels: dict[Hashable, pd.Index], every_level: bool = False
) -> tuple[list[str], Floats]:
    """Names and values (terms, rows), with a dummy for each level but the first, or for all."""
    terms: list[str] = []
    columns: list[Any] = []
    for name, column in table.items():
        if name not in levels:
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
            terms.append(str(name))
            columns.append(column.to_numpy() if plain else as_numbers(column))
            continue
        codes, seen = pd.factorize(column)
        if (position := levels[name].get_indexer(seen)).min() < 0:
            raise ValueError(f"Column {name!r} has new values: {examples(seen[position < 0])}.")
        codes = position[codes]
        for code in range(0 if every_level else 1, len(levels[name])):
            terms.append(f"{name}[{levels[name][code]}]")
            columns.append(codes == code)
    return terms, np.array(columns, dtype=float).reshape(len(terms), len(table))


def distinct_rows(columns: Floats) -> tuple[Ints, Ints]:
    """An example of each distinct row of ``columns`` (terms, rows), and which one each row is."""
    digest = np.zeros(columns.shape[1], dtype=np.uint64)
    for column in columns:
        digest = pd.util.hash_array(digest ^ (column + 0.0).view(np.uint64))  # + 0.0 clears -0.0
    found, pattern = np.unique(digest, return_inverse=True)
    example = np.empty(len(found), dtype=np.int64)
    example[pattern] = np.arange(len(pattern))
    repeats = np.flatnonzero(example[pattern] != np.arange(len(pattern)))
    if not np.array_equal(columns[:, repeats], columns[:, example[pattern[repeats]]]):
        # Two different rows share a digest. Sorting whole rows is slower, but cannot be fooled.
        _, example, pattern = np.unique(columns, axis=1, return_index=True, return_inverse=True)
    return example, pattern


def standardised(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """A design matrix (rows, 1 + terms) with a constant, and the centres and spreads taken out."""
    design = np.empty((columns.shape[1], 1 + len(columns)))
    # Shifting by a real value first leaves a constant column exactly zero.
    design[:, 0] = 0
    np.subtract(columns.T, columns[:, 0], out=design[:, 1:])
    shift = design.mean(axis=0)
    design -= shift
    spread = np.sqrt(np.einsum("ij,ij->j", design, design) / len(design))
    spread[spread == 0] = 1
    design /= spread
    design[:, 0] = 1
    return design, columns[:, 0] + shift[1:], spread[1:]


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


def _one_column(values: ArrayLike, index: pd.Index, role: str) -> pd.Series:
    table = _read(values, index, role)
    if table.shape[1] != 1:
        raise ValueError(f"{role} must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0]


def _numbers(values: pd.DataFrame | ArrayLike, index: pd.Index, role: str) -> pd.DataFrame:
    table = _read(values, index, role)
    if table.shape[1] == 0:
        raise ValueError(f"{role} has no columns.")
    numbers = np.column_stack([as_numbers(column) for _, column in table.items()])
    return pd.DataFrame(numbers, columns=table.columns)
