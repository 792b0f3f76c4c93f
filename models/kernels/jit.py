"""How the numerical kernels are compiled."""

import gc
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from numba import typeof, types
from numba.extending import register_jitable

from riverside.runtime.compiled import compiled

# Sums keep their order. numba optimises a callee again when it stores its caller, so reordered
# sums would give one seed different draws in the run that compiles and in later runs.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}

# A checksum of every file of `models` whose code can end up inside another file's kernel.
_SHARED = re.compile(rb"^(@step|@loops|@inlined|@intrinsic|def kernel)", re.MULTILINE)
_SOURCES = map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))
_DIGEST = zlib.crc32(b"".join(filter(_SHARED.search, _SOURCES)))


@contextmanager
def collector_paused() -> Iterator[None]:
    """For compiling and for large imports, which make so many objects that Python's search for
    garbage takes a fifth of their time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def kernel(function: Callable, **options: Any) -> Any:
    """Compile a function that Python calls, and keep it on disk. It is serial and free of the
    GIL, so that each chain takes one thread."""
    # numba's cache misses edits to a callee in another file, but is filed under this name.
    function.__qualname__ += f"_{_DIGEST:x}"
    result = compiled(**_OPTIONS, **options)(function)
    result.compile = collector_paused()(result.compile)
    return result


# For code that creates no array. Counting references would cost more than its arithmetic.
_PLAIN: dict[str, Any] = {"_nrt": False}
plain_kernel: Any = partial(kernel, **_PLAIN)

# Functions that only kernels call. They compile much sooner without a way in from Python.
step = register_jitable(**_OPTIONS)
loops = register_jitable(**_OPTIONS, **_PLAIN)
inlined = register_jitable(forceinline=True, **_OPTIONS, **_PLAIN)


def bind(function: Any, fixed: tuple, example: Any) -> Callable:
    """``partial(function, *fixed)`` for a last argument of exactly ``example``'s type, which is
    not checked. Working out the types at each call takes longer than a small trial's gradient."""
    return partial(_for_types_of(function, *fixed, example).entry_point, *fixed)


def address(function: Any, *examples: Any) -> int:
    """For `instructions.call`: a kernel that returns a float, given exactly these types."""
    result = _for_types_of(function, *examples)
    assert result.signature.return_type == types.float64
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _for_types_of(function: Any, *examples: Any) -> Any:
    function.compile(kinds := tuple(map(typeof, examples)))
    return function.overloads[kinds]
