"""How a user types a laser's wavelengths."""

import math
import re
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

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
