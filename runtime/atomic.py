"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from riverside.runtime.scratch import PREFIX, private_folder, scratch_path


@contextmanager
def replacing(path: str | os.PathLike[str], private: bool = False) -> Iterator[Path]:
    """Yield a draft path, which replaces ``path`` only if the block finishes.

    The file keeps its permissions, and a new one takes its folder's. A ``private`` one is for its
    owner alone. An error in writing names ``path``, and not the draft.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, because a rename is atomic only within one file system.
    try:
        with ExitStack() as stack:
            if private:  # on Windows a file has the permissions of the folder that it was made in
                draft = stack.enter_context(private_folder(target.parent)) / target.name
            else:
                draft = stack.enter_context(scratch_path(target.parent, "".join(target.suffixes)))
            draft.touch(0o600 if private or target.exists() else 0o666, exist_ok=False)
            yield draft
            if target.exists() and not private:
                _copy_permissions(target, draft)
            draft.replace(target)
    except OSError as error:
        if error.errno is None or (error.filename and PREFIX not in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _copy_permissions(old: Path, new: Path) -> None:
    with suppress(OSError):  # some network drives have none to set
        shutil.copystat(old, new)  # with any access control list, and the old file's dates
        os.utime(new)
        if sys.platform != "win32":
            os.chown(new, -1, old.stat().st_gid)
