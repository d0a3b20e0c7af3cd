import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import LEVELS, PATTERN, halves, run_study, write_study

import napari_qpat as qpat


@pytest.fixture
def out(tmp_path):
    write_study(tmp_path)
    return run_study(tmp_path).folder


def test_from_a_design_to_a_p_value(run, out, tmp_path):
    assert "give the study a design" in run("compare", out, "mean", status=2)
    assert "Group sham: 3 animals (01, 1e3, NA)" in run("design", out, PATTERN)
    changes = np.diff(list(LEVELS.values())).ravel()
    test = stats.ttest_ind(changes[3:], changes[:3], equal_var=False)
    as_in_europe = (out / "study.csv").read_text().replace(",", ";").replace(".", ",")
    (tmp_path / "mine.csv").write_text(as_in_europe)
    for study in (out, out / "study.csv", "mine.csv"):
        options = ("--between", "changes", "--groups", "sham,drug", "--animals", "each.csv")
        run("compare", study, "mean", *options, "--out", "tests.csv")
        row = pd.read_csv("tests.csv").iloc[0]
        assert (row["t"], row["p_value"]) == pytest.approx((test.statistic, test.pvalue), 1e-5)
        each = pd.read_csv("each.csv", dtype=str, keep_default_na=False)
        assert set(each["animal"]) == {"01", "NA", "1e3", "4", "5"}
    assert "would be lost" in run("compare", out, "mean", "--out", out / "study.csv", status=2)
    pooled = run("compare", out, "mean", "--between", "visits", "--group", "none")
    assert "(day14 − day7; n = 5)" in pooled


def test_a_correction_and_its_undoing(run, out):
    qpat.write_images(halves(0, 1, "labels"), "right.nc")
    for labels, expected in (("right.nc", 54), ("none", 5.4)):
        run("correct", out, "4_day7", labels)
        assert pd.read_csv(out / "study.csv", index_col="scan")["mean"]["4_day7"] == expected
