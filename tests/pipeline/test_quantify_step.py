"""The step quantify in recipes and batches."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.pipeline import execution
from napari_qpat.pipeline.replay import recipe_in_file
from napari_qpat.quantification.result import hide_unstable


def recipe(*steps):
    return {"version": 2, "steps": list(steps)}


@pytest.fixture(scope="module")
def body(calibrated, tmp_path_factory):
    """The body's file, and its result from Python."""
    path = tmp_path_factory.mktemp("body") / "body.hdf5"
    qpat.write_scan(calibrated.body.scan, path)
    labels = calibrated.body.labels
    return path, qpat.quantify(qpat.read_scan(path), scanner=calibrated.path, labels=labels, musp=1)


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".mat"])
def test_a_result_survives_its_file(suffix, body, calibrated, tmp_path):
    _, result = body
    qpat.write_images(result, tmp_path / f"mua{suffix}")
    again, labels = qpat.read_images(tmp_path / f"mua{suffix}"), calibrated.body.labels
    for name, image in result.items():
        np.testing.assert_array_equal(again[name], image, err_msg=name)
        assert again[name].attrs["quantity"] == image.attrs["quantity"]
    assert qpat.tissue_table(again, labels).equals(qpat.tissue_table(result, labels))
    np.testing.assert_array_equal(qpat.unmix(again).so2, qpat.unmix(result).so2)
    assert qpat.recipe_of(again) == qpat.recipe_of(result)


def test_a_results_recipe_needs_no_other_file_to_give_its_numbers(body, calibrated, tmp_path):
    path, result = body
    stable = hide_unstable(result, 0.6)
    qpat.write_images(made := qpat.unmix(stable), tmp_path / "so2.nc")
    qpat.write_recipe(recipe_in_file(tmp_path / "so2.nc"), tmp_path / "recipe.yaml")
    assert calibrated.path.name not in (tmp_path / "recipe.yaml").read_text("utf-8")
    study = qpat.run_recipe(tmp_path / "recipe.yaml", path, tmp_path / "out")
    again = qpat.read_images(tmp_path / "out/body.nc")
    for name, image in (*stable.items(), ("so2", made.so2)):
        np.testing.assert_allclose(again[name], image, rtol=1e-4, atol=1e-6, err_msg=name)
    oxygen = qpat.oxygenation(calibrated.body.scan, calibrated.body.labels, calibrated.path, musp=1)
    rows = study.table.query("wavelength_nm == 760")
    assert rows["name"].tolist() == oxygen["name"].tolist()
    assert rows["so2"].values == pytest.approx(oxygen["so2"].values, abs=1e-4)
    assert rows["so2_unmixed"].values == pytest.approx(oxygen["so2"].values, abs=0.1)

    other = tmp_path / "other.hdf5"
    qpat.write_scan(replace(calibrated.body.scan, rf=2 * calibrated.body.scan.rf), other)
    [failed] = qpat.run_recipe(tmp_path / "recipe.yaml", other, tmp_path / "other").failed
    assert "belong to another scan" in failed.cause


def test_a_long_scan_resumes_and_outlives_frames_without_sound(calibrated, tmp_path, monkeypatch):
    case, out = calibrated.body, tmp_path / "out"
    rf = np.array([0, 0, 1, 1, 1], np.float32)[:, None, None, None] * case.scan.rf
    qpat.write_scan(replace(case.scan, rf=rf, times_s=np.arange(5.0)), tmp_path / "scans/a.hdf5")
    qpat.write_images(case.labels.drop_attrs(deep=False), tmp_path / "labels/a.nc")
    firsts, images_of = [], execution.make_images

    def once_interrupted(source, frames):
        firsts.append(frames.start)
        if firsts.count(4) == 1 and frames.start == 4:
            raise qpat.InputError("The disk is full.")
        return images_of(source, frames)

    monkeypatch.setattr(execution, "_images_per_part", lambda _: 4)
    monkeypatch.setattr(execution, "make_images", once_interrupted)
    steps = recipe(
        {"medium": {"tissues": {2: "muscle"}}}, {"quantify": {"scanner": str(calibrated.path)}}
    )

    def run():
        return qpat.run_recipe(steps, tmp_path / "scans", out, labels=tmp_path / "labels")

    assert run().failed
    table = run().table
    assert sorted(firsts) == [0, 2, 4, 4]
    muscle = table.query("name == 'muscle' and wavelength_nm == 760")
    assert muscle["time_s"].tolist() == [0, 1, 2, 3, 4]
    assert muscle[["mean", "so2"]][:2].isna().all(axis=None)
    assert muscle["note"][:2].str.contains("shot was missed").all()
    assert muscle["so2"].values[2:] == pytest.approx(case.sample.so2[1], abs=0.12)
    assert muscle["mean"].values[2:] == pytest.approx(muscle["mean"].values[2], rel=0.02)
    misfit = qpat.read_images(out / "a.nc").misfit
    assert np.isfinite(misfit).any(("wavelength", "y", "x")).values.tolist() == [0, 0, 1, 1, 1]

    shutil.rmtree(out / ".qpat-study")  # the result itself holds the sO₂
    with pytest.warns(qpat.InputWarning, match="may have been edited"):
        assert run().table.equals(table)
    assert len(firsts) == 4


def test_a_scan_fails_if_every_part_does(calibrated, tmp_path, monkeypatch):
    scan = calibrated.phantom.scan
    qpat.write_scan(replace(scan, rf=0 * np.repeat(scan.rf, 2, axis=0)), tmp_path / "a.hdf5")
    monkeypatch.setattr(execution, "_images_per_part", lambda _: 1)
    steps = recipe({"grid": {"x_mm": [-9, 9], "y_mm": [-9, 9]}}, "quantify")
    [failed] = qpat.run_recipe(steps, tmp_path / "a.hdf5", tmp_path / "out").failed
    assert "shot was missed" in failed.cause
    assert not (tmp_path / "out/a.nc").exists()


def test_a_new_calibration_makes_the_results_again(calibrated, tmp_path):
    qpat.write_scan(calibrated.phantom.scan, scan := tmp_path / "a.hdf5")
    path = shutil.copy(calibrated.path, tmp_path)
    steps = recipe({"quantify": {"scanner": str(path)}}, "measure")
    statuses = []
    for grueneisen in (None, None, 0.4):
        qpat.write_scanner(replace(calibrated.scanner, grueneisen=grueneisen), path)
        statuses += [one.status for one in qpat.run_recipe(steps, scan, tmp_path / "out").scans]
    assert statuses == ["done", "kept", "done"]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (["das", "quantify"], "cannot follow das"),
        (["images", "quantify"], "cannot follow images"),
        (["quantify", "infer"], "keep one"),
        ([{"medium": {"masks": "."}}, "quantify"], "remove masks"),
        (["das", {"medium": {"tissues": {1: "skin"}}}, "infer"], "serve only quantify"),
        ([{"medium": {"labels": "."}}, "quantify", {"measure": {"labels": ".."}}], "once"),
        ([{"quantify": {"scanner": "absent.json"}}], "does not exist"),
        ([{"quantify": {"scanner": {"polarity": 1}}}], "calibration is damaged"),
        ([{"quantify": {"scanner": "(not shown)"}}], "qpat recipe with --out"),
    ],
)
def test_steps_that_do_not_go_with_quantify_are_refused(steps, cause):
    with pytest.raises(qpat.InputError, match=cause):
        qpat.read_recipe(recipe(*steps))


def test_a_correction_fits_its_scan_again_and_the_next_run_keeps_that(body, calibrated, tmp_path):
    path, labels = body[0], calibrated.body.labels
    qpat.write_images(labels, tmp_path / "labels/body.nc")
    steps = recipe({"oxygenation": {"scanner": str(calibrated.path), "musp": 1}})
    before = qpat.run_recipe(steps, path, tmp_path / "out", labels=tmp_path / "labels").table
    last = before["label"].max()
    after = qpat.correct_labels(tmp_path / "out", "body", labels.where(labels != last, 1)).table
    assert after["label"].tolist() == before["label"].tolist()[:-1]
    again = qpat.run_recipe(steps, path, tmp_path / "out", labels=tmp_path / "labels")
    assert again.scans[0].status == "kept"
    assert again.table.equals(after)
