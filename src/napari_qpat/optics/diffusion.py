"""The diffusion approximation on a coarse grid: quick, and right where light varies slowly."""

from functools import lru_cache

import numpy as np
from scipy import linalg, ndimage

from ..data.resampling import interpolation_matrix

_ESCAPE = 0.6
"""The flux out of a free surface, per unit of fluence there: ½ in space, and 2/π in a plane."""
_CLEAR = 0.02
"""A cell thinner than this many transport lengths holds no medium."""


class Diffusion:
    """Solves µa Φ − ∇·D∇Φ = source by finite volumes, with D = 1 / (dimensions · transport).

    Parameters
    ----------
    absorption, transport
        µa and µa + µs′ on the fine grid, in 1/mm. Light that reaches a clear surrounding is lost.
    spacing
        The fine grid's pixel size.
    cell
        About how wide a coarse cell should be, in the same unit.
    dimensions
        2 for light that stays in the plane, or 3.
    """

    def __init__(
        self,
        absorption: np.ndarray,
        transport: np.ndarray,
        spacing: float,
        cell: float,
        dimensions: int = 2,
    ) -> None:
        pixels_per_cell = max(cell / spacing, 1)
        self._along_y, self._d_dy = _cells_to_pixels(transport.shape[0], pixels_per_cell, spacing)
        self._along_x, self._d_dx = _cells_to_pixels(transport.shape[1], pixels_per_cell, spacing)
        self._pixel_area = spacing**2
        area = self._integrate(np.ones_like(transport))
        width = np.sqrt(area.mean())
        optical_thickness = self._integrate(transport) / area * width
        outside = ~ndimage.binary_fill_holes(optical_thickness > _CLEAR)

        # Between two cells' centres, light meets half the resistance of each.
        half_resistance = dimensions * np.maximum(optical_thickness, _CLEAR) / 2
        conductance_y = width / (half_resistance[1:] + half_resistance[:-1])
        conductance_x = width / (half_resistance[:, 1:] + half_resistance[:, :-1])
        loss = self._integrate(absorption) + outside * width * _ESCAPE
        escape = width / (half_resistance + 1 / _ESCAPE)
        for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
            loss[edge] += escape[edge]
        bands = _lower_bands(loss, conductance_y, conductance_x)
        self._cholesky = linalg.cholesky_banded(bands, lower=True, check_finite=False)

    def _integrate(self, fine: np.ndarray) -> np.ndarray:
        """The integral over each coarse cell."""
        return self._along_y.T @ fine @ self._along_x * self._pixel_area

    def _solve(self, power: np.ndarray) -> np.ndarray:
        fluence = linalg.cho_solve_banded((self._cholesky, True), power.ravel(), check_finite=False)
        return fluence.reshape(power.shape)

    def fluence(self, source: np.ndarray) -> np.ndarray:
        """The fluence of an isotropic source, both on the fine grid."""
        return self._along_y @ self._solve(self._integrate(source)) @ self._along_x.T

    def fluence_and_gradient(
        self, source: np.ndarray, flux_x: np.ndarray, flux_y: np.ndarray
    ) -> np.ndarray:
        """Φ, ∂Φ/∂x and ∂Φ/∂y, where the source also drives a flux."""
        inflow = self._along_y.T @ flux_x @ self._d_dx + self._d_dy.T @ flux_y @ self._along_x
        coarse = self._solve(self._integrate(source) + inflow * self._pixel_area)
        rows, rows_d_dx = coarse @ self._along_x.T, coarse @ self._d_dx.T
        return np.stack([self._along_y @ rows, self._along_y @ rows_d_dx, self._d_dy @ rows])


def _lower_bands(
    loss: np.ndarray, conductance_y: np.ndarray, conductance_x: np.ndarray
) -> np.ndarray:
    """The five-point matrix as LAPACK stores it: its diagonal, and those below, as rows."""
    bands = np.zeros((loss.shape[1] + 1, *loss.shape), np.float32)
    diagonal, next_column, next_row = bands[0], bands[1], bands[-1]
    diagonal[:] = loss
    next_column[:, :-1] = -conductance_x
    next_row[:-1] = -conductance_y
    diagonal[:, 1:] += conductance_x
    diagonal[:, :-1] += conductance_x
    diagonal[1:] += conductance_y
    diagonal[:-1] += conductance_y
    return bands.reshape(len(bands), -1)


def _cells_to_pixels(
    pixels: int, pixels_per_cell: float, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Matrices from the cells along one axis to the values and the derivatives at its pixels."""
    return _value_and_derivative(pixels, max(round(pixels / pixels_per_cell), 2), spacing)


@lru_cache(maxsize=16)
def _value_and_derivative(pixels: int, cells: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    at_centres = interpolation_matrix((np.arange(pixels) + 0.5) * cells / pixels - 0.5, cells)
    at_faces = interpolation_matrix(np.arange(pixels + 1) * cells / pixels - 0.5, cells)
    return at_centres, np.diff(at_faces, axis=0) / np.float32(spacing)
