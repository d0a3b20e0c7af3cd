"""The settings of spectral unmixing."""

from typing import Any

from pydantic import Field, field_validator

from .base import Settings, split_words


class UnmixSettings(Settings):
    """Spectral unmixing."""

    absorbers: tuple[str, ...] = ("hbo2", "hb")
    """Built-in absorbers: hbo2, hb, melanin, water, lipid; or none."""
    spectra: str | None = None
    """A table of your own absorbers: wavelength in nm, then a named column for each."""
    wavelengths_nm: tuple[float, ...] = ()
    """Use only these wavelengths. By default all are used."""
    noise: float | None = Field(None, gt=0)
    """A pixel's standard deviation, in the image's unit. By default it is estimated."""
    min_snr: float = Field(3.0, ge=0)
    """A pixel gets an sO₂ only if its haemoglobin is this many times its noise. 0 keeps all."""

    @field_validator("absorbers", "wavelengths_nm", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return split_words(value)

    @field_validator("absorbers")
    @classmethod
    def _named_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.lower() for name in names if name.lower() != "none"))

    @field_validator("spectra", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return value.__fspath__() if hasattr(value, "__fspath__") else value
