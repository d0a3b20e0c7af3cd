"""Masks, labels and maps as text, so that a history and a recipe can hold them."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.limits import require_memory

MOST_CHARACTERS = 400_000
"""Room for a mask on each of 300 frames, or for one map of 300² values that all differ."""


def embed_array(values: np.ndarray, drawn_on: str) -> dict[str, Any]:
    """An array in the shape of an image, without the planes that repeat.

    `drawn_on` is the `source_checksum` of that image.
    """
    for axis in range(values.ndim - 2):
        first = values[(slice(None),) * axis + (slice(0, 1),)]
        if values.strides[axis] == 0 or (values == first).all():
            values = first
    packed = zlib.compress(np.ascontiguousarray(values).data)
    return {
        "drawn_on": drawn_on,
        "shape": list(values.shape),
        "dtype": values.dtype.str,
        "values": base64.b64encode(packed).decode("ascii"),
    }


def extract_array(embedded: dict[str, Any]) -> np.ndarray:
    """The array that `embed_array` was given, with a length of 1 along axes that repeat."""
    try:
        shape, dtype = [int(length) for length in embedded["shape"]], np.dtype(embedded["dtype"])
        size = math.prod(shape) * dtype.itemsize
        require_memory(size, "The recipe's mask", "name a file in its place")
        raw = zlib.decompressobj().decompress(base64.b64decode(embedded["values"]), size + 1)
        return np.frombuffer(raw, dtype).reshape(shape)
    except (KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(
            f"The image inside the recipe is damaged ({error}); export the recipe again, or name "
            "a file in its place."
        ) from error
