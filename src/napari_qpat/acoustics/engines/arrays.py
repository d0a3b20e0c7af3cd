"""What a solver needs of arrays, where numpy and torch spell it differently.

Arrays have their frames first. Only `on_host` waits for a GPU.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import numpy as np
from numba.extending import overload

from ...runtime.device import send
from ...runtime.jit import kernel

Array = Any
"""A numpy array or a torch tensor, as the engine has it."""


def is_on_host(array: Array) -> bool:
    """Whether an array's values can be read without waiting for a device."""
    return isinstance(array, np.ndarray)


def on_host(*per_frame: Array) -> np.ndarray:
    """Arrays with one value for each frame, as the rows of one numpy array."""
    if is_on_host(per_frame[0]):
        return np.array([values.ravel() for values in per_frame], float)
    import torch

    rows = torch.stack([values.flatten().float() for values in per_frame])
    return rows.cpu().numpy().astype(float)


def beside(array: Array, values: np.ndarray) -> Array:
    """`values` on the device of `array`."""
    return values if is_on_host(array) else send(values, array.device)


def zeros_beside(array: Array, *shape: int) -> Array:
    """Zeros with the type and the device of `array`."""
    return np.zeros(shape, array.dtype) if is_on_host(array) else array.new_zeros(shape)


def where(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """As `numpy.where`."""
    if is_on_host(chosen):
        return np.where(condition, chosen, otherwise)
    return chosen.where(condition, otherwise)


def hypot(one: Array, other: Array) -> Array:
    """As `numpy.hypot`."""
    return np.hypot(one, other) if is_on_host(one) else one.hypot(other)


def sign(array: Array) -> Array:
    """As `numpy.sign`."""
    return np.sign(array) if is_on_host(array) else array.sign()


def pixelwise(loops: Callable[..., None]) -> Callable[..., None]:
    """Run loops over `each` index on either kind of array. The first argument says which.

    For numpy, numba compiles them into one pass through memory. For torch, each loop has a single
    turn, in which its index is a slice of all. So no turn may read what another one writes.
    """
    compiled = kernel(loops)

    @wraps(loops)
    def run(first: Array, *others: Any) -> None:
        if not is_on_host(first):
            return loops(first, *others)
        # A Python float would have numba work in double precision.
        precise = first.dtype.type
        return compiled(first, *(precise(one) if type(one) is float else one for one in others))

    return run


def each(count: int) -> Iterable[Any]:
    """In a `pixelwise` function, the indices up to `count`."""
    return [slice(0, count)]


def ahead(index: Any, places: int) -> Any:
    """In a `pixelwise` function, an index that is so many places further on."""
    return slice(index.start + places, index.stop + places)


def at_least(value: Array, least: float) -> Array:
    """In a `pixelwise` function, the larger of a value and a number."""
    return value.clip(min=least)


def root(value: Array) -> Array:
    """In a `pixelwise` function, the square root."""
    return value.sqrt()


# The same for numba. Unsigned indices spare it a check for negative ones, so its loops vectorise.
overload(each, strict=False)(lambda count: lambda count: range(np.uintp(count)))
overload(ahead, strict=False)(lambda index, places: lambda index, places: index + np.uintp(places))
overload(at_least, strict=False)(lambda value, least: lambda value, least: max(value, least))
overload(root, strict=False)(lambda value: lambda value: np.sqrt(value))
