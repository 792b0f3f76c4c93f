"""Covariates as a design matrix: dummies for categories, and each distinct row stored once."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.checks import as_numbers, examples, holds_labels, holds_plain_numbers
from riverside.estimators.inputs.linear import Floats, Ints

type Columns = Sequence[np.ndarray] | Floats

MAX_TERMS = 1000


def find_levels(table: pd.DataFrame) -> dict[Hashable, pd.Index]:
    """The values that each text or categorical column takes."""
    levels = {}
    for name, dtype in table.dtypes.items():
        if dtype.kind in "mMc":
            raise ValueError(
                f"Covariate {name!r} holds {dtype} values. Turn it into a number, or into "
                "a category such as the quarter."
            )
        if not holds_labels(table[name]):
            continue
        found = pd.Index(table[name].unique())
        if len(found) > min(MAX_TERMS, max(20, len(table) // 3)):
            raise ValueError(
                f"Covariate {name!r} has {len(found):,} different values in {len(table):,} rows, "
                "too many for categories. Leave out an id, convert numbers that are stored as "
                "text, or merge rare categories."
            )
        levels[name] = found.sort_values(key=(lambda v: v.map(str)) if found.dtype == "O" else None)
    if (terms := len(term_owners(table, levels))) > MAX_TERMS:
        widest = sorted(levels, key=lambda name: -len(levels[name]))
        source = f", most of them from {examples(widest, 3)}" if terms > 2 * table.shape[1] else ""
        raise ValueError(
            f"The covariates make {terms:,} terms{source}, and the limit is {MAX_TERMS:,}."
        )
    return levels


def term_owners(table: pd.DataFrame, levels: dict[Hashable, pd.Index]) -> list[Hashable]:
    """The covariate behind each term, without making the terms."""
    return [name for name in table for _ in range(len(levels[name]) - 1 if name in levels else 1)]


def term_columns(
    table: pd.DataFrame, levels: dict[Hashable, pd.Index], every_level: bool = False
) -> tuple[list[str], list[np.ndarray]]:
    """Each term's name and values, with a dummy for each level but the first, or for all."""
    terms, columns = [], []
    for name, column in table.items():
        if name not in levels:
            terms.append(str(name))
            columns.append(column.to_numpy() if holds_plain_numbers(column) else as_numbers(column))
            continue
        codes, seen = pd.factorize(column)
        if (position := levels[name].get_indexer(seen)).min() < 0:
            raise ValueError(f"Column {name!r} has new values: {examples(seen[position < 0])}.")
        codes = position[codes]
        for code in range(0 if every_level else 1, len(levels[name])):
            terms.append(f"{name}[{levels[name][code]}]")
            columns.append(codes == code)
    return terms, columns


def encode(
    table: pd.DataFrame, levels: dict[Hashable, pd.Index], every_level: bool = False
) -> tuple[list[str], Floats]:
    """`term_columns`, as one array (terms, rows)."""
    terms, columns = term_columns(table, levels, every_level)
    return terms, np.array(columns, dtype=float).reshape(len(terms), len(table))


def distinct_rows(columns: Columns, rows: int) -> tuple[Ints, Ints]:
    """An example of each distinct row of the ``columns``, and which one each row is."""
    found, pattern = np.unique(_digest(columns, rows), return_inverse=True)
    example = np.empty(len(found), dtype=np.int64)
    example[pattern] = np.arange(rows)
    repeats = np.flatnonzero(example[pattern] != np.arange(rows))
    twins = example[pattern[repeats]]
    if not all((column[repeats] == column[twins]).all() for column in columns):
        # Two different rows share a digest. Sorting whole rows is slower, but cannot be fooled.
        whole = np.array(columns, dtype=float)
        _, example, pattern = np.unique(whole, axis=1, return_index=True, return_inverse=True)
    return example, pattern


def design_matrix(columns: Columns, rows: int) -> tuple[Floats, Ints, Ints]:
    """A constant and then the terms, for each distinct row; and the results of `distinct_rows`."""
    example, pattern = distinct_rows(columns, rows)
    matrix = np.ones((len(example), 1 + len(columns)))
    for j, column in enumerate(columns, start=1):
        matrix[:, j] = column[example]
    return matrix, example, pattern


def standardise(matrix: Floats) -> tuple[Floats, Floats]:
    """Standardise the columns after the constant in place, and return their means and SDs."""
    origin = matrix[0].copy()
    matrix -= origin  # shifting by a real value first leaves a constant column exactly zero
    mean = matrix.mean(axis=0)
    matrix -= mean
    sd = np.sqrt(np.square(matrix).mean(axis=0))
    sd[sd == 0] = 1
    matrix /= sd
    matrix[:, 0] = 1
    return (origin + mean)[1:], sd[1:]


def _digest(columns: Columns, rows: int) -> NDArray[np.uint64]:
    """A hash of each row. Folds and resamples follow its order, so seeded results depend on it."""
    digest = np.zeros(rows, dtype=np.uint64)
    for column in columns:
        bits = np.add(column, 0.0, dtype=float).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
        digest = pd.util.hash_array(digest ^ bits)
    return digest
