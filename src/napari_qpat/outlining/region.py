"""`outline_region`, and the encoded planes that make its next click quick."""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from xxhash import xxh3_128_digest

from ..data.images import quantity_attrs
from ..errors import InputError, warn
from ..measure.table import result_variables
from ..runtime.device import choose_device
from ..runtime.progress import track
from .model_files import model_folder
from .pictures import pictures
from .prompts import checked_prompt
from .vote import region_from, vote

if TYPE_CHECKING:
    from .network import Embedding

LEAST_CONFIDENCE = 0.45
"""Below this, outlines of simulated organs had a Dice of about 0.7; above it, of 0.9."""
_INPUT_SIDES = (512, 512, 512, 768)
"""For each picture. Both sizes found simulated organs better than the model's own 1024 does."""
_PLANES_KEPT = 8
"""Each takes about 20 MB."""
_encoded: OrderedDict[Any, list["Embedding"]] = OrderedDict()
_encoding = threading.Lock()


def outline_region(
    image: ArrayLike | xr.Dataset,
    point: ArrayLike | None = None,
    *,
    box: ArrayLike | None = None,
    include: ArrayLike = (),
    exclude: ArrayLike = (),
    model: str | Path | None = None,
    device: str = "auto",
) -> xr.DataArray:
    """Outline the organ or vessel under a point, or in a box, with the Segment Anything Model.

    It needs the extra ``segment``. The first call downloads ``facebook/sam2.1-hiera-tiny``
    (156 MB) from huggingface.co, unless `model` is given. Nothing is sent, and later calls use no
    network. The first call on an image takes seconds, and each further one a tenth of a second.
    The model has never been trained on such images, so look at what it gives.

    Parameters
    ----------
    image
        One ``(y, x)`` plane of any quantity, or a model's result for one. NaN is in no region.
    point
        The ``(row, column)`` of a pixel inside the region.
    box
        ``(top row, left column, bottom row, right column)``, close round the region. Use it for
        a whole animal, since a point prefers an organ.
    include, exclude
        Further points, as ``[(row, column), ...]``, that lie inside and outside the region.
    model
        A folder with the ``config.json`` and ``model.safetensors`` of a SAM 2 model.
    device
        ``"cpu"``, ``"cuda"`` or ``"mps"``. By default the fastest.

    Returns
    -------
    DataArray of bool
        True in the region, with the image's coordinates. Its attribute `confidence` runs from 0
        to 1, and below 0.45 there is an `InputWarning`.

    References
    ----------
    Ravi and others, SAM 2: Segment Anything in Images and Videos, arXiv:2408.00714, 2024.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> rows, columns = np.indices((100, 100))
    >>> organ = np.hypot(rows - 40, columns - 60) < 15
    >>> region = qpat.outline_region(qpat.as_image(1.0 + organ, 0.1), point=(42, 58))
    >>> bool((region != organ).sum() < 0.15 * organ.sum())
    True
    """
    plane = _one_plane(image)
    values = np.asarray(plane, float)
    prompt = checked_prompt(np.isfinite(values), point, box, include, exclude)
    answers = [embedding.masks(prompt) for embedding in encode(values, model, device)]
    logits, scores = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    evidence, confidence = vote(logits, scores, prompt)
    region = region_from(evidence, prompt, values.shape) & np.isfinite(values)
    if confidence < LEAST_CONFIDENCE or not region.any():
        warn("This outline is uncertain; check it, and add a box or points inside and outside.")
    attrs = quantity_attrs("labels", confidence=round(confidence, 2))
    # What is drawn in one frame and wavelength serves the others at its position.
    drawing = plane.drop_vars(["time", "wavelength"], errors="ignore")
    return xr.DataArray(region, drawing.coords, ("y", "x"), "labels", attrs)


def _one_plane(image: ArrayLike | xr.Dataset) -> xr.DataArray:
    if isinstance(image, xr.Dataset):
        image = result_variables(image)["estimate"]
    if not isinstance(image, xr.DataArray):
        image = np.asarray(image)
    if image.dtype.kind not in "biuf":
        raise InputError("This is not an image; give one of real numbers, as from read_images.")
    shape = np.shape(image)
    if len(shape) < 2 or np.prod(shape[:-2]) != 1 or min(shape) < 1:
        raise InputError(
            f"The image has shape {shape}, and regions are found in one plane; choose a frame and "
            "a wavelength first."
        )
    if isinstance(image, xr.DataArray) and image.dims[-2:] == ("y", "x"):
        return image[(0,) * (image.ndim - 2)]
    return xr.DataArray(np.asarray(image).reshape(shape[-2:]), dims=("y", "x"))


def encode(plane: ArrayLike, model: str | Path | None, device: str = "auto") -> list["Embedding"]:
    """The embeddings of a plane. The last few are kept by their values, so none is ever stale."""
    values = np.ascontiguousarray(plane, float)
    known = values[np.isfinite(values)]
    if not known.size or known.min() == known.max():
        raise InputError("The image is blank; choose a frame that shows the sample.")
    folder, device = model_folder(model), choose_device(device)
    from .network import Embedding

    key = (xxh3_128_digest(values.data), values.shape, folder, device)
    with _encoding:
        if key not in _encoded:
            inputs = list(zip(pictures(values), _INPUT_SIDES, strict=True))
            _encoded[key] = [
                Embedding(picture, side, folder, device)
                for picture, side in track("Preparing the image", inputs)
            ]
        _encoded.move_to_end(key)
        if len(_encoded) > _PLANES_KEPT:
            _encoded.popitem(last=False)
        return _encoded[key]
