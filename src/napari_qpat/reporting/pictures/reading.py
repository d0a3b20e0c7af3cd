"""An image of a file, ready to be shown."""

from dataclasses import replace
from typing import Any

import xarray as xr

from ...data.history import read_provenance
from ...io.images.choosing import split_variable
from ...io.images.files import read_images
from ..display import reliable_only
from ..subjects import read_subject
from .tiles import Shown


def read_shown(
    given: str,
    title: str,
    labels: str | None,
    tissues: str | None,
    spacing_mm: float | None,
    stack: Any,
) -> Shown:
    """``FILE`` or ``FILE:VARIABLE``. A result's other maps are withheld where its estimate is."""
    subject = read_subject(given, labels, None, tissues, spacing_mm, stack)
    path, variable = split_variable(given)
    image = subject.measured
    if isinstance(image, xr.DataArray) and read_provenance(image).estimation:
        images = read_images(path, spacing_mm, stack)
        if "reliable" in images and set(images["reliable"].dims) <= set(image.dims):
            image = reliable_only({"image": image, "reliable": images["reliable"]}, "image")
    return Shown(
        replace(subject, name=title or f"{subject.name} {variable}".strip(), measured=image)
    )
