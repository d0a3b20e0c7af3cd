"""A region's volume from its area in each slice, and what is in doubt about it."""

from typing import Any

import numpy as np

from ..data.volumes import slice_edges

COLUMNS = ("volume_mm3", "volume_uncertainty_mm3")
_TAPERED_SHARE = 0.3
"""Of a region's largest area. The last slice through a ball has less, if a dozen cut it."""
_WIDE_GAP = 3.0
"""Slices that lie so many usual steps apart belong to separate runs, or some are missing."""
_NOT_FILLED = (
    "It breaks off at empty slices, so it has no volume; fill between its slices, or give each "
    "of its parts a label."
)
_IN_PARTS = "It has empty slices between its parts; fill them if it is one piece."
_ONE_SLICE = "It is drawn on only one slice."
_NO_THICKNESS = "A single slice has no thickness, and so no volume."
_AT_THE_END = "It reaches the first or last slice of the image or the labels, so it may be larger."
_AT_THE_SIDE = "It reaches the side of the image, so it may be larger."
_AT_A_GAP = "It reaches a wide gap between the scan's slices, in which its size is a guess."
_LACKING = "This repeat lacks a slice in or beside it, so it has no volume."


def thicknesses(z_mm: np.ndarray) -> np.ndarray:
    """How much each slice counts toward a region's mean: the thickness of its slab, in mm."""
    return abs(np.diff(slice_edges(z_mm))) if len(z_mm) > 1 else np.ones(1)


def extent_columns(
    areas_mm2: np.ndarray,
    z_mm: np.ndarray,
    is_lacking: np.ndarray | bool = False,
    is_labelled: np.ndarray | bool = True,
    is_at_side: bool = False,
) -> dict[str, Any]:
    """`COLUMNS` and `note`, from a region's area in every slice.

    Each slice stands for its slab. Between two slices the area may change anywhere, which is the
    uncertainty; how well the outlines were drawn is not known. `is_lacking` marks slices that
    were not taken, and `is_labelled` those that the labels reach.
    """
    drawn = np.flatnonzero(areas_mm2)
    is_near = np.isin(np.arange(len(z_mm)), [drawn - 1, drawn, drawn + 1])
    if len(z_mm) == 1:
        return {"note": _NO_THICKNESS}
    if np.any(is_near & is_lacking):
        return {"note": _LACKING}
    if _is_unfilled(areas_mm2, drawn):
        return {"note": _NOT_FILLED}
    gaps_mm = np.pad(abs(np.diff(z_mm)), 1, "edge")
    changes_mm2 = np.diff(np.pad(areas_mm2, 1))
    notes = {
        _ONE_SLICE: len(drawn) == 1,
        _IN_PARTS: np.any(np.diff(drawn) > 1),
        _AT_THE_END: areas_mm2[[0, -1]].any() or np.any(is_near & np.logical_not(is_labelled)),
        _AT_THE_SIDE: is_at_side,
        _AT_A_GAP: np.any(gaps_mm[np.r_[drawn, drawn + 1]] > _WIDE_GAP * np.median(gaps_mm)),
    }
    return {
        "volume_mm3": float(areas_mm2 @ thicknesses(z_mm)),
        # A place that is uniform over a gap has a variance of a twelfth of the gap's square.
        "volume_uncertainty_mm3": float(np.sqrt(np.sum((changes_mm2 * gaps_mm) ** 2) / 12)),
        "note": " ".join(note for note, holds in notes.items() if holds),
    }


def _is_unfilled(areas_mm2: np.ndarray, drawn: np.ndarray) -> bool:
    """Whether the region breaks off at a gap. Parts that lie apart taper toward it."""
    before = np.flatnonzero(np.diff(drawn) > 1)
    at_gaps_mm2 = areas_mm2[np.r_[drawn[before], drawn[before + 1]]]
    return bool(np.any(at_gaps_mm2 >= _TAPERED_SHARE * areas_mm2.max()))
