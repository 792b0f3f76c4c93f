"""File formats and compression, each handed to the library that knows it."""

import bz2
import gzip
import lzma
import re
import shutil
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from riverside.data.checks import examples
from riverside.data.reading.cells import as_text
from riverside.data.reading.dates import as_dates
from riverside.data.reading.layout import SAMPLE_ROWS, find_header, header_names
from riverside.data.reading.value_labels import LABELS
from riverside.runtime.scratch import private_folder

SPREADSHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
R_FILES = {".rds", ".rdata", ".rda"}
STATISTICAL = {  # the reader in pyreadstat
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}


def format_of(path: Path) -> str:
    """The extension of a file or, if it is compressed, of what it holds."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return Path(_only_member(archive)).suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _COMPRESSED else suffix


def is_delimited(path: Path) -> bool:
    """Whether a file is to be read as text, as is any whose extension says nothing else."""
    return format_of(path) not in {*SPREADSHEETS, *PARQUET, *R_FILES, *STATISTICAL}


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, decompressed on the way."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive)) as stream:
            yield stream
        return
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    codec = "zstd" if suffix == ".zst" else None
    with openers[suffix](path) if suffix in openers else pa.input_stream(path, codec) as stream:
        yield stream


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file, or a decompressed copy for readers that jump about in it."""
    if path.suffix.lower() not in _COMPRESSED:
        yield path
        return
    with private_folder() as scratch:
        copy = scratch / f"table{format_of(path)}"
        with open_bytes(path) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy


def read_spreadsheet(path: Path, sheet: str | None, header_row: int | None) -> pd.DataFrame:
    """The cells below a sheet's header."""
    with pd.ExcelFile(path, engine="calamine") as book, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The default load_merged_cells")  # addressed to pandas
        known = [str(name) for name in book.sheet_names]
        chosen = [name for name in known if sheet is None or name.lower() == sheet.lower()]
        if not chosen:
            raise ValueError(f"it has no sheet {sheet!r}. Its sheets are {examples(known, 20)}.")
        grids = pd.read_excel(
            book, chosen, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    # A cover sheet or a page of notes has one column, and is no rival to the table.
    tables = [name for name, grid in grids.items() if grid.notna().any().sum() > 1]
    if len(tables) > 1:
        raise ValueError(
            f"it has tables on several sheets: {examples(tables, 20)}. "
            "Name one (sheet, or --sheet on the command line)."
        )
    grid = grids[tables[0]] if tables else max(grids.values(), key=len)
    rows = grid.head((header_row or 0) + SAMPLE_ROWS).apply(as_text).fillna("").to_numpy().tolist()
    header = find_header(rows) if header_row is None else header_row - 1
    if header + 1 >= len(rows):
        raise ValueError("it has no rows below the header.")
    return grid.iloc[header + 1 :].set_axis(header_names(rows[header]), axis=1).infer_objects()


def stored_names(path: Path, encoding: str | None) -> list[str] | None:
    """The columns of a Parquet, Stata, SPSS or SAS file that is not compressed."""
    kind = path.suffix.lower()
    if kind in PARQUET:
        from pyarrow import parquet

        schema = parquet.read_schema(path)
        # pandas saves an index of 0, 1, 2, ... as a description, and not as a column.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [part["name"] for part in index if isinstance(part, dict)]
        names = [name for name in ranges if name is not None and name not in schema.names]
        return names + [name for name in schema.names if not name.startswith("__index_level_")]
    if kind in STATISTICAL:
        return _readstat(path, encoding, metadataonly=True)[1].column_names
    return None


def read_parquet(path: Path, needed: Collection[str] | None) -> pd.DataFrame:
    """A Parquet file, less the numeric columns that are not needed."""
    from pyarrow import parquet

    columns = None
    if needed is not None:
        columns = [
            field.name
            for field in parquet.read_schema(path)
            if field.name in needed
            or not (pa.types.is_integer(field.type) or pa.types.is_floating(field.type))
        ]
    table = pd.read_parquet(path, columns=columns)
    names = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(names) if names else table  # columns that pandas saved as an index


def read_statistical(
    path: Path,
    encoding: str | None,
    needed: Collection[str] | None = None,
    labels: bool = True,
    *,
    whole: bool = False,
    **options: object,
) -> pd.DataFrame:
    """A Stata, SPSS or SAS file, with its dates as dates and any value ``labels`` in ``attrs``.

    Numeric columns that are not needed are left out, unless the ``whole`` is asked for.
    """
    meta = _readstat(path, encoding, metadataonly=True)[1]
    kinds = meta.readstat_variable_types
    wanted = [name for name in kinds if needed is None or name in needed]
    others = [name for name in kinds if name not in wanted and (whole or kinds[name] == "string")]
    if not (encoding or options) and _is_recent_stata(path):
        raw: dict[str, Any] = {"convert_dates": False, "convert_categoricals": False}
        with warnings.catch_warnings(action="ignore", category=UnicodeWarning):
            table = pd.read_stata(path, columns=wanted + others, preserve_dtypes=False, **raw)
    else:
        options = {"usecols": wanted, "disable_datetime_conversion": True} | options
        table = _readstat(path, encoding, **options)[0]
        if others:  # they only show which rows are data, and every byte is a letter of Latin-1
            rest = _readstat(path, "latin1", **options | {"usecols": others})[0]
            table = pd.concat([table, rest], axis=1)
    table = table[[name for name in kinds if name in table]]
    for name, column in table.items():
        style = str(meta.original_variable_types[name])
        if (dates := as_dates(column, format_of(path), style)) is not column:
            table[name] = dates
    if labels:
        table.attrs[LABELS] = meta.variable_value_labels
    return table


def _readstat(path: Path, encoding: str | None, **options: object) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    if encoding:
        options["encoding"] = encoding
    return getattr(pyreadstat, STATISTICAL[format_of(path)])(str(path), **options)


def _is_recent_stata(path: Path) -> bool:
    """Whether pandas, which is much faster, gives what pyreadstat would: in Stata 14's format,
    whose text is UTF-8."""
    with path.open("rb") as stream:
        return bool(re.match(rb"<stata_dta><header><release>11[89]", stream.read(40)))


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not Path(name).name.startswith(".")  # macOS adds ._ files
    ]
    if len(names) != 1:
        raise ValueError(f"it must hold one file, but holds {len(names)}: {examples(names)}.")
    return names[0]
