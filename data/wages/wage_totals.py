"""One pass over each wage file, on DuckDB: listed people's records, and counts of the rest."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from riverside.data.reading.cells import MISSING, as_text
from riverside.data.reading.numerals import find_decimal, number_sql, parse_numbers
from riverside.data.reading.sql import large_database, run_long
from riverside.data.wages.fixed_width import MISFIT, fields_of
from riverside.data.wages.ids import IdRule, keys, require_unambiguous_ids, spellings
from riverside.data.wages.quarters import Where, not_dates, parse_dates, quarter_numbers
from riverside.data.wages.wage_files import CHUNK_ROWS, WageFile, locate, open_wages
from riverside.runtime.progress import progress_bar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Listed people's rows. ``respelled`` and ``unread`` are NULL where the id is spelled
# as in the list and the amount is a number.
_LISTED = """
CREATE OR REPLACE TEMP TABLE listed AS
SELECT person, period, row, {employer} AS firm, nullif(written, spelling) AS respelled,
    {amount} AS amount, if(isfinite(amount), NULL, coalesce(trim(earnings::VARCHAR), '')) AS unread
FROM records JOIN people USING (key)
"""
# As with people's ids, zeros in front, hyphens and letter case do not count. 0 is no employer.
_EMPLOYER = r"""
if(lower(trim(coalesce(employer::VARCHAR, ''))) IN (FROM marks), 0,
    1 + hash(upper(regexp_replace(employer::VARCHAR, '^[ 0]+|[ -]|\.0+$', '', 'g'))) % 2147483647)
"""
_SPELLINGS = """
SELECT person, spelling, coalesce(respelled, spelling) AS written, treated, row
FROM found JOIN people USING (person) ORDER BY person
"""
_UNREAD = """
SELECT unread, row FROM listed WHERE lower(unread) NOT IN (FROM marks) ORDER BY row LIMIT 1
"""
_BLANK = "unread IS NOT NULL OR list_contains($codes::DOUBLE[], amount)"
_IN_WINDOWS = f"""
SELECT (person::BIGINT * ($last - $first + 1) + since - $first)::INTEGER AS cell,
    if({_BLANK}, 'NaN', amount) AS amount, firm::INTEGER AS employer, day, row,
    $file::SMALLINT AS file
FROM (
    SELECT *, quarter - if(quarter < entry, entry, exit) AS since
    FROM listed JOIN calendar USING (period) JOIN people USING (person)
    WHERE quarter < entry OR quarter >= exit
) WHERE since BETWEEN $first AND $last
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


def read_wages(
    people: pd.DataFrame, files: dict[str, WageFile], quarters: range, ids: IdRule
) -> tuple[pd.DataFrame, dict[str, FileCounts]]:
    """Listed people's records from all the files.

    Parameters
    ----------
    people : DataFrame
        A row for each person: ``key``, ``spelling``, ``treated``, and the quarter numbers of
        ``entry`` and ``exit``.
    files : dict
        Wage files by name, with their columns filled in.
    quarters : range
        The quarters wanted: before entry if negative, and otherwise from exit.
    ids : {"auto", "exact", "loose"}

    Returns
    -------
    records : DataFrame
        As in `Panel`.
    counts : dict
        A :class:`FileCounts` for each file.
    """
    numbered, parts, counts = people.assign(person=range(len(people))), [], {}
    types = {"person": "int32", "entry": "int16", "exit": "int16"}
    with large_database() as database:
        _load(database, "people", numbered.astype(types))
        for number, (name, file) in enumerate(files.items()):
            marks = [str(mark).strip().lower() for mark in file.missing or ()]
            _load(database, "marks", pd.DataFrame({"mark": ["", *MISSING, *marks]}))
            tally = _scan(database, name, file, exact=ids == "exact")
            codes = _missing_amounts(file, marks)
            try:
                counts[name] = _check_and_count(database, file, tally, ids, codes)
            except ValueError as error:
                raise ValueError(f"In {name}: {error}") from None
            given = {"first": quarters[0], "last": quarters[-1], "codes": codes}
            pa.default_memory_pool().release_unused()  # the reader's buffers
            found = database.sql(_IN_WINDOWS, params=given | {"file": number})
            parts.append(found.to_arrow_reader(CHUNK_ROWS).read_all())
    return pa.concat_tables(parts).to_pandas(split_blocks=True), counts


def _missing_amounts(file: WageFile, marks: list[str]) -> list[float]:
    """The marks that are numbers, which match however an amount is written."""
    if not marks:
        return []
    numbers = parse_numbers(pd.Series(marks).str.replace(r",(\d\d?)$", r".\1", regex=True))
    codes = numbers[np.isfinite(numbers)].tolist()
    implied = {field.decimals for field in fields_of(file.layout or {}).values()} - {0}
    return codes + [code / 10**decimals for code in codes for decimals in implied]


class _Tally:
    """Counts everyone's rows as they pass, by period: a quarter or a date, as it is written.

    A file has few periods, and how to read one (is 1/4/95 in April?) may depend on the others. So
    each gets a code now, and its quarter when the file has ended.
    """

    def __init__(self) -> None:
        self.codes: dict[object, int] = {}
        self.rows: Counter[int] = Counter()
        self.first_rows: dict[int, int] = {}
        self.anonymous = self.seen = 0

    def records(self, chunk: pa.Table, exact: bool) -> pa.RecordBatch:
        """Count a chunk whose columns are named for their roles, and prepare it for the join."""
        columns = {role: chunk[role].combine_chunks() for role in chunk.column_names}
        ids, period = columns.pop("person"), columns.pop("quarter")
        if "year" in columns:
            parts = [part.cast(pa.string()) for part in (columns.pop("year"), period)]
            period = pc.binary_join_element_wise(*parts, "Q")
        elif pa.types.is_timestamp(period.type):
            period = period.cast(pa.date32())
        encoded = period.dictionary_encode(null_encoding="encode")
        values, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        codes = [self.codes.setdefault(value, len(self.codes)) for value in values]
        self.rows.update(dict(zip(codes, np.bincount(indices).tolist(), strict=True)))
        for index, code in enumerate(codes):
            if code not in self.first_rows:
                self.first_rows[code] = self.seen + int((indices == index).argmax())
        written = spellings(ids)
        if written.null_count:  # count rows without an id, unless they lack a period too
            dated = np.array([bool(str(value or "").strip("Q ")) for value in values])
            self.anonymous += int(dated[indices][np.array(written.is_null())].sum())
        columns |= {"key": keys(written, exact), "written": written}
        columns["period"] = np.array(codes, np.int32)[indices]
        columns["row"] = np.arange(self.seen, self.seen + len(chunk))
        self.seen += len(chunk)
        return pa.record_batch(columns)


def _scan(database: "DuckDBPyConnection", name: str, file: WageFile, exact: bool) -> _Tally:
    """Fill the table ``listed`` from one file."""
    chunks, separator = open_wages(file, name)
    tally = _Tally()
    named = (chunk.rename_columns(list(file.roles)) for chunk in chunks if len(chunk))
    batches = (tally.records(chunk, exact) for chunk in named)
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
    employer = _EMPLOYER if file.employer else "0"
    with progress_bar(0, name) as bar:
        bar.unit, bar.unit_scale = " rows", True
        stream = pa.RecordBatchReader.from_batches(first.schema, batches_with_progress())
        database.from_arrow(stream).create_view("records")
        run_long(database, _LISTED.format(amount=amount, employer=employer))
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
    database: "DuckDBPyConnection", file: WageFile, tally: _Tally, ids: IdRule, codes: list[float]
) -> FileCounts:
    """Refuse what cannot be read in listed people's rows, and fill the table ``calendar``."""
    where = partial(locate, file)
    database.execute(
        """CREATE OR REPLACE TEMP TABLE found AS
        SELECT person, respelled, min(row) AS row FROM listed GROUP BY ALL"""
    )
    found = _fetch(
        database, "SELECT person, count(respelled) > 0 AS respelled FROM found GROUP BY ALL"
    )
    if ids == "auto" and found["respelled"].any():
        require_unambiguous_ids(_fetch(database, _SPELLINGS), file.person, where)
    for text, row in database.sql(_UNREAD).fetchall():
        raise _not_an_amount(file, text, where(row))
    listed = _fetch(
        database, "SELECT period, count(*) AS listed, min(row) AS row FROM listed GROUP BY ALL"
    ).set_index("period")
    periods = pd.DataFrame({"written": list(tally.codes)}, dtype=object)
    periods["rows"] = pd.Series(tally.rows)
    periods["listed"] = listed["listed"].reindex(periods.index, fill_value=0)
    periods["row"] = listed["row"].combine_first(pd.Series(tally.first_rows)).astype(int)
    dates = _dates(periods, file, where)
    known = periods.assign(quarter=quarter_numbers(dates), day=dates.dt.day_of_year)[dates.notna()]
    known = known.astype({"quarter": int, "day": "int16"})
    # Three months' equal pay is no repeat. But one date a quarter only names the quarter.
    if known.groupby("quarter")["day"].nunique().median() < 2:
        known["day"] *= 0
    _load(database, "calendar", known[["quarter", "day"]].reset_index(names="period"))
    blank = database.execute(f"SELECT count(*) FROM listed WHERE {_BLANK}", {"codes": codes})
    return FileCounts(
        rows=int(periods["rows"].sum()),
        anonymous=tally.anonymous,
        by_quarter=known.groupby("quarter")["rows"].sum(),
        listed=int(periods["listed"].sum()),
        blank=blank.fetchall()[0][0],
        found=found["person"].to_numpy(),
        respelled=int(found["respelled"].sum()),
    )


def _not_an_amount(file: WageFile, text: str, where: str) -> ValueError:
    if text == MISFIT:
        return ValueError(
            f"{where} is shorter than the layout and the other lines. If it has accents and the "
            "positions count bytes, give encoding='latin-1'."
        )
    readable = [np.isfinite(parse_numbers(pd.Series([text]), mark))[0] for mark in ".,"]
    if all(readable):
        cause = (
            "reads one way with a decimal point and another with a decimal comma. Give the "
            "decimal mark: decimal='.' or ',' (--decimal on the command line)."
        )
    elif any(readable):
        cause = "has a decimal mark that is not the file's."
    else:
        cause = (
            "has none. If that marks a missing amount, name it in Columns(missing=...) or "
            "--missing."
        )
    return ValueError(f"Column {file.earnings!r} must hold numbers, but {where} {cause}")


def _dates(periods: pd.DataFrame, file: WageFile, where: Where) -> pd.Series:
    """Each period's date. One that no listed person has may be unreadable."""
    written = as_text(periods["written"]).rename(file.quarter)
    if file.year:  # which was joined on with a Q, to quarters such as 3, 3.0 or Q3
        written = written.str.replace(r"(?i)\.0+\b|\.0+(?=Q)|\s", "", regex=True)
        written = written.str.replace(r"(?i)Q(q|qtr|quarter)(?=\d)", "Q", regex=True)
    spelling = None if file.year else file.quarter_format
    dates = parse_dates(
        written, file.day_first, False, spelling, lambda j: where(periods["row"][j])
    )
    unread = periods[dates.isna() & (periods["listed"] > 0)].sort_values("row")
    if unread.empty:
        return dates
    text = written[unread.index]
    if len(blank := unread[text.isna()]):
        raise ValueError(
            f"Column {file.quarter!r} is missing in {blank['listed'].sum():,} of listed people's "
            f"rows, the first in {where(blank['row'].iloc[0])}."
        )
    if text.str.fullmatch(r"(?i)q?[1-4]").all():
        raise ValueError(
            f"Column {file.quarter!r} holds quarters without a year. Name the year's column, "
            "as in Columns(year='year') or --year."
        )
    raise not_dates(file.quarter, text.iloc[0], where(unread["row"].iloc[0]), spelling)


def _load(database: "DuckDBPyConnection", table: str, frame: pd.DataFrame) -> None:
    database.execute(f"DROP TABLE IF EXISTS {table}")
    database.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)).create(table)


def _fetch(database: "DuckDBPyConnection", query: str) -> pd.DataFrame:
    return database.sql(query).to_arrow_table().to_pandas()
