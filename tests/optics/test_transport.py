import numpy as np
import pytest

import napari_qpat as qpat

ALL = ("top", "bottom", "left", "right")


def test_a_pure_absorber_follows_beer_lambert():
    fluence = qpat.fluence(qpat.as_image(np.full((40, 6), 0.5), 0.1), 0, ["bottom"])
    depth = 4 - fluence.y.values[:, None]
    assert np.allclose(fluence, np.exp(-0.5 * depth), rtol=1e-3)


def test_an_empty_grid_holds_each_source_once():
    assert np.allclose(qpat.fluence(qpat.as_image(np.zeros((5, 9)), 0.1), 0, ALL), 4)


def photon_fluence(mua, mus, g, size, rng, beam_width=None, count=150_000):
    """The fluence in each mm of depth of a square lit from the top, by following photons."""
    position = np.stack([rng.uniform(0, size, count), np.zeros(count), np.zeros(count)])
    if beam_width:
        position[2] = rng.uniform(-beam_width / 2, beam_width / 2, count)
    direction, weight = np.tile([[0.0], [1.0], [0.0]], count), np.ones(count)
    deposited = np.zeros(size)
    while weight.size:
        position += direction * rng.exponential(1 / (mua + mus), weight.size)
        inside = ((position[:2] > 0) & (position[:2] < size)).all(0)
        position, direction, weight = position[:, inside], direction[:, inside], weight[inside]
        middle = abs(position[2]) < 0.25
        deposited += np.bincount(position[1, middle].astype(int), weight[middle], size) / (
            mua + mus
        )
        weight = weight * mus / (mua + mus)
        cosine = (1 + g * g - ((1 - g * g) / (1 - g + 2 * g * rng.random(weight.size))) ** 2) / (
            2 * g
        )
        aside = rng.standard_normal(direction.shape) * [[1], [1], [bool(beam_width)]]
        aside -= direction * (aside * direction).sum(0)
        aside /= np.linalg.norm(aside, axis=0)
        direction = cosine * direction + np.sqrt(np.maximum(1 - cosine**2, 0)) * aside
        direction /= np.linalg.norm(direction, axis=0)
    return deposited / count * (2 * beam_width if beam_width else 1)


@pytest.mark.parametrize(("beam_width", "tolerance"), [(None, 0.015), (4.0, 0.04)])
def test_scattering_matches_photons(beam_width, tolerance, rng):
    expected = photon_fluence(0.05, 4.0, 0.75, 6, rng, beam_width)
    mua = qpat.as_image(np.full((60, 60), 0.05), 0.1)
    ours = qpat.fluence(mua, 1.0, ["top"], g=0.75, beam_width_mm=beam_width).values
    assert ours.reshape(6, -1).mean(1)[:4] == pytest.approx(expected[:4], rel=tolerance)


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
