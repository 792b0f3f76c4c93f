"""Compiling with numba, on machines where the result can be kept and on those where it cannot."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """``njit``, free of the GIL, and kept on disk if numba finds a folder that it can write to."""

    options.setdefault("nogil", True)

    def decorate(function: Callable) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            # Not in the temporary folder, where another user could plant code for us to load.
            return njit(**options)(function)

    return decorate


@contextmanager
def fewer_collections() -> Iterator[None]:
    """For compiling and for large imports, which make so many objects that Python's search for
    garbage takes a fifth of their time."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
