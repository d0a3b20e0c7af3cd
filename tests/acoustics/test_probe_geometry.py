from dataclasses import replace

import numpy as np
import pytest
from truths import ARC, LINE

import napari_qpat as qpat


def bowl(radius=30.0, centre=(1, 2, 3)):
    """A hemisphere, and the unit vectors from its elements to its centre."""
    polar, azimuth = np.linspace(0.1, 1.5, 50), 2.4 * np.arange(50)
    inward = np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    x, y, z = (centre - radius * inward).T
    return qpat.Probe(x, y, z_mm=z), inward


def test_a_planar_probe_has_three_coordinates_and_faces_within_its_plane():
    np.testing.assert_array_equal(ARC.positions_mm, np.c_[ARC.x_mm, ARC.y_mm, np.zeros(96)])
    np.testing.assert_allclose(ARC.directions[1:-1], -ARC.positions_mm[1:-1] / 20, atol=1e-6)
    np.testing.assert_array_equal(LINE.directions, [[0, 1, 0]] * 64)
    np.testing.assert_allclose(qpat.Probe([0, 0], [1, 2]).directions, [[1, 0, 0]] * 2)
    np.testing.assert_allclose(qpat.Probe([0, 3], [0, 4]).directions, [[-0.8, 0.6, 0]] * 2)
    with pytest.raises(ValueError, match="read-only"):
        ARC.positions_mm[0] = 0


def test_an_arc_knows_its_centre_and_radius():
    moved = qpat.Probe(ARC.x_mm[:20] + 3, ARC.y_mm[:20] - 8)
    assert moved.center_mm == pytest.approx([3, -8, 0])
    assert moved.radius_mm == pytest.approx(20)


def test_zeros_of_any_sign_are_the_same_planar_probe():
    same = qpat.Probe(LINE.x_mm, -LINE.y_mm, z_mm=np.zeros(64))
    assert same == LINE
    assert hash(same) == hash(LINE)
    assert list(same.to_dict()) == ["x_mm", "y_mm", "name"]
    assert replace(LINE, z_mm=np.ones(64)) != LINE


def test_a_bowl_faces_its_centre_and_keeps_its_heights():
    probe, inward = bowl()
    np.testing.assert_allclose(probe.directions, inward, atol=1e-9)
    np.testing.assert_array_equal(probe.reversed().positions_mm, probe.positions_mm[::-1])
    np.testing.assert_allclose(probe.subset(np.arange(9)).directions, inward[:9], atol=1e-6)
    assert qpat.Probe(**probe.to_dict()) == probe
    assert repr(probe) == "Probe (50 elements, bowl of radius 30 mm)"


@pytest.mark.parametrize("height", [-10, 10])
def test_a_flat_matrix_faces_the_origin_along_its_normal(height):
    x, y = np.mgrid[:4, :5].reshape(2, -1)
    matrix = qpat.Probe(x, y, z_mm=np.full(20, height))
    np.testing.assert_allclose(matrix.directions, [[0, 0, -np.sign(height)]] * 20, atol=1e-9)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: qpat.Probe([0, 1], [0, 1], z_mm=[0]), "2 values of x_mm and 1 of z_mm"),
        (lambda: qpat.Probe([0], [0], z_mm=[np.nan]), "z_mm is not a list of finite"),
        (lambda: qpat.Probe.arc(12.5, 20), "whole number"),
        (lambda: qpat.Grid.square(10, 0), "pixels is 0"),
    ],
)
def test_impossible_geometry_is_refused(make, cause):
    with pytest.raises(qpat.InputError, match=cause):
        make()
