"""Quick looks at a column of text, on its Arrow buffers.

Searching all of a column's bytes at once takes a fraction of the time of visiting its cells, and
usually shows that there is nothing to do.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Long columns are worked in pieces, since fresh memory for whole copies costs more than the work.
_PIECE = 1 << 16


def to_cells(text: pd.Series) -> pa.Array:
    """A text column as one Arrow array."""
    cells = pa.array(text.array, type=pa.large_string())
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def from_cells(cells: pa.Array, like: pd.Series) -> pd.Series:
    """Arrow text as a column, with the index and name of another."""
    return pd.Series(pd.array(cells, dtype="str"), like.index, name=like.name, copy=False)


def pieces(cells: pa.Array) -> Iterator[pa.Array]:
    """A long array as slices."""
    return (cells[start : start + _PIECE] for start in range(0, len(cells), _PIECE))


def characters_in(cells: pa.Array, sought: Iterable[str]) -> set[str]:
    """Those of some characters that the cells may hold. A slice answers for its whole array."""
    content, unseen = cells.buffers()[2] or b"", set(sought)
    found = set()
    for start in range(0, len(content), _PIECE):
        piece = bytes(content[start : start + _PIECE + 3])  # a character has up to four bytes
        found |= {character for character in unseen if character.encode() in piece}
        if not (unseen := unseen - found):
            break
    return found


def holds_any(cells: pa.Array, characters: str) -> bool:
    """Whether the cells may hold any of some characters."""
    return bool(characters_in(cells, characters))


def may_have_spaces(cells: pa.Array) -> bool:
    """False if every character is printable ASCII, and none is a space."""
    codes = np.frombuffer(cells.buffers()[2] or b"", np.int8)  # beyond ASCII is negative
    return bool(codes.min(initial=127) <= ord(" "))


def blank_where(cells: pa.Array, blank: pa.Array) -> pa.Array:
    """The cells, with some made missing."""
    return pc.if_else(blank, None, cells) if blank.true_count else cells


def bare_numbers(cells: pa.Array, mark: str) -> np.ndarray | None:
    """The cells as floats, if each is a number with this decimal mark and nothing else about it."""
    if mark == ",":
        if holds_any(cells, "."):
            return None
        pointed = bytes(cells.buffers()[2] or b"").replace(b",", b".")
        buffers = [*cells.buffers()[:2], pa.py_buffer(pointed)]
        cells = pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)
    numbers = np.empty(len(cells))
    try:
        cells[:100].cast(pa.float64())  # a cast that fails still visits every cell, and slowly
        for number, piece in enumerate(pieces(cells)):
            numbers[number * _PIECE :][:_PIECE] = piece.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers
