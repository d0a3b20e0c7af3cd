"""Volumes through recipes."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from studies import GRID, recipe, write_scan

import napari_qpat as qpat
from napari_qpat.pipeline import execution

POSITIONS = [14, 13, 11, 10.5, 10]
"""The sphere's pressure is 1 to 5 times a unit, in this order. The slabs are 1 to 0.5 mm thick."""
SLABS = np.array([0, 1.5, 1.25, 0.5, 0])


@pytest.fixture
def stepped(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "_images_per_part", lambda _: 6)
    path = write_scan(tmp_path / "flat.hdf5", frames=5, spectrum=(0.316, 0.44, 0.61))
    qpat.write_scan(replace(qpat.read_scan(path), positions_mm=POSITIONS), tmp_path / "a.hdf5")
    frames = qpat.das(qpat.read_scan(tmp_path / "a.hdf5"), GRID)
    near = (abs(GRID.y + 2) < 0.15)[:, None] & (abs(GRID.x - 3) < 0.149)
    labels = frames[:, 0].copy(data=(SLABS > 0)[:, None, None] * near.astype(int))
    qpat.write_images(labels.drop_attrs(deep=False).rename("labels"), tmp_path / "labels.nc")
    return tmp_path / "a.hdf5", frames, frames.values[0][:, near].mean(1)


def test_a_batch_writes_a_volume_and_measures_regions_whole(stepped, tmp_path):
    path, frames, unit = stepped
    steps = recipe(das=None, unmix=None, volume=None)
    study = qpat.run_recipe(steps, path, tmp_path / "out", labels=tmp_path / "labels.nc")
    result = qpat.read_images(tmp_path / "out/a.nc")
    assert result.so2.dims == ("z", "y", "x")
    np.testing.assert_allclose(
        result.pressure, frames[::-1].transpose("wavelength", ...), 1e-4, 1e-5
    )
    np.testing.assert_allclose(study.table["volume_mm3"], 4 * 0.15**2 * 3.25)
    np.testing.assert_allclose(study.table["mean"], unit * np.average(range(1, 6), 0, SLABS), 1e-4)
    assert study.table["so2"].notna().all()
    assert list(qpat.recipe_of(result).steps)[-2:] == ["unmix", "volume"]
    again = qpat.run_recipe(steps, path, tmp_path / "out", labels=tmp_path / "labels.nc")
    assert again.scans[0].status == "kept"


def test_a_volumes_recipe_makes_it_again_and_a_volume_stays_one(stepped, tmp_path):
    path, frames, _ = stepped
    maps = qpat.unmix(qpat.stack_slices(frames))
    qpat.run_recipe(qpat.recipe_of(maps), path, tmp_path / "out")
    xr.testing.assert_allclose(qpat.read_images(tmp_path / "out/a.nc").thb, maps.thb, 1e-3, 1e-7)
    qpat.write_images(qpat.stack_slices(frames), tmp_path / "b.nii.gz")
    qpat.run_recipe(
        {"version": 2, "steps": ["images", "unmix"]}, tmp_path / "b.nii.gz", tmp_path / "2"
    )
    xr.testing.assert_allclose(qpat.read_images(tmp_path / "2/b.nc").thb, maps.thb, 1e-3, 1e-7)


def test_frames_without_positions_are_refused_before_any_is_made(tmp_path, monkeypatch):
    path = write_scan(tmp_path / "a.hdf5")
    with monkeypatch.context() as patched:
        patched.setattr(execution, "make_images", None)
        [failed] = qpat.run_recipe(recipe(das=None, volume=None), path, tmp_path / "out").failed
    assert "step_mm" in failed.cause
    qpat.run_recipe(recipe(das=None, volume={"step_mm": 0.4}), path, tmp_path / "stepped")
    volume = qpat.read_images(tmp_path / "stepped/a.nc")
    assert np.diff(volume.z) == pytest.approx(0.4)
    assert qpat.recipe_of(volume).steps["volume"].step_mm == 0.4


def test_a_volumes_frames_are_joined_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "_images_per_part", lambda _: 1)
    values = np.random.default_rng(0).random((3, 4, 8, 8), "f4")
    volume = xr.DataArray(values, {"z": [0, 1, 2, 4.0]}, ("frame", "z", "y", "x"))
    qpat.write_images(qpat.as_image(volume, 0.1, "pressure"), tmp_path / "a.nc")
    steps = {"version": 2, "steps": ["images", "measure"]}
    study = qpat.run_recipe(steps, tmp_path / "a.nc", tmp_path / "out")
    joined = qpat.read_images(tmp_path / "out/a.nc").image
    np.testing.assert_array_equal(joined, values)
    assert joined.z.values.tolist() == [0, 1, 2, 4]
    true = np.average(values.mean((2, 3)), 1, [1, 1, 1.5, 2])
    np.testing.assert_allclose(study.table["mean"], true, 1e-5)


def test_a_fit_gives_each_tissues_volume_mua_and_so2(calibrated, tmp_path):
    scan, labels = calibrated.body.scan, calibrated.body.labels
    rf = np.asarray(scan.rf).reshape(1, *scan.rf.shape[-3:]).repeat(2, 0)
    twice = replace(scan, rf=rf, positions_mm=[20, 20.5], times_s=None, pulse_energy=None)
    qpat.write_scan(twice, tmp_path / "a.hdf5")
    both = labels.expand_dims(frame=2).assign_coords(position=("frame", [20, 20.5]))
    qpat.write_images(qpat.stack_slices(both), tmp_path / "labels.nc")
    fit = {"quantify": {"scanner": str(calibrated.path), "musp": 1}}
    steps = {"version": 2, "steps": [fit, "volume"]}
    table = qpat.run_recipe(
        steps, tmp_path / "a.hdf5", tmp_path / "out", labels=tmp_path / "labels.nc"
    ).table
    muscle = table.query("name == 'muscle'").iloc[0]
    pixel_area = float(np.diff(labels.x)[0]) ** 2
    assert muscle["volume_mm3"] == pytest.approx(
        int((labels == muscle["label"]).sum()) * pixel_area
    )
    true_so2 = calibrated.body.sample.so2[muscle["label"] - 1]
    assert abs(muscle["so2"] - true_so2) < 2 * muscle["so2_uncertainty"]
    assert 0 < muscle["mean_uncertainty"] < muscle["mean"]
    assert "may be larger" in muscle["note"]
