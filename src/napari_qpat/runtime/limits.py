"""Refusing work that cannot fit, before any memory is taken."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import SupportsFloat

from ..errors import InputError
from .memory import available_memory

MAX_PLANES = 2_000_000
"""Pulses in a scan, or planes in a stack: 28 hours at 20 Hz."""
MAX_VALUES = 2**28
"""Samples in a pulse, or pixels in a plane."""
_ALWAYS_FITS_BYTES = 2**26
"""For less than this the system is not asked what is free, which would slow a quick frame."""
_USUAL_REMEDY = (
    "close other programs, use fewer pixels or a smaller batch, or on a GPU set the device to cpu"
)


def require_memory(size: SupportsFloat, what: str, remedy: str) -> None:
    """Refuse `what` if its `size` bytes exceed the memory that is free."""
    size = float(size)
    if size > _ALWAYS_FITS_BYTES and size > (free := available_memory()):
        raise InputError(
            f"{what} needs {size / 1e9:,.2f} GB of memory and {free / 1e9:.2f} GB are free; "
            f"{remedy}."
        )


@contextmanager
def within_memory(what: str, remedy: str = _USUAL_REMEDY) -> Iterator[None]:
    """Turn running out of memory, on any device, into an `InputError`. It decorates too."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA has a class for it; on the CPU and on Apple's GPU torch says it in words.
        said = re.search("out of memory|(can't allocate|not enough) memory", str(error))
        if not (said or isinstance(error, MemoryError)):
            raise
        raise InputError(f"{what} ran out of memory; {remedy}.") from None


def require_size(shape: Sequence[int]) -> None:
    """Refuse signals or images, with their planes last, of a size that no scanner gives."""
    if math.prod(shape[:-2]) > MAX_PLANES or math.prod(shape[-2:]) > MAX_VALUES:
        raise InputError(
            f"The data claim the shape {tuple(shape)}, and the limits are {MAX_PLANES:,} pulses or "
            f"images of {MAX_VALUES:,} values each; if that shape is right, split them."
        )
