"""Time reversal in two dimensions, as wave simulations reconstruct.

The recorded pressure is forced on the elements, last sample first. Unlike backprojection this
favours long waves, which even a sparse array can hold in, and the array echoes its own sound.
"""

import numpy as np

from ..data.grid import Grid
from ..data.probe import Probe
from ..runtime.jit import reordering_kernel

_COURANT = 0.7
"""Pixels that sound travels in a step. Its dispersion is undone on the way back."""
_MARGIN = 12
"""Pixels between the array and the absorbing edges."""


def time_reversed(
    pressure: np.ndarray, grid: Grid, probe: Probe, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """The image of an initial pressure, with `noise` as a share of the signals' spread."""
    places = np.stack([probe.y_mm - grid.y[0], probe.x_mm - grid.x[0]]) / grid.spacing_mm
    places = places.round().astype(int)
    before = _MARGIN - np.minimum(places.min(1), 0)
    after = _MARGIN + np.maximum(places.max(1) - grid.shape, 0)
    field = np.pad(pressure.astype(np.float32), np.transpose([before, after]))
    elements = np.unique(np.ravel_multi_index(tuple(places + before[:, None]), field.shape))
    signals = np.zeros(
        (round(rng.uniform(1.05, 1.45) * max(field.shape) / _COURANT), len(elements))
    )
    _propagate(field, elements, signals, forced=False)
    signals += noise * signals.std() * rng.standard_normal(signals.shape)
    field = _propagate(np.zeros_like(field), elements, signals[::-1].copy(), forced=True)
    return field[before[0] : -after[0], before[1] : -after[1]]


@reordering_kernel
def _propagate(
    start: np.ndarray, elements: np.ndarray, signals: np.ndarray, forced: bool
) -> np.ndarray:
    """The field, from rest, after a step for each row of `signals`, which it fills or obeys."""
    now, previous = start.copy(), start.copy()
    (rows, columns), courant_squared = start.shape, np.float32(_COURANT**2)
    centre_weight, mur_weight = (
        np.float32(2 - 4 * courant_squared),
        np.float32((_COURANT - 1) / (_COURANT + 1)),
    )
    for signal in signals:
        for i in range(1, rows - 1):
            above, left, here, right = now[i - 1, 1:], now[i], now[i, 1:], now[i, 2:]
            below, out = now[i + 1, 1:], previous[i, 1:]
            for j in range(columns - 2):
                near = above[j] + below[j] + left[j] + right[j]
                # The constant keeps the field ahead of the waves out of slow, denormal numbers.
                out[j] = (
                    centre_weight * here[j] + courant_squared * near - out[j] + np.float32(1e-20)
                )
            for edge, inner in ((0, 1), (columns - 1, columns - 2)):  # Mur's absorbing edges
                previous[i, edge] = now[i, inner] + mur_weight * (previous[i, inner] - now[i, edge])
        for edge, inner in ((0, 1), (rows - 1, rows - 2)):
            for j in range(columns):
                previous[edge, j] = now[inner, j] + mur_weight * (previous[inner, j] - now[edge, j])
        now, previous = previous, now
        flat = now.reshape(-1)
        for number, element in enumerate(elements):
            if forced:
                flat[element] = signal[number]
            else:
                signal[number] = flat[element]
    return now
