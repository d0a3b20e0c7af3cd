"""A study's design, and corrections of its labels."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import LEVELS, MEASURE, PATTERN, halves, recipe, run_study, write_scan, write_study

import napari_qpat as qpat
from napari_qpat.cli import batch as commands
from napari_qpat.pipeline import execution
from napari_qpat.pipeline.design import Design
from napari_qpat.pipeline.review import labels_in_use, read_rows, scan_flags
from napari_qpat.settings.comparison import ComparisonSettings

ROWS = [
    [f"{place}/{visit}.nc", *place.split("/"), visit]
    for place in LEVELS
    for visit in ("day7", "day14")
]
HEADER = ["scan", "group", "animal", "visit"]
SCANS = {f"{row[2]}_{row[3]}": Path("/data", row[0]) for row in ROWS}
STATED = {f"{row[2]}_{row[3]}": dict(zip(HEADER[1:], row[1:], strict=True)) for row in ROWS}


def as_text(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def read(tmp_path, text, scans=SCANS):
    (tmp_path / "design.csv").write_text(text, "utf-8", newline="")
    return Design.read(tmp_path / "design.csv", scans).scans


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_study(folder)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


@pytest.mark.parametrize(
    "text",
    [
        as_text([HEADER, *ROWS]),
        "\ufeffMy study, 2026\n\n" + as_text([HEADER, *ROWS, [""] * 4], ";").replace("\n", "\r\n"),
        as_text([["File name", "Treatment", "Mouse ID", "Time point"], *ROWS], "\t"),
        as_text([HEADER, *([name.upper(), *one.values()] for name, one in STATED.items())], ", "),
        as_text([HEADER, *ROWS]).replace("/", "\\").replace(".nc", "") + "# checked, twice\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert list(read(tmp_path, text).items()) == list(STATED.items())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, *ROWS[1:]], "has no row for 01_day7"),
        ([HEADER, *ROWS, ["01_day7", *ROWS[1][1:]]], "scan 01_day7 twice, on lines 2 and 12"),
        ([HEADER, *ROWS, ["9_day7", *ROWS[1][1:]]], r"lists 9_day7 \(line 12\), which the study"),
        ([HEADER, ["day7", *ROWS[0][1:]]], "line 2: day7 could be 01_day7, NA_day7"),
        ([HEADER, [ROWS[0][0], "", "01", "day7"]], "line 2, has no group"),
        ([HEADER, [*ROWS[0], "more"]], "line 2, has an entry under no heading"),
        ([["scan", "mouse", "subject"], ROWS[0][:3]], "could be 'mouse' or 'subject'"),
        (ROWS, "no header with the columns scan and animal"),
        ([HEADER], "has no rows"),
    ],
)
def test_a_faulty_table_is_refused_by_name(tmp_path, rows, message):
    with pytest.raises(qpat.InputError, match=message):
        read(tmp_path, as_text(rows))


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        (PATTERN, "/x/sham/01/day7.ome.tif"),
        ("{Group}\\{animal}\\{visit}.HDF5", "/x/sham/01/day7.hdf5"),
        ("{group}/{animal}/{visit}/*", "/x/sham/01/day7/Scan_3.mat"),
        ("{group}/m{animal}/m{animal} {visit}", "/x/sham/m01/m01 day7.mat"),
    ],
)
def test_patterns(pattern, path):
    assert Design.read(pattern, {"a": Path(path)}).scans == {"a": STATED["01_day7"]}


@pytest.mark.parametrize(
    ("pattern", "scans", "message"),
    [
        ("{group}/{animal}", SCANS, "leaves out folders that differ"),
        ("{group}/{animal}/week{visit}", SCANS, "does not fit the end of .*drug/4/day7"),
        ("{group}/{mouse}/{visit}", SCANS, "must have {animal}"),
        ("{animal}_{visit}", {"a": Path("/m_1_pre.mat")}, r"two ways, as m \+ 1_pre and as m_1"),
        ("{animal}/{animal}_{visit}", {"a": Path("/m1/m2_pre.mat")}, "does not fit"),
        ("group/animal/visit", SCANS, "no file and no pattern"),
    ],
)
def test_a_pattern_is_never_a_guess(pattern, scans, message):
    with pytest.raises(qpat.InputError, match=message):
        Design.read(pattern, scans)


def test_a_design_is_checked_first_and_changes_with_no_scan_made_again(folder, monkeypatch):
    table = folder / "design.csv"
    table.write_text(as_text([HEADER, *ROWS[:-1]]))
    with pytest.raises(qpat.InputError, match="no row for 5_day14"):
        run_study(folder, table)
    assert not list(folder.glob("out/*.nc"))
    run_study(folder, PATTERN)

    for step in ("make_images", "measure_result"):
        monkeypatch.delattr(execution, step)
    rows = [[*row, "note"] for row in [HEADER, *ROWS]]
    table.write_text(as_text(rows).replace(",drug,", ",-/-,"))
    for study in (qpat.set_design(folder / "out", table), run_study(folder)):
        assert not study.failed
        assert study.table["animal"].unique().tolist() == ["01", "NA", "1e3", "4", "5"]
        assert study.table["mean"].tolist() == pytest.approx(np.ravel(list(LEVELS.values())))
    assert "\n4_day7,'-/-,4,day7,note,1," in (folder / "out/study.csv").read_text()
    assert "\nNA_day7,sham,NA,day7,note,kept" in (folder / "out/scans.csv").read_text()
    assert "group" not in qpat.set_design(folder / "out", None).table


def test_later_scans_follow_the_pattern_and_a_moved_one_its_new_folder(folder):
    qpat.run_recipe(MEASURE, folder / "images/sham", folder / "out", design=PATTERN)
    (folder / "images/sham/NA").rename(folder / "images/drug/NA")
    run_study(folder)
    groups = qpat.read_study(folder / "out").table.groupby("group")["animal"].unique()
    assert groups.map(list).to_dict() == {"drug": ["4", "5", "NA"], "sham": ["01", "1e3"]}


def test_a_correction_outlasts_new_labels_until_it_is_undone(folder):
    out = run_study(folder, PATTERN).folder
    study = qpat.correct_labels(out, "4_day7", halves(0, 1, "labels"))
    assert study.table.set_index("scan")["mean"]["4_day7"] == pytest.approx(54)

    qpat.write_images(halves(1, 1, "labels"), folder / "left.nc")
    study = run_study(folder)
    means = pd.read_csv(out / "study.csv", index_col="scan")["mean"]
    assert means[["4_day7", "5_day7"]].tolist() == pytest.approx([54, 5.5 * 6.1])
    assert "corrected labels of 4_day7" in str(study)
    study = qpat.correct_labels(out, "4_day7", None)
    assert study.table.set_index("scan")["mean"]["4_day7"] == pytest.approx(5.5 * 5.4)
    assert (out / "corrected/4_day7.undone.nc").exists()
    with pytest.raises(qpat.InputError, match="no scan m9"):
        qpat.correct_labels(out, "m9", None)


def test_a_scan_that_failed_for_want_of_labels_is_corrected_without_its_file(folder):
    for name, right in (("4_day7", 2), ("4_day14", 2), ("5_day7", 0)):
        qpat.write_images(halves(1, right, "labels"), folder / f"labels/{name}.nc")
    study = qpat.run_recipe(
        MEASURE, folder / "images/drug", folder / "out", labels=folder / "labels"
    )
    flags = scan_flags(study)
    assert flags["5_day7"] == ["no tissue 2"]
    assert flags["5_day14"][0].startswith("failed: ")
    with pytest.warns(qpat.InputWarning, match="no rows for 5_day14"):
        qpat.read_study(study.folder)
    (folder / "images").rename(folder / "away")
    study = qpat.correct_labels(study.folder, "5_day14", halves(1, 0, "labels"))
    assert (study.failed, study.table["scan"].nunique()) == ([], 4)


def test_a_stopped_run_never_leaves_two_recipes_to_compare(tmp_path):
    scans, out = [write_scan(tmp_path / f"m{n}.hdf5") for n in range(3)], tmp_path / "out"
    qpat.run_recipe(recipe(das=None, measure=None), scans, out)

    def stop(_):
        raise qpat.Stopped

    with pytest.raises(qpat.Stopped):
        qpat.run_recipe(recipe(das={"high_mhz": 3}, measure=None), scans, out, on_scan=stop)
    with pytest.warns(qpat.InputWarning, match="no rows for m0, m1, m2"):
        assert qpat.read_study(out).table is None
    with pytest.raises(qpat.InputError, match="run was stopped"):
        qpat.correct_labels(out, "m0", halves(1, 0, "labels"))


@pytest.mark.parametrize("version", [1, 2])
def test_the_records_of_each_release_open(folder, version):
    out = run_study(folder).folder
    stored = Path(__file__).parent / f"stored/{version}/study.json"
    assert json.loads(stored.read_text())["qpat_study"] == version
    shutil.copy(stored, out / ".qpat-study/study.json")
    table = qpat.read_study(out).table
    assert len(table) == 10
    assert ("animal" in table) == (version == 2)


def test_a_frame_that_was_followed_poorly_counts_once_it_is_corrected(tmp_path):
    frames = np.zeros((3, 64, 64))
    frames[0, 20:30, 20:36] = frames[1, 26:36, 20:36] = 1
    frames[2, 50:54, 50:54] = 3  # nothing like the organ
    qpat.write_images(qpat.as_image(frames, 0.2, "pressure"), tmp_path / "images/m.nc")
    qpat.write_images(qpat.as_image(frames[0], 0.2, "labels"), tmp_path / "labels.nc")
    steps = {"version": 2, "steps": ["images", {"follow": {"frame": 0}}]}
    run = partial(qpat.run_recipe, steps, tmp_path / "images", tmp_path / "out")
    with pytest.warns(qpat.InputWarning, match="need review"):
        study = run(labels=tmp_path / "labels.nc")
    assert scan_flags(study) == {"m": ["labels need review in 1 of 3 frames"]}

    labels = labels_in_use(study.folder, "m").copy()
    assert (labels[1] == frames[1]).mean() > 0.99
    labels[2] = frames[2] > 0
    qpat.correct_labels(study.folder, "m", labels)
    study = run(labels=tmp_path / "labels.nc")
    assert study.table["mean"].tolist() == pytest.approx([1, 1, 3], abs=0.05)
    assert scan_flags(study) == {"m": []}


def test_responses_are_compared_like_any_column(tmp_path, rng):
    peaks = {"sham": [1.0, 1.2, 0.9], "dye": [2.0, 2.5]}
    for group, own in peaks.items():
        for number, peak in enumerate(own):
            course = 5 + peak * np.array([0] * 8 + [0.5, 1, 1, 1, 1, 1, 0.5, 0])
            frames = course[:, None, None] * halves(1, 2).values + rng.normal(0, 1e-3, (16, 16, 16))
            image = qpat.as_image(frames, 0.5).assign_coords(time=("frame", np.arange(16.0)))
            qpat.write_images(image, tmp_path / f"images/{group}/{group}{number}.nc")
    qpat.write_images(halves(1, 0, "labels"), tmp_path / "left.nc")
    steps = {"version": 2, "steps": ["images", {"dynamics": {"baseline_s": [0, 7]}}]}
    given = {"labels": tmp_path / "left.nc", "design": "{group}/{animal}"}
    study = qpat.run_recipe(steps, tmp_path / "images", tmp_path / "out", **given)
    rows = qpat.compare_groups(study.table, "auc", groups="sham, dye")
    expected = 6 * (np.mean(peaks["dye"]) - np.mean(peaks["sham"]))
    assert rows["difference"].item() == pytest.approx(expected, 0.01)
    qpat.report_study(study.folder, tmp_path / "r.html", "auc")
    assert "baseline from 0 to 7 s" in (tmp_path / "r.html").read_text("utf-8")


def means(study):
    return study.table.set_index("scan")["mean"]


def test_a_correction_goes_with_its_scan_and_never_to_another(folder):
    out = run_study(folder, PATTERN).folder
    qpat.correct_labels(out, "4_day7", halves(0, 1, "labels"))
    four, five = (folder / f"images/drug/{animal}/day7.nc" for animal in (4, 5))
    aside = four.rename(folder / "aside.nc")
    five.rename(four)
    aside.rename(five)
    with pytest.warns(qpat.InputWarning, match="was 4_day7 is now 5_day7"):
        assert means(run_study(folder))[["4_day7", "5_day7"]].tolist() == pytest.approx([6.1, 54])

    qpat.write_images(halves(7.0, 70.0), five)
    (failed,) = (study := run_study(folder)).failed
    assert "5_day7.nc was drawn on other data" in failed.cause
    assert "5_day7" not in means(study)
    assert means(qpat.correct_labels(out, "5_day7", None))["5_day7"] == 7


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_project_takes_its_design_and_labels_along(folder, tmp_path, move):
    (folder / "design.csv").write_text(as_text([HEADER, *ROWS]))
    out = run_study(folder, folder / "design.csv").folder
    qpat.correct_labels(out, "4_day7", halves(0, 1, "labels"))
    new = Path(move(folder, tmp_path / "elsewhere"))
    (new / "design.csv").write_text(as_text([HEADER, *ROWS]).replace(",sham,NA", ",drug,NA"))

    def group_of_na(table):
        return set(table["group"][table["animal"] == "NA"])

    for path in (new / "out", new / "out/study.csv"):
        with pytest.warns(qpat.InputWarning, match="was edited"):
            assert group_of_na(read_rows(path, "mean", ComparisonSettings())) == {"drug"}
    assert means(qpat.correct_labels(new / "out", "4_day7", None))["4_day7"] == pytest.approx(5.4)
    assert group_of_na(run_study(new).table) == {"drug"}
    (new / "design.csv").unlink()
    with pytest.warns(qpat.InputWarning, match="design.csv is gone"):
        assert group_of_na(run_study(new).table) == {"drug"}


def test_undoing_a_correction_never_loses_the_rows(folder):
    out = run_study(folder).folder
    qpat.correct_labels(out, "4_day7", halves(0, 1, "labels"))
    (folder / "left.nc").unlink()
    with pytest.raises(qpat.InputError, match=r"left\.nc, which is gone"):
        qpat.correct_labels(out, "4_day7", None)
    assert means(qpat.read_study(out))["4_day7"] == pytest.approx(54)

    qpat.run_recipe(MEASURE, folder / "images", out)
    assert means(qpat.correct_labels(out, "4_day7", None))["4_day7"] == pytest.approx(5.5 * 5.4)


def test_a_scan_whose_file_was_taken_out_is_named_until_its_result_goes(folder):
    out = run_study(folder, PATTERN).folder
    (folder / "images/drug/4/day7.nc").unlink()
    for read in (partial(run_study, folder), partial(qpat.read_study, out)):
        with pytest.warns(qpat.InputWarning, match="files of 4_day7 are gone"):
            study = read()
    assert "file is gone" in scan_flags(study)["4_day7"][0]
    (out / "4_day7.nc").unlink()
    assert "4_day7" not in means(run_study(folder))


def test_a_design_table_orders_the_visits_unless_the_alphabet_did(folder):
    text, table = as_text([HEADER, *ROWS]).replace(",day14", ",dosed"), folder / "design.csv"
    table.write_text(text.replace(",day7", ",naive"))
    study = run_study(folder, table)
    for rows in (study.table, qpat.read_study(study.folder).table):
        change = qpat.compare_changes(rows, "mean")["mean_second"].item()
        assert change == pytest.approx(np.mean([3.0 - 5.4, 4.2 - 6.1]))
    qpat.report_study(study.folder, folder / "r.html")
    assert "dosed − naive" in (folder / "r.html").read_text("utf-8")
    table.write_text(text.replace(",day7", ",awake"))
    with pytest.raises(qpat.InputError, match="which came first"):
        qpat.compare_changes(qpat.set_design(study.folder, table).table, "mean")


def test_comparing_a_table_spares_the_study_and_passes_over_row_numbers(folder):
    study = run_study(folder, PATTERN)
    study.table.to_csv(folder / "mine.csv")
    for table in (study.folder / "study.csv", folder / "mine.csv"):
        with pytest.raises(qpat.InputError, match="would be lost"):
            commands.compare(study=table, value="mean", out=study.folder / "scans.csv")
    pd.concat([study.table] * 2, ignore_index=True).to_csv(folder / "mine.csv")
    rows = qpat.compare_groups(read_rows(folder / "mine.csv", "mean", ComparisonSettings()), "mean")
    assert rows["mean_first"][0] == pytest.approx(np.mean([5.4, 6.1]))
