"""Whether a scan's signals are reversed, where nobody has stated it.

Pressure is positive, so reversed signals give an image whose strongest values are negative. That
alone proves nothing: an element's band turns the phase of a pulse, and can do the same to upright
signals. So the band must also be cleared of blame, in one of two ways.

- The sound begins with a fall. A band can only add to a pulse after it has begun. Unless nearly
  every trace shows that fall, the phase must bear it out.
- The phase is 180° in both halves of the signals' spectrum, whereas a band's phase varies across
  it. That holds only within the band, which must be known: far below it, 180° is usual.

A 3-D array's signals are never righted, but a first fall is pointed out.

The thresholds are empirical. docs/methods.md has the figures behind them.
"""

import math
from dataclasses import replace
from enum import Enum

import numpy as np
import scipy.fft

from ..data.arrivals import flash_samples, noisy_channels
from ..data.default_field import usual_grid
from ..data.grid import Grid
from ..data.probe import Probe
from ..data.recording import spread_traces
from ..data.scan import Scan
from .engines.choice import NumbaEngine
from .filters import HILBERT, Resampling, backprojection_filter, raised_cosine
from .geometry import SoundSpeedModel, TimeAxis, trace_rays

_PULSES = 3
"""The strongest of so many is judged, since the laser may have missed one."""
_GLANCE_ELEMENTS, _GLANCE_PIXELS = 32, 1.4
"""A first, quick image uses about so many elements, and pixels this many times the usual size."""
_MOST_HEARD = 512
"""So many of a 3-D array's traces are looked at."""
_GLANCE_UPRIGHT = 0.15
"""From this asymmetry up, it settles that the signals are upright."""
_SUSPECT = -0.15
"""The asymmetry below which an image gets a note."""
_NEGATIVE_IF_WIDE, _NEGATIVE = -0.65, -0.85
"""The asymmetry below which it may be righted. A narrow spectrum is the easier to mistake."""
_ONSET_SHARE = 0.3
"""Traces are aligned where they first reach this share of their peak, and averaged."""
_SHARING_TRACES = 0.8
"""This share of the traces must move there as their mean does."""
_FAINT_SHARE, _MOST_TRACES = 0.1, 0.9
"""A fall is beyond doubt if so many of the traces make it before they rise by this share."""
_MAIN_LOBE, _PRECURSOR = 0.75, 0.1
"""Of that mean's peak. A beginning is clear if its first lobe reaches the one share, and what
comes before with the other sign stays under the other."""
_ONSET_PERIODS, _ONSET_SPAN = 1.5, 1 / 25
"""How far before and after that place they are looked at: so many periods of the sound, and at
least this share of the field's width."""
_EXACTLY_DEG, _ROUGHLY_DEG = 5, 50
"""How near to 180° the phase must be: as proof by itself, and to bear out a first fall."""
_WIDE_SPECTRUM = 2
"""Where the frequency of a sample's edges is this many times that of its body, the upper half of
the spectrum holds only the edges, whose phase says nothing."""
_NOISE_PERCENTILE, _ABOVE_NOISE = 20, 1.5
"""This percentile of the power spectrum is noise. Phase is taken where power is so far above it."""


class Polarity(Enum):
    """What the signals themselves say."""

    AS_RECORDED = "upright, or nothing to tell by"
    SUSPECT = "a negative image, for which the band may be to blame"
    FALLING = "a 3-D array's signals, which begin with a fall"
    REVERSED = "reversed"


def judge_polarity(scan: Scan) -> Polarity:
    """One verdict for all frames and wavelengths of a scan. It is worked out once."""
    return scan.survey.find(_judge, scan)


def _judge(scan: Scan) -> Polarity:
    if not scan.probe.is_planar:
        return Polarity.FALLING if _begins_with_a_fall(scan) else Polarity.AS_RECORDED
    few = np.arange(0, len(scan.probe), max(len(scan.probe) // _GLANCE_ELEMENTS, 1))
    pulses = [one.values for one in spread_traces(scan, np.arange(scan.frames), _PULSES)]
    candidates = [(raw, _traces(scan, raw[few])) for raw in pulses]
    raw, traces = max(candidates, key=lambda candidate: abs(candidate[1]).sum())
    if not traces.any():
        return Polarity.AS_RECORDED
    usual = usual_grid(scan)
    coarse = replace(usual, spacing_mm=min(_GLANCE_PIXELS, *usual.shape) * usual.spacing_mm)
    glance = _Backprojection(scan, scan.probe.subset(few), traces, coarse)
    if _asymmetry(glance.image()).real >= _GLANCE_UPRIGHT:
        return Polarity.AS_RECORDED

    traces, grid = _traces(scan, raw), scan.suggested_grid()
    whole = _Backprojection(scan, scan.probe, traces, grid)
    asymmetry = _asymmetry(whole.image()).real
    if asymmetry > _SUSPECT:
        return Polarity.AS_RECORDED
    if asymmetry < _NEGATIVE_IF_WIDE and _band_is_blameless(scan, traces, whole, asymmetry):
        return Polarity.REVERSED
    return Polarity.SUSPECT


def _begins_with_a_fall(scan: Scan) -> bool:
    """Whether the loud traces of a 3-D array do, both in their mean and one by one."""
    pulse = next(spread_traces(scan, np.arange(scan.frames), 1)).values
    traces = _traces(scan, pulse[:: math.ceil(len(pulse) / _MOST_HEARD)])[:, flash_samples(scan) :]
    if traces.shape[1] < 2 or not traces.any():
        return False
    traces = traces[traces.std(axis=1) >= np.median(traces.std(axis=1))]
    power, _ = _spectrum(traces / abs(traces).max(), traces.shape[1])
    frequency = np.fft.rfftfreq(traces.shape[1])
    span = math.ceil(_ONSET_PERIODS / _median_frequency(frequency, power))
    return _first_motion(traces, span) < 0 and _most_begin_with_a_fall(traces, span)


def _band_is_blameless(
    scan: Scan, traces: np.ndarray, whole: "_Backprojection", asymmetry: float
) -> bool:
    """Whether a negative image is shown not to be the work of the elements' band."""
    frequency, (power, signal_share) = whole.frequency, whole.spectrum
    middle_mhz = _median_frequency(frequency, power * abs(whole.gain) ** 2)
    edges_mhz = _median_frequency(frequency, power * frequency**2)
    field_us = 1000 * np.ptp(usual_grid(scan).x_mm) / scan.speed_of_sound
    span_us = max(_ONSET_PERIODS / edges_mhz, _ONSET_SPAN * field_us)
    heard, span = traces[:, flash_samples(scan) :], math.ceil(span_us * scan.sampling_rate_mhz)
    first_motion = _first_motion(heard, span)
    if first_motion < 0 and asymmetry < _NEGATIVE and _most_begin_with_a_fall(heard, span):
        return True
    if first_motion < 0:
        tolerance_deg = _ROUGHLY_DEG
    elif first_motion == 0 and _is_in_known_band(scan.probe, middle_mhz):
        tolerance_deg = _EXACTLY_DEG
    else:
        return False
    lower = raised_cosine(frequency, middle_mhz / 2, 3 * middle_mhz / 2)
    is_wide = first_motion < 0 and edges_mhz > _WIDE_SPECTRUM * middle_mhz
    if asymmetry > _NEGATIVE and not is_wide:
        return False
    halves = [lower] if is_wide else [lower, 1 - lower]
    phases_deg = (whole.phase_deg(half * signal_share) for half in halves)
    return all(180 - abs(phase) < tolerance_deg for phase in phases_deg)


def _median_frequency(frequency: np.ndarray, power: np.ndarray) -> float:
    cumulative = np.cumsum(power)
    return float(frequency[max(np.searchsorted(cumulative, cumulative[-1] / 2), 1)])


def _is_in_known_band(probe: Probe, frequency_mhz: float) -> bool:
    """A measured response is divided out, so its phase is known at any frequency."""
    if probe.impulse_response is not None:
        return True
    if not (probe.center_frequency_mhz and probe.bandwidth):
        return False
    return frequency_mhz >= probe.center_frequency_mhz * (1 - probe.bandwidth / 2)


def _traces(scan: Scan, raw: np.ndarray) -> np.ndarray:
    """Traces without offset, flash, bad samples or noisy channels."""
    flash = flash_samples(scan)
    traces = np.zeros(raw.shape, np.float32)
    if flash >= scan.samples:
        return traces
    heard = traces[:, flash:]
    with np.errstate(invalid="ignore", over="ignore"):
        heard[:] = raw[:, flash:]
        heard -= heard.mean(axis=1, keepdims=True)
    traces[~np.isfinite(traces).all(axis=1)] = 0
    traces[noisy_channels(traces)] = 0
    return traces


def _asymmetry(image: np.ndarray) -> complex:
    """1 if the strongest pixels are all positive, and −1 if all are negative.

    Pixels count by the fifth power of their magnitude, so that sources outweigh streaks and noise.
    Of a complex image, the result's angle is their phase.
    """
    magnitude = abs(image)
    weight = np.square(np.square(magnitude / (magnitude.max() or 1)))
    return complex(np.sum(weight * image) / (np.sum(weight * magnitude) or 1))


class _Backprojection:
    """Images of one pulse's pressure. They leave the engines that the methods keep alone."""

    def __init__(self, scan: Scan, probe: Probe, traces: np.ndarray, grid: Grid) -> None:
        recorded = TimeAxis(scan.sampling_rate_mhz, scan.start_us, scan.samples)
        self._traces = traces / (abs(traces).max() or 1)  # so that no power overflows
        self._resampling = Resampling.by(1, recorded)
        speeds = SoundSpeedModel(scan.speed_of_sound)
        self._engine = NumbaEngine(trace_rays(probe, grid, self._resampling.time_axis, speeds))
        self.frequency = self._resampling.frequency
        width_mm = grid.spacing_mm * max(grid.shape)
        lowest = scan.speed_of_sound / 1000 / width_mm  # a wave longer than the field is drift
        self.gain = backprojection_filter(self.frequency, scan.probe)
        self.gain *= raised_cosine(self.frequency, lowest, lowest / 2)

    def image(self, gain: np.ndarray | float = 1.0) -> np.ndarray:
        """The pressure, with a further gain at each frequency."""
        windows = self._resampling.windows(self._engine, self._traces[:, None], self.gain * gain)
        return self._engine.gather(windows)[0]

    def phase_deg(self, gain: np.ndarray) -> float:
        """The phase of the strongest sources in such an image."""
        analytic = self.image(gain) + 1j * self.image(HILBERT * gain)
        return float(np.angle(_asymmetry(analytic), deg=True))

    @property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """`_spectrum` of the traces, at `frequency`."""
        return _spectrum(self._traces, self._resampling.length)


def _spectrum(traces: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """At each frequency: the traces' power less that of noise, and its share of the whole."""
    power = np.mean(abs(scipy.fft.rfft(traces, length)) ** 2, axis=0)
    signal = np.maximum(power - _ABOVE_NOISE * np.percentile(power, _NOISE_PERCENTILE), 0)
    return signal, signal / np.where(power > 0, power, 1)


def _rises(traces: np.ndarray, span: int) -> np.ndarray:
    """How far each sample after the first `span + 1` stands above the mean of the `span` before.

    It is a share of the trace's greatest, and free of drift.
    """
    sums = np.cumsum(traces, axis=1, dtype=float)
    rises = traces[:, span + 1 :] - (sums[:, span:-1] - sums[:, : -span - 1]) / span
    return rises / np.maximum(abs(rises).max(axis=1, keepdims=True), np.finfo(float).tiny)


def _most_begin_with_a_fall(traces: np.ndarray, span: int) -> bool:
    """Whether single traces show it too. In their mean, a faint first rise can be smeared out."""
    rises = _rises(traces[traces.any(axis=1)], span)
    first = rises[np.arange(len(rises)), (abs(rises) > _FAINT_SHARE).argmax(axis=1)]
    return bool(np.mean(first < 0) >= _MOST_TRACES)


def _first_motion(traces: np.ndarray, span: int) -> int:
    """The sign with which the first sound begins, or 0 if it has no clear beginning.

    `span` is in samples. The level of silence is taken a span earlier still, where a slow first
    rise does not reach.
    """
    if traces.shape[1] <= 3 * span + 1:
        return 0
    rises = _rises(traces, span)
    onsets = span + 1 + (abs(rises) > _ONSET_SHARE).argmax(axis=1)
    used = np.flatnonzero((onsets > span + 1) & (onsets < traces.shape[1] - span))
    if 2 * len(used) <= len(traces):
        return 0
    samples = np.maximum(onsets[used, None] + np.arange(-2 * span, span), 0)
    wave = traces[used[:, None], samples].mean(axis=0)
    wave -= np.median(wave[: span // 2 + 1])
    peak = abs(wave).max()
    main = (abs(wave) >= _MAIN_LOBE * peak).argmax()
    sign = int(np.sign(wave[main]))
    is_shared = np.mean(sign * rises[used, onsets[used] - span - 1] > 0) >= _SHARING_TRACES
    return sign if is_shared and np.max(-sign * wave[: main + 1]) < _PRECURSOR * peak else 0
