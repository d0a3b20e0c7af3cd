"""k-Wave's output: ``sensor_data`` from MATLAB or Python, and the HDF5 of its compiled codes.

k-Wave's x runs down the rows, so it is our y, and its y is our x. The origin is the grid's centre.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...data.probe import Probe
from ...settings.answers import Answers
from ..containers.hdf5 import holds, optional, stored
from ..containers.members import arrays, container_kind, opened
from ..containers.stored import Array, number, pulses
from . import bare


def recognises(path: Path) -> bool:
    """Whether `path` holds a simulation's sensor data."""
    with opened(path) as members:
        return "sensor_data" in members or _is_binary(path)


def _is_binary(path: Path) -> bool:
    return container_kind(path) == "HDF5" and holds(path, "Nx", "Nt", "dt", "p")


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    if _is_binary(path):
        return _binary(path)
    found = arrays(path)
    name = "sensor_data/p" if "sensor_data/p" in found else "sensor_data"
    answers = answers.updated(variable=answers.variable or name)
    return bare.described(path, found, answers, lambda: _workspace_probe(found))


def _workspace_probe(found: Mapping[str, Array]) -> Probe | None:
    """From a Cartesian mask, in its own order, or a binary one, in MATLAB's order of the grid."""
    if (stated := found.get("sensor/mask", found.get("sensor_mask"))) is None:
        return None
    mask = np.asarray(stated)
    if not np.isin(mask, (0, 1)).all():
        # Whole numbers are the corners of a region, of which every point was recorded.
        return _probe(mask.T) if len(mask) in (2, 3) and np.any(mask % 1) else None
    steps = [number(found.get(f"d{a}", found.get(f"kgrid/d{a}"))) for a in "xyz"[: mask.ndim]]
    if steps[0] is None:
        return None
    steps_m = [step or steps[0] for step in steps]
    return _on_grid(np.flatnonzero(mask.ravel("F")), mask.shape, steps_m)


def _on_grid(index: np.ndarray, shape: tuple[int, ...], steps_m: list[Any]) -> Probe:
    points = np.column_stack(np.unravel_index(index, shape, order="F"))
    return _probe((points - np.array(shape) // 2) * steps_m)


def _probe(points_m: np.ndarray) -> Probe:
    """A line faces the middle of the grid."""
    probe = Probe.in_plane(1000 * points_m[:, [1, 0, 2][: points_m.shape[1]]])
    if probe.is_linear and (probe.normals[0] * probe.positions.mean().conjugate()).real > 1e-6:
        return replace(probe, facing_deg=np.angle(-probe.normals, deg=True))
    return probe


def _binary(path: Path) -> dict[str, Any]:
    with h5py.File(path) as file:
        run = _run(file)
        rf = pulses(path, stored(file["p"]), "-se"[-file["p"].ndim :])
    setup = _setup(path, run)
    with h5py.File(setup) as file:
        index = optional(file, "sensor_mask_index")
        steps = [number(optional(file, f"d{axis}")) or 0 for axis in "xyz"]
        uniform = "c0" in file and file["c0"].size == 1
        speed = number(optional(file, "c0" if uniform else "c_ref"))

    def probe() -> Probe | None:
        if index is None or not all(steps[:2]):
            return None
        shape = tuple(int(run[f"N{axis}"] or 1) for axis in "xyz")
        return _on_grid(index.ravel().astype(int) - 1, shape, steps)

    return {
        "rf": rf,
        "probe": probe,
        "sampling_rate_mhz": 1e-6 / run["dt"] if run["dt"] else None,
        "speed_of_sound" if uniform else "estimated_speed": speed,
        # Recording may begin late, and always runs to the last step.
        "start_us": 1e6 * (run["dt"] or 0) * max((run["Nt"] or 0) - rf.shape[-1], 0),
    }


def _run(file: h5py.File) -> dict[str, float | None]:
    return {name: number(optional(file, name)) for name in ("Nx", "Ny", "Nz", "Nt", "dt")}


def _setup(path: Path, run: dict[str, float | None]) -> Path:
    """The file with the sensor mask: the output itself, or the input of the same name and run."""
    twin = path.with_name(path.name.replace("output", "input"))
    if holds(path, "sensor_mask_index") or not holds(twin, "sensor_mask_index"):
        return path
    with h5py.File(twin) as file:
        return twin if _run(file) == run else path
