"""The settings of spectral unmixing."""

import re
from typing import Any

from pydantic import field_validator

from .base import Settings, split_words
from .display import Display, setting
from .wavelengths import Wavelengths

_DYES_AS_TYPED = {
    "methylene_blue": r"\bmethylene[ _-]?blue\b",
    "icg": r"\bindocyanine[ _-]?green\b",
}


class UnmixSettings(Settings):
    """Spectral unmixing."""

    absorbers: tuple[str, ...] = setting(("hbo2", "hb"), "Absorbers")
    """Built-in absorbers: hbo2, hb, melanin, water, lipid, icg, methylene_blue; or none."""
    spectra: str | None = setting(
        None,
        "Own spectra",
        Display(widget="file", files="Tables (*.csv *.tsv *.txt)", unset="none"),
    )
    """A table of your own absorbers: wavelength in nm, then a named column for each."""
    wavelengths_nm: Wavelengths = setting(
        (), "Wavelengths (nm)", Display(unset="all; as in 700, 800")
    )
    """Use only these wavelengths, in nm; or those of the planes, if the stack states none."""
    noise: float | None = setting(None, "Noise", Display(unset="estimated"), gt=0)
    """A pixel's standard deviation, in the image's unit. By default it is estimated."""
    min_snr: float = setting(3.0, "Least SNR for sO₂", ge=0)
    """A pixel gets an sO₂ only if its haemoglobin is this many times its noise. 0 keeps all."""

    @field_validator("absorbers", mode="before")
    @classmethod
    def _with_dyes_by_their_names(cls, value: Any) -> Any:
        if isinstance(value, str):
            return split_words(_with_dyes_named(value))
        if isinstance(value, list | tuple):
            return [_with_dyes_named(one) if isinstance(one, str) else one for one in value]
        return value

    @field_validator("absorbers")
    @classmethod
    def _named_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.lower() for name in names if name.lower() != "none"))

    @field_validator("spectra", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return value.__fspath__() if hasattr(value, "__fspath__") else value


def _with_dyes_named(text: str) -> str:
    for name, pattern in _DYES_AS_TYPED.items():
        text = re.sub(pattern, name, text, flags=re.IGNORECASE)
    return text
