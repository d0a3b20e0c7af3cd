"""A stack as time courses: when its frames were taken, and their values, read once."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import xarray as xr

from ...data.history import read_provenance
from ...data.positions import frames_by_position
from ...errors import InputError
from ...runtime.progress import track
from ...runtime.threads import slices

IN_MEMORY_BYTES = 2**28
"""A longer course goes to a temporary file, so that a lazy stack is still made only once."""
BLOCK_VALUES = 2**22
"""So many are read, or worked on, at a time."""
_FRAMES_AT_A_TIME = 8


@dataclass(frozen=True)
class Course:
    """The frames at one position, at one wavelength, in the order of their times."""

    frames: np.ndarray
    times: np.ndarray
    wavelength: tuple[int, ...]
    """Its index; empty if the stack has no such axis."""
    position: int
    """Counted in the order of the positions."""


def with_times(image: xr.DataArray, interval_s: float | None) -> xr.DataArray:
    """A stack that states when each frame was taken, unless it is no time course."""
    if image.sizes.get("frame", 1) < 2:
        raise InputError("The image has one frame; choose a stack of frames over time.")
    provenance = read_provenance(image)
    scale = provenance.estimation.scale if provenance.estimation else None
    if provenance.unrelated_frames or scale == "inferred for each image":
        raise InputError(
            "Each frame has a scale of its own, so they are no time course; choose frames of one "
            "sample that were estimated together."
        )
    if len(frames_by_position(image)) == image.sizes["frame"]:
        raise InputError(
            "Each frame is at another position, so they are no time course; choose a scan that "
            "repeats its frames at one position."
        )
    is_stated = "time" in image.coords and image["time"].dims == ("frame",)
    if is_stated and image["time"].dtype.kind not in "iuf":
        raise InputError("The stack's times are no numbers; give them in s.")
    if is_stated and np.ptp(image["time"].values) != 0:
        if interval_s is not None:
            raise InputError("The stack states its own times; leave frame_interval_s out.")
        return image.assign_coords(time=("frame", _in_seconds(image["time"]), {"units": "s"}))
    if interval_s is None:
        raise InputError(
            "The stack does not state when its frames were taken; give the time from one to the "
            "next as frame_interval_s."
        )
    # Frames that were chosen or averaged keep their numbers in the scan.
    return image.assign_coords(time=("frame", interval_s * image["frame"].values, {"units": "s"}))


def _in_seconds(times: xr.DataArray) -> np.ndarray:
    from ...data.units import conversion_factor

    if not np.isfinite(times.values).all():
        raise InputError("Some frames state no time; choose those that do.")
    return conversion_factor(times.attrs.get("units", "s"), "s") * times.values.astype(float)


def find_courses(image: xr.DataArray) -> list[Course]:
    """Those of a stack `with_times`."""
    courses, times = [], image["time"].values
    wavelengths = (image.sizes["wavelength"],) if "wavelength" in image.dims else ()
    for position, frames in enumerate(frames_by_position(image)):
        frames = frames[np.argsort(times[frames], kind="stable")]
        if len(repeated := np.flatnonzero(np.diff(times[frames]) == 0)):
            raise InputError(
                f"Several frames at one position state the time {times[frames[repeated[0]]]:g} s; "
                "correct the times, or average those frames."
            )
        courses += [Course(frames, times[frames], one, position) for one in np.ndindex(wavelengths)]
    return courses


def read_frames(image: xr.DataArray, course: Course, part: slice) -> np.ndarray:
    """Some frames of a course."""
    values = image.data[(slice(None), *course.wavelength)][course.frames[part]]
    return values.compute(scheduler="synchronous") if image.chunks else values


def loaded(image: xr.DataArray) -> np.ndarray:
    """A lazy stack's values, made with progress so that this can be stopped."""
    values = np.empty(image.shape, image.dtype)
    for part in track("Reading frames", slices(len(image), _FRAMES_AT_A_TIME)):
        values[part] = image.data[part].compute(scheduler="synchronous")
    return values


@contextmanager
def stored_values(variables: Mapping[str, xr.DataArray], course: Course) -> Iterator[Any]:
    """A course's values as ``(frame, pixel)``, with NaN for those that are not reliable."""
    image = variables["estimate"]
    shape = len(course.frames), math.prod(image.shape[1 + len(course.wavelength) :])
    with _room_for(shape) as stored:
        for part in track("Reading frames", slices(shape[0], max(BLOCK_VALUES // shape[1], 1))):
            values = np.array(read_frames(image, course, part), np.float32)
            values[np.isinf(values)] = np.nan
            if "reliable" in variables:
                values[read_frames(variables["reliable"], course, part) == 0] = np.nan
            stored[part] = values.reshape(-1, shape[1])
        yield stored


@contextmanager
def _room_for(shape: tuple[int, int]) -> Iterator[Any]:
    if (size := 4 * math.prod(shape)) <= IN_MEMORY_BYTES:
        yield np.empty(shape, np.float32)
        return
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"These frames need {size / 1e9:.1f} GB in {folder} for a while, and that is not "
            "free; use fewer frames or pixels, or set the environment variable TMPDIR."
        )
    with tempfile.TemporaryDirectory() as own, h5py.File(f"{own}/course.h5", "w") as file:
        yield file.create_dataset("values", shape, np.float32)
