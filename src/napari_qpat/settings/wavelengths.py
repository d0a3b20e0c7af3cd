"""How a user types a laser's wavelengths, and its energy at each."""

import math
import re
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from .base import split_words

LIGHT_NM = (150, 3000)
"""Wavelengths outside these were given in another unit, or are something else."""
_RANGE = re.compile(r"([0-9.]+)[-–]([0-9.]+)/([0-9.]+)")
_MOST_IN_A_RANGE = 10_000


def _as_list(value: Any) -> Any:
    """``750, 850 nm``, ``700-900/10`` or one number, as a list. Anything else stays as it is."""
    if isinstance(value, Real):
        return [value]
    if not isinstance(value, str):
        return value
    words = re.findall(r"[^\s,;()\[\]]+", value.lower().replace("nm", " "))
    return [one for word in words for one in _expanded(word)]


def _expanded(word: str) -> list[Any]:
    if not (found := _RANGE.fullmatch(word)):
        return [word]
    first, last, step = map(float, found.groups())
    steps = abs(last - first) / step if step else math.inf
    if steps > _MOST_IN_A_RANGE or not math.isclose(steps, round(steps)):
        raise ValueError(f"{word!r} does not reach its end in whole steps; write 700-900/10.")
    return [first + n * math.copysign(step, last - first) for n in range(round(steps) + 1)]


def _require_light(values_nm: tuple[float, ...]) -> tuple[float, ...]:
    """Refuse wavelengths that are not in nm."""
    for value in values_nm:
        if not LIGHT_NM[0] <= value <= LIGHT_NM[1]:
            raise ValueError(
                f"{value:g} is no wavelength of light; give {LIGHT_NM[0]:g} to {LIGHT_NM[1]:g} nm."
            )
    return values_nm


Wavelengths = Annotated[
    tuple[float, ...], BeforeValidator(_as_list), AfterValidator(_require_light)
]
"""The type of every setting that lists wavelengths in nm."""


def energy_by_wavelength(typed: Any) -> dict[float, float]:
    """From ``750=12.5, 850=9.8``, or from such a dictionary."""
    pairs = list(typed.items()) if isinstance(typed, dict) else _pairs(str(typed))
    try:
        energies = {float(nm): float(energy) for nm, energy in pairs}
    except (TypeError, ValueError):
        energies = {}
    are_positive = all(0 < energy < math.inf for energy in energies.values())
    if not (pairs and len(energies) == len(pairs) and are_positive):
        raise ValueError(
            f"{typed!r} is not one positive energy for each wavelength; write 750=12.5, 850=9.8."
        )
    _require_light(tuple(energies))
    return energies


def _pairs(text: str) -> list[Any]:
    words = split_words(re.sub(r"\s*(nm)?\s*[=:]\s*", "=", text.lower()))
    return [word.split("=") for word in words]
