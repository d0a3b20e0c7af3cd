"""Refusing work that cannot fit, before any memory is taken."""

import math
from collections.abc import Sequence
from typing import SupportsFloat

import psutil

from .errors import InputError

MAX_PLANES = 2_000_000
"""Pulses in a scan, or planes in a stack: 28 hours at 20 Hz."""
MAX_VALUES = 2**28
"""Samples in a pulse, or pixels in a plane."""


def require_memory(size: SupportsFloat, what: str, remedy: str) -> None:
    """Refuse `what` if its `size` bytes exceed the memory that is free."""
    size = float(size)
    if size > 2**26 and size > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory and {free / 1e9:.1f} GB are free; "
            f"{remedy}."
        )


def require_size(shape: Sequence[int]) -> None:
    """Refuse signals or images, with their planes last, of a size that no scanner gives."""
    if math.prod(shape[:-2]) > MAX_PLANES or math.prod(shape[-2:]) > MAX_VALUES:
        raise InputError(
            f"The data claim the shape {tuple(shape)}, and the limits are {MAX_PLANES:,} pulses or "
            f"images of {MAX_VALUES:,} values each; if that shape is right, split them."
        )
