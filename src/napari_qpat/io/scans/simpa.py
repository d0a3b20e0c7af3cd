"""SIMPA's output: simulated signals, and the maps that they were made from.

x runs along the array and y is SIMPA's z, both from the device's origin.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import xarray as xr

from ...data.images import plane_coords
from ...data.probe import MAX_ELEMENTS, Probe
from ...errors import InputError
from ...settings.answers import Answers
from ..containers import hdf5
from ..containers.stored import as_signals, number, stacked
from ..reading import DamageError
from . import ipasc
from .contents import ScanContents, estimate_speed


class _Map(NamedTuple):
    """Where a map is in the file, and what it becomes."""

    place: str
    attrs: dict[str, str]
    factor: float = 1
    """From SIMPA's cm to our mm."""


_SIGNALS = "simulations/time_series_data"
_PROPERTIES, _LIGHT = "simulation_properties", "optical_forward_model_output"
_MAPS = {
    "mua": _Map(f"{_PROPERTIES}/mua", {"quantity": "absorption", "units": "1/mm"}, 0.1),
    "mus": _Map(f"{_PROPERTIES}/mus", {"units": "1/mm"}, 0.1),
    "g": _Map(f"{_PROPERTIES}/g", {"units": "1"}),
    "oxy": _Map(f"{_PROPERTIES}/oxy", {"quantity": "saturation", "units": "1"}),
    "gamma": _Map(f"{_PROPERTIES}/gamma", {"units": "1"}),
    "sos": _Map(f"{_PROPERTIES}/sos", {"units": "m/s"}),
    "fluence": _Map(f"{_LIGHT}/fluence", {"quantity": "fluence", "units": "1/mm²"}, 0.01),
    "reconstruction": _Map("reconstructed_data", {"units": "a.u."}),
    "initial_pressure": _Map(f"{_LIGHT}/initial_pressure", {"quantity": "pressure"}),
    "seg": _Map(f"{_PROPERTIES}/seg", {"quantity": "labels", "units": ""}),
}
GENERIC_TISSUE = 255
"""The label that takes the place of SIMPA's class -1."""


@dataclass(frozen=True)
class _Detector:
    """SIMPA's detection geometry: the name of its class, and its numbers."""

    class_name: str
    parameters: dict[str, np.ndarray | None]

    def scalar(self, name: str) -> float:
        """A parameter, or 0 if it is not stated."""
        return number(self.parameters.get(name)) or 0

    def vector(self, name: str, length: int) -> np.ndarray | None:
        values = self.parameters.get(name)
        if values is not None and (values.shape != (length,) or not np.isfinite(values).all()):
            raise DamageError(f"{name} is not {length} numbers")
        return values


def holds_scan(path: Path) -> bool:
    """Whether `path` holds signals that SIMPA simulated."""
    return hdf5.holds(path, _SIGNALS, "settings")


def holds_images(path: Path) -> bool:
    """Whether `path` is SIMPA's."""
    return hdf5.holds(path, "simulations", "settings")


def companions(path: Path) -> list[Path]:
    """The IPASC file that SIMPA exports, which has the elements' positions."""
    return [path.with_name(f"{path.stem}_ipasc{path.suffix}")]


def read_scan(path: Path, answers: Answers) -> ScanContents:
    """The simulated signals, as one frame."""
    with h5py.File(path) as file:
        wavelengths_nm, parts = _by_wavelength(file[_SIGNALS])
        signals = stacked(path, [hdf5.stored(part) for part in parts])
        if signals.ndim != 3:
            raise DamageError("its signals are not (detector, sample)")
        detector, step_s = _detector(file), _setting(file, "dt_acoustic_sim")
        speed = None
        if (speeds := file.get(f"simulations/{_PROPERTIES}/sos")) is not None:
            speed = number(np.round([np.nanmedian(_plane(file, speeds, detector).values)]))
    stated_rate_mhz = detector.scalar("sampling_frequency_MHz") or None
    return ScanContents(
        rf=as_signals(path, signals, "wes"),
        load_probe=lambda: _probe(path, detector),
        sampling_rate_mhz=1e-6 / step_s if step_s else stated_rate_mhz,
        speed_estimate=estimate_speed(speed, "the median of its map"),
        wavelengths_nm=wavelengths_nm,
    )


def read_maps(path: Path, stack: str | None) -> dict[str, xr.DataArray]:
    """The maps, in the plane of the detectors and with depth down the rows."""
    images = {}
    with h5py.File(path) as file:
        detector = _detector(file)
        for name, one in _MAPS.items():
            if f"simulations/{one.place}" not in file:
                continue
            wavelengths_nm, parts = _by_wavelength(file[f"simulations/{one.place}"])
            planes = [one.factor * _plane(file, part, detector) for part in parts]
            image = planes[0]
            if wavelengths_nm is not None:
                axis = ("wavelength", wavelengths_nm, {"units": "nm"})
                image = xr.concat(planes, "wavelength").assign_coords(wavelength=axis)
            images[name] = image.assign_attrs(one.attrs)
        if "initial_pressure" in images:
            images["initial_pressure"].attrs["units"] = _pressure_unit(file)
    if "seg" in images:
        classes = images["seg"].fillna(0).round()
        labels = np.where(classes < 0, GENERIC_TISSUE, classes).astype(np.int32)
        images["seg"] = images["seg"].copy(data=labels)
    if {"mus", "g"} <= set(images):
        reduced = images.pop("mus") * (1 - images["g"])
        images = {"musp": reduced.assign_attrs(units="1/mm")} | images
    return images


def _pressure_unit(file: h5py.File) -> str:
    units = file.get(f"simulations/{_LIGHT}/units")
    if units is None:
        return "a.u."
    _, stated = _by_wavelength(units)
    return "Pa" if np.array_equal(stated[0][()], b"newton_per_meters_squared") else "a.u."


def _by_wavelength(item: Any) -> tuple[np.ndarray | None, list[h5py.Dataset]]:
    """One dataset, or those of a group that names them by wavelength in nm."""
    if isinstance(item, h5py.Dataset):
        return None, [item]
    names = hdf5.names(item) if isinstance(item, h5py.Group) else []
    if not names or not all(name.replace(".", "", 1).isdecimal() for name in names):
        raise DamageError(f"{item.name} is not listed by wavelength")
    names.sort(key=float)
    return np.array(names, float), [item[name] for name in names]


def _setting(file: h5py.File, name: str) -> float | None:
    settings = hdf5.subgroup(file, "settings/Settings") or hdf5.subgroup(file, "settings")
    return number(hdf5.optional(settings, name))


def _detector(file: h5py.File) -> _Detector:
    def if_geometry(name: str) -> str | None:
        return name if str(name).endswith("DetectionGeometry") else None

    devices = file.get("digital_device")
    place = devices.visit(if_geometry) if isinstance(devices, h5py.Group) else None
    if place is None:
        return _Detector("", {})
    geometry = hdf5.subgroup(devices, place)
    parameters = {name: hdf5.optional(geometry, name) for name in hdf5.names(geometry)}
    return _Detector(place.rpartition("/")[2], parameters)


def _plane(file: h5py.File, dataset: h5py.Dataset, detector: _Detector) -> xr.DataArray:
    """A map covers the whole volume, or was cropped to the voxels nearest the field of view."""
    values, step_mm = hdf5.stored(dataset), _setting(file, "voxel_spacing_mm")
    if values.ndim not in (2, 3) or not values.size or not step_mm:
        raise DamageError(f"{dataset.name} is no map with a voxel size")
    origin_mm = detector.vector("device_position_mm", 3)
    if origin_mm is None:
        origin_mm = np.zeros(3)
    field_mm = detector.vector("field_of_view_extent_mm", 6)
    volume_mm = [_setting(file, f"volume_{axis}_dim_mm") or 0 for axis in "xz"]
    whole_shape = np.round(np.divide(volume_mm, step_mm)).tolist()
    first_voxel = np.zeros(3)
    if field_mm is not None and whole_shape != [values.shape[0], values.shape[-1]]:
        field_in_volume_mm = origin_mm[:, None] + field_mm.reshape(3, 2)
        first_voxel = _first_voxel(file, field_in_volume_mm / step_mm, values.shape)
    across = int(np.clip(origin_mm[1] / step_mm - first_voxel[1], 0, values.shape[1] - 1))
    plane = (values[:, across] if values.ndim == 3 else values[()]).T

    def centres_mm(axis: int, count: int) -> np.ndarray:
        return (first_voxel[axis] + np.arange(count) + 0.5) * step_mm - origin_mm[axis]

    rows, columns = plane.shape
    coords = plane_coords(centres_mm(2, rows), centres_mm(0, columns))
    return xr.DataArray(plane, coords, ("y", "x"))


def _first_voxel(file: h5py.File, field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Where the crop starts along x, y and z. `field` has each one's start and end, in voxels."""
    start, end = field.T
    # A crop ends at the volume's edge. A reconstruction may have the whole field even so.
    has_whole_field = np.array([shape[0], 0, shape[-1]]) >= np.round(end - start)
    start = np.where(has_whole_field, start, np.maximum(start, 0))
    if _rounds_its_crop(file):
        return np.round(start)
    # The field is first made a whole number of voxels wide, from both ends.
    excess = (end - start) - np.floor(end - start + 0.5)
    return np.trunc(start - np.sign(start) * excess / 2)


def _rounds_its_crop(file: h5py.File) -> bool:
    """SIMPA 0.8 and 0.9 round the crop's start, and 1.0 truncates it.

    0.9 states no version, and is known by the list of its pipeline's modules.
    """
    for place in ("simpa_version", "settings/Settings/simpa_version"):
        if isinstance(version := file.get(place), h5py.Dataset):
            return isinstance(version[()], bytes) and version[()].startswith(b"0.")
    return "simulation_pipeline" in file


def _probe(path: Path, detector: _Detector) -> Probe | None:
    """Positions are not stored: they are in the IPASC companion, or follow from the parameters."""
    band: dict[str, Any] = {
        "center_frequency_mhz": detector.scalar("center_frequency_Hz") / 1e6 or None,
        "bandwidth": detector.scalar("bandwidth_percent") / 100 or None,
        "element_width_mm": detector.scalar("detector_element_width_mm") or None,
    }
    (companion,) = companions(path)
    if ipasc.holds_scan(companion) and (known := ipasc.read_detectors(companion)):
        return replace(known, **band)
    count = int(detector.scalar("number_detector_elements"))
    if abs(count) > MAX_ELEMENTS:
        raise InputError(f"The device claims {count:,} elements; export the file again.")
    along_mm = (np.arange(count) - (count - 1) / 2) * detector.scalar("pitch_mm")
    if detector.class_name == "LinearArrayDetectionGeometry":
        return Probe(along_mm, np.zeros_like(along_mm), **band)
    if detector.class_name == "CurvedArrayDetectionGeometry":
        radius_mm = detector.scalar("radius_mm")
        if not radius_mm or "angular_origin_offset" not in detector.parameters:
            raise DamageError("its curved array has no radius or no angle")
        angle = along_mm / radius_mm - detector.scalar("angular_origin_offset")
        return Probe(radius_mm * np.sin(angle), radius_mm * np.cos(angle), **band)
    return None
