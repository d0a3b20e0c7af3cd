"""What all methods of reconstruction share: the checks before, the batches, and the result."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import xarray as xr

from ...data.grid import Grid, describe_size, require_plane
from ...data.history import with_provenance
from ...data.images import DIMS, STACK_DIMS, plane_coords, quantity_attrs
from ...data.positions import NOT_Z
from ...data.probe import NotPlanar, require_planar
from ...data.provenance import ReconstructionStep, Step
from ...data.scan import Scan, require_scan
from ...data.scan_history import scan_provenance
from ...errors import InputError, whole_in_range
from ...runtime.device import describe_device
from ...runtime.limits import MAX_PLANES, require_memory, within_memory
from ...runtime.progress import track
from ...runtime.threads import parallel_for, read_ahead, slices
from ...settings.reconstruction import RaySettings, SignalSettings
from ..filters import anti_aliasing
from ..geometry import SoundSpeedModel, TimeAxis, require_reach
from ..signals import PreprocessedSignals
from ..surface import directions_to, is_slice_probe

MethodSettings = TypeVar("MethodSettings", bound=SignalSettings)

_PIXEL_BYTES = np.dtype(np.float32).itemsize
_WORKING_IMAGES = 32
"""The memory to allow for a method's own arrays, in images."""
_REMEMBERED_BYTES = 2**26
"""A stack that is made an image at a time keeps this much of the latest ones."""
_BATCHES_BETWEEN_REPORTS = 4
"""For each thread. The threads wait for each other at every report of progress."""
_BLOCK_VOXELS, _BLOCK_STEP = 2**21, 4
"""A block of a volume has about so many voxels, in a multiple of so many slices."""
_WORKING_BLOCKS = 8
"""The memory to allow for a method's own arrays, in blocks."""


@dataclass(frozen=True)
class Solver:
    """A method of reconstruction, set up for one scan and grid."""

    solve: Callable[..., np.ndarray]
    """Takes what `read` returns of some pulses, and returns their ``(pulse, [z,] y, x)`` images."""
    quantity: str
    """What the images show, such as "pressure"."""
    device: str = "cpu"
    batch: int = 1
    """The most pulses that `solve` is given at once."""
    parallel: int = 1
    """How many calls of `solve` may run side by side."""
    uses_response: bool = False
    """Whether it corrects for the probe's impulse response, where that was measured."""
    exclusive: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Its engine's `exclusive`, within which `solve` is called."""
    in_blocks: bool = False
    """Whether `solve` takes a second argument, the `slice` of a volume's z that it is to make."""
    read: Callable[[range], Any] = lambda pulses: pulses
    """Takes the numbers of some pulses. It does not use the device, and may run on any thread."""
    reads_ahead: bool = False
    """Whether the next batch is read while a device works on this one."""


def sound_speed_model(scan: Scan, settings: RaySettings) -> SoundSpeedModel:
    """The speeds of sound that the scan and the settings give."""
    return SoundSpeedModel(scan.speed_of_sound, settings.sample_speed, settings.outline_mm)


def given_or_suggested_grid(scan: Scan, grid: Grid | None, what: str = "This step") -> Grid:
    """The argument `grid` of `what`, which works only in a plane, checked."""
    if not is_slice_probe(scan.probe):
        raise NotPlanar(
            f"{what} is for one plane, and {scan.probe} is a 3-D array; das, fista and fourier "
            "make a volume of its signals, on a grid with z_mm."
        )
    require_planar(scan.probe)
    if grid is None:
        return scan.suggested_grid()
    if not isinstance(grid, Grid):
        raise InputError(f"grid is a {type(grid).__name__}; give a qpat.Grid, or leave it out.")
    require_plane(grid, what)
    return grid


def plane_or_volume(scan: Scan, grid: Grid | None, settings: SignalSettings) -> Grid:
    """The argument `grid` of a method that also makes volumes, checked against the probe."""
    if grid is None and not is_slice_probe(scan.probe):
        grid = scan.suggested_grid()
    if not (isinstance(grid, Grid) and grid.is_volume):
        return given_or_suggested_grid(scan, grid, "A grid without z_mm")
    directions_to(scan.probe, grid)
    if isinstance(settings, RaySettings) and settings.outline_mm:
        raise InputError(
            "An outline lies in one plane, so a volume takes one speed of sound; leave out "
            "sample_speed and outline_mm."
        )
    return grid


@within_memory("Reconstruction")
def reconstruct_stack(
    method: str,
    prepare: Callable[[PreprocessedSignals, Grid, MethodSettings], Solver],
    scan: Scan,
    grid: Grid | None,
    settings: MethodSettings,
    lazy: int,
    for_pressure: bool = True,
    volumes: bool = False,
) -> xr.DataArray:
    """Run a method over every pulse of a scan, now or, if `lazy`, when an image is asked for.

    `method` is its name in the table of steps. `prepare` is called once for the whole scan.
    `for_pressure` is False for a plain sum, whose sign is not guessed at. Only a method that says
    that it makes `volumes` is given one.
    """
    lazy = whole_in_range("lazy", lazy or 0, 0, MAX_PLANES)
    require_scan(scan)
    if volumes:
        grid = plane_or_volume(scan, grid, settings)
    else:
        grid = given_or_suggested_grid(scan, grid, method)
    time_axis = TimeAxis(scan.sampling_rate_mhz, scan.start_us, scan.samples)
    require_reach(scan.probe, grid, time_axis, scan.speed_of_sound)
    signals = PreprocessedSignals(scan, settings, for_pressure, not for_pressure, grid.is_volume)
    if settings.excluded:
        require_reach(signals.probe, grid, time_axis, scan.speed_of_sound)
    _require_room(len(signals), grid, lazy)
    if grid.is_volume and for_pressure:
        _check_voxel_size(signals, grid, settings)
    solver = prepare(signals, grid, settings)
    shape = _stack_shape(signals, grid)
    if lazy:
        values = _on_demand(solver, len(signals.frame_groups), scan.wavelengths, grid, lazy)
        values = values.squeeze(axis=tuple(range(scan.rf.ndim - 2, 2)))  # the axes that rf lacks
    else:
        values = _solve_all(solver, range(len(signals)), grid).reshape(shape)
    corrections = [*signals.corrections, *signals.repairs]
    if solver.uses_response and scan.probe.impulse_response is not None:
        corrections.append("impulse response")
    variable = xr.Variable(_stack_dims(scan, grid), values, quantity_attrs(solver.quantity))
    # DataArray's own constructor copies the indexes deeply, which is much of a quick frame.
    image = xr.Dataset({solver.quantity: variable}, _coordinates(signals, grid))[solver.quantity]
    method_step = ReconstructionStep(
        name=method,
        settings=settings.model_dump(mode="json"),
        corrections=tuple(corrections),
        device=describe_device(solver.device),
        on_gpu=solver.device != "cpu",
    )
    provenance = scan_provenance(scan, signals.polarity, signals.notes)
    return with_provenance(image, provenance.then(grid_step(grid), method_step))


def _require_room(pulses: int, grid: Grid, lazy: int) -> None:
    """Refuse a result that would not fit in memory, or a lazy one whose pieces would not."""
    if grid.is_volume:
        block = grid.slab(_blocks(grid)[0]).size
        working, kind = _WORKING_BLOCKS * block, "volume(s)"
        remedy = (
            "use larger voxels, or have das or fourier write it in blocks: with qpat reconstruct "
            "or a batch, or in Python with lazy=True and qpat.write_images"
        )
    else:
        working, kind = _WORKING_IMAGES * grid.size, "images"
        remedy = (
            "use fewer pixels or frames, or run it as a batch (in Python, lazy=True will also do)"
        )
    size = _PIXEL_BYTES * (working + (0 if lazy else pulses * grid.size))
    require_memory(size, f"A stack of {pulses:,} {kind} of {describe_size(grid)}", remedy)


def _check_voxel_size(signals: PreprocessedSignals, grid: Grid, settings: SignalSettings) -> None:
    """A volume of pressure holds only what its voxels resolve, which may be little of the band."""
    centre_mhz, mm_per_us = signals.probe.center_frequency_mhz, signals.scan.speed_of_sound / 1000
    if settings.low_mhz and not anti_aliasing(np.array(settings.low_mhz), mm_per_us, grid):
        raise InputError(
            f"Voxels of {grid.spacing_mm:g} mm hold only the sound below low_mhz, which is "
            f"{settings.low_mhz:g}; lower that, or use smaller voxels or the envelope."
        )
    if centre_mhz and not anti_aliasing(np.array(centre_mhz), mm_per_us, grid):
        signals.notes += (
            f"Voxels of {grid.spacing_mm:g} mm hold only the sound below the probe's "
            f"{centre_mhz:g} MHz, so fine structure is faint or missing. To see it, use voxels of "
            f"{mm_per_us / centre_mhz / 3:.2g} mm, or the envelope.",
        )


def _blocks(grid: Grid) -> list[slice]:
    """The runs of slices in which a volume is made."""
    depth, rows, columns = grid.shape
    return slices(depth, _BLOCK_STEP * max(_BLOCK_VOXELS // (_BLOCK_STEP * rows * columns), 1))


def grid_step(grid: Grid) -> Step:
    """The step that records an image's pixels."""
    edges = {name: list(edges) for name, edges in grid.edges_mm.items()}
    return Step(name="grid", settings=edges | {"spacing_mm": grid.spacing_mm})


def blank_stack(signals: PreprocessedSignals, grid: Grid) -> xr.DataArray:
    """Zeros that take no memory, with the axes and coordinates of the scan's images."""
    zeros = np.broadcast_to(np.float32(0), _stack_shape(signals, grid))
    return xr.DataArray(zeros, _coordinates(signals, grid), _stack_dims(signals.scan, grid))


def _stack_dims(scan: Scan, grid: Grid) -> tuple[str, ...]:
    return (*STACK_DIMS[: scan.rf.ndim - 2], *grid_dims(grid))


def grid_dims(grid: Grid) -> tuple[str, ...]:
    """The dimensions of one image."""
    return DIMS[-len(grid.shape) :]


def _stack_shape(signals: PreprocessedSignals, grid: Grid) -> tuple[int, ...]:
    leading = len(signals.frame_groups), signals.scan.wavelengths
    return (*leading[: signals.scan.rf.ndim - 2], *grid.shape)


@within_memory("Reconstruction")
def _solve_all(solver: Solver, pulses: range, grid: Grid) -> np.ndarray:
    if solver.in_blocks:
        return _solve_blocks(solver, pulses, _blocks(grid), grid)
    images = np.empty((len(pulses), *grid.shape), np.float32)

    def solve(part: slice) -> None:
        with solver.exclusive():
            images[part] = solver.solve(solver.read(pulses[part]))

    batches = slices(len(pulses), min(solver.batch, math.ceil(len(pulses) / solver.parallel)))
    if solver.reads_ahead:
        _solve_while_reading(solver, [pulses[part] for part in batches], images)
        return images
    between_reports = 1 if solver.parallel == 1 else _BATCHES_BETWEEN_REPORTS * solver.parallel
    for group in track("Reconstructing", slices(len(batches), between_reports)):
        parallel_for(solve, batches[group])
    return images


def _solve_while_reading(solver: Solver, batches: list[range], images: np.ndarray) -> None:
    """Fill `images` with consecutive batches."""

    def store(pulse_and_image: tuple[int, np.ndarray]) -> None:
        pulse, image = pulse_and_image
        images[pulse - batches[0].start] = image

    with closing(read_ahead(solver.read, batches)) as readings:
        for pulses in track("Reconstructing", batches):
            reading = next(readings)
            with solver.exclusive():
                made = solver.solve(reading)
            parallel_for(store, zip(pulses, made, strict=True))


@within_memory("Reconstruction")
def _solve_blocks(solver: Solver, pulses: range, blocks: list[slice], grid: Grid) -> np.ndarray:
    """Consecutive blocks of some pulses' volumes."""
    first = blocks[0].start
    volumes = np.empty((len(pulses), blocks[-1].stop - first, *grid.shape[1:]), np.float32)
    pieces = list(product(slices(len(pulses), solver.batch), blocks))
    for part, block in track("Reconstructing", pieces):
        with solver.exclusive():
            made = solver.solve(pulses[part], block)
        volumes[part, block.start - first : block.stop - first] = made
    return volumes


def _on_demand(solver: Solver, frames: int, wavelengths: int, grid: Grid, chunk: int) -> Any:
    """A dask array ``(frame, wavelength, [z,] y, x)`` whose chunks hold about `chunk` pulses.

    Where the solver allows it, they hold only a block of those pulses' volumes.
    """
    import dask.array

    if grid.is_volume:
        chunk = min(chunk, solver.batch)
    piece = grid.slab(_blocks(grid)[0]) if solver.in_blocks else grid
    # Inference looks at an image several times, and sliders come back to one.
    remembered = _REMEMBERED_BYTES // (_PIXEL_BYTES * piece.size) if chunk == 1 else 0
    remembered = max(remembered, grid.is_volume)  # whose slices are asked for one by one

    @lru_cache(remembered)
    def images(pulses: range, start: int, stop: int) -> np.ndarray:
        if solver.in_blocks:
            return _solve_blocks(solver, pulses, [slice(start, stop)], grid)
        return _solve_all(solver, pulses, grid)

    def solve(block_info: Any) -> np.ndarray:
        block = block_info[None]  # dask's key for the block that is being made
        (frame, _), (wavelength, _), along_z, *_ = block["array-location"]
        first = frame * wavelengths + wavelength
        count = math.prod(block["chunk-shape"][:2])
        made = images(range(first, first + count), *along_z).reshape(block["chunk-shape"])
        return made.copy() if remembered else made

    sizes = (max(chunk // wavelengths, 1), min(chunk, wavelengths), *piece.shape)
    chunks = dask.array.core.normalize_chunks(sizes, (frames, wavelengths, *grid.shape))
    meta = np.empty((0,) * len(sizes), np.float32)
    name = f"reconstruct-{uuid4().hex}"  # without a name, dask would hash all the signals
    return dask.array.map_blocks(solve, chunks=chunks, dtype=np.float32, meta=meta, name=name)


def _coordinates(signals: PreprocessedSignals, grid: Grid) -> xr.Coordinates:
    leading, plane = xr.Coordinates(_stack_coords(signals)), grid_coords(grid)
    return xr.Coordinates(
        {**leading.variables, **plane.variables}, {**leading.xindexes, **plane.xindexes}
    )


@lru_cache(maxsize=1)
def grid_coords(grid: Grid) -> xr.Coordinates:
    """Kept, since indexing them is a noticeable part of a quick frame. Each image takes a copy."""
    depth = {"z": ("z", grid.z, {"units": "mm"})} if grid.is_volume else {}
    return xr.Coordinates(depth | plane_coords(grid.y, grid.x))


def _stack_coords(signals: PreprocessedSignals) -> dict[str, Any]:
    scan = signals.scan
    coords: dict[str, Any] = {}
    if scan.rf.ndim > 2:
        starts = [group.start for group in signals.frame_groups]
        coords["frame"] = starts
        counts = np.diff([*starts, scan.frames])
        for name, values, unit in (
            ("time", scan.times_s, "s"),
            ("position", scan.positions_mm, "mm"),
        ):
            if values is not None:
                coords[name] = ("frame", np.add.reduceat(values, starts) / counts, {"units": unit})
        if "position" in coords and not scan.positions_are_z:
            coords["position"][2][NOT_Z] = 1
    if scan.wavelengths_nm is not None:
        if scan.rf.ndim > 3:
            coords["wavelength"] = ("wavelength", scan.wavelengths_nm, {"units": "nm"})
        else:
            coords["wavelength"] = ((), scan.wavelengths_nm[0], {"units": "nm"})
    return coords
