"""Text files whose fields lie at fixed positions, as mainframes write them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riverside.data.reading.formats import open_bytes
from riverside.data.reading.text import trimmed

type Layout = Mapping[str, Sequence[int]]

# Stands for the amount of a line that does not fit the layout. It matters only if the line is a
# listed person's, and not a header or a trailer.
MISFIT = "<misfit>"
_CHUNK_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Field:
    """The first and last position, counted from 1, and the decimals that a number implies."""

    first: int
    last: int
    decimals: int = 0

    def cut(self, lines: pa.Array) -> pa.Array:
        """This field of each line. A number that has its own decimal point keeps it."""
        cells = trimmed(pc.utf8_slice_codeunits(lines, self.first - 1, self.last))
        if not self.decimals:
            return cells
        return pc.replace_substring_regex(cells, r"^([+-]?\d+)(-?)$", rf"\1e-{self.decimals}\2")


def fields_of(layout: Layout) -> dict[str, Field]:
    """A layout's fields by name."""
    if not isinstance(layout, Mapping):
        raise ValueError("layout must be a dict, as in {'person': (1, 9)}.")
    fields = {}
    for name, given in layout.items():
        whole = np.shape(given) in ((2,), (3,)) and np.array(given).dtype.kind == "i"
        if not (whole and 1 <= given[0] <= given[1] and min(given) >= 0):
            raise ValueError(
                f"In the layout, {name!r} must have a first and a last position, counted from 1, "
                f"and perhaps a number of implied decimals, not {given!r}."
            )
        fields[name] = Field(*map(int, given))
    return fields


def fixed_chunks(
    path: Path, fields: Mapping[str, Field], encoding: str | None, skip: int
) -> Iterator[pa.Table]:
    """The ``fields``, by role, of each line after the first ``skip``."""
    end = max(field.last for field in fields.values())
    # Fields that share positions are a slip, such as taking the last position for the next's first.
    spans = sorted((field.first, field.last, role) for role, field in fields.items())
    for (_, last, one), (first, _, other) in pairwise(spans):
        if first <= last:
            raise ValueError(f"the layout gives position {first} to both {one} and {other}.")
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding or "utf-8-sig")
        try:
            list(islice(text, skip))
            while chunk := text.readlines(_CHUNK_CHARACTERS):
                lines = pc.utf8_rtrim(pa.array(chunk), "\n\x1a")
                columns = {role: field.cut(lines) for role, field in fields.items()}
                misfit = _misfits(lines, end, fields["earnings"])
                columns["earnings"] = pc.if_else(misfit, MISFIT, columns["earnings"])
                yield pa.table(columns)
        except UnicodeError:
            raise ValueError(
                f"it is not {encoding or 'UTF-8'} text. Give its encoding, such as 'cp1252'."
            ) from None


def _misfits(lines: pa.Array, end: int, amount: Field) -> np.ndarray:
    """Lines that are cut short or shifted, whose amount would be read with the wrong digits."""
    length, size = (np.array(count(lines)) for count in (pc.utf8_length, pc.binary_length))
    usual = np.bincount(length).argmax()
    if (size == usual).mean() + (size != length).mean() < 0.9:  # lines end where their text does
        return length < amount.first - 1
    padded_in_bytes = (size == usual) & (length != usual)
    # A line may have lost the spaces of a blank amount at its end.
    blank = (amount.last == end) & (length == amount.first - 1)
    left_aligned = usual < end
    return padded_in_bytes | ((length < end) & ~blank & ~left_aligned)
