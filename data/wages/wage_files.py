"""A source of wage records, as a stream of rows that need not fit in memory."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa

from riverside.data.reading import formats
from riverside.data.reading.cells import as_text
from riverside.data.reading.delimited import inspect_text
from riverside.data.reading.layout import ReadOptions, find_column
from riverside.data.reading.numerals import check_decimal
from riverside.data.reading.tables import errors_naming, read_cells, read_header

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
    person, quarter, earnings, year : str, optional
        This file's names for the columns, where they differ from those in :class:`Columns`.
    decimal, sheet, encoding, separator, header_row : optional
        As in :func:`read_table`.
    day_first : bool, optional
        As in :class:`Columns`.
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

    def __post_init__(self) -> None:
        check_decimal(self.decimal)


def require_wage_columns(file: WageFile, name: str) -> None:
    """Refuse a wrong column name from the header alone, where the format allows."""
    if isinstance(file.source, pd.DataFrame):
        headers: list[str] | None = list(file.source.columns)
    else:
        headers = read_header(Path(file.source).expanduser(), _options(file))
    if headers is not None:
        with errors_naming(name):
            for column in _column_names(file):
                find_column(headers, column)


def open_wages(file: WageFile, name: str) -> tuple[Iterator[pa.Table], str | None]:
    """A file's id, quarter, earnings and any year, in chunks; and its separator if it has one."""
    names = _column_names(file)
    if isinstance(file.source, pd.DataFrame):
        return _named_errors(name, _frame_chunks(file.source, names)), None
    path = Path(file.source).expanduser()
    with errors_naming(name):
        kind = formats.format_of(path)
        if formats.is_delimited(path):
            text = inspect_text(path, _options(file), sample=_ENCODING_SAMPLE)
            positions = [find_column(text.names, column) for column in names]
            return _named_errors(name, text.chunks(positions)), text.separator
    if kind in formats.SPREADSHEETS:  # a sheet has at most a million rows
        cells, _ = read_cells(path, _options(file))
        return _named_errors(name, _frame_chunks(cells, names)), None
    if kind in formats.PARQUET:
        return _named_errors(name, _parquet_chunks(path, names)), None
    return _named_errors(name, _statistical_chunks(path, names, file.encoding)), None


def _options(file: WageFile) -> ReadOptions:
    return ReadOptions(file.sheet, file.encoding, file.separator, file.header_row)


def _column_names(file: WageFile) -> list[str]:
    return [column for column in (file.person, file.quarter, file.earnings, file.year) if column]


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
