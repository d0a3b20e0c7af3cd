"""Whether a mask holds the whole sample and little else.

Light is taken to enter at the mask's outline, so an outline in the wrong place biases µa
everywhere. The limits come from simulated bodies; the manual's page on absorption has the errors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_CUT_OFF_NOTED, _CUT_OFF_WITHHELD = 0.005, 0.03
"""Shares of the sample's area that lie beyond the image's edge."""
_LEFT_OUT_NOTED, _LEFT_OUT_WITHHELD = 0.08, 0.2
"""Shares of the sample's area that a mask leaves out."""
_WATER_NOTED, _WATER_WITHHELD = 0.12, 0.5
"""Shares of a mask that lie in the water."""
_OPEN_NOTED, _OPEN_WITHHELD = 0.1, 0.25
"""Shares of an outline across which the sample goes on."""
_ALIKE = 0.5
"""Two places hold the same kind of thing if one has over this share of the other's signal."""
_ABOVE_WATER = 5
"""Times the signal in the water: less than this may be haze, or a holder. Empirical."""
_BLUR_MM, _LEAST_BLUR_PIXELS = 0.5, 2
"""The two sides of an outline are compared this far from it, beyond the blur of a good image."""
_CELLS, _RIM_CELLS = 80, 5
"""Along the image's longer side, and across the rim whose signal stands for the surface's."""
_WATER_QUANTILES = (0.05, 0.25)
"""Of the signal outside a mask. Both are low, since some of that may be the sample's."""
_LEAST_CONTRAST = 3
"""Times their difference: a fainter rim cannot be told from streaks in the water. Empirical."""
_SURFACE_STEP = 0.4
"""The share of the rim's contrast against the water that shows a surface. Empirical."""
_WHOLE_FIELD = "reconstruct a field that holds the whole sample, with water round it"
_WHOLE_MASK = "give a mask that follows the sample's surface"


@dataclass(frozen=True)
class Doubt:
    """Something wrong with the outline of one plane."""

    cause: str
    remedy: str
    withholds: bool
    """Whether it is bad enough to leave no pixel reliable."""

    def __str__(self) -> str:
        effect = "no µa there is reliable" if self.withholds else "µa may be biased throughout"
        return f"{self.cause}, so {effect}; {self.remedy}."


def doubt_field(values: np.ndarray, mask: np.ndarray) -> Doubt | None:
    """Whether a roundish sample that is lit all round runs off the edge of the image.

    The network has learned that samples lie in water, so its mask may stop short of the edge.
    The image itself is asked too.
    """
    cut_off = _share_cut_off(mask)
    if values[~mask].any():
        cut_off = max(cut_off, _share_cut_off(_grown_to_edges(values, mask)))
    if cut_off < _CUT_OFF_NOTED:
        return None
    cause = "The sample runs off the edge of the image"
    return Doubt(cause, _WHOLE_FIELD, withholds=cut_off > _CUT_OFF_WITHHELD)


def _share_cut_off(sample: np.ndarray) -> float:
    """The segments that the image's edges would cut from a circle, given their chords."""
    cut_off = 0.0
    for plane in (sample, sample.T):
        width = max(_span(plane.max(axis=0)), 1)
        for edge in (plane[0], plane[-1]):
            # A deep cut's face is dark, so the chord runs from its first pixel to its last.
            from_centre = np.sqrt(width**2 - _span(edge) ** 2) / 2
            # The image ends half a pixel beyond the centres of these pixels.
            angle = np.arccos(min((from_centre + 0.5) / (width / 2), 1))
            cut_off += float(angle - np.sin(angle) * np.cos(angle)) / np.pi
    return cut_off


def _grown_to_edges(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """On coarse cells, a mask with the bright parts that join it, as far as a surface is seen.

    Haze may be as bright as the sample, but only a surface crosses the image's edge with a step.
    """
    cells, inside = _coarse(values), _coarse(mask) > 0.5
    if inside.all() or not inside.any():
        return inside
    rim = inside & ~ndimage.binary_erosion(inside, iterations=_RIM_CELLS)
    darkest, water = np.quantile(cells[~inside], _WATER_QUANTILES)
    contrast = np.median(cells[rim]) - water
    if contrast <= _LEAST_CONTRAST * (water - darkest):
        return inside
    step = _SURFACE_STEP * contrast
    grown = ndimage.binary_propagation(inside, mask=inside | (cells > water + step))
    for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        steps = ndimage.morphological_gradient(cells[edge], size=_RIM_CELLS)
        if not np.any(grown[edge] & (steps > step)):
            grown[edge] = inside[edge]
    return grown


def _coarse(plane: np.ndarray) -> np.ndarray:
    """The means over cells that reach the edges of the plane exactly, and have less noise."""
    factor = max(max(plane.shape) / _CELLS, 1)
    for _ in range(2):
        starts = np.arange(0, max(len(plane) - factor / 2, 1), factor).astype(int)
        pixels = np.diff(starts, append=len(plane))
        plane = (np.add.reduceat(plane, starts, dtype=np.float32) / pixels[:, None]).T
    return plane


def _span(line: np.ndarray) -> int:
    """The pixels from the first that is set to the last."""
    return int(np.ptp(np.flatnonzero(line))) + 1 if line.any() else 0


def doubt_against_found(values: np.ndarray, mask: np.ndarray, found: np.ndarray) -> Doubt | None:
    """Whether a given mask differs from the outline that a network found.

    A mask is often given because that outline is wrong, so values are withheld only where the
    image's own `values` bear the network out.
    """
    left_out, added, water = found & ~mask, mask & ~found, ~(found | mask)
    left_out_share, added_share = left_out.sum() / found.sum(), added.sum() / mask.sum()
    water_signal = abs(values[water]).mean() if water.any() else 0.0
    if added_share > _WATER_WITHHELD:
        if _ALIKE * abs(values[added]).mean() <= water_signal:
            return Doubt("The mask lies mostly in the water", _WHOLE_MASK, withholds=True)
    elif left_out_share > _LEFT_OUT_WITHHELD:
        least_of_tissue = max(_ALIKE * np.median(values[mask]), _ABOVE_WATER * water_signal)
        if np.median(values[left_out]) > least_of_tissue:
            return Doubt("The mask cuts through the sample", _WHOLE_MASK, withholds=True)
    remedy = "check that the mask follows the sample's surface"
    if left_out_share > _LEFT_OUT_NOTED:
        return Doubt("The mask leaves out part of what looks like the sample", remedy, False)
    if added_share > _WATER_NOTED:
        return Doubt("The mask takes in what looks like water", remedy, False)
    return None


def doubt_surface(values: np.ndarray, mask: np.ndarray, spacing_mm: float) -> Doubt | None:
    """Whether the signal of an ideal or very good image fails to end at the mask's outline."""
    if not values[~mask].any():
        return None
    outline = mask & ~ndimage.binary_erosion(mask)
    reach = max(round(_BLUR_MM / spacing_mm), _LEAST_BLUR_PIXELS)
    core = ndimage.minimum_filter(mask, reach + 1)
    beyond = ~ndimage.maximum_filter(mask, 2 * reach + 1)
    inside, outside = (_mean_nearby(values, side, 2 * reach)[outline] for side in (core, beyond))
    open_share = np.mean(outside > _ALIKE * inside)
    if open_share < _OPEN_NOTED:
        return None
    cause = "The signal goes on beyond the outline of the mask, or of the map of µs′"
    return Doubt(cause, _WHOLE_MASK, withholds=bool(open_share > _OPEN_WITHHELD))


def _mean_nearby(values: np.ndarray, among: np.ndarray, reach: int) -> np.ndarray:
    """The mean of some pixels within `reach` of each; NaN where there are none."""
    width = 2 * reach + 1
    total = ndimage.uniform_filter(values * among, width)
    share = ndimage.uniform_filter(among.astype(float), width)
    return np.divide(total, share, out=np.full(values.shape, np.nan), where=share > 0.5 / width**2)
