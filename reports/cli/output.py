"""Writing the commands' files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from riverside.runtime.atomic import replacing


@contextmanager
def publishing(folder: Path, inputs: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a draft folder, whose files move into ``folder`` only if the block finishes.

    None of them may replace one of the ``inputs``.
    """
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out must be a folder, but {folder} is a file.")
    # On the same file system, where a rename is atomic; and a failure leaves no empty folder.
    home = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    with tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as scratch:
        yield Path(scratch)
        moves = {draft: folder / draft.name for draft in Path(scratch).iterdir()}
        for target in moves.values():
            if target.is_dir():
                raise ValueError(f"Cannot write {target}, because it is a folder.")
            if target.exists() and any(target.samefile(path) for path in inputs):
                raise ValueError(f"The results would replace the input {target}. Change --out.")
        folder.mkdir(parents=True, exist_ok=True)
        for draft, target in moves.items():
            draft.replace(target)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table with any labels in its index, so that a spreadsheet reads its text as text."""
    unlabelled = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    cells = table.reset_index(drop=unlabelled).rename(columns=as_text)
    for position, kind in enumerate(cells.dtypes):
        if kind.kind not in "biuf":
            cells.isetitem(position, cells.iloc[:, position].astype(object).map(as_text))
    with replacing(path) as draft:
        cells.to_csv(draft, index=False)


def as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula; an apostrophe stops that."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
