"""Covariates as a design matrix: dummies for categories, and each distinct row stored once."""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from riverside.data.checks import as_numbers, examples, holds_labels, holds_plain_numbers
from riverside.estimators.inputs.linear import Floats, Ints

type Columns = Sequence[np.ndarray] | Floats

MAX_TERMS = 1000
BLOCK = 2000  # rows; at a power of two, a row's values would compete for one slot in the cache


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
                f"Covariate {name!r} has {len(found):,} different values in {len(table):,} rows "
                f"({examples(found[:9], 3)}), too many for categories. Leave out an id, convert "
                "numbers that are stored as text, or merge rare categories."
            )
        levels[name] = found.sort_values(key=(lambda v: v.map(str)) if found.dtype == "O" else None)
    if (terms := count_terms(table, levels)) > MAX_TERMS:
        widest = sorted(levels, key=lambda name: -len(levels[name]))
        source = f", most of them from {examples(widest, 3)}" * (terms > 2 * table.shape[1])
        raise ValueError(
            f"The covariates make {terms:,} terms{source}, and the limit is {MAX_TERMS:,}."
        )
    return levels


def count_terms(table: pd.DataFrame, levels: dict[Hashable, pd.Index]) -> int:
    """How many terms the covariates make, without making them."""
    return table.shape[1] + sum(len(found) - 2 for found in levels.values())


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
    digest = np.zeros(rows, dtype=np.uint64)
    for span, block in _blocks(columns, rows):
        _digest(block, digest[span])
    found, pattern = np.unique(digest, return_inverse=True)
    example = np.empty(len(found), dtype=np.int64)
    example[pattern] = np.arange(rows)
    repeats = np.flatnonzero(example[pattern] != np.arange(rows))
    twins = example[pattern[repeats]]
    if not all((column[repeats] == column[twins]).all() for column in columns):
        # Two different rows share a digest. Sorting whole rows is slower, but cannot be fooled.
        whole = np.array(columns, dtype=float)
        _, example, pattern = np.unique(whole, axis=1, return_index=True, return_inverse=True)
    return example, pattern


def design_matrix(columns: Columns, example: Ints, pattern: Ints) -> Floats:
    """A constant and then the terms, with a row for each pattern of `distinct_rows`."""
    design = np.empty((len(example), 1 + len(columns)))
    for span, block in _blocks(columns, len(pattern)):
        _place(block, pattern[span], design)
    return design


def standardise(design: Floats) -> tuple[Floats, Floats]:
    """Standardise the columns after the constant in place, and return their centres and spreads."""
    # Shifting by a real value first leaves a constant column exactly zero.
    origin, (mean, spread) = design[0].copy(), np.zeros((2, design.shape[1]))
    _standardise(design, origin, mean, spread)
    return (origin + mean)[1:], spread[1:]


def _blocks(columns: Columns, rows: int) -> Iterator[tuple[slice, Floats]]:
    """Some rows at a time, as (terms, rows), so that the whole table is never copied."""
    for start in range(0, rows, BLOCK):
        span = slice(start, start + BLOCK)
        yield (
            span,
            np.array([column[span] for column in columns], dtype=float, ndmin=2)[: len(columns)],
        )


@njit(nogil=True, cache=True)
def _digest(block: Floats, digest: NDArray[np.uint64]) -> None:
    """Fold each row's values into 64 bits, scrambling after each with the SplitMix64 mixer."""
    for j in range(len(block)):
        for i in range(len(digest)):
            bits = digest[i] ^ np.float64(block[j, i] + 0.0).view(np.uint64)  # + 0.0 clears -0.0
            bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            digest[i] = bits ^ bits >> np.uint64(31)


@njit(nogil=True, cache=True)
def _place(block: Floats, pattern: Ints, design: Floats) -> None:
    for i in range(len(pattern)):
        design[pattern[i], 0] = 1
        for j in range(len(block)):
            design[pattern[i], 1 + j] = block[j, i]


@njit(nogil=True, cache=True)
def _standardise(design: Floats, origin: Floats, mean: Floats, spread: Floats) -> None:
    rows, terms = design.shape
    for i in range(rows):
        for j in range(terms):
            mean[j] += design[i, j] - origin[j]
    for j in range(terms):
        mean[j] /= rows
    for i in range(rows):
        for j in range(terms):
            spread[j] += (design[i, j] - origin[j] - mean[j]) ** 2
    for j in range(terms):
        spread[j] = math.sqrt(spread[j] / rows) if spread[j] > 0 else 1.0
    for i in range(rows):
        for j in range(terms):
            design[i, j] = (design[i, j] - origin[j] - mean[j]) / spread[j]
        design[i, 0] = 1
