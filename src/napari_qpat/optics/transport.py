"""Fluence in a sample that is lit from the edges of its image."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from skimage.transform import downscale_local_mean

from ..data.images import plane_indices, quantity_attrs, square_pixel_size
from ..data.overlays import align_to
from ..errors import InputError, in_range
from ..runtime.limits import require_memory
from ..settings.absorption import PriorSettings
from ..settings.base import default
from .diffusion import enlarged
from .directions import EDGES, directions
from .ordinates import solve
from .scattering import scattering_factor

Light = Sequence[str] | Mapping[str, Sequence[float] | np.ndarray]
"""The lit edges, or for each its irradiance at evenly spaced points from end to end."""


@dataclass(frozen=True)
class Accuracy:
    """How finely light is followed."""

    order: int
    """The highest moment of the phase function in the plane; two fewer in three dimensions."""
    thickest: float
    """Pixels are divided until none is thicker than this many transport lengths."""
    tolerance: float
    modes: int
    """Fourier modes out of the plane."""
    side: int | None = None
    """Fluence is smooth, so a larger image is solved at about this size and interpolated."""
    parts: int = 1
    """Pixels are divided into at least this many along each side."""


FINE = Accuracy(7, 0.3, 1e-4, 5)
ROUGH = Accuracy(5, 1.2, 3e-3, 3, 64)
"""Errors of a few per cent, for images whose other errors are far larger."""


def fluence(
    mua: xr.DataArray,
    musp: xr.DataArray | float,
    light: Light,
    g: float = 0.9,
    beam_width_mm: float | None = None,
    *,
    scatter_power: float = 0.0,
    musp_at_nm: float = default(PriorSettings, "musp_at_nm"),
) -> xr.DataArray:
    """Solve the radiative transfer equation.

    Parameters
    ----------
    mua, musp
        Absorption and reduced scattering in 1/mm. `musp` may be a number; 0 is a clear medium.
        Refractive indices are matched, and light that leaves the image is lost.
    light
        Any of ``"top"``, ``"bottom"``, ``"left"`` and ``"right"``: each is a collimated source
        of unit irradiance along that edge. A mapping gives each edge a profile instead.
    g
        The anisotropy of scattering.
    beam_width_mm
        Without it light stays in the plane. With it the sample extends out of the plane, the
        beams are this wide across it, and the result is the fluence in their middle.
    scatter_power, musp_at_nm
        For a stack of wavelengths, µs′ is `musp` × (wavelength / `musp_at_nm`)^−`scatter_power`.

    Returns
    -------
    DataArray
        The mean over each pixel, per unit irradiance.
    """
    spacing = square_pixel_size(mua, "mua")
    absorption, scattering = coefficient(mua, mua, "mua"), coefficient(musp, mua, "musp")
    g = in_range("g", g, 0, 0.99)
    if beam_width_mm is not None:
        beam_width_mm = in_range("beam_width_mm", beam_width_mm, 0.5, 1000, "mm")
    # Where pixels are far finer than light's own detail, larger cells give the same answer.
    needed = max(mua.shape[-2:]) * spacing * (absorption.max() + scattering.max()) / FINE.thickest
    accuracy = replace(FINE, side=max(math.ceil(needed), 256 if beam_width_mm else 384))
    result = np.empty(mua.shape, np.float32)
    for plane in plane_indices(mua):
        result[plane] = transport(
            absorption[plane],
            scattering[plane] * scattering_factor(mua, plane, scatter_power, musp_at_nm),
            spacing,
            light,
            g,
            beam_width_mm,
            accuracy,
        )
    attrs = quantity_attrs(
        "fluence", light=", ".join(edge_profiles(light)), g=g, beam_width_mm=beam_width_mm
    )
    return xr.DataArray(result, mua.coords, mua.dims, "fluence", attrs)


def coefficient(
    given: xr.DataArray | np.ndarray | float, image: xr.DataArray, name: str
) -> np.ndarray:
    """A number or a map of µa or µs′, checked, with the shape of `image`."""
    values = align_to(
        np.full(image.shape[-2:], given) if np.ndim(given) == 0 else given, image, name
    )
    if not 0 <= values.min() <= values.max() < np.inf:
        raise InputError(f"{name} has negative or missing values; use 0 for a clear medium.")
    return values


def transport(
    mua: np.ndarray,
    musp: np.ndarray,
    spacing: float,
    light: Light,
    g: float = 0.9,
    beam_width: float | None = None,
    accuracy: Accuracy = FINE,
) -> np.ndarray:
    """`fluence` for one plane of bare, checked arrays."""
    rows, columns = mua.shape
    if (factor := max(rows, columns) // (accuracy.side or max(rows, columns))) > 1:
        padding = ((0, -rows % factor), (0, -columns % factor))
        mua, musp = (downscale_local_mean(np.pad(v, padding, "edge"), factor) for v in (mua, musp))
        coarse = transport(
            mua, musp, factor * spacing, light, g, beam_width, replace(accuracy, side=None)
        )
        return enlarged(coarse, factor, (rows, columns))
    parts = max(math.ceil(spacing * float((mua + musp).max()) / accuracy.thickest), accuracy.parts)
    if beam_width is None:
        rays, modes = directions(2, accuracy.order, g), [(0.0, 1.0)]
    else:
        rays = directions(3, accuracy.order - 2, g)
        modes = _modes(beam_width, spacing * max(rows, columns), accuracy.modes)
    require_memory(
        48 * len(rays.scattering) * mua.size * parts**2,
        f"Light in {rows * parts} × {columns * parts} sub-pixels",
        "check that mua and musp are in 1/mm, or crop the image",
    )
    mua, musp = (v.astype(np.float32).repeat(parts, 0).repeat(parts, 1) for v in (mua, musp))
    irradiance = {}
    for edge, profile in edge_profiles(light).items():
        count = mua.shape[edge in ("top", "bottom")]
        along = (np.arange(count) + 0.5) / count
        irradiance[edge] = np.interp(along, np.linspace(0, 1, len(profile)), profile)
    total = sum(
        share * solve(mua, musp, spacing / parts, irradiance, rays, wavenumber, accuracy.tolerance)
        for wavenumber, share in modes
    )
    return np.maximum(np.reshape(total, (rows, parts, columns, parts)).mean((1, 3)), 0)


def edge_profiles(light: Light) -> dict[str, np.ndarray]:
    if not isinstance(light, Mapping):
        light = dict.fromkeys([light] if isinstance(light, str) else light, (1.0,))
    if not light or not set(light) <= set(EDGES):
        raise InputError(f"light is {list(light)}; name one or more of {', '.join(EDGES)}.")
    profiles = {edge: np.ravel(np.asarray(profile, float)) for edge, profile in light.items()}
    every = np.concatenate(list(profiles.values()))
    if not (all(map(len, profiles.values())) and every.min() >= 0 and 0 < every.max() < np.inf):
        raise InputError("light is dark, negative or missing; give each edge's irradiances.")
    return profiles


def _modes(width: float, extent: float, count: int) -> list[tuple[float, float]]:
    """Wavenumbers and shares whose sum is the light in the middle of a beam.

    Light that dies away from the plane as exp(−λ|z|) answers a mode k as λ²/(λ² + k²), and a
    beam of this width as 1 − exp(−λ·width/2). The shares make the two agree for every λ that a
    sample of this extent can have, so a few modes do the work of a whole Fourier series.
    """
    slowest = 3 / extent
    decay = np.geomspace(slowest, 100, 64)[:, None]
    wavenumbers = np.geomspace(0.4 * slowest, max(4 / width, 2 * slowest), count)
    wanted = -np.expm1(-decay * width / 2)
    shares = np.linalg.lstsq(decay**2 / (decay**2 + wavenumbers**2) / wanted, np.ones(64), 1e-4)[0]
    return list(zip(wavenumbers.tolist(), shares.tolist(), strict=True))
