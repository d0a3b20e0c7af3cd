"""Volumes: images with an axis z in mm, and how the slices of a scan become one.

A 3-D array gives a volume at once. A ring that steps along its axis gives frames, each with a
`position`. `stack_slices` lays those along z, and keeps all that `unstack_slices` needs to undo it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from ..errors import InputError, in_range
from ..runtime.limits import require_memory
from .images import DIMS
from .origin import default_z
from .positions import frames_by_position, require_along_z

Images = TypeVar("Images", xr.DataArray, xr.Dataset)

SOURCE_FRAME, SOURCE_POSITION = "source_frame", "source_position"
"""Coordinates of stacked slices: the number of the frame that each was, and the stage's reading."""
NO_FRAME = -1
"""The `SOURCE_FRAME` of a repeat that a position lacks."""
_RENAMED = {"frame": SOURCE_FRAME, "position": SOURCE_POSITION}
_EVEN_SHARE = 0.05
"""Slices that lie within this share of a step from their even places are evenly spaced."""
_FEWER = "keep fewer frames, or reconstruct with lazy=True"


def is_volume(image: object) -> bool:
    """Whether an image or a result has the axis z."""
    return "z" in getattr(image, "dims", ())


def is_stack_of_slices(image: Any) -> bool:
    """Whether a volume came from `stack_slices`, and not from a 3-D array or another program."""
    return is_volume(image) and SOURCE_FRAME in image.coords


def slice_positions(volume: xr.DataArray | xr.Dataset, name: str = "The volume") -> np.ndarray:
    """The z of each slice in mm, which rises or falls throughout."""
    if "z" not in volume.coords:
        raise InputError(f"{name} does not state where its slices lie; give it a coordinate z.")
    z_mm = volume["z"].values.astype(float)
    steps = np.diff(z_mm)
    if not (np.isfinite(z_mm).all() and (np.all(steps > 0) or np.all(steps < 0))):
        raise InputError(f"{name} has its slices out of order along z; sort them by z.")
    return z_mm


def slice_edges(z_mm: np.ndarray) -> np.ndarray:
    """The borders of the slabs that the slices stand for: halfway from each to the next.

    The first and the last reach as far outward as inward. A single slice has no thickness.
    """
    z_mm = np.asarray(z_mm, float)
    if len(z_mm) == 1:
        return np.repeat(z_mm, 2)
    padded = np.pad(z_mm, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def nearest_slices(z_mm: np.ndarray, wanted_mm: np.ndarray) -> np.ndarray:
    """The index of the slice that lies nearest to each wanted z."""
    order = np.argsort(z_mm)
    return order[np.searchsorted(slice_edges(z_mm[order])[1:-1], wanted_mm)]


def even_steps(z_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An even axis from the first slice to the last, and the slice that each of its steps shows.

    Uneven slices take their smallest step, so that each is shown at least once.
    """
    z_mm = np.asarray(z_mm, float)
    even = np.linspace(z_mm[0], z_mm[-1], len(z_mm))
    if len(z_mm) < 3 or abs(z_mm - even).max() <= _EVEN_SHARE * abs(even[1] - even[0]):
        return even, np.arange(len(z_mm))
    steps = np.ptp(z_mm) / abs(np.diff(z_mm)).min()
    for count in (round(steps), int(steps) + 1):  # the first suits a stage that skipped some steps
        even = np.linspace(z_mm[0], z_mm[-1], count + 1)
        shown = nearest_slices(z_mm, even)
        if len(np.unique(shown)) == len(z_mm):
            break
    return even, shown


def without_even_steps(values: np.ndarray, z_mm: np.ndarray) -> np.ndarray:
    """Undo `evenly_spaced` on the values of a volume whose slices lie at these z."""
    _, shown = even_steps(z_mm)
    if len(shown) == len(z_mm):
        return values
    return values[..., np.unique(shown, return_index=True)[1], :, :]


def evenly_spaced(volume: Images) -> Images:
    """A volume on `even_steps`, for viewers and formats that know only one step."""
    even, shown = even_steps(slice_positions(volume))
    if len(shown) > volume.sizes["z"]:
        if not volume.chunks:
            size = volume.nbytes * len(shown) / volume.sizes["z"]
            require_memory(size, "Spacing the slices evenly", "leave out those that lie closest")
        volume = volume.isel(z=shown)
    return volume.assign_coords(z=("z", even, volume["z"].attrs))


def stack_slices(images: Images, step_mm: float | None = None) -> Images:
    """Lay the frames of a scan at several positions along z, as a volume.

    Parameters
    ----------
    images
        An image, labels or a whole result, whose frames state their `position`. A lazy stack
        stays lazy, and a volume is returned as it is.
    step_mm
        The distance from each frame to the next, for a stack that states no positions.

    Returns
    -------
    DataArray or Dataset
        ``([frame,] [wavelength,] z, y, x)``, with the true positions as `z`, evenly spaced or not.
        Repeats at one position are frames, in the order in which they were taken. A repeat that a
        position lacks is NaN, or 0 in labels and masks. `source_frame` gives each slice's frame.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> frames = qpat.as_image(np.zeros((6, 4, 4)), spacing_mm=0.1)
    >>> frames = frames.assign_coords(position=("frame", [10, 10, 10.5, 10.5, 12, 12]))
    >>> volume = qpat.stack_slices(frames)
    >>> volume.dims, volume.z.values.tolist()
    (('frame', 'z', 'y', 'x'), [10.0, 10.5, 12.0])
    """
    _require_images(images)
    if is_volume(images) and step_mm is None:
        return images
    images = _with_positions(images, step_mm)
    frames = _stacked_frames(images) if step_mm is None else np.arange(images.sizes["frame"])[None]
    if not images.chunks:
        size = images.nbytes * frames.size / images.sizes["frame"]
        require_memory(size, "Stacking the slices", _FEWER)
    has_repeats = len(frames) > 1
    frames = frames if has_repeats else frames[0]
    dims: tuple[str, ...] = ("frame", "z") if has_repeats else ("z",)

    def stacked(variable: xr.Variable, blank: float) -> xr.Variable:
        if "frame" not in variable.dims:
            return variable
        variable = variable.transpose("frame", ...)
        values = variable.data[frames.ravel()].reshape(*frames.shape, *variable.shape[1:])
        if (is_lacking := frames == NO_FRAME).any():
            if np.isnan(blank):
                values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
            is_lacking = is_lacking.reshape(*frames.shape, *[1] * (variable.ndim - 1))
            values = np.where(is_lacking, values.dtype.type(blank), values)
        return _in_order(xr.Variable((*dims, *variable.dims[1:]), values, variable.attrs))

    coords = {
        _RENAMED.get(str(name), name): stacked(
            coord.to_base_variable(), NO_FRAME if name == "frame" else np.nan
        )
        for name, coord in images.coords.variables.items()
    }
    read_mm = coords[SOURCE_POSITION].values.reshape(-1, frames.shape[-1])
    coords["z"] = xr.Variable(
        "z", np.nanmean(read_mm, 0), images["position"].attrs | {"units": "mm"}
    )
    if has_repeats:
        coords["frame"] = xr.Variable("frame", np.arange(len(frames)))
    return _rebuilt(images, lambda one: stacked(one, _blank(one)), coords)


def _stacked_frames(images: xr.DataArray | xr.Dataset) -> np.ndarray:
    """``(repeat, z)``: the index of the frame that goes to each place, or `NO_FRAME`."""
    groups = frames_by_position(images)
    frames = np.full((max(map(len, groups)), len(groups)), NO_FRAME)
    for place, group in enumerate(groups):
        frames[: len(group), place] = group
    return frames


def unstack_slices(volume: Images) -> Images:
    """Make each slice of a volume a frame, with its z as its `position`.

    Parameters
    ----------
    volume
        An image, labels or a whole result. One with no z is returned as it is.

    Returns
    -------
    DataArray or Dataset
        ``(frame, [wavelength,] y, x)``. What `stack_slices` made gets its frames back, in their
        order. `tissue_table` of this has a row for each slice.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> volume = qpat.stack_slices(qpat.as_image(np.zeros((3, 4, 4)), 0.1), step_mm=0.5)
    >>> qpat.unstack_slices(volume).position.values.tolist()
    [0.25, 0.75, 1.25]
    """
    _require_images(volume)
    if not is_volume(volume):
        return volume
    repeats, slices = source_order(volume)
    sizes = {"frame": volume.sizes.get("frame", 1), "z": volume.sizes["z"]}
    if not volume.chunks:
        require_memory(volume.nbytes, "Taking the volume apart", _FEWER)

    def unstacked(variable: xr.Variable) -> xr.Variable:
        if not sizes.keys() & set(variable.dims):
            return variable
        others: dict[Any, int] = {d: n for d, n in variable.sizes.items() if d not in sizes}
        values = variable.set_dims(sizes | others).data
        if variable.chunks:  # dask takes a list of indices along only one axis
            values = values.reshape(-1, *others.values())[repeats * sizes["z"] + slices]
        else:
            values = values[repeats, slices]
        return xr.Variable(("frame", *others), values, variable.attrs)

    coords = {
        name: unstacked(coord.to_base_variable())
        for name, coord in volume.coords.variables.items()
        if name != "frame"
    }
    z = coords.pop("z", None)
    coords["frame"] = coords.pop(SOURCE_FRAME, xr.Variable("frame", np.arange(len(slices))))
    if (position := coords.pop(SOURCE_POSITION, z)) is not None:
        coords["position"] = position
    return _rebuilt(volume, unstacked, coords)


def source_order(volume: xr.DataArray | xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The frame and the slice of each plane that was taken, in the order in which they were."""
    shape = volume.sizes.get("frame", 1), volume.sizes["z"]
    order = np.arange(shape[0] * shape[1])
    if is_stack_of_slices(volume):
        numbers = volume[SOURCE_FRAME].transpose(..., "z").values
        numbers, order = np.unique(np.broadcast_to(numbers, shape), return_index=True)
        order = order[numbers != NO_FRAME]
    return np.divmod(order, shape[1])


def _require_images(images: object) -> None:
    if not isinstance(images, xr.DataArray | xr.Dataset):
        raise InputError("This is not an image; wrap an array with qpat.as_image first.")


def _with_positions(images: Images, step_mm: float | None) -> Images:
    """The stack with a position and a whole number of its own for each frame."""
    if step_mm is not None and (is_volume(images) or "position" in images.coords):
        raise InputError("The slices state their own positions; leave step_mm out.")
    if "frame" not in images.dims:
        images = images.expand_dims("frame")
    count = images.sizes["frame"]
    if step_mm is not None:
        step_mm = in_range("step_mm", step_mm, 1e-5, 100, "mm")
        z = default_z(count, step_mm)
        images = images.assign_coords(position=("frame", z.values, z.attrs))
    if "position" not in images.coords or not np.isfinite(images["position"].values).all():
        raise InputError(
            "The frames do not all state their positions, so they make no volume; if they are "
            "slices, give the step between them as step_mm."
        )
    require_along_z(images["position"])
    numbers = images["frame"].values
    if numbers.dtype.kind not in "iu" or numbers.min() < 0 or len(np.unique(numbers)) < count:
        numbers = np.arange(count)
    position = images["position"].variable.set_dims({"frame": count})
    return images.assign_coords(frame=numbers.astype(int), position=position)


def _blank(variable: xr.Variable) -> float:
    is_drawing = variable.dtype == bool or variable.attrs.get("quantity") in ("labels", "mask")
    return 0 if is_drawing else np.nan


def _in_order(variable: xr.Variable) -> xr.Variable:
    return variable.transpose(*DIMS, ..., missing_dims="ignore")


def _rebuilt(
    images: Images, change: Callable[[xr.Variable], xr.Variable], coords: dict[Any, xr.Variable]
) -> Images:
    """An image, or all those of a result, after a change to their axes."""
    if isinstance(images, xr.DataArray):
        return xr.DataArray(change(images.variable), coords, name=images.name)
    variables = {name: change(one.variable) for name, one in images.data_vars.items()}
    return xr.Dataset(variables, coords, images.attrs)
