"""What a real ring or arc scanner makes of an initial pressure."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..acoustics.das import das
from ..acoustics.fista import fista
from ..acoustics.geometry import Clock, Medium, reach
from ..acoustics.operator import EXACT, QUICK, Operator
from ..core.grid import Grid
from ..core.probe import Probe
from ..core.scan import NOMINAL_SPEED, Scan
from .phantoms import log_uniform, smooth_noise

RATE_MHZ = 40.0
RADIUS_MM = 40.5


def record(
    pressure: np.ndarray,
    grid: Grid,
    probe: Probe,
    clock: Clock,
    speed: float,
    per_pixel: float = EXACT,
) -> Scan:
    """The scan of an initial pressure, without noise."""
    rf = Operator(probe, grid, clock, Medium(speed), "cpu", per_pixel).record(pressure)
    return Scan(rf, probe, clock.rate_mhz, speed, clock.start_us)


def clock_for(probe: Probe, grid: Grid, rate_mhz: float) -> Clock:
    """A recording that lasts until the sound of the whole grid has passed."""
    furthest = reach(probe, grid.x, grid.y)[1]
    return Clock(rate_mhz, 0, 128 * math.ceil(1.1e3 * furthest / NOMINAL_SPEED * rate_mhz / 128))


def with_noise(scan: Scan, share: float, rng: np.random.Generator) -> Scan:
    """Add white noise, as a share of the signals' root mean square."""
    rf = np.asarray(scan.rf)
    noise = np.float32(share * rf.std()) * rng.standard_normal(rf.shape, np.float32)
    return replace(scan, rf=rf + noise)


@dataclass(frozen=True)
class Flaws:
    """The ranges from which one kind of scanner's imperfections are drawn."""

    lowest_mhz: tuple[float, float]
    """Where its band begins."""
    narrow_band: float
    """The share of scanners with a Gaussian band, which hears little but edges."""
    model_based: float
    """The share of images from FISTA; the rest are from DAS."""
    clipped: float
    """The share of DAS images whose negative pixels were set to 0."""
    mismatch: float
    """Scales all that a reconstruction does not know: speed of sound, tilt of the band, gain."""
    drift: float
    """Scales the smooth background of a DAS image."""


SIMULATED = Flaws((0.002, 0.02), 0.0, 0.1, 0.8, 0.15, 0.25)
MEASURED = Flaws((0.005, 0.3), 0.06, 0.45, 0.2, 1.0, 1.0)


def image_of(
    pressure: np.ndarray,
    grid: Grid,
    flaws: Flaws,
    rng: np.random.Generator,
    probe: Probe | None = None,
    rate_mhz: float = RATE_MHZ,
) -> np.ndarray:
    """Scan a square image and reconstruct it on the same grid.

    Without a `probe`, the array and its band are random.
    """
    mismatch, model_based = flaws.mismatch * rng.random(), rng.random() < flaws.model_based
    span = rng.choice([270, 270, 270, 360, rng.uniform(200, 340)])
    elements = 128 if model_based else rng.choice([128, 256, 256, 256])
    middle = rng.choice([90, rng.uniform(0, 360)])
    nominal = actual = probe or Probe.arc(elements, RADIUS_MM, span, middle)
    if nominal.impulse_response is None and not nominal.bandwidth:
        response = _response(flaws, mismatch, rng)
        actual = replace(nominal, impulse_response=response, response_rate_mhz=RATE_MHZ)
    # Elements focused on the ring's centre hear it best, and elsewhere hear a thicker slice.
    off_centre = np.hypot(grid.x, grid.y[:, None]) / 12
    unevenness = 0.2 * smooth_noise(rng, grid.shape, 2) + rng.uniform(0, 0.8) * (
        0.6 - off_centre**2
    )
    haze = rng.uniform(0, 0.8) * ndimage.uniform_filter(
        pressure, round(rng.uniform(1, 5) / grid.spacing_mm)
    )
    heard = (pressure + mismatch * (haze - 0.3 * pressure)) * np.exp(mismatch * unevenness)
    speed = NOMINAL_SPEED + rng.normal(0, 8 * mismatch)
    scan = record(heard, grid, actual, clock_for(nominal, grid, rate_mhz), speed, QUICK)
    scan = with_noise(
        replace(scan, probe=nominal, speed_of_sound=NOMINAL_SPEED), log_uniform(rng, 0.01, 0.6), rng
    )
    high_mhz = log_uniform(rng, 2, 10) * (nominal.center_frequency_mhz or 5) / 5
    if model_based:
        coarse = replace(grid, spacing_mm=2 * grid.spacing_mm)
        options = {"tv": log_uniform(rng, 0.05, 2), "l1": rng.choice([0, 0.3, 1])}
        image = fista(
            scan,
            coarse,
            12,
            non_negative=rng.random() < 0.85,
            high_mhz=high_mhz,
            device="cpu",
            **options,
        ).values
        zoom = np.divide(grid.shape, image.shape)
        return ndimage.zoom(image, zoom, order=1, mode="nearest", grid_mode=True)
    image = das(scan, grid, high_mhz=high_mhz, device="cpu").values
    # Drift, and sound from outside the plane, leave a smooth background.
    background = rng.normal(0.1, 0.25) + sum(
        0.5 / n * smooth_noise(rng, grid.shape, n) for n in (2, 6)
    )
    image = image + flaws.drift * mismatch / flaws.mismatch * image.std() * background
    return np.maximum(image, 0) if rng.random() < flaws.clipped else image


def _response(flaws: Flaws, mismatch: float, rng: np.random.Generator) -> np.ndarray:
    """An impulse response that the reconstruction is not told of."""
    frequency = np.fft.rfftfreq(2048, 1 / RATE_MHZ)
    if rng.random() < flaws.narrow_band:
        band = Probe.line(
            1, 1, center_frequency_mhz=rng.uniform(2, 5), bandwidth=rng.uniform(0.6, 1.4)
        )
        gain = band.response(frequency)
    else:
        low, high = log_uniform(rng, *flaws.lowest_mhz), log_uniform(rng, 2.5, 12)
        gain = frequency**2 / (frequency**2 + low**2) * np.exp(-0.5 * (frequency / high) ** 2)
        gain = gain * (np.maximum(frequency, 0.05) / 0.3) ** rng.normal(0, 0.15 * mismatch)
    return np.fft.fftshift(np.fft.irfft(gain * np.exp(1j * rng.normal(0, 0.3 * mismatch))))
