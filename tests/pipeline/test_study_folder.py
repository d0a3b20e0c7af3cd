"""A folder of results over several runs."""

import shutil

import h5py
import pandas as pd
import pytest
from studies import recipe, write_labels, write_scan

import napari_qpat as qpat


@pytest.fixture
def days(tmp_path):
    """Monday's scans, which have been run into `out` with label 1, and Tuesday's."""
    for name in ("mon/m1", "mon/m2", "tue/m3"):
        write_scan(tmp_path / f"{name}.hdf5", frames=1)
    for label in (1, 2):
        write_labels(tmp_path / f"labels{label}.nc", label)
    mon, tue, out = (tmp_path / name for name in ("mon", "tue", "out"))
    qpat.run_recipe(recipe(), mon, out, labels=tmp_path / "labels1.nc")
    return mon, tue, out


def test_the_tables_keep_mondays_scans_though_their_files_have_gone(days, tmp_path):
    mon, tue, out = days
    monday = pd.read_csv(out / "study.csv")
    shutil.rmtree(mon)
    shutil.rmtree(out / ".qpat-work")
    with pytest.warns(qpat.InputWarning, match="files of m1, m2 are gone"):
        study = qpat.run_recipe(recipe(), tue, out, labels=tmp_path / "labels2.nc")
    table = pd.read_csv(out / "study.csv")
    assert table[["scan", "label"]].values.tolist() == [["m1", 1], ["m2", 1], ["m3", 2]]
    pd.testing.assert_frame_equal(table[:2], monday)
    assert [one.scan for one in study.scans] == ["m3"]
    assert pd.read_csv(out / "scans.csv")["status"].tolist() == ["kept", "kept", "done"]


def test_a_run_that_measures_nothing_leaves_the_rows(days):
    _, tue, out = days
    qpat.run_recipe(recipe(), tue, out)
    assert pd.read_csv(out / "study.csv")["scan"].tolist() == ["m1", "m2"]


def test_scans_without_rows_are_named(days, tmp_path):
    mon, tue, out = days
    qpat.run_recipe(recipe(), tue, out)
    with pytest.warns(qpat.InputWarning, match="no rows for m3"):
        qpat.run_recipe(recipe(), mon, out, labels=tmp_path / "labels1.nc")


def test_an_earlier_failure_stays_listed_until_it_is_mended(days):
    mon, tue, out = days
    (mon / "cut.hdf5").write_bytes((mon / "m1.hdf5").read_bytes()[:5000])
    qpat.run_recipe(recipe(), mon, out)
    qpat.run_recipe(recipe(), tue, out)
    assert pd.read_csv(out / "scans.csv", index_col="scan")["status"]["cut"] == "failed"
    write_scan(mon / "cut.hdf5")
    qpat.run_recipe(recipe(), mon / "cut.hdf5", out)
    assert "failed" not in pd.read_csv(out / "scans.csv")["status"].tolist()


def test_two_recipes_never_share_a_table(days, tmp_path):
    mon, tue, out = days
    other, labels = recipe(das={"output": "envelope"}), tmp_path / "labels1.nc"
    with pytest.raises(qpat.InputError, match=r"another recipe or release \(m1, m2\)"):
        qpat.run_recipe(other, tue, out, labels=labels)
    assert not (out / "m3.nc").exists()
    assert len(qpat.run_recipe(other, [mon, tue], out, labels=labels).table) == 3


@pytest.mark.parametrize("name", ["study.csv", "scans.csv", "study.recipe.yaml"])
def test_an_edited_table_is_not_replaced(days, name):
    _, tue, out = days
    edited = (out / name).read_text() + "# mine\n"
    (out / name).write_text(edited)
    with pytest.raises(qpat.InputError, match=f"{name} was edited"):
        qpat.run_recipe(recipe(), tue, out)
    assert (out / name).read_text() == edited
    (out / name).rename(out / f"my {name}")
    assert not qpat.run_recipe(recipe(), tue, out).failed


def test_a_table_that_is_edited_during_the_run_is_kept(days, tmp_path):
    _, tue, out = days
    with pytest.warns(qpat.InputWarning, match=r"kept as earlier-1-study\.csv"):
        qpat.run_recipe(
            recipe(), tue, out, on_scan=lambda _: (out / "study.csv").write_text("mine")
        )
    assert (out / "earlier-1-study.csv").read_text() == "mine"
    assert len(pd.read_csv(out / "study.csv")) == 2


def test_a_folder_without_records_keeps_its_old_tables(days, tmp_path):
    mon, _, out = days
    shutil.rmtree(out / ".qpat-study")
    before = (out / "study.csv").read_text()
    with pytest.warns(qpat.InputWarning, match="may have been edited"):
        qpat.run_recipe(recipe(), mon, out, labels=tmp_path / "labels2.nc")
    assert (out / "earlier-1-study.csv").read_text() == before
    assert pd.read_csv(out / "study.csv")["label"].tolist() == [2, 2]


def test_an_edited_result_is_not_replaced(days):
    mon, _, out = days
    with h5py.File(out / "m1.nc", "r+") as file:
        file.attrs["group"] = "treated"
    study = qpat.run_recipe(recipe(das={"high_mhz": 5}), mon, out)
    assert [(one.scan, "was edited" in one.cause) for one in study.failed] == [("m1", True)]
    with h5py.File(out / "m1.nc") as file:
        assert file.attrs["group"] == "treated"


def test_a_second_run_into_a_busy_folder_is_refused(days):
    mon, tue, out = days
    refusals = []

    def second_run(_):
        with pytest.raises(qpat.InputError, match="Another run is writing") as refusal:
            qpat.run_recipe(recipe(), mon, out)
        refusals.append(refusal)

    assert not qpat.run_recipe(recipe(), tue, out, on_scan=second_run).failed
    assert len(refusals) == 1


@pytest.mark.parametrize("original", ["stays", "goes"])
def test_a_copied_study_counts_each_scan_once(days, tmp_path, original):
    mon, _, out = days
    copy = shutil.copytree(out, tmp_path / "disk" / "out")
    scans = shutil.copytree(mon, tmp_path / "disk" / "scans")
    if original == "goes":
        shutil.rmtree(mon)
    study = qpat.run_recipe(recipe(), scans, copy, labels=tmp_path / "labels1.nc")
    assert study.table["scan"].tolist() == ["m1", "m2"]


def test_a_renamed_scan_and_a_new_one_at_its_old_path(days, tmp_path):
    mon, _, out = days
    archive = mon.rename(tmp_path / "archive")
    (archive / "m2.hdf5").rename(archive / "mouse 2.hdf5")
    write_scan(mon / "m1.hdf5", frames=2)
    study = qpat.run_recipe(recipe(), [mon, archive], out, labels=tmp_path / "labels1.nc")
    assert study.table["scan"].value_counts().to_dict() == {"mon_m1": 2, "m1": 1, "m2": 1}


def test_a_users_copy_of_a_result_is_no_scan_of_the_study(days, tmp_path):
    mon, _, out = days
    shutil.copy(out / "m1.nc", out / "m1_backup.nc")
    other = recipe(das={"high_mhz": 5})
    study = qpat.run_recipe(other, mon, out, labels=tmp_path / "labels1.nc")
    assert study.table["scan"].tolist() == ["m1", "m2"]


def test_scans_whose_labels_are_not_given_again_keep_their_rows(days, tmp_path):
    mon, tue, out = days
    write_labels(tmp_path / "tuesday" / "m3.nc", 3)
    with pytest.warns(qpat.InputWarning, match="keeps its rows"):
        study = qpat.run_recipe(recipe(), [mon, tue], out, labels=tmp_path / "tuesday")
    assert study.table["label"].tolist() == [1, 1, 3]


def test_an_edited_result_is_not_measured(days, tmp_path):
    mon, _, out = days
    with h5py.File(out / "m1.nc", "r+") as file:
        file["pressure"][...] *= 10
    study = qpat.run_recipe(recipe(), mon, out, labels=tmp_path / "labels2.nc")
    assert study.table["scan"].tolist() == ["m2"]
    assert "was edited" in study.failed[0].cause


def test_a_scan_has_a_thumbnail_whether_or_not_it_could_be_measured(tmp_path):
    for name in ("good", "unlabelled", "damaged"):
        write_scan(tmp_path / f"scans/{name}.hdf5", frames=1)
    write_labels(tmp_path / "labels/good.nc", 1)
    (tmp_path / "labels/damaged.nc").write_text("no image")
    study = qpat.run_recipe(
        recipe(), tmp_path / "scans", tmp_path / "out", labels=tmp_path / "labels"
    )
    assert sorted(one.scan for one in study.failed) == ["damaged", "unlabelled"]
    assert len(list((tmp_path / "out").rglob("*.png"))) == 3
