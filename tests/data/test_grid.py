"""A grid with a z axis."""

import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.acoustics.methods.stack import grid_step

BOX = qpat.Grid((-1, 1), (0, 1), 0.5, z_mm=[2, 3.5])


def test_a_volume_has_slices_first():
    assert (BOX.is_volume, BOX.shape, BOX.size) == (True, (3, 2, 4), 24)
    np.testing.assert_array_equal(BOX.z, [2.25, 2.75, 3.25])
    np.testing.assert_array_equal(BOX.y, [0.25, 0.75])


def test_a_plane_lies_at_zero_and_differs_from_a_slab():
    plane, slab = qpat.Grid((0, 1), (0, 1), 1), qpat.Grid((0, 1), (0, 1), 1, z_mm=(-0.5, 0.5))
    assert (plane.is_volume, plane.shape, slab.shape) == (False, (1, 1), (1, 1, 1))
    assert plane.z == slab.z == 0
    assert plane != slab


def test_z_is_kept_in_the_history_and_in_print():
    assert qpat.Grid(**grid_step(BOX).settings) == BOX
    assert eval(repr(BOX), {"Grid": qpat.Grid}) == BOX


@pytest.mark.parametrize(
    ("z_mm", "cause"),
    [
        ((1, 0), "z_mm is .* the lower first"),
        (5, "z_mm is 5; give two edges"),
        ((0, np.nan), "z_mm"),
        ((0, 200), "20,000 × 10,000 × 10,000 voxels and the limit is 16,384 a side"),
        ((0, 10), "limit is 68,719,476,736"),
    ],
)
def test_impossible_volumes_are_refused(z_mm, cause):
    with pytest.raises(qpat.InputError, match=cause):
        qpat.Grid((0, 100), (0, 100), 0.01, z_mm=z_mm)
