"""Reports of a study, and of volumes."""

import html
import re

import numpy as np
import pytest
from scipy import stats
from studies import MEASURE, PATTERN, run_study, write_study

import napari_qpat as qpat
from napari_qpat.reporting.comparisons import p_text
from napari_qpat.reporting.report import write_report
from napari_qpat.reporting.subjects import Subject


def text_of(path):
    return html.unescape(re.sub(r"\s*(<[^>]*>\s*)+", " | ", path.read_text("utf-8")))


def slices(wide):
    """A block that is `wide` pixels by 4, in the middle two of four slices that are 1 mm apart."""
    block = np.zeros((4, 8, 10))
    block[1:3, 2:6, 1 : 1 + wide] = 1
    images = (qpat.as_image(block, 0.5, quantity) for quantity in ("pressure", "labels"))
    return [one.assign_coords(position=("frame", [5.0, 6, 7, 8])) for one in images]


def test_a_scan_at_several_positions_is_reported_whole(tmp_path):
    write_report([Subject("m", *slices(3), view={"frame": 1})], tmp_path / "r.html")
    text = text_of(tmp_path / "r.html")
    assert "m, projected along each axis" in text
    assert re.search(r"Whole regions \|.*\| 1 \| (0 \| )?6 \|", text)


def test_one_drawing_for_all_positions_gives_slices_and_no_volume(tmp_path):
    image, labels = slices(3)
    drawing = labels.isel(frame=1, drop=True)
    write_report([Subject("m", image, drawing, view={"frame": 1})], tmp_path / "r.html")
    assert "Whole regions" not in text_of(tmp_path / "r.html")

    for name, level in {"c/1": 2, "c/2": 4, "t/3": 8, "t/4": 12}.items():
        qpat.write_images(image.copy(data=level * image.values), tmp_path / f"images/{name}.nc")
    qpat.write_images(drawing, tmp_path / "labels.nc")
    given = {"labels": tmp_path / "labels.nc", "design": "{group}/{animal}"}
    qpat.run_recipe(MEASURE, tmp_path / "images", tmp_path / "out", **given)
    qpat.report_study(tmp_path / "out", tmp_path / "r.html", average="position_mm")
    text = text_of(tmp_path / "r.html")
    assert "t − c | 2, 2 | 3.5" in text
    assert "mm³" not in text


def test_the_volumes_of_two_groups(tmp_path):
    widths = {"sham": [2, 3, 4], "drug": [5, 8]}
    for group, own in widths.items():
        for wide in own:
            for kind, image in zip(("images", "labels"), slices(wide), strict=True):
                qpat.write_images(image, tmp_path / f"{kind}/{group}/m{wide}.nc")
    recipe, out = {"version": 2, "steps": ["images", "volume"]}, tmp_path / "out"
    inputs = {"labels": tmp_path / "labels", "design": "{group}/{animal}"}
    qpat.run_recipe(recipe, tmp_path / "images", out, **inputs)
    qpat.report_study(out, tmp_path / "r.html", "volume_mm3", groups="sham, drug")
    text, p_value = text_of(tmp_path / "r.html"), stats.ttest_ind(*widths.values(), equal_var=False)
    assert "drug − sham | 2, 3 | 7 mm³ |" in text
    assert f"| {p_value.pvalue:.2f} |" in text
    assert text.count("projected along each axis") == 2
    assert "Its volume is the sum of its areas" in text


def test_failures_and_refusals_are_told_and_names_stay_text(tmp_path):
    write_study(tmp_path)
    (tmp_path / "images/drug").rename(tmp_path / "images/a&b")
    for visit in ("day7", "day14"):
        (tmp_path / f"images/a&b/5/{visit}.nc").write_text("cut short")
    out = run_study(tmp_path, PATTERN).folder
    with pytest.warns(qpat.InputWarning, match="no rows for 5_day7|does not compare"):
        qpat.report_study(out, tmp_path / "r.html")
    assert "a&b" not in (tmp_path / "r.html").read_text("utf-8")
    text = text_of(tmp_path / "r.html")
    assert "The group a&b has only one animal (4)" in text
    assert "2 other scans could not be analysed (5_day7, 5_day14)" in text


def test_a_p_value_is_never_rounded_across_the_usual_limit():
    values = (0.0496, 0.0504, 0.3, 1e-9)
    assert list(map(p_text, values)) == ["0.0496", "0.0504", "0.30", "< 0.0001"]
