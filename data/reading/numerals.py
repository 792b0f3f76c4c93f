"""Numbers as people write them: ``1200.5``, ``$1,200.50``, ``1.200,50 €``, ``(45)``, ``12%``.

The grammar is one SQL expression, so that a column in memory and a wage file that is only ever
streamed are read by the same rule.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from riverside.data.checks import place
from riverside.data.reading.sql import evaluate
from riverside.data.reading.text import HEAD, Cells, bare_numbers, holds_any, to_cells

_SPACE = " \u00a0\u202f"
_UNIT = f"[$€£¥{_SPACE}]*"
_MINUS = "\u2212-"
# A mark that groups thousands has three digits after it, and from 1 to 999 before it.
_DECIMAL = r"[.,](\d{0,2}|\d{4,})([eE].*)?$|^[+-]?(0\d*|\d{4,})?[.,]"
_NIL = "[-\u2013\u2014]"
_MONEY = r"[$€£¥(]|\d[,.' ]\d{3}[,.]\d|^-?\d{1,3}(,\d{3})+$"
_TICKS = r"[1-9]\d?(,[1-9]\d?)*"


def number_sql(text: str, decimal: str) -> str:
    """SQL for the number that the SQL expression ``text`` spells, or NULL if it spells none."""
    group = "," if decimal == "." else "."
    # Grouping marks count only between threes, which is what tells 1,200 from 1,20.
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}''\x{{2019}}{_SPACE}]\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    amount = f"{_UNIT}{digits}{_UNIT}%?"
    signed = rf"{_UNIT}([+{_MINUS}]?{amount}|\({amount}\)|{amount}-){_UNIT}"
    nil = f"[$€£¥]{_UNIT}{_NIL}|{_NIL}[{_SPACE}]+[$€£¥]"  # an accounting format's zero
    bare = rf"replace(regexp_replace({text}, '[^\d{decimal}eE+-]', '', 'g'), ',', '.')"
    spelled = rf"""CASE WHEN regexp_full_match({text}, '{signed}') THEN
        TRY_CAST(trim({bare}, '-') AS DOUBLE)
        * if(regexp_matches({text}, '^{_UNIT}[({_MINUS}]|-{_UNIT}$'), -1, 1)
        WHEN regexp_full_match({text}, '{nil}') THEN 0 END"""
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
        if not present or (may_be_ticks(column) and _likely_ticks(column, separator)):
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


def may_be_ticks(text: pd.Series) -> bool:
    """Whether cells such as ``1,2`` could list the boxes that were ticked, each at most once."""
    head = to_cells(text[:HEAD]).drop_null().to_pylist()
    if not all(re.fullmatch(_TICKS, cell) for cell in head) or not holds_any(to_cells(text), ","):
        return False
    values = text.dropna().unique()
    return all(
        re.fullmatch(_TICKS, cell) and len(set(cell.split(","))) == cell.count(",") + 1
        for cell in values
    )


def _likely_ticks(ticks: pd.Series, separator: str | None) -> bool:
    """Whether they are not all halves or quarters, and either come in order, as a form lists its
    boxes, or are in a file whose commas part things anyway."""
    lists = [list(map(int, cell.split(","))) for cell in ticks.dropna().unique() if "," in cell]
    if all(boxes[1] in (5, 25, 75) for boxes in lists):
        return False
    return separator == "," or all(boxes == sorted(boxes) for boxes in lists)


def is_accounting(amounts: pd.Series) -> bool:
    """Whether numbers are written as money is: with a currency, brackets, or always with cents."""
    cells = to_cells(amounts).drop_null()
    money, cents = (pc.match_substring_regex(cells, form) for form in (_MONEY, r"[.,]\d\d$"))
    return bool(pc.any(money).as_py() or pc.all(cents).as_py())


def shows_mark(cells: Cells) -> bool:
    """Whether some bare numbers show that their mark is a decimal one, as ``2,5`` does."""
    parts = (cells[:HEAD], cells)
    return any(pc.any(pc.match_substring_regex(part, _DECIMAL)).as_py() for part in parts)


def check_decimal(decimal: str | None) -> None:
    """Refuse anything but a point, a comma or None."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")


def ambiguous_number(name: object, value: str, position: int | None = None) -> ValueError:
    """The error for a value such as ``1,200`` in a file that never shows its decimal mark."""
    like = "1,200" if "," in value else "1.200"  # the value itself is somebody's own
    where = "" if position is None else f" at {place(position)}"
    return ValueError(
        f"Column {name!r} has a number written like {like!r}{where}, which could be 1.2 or 1200, "
        "and the rest of the file does not settle it. "
        "Give the decimal mark: decimal='.' or ',' (--decimal on the command line)."
    )
