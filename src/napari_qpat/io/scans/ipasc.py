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

from ...data.migration import migrate_notes
from ...data.probe import Probe
from ...data.scan import NOT_QUANTITATIVE, Scan
from ...errors import InputError, warn
from ...runtime.progress import track
from ...settings.answers import Answers
from ..containers import hdf5
from ..containers.hdf5 import holds, optional, stored
from ..containers.stored import number, pulses
from ..versions import require_version
from ..writing import atomically, check_output
from .axes import stated_axes
from .msot import recorded_energy

VERSION = 2
"""Of the group ``qpat``."""
SUFFIXES = (".hdf5", ".h5")
_SIGNALS = "binary_time_series_data"
_PROBE_NUMBERS = ("center_frequency_mhz", "bandwidth", "element_width_mm", "response_rate_mhz")
_PROBE_EXTRAS = (*_PROBE_NUMBERS, "facing_deg", "impulse_response")
_SCAN_EXTRAS = ("start_us", "times_s", "positions_mm", "pulse_energy", "water_transmission")
_WIDEST_PROBE_MM = 1000


def recognises(path: Path) -> bool:
    """Whether `path` is an IPASC file."""
    return holds(path, _SIGNALS)


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    with h5py.File(path) as file:
        signals, meta, ours = stored(file[_SIGNALS]), file.get("meta_data", file), file.get("qpat")
        if not 2 <= signals.ndim <= 4:
            raise InputError(f"its signals have shape {signals.shape}; export 2 to 4 axes.")
        elements = len(answers.probe or file.get("meta_data_device/detectors", ()))
        rf = pulses(path, signals, _axes(signals.shape, elements, answers))
        frames, wavelengths = (*rf.shape[:-2], 1, 1)[:2]
        speeds = optional(meta, "speed_of_sound")
        fields: dict[str, Any] = {
            "rf": rf,
            "probe": lambda: read_probe(path),
            "sampling_rate_mhz": answers.sampling_rate_mhz or _rate_mhz(path, meta),
            "speed_of_sound": number(speeds) or None,
            "estimated_speed": None if speeds is None else number(np.round([speeds.mean()])),
            "basis": "the mean of its map",
            "wavelengths_nm": _wavelengths(path, meta, wavelengths),
        }
        if ours is not None:
            require_version(path, ours.attrs["version"], VERSION)
            fields |= {
                "measured": bool(ours.attrs["measured"]),
                "notes": tuple(_text(ours.attrs["notes"]).splitlines()),
            }
            if ours.attrs["version"] == 1:
                fields |= migrate_notes(fields["notes"])
            else:
                fields["quantitative"] = bool(ours.attrs["quantitative"])
                fields["speed_note"] = _text(ours.attrs["speed_note"])
            return fields | {name: optional(ours, name) for name in _SCAN_EXTRAS}
        times = _per_pulse(path, meta, "measurement_timestamps", frames, wavelengths)
        energy = _per_pulse(path, meta, "pulse_energy", frames, wavelengths)
        gains = (optional(meta, n) for n in ("time_gain_compensation", "element_dependent_gain"))
        uneven = any(gain is not None and np.ptp(gain) > 0 for gain in gains)
        return fields | {
            "quantitative": not uneven,
            "notes": (NOT_QUANTITATIVE,) if uneven else (),
            "times_s": None if times is None else times[:, 0] - times[0, 0],
            "pulse_energy": recorded_energy(energy),
        }


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _axes(shape: tuple[int, ...], elements: int, answers: Answers) -> str:
    """The standard's order, unless the detectors are last, as MATLAB's writers leave them."""
    if answers.axes:
        return stated_axes(shape, answers)
    if elements == shape[-1] != shape[0]:
        return "fwse"[-len(shape) :] + "fw"[: 4 - len(shape)]
    return "eswf"


def _rate_mhz(path: Path, meta: h5py.Group) -> float | None:
    rate = number(optional(meta, "ad_sampling_rate"))
    if rate is not None and rate < 1e5:
        warn(f"{path}: {rate:g} Hz is no sampling rate of a scanner, and was left out.")
        return None
    return rate and rate / 1e6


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


def read_probe(path: Path) -> Probe | None:
    """The detectors of an IPASC file, in the order of their numbers."""
    with h5py.File(path) as file:
        detectors = file.get("meta_data_device/detectors")
        if not detectors:
            return None
        names = sorted(detectors, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
        positions = 1000 * np.array(
            [np.ravel(stored(detectors[n]["detector_position"])) for n in names]
        )
        field = optional(file, "meta_data_device/general/field_of_view")
        if (ours := file.get("qpat")) is not None:
            extras: dict[str, Any] = {name: optional(ours, name) for name in _PROBE_EXTRAS}
            return Probe(*positions.T[::2], name=_text(ours.attrs["probe_name"]), **extras)
    if (width := np.ptp(positions, axis=0).max()) > _WIDEST_PROBE_MM:
        warn(f"{path}: detectors {width / 1000:g} apart are not in metres, and were left out.")
        return None
    whole = field is not None and field.size == 6
    return _in_plane(positions, 1000 * field.reshape(3, 2) if field is not None and whole else None)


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
    if not isinstance(scan, Scan):
        raise InputError(f"scan is a {type(scan).__name__}; give a Scan, as read_scan returns.")
    path = check_output(path, SUFFIXES, [getattr(getattr(scan.rf, "read", None), "path", None)])
    shape = (len(scan.probe), scan.samples, scan.wavelengths, scan.frames)
    with atomically(path) as draft, hdf5.writing(draft) as file:
        signals = file.create_dataset(
            _SIGNALS, shape, scan.rf.dtype, chunks=(*shape[:2], 1, 1), fletcher32=True
        )
        for pulse in track("Writing", range(scan.frames * scan.wavelengths)):
            frame, wavelength = divmod(pulse, scan.wavelengths)
            raw = scan.pulse(frame, wavelength)[..., None, None]
            signals[:, :, wavelength : wavelength + 1, frame : frame + 1] = raw
        file.create_group("meta_data_device/illuminators")
        for name, value in (_standard_fields(scan, shape) | _device_fields(scan)).items():
            if value is not None:
                file[name] = np.bytes_(value) if isinstance(value, str) else value
        ours = file.create_group("qpat")
        ours.attrs.update(version=VERSION, probe_name=np.bytes_(scan.probe.name.encode()))
        ours.attrs.update(measured=scan.measured, notes=np.bytes_("\n".join(scan.notes).encode()))
        ours.attrs["quantitative"] = scan.quantitative
        ours.attrs["speed_note"] = np.bytes_(scan.speed_note.encode())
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
