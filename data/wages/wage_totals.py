"""One pass over each wage file, on DuckDB: earnings by person and quarter since entry."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from riverside.data.reading.cells import MISSING, as_text
from riverside.data.reading.numerals import (
    ambiguous_number,
    find_decimal,
    number_sql,
    parse_numbers,
)
from riverside.data.reading.sql import large_database, run_long
from riverside.data.wages.ids import IdRule, keys, require_unambiguous_ids, spellings
from riverside.data.wages.quarters import not_dates, parse_dates, quarter_numbers
from riverside.data.wages.wage_files import WageFile, open_wages
from riverside.runtime.progress import progress_bar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Listed people's rows. ``respelled`` and ``unread`` are NULL where the id is spelled
# as in the list and the amount is a number.
_LISTED = """
CREATE OR REPLACE TEMP TABLE listed AS
SELECT person, entry, period, nullif(written, spelling) AS respelled, {amount} AS amount,
    if(isfinite(amount), NULL, coalesce(trim(earnings::VARCHAR), '')) AS unread
FROM records JOIN people USING (key)
"""
_SPELLINGS = """
SELECT person, spelling, coalesce(respelled, spelling) AS written, treated
FROM found JOIN people USING (person) ORDER BY person
"""
_AROUND_ENTRY = """
SELECT person, quarter - entry - $first AS position, if(unread IS NULL, amount, 'NaN') AS amount
FROM listed JOIN calendar USING (period)
WHERE quarter - entry BETWEEN $first AND $last
"""


@dataclass(frozen=True)
class FileCounts:
    """What one wage file held.

    ``anonymous`` counts rows without an id, and ``by_quarter`` all rows by quarter number.
    ``listed`` counts the rows of listed people, and ``blank`` those of them without earnings.
    ``found`` are the positions of the people with a row, of whom ``respelled`` have their id
    spelled otherwise.
    """

    rows: int
    anonymous: int
    by_quarter: pd.Series
    listed: int
    blank: int
    found: NDArray[np.int64]
    respelled: int


def sum_wages(
    people: pd.DataFrame, files: dict[str, WageFile], quarters: range, ids: IdRule
) -> tuple[NDArray[np.float64], dict[str, FileCounts]]:
    """Earnings from all employers and files, lined up on entry.

    Parameters
    ----------
    people : DataFrame
        A row for each person: ``key``, ``spelling``, ``treated`` and ``entry``, a quarter number.
    files : dict
        Wage files by name, with their columns filled in.
    quarters : range
        The quarters wanted, relative to entry.
    ids : {"auto", "exact", "loose"}

    Returns
    -------
    earnings : array (people, quarters)
        Zero without a record, and NaN if a record has no amount.
    counts : dict
        A :class:`FileCounts` for each file.
    """
    earnings = np.zeros((len(people), len(quarters)))
    numbered, counts = people.assign(person=range(len(people))), {}
    with large_database() as database:
        _load(database, "people", numbered.astype({"person": "int32", "entry": "int16"}))
        for name, file in files.items():
            tally = _scan(database, name, file, exact=ids == "exact")
            counts[name] = _check_and_count(database, name, file, tally, ids)
            window = {"first": quarters[0], "last": quarters[-1]}
            for batch in database.sql(_AROUND_ENTRY, params=window).to_arrow_reader():
                person, position, amount = (column.to_numpy() for column in batch.columns)
                # A GROUP BY would build a hash table nearly as large as its input.
                np.add.at(earnings.ravel(), person.astype(int) * len(quarters) + position, amount)
    # Sums come in no fixed order, and a corrected record must cancel to exactly zero.
    return earnings.round(6, out=earnings), counts


class _Tally:
    """Counts everyone's rows as they pass, by period: a quarter or a date, as it is written.

    A file has few periods, and how to read one (is 1/4/95 in April?) may depend on the others. So
    each gets a code now, and its quarter when the file has ended.
    """

    def __init__(self) -> None:
        self.codes: dict[object, int] = {}
        self.rows: Counter[int] = Counter()
        self.anonymous = 0

    def records(self, chunk: pa.Table, exact: bool) -> pa.RecordBatch:
        """Count a chunk of id, quarter, earnings and perhaps year, and prepare it for the join."""
        ids, period, earnings, *year = (column.combine_chunks() for column in chunk.columns)
        if year:
            parts = [part.cast(pa.string()) for part in (year[0], period)]
            period = pc.binary_join_element_wise(*parts, "Q")
        elif pa.types.is_timestamp(period.type):
            period = period.cast(pa.date32())
        encoded = period.dictionary_encode(null_encoding="encode")
        values, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        codes = [self.codes.setdefault(value, len(self.codes)) for value in values]
        self.rows.update(dict(zip(codes, np.bincount(indices).tolist(), strict=True)))
        written = spellings(ids)
        if written.null_count:  # count rows without an id, unless they lack a period too
            dated = np.array([bool(str(value or "").strip("Q ")) for value in values])
            self.anonymous += int(dated[indices][np.array(written.is_null())].sum())
        columns = [keys(written, exact), written, np.array(codes, np.int32)[indices], earnings]
        return pa.record_batch(columns, names=["key", "written", "period", "earnings"])


def _scan(database: "DuckDBPyConnection", name: str, file: WageFile, exact: bool) -> _Tally:
    """Fill the table ``listed`` from one file."""
    chunks, separator = open_wages(file, name)
    tally = _Tally()
    batches = (tally.records(chunk, exact) for chunk in chunks if len(chunk))
    first = next(batches, None)
    if first is None:
        raise ValueError(f"{name} has no rows.")
    faults: list[Exception] = []

    def batches_with_progress() -> Iterator[pa.RecordBatch]:
        try:
            for batch in chain([first], batches):
                yield batch.cast(first.schema)
                bar.update(len(batch))
        except Exception as error:  # DuckDB would replace it with an error of its own
            faults.append(error)

    amount = _amount_sql(first["earnings"][:20_000], file.decimal, separator)
    with progress_bar(0, name) as bar:
        bar.unit, bar.unit_scale = " rows", True
        stream = pa.RecordBatchReader.from_batches(first.schema, batches_with_progress())
        database.from_arrow(stream).create_view("records")
        run_long(database, _LISTED.format(amount=amount))
    if faults:
        raise faults[0]
    return tally


def _amount_sql(sample: pa.Array, decimal: str | None, separator: str | None) -> str:
    """SQL for the column ``earnings`` as a number, judged from its first rows."""
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    if any(test(sample.type) for test in numeric):
        return "earnings::DOUBLE"
    text = "earnings::VARCHAR"
    if mark := decimal or find_decimal([as_text(sample.to_pandas())], separator):
        return number_sql(text, mark)
    # The first rows do not show the decimal mark, so take only what has one reading.
    point, comma = number_sql(text, "."), number_sql(text, ",")
    return f"if({point} <> {comma}, NULL, coalesce({point}, {comma}))"


def _check_and_count(
    database: "DuckDBPyConnection", name: str, file: WageFile, tally: _Tally, ids: IdRule
) -> FileCounts:
    """Refuse what cannot be read in listed people's rows, and fill the table ``calendar``."""
    database.execute(
        "CREATE OR REPLACE TEMP TABLE found AS SELECT DISTINCT person, respelled FROM listed"
    )
    found = _fetch(
        database, "SELECT person, count(respelled) > 0 AS respelled FROM found GROUP BY ALL"
    )
    if ids == "auto" and found["respelled"].any():
        require_unambiguous_ids(_fetch(database, _SPELLINGS), name)
    listed = _fetch(database, "SELECT period, count(*) AS rows FROM listed GROUP BY ALL")
    periods = pd.DataFrame({"written": list(tally.codes)}, dtype=object)
    periods["rows"] = pd.Series(tally.rows)
    periods["listed"] = listed.set_index("period")["rows"].reindex(periods.index, fill_value=0)
    try:
        blank = _blank_amounts(database, file)
        periods["quarter"] = _quarters(periods, file)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    known = periods.dropna(subset="quarter").astype({"quarter": int})
    _load(database, "calendar", known[["quarter"]].reset_index(names="period"))
    return FileCounts(
        rows=int(periods["rows"].sum()),
        anonymous=tally.anonymous,
        by_quarter=known.groupby("quarter")["rows"].sum(),
        listed=int(periods["listed"].sum()),
        blank=blank,
        found=found["person"].to_numpy(),
        respelled=int(found["respelled"].sum()),
    )


def _blank_amounts(database: "DuckDBPyConnection", file: WageFile) -> int:
    """Count the amounts that are missing, and refuse any other that is no number."""
    unread = _fetch(
        database,
        """SELECT unread, count(*) AS rows FROM listed WHERE unread IS NOT NULL
        GROUP BY unread ORDER BY rows DESC, unread LIMIT 100""",
    )
    strays = unread.loc[~unread["unread"].str.lower().isin(["", *MISSING]), "unread"]
    if strays.empty:
        return int(unread["rows"].sum())
    readable = [np.isfinite(parse_numbers(strays.head(1), mark))[0] for mark in ".,"]
    if all(readable):
        raise ambiguous_number(file.earnings, strays.iloc[0])
    cause = ", whose decimal mark is not the file's" if any(readable) else ""
    raise ValueError(
        f"Column {file.earnings!r} must hold numbers, but has {strays.iloc[0]!r}{cause}."
    )


def _quarters(periods: pd.DataFrame, file: WageFile) -> NDArray[np.float64]:
    """Each period's quarter number. One that no listed person has may be unreadable."""
    written = as_text(periods["written"]).rename(file.quarter)
    if file.year:  # which was joined on with a Q, to quarters such as 3, 3.0 or Q3
        written = written.str.replace(r"(?i)\.0+\b|\.0+(?=Q)|\s", "", regex=True)
        written = written.str.replace(r"(?i)Q(q|qtr|quarter)(?=\d)", "Q", regex=True)
    numbers = quarter_numbers(parse_dates(written, file.day_first, strict=False))
    unread = written[np.isnan(numbers) & (periods["listed"] > 0)]
    if rows := periods.loc[unread.index[unread.isna()], "listed"].sum():
        raise ValueError(f"Column {file.quarter!r} is missing in {rows:,} of listed people's rows.")
    if unread.empty:
        return numbers
    if unread.str.fullmatch(r"(?i)q?[1-4]").all():
        raise ValueError(
            f"Column {file.quarter!r} holds quarters without a year. Name the year's column, "
            "as in Columns(year='year') or --year."
        )
    raise not_dates(file.quarter, unread.sort_values())


def _load(database: "DuckDBPyConnection", table: str, frame: pd.DataFrame) -> None:
    database.execute(f"DROP TABLE IF EXISTS {table}")
    database.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)).create(table)


def _fetch(database: "DuckDBPyConnection", query: str) -> pd.DataFrame:
    return database.sql(query).to_arrow_table().to_pandas()
