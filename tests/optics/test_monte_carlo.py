"""The Monte Carlo that judges the solver is itself judged here, by values from outside."""

import numpy as np
import pytest
from monte_carlo import EDGES, follow_photons


def test_a_pure_absorber_follows_beer_lambert():
    photons = follow_photons(np.full((3, 8), 0.5), 0, 0.5, ["right"], count=300)
    faces = np.exp(-0.5 * np.linspace(4, 0, 9))
    assert np.allclose(photons.fluence, np.diff(faces) / (0.5 * 0.5))
    assert photons.escaped["left"] == pytest.approx(np.exp(-2))


def test_all_light_is_absorbed_or_escapes(rng):
    mua = rng.uniform(0.05, 1, (12, 12))
    photons = follow_photons(mua, rng.uniform(0, 2, mua.shape), 0.5, EDGES, count=2000)
    absorbed = (mua * photons.fluence).sum() * 0.5**2 / (4 * 6)  # four edges of 6 mm
    assert absorbed + sum(photons.escaped.values()) == pytest.approx(1, abs=1e-3)


def test_a_slab_reflects_and_transmits_as_van_de_hulst_found():
    """The check in MCML's paper (Wang, Jacques and Zheng, 1995): albedo 0.9, 2 mean free paths."""
    photons = follow_photons(
        np.full((1, 4000), 1.0), 9 * (1 - 0.75), 0.2, ["top"], 0.75, beam_width_mm=1e6
    )
    assert photons.escaped["top"] == pytest.approx(0.09739, abs=0.002)
    assert photons.escaped["bottom"] == pytest.approx(0.66096, abs=0.003)


def test_light_in_the_plane_is_that_of_mcx(shared_data):
    case = np.load(shared_data / "reference" / "mcx_disc.npz")
    ours = follow_photons(case["mua"], case["musp"], 0.2, EDGES, count=30_000).fluence
    for mua in np.unique(case["mua"]):
        tissue = case["mua"] == mua
        assert ours[tissue].mean() == pytest.approx(case["fluence"][tissue].mean(), rel=0.05)
