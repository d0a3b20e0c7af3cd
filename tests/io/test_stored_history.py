"""Histories as each version stored them. Version 1 kept prose, which must act as records do."""

from pathlib import Path

import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance
from napari_qpat.io.workspace import read_workspace
from napari_qpat.learning.card import read_card
from napari_qpat.reporting.methods import methods_text
from napari_qpat.reporting.subjects import read_subject

FIRST = Path(__file__).with_name("stored") / "1"
SECOND = FIRST.with_name("2")


def remade(recipe, source, tmp_path):
    assert not qpat.run_recipe(recipe, source, tmp_path).failed
    return qpat.read_images(tmp_path / f"{source.stem}.nc")


def test_a_chain_of_commands_keeps_its_steps_and_its_attributes(tmp_path):
    thb = qpat.read_images(FIRST / "unmixed.nc").thb
    with xr.open_dataset(FIRST / "unmixed.nc", engine="h5netcdf") as stored:
        assert stored.thb.attrs.items() <= thb.attrs.items()
    provenance = read_provenance(thb)
    assert [step.name for step in provenance.steps] == ["read", "grid", "das", "unmix"]
    assert provenance.acquisition.measured
    assert provenance.reconstruction.corrections == ("pulse energy",)
    with pytest.warns(qpat.InputWarning, match="recorded its probe only as small"):
        recipe = qpat.recipe_of(thb)
    assert recipe.text().startswith("# The image is of format version 1")
    xr.testing.assert_allclose(remade(recipe, FIRST / "signals.hdf5", tmp_path).thb, thb, 1e-3, 1)
    text = methods_text([read_subject(FIRST / "unmixed.nc")])
    assert "divided by each pulse's energy and low-pass filtered at 3 MHz" in text
    assert "a speed of sound of 1500 m/s" in text


def test_a_result_of_a_batch_is_remade(tmp_path):
    stored = qpat.read_images(FIRST / "batch.nc")
    again = remade(qpat.recipe_of(stored), FIRST / "signals.hdf5", tmp_path)
    xr.testing.assert_allclose(again.envelope, stored.envelope, 1e-4, 1e-2)


def test_an_estimate_keeps_its_model_and_what_was_known():
    estimate = qpat.read_images(FIRST / "estimate.mat").estimate
    step = read_provenance(estimate).estimation
    assert (step.name, step.model, step.scale) == ("infer", "ring", "inferred")
    assert step.settings["musp"] == 1.2
    assert step.trained_on_measured_data is False


def test_an_estimate_whose_mask_was_not_recorded_gets_no_recipe():
    with pytest.raises(qpat.InputError, match="did not record the mask"):
        qpat.recipe_of(qpat.read_images(FIRST / "estimate-python.mat"))


@pytest.mark.parametrize(
    "opened",
    [
        lambda: qpat.read_scan(FIRST / "uneven-gain.hdf5"),
        lambda: read_workspace(FIRST / "uneven-gain.qpat")["scan"],
    ],
)
def test_what_only_the_notes_of_a_scan_said_still_holds(opened):
    scan = opened()
    assert not scan.quantitative
    assert len(scan.notes) == 2
    assert scan.at_speed(1500).notes == scan.notes[:1]


def test_an_image_of_uneven_gain_still_gives_no_absorption():
    (image,) = qpat.read_images(FIRST / "uneven-gain.mat").values()
    assert read_provenance(image).acquisition.summary.aperture_mm == pytest.approx(0.9)
    with pytest.raises(qpat.InputError, match="not quantitative"):
        qpat.invert(image, 1.0, ["top"])


def test_version_2_remakes_an_image_with_its_whole_probe(tmp_path):
    stored = qpat.read_images(SECOND / "pressure.nc")
    again = remade(qpat.recipe_of(stored), FIRST / "signals.hdf5", tmp_path)
    xr.testing.assert_allclose(again.pressure, stored.pressure, 1e-4, 1e-2)


@pytest.mark.filterwarnings("ignore::napari_qpat.InputWarning")  # the image is a toy
def test_a_recipe_of_version_2_holds_its_mask_and_light(tmp_path):
    stored = qpat.read_images(SECOND / "estimate.mat")
    assert qpat.read_recipe(SECOND / "recipe.yaml") == qpat.recipe_of(stored)
    again = remade(SECOND / "recipe.yaml", FIRST / "ideal.mat", tmp_path)
    xr.testing.assert_equal(again["mask"], stored.estimate.notnull())


def test_a_scan_and_a_model_of_version_2():
    scan = qpat.read_scan(SECOND / "scan.hdf5")
    assert (scan.polarity, scan.quantitative) == (-1, False)
    assert scan.speed_note == scan.notes[1]
    assert read_card(SECOND / "model.safetensors") == read_card(FIRST / "model.safetensors")
