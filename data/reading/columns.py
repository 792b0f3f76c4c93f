"""From a file's cells to the columns that were asked for, each with its type."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock

import pandas as pd
import pyarrow as pa

from riverside.data.checks import counted_rows
from riverside.data.reading.cells import (
    DASHES,
    MISSING,
    as_text,
    infer_type,
    is_text,
    whole_if_possible,
    without_marked_numbers,
    without_markers,
)
from riverside.data.reading.layout import find_column
from riverside.data.reading.numerals import find_decimal, is_accounting, may_be_ticks

_LONG = 50_000  # rows from which converting columns on threads pays


def typed_columns(
    cells: pd.DataFrame,
    columns: Sequence[str] | None,
    text: Sequence[str] = (),
    numeric: Sequence[str] = (),
    missing: Collection[str] = MISSING,
    decimal: str | None = None,
    separator: str | None = None,
    read_all: Callable[[], pd.DataFrame] | None = None,
    *,
    missing_in: Mapping[str, Collection[str]] | None = None,
    dash: str | None = None,
) -> pd.DataFrame:
    """Choose among the columns of :func:`read_cells`, and read the numbers in their text.

    A column that could be read in two ways stays text, or is an error if it must be ``numeric``.
    If ``cells`` lacks some of a file's columns, ``read_all`` reads them all for the decimal mark.
    """
    headers, every = list(cells.columns), [column for _, column in cells.items()]
    text_positions = {find_column(headers, name) for name in as_list(text)}
    numeric_positions = {find_column(headers, name) for name in as_list(numeric)}
    own_marks = {find_column(headers, name): marks for name, marks in (missing_in or {}).items()}

    @cache
    def shown_decimal() -> str | None:
        evidence = every if read_all is None else [column for _, column in read_all().items()]
        return find_decimal(filter(is_text, evidence), separator)

    lock = Lock()

    def file_decimal(has_comma: bool) -> str | None:
        if decimal:
            return decimal
        with lock:
            shown = shown_decimal()
        if has_comma or separator == ";":
            return shown
        # Without semicolons 1.234 is a fraction, unless decimal commas elsewhere cast doubt on it.
        if shown != ",":
            return "."
        return None if separator == "," else ","

    def convert(position: int) -> pd.Series:
        column, insist = every[position], position in numeric_positions
        own = list(own_marks.get(position, ()))
        marks = [*as_list(missing), *own]
        if position in text_positions:
            return without_markers(as_text(column), marks)
        if is_text(column):
            column = _from_text(
                without_markers(column, own) if own else column, marks, insist, dash, file_decimal
            )
        if column.dtype.kind in "iuf":
            column = without_marked_numbers(column, marks, decimal)
        numbers = column.dtype.kind in "fb"
        return whole_if_possible(column.astype(float)) if numbers else column

    names = headers if columns is None else list(dict.fromkeys(as_list(columns)))
    if not names:
        raise ValueError("columns must name at least one column.")
    positions = range(len(names)) if columns is None else [find_column(headers, n) for n in names]
    # Arrow releases the GIL, which pays once the columns are long.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        converted = list((pool.map if len(cells) > _LONG else map)(convert, positions))
    return pd.concat(converted, axis=1).set_axis(names, axis=1)


def _from_text(
    text: pd.Series,
    marks: list[str],
    numeric: bool,
    dash: str | None,
    decimal: Callable[[bool], str | None],
) -> pd.Series:
    """`infer_type`, for a column whose commas may part answers and whose dashes may be zeros."""
    marked = without_markers(text, marks)
    # Most columns have no marks, and so need no search for dashes.
    dashes = text.isin(DASHES) if dash or marked is not text else None
    if dashes is not None and not dashes.any():
        dashes = None
    others = marked if dashes is None else marked.mask(dashes)
    column = infer_type(others, decimal, numeric)
    if is_text(column):
        return marked
    if column.dtype.kind == "f" and may_be_ticks(others) and decimal(True) != ",":
        if not numeric:
            return marked
        raise ValueError(
            f"Column {text.name!r} must hold numbers, but its commas may part several answers, as "
            "in '1,2'. If they are decimal commas, pass decimal=','."
        )
    if dashes is None:
        return column
    if dash == "zero":
        return column.mask(dashes, 0)
    # An accounting format shows every zero as a dash, so a zero in digits rules that out.
    if dash or (column == 0).any() or not is_accounting(others):
        return column
    if not numeric:
        return marked.mask(dashes, text)
    raise dash_in_doubt(text)


def dash_in_doubt(text: pd.Series) -> ValueError:
    """The error for a dash among amounts of money."""
    return ValueError(
        f"Column {text.name!r} has a dash in {counted_rows(text.isin(DASHES).to_numpy())}, which "
        "in an accounting format is zero. Pass dash='zero' or dash='missing'."
    )


def as_list(names: str | Collection[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)
