"""A gas challenge of known size, through the command and through a recipe."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.tissues import tissue_attrs
from napari_qpat.pipeline.dynamics import with_dynamics
from napari_qpat.settings.dynamics import DynamicsSettings

TIME = 5.0 * np.arange(40)
ARTERY, VEIN = np.array([0.155, 0.314, 0.567]), np.array([0.558, 0.571, 0.468])
"""µa of blood with an sO₂ of 1 and of 0.5."""


@pytest.fixture
def challenge(tmp_path):
    """In the left half sO₂ rises from 0.5 to 0.7 after 50 s."""
    arterial = np.zeros((40, 1, 8, 8))
    arterial[TIME > 50, :, :, :4] = 0.4
    mua = VEIN[:, None, None] + arterial * (ARTERY - VEIN)[:, None, None]
    stack = qpat.as_image(mua, 0.5, "absorption").rename("mua")
    stack = stack.assign_coords(time=("frame", TIME, {"units": "s"}), wavelength=[700, 760, 850])
    labels = qpat.as_image(np.tile(np.repeat([1, 2], 4), (8, 1)), 0.5, "labels")
    labels.attrs |= tissue_attrs({1: qpat.Tissue(name="$tumour$"), 2: qpat.Tissue(name="muscle")})
    qpat.write_images(stack, tmp_path / "mouse.nc")
    qpat.write_images(labels, tmp_path / "labels.nc")
    return qpat.read_images(tmp_path / "mouse.nc")["mua"]


def test_the_command_writes_maps_a_table_and_a_plot(run, challenge):
    run("unmix", "mouse.nc", "--out", "unmixed.nc")
    outputs = ("--out", "maps.nc", "--table", "rows.csv", "--plot", "course.svg")
    printed = run(
        "dynamics", "unmixed.nc", "--baseline-s", "0-50", "--labels", "labels.nc", *outputs
    )
    assert "Label 2: Its mean does not change" in printed
    table = pd.read_csv("rows.csv")
    assert table["peak_change"][0] == pytest.approx(0.2, abs=0.003)
    assert table["responding_share"].tolist() == [1, 0]
    assert qpat.read_images("maps.nc").peak_change.long_name == "sO₂ peak change"
    assert "has no frames" in run("dynamics", "unmixed.nc:thb", "--baseline-s", "900,990", status=2)
    assert "is an input" in run("dynamics", "mouse.nc", "--out", "mouse.nc", status=2)


@pytest.mark.parametrize("variable", ["so2", "hbo2"])
def test_the_recipe_of_the_maps_makes_them_again(challenge, tmp_path, variable):
    chosen = challenge.assign_coords(frame=np.arange(40)).isel(frame=slice(30))
    maps = qpat.dynamics(qpat.unmix(chosen)[variable], (0, 50))
    study = qpat.run_recipe(
        qpat.recipe_of(maps), tmp_path / "mouse.nc", tmp_path / "out", labels=tmp_path / "labels.nc"
    )
    assert not study.failed
    xr.testing.assert_allclose(qpat.read_images(tmp_path / "out/dynamics/mouse.nc").auc, maps.auc)
    assert len(study.table) == 2 * 30 * 3
    assert set(study.table["response_unit"]) == {maps.peak_change.units}
    assert (study.table[["duration_s", "frames_used"]] == [95, 30]).all(axis=None)
    areas = study.table.groupby("label")["auc"].mean()
    assert areas.tolist() == pytest.approx([float(maps.auc[0, 0]), 0], abs=1e-3)


def test_one_poor_match_reaches_all_of_a_courses_rows(challenge, tmp_path):
    labels = xr.ones_like(challenge.isel(wavelength=0, drop=True), int)
    labels = labels.assign_attrs(quantity="labels").assign_coords(
        match=("frame", np.where(TIME == 100, 0.2, 0.9))
    )
    settings = DynamicsSettings(baseline_s=(0, 50))
    table = qpat.tissue_table(challenge, labels)
    table = with_dynamics(table, tmp_path / "a.nc", challenge.to_dataset(), labels, settings)
    assert table["response_review"].all()
    assert set(table["frames_used"]) == {39}
    assert set(table.loc[table["review"], "time_s"]) == {100}


def test_a_studys_methods_tell_of_its_regions_and_of_following_once(tmp_path):
    texture = np.random.default_rng(0).random((32, 32))
    frames = qpat.as_image(np.repeat(texture[None], 8, 0), 0.5).assign_coords(
        time=("frame", TIME[:8])
    )
    qpat.write_images(frames, tmp_path / "still.nc")
    qpat.write_images(
        qpat.as_image(np.pad(np.ones((8, 8), int), 12), 0.5, "labels"), tmp_path / "l.nc"
    )
    steps = ["images", {"follow": {"frame": 0}}, {"dynamics": {"baseline_s": [0, 15]}}, "measure"]
    qpat.run_recipe(
        {"version": 2, "steps": steps},
        tmp_path / "still.nc",
        tmp_path / "out",
        labels=tmp_path / "l.nc",
    )
    qpat.report_study(tmp_path / "out", tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert text.count("The regions were carried") == 1
    assert "from its mean in each frame" in text
    assert "flagged for review were left out" in text


def test_a_recipe_needs_its_baseline():
    with pytest.raises(qpat.InputError, match="dynamics has no baseline"):
        qpat.read_recipe({"version": 2, "steps": ["das", "dynamics"]})
