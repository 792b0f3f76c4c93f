"""Numbers as people write them: ``1200.5``, ``$1,200.50``, ``1.200,50 €``, ``(45)``, ``12%``.

The grammar is one SQL expression, so that a column in memory and a wage file that is only ever
streamed are read by the same rule.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from riverside.data.reading.sql import evaluate
from riverside.data.reading.text import HEAD, Cells, bare_numbers, holds_any, to_cells

_SPACE = " \u00a0\u202f"
_UNIT = f"[$€£¥{_SPACE}]*"
_MINUS = "\u2212-"
# A mark that groups thousands has three digits after it, and from 1 to 999 before it.
_DECIMAL = r"[.,](\d{0,2}|\d{4,})([eE].*)?$|^[+-]?(0\d*|\d{4,})?[.,]"


def number_sql(text: str, decimal: str) -> str:
    """SQL for the number that the SQL expression ``text`` spells, or NULL if it spells none."""
    group = "," if decimal == "." else "."
    # Grouping marks count only between threes, which is what tells 1,200 from 1,20.
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}''\x{{2019}}{_SPACE}]\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    amount = f"{_UNIT}{digits}{_UNIT}%?"
    signed = rf"{_UNIT}([+{_MINUS}]?{amount}|\({amount}\)|{amount}-){_UNIT}"
    bare = rf"replace(regexp_replace({text}, '[^\d{decimal}eE+-]', '', 'g'), ',', '.')"
    spelled = rf"""CASE WHEN regexp_full_match({text}, '{signed}') THEN
        TRY_CAST(trim({bare}, '-') AS DOUBLE)
        * if(regexp_matches({text}, '^{_UNIT}[({_MINUS}]|-{_UNIT}$'), -1, 1) END"""
    # Most values need no regular expression. The cast alone would also take 1_000.
    if decimal == ".":
        plain = f"if(contains({text}, '_'), NULL, TRY_CAST({text} AS DOUBLE))"
    else:
        plain = f"""if(contains({text}, '_') OR contains({text}, '.'), NULL,
            TRY_CAST(replace({text}, ',', '.') AS DOUBLE))"""
    return f"coalesce({plain}, {spelled})"


def parse_numbers(text: pd.Series, decimal: str = ".") -> NDArray[np.float64]:
    """The number that each text spells, with NaN where it spells none."""
    return np.array(evaluate(number_sql("cell", decimal), text), dtype=float)


def find_decimal(columns: Iterable[pd.Series], separator: str | None) -> str | None:
    """The decimal mark that a table's text shows, or None if it could be either.

    A column is evidence for the mark under which more of it reads: ``0.25`` and ``1,200.5`` need
    a point, ``2,5`` needs a comma, and ``1,200`` reads both ways.
    """
    marks = set()
    for column in columns:
        cells = to_cells(column)
        present = [mark for mark in ".," if holds_any(cells, mark)]
        if not present:
            continue
        if len(present) == 1 and bare_numbers(cells, present[0]) is not None:
            marks.update(present if shows_mark(cells) else [])
            continue
        marked = column[column.str.contains("[.,]", na=False)].drop_duplicates().head(2000)
        if marked.empty:
            continue
        point, comma = (np.isfinite(parse_numbers(marked, mark)).mean() for mark in ".,")
        if point != comma and max(point, comma) > 0.5:
            marks.add("." if point > comma else ",")
        elif point > 0.5 and marked.str.contains("[$£]").all():
            marks.add(".")
    if len(marks) == 1:
        return marks.pop()
    return "." if separator == "," else None


def shows_mark(cells: Cells) -> bool:
    """Whether some bare numbers show that their mark is a decimal one, as ``2,5`` does."""
    parts = (cells[:HEAD], cells)
    return any(pc.any(pc.match_substring_regex(part, _DECIMAL)).as_py() for part in parts)


def check_decimal(decimal: str | None) -> None:
    """Refuse anything but a point, a comma or None."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")


def ambiguous_number(name: object, value: str) -> ValueError:
    """The error for a value such as ``1,200`` in a file that never shows its decimal mark."""
    point, comma = (parse_numbers(pd.Series([value]), mark)[0] for mark in ".,")
    return ValueError(
        f"Column {name!r} has {value!r}, which is {point:g} with a decimal point and {comma:g} "
        "with a decimal comma, and the rest of the file does not settle it. "
        "Give the decimal mark: decimal='.' or ',' (--decimal on the command line)."
    )
