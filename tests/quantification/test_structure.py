import numpy as np
import pytest
import xarray as xr
from truths import acquired, ncc

import napari_qpat as qpat
from napari_qpat.data.acquisition import summarise_probe
from napari_qpat.pipeline.model_input import image_for
from napari_qpat.quantification import structure
from napari_qpat.simulation.leaf import leaf_sample


@pytest.fixture(scope="module")
def leaf():
    return leaf_sample(1)


@pytest.fixture(scope="module")
def image(leaf):
    return qpat.das(leaf.scan, leaf.grid, "modulated")


def test_veins_are_restored_with_a_std_the_size_of_the_error(leaf, image):
    result = qpat.load_model("visibility").predict(image)
    assert (
        ncc(result.estimate, leaf.truth)
        > 0.85
        > 0.5
        > ncc(qpat.das(leaf.scan, leaf.grid, "envelope"), leaf.truth)
    )
    assert (
        0.5 < np.linalg.norm(result.estimate - leaf.truth) / np.linalg.norm(result.uncertainty) < 2
    )
    assert (result.estimate.quantity, result.estimate.trained_on) == (
        "structure",
        "simulations only",
    )
    xr.testing.assert_allclose(
        qpat.load_model("visibility").predict(1e-9 * image), result, atol=1e-4
    )


def test_tiles_leave_no_seam_at_an_odd_size(image, monkeypatch):
    odd = qpat.as_image(np.tile(image.values, 3)[:101, :703], 0.02)
    monkeypatch.setattr(structure, "_TILE", 1024)
    whole = qpat.load_model("visibility").predict(odd, samples=3)
    monkeypatch.setattr(structure, "_TILE", 256)
    xr.testing.assert_allclose(
        qpat.load_model("visibility").predict(odd, samples=3), whole, atol=1e-3
    )


def test_finer_pixels_work_and_a_scan_gives_what_the_model_needs(leaf):
    fine = qpat.das(leaf.scan, qpat.Grid(leaf.grid.x_mm, leaf.grid.y_mm, 0.01), "modulated")
    for source in (fine, image_for(leaf.scan, "visibility")):
        estimate = qpat.load_model("visibility").predict(source, samples=1).estimate
        assert ncc(estimate.interp_like(leaf.truth), leaf.truth) > 0.8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image.assign_attrs(quantity="envelope"), "--images envelope"),
        (
            lambda image: image.assign_attrs(
                acquired(summary=summarise_probe(qpat.read_probe("L11-5v")))
            ),
            "--probe PROBE",
        ),
        (lambda image: image.assign_coords(y=image.y + 20), "--depth-mm 25.4-30.6"),
        (lambda image: qpat.as_image(image.values, 0.1), "pixels of 0.02 mm"),
    ],
)
def test_what_the_card_does_not_cover_is_refused_with_a_remedy(change, cause, image):
    with pytest.raises(qpat.InputError, match=cause):
        qpat.load_model("visibility").predict(change(image))
