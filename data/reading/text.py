"""A column of text as an Arrow array, and what ``pyarrow.compute`` needs a few calls for."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

type Cells = pa.Array | pa.ChunkedArray

HEAD = 100  # cells that are tried before a whole column is


def to_cells(text: pd.Series) -> Cells:
    """A text column as Arrow text."""
    return pa.array(text.array, type=pa.large_string())


def from_cells(cells: Cells, like: pd.Series) -> pd.Series:
    """Arrow text as a column, with the index and name of another."""
    return pd.Series(pd.array(cells, dtype="str"), like.index, name=like.name, copy=False)


def holds_any(cells: Cells, characters: str) -> bool:
    """Whether any cell holds one of some characters. A regular expression is slower."""
    # One search of the column's bytes usually shows that no cell need be visited.
    content = [bytes(part.buffers()[2] or b"") for part in getattr(cells, "chunks", [cells])]
    present = [one for one in characters if any(one.encode() in part for part in content)]
    return any(pc.any(pc.match_substring(cells, one)).as_py() for one in present)


def missing_where(cells: Cells, condition: Cells) -> Cells:
    """The cells, with some made missing."""
    return pc.if_else(condition, None, cells) if pc.any(condition).as_py() else cells


def trimmed(cells: Cells) -> Cells:
    """Text without spaces around it, and missing where nothing else is left."""
    cells = pc.utf8_trim_whitespace(cells)
    return missing_where(cells, pc.equal(pc.binary_length(cells), pa.scalar(0)))


def bare_numbers(cells: Cells, mark: str) -> np.ndarray | None:
    """The cells as floats, if each is a number with this decimal mark and no unit or grouping."""
    if mark == ",":
        if holds_any(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        cells[:HEAD].cast(pa.float64())  # a cast that fails still visits every cell, and slowly
        return np.array(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
