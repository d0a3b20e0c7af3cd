"""The speed of sound at which an image is sharpest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.arrivals import flash_samples
from ..data.default_field import typical_frequency_mhz, usual_grid
from ..data.grid import Grid
from ..data.probe import Probe
from ..data.scan import Scan, require_scan
from ..data.sides import facing_grid
from ..errors import InputError, whole_in_range
from ..runtime.progress import track, watch
from ..runtime.threads import cores, parallel_map, slices
from ..settings.docstrings import lists_settings
from ..settings.reconstruction import ApertureSettings
from .filters import HILBERT, padded_length
from .focus_volume import followed, glance_at, loud_elements, middle_mm, strongest_box
from .methods.das import das
from .methods.stack import plane_or_volume
from .sharpness import (
    AGREEMENT,
    KURTOSIS,
    SHARPNESS,
    SKEWNESS,
    Measure,
    best_trial,
    chance_agreement,
    is_mostly_noise,
)
from .signals import PreprocessedSignals, elements_used

SEARCHED = (1380, 1680)
"""From fat to cartilage, in m/s."""
_BRIGHT, _MOST_PULSES = 0.5, 3
"""A wavelength is bright with this share of the best one's crest factor. So many are tried."""
_BODY_BAND, _BODY_PIXELS = (0.1, 0.5), 3
"""Opposite views are compared in this band, as shares of the typical frequency, which holds
bodies and not only their edges; and with so many pixels in its shortest wave."""
_OPPOSITE_COSINE, _OPPOSITE_SHARE = -0.99, 0.3
"""Two elements face each other below this cosine. An arc of 215° has this share of such."""
_ENOUGH_PIXELS = 256
"""Along the shorter side. A finer grid than this, and than the probe's own, only costs time."""
_VOXELS_PER_WAVE = 3
"""At the typical frequency, in the part of a volume that is judged."""
_HIGH_PASS_DIVISOR = 3
"""Waves under the typical frequency over this add up at any speed, and would drown the rest."""
_TRIALS_PER_PEAK = 3
_LEAST_STEP, _LARGEST_STEP = 2, 10
"""In m/s, of the first search. These three are empirical."""
_FINE_TRIALS = 9
"""Of the second search, which spans a step to either side of the first one's best."""
_TRIALS_BETWEEN_REPORTS = 4
"""For each thread. The threads wait for each other at every report of progress."""


@lists_settings(ApertureSettings, without=("sample_speed",))
def focus(
    scan: Scan, grid: Grid | None = None, *, frame: int | None = None, **settings: Any
) -> float:
    """Find the speed of sound that gives the sharpest image, from the signals alone.

    Sharpness is mean(e²)/mean(e)² of the envelope e, which depends on neither the image's scale
    nor its energy. Where noise drowns that, the envelope's kurtosis is used. In a ring or a wide
    arc, the views from opposite sides must also agree. Speeds from 1380 to 1680 m/s are tried,
    and a scan with no clear peak among them is refused. `low_mhz` is by default a third of the
    probe's centre frequency.

    Of a volume, a box 24 wavelengths wide about its strongest part is judged, by
    mean(e³)/mean(e²)^1.5, from up to 384 elements.

    Parameters
    ----------
    scan
        The signals, of which the first wavelength that is not dark is used.
    grid
        The part of the image to judge, in mm, which should hold fine structure. By default,
        `Scan.suggested_grid`. Pixels finer than the probe resolves may be enlarged.
    frame
        The frame to use, counted from 0; by default the middle one. With `average`, the mean of
        the frames that a reconstruction would average it with.

    Returns
    -------
    float
        The speed in m/s, for `Scan.at_speed`. With `outline_mm` it is the speed inside the
        outline, for the setting `sample_speed`, and the scan's own stays that of the water.

    References
    ----------
    For the approach, with other measures of sharpness: B. E. Treeby et al., "Automatic sound
    speed selection in photoacoustic image reconstruction using an autofocus approach",
    J. Biomed. Opt. 16, 090501 (2011).

    Examples
    --------
    A small sphere in a medium of 1540 m/s:

    >>> import numpy as np, napari_qpat as qpat
    >>> probe = qpat.Probe.arc(64, radius_mm=15)
    >>> distance_mm = np.hypot(probe.x_mm - 2, probe.y_mm - 1)
    >>> ahead_mm = distance_mm[:, None] - 1.54 * np.arange(600) / 40
    >>> scan = qpat.Scan(ahead_mm * np.exp(-((ahead_mm / 0.2) ** 2)), probe, sampling_rate_mhz=40)
    >>> round(qpat.focus(scan, qpat.Grid.square(width_mm=8, pixels=100)), -1)
    1540.0
    """
    require_scan(scan)
    has_outline = len(settings.get("outline_mm", ())) > 0
    if settings.get("sample_speed") is not None:
        raise InputError("sample_speed is what focus finds within an outline; leave it out.")
    if has_outline:
        settings["sample_speed"] = scan.speed_of_sound  # each trial puts its own in this place
    options = ApertureSettings(**settings)
    frame = whole_in_range(
        "frame", scan.frames // 2 if frame is None else frame, 0, scan.frames - 1
    )
    field = plane_or_volume(scan, grid, options)
    if not field.is_volume:
        field = _coarsened(field, scan)
    for traces in _pulses_to_try(scan, frame, options):
        trials = _Trials(scan, traces, field, options)
        if (speed := trials.best_speed()) is not None:
            return speed
        if not trials.is_noisy:  # so another wavelength would show nothing new
            break
    raise InputError(
        f"No speed from {SEARCHED[0]} to {SEARCHED[1]} m/s brings {scan.source or 'the scan'} "
        "into focus; choose a field of view with fine structure in it, such as wires or small "
        "vessels, and check the probe and the start time. Skin and wide vessels do not tell the "
        "speed under a handheld probe: state 1540 m/s for those."
    )


def _pulses_to_try(scan: Scan, frame: int, settings: ApertureSettings) -> Iterator[np.ndarray]:
    """The traces of a few of a frame's wavelengths: bright ones in their order, then the rest."""
    without_scale = replace(scan, pulse_energy=None, water_transmission=None)
    all_channels = settings.model_copy(update={"excluded": ()})
    signals = PreprocessedSignals(without_scale, all_channels, for_volume=not scan.probe.is_planar)
    group = next(n for n, frames in enumerate(signals.frame_groups) if frame < frames.stop)
    pulses = group * scan.wavelengths + np.arange(scan.wavelengths)
    if len(pulses) > 1:
        crests = np.array(
            [_crest(signals.read_one(int(n))[:, flash_samples(scan) :]) for n in pulses]
        )
        pulses = pulses[np.argsort(-np.minimum(crests, _BRIGHT * crests.max()), kind="stable")]
    return map(signals.read_one, pulses[:_MOST_PULSES].tolist())


def _crest(traces: np.ndarray) -> float:
    """How far the steepest slope of a typical trace stands out."""
    slopes = abs(np.diff(traces))
    return float(np.median(slopes.max(axis=1)) / slopes.mean()) if slopes.any() else 0.0


class _Trials:
    """Images of one pulse at many speeds."""

    def __init__(
        self, scan: Scan, traces: np.ndarray, field: Grid, settings: ApertureSettings
    ) -> None:
        probe = scan.probe
        if field.is_volume:
            used = elements_used(len(probe), settings.excluded)
            flash = traces[:, : flash_samples(scan)]
            flash -= np.median(flash, axis=0)  # which leaves the sound of shallow sources
            used = used[loud_elements(traces[used])]
            probe, traces = facing_grid(probe, field).subset(used), traces[used]
            settings = settings.model_copy(update={"excluded": ()})
        # As two frames, the parts of the analytic signal give the parts of the analytic image.
        length = padded_length(scan.samples)
        turned = np.fft.irfft(HILBERT * np.fft.rfft(traces, length), length)[:, : scan.samples]
        timing = scan.sampling_rate_mhz, scan.speed_of_sound, scan.start_us
        parts = np.array([traces, turned], np.float32)
        self._pulse = Scan(parts, probe, *timing, source=scan.source)
        self._typical_mhz = typical_frequency_mhz(scan)
        self._settings = settings.model_dump() | {
            "low_mhz": settings.low_mhz or self._typical_mhz / _HIGH_PASS_DIVISOR,
            "average": 1,
            "trim_leftover": False,
        }
        if field.is_volume:
            glance = self._image(scan.speed_of_sound, glance_at(field), self._settings)
            spacing_mm = scan.speed_of_sound / 1000 / self._typical_mhz / _VOXELS_PER_WAVE
            field = strongest_box(field, glance, spacing_mm)
        self._field = field
        low_mhz, high_mhz = (share * self._typical_mhz for share in _BODY_BAND)
        self._body_settings = self._settings | {"low_mhz": low_mhz, "high_mhz": high_mhz}
        wavelength_mm = scan.speed_of_sound / 1000 / high_mhz
        area_mm2 = float(np.ptp(field.x_mm) * np.ptp(field.y_mm))
        area_mm2 *= np.ptp(field.z_mm) / wavelength_mm if field.z_mm else 1  # of all its layers
        self._chance = chance_agreement(area_mm2, wavelength_mm)
        self._body_spacing_mm = max(field.spacing_mm, wavelength_mm / _BODY_PIXELS)
        self.is_noisy = is_mostly_noise(self._image(scan.speed_of_sound, field, self._settings))

    def best_speed(self) -> float | None:
        """In m/s; None if no measure has a clear peak."""
        slowest, fastest = SEARCHED
        step = _search_step(self._pulse, self._field, self._typical_mhz)
        coarse = np.arange(slowest, fastest + step, step)
        usual = SKEWNESS if self._field.is_volume else SHARPNESS
        scores = self._scores(coarse, *((usual, KURTOSIS) if self.is_noisy else (usual,)))
        if _sees_opposite_sides(self._pulse.probe) and self._chance < 1:
            agreement = self._scores(coarse, AGREEMENT)
            if agreement[AGREEMENT].max() > self._chance:
                scores |= agreement
        if (best := best_trial(scores)) is None:
            return None
        measure, peak = best
        fine = coarse[peak] + np.linspace(-step, step, _FINE_TRIALS)
        return round(parabolic_peak(fine, self._scores(fine, measure)[measure]), 1)

    def _scores(self, speeds: np.ndarray, *measures: Measure) -> dict[Measure, np.ndarray]:
        field, settings = self._field, self._settings
        if AGREEMENT in measures:
            field, settings = replace(field, spacing_mm=self._body_spacing_mm), self._body_settings

        def score(speed: float) -> list[float]:
            image = self._image(speed, field, settings)
            return [measure.of(image) for measure in measures]

        values: list[list[float]] = []
        for some in track("Focusing", slices(len(speeds), _TRIALS_BETWEEN_REPORTS * cores())):
            values += parallel_map(score, speeds[some].tolist())
        return dict(zip(measures, np.transpose(values), strict=True))

    def _image(self, speed: float, field: Grid, settings: dict[str, Any]) -> np.ndarray:
        """The analytic image, with this speed inside the outline or, without one, throughout."""
        pulse = self._pulse
        if settings["outline_mm"]:
            settings = settings | {"sample_speed": speed}
        else:
            pulse, field = pulse.at_speed(speed), _zoomed(field, pulse, speed)
        with watch(None):
            real, imaginary = das(pulse, field, "modulated", **settings).values
        return real + 1j * imaginary


def _sees_opposite_sides(probe: Probe) -> bool:
    """Whether many elements have another that faces them."""
    facing = (probe.directions @ probe.directions.T).min(axis=1) < _OPPOSITE_COSINE
    return not probe.is_convex and bool(facing.mean() > _OPPOSITE_SHARE)


def _coarsened(grid: Grid, scan: Scan) -> Grid:
    """The grid with pixels no finer than are of use."""
    shorter_side_mm = min(grid.shape) * grid.spacing_mm
    finest = min(usual_grid(scan).spacing_mm, shorter_side_mm / _ENOUGH_PIXELS)
    return replace(grid, spacing_mm=max(grid.spacing_mm, finest))


def _search_step(scan: Scan, grid: Grid, typical_mhz: float) -> float:
    """In m/s. The peak is only as wide as the error that moves the sample by a wavelength."""
    distance_mm = np.linalg.norm(scan.probe.positions_mm - middle_mm(grid), axis=1).mean()
    wavelength_mm = scan.speed_of_sound / 1000 / typical_mhz
    peak_width = scan.speed_of_sound * wavelength_mm / max(distance_mm, 1)
    return float(np.clip(peak_width / _TRIALS_PER_PEAK, _LEAST_STEP, _LARGEST_STEP))


def parabolic_peak(speeds: np.ndarray, scores: np.ndarray) -> float:
    """The top of the parabola through the best of evenly spaced trials and its neighbours."""
    best = int(np.clip(scores.argmax(), 1, len(speeds) - 2))
    before, peak, after = scores[best - 1 : best + 2]
    steps_away = np.clip((after - before) / (2 * (2 * peak - before - after) or 1), -1, 1)
    return float(speeds[best] + (speeds[1] - speeds[0]) * steps_away)


def _zoomed(grid: Grid, scan: Scan, speed: float) -> Grid:
    """The grid, changed as the speed changes what it holds.

    Every blur grows with the speed, and so does depth under a linear probe.
    """
    zoom = speed / scan.speed_of_sound
    if grid.is_volume:
        return followed(grid, scan.probe, zoom)
    centre = np.array([np.mean(grid.x_mm), np.mean(grid.y_mm), 0])
    if scan.probe.is_linear:
        direction = scan.probe.directions[0]
        depth = (centre - scan.probe.positions_mm[0]) @ direction
        centre += direction * depth * (zoom - 1)
    x, y, _ = centre
    rows, columns = grid.shape
    spacing = zoom * grid.spacing_mm
    half_width, half_height = columns * spacing / 2, rows * spacing / 2
    return Grid((x - half_width, x + half_width), (y - half_height, y + half_height), spacing)
