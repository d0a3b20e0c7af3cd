import numpy as np
import pytest
from monte_carlo import follow_photons

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance

ALL = ("top", "bottom", "left", "right")


def test_a_pure_absorber_follows_beer_lambert():
    fluence = qpat.fluence(qpat.as_image(np.full((40, 6), 0.5), 0.1), 0, ["bottom"])
    depth = 4 - fluence.y.values[:, None]
    assert np.allclose(fluence, np.exp(-0.5 * depth), rtol=1e-3)


def test_an_empty_grid_holds_each_source_once():
    assert np.allclose(qpat.fluence(qpat.as_image(np.zeros((5, 9)), 0.1), 0, ALL), 4)


def layered_sample():
    """6 × 8 mm with no symmetry: clear water above, a dark inclusion and a more turbid one."""
    mua, musp = np.full((30, 40), 0.03), np.full((30, 40), 1.0)
    mua[:5], musp[:5] = 0, 0
    mua[10:20, 5:15], musp[15:25, 25:35] = 0.3, 2
    return mua, musp


def per_square_mm(fluence):
    return np.reshape(fluence, (6, 5, 8, 5)).mean((1, 3))


@pytest.mark.parametrize(
    ("g", "beam_width", "mean_error", "worst_error"),
    [(0.9, None, 0.01, 0.03), (0.5, None, 0.015, 0.06), (0.8, 3.0, 0.025, 0.07)],
)
def test_fluence_is_that_of_photons(g, beam_width, mean_error, worst_error):
    """The limits allow for the photons' noise, which is about 2% in the darkest square."""
    mua, musp = layered_sample()
    expected = follow_photons(mua, musp, 0.2, ["top", "left"], g, beam_width).fluence
    ours = qpat.fluence(qpat.as_image(mua, 0.2), musp, ["top", "left"], g, beam_width).values
    errors = abs(per_square_mm(ours) / per_square_mm(expected) - 1)[1:]  # below the water
    assert errors.mean() < mean_error
    assert errors.max() < worst_error


def test_fluence_records_its_settings():
    mua = qpat.as_image(np.full((8, 8), 0.1), 0.2)
    step = read_provenance(qpat.fluence(mua, 0.5, {"top": [1, 2]}, g=0.8)).steps[-1]
    assert step.name == "fluence"
    assert [step.settings[name] for name in ("musp", "light", "g")] == [0.5, {"top": [1, 2]}, 0.8]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"musp_at_nm": 700}, "give scatter_power too"),
        ({"scatter_power": 1}, "wavelength, which this image does not state"),
        ({"scatter_power": 1, "musp_at_nm": -700}, "musp_at_nm is -700"),
    ],
)
def test_a_setting_that_cannot_be_used_is_refused(settings, cause):
    with pytest.raises(qpat.InputError, match=cause):
        qpat.fluence(qpat.as_image(np.full((8, 8), 0.1), 0.2), 1.0, ALL, **settings)


def test_each_edge_is_the_top_edge_turned(rng):
    mua = rng.uniform(0.01, 0.3, (20, 30))
    top = qpat.fluence(qpat.as_image(mua, 0.2), 1.0, ["top"]).values
    for turns, edge in enumerate(("left", "bottom", "right"), 1):
        turned = qpat.fluence(qpat.as_image(np.rot90(mua, turns), 0.2), 1.0, [edge])
        assert np.allclose(turned, np.rot90(top, turns), rtol=2e-3)


def test_deep_light_keeps_its_relative_accuracy():
    """Far from every edge the fluence falls by one factor per mm, however dark it gets."""
    fluence = qpat.fluence(qpat.as_image(np.full((120, 160), 0.1), 0.2), 1.0, ["top"]).values[:, 80]
    slopes = np.diff(np.log(fluence[30:100:10]))
    assert fluence[90] < 1e-3 * fluence[0]
    assert slopes == pytest.approx(slopes[0], rel=0.03)


@pytest.mark.parametrize(("name", "light"), [("disc", ALL), ("slab", ["top"])])
def test_against_mcx(name, light, shared_data):
    case = np.load(shared_data / "reference" / f"mcx_{name}.npz")
    mua, musp = (qpat.as_image(case[key], float(case["spacing_mm"])) for key in ("mua", "musp"))
    judged = (case["mua"] > 0) & (case["fluence"] > 0.01 * case["fluence"].max())
    assert np.mean(abs(qpat.fluence(mua, musp, light).values / case["fluence"] - 1)[judged]) < 0.01


@pytest.mark.parametrize(
    ("mua", "light", "cause"),
    [
        (-0.1, ALL, "negative"),
        (np.nan, ALL, "missing"),
        (0.1, ["up"], "name one"),
        (1e5, ALL, "1/mm"),
    ],
)
def test_bad_input_is_refused(mua, light, cause):
    with pytest.raises(qpat.InputError, match=cause):
        qpat.fluence(qpat.as_image(np.full((20, 20), mua), 0.1), 1.0, light)


def test_a_mask_of_a_pressure_image_gives_scattering_and_the_image_itself_does_not():
    mua = qpat.as_image(np.full((16, 16), 0.02), 0.3)
    pressure = qpat.as_image(np.triu(np.arange(256.0).reshape(16, 16)) / 256, 0.3, "pressure")
    musp = (1.2 * (pressure > 0)).assign_attrs(pressure.attrs)
    assert np.array_equal(qpat.fluence(mua, musp, ["top"]), qpat.fluence(mua, musp.values, ["top"]))
    with pytest.raises(qpat.InputError, match=r"musp is in a\.u\."):
        qpat.fluence(mua, pressure, ["top"])
