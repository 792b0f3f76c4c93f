"""Text columns that are to serve as categories."""

from typing import Literal

import numpy as np
import pandas as pd

from riverside.data.checks import FEWEST_SHARING, stray_remedy, strays
from riverside.data.labels import folded
from riverside.data.reading.cells import DASHES
from riverside.data.reading.columns import dash_in_doubt
from riverside.data.reading.numerals import may_be_ticks, parse_numbers

MOST_LEVELS = 100  # beyond this, text is more likely an id, a date or a name


def one_spelling(
    column: pd.Series, kind: Literal["levels", "places", "ids"] = "levels"
) -> tuple[pd.Series, str | None]:
    """Make ``Male`` and ``MALE``, or ``07`` and ``7``, one level under the commoner spelling.

    Returns the column, and a note if anything changed. The names of ``places`` become one only if
    they differ in letter case or spaces. Among ``ids``, codes such as ``07`` and ``a1B2`` are left
    alone, since their spelling may be all that tells two people apart.
    """
    values = column.value_counts().index.to_series()
    if kind == "ids":
        values = values[~values.str.fullmatch(r"\S*\d\S*")]
        keys = values.str.normalize("NFKC").str.casefold()  # "Ann Alee" is not "Anna Lee"
    else:
        keys = values.map(folded).astype("str")
    keys = keys.str.replace(r"\s+", " ", regex=True).str.removesuffix(".")
    if kind == "levels":
        keys = keys.str.replace(r"^0*(\d+?)(?:\.0+)?$", r"\1", regex=True)
    commonest = values.groupby(keys).transform("first")
    changes = commonest[commonest != values]
    if changes.empty:
        return column, None
    merged = column.map(commonest).fillna(column)
    if kind == "ids" or (merged == changes.iloc[0]).sum() < FEWEST_SHARING:  # perhaps a person
        note = f"other spellings of the same value were made one: {len(changes):,}"
    else:
        more = f", and likewise {len(changes) - 1:,} more" if len(changes) > 1 else ""
        note = f"{changes.index[0]!r} was read as {changes.iloc[0]!r}{more}"
    return merged, f"In {column.name!r}, {note}."


def as_codes(column: pd.Series) -> pd.Series:
    """Text as integers if all of it is plain integers, so that 2 sorts before 10."""
    plain = column.dropna().str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    return column.astype("Int64" if column.hasnans else "int64") if plain else column


def require_categories(column: pd.Series, if_categories: str, if_quantities: str) -> None:
    """Refuse text that is more likely a damaged numeric column, or an id, than categories.

    ``if_categories`` and ``if_quantities`` tell the user how to declare the column one or the
    other.
    """
    counts = column.value_counts()
    values = counts.index.to_series()
    if values.empty:
        return
    is_number = max((~np.isnan(parse_numbers(values, mark)) for mark in ".,"), key=np.sum)
    way_out = f"If its values are categories, {if_categories}."
    if is_number.all():
        form = "commas, as in '1,2'" if may_be_ticks(column) else "leading zeros or many digits"
        raise ValueError(
            f"Column {column.name!r} has numbers with {form}, which may be codes or quantities. "
            f"{way_out} If quantities, {if_quantities}."
        )
    if values[~is_number].isin(DASHES).all() and is_number.any():
        raise dash_in_doubt(column)
    if is_number.sum() > (~is_number).sum() or counts[is_number].sum() > counts.sum() / 2:
        text = column.isin(values[~is_number]).to_numpy()
        raise ValueError(
            f"Column {column.name!r} holds mostly numbers, but also {strays(column, text)}. "
            f"{stray_remedy(column, text)} {way_out}"
        )
    if len(values) > MOST_LEVELS:
        raise ValueError(
            f"Column {column.name!r} holds text with {len(values):,} different values. {way_out}"
        )
