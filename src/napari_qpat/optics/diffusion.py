"""The diffusion approximation on a coarse grid: quick, and right where light varies slowly."""

from functools import lru_cache

import numpy as np
from scipy import linalg, ndimage

_ESCAPE = 0.6
"""The flux out of a free surface, per unit of fluence there."""
_CLEAR = 0.02
"""A cell thinner than this many transport lengths holds no medium."""


class Diffusion:
    """Solves µa Φ − ∇·D∇Φ = source, with D = 1 / (dimensions · transport).

    Parameters
    ----------
    absorption, transport
        µa and µa + µs′ on the fine grid, in 1/mm. Light that reaches a clear surrounding is lost.
    spacing
        The fine grid's pixel size.
    cell
        About how wide a coarse cell should be, in the same unit.
    """

    def __init__(
        self,
        absorption: np.ndarray,
        transport: np.ndarray,
        spacing: float,
        cell: float,
        dimensions: int = 2,
    ) -> None:
        factor = max(cell / spacing, 1)
        (self._down, self._d_down), (self._across, self._d_across) = (
            _interpolation(count, max(round(count / factor), 2), spacing)
            for count in transport.shape
        )
        self._pixel_area = spacing**2
        area = self._collect(np.ones_like(transport))
        absorbed, transport = self._collect(absorption), self._collect(transport) / area
        width = np.sqrt(area.mean())
        outside = ~ndimage.binary_fill_holes(transport * width > _CLEAR)
        half = dimensions * np.maximum(transport * width, _CLEAR) / 2  # half a cell's resistance
        down, across = width / (half[1:] + half[:-1]), width / (half[:, 1:] + half[:, :-1])
        diagonal = absorbed + outside * width * _ESCAPE
        escape = width / (half + 1 / _ESCAPE)
        for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
            diagonal[edge] += escape[edge]
        band = np.zeros((diagonal.shape[1] + 1, *diagonal.shape), np.float32)
        band[0], band[1, :, :-1], band[-1, :-1] = diagonal, -across, -down
        band[0, :, 1:] += across
        band[0, :, :-1] += across
        band[0, 1:] += down
        band[0, :-1] += down
        band = band.reshape(len(band), -1)
        self._factor = linalg.cholesky_banded(band, lower=True, check_finite=False), True

    def _collect(self, fine: np.ndarray) -> np.ndarray:
        return self._down.T @ fine @ self._across * self._pixel_area

    def _solve(self, collected: np.ndarray) -> np.ndarray:
        solution = linalg.cho_solve_banded(self._factor, collected.ravel(), check_finite=False)
        return solution.reshape(collected.shape)

    def fluence(self, source: np.ndarray) -> np.ndarray:
        """The fluence of an isotropic source, both on the fine grid."""
        return self._down @ self._solve(self._collect(source)) @ self._across.T

    def fluence_and_gradient(
        self, source: np.ndarray, flux_x: np.ndarray, flux_y: np.ndarray
    ) -> np.ndarray:
        """Φ, ∂Φ/∂x and ∂Φ/∂y, where the source also drives a flux."""
        driven = self._down.T @ flux_x @ self._d_across + self._d_down.T @ flux_y @ self._across
        coarse = self._solve(self._collect(source) + driven * self._pixel_area)
        level, slope = coarse @ self._across.T, coarse @ self._d_across.T
        return np.stack([self._down @ level, self._down @ slope, self._d_down @ level])


@lru_cache(maxsize=16)
def _interpolation(fine: int, coarse: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Matrices from `coarse` cells to the values and the derivatives at `fine` pixels."""

    def hats(pixel: np.ndarray) -> np.ndarray:
        place = np.clip(pixel * coarse / fine - 0.5, 0, coarse - 1)
        return np.maximum(1 - abs(place[:, None] - np.arange(coarse)), 0).astype(np.float32)

    return hats(np.arange(fine) + 0.5), np.diff(hats(np.arange(fine + 1)), axis=0) / np.float32(
        spacing
    )


def enlarged(cells: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate cells of `factor` pixels a side to an image, which the last may overhang."""
    down, across = (
        _interpolation(count * factor, count, 1)[0][:side]
        for count, side in zip(cells.shape, shape, strict=True)
    )
    return down @ cells @ across.T
