"""Regions in volumes: filling them, their mm³, and their values, against solids that are known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.overlays import align_to

PIXEL_MM, SIDE = 0.1, 100
AXIS = (np.arange(SIDE) + 0.5) * PIXEL_MM - 5
EVEN = np.arange(-5, 5.1, 0.5)
UNEVEN = np.array([-5, -4, -3.4, -3, -2, -1.7, -1, 0.2, 0.5, 1, 2, 2.4, 3, 3.8, 5])


def frames_of(values, z_mm, quantity=None):
    image = xr.DataArray(values, dims=("frame", "y", "x")).assign_coords(y=AXIS, x=AXIS)
    image = image.assign_coords(frame=range(len(z_mm)), position=("frame", z_mm))
    return image.assign_attrs({"quantity": quantity} if quantity else {})


def ball(z_mm, radius=3.6, centre=(0, 0, 0), lean=0):
    z, y, x = np.meshgrid(z_mm - centre[0], AXIS - centre[1], AXIS - centre[2], indexing="ij")
    return (z**2 + y**2 + (x - lean * z) ** 2 < radius**2).astype(np.uint8)


def volume_of(values, z_mm, quantity=None):
    return qpat.stack_slices(frames_of(values, z_mm, quantity))


def solid(values, z_mm):
    """As a 3-D array gives it."""
    return xr.DataArray(values, {"z": z_mm, "y": AXIS, "x": AXIS}, ("z", "y", "x"))


def ramp(z_mm):
    return np.broadcast_to((10 + z_mm)[:, None, None], (len(z_mm), SIDE, SIDE)).copy()


@pytest.mark.parametrize("z_mm", [EVEN, UNEVEN, UNEVEN[::-1]])
def test_a_ball_has_its_volume_and_the_value_at_its_centre(z_mm):
    image, labels = volume_of(ramp(z_mm), z_mm), frames_of(ball(z_mm), z_mm, "labels")
    (row,) = qpat.tissue_table(image, labels).to_dict("records")
    assert row["volume_mm3"] == pytest.approx(4 / 3 * np.pi * 3.6**3, rel=0.015)
    assert abs(row["volume_mm3"] - 4 / 3 * np.pi * 3.6**3) < row["volume_uncertainty_mm3"] < 10
    assert row["mean"] == pytest.approx(10, abs=0.03)
    assert row["std"] == pytest.approx(3.6 / np.sqrt(5), rel=0.03)
    assert row["note"] == ""


def test_the_error_bar_of_a_volume_covers_flat_ends_that_fall_between_slices():
    rng, z_mm, errors = np.random.default_rng(0), np.arange(8.0), []
    for low, high in rng.uniform([0, 4], [3, 7], (200, 2)):
        inside = (low < z_mm) & (z_mm < high)
        table = pd.DataFrame({"label": 1, "position_mm": z_mm[inside], "area_mm2": 2.0})
        (row,) = qpat.whole_regions(table, z_mm).to_dict("records")
        errors.append((row["volume_mm3"] - 2 * (high - low)) / row["volume_uncertainty_mm3"])
    assert np.std(errors) == pytest.approx(1, abs=0.15)


def test_drawings_that_were_not_filled_get_no_volume_and_a_cut_region_says_so():
    drawn = ball(EVEN) * (np.arange(len(EVEN)) % 4 == 0)[:, None, None]
    image = volume_of(ramp(EVEN), EVEN)
    table = qpat.tissue_table(image, drawn)
    assert table["volume_mm3"].isna().all()
    assert "fill" in table["note"][0]
    assert "may be larger" in qpat.tissue_table(image, ball(EVEN, centre=(3, 0, 0)))["note"][0]


def test_a_repeat_that_lacks_a_slice_gets_no_volume():
    z_mm = np.r_[EVEN, np.delete(EVEN, 10)]
    frames, labels = frames_of(ramp(z_mm), z_mm), frames_of(ball(z_mm), z_mm, "labels")
    whole = qpat.tissue_table(qpat.stack_slices(frames), labels)
    pooled = qpat.whole_regions(qpat.tissue_table(frames, labels), z_mm)
    for table in (whole, pooled):
        assert table["frame"].tolist() == [0, 1]
        assert table["volume_mm3"].isna().tolist() == [False, True]


def test_a_shared_error_does_not_shrink_with_the_number_of_slices():
    estimate = volume_of(ramp(EVEN), EVEN)
    result = xr.Dataset({"estimate": estimate, "uncertainty": 0 * estimate + 0.5})
    result["shared_uncertainty"] = 0 * estimate + 0.3
    (row,) = qpat.tissue_table(result, ball(EVEN)).to_dict("records")
    assert row["mean_uncertainty"] == pytest.approx(
        np.hypot(0.3, 0.4 / np.sqrt(195 / 7.5)), rel=1e-2
    )


def test_pooled_slices_weigh_by_volume_and_leave_out_blank_and_spoiled_ones():
    table = pd.DataFrame(
        {
            "label": 1,
            "frame": range(4),
            "position_mm": [1, 2, 4, 5],
            "area_mm2": [2.0, 4, 2, 2],
            "so2": [0.5, 0.9, np.nan, 0.1],
            "so2_uncertainty": [0.02, 0.06, np.nan, 0.02],
            "spoiled": [False, False, False, True],
            "note": ["", "", "Too thin.", ""],
        }
    )
    (row,) = qpat.whole_regions(table, [0, 1, 2, 4, 5, 6]).to_dict("records")
    assert row["volume_mm3"] == 2 + 6 + 3 + 2
    assert (row["so2"], row["so2_uncertainty"]) == pytest.approx((0.8, 0.05))
    assert row["reliable_share"] == pytest.approx(8 / 13)
    assert row["note"] == "Too thin (in 1 of 4 slices)."
    with pytest.raises(qpat.InputError, match="other positions"):
        qpat.whole_regions(table, [0, 1, 2])
    with pytest.raises(qpat.InputError, match="two rows"):
        qpat.whole_regions(pd.concat([table, table]))


@pytest.mark.parametrize("z_mm", [EVEN, UNEVEN[::-1]])
@pytest.mark.parametrize("lean", [0, 0.3])
def test_four_drawings_fill_a_ball(z_mm, lean):
    true = ball(z_mm, lean=lean)
    holding = np.flatnonzero(true.any((1, 2)))
    kept = holding[np.linspace(0, len(holding) - 1, 4).round().astype(int)]
    drawn = true * np.isin(range(len(z_mm)), kept)[:, None, None].astype(np.uint8)
    labels = frames_of(drawn.copy(), z_mm, "labels")
    filled = qpat.fill_between_slices(labels).values
    assert 2 * (filled & true).sum() / (filled.sum() + true.sum()) > 0.96
    np.testing.assert_array_equal(filled[kept], true[kept])
    np.testing.assert_array_equal(labels, drawn)


def test_a_slanting_vessel_is_followed_and_other_drawings_are_spared():
    z, y, x = np.meshgrid(EVEN, AXIS, AXIS, indexing="ij")
    true = np.hypot(y, x - 0.7 * z) < 0.6
    drawn = np.zeros(true.shape, int)
    drawn[[0, -1]] = true[[0, -1]]
    drawn[10, :50] = 2
    filled = qpat.fill_between_slices(solid(drawn, EVEN)).values
    assert (filled[true] > 0).mean() > 0.95
    assert (filled[~true] == 1).sum() < 0.05 * true.sum()
    np.testing.assert_array_equal(filled == 2, drawn == 2)


@pytest.mark.parametrize("x_mm", [0, 1.6, 2.8], ids=["deep", "under the skin", "bulging"])
@pytest.mark.parametrize("body_slices", [[0, 20], [0, 6, 9, 11, 14, 20], range(21)])
def test_a_tumour_keeps_its_volume_in_the_body_round_it(x_mm, body_slices, recwarn):
    tumour = ball(EVEN, 2.1, (0, 0, x_mm)).astype(bool)
    body = np.hypot(*np.meshgrid(AXIS, AXIS)) < 3.5
    drawn = np.zeros(tumour.shape, int)
    drawn[list(body_slices)] = body
    for index in (6, 9, 11, 14):
        drawn[index][tumour[index]] = 2
    filled = qpat.fill_between_slices(solid(drawn, EVEN)).values
    assert np.sum((filled == 2) ^ tumour) < 0.05 * tumour.sum()
    assert np.sum((filled == 1) ^ (body & ~tumour)) < 0.02 * body.sum() * len(EVEN)
    notes = [str(one.message) for one in recwarn]
    assert len(notes) == (len(body_slices) == len(EVEN))
    assert all("tissue 2 runs through tissue 1" in note for note in notes)


def test_a_region_that_the_field_cuts_is_named():
    labels, image = solid(ball(EVEN, 2), EVEN), solid(ramp(EVEN), EVEN)
    assert qpat.tissue_table(image.sel(x=slice(-3, 3)), labels)["note"].item() == ""
    half = image.sel(x=slice(0, 5))
    with pytest.warns(qpat.InputWarning, match="label 1 reaches beyond the image"):
        (row,) = qpat.tissue_table(half, labels).to_dict("records")
    assert row["volume_mm3"] == pytest.approx(2 / 3 * np.pi * 2**3, rel=0.03)
    assert "side of the image" in row["note"]
    with pytest.warns(qpat.InputWarning, match="label 1 reaches beyond the image"):
        qpat.tissue_table(half[10], labels[10])


def test_a_region_that_reaches_a_gap_in_the_scan_is_noted():
    z_mm = EVEN[abs(EVEN) > 1.2]
    labels = ball(z_mm, 2.2) + 2 * ball(z_mm, 0.9, (3.5, 0, 0))
    table = qpat.tissue_table(volume_of(ramp(z_mm), z_mm), frames_of(labels, z_mm, "labels"))
    assert ["wide gap" in note for note in table["note"]] == [True, False]


def test_frames_in_time_are_not_filled():
    with pytest.raises(qpat.InputError, match="positions"):
        qpat.fill_between_slices(qpat.as_image(np.ones((3, 4, 4), int), 0.1))


def test_labels_on_other_voxels_are_looked_up_by_z():
    fine = np.arange(-4, 4, 0.1) + 0.05
    labels = solid(ball(fine, centre=(0.3, 0, 0)), fine)[::-1]
    (row,) = qpat.tissue_table(solid(ramp(EVEN), EVEN), labels).to_dict("records")
    assert row["mean"] == pytest.approx(10.3, abs=0.06)
    assert row["volume_mm3"] == pytest.approx(4 / 3 * np.pi * 3.6**3, rel=0.01)


def test_one_slices_drawing_serves_no_other():
    image, labels = volume_of(ramp(EVEN), EVEN), volume_of(ball(EVEN), EVEN, "labels")
    for one in (labels.isel(z=8), labels.isel(z=[8]), qpat.unstack_slices(labels)[8]):
        assert np.flatnonzero(align_to(one, image, "labels").any((1, 2))).tolist() == [8]
        frames = qpat.unstack_slices(image)
        assert np.flatnonzero(align_to(one, frames, "labels").any((1, 2))).tolist() == [8]
    with pytest.raises(qpat.InputError, match="none of which"):
        align_to(labels.isel(z=8), image.isel(z=9), "labels")
    np.testing.assert_array_equal(align_to(labels, image.isel(z=4), "labels"), labels[4])
    for plane in (labels.values[8], qpat.as_image(labels.values[8], PIXEL_MM)):
        with pytest.raises(qpat.InputError, match=r"shape|which slice"):
            qpat.tissue_table(image, plane)


def test_planes_that_could_be_in_either_order_are_refused():
    z_mm = EVEN[::-1]
    frames, drawn = frames_of(ramp(z_mm), z_mm), ball(EVEN, 2, centre=(2, 0, 0))
    planes = qpat.as_image(drawn, PIXEL_MM)
    with pytest.raises(qpat.InputError, match="order of z"):
        qpat.tissue_table(qpat.stack_slices(frames), planes)
    along_z = qpat.stack_slices(planes, step_mm=1)
    assert qpat.tissue_table(qpat.stack_slices(frames), along_z)["mean"][0] == pytest.approx(12)
    with pytest.raises(qpat.InputError, match="order of z"):
        qpat.tissue_table(frames, along_z)


@pytest.mark.parametrize("kept", [[3, 9, 10, 17], [3, 4, 9, 10, 16, 17], [5, 6, 7, 13, 14, 15]])
def test_runs_of_drawings_are_not_filled_either(kept):
    drawn = ball(EVEN) * np.isin(range(len(EVEN)), kept)[:, None, None]
    assert qpat.tissue_table(volume_of(ramp(EVEN), EVEN), drawn)["volume_mm3"].isna().all()


def test_two_parts_that_taper_have_their_volume_and_a_note():
    fine = np.arange(-5, 5, 0.1)
    parts = ball(fine, 1.5, (-2.5, 0, 0)) | ball(fine, 1.5, (2.5, 0, 0))
    (row,) = qpat.tissue_table(solid(ramp(fine), fine), parts).to_dict("records")
    assert row["volume_mm3"] == pytest.approx(8 / 3 * np.pi * 1.5**3, rel=0.02)
    assert "between its parts" in row["note"]


def test_labels_that_end_inside_a_region_say_so():
    labels = solid(ball(EVEN), EVEN).sel(z=slice(None, 0))
    assert "may be larger" in qpat.tissue_table(solid(ramp(EVEN), EVEN), labels)["note"][0]


def test_a_frame_with_no_label_still_counts_as_a_repeat():
    z_mm = EVEN.repeat(2)
    drawn = ball(z_mm)
    drawn[::2] = ball(EVEN, 2)
    slices = qpat.tissue_table(frames_of(ramp(z_mm), z_mm), drawn)
    volumes = qpat.whole_regions(slices, z_mm)["volume_mm3"]
    np.testing.assert_allclose(volumes, 4 / 3 * np.pi * np.array([2, 3.6]) ** 3, rtol=0.03)
    with pytest.raises(qpat.InputError, match="cannot be counted"):
        qpat.whole_regions(slices)


def test_a_volume_that_moves_is_flagged_in_its_time_course():
    values = np.stack([ball(EVEN, centre=(0, 1.0 * (frame == 3), 0)) for frame in range(7)])
    volume = xr.concat([solid(one, EVEN) for one in values], "frame")
    course = qpat.time_course(volume, values[0])
    assert course["spoiled"].tolist() == [frame == 3 for frame in range(7)]
