"""What all methods of reconstruction share: the checks before, the batches, and the result."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr

from ..core.device import describe_device
from ..core.grid import Grid
from ..core.images import described, dims_of, plane_coords
from ..core.limits import require_memory
from ..core.progress import track
from ..core.scan import Scan
from ..core.settings import SignalSettings
from ..core.threads import slices, spread
from .geometry import Medium, require_reach
from .signals import Pulses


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


def reconstruct(
    method: str,
    prepare: Callable[[Pulses, Grid], Solver],
    scan: Scan,
    grid: Grid | None,
    settings: SignalSettings,
    lazy: bool,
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
        values = _on_demand(solver, shape)
    else:
        values = _solve_all(solver, len(pulses), grid).reshape(shape)
    attrs = described(
        solver.quantity,
        method=method,
        source=scan.source,
        probe=repr(scan.probe),
        probe_shape="line" if scan.probe.is_linear else "arc",
        speed_of_sound=scan.speed_of_sound,
        start_us=scan.start_us,
        corrections=", ".join([*pulses.corrections, *solver.corrections]) or "none",
        settings=json.dumps(settings.model_dump()),
        device=describe_device(solver.device),
        notes=" ".join(scan.notes),
    )
    coords = _stack_coords(pulses) | plane_coords(grid.y, grid.x)
    return xr.DataArray(values, coords, dims_of(len(shape)), solver.quantity, attrs)


def _solve_all(solver: Solver, count: int, grid: Grid) -> np.ndarray:
    images = np.empty((count, *grid.shape), np.float32)

    def solve(part: slice) -> None:
        images[part] = solver.solve(range(count)[part])

    batches = slices(count, min(solver.batch, -(-count // solver.parallel)))
    side_by_side = 1 if solver.parallel == 1 else 4 * solver.parallel
    for group in track("Reconstructing", slices(len(batches), side_by_side)):
        spread(solve, batches[group])
    return images


def _on_demand(solver: Solver, shape: tuple[int, ...]) -> Any:
    import dask.array

    lead = shape[:-2]

    def solve(block_id: tuple[int, ...]) -> np.ndarray:
        pulse = int(np.ravel_multi_index(block_id[:-2], lead)) if lead else 0
        return solver.solve(range(pulse, pulse + 1)).reshape((1,) * len(lead) + shape[-2:])

    chunks = (*((1,) * length for length in lead), *((length,) for length in shape[-2:]))
    meta = np.empty((0,) * len(shape), np.float32)
    name = f"reconstruct-{uuid4().hex}"  # without a name, dask would hash all the signals
    return dask.array.map_blocks(solve, chunks=chunks, dtype=np.float32, meta=meta, name=name)


def _stack_coords(pulses: Pulses) -> dict[str, Any]:
    scan, coords = pulses.scan, {}
    if scan.rf.ndim > 2:
        starts = [group.start for group in pulses.groups]
        counts = np.diff([*starts, scan.frames])
        for name, values, unit in (("time", scan.times_s, "s"), ("position", scan.positions_mm, "mm")):
            if values is not None:
                coords[name] = ("frame", np.add.reduceat(values, starts) / counts, {"units": unit})
    if scan.wavelengths_nm is not None:
        along = ("wavelength", scan.wavelengths_nm) if scan.rf.ndim > 3 else ((), scan.wavelengths_nm[0])
        coords["wavelength"] = (*along, {"units": "nm"})
    return coords
