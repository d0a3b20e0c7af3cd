"""Pictures of a mouse-like body that is moved in known ways, with its true labels."""

import numpy as np
import xarray as xr
from scipy import ndimage

import napari_qpat as qpat
from napari_qpat.data.images import plane_coords
from napari_qpat.simulation.samples import random_body

FIELD_MM, PIXELS = 30, 150
GRID = qpat.Grid.square(FIELD_MM, PIXELS)


class Animal:
    def __init__(self, seed=0):
        self._rng = np.random.default_rng(seed)
        body = random_body(self._rng, GRID, (800,))
        depth_mm = ndimage.distance_transform_edt(body.labels > 0) * GRID.spacing_mm
        self.pressure = ndimage.gaussian_filter(body.mua[0] * np.exp(-depth_mm / 5), 0.6)
        organs = [n for n, name in enumerate(body.tissues, 1) if n > 2 and name != "blood"]
        self.organs = np.where(np.isin(body.labels, organs), body.labels, 0)

    def pose(self, turn_deg=0, shift_mm=(0, 0), breath_mm=0, grid=GRID):
        """The image and the labels, after a turn, a shift along (y, x), and a bulge along y."""
        y, x = np.meshgrid(grid.y - shift_mm[0], grid.x - shift_mm[1], indexing="ij")
        turned = (y + 1j * x) * np.exp(1j * np.deg2rad(turn_deg))
        turned -= breath_mm * np.exp(-(abs(turned - 3) ** 2) / 50)
        places = (np.array([turned.real, turned.imag]) - GRID.x[0]) / GRID.spacing_mm
        image = ndimage.map_coordinates(self.pressure, places, order=1)
        image += 0.001 * self._rng.normal(size=image.shape)
        labels = ndimage.map_coordinates(self.organs, places, order=0)
        coords = plane_coords(grid.y, grid.x)
        return (
            xr.DataArray(image, coords, ("y", "x"), attrs={"quantity": "pressure"}),
            xr.DataArray(labels, coords, ("y", "x"), attrs={"quantity": "labels"}),
        )

    def frames(self, *poses):
        """Stacks of the images and of the labels, for the keywords of each pose."""
        images, labels = zip(*(self.pose(**one) for one in poses), strict=True)
        return xr.concat(images, "frame"), xr.concat(labels, "frame")


def dice(found, truth):
    """Of the label that is found worst."""
    found, truth = np.asarray(found), np.asarray(truth)
    pairs = ((found == label, truth == label) for label in np.unique(truth[truth != 0]))
    return min(2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs)


def middle(region):
    """The (row, column) deepest inside a region."""
    depth = ndimage.distance_transform_edt(np.asarray(region))
    return tuple(map(int, np.unravel_index(depth.argmax(), depth.shape)))
