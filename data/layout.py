"""Where the table sits in a sheet or a text file, and which header a name means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from riverside.data.cells import MISSING
from riverside.data.checks import require_columns

SAMPLE_ROWS = 500  # the rows from which a file's layout is judged
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")  # a number, a date or an id: digits and no letters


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
    words = {
        number: sum(_is_word(cell) for j, cell in cells.items() if j in counts)
        for number, cells in filled.items()
    }
    full = [number for number, cells in filled.items() if used <= cells.keys()] or [max(filled)]
    last = full[0]
    # "Exported, 1 May" fills a narrow table too. It is set off by a gap, above a row of words.
    for number in full[1:4]:
        set_off = number - 1 not in filled and words[number] == len(filled[number])
        if set_off and words[number] > max(words[last], words[full[-1]]):
            last = number
    header = max((number for number in filled if number <= last), key=words.__getitem__)
    if not words[header]:
        raise ValueError(
            f"it has no header: row {last + 1} holds only numbers. Add a row of column names, or "
            "give the header's row number (header_row, or --header-row on the command line)."
        )
    return header


def header_names(cells: Iterable[str]) -> list[str]:
    """Column names without stray spaces. A column that has none is named for its position."""
    return [" ".join(cell.split()) or unnamed(j) for j, cell in enumerate(cells)]


def unnamed(position: int) -> str:
    """The name of a column whose header is blank."""
    return f"(column {position + 1})"


def find_column(headers: Sequence[object], name: str) -> int:
    """The position of the header that a name means, whatever its letter case and spaces."""
    found = matching_columns(headers, name)
    if not found:
        require_columns(pd.DataFrame(columns=list(headers)), [name])
    if len(found) > 1:
        same = " and ".join(f"{headers[j]!r} (column {j + 1})" for j in found)
        raise ValueError(f"More than one column is named {name!r}: {same}.")
    return found[0]


def matching_columns(headers: Sequence[object], name: str) -> list[int]:
    """The positions of the headers equal to a name or, failing that, nearly equal to it."""
    exact = [j for j, header in enumerate(headers) if header == name]
    return exact or [j for j, header in enumerate(headers) if _folded(header) == _folded(name)]


def _folded(name: object) -> str:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(re.sub(r"(?<=\w)[_-](?=\w)", " ", text).split())


def _is_word(cell: str) -> bool:
    return not _FIGURE.fullmatch(cell) and cell.lower() not in MISSING
