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


def doubt_field(mask: np.ndarray) -> Doubt | None:
    """Whether a roundish sample that is lit all round runs off the edge of the image."""
    cut_off = 0.0
    for plane in (mask, mask.T):
        width = _span(plane.max(axis=0))
        for edge in (plane[0], plane[-1]):
            # The segment that a chord this long cuts from a circle. A deep cut's face is dark and
            # may be missing from the mask, so the chord runs from its first pixel to its last.
            angle = np.arcsin(_span(edge) / width)
            cut_off += (angle - np.sin(angle) * np.cos(angle)) / np.pi
    if cut_off < _CUT_OFF_NOTED:
        return None
    cause = "The sample's mask runs off the edge of the image"
    return Doubt(cause, _WHOLE_FIELD, withholds=bool(cut_off > _CUT_OFF_WITHHELD))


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
