"""The radiative transfer equation by discrete ordinates and diamond differences.

Collimated beams are attenuated exactly. What they scatter is the source of the diffuse light,
which BiCGSTAB solves for, with diffusion as its preconditioner.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, bicgstab

from ..errors import InputError
from ..runtime.jit import reordering_kernel
from ..runtime.progress import Progress, report_progress
from .diffusion import Diffusion
from .directions import EDGES, Directions

_NOTHING = np.float32(1e-12)
_MOST_ITERATIONS = 200
_THINNEST = np.float32(0.3)
_COARSE_CELL = 0.6
"""In transport lengths."""
_MOST_COARSE_CELLS = 160
"""Along a side."""


def solve(
    mua: np.ndarray,
    musp: np.ndarray,
    spacing: float,
    irradiance: dict[str, np.ndarray],
    rays: Directions,
    wavenumber: float,
    tolerance: float,
) -> np.ndarray:
    """The fluence of light that varies as exp(i·wavenumber·z) out of the plane."""
    mus = musp / np.float32(1 - rays.anisotropy)
    extinction = np.maximum((mua + np.float32(rays.kept) * mus) * np.float32(spacing), _NOTHING)
    unscattered = _beams(extinction, extinction, irradiance).sum(0)
    if not mus.any():
        return unscattered
    # A pixel's source acts from its centre, which is too deep. Attenuating the beam as the
    # diamond scheme would puts the mean depth of first scattering back at 1/extinction.
    beams = _beams(extinction, 2 * np.arctanh(np.minimum(extinction / 2, 0.999)), irradiance)
    scattered = np.float32(rays.scattered) * mus
    thickness, scattering = (mua + scattered) * np.float32(spacing), mus * np.float32(spacing)
    across, down = (2 * abs(part).astype(np.float32).reshape(4, -1) for part in (rays.x, rays.y))
    leak = across + down
    if rays.dimensions == 3:
        leak = (leak + 1j * wavenumber * spacing * rays.z.reshape(4, -1)).astype(np.complex64)
    columns = len(rays.scattering)

    def swept(source: np.ndarray) -> np.ndarray:
        radiance = source.view(leak.dtype).reshape(*mua.shape, 4, -1)
        _sweep(radiance, scattering, thickness, across, down, leak)
        return source

    transport = mua + musp
    typical = (transport * musp).sum() / musp.sum()
    # Diffusion would drive a flux without bound through a nearly clear pixel.
    per_transport = (mus > 0) / np.maximum(transport, _THINNEST * typical)
    # Light in a clear surrounding never scatters, so it is no unknown.
    turbid = (mus > 0).reshape(-1, 1)
    # Diffusion disagrees with the diamond scheme from one pixel to the next, and must not see that.
    pixels = max(3, max(mua.shape) / _MOST_COARSE_CELLS)
    cell = max(_COARSE_CELL / typical, pixels * spacing)
    sideways = wavenumber**2 * per_transport / rays.dimensions
    diffusion = Diffusion(mua + sideways, transport, spacing, cell, rays.dimensions)
    forward = (scattered - musp) * per_transport
    coefficient = per_transport / rays.dimensions

    def corrected(change: np.ndarray) -> np.ndarray:
        """A change of radiance, plus the diffuse light that it will go on to scatter."""
        change = change.reshape(-1, columns)
        level, *flux = (rays.moments.T @ change.T).reshape(3, *mua.shape)
        flux = [forward * part for part in flux]
        added = diffusion.fluence_and_gradient(scattered * level, *flux)
        added[0] *= mus > 0
        added[1:] = flux - coefficient * added[1:]
        result = added.reshape(3, -1).T @ rays.from_moments
        result += change
        return result

    def residual(change: np.ndarray) -> np.ndarray:
        report_progress(Progress("Following the light", 0, 0))
        radiance = corrected(change)
        again = swept(radiance @ rays.scattering)
        again *= turbid
        radiance -= again
        return radiance.ravel()

    first_source = beams.reshape(len(EDGES), -1).T @ rays.from_beams
    once = (swept(first_source.copy()) * turbid).ravel()
    system = LinearOperator((once.size, once.size), residual, dtype=np.float32)
    size = np.linalg.norm(once) or 1
    change, failed = bicgstab(system, once / size, rtol=tolerance, maxiter=_MOST_ITERATIONS)
    if failed > 0:
        raise InputError("The light did not converge; check that mua and musp are in 1/mm.")
    radiance = swept(corrected(size * change) @ rays.scattering + first_source)
    return (radiance @ rays.moments[:, 0]).reshape(mua.shape) + unscattered


def _beams(
    extinction: np.ndarray, thickness: np.ndarray, irradiance: dict[str, np.ndarray]
) -> np.ndarray:
    """The mean fluence of each edge's beam, where a pixel passes exp(−thickness) of it."""
    beams = np.zeros((len(EDGES), *thickness.shape), np.float32)
    within = -np.expm1(-thickness) / extinction
    for edge, beam in zip(EDGES, beams, strict=True):
        if edge in irradiance:
            step = -1 if edge in ("right", "bottom") else 1
            views = (thickness, within, beam)
            depth, mean, out = ((v.T if edge in ("left", "right") else v)[::step] for v in views)
            out[:] = irradiance[edge] * mean * np.exp(depth - depth.cumsum(0))
    return beams


@reordering_kernel
def _sweep(
    radiance: np.ndarray,
    scattering: np.ndarray,
    thickness: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    leak: np.ndarray,
) -> None:
    """Replace a ``(y, x, quadrant, direction)`` source per unit µs by the radiance that it gives.

    The quadrants go side by side, each from its own corner, since a pixel waits for the last.
    """
    rows, columns, quadrants, count = radiance.shape
    from_above = np.zeros((columns, quadrants, count), radiance.dtype)
    from_side = np.zeros((quadrants, count), radiance.dtype)
    for row in range(rows):
        from_side[:] = 0
        for column in range(columns):
            for q in range(4):
                i = np.uintp(rows - 1 - row if q & 2 else row)
                j = np.uintp(columns - 1 - column if q & 1 else column)
                gain, loss = scattering[i, j], thickness[i, j]
                for d in range(count):
                    side, above = from_side[q, d], from_above[column, q, d]
                    entering = (
                        gain * radiance[i, j, q, d] + across[q, d] * side + down[q, d] * above
                    )
                    lost = leak[q, d] + loss
                    mean = entering * (
                        lost.conjugate() * (np.float32(1) / (lost * lost.conjugate()).real)
                    )
                    radiance[i, j, q, d] = mean
                    from_side[q, d], from_above[column, q, d] = (
                        mean + mean - side,
                        mean + mean - above,
                    )
