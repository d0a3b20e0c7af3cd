"""How scattering varies with wavelength."""

import xarray as xr

from ..data.stacks import Plane, plane_coordinate
from ..errors import InputError


def scattering_factor(image: xr.DataArray, plane: Plane, power: float, at_nm: float) -> float:
    """What µs′ is multiplied by at a plane's wavelength."""
    if not power:
        return 1.0
    if (wavelength := plane_coordinate(image, plane, "wavelength")) is None:
        raise InputError(
            "scatter_power scales µs′ with the wavelength, which this image does not state; set "
            "it to 0, and give µs′ at the image's own wavelength."
        )
    return (wavelength / at_nm) ** -power
