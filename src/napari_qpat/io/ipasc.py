"""IPASC's HDF5 format, read and written.

The standard has no place for a start time, an impulse response or the bath. Ours go in the
group ``qpat``, which other readers ignore, and the samples stay as they were recorded.
"""

import re
import uuid
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..core.errors import InputError, warn
from ..core.probe import Probe
from ..core.progress import track
from ..core.scan import Scan, StoredSignals
from .hdf5 import PulseReader, holds, optional
from .msot import recorded_energy
from .versions import require_version
from .writing import atomically, check_output

VERSION = 1
"""Of the group ``qpat``."""
SUFFIXES = (".hdf5", ".h5")
_SIGNALS = "binary_time_series_data"
_PROBE_NUMBERS = ("center_frequency_mhz", "bandwidth", "element_width_mm", "response_rate_mhz")
_PROBE_EXTRAS = (*_PROBE_NUMBERS, "facing_deg", "impulse_response")
_SCAN_EXTRAS = ("start_us", "times_s", "positions_mm", "pulse_energy", "water_transmission")


def recognises(path: Path) -> bool:
    """Whether `path` is an IPASC file."""
    return holds(path, _SIGNALS)


def read(path: Path) -> dict[str, Any]:
    """The fields of a `Scan`."""
    with h5py.File(path) as file:
        signals, meta, ours = file[_SIGNALS], file["meta_data"], file.get("qpat")
        if not 2 <= signals.ndim <= 4:
            raise InputError(f"its signals have shape {signals.shape}; export 2 to 4 axes.")
        elements, samples, wavelengths, frames = (*signals.shape, 1, 1)[:4]
        reader = PulseReader(path.resolve(), _SIGNALS, wavelengths, pulses_last=True)
        rate, speed = optional(meta, "ad_sampling_rate"), optional(meta, "speed_of_sound")
        fields = {
            "rf": StoredSignals((frames, wavelengths, elements, samples), signals.dtype, reader),
            "probe": lambda: _probe(path),
            "sampling_rate_mhz": None if rate is None else rate / 1e6,
            "speed_of_sound": speed if speed is not None and speed.size == 1 else None,
            "estimated_speed": None if speed is None else round(speed.mean()),
            "wavelengths_nm": _wavelengths(path, meta, wavelengths),
        }
        if ours is not None:
            require_version(path, ours.attrs["version"], VERSION)
            fields |= {
                "measured": bool(ours.attrs["measured"]),
                "notes": tuple(ours.attrs["notes"].splitlines()),
            }
            return fields | {name: optional(ours, name) for name in _SCAN_EXTRAS}
        times = _per_pulse(path, meta, "measurement_timestamps", frames, wavelengths)
        energy = _per_pulse(path, meta, "pulse_energy", frames, wavelengths)
        return fields | {
            "times_s": None if times is None else times[:, 0] - times[0, 0],
            "pulse_energy": recorded_energy(energy),
        }


def _wavelengths(path: Path, meta: h5py.Group, count: int) -> np.ndarray | None:
    names = ("acquisition_wavelengths", "acquisition_optical_wavelengths")
    values = next((v for name in names if (v := optional(meta, name)) is not None), None)
    if values is None:
        return None
    values = np.where(values < 1e-3, np.round(values * 1e9, 6), values).ravel()
    if len(values) == count and np.all((values > 100) & (values < 20_000)):
        return values
    warn(f"{path}: {values} are not {count} optical wavelengths in m or nm, and were left out.")
    return None


def _per_pulse(
    path: Path, meta: h5py.Group, name: str, frames: int, wavelengths: int
) -> np.ndarray | None:
    """A field as ``(frame, wavelength)``, from the standard's ``([wavelength,] frame)``."""
    values = optional(meta, name)
    if values is None or not values.any():
        return None
    if values.size == frames or values.size == 1:
        return np.broadcast_to(values.reshape(-1, 1), (frames, wavelengths))
    if values.shape == (wavelengths, frames) or (frames == 1 and values.size == wavelengths):
        return values.reshape(wavelengths, frames).T
    if values.shape == (frames, wavelengths):
        return values
    warn(f"{path}: {name} has shape {values.shape}, which fits no axis, and was left out.")
    return None


def _probe(path: Path) -> Probe | None:
    with h5py.File(path) as file:
        detectors = file.get("meta_data_device/detectors")
        if not detectors:
            return None
        names = sorted(detectors, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
        positions = 1000 * np.array([np.ravel(detectors[n]["detector_position"]) for n in names])
        field = optional(file, "meta_data_device/general/field_of_view")
        if (ours := file.get("qpat")) is not None:
            extras: dict[str, Any] = {name: optional(ours, name) for name in _PROBE_EXTRAS}
            return Probe(*positions.T[::2], name=ours.attrs["probe_name"], **extras)
    return _in_plane(positions, None if field is None else 1000 * field.reshape(3, 2))


def _in_plane(positions: np.ndarray, field: np.ndarray | None) -> Probe:
    """A line does not fix the imaging plane: it is laid along x, facing its field of view."""
    extent = np.ptp(positions, axis=0)
    flat = np.flatnonzero(extent <= 1e-3 * extent.max())
    if len(flat) != 2:
        return Probe.in_plane(positions)
    room = np.arange(3) if field is None else abs(field[:, 1] - field[:, 0])
    depth = max(flat[::-1], key=lambda axis: room[axis])
    x, y = positions[:, extent.argmax()], positions[:, depth]
    behind = field is not None and field[depth].mean() < y.mean() - 1e-6
    return Probe(x, y, facing_deg=np.full(len(x), -90.0) if behind else None)


def write_scan(scan: Scan, path: str | Path) -> None:
    """Write a scan as IPASC, one pulse at a time. `read_scan` gives all of it back."""
    stored = getattr(getattr(scan.rf, "read", None), "path", None)
    path = check_output(path, SUFFIXES, [stored])
    shape = (len(scan.probe), scan.samples, scan.wavelengths, scan.frames)
    with atomically(path) as draft, h5py.File(draft, "w") as file:
        signals = file.create_dataset(_SIGNALS, shape, scan.rf.dtype, chunks=(*shape[:2], 1, 1))
        for pulse in track("Writing", range(scan.frames * scan.wavelengths)):
            frame, wavelength = divmod(pulse, scan.wavelengths)
            raw = np.ascontiguousarray(scan.pulse(frame, wavelength), signals.dtype)
            signals.id.write_direct_chunk((0, 0, wavelength, frame), raw.data)
        for name, value in (_standard_fields(scan, shape) | _device_fields(scan)).items():
            if value is not None:
                file[name] = value
        ours = file.create_group("qpat")
        ours.attrs.update(version=VERSION, probe_name=scan.probe.name)
        ours.attrs.update(measured=scan.measured, notes="\n".join(scan.notes))
        for owner, names in ((scan, _SCAN_EXTRAS), (scan.probe, _PROBE_EXTRAS)):
            for name in names:
                if getattr(owner, name) is not None:
                    ours[name] = getattr(owner, name)


def _standard_fields(scan: Scan, shape: tuple[int, ...]) -> dict[str, Any]:
    fields = {
        "uuid": str(uuid.uuid4()),
        "encoding": "raw",
        "compression": "none",
        "data_type": scan.rf.dtype.name,
        "dimensionality": "time",
        "sizes": np.array(shape),
        "ad_sampling_rate": scan.sampling_rate_mhz * 1e6,
        "speed_of_sound": scan.speed_of_sound,
        "acquisition_wavelengths": None
        if scan.wavelengths_nm is None
        else scan.wavelengths_nm / 1e9,
        "measurement_timestamps": scan.times_s,
    }
    return {f"meta_data/{name}": value for name, value in fields.items()}


def _device_fields(scan: Scan) -> dict[str, Any]:
    """Our x and y are IPASC's x1 and x3, as is its custom for depth."""
    probe, grid = scan.probe, scan.suggested_grid()
    fields: dict[str, Any] = {
        "general/unique_identifier": str(uuid.uuid4()),
        "general/num_detectors": len(probe),
        "general/num_illuminators": 0,
        "general/field_of_view": np.array([*grid.x_mm, 0, 0, *grid.y_mm]) / 1000,
    }
    for index, (place, normal) in enumerate(
        zip(probe.positions / 1000, probe.normals, strict=True)
    ):
        fields[f"detectors/{index:010d}/detector_position"] = [place.real, 0, place.imag]
        fields[f"detectors/{index:010d}/detector_orientation"] = [normal.real, 0, normal.imag]
    return {f"meta_data_device/{name}": value for name, value in fields.items()}
