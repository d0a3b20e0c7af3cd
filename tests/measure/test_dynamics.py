"""Responses of known size and time, under noise, drift and breathing."""

import tracemalloc

import dask.array
import numpy as np
import pytest
import xarray as xr
from scipy import ndimage, signal

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance
from napari_qpat.measure.dynamics import analysis, courses
from napari_qpat.measure.dynamics.results import measure_dynamics
from napari_qpat.optics.spectra import built_in_spectra, mixing_matrix
from napari_qpat.settings.dynamics import DynamicsSettings

TIME = np.cumsum(np.random.default_rng(0).uniform(1, 3, 150))
BASELINE = (0, 40)


def bolus(height, peak_s, time=TIME):
    since = np.maximum(time - 40, 0) / peak_s
    return height * since**2 * np.exp(2 - 2 * since)


def bolus_area(height, peak_s):
    return height * peak_s * np.e**2 / 4


def gas(height, time=TIME):
    return height * (1 - np.exp(-np.maximum(time - 40, 0) / 15))


def stack(frames, quantity="pressure", time=TIME):
    return qpat.as_image(frames, 0.1, quantity).assign_coords(time=("frame", time))


def uniform(change, noise=0.0, size=40, correlation=0.0, time=TIME):
    white = np.random.default_rng(1).normal(size=(len(time) + 30, size, size))
    noises = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=0)[30:]
    return stack(20 + change[:, None, None] + noise * noises, time=time)


def coverage(maps, name, error, truth):
    return [float((abs(maps[name] - truth) < k * maps[error]).mean()) for k in (1, 2)]


@pytest.mark.parametrize("height", [2.0, -2.0])
def test_a_bolus_has_its_peak_time_and_area(height):
    maps = qpat.dynamics(uniform(bolus(height, 25), size=3), BASELINE)
    assert np.allclose(maps.baseline, 20)
    assert np.allclose(maps.peak_change, height, rtol=0.01)
    assert np.allclose(maps.time_to_peak_s, 25, atol=1.5)
    assert np.allclose(maps.time_to_half_s, 0.3807 * 25, atol=0.2)  # where s² e^(2 − 2s) = ½
    assert np.allclose(maps.auc, bolus_area(height, 25), rtol=0.005)
    assert np.allclose(maps.mean_change, maps.auc / (TIME[-1] - 40))
    assert (maps.response == np.sign(height)).all()


@pytest.mark.parametrize(("height", "correlation"), [(6, 0), (30, 0), (15, 0.5)])
def test_error_bars_cover_the_truth(height, correlation):
    maps = qpat.dynamics(uniform(bolus(height, 30), 1, correlation=correlation), BASELINE)
    for name, error, truth in (
        ("peak_change", "peak_change_uncertainty", height),
        ("time_to_peak_s", "time_to_peak_uncertainty_s", 30),
        ("auc", "auc_uncertainty", bolus_area(height, 30)),
    ):
        one, two = coverage(maps, name, error, truth)
        assert 0.6 < one < 0.9, name
        assert two > 0.89, name


def test_a_noisy_plateau_has_its_level_and_no_time_to_peak():
    maps = qpat.dynamics(uniform(gas(6), 1), BASELINE)
    assert float(maps.peak_change.mean()) == pytest.approx(6, abs=0.15)  # its maximum is over 8
    assert coverage(maps, "peak_change", "peak_change_uncertainty", 6)[1] > 0.9
    assert float(maps.time_to_half_s.median()) == pytest.approx(15 * np.log(2), abs=1.5)
    assert maps.time_to_peak_s.notnull().mean() < 0.02


@pytest.mark.parametrize(
    ("change", "noise", "correlation", "most"),
    [
        (0 * TIME, 1, 0, 0.01),
        (0 * TIME, 1, 0.5, 0.01),
        (0 * TIME, 0, 0, 0),
        (0.05 * TIME, 1, 0, 0.01),
        (-0.01 * TIME, 0, 0, 0),
        (5 * np.exp(-TIME / 100), 0, 0, 0),
        (10 * np.exp(-TIME / 150), 1, 0, 0.07),
    ],
)
def test_noise_and_drift_do_not_respond(change, noise, correlation, most):
    maps = qpat.dynamics(uniform(change, noise, correlation=correlation), BASELINE)
    assert maps.response.notnull().all()
    assert (maps.response != 0).mean() <= most
    assert maps.peak_change.notnull().mean() <= most


def test_an_amount_that_is_mostly_clipped_at_0_does_not_respond():
    amount = np.maximum(np.random.default_rng(2).normal(-1.2, 1, (150, 30, 30)), 0)
    maps = qpat.dynamics(stack(amount, "concentration"), BASELINE, keep_moved=True)
    assert (maps.response != 0).mean() < 0.04


def test_a_drift_widens_the_error_bars():
    maps = qpat.dynamics(uniform(0.05 * TIME + bolus(20, 20), 0.05, 10), BASELINE)
    assert coverage(maps, "auc", "auc_uncertainty", bolus_area(20, 20))[1] == 1


def test_a_response_that_still_grows_has_no_peak_until_it_is_cut_off_after_one():
    rising = uniform(0.1 * np.maximum(TIME - 40, 0), 0.2, 10)
    (row,) = qpat.dynamics_table(rising, None, BASELINE).to_dict("records")
    assert row["response"] == 1
    assert np.isnan([row["peak_change"], row["time_to_peak_s"]]).all()
    assert "still changing" in row["note"]
    early = qpat.dynamics(uniform(bolus(5, 100), size=2), BASELINE, until_s=100)
    assert early.peak_change.isnull().all()


def test_a_misfire_is_no_peak():
    frames = uniform(bolus(8, 30), 0.3, 12)
    frames[100] *= 2
    maps = qpat.dynamics(frames, BASELINE)
    assert np.allclose(maps.peak_change, 8, atol=1)
    assert np.allclose(maps.time_to_peak_s, 30, atol=10)


def body(change, noise=0.02):
    """A textured disc, of which a patch responds."""
    rng, (y, x) = np.random.default_rng(3), np.mgrid[:64, :64]
    anatomy = (
        1 + 3 * ndimage.gaussian_filter(rng.normal(size=(64, 64)), 2)
    ) * ndimage.gaussian_filter(1.0 * (np.hypot(y - 32, x - 32) < 24), 1)
    patch = np.hypot(y - 26, x - 38) < 7
    frames = anatomy + change[:, None, None] * patch
    return frames + noise * rng.normal(size=frames.shape), patch.astype(int)


def followed(frames, labels, **settings):
    chosen = DynamicsSettings(baseline_s=BASELINE, **settings)
    return measure_dynamics(stack(frames), chosen, labels, with_regions=True)


def test_breaths_are_left_out():
    frames, patch = body(bolus(1, 30))
    breaths = [4, 11, 12, 25, 33, 34, 47, 70, 71, 90, 120]
    for frame in breaths:
        frames[frame] = ndimage.shift(frames[frame], (3, 1), order=1)
    result = followed(frames, patch)
    assert np.flatnonzero(result.courses["spoiled"]).tolist() == breaths
    assert result.table["auc"].item() == pytest.approx(bolus_area(1, 30), rel=0.01)
    assert (result.maps.response.values[patch == 0] != 0).mean() < 0.01
    assert read_provenance(result.maps.auc).dynamics.spoiled_images == len(breaths)
    kept = followed(frames, patch, keep_moved=True)
    assert not kept.courses["spoiled"].any()


@pytest.mark.parametrize("peak_s", [3, 5, 10])
def test_a_quick_response_is_no_breath(peak_s):
    change = bolus(6, peak_s)
    frames, patch = body(change)
    frames[100:102] = np.roll(frames[100:102], 3, axis=1)  # a twitch, which comes only once
    assert qpat.time_course(stack(frames), patch)["spoiled"].sum() >= 2
    result = followed(frames, patch)
    assert np.flatnonzero(result.courses["spoiled"]).tolist() == [100, 101]
    assert result.table["peak_change"].item() == pytest.approx(change.max(), rel=0.01)


@pytest.mark.parametrize(("size", "blur"), [(16, 0), (32, 0), (32, 2), (64, 3)])
@pytest.mark.parametrize("change", [gas(0.5), gas(-0.5), bolus(2, 4)])
def test_half_a_disc_that_responds_is_no_shift(size, blur, change):
    y, x = np.mgrid[:size, :size] - size / 2 + 0.5
    disc = ndimage.gaussian_filter(1.0 * (np.hypot(y, x) < size / 4), blur)
    result = followed(disc * (1 + change[:, None, None] * (x > 0)), disc > 0.5)
    assert not result.courses["spoiled"].any()
    assert result.table["responding_share"].item() == 0.5


@pytest.mark.parametrize("pixels", [1, 2, 6])
def test_a_sample_that_shifts_for_good_does_not_respond(pixels):
    frames, patch = body(0 * TIME)
    frames[90:] = np.roll(frames[90:], pixels, axis=2)
    with pytest.warns(qpat.InputWarning, match=f"After {TIME[89]:g} s the sample lies shifted"):
        result = followed(frames, patch)
    assert (result.maps.response != 0).mean() < 0.01
    assert result.table["duration_s"].item() == pytest.approx(TIME[89] - 40)
    assert f"only {TIME[89] - 40:g} of" in result.table["note"].item()


def test_the_share_of_a_region_that_responds():
    frames = uniform(0 * TIME, 0.5, 20).values
    frames[:, :6] += gas(5)[:, None, None]
    frames[:, 6:8] -= gas(5)[:, None, None]
    labels = np.repeat([1, 2], 200).reshape(20, 20)
    first, second = qpat.dynamics_table(stack(frames), labels, BASELINE).to_dict("records")
    shares = [first[f"{name}_share"] for name in ("responding", "rising", "falling")]
    assert shares == pytest.approx([0.8, 0.6, 0.2], abs=0.01)
    assert first["peak_change"] == pytest.approx(5 * 0.4, abs=0.05)
    assert second["responding_share"] < 0.02
    assert second["response"] == 0


def test_frames_that_followed_labels_match_poorly_are_left_out_and_flagged():
    frames = uniform(bolus(5, 30), size=4) + 100 * np.eye(4)[0, :, None]
    drawn = np.zeros(frames.shape, int)
    drawn[:, 2], drawn[100:105] = 1, np.eye(4, dtype=int)[0, :, None]
    match = np.where(drawn[:, 0, 0], 0.2, 0.9)
    labels = stack(drawn, "labels").assign_coords(match=("frame", match))
    (row,) = qpat.dynamics_table(frames, labels, BASELINE).to_dict("records")
    assert row["review"]
    assert row["peak_change"] == pytest.approx(5, rel=0.01)


def row_of(frames, labels=None, baseline=BASELINE, **settings):
    (row,) = qpat.dynamics_table(frames, labels, baseline, **settings).to_dict("records")
    return row


@pytest.mark.parametrize("cause", ["match", "blank", "shift"])
@pytest.mark.parametrize(
    ("peak_s", "lost_s"),
    [(30, (58, 85)), (6, (43, 50)), (6, (40, 70))],
    ids=["a wide peak", "a narrow peak", "all of it"],
)
def test_lost_frames_that_hide_the_response_leave_no_peak_or_area(cause, peak_s, lost_s):
    frames, patch = body(bolus(0.3, peak_s))
    is_lost = (lost_s[0] < TIME) & (lost_s[1] > TIME)
    labels = stack(np.broadcast_to(patch, frames.shape), "labels")
    if cause == "match":
        labels = labels.assign_coords(match=("frame", np.where(is_lost, 0.2, 0.9)))
    else:
        frames[is_lost] = np.nan if cause == "blank" else np.roll(frames[is_lost], 3, axis=2)
    row = row_of(stack(frames), labels)
    assert np.isnan([row["peak_change"], row["auc"], row["mean_change"]]).all()
    assert row["response"] != 0
    assert row["frames_used"] == np.count_nonzero(~is_lost)
    assert "Frames are missing" in row["note"]


def test_a_breath_at_a_wide_peak_is_bridged():
    frames = uniform(bolus(10, 30), 0.05, 4)
    frames[np.searchsorted(TIME, 70) + np.arange(-1, 1)] = np.nan
    row = row_of(frames)
    assert row["peak_change"] == pytest.approx(10, rel=0.01)
    assert row["auc"] == pytest.approx(bolus_area(10, 30), rel=0.01)


def test_a_breath_as_the_gas_is_changed_back_hides_no_peak():
    frames = uniform(gas(10) * np.exp(-np.maximum(TIME - 160, 0) / 5), 0.05, 4)
    frames[np.searchsorted(TIME, 160) - 1] = np.nan
    assert row_of(frames)["peak_change"] == pytest.approx(10, rel=0.01)


def test_the_areas_error_bar_allows_for_a_pause():
    time = np.r_[0:41:2.0, 180:280:2.0]
    row = row_of(uniform(1.0 * (time > 41), 0.01, 4, time=time))
    assert abs(row["auc"] - (278 - 41)) < 2 * row["auc_uncertainty"] < 100
    assert np.isnan(row["time_to_half_s"])


def test_a_course_that_ends_before_until_s_has_no_area():
    frames = uniform(gas(5), 0.1, 4)
    with pytest.warns(qpat.InputWarning, match="well before until_s"):
        assert qpat.dynamics(frames, BASELINE, until_s=600).auc.isnull().all()
    moved, patch = body(gas(0.3))
    moved[90:] = np.roll(moved[90:], 2, axis=2)
    with pytest.warns(qpat.InputWarning):
        row = row_of(stack(moved), patch, until_s=250)
    assert np.isnan([row["auc"], row["mean_change"]]).all()
    assert "until_s" in row["note"]
    for until in (100, TIME[-1] + 2):
        area = row_of(frames, until_s=until)["auc"]
        assert area == pytest.approx(5 * (until - 40 - 15), abs=15)


def test_a_region_that_slides_has_its_mean_and_no_responding_share():
    frames, patch = body(0 * TIME)
    drawn = np.repeat(patch[None], len(TIME), 0)
    assert row_of(stack(frames), stack(drawn, "labels"))["responding_share"] < 0.02
    for values in (frames, drawn):
        values[90:] = np.roll(values[90:], 3, axis=2)
    row = row_of(stack(frames), stack(drawn, "labels"), keep_moved=True)
    assert row["response"] == 0
    assert np.isnan([row[f"{name}_share"] for name in ("responding", "rising", "falling")]).all()
    assert "labels move" in row["note"]


SPARSE = {
    "bursts": np.concatenate([start + np.arange(31.0, 41) for start in (0, 600, 1800, 3600)]),
    "single frames": np.r_[0:41:10.0, 40 + 60 * np.array([1, 5, 10, 15, 30, 45, 60, 90, 120])],
    "even": np.arange(-20.0, 1800, 10),
}


@pytest.mark.parametrize("time", SPARSE.values(), ids=SPARSE)
def test_a_response_long_after_a_short_baseline_is_never_called_none(time):
    since, baseline = np.maximum(time - 40, 0), (-20, 40)
    washout = 80 * (np.exp(-since / 1200) - np.exp(-since / 300))
    row = row_of(uniform(washout, 1, 20, time=time), baseline=baseline)
    assert (row["response"], row["responding_share"]) == pytest.approx((1, 1), abs=0.02)
    assert row["peak_change"] == pytest.approx(washout.max(), rel=0.02)

    uptake = uniform(40 * (1 - np.exp(-since / 900)), 1, 20, time=time)
    maps = qpat.dynamics(uptake, baseline)
    assert (maps.response == 0).mean() < 0.01
    assert maps.auc.notnull().all()
    row = row_of(uptake, baseline=baseline)
    assert not row["responding_share"] < 0.98
    assert row["reliable_share"] == 1

    for drift in (0, 1):
        maps = qpat.dynamics(uniform(drift * time / 100, 1, time=time), baseline)
        assert (abs(maps.response) == 1).mean() < 0.02


def test_a_peak_among_few_frames_is_not_taken_for_their_noise():
    time = np.array([10, 20, 30, 40, 70, 300, 600, 1200, 1800, 3600.0])
    change = np.array([0, 0, 0, 0, 300, 40, 20, 10, 5, 0])
    assert (qpat.dynamics(uniform(change, 0.4, time=time), BASELINE).response == 0).mean() < 0.01


def test_a_bolus_that_clears_between_slow_frames_is_no_misfire():
    time = np.arange(-80.0, 520, 30)
    row = row_of(
        uniform(60 * (time > 40) * np.exp((70 - time) / 15), 1, time=time), None, (-80, 40)
    )
    assert row["peak_change"] == pytest.approx(60, rel=0.01)
    row = row_of(uniform(60.0 * (time == 70), 1, time=time), None, (-80, 40))
    assert np.isnan([row["response"], row["peak_change"], row["auc"]]).all()
    assert "a bolus from a misfire" in row["note"]


@pytest.mark.parametrize("frames", [5, 10])
def test_correlated_noise_does_not_respond_after_a_short_baseline(frames):
    time = 3.0 * np.arange(100)
    noise, baseline = uniform(0 * time, 1, 24, 0.6, time), (0, time[frames - 1])
    table = qpat.dynamics_table(noise, np.arange(24**2).reshape(24, 24), baseline, keep_moved=True)
    assert (table["response"] != 0).mean() < 0.015
    assert (abs(table["auc"]) < 2 * table["auc_uncertainty"]).mean() > 0.93
    assert (qpat.dynamics(noise, baseline, keep_moved=True).response != 0).mean() < 0.015


def test_pixels_that_come_and_go_do_not_move_a_regions_mean():
    frames = np.full((150, 4, 4), 0.3)
    frames[:, :2] = 0.9
    frames[60:80, :2] = np.nan
    frames[20:, 3, 3] = np.nan
    (row,) = qpat.dynamics_table(
        stack(frames, "saturation"), None, BASELINE, keep_moved=True
    ).to_dict("records")
    assert row["response"] == 0
    assert row["auc"] == pytest.approx(0, abs=1e-4)
    assert row["reliable_share"] == 15 / 16


def test_a_result_leaves_out_unreliable_pixels_and_adds_the_error_of_its_level():
    mua = stack(0.001 * uniform(bolus(10, 30), size=4).values, "absorption")
    reliable = xr.ones_like(mua, bool)
    reliable[:, 0] = False
    maps = qpat.dynamics(
        xr.Dataset({"estimate": mua, "uncertainty": 0.3 * mua, "reliable": reliable}), BASELINE
    )
    assert all(one[0].isnull().all() for one in maps.values())
    assert np.allclose(maps.peak_change_uncertainty[1:], 0.3 * 0.01, rtol=0.02)
    assert (maps.peak_change.units, maps.auc.units, maps.time_to_peak_s.units) == (
        "1/mm",
        "s/mm",
        "s",
    )


def two_positions():
    heights = np.array([[1.0, 2.0], [3.0, 4.0]])[np.arange(150) % 2]
    frames = 10 * heights + heights * bolus(1, 30)[:, None]
    image = stack(frames[..., None, None] * np.ones((3, 3)))
    return image.assign_coords(position=("frame", [7.0, 5.0] * 75), wavelength=[700, 800])


def test_each_position_and_wavelength_is_a_course_of_its_own():
    maps = qpat.dynamics(two_positions(), BASELINE)
    assert maps.position.values.tolist() == [5, 7]
    assert np.allclose(maps.peak_change[..., 0, 0], [[3, 4], [1, 2]], rtol=0.01)
    table = qpat.dynamics_table(two_positions(), None, BASELINE).set_index(
        ["position_mm", "wavelength_nm"]
    )
    assert table.loc[(7, 800), "peak_change"] == pytest.approx(2, rel=0.01)


def test_stacked_slices_and_volumes_keep_their_z():
    slices = qpat.stack_slices(two_positions())
    maps = qpat.dynamics(slices, BASELINE)
    assert maps.peak_change.dims == ("wavelength", "z", "y", "x")
    assert np.allclose(maps.peak_change[..., 0, 0], [[3, 1], [4, 2]], rtol=0.01)
    volume = xr.concat([uniform(bolus(k, 30), size=3) for k in (1, 2)], "z").assign_coords(
        z=[0.0, 0.1]
    )
    maps = qpat.dynamics(volume.transpose("frame", "z", ...), BASELINE)
    assert np.allclose(maps.peak_change[:, 0, 0], [1, 2], rtol=0.01)
    table = qpat.dynamics_table(volume.transpose("frame", "z", ...), None, BASELINE)
    assert table["peak_change"].item() == pytest.approx(1.5, rel=0.01)


def test_the_order_of_the_frames_and_the_unit_of_time_do_not_matter():
    frames = uniform(bolus(5, 30), 0.3, 6)
    shuffled = frames[np.random.default_rng(0).permutation(150)]
    shuffled = shuffled.assign_coords(time=("frame", shuffled.time.values / 60, {"units": "min"}))
    xr.testing.assert_allclose(qpat.dynamics(shuffled, "0-40"), qpat.dynamics(frames, BASELINE))


def test_times_are_never_guessed():
    time = 2.0 * np.arange(150)
    bare = uniform(bolus(2, 30, time), size=2, time=time).drop_vars("time")
    with pytest.raises(qpat.InputError, match="frame_interval_s"):
        qpat.dynamics(bare, BASELINE)
    assert np.allclose(qpat.dynamics(bare, BASELINE, frame_interval_s=2).time_to_peak_s, 30)
    with pytest.raises(qpat.InputError, match="states its own times"):
        qpat.dynamics(uniform(0 * TIME), BASELINE, frame_interval_s=2)


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ((400, 500), "baseline from 400 to 500 s has no frames"),
        ((0, 1000), "baseline from 0 to 1000 s is followed by no frames"),
        ((0, 3), "has 1 frame, and 3 are needed"),
        ((40, 0), "give the start first"),
        (40, "its start and its end"),
        (None, "No baseline is chosen"),
    ],
)
def test_a_bad_baseline_is_named(baseline, message):
    with pytest.raises(qpat.InputError, match=message):
        qpat.dynamics(uniform(0 * TIME, size=2), baseline)


def test_frames_at_other_positions_are_no_time_course():
    swept = uniform(bolus(1, 30), size=2).assign_coords(position=("frame", 0.1 * np.arange(150)))
    with pytest.raises(qpat.InputError, match="another position"):
        qpat.dynamics(swept, BASELINE)
    later = swept.assign_coords(position=("frame", np.repeat([1.0, 2.0], [100, 50])))
    with pytest.warns(qpat.InputWarning, match="has no frames at the position 2 mm"):
        maps = qpat.dynamics(later, BASELINE)
    assert maps.auc.notnull().all(["y", "x"]).values.tolist() == [True, False]


def test_a_long_lazy_stack_is_made_once_and_never_held(monkeypatch):
    time = np.linspace(0, 300, 600)
    frames, made = (
        uniform(bolus(5, 30, time), 1, 8, time=time).values.repeat(16, 1).repeat(16, 2),
        [],
    )
    expected = qpat.dynamics(stack(frames[:, :16, :16], time=time), BASELINE, keep_moved=True)

    def make(block):
        made.append(len(block))
        return block.copy()

    lazy = dask.array.from_array(frames, (4, -1, -1)).map_blocks(make, meta=frames[:0])
    image = stack(frames, time=time).copy(data=lazy)
    monkeypatch.setattr(courses, "IN_MEMORY_BYTES", 0)
    for module in (courses, analysis):
        monkeypatch.setattr(module, "BLOCK_VALUES", 2**17)
    tracemalloc.start()
    maps = qpat.dynamics(image, BASELINE, keep_moved=True)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < frames.astype(np.float32).nbytes / 2
    assert sum(made) <= len(time) + 4  # one chunk tells the stack from others
    assert np.allclose(maps.auc[:12, :12], expected.auc[:12, :12])


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".mat"])
def test_the_maps_reopen_with_their_units_and_history(tmp_path, suffix):
    maps = qpat.dynamics(stack(uniform(bolus(5, 30), 0.3, 6).values / 50, "saturation"), BASELINE)
    qpat.write_images(maps, tmp_path / f"maps{suffix}")
    again = qpat.read_images(tmp_path / f"maps{suffix}")
    for name, image in maps.items():
        np.testing.assert_array_equal(again[name], image)
        assert (again[name].units, again[name].quantity) == (image.units, image.quantity)
        assert read_provenance(again[name]).dynamics.settings["baseline_s"] == [0, 40]
    assert (again.auc.units, again.peak_change.units) == ("s", "1")


@pytest.mark.parametrize("change", [gas(20), bolus(20, 25)], ids=["gas", "bolus"])
@pytest.mark.parametrize("end_s", [55, 70, 100])
def test_a_baseline_that_ends_after_the_challenge_does_not_deny_the_response(change, end_s):
    images = uniform(change, noise=1, size=12)
    with pytest.warns(qpat.InputWarning, match="changes within the baseline"):
        (row,) = qpat.dynamics_table(images, None, (0, end_s)).to_dict("records")
    assert row["response"] != 0
    assert np.isnan(row["responding_share"])
    assert "end the baseline before the challenge" in row["note"]
    assert "baseline" not in qpat.dynamics_table(images, None, BASELINE)["note"].item()


def test_a_region_that_the_last_frame_of_the_baseline_lacks_keeps_its_row():
    images, labels = uniform(gas(2), size=4), np.ones((len(TIME), 4, 4), int)
    labels[:, 2:] = 2
    labels[np.flatnonzero(TIME <= 40)[-1], 2:] = 0
    table = qpat.dynamics_table(images, labels, BASELINE)
    assert table["label"].tolist() == [1, 2]
    assert np.allclose(table["peak_change"], 2, rtol=0.01)


def test_two_weak_shots_in_a_row_are_no_peak_of_so2():
    blood = {name: built_in_spectra()[name] for name in ("hbo2", "hb")}
    oxy, deoxy = mixing_matrix(blood, np.array([760, 850])).T
    so2 = 0.5 + gas(0.1)[:, None]
    spectra = so2 * oxy + (1 - so2) * deoxy
    spectra[[70, 71], 1] *= 0.5
    vessel = np.pad(np.ones((6, 6)), 5)
    noise = np.random.default_rng(0).normal(0, 1e-5, (*spectra.shape, 16, 16))
    images = stack(spectra[..., None, None] * vessel + noise).assign_coords(wavelength=[760, 850])
    (row,) = qpat.dynamics_table(qpat.unmix(images), vessel, BASELINE).to_dict("records")
    assert row["peak_change"] == pytest.approx(0.1, abs=0.005)
    assert row["frames_used"] == len(TIME) - 2
