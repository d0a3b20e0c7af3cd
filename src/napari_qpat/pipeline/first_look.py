"""What a batch sees in a finished result: the frames to doubt, and a thumbnail with its labels."""

import io
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image, ImageColor

from ..data.history import read_provenance
from ..data.images import has_spacing, pixel_size
from ..data.overlays import align_to, match_stack
from ..data.positions import frames_by_position
from ..data.stacks import read_plane
from ..data.tissues import attached_tissues, tissue_colour
from ..data.ultrasound import is_ultrasound
from ..data.volumes import is_volume
from ..errors import collecting_warnings
from ..io.images.files import read_images
from ..measure.frames import greatest_along, with_flags, with_spoiled
from ..measure.misfires import misfires

THUMBNAIL_PIXELS = 128
_GREY_PERCENTILES = (1, 99.8)
_RECONSTRUCTED = ("pressure", "envelope")
_LEFT_BEHIND = "The animal moves from under this label during the scan; add the step follow."


def anatomy(result: Path | xr.Dataset) -> xr.DataArray:
    """The image of a result that shows the sample best: the reconstruction, if it has one."""
    images = read_images(result) if isinstance(result, Path) else result
    if "amplitude" in images:
        return images["amplitude"]
    return next(one for one in images.data_vars.values() if not is_ultrasound(one))


def with_frames_flagged(
    table: pd.DataFrame, image: xr.DataArray, labels: xr.DataArray | None
) -> pd.DataFrame:
    """A result's table with what is wrong in its frames, if they show one sample over time.

    That is the column `spoiled`, and for a reconstruction any misfires and lasting movement.
    """
    if image.sizes.get("frame", 1) < 2 or read_provenance(image).unrelated_frames:
        return table
    if "frame" not in table or "spoiled" in table:
        return table
    table = with_spoiled(table, image)
    if is_volume(image) or image.attrs.get("quantity") not in _RECONSTRUCTED:
        return table
    image = image.assign_coords(frame=image["frame"].variable)
    if (misfired := _misfired(image)).any():
        table = with_flags(table, misfired)
    return table if labels is None else _with_movement_noted(table, image, labels)


def _misfired(image: xr.DataArray) -> xr.DataArray:
    """Which planes had a far weaker or stronger laser shot than those before and after them."""
    misfired = np.zeros(image.shape[:-2], bool)
    for frames, wavelength in product(frames_by_position(image), np.ndindex(image.shape[1:-2])):
        planes = (np.nan_to_num(read_plane(image, (one, *wavelength))) for one in frames)
        misfired[frames, *wavelength] = misfires(np.array([plane.std() for plane in planes]))
    return image.isel(y=0, x=0, drop=True).copy(data=misfired).rename("misfired")


def _with_movement_noted(
    table: pd.DataFrame, image: xr.DataArray, labels: xr.DataArray
) -> pd.DataFrame:
    """Nothing says in which pose the labels were drawn, so no frame can be left out for it."""
    from ..registration.following import regions_left_behind

    numbers, is_left = image["frame"].values, pd.Series(False, table.index)
    spoiled = np.isin(numbers, table.loc[table["spoiled"].isin([True]), "frame"])
    with collecting_warnings():  # measuring has given them all
        for label, frames in regions_left_behind(labels, image, spoiled):
            is_left |= (table["label"] == label) & table["frame"].isin(numbers[frames])
    if not is_left.any():
        return table
    table = table.assign(note=table.get("note", ""))
    for column in table.filter(["note", "response_note"]):
        table.loc[is_left, column] = (table[column] + f" {_LEFT_BEHIND}").str.strip()
    return table


def most_labelled_frame(labels: xr.DataArray | None, image: xr.DataArray) -> int:
    """The index of the frame of an image on which the labels mark most."""
    if labels is None or "frame" not in (labels := match_stack(labels, image, "labels")).dims:
        return 0
    return int(np.argmax([np.count_nonzero(frame) for frame in labels.values]))


def thumbnail(image: xr.DataArray, labels: xr.DataArray | None) -> bytes:
    """A small PNG of one plane in grey, with its tissues' outlines. A volume is projected."""
    from scipy.ndimage import binary_dilation
    from skimage.segmentation import find_boundaries

    with collecting_warnings():  # measuring has given them all
        at = {"frame": most_labelled_frame(labels, image), "wavelength": 0}
        plane = image.isel(at, missing_dims="ignore")
        regions = np.broadcast_to(0, plane.shape)
        if labels is not None:
            drawn = match_stack(labels, image, "labels").isel(at, missing_dims="ignore")
            regions = align_to(drawn, plane, "labels")
    if is_volume(plane):
        plane, regions = greatest_along(plane), regions.max(0)
    values = np.nan_to_num(plane.values.astype(np.float32), posinf=0, neginf=0)
    regions = regions.astype(np.int32)
    extent = np.multiply(values.shape, pixel_size(plane) if has_spacing(plane) else 1)
    height, width = np.ceil(THUMBNAIL_PIXELS * extent / extent.max()).astype(int).tolist()
    values = np.asarray(Image.fromarray(values).resize((width, height), Image.Resampling.BILINEAR))
    regions = np.asarray(Image.fromarray(regions).resize((width, height), Image.Resampling.NEAREST))
    low, high = np.percentile(values, _GREY_PERCENTILES)
    grey = np.clip((values - low) / (high - low or 1), 0, 1)
    picture = np.repeat(np.round(255 * grey).astype(np.uint8)[..., None], 3, axis=-1)
    outlines, tissues = find_boundaries(regions, 2) & (regions != 0), attached_tissues(labels)
    outlines = binary_dilation(outlines) & (regions != 0)  # or it would fade in a list
    for label in np.unique(regions[outlines]).tolist():
        picture[outlines & (regions == label)] = ImageColor.getrgb(tissue_colour(label, tissues))
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "png")
    return file.getvalue()
