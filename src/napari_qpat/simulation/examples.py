"""One training example of each kind: an image, and the µa that it came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.grid import Grid
from ..optics.directions import EDGES
from ..optics.transport import ROUGH, Accuracy, Light, transport
from . import phantoms, scanner
from .phantoms import Phantom, log_uniform, smooth_noise

_WITHIN_A_PER_CENT = Accuracy(order=5, thickest=0.5, tolerance=1e-3, modes=0)


@dataclass(frozen=True)
class Example:
    """`pressure` has a peak of 1; times `scale` it estimates µa times fluence."""

    pressure: np.ndarray
    mua: np.ndarray
    labels: np.ndarray
    mask: np.ndarray
    """The medium, outlined as a user might."""
    spacing_mm: float
    scale: float


def _example(phantom: Phantom, image: np.ndarray, mask: np.ndarray) -> Example:
    peak = float(abs(image).max())
    return Example(image / peak, phantom.mua, phantom.labels, mask, phantom.grid.spacing_mm, peak)


def _field(
    rng: np.random.Generator, radius: float, pixels: int, filled: bool
) -> tuple[Grid, complex]:
    """A grid that the sample fills or lies somewhere within, and the sample's centre."""
    margin = 0 if filled else radius * rng.uniform(0.02, 0.5)
    centre = complex(*rng.uniform(-0.7 * margin, 0.7 * margin, 2))
    return Grid.square(2 * (radius + margin), pixels), centre


def _edge_light(rng: np.random.Generator, unevenness: float) -> dict[str, np.ndarray]:
    """Four sources, of which each is uniform or fades toward its ends; 1 in the middle."""
    along, light = np.linspace(-1, 1, 33), {}
    for edge in EDGES:
        fade = rng.choice([0, rng.uniform(0, 1)]) * abs(along) ** rng.uniform(1.5, 8)
        light[edge] = (1 - fade) * np.exp(unevenness * smooth_noise(rng, (33, 1), 2)[:, 0])
    return light


def disc_example(rng: np.random.Generator, pixels: int) -> Example:
    """A disc in the paper's plane light: ideal pressure, or a good reconstruction of it."""
    radius = rng.choice([12.8, rng.uniform(8, 14)])
    grid, centre = _field(rng, radius, pixels, rng.random() < 0.5)
    phantom = phantoms.disc(rng, grid, radius, centre)
    light = _edge_light(rng, 0.03 * rng.random()) if rng.random() < 0.75 else list(EDGES)
    if rng.random() < 0.5:
        pressure = initial_pressure(phantom, light, None, _WITHIN_A_PER_CENT, 128)
        image = scanner.image_of(pressure, grid, scanner.SIMULATED, rng)
    else:
        image = initial_pressure(phantom, light, None, _WITHIN_A_PER_CENT, pixels)
        image *= 1 + 0.01 * rng.random() * rng.standard_normal(grid.shape)  # Monte Carlo noise
    return _example(phantom, image, phantom.labels > 0)


def ring_example(rng: np.random.Generator, pixels: int) -> Example:
    """A disc or a body in three-dimensional light, as a real scanner would show it."""
    radius, is_disc = rng.uniform(7, 14), rng.random() < 0.45
    grid, centre = _field(rng, radius, pixels, is_disc and rng.random() < 0.4)
    if is_disc:
        phantom = phantoms.disc(rng, grid, radius, centre)
        phantom = replace(phantom, musp=phantom.musp * log_uniform(rng, 0.6, 1.5))
    else:
        phantom = phantoms.body(rng, grid, radius, centre)
    light, width = _edge_light(rng, 0.2 * rng.random()), log_uniform(rng, 5, 30)
    pressure = initial_pressure(phantom, light, width, ROUGH, 64)
    slip = rng.normal(0, 0.15) + rng.uniform(0, 0.2) * smooth_noise(rng, grid.shape, 6)
    blurred = ndimage.uniform_filter(
        (phantom.labels > 0) * np.float32(1), max(round(1.2 / grid.spacing_mm), 1)
    )
    mask = blurred > np.clip(0.5 + slip / 1.2, 0.05, 0.95)
    return _example(phantom, scanner.image_of(pressure, grid, scanner.MEASURED, rng), mask)


def initial_pressure(
    phantom: Phantom, light: Light, beam_width: float | None, accuracy: Accuracy, pixels: int
) -> np.ndarray:
    """µa times fluence, which is smooth and so is solved on about `pixels` a side."""
    rows, columns = phantom.grid.shape
    factor = max(
        part for part in range(1, max(rows // pixels, 1) + 1) if not rows % part + columns % part
    )
    mua, musp = (
        values.reshape(rows // factor, factor, -1, factor).mean((1, 3))
        for values in (phantom.mua, phantom.musp)
    )
    coarse = transport(
        mua, musp, factor * phantom.grid.spacing_mm, light, 0.9, beam_width, accuracy
    )
    return phantom.mua * ndimage.zoom(coarse, factor, order=1, mode="nearest", grid_mode=True)


@dataclass(frozen=True)
class Family:
    """A kind of example, and what a model that learns from it may be asked."""

    draw: Callable[[np.random.Generator, int], Example]
    assumes: str
    simulated_only: bool
    noise_floor: float
    """Below this share of the image's mean, values are taken to be noise."""


FAMILIES = {
    "disc": Family(
        disc_example,
        "a disc with µs′ = 1/mm and g = 0.9, lit from four sides by light that stays in the "
        "plane; µa of 0.008–0.03/mm, with inclusions of 0.02–0.4/mm",
        simulated_only=True,
        noise_floor=0.01,
    ),
    "ring": Family(
        ring_example,
        "a disc or body with µs′ of about 0.6–1.6/mm and g = 0.9, lit all round by beams 5–30 mm "
        "wide, in an arc of 200–360°; µa of 0.005–0.6/mm; one Grüneisen parameter throughout",
        simulated_only=False,
        noise_floor=0.15,
    ),
}
