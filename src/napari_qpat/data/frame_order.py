"""Which frame of an overlay belongs to each frame of an image."""

import numpy as np
import xarray as xr

from ..errors import InputError
from .origin import has_default_positions
from .positions import SAME_POSITION_MM

_SAME_TIME_S = 1e-3
"""Files round their times, and no laser here fires a frame in less."""


def stated(image: xr.DataArray, coordinate: str) -> np.ndarray | None:
    """The values of a coordinate, if the image has it."""
    return np.ravel(image[coordinate].values) if coordinate in image.coords else None


def comparable_positions(
    overlay: xr.DataArray, image: xr.DataArray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The positions of both, unless one has none, or only a program's default for them."""
    drawn_at, taken_at = stated(overlay, "position"), stated(image, "position")
    if drawn_at is None or taken_at is None:
        return None
    if has_default_positions(overlay) != has_default_positions(image):
        return None
    return drawn_at, taken_at


def require_same_count(overlay: xr.DataArray, image: xr.DataArray, name: str, dim: str) -> None:
    """Refuse planes that can go only by their order, if they are not as many as the image's."""
    if overlay.sizes[dim] != image.sizes.get(dim, 1):
        raise InputError(
            f"{name} has {overlay.sizes[dim]} {dim}s and the image {image.sizes.get(dim, 1)}, and "
            f"nothing says which belong together; give one {dim}, or one for each of the image's."
        )


def frame_indices(overlay: xr.DataArray, image: xr.DataArray, name: str) -> np.ndarray:
    """The overlay's frame for each of the image's. Position counts most, then time, then number."""
    positions = comparable_positions(overlay, image)
    if positions and (unique := _by_unique_position(overlay, *positions)) is not None:
        return unique
    indices = _by_time(overlay, image, name, _by_number(overlay, image, name))
    if positions is None:
        return indices
    drawn_at = np.broadcast_to(positions[0], overlay.sizes["frame"])[indices]
    taken_at = np.broadcast_to(positions[1], len(indices))
    if np.all(abs(drawn_at - taken_at) <= SAME_POSITION_MM):
        return indices
    order = _matching_order(drawn_at, taken_at, SAME_POSITION_MM)
    if order is None:
        raise InputError(
            f"The frames of {name} are at other positions than those of the image; give one "
            "that was drawn on this scan."
        )
    return indices[order]


def _by_unique_position(
    overlay: xr.DataArray, drawn_at: np.ndarray, taken_at: np.ndarray
) -> np.ndarray | None:
    """For an overlay with one frame at each of the image's positions, and no two at any."""
    order = np.argsort(drawn_at)
    rising = drawn_at[order]
    if overlay["position"].dims != ("frame",) or np.any(np.diff(rising) <= 2 * SAME_POSITION_MM):
        return None
    nearest = np.searchsorted(rising, taken_at - SAME_POSITION_MM).clip(max=len(rising) - 1)
    is_found = np.all(abs(rising[nearest] - taken_at) <= SAME_POSITION_MM)
    return order[nearest] if is_found else None


def _by_number(overlay: xr.DataArray, image: xr.DataArray, name: str) -> np.ndarray:
    own, wanted = stated(overlay, "frame"), stated(image, "frame")
    if own is None or wanted is None:
        require_same_count(overlay, image, name, "frame")
        return np.arange(overlay.sizes["frame"])
    index = {number: place for place, number in enumerate(own.tolist())}
    if lacking := [number for number in wanted.tolist() if number not in index]:
        raise InputError(
            f"{name} has nothing for frame {lacking[0]} of the image; give one frame for all, "
            "or one that was drawn on these frames."
        )
    return np.array([index[number] for number in wanted.tolist()])


def _by_time(
    overlay: xr.DataArray, image: xr.DataArray, name: str, indices: np.ndarray
) -> np.ndarray:
    """Files count time from their own first frame, so only its order and its steps can tell."""
    if not all("time" in one.coords and one["time"].dims == ("frame",) for one in (overlay, image)):
        return indices
    own, wanted = overlay["time"].values[indices], image["time"].values
    if np.array_equal(np.argsort(own, kind="stable"), np.argsort(wanted, kind="stable")):
        return indices
    order = _matching_order(own - own.min(), wanted - wanted.min(), _SAME_TIME_S)
    if order is None:
        raise InputError(
            f"The frames of {name} are at other times than those of the image, and in another "
            "order; give one that was drawn on this scan."
        )
    return indices[order]


def _matching_order(own: np.ndarray, wanted: np.ndarray, tolerance: float) -> np.ndarray | None:
    """The indices that make `own` into `wanted`, if it holds the same values."""
    order = np.empty(len(wanted), int)
    order[np.argsort(wanted, kind="stable")] = np.argsort(own, kind="stable")
    return order if np.all(abs(own[order] - wanted) <= tolerance) else None
