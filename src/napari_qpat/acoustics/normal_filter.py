"""AᵀA of a plane, approximately, as one filter of the image. It takes a twentieth of the time.

From afar, an element hears only the plane waves that run toward it. So AᵀA multiplies a wave by the
power gain at its frequency, and by the weight of the rays per radian around its direction. Those
rays differ from place to place, which a filter cannot follow: it serves to foresee a gradient, and
never to define the image.
"""

from functools import lru_cache

import numpy as np
import scipy.fft

from .engines.choice import Array
from .geometry import CELL, Rays
from .operator import WhitenedOperator

_PADDING = 1.08
"""The image's sides are padded by this factor, so that opposite edges hardly mix; empirical."""
_PLACES = 7
"""Rays are counted at so many places along each side."""
_DIRECTIONS = 36
"""They are counted in so many directions through half a turn."""
_BEST_HEARD = 0.9
"""Short waves take this quantile of the places, since too low a gain would be unstable."""
_LONG_WAVES = 4
"""Up to about so many waves across the grid span all places, and take their mean."""
_LONGEST_WAVE = 0.3
"""In waves across the grid. A uniform image counts as this, since the grid has edges."""
_STREAK_LENGTH = 0.9
"""As a share of the grid. Where rays are few, the best heard image is a streak along one arc."""
_MOST_STREAKED = 2.5
"""Where streaks raise the highest gain by more than this, no filter is like AᵀA; empirical."""
_UNHEARD, _MOST_UNHEARD = 0.1, 0.15
"""A direction with under the first share of the mean weight is not heard at a place. With more than
the second share of those, what fills the gaps would settle far later than a filter foresees."""
_GAIN_STEPS = 8
"""The gain is tabulated at so many steps to one wave across the grid."""


class NormalFilter:
    """Takes an image to about ``model.adjoint(model.forward(image))``."""

    def __init__(self, model: WhitenedOperator) -> None:
        self._engine = engine = model.engine
        scaling = model.operator.diagonal_preconditioner
        self._padded = tuple(
            scipy.fft.next_fast_len(round(_PADDING * side), real=True) for side in scaling.shape
        )
        density, strongest = _rays_by_direction(engine.rays, scaling)
        smooth, streaks = _gain_tables(model, density, strongest)
        table = np.sqrt(smooth**2 + streaks**2)
        is_surrounded = np.mean(density < _UNHEARD * density.mean()) < _MOST_UNHEARD
        self.is_apt = bool(is_surrounded and table.max() < _MOST_STREAKED * smooth.max())
        """Whether the elements hear nearly all directions everywhere, and are dense enough."""
        gain = _gain_of_waves(table.astype(np.float32), self._padded)
        self._gain, self._strength = engine.put(gain), engine.put(scaling**-0.5)
        self.step = engine.put(scaling / (gain.max() or 1))
        """Each pixel's longest stable step."""

    def __call__(self, images: Array) -> Array:
        # Axis by axis, so that the rows of padding are not transformed.
        engine, width = self._engine, self._padded[1]
        spectra = engine.filter_columns(engine.rfft(self._strength * images, width), self._gain)
        return self._strength * engine.irfft(spectra, width)[..., : images.shape[-1]]


def _gain_tables(
    model: WhitenedOperator, density: np.ndarray, strongest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gain from all rays, and that of a streak, as ``(frequency, direction)``.

    The frequencies go evenly from 0 to 2 waves a pixel.
    """
    rays = model.engine.rays
    side, steps = max(rays.shape), _GAIN_STEPS * max(rays.shape)
    frequency = np.maximum(np.arange(2 * steps) / steps, _LONGEST_WAVE / side)[:, None]
    is_long = 1 / (1 + (frequency * side / _LONG_WAVES) ** 2)
    per_radian = is_long * density.mean(0) + (1 - is_long) * np.quantile(density, _BEST_HEARD, 0)
    power = model.power_gain(frequency / rays.pitch) / rays.pitch
    return power / frequency * per_radian, power * (_STREAK_LENGTH * side * strongest.mean(0))


def _gain_of_waves(table: np.ndarray, padded: tuple[int, ...]) -> np.ndarray:
    """A table's nearest entries to the waves of ``rfft2``, with those of their aliases."""
    return table.take(_nearest_entries(len(table), padded)).sum(0)


@lru_cache(maxsize=1)
def _nearest_entries(frequencies: int, padded: tuple[int, ...]) -> np.ndarray:
    """In a flattened table, for each wave's two aliases and for itself."""

    def look_up(down: np.ndarray, across: np.ndarray) -> np.ndarray:
        row = (np.sqrt(down**2 + across**2) * (frequencies / 2) + 0.5).astype(np.intp)
        return row * _DIRECTIONS + _direction(down, across)

    down = np.fft.fftfreq(padded[0]).astype(np.float32)[:, None]
    across = np.fft.rfftfreq(padded[1]).astype(np.float32)
    alias = np.where(down < 0, down + 1, down - 1)
    return np.stack([look_up(alias, across), look_up(down, across - 1), look_up(down, across)])


def _rays_by_direction(rays: Rays, scaling: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rays' squared weights as ``(place, direction)``: the sum per radian, and the largest."""
    assert rays.weights is not None
    nodes = (np.linspace(0, (side - 1) // CELL, _PLACES).round().astype(int) for side in rays.shape)
    rows, columns = (one.ravel() for one in np.meshgrid(*nodes))
    squares = rays.weights[:, rows, columns] ** 2 * scaling[CELL * rows, CELL * columns]
    down = CELL * rays.pitch * rows - rays.y[:, None]
    across = CELL * rays.pitch * columns - rays.x[:, None]
    before, share = np.divmod(np.arctan2(down, across) * _DIRECTIONS / np.pi, 1)
    sums, largest = np.zeros((2, len(rows) * _DIRECTIONS))
    for direction, part in ((before, 1 - share), (before + 1, share)):
        cells = (_DIRECTIONS * np.arange(len(rows)) + direction.astype(int) % _DIRECTIONS).ravel()
        np.add.at(sums, cells, (part * squares).ravel())
        np.maximum.at(largest, cells, squares.astype(float).ravel())
    return sums.reshape(len(rows), -1) * _DIRECTIONS / np.pi, largest.reshape(len(rows), -1)


def _direction(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The nearest of the `_DIRECTIONS`."""
    return np.rint(np.arctan2(down, across) * (_DIRECTIONS / np.pi)).astype(np.intp) % _DIRECTIONS
