from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import napari_qpat as qpat
from napari_qpat.reporting.pictures.reading import read_shown


@pytest.fixture
def pressure(tmp_path):
    rf = np.random.default_rng(0).normal(size=(3, 2, 32, 500))
    scan = qpat.Scan(
        rf,
        qpat.Probe.arc(32, 10),
        40,
        wavelengths_nm=[700, 850],
        times_s=[0, 1, 4],
        polarity=1,
        notes=("Look at this.",),
    )
    image = qpat.das(scan, qpat.Grid((-2, 2), (-2, 2), 0.25), high_mhz=6)
    qpat.write_images(image, tmp_path / "mouse.nc")
    qpat.write_images(qpat.unmix(image), tmp_path / "maps.nc")
    return image


def test_a_figure_a_movie_and_the_methods(run, pressure):
    titles = ("--title", "raw", "--title", "$oxygen$")
    run("figure", "mouse.nc", "maps.nc:so2", *titles, "--frames", "0,2", "--out", "a.svg")
    page = Path("a.svg").read_text("utf-8")
    assert all(f">{text}<" in page for text in ("$oxygen$", "4.0 s, 700 nm", "sO₂", "no value"))
    run("movie", "mouse.nc", "--through", "wavelength", "--width-px", 300, "--out", "a.gif")
    assert (Image.open("a.gif").n_frames, Image.open("a.gif").width) == (2, 300)
    paragraph, note = run("methods", "maps.nc").splitlines()
    assert paragraph == qpat.describe_methods(qpat.unmix(pressure))
    assert note == "Note: Look at this."
    assert "once for each" in run("figure", "mouse.nc", *titles, "--out", "b.pdf", status=2)
    assert "end it in .mp4, .gif" in run("movie", "mouse.nc", "--out", "b.avi", status=2)


def test_a_results_other_maps_are_withheld_with_its_estimate(demo, tmp_path):
    reliable = demo.result.reliable & (demo.result.x > 0)
    qpat.write_images(demo.result.assign(reliable=reliable), tmp_path / "mua.nc")
    shown = read_shown(f"{tmp_path}/mua.nc:uncertainty", "", None, None, None, None)
    xr.testing.assert_equal(shown.subject.image.notnull().variable, reliable.variable)
