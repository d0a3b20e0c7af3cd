"""Affine refinement by Gauss-Newton, on the correlation of an image with the ink's appearance."""

import numpy as np
import scipy.fft
from scipy import ndimage
from skimage.transform import downscale_local_mean

from ..data.resampling import scaling_matrix, warp_antialiased, whole_factor
from ..measure.scores import ncc
from .appearance import Appearance
from .search import band_pass

_MOST_DISTORTION = 1.45
"""The largest ratio of stretch in two directions, beyond which a fit has run away."""
_BROADEST_DETAIL = 1 / 14
"""As a share of the image's side; broader changes are shading. It is empirical."""
_LEAST_IMPROVEMENT = 1e-4
"""In the correlation, for a step to be taken."""
_LEAST_GAIN = 0.3
"""A step is divided by the fitted gain, and this limits it where the two are hardly alike."""


class Refiner:
    """Matrices take the image's (row, column, 1) to the photograph's."""

    def __init__(self, ink: np.ndarray, ink_spacing: float, image: Appearance) -> None:
        self._image, self._shape = image, image.values.shape
        # The ink is brought to about the image's pixel size once, not at every step.
        factor = whole_factor(image.spacing / ink_spacing)
        self._shrink = scaling_matrix(factor)
        self._ink = warp_antialiased(ink, self._shrink, tuple(n // factor for n in ink.shape))
        self._padded = tuple(scipy.fft.next_fast_len(n + n // 8) for n in self._shape)
        self._margin = [
            (padded - n) // 2 for padded, n in zip(self._padded, self._shape, strict=True)
        ]
        self._gain = image.gain(self._padded) if image.wavenumber else None

    def _predicted(self, matrix: np.ndarray) -> np.ndarray:
        top, left = self._margin
        to_ink = np.linalg.solve(self._shrink, matrix) @ [[1, 0, -top], [0, 1, -left], [0, 0, 1]]
        ink = ndimage.affine_transform(self._ink, to_ink, output_shape=self._padded, order=1)
        rendered = self._image.render(ink, self._gain)
        return rendered[top : top + self._shape[0], left : left + self._shape[1]]

    def refine(self, matrix: np.ndarray, blur: float, steps: int) -> tuple[float, np.ndarray]:
        """The correlation, and the matrix. `blur` is a share of the image's side."""
        side = np.sqrt(np.prod(self._shape))
        stride = max(int(blur * side), 1)

        def detail(values: np.ndarray) -> np.ndarray:
            rows, columns = np.array(values.shape) // stride * stride
            small = downscale_local_mean(values[:rows, :columns], stride)
            small = band_pass(small, blur * side / stride, _BROADEST_DETAIL * side / stride)
            return (small - small.mean()) / (small.std() or 1)

        wanted = detail(self._image.values)
        best_score, best_matrix = -1.0, matrix
        y, x = (np.indices(wanted.shape) + 0.5) * stride - 0.5
        for _ in range(steps + 1):
            predicted = detail(self._predicted(matrix))
            score = ncc(predicted, wanted)
            longer, shorter = np.linalg.svd(matrix[:2, :2], compute_uv=False)
            if score < best_score + _LEAST_IMPROVEMENT or longer > _MOST_DISTORTION * shorter:
                break
            best_score, best_matrix = score, matrix
            # The image is fitted by the prediction, and its derivatives by the six affine terms.
            d_dy, d_dx = np.gradient(predicted, stride)
            terms = [d_dy * y, d_dy * x, d_dy, d_dx * y, d_dx * x, d_dx, predicted]
            design = np.stack(terms).reshape(len(terms), -1)
            *change, gain = np.linalg.lstsq(design @ design.T, design @ wanted.ravel())[0]
            update = np.eye(3)
            update[:2] += np.reshape(change, (2, 3)) / max(gain, _LEAST_GAIN)
            matrix = matrix @ update
        return best_score, best_matrix
