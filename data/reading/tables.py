"""Reading a table from a file as people really save it."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from riverside.data.reading import formats
from riverside.data.reading.cells import (
    MISSING,
    as_text,
    infer_type,
    is_text,
    whole_if_possible,
    without_marked_numbers,
    without_markers,
)
from riverside.data.reading.delimited import TextFile, inspect_text
from riverside.data.reading.layout import (
    ReadOptions,
    find_column,
    may_be_footer,
    unnamed,
    without_footer,
)
from riverside.data.reading.numerals import check_decimal, find_decimal
from riverside.data.reading.text import trimmed
from riverside.runtime.memory import require_memory

_DETECT = ReadOptions()
_LONG = 50_000  # rows from which converting columns on threads pays
_LEAST_GROWTH = 2  # reading a text file takes at least this many times its size


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    text: Sequence[str] = (),
    numeric: Sequence[str] = (),
    missing: Collection[str] = MISSING,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Stata, SPSS, SAS or Parquet file, compressed or not.

    A title above the header and empty rows are passed over. ``$1,200.50`` and ``1.200,50`` become
    numbers, yes/no becomes 1/0, and ids with leading zeros stay text. Every other row is kept,
    with its missing values.

    Parameters
    ----------
    path : path
        The extension gives the format; an unknown one means delimited text.
    columns : list of str, optional
        The columns to return, under these names. Letter case and stray spaces in the file's
        header do not matter, here or in ``text`` and ``numeric``.
    text : list of str
        Columns to keep as text, such as ids.
    numeric : list of str
        Columns that must hold numbers. A word in one is an error.
    missing : collection of str
        What marks a missing value besides an empty cell, in any letter case.
    decimal : {".", ","}, optional
        The decimal mark, for a file whose numbers read both ways.
    sheet : str, optional
        The sheet, for a workbook with several tables.
    encoding : str, optional
        Needed only for text that is not UTF-8, UTF-16 or Windows-1252.
    separator : str, optional
        Needed only if it is not a comma, semicolon, tab or bar.
    header_row : int, optional
        The header's row, counted from 1, if the wrong one is taken.

    Returns
    -------
    DataFrame

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or lacks a column that was named.
    """
    check_decimal(decimal)
    file, options = Path(path).expanduser(), ReadOptions(sheet, encoding, separator, header_row)
    named = [*as_list(() if columns is None else columns), *as_list(text), *as_list(numeric)]
    headers = (read_header(file, options) if named else None) or []
    found = [headers[find_column(headers, name)] for name in named if headers]
    needed = found if found and columns is not None else None
    cells, separator = read_cells(file, options, needed)
    read_all = (lambda: read_cells(file, options)[0]) if cells.shape[1] < len(headers) else None
    return typed_columns(cells, columns, text, numeric, missing, decimal, separator, read_all)


def typed_columns(
    cells: pd.DataFrame,
    columns: Sequence[str] | None,
    text: Sequence[str] = (),
    numeric: Sequence[str] = (),
    missing: Collection[str] = MISSING,
    decimal: str | None = None,
    separator: str | None = None,
    read_all: Callable[[], pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """Choose among the columns of :func:`read_cells`, and read the numbers in their text.

    If ``cells`` lacks some of a file's columns, ``read_all`` reads them all for the decimal mark.
    """
    headers, every = list(cells.columns), [column for _, column in cells.items()]
    text_positions = {find_column(headers, name) for name in as_list(text)}
    numeric_positions = {find_column(headers, name) for name in as_list(numeric)}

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
        column = every[position]
        if position in text_positions:
            return without_markers(as_text(column), as_list(missing))
        if is_text(column):
            marked = without_markers(column, as_list(missing))
            return infer_type(marked, file_decimal, position in numeric_positions)
        if column.dtype.kind in "iuf":
            column = without_marked_numbers(column, as_list(missing))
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


def read_header(path: Path, options: ReadOptions = _DETECT) -> list[str] | None:
    """A file's column names, or None where they cannot be had without reading all of it."""
    _check_options(path, options)
    with errors_naming(path.name):
        if formats.is_delimited(path):
            return inspect_text(path, options).names
        return formats.stored_names(path, options.encoding)


def read_cells(
    path: Path, options: ReadOptions = _DETECT, needed: Collection[str] | None = None
) -> tuple[pd.DataFrame, str | None]:
    """A file's non-empty rows, with text still as text, and its separator if it has one.

    Columns that are not ``needed`` may be left unread, where that changes no row.
    """
    _check_options(path, options)
    separator = None
    with errors_naming(path.name):
        kind = formats.format_of(path)
        if formats.is_delimited(path):
            cells, separator = _text_cells(path, options, needed)
        else:
            with formats.unpacked(path) as plain:
                if kind in formats.SPREADSHEETS:
                    cells = formats.read_spreadsheet(plain, options.sheet, options.header_row)
                elif kind in formats.PARQUET:
                    cells = formats.read_parquet(plain, needed)
                else:
                    cells = formats.read_statistical(plain, options.encoding, needed)
            for position, (_, column) in enumerate(cells.items()):
                if column.dtype.kind == "O":
                    cells.isetitem(position, as_text(column))
    filled = _filled_rows(cells)
    if needed is not None and len(cells) and kind not in formats.SPREADSHEETS:
        last = next(map(str, cells.iloc[-1].dropna()), "")
        if not filled.all() or may_be_footer(last):  # only all the columns show if a row is data
            return read_cells(path, options)
    if not filled.all():
        cells = cells[filled]
    empty_unnamed = [
        j for j, name in enumerate(cells) if name == unnamed(j) and cells.iloc[:, j].isna().all()
    ]
    if empty_unnamed:
        cells = cells.iloc[:, np.delete(np.arange(cells.shape[1]), empty_unnamed)]
    return without_footer(cells.reset_index(drop=True), path.name), separator


def _text_cells(
    path: Path, options: ReadOptions, needed: Collection[str] | None
) -> tuple[pd.DataFrame, str]:
    file = inspect_text(path, options)
    try:
        names, columns = _text_columns(file, needed)
    except UnicodeError:  # further down than the rows from which the encoding was judged
        file = inspect_text(path, options, sample=None)
        names, columns = _text_columns(file, None)
    for j, column in enumerate(columns):
        columns[j] = pd.array(trimmed(column), dtype="str")  # in place, to free the original
    cells = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return cells.set_axis(names, axis=1), file.separator


def _text_columns(file: TextFile, needed: Collection[str] | None) -> tuple[list[str], list[Any]]:
    some = [j for j, name in enumerate(file.names) if needed is None or name in needed]
    # Picking columns means streaming the file on one thread, which pays only if they are few.
    if 2 * len(some) <= len(file.names) and (table := file.read_some(some)) is not None:
        return [file.names[j] for j in some], table.columns
    remedy = "Read only some of its columns, or save it as Parquet."
    require_memory(_LEAST_GROWTH * file.path.stat().st_size, "all of it", remedy)
    return file.names, file.read().columns


def _filled_rows(cells: pd.DataFrame) -> np.ndarray:
    filled = np.zeros(len(cells), dtype=bool)
    for _, column in cells.items():
        filled |= column.notna().to_numpy()
        if filled.all():
            break
    return filled


def require_file(path: Path) -> None:
    """Refuse a path that leads nowhere, or to a folder or a pipe."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """Turn whatever a reader raises about a file's content into a ValueError that names it."""
    try:
        yield
    except (MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:  # each library has its own classes for a damaged file
        raise ValueError(f"Cannot read {name}: {error}") from error


def as_list(names: str | Collection[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def options_for(path: Path) -> list[str]:
    """The options of :func:`read_table` that apply to a file's format."""
    require_file(path)
    with errors_naming(path.name):
        kind = formats.format_of(path)
    if kind in formats.SPREADSHEETS:
        return ["decimal", "sheet", "header_row"]
    if kind in formats.STATISTICAL:
        return ["decimal", "encoding"]
    if kind in formats.PARQUET:
        return ["decimal"]
    return ["decimal", "encoding", "separator", "header_row"]


def _check_options(path: Path, options: ReadOptions) -> None:
    applicable = options_for(path)
    with errors_naming(path.name):
        for name, value in asdict(options).items():
            if value is not None and name not in applicable:
                kind = formats.format_of(path) or "text"
                raise ValueError(f"{name} does not apply to a {kind} file.")
        if (row := options.header_row) is not None and row < 1:
            raise ValueError(f"header_row counts from 1, so it cannot be {row}.")
