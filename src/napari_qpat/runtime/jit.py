"""How every numba kernel is compiled: cached on disk, and free of the GIL (see `threads`)."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use.

    numba keeps the result beside the source or, if that is read-only, in the user's cache.
    Where it may write to neither, as in some containers, every process compiles anew.
    """
    compiled = njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


reordering_kernel = partial(kernel, fastmath={"reassoc", "contract", "arcp"})
"""For loops that vectorise only if their arithmetic may be reordered. NaN keeps its meaning."""
