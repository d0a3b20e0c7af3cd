"""From the µa of one image to that of another at the same place, by the physics of light.

A network's estimate leans on what it has learned that samples look like, which would bend a
spectrum or a time course. How two images of one place differ needs no such guess: µa changes as
pressure does, over the change of fluence that follows.
"""

import numpy as np
from scipy import ndimage

from ..core.progress import watch
from .directions import EDGES
from .transport import ROUGH, transport

_ROUNDS = 4
_FAINT = 0.1
"""Below this share of the mean pressure, a pixel follows its surroundings."""
_SURROUNDINGS_MM = 1.0
_MOST_CHANGE = 10.0


class Baseline:
    """A finite image with its µa, which is NaN outside the medium, lit from all round."""

    def __init__(
        self, pressure: np.ndarray, mua: np.ndarray, musp: float, spacing: float, beam_width: float
    ) -> None:
        self._medium, self._spacing, self._beam_width = np.isfinite(mua), spacing, beam_width
        self._mua, self._level = np.nan_to_num(mua), abs(pressure[self._medium]).mean()
        self._pressure = np.maximum(pressure / self._level, 0) * self._medium
        self._fluence = self._light(self._mua, musp)

    def _light(self, mua: np.ndarray, musp: float) -> np.ndarray:
        with watch(None):
            fluence = transport(
                mua, musp * self._medium, self._spacing, list(EDGES), 0.9, self._beam_width, ROUGH
            )
        return np.maximum(fluence, 1e-9)

    def factor(self, pressure: np.ndarray, musp: float) -> np.ndarray:
        """What µa is multiplied by, to give another finite image of the same scale."""
        product, square = self._pressure * pressure / self._level, self._pressure**2
        overall = product.sum() / square.sum()
        near = [
            ndimage.gaussian_filter(v, _SURROUNDINGS_MM / self._spacing) for v in (product, square)
        ]
        nearby = (near[0] + _FAINT**2 * overall) / (near[1] + _FAINT**2)
        ratio = (product + _FAINT**2 * nearby) / (square + _FAINT**2)
        factor = ratio = np.clip(ratio, abs(overall) / _MOST_CHANGE, abs(overall) * _MOST_CHANGE)
        for _ in range(_ROUNDS):
            dimming = self._fluence / self._light(self._mua * factor, musp)
            factor = np.minimum(ratio * dimming, _MOST_CHANGE**2)
        return factor
