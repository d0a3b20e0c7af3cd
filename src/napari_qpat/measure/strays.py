"""Naming the labels that miss the sample, whose rows would be blank without a reason."""

from collections import Counter

import numpy as np

from ..errors import warn

_MOST_NAMED = 8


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
