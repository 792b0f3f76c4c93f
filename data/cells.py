"""From the text in a column's cells to numbers, yes/no answers, ids or words."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.data.numerals import ambiguous_number, parse_numbers

if TYPE_CHECKING:
    import pyarrow as pa

# "None" is left out: it is a real answer to questions such as "highest degree".
MISSING = ("na", "n/a", "#n/a", "nan", "<na>", "null", r"\n", ".", "-")
_ANSWERS = {"yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0}
# A float would lose the leading zeros of an id, or the end of a long one.
_CODE = r"0\d+|\d{16,}"


def is_text(column: pd.Series) -> bool:
    """Whether a column holds strings."""
    return isinstance(column.dtype, pd.StringDtype)


def as_text(column: pd.Series) -> pd.Series:
    """Any column as text without stray spaces. Whole numbers get no decimal point."""
    if column.dtype.kind in "fO" and pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(_spell, na_action="ignore")
    text = column.astype("str").str.strip()
    return _blank_where(text, text == "")


def holds_any(text: "pa.Array", characters: str) -> bool:
    """Whether Arrow text may hold any of some characters, by a quick search of all its bytes."""
    content = bytes(text.buffers()[2] or b"")
    return any(character.encode() in content for character in characters)


def without_markers(text: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """Text in which markers such as ``NA``, in any letter case, have become missing values."""
    return _blank_where(text, text.str.lower().isin([marker.strip().lower() for marker in missing]))


def typed(text: pd.Series, decimal: Callable[[bool], str | None], numeric: bool) -> pd.Series:
    """A column of text as numbers if all of it reads that way, and otherwise unchanged.

    Parameters
    ----------
    text : Series
    decimal : callable
        Gives the file's decimal mark, or None. It is asked only when the column reads both ways,
        and is told whether the column holds a comma.
    numeric : bool
        Insist on numbers, even if they have leading zeros.
    """
    if (plain := _plain_numbers(text)) is not None:
        return whole_if_possible(pd.Series(plain, text.index))
    codes, distinct = pd.factorize(text)
    values = pd.Series(distinct, dtype="str", name=text.name)
    numbers = _answers(values)
    if numbers is None and (numeric or not values.str.fullmatch(_CODE).any()):
        numbers = _numbers(values, decimal, numeric)
    if numbers is None:
        return text
    # A missing value has code -1, and so takes the NaN at the end.
    return whole_if_possible(pd.Series(np.append(numbers, np.nan)[codes], text.index))


def whole_if_possible(numbers: pd.Series) -> pd.Series:
    """Floats as integers if that loses nothing, so that every format gives the same types."""
    values = numbers.to_numpy(dtype=float)
    whole = (np.abs(values) < 2**53) & (values == values.round())
    return numbers.astype("int64") if whole.all() else numbers


def _plain_numbers(text: pd.Series) -> np.ndarray | None:
    """A short cut for the usual column: bare numbers that can be read in only one way."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pa.array(text)
    marks = [mark for mark in ".," if pc.any(pc.match_substring(cells, mark)).as_py()]
    # A mark that comes before anything but three digits cannot be grouping thousands.
    shown = pc.match_substring_regex(cells[:1000], r"[.,](\d{0,2}|\d{4,})$|^-?0[.,]")
    if len(marks) > 1 or (marks and not pc.any(shown).as_py()):
        return None
    try:
        bare = pc.replace_substring(cells, ",", ".") if marks == [","] else cells
        numbers = np.array(bare.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    suspects = cells.filter(pc.or_(pc.starts_with(cells, "0"), pa.array(np.abs(numbers) >= 1e15)))
    return None if pc.any(pc.match_substring_regex(suspects, f"^({_CODE})$")).as_py() else numbers


def _blank_where(text: pd.Series, blank: pd.Series) -> pd.Series:
    return text.mask(blank) if blank.any() else text


def _answers(values: pd.Series) -> np.ndarray | None:
    words = values.str.lower()
    # A lone N or Y may be a region or a grade.
    if words.isin(_ANSWERS).all() and set(words) not in ({"n"}, {"y"}):
        return words.map(_ANSWERS).to_numpy(dtype=float)
    return None


def _numbers(
    values: pd.Series, decimal: Callable[[bool], str | None], numeric: bool
) -> np.ndarray | None:
    if not numeric and not values.head(50).str.contains(r"\d|(?i:inf)").all():
        return None
    point, comma = (parse_numbers(values, mark) for mark in ".,")
    readings = [numbers for numbers in (point, comma) if not np.isnan(numbers).any()]
    if not readings:
        if not numeric:
            return None
        strays = values[np.isnan(min(point, comma, key=lambda numbers: np.isnan(numbers).sum()))]
        raise ValueError(f"Column {values.name!r} must hold numbers, but has {examples(strays)}.")
    if len(readings) == 1 or (point == comma).all():
        return readings[0]
    mark = decimal(bool(values.str.contains(",").any()))
    if mark is None:
        raise ambiguous_number(values.name, values[point != comma].iloc[0])
    return point if mark == "." else comma


def _spell(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if whole else str(value)
