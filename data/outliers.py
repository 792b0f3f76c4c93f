"""Values that are more likely errors than data: an undeclared code, and one row that decides all.

Real data have heavy tails and top-codes, so being large is never enough. A code must stand apart
from the tail, and be written like one or else lie far out. A lone row must lie far out, and also
move the estimate.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverside.data.checks import (
    FEWEST_SHARING,
    counted_rows,
    examples,
    holds_labels,
    holds_plain_numbers,
    mark_missing,
    place,
)

type Real = Iterable[Hashable] | bool

FEWEST_ROWS = 20  # fewer show too little of a column's shape
SHORT, SHORT_PILE = 100, 3  # real values are often 9, -1 or 99, so codes this short need more rows
STEPS = 2  # a code's gap from the rest, over the widest step among their last values
CODE_SURPRISE, ROW_SURPRISE = 20, 10  # a gap, over what the tail leads one to expect
TAIL, LAST_VALUES = 50, 6  # the rows and the distinct values that show the tail and its steps
WIDE = 100  # a column that reaches this and has no other negative values is no scale around 0
APART = 3  # far out: a gap from the rest, over the range of the rest (Dixon 1950)
GLANCE = 1000  # rows, which show that most columns have nothing far out
DECISIVE = 2  # standard errors by which a lone row moves the estimate

# By their digits: 9, 77, 88, 97 to 99, and runs such as 999, 9998, 8888 and 999.99.
_CODE = re.compile(r"9|77|88|9[789]|9{2,}[1-9]|6{3,}|7{3,}|8{3,}")


@dataclass(frozen=True)
class Pile:
    """Codes at one end of a column, and the rows that hold them."""

    codes: list[float]
    rows: np.ndarray  # (n,) bool


def doubted(
    columns: Iterable[tuple[Hashable, pd.Series]], real: Real
) -> dict[Hashable, np.ndarray]:
    """The numeric columns among these, less those whose values the caller says are ``real``."""
    return {
        name: column.to_numpy(dtype=None if holds_plain_numbers(column) else float)
        for name, column in columns
        if column.dtype.kind in "iufO" and not (is_real(name, real) or holds_labels(column))
    }


def real_names(real: Real) -> tuple[Hashable, ...]:
    """The columns that ``real`` names one by one."""
    if real is None or isinstance(real, bool):
        return ()
    return (real,) if isinstance(real, str) else tuple(real)


def is_real(name: Hashable, real: Real) -> bool:
    """Whether the caller has said that a column's values are real."""
    return real is True or name in real_names(real)


def require_used(real: Real, used: Iterable[Hashable]) -> None:
    """Refuse a name in ``real`` that is none of the columns in use."""
    names = list(used)
    if unknown := [name for name in real_names(real) if name not in names]:
        raise ValueError(f"real={unknown!r} is not among the columns used: {examples(names, 20)}.")


def refuse_codes(columns: Mapping[Hashable, np.ndarray]) -> None:
    """Raise if a column has a `Pile`."""
    for name, values in columns.items():
        if not (piles := list(find_piles(values))):
            continue
        rows = np.logical_or.reduce([pile.rows for pile in piles])
        codes = [int(c) if c.is_integer() else c for pile in piles for c in pile.codes]
        if rows.sum() == 1:  # if it is real, it is one person's
            what, remedy = "a value like 999", "empty its cell"
        else:
            what, remedy = examples(codes), mark_missing(name, codes)
        raise ValueError(
            f"Column {name!r} has {what} in {counted_rows(rows)}, apart from all its other "
            f"values. If that is a code for a missing value, {remedy}. If it is real, pass "
            f"real={[name]!r}."
        )


def find_piles(values: np.ndarray) -> Iterator[Pile]:
    """Codes at either end of a column. An ordinary column costs a minimum and a maximum."""
    if len(values) < FEWEST_ROWS:
        return
    glance = _glance(values).astype(float)
    for sign, end in ((1, values.max()), (-1, values.min())):
        end = float(end)
        far = sign * end >= SHORT and _far_out(sign * end, sign * glance)
        if far or (sign * end > 0 and looks_like_code(end)):
            distinct, counts = np.unique(sign * values.astype(float), return_counts=True)
            distinct, counts = distinct[::-1], counts[::-1]
            if size := _codes_at_top(distinct, counts, sign):
                codes = [float(_as_written(sign * value)) for value in distinct[:size]]
                yield Pile(codes, sign * values.astype(float) >= distinct[size - 1])


def _glance(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // GLANCE]


def _far_out(top: float, values: np.ndarray) -> bool:
    """Whether the highest value is far out. If it is not among some rows, it is not among all."""
    rest = values[values < top]
    return not len(rest) or top - rest.max() > APART * np.ptp(rest)


def looks_like_code(value: float) -> bool:
    """Whether a number is one that surveys and agencies use for "no value"."""
    if -9 <= value <= -1 and float(value).is_integer():
        return True
    digits = _as_written(abs(value))
    whole = "." not in digits
    return bool(_CODE.fullmatch(digits.replace(".", ""))) and (whole or len(digits) > 3)


def _as_written(value: float) -> str:
    """The shortest digits of a number, which a file may have held in single precision."""
    value = float(value)
    single = not value.is_integer() and float(np.float32(value)) == value
    return np.format_float_positional(np.float32(value) if single else value, trim="-")


def _codes_at_top(distinct: np.ndarray, counts: np.ndarray, sign: int) -> int:
    """How many of the ``distinct`` values, which fall from the first, are codes."""
    run = 0
    while run < len(distinct) - 2 and distinct[run] > 0 and looks_like_code(sign * distinct[run]):
        run += 1
    shared = len(distinct) > 2 and counts[0] >= FEWEST_SHARING
    if shared and distinct[0] >= SHORT and _far_out(distinct[0], distinct):
        run = max(run, 1)
    for size in range(run, 0, -1):
        code, rest, pile = distinct[size - 1], distinct[size:], counts[:size].sum()
        if code < SHORT and counts[:size].max() < SHORT_PILE:
            continue
        if sign < 0 and rest[0] <= 0 and rest[-1] <= -WIDE:
            return size  # such as -9 among earnings, where it is close to the zeros
        step = -np.diff(rest[:LAST_VALUES]).min()
        if code - rest[0] > STEPS * step:
            tail = np.repeat(rest, counts[size:])
            if _surprise(code, pile, tail) > CODE_SURPRISE:
                return size
    return 0


def _surprise(top: float, rows: int, rest: np.ndarray) -> float:
    """The gap from the ``rows`` at ``top`` to the ``rest``, which fall from the first, over the gap
    to be expected in a Pareto tail that is as heavy as theirs.

    In such a tail, the k-th gap from the top on a log scale, times k, is exponential with one mean
    for all k (Renyi 1953), also below a top-code. The next gaps estimate that mean (Hill 1975).
    """
    tail = rest[: 1 + min(TAIL, len(rest) // 4)]
    tail = tail[tail > 0]
    if len(tail) < 2 or tail[0] == tail[-1]:
        return np.inf
    gaps = -np.diff(np.log(np.append(top, tail))) * (rows + np.arange(len(tail)))
    return float(gaps[0] / gaps[1:].mean())


def refuse_deciding_rows(
    columns: Mapping[Hashable, np.ndarray], shift: Callable[[Hashable, int], float]
) -> None:
    """Raise if a row stands alone in some column, and alone decides the finding.

    ``shift(name, row)`` is how far that row moves the estimate, in the standard errors that the
    other rows give. It is asked only about a row that stands alone.
    """
    for name, values in columns.items():
        for row in lone_rows(values):
            if (moved := shift(name, row)) > DECISIVE:
                raise ValueError(
                    f"One row alone decides the finding. At {place(row)}, column {name!r} lies "
                    f"far from every other row, and can move the estimate by {moved:,.0f} "
                    "standard errors. If it is an error, correct it or empty its cell. If it is "
                    f"real, pass real={[name]!r}."
                )


def lone_rows(values: np.ndarray) -> list[int]:
    """The highest and the lowest row, if its gap from the next is `APART` times the range of the
    rows between them, and more than even a heavy tail would leave."""
    if len(values) < FEWEST_ROWS:
        return []
    ends = [int(values.argmin()), int(values.argmax())]
    least, most = values[ends].astype(float)
    for some in (_glance(values), values):
        low, high = np.partition(some, [1, -2])[[1, -2]].astype(float)
        apart = np.array([low - least, most - high]) > APART * (high - low)
        if not apart.any():
            return []
    rising = np.sort(values).astype(float)
    return [
        row
        for row, far, falling in zip(ends, apart, (-rising, rising[::-1]), strict=True)
        if far and high > low and _surprise(falling[0], 1, falling[1:]) > ROW_SURPRISE
    ]
