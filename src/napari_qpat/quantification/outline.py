"""Whether a mask holds the whole sample and little else.

Light is taken to enter at the mask's outline, so an outline in the wrong place biases µa
everywhere. The limits come from simulated bodies; the manual's page on absorption has the errors.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from .doubt import Doubt
from .surface import surface_share

_CUT_OFF_NOTED, _CUT_OFF_WITHHELD = 0.005, 0.03
"""Shares of the sample's area that lie beyond the image's edge."""
_LEFT_OUT_NOTED, _WATER_NOTED = 0.08, 0.12
"""The share of the found sample that a mask leaves out, and the share of a mask beyond it."""
_MISMATCH_WITHHELD, _MISMATCH_BEYOND_HAZE = 0.2, 0.5
"""Shares of the found sample by which a mask differs. Haze seldom explains more than the second."""
_FOUND_NOTED, _FOUND_WITHHELD = 0.9, 0.85
"""Shares of a found outline that show a surface. A right one shows it nearly all round."""
_GIVEN_SEEN, _GIVEN_NOTED, _GIVEN_UNSEEN = 0.6, 0.5, 0.25
"""Shares of a given outline that show a surface: like a right one, doubtful, and like a cut."""
_UNCORRECTED = 0.02
"""A mask that differs from the found sample by under this share of it is that same outline."""
_ABOVE_WATER = 0.25
"""What has over this share of a mask's contrast against the water is not water. Empirical."""
_OPEN_NOTED, _OPEN_WITHHELD = 0.1, 0.25
"""Shares of an outline across which the sample goes on."""
_ALIKE = 0.5
"""Two places hold the same kind of thing if one has over this share of the other's signal."""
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
_CHECK_MASK = "check that the mask follows the sample's surface"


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


def doubt_found(values: np.ndarray, found: np.ndarray, spacing_mm: float) -> Doubt | None:
    """Whether the image fails to show a surface along the outline that a network found."""
    if not values[~found].any():
        return None
    seen = surface_share(values, found, spacing_mm)
    if seen is None or seen >= _FOUND_NOTED:
        return None
    cause = "The image shows no surface along part of the outline, which may take in haze"
    return Doubt(cause, _WHOLE_MASK, withholds=seen < _FOUND_WITHHELD)


def doubt_against_found(
    values: np.ndarray, mask: np.ndarray, found: np.ndarray, spacing_mm: float
) -> Doubt | None:
    """Whether a given mask differs from the outline that a network found.

    A mask is often given because that outline is wrong. So where the two are apart, the image is
    asked which of them follows a surface.
    """
    left_out, added = found & ~mask, mask & ~found
    left_out_share, added_share = left_out.sum() / found.sum(), added.sum() / mask.sum()
    mismatch = np.sum(mask ^ found) / found.sum()
    if mismatch < _LEFT_OUT_NOTED:
        doubt = doubt_found(values, found, spacing_mm)
        if doubt is None or mismatch < _UNCORRECTED:
            return doubt
        # Whoever has corrected the outline may know where a faint surface lies.
        return replace(doubt, withholds=False)

    given_seen = surface_share(values, mask, spacing_mm, other=found) or 0.0
    found_seen = surface_share(values, found, spacing_mm, other=mask)
    found_is_sound = found_seen is None or found_seen >= _FOUND_WITHHELD

    if given_seen >= _GIVEN_SEEN:
        # An organ has a surface too, but tissue round it, where a holder has water.
        leaves_out_most = found_is_sound and left_out_share > _MISMATCH_BEYOND_HAZE
        is_wrong = leaves_out_most and _leaves_out_tissue(values, mask, found)
    elif found_is_sound or given_seen < _GIVEN_UNSEEN:
        is_wrong = mismatch > _MISMATCH_WITHHELD
    else:
        is_wrong = mismatch > _MISMATCH_BEYOND_HAZE
    if is_wrong:
        fault = "cuts through the sample" if left_out.sum() > added.sum() else "runs through water"
        return Doubt(f"The mask {fault}", _WHOLE_MASK, withholds=True)
    if not found_is_sound:
        cause = "The image shows no surface along much of the mask's outline"
        return Doubt(cause, _CHECK_MASK, False) if given_seen < _GIVEN_NOTED else None
    if left_out_share > _LEFT_OUT_NOTED:
        return Doubt("The mask leaves out part of what looks like the sample", _CHECK_MASK, False)
    if added_share > _WATER_NOTED:
        return Doubt("The mask takes in what looks like water", _CHECK_MASK, False)
    return None


def _leaves_out_tissue(values: np.ndarray, mask: np.ndarray, found: np.ndarray) -> bool:
    water = np.median(values[~(mask | found)])
    left_out, kept = np.median(values[found & ~mask]), np.median(values[mask])
    return bool(left_out - water > _ABOVE_WATER * abs(kept - water))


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
