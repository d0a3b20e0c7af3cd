import foreign
import numpy as np
import pytest
from foreign import RF, SOURCE
from truths import centroid

import napari_qpat as qpat


def test_a_bare_array_names_its_flags_and_the_answers_serve_the_next(run, tmp_path):
    np.save("first.npy", RF.T[80:])
    foreign.write_mat(tmp_path / "next.mat", {"data": RF[:, 80:]})
    assert "--probe and --sampling-rate-mhz" in run(
        "reconstruct", "first.npy", "--out", "a.nc", status=2
    )
    assert "Needs" in run("info", "first.npy")
    run("probe", "line", "--elements", 64, "--pitch-mm", 0.2, "--out", "line.json")
    rig = ("--probe", "line.json", "--sampling-rate-mhz", 40, "--start-us", 2)
    run("convert", "first.npy", *rig, "--save-answers", "rig.json", "--out", "first.hdf5")
    for scan in (["first.hdf5"], ["next.mat", "--answers", "rig.json"]):
        run("reconstruct", *scan, "--out", "a.nc")
        assert centroid(qpat.read_images("a.nc").pressure) == pytest.approx(SOURCE, abs=0.03)
    assert "is an input" in run("convert", "first.hdf5", "--out", "first.hdf5", status=2)
    lost = ("--save-answers", "line.json", "--out", "b.hdf5")
    assert "is an input" in run("convert", "first.npy", *rig, *lost, status=2)


def test_info_points_out_a_dead_channel(run, tmp_path):
    rf = RF.copy()
    rf[5] = 0
    assert "Dead: 5." in run("info", foreign.ipasc(tmp_path / "a.hdf5", rf))


def test_images_convert_with_a_pixel_size(run):
    np.save("a.npy", RF[:40, 260:290])
    run("convert", "a.npy", "--spacing-mm", 0.2, "--out", "a.ome.tif")
    image = qpat.read_images("a.ome.tif").a
    assert np.array_equal(image, RF[:40, 260:290])
    assert image.x[1] == pytest.approx(0.3)
