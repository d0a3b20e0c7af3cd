"""Running again, turning to the next scan, and napari's own copies leave no stale number."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from napari.layers import _layer_actions

import napari_qpat as qpat
from napari_qpat.gui import layers
from napari_qpat.gui.layer_record import read_record
from napari_qpat.gui.results import result_layers


@pytest.fixture
def repeats(mice):
    """Two frames at each of two positions, at two wavelengths. No two planes are alike."""
    gains = np.outer([1, 2, 3, 4], [1, 0.5])[..., None, None]
    signals = np.asarray(mice[0].rf)[[0, 0, 1, 1]] * gains
    places = {"positions_mm": [5, 5, 6, 6], "wavelengths_nm": [750, 850]}
    return qpat.Scan(signals, mice[0].probe, 10, source="repeats", **places)


def project(window, layer):
    """Average over the frames, as napari's layer menu does."""
    window.viewer.layers.selection.active = layer
    _layer_actions._project(window.viewer.layers, mode="mean")
    return window.wait()


@pytest.mark.parametrize("wavelengths", [[], [750]])
def test_a_projection_of_an_estimate_is_measured_as_it_is_shown(
    wavelengths, window, demo, tmp_path
):
    plane = demo.result.squeeze(drop=True)
    tripled = plane.assign(estimate=plane["estimate"].copy(data=3 * plane["estimate"].values))
    result = xr.concat([plane, tripled], "frame").assign_coords(frame=[0, 1])
    if wavelengths:
        result = result.expand_dims(wavelength=wavelengths, axis=1)
    *_, estimate, _ = layers.add(window.viewer, result_layers(result, "phantom"))
    first = window.go_to(0)["mean"].item()
    assert project(window, estimate)["mean"].item() == pytest.approx(2 * first, 1e-4)
    window.measure.image.layer.save(str(tmp_path / "mean.nc"))
    with xr.open_dataarray(tmp_path / "mean.nc") as saved:
        assert float(saved.mean()) == pytest.approx(2 * first, 1e-4)
    window.choose(window.measure.image, estimate)
    estimate.data = 5 * estimate.data
    assert window.wait()["mean"].item() == pytest.approx(5 * first, 1e-4)


def test_a_projection_of_a_scan_keeps_its_wavelengths_and_is_no_scan(window, repeats):
    layer = window.open(repeats)
    project(window, layer)
    image = layers.to_image(window.measure.image.layer)
    assert image["wavelength"].values.tolist() == [750, 850]
    assert window.reconstruct.scan.choices == ("repeats",)


def test_a_renamed_result_is_kept(window, mice):
    window.open(mice[0]), window.go_to(0), window.run(window.reconstruct)
    kept = window.viewer.layers["first das"]
    kept.name, values = "baseline", np.array(kept.data)
    window.go_to(1), window.run(window.reconstruct), window.run(window.reconstruct)
    assert np.array_equal(kept.data, values)
    assert [layer.name for layer in window.viewer.layers] == ["first", "baseline", "first das"]


def test_a_result_that_is_made_again_is_the_newest(window, mice):
    first = window.open(mice[0])
    window.run(window.reconstruct)
    window.open(mice[1])
    window.choose(window.reconstruct.scan, first), window.run(window.reconstruct)
    assert window.infer.image.value == window.measure.image.value == "first das"
    assert [one.name for one in window.viewer.layers if one.visible][-1] == "first das"


def test_the_frame_in_view_is_reconstructed_with_options_left_from_another_scan(window, repeats):
    panel, first = window.reconstruct, window.open(repeats)
    panel.options["average"].value = 2
    window.wait()
    second = window.open(replace(repeats, rf=3 * repeats.rf, source="next"))
    assert "now has" in panel.runner.message.text()
    in_view = window.go_to(1)["mean"].item()
    window.run(panel)
    assert window.measure.image.value == "next das"
    assert window.wait()["mean"].item() == pytest.approx(in_view, 1e-4)

    window.choose(panel.scan, second)
    panel.options["average"].value = 1
    window.wait(), window.choose(panel.scan, first)
    frames = [layers.to_image(one).sizes["frame"] for one in (first, second)]
    assert (panel.options["average"].value, *frames) == (2, 2, 4)


def test_settings_changed_during_a_job_reach_the_scan_after_stop(window, mice):
    layer, panel, go_on = window.open(mice[1]), window.reconstruct, threading.Event()
    probe = mice[1].probe.reversed()
    panel.runner.start(go_on.wait, lambda _: None)
    panel.probe.ask = lambda own: probe
    panel.probe.native.activated.emit(0)
    panel.speed.setValue(1450)
    panel.runner.stop_button.click()
    go_on.set(), window.wait()
    scan = read_record(layer).scan
    assert (scan.speed_of_sound, scan.probe) == (1450, probe)


def test_a_found_mask_of_saved_work_is_found_again_in_a_new_image(window, mice, tmp_path):
    window.open(mice[1]), window.run(window.infer)
    window.measure.autosave.save(tmp_path / "a.qpat"), window.wait()
    window.viewer.layers.clear()
    window.measure.autosave.reopen(tmp_path / "a.qpat"), window.wait()
    assert window.infer.mask.value == "second mask"
    window.reconstruct.speed.setValue(1450), window.wait()
    assert window.infer.mask.value is None


def test_a_recipe_holds_the_mask_only_once_it_is_corrected(window, mice):
    window.open(mice[1]), window.run(window.infer), window.run(window.infer)
    estimate = window.viewer.layers["second µa"]
    assert "medium" not in qpat.recipe_of(layers.to_measured(estimate)).steps
    window.infer.mask.layer.data[:24] = 0
    window.run(window.infer)
    assert "medium" in qpat.recipe_of(layers.to_measured(estimate)).steps


def test_the_releases_labels_serve_the_scan_and_all_that_was_made_of_it(window):
    """Its window saved this after Reconstruct, Estimate and a stroke on the estimate."""
    window.measure.autosave.reopen(Path(__file__).parent / "stored" / "1" / "estimate.qpat")
    assert "mean_uncertainty" in window.wait()
    for name in ("disc", "disc das", "disc das µa"):
        table = window.choose(window.measure.image, window.viewer.layers[name])
        assert (window.measure.labels.value, table["label"].tolist()) == ("tissues", [3])


def test_a_corrected_mask_comes_back_with_its_image(window, mice):
    first = window.open(mice[1])
    window.run(window.infer)
    corrected = window.infer.mask.layer
    corrected.data[:24] = 0
    window.open(mice[0])
    assert window.infer.mask.layer is None
    window.choose(window.infer.image, first), window.run(window.infer)
    result = read_record(window.viewer.layers["second µa"]).result
    assert np.array_equal(result["mask"].squeeze(), corrected.data)


def test_stacks_that_start_with_a_blank_frame_are_told_apart(window):
    for seed in (1, 2):
        stack = np.random.default_rng(seed).random((2, 8, 8))
        stack[0] = 0
        window.viewer.add_image(stack, scale=(1, 0.1, 0.1), units=("pixel", "mm", "mm"))
        window.wait()
        assert window.measure.labels.layer is None
        window.measure.new_labels()


def test_fista_and_estimate_of_the_next_slice_are_pythons_and_lie_in_order(window, mice):
    window.open(mice[0])
    window.reconstruct.method.value, window.reconstruct.options["iterations"].value = "fista", 3
    for frame in (0, 1):
        window.go_to(frame), window.run(window.reconstruct), window.run(window.infer)
    image = qpat.fista(mice[0], iterations=3).isel(frame=[1])
    expected = qpat.load_model("ring").predict(image, samples=2)
    result = layers.to_measured(window.measure.image.layer)
    np.testing.assert_allclose(result["estimate"], expected["estimate"], rtol=1e-2)
    height = window.viewer.layers.index
    assert height("first fista") < min(height("first fista µa std"), height("first fista µa"))
