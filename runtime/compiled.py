"""Compiling with numba, on machines where the result can be kept and on those where it cannot."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """``njit``, free of the GIL, and kept on disk if numba finds a folder that it can write to."""

    def decorate(function: Callable) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # Not in the temporary folder, where another user could plant code for us to load.
            return njit(nogil=True, **options)(function)

    return decorate
