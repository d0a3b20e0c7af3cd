"""Pairs for the visibility network: what a linear probe shows of veins, and the veins."""

from dataclasses import dataclass, replace

import numpy as np

from ..acoustics.methods.das import das
from ..acoustics.operator import QUICK
from ..data.grid import Grid
from ..data.probe import Probe
from ..data.scan import NOMINAL_SPEED, Scan
from ..io.probes import read_probe
from ..settings.simulation import SimulateSettings
from . import vessels
from .phantoms import log_uniform, smooth_noise
from .scanner import covering_time_axis, record

PAPERS_PROBE = Probe.line(
    128, 0.104, center_frequency_mhz=15.6, bandwidth=0.65, element_width_mm=0.075
)
"""The middle of the arrays that the shipped model knows: pitches of 0.096 to 0.108 mm."""
WIDTH_MM, DEPTH_MM = 5.12, (5.5, 11.0)
_SHARE_OF_NETS = {"nets": 1, "trees": 0, "mixed": 0.9}
_SURROUNDINGS = 2
"""Sound comes from a field this many times as wide as the image."""


@dataclass(frozen=True)
class Pair:
    """An image, and the structure in it; each has a peak of 1."""

    image: np.ndarray
    truth: np.ndarray
    spacing_mm: float
    depth_mm: float


def choose_probe(settings: SimulateSettings) -> Probe:
    """The probe that a set is made for."""
    return read_probe(settings.probe) if settings.probe else PAPERS_PROBE


def specimen(rng: np.random.Generator, field: Grid, settings: SimulateSettings) -> np.ndarray:
    """Unevenly inked veins. Their sizes are in proportion to the image, as the paper's are."""
    if settings.pictures and settings.picture_spacing_mm:
        return vessels.cut_from_pictures(
            rng, field.shape, field.spacing_mm, settings.pictures, settings.picture_spacing_mm
        )
    side = field.shape[0] / _SURROUNDINGS
    as_net = rng.random() < _SHARE_OF_NETS[settings.shapes]
    cell, width = side * log_uniform(rng, 0.12, 0.34), side * log_uniform(rng, 0.007, 0.018)
    veins = (vessels.net if as_net else vessels.trees)(rng, field.shape, cell, width)
    return inked(rng, veins)


def inked(rng: np.random.Generator, veins: np.ndarray) -> np.ndarray:
    """Veins with the fine grain of real ink, whose speckle is all that shows of a steep one."""
    grain = rng.uniform(0.05, 0.14) * smooth_noise(
        rng, veins.shape, int(log_uniform(rng, 0.3, 0.7) * len(veins))
    )
    return np.clip(
        veins * (0.85 + grain + 0.06 * rng.random() * smooth_noise(rng, veins.shape, 5)), 0, 1
    )


def _drifted(probe: Probe, rate_mhz: float, drift: float, rng: np.random.Generator) -> Probe:
    """The probe with its band moved and reshaped, and its phase turned."""
    frequency = np.fft.rfftfreq(256, 1 / rate_mhz)
    centre = probe.center_frequency_mhz or rate_mhz / 4
    shift, widening = np.exp(drift * rng.uniform(-1, 1, 2) * (0.14, 0.3))
    gain = probe.response(np.maximum(centre + (frequency / shift - centre) / widening, 0))
    taps = np.fft.fftshift(np.fft.irfft(gain * np.exp(1j * drift * rng.uniform(-1.1, 1.1))))
    return replace(probe, impulse_response=taps, response_rate_mhz=rate_mhz)


def simulate_scan(
    veins: np.ndarray,
    field: Grid,
    settings: SimulateSettings,
    drift: float,
    rng: np.random.Generator,
) -> Scan:
    """A noisy scan by a rig that is not quite what it says it is."""
    probe = choose_probe(settings)
    if not settings.probe:
        probe = replace(probe, x_mm=probe.x_mm * rng.uniform(0.92, 1.04))
    rate = settings.sampling_rate_mhz or 4 * (probe.center_frequency_mhz or 10)
    # A slightly wrong speed would only shift the image, which no network can tell.
    speed, time_axis = NOMINAL_SPEED, covering_time_axis(probe, field, rate)
    rf = np.asarray(
        record(veins, field, _drifted(probe, rate, drift, rng), time_axis, speed, QUICK).rf
    )
    noise = np.float32(abs(rf).max() / log_uniform(rng, 35, 150))
    return Scan(rf + noise * rng.standard_normal(rf.shape, np.float32), probe, rate)


def grids(centre: complex, width: float, pixels: int) -> tuple[Grid, Grid]:
    """The image's grid, and that of its surroundings."""

    def square(half: float) -> Grid:
        x_mm = (centre.real - half, centre.real + half)
        y_mm = (centre.imag - half, centre.imag + half)
        return Grid(x_mm, y_mm, width / pixels)

    return square(width / 2), square(_SURROUNDINGS * width / 2)


def vein_pair(rng: np.random.Generator, settings: SimulateSettings) -> Pair:
    """One pair."""
    probe, pixels = choose_probe(settings), settings.pixels or 256
    width = rng.uniform(*settings.width_mm) if settings.width_mm else WIDTH_MM
    depth = rng.uniform(*settings.depth_mm or DEPTH_MM)
    if probe.is_linear:
        x, y, _ = probe.positions_mm.mean(0) + depth * probe.directions[0]
        centre = complex(x, y)
    else:
        centre = complex(*probe.center_mm[:2])
    grid, field = grids(centre + rng.normal(0, 0.12 * width), width, pixels)
    veins = specimen(rng, field, settings)
    scan = simulate_scan(veins, field, settings, settings.unevenness * rng.random(), rng)
    image = das(
        scan, grid, "envelope" if settings.images == "envelope" else "modulated", device="cpu"
    ).values
    margin = (field.shape[0] - pixels) // 2
    truth = veins[margin : margin + pixels, margin : margin + pixels]
    return Pair(image / (abs(image).max() or 1), truth / (truth.max() or 1), grid.spacing_mm, depth)
