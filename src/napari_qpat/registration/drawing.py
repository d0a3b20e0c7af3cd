"""Labels with the image that they were drawn on: moving them, and judging how well they fit."""

import numpy as np
import xarray as xr
from scipy import ndimage

from ..measure.review import DRAWN
from ..measure.table import split_regions
from .motion import Detail, grid_axes, sample, sample_on_grid, transformed

_MARGIN_CELLS = 4
"""A region is judged with this much of its surroundings, since its edges show best."""
_SURROUNDINGS_CELLS, _WINDOW_CELLS = 24, 2.0
"""All detail this near the regions is compared too, in small windows. One round organ is much like
another, but the vessels and organs beside it are those of one animal."""
_SHARE_THAT_MAY_DIFFER = 0.25
_BEST_MATCH = DRAWN - 0.01
_AREA_RATIO = 1.5
"""A region that grows or shrinks by more than this was not found again, but made to fit."""


class Drawing:
    """One plane of labels. `match` is how far they are to be trusted where they were drawn."""

    def __init__(
        self, labels: np.ndarray, plane: xr.DataArray, cell_mm: float, match: float = DRAWN
    ) -> None:
        self.labels, self.detail, self.match = labels, Detail(plane, cell_mm), match
        to_cells = np.linalg.inv(self.detail.to_pixels)
        self._cells_in_pixel = abs(np.linalg.det(to_cells))
        self._regions, is_drawn = [], np.zeros(self.detail.shape, bool)
        for label, pixels in split_regions(labels):
            places = transformed(
                to_cells, np.array(np.unravel_index(pixels, labels.shape))[:, None]
            )
            cells = np.ravel_multi_index(places.round().astype(int), self.detail.shape, "clip")
            region = np.zeros(self.detail.shape, bool)
            region.flat[cells] = True
            nearby = ndimage.binary_dilation(region, iterations=_MARGIN_CELLS)
            self._regions.append((label, len(pixels), np.flatnonzero(nearby)))
            is_drawn |= region
        self._surroundings = ndimage.distance_transform_edt(~is_drawn) <= _SURROUNDINGS_CELLS

    def moved(
        self, places: np.ndarray, target: Detail, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, float]:
        """The labels on the pixels of another plane, and the match of their worst part.

        `places` says where each of the target's cells lies among this drawing's.
        """
        to_cells = np.linalg.inv(target.to_pixels)
        axes = grid_axes(to_cells, shape)
        shifts = sample_on_grid(places - np.indices(target.shape), *axes)
        own = np.stack(np.meshgrid(*axes, indexing="ij")) + shifts
        labels = ndimage.map_coordinates(
            self.labels, transformed(self.detail.to_pixels, own), order=0, mode="grid-constant"
        )
        areas = dict(zip(*np.unique(labels, return_counts=True), strict=True))
        pixel_ratio = abs(np.linalg.det(to_cells)) / self._cells_in_pixel
        expected, found = sample(self.detail.fine, places), target.fine
        source = np.ravel_multi_index(places.round().astype(int), self.detail.shape, "clip")
        around = _local_correlation(expected, found, self._surroundings.flat[source])
        matches = [self.match, _BEST_MATCH, around]
        for label, area, nearby in self._regions:
            here = np.isin(source, nearby, kind="table")
            growth = areas.get(label, 0) * pixel_ratio / area
            is_whole = 1 / _AREA_RATIO < growth < _AREA_RATIO
            matches.append(_correlation(expected[here], found[here]) if is_whole else 0)
        return labels, round(max(min(matches), 0), 2)


def looked_up(places: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A map of places, read at other places. Beyond its edges it shifts as it does at them."""
    shifts = places - np.indices(places.shape[1:])
    return at + np.stack([sample(one, at, "nearest") for one in shifts])


def _local_correlation(expected: np.ndarray, found: np.ndarray, where: np.ndarray) -> float:
    """The correlation that most windows reach, of those in which much detail is expected."""
    power, found_power, shared = (
        ndimage.gaussian_filter(product, _WINDOW_CELLS)
        for product in (expected**2, found**2, expected * found)
    )
    if not (used := where & (power > power.mean())).any():
        return 0.0
    correlations = shared[used] / np.sqrt(power[used] * found_power[used] + 1e-12)
    return float(np.quantile(correlations, _SHARE_THAT_MAY_DIFFER))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of detail, whose mean is 0; and 0 if either has none."""
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))
