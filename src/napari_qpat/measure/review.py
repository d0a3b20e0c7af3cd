"""Labels that followed the animal say how well each frame matched, and tables repeat that."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.overlays import match_stack

MATCH = "match"
"""A coordinate of labels: from 0 to 1, how well the worst part of each frame was found again."""
DRAWN_IN = "drawn_in_frames"
"""An attribute of labels: the numbers of the frames that were in view while they were painted, the
latest first, with spaces between."""
DRAWN = 1.0
"""The match of a frame that a person drew or accepted. Registration always gives less."""
LEAST_MATCH = 0.6
"""Below this a frame needs review. It lies between other animals and noisy frames of one."""
_MOST_LISTED = 8


def needs_review(labels: Any) -> np.ndarray:
    """For each frame of some labels, whether it matched poorly."""
    if MATCH not in getattr(labels, "coords", ()):
        return np.zeros(0, bool)
    return np.ravel(labels[MATCH].values) < LEAST_MATCH


def review_note(labels: xr.DataArray) -> str:
    """Which frames of a stack of labels need review, in words; nothing if none does."""
    if not (poor := np.flatnonzero(needs_review(labels))).size:
        return ""
    if "frame" not in labels[MATCH].dims:
        return "The labels match this image poorly, and need review."
    numbers = labels["frame"].values[poor]
    listed = ", ".join(map(str, numbers[:_MOST_LISTED])) + (
        ", …" if len(poor) > _MOST_LISTED else ""
    )
    return f"{len(poor)} of {labels.sizes['frame']} frames match poorly, and need review: {listed}."


def with_review(table: pd.DataFrame, labels: Any, image: xr.DataArray | None) -> pd.DataFrame:
    """A table with the columns `match` and `review`, if its labels followed the animal.

    A row that covers several frames or slices gets the worst of their matches. With no `image`,
    frames go by their numbers, and one that the labels do not number gets the worst of all.
    """
    if MATCH not in getattr(labels, "coords", ()):
        return table
    image = labels if image is None else image
    match = match_stack(labels, image, "labels")[MATCH]
    if "frame" in match.dims and "frame" in table:
        each = match.min([dim for dim in match.dims if dim != "frame"]).values
        worst = table["frame"].map(pd.Series(each, image["frame"].values).groupby(level=0).min())
    else:
        worst = pd.Series(np.nan, table.index)
    worst = worst.fillna(float(match.min()))
    return table.assign(match=worst, review=worst < LEAST_MATCH)
