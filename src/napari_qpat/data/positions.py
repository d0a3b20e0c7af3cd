"""Which frames show the same slice of the sample."""

import numpy as np
import xarray as xr

from ..errors import InputError

SAME_POSITION_MM = 0.02
"""A stage that stands still reads differently by up to this much."""
NOT_Z = "only_tells_poses_apart"
"""An attribute of positions that are no distance across the slices."""
NO_SLICES = (
    "The frames are at poses that do not step straight across the imaging plane, which is along z, "
    "so they are not the slices of a volume; measure each frame, or give poses_as array for one "
    "image from all poses."
)


def are_along_z(positions: object) -> bool:
    """Whether a coordinate of positions may become a volume's z."""
    return NOT_Z not in getattr(positions, "attrs", {})


def require_along_z(positions: object) -> None:
    """Refuse to make a volume of poses that turn, or that move within the imaging plane."""
    if not are_along_z(positions):
        raise InputError(NO_SLICES)


def has_frames_along_z(image: xr.DataArray | xr.Dataset) -> bool:
    """Whether the frames lie at several positions along z."""
    return len(frames_by_position(image)) > 1 and are_along_z(image["position"])


def number_positions(positions_mm: np.ndarray) -> np.ndarray:
    """A number for each position, which is the same for those that are one place."""
    numbers, number, first = np.empty(len(positions_mm), int), -1, np.nan
    for index in np.argsort(positions_mm, kind="stable"):
        if not positions_mm[index] - first <= SAME_POSITION_MM:
            number, first = number + 1, positions_mm[index]
        numbers[index] = number
    return numbers


def position_numbers(image: xr.DataArray | xr.Dataset) -> np.ndarray | None:
    """The place of each frame, if the image states their positions."""
    stated = "position" in image.coords and image["position"].dims == ("frame",)
    return number_positions(image["position"].values) if stated else None


def frames_at(image: xr.DataArray | xr.Dataset, frame: int) -> np.ndarray:
    """The indices of the frames at the place of this one; all, if no positions are stated."""
    if (places := position_numbers(image)) is None:
        return np.arange(image.sizes.get("frame", 1))
    return np.flatnonzero(places == places[frame])


def frames_by_position(image: xr.DataArray | xr.Dataset) -> list[np.ndarray]:
    """`frames_at` for each place, once."""
    if (places := position_numbers(image)) is None:
        return [frames_at(image, 0)]
    order = np.argsort(places, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(places[order])) + 1)
