"""The columns that a command was not told of, in case one shows that rows came in groups.

They serve that check alone, so nothing in them may stop a run or raise a warning. A sample of the
rows rules most of them out, and only the rest are read in full.
"""

import argparse
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from riverside.data.checks import as_treatment
from riverside.data.grouping import FEWEST_IN_ARM, GLANCE_MISCODED, one_arm_groups
from riverside.data.reading.cells import MISSING, is_text, without_markers
from riverside.data.reading.delimited import TextFile, inspect_text
from riverside.data.reading.formats import is_delimited
from riverside.data.reading.layout import ReadOptions, find_column
from riverside.data.reading.tables import read_cells, read_header
from riverside.data.reading.text import trimmed
from riverside.runtime.seeds import Stream, generator

# Groups that matter have at least half a partner for each row. A sample of 20 sqrt(n) rows then
# holds about 100 pairs of partners, so a column with hardly any can be ruled out.
SAMPLE_FACTOR, FEWEST_REPEATS = 20, 5
MOST_CELLS = 20_000_000  # read at a time


def with_suspects(args: argparse.Namespace, table: pd.DataFrame, site: str | None) -> pd.DataFrame:
    """``table``, from `read_columns`, beside the file's other columns that may group its rows.

    An id need be unique only within a ``site``.
    """
    if args.independent:
        return table
    try:
        with warnings.catch_warnings(action="ignore"):
            suspects = _suspects(args, table, site)
    except (ValueError, MemoryError):  # a fault in a column that is used is reported elsewhere
        return table
    return pd.concat([table, *suspects], axis=1) if suspects else table


def _suspects(args: argparse.Namespace, table: pd.DataFrame, site: str | None) -> list[pd.Series]:
    options = ReadOptions(args.sheet, args.encoding, args.separator, args.header_row)
    size = min(len(table), SAMPLE_FACTOR * math.isqrt(len(table)))
    chosen = generator(args.seed, Stream.SAMPLED_ROWS).choice(len(table), size, replace=False)
    sample = table.iloc[np.sort(chosen)]
    treated = as_treatment(sample[args.treatment])
    sites = np.zeros(size, dtype=int) if site is None else pd.factorize(sample[site])[0]
    markers = list(MISSING if args.missing is None else args.missing)
    groupings: set[bytes] = set()

    def plain(column: pd.Series) -> pd.Series:
        return without_markers(column, markers) if is_text(column) else column

    def is_suspect(column: pd.Series) -> bool:
        """Of columns that group the sample alike, only the first is."""
        group = one_arm_groups(plain(column), treated, sites, GLANCE_MISCODED)
        if group is None or group.tobytes() in groupings:
            return False
        size = np.bincount(group[group >= 0])
        if len(size) < FEWEST_IN_ARM or (size - 1).sum() < FEWEST_REPEATS:
            return False
        groupings.add(group.tobytes())
        return True

    headers = read_header(args.file, options)
    wanted = None if headers is None else _others(headers, table)
    if wanted and is_delimited(args.file):
        cells = _sample_of_text(inspect_text(args.file, options), wanted, sample.index.to_numpy())
        wanted, groupings = [name for name in wanted if is_suspect(cells[name])], set()
    found = []
    for batch in _batches(wanted, table.attrs["rows_in_file"]):
        cells = read_cells(args.file, options, batch)[0]
        for name in _others(list(cells), table) if batch is None else batch:
            if name in cells and is_suspect(cells[name].iloc[sample.index]):
                found.append(_compact(plain(cells[name].iloc[table.index])))
    return found


def _others(headers: list[str], table: pd.DataFrame) -> list[str]:
    """The headers that the table lacks. One that is repeated could not be named in a flag."""
    used = {headers[find_column(headers, name)] for name in table.attrs["read"]} | set(table)
    names = pd.Index(headers).drop_duplicates(keep=False)
    return [name for name in names if name not in used]


def _batches(names: list[str] | None, rows: int) -> list[list[str]] | list[None]:
    """A few columns at a time, or None for all of a file whose header cannot be read alone."""
    if names is None:
        return [None]
    step = max(1, MOST_CELLS // rows)
    return [names[start : start + step] for start in range(0, len(names), step)]


def _sample_of_text(file: TextFile, names: list[str], rows: np.ndarray) -> pd.DataFrame:
    """Some rows of a delimited file, in one pass that holds little of it."""

    def parts(file: TextFile) -> Iterator[pa.Table]:
        start = 0
        for chunk in file.chunks(range(len(file.names))):
            filled = _filled_rows(chunk)
            first, last = np.searchsorted(rows, [start, start + len(filled)])
            yield chunk.take(filled[rows[first:last] - start])
            start += len(filled)

    try:
        cells = pa.concat_tables(parts(file))
    except UnicodeError:  # only equality matters here, and every byte is a letter of Latin-1
        cells = pa.concat_tables(parts(replace(file, encoding="latin-1")))
    columns = dict(zip(file.names, cells.combine_chunks().columns, strict=True))
    return pd.DataFrame({name: pd.array(trimmed(columns[name]), dtype="str") for name in names})


def _filled_rows(chunk: pa.Table) -> np.ndarray:
    """The positions of the rows that `read_table` counts, which are those that are not blank."""
    filled = np.zeros(len(chunk), dtype=bool)
    for column in chunk.itercolumns():
        filled |= trimmed(column).is_valid().to_numpy(zero_copy_only=False)
        if filled.all():
            break
    return np.flatnonzero(filled)


def _compact(column: pd.Series) -> pd.Series:
    """Numbers where that merges no values, so that a copy of the outcome is known for one."""
    if not is_text(column):
        return column
    codes, values = pd.factorize(column)
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").astype(float)
    if numbers.notna().all() and numbers.is_unique:
        return pd.Series(np.append(numbers, np.nan)[codes], column.index, name=column.name)
    return column.astype("category")
