"""Text columns that are to serve as categories."""

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.data.reading.numerals import parse_numbers

MOST_LEVELS = 100  # beyond this, text is more likely an id, a date or a name


def one_spelling(column: pd.Series, ids: bool = False) -> tuple[pd.Series, str | None]:
    """Make ``Male`` and ``MALE``, or ``07`` and ``7``, one level under the commoner spelling.

    Returns the column, and a note if anything changed. With ``ids``, codes such as ``07`` and
    ``a1B2`` are left alone, since their spelling may be all that tells two people apart.
    """
    values = column.value_counts().index.to_series()
    if ids:
        values = values[~values.str.fullmatch(r"\S*\d\S*")]
    folded = values.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True)
    folded = folded.str.removesuffix(".").str.replace(r"^0*(\d+?)(?:\.0+)?$", r"\1", regex=True)
    commonest = values.groupby(folded).transform("first")
    changes = commonest[commonest != values]
    if changes.empty:
        return column, None
    more = f", and likewise {len(changes) - 1:,} more" if len(changes) > 1 else ""
    note = f"In {column.name!r}, {changes.index[0]!r} was read as {changes.iloc[0]!r}{more}."
    return column.map(commonest).fillna(column), note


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
        raise ValueError(
            f"Column {column.name!r} has values such as {examples(values.sort_values(), 3)}, "
            f"which may be codes or quantities. {way_out} If quantities, {if_quantities}."
        )
    if is_number.sum() > (~is_number).sum() or counts[is_number].sum() > counts.sum() / 2:
        raise ValueError(
            f"Column {column.name!r} holds mostly numbers, but also "
            f"{examples(values[~is_number])} in {counts[~is_number].sum():,} of its rows. "
            f"Correct those, or mark them as missing. {way_out}"
        )
    if len(values) > MOST_LEVELS:
        raise ValueError(
            f"Column {column.name!r} holds text with {len(values):,} different values, such as "
            f"{examples(values, 3)}. {way_out}"
        )
