"""IPASC's HDF5 format, read and written.

The standard has no place for a start time, an impulse response or the bath. Ours go in the
group ``qpat``, which other readers ignore, and the samples stay as they were recorded.
"""

import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...data.default_field import usual_grid
from ...data.images import has_spacing
from ...data.migration import migrate_notes
from ...data.probe import Probe
from ...data.scan import NOT_QUANTITATIVE, Scan, require_scan
from ...data.sides import is_side_unknown
from ...data.stored_array import StoredArray
from ...data.ultrasound import ULTRASOUND
from ...errors import InputError, warn
from ...runtime.progress import track
from ...settings.answers import Answers
from ..containers import hdf5
from ..containers.stored import as_signals, number
from ..reading import DamageError
from ..versions import require_version
from ..writing import atomically, check_output
from .axes import stated_axes
from .contents import ScanContents, StatedPoses, estimate_speed
from .ipasc_detectors import detectors_probe, placing
from .ipasc_ultrasound import (
    PICTURES,
    add_ultrasound,
    has_pictures,
    in_field_of_view,
    outer_edges_mm,
    stored_pictures,
    write_pictures,
)
from .msot import energy_notes, recorded_energy
from .poses import frame_positions, ipasc_poses
from .sweeps import repeats, with_sweeps_as_frames

VERSION = 4
"""Of the group ``qpat``."""
SUFFIXES = (".hdf5", ".h5")
_SIGNALS = "binary_time_series_data"
_PROBE_NUMBERS = ("center_frequency_mhz", "bandwidth", "element_width_mm", "response_rate_mhz")
_PROBE_EXTRAS = (*_PROBE_NUMBERS, "facing_deg", "facing", "impulse_response")
_DETECTORS = "meta_data_device/detectors"
_SCAN_ARRAYS = ("times_s", "positions_mm", "pulse_energy", "water_transmission", "time_gain")
_WIDEST_PROBE_MM = 1000
"""Positions that span more were written in mm, against the standard."""
_LOWEST_RATE_HZ = 1e5
"""A lower rate was written in MHz, against the standard, or is a placeholder."""
_LONGEST_WAVELENGTH_M = 1e-3
"""Larger values are in nm, as many files have them against the standard."""
_OPTICAL_NM = (100, 20_000)
"""From the far ultraviolet to the thermal infrared."""
_CHUNK_ELEMENTS = 16_384
"""Traces in a chunk, at most, which keeps a raster's below HDF5's limit of 4 GB."""


def holds_scan(path: Path) -> bool:
    """Whether `path` is an IPASC file."""
    return hdf5.holds(path, _SIGNALS)


def read_scan(path: Path, answers: Answers) -> ScanContents:
    """The standard's fields, and ours if we wrote the file."""
    with h5py.File(path) as file:
        signals = hdf5.stored(file[_SIGNALS])
        if not 2 <= signals.ndim <= 4:
            raise InputError(f"its signals have shape {signals.shape}; export 2 to 4 axes.")
        meta = hdf5.subgroup(file, "meta_data") or file
        elements = len(answers.probe or hdf5.subgroup(file, _DETECTORS) or ())
        axes, listed_nm = _axes(signals.shape, elements, answers), _listed_wavelengths_nm(meta)
        rf = as_signals(path, signals, axes)
        if listed_nm is not None and rf.shape[:-2] == (len(listed_nm), 1) and not answers.axes:
            # Each measurement has a wavelength of its own.
            rf = as_signals(path, signals, axes.translate(str.maketrans("fw", "wf")))
        frames, wavelengths = (*rf.shape[:-2], 1, 1)[:2]
        contents = ScanContents(
            rf=rf,
            load_probe=lambda: read_detectors(path),
            sampling_rate_mhz=answers.sampling_rate_mhz or _rate_mhz(path, meta),
            wavelengths_nm=_wavelengths(path, listed_nm, wavelengths),
        )
        if (speeds := hdf5.optional(meta, "speed_of_sound")) is not None:
            contents.speed_of_sound = number(speeds) or None
            mean_speed = number(np.round([speeds.mean()]))
            contents.speed_estimate = estimate_speed(mean_speed, "the mean of its map")
        if (ours := hdf5.subgroup(file, "qpat")) is not None:
            _add_our_fields(path, ours, contents)
        else:
            _add_pulse_fields(path, meta, frames, wavelengths, contents)
            _add_gain(meta, rf.shape[-2:], contents)
            if (energy := _energy_by_element(meta, contents)) is not None:
                contents.time_gain = energy * (
                    1 if contents.time_gain is None else contents.time_gain
                )
                contents.notes.append("Each trace is divided by its own pulse's relative energy.")
        contents = with_sweeps_as_frames(contents)  # the pictures go by the times of these frames
        pictures, probe = _pictures(path, file)
        if pictures is not None:
            add_ultrasound(file, pictures, probe, contents)
        elif getattr(file.get(PICTURES), "size", 0):
            contents.notes.append("The ultrasound is no stack of grey pictures, and was left out.")
        return contents


def holds_images(path: Path) -> bool:
    """Whether `path` is an IPASC file with ultrasound."""
    if not holds_scan(path):
        return False
    with h5py.File(path) as file:
        return has_pictures(file)


def read_images(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """All of a file's B-mode pictures."""
    with h5py.File(path) as file:
        pictures, _ = _pictures(path, file)
    return {} if pictures is None else {ULTRASOUND: pictures}


def _pictures(path: Path, file: h5py.File) -> tuple[xr.DataArray | None, Probe | None]:
    """The B-mode pictures, with any place that is stated, and the probe that it counts from."""
    if (pictures := stored_pictures(file)) is None:
        return None, None
    try:
        probe = read_detectors(path)
    except (InputError, DamageError):  # which must not bar a file whose probe the user gives
        return pictures, None
    field_mm = _field_mm(file)
    if probe is not None and field_mm is not None and not has_spacing(pictures):
        pictures = in_field_of_view(pictures, probe, _detectors_mm(file), field_mm)
    return pictures, probe


def _add_pulse_fields(
    path: Path, meta: h5py.Group, frames: int, wavelengths: int, contents: ScanContents
) -> None:
    times = _per_pulse(path, meta, "measurement_timestamps", frames, wavelengths)
    if times is not None:
        contents.times_s = times - times[0, 0]
    if _energy_by_element(meta, contents) is None:
        energy = _per_pulse(path, meta, "pulse_energy", frames, wavelengths)
        contents.pulse_energy = recorded_energy(energy)
    contents.notes += energy_notes(hdf5.optional(meta, "pulse_energy"))
    if (poses := hdf5.optional(meta, "measurement_spatial_poses")) is not None:
        _add_poses(meta.file, poses, frames, wavelengths, contents)


def _energy_by_element(meta: h5py.Group, contents: ScanContents) -> np.ndarray | None:
    """The relative energies of one image with a pulse for each trace, as a raster has."""
    assert contents.rf is not None
    energy, (*stack, elements, _) = hdf5.optional(meta, "pulse_energy"), contents.rf.shape
    if energy is None or np.prod(stack) > 1 or not energy.size == elements > 1:
        return None
    return energy.reshape(-1, 1) / energy.mean() if np.all(energy > 0) else None


def _add_our_fields(path: Path, ours: h5py.Group, contents: ScanContents) -> None:
    require_version(path, ours.attrs["version"], VERSION)
    contents.measured = bool(np.all(ours.attrs["measured"]))
    contents.notes = hdf5.text_attribute(ours, "notes").splitlines()
    if ours.attrs["version"] == 1:
        migrated = migrate_notes(tuple(contents.notes))
        contents.quantitative = migrated["quantitative"]
        contents.speed_note = migrated["speed_note"]
    else:
        contents.quantitative = bool(np.all(ours.attrs["quantitative"]))
        contents.polarity = int(number(hdf5.optional(ours, "polarity")) or 0) or None
        contents.speed_note = hdf5.text_attribute(ours, "speed_note")
    contents.positions_are_z = bool(np.all(ours.attrs.get("positions_are_z", True)))
    contents.start_us = number(hdf5.optional(ours, "start_us"))
    if contents.start_us is None:
        raise DamageError("it has lost its start time")
    for name in _SCAN_ARRAYS:
        setattr(contents, name, hdf5.optional(ours, name))


def _add_poses(
    file: h5py.File, poses: np.ndarray, frames: int, wavelengths: int, contents: ScanContents
) -> None:
    """A file that lists all its pulses as wavelengths has a pose for each of them."""
    by_pulse = frames == 1 and repeats(contents.wavelengths_nm)
    count = wavelengths if by_pulse else frames
    positions_mm, notes = frame_positions(poses, count)
    if positions_mm is None:
        return
    contents.positions_mm = positions_mm[None] if by_pulse else positions_mm
    contents.pose_rows = np.arange(count).reshape(contents.positions_mm.shape)
    contents.notes += notes
    detectors_mm = None
    with suppress(DamageError):  # which must not bar a file whose probe the user gives
        detectors_mm = _detectors_mm(file) if hdf5.subgroup(file, _DETECTORS) else None
    into_file = placing(detectors_mm, _field_mm(file))
    contents.poses = StatedPoses(ipasc_poses(poses, count), into_file, *notes)


def _add_gain(meta: h5py.Group, pulse_shape: tuple[int, ...], contents: ScanContents) -> None:
    """The standard gives the factors by which the samples, and the elements, were multiplied.

    Factors that fit neither, or that are zero somewhere, cannot be undone.
    """
    elements, samples = pulse_shape
    gain = None
    for name, shapes in (
        ("time_gain_compensation", {(samples,): (samples,), pulse_shape: pulse_shape}),
        ("element_dependent_gain", {(elements,): (elements, 1)}),
    ):
        factors = hdf5.optional(meta, name)
        if factors is None or not np.ptp(factors):
            continue
        factors = factors.squeeze()
        if factors.shape not in shapes:  # as MATLAB's writers leave them
            factors = factors.T
        if factors.shape not in shapes or not np.all(np.isfinite(factors) & (factors > 0)):
            contents.quantitative = False
            contents.notes += [f"The file's {name} cannot be undone.", NOT_QUANTITATIVE]
            return
        factors = factors.reshape(shapes[factors.shape])
        gain = factors if gain is None else gain * factors
    contents.time_gain = gain


def _axes(shape: tuple[int, ...], elements: int, answers: Answers) -> str:
    """The standard's order, unless the detectors are last, as MATLAB's writers leave them."""
    if answers.axes:
        return stated_axes(shape, answers)
    if elements == shape[-1] != shape[0]:
        return "fwse"[-len(shape) :] + "fw"[: 4 - len(shape)]
    return "eswf"


def _rate_mhz(path: Path, meta: h5py.Group) -> float | None:
    rate = number(hdf5.optional(meta, "ad_sampling_rate"))
    if rate is not None and rate < _LOWEST_RATE_HZ:
        warn(f"{path}: {rate:g} Hz is no sampling rate of a scanner, and was left out.")
        return None
    return rate and rate / 1e6


def _listed_wavelengths_nm(meta: h5py.Group) -> np.ndarray | None:
    names = ("acquisition_wavelengths", "acquisition_optical_wavelengths")
    values = next((v for name in names if (v := hdf5.optional(meta, name)) is not None), None)
    if values is None:
        return None
    return np.where(values < _LONGEST_WAVELENGTH_M, np.round(values * 1e9, 6), values).ravel()


def _wavelengths(path: Path, values: np.ndarray | None, count: int) -> np.ndarray | None:
    if values is None:
        return None
    if len(values) == count and np.all((values > _OPTICAL_NM[0]) & (values < _OPTICAL_NM[1])):
        return values
    warn(f"{path}: {values} are not {count} optical wavelengths in m or nm, and were left out.")
    return None


def _per_pulse(
    path: Path, meta: h5py.Group, name: str, frames: int, wavelengths: int
) -> np.ndarray | None:
    """A field as ``(frame, wavelength)``, from the standard's ``([wavelength,] frame)``."""
    values = hdf5.optional(meta, name)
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


def read_detectors(path: Path) -> Probe | None:
    """The detectors of an IPASC file, in the order of their numbers."""
    with h5py.File(path) as file:
        detectors = hdf5.subgroup(file, _DETECTORS)
        if detectors is None or not len(detectors):
            return None
        if (ours := hdf5.subgroup(file, "qpat")) is not None:
            extras: dict[str, Any] = {name: hdf5.optional(ours, name) for name in _PROBE_EXTRAS}
            extras["name"] = hdf5.text_attribute(ours, "probe_name")
            if (array_mm := hdf5.optional(ours, "array_mm")) is not None:
                if array_mm.ndim != 2 or array_mm.shape[1] != 3:
                    raise DamageError("its 3-D array has lost its positions")
                return Probe(*array_mm.T[:2], z_mm=array_mm[:, 2], **extras)
            x1, _, x3 = _detectors_mm(file).T
            return Probe(x1, x3, **extras)
        positions_mm, field_mm = _detectors_mm(file), _field_mm(file)
        is_in_plane = Probe.from_positions(positions_mm).is_planar
        orientations = None if is_in_plane else _orientations(detectors)
    if (width := np.ptp(positions_mm, axis=0).max()) > _WIDEST_PROBE_MM:
        warn(f"{path}: detectors {width / 1000:g} apart are not in metres, and were left out.")
        return None
    return detectors_probe(positions_mm, orientations, field_mm)


def _detectors_mm(file: h5py.File) -> np.ndarray:
    detectors = file[_DETECTORS]
    names = sorted(hdf5.names(detectors), key=_numbers_in)
    return 1000 * np.array([_position_m(detectors, name) for name in names])


def _orientations(detectors: h5py.Group) -> np.ndarray | None:
    """``(detector, 3)``, if each has one."""
    found = []
    for name in sorted(hdf5.names(detectors), key=_numbers_in):
        orientation = hdf5.optional(detectors, f"{name}/detector_orientation")
        if orientation is None or orientation.size != 3 or not np.isfinite(orientation).all():
            return None
        found.append(orientation.ravel())
    return np.array(found)


def _field_mm(file: h5py.File) -> np.ndarray | None:
    """The start and the end along each of the three axes."""
    field_m = hdf5.optional(file, "meta_data_device/general/field_of_view")
    return None if field_m is None or field_m.size != 6 else 1000 * field_m.reshape(3, 2)


def _numbers_in(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _position_m(detectors: h5py.Group, name: str) -> np.ndarray:
    position = hdf5.optional(detectors, f"{name}/detector_position")
    if position is None or position.size not in (2, 3):
        raise DamageError(f"detector {name} has no position")
    return np.append(position, [0.0] if position.size == 2 else [])


def write_scan(scan: Scan, path: str | Path) -> None:
    """Write a scan as IPASC, one pulse at a time. `read_scan` gives all of it back.

    Parameters
    ----------
    scan
        Its signals are written as they were recorded, uncorrected.
    path
        It ends in ``.hdf5`` or ``.h5``, and is none of the files that the scan is read from.

    Notes
    -----
    IPASC's format has no place for the start time, the impulse response or the bath. They and
    the pulse energies are in the group ``qpat``, which other programs ignore. The ultrasound
    keeps its own pixels, and is stored as PACFISH stores it.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((8, 100)), qpat.Probe.line(8, 0.3), 40, speed_of_sound=1480)
    >>> qpat.write_scan(scan, "scan.hdf5")
    >>> qpat.read_scan("scan.hdf5").speed_of_sound
    1480.0
    """
    from ..formats import FORMATS, all_suffixes  # which lists this module

    require_scan(scan)
    sources = [scan.rf.path] if isinstance(scan.rf, StoredArray) else []
    stored = scan.origin.as_read.rf if scan.origin else None
    # An export of ours holds nothing that a scan in memory lacks, so it can be saved over.
    if (
        isinstance(stored, StoredArray)
        and stored.path
        and not hdf5.holds(stored.path, _SIGNALS, "qpat")
    ):
        sources.append(stored.path)
    path = check_output(path, all_suffixes(one for one in FORMATS if one.write_scan), sources)
    for one in FORMATS:
        if one.write_scan and one.has_suffix(path):
            with atomically(path) as draft:
                one.write_scan(scan, draft)
            return


def write(scan: Scan, path: Path) -> None:
    """Write a new IPASC file, with a chunk for each pulse."""
    shape = (len(scan.probe), scan.samples, scan.wavelengths, scan.frames)
    with hdf5.writing(path) as file:
        chunks = (min(shape[0], _CHUNK_ELEMENTS), shape[1], 1, 1)
        signals = file.create_dataset(
            _SIGNALS, shape, scan.rf.dtype, chunks=chunks, fletcher32=True
        )
        for pulse in track("Writing", range(scan.frames * scan.wavelengths)):
            frame, wavelength = divmod(pulse, scan.wavelengths)
            raw = scan.pulse(frame, wavelength)[..., None, None]
            signals[:, :, wavelength : wavelength + 1, frame : frame + 1] = raw
        file.create_group("meta_data_device/illuminators")
        for name, value in (_standard_fields(scan, shape) | _device_fields(scan)).items():
            if value is not None:
                file[name] = np.bytes_(value) if isinstance(value, str) else value
        _write_our_fields(scan, file.create_group("qpat"))
        write_pictures(scan, file)


def _write_our_fields(scan: Scan, ours: h5py.Group) -> None:
    ours.attrs.update(version=VERSION, measured=scan.measured, quantitative=scan.quantitative)
    ours.attrs["positions_are_z"] = scan.positions_are_z
    texts = {
        "probe_name": scan.probe.name,
        "notes": "\n".join(scan.notes),
        "speed_note": scan.speed_note,
    }
    for name, text in texts.items():
        ours.attrs[name] = np.bytes_(text.encode())
    ours["start_us"] = scan.start_us
    if not scan.probe.is_planar:  # exact, and quicker to read than a group for each detector
        ours["array_mm"] = scan.probe.positions_mm
    for owner, names in ((scan, (*_SCAN_ARRAYS, "polarity")), (scan.probe, _PROBE_EXTRAS)):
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
    if (gain := scan.time_gain) is not None and gain.shape[-1] == 1:
        fields["element_dependent_gain"] = gain.ravel()
    else:
        fields["time_gain_compensation"] = gain
    return {f"meta_data/{name}": value for name, value in fields.items()}


def _device_fields(scan: Scan) -> dict[str, Any]:
    """A 2-D probe's x and y are IPASC's x1 and x3, as is its custom for depth."""
    probe = scan.probe
    axes = [0, 2, 1] if probe.is_planar else [0, 1, 2]
    fields: dict[str, Any] = {
        "general/unique_identifier": str(uuid.uuid4()),
        "general/num_detectors": len(probe),
        "general/num_illuminators": 0,
        "general/field_of_view": _field_of_view_mm(scan)[axes].ravel() / 1000,
    }
    positions_m, has_side = probe.positions_mm[:, axes] / 1000, not is_side_unknown(probe)
    for index, direction in enumerate(probe.directions[:, axes]):
        detector = f"detectors/{index:010d}"  # padded, since other readers sort these as text
        fields[f"{detector}/detector_position"] = positions_m[index]
        fields[f"{detector}/detector_orientation"] = direction if has_side else None
    return {f"meta_data_device/{name}": value for name, value in fields.items()}


def _field_of_view_mm(scan: Scan) -> np.ndarray:
    """The edges along our x, y and z. They span both sides of an array whose side is unknown."""
    if scan.ultrasound is not None and scan.probe.is_planar:  # by which PACFISH's users place it
        return np.array([*outer_edges_mm(scan.ultrasound), (0, 0)])
    if not is_side_unknown(scan.probe):
        grid = scan.suggested_grid()
        return np.array([grid.x_mm, grid.y_mm, grid.z_mm or (0, 0)])
    middle_mm = scan.probe.positions_mm.mean(axis=0)[:, None]
    reach_mm = abs(list(usual_grid(scan).edges_mm.values()) - middle_mm).max(axis=1)
    return middle_mm + np.outer(reach_mm, [-1, 1])
