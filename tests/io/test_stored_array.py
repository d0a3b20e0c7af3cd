import h5py
import numpy as np
import pytest

from napari_qpat.data.stored_array import StoredArray
from napari_qpat.io.containers import hdf5

VALUES = np.arange(120).reshape(3, 2, 4, 5)
KEYS = np.s_[
    (),
    -1,
    (2, 1),
    (np.int64(1), -2, 3),
    np.s_[1:, :, ::2, -1],
    np.s_[::-1, 0, ::-1],
    np.s_[:0],
    [2, 0],
    np.s_[[0, 2], [1, 0]],
    np.s_[np.array([True, False, True]), 1, 2:],
    np.s_[[0, 2], 1, [1, 3]],
    np.s_[0, :, [1, 3]],
    np.s_[..., 2],
    np.s_[None, 1],
]


@pytest.fixture(params=["planes", "HDF5"])
def stored(request, tmp_path):
    if request.param == "planes":
        planes = VALUES.reshape(-1, 4, 5)
        return StoredArray.from_planes(VALUES.shape, VALUES.dtype, planes.__getitem__)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        return hdf5.stored(file.create_dataset("a", data=VALUES))


def test_it_is_indexed_as_numpy_is(stored):
    for key in KEYS:
        assert np.array_equal(stored[key], VALUES[key]), key
    assert np.array_equal(list(stored), VALUES)
    with pytest.raises(IndexError):
        stored[0, 2]


def test_only_the_planes_that_are_asked_for_are_read():
    asked = []

    def read(number):
        asked.append(number)
        return np.zeros((4, 5))

    stored = StoredArray.from_planes((100_000, 2, 4, 5), np.dtype("f8"), read)
    assert stored[[0, -1], 1].shape == (2, 4, 5)
    assert asked == [1, 199_999]
