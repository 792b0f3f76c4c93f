"""The participant list and the comparison list, read into one table of people."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverside.data.checks import place
from riverside.data.reading.categories import as_codes, one_spelling, require_categories
from riverside.data.reading.cells import MISSING, as_text, is_text, without_markers
from riverside.data.reading.columns import as_list, typed_columns
from riverside.data.reading.layout import ReadOptions, find_column, matching_columns
from riverside.data.reading.tables import Meanings, naming_lines, read_cells, read_header
from riverside.data.wages.ids import require_whole_ids
from riverside.data.wages.quarters import format_pattern, parse_dates
from riverside.data.wages.wage_files import Source

_OLDEST = 110
_STATUS = {
    **dict.fromkeys(["yes", "y", "true", "employed", "working"], "1"),
    **dict.fromkeys(["no", "n", "false", "not employed", "unemployed", "not in labor force"], "0"),
}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What the columns of the raw files are called. Letter case and stray spaces do not matter.

    Parameters
    ----------
    person : str
        The id, in the lists and the wage files.
    entry : str
        The date or quarter of entry, in the lists.
    employed : str
        Whether the person was employed at entry, in the lists.
    age, education : str or None
        Both in years, in the lists. With None for either, experience is not built.
    covariates : list of str
        Further columns of the lists to adjust for: numbers as quantities, text as categories.
    categories : list of str
        Further covariates that are categories even if they are coded as numbers.
    missing_as_level : list of str
        Further categories, in which a missing value is the level ``"missing"``.
    quarter, earnings : str
        In the wage files.
    year : str, optional
        In the wage files, if ``quarter`` holds only 1 to 4.
    day_first : bool, optional
        Whether 3/4/1995 is in April. Needed only if no date in a file settles it.
    employer : str, optional
        In the wage files. It tells a second job from a record that was sent again.
    birth : str, optional
        The date of birth, in the lists. Age at entry is then built from it.
    exit : str, optional
        The date or quarter of exit, in the lists. Post-program quarters then count from it.
    quarter_format, date_format : str, optional
        How the wage files spell a quarter, and the lists a date: ``MMYYYY``, ``QYYYY``,
        ``YYYYQQ``, ``MMDDYYYY`` and the like. The usual spellings need none.
    missing : list of str or numbers
        More marks for a missing value, in the lists and the wage files.
    """

    person: str = "person"
    entry: str = "entry_date"
    employed: str = "employed"
    age: str | None = "age"
    education: str | None = "education"
    covariates: Sequence[str] = ()
    categories: Sequence[str] = ()
    missing_as_level: Sequence[str] = ()
    quarter: str = "quarter"
    earnings: str = "earnings"
    year: str | None = None
    day_first: bool | None = None
    employer: str | None = None
    birth: str | None = None
    exit: str | None = None
    quarter_format: str | None = None
    date_format: str | None = None
    missing: Collection[str | float] = ()

    def __post_init__(self) -> None:
        for spelling in filter(None, (self.quarter_format, self.date_format)):
            format_pattern(spelling)
        if self.birth and not self.age:
            raise ValueError("A date of birth serves only to build age, which is turned off.")

    @property
    def coded(self) -> list[str]:
        """The covariates that were declared to be categories."""
        return list(dict.fromkeys([*as_list(self.categories), *as_list(self.missing_as_level)]))

    @property
    def further(self) -> list[str]:
        """Every further covariate."""
        return list(dict.fromkeys([*as_list(self.covariates), *self.coded]))

    @property
    def required(self) -> list[str]:
        """The columns that both lists must have."""
        age = self.birth or self.age
        further = [name for name in self.further if name != self.age]
        named = [self.person, self.entry, self.employed, age, self.education, *further]
        return list(dict.fromkeys(name for name in named if name is not None))


def marks_of(missing: Collection[str | float]) -> list[str]:
    """One mark for a missing value or several, as text."""
    given = [missing] if isinstance(missing, str | int | float) else list(missing)
    return as_text(pd.Series(given, dtype=object)).dropna().tolist()


def with_categories(columns: Columns, *lists: Source) -> Columns:
    """The same columns, with covariates that are a DataFrame's categoricals declared as such."""
    frames = [source for source in lists if isinstance(source, pd.DataFrame)]
    headers = [name for frame in frames for name in frame.select_dtypes("category").columns]
    found = [name for name in columns.further if matching_columns(headers, name)]
    return replace(columns, categories=[*as_list(columns.categories), *found])


def require_list_columns(participants: Source, comparison: Source, columns: Columns) -> None:
    """Refuse a wrong column name from the files' headers, where their format allows."""
    for source, group in ((participants, "participant"), (comparison, "comparison")):
        if isinstance(source, pd.DataFrame):
            continue
        if headers := read_header(Path(source).expanduser()):
            with in_list(group, source):
                _canonical_names(headers, columns, [], group)


def read_people(
    participants: Source, comparison: Source, columns: Columns
) -> tuple[pd.DataFrame, list[str]]:
    """Both lists, one above the other, with ``treated``; and notes on what was respelled."""
    require_list_columns(participants, comparison, columns)
    first = _read_list(participants, "participant", columns, [])
    second = _read_list(comparison, "comparison", columns, list(first.columns))
    for name in first.columns.intersection(second.columns):
        if is_text(first[name]) != is_text(second[name]):
            for table, other in ((first, second), (second, first)):
                # An empty column has no type of its own; otherwise text is what both can be.
                empty = table[name].isna().all()
                if empty or other[name].notna().any():
                    table[name] = other[name].head(0) if empty else as_text(table[name])
    people = pd.concat([first, second], ignore_index=True)
    notes = []
    for name in columns.further:
        if not is_text(people[name]):
            continue
        column, note = one_spelling(people[name])
        notes += [note] if note else []
        if name not in columns.coded:
            require_categories(
                column,
                "name it in Columns(categories=...) or --categorical",
                "convert it to numbers first, or name it in --numeric",
            )
        column = column.str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
        if name in as_list(columns.missing_as_level):
            people[name] = column.mask(column.str.lower() == "missing").fillna("missing")
        else:
            people[name] = as_codes(column)
    return people, notes


def experience(people: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Years since school and their square, if there is an age and an education."""
    if not (columns.age and columns.education):
        return people[[]]
    years = people[columns.age] - people[columns.education] - 6
    return pd.DataFrame({"experience": years, "experience_squared": years**2})


def _read_list(source: Source, group: str, columns: Columns, others: list[str]) -> pd.DataFrame:
    """One list, with its columns under the user's names, or else those of the other list."""
    marks = [*MISSING, *marks_of(columns.missing)]
    with in_list(group, source):
        if isinstance(source, pd.DataFrame):
            cells, separator = source.reset_index(drop=True), None
        else:
            cells, separator = read_cells(
                Path(source).expanduser(), meanings=Meanings(missing=marks)
            )
        if cells.empty:
            raise ValueError("There are no rows.")
        cells = cells.set_axis(
            _canonical_names(list(cells.columns), columns, others, group), axis=1
        )
        table, chosen = cells.copy(deep=False), list(cells.columns)
        if isinstance(source, pd.DataFrame):  # whose other columns stay as the caller made them
            chosen = columns.required
            for name in chosen:
                table[name] = as_text(cells[name]) if cells[name].dtype.kind == "O" else cells[name]
        text = [columns.person, *columns.coded]
        numeric = [name for name in (columns.age, columns.education) if name in columns.required]
        dates = [n for n in (columns.entry, columns.exit, columns.birth) if n and n in cells]
        typed = [name for name in chosen if name not in (*dates, columns.employed)]
        read = typed_columns(table, typed, text, numeric, marks, separator=separator)
        for name, column in read.items():
            # One numeric type, whose missing value is NaN in both lists.
            number = column.dtype.kind in "iuf" and name in columns.required
            table[name] = column.astype(float) if number else column
        require_whole_ids(table[columns.person])
        for name in dates:
            written = cells[name].mask(_is_marked(cells[name], columns))
            table[name] = parse_dates(written, columns.day_first, spelling=columns.date_format)
        if columns.birth:
            table[columns.age] = _age(table, cells[columns.birth], columns)
        if columns.exit in table:
            _require_exit_after_entry(table[columns.entry], table[columns.exit])
        status = cells[columns.employed]
        table[columns.employed] = _employment(status.mask(_is_marked(status, columns)))
        treated = int(group == "participant")
        if "treated" in table and not (table["treated"] == treated).all():
            raise ValueError(f"Column 'treated' must be {treated} throughout. Drop or rename it.")
    return table.copy().assign(treated=treated)  # the copy consolidates a wide list's columns


@contextmanager
def in_list(group: str, source: Source) -> Iterator[None]:
    """Say which list an error is about and, if that is a file, which line."""
    path = None if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    try:
        with naming_lines(path, ReadOptions()) if path else nullcontext():
            yield
    except ValueError as error:
        raise ValueError(
            f"In the {group} list{f', {path.name}' if path else ''}: {error}"
        ) from None


def _is_marked(column: pd.Series, columns: Columns) -> pd.Series:
    marks = marks_of(columns.missing)
    return without_markers(as_text(column), marks).isna() if marks else column.isna()


def _age(table: pd.DataFrame, written: pd.Series, columns: Columns) -> pd.Series:
    """Completed years at entry."""
    born, entry = table[columns.birth].dt, table[columns.entry].dt
    before_birthday = 100 * entry.month + entry.day < 100 * born.month + born.day
    age = (entry.year - born.year - before_birthday).astype(float)
    # A two-digit year that would lie after entry is of the century before.
    short = ~as_text(written).str.contains(r"\d{4}")
    if columns.date_format and written.dtype.kind != "M":
        short = "YYYY" not in columns.date_format.upper()
    age += 100 * ((age < 0) & short)
    if (impossible := (age < 0) | (age > _OLDEST)).any():
        raise ValueError(
            f"Column {columns.birth!r} gives an age at entry below 0 or above {_OLDEST} in "
            f"{impossible.sum():,} rows, the first in {place(impossible.argmax())}. If that date "
            "stands for a missing one, name it in Columns(missing=...) or --missing."
        )
    return age


def _require_exit_after_entry(entry: pd.Series, exit: pd.Series) -> None:
    # By quarter, since an exit given as a quarter is read as its first day.
    if (early := exit.dt.to_period("Q") < entry.dt.to_period("Q")).any():
        raise ValueError(
            f"Column {exit.name!r} is before {entry.name!r} in {early.sum():,} rows, the first in "
            f"{place(early.argmax())}."
        )


def _canonical_names(
    headers: list[str], columns: Columns, others: list[str], group: str
) -> list[str]:
    """The headers, spelled as in ``columns`` or else as in ``others``, the other list's."""
    names = list(headers)
    for name in others:
        if len(found := matching_columns(headers, name)) == 1:
            names[found[0]] = name
    exits = [columns.exit] if columns.exit and group == "participant" else []
    for name in (*columns.required, *exits):
        try:
            names[find_column(headers, name)] = name
        except ValueError as error:
            roles = ("person", "entry", "employed", "age", "education", "birth", "exit")
            role = next((role for role in roles if getattr(columns, role) == name), None)
            hint = f" Name the right one with Columns({role}=...) or --{role}." if role else ""
            if role in ("age", "education"):
                hint += f" None, or --no-{role}, goes without experience."
            if role == "age":
                hint += " Columns(birth=...) or --birth builds it from a date of birth."
            raise ValueError(f"{error}{hint}") from None
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"More than one column is named {twice!r}.")
    return names


def _employment(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    words = without_markers(as_text(pd.Series(values)))
    digits = words.str.lower().replace(_STATUS).str.replace(",", ".")
    status = np.array(pd.to_numeric(digits, errors="coerce"), dtype=float)
    unread = words.notna() & ~np.isin(status, (0, 1))
    if unread.any():
        first = int(np.isin(codes, np.flatnonzero(unread)).argmax())
        raise ValueError(
            f"Column {column.name!r} must say whether each person was employed at entry, as 1/0 "
            f"or yes/no, but {place(first)} does not."
        )
    return pd.Series(np.append(status, np.nan)[codes], column.index)
