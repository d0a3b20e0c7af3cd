"""The directions that light is followed along, and how it scatters among them.

The forward peak that the directions cannot resolve is treated as no scattering at all
(delta-M). In the plane, scattering follows MCX: the angle is drawn from the 3-D
Henyey–Greenstein law and applied to either side.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

EDGES = {"left": 0.0, "top": np.pi / 2, "right": np.pi, "bottom": -np.pi / 2}
"""The angle, from +x toward +y, at which each edge's beam travels."""


@dataclass(frozen=True, eq=False)
class Directions:
    """Unit vectors, quadrant by quadrant: (+x, +y), (−x, +y), (+x, −y), (−x, −y).

    Out of the plane, radiance is one Fourier mode exp(ikz), so it is complex, and the directions
    toward −z hold its conjugate. Matrices act from the right on real and imaginary parts side by
    side.
    """

    dimensions: int
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    moments: np.ndarray
    """From radiance to fluence and to the x and y parts of the flux."""
    from_moments: np.ndarray
    """Back from those three to a radiance."""
    kept: float
    """The share of µs that turns a beam aside."""
    scattered: float
    """The share of µs that `scattering` redistributes; the rest stays in its direction."""
    anisotropy: float
    scattering: np.ndarray
    from_beams: np.ndarray
    """What a beam from each of `EDGES` scatters into each direction."""


@lru_cache(maxsize=8)
def directions(dimensions: int, order: int, g: float) -> Directions:
    """Directions that carry the phase function's moments up to an odd `order`."""
    quarter = (np.arange((order + 1) // 2) + 0.5) * np.pi / (order + 1)
    azimuth = np.stack([quarter, np.pi - quarter, -quarter, np.pi + quarter])[..., None]
    degree = np.arange(order + 2)
    if dimensions == 2:
        z, weight, series, moments = (
            np.zeros(1),
            np.ones(1),
            np.polynomial.Chebyshev,
            _in_plane(g, degree),
        )
        multiplicity = np.minimum(degree + 1, 2)
    else:
        z, weight = (part[(order + 1) // 2 :] for part in legendre.leggauss(order + 1))
        series, moments, multiplicity = np.polynomial.Legendre, g**degree, 2 * degree + 1  # type: ignore[assignment]
    x, y, z, weight = (
        part.ravel()
        for part in np.broadcast_arrays(
            np.cos(azimuth) * np.sqrt(1 - z**2),
            np.sin(azimuth) * np.sqrt(1 - z**2),
            z,
            weight / azimuth.size,
        )
    )
    peak = moments[-1]
    phase = series(multiplicity * (moments - peak))
    level = np.outer(x, x) + np.outer(y, y)
    same, mirrored = (weight[:, None] * phase(level + s * np.outer(z, z)) / 2 for s in (1, -1))
    # Leaving more light in its own direction changes no solution, but speeds convergence.
    stays = max((moments[2] - peak) / 2, 0)
    even, odd = (same + s * mirrored - stays * np.eye(len(x)) for s in (1, -1))
    real = np.eye(1, dimensions - 1)
    scattering = (
        even if dimensions == 2 else np.kron(even, real.T @ real) + np.kron(odd, np.diag([0, 1]))
    )
    angles = np.array(list(EDGES.values()))[:, None]
    first = np.stack([np.ones_like(x), x, y])
    return Directions(
        dimensions,
        x,
        y,
        z,
        np.kron(first * weight, real).T.astype(np.float32),
        np.kron(first * [[1], [dimensions], [dimensions]], real).astype(np.float32),
        1 - peak,
        1 - peak - stays,
        g,
        scattering.astype(np.float32),
        np.kron(phase(np.cos(angles) * x + np.sin(angles) * y), real).astype(np.float32),
    )


def _in_plane(g: float, degree: np.ndarray) -> np.ndarray:
    """The mean of cos(mθ), with cos θ from the 3-D Henyey–Greenstein law."""
    nodes, weights = legendre.leggauss(400)
    angle = np.pi * (nodes + 1) / 2
    density = weights * np.sin(angle) * (1 + g * g - 2 * g * np.cos(angle)) ** -1.5
    return np.cos(np.outer(degree, angle)) @ density / density.sum()
