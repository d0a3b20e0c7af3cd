"""Refusing work that cannot fit, before any memory is taken."""

from typing import SupportsFloat

import psutil

from .errors import InputError


def require_memory(size: SupportsFloat, what: str, remedy: str) -> None:
    """Refuse `what` if its `size` bytes exceed the memory that is free."""
    size = float(size)
    if size > 2**26 and size > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory and {free / 1e9:.1f} GB are free; "
            f"{remedy}."
        )
