"""The shapes of 3-D arrays, and the way that they face."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from spheres import brightest_mm, sphere_signals, spheres_scan

import napari_qpat as qpat
from napari_qpat.data.sides import is_side_unknown, with_side

RNG = np.random.default_rng(0)
TILT = Rotation.from_euler("xyz", [20, 35, 10], degrees=True).as_matrix()
TURN = np.linspace(0, 2 * np.pi, 128, endpoint=False)


def lattice(columns, rows, step_x=1.0, step_y=1.0):
    x, y = np.meshgrid(np.arange(columns) * step_x, np.arange(rows) * step_y)
    return np.c_[x.ravel(), y.ravel()]


def cylinder(turn, heights):
    """Its elements, and their directions."""
    turn, z = (axis.ravel() for axis in np.meshgrid(turn, heights))
    inward = -np.c_[np.cos(turn), np.sin(turn), 0 * z]
    return -20 * inward + np.outer(z, [0, 0, 1]), inward


SURFACES = {
    "3 by 3": lattice(3, 3),
    "8 by 8": lattice(8, 8, 8, 8),
    "three rows": lattice(64, 3, 0.3, 1.5),
    "a fast and a slow axis": lattice(1000, 12, 0.01, 0.5),
    "sparse": RNG.uniform(-10, 10, (100, 2)),
    "spiral": np.sqrt(np.arange(256))[:, None]
    * np.c_[np.cos(2.4 * np.arange(256)), np.sin(2.4 * np.arange(256))],
}
CURVES = {
    "six on a ring": qpat.Probe.arc(6, 20).positions_mm[:, :2],
    "an uneven ring": 20 * np.c_[np.cos(TURN), np.sin(TURN)] + RNG.normal(0, 0.3, (128, 2)),
    "a ring on pixels": np.unique(np.round(15 * np.c_[np.cos(TURN), np.sin(TURN)]), axis=0),
    "two lines face to face": lattice(64, 2, 0.3, 20),
    "a wave": np.c_[5 * TURN, 3 * np.sin(TURN)],
    "a corner": np.r_[lattice(30, 1), lattice(1, 30)],
    "a shallow arc": qpat.Probe.arc(128, 60, 30).positions_mm[:, :2],
}


@pytest.mark.parametrize("name", [*SURFACES, *CURVES])
def test_a_surface_in_the_imaging_plane_is_told_from_a_curve(name):
    probe = qpat.Probe(*(SURFACES | CURVES)[name].T)
    assert probe.is_planar == (name in CURVES)
    assert is_side_unknown(probe) == (name in SURFACES)


@pytest.mark.parametrize(
    ("turn", "heights"), [(TURN, range(9)), (TURN[:40], range(0, 60, 5)), (TURN, [-3, 3])]
)
def test_a_cylinder_faces_its_axis_however_it_lies(turn, heights):
    positions, inward = cylinder(turn, np.array(heights))
    probe = qpat.Probe.from_positions(positions @ TILT.T + 7)
    assert "cylinder of radius 20 mm" in repr(probe)
    np.testing.assert_allclose(probe.directions, inward @ TILT.T, atol=1e-6)


def test_a_shallow_bowl_is_curved_and_an_uneven_raster_is_flat():
    assert qpat.Probe.bowl(256, 40, span_deg=20).shape.kind == "bowl"
    uneven = np.c_[lattice(20, 20), RNG.normal(0, 0.1, 400)]
    assert is_side_unknown(qpat.Probe.from_positions(uneven))


def test_a_matrix_keeps_all_three_of_its_coordinates():
    upright = np.insert(lattice(5, 4), 1, 9, axis=1)
    np.testing.assert_array_equal(qpat.Probe.from_positions(upright).positions_mm, upright)


def test_the_answer_turns_a_flat_array_to_its_sample():
    probe = qpat.Probe(*lattice(5, 4).T)
    np.testing.assert_array_equal(with_side(probe, "-z").directions, [[0, 0, -1]] * 20)
    assert with_side(probe, "plane").is_planar
    with pytest.raises(qpat.InputError, match=r"give \+z, -z or plane"):
        with_side(probe, "+x")


def test_a_tilted_ring_can_be_laid_in_the_imaging_plane():
    tilted = qpat.Probe.from_positions(qpat.Probe.arc(32, 20).positions_mm @ TILT.T)
    assert is_side_unknown(tilted)
    laid = with_side(tilted, "plane")
    assert laid.is_planar
    assert np.hypot(laid.x_mm, laid.y_mm) == pytest.approx(20)


def test_directions_are_kept_by_a_subset_and_a_dict():
    facing = RNG.normal(size=(12, 3))
    probe = qpat.Probe.matrix(4, 3, (1, 2), facing=facing)
    assert probe.positions_mm[[1, 4]].tolist() == [[-0.5, -2, 0], [-1.5, 0, 0]]
    unit = facing / np.linalg.norm(facing, axis=1, keepdims=True)
    np.testing.assert_allclose(probe.reversed().directions, unit[::-1])
    assert qpat.Probe(**probe.to_dict()) == probe


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: qpat.Probe.matrix(2, 2, 1, facing=(0, 1)), "not a direction"),
        (lambda: qpat.Probe.matrix(2, 2, 1, facing=(0, 0, 0)), "give it a direction"),
        (lambda: qpat.Probe.matrix(2, 1, 1, facing_deg=[0, 0]), "give one"),
        (lambda: qpat.Probe.matrix(2000, 2000, 1), "number of elements"),
        (lambda: qpat.Probe(np.arange(20_000), np.zeros(20_000)), "for a 2-D probe"),
    ],
)
def test_impossible_arrays_are_refused(make, cause):
    with pytest.raises(qpat.InputError, match=cause):
        make()


def holds(grid, point):
    return all(
        low < at < high for at, (low, high) in zip(point, grid.edges_mm.values(), strict=True)
    )


@pytest.mark.parametrize("source", [(1, -2, 3), (21, 0, -2), (0, 3, 20), (-4, 0, -24)])
def test_a_bowls_default_volume_holds_its_sample_and_little_more(source):
    grid = spheres_scan(qpat.Probe.bowl(300, 40), [source]).suggested_grid()
    assert holds(grid, source)
    assert grid.x_mm[1] < max(13, 1.5 * np.linalg.norm(source))
    assert grid.size < 10e6


def test_a_cylinders_default_volume_runs_along_all_of_it():
    probe = qpat.Probe.from_positions(cylinder(TURN[::4], np.arange(0, 44, 4))[0])
    grid = spheres_scan(probe, [(0, 11, 1), (2, 0, 39)]).suggested_grid()
    assert holds(grid, (0, 11, 1))
    assert holds(grid, (2, 0, 39))


def test_a_flat_arrays_default_volume_lies_on_the_side_that_is_known():
    below = qpat.Probe.matrix(8, 8, 2, facing=(0, 0, -1))
    assert holds(spheres_scan(below, []).suggested_grid(), (3, 3, -60))
    under_origin = qpat.Probe(below.x_mm, below.y_mm, z_mm=np.full(64, 12))
    assert holds(spheres_scan(under_origin, []).suggested_grid(), (3, 3, -20))
    with pytest.raises(qpat.InputError, match=r"either side of them \(\+z or -z\).*sample_side"):
        spheres_scan(qpat.Probe(below.x_mm, below.y_mm), []).suggested_grid()


def test_a_line_that_circles_its_sample_is_a_cylinder_that_images_it():
    line, angles = qpat.Probe(np.linspace(-6, 6, 16), np.full(16, -15)), np.arange(0, 360, 20)
    around = -15 * np.exp(1j * np.deg2rad(angles))  # y + iz
    places = [np.c_[line.x_mm, np.tile([one.real, one.imag], (16, 1))] for one in around]
    scan = qpat.Scan([sphere_signals(one, [(1.1, 2.1, -2.9)], 400) for one in places], line, 20)
    scan = qpat.join_poses(scan, angles_deg=np.outer(angles, [1, 0, 0]))
    assert "cylinder of radius 15" in repr(scan.probe)
    assert brightest_mm(qpat.das(scan)) == pytest.approx([1.1, 2.1, -2.9], abs=0.2)
    with pytest.raises(qpat.InputError, match="each of the scan's 1 frame"):
        qpat.join_poses(scan, shifts_mm=np.zeros((2, 3)))
