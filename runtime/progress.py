"""One progress bar for all long work."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, description: str, show: bool = True) -> tqdm:
    """A bar that appears in a terminal or a notebook, and never in a pipe or a log.

    The environment variable ``TQDM_DISABLE=1`` turns every bar off.
    """
    where: dict[str, Any] = {"disable": True}
    if show and sys.stderr.isatty():
        where = {}
    elif show and type(sys.stderr).__module__.startswith("ipykernel"):
        where = {"file": _NotebookLine(), "ncols": 80}
    return tqdm(total=total, desc=description, leave=False, delay=1, **where)


class _NotebookLine:
    """One line of a cell's output, redrawn in place, so that a saved notebook keeps no bar."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        bundle = {"text/plain": text.strip()} if text.strip() else {}
        if self._handle is not None:
            self._handle.update(bundle, raw=True)
        elif bundle:
            self._handle = display(bundle, raw=True, display_id=True)

    def flush(self) -> None:
        pass
