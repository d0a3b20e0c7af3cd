"""`write_movie`: a stack as MP4 or GIF, in which time runs evenly."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import ArrayLike
from PIL import Image

from ...data.positions import frames_at, frames_by_position
from ...data.stacks import evenly_sampled
from ...data.volumes import is_volume, unstack_slices
from ...errors import InputError, warn
from ...io.writing import atomically, check_output
from ...runtime.limits import require_memory
from ...runtime.progress import track
from ...settings.docstrings import lists_settings
from ...settings.figures import MovieSettings
from ..subjects import Subject
from .encoding import TICKS_PER_S, write_gif, write_mp4
from .sheet import MM_PER_INCH, Sheet
from .tiles import (
    Images,
    Shown,
    Tile,
    as_shown,
    choose_looks,
    frame_index,
    tiles_at,
    wavelength_index,
    with_scales,
)

WRITERS = {".mp4": write_mp4, ".gif": write_gif}
_AXES = {"time": "frame", "position": "frame", "wavelength": "wavelength"}
"""What a movie can go through, with the stack's axis that this runs along."""
_SURVEYED = 24
"""Frames that set the range of colours. Too few would miss a bolus."""
_USUAL_S, _LONGEST_S, _LONGEST_STEP_S = 10.0, 60.0, 0.5
"""A movie's length unless one is asked for, and how long it then dwells on a frame at most."""
_NARROW, _WIDE = (640, 85.0), (1280, 170.0)
"""A movie's width in pixels, and that of the page that it shows in mm."""
_FONT_PT = 8.0
_GIF_BYTES_PER_PIXEL = 3
"""Pillow holds all of a GIF's frames, and copies of them."""


@lists_settings(MovieSettings)
def write_movie(
    stack: Images, path: str | Path, labels: ArrayLike | None = None, **settings: Any
) -> None:
    """Write a stack as a movie, with its time, a scale bar and one range of colours throughout.

    Each frame stays until the next was taken, so frames that are unevenly spaced in time are
    unevenly long. A stack that states no times shows its frames' numbers.

    Parameters
    ----------
    stack
        Frames over time, slices or wavelengths; or several such stacks to show side by side, as
        for `write_figure`.
    path
        It ends in ``.mp4`` or ``.gif``.
    labels
        Regions to outline, as for `tissue_table`.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> frames = qpat.as_image(np.random.default_rng(0).random((3, 20, 20)), 0.5, "saturation")
    >>> qpat.write_movie(frames.assign_coords(time=("frame", [0, 2, 10])), "so2.gif")
    """
    save_movie(as_shown(stack, labels), path, MovieSettings(**settings))


def save_movie(shown: Sequence[Shown], path: str | Path, settings: MovieSettings) -> None:
    """`write_movie`, for images that may have a look and a plane in view."""
    path = check_output(path, tuple(WRITERS))
    shown, axis, indices, moments = plan_movie(shown, settings)
    ticks = _ticks(moments, settings.duration_s)
    if skipped := np.count_nonzero(ticks == 0):
        warn(
            f"{skipped} of {len(ticks)} frames pass too quickly to be shown; a greater duration_s "
            "shows more of them."
        )

    def tiles(index: int) -> list[Tile]:
        found = [
            tiles_at(one, n, {**one.subject.view, axis: index}, settings)
            for n, one in enumerate(shown)
        ]
        return with_scales([tile for own in found for tile in own], settings)

    surveyed = [tiles(index) for index in track("Surveying", evenly_sampled(indices, _SURVEYED))]
    samples = [tile for own in surveyed for tile in own]
    width_px, width_mm = _NARROW if len(surveyed[0]) <= 2 else _WIDE
    looks = choose_looks(samples, settings)
    sheet = Sheet(surveyed[0], looks, samples, width_mm, _FONT_PT, settings.columns, False)
    sheet.figure.set_dpi(((settings.width_px or width_px) + 0.01) * MM_PER_INCH / width_mm)
    canvas = FigureCanvasAgg(sheet.figure)
    if (write := WRITERS[path.suffix.lower()]) is write_gif:
        size = _GIF_BYTES_PER_PIXEL * math.prod(canvas.get_width_height()) * np.count_nonzero(ticks)
        require_memory(size, "The GIF", "write an MP4, or a shorter or narrower movie")

    def pictures() -> Iterator[tuple[np.ndarray, int]]:
        for artist in sheet.changing:
            artist.set_animated(True)  # which leaves it out of the background
        canvas.draw()
        background = canvas.copy_from_bbox(sheet.figure.bbox)
        for step in track("Drawing frames", np.flatnonzero(ticks).tolist()):
            sheet.show(tiles(indices[step]))
            canvas.restore_region(background)
            for artist in sheet.changing:
                sheet.figure.draw_artist(artist)
            picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            yield np.asarray(picture), int(ticks[step])

    with atomically(path) as draft:
        write(pictures(), draft)


def plan_movie(
    shown: Sequence[Shown], settings: MovieSettings
) -> tuple[list[Shown], str, list[int], np.ndarray]:
    """The images as they are played, the axis, the indices along it, and when each is due."""
    for through in _AXES if settings.through == "auto" else [settings.through]:
        played = [replace(one, subject=_in_view(one.subject, through, settings)) for one in shown]
        for one in played:
            indices, moments = _steps(one.subject, through)
            if len(indices) > 1:
                _require_same_steps([one.subject for one in played], one.subject, _AXES[through])
                return played, _AXES[through], indices, moments
    what = "time, position or wavelength" if settings.through == "auto" else settings.through
    raise InputError(
        f"{shown[0].subject.name} has only one {what}; choose a stack, or make a figure."
    )


def _in_view(subject: Subject, through: str, settings: MovieSettings) -> Subject:
    """With the plane that the settings choose. To go through a volume, its slices become frames."""
    view, dims = dict(subject.view), subject.image.dims
    if settings.frame is not None and "frame" in dims:
        view["frame"] = frame_index(subject, settings.frame)
    if settings.wavelength_nm is not None and "wavelength" in dims:
        view["wavelength"] = wavelength_index(subject, settings.wavelength_nm)
    subject = replace(subject, view=view)
    if through != "position" or not is_volume(subject.image):
        return subject
    volume: Any = subject.at("frame")
    labels = None if volume.labels is None else unstack_slices(volume.labels)
    view = view | {"frame": 0}
    return replace(volume, measured=unstack_slices(volume.measured), labels=labels, view=view)


def _steps(subject: Subject, through: str) -> tuple[list[int], np.ndarray]:
    """The planes to go through, and their times if they have any; else they count evenly."""
    image = subject.image
    if through == "wavelength":
        indices = np.argsort(image["wavelength"].values) if "wavelength" in image.dims else [0]
    elif through == "position":
        indices = [frames[0] for frames in frames_by_position(image)]
    else:
        indices = frames_at(image, subject.view.get("frame", 0))
        if "time" in image.coords and image["time"].dims == ("frame",):
            times, first = np.unique(image["time"].values[indices], return_index=True)
            if len(times) == len(indices) and np.isfinite(times).all():
                return indices[first].tolist(), times.astype(float)
    return list(map(int, indices)), np.arange(len(indices), dtype=float)


def _require_same_steps(subjects: list[Subject], leading: Subject, axis: str) -> None:
    """Others either stand still, or have the same planes."""
    wanted = leading.image
    for subject in subjects:
        if axis not in (image := subject.image).dims:
            continue
        names = [name for name in ("time", "position", axis) if name in wanted.coords]
        stated = [name for name in names if name in image.coords and wanted[name].dims == (axis,)]
        if image.sizes[axis] != wanted.sizes[axis] or not all(
            np.allclose(image[name].values, wanted[name].values) for name in stated
        ):
            raise InputError(
                f"{subject.name} and {leading.name} have different {axis}s; make a movie of each."
            )


def _ticks(moments: np.ndarray, duration_s: float | None) -> np.ndarray:
    """For how many ticks each frame stays. The last stays as long as is usual."""
    gaps = np.diff(moments)
    edges = np.append(moments, moments[-1] + np.median(gaps)) - moments[0]
    if duration_s is None:
        shows_each = math.ceil(edges[-1] / gaps.min()) / TICKS_PER_S
        duration_s = min(max(min(_USUAL_S, _LONGEST_STEP_S * len(moments)), shows_each), _LONGEST_S)
    return np.diff(np.floor(edges / edges[-1] * duration_s * TICKS_PER_S + 0.5)).astype(int)
