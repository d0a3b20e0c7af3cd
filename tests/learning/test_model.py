import json

import numpy as np
import pytest
import xarray as xr
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy.io import loadmat

import napari_qpat as qpat
from napari_qpat.learning.card import SHIPPED, model_path

ALL = ("top", "bottom", "left", "right")


def ideal_disc(pixels=128, circle=0.15):
    """Pressure, µa and labels of a layout that no training phantom has."""
    y, x = (np.indices((pixels, pixels)) + 0.5) * 25.6 / pixels - 12.8
    labels = 1 * (np.hypot(x, y) < 12)
    labels[np.hypot(x - 5, y + 3) < 2.5], labels[(abs(x + 4) < 1.5) & (abs(y - 2) < 4)] = 2, 3
    mua = qpat.as_image(np.array([0, 0.015, circle, 0.05])[labels], 25.6 / pixels)
    return mua * qpat.fluence(mua, 1.0 * (labels > 0), ALL).values, mua, labels


@pytest.fixture(scope="module")
def disc():
    return ideal_disc()


@pytest.mark.parametrize("pixels", [101, 256])
def test_disc_recovers_absorption_at_any_pixel_size(pixels):
    pressure, mua, labels = ideal_disc(pixels)
    result = qpat.load_model("disc").predict(pressure)
    assert np.array_equal(result["mask"], labels > 0)
    assert qpat.tissue_table(result, labels, mua)["mre"].mean() < 0.06
    assert np.array_equal(np.isfinite(result.uncertainty), labels > 0)
    assert result.estimate.units == "1/mm"


@pytest.mark.parametrize("scale", [1e-20, 1e9])
def test_the_overall_scale_does_not_matter(scale, disc):
    model = qpat.load_model("disc")
    xr.testing.assert_allclose(
        *(model.predict(s * disc[0], samples=1) for s in (1, scale)), rtol=1e-3
    )


def test_a_mirrored_image_gives_the_mirrored_result(demo):
    image = demo.image.copy(data=demo.image.values[:, ::-1])
    mirrored = qpat.load_model("ring").predict(image).estimate.values[:, ::-1]
    assert np.nanmedian(abs(mirrored / demo.result.estimate.values - 1)) < 0.01


def test_a_stack_shares_its_scale(disc):
    stack = xr.concat([disc[0], ideal_disc(circle=0.3)[0]], "frame")
    means = qpat.tissue_table(qpat.load_model("disc").predict(stack), disc[2])["mean"].values
    assert means[3:] / means[:3] == pytest.approx([1, 2, 1], rel=0.06)


def test_missing_pixels_are_not_reliable_and_do_not_spread(disc):
    pressure = disc[0].copy()
    pressure[40, 30] = np.nan
    result = qpat.load_model("disc").predict(pressure, disc[2])
    assert not result.reliable[40, 30]
    assert np.isfinite(result.estimate.values[disc[2] > 0]).all()
    assert qpat.tissue_table(result, disc[2], disc[1])["mre"].mean() < 0.08


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p.assign_attrs(quantity="envelope"), "holds envelope"),
        (lambda p: p.assign_attrs(origin="measured"), "use the model ring"),
        (lambda p: p.assign_attrs(probe_shape="line"), "linear probe"),
        (lambda p: qpat.as_image(p, 2.0), "check the pixel size"),
        (lambda p: p.values, "no pixel size"),
        (lambda p: 0 * p, "blank"),
    ],
)
def test_an_image_that_contradicts_the_card_is_refused(change, cause, disc):
    with pytest.raises(qpat.InputError, match=cause):
        qpat.load_model("disc").predict(change(disc[0]), disc[2])


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"format_version": 99}, "upgrade"),
        ({"widths": [8, 16]}, "do not match"),
        (None, "whole model"),
    ],
)
def test_bad_model_files_are_refused(card, cause, tmp_path):
    with safe_open(model_path("disc"), "numpy") as file:
        header = card and {"card": json.dumps(json.loads(file.metadata()["card"]) | card)}
    save_file(load_file(model_path("disc")), tmp_path / "bad.safetensors", header)
    with pytest.raises(qpat.InputError, match=cause):
        qpat.load_model(tmp_path / "bad.safetensors")


def test_shipped_models_fit_their_budget():
    assert 0 < sum(file.stat().st_size for file in SHIPPED.iterdir()) < 25e6


def test_ring_on_the_measured_phantom(shared_data):
    file = loadmat(shared_data / "eapnet" / "phantom.mat")
    result = qpat.load_model("ring").predict(qpat.as_image(file["p0_data"][0], 0.075))
    labels = file["tissue_data"][0]
    assert np.mean(result["mask"].values == (labels > 0)) > 0.9
    assert qpat.tissue_table(result, labels, file["ua_data"][0])["mre"].mean() < 0.5
