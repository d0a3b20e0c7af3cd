"""Complex images of a frame's wavelengths, in coordinates in which the probe faces +y.

They are plain sums of analytic signals. Such a sum is linear in the absorbed light, as an envelope
is not, so what the skin adds to a vessel can be taken away again.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
from scipy import ndimage

from ...acoustics.band import PowerSpectrum
from ...acoustics.channels import channels
from ...acoustics.engines.choice import NumbaEngine
from ...acoustics.filters import HILBERT, Resampling, interpolation_correction, raised_cosine
from ...acoustics.geometry import NARROW, SoundSpeedModel, trace_rays
from ...acoustics.signals import PreprocessedSignals
from ...data.arrivals import FLASH_US
from ...data.grid import Grid
from ...data.probe import Probe
from ...errors import InputError
from ...measure.misfires import full_shots
from ...runtime.limits import require_memory
from ...settings.reconstruction import PulseCorrections
from ..fit.oxygen_table import FEW_FULL_SHOTS
from .motion import delays_us, sideways_pixels

_LOWEST_MHZ, _LOWEST_SHARE = 1.0, 0.3
"""Lower sound, also as a share of the band's centre, comes from a vessel's shaded inside."""
_HIGHEST_SHARE = 2.0
"""Of the middle of what is heard."""
_PIXELS_PER_WAVE = 2.4
_WIDEST_ANGLE = np.deg2rad(80)
_STILL_PIXELS = 0.15
"""A smaller move sideways does no harm."""
_MOST_RESTING = 0.03
"""Clipping is looked for if more than this share of the channels rest on their extreme."""
_SURVEYED_PULSES = 8
_BYTES_PER_VALUE = 48


@dataclass(frozen=True)
class FrameImages:
    """One frame, as if the probe had been still."""

    images: np.ndarray
    """``(wavelength, y, x)``, complex."""
    heard: np.ndarray
    """The indices of those wavelengths: the others' shots were missed."""
    clipped: np.ndarray | None
    """The share of each pixel's samples that were clipped; None if none were."""


class View:
    """The band, the pixels and the rays with which a scan is looked at."""

    def __init__(
        self, signals: PreprocessedSignals, settings: PulseCorrections, fields: list[Grid]
    ) -> None:
        """The pixels cover all of `fields`, which are in the scan's coordinates."""
        self.scan = scan = signals.scan
        self._groups = signals.frame_groups
        self._signals = PreprocessedSignals(scan, settings.model_copy(update={"average": 1}))
        self._elements = np.delete(np.arange(len(scan.probe)), list(settings.excluded))
        facing = complex(*self._signals.probe.directions.mean(0)[:2])
        self.turn = np.round(1j * abs(facing) / facing, 6)
        """What a point x + iy of the scan is multiplied by."""
        self.probe = _turned(self._signals.probe, self.turn)

        self._mm_per_us, recorded = scan.speed_of_sound / 1000, self._signals.time_axis
        band, self.wave_mm = self._choose_band()
        self.grid = _covering(fields, self.turn, self.wave_mm / _PIXELS_PER_WAVE)
        left, right = self.probe.x_mm.min(), self.probe.x_mm.max()
        self.middle_mm, self.width_mm = (
            (left + right) / 2,
            min(right - left, np.ptp(self.grid.x_mm)),
        )
        """Of what the probe looks at, along x."""
        size = _BYTES_PER_VALUE * scan.wavelengths * np.prod(self.grid.shape)
        require_memory(size, "The images for sO₂", "use fewer wavelengths")
        rate_mhz = 0.95 * NARROW * self._mm_per_us / self.grid.spacing_mm
        self._resampling = Resampling.by(rate_mhz / recorded.rate_mhz, recorded)
        frequency, axis = self._resampling.frequency, self._resampling.time_axis
        self._band = np.interp(frequency, *band)
        correction = interpolation_correction(frequency, axis.rate_mhz)
        self._gains = np.array([[1], [HILBERT]]) * self._band * correction
        self._engine = self._engine_at(0)
        times_us = scan.start_us + np.arange(self._resampling.length) / recorded.rate_mhz
        self._after_flash = raised_cosine(times_us, FLASH_US, FLASH_US / 2).astype("f4")

    def _choose_band(self) -> tuple[tuple[np.ndarray, np.ndarray], float]:
        """A gain at each frequency, and the wavelength in mm of the middle of what it passes."""
        scan, signals = self.scan, self._signals
        pulses = np.unique(np.linspace(0, len(signals) - 1, _SURVEYED_PULSES).astype(int))
        traces = np.array([signals.read_one(pulse) for pulse in pulses])
        spectrum = PowerSpectrum.measure(traces, scan.sampling_rate_mhz)
        frequency, noise = spectrum.frequency_mhz, spectrum.noise_power
        sound = np.maximum(spectrum.power - noise, 0)
        lowest = max(_LOWEST_MHZ, _LOWEST_SHARE * (scan.probe.center_frequency_mhz or 0))
        gain = raised_cosine(frequency, 2 * lowest, lowest / 2) * sound / (sound + noise + 1e-30)
        if not (heard := sound * gain**2).any():
            raise InputError(
                f"{scan.source or 'The scan'} holds no sound above {lowest:g} MHz; check that the "
                "laser fired, and the sampling rate."
            )
        middle = np.average(frequency, weights=heard)
        gain *= raised_cosine(frequency, 0.8 * _HIGHEST_SHARE * middle, _HIGHEST_SHARE * middle)
        return (frequency, gain), float(self._mm_per_us / middle)

    def read(self, frame: int) -> FrameImages:
        """The images of a frame of the result. Pulses are aligned before they are averaged."""
        count, recorded = self.scan.wavelengths, range(self.scan.frames)[self._groups[frame]]
        length, frequency = self._resampling.length, self._resampling.frequency
        total, shots, reference = np.complex64(0), np.zeros(count, np.float32), None
        for one in recorded:
            traces = self._signals.read(range(one * count, (one + 1) * count), 0, length)
            spectra = scipy.fft.rfft(traces * self._after_flash)
            in_band = spectra * self._band.astype(np.float32)
            strengths = np.sqrt(np.sum(in_band.real**2 + in_band.imag**2, axis=(0, 2)))
            is_full = full_shots(strengths, [], [])
            if not is_full.any():
                continue
            if reference is None:  # the strongest pulse, moved to where the pulses lie on average
                reference = in_band[:, np.argmax(strengths)]
                usual = delays_us(in_band, reference, frequency)[is_full].mean()
                reference = reference * np.exp(-2j * np.pi * usual * frequency).astype(np.complex64)
            delays = delays_us(in_band, reference, frequency)
            turns = is_full[:, None] * np.exp(2j * np.pi * np.outer(delays, frequency))
            total, shots = total + spectra * turns.astype(np.complex64), shots + is_full
        if not len(heard := np.flatnonzero(shots)):
            raise InputError(FEW_FULL_SHOTS)
        mean = np.asarray(total)[:, heard] / shots[heard, None]
        traces = scipy.fft.irfft(mean, length)[:, :, None]
        images = _complex(self._sums(self._engine, traces, self._gains))
        shifts = sideways_pixels(images)
        for moved in np.flatnonzero(abs(shifts) > _STILL_PIXELS):
            engine = self._engine_at(shifts[moved] * self.grid.spacing_mm)
            images[moved] = _complex(self._sums(engine, traces[:, [moved]], self._gains))[0]
        return FrameImages(images, heard, self._clipped(recorded[0]))

    def _engine_at(self, shift_mm: float) -> NumbaEngine:
        """For the pixels, moved this far along x."""
        (left, right), speeds = self.grid.x_mm, SoundSpeedModel(self.scan.speed_of_sound)
        grid = replace(self.grid, x_mm=(left + shift_mm, right + shift_mm))
        axis = self._resampling.time_axis
        return NumbaEngine(trace_rays(self.probe, grid, axis, speeds, _aperture))

    def _sums(self, engine: NumbaEngine, traces: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """From ``(element, pulse, 1, sample)`` to ``(pulse, gain, y, x)``."""
        windows = self._resampling.windows(engine, traces, gains)
        sums = engine.gather(windows.reshape(len(windows), -1, windows.shape[-1]))
        return sums.reshape(*windows.shape[1:3], *self.grid.shape)

    def _clipped(self, frame: int) -> np.ndarray | None:
        scan, on_rail = self.scan, None
        for wavelength in range(scan.wavelengths):
            raw = np.asarray(scan.pulse(frame, wavelength))
            is_extreme = (raw == raw.max(1, keepdims=True)) | (raw == raw.min(1, keepdims=True))
            rests = (is_extreme[:, 1:] & is_extreme[:, :-1]).any(axis=1)
            if rests.mean() > _MOST_RESTING and len(
                clipped := channels(scan, frame, wavelength).clipped
            ):
                on_rail = np.zeros(raw.shape, bool) if on_rail is None else on_rail
                on_rail[clipped] |= is_extreme[clipped]
        if on_rail is None:
            return None
        wave = round(self.wave_mm / self._mm_per_us * scan.sampling_rate_mhz)
        spoiled = ndimage.maximum_filter1d(on_rail[self._elements], max(wave, 1))
        traces = np.stack([spoiled, np.ones_like(spoiled)], 1).astype(np.float32)[:, :, None]
        spoiled_rays, rays = self._sums(self._engine, traces, np.ones((1, 1)))[:, 0]
        return spoiled_rays / np.maximum(rays, 1)

    def is_blind(self, row: float) -> bool:
        """Whether the middle of a row is heard before the recording starts, or the flash ends."""
        y_mm, probe = self.grid.y[0] + row * self.grid.spacing_mm, self.probe
        nearest_mm = np.hypot(probe.x_mm - self.middle_mm, probe.y_mm - y_mm).min()
        return bool(nearest_mm < self._mm_per_us * max(FLASH_US, self.scan.start_us))

    def from_scan(self, plane: np.ndarray, grid: Grid) -> np.ndarray:
        """A plane on a grid of the scan's, on these pixels."""
        return np.append(plane, 0).astype(plane.dtype)[_nearest(self.grid, 1 / self.turn, grid)]

    def pixels_under(self, grid: Grid) -> np.ndarray:
        """The flat index of the pixel nearest to each of a grid of the scan's; -1 beyond them."""
        return _nearest(grid, self.turn, self.grid)


def _complex(parts: np.ndarray) -> np.ndarray:
    return parts[:, 0] + np.complex64(1j) * parts[:, 1]


def _aperture(distance: np.ndarray, cosine: np.ndarray) -> np.ndarray:
    return raised_cosine(np.arccos(cosine), 0, _WIDEST_ANGLE)


def _turned(probe: Probe, turn: complex) -> Probe:
    places = (probe.x_mm + 1j * probe.y_mm) * turn
    facing_deg = np.angle((probe.directions[:, :2] @ (1, 1j)) * turn, deg=True)
    return replace(probe, x_mm=places.real, y_mm=places.imag, facing_deg=facing_deg)


def _covering(fields: list[Grid], turn: complex, spacing_mm: float) -> Grid:
    corners = turn * np.array([x + 1j * y for one in fields for x in one.x_mm for y in one.y_mm])
    x, y = corners.real, corners.imag
    return Grid((x.min(), x.max()), (y.min(), y.max()), spacing_mm)


def _nearest(wanted: Grid, turn: complex, held: Grid) -> np.ndarray:
    points = (wanted.x + 1j * wanted.y[:, None]) * turn - complex(held.x_mm[0], held.y_mm[0])
    rows, columns = (
        np.floor(one / held.spacing_mm).astype(int) for one in (points.imag, points.real)
    )
    height, width = held.shape
    is_held = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(is_held, rows * width + columns, -1)
