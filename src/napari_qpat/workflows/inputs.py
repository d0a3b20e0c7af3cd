"""From what a user names to what a step needs."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import xarray as xr

from ..core.errors import InputError
from ..core.grid import Grid
from ..core.method_settings import METHODS, ApertureSettings
from ..core.scan import Scan
from ..io.images import read_images


def reconstructed(
    scan: Scan, method: str, grid: Grid | None = None, **settings: Any
) -> xr.DataArray:
    """Run one of `METHODS` by name."""
    if method not in METHODS:
        raise InputError(f"{method!r} is not a method; use one of {', '.join(METHODS)}.")
    module = import_module(f"..acoustics.{method}", __package__)
    return getattr(module, method)(scan, grid, **settings)


def grid_for(
    scan: Scan,
    x_mm: tuple[float, float] | None = None,
    y_mm: tuple[float, float] | None = None,
    spacing_mm: float | None = None,
) -> Grid:
    """The scan's suggested grid, with whatever the user gave in its place."""
    usual = scan.suggested_grid()
    spacing = usual.spacing_mm if spacing_mm is None else spacing_mm
    return Grid(x_mm or usual.x_mm, y_mm or usual.y_mm, spacing)


def only_frames(image: xr.DataArray, frames: Sequence[int]) -> xr.DataArray:
    """Some frames of a stack, counted from 0. They keep their numbers, times and positions."""
    count = image.sizes.get("frame", 1)
    if max(frames) >= count:
        raise InputError(f"There is no frame {max(frames)}; use numbers from 0 to {count - 1}.")
    return image.isel(frame=list(frames), missing_dims="ignore")


def split_name(given: str | Path) -> tuple[Path, str]:
    """The file and the variable of ``FILE`` or ``FILE:VARIABLE``."""
    file, _, variable = str(given).rpartition(":")
    if Path(given).exists() or not Path(file).is_file():
        return Path(given), ""
    return Path(file), variable


def one_image(given: str | Path, quantities: Sequence[str], **reading: Any) -> xr.DataArray:
    """The image ``FILE:VARIABLE``, or else a file's only one of the first quantity that it has."""
    path, variable = split_name(given)
    return chosen(read_images(path, **reading), path, variable, quantities)


def chosen(
    images: xr.Dataset, path: Path, variable: str, quantities: Sequence[str]
) -> xr.DataArray:
    """`one_image`, for a file that has been read."""
    names = [str(name) for name in images]
    fitting = ([n for n in names if images[n].attrs.get("quantity") == one] for one in quantities)
    candidates = [variable] if variable else next(filter(None, fitting), names)
    if len(candidates) != 1 or candidates[0] not in names:
        raise InputError(
            f"{path} holds {', '.join(names)}; name one, as in {path.name}:{names[0]}."
        )
    return images[candidates[0]]


def focused(
    scan: Scan, grid: Grid, settings: dict[str, Any], frame: int | None = None
) -> tuple[Scan, dict[str, Any]]:
    """The scan and a method's settings with the sharpest speed; with an outline, the sample's."""
    from ..acoustics.focus import focus

    speed = focus(
        scan,
        grid,
        frame=frame,
        **{k: v for k, v in settings.items() if k in ApertureSettings.model_fields},
    )
    if settings.get("outline_mm"):
        return scan, settings | {"sample_speed": speed}
    return scan.at_speed(speed), settings
