"""How the numerical kernels are compiled."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.extending import register_jitable

from riverside.runtime.compiled import compiled

# Sums keep their order. numba optimises a callee again when it stores its caller, so reordered
# sums would give one seed different draws in the run that compiles and in later runs.
_PLAIN: dict[str, Any] = {"error_model": "numpy", "fastmath": False}
_FUSED = _PLAIN | {"fastmath": {"contract"}}  # a * b + c is one instruction

# A checksum of every file of `models` whose code can end up inside another file's kernel.
_SHARED = re.compile(rb"^(@(plain_)?step|def kernel)", re.MULTILINE)
_SOURCES = map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))
_DIGEST = zlib.crc32(b"".join(filter(_SHARED.search, _SOURCES)))


def kernel(function: Callable, nogil: bool = True, options: dict[str, Any] = _FUSED) -> Any:
    """Compile a function that Python calls, and keep it on disk. It is serial and free of the
    GIL, so that each chain takes one thread."""
    # numba's cache misses edits to a callee in another file, but is filed under this name.
    function.__qualname__ += f"_{_DIGEST:x}"
    return compiled(**options, nogil=nogil)(function)


def brief_kernel(function: Callable) -> Any:
    """A `kernel` that keeps the GIL, because it ends sooner than threads could hand that over."""
    return kernel(function, nogil=False)


def plain_kernel(function: Callable) -> Any:
    """A `kernel` with no fused arithmetic. In one as deep as a Gibbs sweep, which products get
    fused depends on what was compiled before, and a seed's draws would too."""
    return kernel(function, options=_PLAIN)


# A function that kernels call. Called from Python, it runs as it is written.
step, plain_step = register_jitable(**_FUSED), register_jitable(**_PLAIN)
