import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton
from scipy import stats
from studies import LEVELS, MEASURE, PATTERN, halves, run_study, write_study

import napari_qpat as qpat
from napari_qpat.data.tissues import tissue_attrs
from napari_qpat.gui.panel import open_panels


@pytest.fixture
def panel(viewer, dock, wait, tmp_path):
    write_study(tmp_path)
    (tmp_path / "images/drug/5/day21.nc").write_text("cut short")
    run_study(tmp_path)
    panel = dock("Study")
    panel.folder.value = tmp_path / "out"
    wait(viewer)
    yield panel
    wait(viewer)
    if measure := open_panels(viewer).get("measure"):
        measure.autosave._timer.stop()


def choose(panel, name):
    (item,) = panel.scans.list.findItems(name, Qt.MatchFlag.MatchStartsWith)
    panel.scans.list.setCurrentItem(item)
    return item


def means(tmp_path):
    return pd.read_csv(tmp_path / "out/study.csv", index_col="scan")["mean"]


def is_enabled(panel, text):
    return next(one for one in panel.findChildren(QPushButton) if one.text() == text).isEnabled()


def test_scans_are_listed_with_their_design_and_flags(panel, click):
    assert panel.scans.list.count() == 11
    assert "The first ends in images/" in panel.summary.text()
    panel.design.value = "{group}/{animal}"
    assert "leaves out folders that differ (drug, sham)" in click(panel, "Apply")
    panel.design.value = PATTERN
    click(panel, "Apply")
    item = choose(panel, "NA_day7")
    assert item.text().splitlines()[1] == "sham · NA · day7"
    picture = item.icon().pixmap(64).toImage()
    assert picture.pixelColor(16, 32).lightness() < picture.pixelColor(48, 32).lightness()

    panel.scans.only_flagged.value = True
    shown = [one for one in map(panel.scans.list.item, range(11)) if not one.isHidden()]
    assert [one.text().split()[0] for one in shown] == ["day21"]
    choose(panel, "day21")
    assert "has no images to paint on" in click(panel, "Open")


def test_a_correction_updates_the_rows_and_the_comparison(viewer, panel, click, wait, tmp_path):
    panel.design.value = PATTERN
    click(panel, "Apply")
    panel.comparing.options["visits"].value = "day7, day14"
    click(panel, "Compare")
    assert "no rows for day21" in panel.runner.notes.text()
    changes = np.diff(list(LEVELS.values())).ravel()
    expected = stats.ttest_ind(changes[:3], changes[3:], equal_var=False).pvalue
    assert panel.comparing.comparison.rows["p_value"].item() == pytest.approx(expected)
    values, of_changes = panel.comparing.canvas.figure.axes
    for axes, count in ((values, 10), (of_changes, 5)):
        points = [one for one in axes.collections if len(getattr(one, "get_sizes", list)())]
        assert sum(len(one.get_offsets()) for one in points) == count

    choose(panel, "4_day14")
    assert not is_enabled(panel, "Save correction")
    click(panel, "Open")
    labels = viewer.layers.selection.active
    assert (labels.name, labels.mode) == ("4_day14 tissues", "paint")
    labels.fill((8, 12), 1)
    click(panel, "Save correction")
    wait(viewer)
    assert means(tmp_path)["4_day14"] == pytest.approx(16.5)
    changes[3] = 16.5 - 5.4
    expected = stats.ttest_ind(changes[:3], changes[3:], equal_var=False).pvalue
    assert panel.comparing.comparison.rows["p_value"].item() == pytest.approx(expected)
    assert "Updated the rows of 4_day14" in panel.runner.message.text()

    run_study(tmp_path)
    assert means(tmp_path)["4_day14"] == pytest.approx(16.5)
    click(panel, "Undo correction")
    assert means(tmp_path)["4_day14"] == pytest.approx(3)
    assert not len(viewer.layers)


def test_strokes_that_are_not_saved_stay_with_their_scan(viewer, panel, click, tmp_path):
    for name in ("01_day7", "4_day7"):
        choose(panel, name)
        click(panel, "Open")
    assert [one.name for one in viewer.layers] == ["4_day7", "4_day7 tissues"]
    viewer.layers["4_day7 tissues"].fill((8, 12), 1)
    choose(panel, "5_day7")
    assert "painted on 4_day7 is not saved" in click(panel, "Open")
    assert [one.name for one in viewer.layers if one.visible] == ["5_day7", "5_day7 tissues"]
    choose(panel, "4_day7")
    click(panel, "Open")
    click(panel, "Save correction")
    assert means(tmp_path)[["4_day7", "5_day7"]].tolist() == pytest.approx([5.5 * 5.4, 6.1])


def test_blank_labels_have_the_studys_names(viewer, dock, click, wait, tmp_path):
    write_study(tmp_path)
    named = halves(1, 0, "labels").assign_attrs(tissue_attrs({1: qpat.Tissue(name="liver")}))
    qpat.write_images(named, tmp_path / "labels/4_day7.nc")
    qpat.run_recipe(MEASURE, tmp_path / "images", tmp_path / "out", labels=tmp_path / "labels")
    panel = dock("Study")
    panel.restore({"folder": str(tmp_path / "out"), "value": "area_mm2"})
    wait(viewer)
    assert panel.comparing.value.value == "area_mm2"
    choose(panel, "5_day7")
    click(panel, "Open")
    viewer.layers["5_day7 tissues"].data[:, :8] = 1
    click(panel, "Save correction")
    assert panel.study.table["name"].tolist() == ["liver", "liver"]
    wait(viewer)
    open_panels(viewer)["measure"].autosave._timer.stop()


def test_a_batch_with_no_labels_is_painted_scan_by_scan(viewer, dock, click, wait, tmp_path):
    write_study(tmp_path)
    qpat.write_recipe(qpat.read_recipe(MEASURE | {"steps": ["images"]}), tmp_path / "r.yaml")
    batch = dock("Batch")
    batch.recipe.value, batch.out.value = tmp_path / "r.yaml", tmp_path / "out"
    batch.scans.value, batch.design.value = str(tmp_path / "images"), PATTERN
    assert "Group sham: 3 animals" in click(batch, "Run")
    click(batch, "Review and compare")
    wait(viewer)
    panel = open_panels(viewer)["study"]
    assert "not measured" in choose(panel, "01_day7").text()
    click(panel, "Open")
    assert "mark nothing" in click(panel, "Save correction")
    viewer.layers["01_day7 tissues"].data[:, 8:] = 2
    click(panel, "Save correction")
    assert means(tmp_path).to_dict() == {"01_day7": 50}
    wait(viewer)
    open_panels(viewer)["measure"].autosave._timer.stop()


def test_labels_that_replace_a_scans_own_are_its_correction(viewer, panel, click, wait, tmp_path):
    choose(panel, "4_day14")
    click(panel, "Open")
    wait(viewer)
    open_panels(viewer)["measure"].new_labels().fill((8, 12), 1)  # as following the animal does
    choose(panel, "5_day7")
    assert "painted on 4_day14 is not saved" in click(panel, "Open")
    choose(panel, "4_day14")
    assert "from “tissues”" in click(panel, "Save correction")
    assert means(tmp_path)["4_day14"] == pytest.approx(16.5)
