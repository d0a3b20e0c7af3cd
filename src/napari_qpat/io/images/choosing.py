"""Choosing one image of a file, as in ``FILE:VARIABLE``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from ...errors import InputError
from .files import read_images


def split_variable(given: str | Path) -> tuple[Path, str]:
    """The file and the variable of ``FILE`` or ``FILE:VARIABLE``."""
    file, _, variable = str(given).rpartition(":")
    if Path(given).exists() or not Path(file).is_file():
        return Path(given), ""
    return Path(file), variable


def read_one_image(given: str | Path, quantities: Sequence[str], **reading: Any) -> xr.DataArray:
    """The image ``FILE:VARIABLE``, or else a file's only one of the first quantity that it has."""
    path, variable = split_variable(given)
    return choose_image(read_images(path, **reading), path, variable, quantities)


def choose_image(
    images: Mapping[Any, xr.DataArray], path: Path, variable: str, quantities: Sequence[str]
) -> xr.DataArray:
    """`read_one_image`, for a file that has been read."""
    names = [str(name) for name in images]
    fitting = ([n for n in names if images[n].attrs.get("quantity") == one] for one in quantities)
    candidates = [variable] if variable else next(filter(None, fitting), names)
    if len(candidates) != 1 or candidates[0] not in names:
        raise InputError(
            f"{path} holds {', '.join(names)}; name one, as in {path.name}:{names[0]}."
        )
    return images[candidates[0]]
