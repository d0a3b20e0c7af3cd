"""Fourier reconstruction of a volume from a flat raster or matrix.

A plane wave k of the initial pressure reaches the raster at the frequency c|k|. With kₙ its part
along the normal, the pressure's spectrum is 2 kₙ/|k| times that of the signals there. Lengths, and
times, are in mm, and wavenumbers in cycles per mm.
"""

import math
import threading
from functools import lru_cache

import numpy as np
import scipy.fft

from ...data.grid import Grid
from ...errors import InputError
from ...runtime.limits import require_memory
from ...runtime.progress import track
from ...runtime.threads import cores, parallel_for, slices
from ...settings.reconstruction import SignalSettings
from ..filters import anti_aliasing, band_pass, deconvolution, raised_cosine
from ..geometry import distances_to_box
from ..raster import find_raster
from ..signals import PreprocessedSignals
from ..surface import BEYOND_RECORDING, UNRECORDED_SHARE, directions_to

_OVERSAMPLING = 4
"""Of the spectrum in time, which is interpolated."""
_FADE_VOXELS = 8
"""Sound from beyond the grid is faded out over this distance, and as far from the grid."""
_SAMPLES_AT_ONCE = 2**22
"""So many samples, or waves, are transformed between two reports of progress."""
_BYTES_PER_WAVE = 20
"""For the spectrum, and its copy while it is transformed."""
_LEAST_VIEW = 0.2
"""Beside the raster, voxels fade out where they see under this share of what its middle does."""


class RasterFourier:
    """Makes any slices of a pulse's volume. The latest pulse's spectrum is kept."""

    def __init__(self, signals: PreprocessedSignals, grid: Grid, settings: SignalSettings) -> None:
        scan, time_axis = signals.scan, signals.time_axis
        raster = find_raster(scan.probe)
        if raster is None:
            raise InputError(
                "Fourier reconstruction of a volume needs evenly spaced rows and columns along "
                f"two axes, which {scan.probe} does not have; use das or fista."
            )
        self._signals, self._raster = signals, raster
        side = np.sign(directions_to(scan.probe, grid)[:, raster.axes[2]].mean())
        centres = [(grid.x, grid.y, grid.z)[axis] for axis in raster.axes]
        *along, height = (one - first for one, first in zip(centres, raster.origin_mm, strict=True))
        self._places = [*along, side * height]
        """The voxels' centres along the raster's two axes, and their depths."""

        # Only the sound that the grid can have sent.
        mm_per_us = scan.speed_of_sound / 1000
        step, fade = mm_per_us / time_axis.rate_mhz, _FADE_VOXELS * grid.spacing_mm
        _, furthest = distances_to_box(scan.probe.positions_mm, grid.x, grid.y, grid.z)
        begin, self._recorded_mm = time_axis.reach_mm(scan.speed_of_sound)
        end = min(self._recorded_mm, furthest + 2 * fade)
        travelled = begin + step * np.arange(min(round((end - begin) / step), time_axis.samples))
        self._taper = raised_cosine(travelled, furthest + fade, furthest + 2 * fade)
        self._middle = (begin + end) / 2

        # The plane waves. All three periods are long enough that nothing wraps into the grid.
        period = end - min(begin, 0) + abs(height).max()
        self._length = scipy.fft.next_fast_len(math.ceil(period / step) + 1, real=True)
        k = np.fft.rfftfreq(self._length, step)
        gain = anti_aliasing(k * mm_per_us, mm_per_us, grid)
        k, gain = k[gain > 0], gain[gain > 0]
        self._widths = (raster.counts - 1) * raster.pitches_mm
        self._across = []
        for places, width, pitch in zip(along, self._widths, raster.pitches_mm, strict=True):
            span = max(places.max(), width - places.min()) + end
            count = scipy.fft.next_fast_len(math.ceil(max(span, width) / pitch) + 1)
            self._across.append(np.fft.fftfreq(count, pitch))
        self._k = [*(one[abs(one) <= k[-1]] for one in self._across), k]
        waves = math.prod(map(len, self._across))
        require_memory(
            _BYTES_PER_WAVE * waves * len(k),
            "Fourier reconstruction",
            "use larger voxels or fewer samples, or das with acceptance_deg",
        )
        gain = gain * band_pass(k * mm_per_us, settings, time_axis.rate_mhz)
        gain = gain * deconvolution(k * mm_per_us, scan.probe)
        # Twice for the half of the sound that goes the other way, and twice for negative kₙ.
        gain = gain * 4 / (waves * self._length) * len(scan.probe) / len(signals.probe)
        # With the recording's middle as its origin, the spectrum is smooth enough to interpolate.
        self._gain = (gain * np.exp(2j * np.pi * k * (self._middle - begin))).astype(np.complex64)
        self._latest, self._one_thread = lru_cache(maxsize=1)(self._waves), threading.Lock()

    def __call__(self, pulses: range, part: slice) -> np.ndarray:
        """Some slices of one pulse, as ``(1, z, y, x)``."""
        with self._one_thread:
            waves = self._latest(pulses[0])
        axes = self._raster.axes
        places = [
            one[part] if axis == 2 else one for one, axis in zip(self._places, axes, strict=True)
        ]
        # The inverse transform is three matrices, since the voxels need not match the periods.
        for dim in np.argsort(axes)[::-1]:  # z first, which leaves the least
            matrix = np.exp(2j * np.pi * np.outer(places[dim], self._k[dim])).astype(np.complex64)
            waves = _along(dim, matrix, waves)
        pressure = waves.real * self._view_gain(*np.ix_(*places))
        return pressure.transpose(np.argsort(axes)[::-1])[None]

    def _waves(self, pulse: int) -> np.ndarray:
        """The spectrum of the initial pressure, along the raster's two axes and its normal."""
        waves = self._spectra(pulse)
        for dim, k in enumerate(self._across):
            waves = scipy.fft.fft(waves, len(k), dim, overwrite_x=True, workers=cores())
            if len(self._k[dim]) < len(k):
                waves = waves.compress(abs(k) <= self._k[2][-1], dim)
        rows_at_once = max(_SAMPLES_AT_ONCE // waves[0].size, cores())
        for some in track("Mapping the spectrum", slices(len(waves), rows_at_once)):
            parallel_for(lambda row: self._remap(waves[row], row), range(len(waves))[some])
        return waves

    def _spectra(self, pulse: int) -> np.ndarray:
        """The traces' spectra, each in its place."""
        traces = self._signals.read(range(pulse, pulse + 1), 0, len(self._taper))[:, 0]
        traces *= self._taper.astype(np.float32)
        rows, columns = self._raster.places[:, self._signals.elements]
        spectra = np.zeros((*self._raster.counts, len(self._gain)), np.complex64)
        for some in slices(len(traces), max(_SAMPLES_AT_ONCE // self._length, 1)):
            whole = scipy.fft.rfft(traces[some], self._length, workers=cores())
            spectra[rows[some], columns[some]] = whole[:, : len(self._gain)] * self._gain
        return spectra

    def _remap(self, waves: np.ndarray, row: int) -> None:
        """Turn one row's frequencies into wavenumbers along the normal, in place."""
        first, second, normal = (one.astype(np.float32) for one in self._k)
        count, finer = len(normal), _OVERSAMPLING * len(normal)
        times = np.fft.fftfreq(count, 1 / count).round().astype(int)
        padded = np.zeros((len(waves), finer), np.complex64)
        loss = np.sinc(times / finer).astype(np.float32) ** 2  # that of linear interpolation
        padded[:, times] = scipy.fft.ifft(waves) / loss
        fine = scipy.fft.fft(padded, overwrite_x=True).ravel()

        k = np.sqrt(first[row] ** 2 + second[:, None] ** 2 + normal**2)
        place = np.minimum(k, normal[-1]) * (_OVERSAMPLING / normal[1])
        below = place.astype(np.intp)
        share = place - np.floor(place)
        below += finer * np.arange(len(waves))[:, None]
        before = fine[below]
        heard = before + share * (fine[below + 1] - before)
        phase = np.float32(-2 * np.pi * self._middle) * k
        weight = (k <= normal[-1]) * normal / np.maximum(k, normal[1])
        waves.real, waves.imag = weight * np.cos(phase), weight * np.sin(phase)
        waves *= heard

    def _view_gain(self, first: np.ndarray, second: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """A whole plane's solid angle over the recorded one, which gives the scale of DAS."""
        is_heard = (depth > 0) & (depth < self._recorded_mm)
        depth = np.where(is_heard, depth, self._recorded_mm / 2)

        def view(*along: np.ndarray) -> np.ndarray:
            recorded, missed = (
                _solid_angle(along, self._widths, self._raster.pitches_mm, depth, reach)
                for reach in (self._recorded_mm, BEYOND_RECORDING * self._recorded_mm)
            )
            return recorded + UNRECORDED_SHARE * (missed - recorded)

        least = _LEAST_VIEW * view(*self._widths / 2)
        return np.float32(2 * np.pi) * is_heard / np.maximum(view(first, second), least)


def _solid_angle(
    along: tuple[np.ndarray, ...],
    widths: np.ndarray,
    pitches: np.ndarray,
    depth: np.ndarray,
    reach: float,
) -> np.ndarray:
    """Of the raster within `reach` of a voxel. A square of the same area stands for that disc."""
    half = np.sqrt(np.pi * (reach**2 - depth**2)) / 2
    sides = [
        [
            (np.clip(edge - place, -half, half) / depth).astype(np.float32)
            for edge in (-pitch / 2, width + pitch / 2)
        ]
        for place, width, pitch in zip(along, widths, pitches, strict=True)
    ]

    def to_corner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.arctan(a * b / np.sqrt(1 + a**2 + b**2))

    (left, right), (top, bottom) = sides
    return (
        to_corner(right, bottom)
        - to_corner(left, bottom)
        - to_corner(right, top)
        + to_corner(left, top)
    )


def _along(dim: int, matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
    """A matrix applied along one of three dimensions, without copying the array."""
    if dim == 0:
        return (matrix @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])
    return matrix @ array if dim == 1 else array @ matrix.T
