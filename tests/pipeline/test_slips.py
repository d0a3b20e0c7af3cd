"""Slips in a study that would otherwise pass into its p-values unseen."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from studies import MEASURE, run_study, write_study

import napari_qpat as qpat
from napari_qpat.measure.table_columns import NO_RESPONSE, PLATEAU
from napari_qpat.pipeline.review import list_study, scan_flags

Y, X = np.mgrid[:64, :64]
TUMOUR, BODY = np.hypot(Y - 24, X - 26) < 6, np.hypot(Y - 32, X - 32) < 24
FRAMES = 12


def mouse(level=3.0):
    """Frames whose tumour has the mean `level`."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=BODY.shape), 1.5)
    plane = np.where(TUMOUR, level, BODY * (1 + 2 * texture))
    return plane + np.random.default_rng(1).normal(0, 0.02, (FRAMES, *plane.shape))


def run(folder, scans, recipe=MEASURE):
    for name, frames in scans.items():
        image = qpat.as_image(frames, 0.3, "pressure").assign_coords(time=("frame", range(FRAMES)))
        qpat.write_images(image, folder / f"images/{name}.nc")
    qpat.write_images(qpat.as_image(TUMOUR.astype(int), 0.3, "labels"), folder / "tumour.nc")
    labels, design = folder / "tumour.nc", "{group}/{animal}"
    return qpat.run_recipe(recipe, folder / "images", folder / "out", labels=labels, design=design)


@pytest.mark.parametrize("gain", [0.3, 0.8, 1.6])
def test_a_misfire_is_left_out_of_its_animals_mean(tmp_path, gain):
    scans = {"a/1": mouse(3), "a/2": mouse(4), "b/3": mouse(5), "b/4": mouse(6)}
    scans["a/1"][5] *= gain
    study = run(tmp_path, scans)
    assert qpat.compare_groups(study.table, "mean")["mean_first"].item() == pytest.approx(3.5, 1e-3)
    assert scan_flags(study) == {
        "1": ["the laser misfired in 1 of 12 frames"],
        "2": [],
        "3": [],
        "4": [],
    }


def test_a_lasting_shift_is_noted_and_a_dye_or_a_breath_is_not(tmp_path):
    shifted, dyed, breathing = mouse(3), mouse(4), mouse(5)
    shifted[7:] = np.roll(shifted[7:], 4, axis=1)
    dyed[7:] += 8 * (np.hypot(Y - 40, X - 38) < 7) + 3 * TUMOUR
    breathing[3] = np.roll(breathing[3], 4, axis=0)
    scans = {"a/shifted": shifted, "a/dyed": dyed, "b/breathing": breathing, "b/still": mouse(6)}
    study = run(tmp_path, scans)
    noted = study.table.loc[study.table["note"].fillna("") != "", "scan"]
    assert noted.tolist() == ["shifted"] * FRAMES
    with pytest.warns(qpat.InputWarning, match="shifted count, but .* add the step follow"):
        qpat.compare_groups(study.table, "mean")

    follows = {"version": 2, "steps": ["images", {"follow": {"frame": 0}}, "measure"]}
    table = run(tmp_path / "followed", {"a/shifted": shifted}, follows).table
    assert "note" not in table
    assert np.allclose(table["mean"], 3, rtol=0.03)


def test_a_warning_of_measuring_names_its_scan(tmp_path):
    steps = ["images", {"dynamics": {"baseline_s": [0, 4], "until_s": 60}}, "measure"]
    with pytest.warns(qpat.InputWarning, match="^short: The usable frames end at 11 s"):
        run(tmp_path, {"a/short": mouse()}, {"version": 2, "steps": steps})


def test_a_file_that_was_copied_to_another_animal_is_named(tmp_path):
    write_study(tmp_path)
    shutil.copy(tmp_path / "images/drug/4/day7.nc", tmp_path / "images/drug/5/day7.nc")
    with pytest.warns(qpat.InputWarning, match="4_day7, 5_day7 hold the same data"):
        run_study(tmp_path, "{group}/{animal}/{visit}")
    with pytest.warns(qpat.InputWarning, match="4_day7, 5_day7 hold the same data"):
        qpat.read_study(tmp_path / "out")
    flagged = {name: own for name, own in scan_flags(list_study(tmp_path / "out")).items() if own}
    assert flagged == {"4_day7": ["the same data as 5_day7"], "5_day7": ["the same data as 4_day7"]}


def test_so2_from_other_wavelengths_is_named():
    table = pd.DataFrame(
        {"group": list("aabb"), "animal": list("1234"), "so2": [0.5, 0.6, 0.7, 0.9]}
    ).merge(pd.Series([760.0, 850.0], name="wavelength_nm"), how="cross")
    assert len(qpat.compare_groups(table, "so2")) == 1
    table.loc[6, "wavelength_nm"] = 700
    with pytest.warns(qpat.InputWarning, match="wavelengths of 4 are not those of the others"):
        qpat.compare_groups(table, "so2")


def test_flags_name_their_tissue_and_pass_over_notes_that_doubt_nothing(tmp_path):
    study = run(tmp_path, {"a/1": mouse()})
    notes = {"response_note": [NO_RESPONSE, f"{PLATEAU} Look."], "note": "Look again."}
    table = pd.DataFrame({"scan": "1", "label": [1, 2], "name": ["liver", "tumour"]} | notes)
    assert scan_flags(replace(study, table=table)) == {"1": ["Look again.", "tumour: Look."]}


@pytest.mark.parametrize("steps", [["images", "measure"], ["images", "volume", "measure"]])
def test_a_misfire_in_a_stepped_scan_is_noted_and_a_bright_slice_is_not(tmp_path, steps):
    planes = np.stack([mouse(), 0.8 * mouse()], 1)
    planes[3] *= 2
    for name, gain in {"even": 1, "weak": 0.5}.items():
        planes[8, 1] *= gain
        image = qpat.as_image(planes.copy(), 0.3, "pressure").assign_coords(wavelength=[760, 850])
        image = image.assign_coords(position=("frame", 40 + np.arange(FRAMES) / 2))
        qpat.write_images(image, tmp_path / f"images/{name}.nc")
    study = qpat.run_recipe({"version": 2, "steps": steps}, tmp_path / "images", tmp_path / "out")
    noted = study.table[study.table["note"].fillna("").str.contains("misfire")]
    assert noted["scan"].tolist() == ["weak"] * 2
    assert noted["note"].str.contains("The slice at 44 mm").all()
