"""A sample that its field or its mask does not hold."""

from functools import cache

import numpy as np
import pytest
import xarray as xr
from monte_carlo import follow_photons
from scipy import ndimage
from scipy.io import loadmat

import napari_qpat as qpat
from napari_qpat.errors import collecting_warnings
from napari_qpat.quantification.outline import doubt_against_found, doubt_found

ALL = ("top", "bottom", "left", "right")
Y, X = (np.indices((80, 140)) - 39.5) * 0.3
SAMPLE = np.hypot(X, Y) < 9


@cache
def pressure():
    mua = np.select([np.hypot(X - 3, Y + 2) < 2.5, SAMPLE], [0.15, 0.02])
    absorbed = mua * follow_photons(mua, 1.0 * SAMPLE, 0.3, ALL, count=60_000).fluence
    return qpat.as_image(absorbed, 0.3)


def estimate(method, image, mask=None):
    if method == "physics":
        return qpat.invert(image, 1.0, mask=mask)
    return qpat.load_model(method).predict(image, mask, samples=1)


def noisy():
    return pressure() + np.random.default_rng(0).normal(0, 5e-4, X.shape)


@pytest.mark.parametrize("model", ["ring", "disc"])
def test_a_sliver_beyond_the_field_is_noted_and_more_is_withheld(model):
    with pytest.warns(qpat.InputWarning, match="runs off the edge.* may be biased"):
        assert estimate(model, pressure()[:, :68]).reliable.any()
    with pytest.warns(qpat.InputWarning, match="runs off the edge.* no µa there is reliable"):
        result = estimate(model, pressure()[:, :60])
    assert not result.reliable.any()
    assert "runs off the edge" in result.estimate.caution


@pytest.mark.parametrize("method", ["ring", "physics"])
def test_a_true_mask_passes_and_one_through_the_sample_or_in_the_water_does_not(method):
    assert estimate(method, noisy(), SAMPLE).reliable.values[SAMPLE].mean() > 0.9
    for mask in (SAMPLE & (X < 2), np.hypot(X - 20, Y) < 9):
        with pytest.warns(qpat.InputWarning, match="no µa there is reliable"):
            assert not estimate(method, noisy(), mask).reliable.any()


def test_a_mask_that_stops_short_of_the_edge_does_not_hide_the_cut():
    short = (SAMPLE & (X < 5))[:, :60]
    with pytest.warns(qpat.InputWarning, match="runs off the edge of the image, so no µa"):
        assert not estimate("ring", noisy()[:, :60], short).reliable.any()


def test_a_mask_may_leave_out_a_bright_holder():
    holder = abs(np.hypot(X, Y) - 11.3) < 0.3
    with collecting_warnings():
        assert estimate("ring", noisy() + 0.1 * holder, SAMPLE).reliable.any()


def test_a_note_counts_the_images_that_it_concerns():
    stack = xr.concat([pressure(), pressure().roll(y=-20).where(pressure().y < 16, 0)], "frame")
    with pytest.warns(qpat.InputWarning, match="in 1 of 2 images"):
        result = estimate("ring", stack)
    assert result.reliable.any(("y", "x")).values.tolist() == [True, False]


def wrong_masks(sample):
    rows, columns = np.indices(sample.shape)
    middle_row, middle_column = ndimage.center_of_mass(sample)
    depth = ndimage.distance_transform_edt(np.pad(sample, 1))[1:-1, 1:-1]
    return [
        sample & (rows < middle_row),
        sample & (rows > middle_row),
        sample & (columns < middle_column),
        depth > np.median(depth[sample]),
    ]


def assert_only_the_right_mask_passes(image, sample):
    assert estimate("ring", image, sample).reliable.values[..., sample].mean() > 0.5
    for mask in wrong_masks(sample):
        with pytest.warns(qpat.InputWarning, match="cuts through the sample, so no µa"):
            assert not estimate("ring", image, mask).reliable.any()


def test_a_cut_is_seen_where_the_water_is_far_from_zero(demo):
    image = demo.image - 0.3 * float(demo.image.values[demo.sample.labels > 0].mean())
    assert_only_the_right_mask_passes(image, np.asarray(demo.sample.labels) > 0)


def test_a_cut_through_a_measured_mouse_is_seen(shared_data):
    image = qpat.das(qpat.read_scan(shared_data / "patato" / "Scan_9")).squeeze()
    assert_only_the_right_mask_passes(image, estimate("ring", image)["mask"].values)


def test_an_outline_that_takes_in_haze_is_withheld_until_it_is_corrected(shared_data):
    mouse = loadmat(shared_data / "eapnet" / "mouse.mat")
    image = qpat.as_image(mouse["p0_data"][0], 0.1)
    with pytest.warns(qpat.InputWarning, match="may take in haze, so no µa"):
        found = estimate("ring", image)
    with pytest.warns(qpat.InputWarning, match="may take in haze, so no µa"):
        uncorrected = estimate("ring", image, found["mask"])
    assert not found.reliable.any()
    assert not uncorrected.reliable.any()
    assert_only_the_right_mask_passes(image, mouse["Seg_mouse"][0] > 0)


def test_an_outline_round_haze_is_doubted_and_the_true_one_is_not():
    haze = 0.01 * np.exp(-((np.hypot(X - 9, Y) / 8) ** 2))
    values, with_haze = noisy().values + haze, SAMPLE | (np.hypot(X - 9, Y) < 7)
    assert doubt_found(values, with_haze, 0.3).withholds
    assert doubt_found(values, SAMPLE, 0.3) is None
    assert doubt_against_found(values, SAMPLE, with_haze, 0.3) is None
