import os
import shutil
import sys
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from studies import GRID, recipe, write_labels, write_scan
from truths import centroid, small_ithera

import napari_qpat as qpat
from napari_qpat.learning.card import model_path
from napari_qpat.pipeline import execution
from napari_qpat.pipeline.batch import run_recipe
from napari_qpat.quantification.estimate import estimate
from napari_qpat.settings.absorption import InferSettings, InvertSettings


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def made(monkeypatch):
    """Splits scans into parts of two images, and lists the first frame of each that is made."""
    firsts, images_of = [], execution.make_images

    def listed(source, frames):
        firsts.append(frames.start)
        return images_of(source, frames)

    monkeypatch.setattr(execution, "_images_per_part", lambda _: 2)
    monkeypatch.setattr(execution, "make_images", listed)
    return firsts


def statuses(study):
    return {scan.scan: scan.status for scan in study.scans}


def place(path):
    return centroid(qpat.read_images(path)["pressure"][0, 0]).round().tolist()


def test_frames_come_out_in_order_with_their_times(tmp_path, out, made):
    run_recipe(recipe(), write_scan(tmp_path / "a.hdf5", frames=7), out)
    image = qpat.read_images(out / "a.nc")["pressure"]
    assert sorted(made) == [0, 2, 4, 6]
    np.testing.assert_allclose(image.max(["y", "x"])[:, 0] / image[0].max(), range(1, 8), 1e-4)
    np.testing.assert_allclose(image["time"], 0.1 * np.arange(7))
    assert place(out / "a.nc") == [3, -2]
    assert {file.name for file in (out / ".qpat-work").iterdir()} <= {"README", "lock"}


@pytest.mark.parametrize(
    ("method", "settings"), [("fista", {"iterations": 4}), ("das", {"average": 2})]
)
def test_splitting_changes_no_reconstruction(tmp_path, out, made, method, settings):
    path = write_scan(tmp_path / "a.hdf5", frames=7)
    run_recipe(recipe(**{method: settings}), path, out)
    whole = getattr(qpat, method)(qpat.read_scan(path), GRID, **settings)
    assert len(made) > 1
    split = qpat.read_images(out / "a.nc")["pressure"]
    xr.testing.assert_allclose(split, whole, atol=1e-5 * float(whole.max()))


@pytest.mark.parametrize(
    ("step", "settings"),
    [("invert", InvertSettings(musp=1)), ("infer", InferSettings(model="disc", samples=1))],
)
@pytest.mark.filterwarnings("ignore:.*no µa there is reliable:napari_qpat.InputWarning")
def test_splitting_changes_no_estimate_from_images(tmp_path, out, made, step, settings):
    y, x = np.mgrid[-12:12, -12:12]
    frames = [(np.hypot(x, y) < 11) * (1 + n * (np.hypot(x - n, y) < 4)) for n in range(1, 4)]
    image = qpat.as_image(np.array(frames, "f4"), 0.3 if step == "invert" else 0.8, "pressure")
    qpat.write_images(image, tmp_path / "a.nc")
    run_recipe({"version": 1, "steps": ["images", {step: settings.model_dump()}]}, tmp_path, out)
    whole = estimate(image, settings)["estimate"]
    assert len(made) == 2
    np.testing.assert_allclose(qpat.read_images(out / "a.nc")["estimate"], whole, 1e-4)


def test_each_scan_is_focused_for_itself(tmp_path, out):
    scans = [write_scan(tmp_path / f"{v}.hdf5", frames=1, speed=v) for v in (1470, 1540)]
    run_recipe(recipe(focus=None, das=None), scans, out)
    for speed in (1470, 1540):
        found = qpat.read_images(out / f"{speed}.nc")["pressure"].attrs["speed_of_sound"]
        assert found == pytest.approx(speed, abs=4)


def test_bad_scans_are_listed_and_the_rest_go_on(tmp_path, out):
    good = write_scan(tmp_path / "good.hdf5")
    (tmp_path / "=cut.hdf5").write_bytes(good.read_bytes()[:5000])
    (small_ithera(tmp_path / "mouse") / "Scan_3.bin").unlink()
    small_ithera(tmp_path / "day" / "rat")
    study = run_recipe(recipe(), [tmp_path, good, tmp_path / "absent.hdf5"], out)
    failed = dict.fromkeys(["=cut", "mouse", "absent"], "failed")
    assert statuses(study) == {"good": "done", "rat": "done"} | failed
    causes = pd.read_csv(out / "scans.csv", index_col="scan")["cause"]
    assert "cut short" in causes["'=cut"]
    assert "Scan_3.bin is missing" in causes["mouse"]
    assert sorted(file.name for file in out.glob("*.nc")) == ["good.nc", "rat.nc"]


def test_a_failed_part_leaves_no_result_and_only_it_is_made_again(tmp_path, out, made):
    path, working = write_scan(tmp_path / "a.hdf5", frames=6), execution.make_images
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            execution, "make_images", lambda s, f: 1 / 0 if f.start == 2 else working(s, f)
        )
        (failed,) = run_recipe(recipe(), path, out).failed
    assert "ZeroDivisionError" in failed.cause
    assert not (out / "a.nc").exists()
    made.clear()
    assert statuses(run_recipe(recipe(), path, out)) == {"a": "done"}
    assert statuses(run_recipe(recipe(), path, out)) == {"a": "kept"}
    assert made == [2]


def test_the_parts_of_a_stopped_run_are_not_used_for_another_recipe(tmp_path, out, made):
    path = write_scan(tmp_path / "a.hdf5", frames=40)

    def stop(progress):
        if progress.task == "Frames" and progress.done:
            raise qpat.Stopped

    with pytest.raises(qpat.Stopped), qpat.watch(stop):
        run_recipe(recipe(das={"high_mhz": 1}), path, out)
    assert list(out.rglob("*-*.nc"))
    assert not list(out.glob("*.nc"))
    run_recipe(recipe(), path, out)
    whole = qpat.das(qpat.read_scan(path), GRID)
    np.testing.assert_allclose(qpat.read_images(out / "a.nc")["pressure"], whole, 0, 1e-6)
    assert not list(out.rglob("*-*.nc"))


def test_an_edited_scan_is_run_again_though_its_size_and_date_are_the_same(tmp_path, out):
    path = write_scan(tmp_path / "a.hdf5")
    run_recipe(recipe(), path, out)
    before, image = path.stat(), qpat.read_images(out / "a.nc")["pressure"]
    with h5py.File(path, "r+") as file:
        file["binary_time_series_data"][...] *= 2
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    run_recipe(recipe(), path, out)
    np.testing.assert_allclose(qpat.read_images(out / "a.nc")["pressure"], 2 * image, 1e-5)


@pytest.mark.parametrize("setting", ["probe", "answers"])
def test_a_changed_probe_file_or_a_cut_result_is_run_again(tmp_path, out, setting):
    path, probe = write_scan(tmp_path / "a.hdf5"), tmp_path / "probe.json"
    (tmp_path / "answers.json").write_text('{"qpat_answers": 1, "probe": "probe.json"}')
    ring, steps = (
        qpat.read_scan(path).probe,
        recipe(read={setting: tmp_path / f"{setting}.json"}),
    )
    qpat.write_probe(ring, probe)
    run_recipe(steps, path, out)
    qpat.write_probe(replace(ring, x_mm=ring.x_mm + 1), probe)
    run_recipe(steps, path, out)
    assert place(out / "a.nc") == [4, -2]
    os.truncate(out / "a.nc", 9000)
    assert statuses(run_recipe(steps, path, out)) == {"a": "done"}


@pytest.mark.filterwarnings("ignore:.*no µa there is reliable:napari_qpat.InputWarning")
def test_a_changed_model_is_run_again(tmp_path, out):
    y, x = np.mgrid[-32:32, -32:32]
    qpat.write_images(qpat.as_image(1.0 * (np.hypot(x, y) < 28), 0.35), tmp_path / "a.nc")
    model = tmp_path / "mine.safetensors"
    steps = {"version": 1, "steps": ["images", {"infer": {"model": model, "samples": 1}}]}
    seen = []
    for name in ("disc", "disc", "ring"):
        shutil.copyfile(model_path(name), model)
        seen += statuses(run_recipe(steps, tmp_path / "a.nc", out)).values()
    assert seen == ["done", "kept", "done"]


def test_scans_of_one_name_never_share_a_result(tmp_path, out):
    places = {"mon": [1, -1], "tue": [3, -2], "wed": [4, -3]}
    scans = [write_scan(tmp_path / day / "a.hdf5", where) for day, where in places.items()]
    run_recipe(recipe(), scans[0], out)
    run_recipe(recipe(), scans[1], out)
    assert statuses(run_recipe(recipe(), scans, out)) == {
        "a": "kept",
        "tue_a": "kept",
        "wed_a": "done",
    }
    assert [place(out / f"{n}.nc") for n in ("a", "tue_a", "wed_a")] == list(places.values())


def test_a_study_that_moved_stays_finished(tmp_path):
    run_recipe(recipe(), write_scan(tmp_path / "old" / "a.hdf5"), tmp_path / "old" / "out")
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert statuses(run_recipe(recipe(), new, new / "out")) == {"a": "kept"}


def test_a_users_own_files_are_never_replaced(tmp_path, out):
    path = write_scan(tmp_path / "a.hdf5")
    write_labels(out / "a.nc")
    before = (out / "a.nc").read_bytes()
    assert "would be lost" in run_recipe(recipe(), path, out).failed[0].cause
    images = {"version": 1, "steps": ["images"]}
    assert "is an input" in run_recipe(images, out / "a.nc", out).failed[0].cause
    assert (out / "a.nc").read_bytes() == before
    (out / "scans.csv").write_text("mouse,weight\n")
    with pytest.raises(qpat.InputError, match="would be lost"):
        run_recipe(recipe(), path, out)


def test_labels_go_by_name_and_new_ones_remake_only_the_table(tmp_path, out, made):
    names = ["m1.hdf5", "m10.hdf5", "mon/a.hdf5", "tue/a.hdf5"]
    scans, labels = [write_scan(tmp_path / name, frames=3) for name in names], tmp_path / "labels"
    near = write_labels(labels / "m1.nc", 1)
    for label, name in enumerate(["M10_labels.nc", "mon/a.nc", "a.nc"], 2):
        write_labels(labels / name, label)
    study = run_recipe(recipe(), scans, out, labels=labels)
    assert [(one.scan, "tue_a.nc" in one.cause) for one in study.failed] == [("tue_a", True)]
    table = pd.read_csv(out / "study.csv")
    assert dict(zip(table["scan"], table["label"], strict=True)) == {"m1": 1, "m10": 2, "mon_a": 3}
    first = qpat.das(qpat.read_scan(scans[0]), GRID).values[0, 0][near].mean()
    np.testing.assert_allclose(table["mean"], np.tile([1, 2, 3], 3) * first, 1e-4)
    assert table["frame"].tolist() == [0, 1, 2] * 3
    made.clear()
    write_labels(labels / "m1.nc", 7)
    write_labels(labels / "tue_a.nc", 8)
    study = run_recipe(out / "study.recipe.yaml", scans, out)
    assert (study.table["label"].unique().tolist(), made) == ([7, 2, 3, 8], [])


def test_the_table_has_each_regions_unmixed_amounts(tmp_path, out, made):
    spectra = tmp_path / "dyes.csv"
    spectra.write_text("wavelength_nm,red,blue\n700,1,0\n800,1,1\n900,0,1\n")
    path = write_scan(tmp_path / "a.hdf5", spectrum=(3, 4, 1))
    write_labels(labels := tmp_path / "labels.nc")
    steps = recipe(das=None, unmix={"absorbers": "none", "spectra": spectra})
    table = run_recipe(steps, path, out, labels=labels).table
    assert table["wavelength_nm"].tolist() == [700, 800, 900] * 2
    np.testing.assert_allclose(table["red"] / table["blue"], 3, 1e-3)
    np.testing.assert_allclose(table["red"][3:], 2 * table["red"][:3], 1e-3)


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on the size of files")
@pytest.mark.parametrize("room", [100_000, 700_000], ids=["for no part", "for no result"])
def test_after_a_full_disk_the_same_command_finishes(tmp_path, out, room):
    import resource

    path, steps = write_scan(tmp_path / "a.hdf5", frames=130), recipe()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        (failed,) = run_recipe(steps, path, out).failed
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "could not be written (File too large)" in failed.cause
    assert not (out / "a.nc").exists()
    assert not run_recipe(steps, path, out).failed
    whole = qpat.das(qpat.read_scan(path), GRID)
    np.testing.assert_allclose(qpat.read_images(out / "a.nc")["pressure"], whole, 0, 1e-5)
