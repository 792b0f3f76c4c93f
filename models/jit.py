"""How the numerical kernels are compiled."""

import zlib
from pathlib import Path
from typing import Any

from numba import njit

# Compiled once and kept on disk. Serial and free of the GIL, so that each chain takes one thread.
# Sums may be reordered for speed, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}
kernel = njit(**_OPTIONS)

# For short loops that create no array. Counting references to their arguments would otherwise
# cost more than their arithmetic.
_INLINE: dict[str, Any] = {"forceinline": True, "_nrt": False}
inlined = njit(**_OPTIONS, **_INLINE)


def digest(*modules: str) -> int:
    """A checksum of these files' source. The disk cache misses edits to a callee in another file,
    but is keyed on a kernel's closure: a kernel that calls across files holds this number."""
    return zlib.crc32(b"".join((Path(__file__).parent / f"{m}.py").read_bytes() for m in modules))
