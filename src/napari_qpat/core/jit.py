"""How every numba kernel is compiled: cached on disk, and free of the GIL (see `threads`)."""

from numba import njit

kernel = njit(nogil=True, cache=True, error_model="numpy")
reordering_kernel = njit(
    nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"}
)
"""For loops that vectorise only if their arithmetic may be reordered. NaN keeps its meaning."""
