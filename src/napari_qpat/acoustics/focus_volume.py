"""What makes focusing a volume quick: some of its elements, and a box around its strongest part."""

import numpy as np
from scipy import ndimage

from ..data.grid import Grid
from ..data.probe import Probe
from ..data.probe_shape import unit_vectors

_MOST_ELEMENTS = 384
_MOST_VOXELS = 72**3
"""So many are summed for each speed that is tried."""
_GLANCE_VOXELS = 64**3
"""The whole field is seen once in so many, to place the box."""
_BLUR = 1 / 8
"""Its power is smoothed over this share of the box."""


def loud_elements(traces: np.ndarray) -> np.ndarray:
    """The numbers of some of these traces, drawn by their power.

    They are spread over an array that hears all of the sample, and gather over the sources in a
    raster of a focused detector.
    """
    power = np.einsum("es,es->e", traces, traces, dtype=float)
    luck = np.random.default_rng(0).exponential(size=len(power))
    return np.sort(np.argsort(-power / luck)[:_MOST_ELEMENTS])


def box_at(centre_mm: np.ndarray, counts: np.ndarray, spacing_mm: float) -> Grid:
    """So many voxels along x, y and z about a point."""
    x_mm, y_mm, z_mm = centre_mm[:, None] + np.outer(counts, (-0.5, 0.5)) * spacing_mm
    return Grid(x_mm, y_mm, spacing_mm, z_mm=z_mm)


def middle_mm(grid: Grid) -> np.ndarray:
    """The (x, y, z) of a grid's middle."""
    return np.array([grid.x.mean(), grid.y.mean(), grid.z.mean()])


def glance_at(field: Grid) -> Grid:
    """The field in few voxels."""
    spacing_mm = field.spacing_mm * (field.size / _GLANCE_VOXELS) ** (1 / 3)
    return box_at(middle_mm(field), np.ceil(_sides_mm(field) / spacing_mm), spacing_mm)


def _sides_mm(grid: Grid) -> np.ndarray:
    return np.array(grid.shape[::-1]) * grid.spacing_mm


def strongest_box(field: Grid, glance: np.ndarray, spacing_mm: float) -> Grid:
    """As much of the field as is quick at this spacing, about the most power in its `glance`."""
    whole = np.ceil(_sides_mm(field) / spacing_mm)
    boxes = np.minimum(np.arange(1, _MOST_VOXELS**0.5)[:, None], whole)
    counts = boxes[boxes.prod(axis=1) <= _MOST_VOXELS][-1]
    coarse = glance_at(field)
    blur = counts[::-1] * spacing_mm / coarse.spacing_mm * _BLUR
    power = ndimage.gaussian_filter(np.square(abs(glance), dtype=float), blur)
    k, i, j = np.unravel_index(power.argmax(), power.shape)
    middle, room = middle_mm(field), (whole - counts) * spacing_mm / 2
    centre = np.clip((coarse.x[j], coarse.y[i], coarse.z[k]), middle - room, middle + room)
    return box_at(centre, counts, spacing_mm)


def followed(box: Grid, probe: Probe, zoom: float) -> Grid:
    """The box, moved to where its contents appear if all distances are `zoom` times as long."""
    rays = middle_mm(box) - probe.positions_mm
    distances = np.linalg.norm(rays, axis=1)
    shift = np.linalg.lstsq(unit_vectors(rays, np.zeros(3)), (zoom - 1) * distances)[0]
    return box_at(middle_mm(box) + shift, np.array(box.shape[::-1]), zoom * box.spacing_mm)
