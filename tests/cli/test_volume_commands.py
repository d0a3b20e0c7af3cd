"""From a few drawings on a stepped scan's slices to mm³, on the command line."""

import numpy as np
import pandas as pd
import pytest

import napari_qpat as qpat

Z_MM = np.arange(11) * 0.5 + 20


@pytest.fixture
def slices(tmp_path):
    """Pressure that rises with z, and a square of 4 mm² that is drawn on slices 2 and 8."""
    frames = qpat.as_image(Z_MM[:, None, None] * np.ones((40, 40)), 0.1, "pressure")
    frames = frames.assign_coords(position=("frame", Z_MM, {"units": "mm"}))
    qpat.write_images(frames, tmp_path / "frames.nc")
    drawn = np.zeros(frames.shape, np.uint8)
    drawn[[2, 8], 10:30, 10:30] = 1
    np.savez(tmp_path / "drawn.npz", labels=drawn)


def test_drawings_are_filled_and_measured_whole(run, slices):
    assert "positions" in run("fill", "drawn.npz", "--out", "filled.nc", status=2)
    said = run("fill", "drawn.npz", "--image", "frames.nc", "--out", "filled.nii.gz")
    assert "Filled  5 plane(s)" in said
    run("volume", "frames.nc", "--out", "volume.ome.tif")
    for image in (
        ["frames.nc", "--whole"],
        ["frames.nc", "--whole", "--breathing"],
        ["volume.ome.tif"],
    ):
        run("measure", *image, "--labels", "filled.nii.gz", "--out", "table.csv")
        (row,) = pd.read_csv("table.csv").to_dict("records")
        assert (row["volume_mm3"], row["mean"]) == pytest.approx((14, 22.5))
    run("slices", "volume.ome.tif", "--out", "again.nc")
    np.testing.assert_array_equal(qpat.read_images("again.nc").position, Z_MM)
    assert "is an input" in run("slices", "again.nc", "--out", "again.nc", status=2)
