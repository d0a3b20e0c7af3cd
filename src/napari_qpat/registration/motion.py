"""Where each point of one image of an animal lies in another: a turn and a shift, then a bend.

Images are compared on square cells, by their fine detail over its local size. So the fading of
light, a dye or another pulse energy does not count, and a vessel weighs little more than an edge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import fft, ndimage

from ..data.history import read_provenance
from ..data.images import pixel_size, pixels_to_mm
from .appearance import expected_appearance
from .search import band_pass

MOST_TURN_DEG = 40
_TURN_STEP_DEG = 4
_CELLS = 128
"""Along the longer side of the field: about 0.2 mm each for a mouse. Sizes below are in cells."""
_FINE_BAND, _COARSE_BAND = (0.8, 3.0), (1.6, 5.0)
"""The blurs between which lies the detail that is compared."""
_CONTRAST_BLUR = 5.0
_BENDING = (("coarse", 16.0, 4), ("coarse", 8.0, 3), ("fine", 7.0, 4))
"""Rounds of Lucas–Kanade: the detail, the blur over which the shift is smooth, and the steps."""
_STIFFNESS = 0.05
"""Of the mean squared gradient. Where an image shows less, it moves as its surroundings do."""
_WINDOW_BLOCK = 4
"""Windows are broad, so their sums are taken on blocks of this many cells a side."""


def cell_size(image: xr.DataArray) -> float:
    """The side in mm of the cells on which an image is compared."""
    pixel = pixel_size(image)
    return max(np.multiply(pixel, image.shape[-2:]).max() / _CELLS, min(pixel))


def sample(values: np.ndarray, places: np.ndarray, mode: str = "constant") -> np.ndarray:
    """An array's values at ``(2, ...)`` rows and columns, by linear interpolation."""
    return ndimage.map_coordinates(values, places, order=1, mode=mode)


def sample_on_grid(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`sample` of ``(..., y, x)`` at every pair of these, which can be done an axis at a time.

    Beyond its edges, the array has the values that it has at them.
    """
    sampled = values
    for axis, wanted in ((-1, columns), (-2, rows)):
        wanted = np.clip(wanted, 0, values.shape[axis] - 1)
        below, above = (sampled.take(end(wanted).astype(int), axis) for end in (np.floor, np.ceil))
        share = wanted % 1 if axis == -1 else wanted[:, None] % 1
        sampled = below * (1 - share) + above * share
    return sampled.astype(values.dtype, copy=False)


def grid_axes(matrix: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Where an array's rows and its columns lie after a matrix that neither turns nor shears."""
    return [matrix[n, n] * np.arange(length) + matrix[n, 2] for n, length in enumerate(shape)]


def transformed(matrix: np.ndarray, places: np.ndarray) -> np.ndarray:
    """``(2, rows, columns)`` places, after a matrix that takes ``(row, column, 1)``."""
    return np.einsum("ij,jyx->iyx", matrix[:2, :2], places) + matrix[:2, 2, None, None]


class Detail:
    """One plane on cells whose y and x rise with their rows and columns."""

    def __init__(self, plane: xr.DataArray, cell_mm: float) -> None:
        probe = read_provenance(plane).acquisition.summary
        oscillates = probe and probe.linear and plane.attrs.get("quantity") != "ultrasound"
        values = expected_appearance(plane).values if oscillates else np.asarray(plane, float)
        values = np.nan_to_num(values, posinf=0, neginf=0)
        values = (values - np.median(values)) / (np.ptp(values) or 1)
        ratio = cell_mm / np.array(pixel_size(plane))
        self.shape = tuple(np.maximum(np.round(plane.shape / ratio), 2).astype(int))
        to_mm = np.diag([cell_mm, cell_mm, 1])
        middle_mm = np.array([plane[axis].values[[0, -1]].mean() for axis in "yx"])
        to_mm[:2, 2] = middle_mm - cell_mm * self.middle
        self.to_pixels = np.linalg.solve(pixels_to_mm(plane), to_mm)
        """Takes a cell's ``(row, column, 1)`` to the plane's."""
        smooth = ndimage.gaussian_filter(values.astype(np.float32), np.maximum(ratio - 1, 0) / 2)
        cells = sample_on_grid(smooth, *grid_axes(self.to_pixels, self.shape))
        self.fine, self.coarse = (_evened(cells, band) for band in (_FINE_BAND, _COARSE_BAND))

    @property
    def middle(self) -> np.ndarray:
        """The ``(row, column)`` of the centre."""
        return (np.array(self.shape) - 1) / 2


def _evened(cells: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    detail = band_pass(cells, *band)
    contrast = ndimage.gaussian_filter(abs(detail), _CONTRAST_BLUR)
    return np.arcsinh(detail / (contrast + (contrast.mean() or 1)))


@dataclass(frozen=True)
class Pose:
    """A turn and a shift."""

    matrix: np.ndarray
    """Takes a ``(row, column, 1)`` of the target's cells to the template's."""
    correlation: float


class Template:
    """An image that is looked for in others, whose cells are of its own size."""

    def __init__(self, detail: Detail, target_shape: tuple[int, ...]) -> None:
        self.detail, self._target_shape = detail, target_shape
        halved = np.maximum(detail.shape, target_shape) // 2 + 1
        self._padded = tuple(fft.next_fast_len(n + n // 2, real=True) for n in halved)

    @cached_property
    def _turned(self) -> tuple[list[np.ndarray], np.ndarray]:
        """Each turn about the middles, and the spectrum of every second cell after it."""
        matrices, spectra = [], []
        places = 2 * np.indices(self._padded)
        for angle in np.deg2rad(np.arange(-MOST_TURN_DEG, MOST_TURN_DEG + 1, _TURN_STEP_DEG)):
            matrix = np.eye(3)
            matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            matrix[:2, 2] = self.detail.middle - matrix[:2, :2] @ np.subtract(self._padded, 1)
            turned = sample(self.detail.coarse, transformed(matrix, places))
            matrices.append(matrix)
            spectra.append(fft.rfft2(turned / (np.linalg.norm(turned) or 1)))
        return matrices, np.array(spectra)

    def pose_in(self, target: Detail) -> Pose:
        """The turn and shift of the highest correlation."""
        matrices, spectra = self._turned
        halved = target.coarse[::2, ::2]
        spectrum = fft.rfft2(halved / (np.linalg.norm(halved) or 1), self._padded)
        correlations = fft.irfft2(spectra * spectrum.conj(), self._padded)
        padded = np.array(self._padded)
        centred = (padded - halved.shape) // 2
        if correlations.max() > 0:
            turn, *peak = np.unravel_index(correlations.argmax(), correlations.shape)
        else:  # one of the two is blank
            turn, peak = len(matrices) // 2, centred
        shift = np.eye(3)
        shift[:2, 2] = 2 * ((peak - centred + padded // 2) % padded - padded // 2 + centred)
        return Pose(matrices[turn] @ shift, float(correlations.max()))

    def places_of(self, target: Detail) -> np.ndarray:
        """``(2, rows, columns)``: where each of the target's cells lies in the template."""
        matrix, cells = self.pose_in(target).matrix, np.indices(target.shape)
        bend = np.zeros((2, *target.shape), np.float32)
        for band, window, steps in _BENDING:
            own, wanted = getattr(self.detail, band), getattr(target, band)
            for _ in range(steps):
                moved = sample(own, transformed(matrix, cells + bend))
                bend = _lucas_kanade(moved, wanted, bend, window)
        return transformed(matrix, cells + bend)


def _lucas_kanade(
    moved: np.ndarray, wanted: np.ndarray, bend: np.ndarray, window: float
) -> np.ndarray:
    """The smooth shifts that best turn one image, already moved by `bend`, into another."""
    dy, dx = np.gradient((moved + wanted) / 2)
    change = wanted - moved + dy * bend[0] + dx * bend[1]
    products = np.stack([dy * dy, dy * dx, dx * dx, dy * change, dx * change])
    sums = _block_means(products)
    near, far = (
        ndimage.gaussian_filter(sums, width / _WINDOW_BLOCK, mode="constant", axes=(1, 2))
        for width in (window, 3 * window)
    )
    yy, yx, xx, y_change, x_change = near + _STIFFNESS * far
    damping = 1e-3 * (yy + xx).mean() + 1e-12
    yy, xx = yy + damping, xx + damping
    shifts = np.stack([xx * y_change - yx * x_change, yy * x_change - yx * y_change])
    shifts /= yy * xx - yx**2
    rows, columns = ((np.arange(length) + 0.5) / _WINDOW_BLOCK - 0.5 for length in moved.shape)
    return sample_on_grid(shifts, rows, columns)


def _block_means(planes: np.ndarray) -> np.ndarray:
    from skimage.transform import downscale_local_mean

    return downscale_local_mean(planes, (1, _WINDOW_BLOCK, _WINDOW_BLOCK))
