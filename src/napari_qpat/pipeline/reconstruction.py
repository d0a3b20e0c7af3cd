"""Reconstruction as commands, panels and batches ask for it: by name, and with gaps filled in."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.default_field import grid_over, usual_grid
from ..data.grid import Grid
from ..data.history import read_provenance, with_provenance
from ..data.provenance import Step
from ..data.scan import Scan
from ..data.scan_history import scan_provenance
from ..data.sides import is_side_unknown
from ..errors import InputError
from ..settings.field import FocusSettings
from ..settings.reconstruction import ApertureSettings, SignalSettings
from .steps import METHODS, STEPS

_LIVE_VOXELS, _LIVE_RAYS = 2**21, 1e9
"""In a live volume: one block of a lazy stack, and about half a second of two cores."""
_MOST_SUMMED = 4096
"""Elements. A larger raster takes the Fourier method, unless another is chosen."""
_COARSER = 1.06
"""The least factor that always changes a number of two significant digits."""
_TILT = 0.01
"""A flat array whose normal has a smaller part along an axis lies along that axis."""


def run_method(scan: Scan, method: str, grid: Grid | None = None, **settings: Any) -> xr.DataArray:
    """Run one of `METHODS` by name."""
    if method not in METHODS:
        raise InputError(f"{method!r} is not a method; use one of {', '.join(METHODS)}.")
    return STEPS[method].run(scan, grid, **settings)


def usual_method(scan: Scan) -> str:
    """DAS, but the Fourier method for a large raster, on which DAS would take up to hours."""
    from ..acoustics.raster import find_raster

    is_large = not scan.probe.is_planar and len(scan.probe) > _MOST_SUMMED
    return "fourier" if is_large and find_raster(scan.probe) is not None else "das"


def live_image(scan: Scan, grid: Grid | None = None, **settings: Any) -> xr.DataArray:
    """A lazy DAS image on the CPU, each plane or volume of which is quick enough for a slider.

    To that end a volume may get larger voxels, and lose the frequencies that those cannot hold.
    A large raster takes the Fourier method.
    """
    if scan.probe.is_planar:
        return run_method(scan, "das", grid, lazy=True, **settings | {"device": "cpu"})
    grid = grid or scan.suggested_grid()
    is_raster = usual_method(scan) == "fourier"
    voxels = _LIVE_VOXELS if is_raster else min(_LIVE_VOXELS, _LIVE_RAYS / len(scan.probe))
    if grid.size > voxels:
        grid = _with_fewer_voxels(grid, voxels)
        highest_mhz = scan.speed_of_sound / 1000 / (2 * grid.spacing_mm)
        is_passed = highest_mhz < (settings.get("high_mhz") or scan.sampling_rate_mhz / 2)
        if is_passed and highest_mhz > (settings.get("low_mhz") or 0):
            settings["high_mhz"] = round(highest_mhz, 3)
    if is_raster:
        shared = {name: settings[name] for name in SignalSettings.model_fields if name in settings}
        return run_method(scan, "fourier", grid, lazy=True, **shared)
    return run_method(scan, "das", grid, lazy=True, **settings | {"device": "cpu"})


def _with_fewer_voxels(grid: Grid, most: float) -> Grid:
    """The same box. A thin one keeps a slice."""
    spacing_mm = grid.spacing_mm
    sides_mm = np.ptp(list(grid.edges_mm.values()), axis=1)
    while np.prod(np.maximum(np.round(sides_mm / spacing_mm), 1)) > most:
        spacing_mm = float(f"{spacing_mm * _COARSER:.2g}")
    edges = {
        name: (low, max(high, low + spacing_mm)) for name, (low, high) in grid.edges_mm.items()
    }
    return Grid(spacing_mm=spacing_mm, **edges)


def grid_for(
    scan: Scan,
    x_mm: tuple[float, float] | None = None,
    y_mm: tuple[float, float] | None = None,
    spacing_mm: float | None = None,
    z_mm: tuple[float, float] | None = None,
) -> Grid:
    """The scan's suggested grid, with whatever the user gave in its place."""
    if not scan.probe.is_planar:
        return _volume_for(scan, spacing_mm, x_mm=x_mm, y_mm=y_mm, z_mm=z_mm)
    if z_mm:
        raise InputError(
            f"z_mm is for a 3-D array, and {scan.probe} images one plane; leave it out. The slices "
            "of a probe that steps along its axis are stacked by stack_slices, or by "
            "qpat reconstruct --stack-slices."
        )
    if x_mm and y_mm:  # then no signal need be read
        return Grid(x_mm, y_mm, usual_grid(scan).spacing_mm if spacing_mm is None else spacing_mm)
    suggested = scan.suggested_grid()
    spacing = suggested.spacing_mm if spacing_mm is None else spacing_mm
    return Grid(x_mm or suggested.x_mm, y_mm or suggested.y_mm, spacing)


def _volume_for(scan: Scan, spacing_mm: float | None, **given: Any) -> Grid:
    """Edges across a flat array's plane tell on which side of it the sample is."""
    edges = {name: one for name, one in given.items() if one}
    normal = scan.probe.shape.axes[-1]
    across = {f"{axis}_mm" for axis, part in zip("xyz", normal, strict=True) if abs(part) > _TILT}
    is_settled = len(edges) == len(given) or (is_side_unknown(scan.probe) and across <= {*edges})
    suggested = usual_grid(scan) if is_settled else scan.suggested_grid()
    if not edges and spacing_mm is None:
        return suggested
    edges = suggested.edges_mm | edges
    spacing_mm = spacing_mm or grid_over(scan, *map(np.array, edges.values())).spacing_mm
    return Grid(spacing_mm=spacing_mm, **edges)


def apply_focus(
    scan: Scan, grid: Grid, settings: dict[str, Any], frame: int | None = None
) -> tuple[Scan, dict[str, Any]]:
    """The scan and a method's settings with the sharpest speed; with an outline, the sample's."""
    from ..acoustics.focus import focus

    return apply_speed(scan, settings, focus(scan, grid, frame=frame, **_for_focus(settings)))


def sharpest_speeds(
    scan: Scan, grid: Grid, settings: dict[str, Any], frame: int | None = None
) -> tuple[float, float | None]:
    """The speed of sound in m/s. With an outline, that outside it and that inside it."""
    from ..acoustics.two_speeds import focus_both

    if not settings.get("outline_mm"):
        return apply_focus(scan, grid, settings, frame)[0].speed_of_sound, None
    return focus_both(
        scan, grid, scan.frames // 2 if frame is None else frame, **_for_focus(settings)
    )


def _for_focus(settings: dict[str, Any]) -> dict[str, Any]:
    shared = {name: settings[name] for name in ApertureSettings.model_fields if name in settings}
    shared.pop("sample_speed", None)  # which is what an outline has focus find
    return shared


def apply_speed(scan: Scan, settings: dict[str, Any], speed: float) -> tuple[Scan, dict[str, Any]]:
    """The scan and a method's settings with a speed that focusing found."""
    if settings.get("outline_mm"):
        return scan, settings | {"sample_speed": speed}
    return scan.at_speed(speed), settings


def record_focus(image: xr.DataArray, unfocused: Scan, focus: FocusSettings) -> xr.DataArray:
    """An image whose history says that its speed was found, and not that it was given."""
    provenance = read_provenance(image)
    read, *_, grid, method = provenance.steps
    found = Step(name="focus", settings=focus.model_dump(mode="json"))
    polarity: Any = read.settings.get("polarity")
    steps = (*scan_provenance(unfocused, polarity).steps, grid, found, method)
    return with_provenance(image, provenance.model_copy(update={"steps": steps}))
