"""What a real ring or arc scanner makes of an initial pressure.

The ranges are empirical.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from ..acoustics.geometry import SoundSpeedModel, TimeAxis, distance_range
from ..acoustics.methods.das import das
from ..acoustics.methods.fista import fista
from ..acoustics.operator import EXACT, QUICK, Operator
from ..data.grid import Grid
from ..data.probe import Probe
from ..data.scan import NOMINAL_SPEED, Scan
from .hardware import Response, data_sheet, random_focus, random_response
from .phantoms import log_uniform, smooth_noise
from .reversal import time_reversed

RATE_MHZ = 40.0
RADIUS_MM = 40.5
"""With `RATE_MHZ`, those of an inVision's array."""
AS_SIMULATED: dict[str, Any] = {"device": "cpu", "trim_leftover": False}
"""For reconstructing an example: alike on any computer, and from all of its samples."""
_FREQUENCY_MHZ = np.fft.rfftfreq(2048, 1 / RATE_MHZ)
"""Where a random response is given."""
_SHARE_BAND_PASS = 0.3
"""Of the scanners that are focused."""
_SHARE_WITH_DATA_SHEET = 0.7
"""Of those too. FISTA divides by a stated band, and so brings back low frequencies."""
_LOWEST_GAUGED_MHZ = 0.3
"""A response is scaled to a peak of 1 from here up."""
_DEPTH_OF_FIELD_MM = 6.0
"""A sample's bright parts lie up to this far before or behind the array's centre."""


def record(
    pressure: np.ndarray,
    grid: Grid,
    probe: Probe,
    time_axis: TimeAxis,
    speed: float,
    per_pixel: float = EXACT,
) -> Scan:
    """The scan of an initial pressure, without noise."""
    rf = Operator(probe, grid, time_axis, SoundSpeedModel(speed), "cpu", per_pixel).record(pressure)
    return Scan(rf, probe, time_axis.rate_mhz, speed, time_axis.start_us)


def covering_time_axis(probe: Probe, grid: Grid, rate_mhz: float) -> TimeAxis:
    """A recording that lasts until the sound of the whole grid has passed."""
    furthest = distance_range(probe, grid.x, grid.y)[1]
    duration_us = 1.1e3 * furthest / NOMINAL_SPEED  # with a tenth to spare
    return TimeAxis(rate_mhz, 0, 128 * math.ceil(duration_us * rate_mhz / 128))


def with_noise(scan: Scan, share: float, rng: np.random.Generator) -> Scan:
    """Add white noise, as a share of the signals' root mean square."""
    rf = np.asarray(scan.rf)
    noise = np.float32(share * rf.std()) * rng.standard_normal(rf.shape, np.float32)
    return replace(scan, rf=rf + noise)


@dataclass(frozen=True)
class ScannerImperfections:
    """The ranges from which one kind of scanner's imperfections are drawn."""

    lowest_mhz: tuple[float, float]
    """Where its band begins."""
    focused: float
    """The share of scanners with a resonance and a focus in elevation; the rest are nearly flat."""
    model_based: float
    """The share of images from FISTA; the rest are from DAS."""
    dense: float
    """The share of DAS images from a dense array close by: smooth, and free of streaks."""
    clipped: float
    """The share of DAS images whose negative pixels were set to 0."""
    mismatch: tuple[float, float]
    """Scales all that a reconstruction does not know: speed of sound, delay, the band, gain."""
    drift: float
    """Scales the smooth background of an image."""
    noise: tuple[float, float]
    blur_mm: tuple[float, float]
    """Of dense arrays' images, and of half of the others."""


SIMULATED = ScannerImperfections(
    lowest_mhz=(0.002, 0.02),
    focused=0.0,
    model_based=0.08,
    dense=0.7,
    clipped=0.8,
    mismatch=(0, 0.2),
    drift=0.15,
    noise=(0.01, 0.4),
    blur_mm=(0.03, 0.13),
)
MEASURED = ScannerImperfections(
    lowest_mhz=(0.005, 0.25),
    focused=0.65,
    model_based=0.5,
    dense=0.3,
    clipped=0.3,
    mismatch=(0.2, 1),
    drift=1.0,
    noise=(0.01, 0.5),
    blur_mm=(0.03, 0.22),
)


def simulate_image(
    pressure: np.ndarray,
    grid: Grid,
    imperfections: ScannerImperfections,
    rng: np.random.Generator,
    probe: Probe | None = None,
    rate_mhz: float | None = None,
    lit_height_mm: float = 0.0,
) -> np.ndarray:
    """Scan a square image and reconstruct it on the same grid.

    Without a `probe`, the array and its band are random. `lit_height_mm` is the height of the
    sample that is lit, which focused elements hear as a line along z.
    """
    mismatch, model_based = (
        rng.uniform(*imperfections.mismatch),
        rng.random() < imperfections.model_based,
    )
    dense = not model_based and rng.random() < imperfections.dense
    elements = 128 if model_based else 384 if dense else rng.choice([128, 256, 256, 256])
    nominal = actual = probe or _random_array(elements, grid, dense, rng)
    if nominal.impulse_response is None and not nominal.bandwidth:
        if rng.random() < imperfections.focused:
            true_response = random_response(rng, rng.random() < _SHARE_BAND_PASS)
            gain = _focused_gain(true_response, lit_height_mm, rng)
            if rng.random() < _SHARE_WITH_DATA_SHEET:
                nominal = replace(nominal, **data_sheet(true_response, rng))
        else:
            gain = _flat_gain(imperfections, mismatch, rng)
        response = np.fft.fftshift(np.fft.irfft(gain))
        actual = replace(actual, impulse_response=response, response_rate_mhz=RATE_MHZ)
    detected, speed = (
        _detected_pressure(pressure, grid, mismatch, rng),
        rng.normal(NOMINAL_SPEED, 8 * mismatch),
    )
    time_axis = covering_time_axis(nominal, grid, rate_mhz or RATE_MHZ)
    scan = record(detected, grid, actual, time_axis, speed, QUICK)
    start_us = rng.normal(0, 0.06 * mismatch)
    scan = with_noise(
        replace(scan, probe=nominal, polarity=1, speed_of_sound=NOMINAL_SPEED, start_us=start_us),
        log_uniform(rng, *imperfections.noise),
        rng,
    )
    high_mhz = log_uniform(rng, 2, 10) * (nominal.center_frequency_mhz or 5) / 5
    if model_based:
        image, clipped = _model_based(scan, grid, high_mhz, rng)
    else:
        image = das(scan, grid, high_mhz=high_mhz, **AS_SIMULATED).values
        clipped = rng.random() < imperfections.clipped
    if dense:  # with some of the longest waves, which backprojection loses and other methods keep
        lost = detected - image
        for _ in range(2):
            lost = ndimage.uniform_filter(lost, round(rng.uniform(4, 10) / grid.spacing_mm))
        image = image + rng.uniform(0, 1.2) * lost
    if dense or rng.random() < 0.5:
        blur_mm = rng.uniform(*imperfections.blur_mm)
        image = ndimage.gaussian_filter(image, blur_mm / grid.spacing_mm)
    # Drift, and sound from outside the plane, leave a smooth background.
    background = rng.normal(0.1, 0.25) + sum(
        0.5 / n * smooth_noise(rng, grid.shape, n) for n in (2, 6)
    )
    image = (
        image
        + imperfections.drift
        * (0.6 if model_based else 1)
        * rng.random()
        * image.std()
        * background
    )
    return np.maximum(image, 0) if clipped else image


def simulate_time_reversal(
    pressure: np.ndarray, grid: Grid, rng: np.random.Generator, probe: Probe | None = None
) -> np.ndarray:
    """As `simulate_image`, but by time reversal in two dimensions. It keeps the scale."""
    half_width = grid.spacing_mm * len(grid.x) / 2
    span, radius = rng.choice([270, 270, 360, rng.uniform(180, 340)]), log_uniform(rng, 1.03, 1.65)
    elements = round(np.deg2rad(span) * radius * len(grid.x) / 2 / log_uniform(rng, 0.5, 1.7))
    probe = probe or Probe.arc(elements, radius * half_width, span, rng.uniform(0, 360))
    before, after = rng.uniform(0.02, 0.08, 2) / grid.spacing_mm
    smooth = ndimage.gaussian_filter(pressure, before)
    image = time_reversed(smooth, grid, probe, log_uniform(rng, 0.003, 0.1), rng)
    image = ndimage.gaussian_filter(image, after)
    image = image * (np.vdot(pressure, pressure) / np.vdot(image, pressure))
    return np.maximum(image, 0) if rng.random() < SIMULATED.clipped else image


def _random_array(elements: int, grid: Grid, close: bool, rng: np.random.Generator) -> Probe:
    """An arc or a ring. Wave simulations put theirs `close` to the sample, to save on the grid."""
    span = rng.choice([270, 270, 270, 360, rng.uniform(200, 340)])
    middle = rng.choice([90, rng.uniform(0, 360)])
    radius = grid.spacing_mm * len(grid.x) * log_uniform(rng, 0.73, 1.7) if close else RADIUS_MM
    return Probe.arc(elements, radius, span, middle)


def _detected_pressure(
    pressure: np.ndarray, grid: Grid, mismatch: float, rng: np.random.Generator
) -> np.ndarray:
    """Elements focused on the ring's centre hear it best, and elsewhere hear a thicker slice."""
    off_centre = np.hypot(grid.x, grid.y[:, None]) / 12
    focus = rng.uniform(0, 0.8) * (0.6 - off_centre**2)
    unevenness = 0.2 * smooth_noise(rng, grid.shape, 2) + focus
    haze_pixels = round(rng.uniform(1, 5) / grid.spacing_mm)
    haze = rng.uniform(0, 0.8) * ndimage.uniform_filter(pressure, haze_pixels)
    return (pressure + mismatch * (haze - 0.3 * pressure)) * np.exp(mismatch * unevenness)


def _model_based(
    scan: Scan, grid: Grid, high_mhz: float, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """A few iterations on pixels twice as large, and whether they kept the image positive."""
    coarse, positive = replace(grid, spacing_mm=2 * grid.spacing_mm), rng.random() < 0.85
    options = {"tv": log_uniform(rng, 0.1, 2), "l1": rng.choice([0, 0.3, 1, 1])}
    iterations = round(log_uniform(rng, 10, 30))
    image = fista(
        scan,
        coarse,
        iterations,
        non_negative=positive,
        high_mhz=high_mhz,
        **AS_SIMULATED,
        **options,
    ).values
    zoom = np.divide(grid.shape, image.shape)
    return ndimage.zoom(image, zoom, order=1, mode="nearest", grid_mode=True), positive


def _flat_gain(
    imperfections: ScannerImperfections, mismatch: float, rng: np.random.Generator
) -> np.ndarray:
    """A broad response that the reconstruction is not told of."""
    frequency = _FREQUENCY_MHZ
    low, high = log_uniform(rng, *imperfections.lowest_mhz), log_uniform(rng, 2.5, 12)
    gain = frequency**2 / (frequency**2 + low**2) * np.exp(-0.5 * (frequency / high) ** 2)
    # A source that is long across the plane tilts the band by up to the square root.
    tilt = (np.maximum(frequency, 0.05) / _LOWEST_GAUGED_MHZ) ** (mismatch * rng.uniform(-0.5, 0.2))
    return gain * tilt * np.exp(1j * rng.normal(0, 0.3 * mismatch))


def _focused_gain(response: Response, lit_height_mm: float, rng: np.random.Generator) -> np.ndarray:
    """The response of resonant elements to a sample that is lit over this height."""
    distance_mm = RADIUS_MM + rng.uniform(-_DEPTH_OF_FIELD_MM, _DEPTH_OF_FIELD_MM)
    wavenumber = 2 * np.pi * _FREQUENCY_MHZ / (NOMINAL_SPEED / 1000)
    gain = random_focus(rng, RADIUS_MM).line_gain(wavenumber, distance_mm, lit_height_mm)
    gain *= response(_FREQUENCY_MHZ)
    return gain / abs(gain[_FREQUENCY_MHZ >= _LOWEST_GAUGED_MHZ]).max()
