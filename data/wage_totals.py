"""One pass over each wage file, on DuckDB: earnings by person and quarter since entry."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.cells import MISSING, as_text
from riverside.data.ids import IdRule, key_sql, require_one_reading, spelling_sql
from riverside.data.numerals import ambiguous_number, find_decimal, number_sql, parse_numbers
from riverside.data.progress import progress_bar
from riverside.data.quarters import not_dates, parse_dates, quarter_numbers
from riverside.data.sql import large_database
from riverside.data.wage_files import WageFile, open_wages

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

# Rows of people who are not listed fall into one group for each quarter, with a NULL person, which
# is enough to tell the quarters that the file covers. Quarters are grouped as written, since a
# file has few spellings of them and Python can read those afterwards.
_TOTALS = """
CREATE OR REPLACE TEMP TABLE totals AS
WITH spelled AS (SELECT *, {spelling} AS written FROM records),
joined AS (
    SELECT person, quarter, year, earnings, written IS NULL AS anonymous,
        if(person IS NULL, NULL, nullif(written, spelling)) AS respelled,
        if(person IS NULL, 0, {amount}) AS amount
    FROM spelled LEFT JOIN people ON {key} = people.key
)
SELECT person, respelled, anonymous, quarter, year,
    if(isfinite(amount), NULL, coalesce(trim(earnings::VARCHAR), '')) AS unread,
    sum(amount) AS amount, count(*) AS rows
FROM joined GROUP BY ALL
"""
_SAME_QUARTER = "quarter IS NOT DISTINCT FROM quarter_as AND year IS NOT DISTINCT FROM year_as"
_SPELLED_QUARTERS = """
CREATE OR REPLACE TEMP TABLE spelled_quarters AS
SELECT row_number() OVER () AS spelled, quarter AS quarter_as, year AS year_as,
    sum(rows)::BIGINT AS all_rows,
    sum(rows) FILTER (anonymous AND nullif(trim(quarter::VARCHAR), '') IS NOT NULL)::BIGINT
        AS anonymous_rows,
    coalesce(sum(rows) FILTER (person IS NOT NULL), 0)::BIGINT AS listed_rows
FROM totals GROUP BY quarter, year
"""
_AROUND_ENTRY = f"""
SELECT person, number - entry - $first AS position, if(unread IS NULL, amount, 'NaN') AS amount
FROM totals JOIN people USING (person) JOIN spelled_quarters ON {_SAME_QUARTER}
    JOIN calendar USING (spelled)
WHERE number - entry BETWEEN $first AND $last
"""


@dataclass(frozen=True)
class FileCounts:
    """What one wage file held.

    ``anonymous`` counts rows without an id, and ``by_quarter`` all rows by quarter number.
    ``listed`` counts the rows of listed
    people, and ``blank`` those of them without earnings. ``found`` are the positions of the people
    with a row, of whom ``respelled`` have their id spelled otherwise.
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
    counts = {}
    with large_database() as database:
        _load(database, "people", people.assign(person=np.arange(len(people), dtype=np.int32)))
        for name, file in files.items():
            _scan(database, name, file, exact=ids == "exact")
            counts[name] = _review(database, name, file, ids)
            window = {"first": quarters[0], "last": quarters[-1]}
            for batch in database.sql(_AROUND_ENTRY, params=window).to_arrow_reader():
                person, position, amount = (column.to_numpy() for column in batch.columns)
                np.add.at(earnings, (person, position), amount)
    # Sums come in no fixed order, and a corrected record must cancel to exactly zero.
    return earnings.round(6), counts


def _scan(database: "DuckDBPyConnection", name: str, file: WageFile, exact: bool) -> None:
    """Fill the table ``totals`` from one file."""
    import pyarrow as pa

    roles = {"id": file.person, "quarter": file.quarter, "earnings": file.earnings}
    roles = roles | ({"year": file.year} if file.year else {})
    chunks, separator = open_wages(file, name, [str(column) for column in roles.values()])
    first = next(chunks, None)
    if first is None:
        raise ValueError(f"{name} has no rows.")
    schema = first.rename_columns(list(roles)).schema
    faults: list[BaseException] = []

    def batches() -> "Iterator[pa.RecordBatch]":
        try:
            with progress_bar(0, f"Rows of {name}") as bar:
                for chunk in chain([first], chunks):
                    yield from chunk.rename_columns(list(roles)).cast(schema).to_batches()
                    bar.update(len(chunk))
        except (Exception, KeyboardInterrupt) as error:  # DuckDB would bury it in its own
            faults.append(error)

    stream = database.from_arrow(pa.RecordBatchReader.from_batches(schema, batches()))
    stream.select("*" if file.year else "*, NULL::BOOLEAN AS year").create_view("records")
    amount = _amount_sql(first.column(2).slice(0, 20_000), file.decimal, separator)
    key = key_sql("written", exact)
    database.execute(_TOTALS.format(spelling=spelling_sql("id::VARCHAR"), key=key, amount=amount))
    if faults:
        raise faults[0]


def _amount_sql(sample: "pa.ChunkedArray", decimal: str | None, separator: str | None) -> str:
    from pyarrow import types

    if any(test(sample.type) for test in (types.is_integer, types.is_floating, types.is_decimal)):
        return "earnings::DOUBLE"
    text = "earnings::VARCHAR"
    if mark := decimal or find_decimal([as_text(sample.to_pandas())], separator):
        return number_sql(text, mark)
    # The first rows do not show the decimal mark, so take only what has one reading.
    point, comma = number_sql(text, "."), number_sql(text, ",")
    return f"if({point} <> {comma}, NULL, coalesce({point}, {comma}))"


def _review(database: "DuckDBPyConnection", name: str, file: WageFile, ids: IdRule) -> FileCounts:
    """Refuse what cannot be read in listed people's rows, and fill the table ``calendar``."""
    pairs = _fetch(
        database,
        """SELECT person, spelling, coalesce(respelled, spelling) AS written, treated
        FROM (SELECT DISTINCT person, respelled FROM totals) JOIN people USING (person)""",
    )
    if ids == "auto" and len(pairs):
        require_one_reading(pairs, name)
    database.execute(_SPELLED_QUARTERS)
    spelled = _fetch(database, "FROM spelled_quarters")
    try:
        blank = _blank_amounts(database, file)
        spelled["number"] = _quarters(spelled, file)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    known = spelled.dropna(subset="number").astype({"number": int})
    _load(database, "calendar", known[["spelled", "number"]])
    return FileCounts(
        rows=int(spelled["all_rows"].sum()),
        anonymous=int(spelled["anonymous_rows"].sum()),
        by_quarter=known.groupby("number")["all_rows"].sum(),
        listed=int(spelled["listed_rows"].sum()),
        blank=blank,
        found=pairs["person"].unique(),
        respelled=pairs.loc[pairs["written"] != pairs["spelling"], "person"].nunique(),
    )


def _blank_amounts(database: "DuckDBPyConnection", file: WageFile) -> int:
    """Count the amounts that are missing, and refuse any other that is no number."""
    unread = _fetch(
        database,
        """SELECT unread, sum(rows)::BIGINT AS rows FROM totals WHERE unread IS NOT NULL
        GROUP BY unread ORDER BY rows DESC, unread LIMIT 100""",
    )
    strays = unread.loc[~unread["unread"].str.lower().isin(["", *MISSING]), "unread"]
    if strays.empty:
        return int(unread["rows"].sum())
    readable = [np.isfinite(parse_numbers(strays.head(1), mark))[0] for mark in ".,"]
    if all(readable):
        raise ambiguous_number(file.earnings, strays.iloc[0])
    cause = ", whose decimal mark is not the file's" * int(any(readable))
    raise ValueError(
        f"Column {file.earnings!r} must hold numbers, but has {strays.iloc[0]!r}{cause}."
    )


def _quarters(spelled: pd.DataFrame, file: WageFile) -> NDArray[np.float64]:
    written = spelled["quarter_as"].rename(file.quarter)
    if file.year:
        number = as_text(written).str.replace(r"(?i)^(?:q|qtr|quarter) ?|\.0$", "", regex=True)
        year = as_text(spelled["year_as"]).str.removesuffix(".0")
        written = (year + "Q" + number).rename(file.quarter)
    numbers = quarter_numbers(parse_dates(written, file.day_first, strict=False))
    unread = np.isnan(numbers) & (spelled["listed_rows"] > 0)
    if not unread.any():
        return numbers
    text = as_text(written[unread])
    if rows := spelled.loc[text.index[text.isna()], "listed_rows"].sum():
        raise ValueError(f"Column {file.quarter!r} is missing in {rows:,} of listed people's rows.")
    if text.str.fullmatch(r"(?i)q?[1-4]").all():
        raise ValueError(
            f"Column {file.quarter!r} holds quarters without a year. Name the year's column, "
            "as in Columns(year='year')."
        )
    raise not_dates(file.quarter, text.sort_values())


def _load(database: "DuckDBPyConnection", table: str, frame: pd.DataFrame) -> None:
    import pyarrow as pa

    database.execute(f"DROP TABLE IF EXISTS {table}")
    database.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)).create(table)


def _fetch(database: "DuckDBPyConnection", query: str) -> pd.DataFrame:
    return database.sql(query).to_arrow_table().to_pandas()
