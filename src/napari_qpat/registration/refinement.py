"""Affine refinement by Gauss-Newton, on the correlation of an image with the ink's appearance."""

import numpy as np
import scipy.fft
from scipy import ndimage

from ..measure.scores import ncc
from .appearance import Appearance
from .ink import resampled
from .search import contrast, shrinking

_MOST_DISTORTION = 1.45
"""The largest ratio of stretch in two directions, beyond which a fit has run away."""


class Refiner:
    """Matrices take the image's (row, column, 1) to the photograph's."""

    def __init__(self, ink: np.ndarray, ink_spacing: float, image: Appearance) -> None:
        self._image, self._shape = image, image.values.shape
        # The ink is brought to about the image's pixel size once, not at every step.
        factor = max(int(image.spacing / ink_spacing + 0.1), 1)
        self._shrink = shrinking(factor)
        self._ink = resampled(ink, self._shrink, tuple(n // factor for n in ink.shape))
        self._padded = tuple(scipy.fft.next_fast_len(n + n // 8) for n in self._shape)
        self._margin = [
            (padded - n) // 2 for padded, n in zip(self._padded, self._shape, strict=True)
        ]
        self._gain = image.gain(self._padded) if image.wavenumber else None

    def _predicted(self, matrix: np.ndarray) -> np.ndarray:
        top, left = self._margin
        to_ink = np.linalg.solve(self._shrink, matrix) @ [[1, 0, -top], [0, 1, -left], [0, 0, 1]]
        ink = ndimage.affine_transform(self._ink, to_ink, output_shape=self._padded, order=1)
        return self._image.of(ink, self._gain)[
            top : top + self._shape[0], left : left + self._shape[1]
        ]

    def refine(self, matrix: np.ndarray, blur: float, steps: int) -> tuple[float, np.ndarray]:
        """The correlation, and the matrix. `blur` is a share of the image's side."""
        side = np.sqrt(np.prod(self._shape))
        stride = max(int(blur * side), 1)

        def detail(values: np.ndarray) -> np.ndarray:
            rows, columns = (n // stride for n in values.shape)
            small = values[: rows * stride, : columns * stride].reshape(
                rows, stride, columns, stride
            )
            small = contrast(small.mean((1, 3)), blur * side / stride, side / 14 / stride)
            return (small - small.mean()) / (small.std() or 1)

        wanted, best = detail(self._image.values), (-1.0, matrix)
        y, x = (np.indices(wanted.shape) + 0.5) * stride - 0.5
        for _ in range(steps + 1):
            predicted = detail(self._predicted(matrix))
            score, stretches = (
                ncc(predicted, wanted),
                np.linalg.svd(matrix[:2, :2], compute_uv=False),
            )
            if score < best[0] + 1e-4 or stretches[0] > _MOST_DISTORTION * stretches[1]:
                break
            best = score, matrix
            columns = [
                slope * part for slope in np.gradient(predicted, stride) for part in (y, x, 1)
            ]
            design = np.stack([*columns, predicted]).reshape(7, -1)
            *change, gain = np.linalg.lstsq(design @ design.T, design @ wanted.ravel())[0]
            matrix = matrix @ (
                np.eye(3) + np.pad(np.reshape(change, (2, 3)), ((0, 1), (0, 0))) / max(gain, 0.3)
            )
        return best
