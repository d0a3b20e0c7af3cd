"""A region's volume from its area in each slice, and what is in doubt about it."""

from typing import Any

import numpy as np

from ..data.volumes import slice_edges

COLUMNS = ("volume_mm3", "volume_uncertainty_mm3")
_SPECK_SHARE = 0.1
"""Of a region's largest area. A threshold leaves specks like this apart from the rest."""
_NOT_FILLED = "It is drawn on single slices with none between; fill between them for its volume."
_ONE_SLICE = "It is drawn on only one slice."
_NO_THICKNESS = "A single slice has no thickness, and so no volume."
_AT_THE_END = "It reaches the first or last slice, so it may be larger than this volume."
_LACKING = "This repeat lacks a slice in or beside it, so it has no volume."


def thicknesses(z_mm: np.ndarray) -> np.ndarray:
    """How much each slice counts toward a region's mean: the thickness of its slab, in mm."""
    return abs(np.diff(slice_edges(z_mm))) if len(z_mm) > 1 else np.ones(1)


def extent_columns(
    areas_mm2: np.ndarray, z_mm: np.ndarray, is_lacking: np.ndarray | None = None
) -> dict[str, Any]:
    """`COLUMNS` and `note`, from a region's area in every slice.

    Each slice stands for its slab. Between two slices the area may change anywhere, which is the
    uncertainty; how well the outlines were drawn is not known. `is_lacking` marks slices that
    were not taken.
    """
    is_drawn = np.pad(areas_mm2 > 0, 1)
    has_neighbour = is_drawn[:-2] | is_drawn[2:]
    is_drawn = is_drawn[1:-1]
    if len(z_mm) == 1:
        return {"note": _NO_THICKNESS}
    if is_lacking is not None and np.any(is_lacking & (is_drawn | has_neighbour)):
        return {"note": _LACKING}
    if is_drawn.sum() > 1 and _is_unfilled(areas_mm2, is_drawn & ~has_neighbour):
        return {"note": _NOT_FILLED}
    gaps_mm = np.pad(abs(np.diff(z_mm)), 1, "edge")
    changes_mm2 = np.diff(np.pad(areas_mm2, 1))
    notes = [_ONE_SLICE] * int(is_drawn.sum() == 1) + [_AT_THE_END] * int(is_drawn[[0, -1]].any())
    return {
        "volume_mm3": float(areas_mm2 @ thicknesses(z_mm)),
        # A place that is uniform over a gap has a variance of a twelfth of the gap's square.
        "volume_uncertainty_mm3": float(np.sqrt(np.sum((changes_mm2 * gaps_mm) ** 2) / 12)),
        "note": " ".join(notes),
    }


def _is_unfilled(areas_mm2: np.ndarray, is_alone: np.ndarray) -> bool:
    """Whether a slice with no neighbour is a drawing of its own, and not a speck."""
    return bool(np.any(areas_mm2[is_alone] >= _SPECK_SHARE * areas_mm2.max()))
