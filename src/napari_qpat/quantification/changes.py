"""From the µa of one image to that of another at the same place, by the physics of light.

A network's estimate leans on what it has learned that samples look like, which would bend a
spectrum or a time course. How two images of one place differ needs no such guess: µa changes as
pressure does, over the change of fluence that follows.
"""

import numpy as np
from scipy import ndimage
from skimage.transform import downscale_local_mean

from ..data.resampling import enlarged
from ..optics.directions import EDGES
from ..optics.transport import ROUGH, transport
from ..runtime.progress import watch

_STEPS = (1.5, 1.5, 1.0)
"""Over-relaxation of each round. More rounds would amplify the error of the baseline's level."""
_SIDE = 40
"""Light is followed on about this many cells a side, since only a ratio of fluences counts."""
_FAINT = 0.1
"""Below this share of the mean pressure, a pixel follows its surroundings."""
_SURROUNDINGS_MM = 1.0
_LEAST_LIKENESS = 0.4
"""The cosine between two images of one sample is near 1, and with noise alone near 0."""
_MOST_CHANGE = 10.0


class Baseline:
    """A finite image with its µa, which is NaN outside the sample, lit from all round."""

    def __init__(
        self, pressure: np.ndarray, mua: np.ndarray, musp: float, spacing: float, beam_width: float
    ) -> None:
        inside = np.isfinite(mua)
        self._mua, self._level = np.nan_to_num(mua), abs(pressure[inside]).mean()
        self._pressure = (np.maximum(pressure / self._level, 0) * inside).astype(np.float32)
        self._factor = max(round(max(mua.shape) / _SIDE), 1)
        self._cell, self._inside = self._factor * spacing, self._coarse(inside)
        self._beam_width = beam_width
        self._fluence = self._light(self._coarse(self._mua), musp)
        self._near = self._surroundings(self._pressure**2)

    def _coarse(self, plane: np.ndarray) -> np.ndarray:
        return downscale_local_mean(plane.astype(np.float32), self._factor)

    def _fine(self, cells: np.ndarray) -> np.ndarray:
        return enlarged(cells, self._factor, self._mua.shape)

    def _surroundings(self, plane: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(self._coarse(plane), _SURROUNDINGS_MM / self._cell)

    def _light(self, mua: np.ndarray, musp: float) -> np.ndarray:
        with watch(None):
            fluence = transport(
                mua, musp * self._inside, self._cell, list(EDGES), 0.9, self._beam_width, ROUGH
            )
        return np.maximum(fluence, 1e-9)

    def is_shown_by(self, pressure: np.ndarray) -> bool:
        """Whether another finite image shows this sample. That of a missed shot does not."""
        ours, theirs = self._coarse(self._pressure), self._coarse(pressure / self._level)
        theirs *= self._inside
        lengths = np.linalg.norm(ours) * np.linalg.norm(theirs)
        return bool(np.vdot(ours, theirs) > _LEAST_LIKENESS * lengths)

    def factor(self, pressure: np.ndarray, musp: float) -> np.ndarray:
        """What µa is multiplied by, to give another finite image of the same scale."""
        product = self._pressure * (pressure / self._level).astype(np.float32)
        square = self._pressure**2
        overall = float(product.sum() / square.sum())
        nearby = (self._surroundings(product) + _FAINT**2 * overall) / (self._near + _FAINT**2)
        ratio = (product + _FAINT**2 * self._fine(nearby)) / (square + _FAINT**2)
        ratio = np.clip(ratio, abs(overall) / _MOST_CHANGE, abs(overall) * _MOST_CHANGE)
        undimmed, dimming = self._coarse(self._mua * ratio), np.ones_like(self._fluence)
        for step in _STEPS:
            mismatch = self._fluence / self._light(undimmed * dimming, musp) / dimming
            dimming = np.clip(dimming * mismatch**step, 1 / _MOST_CHANGE, _MOST_CHANGE)
        return np.minimum(ratio * self._fine(dimming), _MOST_CHANGE**2)
