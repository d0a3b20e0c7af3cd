"""What all methods of reconstruction share: the checks before, the batches, and the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from ...data.grid import Grid
from ...data.history import with_provenance
from ...data.images import default_dims, plane_coords, quantity_attrs
from ...data.provenance import ReconstructionStep, Step
from ...data.scan import Scan
from ...data.scan_history import scan_provenance
from ...runtime.device import describe_device
from ...runtime.limits import require_memory, within_memory
from ...runtime.progress import track
from ...runtime.threads import parallel_for, slices
from ...settings.reconstruction import SignalSettings
from ..geometry import SoundSpeedModel, require_reach
from ..signals import PreprocessedSignals

_REMEMBERED_BYTES = 2**26
"""A stack that is made an image at a time keeps this much of the latest ones."""


@dataclass(frozen=True)
class Solver:
    """A method of reconstruction, set up for one scan and grid."""

    solve: Callable[[range], np.ndarray]
    """Takes the numbers of some pulses and returns their ``(pulse, y, x)`` images."""
    quantity: str
    device: str = "cpu"
    batch: int = 1
    parallel: int = 1
    corrections: tuple[str, ...] = ()


def sound_speed_model(pulses: PreprocessedSignals) -> SoundSpeedModel:
    """The speeds of sound that the scan and the settings give."""
    settings: Any = pulses.settings
    return SoundSpeedModel(pulses.scan.speed_of_sound, settings.sample_speed, settings.outline_mm)


@within_memory("Reconstruction")
def reconstruct_stack(
    method: str,
    prepare: Callable[[PreprocessedSignals, Grid], Solver],
    scan: Scan,
    grid: Grid | None,
    settings: SignalSettings,
    lazy: int,
) -> xr.DataArray:
    """Run a method over every pulse of a scan, now or, if `lazy`, when an image is asked for."""
    pulses = PreprocessedSignals(scan, settings)
    grid = grid or scan.suggested_grid()
    require_reach(pulses.probe, grid, pulses.clock, scan.speed_of_sound)
    require_memory(
        4 * grid.shape[0] * grid.shape[1] * (32 + (0 if lazy else len(pulses))),
        f"A stack of {len(pulses):,} images of {grid.shape[0]} × {grid.shape[1]} pixels",
        "use fewer pixels or frames, or lazy=True",
    )
    solver = prepare(pulses, grid)
    shape = (len(pulses.groups), scan.wavelengths)[: scan.rf.ndim - 2] + grid.shape
    if lazy:
        values = _on_demand(solver, len(pulses.groups), scan.wavelengths, grid, int(lazy))
        values = values[(slice(None),) * (len(shape) - 2) + (0,) * (4 - len(shape))]
    else:
        values = _solve_all(solver, range(len(pulses)), grid).reshape(shape)
    coords = _stack_coords(pulses) | plane_coords(grid.y, grid.x)
    image = xr.DataArray(
        values, coords, default_dims(len(shape)), solver.quantity, quantity_attrs(solver.quantity)
    )
    grid_step = Step(
        name="grid",
        settings={"x_mm": list(grid.x_mm), "y_mm": list(grid.y_mm), "spacing_mm": grid.spacing_mm},
    )
    method_step = ReconstructionStep(
        name=method,
        settings=settings.model_dump(mode="json"),
        corrections=(*pulses.corrections, *solver.corrections),
        device=describe_device(solver.device),
        on_gpu=solver.device != "cpu",
    )
    return with_provenance(image, scan_provenance(scan).then(grid_step, method_step))


@within_memory("Reconstruction")
def _solve_all(solver: Solver, pulses: range, grid: Grid) -> np.ndarray:
    images = np.empty((len(pulses), *grid.shape), np.float32)

    def solve(part: slice) -> None:
        images[part] = solver.solve(pulses[part])

    batches = slices(len(pulses), min(solver.batch, -(-len(pulses) // solver.parallel)))
    side_by_side = 1 if solver.parallel == 1 else 4 * solver.parallel
    for group in track("Reconstructing", slices(len(batches), side_by_side)):
        parallel_for(solve, batches[group])
    return images


def _on_demand(solver: Solver, frames: int, wavelengths: int, grid: Grid, chunk: int) -> Any:
    """A dask array ``(frame, wavelength, y, x)`` whose chunks hold about `chunk` pulses."""
    import dask.array

    # Inference looks at an image several times, and sliders come back to one.
    @lru_cache(_REMEMBERED_BYTES // (4 * grid.shape[0] * grid.shape[1]) if chunk == 1 else 0)
    def images(pulses: range) -> np.ndarray:
        return _solve_all(solver, pulses, grid)

    def solve(block_info: Any) -> np.ndarray:
        frame, wavelength = (span[0] for span in block_info[None]["array-location"][:2])
        shape, first = block_info[None]["chunk-shape"], frame * wavelengths + wavelength
        made = images(range(first, first + shape[0] * shape[1])).reshape(shape)
        return made.copy() if chunk == 1 else made

    sizes = (max(chunk // wavelengths, 1), min(chunk, wavelengths), *grid.shape)
    chunks = dask.array.core.normalize_chunks(sizes, (frames, wavelengths, *grid.shape))
    meta = np.empty((0, 0, 0, 0), np.float32)
    name = f"reconstruct-{uuid4().hex}"  # without a name, dask would hash all the signals
    return dask.array.map_blocks(solve, chunks=chunks, dtype=np.float32, meta=meta, name=name)


def _stack_coords(pulses: PreprocessedSignals) -> dict[str, Any]:
    scan = pulses.scan
    coords: dict[str, Any] = {}
    if scan.rf.ndim > 2:
        starts = [group.start for group in pulses.groups]
        coords["frame"] = starts
        counts = np.diff([*starts, scan.frames])
        for name, values, unit in (
            ("time", scan.times_s, "s"),
            ("position", scan.positions_mm, "mm"),
        ):
            if values is not None:
                coords[name] = ("frame", np.add.reduceat(values, starts) / counts, {"units": unit})
    if scan.wavelengths_nm is not None:
        along = (
            ("wavelength", scan.wavelengths_nm)
            if scan.rf.ndim > 3
            else ((), scan.wavelengths_nm[0])
        )
        coords["wavelength"] = (*along, {"units": "nm"})
    return coords
