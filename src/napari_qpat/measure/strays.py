"""Naming the labels that miss the sample or the image, which their rows would not show."""

from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from ..data.images import has_spacing, pixel_size
from ..data.overlays import in_coordinates_of
from ..data.wording import some
from ..errors import collecting_warnings, warn

_MOST_NAMED = 8
_MOST_CUT = 0.05
"""Of a label's pixels. Fewer may lie beyond the image only because the two grids differ."""


def note_cut_labels(labels: Any, image: xr.DataArray) -> None:
    """Name the labels that reach beyond the image, as when they were drawn on a larger field."""
    if not (isinstance(labels, xr.DataArray) and has_spacing(labels) and has_spacing(image)):
        return
    with collecting_warnings():  # laying them on the image has given them all
        labels = in_coordinates_of(labels.transpose(..., "y", "x"), image, "labels")
    beyond_y, beyond_x = (
        abs(labels[axis].values - image[axis].values.mean()) > image.sizes[axis] * step / 2
        for axis, step in zip("yx", pixel_size(image), strict=True)
    )
    if not (is_beyond := beyond_y[:, None] | beyond_x).any():
        return
    values = labels.fillna(0).values
    cut = [
        int(label)
        for label, count in zip(*np.unique(values[..., is_beyond], return_counts=True), strict=True)
        if label and count > _MOST_CUT * np.sum(values == label)
    ]
    if cut:
        warn(
            f"The label {some(cut)} reaches beyond the image, and only its part within is "
            "measured; reconstruct a field that holds it."
        )


class StrayLabels:
    """Counts, plane by plane, the labels that lie wholly outside a result's mask."""

    def __init__(self) -> None:
        self._drawn: Counter[int] = Counter()
        self._outside: Counter[int] = Counter()

    def add(self, regions: list[tuple[int, np.ndarray]], sample_mask: np.ndarray) -> None:
        """One plane's labels with their pixels, and its flat mask. A blank plane tells nothing."""
        if not sample_mask.any():
            return
        for label, pixels in regions:
            self._drawn[label] += 1
            if not sample_mask[pixels].any():
                self._outside[label] += 1

    def note(self) -> None:
        """Tell the user of them, if there are any."""
        names = []
        for label, planes in sorted(self._outside.items())[:_MOST_NAMED]:
            drawn = self._drawn[label]
            names.append(f"{label}" if planes == drawn else f"{label} ({planes} of {drawn} images)")
        if unnamed := len(self._outside) - len(names):
            names.append(f"and {unnamed} more")
        if names:
            warn(
                f"Outside the sample's mask, and so without values: label {', '.join(names)}. "
                "Check that the labels were drawn on this image, and that the mask holds the "
                "whole sample."
            )
