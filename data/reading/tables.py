"""Reading a table from a file as people really save it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from riverside.data.checks import with_places
from riverside.data.reading import formats
from riverside.data.reading.cells import MISSING, as_text
from riverside.data.reading.columns import as_list, typed_columns
from riverside.data.reading.delimited import TextFile, inspect_text
from riverside.data.reading.layout import (
    ReadOptions,
    find_column,
    matching_columns,
    may_be_footer,
    unnamed,
    without_footer,
)
from riverside.data.reading.numerals import check_decimal
from riverside.data.reading.r_files import read_r
from riverside.data.reading.text import trimmed
from riverside.data.reading.value_labels import LABELS, Labels, Wanted, with_labels
from riverside.runtime.memory import require_memory

type Marks = str | float | Collection[str | float]

_LEAST_GROWTH = 2  # reading a text file takes at least this many times its size


@dataclass(frozen=True)
class Meanings:
    """What the caller has said of a file's values, as in `read_table`.

    ``amounts`` must hold numbers too, but their labels are not to be passed over for their codes.
    """

    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    amounts: Sequence[str] = ()
    real: Sequence[str] = ()
    missing: Collection[str] = MISSING
    missing_in: Mapping[str, Collection[str]] = field(default_factory=dict)
    decimal: str | None = None
    dash: str | None = None

    @property
    def named(self) -> list[str]:
        return [*self.text, *self.numeric, *self.amounts, *self.real, *self.missing_in]

    def labelled(self, column: pd.Series, labels: Labels, headers: list[str]) -> pd.Series:
        """`with_labels`, for one of the ``headers``."""

        def among(names: Collection[str]) -> list[str]:
            position = headers.index(column.name)
            return [name for name in names if position in matching_columns(headers, name)]

        kinds: dict[Wanted, Sequence[str]] = {
            "text": self.text,
            "codes": self.numeric,
            "amounts": self.amounts,
        }
        wanted = next((kind for kind, names in kinds.items() if among(names)), None)
        own = [mark for name in among(self.missing_in) for mark in self.missing_in[name]]
        return with_labels(column, labels, wanted, [*self.missing, *own], bool(among(self.real)))


_DETECT, _USUAL = ReadOptions(), Meanings()


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    text: Sequence[str] = (),
    numeric: Sequence[str] = (),
    missing: Marks | Mapping[str, Marks] = MISSING,
    real: Sequence[str] = (),
    dash: Literal["zero", "missing"] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Stata, SPSS, SAS, R or Parquet file, compressed or not.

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
        Columns that must hold numbers. A word in one is an error. A scale with value labels gives
        its codes.
    missing : list, or dict of lists by column
        What marks a missing value besides an empty cell: words in any letter case, numbers however
        they are written, or value labels. A list replaces the usual marks, and a dict adds to them.
    real : list of str
        Columns whose codes are amounts, even under a label such as "Not applicable".
    dash : {"zero", "missing"}, optional
        What a dash among numbers is, for an accounting format, where it could be either.
    decimal : {".", ","}, optional
        The decimal mark, for a file whose numbers read both ways.
    sheet : str, optional
        The sheet, or R's data frame, for a file with several tables.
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
    by_column = missing if isinstance(missing, Mapping) else {}
    missing_in = {name: _marks(own) for name, own in by_column.items()}
    everywhere = MISSING if isinstance(missing, Mapping) else _marks(missing)
    meanings = Meanings(
        as_list(text), as_list(numeric), (), as_list(real), everywhere, missing_in, decimal, dash
    )
    options = ReadOptions(sheet, encoding, separator, header_row)
    return read_as(Path(path).expanduser(), columns, meanings, options)


def _marks(given: Marks) -> Collection[str]:
    one = isinstance(given, str) or not isinstance(given, Collection)
    return [str(given)] if one else list(map(str, given))  # type: ignore[arg-type]


def read_as(
    file: Path, columns: Sequence[str] | None, meanings: Meanings, options: ReadOptions
) -> pd.DataFrame:
    """`read_table`, with its arguments gathered."""
    check_decimal(meanings.decimal)
    if meanings.dash not in (None, "zero", "missing"):
        raise ValueError(f"dash must be 'zero' or 'missing', not {meanings.dash!r}.")
    named = [*as_list(() if columns is None else columns), *meanings.named]
    headers = (read_header(file, options) if named else None) or []
    found = _headers_for(named, headers, file) if headers else []
    needed = found if found and columns is not None else None
    with naming_lines(file, options):
        cells, separator = read_cells(file, options, needed, meanings)
        _headers_for(named, list(cells.columns), file)

        def read_all() -> pd.DataFrame:
            return _filled_cells(file, options, needed, whole=True)[0]

        return typed_columns(
            cells,
            columns,
            meanings.text,
            [*meanings.numeric, *meanings.amounts],
            meanings.missing,
            meanings.decimal,
            separator,
            read_all if cells.shape[1] < len(headers) else None,
            missing_in=meanings.missing_in,
            dash=meanings.dash,
        )


def _headers_for(names: list[str], headers: list[str], file: Path) -> list[str]:
    """The header that each name means. In a text file or a sheet, the top row is known to be a
    header, and not a person, once it has two of the names."""
    guessed = "header_row" in options_for(file)
    sure = not guessed or sum(bool(matching_columns(headers, name)) for name in set(names)) > 1
    return [headers[find_column(headers, name, sure)] for name in names]


@contextmanager
def naming_lines(path: Path, options: ReadOptions, rows: pd.Index | None = None) -> Iterator[None]:
    """Let an error give a row's line in the file, and not its position among the ``rows`` kept."""

    def describe(position: int) -> str:
        position = position if rows is None else rows[position]
        if formats.is_delimited(path):
            return f"line {inspect_text(path, options).line_of(position):,}"
        return f"row {_filled_cells(path, options, (), whole=True)[0].index[position] + 1:,}"

    try:
        yield
    except ValueError as error:
        if (message := with_places(str(error), describe)) == str(error):
            raise
        raise ValueError(message) from None


def read_header(path: Path, options: ReadOptions = _DETECT) -> list[str] | None:
    """A file's column names, or None where they cannot be had without reading all of it."""
    _check_options(path, options)
    with errors_naming(path.name):
        if formats.is_delimited(path):
            return inspect_text(path, options).names
        return formats.stored_names(path, options.encoding)


def read_cells(
    path: Path,
    options: ReadOptions = _DETECT,
    needed: Collection[str] | None = None,
    meanings: Meanings = _USUAL,
) -> tuple[pd.DataFrame, str | None]:
    """A file's non-empty rows, with text still as text, and its separator if it has one.

    Columns that are not ``needed`` may be left unread, where that changes no row.
    """
    cells, separator, labels = _filled_cells(path, options, needed)
    empty_unnamed = [
        j for j, name in enumerate(cells) if name == unnamed(j) and cells.iloc[:, j].isna().all()
    ]
    if empty_unnamed:
        cells = cells.iloc[:, np.delete(np.arange(cells.shape[1]), empty_unnamed)]
    cells, headers = without_footer(cells.reset_index(drop=True), path.name), list(cells.columns)
    for name in headers:
        if labels.get(name) and cells[name].dtype.kind != "M":
            cells[name] = meanings.labelled(cells[name], labels[name], headers)
    return cells, separator


def _filled_cells(
    path: Path, options: ReadOptions, needed: Collection[str] | None, whole: bool = False
) -> tuple[pd.DataFrame, str | None, dict[str, Labels]]:
    """The non-empty rows under their numbers in the file, the separator, and any value labels."""
    _check_options(path, options)
    separator, labels = None, {}
    with errors_naming(path.name):
        kind = formats.format_of(path)
        if formats.is_delimited(path):
            cells, separator = _text_cells(path, options, needed, whole)
        else:
            with formats.unpacked(path) as plain:
                if kind in formats.SPREADSHEETS:
                    cells = formats.read_spreadsheet(plain, options.sheet, options.header_row)
                elif kind in formats.R_FILES:
                    cells = read_r(plain, options.sheet)
                elif kind in formats.PARQUET:
                    cells = formats.read_parquet(plain, None if whole else needed)
                    cells = cells.reset_index(drop=True)
                else:
                    cells = formats.read_statistical(plain, options.encoding, needed, whole=whole)
            labels = cells.attrs.pop(LABELS, {})
            for position, (_, column) in enumerate(cells.items()):
                if column.dtype.kind == "O":
                    cells.isetitem(position, as_text(column))
    filled = _filled_rows(cells)
    if needed is not None and len(cells) and not whole:
        last = next(map(str, cells.iloc[-1].dropna()), "")
        if not filled.all() or may_be_footer(last):  # only all the columns show if a row is data
            return _filled_cells(path, options, needed, whole=True)
    return cells if filled.all() else cells[filled], separator, labels


def _text_cells(
    path: Path, options: ReadOptions, needed: Collection[str] | None, whole: bool
) -> tuple[pd.DataFrame, str]:
    file = inspect_text(path, options)
    try:
        names, columns = _text_columns(file, needed, whole)
    except UnicodeError:  # further down than the rows from which the encoding was judged
        file = inspect_text(path, options, sample=None)
        # A stray byte should not refuse a whole table, of which most columns will go unused.
        strict = needed if needed or options.encoding else ()
        names, columns = _text_columns(file, strict, whole=True)
    for j, column in enumerate(columns):
        columns[j] = pd.array(trimmed(column), dtype="str")  # in place, to free the original
    cells = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return cells.set_axis(names, axis=1), file.separator


def _text_columns(
    file: TextFile, needed: Collection[str] | None, whole: bool
) -> tuple[list[str], list[Any]]:
    some = [j for j, name in enumerate(file.names) if needed is None or name in needed]
    # Picking columns means streaming the file on one thread, which pays only if they are few.
    few = not whole and 2 * len(some) <= len(file.names)
    if few and (table := file.read_some(some)) is not None:
        return [file.names[j] for j in some], table.columns
    remedy = "Read only some of its columns, or save it as Parquet."
    require_memory(_LEAST_GROWTH * file.path.stat().st_size, "all of it", remedy)
    return file.names, file.read(some).columns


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


def options_for(path: Path) -> list[str]:
    """The options of :func:`read_table` that apply to a file's format."""
    require_file(path)
    with errors_naming(path.name):
        kind = formats.format_of(path)
    if kind in formats.SPREADSHEETS:
        return ["decimal", "sheet", "header_row"]
    if kind in formats.R_FILES:
        return ["decimal", "sheet"]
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
