"""Faults that a user can put right."""

import math
import warnings
from numbers import Real


class InputError(ValueError):
    """Bad input. The message names the file or argument, the cause and the remedy."""


class InputWarning(UserWarning):
    """Part of the input was left out. The result is right for the rest."""


def warn(message: str) -> None:
    """Tell the user that part of the input was left out."""
    warnings.warn(message, InputWarning, stacklevel=3)


def in_range(name: str, value: object, low: float, high: float, unit: str = "") -> float:
    """Return `value` as a float, or refuse it if it is not a number from `low` to `high`."""
    value = value.item() if getattr(value, "size", 0) == 1 and hasattr(value, "item") else value
    if not isinstance(value, Real) or not math.isfinite(value) or not low <= float(value) <= high:
        limits = f"from {low:g} to {high:g} {unit}".strip()
        raise InputError(f"{name} is {value!r}; give a number {limits}.")
    return float(value)
