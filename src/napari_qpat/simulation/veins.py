"""Pairs for the visibility network: what a linear probe shows of vessels, and the vessels."""

import math
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from ..acoustics.methods.das import das
from ..acoustics.operator import QUICK
from ..data.acquisition import Acquisition, ProbeSummary, summarise_probe
from ..data.grid import Grid
from ..data.history import provenance_attrs
from ..data.images import as_image
from ..data.probe import Probe
from ..data.provenance import Provenance
from ..data.scan import NOMINAL_SPEED, Scan
from ..io.probes import read_probe
from ..settings.reconstruction import Output
from ..settings.simulation import SimulateSettings
from . import lines, vessels
from .phantoms import log_uniform, smooth_noise
from .scanner import AS_SIMULATED, covering_time_axis, record
from .sections import cross_section

PAPERS_PROBE = Probe.line(
    128, 0.104, center_frequency_mhz=15.6, bandwidth=0.65, element_width_mm=0.075
)
WIDTH_MM, DEPTH_MM = 5.12, (5.5, 11.0)
"""Of the paper's images, and of their centres."""
_PIXELS = 256
_PIXELS_PER_WAVELENGTH = (4.6, 5.0)
_SHARE_OF_SECTIONS = {"sections": 1, "mixed": 0.22}
_SHARE_OF_NETS = {"nets": 1, "trees": 0, "mixed": 0.92}
_SHARE_AS_IN_PAPER = 0.4
"""Of the veins that have a random probe: these have the paper's, in wavelengths."""
_SHARE_IN_TISSUE = 0.06
"""Of the other veins. Cross-sections always are."""
_SURROUNDINGS = 2
"""Sound comes from a field this many times as wide as the image."""
_NEAREST_PIXELS = 12
"""Nothing absorbs nearer to a line than this, or behind it."""
_PEAK_OVER_NOISE, _PEAK_OVER_NOISE_IN_TISSUE = (35, 150), (15, 1000)
_FOCUS_ERROR, _GAIN_ERROR, _SHARE_DEAD = 0.008, 0.08, 0.01
"""In tissue: the relative spread of the speed of sound and of the channels' gains."""


@dataclass(frozen=True)
class Pair:
    """An image with a peak of 1, and the structure in it. What is not known is NaN."""

    image: np.ndarray
    truth: np.ndarray
    spacing_mm: float
    depth_mm: float
    """Of the image's centre."""
    wavelength_mm: float = math.nan
    """At the centre of a linear probe's band."""
    pitch_mm: float = math.nan
    aperture_mm: float = math.nan
    bandwidth: float = math.nan

    def labelled(self, quantity: str) -> xr.DataArray:
        """The image as a model takes it: with its pixel size and, if it is known, its band."""
        image = as_image(self.image, self.spacing_mm, quantity)
        if math.isnan(self.wavelength_mm):
            return image
        frequency = NOMINAL_SPEED / 1000 / self.wavelength_mm
        acquisition = Acquisition(summary=ProbeSummary(linear=True, center_frequency_mhz=frequency))
        return image.assign_attrs(provenance_attrs(Provenance(acquisition=acquisition)))


def stated_probe(settings: SimulateSettings) -> Probe | None:
    """The one probe that a set is made for; None if each pair has its own.

    A size in mm or a rate means nothing without a probe, so with these it is the paper's.
    """
    if settings.probe:
        return read_probe(settings.probe)
    sized = settings.width_mm or settings.depth_mm or settings.sampling_rate_mhz
    return PAPERS_PROBE if sized or settings.pictures else None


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


def simulate_scan(
    pressure: np.ndarray,
    field: Grid,
    probe: Probe,
    drift: float,
    rng: np.random.Generator,
    rate_mhz: float | None = None,
    in_tissue: bool = False,
) -> Scan:
    """A noisy scan by a rig that is not quite what it says it is."""
    rate = rate_mhz or 4 * (probe.center_frequency_mhz or 10)
    actual = lines.drifted(probe, rate, drift, rng)
    if in_tissue:
        # A wrong speed also shifts the image, which no network can tell, so only its blur is made.
        stretch = rng.normal(0, _FOCUS_ERROR) * (probe.x_mm - field.x.mean())
        actual = replace(actual, x_mm=probe.x_mm + stretch)
        actual = lines.in_tissue(actual, rate, abs(field.y.mean() - probe.y_mm.mean()), rng)
    time_axis = covering_time_axis(probe, field, rate)
    rf = np.asarray(record(pressure, field, actual, time_axis, NOMINAL_SPEED, QUICK).rf)
    if in_tissue:
        alive = rng.random(len(rf)) > _SHARE_DEAD
        rf = rf * (alive * rng.normal(1, _GAIN_ERROR, len(rf))).astype(np.float32)[:, None]
    ratio = log_uniform(rng, *_PEAK_OVER_NOISE_IN_TISSUE if in_tissue else _PEAK_OVER_NOISE)
    noise = np.float32(abs(rf).max() / ratio)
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
    as_section = not settings.pictures and rng.random() < _SHARE_OF_SECTIONS.get(settings.shapes, 0)
    probe, rate = stated_probe(settings), settings.sampling_rate_mhz
    as_in_paper = probe is PAPERS_PROBE
    if probe is None:
        as_in_paper = not as_section and rng.random() < _SHARE_AS_IN_PAPER
        frequency = log_uniform(rng, *lines.FREQUENCY_MHZ)
        probe = PAPERS_PROBE if as_in_paper else lines.random_line(rng, frequency)
        if not as_in_paper:
            rate = frequency * max(rng.uniform(2, 8), 4)
    if as_in_paper:
        probe = replace(probe, x_mm=probe.x_mm * rng.uniform(0.92, 1.04))
    summary, pixels = summarise_probe(probe), settings.pixels or _PIXELS
    wavelength = lines.wavelength_of(summary.center_frequency_mhz or math.nan)
    width = pixels * wavelength / rng.uniform(*_PIXELS_PER_WAVELENGTH)
    if settings.width_mm or math.isnan(width):
        width = rng.uniform(*settings.width_mm) if settings.width_mm else WIDTH_MM
    centre, depth = _place(rng, probe, width, settings.depth_mm, as_in_paper)
    grid, field = grids(centre, width, pixels)

    if as_section:
        pressure, structure = cross_section(rng, field.shape)
    else:
        pressure = structure = specimen(rng, field, settings)
    if probe.is_linear:
        (x, y, _), (facing_x, facing_y, _) = probe.positions_mm[0], probe.directions[0]
        ahead_mm = (field.x - x) * facing_x + (field.y[:, None] - y) * facing_y
        ahead = np.clip(ahead_mm / field.spacing_mm - _NEAREST_PIXELS, 0, 1).astype(np.float32)
        pressure, structure = pressure * ahead, structure * ahead
    in_tissue = as_section or (not as_in_paper and rng.random() < _SHARE_IN_TISSUE)
    drift = settings.unevenness * rng.random()
    scan = simulate_scan(pressure, field, probe, drift, rng, rate, in_tissue)
    output: Output = "envelope" if settings.images == "envelope" else "modulated"
    image = das(scan, grid, output, **AS_SIMULATED).values
    margin = (field.shape[0] - pixels) // 2
    truth = structure[margin : margin + pixels, margin : margin + pixels]
    pair = Pair(image / (abs(image).max() or 1), truth, grid.spacing_mm, depth)
    return with_probe(pair, probe)


def with_probe(pair: Pair, probe: Probe, speed: float = NOMINAL_SPEED) -> Pair:
    """The pair with its probe on top, and with that probe's sizes, for a line of a known band."""
    summary = summarise_probe(probe)
    if not (summary.aperture_mm and summary.center_frequency_mhz):
        return pair
    turns = round(lines.quarter_turns(probe))
    return replace(
        pair,
        image=np.rot90(pair.image, turns),
        truth=np.rot90(pair.truth, turns),
        wavelength_mm=speed / 1000 / summary.center_frequency_mhz,
        pitch_mm=summary.aperture_mm / (len(probe) - 1),
        aperture_mm=summary.aperture_mm,
        bandwidth=summary.bandwidth or math.nan,
    )


def _place(
    rng: np.random.Generator,
    probe: Probe,
    width: float,
    depths_mm: tuple[float, float] | None,
    as_in_paper: bool,
) -> tuple[complex, float]:
    """The image's centre as x + iy, and its depth."""
    aperture, aside = summarise_probe(probe).aperture_mm, rng.normal(0, 0.12 * width)
    if aperture is None:
        return complex(*probe.center_mm[:2]) + aside, math.nan
    if depths_mm or as_in_paper:
        depth = rng.uniform(*depths_mm or DEPTH_MM)
    else:
        depth = max(lines.random_depth(rng, aperture), width / 2)
    if not as_in_paper:
        aside = aperture * rng.triangular(-0.5, 0, 0.5)
    facing = complex(*probe.directions[0, :2])
    return complex(*probe.positions_mm.mean(0)[:2]) + facing * (depth - 1j * aside), depth
