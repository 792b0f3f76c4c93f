"""A source of wage records, as a stream of rows that need not fit in memory."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa

from riverside.data.frames import as_pandas
from riverside.data.reading import formats
from riverside.data.reading.cells import as_text
from riverside.data.reading.delimited import inspect_text
from riverside.data.reading.layout import ReadOptions, find_column
from riverside.data.reading.numerals import check_decimal
from riverside.data.reading.tables import errors_naming, read_cells, read_header, require_file
from riverside.data.wages.fixed_width import Layout, fields_of, fixed_chunks
from riverside.data.wages.quarters import format_pattern

type Source = pd.DataFrame | str | os.PathLike[str]

CHUNK_ROWS = 250_000
_ENCODING_SAMPLE = 1 << 22


@dataclass(frozen=True, eq=False)
class WageFile:
    """A wage file that needs settings of its own.

    Parameters
    ----------
    source : path or DataFrame
        The wage records.
    person, quarter, earnings, year, employer : str, optional
        This file's names for the columns, where they differ from those in :class:`Columns`.
    decimal, sheet, encoding, separator, header_row : optional
        As in :func:`read_table`.
    day_first, quarter_format, missing : optional
        As in :class:`Columns`.
    layout : dict, optional
        For a fixed-width file, each field's first and last position, counted from 1, and any
        implied decimals: ``{"person": (1, 9), "quarter": (10, 14), "earnings": (15, 23, 2)}``.
        Lines down to ``header_row`` are passed over.
    """

    source: Source = field(repr=False)
    person: str | None = None
    quarter: str | None = None
    earnings: str | None = None
    year: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    day_first: bool | None = None
    employer: str | None = None
    quarter_format: str | None = None
    missing: Collection[str | float] | None = None
    layout: Layout | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", as_pandas(self.source))
        check_decimal(self.decimal)
        if self.quarter_format:
            format_pattern(self.quarter_format)
        if self.layout is not None:
            fields_of(self.layout)
            text = not isinstance(self.source, pd.DataFrame)
            if not (text and formats.is_delimited(self.path)) or self.sheet or self.separator:
                raise ValueError("A layout applies only to a text file without a separator.")

    @property
    def path(self) -> Path:
        """Where the file is, if the source is one."""
        return Path(self.source).expanduser()

    @property
    def roles(self) -> dict[str, str]:
        """The names of the columns that are read, by the part that each plays."""
        roles = ("person", "quarter", "earnings", "year", "employer")
        return {role: name for role in roles if (name := getattr(self, role))}


def require_wage_columns(file: WageFile, name: str) -> None:
    """Refuse a wrong column name from the header alone, where the format allows."""
    if isinstance(file.source, pd.DataFrame):
        headers: list[str] | None = list(file.source.columns)
    elif file.layout is not None:
        require_file(file.path)
        headers = list(file.layout)
    else:
        headers = read_header(file.path, _options(file))
    if headers is not None:
        with errors_naming(name):
            for column in file.roles.values():
                find_column(headers, column)


def open_wages(file: WageFile, name: str) -> tuple[Iterator[pa.Table], str | None]:
    """The columns of a file's ``roles``, in chunks; and its separator if it has one."""
    names = list(file.roles.values())
    if isinstance(file.source, pd.DataFrame):
        return _named_errors(name, _frame_chunks(file.source, names)), None
    path = file.path
    if file.layout is not None:
        given = list(fields_of(file.layout).values())
        fields = {role: given[find_column(list(file.layout), n)] for role, n in file.roles.items()}
        chunks = fixed_chunks(path, fields, file.encoding, file.header_row or 0)
        return _named_errors(name, chunks), None
    with errors_naming(name):
        kind = formats.format_of(path)
        if formats.is_delimited(path):
            text = inspect_text(path, _options(file), sample=_ENCODING_SAMPLE)
            positions = [find_column(text.names, column) for column in names]
            return _named_errors(name, text.chunks(positions)), text.separator
    if kind in formats.SPREADSHEETS | formats.R_FILES:  # which can only be read whole
        cells, _ = read_cells(path, _options(file))
        return _named_errors(name, _frame_chunks(cells, names)), None
    if kind in formats.PARQUET:
        return _named_errors(name, _parquet_chunks(path, names)), None
    return _named_errors(name, _statistical_chunks(path, names, file.encoding)), None


def locate(file: WageFile, row: int) -> str:
    """Where a record is, from its position among those read. Messages show this, never its text."""
    if file.layout is not None:
        return f"line {row + 1 + (file.header_row or 0):,}"
    if isinstance(file.source, pd.DataFrame) or not formats.is_delimited(file.path):
        return f"row {row + 1:,} of the data"
    text = inspect_text(file.path, _options(file), sample=_ENCODING_SAMPLE)
    return f"line {text.line_of(row, blank_rows=True):,}"


def _options(file: WageFile) -> ReadOptions:
    return ReadOptions(file.sheet, file.encoding, file.separator, file.header_row)


def _frame_chunks(frame: pd.DataFrame, names: Sequence[str]) -> Iterator[pa.Table]:
    chosen = frame.iloc[:, [find_column(list(frame.columns), name) for name in names]]
    for start in range(0, len(chosen), CHUNK_ROWS):
        part = chosen.iloc[start : start + CHUNK_ROWS]
        yield pa.table({str(j): _for_duckdb(column) for j, (_, column) in enumerate(part.items())})


def _for_duckdb(column: pd.Series) -> pa.Array:
    """A column in a type that DuckDB reads as pandas does."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _for_duckdb(column.cat.categories.to_series()).take(
            pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy())
        )
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":
        column = column.dt.tz_localize(None)
    return pa.array(as_text(column) if column.dtype == object else column)


def _parquet_chunks(path: Path, names: Sequence[str]) -> Iterator[pa.Table]:
    from pyarrow import parquet

    # Arrow reads periods as bare integers until pandas has converted one, which registers the type.
    pa.array(pd.array([], dtype="period[Q]"))
    with (
        formats.unpacked(path) as plain,
        # Without a buffer, a file of one row group would be read whole.
        parquet.ParquetFile(plain, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        headers = file.schema_arrow.names
        chosen = [headers[find_column(headers, name)] for name in names]
        for batch in file.iter_batches(CHUNK_ROWS, columns=chosen):
            yield pa.table(
                {str(j): _arrow_for_duckdb(batch[name]) for j, name in enumerate(chosen)}
            )


def _arrow_for_duckdb(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    period_or_time = isinstance(column.type, pa.BaseExtensionType) or pa.types.is_timestamp(
        column.type
    )
    return _for_duckdb(column.to_pandas()) if period_or_time else column


def _statistical_chunks(
    path: Path, names: Sequence[str], encoding: str | None
) -> Iterator[pa.Table]:
    with formats.unpacked(path) as plain:
        headers = formats.stored_names(plain, encoding) or []
        chosen = [headers[find_column(headers, name)] for name in names]
        # Each read seeks from the start of the file, so these chunks are large.
        size, start = 8 * CHUNK_ROWS, 0
        while True:
            frame = formats.read_statistical(
                plain, encoding, labels=False, usecols=chosen, row_offset=start, row_limit=size
            )
            yield from _frame_chunks(frame, chosen)
            if len(frame) < size:
                return
            start += size


def _named_errors(name: str, chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    with errors_naming(name):
        yield from chunks
