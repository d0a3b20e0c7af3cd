import numpy as np
import pandas as pd
import pytest
from PIL import Image
from truths import ncc

import napari_qpat as qpat
from napari_qpat.simulation.leaf import leaf_sample
from napari_qpat.simulation.sets import TrainingSet


def test_register_then_restore(run, tmp_path):
    leaf = leaf_sample()
    Image.fromarray(leaf.photo).save("leaf.jpg", quality=90)
    Image.fromarray(leaf_sample(5).photo).save("other.png")
    qpat.write_images(qpat.das(leaf.scan, leaf.grid, "modulated"), "image.nc")
    options = ["image.nc", "--photo-spacing-mm", 0.011, "--out", "t.json", "--truth", "truth.nc"]
    assert "no: under" in run("register", "other.png", *options, status=1)
    assert not (tmp_path / "t.json").exists()
    run("register", "leaf.jpg", *options)
    assert "structure" in run("infer", "image.nc", "--model", "visibility", "--out", "veins.nc")
    assert ncc(qpat.read_images("veins.nc").estimate, qpat.read_images("truth.nc").truth) > 0.8


def test_calibrate_then_invert(run):
    values = np.pad(np.full((40, 40), 0.02), 4)
    values[15:25, 20:30] = 0.1
    mua = qpat.as_image(values, 0.3, "absorption")
    fluence = qpat.fluence(mua, 1.2 * (mua > 0), {"top": [0.3, 1], "right": [0.5]})
    qpat.write_images(
        mua.to_dataset(name="mua").assign(p=qpat.as_image(mua * fluence.values, 0.3, "pressure")),
        "a.nc",
    )
    run("calibrate", "a.nc", "--mua", "a.nc", "--musp", 1.2, "--out", "light.json")
    run("invert", "a.nc", "--musp", 1.2, "--calibration", "light.json", "--out", "b.nc")
    assert np.allclose(qpat.read_images("b.nc").estimate.fillna(0), values, rtol=0.02)


def test_evaluate_scores_several_models(run):
    run(
        "simulate",
        "--out",
        "set.h5",
        "--count",
        2,
        "--pixels",
        96,
        "--images",
        "ideal",
        "--unevenness",
        0,
        "--seed",
        99,
    )
    run("evaluate", "set.h5", "disc", "physics", "--samples", 1, "--out", "scores.csv")
    scores = pd.read_csv("scores.csv", index_col="model")
    assert scores["tmre"]["physics"] < 0.02
    assert scores["tpsnr_db"]["physics"] > scores["tpsnr_db"]["disc"] > 15


def test_simulate_takes_the_users_masks_and_optics(run):
    stripes = np.uint8(255 * (np.arange(300) % 30 < 6)) * np.ones((300, 1), np.uint8)
    Image.fromarray(stripes).save("mask.png")
    pictures = ["--pictures", "mask.png", "--picture-spacing-mm", 0.1]
    run("simulate", "--out", "a.h5", "--kind", "skin", "--count", 1, "--musp", "1-1.1", *pictures)
    example = TrainingSet("a.h5")[0]
    assert np.mean(example.labels == 3) == pytest.approx(0.2, abs=0.05)
    assert 0.85 < example.musp < 1.15
    assert "does not apply" in run("simulate", "--out", "b.h5", "--depth-mm", 5, status=2)
