"""The image of a batch's result that shows its sample, and a thumbnail of that with its labels."""

import io
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, ImageColor

from ..data.images import has_spacing, pixel_size
from ..data.overlays import align_to, match_stack
from ..data.tissues import attached_tissues, tissue_colour
from ..data.ultrasound import is_ultrasound
from ..data.volumes import is_volume
from ..errors import collecting_warnings
from ..io.images.files import read_images
from ..measure.frames import greatest_along

THUMBNAIL_PIXELS = 128
_GREY_PERCENTILES = (1, 99.8)


def anatomy(result: Path | xr.Dataset) -> xr.DataArray:
    """The image of a result that shows the sample best: the reconstruction, if it has one."""
    images = read_images(result) if isinstance(result, Path) else result
    if "amplitude" in images:
        return images["amplitude"]
    return next(one for one in images.data_vars.values() if not is_ultrasound(one))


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
