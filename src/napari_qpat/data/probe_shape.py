"""The shape of an array, and the way that its elements face, from their ``(n, 3)`` positions."""

import numpy as np

_STRAIGHT = 1e-4
"""A line's scatter off its axis, as a share of the whole: a hundredth of its length, squared."""
_ROUND = 0.05
"""A flat array is a ring or an arc if it strays from a circle by under this share of the radius."""
_NEIGHBOURS = 3
"""An element and the one to either side give a curve's tangent."""
_SAME_PLACE_DECIMALS = 6
"""Elements whose positions in mm agree this far are at one place, and give no tangent."""
_ROUNDING = 1e-9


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


def surface_directions(positions: np.ndarray) -> np.ndarray:
    """A curved 3-D array faces its centre, and a flat one along its normal, toward the origin."""
    axes, spanned = spanned_axes(positions)
    centre, radius = fit_sphere(positions)
    inward = centre - positions
    distances = np.linalg.norm(inward, axis=1, keepdims=True)
    is_ring = spanned == 2 and np.ptp(distances) < _ROUND * radius
    if (spanned == 3 or is_ring) and distances.all():
        return inward / distances
    normals = axes[min(spanned, 2) :]
    toward_origin = normals.T @ (normals @ -positions.mean(axis=0))
    length = np.linalg.norm(toward_origin)
    direction = toward_origin / length if length > _ROUNDING else normals[-1]
    return np.tile(direction, (len(positions), 1))


def _across(groups: np.ndarray) -> np.ndarray:
    """For each of ``(group, point, 3)``, the normal in the plane to its line of best fit."""
    offsets = groups - groups.mean(axis=1, keepdims=True)
    x, y = offsets[..., 0], offsets[..., 1]
    along = 0.5 * np.arctan2(np.sum(2 * x * y, axis=1), np.sum(x**2 - y**2, axis=1))
    return np.column_stack([-np.sin(along), np.cos(along), np.zeros(len(along))])
