"""How the numerical kernels are compiled."""

from numba import njit

# Compiled once and kept on disk. Serial and free of the GIL, so that each chain takes one thread.
# Sums may be reordered for speed, but NaN and infinity keep their meaning.
# The disk cache misses edits to a callee in another file, so kernels call only their neighbours.
kernel = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)
