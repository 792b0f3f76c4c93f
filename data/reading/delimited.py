"""CSV and its relatives, as a stream of text cells."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from riverside.data.reading.formats import open_bytes
from riverside.data.reading.layout import (
    SAMPLE_ROWS,
    ReadOptions,
    find_header,
    header_names,
    is_note,
    may_be_footer,
    warn_left_out,
)
from riverside.data.reading.text import holds_any

_SAMPLE_BYTES = 1 << 20
_BLOCK_BYTES, _CHUNK_BYTES = 1 << 23, 1 << 21  # parsed at a time, for a table and for a stream
_SAMPLE_CELLS = 25_000
_STRAY = 0.01  # the share of NUL bytes beyond which a file is not text
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # and any that a byte-order mark names
_BLANK = ' \t"\x1a'
_SEPARATORS = "\t;|,"  # the comma loses ties, because it also occurs inside numbers


@dataclass(frozen=True)
class TextFile:
    """A delimited file and its layout. ``skip`` counts the lines down to the header's end."""

    path: Path
    encoding: str
    separator: str
    skip: int
    names: list[str]

    def read(self, needed: Sequence[int]) -> pa.Table:
        """All the cells below the header, in columns named 0, 1, ... An empty one is null.

        A byte that is no letter is an error only in the columns that are ``needed``.
        """
        (table,) = self._parse(_at_once, needed, _BLOCK_BYTES)
        return pa.table(list(map(_decoded, table.columns)), table.column_names)

    def read_some(self, positions: Sequence[int]) -> pa.Table | None:
        """Some of those columns, or None if the file's last row may be a total or a note."""
        parts, last = [], []
        for table in self._parse(_streamed, positions, _BLOCK_BYTES):
            parts.append(table.select(positions))
            if len(table):
                last = [column[-1].as_buffer() for column in table.columns if column[-1].is_valid]
        words = (bytes(cell).decode(errors="replace").strip() for cell in last)
        if may_be_footer(next(filter(None, words), "")):
            return None
        return pa.concat_tables(parts)

    def chunks(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        """Some of those columns, two megabytes of the file at a time."""
        return (
            table.select(positions) for table in self._parse(_streamed, positions, _CHUNK_BYTES)
        )

    def _parse(
        self, parser: Callable[..., Iterable[pa.Table]], positions: Sequence[int], block: int
    ) -> Iterator[pa.Table]:
        """Tables of every column, with those at ``positions`` as text."""
        faults, notes = [], []

        def on_odd_row(row: arrow_csv.InvalidRow) -> str:
            if not row.text.strip(_BLANK + self.separator):
                return "skip"
            if row.actual_columns < row.expected_columns and is_note(row.text):
                notes.append(row.text)
                return "skip"
            faults.append(row.actual_columns)
            return "error"

        labels = [str(j) for j in range(len(self.names))]
        reading = arrow_csv.ReadOptions(
            column_names=labels, skip_rows=self.skip, encoding=self.encoding, block_size=block
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_odd_row
        )
        wanted = [labels[j] for j in positions]
        # The other columns stay bytes, so that their encoding cannot matter.
        types = dict.fromkeys(labels, pa.binary()) | dict.fromkeys(wanted, pa.large_string())
        converting = arrow_csv.ConvertOptions(
            column_types=types, strings_can_be_null=True, null_values=[""]
        )
        quotes_checked = False
        try:
            with open_bytes(self.path) as stream:
                for table in parser(stream, reading, parsing, converting):
                    if not quotes_checked and any(
                        holds_any(cells, "\r\n") for cells in table.columns
                    ):
                        self._require_paired_quotes()
                        quotes_checked = True
                    yield table
        except pa.ArrowInvalid as error:
            if "UTF8 data" in str(error):
                column = re.search(r"column #(\d+)", str(error))
                where = f"column {self.names[int(column[1])]!r}" if column else "it"
                raise UnicodeError(
                    f"{where} is not all UTF-8 text. Mend it, or give the file's encoding, such "
                    "as 'cp1252'."
                ) from None
            self._require_paired_quotes()
            if not faults and "columns, got" not in str(error):  # which quotes the row
                raise ValueError(str(error)) from None
            raise self._ragged() from None
        for note in notes:
            warn_left_out(note, self.path.name)

    def line_of(self, position: int, blank_rows: bool = False) -> int:
        """The line on which a row starts. `chunks` counts ``blank_rows``, and a table does not."""
        return next(islice(self._records(blank_rows=blank_rows), position, None))[0]

    def _ragged(self) -> ValueError:
        width = len(self.names)
        line, fields = next((line, n) for line, n in self._records() if n != width)
        return ValueError(
            f"line {line:,} has {fields} fields, where the others have {width}. Mend it, or delete "
            "it if it is a note."
        )

    def _require_paired_quotes(self) -> None:
        """Refuse a stray quotation mark, which would swallow the rows up to the next one."""
        deque(self._records(strict=True), maxlen=0)

    def _records(self, strict: bool = False, blank_rows: bool = False) -> Iterator[tuple[int, int]]:
        """Each row's first line and its number of fields. Slow, and so only for finding a fault."""
        with open_bytes(self.path) as stream:
            text = io.TextIOWrapper(stream, self.encoding, errors="replace", newline="")
            lines = islice(text, self.skip, None)
            reader, line = csv.reader(lines, delimiter=self.separator, strict=strict), self.skip + 1
            try:
                for row in reader:
                    whole = self.separator.join(row)
                    note = len(row) < len(self.names) and is_note(whole)
                    counts = blank_rows and len(row) == len(self.names)
                    if counts or (whole.strip(_BLANK + self.separator) and not note):
                        yield line, len(row)
                    line = self.skip + reader.line_num + 1
            except csv.Error:
                raise ValueError(
                    f"line {line:,} has a quotation mark that is not closed."
                ) from None


def _decoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowInvalid:
        text = [cell and cell.decode(errors="replace") for cell in cells.to_pylist()]
        return pa.chunked_array([text], pa.large_string())


def _at_once(*arguments: Any) -> list[pa.Table]:
    return [arrow_csv.read_csv(*arguments)]


def _streamed(*arguments: Any) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch]) for batch in arrow_csv.open_csv(*arguments))


def inspect_text(path: Path, options: ReadOptions, sample: int | None = _SAMPLE_BYTES) -> TextFile:
    """Judge a delimited file's layout from its first rows.

    The encoding is judged from the first ``sample`` bytes, or with None from all of them.
    """
    encoding, separator, header_row = options.encoding, options.separator, options.header_row
    with open_bytes(path) as stream:
        head = stream.read() if sample is None else stream.read(sample)
    if len(head) == sample:
        head = head.rpartition(b"\n")[0] or head  # whole lines, and so whole characters
    if not encoding and not _mostly_utf8(head):
        from bs4 import UnicodeDammit

        encoding = UnicodeDammit(head, user_encodings=_ENCODINGS).original_encoding
    encoding = encoding or "utf-8"
    text = head[:_SAMPLE_BYTES].decode(encoding, errors="ignore").removeprefix("\ufeff")
    if "\0" in text.partition("\n")[0] or text.count("\0") > _STRAY * len(text) + 1:
        raise ValueError(
            f"it has NUL bytes, so is not {encoding} text. Check its format and encoding."
        )
    separator = separator or max(_SEPARATORS, key=lambda mark: _regularity(text, mark, header_row))
    rows, ends = _rows(text, separator, header_row or 0)
    header = find_header(rows) if header_row is None else header_row - 1
    if not any(cell.strip() for row in rows[header + 1 :] for cell in row):
        raise ValueError("it has no rows below the header.")
    # Some programs end every row but the header with a separator, and some only the header.
    width = max(_usual_width(rows[header + 1 :]), _last_filled(rows[header]))
    names = header_names([*rows[header], *[""] * width][:width])
    return TextFile(path, encoding, separator, ends[header], names)


def _mostly_utf8(head: bytes) -> bool:
    """Whether bad bytes are no more than the accented letters, and so strays in UTF-8 text."""
    if head.isascii():
        return True
    good = head.decode(errors="ignore")
    accented = len(good) - len(good.encode("ascii", errors="ignore"))
    return len(head) - len(good.encode()) <= accented and not head.startswith(_UTF16)


def _rows(text: str, separator: str, above: int = 0) -> tuple[list[list[str]], list[int]]:
    """The first rows, with ``above`` more for a title, and the line on which each ends."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    rows, ends, cells, wide = [], [], 0, 0
    with suppress(csv.Error):  # the wrong separator can make one endless field
        for row in islice(reader, above + SAMPLE_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
            # A very wide table shows its layout in a few rows, once they outnumber the title's.
            filled = len(row) - row.count("")
            cells, wide = cells + filled, wide + (filled > 50)
            if cells > _SAMPLE_CELLS and wide >= max(10, 0.75 * len(rows), above + 10):
                break
    return rows, ends


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(text: str, separator: str, header_row: int | None) -> int:
    """How many rows a separator splits into the same number of fields."""
    above = (header_row or 1) - 1
    rows = _rows(text, separator, above)[0][above:] if separator in text else []
    width = _usual_width(rows)
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _last_filled(row: list[str]) -> int:
    return max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0)
