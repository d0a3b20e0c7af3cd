import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.positions import frames_at
from napari_qpat.measure.frames import spoiled_frames, time_course
from napari_qpat.measure.profiles import line_profile
from napari_qpat.measure.segmentation import complete_labels, grow_region, shape_region

Y, X = np.mgrid[:60, :80]


def disc(y, x, radius):
    return np.hypot(Y - y, X - x) < radius


def overlap(found, true):
    return (found & true).sum() / (found | true).sum()


def test_a_seed_takes_its_own_tissue_and_not_its_twin_or_a_bright_neighbours_rim(rng):
    plane = 0.2 + 0.8 * disc(20, 20, 12) + 0.8 * disc(45, 65, 8) + 2.8 * disc(20, 42, 10)
    found = grow_region(plane + rng.normal(0, 0.05, plane.shape), (20, 18))
    assert overlap(found, disc(20, 20, 12)) > 0.8
    assert not found[:, 40:].any()
    with pytest.raises(qpat.InputError, match="inside the tissue"):
        grow_region(plane, (-1, 5))


def test_scribbles_spread_to_the_edges_and_not_outside_the_medium(rng):
    true = np.where(disc(25, 30, 12), 7, np.where(disc(30, 40, 28), 3, 0))
    plane = np.select([true == 7, true == 3], [0.2, 0.05], np.nan) + rng.normal(0, 0.005, Y.shape)
    scribbles = np.zeros_like(true)
    scribbles[25, 26:34], scribbles[45, 35:50] = 7, 3
    assert np.mean(complete_labels(plane, scribbles) == true) > 0.98
    with pytest.raises(qpat.InputError, match="too few"):
        complete_labels(np.nan_to_num(plane), scribbles == 7)


def test_an_ellipse_has_its_area_and_its_axes():
    region = shape_region([[10, 10], [10, 70], [40, 70], [40, 10]], "ellipse", Y.shape)
    assert overlap(region, np.hypot((Y - 25) / 15, (X - 40) / 30) < 1) > 0.98


def test_a_profile_of_a_ramp_with_a_gap():
    blank = qpat.as_image(np.zeros(Y.shape), 0.1).isel(x=slice(None, None, -1))
    ramp = blank + 2 * blank.y + blank.x
    result = xr.Dataset({"estimate": ramp, "uncertainty": ramp / 10, "reliable": ramp < 9})
    table = line_profile(result, (1, 1), (4, 5))
    expected = 3 + 2.2 * table["distance_mm"]
    assert table["distance_mm"].iloc[-1] == pytest.approx(5)
    assert table["value"][expected < 8.7].values == pytest.approx(expected[expected < 8.7].values)
    assert table["uncertainty"][0] == pytest.approx(0.3)
    assert table["value"][expected > 9.3].isna().all()
    assert np.isnan(line_profile(ramp, (-1, 1), (4, 1))["value"][0])


def scene(shift=0, agent=0.0):
    return disc(30 + shift, 40, 25) + (1 + agent) * disc(25 + shift, 30, 8)


def test_breaths_are_flagged_but_an_injection_and_a_flickering_laser_are_not(rng):
    breaths = [0, 6, 7, 14, 21, 29]
    frames = [rng.uniform(0.8, 1.2) * scene(2 * (n in breaths), n > 17) for n in range(30)]
    stack = qpat.as_image(frames + rng.normal(0, 0.03, (30, *Y.shape)), 0.1)
    table = time_course(stack.assign_coords(time=("frame", np.arange(30) / 2)), disc(25, 30, 4))
    assert table["time_s"][table["spoiled"]].tolist() == [n / 2 for n in breaths]


def test_each_position_and_wavelength_is_judged_by_itself(rng):
    planes = [[scene(6 * (n % 2) + 2 * ((n, w) == (4, 1))) for w in range(2)] for n in range(14)]
    stack = qpat.as_image(planes + rng.normal(0, 0.03, np.shape(planes)), 0.1)
    stack = stack.assign_coords(position=("frame", [5.0, 5.5] * 7))
    assert frames_at(stack, 3).tolist() == list(range(1, 14, 2))
    assert np.argwhere(spoiled_frames(stack).values).tolist() == [[4, 1]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: grow_region(np.ones((2, 9, 9)), (1, 1)), "one plane"),
        (lambda: grow_region(np.ones((9, 9)), (1, 1), -0.1), "tolerance"),
        (lambda: complete_labels(np.ones((9, 9)), np.eye(8)), "paint them on this image"),
        (lambda: line_profile(qpat.as_image(X, 0.1), (0, 0, 0), (1, 1, 1)), "two numbers"),
    ],
)
def test_what_cannot_be_measured_is_refused(call, cause):
    with pytest.raises(qpat.InputError, match=cause):
        call()
