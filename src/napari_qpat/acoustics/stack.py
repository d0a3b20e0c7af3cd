"""What all methods of reconstruction share: the checks before, the batches, and the result."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from ..core.device import describe_device
from ..core.grid import Grid
from ..core.images import described, dims_of, plane_coords
from ..core.limits import require_memory, within_memory
from ..core.method_settings import SignalSettings
from ..core.progress import track
from ..core.scan import Scan
from ..core.threads import slices, spread
from .geometry import Medium, probe_facts, require_reach
from .signals import Pulses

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


def medium_of(pulses: Pulses) -> Medium:
    """The speeds of sound that the scan and the settings give."""
    settings: Any = pulses.settings
    return Medium(pulses.scan.speed_of_sound, settings.sample_speed, settings.outline_mm)


@within_memory("Reconstruction")
def reconstruct(
    method: str,
    prepare: Callable[[Pulses, Grid], Solver],
    scan: Scan,
    grid: Grid | None,
    settings: SignalSettings,
    lazy: int,
) -> xr.DataArray:
    """Run a method over every pulse of a scan, now or, if `lazy`, when an image is asked for."""
    pulses = Pulses(scan, settings)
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
    attrs = described(
        solver.quantity,
        method=method,
        source=scan.source,
        origin="measured" if scan.measured else "",
        probe=repr(scan.probe),
        probe_shape="line" if scan.probe.is_linear else "arc",
        speed_of_sound=scan.speed_of_sound,
        sampling_rate_mhz=scan.sampling_rate_mhz,
        start_us=scan.start_us,
        grid=json.dumps(asdict(grid)),
        corrections=", ".join([*pulses.corrections, *solver.corrections]) or "none",
        settings=json.dumps(settings.model_dump()),
        device=describe_device(solver.device),
        notes=" ".join(scan.notes),
        **probe_facts(scan.probe),
    )
    coords = _stack_coords(pulses) | plane_coords(grid.y, grid.x)
    return xr.DataArray(values, coords, dims_of(len(shape)), solver.quantity, attrs)


@within_memory("Reconstruction")
def _solve_all(solver: Solver, pulses: range, grid: Grid) -> np.ndarray:
    images = np.empty((len(pulses), *grid.shape), np.float32)

    def solve(part: slice) -> None:
        images[part] = solver.solve(pulses[part])

    batches = slices(len(pulses), min(solver.batch, -(-len(pulses) // solver.parallel)))
    side_by_side = 1 if solver.parallel == 1 else 4 * solver.parallel
    for group in track("Reconstructing", slices(len(batches), side_by_side)):
        spread(solve, batches[group])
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


def _stack_coords(pulses: Pulses) -> dict[str, Any]:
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
