"""Temporary files, which may hold people's rows and so must not outlive their run.

Each is named for the process that made it. If that process is killed outright, the next one that
passes by knows that nobody is using them.
"""

import os
import platform
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# A folder may be shared with other machines, whose processes cannot be seen from here.
PREFIX = f".riverside-{zlib.crc32(platform.node().encode()):08x}-"


@contextmanager
def scratch_path(parent: Path, ending: str = "") -> Iterator[Path]:
    """An unused path in ``parent``. Whatever is there when the block ends is removed."""
    clear_abandoned(parent)
    path = parent / f"{PREFIX}{os.getpid()}-{secrets.token_hex(4)}{ending}"
    try:
        yield path
    finally:
        _remove(path)


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """A folder that only its owner can open, by default among the system's temporary files."""
    with scratch_path(parent or Path(tempfile.gettempdir())) as folder:
        folder.mkdir(0o700)
        yield folder


def clear_abandoned(parent: Path | None = None) -> None:
    """Remove what killed runs left in ``parent``, by default the system's temporary folder."""
    for path in (parent or Path(tempfile.gettempdir())).glob(f"{PREFIX}*"):
        owner = re.match(r"(\d{1,9})-[0-9a-f]{8}", path.name.removeprefix(PREFIX))
        if owner and not _is_running(int(owner[1])):
            _remove(path)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):  # it was a folder, or is another user's
        path.unlink()
