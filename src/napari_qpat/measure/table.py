"""The tissue table: a row of statistics for each label in each image."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.images import laid_on, pixel_size, planes
from ..core.progress import track
from .scores import mre, psnr_db

_CORRELATED_MM2 = 1.0
"""About the area over which a pixel's own error stays the same."""
_COORDS = {
    "frame": "frame",
    "time": "time_s",
    "position": "position_mm",
    "wavelength": "wavelength_nm",
}


def tissue_table(
    image: xr.DataArray | xr.Dataset, labels: ArrayLike, truth: ArrayLike | None = None
) -> pd.DataFrame:
    """Measure each non-zero label in each frame and wavelength.

    Parameters
    ----------
    image
        An image, or a model's whole result. Pixels that are NaN or not `reliable` are left out.
    labels, truth
        Arrays of the image's shape, or of one plane's. Images on another grid are looked up by
        their coordinates.

    Returns
    -------
    DataFrame
        `label`, `area_mm2`, `mean`, `median`, `std` (the spread over the pixels),
        `reliable_share` and `unit`. A model's result adds `mean_uncertainty`, one standard
        deviation of the mean. A truth adds `truth`, `mre` and `psnr_db`.
    """
    parts = _parts(image)
    image = parts["estimate"]
    area = float(np.prod(pixel_size(image)))
    regions = laid_on(labels, image, "labels")
    if truth is not None:
        ours, theirs = (getattr(one, "attrs", {}).get("units") for one in (image, truth))
        if ours and theirs and ours != theirs:
            raise InputError(
                f"The image is in {ours}, its truth in {theirs}; compare like with like."
            )
        truth = laid_on(truth, image, "truth")
    rows = []
    for plane in track("Measuring", planes(image)):
        flat = {name: np.asarray(part.data[plane]).ravel() for name, part in parts.items()}
        if truth is not None:
            flat["truth"] = truth[plane].ravel()
        usable, place = (
            np.isfinite(flat["estimate"]) & flat.pop("reliable", True),
            _place(image, plane),
        )
        for label, pixels in _regions(regions[plane]):
            used = pixels[usable[pixels]]
            row = {"label": label, **place, "area_mm2": area * len(pixels)}
            row["reliable_share"] = len(used) / len(pixels)
            if len(used):
                row |= _statistics(
                    {name: part[used].astype(float) for name, part in flat.items()}, area
                )
            rows.append(row)
    columns = ["label", *_place(image, planes(image)[0]), "area_mm2", "mean"]
    columns += ["mean_uncertainty"] * ("uncertainty" in parts) + ["median", "std", "reliable_share"]
    columns += ["truth", "mre", "psnr_db"] * (truth is not None)
    return pd.DataFrame(rows, columns=columns).assign(unit=image.attrs.get("units", ""))


def _parts(image: xr.DataArray | xr.Dataset) -> dict[str, xr.DataArray]:
    if not isinstance(image, xr.Dataset):
        return {"estimate": image}
    if len(image.data_vars) == 1:
        return {"estimate": next(iter(image.data_vars.values()))}
    if "estimate" not in image:
        raise InputError(f"There are several images ({', '.join(map(str, image))}); choose one.")
    names = ("estimate", "uncertainty", "shared_uncertainty", "reliable")
    return {name: image[name] for name in names if name in image}


def _place(image: xr.DataArray, plane: tuple[int, ...]) -> dict[str, Any]:
    """Which frame and wavelength a plane is, by its coordinates where it has them."""
    index = dict(zip(image.dims, plane, strict=False))
    place = {}
    for name, column in _COORDS.items():
        if name in image.coords and set(image[name].dims) <= set(index):
            coord = image.coords[name].variable
            place[column] = coord.values[tuple(index[dim] for dim in coord.dims)]
        elif name in index:
            place[name] = index[name]
    return place


def _regions(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each non-zero label with the flat indices of its pixels."""
    pixels = np.flatnonzero(labels)
    values = labels.ravel()[pixels]
    if values.dtype.kind == "f" and not np.all(np.isfinite(values) & (values == values.round())):
        raise InputError("labels has values that are not whole numbers; give a label image.")
    order = np.argsort(values, kind="stable")
    starts = np.flatnonzero(np.diff(values[order])) + 1
    for part in np.split(order, starts) if len(order) else ():
        yield int(values[part[0]]), pixels[part]


def _statistics(parts: dict[str, np.ndarray], pixel_area: float) -> dict[str, float]:
    values = parts["estimate"]
    row = {"mean": values.mean(), "median": np.median(values), "std": values.std()}
    if "uncertainty" in parts:
        # What the pixels share, such as the light and the scale, does not average away.
        total = parts["uncertainty"]
        shared = parts.get("shared_uncertainty", total)
        patches = max(len(values) * pixel_area / _CORRELATED_MM2, 1)
        own = np.mean(np.maximum(total**2 - shared**2, 0)) / min(patches, len(values))
        row["mean_uncertainty"] = np.sqrt(shared.mean() ** 2 + own)
    if "truth" in parts:
        truth = parts["truth"]
        row |= {"truth": truth.mean(), "mre": mre(values, truth), "psnr_db": psnr_db(values, truth)}
    return row
