"""PATATO's HDF5 files: signals, the images made from them, and the regions drawn on those."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...data.acquisition import Acquisition
from ...data.history import provenance_attrs
from ...data.images import plane_coords
from ...data.provenance import Provenance
from ...data.tissues import Tissue, tissue_attrs
from ...errors import InputError, warn
from ...runtime.limits import require_memory, require_size
from ...settings.answers import Answers
from ..containers.hdf5 import holds, optional, stored
from ..containers.stored import loaded, number, pulses
from .msot import TICKS_PER_SECOND, bath_transmission, probe_from, recorded_energy

_RESULTS = {
    "recons": {"quantity": "pressure", "units": "a.u."},
    "unmixed": {"quantity": "concentration", "units": "a.u."},
    "thb": {"quantity": "concentration", "units": "a.u."},
    "so2": {"quantity": "saturation", "units": "1"},
}
_REGION_PIXEL_MM = 0.05
"""For regions in a file that has no image to lay them on."""


def recognises(path: Path) -> bool:
    """Whether `path` holds PATATO's raw signals."""
    return holds(path, "raw_data", "GEOMETRY")


def has_images(path: Path) -> bool:
    """Whether `path` holds PATATO's images or regions."""
    return holds(path, "wavelengths") and any(holds(path, name) for name in (*_RESULTS, "rois"))


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    with h5py.File(path) as file:
        raw = file["raw_data"]
        if raw.ndim != 4:
            raise InputError(
                f"raw_data has shape {raw.shape}, not (frame, wavelength, element, sample); "
                "export the scan from PATATO again."
            )
        rate, speed = (_stated(name, raw, file) for name in ("fs", "speedofsound"))
        rate_mhz = rate / 1e6 if rate else None
        positions, response = optional(file, "GEOMETRY"), optional(file, "irf")
        energy = optional(file, "OverallCorrectionFactor")
        if energy is None or np.isnan(energy).any():
            energy = optional(file, "POWER") if "POWER" in file else energy
        water = file.get("water-absorption-coefficients")
        return {
            "rf": pulses(path, stored(raw), "fwes"),
            "probe": lambda: probe_from(positions, response if rate_mhz else None, rate_mhz),
            "measured": response is not None and bool(response.any()),
            "sampling_rate_mhz": rate_mhz,
            "speed_of_sound": speed or None,
            "wavelengths_nm": optional(file, "wavelengths"),
            "times_s": _times(file),
            "positions_mm": _per_frame(file, "Z-POS"),
            "pulse_energy": recorded_energy(energy),
            "water_transmission": bath_transmission(
                optional(file, "water-absorption-coefficients"),
                None if water is None else _stated("pathlength", water),
            ),
        }


def _stated(name: str, *owners: Any) -> float | None:
    values = (number(np.asarray(owner.attrs[name])) for owner in owners if name in owner.attrs)
    return next((value for value in values if value is not None), None)


def _per_frame(file: h5py.File, name: str) -> np.ndarray | None:
    values = optional(file, name)
    if values is None or not values.ndim or not np.isfinite(values).all():
        return None
    return values.reshape(len(values), -1)[:, 0]


def _times(file: h5py.File) -> np.ndarray | None:
    """Counted from the year 1, in seconds or, as some releases keep them, the scanner's ticks."""
    if (times := _per_frame(file, "timestamp")) is None:
        return None
    return (times - times[0]) / (TICKS_PER_SECOND if times[0] > 1e15 else 1)


def read_images(path: Path) -> dict[str, xr.DataArray]:
    """Reconstructions and unmixed maps as ``group method number``, and regions as ``rois``."""
    images: dict[str, xr.DataArray] = {}
    with h5py.File(path) as file:
        measured = provenance_attrs(Provenance(acquisition=Acquisition(measured=True)))
        for group, attrs in _RESULTS.items():
            for name, dataset in _numbered(file, group):
                if (image := _image(path, file, dataset)) is not None:
                    parts = _parts(file, dataset, image.assign_attrs(attrs | measured), group)
                    images |= {f"{part} {name}": values for part, values in parts.items()}
        if regions := _numbered(file, "rois"):
            images["rois"] = _labels(file, regions, next(iter(images.values()), None))
        return {name: _with_frames(file, image) for name, image in images.items()}


def _numbered(file: h5py.File, group: str) -> list[tuple[str, h5py.Dataset]]:
    kinds = file.get(group, {}).items()
    return [(f"{kind} {n}", item) for kind, items in kinds for n, item in items.items()]


def _image(path: Path, file: h5py.File, dataset: h5py.Dataset) -> xr.DataArray | None:
    """``(frame, second axis, z, y, x)``, of which the plane is the two longer axes."""
    if dataset.ndim != 5 or 1 not in dataset.shape[2:]:
        warn(f"{path}: {dataset.name} is no stack of planes, and was left out.")
        return None
    flat = dataset.shape.index(1, 2)
    require_size((*dataset.shape[:flat], *dataset.shape[flat + 1 :]))
    values = loaded(stored(dataset), (2, 3, 4)).squeeze(flat)
    image = xr.DataArray(values, dims=("frame", "wavelength", "y", "x"))
    axes = []
    for axis, count in zip(np.delete(list("ZYX"), flat - 2), values.shape[2:], strict=True):
        width = _stated(f"RECONSTRUCTION_FIELD_OF_VIEW_{axis}", dataset)
        if not (width := width or _stated("RECON_FOV", dataset)):
            return image
        # The width runs between the outer pixels' centres. Unmixing averages blocks of pixels,
        # and keeps the attributes of the reconstruction.
        made = int(_stated(f"RECONSTRUCTION_N{axis}", dataset) or count)
        block = max(made // count, 1)
        centres = np.linspace(-500 * width, 500 * width, made if block > 1 else count)
        axes.append(centres[: block * count])
        image = image.isel({"yx"[len(axes) - 1]: np.arange(count).repeat(block)})
    return image.assign_coords(plane_coords(*axes))


def _parts(
    file: h5py.File, dataset: h5py.Dataset, image: xr.DataArray, group: str
) -> dict[str, xr.DataArray]:
    """The second axis is wavelength in a reconstruction; elsewhere each entry is its own map."""
    count = image.sizes["wavelength"]
    if group == "recons":
        for colours in (dataset.attrs.get("wavelengths"), optional(file, "wavelengths")):
            if colours is not None and np.shape(colours) == (count,):
                axis = ("wavelength", np.asarray(colours, float), {"units": "nm"})
                return {group: image.assign_coords(wavelength=axis)}
        return {group: image}
    names = np.array(dataset.attrs.get("SPECTRA", []), bytes).astype(str).ravel().tolist()
    if group != "unmixed" or len(names) != count:
        names = [group] if count == 1 else [f"{group}{n}" for n in range(count)]
    return {name: image.isel(wavelength=n) for n, name in enumerate(names)}


def _labels(
    file: h5py.File, regions: list[tuple[str, h5py.Dataset]], like: xr.DataArray | None
) -> xr.DataArray:
    """Each polygon, in metres, marks the frames at its position, or else of its repetition."""
    from matplotlib.path import Path as Polygon

    corners = [1000 * np.array(stored(dataset), float).reshape(-1, 2) for _, dataset in regions]
    if like is not None and "x" in like.coords:
        y, x = like["y"].values, like["x"].values
    else:
        reach = int(min(np.abs(np.vstack(corners)).max(), 100) / _REGION_PIXEL_MM) + 1
        y = x = np.arange(-reach, reach + 1) * _REGION_PIXEL_MM
    heights, repeats = _per_frame(file, "Z-POS"), _per_frame(file, "REPETITION")
    moving = heights is not None and bool(heights.any())
    places = heights if moving else repeats
    frames = len(places) if places is not None else 1 if like is None else like.sizes["frame"]
    require_memory(2 * frames * len(y) * len(x), "The stack of regions", "split the file")
    pixels = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    insides = [Polygon(c).contains_points(pixels).reshape(len(y), len(x)) for c in corners]
    kinds = [name.rpartition(" ")[0].strip("_") for name, _ in regions]
    numbers = {kind: n for n, kind in enumerate(dict.fromkeys(kinds), 1)}
    labels = np.zeros((frames, len(y), len(x)), np.uint16)
    # The largest first, so that an organ shows within the body's outline.
    for n in np.argsort([-inside.sum() for inside in insides]):
        place = _stated("z" if moving else "repetition", regions[n][1])
        there = np.ones(frames) if places is None or place is None else np.isclose(places, place)
        for frame in np.flatnonzero(there):
            labels[frame, insides[n]] = numbers[kinds[n]]
    tissues = {n: Tissue(name=kind) for kind, n in numbers.items()}
    attrs = {"quantity": "labels", "units": ""} | tissue_attrs(tissues)
    return xr.DataArray(labels, plane_coords(y, x), ("frame", "y", "x"), attrs=attrs)


def _with_frames(file: h5py.File, image: xr.DataArray) -> xr.DataArray:
    known = {"time": (_times(file), "s"), "position": (_per_frame(file, "Z-POS"), "mm")}
    return image.assign_coords(
        {
            name: ("frame", values, {"units": unit})
            for name, (values, unit) in known.items()
            if values is not None and len(values) == image.sizes["frame"]
        }
    )
