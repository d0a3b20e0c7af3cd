"""The view of stacked frames reads and writes as the array that it stands for."""

import dask.array
import numpy as np
import pytest

from napari_qpat.gui.stacked_frames import StackedFrames

TABLE = np.array([[1, 2], [0, -1], [0, -1], [3, -1]])
KEYS = [
    (0, 1, 1),
    (1, 1),
    (3, 0, 1, 2, 3),
    (slice(None), 0, 1, 2),
    (slice(1, 3), slice(0, 1), slice(1, 2), slice(None), slice(2, 3)),
    (..., slice(2), slice(None)),
    ([0, 2, 3], [1, 0, 1], [0, 1, 1], [0, 1, 2], [3, 2, 1]),
    ([0, 3], None),
]


@pytest.fixture
def frames():
    return np.arange(1.0, 97).reshape(4, 2, 3, 4)


@pytest.mark.parametrize("lazy", [False, True])
def test_it_reads_as_the_stacked_array(frames, lazy):
    blank = np.full_like(frames[0], np.nan)
    rows = [frames[1], frames[2]], [frames[0], blank], [frames[0], blank], [frames[3], blank]
    view = StackedFrames(dask.array.from_array(frames, (1, 1, 3, 4)) if lazy else frames, TABLE)
    for key in KEYS:
        np.testing.assert_array_equal(view[key], np.array(rows)[key], strict=True)
    assert (view > 90).sum() == 6


def test_a_stroke_at_one_of_a_frames_steps_paints_that_frame_and_no_other():
    frames = np.zeros((4, 1, 3, 4), int)
    view = StackedFrames(frames, TABLE)
    across = view[:, 0, 0, 1]  # as napari's brush does in an orthogonal view
    across[1, 2] = 5
    view[:, 0, 0, 1] = across
    view[[3, 3], [0, 1], [0, 0], [2, 2], [0, 1]] = 7  # the second is on a repeat that is lacking
    view[view == 7] = 8
    assert np.argwhere(frames).tolist() == [[0, 0, 1, 2], [3, 0, 2, 0]]
    assert frames[frames > 0].tolist() == [5, 8]
