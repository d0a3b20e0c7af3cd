"""The recipe of an estimate that was made in Python gives its numbers again."""

import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.pipeline.medium import load_medium
from napari_qpat.pipeline.steps import STEPS
from napari_qpat.quantification.estimate import estimate
from napari_qpat.quantification.light_calibration import write_light
from napari_qpat.quantification.result import hide_unstable
from napari_qpat.settings.absorption import InvertSettings

ALL = ("top", "bottom", "left", "right")
Y, X = (np.indices((40, 40)) - 19.5) * 0.5
LABELS = 1 * (np.hypot(X, Y) < 9) + (np.hypot(X - 3, Y) < 2.5)
SLOPING = {"top": [1.0, 0.5], "left": [0.2, 0.4, 0.3]}
# Light other than the true one shows that it was recorded, and does not explain the image.
pytestmark = pytest.mark.filterwarnings("ignore:.*light is not as given:napari_qpat.InputWarning")


@pytest.fixture(scope="module")
def pressure():
    mua = qpat.as_image(np.array([0, 0.02, 0.1])[LABELS], 0.5)
    return mua * qpat.fluence(mua, 1.0 * (LABELS > 0), ALL).values


def replayed(result, image):
    recipe = qpat.recipe_of(result)
    given = load_medium(image, recipe.settings("medium"), {})
    again = estimate(image, recipe.estimator, given["masks"], given["labels"], None, given["musp"])
    if "threshold" in recipe.steps:
        again = STEPS["threshold"].run(again, **recipe.settings("threshold").model_dump())
    return again


def predict(image, **settings):
    return qpat.load_model("ring").predict(image, samples=2, **settings)


WAYS = {
    "a found mask": predict,
    "a pin": lambda p: predict(p, mask=LABELS, labels=LABELS, known_mua={2: 0.1}, musp=1.2),
    "a threshold": lambda p: hide_unstable(predict(p, mask=LABELS), 0.3),
    "no mask": lambda p: qpat.invert(p, 1.0, ALL),
    "a map of scattering": lambda p: qpat.invert(p, 0.9 * (LABELS > 0), ["top", "left"]),
    "profiles of light": lambda p: qpat.invert(p, 1.0, SLOPING, mask=LABELS, scale=1),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_recipe_gives_the_same_numbers(way, pressure):
    result = WAYS[way](pressure)
    xr.testing.assert_equal(replayed(result, pressure), result)


def test_a_mask_that_was_found_is_not_recorded(pressure):
    result = estimate(pressure, InvertSettings(musp=1, scale=1))
    assert list(qpat.recipe_of(result).steps) == ["images", "invert"]


def test_a_changed_calibration_is_noticed(pressure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_light(SLOPING, "light.json")
    result = estimate(pressure, InvertSettings(musp=1, scale=1, calibration="light.json"))
    assert qpat.recipe_of(result).estimator.calibration == str(tmp_path / "light.json")
    write_light({"top": [1.0, 1.0]}, "light.json")
    with pytest.raises(qpat.InputError, match="has changed or gone"):
        qpat.recipe_of(result)
