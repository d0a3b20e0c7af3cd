"""The shape of an array, and the way that its elements face, from their ``(n, 3)`` positions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

UNUSED_SHARE = 1e-3
"""Along an axis on which points span under this share of their width, they differ by rounding."""
_STRAIGHT = 1e-4
"""A line's scatter off its axis, as a share of the whole: a hundredth of its length, squared."""
_ROUND = 0.05
"""Elements lie on a circle, sphere or cylinder if they stray by under this share of its radius."""
_THIN = 0.05
"""An uneven array is flat if its thickness is under this share of its width, as deviations."""
_EXPLAINED = 0.2
"""A curve accounts for an array's thickness if what strays from it is under this share of that."""
_JUDGED = 512
"""So many elements stand for a larger array, in telling a surface from a curve."""
_DEEP, _LEAST_DEEP = 0.25, 0.05
"""A surface has elements so far from its rim to its middle, and at least such a share of them."""
_PATCH, _LEAST_PATCH = 1 / 6, 9
"""The elements around one, as a share of all and as a number, which show if a surface is there."""
_BROAD = 0.25
"""Such a patch of a surface is at least this broad for its length; one of a curve is not."""
_NEIGHBOURS = 3
"""An element and the one to either side give a curve's tangent."""
_SAME_PLACE_DECIMALS = 6
"""Elements whose positions in mm agree this far are at one place, and give no tangent."""
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Shape:
    """What the elements lie on. A "flat" array covers an area; an "arc" is any curve in a plane."""

    kind: Literal["line", "arc", "flat", "bowl", "cylinder", "irregular"]
    centre: np.ndarray
    radius: float
    """The centre of curvature, and the elements' mean distance from it or from the axis."""
    axes: np.ndarray
    """Unit vectors as rows. The last is a plane's normal, or a cylinder's axis."""

    @property
    def is_flat(self) -> bool:
        """Whether the elements lie in one plane, so that they cannot tell its two sides apart."""
        return self.kind in ("line", "arc", "flat")

    def across(self, vector: np.ndarray) -> np.ndarray:
        """The part of a vector that leads away from the elements' plane, or from their line."""
        normals = self.axes[1:] if self.kind == "line" else self.axes[2:]
        return normals.T @ (normals @ vector)

    def inward(self, positions: np.ndarray) -> np.ndarray:
        """From each element to the centre or, for a cylinder, straight to the axis."""
        inward = self.centre - positions
        if self.kind == "cylinder":
            inward -= np.outer(inward @ self.axes[-1], self.axes[-1])
        return inward


def find_shape(positions: np.ndarray) -> Shape:
    """The simplest shape that the elements fit. The work grows as their number."""
    axes, spanned = spanned_axes(positions)
    centre, radius = fit_sphere(positions)
    middle = positions.mean(axis=0)
    within = (positions - middle) @ axes.T
    if spanned <= 1:
        return Shape("line", centre, radius, axes)
    if spanned == 2:
        arc = Shape("arc", centre, radius, axes)
        is_curve = is_ring(positions, arc) or not _covers_an_area(within[:, :2])
        return arc if is_curve else Shape("flat", centre, radius, axes)

    width, _, thickness = within.std(axis=0)
    curved = [Shape("bowl", centre, radius, axes)]
    for turn in range(3):  # part of a cylinder is symmetric about its own axis, or stands upright
        curved += [_cylinder(positions, np.roll(one, turn, axis=0)) for one in (axes, np.eye(3))]
    strays = [np.linalg.norm(one.inward(positions), axis=1).std() for one in curved]
    # Two rings lie on a sphere too, but face their axis.
    ties = np.array(strays) <= min(strays) + _STRAIGHT * thickness
    best = curved[int(ties[1:].argmax()) + 1 if ties[1:].any() else 0]
    if min(strays) < min(_ROUND * best.radius, _EXPLAINED * thickness):
        return best
    spread = float(np.linalg.norm(within, axis=1).mean())
    return Shape("flat" if thickness < _THIN * width else "irregular", middle, spread, axes)


def _cylinder(positions: np.ndarray, axes: np.ndarray) -> Shape:
    """The cylinder along the last of `axes` that fits best."""
    along = positions @ axes[-1]
    centre, radius = fit_sphere(positions - np.outer(along - along.mean(), axes[-1]))
    return Shape("cylinder", centre, radius, axes)


def _covers_an_area(places: np.ndarray) -> bool:
    """Whether ``(n, 2)`` places fill their outline, and do not just wind through it."""
    from scipy.spatial import ConvexHull, KDTree

    if len(places) > _JUDGED:  # at random, since even steps could fall on one column of a raster
        places = np.random.default_rng(0).choice(places, _JUDGED, replace=False)
    places = np.unique(places.round(_SAME_PLACE_DECIMALS), axis=0)
    if len(places) < _LEAST_PATCH:
        return False
    sides = ConvexHull(places, qhull_options="QJ").equations
    depths = -(places @ sides[:, :2].T + sides[:, 2]).max(axis=1)
    if np.mean(depths > _DEEP * np.ptp(places[:, 1]) / 2) < _LEAST_DEEP:
        return False
    _, nearest = KDTree(places).query(places, k=max(round(_PATCH * len(places)), _LEAST_PATCH))
    patches = places[nearest] - places[nearest].mean(axis=1, keepdims=True)
    length, breadth = np.linalg.svd(patches, compute_uv=False).T
    return bool(np.median(breadth / length) > _BROAD)


def describe_shape(positions: np.ndarray, shape: Shape) -> str:
    """Such as "arc of radius 40 mm". A flat array is measured along x, y or z if it lies so."""
    if shape.kind in ("arc", "bowl", "cylinder"):
        return f"{shape.kind} of radius {shape.radius:.3g} mm"
    if shape.kind != "flat":
        return "line" if shape.kind == "line" else "3-D array"
    unused = unused_axes(positions)
    within = np.delete(positions, unused[0], axis=1) if unused else positions @ shape.axes[:2].T
    return "flat array of {:.3g} × {:.3g} mm".format(*np.ptp(within, axis=0))


def unused_axes(positions: np.ndarray) -> list[int]:
    """Those of x, y and z along which the positions do not vary, z first."""
    extent = np.ptp(positions, axis=0)
    return [axis for axis in (2, 1, 0) if extent[axis] <= UNUSED_SHARE * extent.max()]


def spanned_axes(positions: np.ndarray) -> tuple[np.ndarray, int]:
    """The principal axes as rows, the longest first, and how many of them the elements span."""
    offsets = positions - positions.mean(axis=0)
    scatter, axes = np.linalg.eigh(offsets.T @ offsets)  # the shortest first
    spanned = np.count_nonzero(np.cumsum(scatter) > _STRAIGHT * scatter.sum())
    return axes.T[::-1], int(spanned)


def fit_sphere(positions: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and radius of the sphere that fits best; for a flat array, of the circle."""
    middle = positions.mean(axis=0)
    axes, spanned = spanned_axes(positions)
    within = (positions - middle) @ axes[:spanned].T
    # |p - c|² = r² is linear in c and in r² - |c|².
    design = np.column_stack([2 * within, np.ones(len(within))])
    solution = np.linalg.lstsq(design, np.sum(within**2, axis=1))[0]
    centre = middle + solution[:spanned] @ axes[:spanned]
    return centre, float(np.linalg.norm(positions - centre, axis=1).mean())


def directions_from_angles(angles_rad: np.ndarray) -> np.ndarray:
    """Unit vectors in the imaging plane, at angles from +x toward +y."""
    return np.column_stack([np.cos(angles_rad), np.sin(angles_rad), np.zeros(len(angles_rad))])


def line_directions(positions: np.ndarray) -> np.ndarray:
    """A line in the imaging plane faces +y; if it runs along y, +x."""
    x, y, z = _across(positions[None])[0]
    direction = (x, y, z) if y > _ROUNDING else (1.0, 0.0, 0.0)
    return np.tile(direction, (len(positions), 1))


def curve_directions(positions: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A curve in the imaging plane faces along its normal, on the side of its `centre`."""
    from scipy.spatial import KDTree

    # Neighbours are found by place, since channels need not be numbered in order.
    places = np.unique(positions.round(_SAME_PLACE_DECIMALS), axis=0)
    _, nearest = KDTree(places[:, :2]).query(positions[:, :2], k=_NEIGHBOURS)
    normals = _across(places[nearest])
    outward = np.sum(normals * (centre - positions), axis=1) < 0
    normals[outward] *= -1
    return normals


def surface_directions(positions: np.ndarray, shape: Shape, target: np.ndarray) -> np.ndarray:
    """How a 3-D array faces a point.

    A flat one faces along its normal and a curved one along its radii, on the side of `target`.
    The elements of an irregular one each face `target` itself.
    """
    if shape.kind == "irregular":
        return unit_vectors(target - positions, shape.axes[-1])
    if shape.kind in ("bowl", "cylinder") or is_ring(positions, shape):
        inward = unit_vectors(shape.inward(positions), shape.axes[-1])
        return -inward if np.sum(inward * (target - positions)) < 0 else inward
    toward, normal = shape.across(target - positions.mean(axis=0)), shape.axes[-1]
    usual = normal * np.sign(normal[abs(normal).argmax()])
    return np.tile(unit_vectors(toward[None], usual), (len(positions), 1))


def is_ring(positions: np.ndarray, shape: Shape) -> bool:
    """Whether the elements lie on a circle, or on part of one."""
    distances = np.linalg.norm(shape.inward(positions), axis=1)
    return shape.kind == "arc" and bool(np.ptp(distances) < _ROUND * shape.radius)


def unit_vectors(vectors: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """``(n, 3)`` vectors with a length of 1. Those that have no length become `otherwise`."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(lengths > _ROUNDING, vectors / np.maximum(lengths, _ROUNDING), otherwise)


def _across(groups: np.ndarray) -> np.ndarray:
    """For each of ``(group, point, 3)``, the normal in the plane to its line of best fit."""
    offsets = groups - groups.mean(axis=1, keepdims=True)
    x, y = offsets[..., 0], offsets[..., 1]
    along = 0.5 * np.arctan2(np.sum(2 * x * y, axis=1), np.sum(x**2 - y**2, axis=1))
    return np.column_stack([-np.sin(along), np.cos(along), np.zeros(len(along))])
