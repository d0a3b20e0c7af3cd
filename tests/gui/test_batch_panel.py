import numpy as np
import pandas as pd
from studies import write_labels, write_scan

import napari_qpat as qpat


def test_what_was_tuned_on_one_scan_runs_on_the_study(viewer, dock, settle, click, tmp_path):
    scans = [write_scan(tmp_path / "study" / f"m{n}.hdf5", (n, -2)) for n in (2, 3)]
    (tmp_path / "study" / "cut.hdf5").write_bytes(scans[0].read_bytes()[:3000])
    write_labels(tmp_path / "labels.nc")
    tuning, batch = dock("Reconstruct"), dock("Batch")
    (layer,) = viewer.open(scans[0], plugin="napari-qpat")
    tuning.spacing.value = 0.2
    tuning.options["high_mhz"].value = 3
    tuning.speed.setValue(1510)
    settle(tuning)
    assert "Export the recipe" in click(batch, "Run")

    batch.export(tmp_path / "recipe.yaml")
    assert "1510 m/s for every scan" in settle(batch)
    batch.scans.value = str(tmp_path / "study")
    batch.labels.value = str(tmp_path / "labels.nc")
    batch.out.value = str(tmp_path / "out")
    assert "2 done, 0 kept from before, 1 failed" in click(batch, "Run")
    assert batch.view.table.iloc[0].tolist()[:2] == ["cut", "failed"]
    made = qpat.read_images(tmp_path / "out" / "m2.nc")["pressure"]
    np.testing.assert_allclose(made, np.asarray(layer.data), 0, 1e-5 * float(made.max()))
    assert made.attrs["speed_of_sound"] == 1510
    assert pd.read_csv(tmp_path / "out" / "study.csv")["scan"].tolist() == ["m2", "m2", "m3", "m3"]
    assert "0 done, 2 kept" in click(batch, "Run")


def test_a_bad_recipe_is_explained_in_the_panel(dock, tmp_path):
    (tmp_path / "r.yaml").write_text("version: 1\nsteps: [dass]")
    batch = dock("Batch")
    batch.recipe.value = str(tmp_path / "r.yaml")
    assert "line 2: dass is not a step; use das" in batch.runner.message.text()
