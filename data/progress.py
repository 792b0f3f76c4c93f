"""One progress bar for all long work."""

import sys

from tqdm import tqdm


def progress_bar(total: int, description: str, show: bool = True) -> tqdm:
    """A bar that appears in a terminal or a notebook, and never in a pipe or a log."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(total=total, desc=description, disable=not (show and watched), leave=False, delay=1)
