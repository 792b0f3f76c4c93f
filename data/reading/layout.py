"""Where the table sits in a sheet or a text file, and which header a name means."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import pandas as pd

from riverside.data.checks import FIGURE, no_column
from riverside.data.reading.cells import MISSING

SAMPLE_ROWS = 500  # the rows from which a file's layout is judged
_NOTE = re.compile(r"(?i)# |\*+ ?[a-z]|(sources?|notes?) ?:|\(\d+ rows|[-=_]{3,}$")
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")


@dataclass(frozen=True)
class ReadOptions:
    """What the caller has said of a file's layout, as in `read_table`. None is to be detected."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the header among a file's first rows, below any title.

    The header comes no later than the first row that fills the table's columns. Of the rows up to
    there, it is the one with the most words.
    """
    filled = {
        number: cells
        for number, row in enumerate(rows)
        if (cells := {j: cell.strip() for j, cell in enumerate(row) if cell.strip()})
    }
    if not filled:
        raise ValueError("it is empty.")
    # The lower half, so that a long title does not outvote a short table.
    body = list(filled.values())[len(filled) // 2 :]
    counts = Counter(j for cells in body for j in cells)
    used = {j for j, count in counts.items() if count >= max(counts.values()) / 2}

    @cache
    def words(number: int) -> int:
        return sum(_is_word(cell) for j, cell in filled[number].items() if j in counts)

    full = [number for number, cells in filled.items() if used <= cells.keys()] or [max(filled)]
    above = [number for number in filled if number <= full[0]]
    # R and pandas leave the first header blank, which must not count against it.
    rest = used - {min(used)}
    header = max(above, key=lambda n: words(n) + (filled[n].keys() == rest and words(n) > 0))
    # "Exported, 1 May" fills a narrow table too. A gap sets it off from a row of only words.
    for number in full[1:4]:
        if number - 1 not in filled and words(number) == len(filled[number]):
            below = max((words(n) for n in full if n > number), default=len(used))
            header = number if below < words(number) else header
    if not words(header):
        raise ValueError(
            f"it has no header: row {header + 1} holds only numbers. Add a row of column names, or "
            "give the header's row number (header_row, or --header-row on the command line)."
        )
    return header


def is_note(text: str) -> bool:
    """Whether the one cell of a row is a remark, such as ``Source: ...``, and not a record."""
    return bool(_NOTE.match(text.strip(' "')))


def may_be_footer(first: str) -> bool:
    """Whether `without_footer` might leave out a row whose first filled cell is this."""
    return bool(_TOTAL.fullmatch(first)) or is_note(first)


def without_footer(cells: pd.DataFrame, file: str) -> pd.DataFrame:
    """A table without the notes and the row of totals below it, each announced in a warning."""
    end = len(cells)
    while end > 1 and cells.shape[1] > 1:
        first, *rest = map(str, cells.iloc[end - 1].dropna())
        # In a table that has such rows higher up too, "Total" is one of its labels.
        total = _TOTAL.fullmatch(first) and all(FIGURE.fullmatch(cell) for cell in rest)
        if not ((total and (cells == first).sum(axis=None) == 1) or (is_note(first) and not rest)):
            break
        warn_left_out(first, file)
        end -= 1
    return cells.iloc[:end]


def warn_left_out(text: str, file: str) -> None:
    """Say that a row was not read as data. Only its opening is shown: a note may name people."""
    opening = _NOTE.match(text.strip(' "'))
    row = repr(text) if opening is None else f"that starts {opening[0]!r}"
    warnings.warn(f"In {file}, the row {row} is not data, and was left out.", stacklevel=2)


def header_names(cells: Iterable[str]) -> list[str]:
    """Column names without stray spaces. A column that has none is named for its position."""
    return [" ".join(cell.split()) or unnamed(j) for j, cell in enumerate(cells)]


def unnamed(position: int) -> str:
    """The name of a column whose header is blank."""
    return f"(column {position + 1})"


def find_column(headers: Sequence[object], name: str, surely_names: bool = False) -> int:
    """The position of the header that a name means, whatever its letter case and spaces.

    An error lists the headers only if they are ``surely_names``, and not somebody's row.
    """
    found = matching_columns(headers, name)
    if not found:
        raise no_column(name, headers, surely_names)
    if len(found) > 1:
        same = " and ".join(f"{headers[j]!r} (column {j + 1})" for j in found)
        raise ValueError(f"More than one column is named {name!r}: {same}.")
    return found[0]


def matching_columns(headers: Sequence[object], name: str) -> list[int]:
    """The positions of the headers equal to a name or, failing that, nearly equal to it."""
    exact = [j for j, header in enumerate(headers) if header == name]
    return exact or [j for j, header in enumerate(headers) if _folded(header) == _folded(name)]


@lru_cache(100_000, typed=True)  # each name that is sought meets every header
def _folded(name: object) -> str:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(re.sub(r"(?<=\w)[_-](?=\w)", " ", text).split())


def _is_word(cell: str) -> bool:
    return not FIGURE.fullmatch(cell) and cell.lower() not in MISSING
