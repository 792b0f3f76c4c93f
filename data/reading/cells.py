"""From the text in a column's cells to numbers, yes/no answers, ids or words."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverside.data.checks import not_numbers
from riverside.data.reading.numerals import ambiguous_number, parse_numbers, shows_mark
from riverside.data.reading.text import (
    HEAD,
    Cells,
    bare_numbers,
    from_cells,
    holds_any,
    missing_where,
    to_cells,
    trimmed,
)

DASHES = ("-", "\u2013", "\u2014")
# "None" is left out: it is a real answer to questions such as "highest degree".
MISSING = ("na", "n/a", "#n/a", "nan", "<na>", "null", r"\n", ".", *DASHES)
_YES_NO = {"yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0}
# A float would lose the leading zeros of an id, or the end of a long one.
_CODE = r"0\d+|\d{16,}"
# Zeros after a decimal mark. Three of them might be thousands.
_ZEROS = r"(?:[.,](?:0{0,2}|0{4,}))?"
_WHOLE = re.compile(rf"([+-]?)0*([0-9]+){_ZEROS}")
# No digit (but for `$ -`), a letter other than an exponent's, or the inside of a date or a time.
_NO_NUMBER = re.compile(r"(?i)^(?![+-]?inf|\W*[$€£¥])(\D*$|.*[a-df-z]|.*\d[-/:]\d)")


def is_text(column: pd.Series) -> bool:
    """Whether a column holds strings."""
    return isinstance(column.dtype, pd.StringDtype)


def as_text(column: pd.Series) -> pd.Series:
    """Any column as text without stray spaces. Whole numbers get no decimal point."""
    if column.dtype.kind == "f" or (
        column.dtype.kind == "O" and pd.api.types.infer_dtype(column) != "string"
    ):
        column = column.astype(object).map(_value_as_text, na_action="ignore")
    return from_cells(trimmed(to_cells(column.astype("str"))), column)


def without_markers(text: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """Text in which markers such as ``NA``, in any letter case, have become missing values.

    The marker ``-9`` also matches ``-9.0`` and ``-09``.
    """
    cells = to_cells(text)
    markers = [marker.strip().lower() for marker in missing]
    wholes = [found for marker in markers if (found := _WHOLE.fullmatch(marker))]
    if wholes:
        spellings = "|".join(rf"{'-' if w[1] == '-' else '[+]?'}0*{w[2]}" for w in wholes)
        cells = missing_where(cells, pc.match_substring_regex(cells, f"^({spellings}){_ZEROS}$"))
        text = from_cells(cells, text)
    if not markers or pc.all(pc.ascii_is_decimal(cells)).as_py():  # which spares most long columns
        return text
    longest = pa.scalar(max(len(marker.encode()) for marker in markers))
    short = cells.filter(pc.less_equal(pc.binary_length(cells), longest)).unique()
    found = short.filter(pc.is_in(pc.utf8_lower(short), pa.array(markers, cells.type)))
    return from_cells(missing_where(cells, pc.is_in(cells, found)), text) if len(found) else text


def without_marked_numbers(
    numbers: pd.Series, missing: Collection[str], decimal: str | None = None
) -> pd.Series:
    """Numbers in which markers such as ``-99`` have become missing values."""
    if not (figures := [mark.strip() for mark in missing if any(map(str.isdigit, mark))]):
        return numbers
    written = pd.Series(figures, dtype="str")
    first, second = (parse_numbers(written, mark) for mark in (",." if decimal == "," else ".,"))
    values = np.where(np.isnan(first), second, first)
    if numbers.dtype.kind == "f":  # the file may have held them in single precision
        values = np.append(values, values.astype(np.float32))
    return numbers.mask(numbers.isin(values))


def is_yes_no(words: Iterable[str]) -> bool:
    """Whether these are all answers such as yes and no. A lone N or Y may be a region."""
    found = {word.strip().lower() for word in words}
    return found <= _YES_NO.keys() and found not in ({"n"}, {"y"})


def infer_type(text: pd.Series, decimal: Callable[[bool], str | None], numeric: bool) -> pd.Series:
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
    cells = to_cells(text)
    numbers = _plain_numbers(cells, decimal, numeric)
    if numbers is None:
        head = cells.drop_null()[:HEAD].to_pylist()
        answers = all(value.lower() in _YES_NO for value in head)
        if not (numeric or answers) and any(
            _NO_NUMBER.match(value) or re.fullmatch(_CODE, value) for value in head
        ):
            return text
        codes, distinct = pd.factorize(text)
        values = pd.Series(distinct, dtype="str", name=text.name)
        if answers and is_yes_no(values):
            numbers = values.str.lower().map(_YES_NO).to_numpy(dtype=float)
        if numbers is None and (numeric or not values.str.fullmatch(_CODE).any()):
            numbers = _numbers(values, text, decimal, numeric)
        if numbers is None:
            return text
        # A missing value has code -1, and so takes the NaN at the end.
        numbers = np.append(numbers, np.nan)[codes]
    return whole_if_possible(pd.Series(numbers, text.index, copy=False))


def whole_if_possible(numbers: pd.Series) -> pd.Series:
    """Floats as integers if that loses nothing, so that every format gives the same types."""
    values = numbers.to_numpy(dtype=float)
    if not (values[:HEAD] == values[:HEAD].round()).all():
        return numbers
    if not -(2**53) < values.min(initial=0) <= values.max(initial=0) < 2**53:
        return numbers
    whole = values.astype(np.int64)
    if not np.array_equal(whole, values):
        return numbers
    return pd.Series(whole, numbers.index, name=numbers.name, copy=False)


def _plain_numbers(
    cells: Cells, decimal: Callable[[bool], str | None], numeric: bool
) -> np.ndarray | None:
    """A short cut for the usual column: bare numbers that can be read in only one way."""
    marks = [mark for mark in ".," if holds_any(cells, mark)]
    mark = "," if "," in marks else "."
    numbers = bare_numbers(cells, mark)
    if numbers is None or (not numeric and _has_code(cells)):
        return None
    if marks and not shows_mark(cells):
        # On None, `_numbers` finds out whether the mark matters, and raises the error if it does.
        return numbers if decimal(mark == ",") == mark else None
    return numbers


def _has_code(cells: Cells) -> bool:
    """Whether any cell matches `_CODE`. Avoids a regular expression, for speed."""
    length = pc.binary_length(cells)
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(length, pa.scalar(1)))
    too_long = pc.greater(length, pa.scalar(15))
    return bool(pc.any(pc.and_(pc.ascii_is_decimal(cells), pc.or_(padded, too_long))).as_py())


def _numbers(
    values: pd.Series, text: pd.Series, decimal: Callable[[bool], str | None], numeric: bool
) -> np.ndarray | None:
    """The number for each of the distinct ``values`` of the column ``text``."""
    # In a long column, the first values usually rule out one decimal mark, or both.
    readings = _readings(values.head(HEAD), ".,")
    if len(values) > HEAD:
        readings = _readings(values, list(readings))
    if not readings:
        if not numeric:
            return None
        strays = values[min((np.isnan(parse_numbers(values, mark)) for mark in ".,"), key=np.sum)]
        raise not_numbers(text, text.isin(strays).to_numpy())
    if len(readings) == 1 or np.array_equal(readings["."], readings[","]):
        return next(iter(readings.values()))
    mark = decimal(bool(values.str.contains(",").any()))
    if mark is None:
        first = values[readings["."] != readings[","]].iloc[0]
        raise ambiguous_number(text.name, first, int((text == first).argmax()))
    return readings[mark]


def _readings(values: pd.Series, marks: Collection[str]) -> dict[str, np.ndarray]:
    """The numbers under each decimal mark that can read all of the values."""
    tried = {mark: parse_numbers(values, mark) for mark in marks}
    return {mark: numbers for mark, numbers in tried.items() if not np.isnan(numbers).any()}


def _value_as_text(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if whole else str(value)
