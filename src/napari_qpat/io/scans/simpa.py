"""SIMPA's output: simulated signals, and the maps that they were made from.

x runs along the array and y is SIMPA's z, both from the device's origin.
"""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...data.images import plane_coords
from ...data.probe import MAX_ELEMENTS, Probe
from ...errors import InputError
from ...settings.answers import Answers
from ..containers.hdf5 import holds, optional, stored
from ..containers.stored import number, pulses, stacked
from . import ipasc

_SIGNALS = "simulations/time_series_data"
_PROPERTIES, _LIGHT = "simulation_properties", "optical_forward_model_output"
_MAPS = {
    "mua": (f"{_PROPERTIES}/mua", 0.1, {"quantity": "absorption", "units": "1/mm"}),
    "mus": (f"{_PROPERTIES}/mus", 0.1, {"units": "1/mm"}),
    "g": (f"{_PROPERTIES}/g", 1, {"units": "1"}),
    "oxy": (f"{_PROPERTIES}/oxy", 1, {"quantity": "saturation", "units": "1"}),
    "gamma": (f"{_PROPERTIES}/gamma", 1, {"units": "1"}),
    "sos": (f"{_PROPERTIES}/sos", 1, {"units": "m/s"}),
    "fluence": (f"{_LIGHT}/fluence", 0.01, {"quantity": "fluence", "units": "1/mm²"}),
    "reconstruction": ("reconstructed_data", 1, {"units": "a.u."}),
    "initial_pressure": (f"{_LIGHT}/initial_pressure", 1, {"quantity": "pressure"}),
    "seg": (f"{_PROPERTIES}/seg", 1, {"quantity": "labels", "units": ""}),
}
"""Where each map is, the factor from SIMPA's cm to our mm, and its attributes."""
GENERIC_TISSUE = 255
"""The label that takes the place of SIMPA's class -1."""


def recognises(path: Path) -> bool:
    """Whether `path` holds signals that SIMPA simulated."""
    return holds(path, _SIGNALS, "settings")


def has_images(path: Path) -> bool:
    """Whether `path` is SIMPA's."""
    return holds(path, "simulations", "settings")


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    with h5py.File(path) as file:
        colours, parts = _by_wavelength(file[_SIGNALS])
        signals, (shape, device) = stacked(path, [stored(part) for part in parts]), _device(file)
        if signals.ndim != 3:
            raise ValueError("its signals are not (detector, sample)")
        step, speeds = _setting(file, "dt_acoustic_sim"), file.get(f"simulations/{_PROPERTIES}/sos")
        speed = None if speeds is None else round(np.nanmedian(_plane(file, speeds, device).values))
    return {
        "rf": pulses(path, signals, "wes"),
        "probe": lambda: _probe(path, shape, device),
        "sampling_rate_mhz": 1e-6 / step if step else number(device.get("sampling_frequency_MHz")),
        "estimated_speed": speed,
        "basis": "the median of its map",
        "wavelengths_nm": colours,
    }


def read_images(path: Path) -> dict[str, xr.DataArray]:
    """The maps, in the plane of the detectors and with depth down the rows."""
    images = {}
    with h5py.File(path) as file:
        device = _device(file)[1]
        for name, (place, factor, attrs) in _MAPS.items():
            if f"simulations/{place}" not in file:
                continue
            colours, parts = _by_wavelength(file[f"simulations/{place}"])
            planes = [factor * _plane(file, part, device) for part in parts]
            image = xr.concat(planes, "wavelength") if colours else planes[0]
            if colours:
                image = image.assign_coords(wavelength=("wavelength", colours, {"units": "nm"}))
            images[name] = image.assign_attrs(attrs)
        if "initial_pressure" in images:
            units = file.get(f"simulations/{_LIGHT}/units")
            stated = [] if units is None else [part[()] for part in _by_wavelength(units)[1]]
            pascals = stated[:1] == [b"newton_per_meters_squared"]
            images["initial_pressure"].attrs["units"] = "Pa" if pascals else "a.u."
    if "seg" in images:
        classes = images["seg"].fillna(0).round()
        labels = np.where(classes < 0, GENERIC_TISSUE, classes).astype(np.int32)
        images["seg"] = images["seg"].copy(data=labels)
    if {"mus", "g"} <= set(images):
        reduced = images.pop("mus") * (1 - images["g"])
        images = {"musp": reduced.assign_attrs(units="1/mm")} | images
    return images


def _by_wavelength(item: Any) -> tuple[list[float] | None, list[h5py.Dataset]]:
    if isinstance(item, h5py.Dataset):
        return None, [item]
    names = sorted(item, key=float)
    return [float(name) for name in names], [item[name] for name in names]


def _setting(file: h5py.File, name: str) -> float | None:
    return number(optional(file.get("settings/Settings", file["settings"]), name))


def _device(file: h5py.File) -> tuple[str, dict[str, Any]]:
    """The class of the detection geometry, and its numbers."""

    def geometry(name: str) -> str | None:
        return name if name.endswith("DetectionGeometry") else None

    devices = file.get("digital_device")
    name = devices.visit(geometry) if isinstance(devices, h5py.Group) else None
    if name is None:
        return "", {}
    return name.rpartition("/")[2], {key: optional(devices[name], key) for key in devices[name]}


def _plane(file: h5py.File, dataset: h5py.Dataset, device: dict[str, Any]) -> xr.DataArray:
    """A map covers the whole volume, or was cropped to the voxels nearest the field of view."""
    values, step = stored(dataset), _setting(file, "voxel_spacing_mm")
    if values.ndim not in (2, 3) or not step:
        raise ValueError(f"{dataset.name} is no map with a voxel size")
    origin, field = device.get("device_position_mm"), device.get("field_of_view_extent_mm")
    origin = np.zeros(3) if origin is None else origin
    volume = [round((_setting(file, f"volume_{axis}_dim_mm") or 0) / step) for axis in "xz"]
    first = np.zeros(3)
    if field is not None and volume != [values.shape[0], values.shape[-1]]:
        first = np.round((origin + field[::2]) / step)
    across = int(np.clip(origin[1] / step - first[1], 0, values.shape[1] - 1))
    plane = (values[:, across] if values.ndim == 3 else values[()]).T
    y, x = (
        (first[axis] + np.arange(count) + 0.5) * step - origin[axis]
        for axis, count in zip((2, 0), plane.shape, strict=True)
    )
    return xr.DataArray(plane, plane_coords(y, x), ("y", "x"))


def _probe(path: Path, shape: str, device: dict[str, Any]) -> Probe | None:
    """Positions are not stored: they are in the IPASC companion, or follow from the parameters."""
    values = {name: number(value) or 0 for name, value in device.items()}
    count, pitch = int(values.get("number_detector_elements", 0)), values.get("pitch_mm", 0)
    band: dict[str, Any] = {
        "center_frequency_mhz": values.get("center_frequency_Hz", 0) / 1e6 or None,
        "bandwidth": values.get("bandwidth_percent", 0) / 100 or None,
        "element_width_mm": values.get("detector_element_width_mm") or None,
    }
    companion = path.with_name(f"{path.stem}_ipasc{path.suffix}")
    if ipasc.recognises(companion) and (known := ipasc.read_probe(companion)):
        return Probe(known.x_mm, known.y_mm, facing_deg=known.facing_deg, **band)
    if count > MAX_ELEMENTS:
        raise InputError(f"The device claims {count:,} elements; export the file again.")
    along = (np.arange(count) - count // 2 + 0.5) * pitch
    if shape == "LinearArrayDetectionGeometry":
        return Probe(along, 0 * along, **band)
    if shape == "CurvedArrayDetectionGeometry":
        angle = along / values["radius_mm"] - values["angular_origin_offset"]
        return Probe(
            values["radius_mm"] * np.sin(angle), values["radius_mm"] * np.cos(angle), **band
        )
    return None
