"""sO₂ under a handheld probe, against a virtual forearm's truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage

import napari_qpat as qpat
from napari_qpat.optics.spectra import built_in_spectra
from napari_qpat.simulation.handheld import virtual_handheld

VESSELS = [4, 5, 6, 7, 8]


@pytest.fixture(scope="module")
def line():
    return virtual_handheld(seed=1, arc=False)


@pytest.fixture(scope="module")
def arm(line):
    return line.forearm(0, "light")


@pytest.fixture(scope="module")
def dark_arm(line):
    return line.forearm(0, "dark")


@pytest.fixture(scope="module")
def plain(arm):
    return vessels(arm)


def vessels(case, scan=None, labels=None, **settings):
    """The vessels' rows, with their errors."""
    scan, labels = scan or case.scan, case.labels if labels is None else labels
    table = qpat.oxygenation(scan, labels, **settings).set_index("label").loc[VESSELS]
    truth = case.sample.so2[table.index - 1]
    return table.assign(error=table["so2"] - truth, plain_error=table["so2_uncorrected"] - truth)


def holds(table):
    return bool((table["error"].abs() < 2.5 * table["so2_uncertainty"]).all())


def scaled(scan, factors):
    return replace(scan, rf=scan.rf * np.float32(factors)[:, None, None])


def test_vessels_under_light_skin_get_their_saturation(plain):
    assert plain["error"].abs().mean() < 0.05
    assert holds(plain)
    assert (plain["so2_uncertainty"] < 0.1).all()


def test_dark_skin_is_corrected_for_and_widens_the_error_bars(dark_arm, plain):
    table = vessels(dark_arm)
    assert table["error"].abs().mean() < table["plain_error"].abs().mean()
    assert holds(table)
    assert table["so2_uncertainty"].mean() > plain["so2_uncertainty"].mean()


def test_an_arc_that_faces_any_way_gives_the_same_numbers():
    case = virtual_handheld(seed=3, arc=True).forearm(0, "medium", (700, 760, 850))
    table = vessels(case)
    assert holds(table)
    probe, labels = case.scan.probe, case.labels
    turned = replace(case.scan, probe=replace(probe, x_mm=probe.y_mm, y_mm=probe.x_mm))
    swapped = labels.rename(x="y", y="x").transpose("y", "x")
    changes = (vessels(case, turned, swapped)["so2"] - table["so2"]).abs()  # its pixels differ
    assert changes.median() < 0.02
    assert (changes < table["so2_uncertainty"]).all()


def test_depth_counts_from_a_skin_that_is_not_painted(arm):
    labels = arm.labels.values
    table = vessels(arm, labels=arm.labels.copy(data=labels * (labels > 3)))
    assert holds(table)
    below_skin = ndimage.distance_transform_edt(labels > 0) * arm.grid.spacing_mm
    for label, depth_mm in table["depth_mm"].items():
        own = below_skin[labels == label]
        assert own.min() - 0.5 < depth_mm < own.max()


def test_a_map_needs_no_labels_and_keeps_to_the_vessels(arm):
    maps = qpat.oxygenation_map(arm.scan, arm.grid).isel(frame=0)
    labels, so2 = arm.labels.values, maps["so2"].values
    assert (maps["mask"].values == (labels > 0))[:, 30:-30].mean() > 0.98
    assert np.isnan(so2[labels < 2]).all()
    for label in VESSELS:
        error = abs(so2 - arm.sample.so2[label - 1])[labels == label]
        assert np.nanmedian(error / maps["so2_uncertainty"].values[labels == label]) < 2.5
    assert np.isfinite(so2[labels == 3]).mean() < 0.06


def test_gain_and_polarity_do_not_matter(arm, plain):
    table = vessels(arm, scaled(arm.scan, [-1e-6] * 5))
    assert table["so2"].to_numpy() == pytest.approx(plain["so2"], abs=0.003)


def test_a_hand_that_presses_between_pulses_changes_nothing(arm, plain):
    scan = arm.scan
    frequency = np.fft.rfftfreq(scan.samples, 1 / scan.sampling_rate_mhz)
    delays_us = np.array([0.1, -0.2, -0.05, -0.1, 0.25])[:, None, None]
    rf = fft.irfft(fft.rfft(scan.rf) * np.exp(-2j * np.pi * frequency * delays_us), scan.samples)
    moved = vessels(arm, replace(scan, rf=rf))
    assert moved["so2"].to_numpy() == pytest.approx(plain["so2"], abs=0.015)


def test_a_hand_that_slides_between_pulses_changes_little(arm, plain):
    rf = arm.scan.rf.copy()
    rf[:, 0], rf[:, 4] = np.roll(rf[:, 0], 1, axis=1), np.roll(rf[:, 4], -1, axis=1)
    changes = (vessels(arm, replace(arm.scan, rf=rf))["so2"] - plain["so2"]).dropna()
    assert len(changes) >= 4
    assert changes.abs().max() < 0.025


def test_the_skin_shows_a_laser_that_is_uneven(arm, plain):
    energies = [0.6, 0.9, 1, 0.95, 0.7]
    table = vessels(arm, scaled(arm.scan, energies))
    assert holds(table)
    assert table["note"].str.contains("not equally strong").all()
    recorded = vessels(arm, replace(scaled(arm.scan, energies), pulse_energy=[energies]))
    assert recorded["so2"].to_numpy() == pytest.approx(plain["so2"], abs=0.02)
    assert not recorded["note"].str.contains("laser").any()


def test_the_methods_do_not_call_a_laser_even_that_the_skin_showed_not_to_be(arm):
    with pytest.warns(qpat.InputWarning, match="not equally strong"):
        uneven = qpat.oxygenation_map(scaled(arm.scan, [0.6, 0.9, 1, 0.95, 0.7]))
    assert "equally strong" not in qpat.describe_methods(uneven)
    assert "about equally strong" in qpat.describe_methods(qpat.oxygenation_map(arm.scan))


def test_energies_that_were_stated_wrongly_are_noticed(arm):
    table = vessels(arm, replace(arm.scan, pulse_energy=[[0.6, 0.9, 1, 0.95, 0.7]]))
    assert holds(table)
    assert table["note"].str.contains("not equally strong").all()


@pytest.mark.parametrize("order", [[4, 3, 2, 1, 0], [1, 2, 3, 4, 0]])
def test_wavelengths_in_the_wrong_order_are_refused(arm, order):
    with pytest.raises(qpat.InputError, match="check their order"):
        vessels(arm, replace(arm.scan, rf=arm.scan.rf[:, order]))


def test_a_skin_that_was_not_recorded_is_asked_for_and_not_guessed(dark_arm):
    scan, labels = dark_arm.scan, dark_arm.labels
    skin_mm = dark_arm.grid.y[np.argmax(labels.values > 0, axis=0)].max()
    cut = round((skin_mm + 0.7) * 1000 / scan.speed_of_sound * scan.sampling_rate_mhz)
    late = replace(scan, rf=scan.rf[..., cut:], start_us=cut / scan.sampling_rate_mhz)
    with pytest.raises(qpat.InputError, match="paint a line"):
        qpat.oxygenation_map(late)


def test_labels_that_are_painted_generously_give_the_same_numbers(arm):
    labels = arm.labels.values * (arm.labels.values > 3)
    boxes = np.where(labels > 0, labels, ndimage.grey_dilation(labels, 9))
    exact, loose = (vessels(arm, labels=arm.labels.copy(data=one)) for one in (labels, boxes))
    assert holds(loose)
    assert ((loose["so2"] - exact["so2"]).abs() < exact["so2_uncertainty"]).all()


def test_a_vessel_that_lies_on_another_is_measured(arm):
    labels = arm.labels.values.copy()
    rows, columns = np.nonzero(labels == 6)
    labels[rows[rows > rows.mean()], columns[rows > rows.mean()]] = 9
    assert holds(vessels(arm, labels=arm.labels.copy(data=labels)))


def test_one_label_on_several_vessels_gives_their_mean(arm):
    labels = arm.labels.copy(data=4 * (arm.labels.values > 3))
    (row,) = qpat.oxygenation(arm.scan, labels).to_dict("records")
    apart = vessels(arm, labels=arm.labels.copy(data=arm.labels.values * (arm.labels.values > 3)))
    assert row["so2"] == pytest.approx(apart["so2"].mean(), abs=0.02)
    assert "mean of the 5" in row["note"]


def test_a_time_gain_that_is_not_known_does_not_make_dark_skin_look_pale(dark_arm):
    scan = dark_arm.scan
    gain = np.geomspace(1, 1e4, scan.samples).clip(max=100).astype(np.float32)
    assert holds(vessels(dark_arm, replace(scan, rf=scan.rf * gain, quantitative=False)))


def test_a_missed_shot_is_left_out(arm):
    table = vessels(arm, scaled(arm.scan, [1, 0.01, 1, 1, 1]))
    assert holds(table)
    assert table["note"].str.contains("was missed").all()


def test_a_label_on_no_vessel_gets_no_number(arm):
    labels = arm.labels.values.copy()
    room = ndimage.distance_transform_edt(np.pad(labels == 3, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(room.argmax(), room.shape)
    labels[row - 4 : row + 4, column - 4 : column + 4] = 9
    table = qpat.oxygenation(arm.scan, arm.labels.copy(data=labels)).set_index("label")
    assert table.loc[[1, 9], "so2"].isna().all()
    assert "not heard" in table.loc[9, "note"]


def test_a_vessel_of_dye_gets_no_saturation(line, arm):
    sample, dye = arm.sample, built_in_spectra()["icg"].at(arm.scan.wavelengths_nm)
    mua = sample.mua.copy()
    mua[:, sample.labels == 6] = 0.8 * dye[:, None] / dye.max()
    table = vessels(line.scan(replace(sample, mua=mua), np.random.default_rng(0)))
    assert "not that of blood" in table.loc[6, "note"]
    assert np.isnan(table.loc[6, "so2"])
    assert holds(table.drop(6))


def test_a_clipped_skin_leaves_the_vessels_their_numbers(dark_arm):
    rail = 0.3 * abs(dark_arm.scan.rf).max()
    table = vessels(dark_arm, replace(dark_arm.scan, rf=dark_arm.scan.rf.clip(-rail, rail)))
    assert holds(table.dropna(subset="so2"))
    assert table["note"].str.contains("clipped").all()


def test_each_frame_gets_its_own_numbers_and_a_blank_one_a_reason(arm, plain, rng):
    rf = np.concatenate([arm.scan.rf, rng.normal(size=arm.scan.rf.shape), arm.scan.rf])
    labels = arm.labels.copy(data=arm.labels.values * (arm.labels.values > 3))
    table = qpat.oxygenation(replace(arm.scan, rf=rf), labels).set_index(["frame", "label"])
    assert table.loc[1, "so2"].isna().all()
    assert table.loc[1, "note"].str.contains("No skin").all()
    assert table.loc[2, "so2"].to_numpy() == pytest.approx(table.loc[0, "so2"], abs=0.01)


def test_what_a_handheld_probe_cannot_give_is_refused(arm, rng):
    with pytest.raises(qpat.InputError, match="oxygenation"):
        qpat.quantify(arm.scan)
    with pytest.raises(qpat.InputError, match="leave the calibration out"):
        qpat.oxygenation(arm.scan, arm.labels, "scanner.json")
    with pytest.raises(qpat.InputError, match="No skin is heard"):
        qpat.oxygenation_map(replace(arm.scan, rf=rng.normal(size=arm.scan.rf.shape)))


def test_a_ring_gets_a_map_too(calibrated):
    body = calibrated.body
    maps = qpat.oxygenation_map(body.scan, labels=body.labels).isel(frame=0)
    muscle = body.labels.values == 2
    so2, std = (np.nanmedian(maps[name].values[muscle]) for name in ("so2", "so2_uncertainty"))
    assert abs(so2 - body.sample.so2[1]) < std < 0.2
    assert maps["mask"].values[muscle].mean() > 0.95
