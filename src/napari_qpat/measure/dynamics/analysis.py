"""Going through a stack's time courses: their usable frames, their pixels and their regions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.ndimage import uniform_filter

from ...data.images import STACK_DIMS
from ...data.ultrasound import is_ultrasound
from ...data.wording import counted
from ...errors import InputError, warn
from ...runtime.progress import track
from ...runtime.threads import slices
from ...settings.dynamics import DynamicsSettings
from ..table import Measured, main_variable, result_variables
from . import correlation, gaps, movement, response
from .courses import BLOCK_VALUES, Course, find_courses, read_frames, stored_values, with_times

_NEIGHBOURHOOD = 7
"""Pixels along a side of the patch over which the noise's correlation is pooled."""
_INDEPENDENT = 9
"""About so many of those pixels have noise of their own."""
_SHORT_BASELINE = 15
"""Fewer frames hide the correlation, however many pixels are pooled."""
_SHOW_MOVEMENT = ("amplitude", "thb")
"""Beside sO₂ or an amount, these show the anatomy."""
_SHOW_SHOTS = ("pressure", "envelope")
"""Like those, these quantities dim when a laser shot is weak."""
_NOT_NUMBERS = ("labels", "mask")


@dataclass(frozen=True)
class Timing:
    """When the frames of a course were taken, from the baseline's end."""

    since: np.ndarray
    """The times of the frames that count."""
    taken: np.ndarray
    """Those of all frames after the baseline, up to the last that counts."""
    early_end: str
    """Why the course ends early, in words, if it does."""
    has_area: bool
    """Not if it ends well before the time that was asked for."""

    def measure(self, values: np.ndarray, correlations: np.ndarray) -> dict[str, np.ndarray]:
        """`response.RESULTS` for the frames that count, as ``(frame, course)``."""
        found = response.measure_courses(values, self.since, self.taken, correlations)
        for name in () if self.has_area else response.AREAS:
            found[name][:] = np.nan
        return found


@dataclass(frozen=True)
class Analysis:
    """One course, while its values are at hand."""

    course: Course
    values: Any
    """``(frame, pixel)``, which may lie on disk."""
    spoiled: np.ndarray
    used: np.ndarray
    """The indices of the frames that count."""
    timing: Timing
    pixels: dict[str, np.ndarray]
    """Each of `response.RESULTS`."""
    scale_error: np.ndarray
    """The share by which a pixel's whole course may be off, as for µa with an inferred level."""


class TimeSeries:
    """A checked stack, and how it is to be measured."""

    def __init__(self, stack: Measured, settings: DynamicsSettings) -> None:
        self.variables, self._anatomy = _chosen(stack, settings.variable)
        self.image = with_times(self.variables["estimate"], settings.frame_interval_s)
        if settings.baseline_s is None:
            raise InputError("No baseline is chosen; give its start and end as baseline_s.")
        self.settings, self.baseline_s = settings, settings.baseline_s
        self._until_s = np.inf if settings.until_s is None else settings.until_s
        self.courses = find_courses(self.image)
        self.shape = tuple(n for dim, n in self.image.sizes.items() if dim not in STACK_DIMS)
        """That of one frame at one wavelength."""

    def analyses(self) -> Iterator[Analysis]:
        """Those of the courses that have enough frames. If none has, the reason is raised."""
        refusals = []
        for course in self.courses:
            try:
                self._usable(course, np.zeros(len(course.frames), bool))
            except InputError as error:
                refusals.append(error)
                continue
            with stored_values(self.variables, course) as values:
                spoiled = self._spoiled(course, values)
                try:
                    used = self._usable(course, spoiled)
                except InputError as error:
                    refusals.append(error)
                    continue
                yield self._analyse(course, values, spoiled, used)
        if len(refusals) == len(self.courses):
            raise refusals[0]
        if refusals:
            warn(f"{len(refusals)} of {len(self.courses)} courses are left blank. {refusals[0]}")

    def _usable(self, course: Course, spoiled: np.ndarray) -> np.ndarray:
        (start, end), until = self.baseline_s, self.settings.until_s
        times, baseline = course.times, f"The baseline from {start:g} to {end:g} s"
        before = (times >= start) & (times <= end)
        after = (times > end) & (times <= self._until_s)
        for frames, verb in ((before, "has"), (after, "is followed by")):
            if (count := int(np.sum(frames & ~spoiled))) >= response.FEWEST_FRAMES:
                continue
            found = (counted(count, "frame") if count else "no frames") + self._place(course)
            if frames is after and until is not None:
                found += f" until {until:g} s"
            remedy = f"the frames run from {times[0]:g} to {times[-1]:g} s, so choose other times"
            if (frames & spoiled).any():
                found += " in which the sample lies still"
                remedy = "choose other times, or use every frame with keep_moved"
            raise InputError(
                f"{baseline} {verb} {found}, and {response.FEWEST_FRAMES} are needed; {remedy}."
            )
        return np.flatnonzero((before | after) & ~spoiled)

    def _place(self, course: Course) -> str:
        if self.courses[-1].position == 0:
            return ""
        return f" at the position {self.image['position'].values[course.frames[0]]:g} mm"

    def _spoiled(self, course: Course, values: Any) -> np.ndarray:
        if self.settings.keep_moved:
            return np.zeros(len(course.frames), bool)

        def read(run: slice) -> np.ndarray:
            pictures = []
            for part in slices(run.stop - run.start, max(BLOCK_VALUES // values.shape[1], 1)):
                part = slice(run.start + part.start, run.start + part.stop)
                if self._anatomy is None:
                    frames = values[part].reshape(-1, *self.shape)
                else:
                    frames = read_frames(self._anatomy, course, part)
                pictures.append(movement.thumbnails(frames))
            return np.concatenate(pictures)

        shows_shots = self._anatomy is not None or self.image.attrs.get("quantity") in _SHOW_SHOTS
        spoiled, shifted = movement.moved_frames(
            read, course.times, self.baseline_s, self.shape, shows_shots
        )
        in_time = ~spoiled & (course.times <= self._until_s)
        if shifted[in_time][-1:].any():
            still = np.flatnonzero(in_time & ~shifted)
            warn(
                f"After {course.times[still[-1] if len(still) else 0]:g} s the sample"
                f"{self._place(course)} lies shifted from its place in the baseline, so the later "
                "frames were left out."
            )
        return spoiled | shifted

    def _timing(self, course: Course, used: np.ndarray) -> Timing:
        times, end, until = course.times, self.baseline_s[1], self.settings.until_s
        last, left_out = times[used[-1]], times[used[-1] + 1 :]
        has_later_frames = len(left_out) > 0
        left_out = left_out[left_out <= self._until_s]
        early_end, has_area = "", True
        if len(left_out) and left_out[-1] - last > gaps.LONG_SHARE * (left_out[-1] - end):
            early_end = (
                f"The sample had moved in the frames after {last:g} s, so only {last - end:g} of "
                f"{left_out[-1] - end:g} s were measured."
            )
        if until is not None and (len(left_out) or not has_later_frames):
            allowed = max(gaps.LONG_SHARE * (until - end), np.median(np.diff(times)))
            has_area = bool(until - last <= allowed)
        if not has_area:
            early_end = (
                f"The usable frames{self._place(course)} end at {last:g} s, well before until_s "
                f"({until:g} s), so there is no area or mean change; choose an earlier until_s."
            )
            warn(early_end)
        taken = times[(times > end) & (times <= last)]
        return Timing(times[used] - end, taken - end, early_end, has_area)

    def _analyse(
        self, course: Course, values: Any, spoiled: np.ndarray, used: np.ndarray
    ) -> Analysis:
        timing = self._timing(course, used)
        since = timing.since
        before = used[since <= 0]
        blocks = slices(values.shape[1], max(BLOCK_VALUES // len(course.frames), 1))

        def read(frames: np.ndarray, block: slice) -> np.ndarray:
            return values[frames[0] : frames[-1] + 1, block][frames - frames[0]]

        own = [correlation.in_baseline(read(before, one), since[since <= 0]) for one in blocks]
        alike = _pooled(np.concatenate(own).reshape(self.shape)).ravel()
        alike += 1 / np.sqrt(_INDEPENDENT * len(before))  # its own error, to be safe
        if len(before) < _SHORT_BASELINE:
            own = [correlation.in_whole_course(read(used, one), since) for one in blocks]
            alike = np.maximum(alike, _pooled(np.concatenate(own).reshape(self.shape)).ravel())
        pixels = {name: np.empty(values.shape[1], np.float32) for name in response.RESULTS}
        sums = np.zeros(len(used))
        for block in track("Following pixels", blocks):
            courses = read(used, block)
            sums += courses.sum(1, dtype=float, where=np.isfinite(courses).all(0))
            for name, results in timing.measure(courses, alike[block]).items():
                pixels[name][block] = results
        _check_baseline(sums, since)
        return Analysis(
            course, values, spoiled, used, timing, pixels, self._scale_error(course, before[-1])
        )

    def _scale_error(self, course: Course, frame: int) -> np.ndarray:
        error = self.variables.get("shared_uncertainty", self.variables.get("uncertainty"))
        if error is None or self.image.attrs.get("quantity") != "absorption":
            return np.zeros(self.shape).ravel()
        std, mua = (
            read_frames(one, course, slice(frame, frame + 1)) for one in (error, self.image)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            return (std / mua).ravel()


def with_scale_error(found: dict[str, np.ndarray], share: np.ndarray) -> dict[str, np.ndarray]:
    """Results whose error bars allow for a factor that the whole course may be off by."""
    return found | {
        f"{name}_uncertainty": np.hypot(found[f"{name}_uncertainty"], share * found[name])
        for name in ("mean_change", "peak_change", "auc")
    }


def _check_baseline(sums: np.ndarray, since: np.ndarray) -> None:
    """A pixel is too noisy to show that the challenge began early, but their sum is not."""
    if response.responds_in_baseline(sums[:, None], since).item():
        warn(
            "The image changes within the baseline, which hides responses or makes them too "
            "small; end the baseline before the challenge."
        )


def _pooled(own: np.ndarray) -> np.ndarray:
    """The mean over each pixel's neighbours that have one."""
    known = np.isfinite(own)
    sums = uniform_filter(np.where(known, own, 0), _NEIGHBOURHOOD)
    shares = uniform_filter(known.astype(float), _NEIGHBOURHOOD)
    return np.divide(sums, shares, out=np.zeros_like(sums), where=known)


def _chosen(stack: Measured, variable: str) -> tuple[dict[str, xr.DataArray], xr.DataArray | None]:
    """The `result_variables` to follow, and any other image that shows movement better."""
    anatomy = None
    if isinstance(stack, xr.Dataset):
        names = [str(name) for name, image in stack.items() if not is_ultrasound(image)]
        stack = stack[names]
        if variable and variable not in names:
            raise InputError(f"There is no image {variable}; choose among {', '.join(names)}.")
        variable = variable or ("so2" if "so2" in names else "")
        if not variable and not main_variable(stack) and len(names) > 1:
            raise InputError(
                f"There are several images ({', '.join(names)}); name one as variable, or on the "
                "command line as FILE:VARIABLE."
            )
        anatomy = next((stack[name] for name in _SHOW_MOVEMENT if name in names), None)
        if variable and variable != main_variable(stack):
            stack = stack[variable]
    elif variable not in ("", getattr(stack, "name", "")):
        raise InputError(f"There is one image, and it is not {variable}; leave variable out.")
    variables = {
        name: image.transpose(*STACK_DIMS, ..., missing_dims="ignore")
        for name, image in result_variables(stack).items()
    }
    image = variables["estimate"]
    if image.attrs.get("quantity") in _NOT_NUMBERS:
        raise InputError(
            "The image holds labels; choose pressure, µa, sO₂ or an absorber's amount."
        )
    fits = anatomy is not None and anatomy.dims == image.dims and anatomy.name != image.name
    return variables, anatomy if fits else None
