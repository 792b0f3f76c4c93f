"""A source of wage records, as a stream of rows that need not fit in memory."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from riverside.data import formats
from riverside.data.cells import as_text
from riverside.data.delimited import inspect_text
from riverside.data.layout import find_column
from riverside.data.numerals import check_decimal
from riverside.data.tables import check_options, read_cells, reading

if TYPE_CHECKING:
    import pyarrow as pa

type Source = pd.DataFrame | str | os.PathLike[str]

_CHUNK_ROWS = 250_000
_ENCODING_SAMPLE = 1 << 22


@dataclass(frozen=True, eq=False)
class WageFile:
    """A wage file that needs settings of its own.

    Parameters
    ----------
    source : path or DataFrame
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


def open_wages(file: WageFile, names: Sequence[str]) -> "tuple[Iterator[pa.Table], str | None]":
    """The named columns of a wage file in chunks, and its separator if it has one."""
    if isinstance(file.source, pd.DataFrame):
        return _frame_chunks(file.source, names), None
    path = Path(file.source).expanduser()
    with reading(path):
        check_options(path, file.sheet, file.encoding, file.separator, file.header_row)
        kind = formats.format_of(path)
        if formats.is_delimited(path):
            layout = (file.encoding, file.separator, file.header_row)
            text = inspect_text(path, *layout, sample=_ENCODING_SAMPLE)
            positions = [find_column(text.names, name) for name in names]
            return _named_errors(path, text.chunks(positions)), text.separator
    if kind in formats.SPREADSHEETS:  # a sheet has at most a million rows
        cells, _ = read_cells(path, file.sheet, header_row=file.header_row)
        return _frame_chunks(cells, names), None
    if kind in formats.PARQUET:
        return _named_errors(path, _parquet_chunks(path, names)), None
    return _named_errors(path, _statistical_chunks(path, names, file.encoding)), None


def _frame_chunks(frame: pd.DataFrame, names: Sequence[str]) -> "Iterator[pa.Table]":
    import pyarrow as pa

    chosen = frame.iloc[:, [find_column(list(frame.columns), name) for name in names]]
    for start in range(0, len(chosen), _CHUNK_ROWS):
        part = chosen.iloc[start : start + _CHUNK_ROWS]
        yield pa.table({str(j): _plain(column) for j, (_, column) in enumerate(part.items())})


def _plain(column: pd.Series) -> "pa.Array":
    """A column in a type that DuckDB reads as pandas does."""
    import pyarrow as pa

    if isinstance(column.dtype, pd.CategoricalDtype):
        return _plain(column.cat.categories.to_series()).take(
            pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy())
        )
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "M":
        column = column.dt.tz_localize(None)
    return pa.array(as_text(column) if column.dtype == object else column)


def _parquet_chunks(path: Path, names: Sequence[str]) -> "Iterator[pa.Table]":
    from pyarrow import parquet

    with (
        formats.unpacked(path) as plain,
        # Without a buffer, a file of one row group would be read whole.
        parquet.ParquetFile(plain, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        headers = file.schema_arrow.names
        chosen = [headers[find_column(headers, name)] for name in names]
        for batch in file.iter_batches(_CHUNK_ROWS, columns=chosen):
            frame = batch.to_pandas(date_as_object=False)
            yield from _frame_chunks(formats.index_as_columns(frame), chosen)


def _statistical_chunks(
    path: Path, names: Sequence[str], encoding: str | None
) -> "Iterator[pa.Table]":
    with formats.unpacked(path) as plain:
        headers = list(formats.read_statistical(plain, encoding, row_limit=1).columns)
        chosen = [headers[find_column(headers, name)] for name in names]
        # Each read seeks from the start of the file, so these chunks are large.
        size, start = 8 * _CHUNK_ROWS, 0
        while True:
            rows = {"usecols": chosen, "row_offset": start, "row_limit": size}
            frame = formats.read_statistical(plain, encoding, labels=False, **rows)
            yield from _frame_chunks(frame, chosen)
            if len(frame) < size:
                return
            start += size


def _named_errors(path: Path, chunks: "Iterator[pa.Table]") -> "Iterator[pa.Table]":
    with reading(path):
        yield from chunks
