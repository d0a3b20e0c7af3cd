"""What an image holds, as a paper would name it."""

import xarray as xr

_SYMBOLS = {
    "absorption": "µa",
    "saturation": "sO₂",
    "hbo2": "HbO₂",
    "hb": "Hb",
    "so2": "sO₂",
    "thb": "THb",
    "icg": "ICG",
    "methylene_blue": "methylene blue",
    "dmas": "DMAS signal",
    "modulated": "summed signal",
    "coherence-weighted": "coherence-weighted signal",
}


def in_symbols(name: str) -> str:
    """The name of a quantity or an absorber, with the field's symbols for its words."""
    return " ".join(_SYMBOLS.get(word, word) for word in name.split())


def quantity_name(image: xr.DataArray) -> str:
    """Such as "µa" or "HbO₂ std"; empty if the image does not say."""
    return in_symbols(str(image.attrs.get("long_name") or image.attrs.get("quantity") or ""))
