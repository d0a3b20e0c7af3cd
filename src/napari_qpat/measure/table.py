"""The tissue table: a row of statistics for each label in each image or volume."""

import math
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.images import SAME_WAVELENGTH_NM, pixel_size, plane_indices
from ..data.overlays import align_to
from ..data.slice_order import reached_slices
from ..data.tissues import Tissue, Tissues, attached_tissues, tissue_name
from ..data.units import optional_factor
from ..data.volumes import NO_FRAME, SOURCE_FRAME, is_volume, slice_positions
from ..errors import InputError, warn
from ..runtime.limits import require_memory, within_memory
from ..runtime.progress import track
from .extents import COLUMNS, extent_columns, thicknesses
from .review import with_review
from .scores import mre, ncc, psnr_db, sssim
from .strays import StrayLabels, note_cut_labels
from .truths import has_no_scale, place_truth

_CORRELATED_MM2 = 1.0
"""About the area over which a pixel's own error stays the same."""
_COORDS = {
    "frame": "frame",
    "time": "time_s",
    "position": "position_mm",
    "wavelength": "wavelength_nm",
}
PLACE_COLUMNS = tuple(dict.fromkeys([*_COORDS.values(), "wavelength"]))
"""The columns that say which plane a row is of."""
_SSIM_WINDOW = 7
"""Pixels along a side of scikit-image's window, which a region has to hold."""
_BYTES_PER_ROW = 1500
"""Of a table while it is gathered, as a record for each row."""
_BYTES_PER_VOXEL = 24
"""Of one frame and wavelength of a volume, while it is measured."""
_FEWER_ROWS = "measure fewer labels or frames at a time"
RESULT_VARIABLES = (
    *("estimate", "uncertainty", "shared_uncertainty", "spectral_uncertainty"),
    *("reliable", "mask", "pinned"),
)
"""The variables of a result that decide its numbers, and so have to be kept together."""
_OXYGEN_VARIABLES = {"estimate": "so2", "uncertainty": "so2_uncertainty", "mask": "mask"}
"""Those of a map of sO₂ from the signals. All the pixels of a vessel share their whole error."""
LEAST_OXYGEN_SHARE = 0.15
"""A region with an sO₂ in fewer of its pixels has only its neighbours' edges, and gets no mean."""
LEAST_NET_SHARE = 0.5
"""A region's signed values cancel if their mean is less than this share of their mean size."""

Measured = xr.DataArray | xr.Dataset
"""An image, or a model's whole result."""


@within_memory("The table", _FEWER_ROWS)
def tissue_table(
    image: Measured,
    labels: ArrayLike | None,
    truth: ArrayLike | None = None,
    tissues: Tissues | None = None,
    quick: bool = False,
) -> pd.DataFrame:
    """Measure each non-zero label in each frame and wavelength.

    Parameters
    ----------
    image
        An image, a model's whole result, or that of `oxygenation_map`. Pixels that are NaN or not
        `reliable` are left out. A region with an sO₂ in at most 15% of its pixels gets no mean.
        In a volume each region is measured whole, and each slice counts by its thickness.
    labels
        Whole numbers, with 0 for no region: an array of the image's shape, or of one plane's.
        An image on another grid is looked up by its coordinates. With None, the result's `mask`
        or the whole image is label 1.
    truth
        The true values, laid on the image as `labels` is, and by wavelength. Another unit is
        converted. Only the pixels that it covers are scored.
    tissues
        A `Tissue` for each label; by default those that `labels` carries. Where no `truth` is
        given, µa is scored against their reference values.
    quick
        Leave `sssim` blank, which takes a search, and give no note of labels that lie outside
        the result's `mask`.

    Returns
    -------
    DataFrame
        `label`, `area_mm2`, `mean`, `median`, `std` (the spread over the pixels),
        `reliable_share` and `unit`; with tissues, `name`. A model's result adds
        `mean_uncertainty`, one standard deviation of the mean. A truth adds `truth`, `mre` and
        `psnr_db`, which are blank for a region with `pinned` pixels, whose µa was given. For
        structure it adds `ncc` and `sssim` instead, over unreliable pixels too. Labels from
        `follow_labels` add `match` and `review`. A volume has
        `volume_mm3`, `volume_uncertainty_mm3` and a `note` on them, in place of `area_mm2`.

    References
    ----------
    MRE and PSNR: Wang, Tao and Zhao, Photoacoustics, 2024, doi:10.1016/j.pacs.2024.100609.
    NCC and sSSIM: Godefroy, Arnal and Bossy, Photoacoustics, 2021, doi:10.1016/j.pacs.2020.100218.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> mua = qpat.as_image([[0.01, 0.03], [0.2, 0.2]], 0.5, "absorption")
    >>> table = qpat.tissue_table(mua, [[1, 1], [2, 2]])
    >>> table[["label", "area_mm2", "mean", "std", "unit"]]
       label  area_mm2  mean   std  unit
    0      1       0.5  0.02  0.01  1/mm
    1      2       0.5  0.20  0.00  1/mm
    """
    variables = result_variables(image)
    is_oxygen = isinstance(image, xr.Dataset) and main_variable(image) == "so2"
    least_share = LEAST_OXYGEN_SHARE if is_oxygen else 0
    image, sample_mask = variables["estimate"], variables.pop("mask", None)
    pixel_area = float(np.prod(pixel_size(image)))
    slabs = _Slabs(image, labels, pixel_area) if is_volume(image) else None
    if labels is None:
        labels = everywhere(image) if sample_mask is None else sample_mask != 0
        tissues = {1: Tissue(name="all")}
    elif tissues is None:
        tissues = attached_tissues(labels)
    regions = align_to(labels, image, "labels")
    scores = _score_columns(image, truth, tissues)
    # Lazy stacks stay lazy here, and are read a plane at a time.
    stacks = {name: variable.data for name, variable in variables.items()}
    if truth is not None:
        stacks["truth"] = place_truth(truth, image)
    reference_factor = _reference_factor(image) if scores and truth is None else 1.0
    require_room_for_rows(regions)
    wholes = whole_indices(image)

    rows, strays = [], StrayLabels()
    for plane in track("Measuring", wholes):
        flat = {name: np.asarray(stack[plane]).ravel() for name, stack in stacks.items()}
        usable = np.isfinite(flat["estimate"]) & (flat.pop("reliable", 1) != 0)
        pinned = flat.pop("pinned", None)
        place = plane_columns(image, plane)
        drawn = list(split_regions(regions[plane]))
        if sample_mask is not None and not quick:
            strays.add(drawn, np.asarray(sample_mask.data[plane]).ravel() != 0)
        for label, pixels in drawn:
            used = pixels[usable[pixels]]
            row = {"label": label, "name": tissue_name(label, tissues), **place}
            weights, in_plane = None, len(used)
            if slabs:
                row |= slabs.extent(pixels, plane)
                weights = slabs.weights(used)
                row["reliable_share"] = slabs.size(used) / slabs.size(pixels)
                in_plane = slabs.mean_slice(used)
            else:
                row["area_mm2"] = pixel_area * len(pixels)
                row["reliable_share"] = len(used) / len(pixels)
            if row["reliable_share"] > least_share:
                inside = {name: values[used].astype(float) for name, values in flat.items()}
                row |= _statistics(inside, weights, independent_pixels(in_plane, pixel_area))
                if "mre" in scores:
                    reference = reference_factor * _reference_mua(tissues.get(label), place)
                    true = inside.get("truth", reference)
                    is_pinned = pinned is not None and pinned[pixels].any()
                    row |= _error_scores(inside["estimate"], true, weights, is_pinned)
            if "ncc" in scores:
                row |= _similarity_scores(
                    flat, pixels, None if quick or slabs else image.shape[-2:]
                )
            rows.append(row)
    strays.note()
    if not quick:
        note_cut_labels(labels, image)
    if not rows and not quick:
        warn("The labels mark no pixel of the image, so the table has no rows.")

    columns = ["label", "name"] if tissues else ["label"]
    columns += [*plane_columns(image, wholes[0]), *(COLUMNS if slabs else ["area_mm2"]), "mean"]
    if "uncertainty" in variables:
        columns.append("mean_uncertainty")
    columns += [*scores, "median", "std", "reliable_share"]
    table = pd.DataFrame(rows, columns=columns).assign(unit=image.attrs.get("units", ""))
    table = with_review(table, labels, image)
    return table.assign(note=[row["note"] for row in rows]) if slabs else table


def whole_indices(image: xr.DataArray) -> list[tuple[int, ...]]:
    """The index of each image, or each volume, of a stack."""
    return list(np.ndindex(image.shape[:-3])) if is_volume(image) else plane_indices(image)


def everywhere(image: xr.DataArray) -> np.ndarray:
    """Labels that make a whole image, or a whole volume, one region."""
    return np.broadcast_to(True, image.shape[-3 if is_volume(image) else -2 :])


class _Slabs:
    """The slices of a volume, in which a region is given by its voxels' rising flat indices."""

    def __init__(self, volume: xr.DataArray, labels: Any, pixel_area: float) -> None:
        voxels = math.prod(volume.shape[-3:])
        require_memory(_BYTES_PER_VOXEL * voxels, "Measuring a volume", "crop it to the regions")
        self._volume, self._pixel_area = volume, pixel_area
        self._z_mm, self._in_slice = slice_positions(volume), math.prod(volume.shape[-2:])
        self._thicknesses = thicknesses(self._z_mm)
        self._is_labelled = reached_slices(labels, volume, "labels")
        is_side = np.full(volume.shape[-2:], labels is not None)
        is_side[1:-1, 1:-1] = False
        self._is_side = is_side.ravel()

    def _counts(self, voxels: np.ndarray) -> np.ndarray:
        """How many lie in each slice."""
        return np.diff(np.searchsorted(voxels, self._in_slice * np.arange(len(self._z_mm) + 1)))

    def size(self, voxels: np.ndarray) -> float:
        """The sum of their `weights`."""
        return self._counts(voxels) @ self._thicknesses

    def weights(self, voxels: np.ndarray) -> np.ndarray:
        """How much each voxel counts."""
        return np.repeat(self._thicknesses, self._counts(voxels))

    def mean_slice(self, voxels: np.ndarray) -> int:
        """How many a slice has. The next shows much the same, so errors average only within one."""
        slices = int(np.count_nonzero(self._counts(voxels)))
        return len(voxels) // (slices or 1)

    def extent(self, voxels: np.ndarray, index: tuple[int, ...]) -> dict[str, Any]:
        """The columns of a region's size, in the frame and wavelength of this index."""
        counts = self._counts(voxels)
        is_lacking: Any = False
        if SOURCE_FRAME in self._volume.coords:
            is_lacking = self._volume[index][SOURCE_FRAME].values == NO_FRAME
        areas_mm2, is_at_side = self._pixel_area * counts, self._is_side[voxels % self._in_slice]
        return extent_columns(
            areas_mm2, self._z_mm, is_lacking, self._is_labelled, is_at_side.any()
        )


def main_variable(names: Container[Any]) -> str | None:
    """Which of some images the others qualify, if together they are one result."""
    if "estimate" in names:
        return "estimate"
    return "so2" if all(name in names for name in _OXYGEN_VARIABLES.values()) else None


def result_variables(image: Measured) -> dict[str, xr.DataArray]:
    """An image as `estimate`, with whatever a result adds to it."""
    if isinstance(image, xr.DataArray):
        return {"estimate": image}
    if not isinstance(image, xr.Dataset):
        raise InputError("This is not an image; wrap an array with qpat.as_image first.")
    if len(image.data_vars) == 1:
        return {"estimate": next(iter(image.data_vars.values()))}
    if main_variable(image) == "so2":
        return {role: _like(image[name], image["so2"]) for role, name in _OXYGEN_VARIABLES.items()}
    if "estimate" not in image:
        raise InputError(f"There are several images ({', '.join(map(str, image))}); choose one.")
    estimate = image["estimate"]
    return {name: _like(image[name], estimate) for name in RESULT_VARIABLES if name in image}


def _like(variable: xr.DataArray, estimate: xr.DataArray) -> xr.DataArray:
    """A variable with the estimate's axes. They share their coordinates; a lazy one stays so."""
    if variable.dims == estimate.dims:
        return variable
    if extra := set(variable.dims) - set(estimate.dims):
        raise InputError(
            f"The result's {variable.name} has the axis {extra.pop()} and its estimate has not; "
            "choose the same planes of all its variables."
        )
    return variable.broadcast_like(estimate).transpose(*estimate.dims)


def require_room_for_rows(regions: np.ndarray) -> None:
    """Refuse a table that cannot fit, judged by the number of labels in the first plane."""
    first = regions[(0,) * (regions.ndim - 2)].ravel()
    # Every label ends a run of like pixels, and there are far fewer runs than pixels.
    labels = np.unique(first[np.append(first[1:] != first[:-1], True)])
    rows = math.prod(regions.shape[:-2]) * np.count_nonzero(labels)
    require_memory(_BYTES_PER_ROW * rows, f"A table of {rows:,} rows", _FEWER_ROWS)


def plane_columns(image: xr.DataArray, plane: tuple[int, ...]) -> dict[str, Any]:
    """Which frame and wavelength a plane is, by its coordinates where it has them."""
    index = dict(zip(image.dims, plane, strict=False))
    place = {}
    for name, column in _COORDS.items():
        if name in image.coords and set(image[name].dims) <= set(index):
            coord = image.coords[name].variable
            place[column] = coord.values[tuple(index[dim] for dim in coord.dims)]
        elif name in index:
            place[name] = index[name]
        elif name == "position" and "z" in image.coords and set(image["z"].dims) <= set(index):
            place[column] = image["z"].values[tuple(index[dim] for dim in image["z"].dims)]
    return place


def split_regions(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each non-zero label with the flat indices of its pixels, which rise."""
    pixels = np.flatnonzero(labels != 0)
    values = labels.ravel()[pixels]
    if values.dtype.kind == "f" and not np.all(np.isfinite(values) & (values == values.round())):
        raise InputError(
            "The labels are not all whole numbers; give an image with one number for each tissue."
        )
    if not len(pixels):
        return
    if values.min() == values.max():
        yield int(values[0]), pixels
        return
    order = np.argsort(values, kind="stable")
    starts = np.flatnonzero(np.diff(values[order])) + 1
    for region in np.split(order, starts):
        yield int(values[region[0]]), pixels[region]


def independent_pixels(count: int, pixel_area: float) -> float:
    """How many independent errors a region of `count` pixels averages over."""
    return min(max(count * pixel_area / _CORRELATED_MM2, 1), count)


def _score_columns(image: xr.DataArray, truth: Any, tissues: Tissues) -> list[str]:
    errors = ["truth", "mre", "psnr_db"]
    if truth is None:
        is_mua = image.attrs.get("quantity", "absorption") == "absorption"
        return errors if is_mua and any(one.reference for one in tissues.values()) else []
    return ["ncc", "sssim"] if has_no_scale(image, truth) else errors


def _reference_factor(image: xr.DataArray) -> float:
    """From 1/mm to the image's unit; NaN, which leaves the scores blank, if that is not of µa."""
    return optional_factor("1/mm", image.attrs.get("units") or "1/mm") or np.nan


def _reference_mua(tissue: Tissue | None, place: dict[str, Any]) -> np.ndarray:
    """A tissue's known µa at this plane's wavelength, or NaN."""
    if tissue and tissue.reference:
        wanted = tissue.reference_nm
        if not wanted or abs(place.get("wavelength_nm", wanted) - wanted) <= SAME_WAVELENGTH_NM:
            return np.array(tissue.reference)
    return np.array(np.nan)


def _statistics(
    region: dict[str, np.ndarray], weights: np.ndarray | None, independent: float
) -> dict[str, float]:
    values = region["estimate"]
    if weights is None or np.allclose([weights.min(), weights.max()], weights[0]):
        row = {"mean": values.mean(), "median": np.median(values), "std": values.std()}
    else:
        mean = np.average(values, weights=weights)
        median = float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
        std = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        row = {"mean": mean, "median": median, "std": std}
    if "uncertainty" in region:
        # What the pixels share, such as the light and the scale, does not average away.
        total = region["uncertainty"]
        shared = region.get("shared_uncertainty", total)
        own = np.average(np.maximum(total**2 - shared**2, 0), weights=weights) / independent
        row["mean_uncertainty"] = np.sqrt(np.average(shared, weights=weights) ** 2 + own)
    return row


def _error_scores(
    values: np.ndarray, truth: np.ndarray, weights: np.ndarray | None, is_pinned: bool
) -> dict[str, float]:
    known = np.broadcast_to(np.isfinite(truth), values.shape)
    if not known.any():
        return {}
    if not known.all():
        values, truth = values[known], truth[known]
    scores = {} if is_pinned else {"mre": mre(values, truth), "psnr_db": psnr_db(values, truth)}
    weights = weights[known] if weights is not None and truth.ndim else None
    return {"truth": np.average(truth, weights=weights)} | scores


def _similarity_scores(
    flat: dict[str, np.ndarray], pixels: np.ndarray, shape: tuple[int, ...] | None
) -> dict[str, float]:
    """NCC over a region and, given its plane's shape, sSSIM over the box round it alone."""
    pair = np.stack([flat["estimate"][pixels], flat["truth"][pixels]])
    finite = np.isfinite(pair).all(0)
    if not finite.any():
        return {}
    row = {"ncc": ncc(*pair[:, finite])}
    if shape is None:
        return row
    y, x = np.unravel_index(pixels[finite], shape)
    y, x = y - y.min(), x - x.min()
    if min(y.max(), x.max()) + 1 >= _SSIM_WINDOW:
        boxes = np.zeros((2, y.max() + 1, x.max() + 1))
        boxes[:, y, x] = pair[:, finite]
        row["sssim"] = sssim(*boxes)
    return row
