"""Faults that a user can put right."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real

_collected_warnings: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


class InputError(ValueError):
    """Bad input. The message names the file or argument, the cause and the remedy.

    Commands print it and exit with status 2, and panels show it. Any other exception is a bug.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> try:
    ...     qpat.Probe.line(128, pitch_mm=300)
    ... except qpat.InputError as error:
    ...     print(error)
    pitch_mm is 300; give a number from 0.0001 to 100 mm.
    """


class InputWarning(UserWarning):
    """Part of the input was left out. The result is right for the rest.

    Examples
    --------
    Python's own filters can turn it into an error:

    >>> import warnings
    >>> import numpy as np, napari_qpat as qpat
    >>> rf = np.zeros((32, 800))
    >>> rf[3, 100] = np.nan
    >>> with warnings.catch_warnings(action="error", category=qpat.InputWarning):
    ...     qpat.das(qpat.Scan(rf, qpat.Probe.arc(32, 15), sampling_rate_mhz=40))
    Traceback (most recent call last):
    napari_qpat.errors.InputWarning: The scan: 1 sample(s) of frame 0 are not finite...
    """


def warn(message: str) -> None:
    """Tell the user that part of the input was left out."""
    collected = _collected_warnings.get()
    if collected is None:
        warnings.warn(message, InputWarning, stacklevel=3)
    else:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Put the messages of `warn` in a list, for work whose user is at another computer."""
    messages: list[str] = []
    token = _collected_warnings.set(messages)
    try:
        yield messages
    finally:
        _collected_warnings.reset(token)


def in_range(name: str, value: object, low: float, high: float, unit: str = "") -> float:
    """Return `value` as a float, or refuse it if it is not a number from `low` to `high`."""
    if getattr(value, "size", 0) == 1 and hasattr(value, "item"):
        value = value.item()  # a number of numpy's, or an array of one
    if not isinstance(value, Real) or not math.isfinite(value) or not low <= float(value) <= high:
        limits = f"from {low:g} to {high:g} {unit}".strip()
        raise InputError(f"{name} is {value!r}; give a number {limits}.")
    return float(value)


def whole_in_range(name: str, value: object, low: int, high: int) -> int:
    """`in_range` for a count or an index, which is never rounded."""
    number = in_range(name, value, low, high)
    if not number.is_integer():
        raise InputError(f"{name} is {number:g}; give a whole number.")
    return int(number)
