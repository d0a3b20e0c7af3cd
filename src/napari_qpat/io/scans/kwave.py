"""k-Wave's output: ``sensor_data`` from MATLAB or Python, and the HDF5 of its compiled codes.

k-Wave's x runs down the rows, so it is our y, and its y is our x. The origin is the grid's centre.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from ...data.probe import Probe
from ...data.sides import with_side
from ...settings.answers import Answers
from ..containers import hdf5
from ..containers.members import Container, arrays, container_kind, opened
from ..containers.stored import Array, as_signals, number
from ..reading import DamageError
from .bare import interpret_arrays
from .contents import ScanContents, estimate_speed
from .kwave_order import COLUMNS, IN_WORDS, NUMPY_ORDER, ROWS, order_by_signals, order_by_writer

_MASK_INDEX = "sensor_mask_index"
_OFF_CENTRE_MM = 1e-6
"""A line that is nearer to the grid's centre passes through it, but for rounding."""


def holds_scan(path: Path) -> bool:
    """Whether `path` holds a simulation's sensor data."""
    with opened(path) as members:
        return "sensor_data" in members or _is_compiled_output(path)


def companions(path: Path) -> list[Path]:
    """The input of the compiled codes, which has the sensor mask."""
    return [_input_file(path)]


def _input_file(output: Path) -> Path:
    return output.with_name(output.name.replace("output", "input"))


def _is_compiled_output(path: Path) -> bool:
    return container_kind(path) == Container.HDF5 and hdf5.holds(path, "Nx", "Nt", "dt", "p")


def read_scan(path: Path, answers: Answers) -> ScanContents:
    """What a workspace, or the output of the compiled codes, says of its signals."""
    if _is_compiled_output(path):
        return _read_compiled_output(path)
    found = arrays(path)
    name = "sensor_data/p" if "sensor_data/p" in found else "sensor_data"
    answers = answers.updated(variable=answers.variable or name)
    probe, mask = answers.probe, None
    if probe is None:
        probe, mask = _workspace_probe(found)
    contents = interpret_arrays(path, found, answers, probe)
    if contents.rf is None:
        return contents
    rate_mhz = answers.sampling_rate_mhz or contents.sampling_rate_mhz
    if contents.start_us is None and rate_mhz:
        contents.start_us = _unrecorded_steps(found, contents.rf.shape[-1]) / rate_mhz
    if mask is not None and contents.rf.shape[-2] == mask.sum():
        _order_sensors(path, found, mask, answers, contents)
    return contents


def _variable(found: Mapping[str, Array], owner: str, name: str) -> Array | None:
    """A field of one of k-Wave's structures, also where it was saved on its own."""
    names = (f"{owner}/{name}", f"{owner}_{name}", name)
    return next((found[one] for one in names if one in found), None)


def _unrecorded_steps(found: Mapping[str, Array], samples: int) -> float:
    """Recording may begin late, and always runs to the last step."""
    if first_step := number(_variable(found, "sensor", "record_start_index")):
        return first_step - 1  # counted from 1, in Python too
    times = _variable(found, "kgrid", "t_array")
    steps = number(_variable(found, "kgrid", "Nt")) if times is None else times.size
    return max((steps or 0) - samples, 0)


def _workspace_probe(found: Mapping[str, Array]) -> tuple[Probe | None, np.ndarray | None]:
    """From a Cartesian mask, in its own order, or in MATLAB's from a binary one, which follows."""
    stated = found.get("sensor/mask", found.get("sensor_mask"))
    if stated is None or stated.ndim not in (2, 3):
        return None, None
    mask = np.asarray(stated)
    if not np.isin(mask, (0, 1)).all():
        # Whole numbers are the corners of a region, of which every point was recorded.
        is_cartesian = mask.ndim == 2 and len(mask) in (2, 3) and np.any(mask % 1)
        return (_probe_at(mask.T) if is_cartesian else None), None
    mask = mask.astype(bool)
    return _mask_probe(found, mask, COLUMNS), mask


def _mask_probe(found: Mapping[str, Array], mask: np.ndarray, order: str) -> Probe | None:
    steps = [number(_variable(found, "kgrid", f"d{axis}")) for axis in "xyz"[: mask.ndim]]
    if steps[0] is None:
        return None
    steps_m = [step or steps[0] for step in steps]
    matlab_index = np.arange(mask.size).reshape(mask.shape, order="F")
    listing = NUMPY_ORDER[order]
    return _probe_on_grid(matlab_index.ravel(listing)[mask.ravel(listing)], mask.shape, steps_m)


def _order_sensors(
    path: Path,
    found: Mapping[str, Array],
    mask: np.ndarray,
    answers: Answers,
    contents: ScanContents,
) -> None:
    """Give `contents` the mask's sensors in the order of its signals, or else the question."""
    assert contents.rf is not None
    probes = {order: _mask_probe(found, mask, order) for order in (COLUMNS, ROWS)}
    if probes[COLUMNS] == probes[ROWS]:  # as along one row of the grid
        return
    order: str | None = answers.mask_order
    if order is None:
        first_pulse = contents.rf[(0,) * (contents.rf.ndim - 2)]
        order = order_by_signals(mask, first_pulse)
    if order is None:
        order = order_by_writer(path, found, len(first_pulse))
        if order is None:
            contents.questions["mask_order"] = (
                f"does not show whether its sensors are listed {IN_WORDS[COLUMNS]}, or "
                f"{IN_WORDS[ROWS]}"
            )
            return
        contents.notes.append(f"The mask's sensors were taken as listed {IN_WORDS[order]}.")
    contents.load_probe = lambda: probes[order]


def _probe_on_grid(index: np.ndarray, shape: tuple[int, ...], steps_m: list[float]) -> Probe:
    fits = index.size and min(shape) > 0 and 0 <= index.min() <= index.max() < math.prod(shape)
    if not fits or math.prod(shape) > np.iinfo(np.intp).max:
        raise DamageError("its sensor mask is empty or lies outside its grid")
    points = np.column_stack(np.unravel_index(index, shape, order="F"))
    points_m = (points - np.array(shape) // 2) * steps_m
    return _probe_at(points_m[:, :2] if shape[2:] == (1,) else points_m)


def _probe_at(points_m: np.ndarray) -> Probe:
    """The probe at points in k-Wave's order of axes. A line or a plane faces the grid's middle."""
    our_order = [1, 0, 2][: points_m.shape[1]]
    probe = Probe.from_positions(1000 * points_m[:, our_order])
    if probe.shape.kind == "flat" and points_m.shape[1] == 2:  # sensors all over a 2-D simulation
        return with_side(probe, "plane")
    normal = probe.shape.axes[-1]
    height_mm = normal @ probe.positions_mm.mean(axis=0)
    if probe.shape.kind == "flat" and abs(height_mm) > _OFF_CENTRE_MM:
        return replace(probe, facing=-np.sign(height_mm) * normal)
    if not (probe.is_linear and probe.is_planar):
        return probe
    toward_x, toward_y, _ = probe.directions.T
    outward_mm = probe.directions[0] @ probe.positions_mm.mean(axis=0)
    if outward_mm > _OFF_CENTRE_MM:
        return replace(probe, facing_deg=np.rad2deg(np.arctan2(-toward_y, -toward_x)))
    return probe


def _read_compiled_output(path: Path) -> ScanContents:
    with h5py.File(path) as file:
        sizes = _run_sizes(file)
        pressure = hdf5.stored(file["p"])
    if pressure.ndim not in (2, 3):
        raise DamageError("p is not (time, sensor)")
    rf = as_signals(path, pressure, "-se"[-pressure.ndim :])
    with h5py.File(_file_with_mask(path, sizes)) as file:
        index = hdf5.optional(file, _MASK_INDEX)
        steps_m = [number(hdf5.optional(file, f"d{axis}")) or 0 for axis in "xyz"]
        is_uniform = "c0" in file and hdf5.stored(file["c0"]).size == 1
        speed = number(hdf5.optional(file, "c0" if is_uniform else "c_ref"))

    def load_probe() -> Probe | None:
        if index is None or not all(steps_m[:2]):
            return None
        shape = tuple(int(sizes[f"N{axis}"] or 1) for axis in "xyz")
        return _probe_on_grid(index.ravel().astype(int) - 1, shape, steps_m)

    step_s = sizes["dt"] or 0
    # Recording may begin late, and always runs to the last step.
    unrecorded_steps = max((sizes["Nt"] or 0) - rf.shape[-1], 0)
    return ScanContents(
        rf=rf,
        load_probe=load_probe,
        sampling_rate_mhz=1e-6 / step_s if step_s else None,
        speed_of_sound=speed if is_uniform else None,
        speed_estimate=estimate_speed(speed),
        start_us=1e6 * step_s * unrecorded_steps,
    )


def _run_sizes(file: h5py.File) -> dict[str, float | None]:
    return {name: number(hdf5.optional(file, name)) for name in ("Nx", "Ny", "Nz", "Nt", "dt")}


def _file_with_mask(output: Path, sizes: dict[str, float | None]) -> Path:
    """The output itself, or else the input of the same name and run."""
    setup = _input_file(output)
    if hdf5.holds(output, _MASK_INDEX) or not hdf5.holds(setup, _MASK_INDEX):
        return output
    with h5py.File(setup) as file:
        return setup if _run_sizes(file) == sizes else output
