"""Writing the commands' files, all together or not at all, and never over the user's own."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pandas as pd

from riverside.reports.cli.flags import PEOPLE_FILES
from riverside.runtime.atomic import replacing
from riverside.runtime.scratch import clear_abandoned

MANIFEST = ".riverside.json"  # by name, the digests of the files that we wrote in a folder

# A folder from 0.2 has no manifest. Its files are known by their names and how they begin.
_UNLISTED = {
    "report.html": rb"(?s)<!DOCTYPE html>.*, by riverside \d",
    "flow.csv": rb"step,participants_removed,",
    "estimates.csv": rb".*,(prob_positive,treated,|overlap_allowance,)",
    "average.csv": rb"site,effect,.*,experimental_se,",
    "leave_out.csv": rb"site,effect,.*,experimental_se,",
    "areas.csv": rb"area,effect,.*,raw_se,",
    "league.csv": rb"\w+,rank,rank_lower,",
    "checks.csv": rb"statistic,site,arm,observed,",
    "models.csv": rb"model,rank,elpd_diff,",
    "value.csv": rb"\w*,npv,npv_lower,",
    "balance.csv": rb"(group,)?estimator,term,",
    "tests.csv": rb"(group,)?estimator,test,",
    "people.csv": rb".*,pre_growth,",
    "people_removed.csv": rb".*,group,row,step",
    "people_to_check.csv": rb".*,group,finding",
    "tables.tex": rb"% \w+\s+\\begin\{tabular\}",
    "tables.md": rb"## [\w ]+\s+\| ",
    "fit.nc": rb"(?s)\x89HDF.*riverside_format",
}


class Draft:
    """The files of one run in one folder, which are hidden until all are complete."""

    def __init__(self, folder: Path, flag: str, inputs: Sequence[Path], stack: ExitStack) -> None:
        self.folder, self.flag, self.inputs, self._stack = folder, flag, inputs, stack
        self.earlier = _ours_in(folder)
        self.files: dict[str, Path] = {}
        # 0.2 put these beside its report unasked, and its next run would have replaced them.
        unasked = "report.html" in self.earlier and not (folder / MANIFEST).exists()
        self._exposed = [name for name in PEOPLE_FILES if unasked and name in self.earlier]

    def file(self, name: str, private: bool = False) -> Path:
        """Where to write the file of this name. A ``private`` one is for its owner alone."""
        self.require_free(name)
        self.files[name] = self._stack.enter_context(replacing(self.folder / name, private))
        return self.files[name]

    def is_free(self, name: str) -> bool:
        target = self.folder / name
        return not target.exists() or (target.is_file() and self._is_ours(target))

    def require_free(self, *names: str) -> None:
        """Refuse to replace anything but what an earlier run wrote, as that run left it."""
        for target in (self.folder / name for name in names):
            if target.is_dir():
                raise ValueError(f"Cannot write {target}, because it is a folder.")
            if self._is_input(target):
                raise ValueError(
                    f"The results would replace the input {target}. Change {self.flag}."
                )
            if target.exists() and not self._is_ours(target):
                raise ValueError(
                    f"The results would replace {target}, which riverside did not write, or which "
                    f"was changed since. Move that file, or change {self.flag}."
                )

    @property
    def left_over(self) -> list[str]:
        """The files of earlier runs that this one does not replace."""
        return sorted(set(self.earlier) - {*self.files, *self.withdrawn})

    @property
    def withdrawn(self) -> list[str]:
        """The files about people that must not stay in a folder which is meant to be handed on."""
        return [
            name
            for name in self._exposed
            if name not in self.files and not self._is_input(self.folder / name)
        ]

    def list_files(self) -> None:
        """Write the manifest. It lands first and also lists the files that are about to go, so it
        is true however few of the new ones land."""
        listed = {name: [own] for name, own in self.earlier.items()}
        for name, path in self.files.items():
            listed[name] = sorted({*listed.get(name, []), digest(path)})
        path = self._stack.enter_context(replacing(self.folder / MANIFEST))
        path.write_text(json.dumps(listed, indent=1), encoding="utf-8")

    def _is_input(self, file: Path) -> bool:
        return file.exists() and any(path.exists() and file.samefile(path) for path in self.inputs)

    def _is_ours(self, file: Path) -> bool:
        return self.earlier.get(file.name) == digest(file)


@contextmanager
def publishing(
    folder: Path, inputs: Sequence[Path] = (), flag: str = "--out", private: bool = False
) -> Iterator[Draft]:
    """Yield a `Draft`, whose files appear in ``folder`` only if the block finishes. If a
    ``private`` folder is new, only its owner can open it."""
    whole = folder.resolve()
    absent = [path for path in (whole, *whole.parents) if not path.exists()]
    home = absent[-1].parent if absent else folder
    if not home.is_dir():
        raise ValueError(f"{flag} must be a folder, but {home} is a file.")
    if not os.access(home, os.W_OK):
        raise ValueError(f"You may not write to {home}. Change {flag}.")
    clear_abandoned(folder)
    try:
        if private:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            yield (draft := Draft(folder, flag, inputs, stack))
            draft.list_files()
    except BaseException:
        for path in absent:
            with suppress(OSError):
                path.rmdir()
        raise
    for name in draft.withdrawn:
        (folder / name).unlink()


def _ours_in(folder: Path) -> dict[str, str]:
    """The digest of each file that an earlier run wrote, and that nobody has changed."""
    try:
        listed = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return _unlisted_in(folder)
    files = [file for file in folder.iterdir() if file.name in listed and _can_read(file)]
    return {file.name: own for file in files if (own := digest(file)) in listed[file.name]}


def _unlisted_in(folder: Path) -> dict[str, str]:
    found = {
        name: digest(folder / name)
        for name, start in _UNLISTED.items()
        if _can_read(folder / name) and re.match(start, (folder / name).read_bytes())
    }
    return found if {"report.html", "flow.csv"} & set(found) else {}


def _can_read(file: Path) -> bool:
    return file.is_file() and os.access(file, os.R_OK)


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table with any labels in its index, so that a spreadsheet reads its text as text."""
    unlabelled = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    cells = table.reset_index(drop=unlabelled).rename(columns=as_text)
    for position, kind in enumerate(cells.dtypes):
        if kind.kind not in "biuf":
            cells.isetitem(position, cells.iloc[:, position].astype(object).map(as_text))
    cells.to_csv(path, index=False)


def as_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula; an apostrophe stops that."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
