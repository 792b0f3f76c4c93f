"""The participant list and the comparison list, read into one table of people."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from riverside.data.categories import one_spelling, require_categories
from riverside.data.cells import as_text, is_text, without_markers
from riverside.data.checks import examples
from riverside.data.layout import find_column, matching_columns
from riverside.data.quarters import parse_dates
from riverside.data.tables import listed, read_cells, typed_columns
from riverside.data.wage_files import Source

_STATUS = {
    **dict.fromkeys(["1", "1.0", "yes", "y", "true", "employed", "working"], 1.0),
    **dict.fromkeys(["0", "0.0", "no", "n", "false", "not employed", "unemployed"], 0.0),
    "not in labor force": 0.0,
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

    @property
    def coded(self) -> list[str]:
        """The covariates that were declared to be categories."""
        return list(dict.fromkeys([*listed(self.categories), *listed(self.missing_as_level)]))

    @property
    def further(self) -> list[str]:
        """Every further covariate."""
        return list(dict.fromkeys([*listed(self.covariates), *self.coded]))

    @property
    def required(self) -> list[str]:
        """The columns that both lists must have."""
        named = [self.person, self.entry, self.employed, self.age, self.education, *self.further]
        return list(dict.fromkeys(name for name in named if name is not None))


def read_people(
    participants: Source, comparison: Source, columns: Columns
) -> tuple[pd.DataFrame, list[str]]:
    """Both lists, one above the other, with ``treated``; and notes on what was respelled."""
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
        if is_text(people[name]):
            people[name], note = one_spelling(people[name])
            notes += [note] if note else []
            if name not in columns.coded:
                hints = ("name it in Columns(categories=...)", "convert it to numbers first")
                require_categories(people[name], *hints)
    for name in listed(columns.missing_as_level):
        people[name] = people[name].mask(people[name].str.lower() == "missing").fillna("missing")
    return people, notes


def _read_list(source: Source, group: str, columns: Columns, others: list[str]) -> pd.DataFrame:
    """One list, with its columns under the user's names, or else those of the other list."""
    if isinstance(source, pd.DataFrame):
        cells, separator = source.reset_index(drop=True), None
    else:
        cells, separator = read_cells(Path(source).expanduser())
    try:
        if cells.empty:
            raise ValueError("There are no rows.")
        cells = cells.set_axis(_names(list(cells.columns), columns, others), axis=1)
        text = [columns.person, *columns.coded]
        numeric = [name for name in (columns.age, columns.education) if name and name not in text]
        if isinstance(source, pd.DataFrame):
            # The caller's types stand, except in the columns that this module must understand.
            table = cells.apply(lambda c: as_text(c) if c.dtype.kind == "O" else c)
            table[[*text, *numeric]] = typed_columns(
                table, [*text, *numeric], text=text, numeric=numeric, missing=()
            )
        else:
            text = [*text, *[columns.entry] * is_text(cells[columns.entry])]
            table = typed_columns(cells, None, text=text, numeric=numeric, separator=separator)
        for name in columns.required:
            if table[name].dtype.kind in "iufb":  # one numeric type, whose missing value is NaN
                table[name] = table[name].astype(float)
        table[columns.entry] = parse_dates(cells[columns.entry], columns.day_first)
        table[columns.employed] = _employment(cells[columns.employed])
        treated = int(group == "participant")
        if "treated" in table and not (table["treated"] == treated).all():
            raise ValueError(f"Column 'treated' must be {treated} throughout. Drop or rename it.")
    except ValueError as error:
        raise ValueError(f"In the {group} list: {error}") from None
    return table.assign(treated=treated)


def _names(headers: list[str], columns: Columns, others: list[str]) -> list[str]:
    names = list(headers)
    for name in others:
        if len(found := matching_columns(headers, name)) == 1:
            names[found[0]] = name
    for name in columns.required:
        try:
            names[find_column(headers, name)] = name
        except ValueError as error:
            role = next((role for role, given in vars(columns).items() if given == name), None)
            hint = f" Name the right one with Columns({role}=...)" if role else ""
            optional = ", or None to go without experience" * (role in ("age", "education"))
            raise ValueError(f"{error}{hint}{optional}{'.' * bool(hint)}") from None
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"More than one column is named {twice!r}.")
    return names


def _employment(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    words = without_markers(as_text(pd.Series(values))).str.lower()
    unread = words.notna() & ~words.isin(_STATUS)
    if unread.any():
        raise ValueError(
            f"Column {column.name!r} must say whether each person was employed at entry, as 1/0 "
            f"or yes/no, but has {examples(values[unread.to_numpy()])}."
        )
    return pd.Series(np.append(words.map(_STATUS).to_numpy(float), np.nan)[codes], column.index)
