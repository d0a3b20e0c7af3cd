"""Whatever an image holds, a step gives finite numbers where it trusts them, or a clear error."""

from contextlib import suppress

import numpy as np
import pytest
import xarray as xr
from truths import ARC, around, blob_scan, centroid

import napari_qpat as qpat

ALL = ("top", "bottom", "left", "right")


def disc(rows=48, columns=48):
    y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    inside = np.hypot(x, y) <= 0.9
    return inside * (40 + 60 * (x**2 + y**2)) * np.where(np.hypot(x - 0.3, y) < 0.2, 2, 1)


def spoiled(value):
    values = disc()
    values[20:23, 20] = value
    return values


ODD = {
    "odd sides": disc(37, 53),
    "tiny": disc(3, 3),
    "two pixels": np.array([[1.0, 2.0]]),
    "one row": disc()[24:25],
    "constant": np.ones((48, 48)),
    "zero": np.zeros((48, 48)),
    "negative": -disc() - 1,
    "one bright pixel": np.pad([[1.0]], 24),
    "all missing": np.full((48, 48), np.nan),
    "some missing": spoiled(np.nan),
    "some infinite": spoiled(np.inf),
    "enormous values": 1e30 * disc(),
    "minute values": 1e-30 * disc(),
    "booleans": disc() > 0,
}
ESTIMATORS = {
    "ring": lambda image: qpat.load_model("ring").predict(image, samples=2),
    "disc": lambda image: qpat.load_model("disc").predict(image, np.ones(image.shape), 1),
    "skin": lambda image: qpat.load_model("skin").predict(image),
    "visibility": lambda image: qpat.load_model("visibility").predict(
        qpat.as_image(image, 0.02), samples=2
    ),
    "physics": lambda image: qpat.invert(image, 1.0, ALL),
}


def as_wide_as_a_mouse(values):
    return qpat.as_image(values, 16 / max(values.shape))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("case", ODD)
def test_an_odd_image_is_estimated_or_refused(case, estimator):
    image = as_wide_as_a_mouse(ODD[case])
    with suppress(qpat.InputError):
        result = ESTIMATORS[estimator](image)
        assert result.estimate.shape == image.shape
        for name in ("estimate", "uncertainty"):
            assert np.isfinite(result[name].values[result["mask"]]).all()
        assert not result.reliable.values[~np.isfinite(image.values)].any()
        if estimator != "visibility" and case in ("negative", "one bright pixel", "tiny"):
            assert result.reliable.mean() < 0.01


@pytest.mark.parametrize("estimator", ["ring", "disc", "visibility", "physics"])
@pytest.mark.parametrize("change", ["u1", "i2", ">u2", "f2", 1e30, 1e-30])
def test_the_type_and_size_of_the_numbers_do_not_matter(change, estimator):
    values = disc().round()
    changed = values.astype(change) if isinstance(change, str) else values * change
    plain, other = (ESTIMATORS[estimator](as_wide_as_a_mouse(v)) for v in (values, changed))
    xr.testing.assert_allclose(plain.estimate, other.estimate, rtol=5e-3, atol=1e-4)


@pytest.mark.parametrize("case", ODD)
def test_an_odd_image_is_measured_and_survives_a_file(case, tmp_path):
    image = as_wide_as_a_mouse(ODD[case])
    finite = image.values[np.isfinite(image.values)].astype(float)
    (row,) = qpat.tissue_table(image, None).to_dict("records")
    assert row["reliable_share"] == finite.size / image.size
    assert row["mean"] == pytest.approx(finite.mean() if finite.size else np.nan, nan_ok=True)
    qpat.write_images(image, path := tmp_path / "Zoë's µa – Größe 1.nc")
    assert np.array_equal(qpat.read_images(path)["image"], image, equal_nan=True)


@pytest.mark.parametrize("case", ODD)
def test_an_odd_image_is_unmixed_or_refused(case):
    blood = 0.7 * np.array([390, 816, 1058]) + 0.3 * np.array([1102, 762, 691])  # Prahl's
    values = np.multiply.outer(blood / 1000, ODD[case])[None]
    image = as_wide_as_a_mouse(values).assign_coords(wavelength=[730, 800, 850])
    with suppress(qpat.InputError):
        so2 = qpat.unmix(image, min_snr=0).so2.values[0]
        assert np.isnan(so2[~(np.isfinite(ODD[case]) & (ODD[case] > 0))]).all()
        assert so2[np.isfinite(so2)] == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize("case", ODD)
def test_an_odd_image_or_photograph_matches_nothing(case, rng):
    odd, noise = qpat.as_image(ODD[case], 0.1), qpat.as_image(rng.random((48, 48)), 0.1)
    for pair in ((odd, noise), (noise, odd)):
        with suppress(qpat.InputError):
            assert not qpat.register(*pair).matched


@pytest.mark.parametrize("method", [qpat.das, qpat.dmas, qpat.fista])
def test_one_element_sees_an_arc_at_the_right_distance(method):
    probe = qpat.Probe([0.0], [0.0])
    image = method(blob_scan(probe, [(0, 8)]), qpat.Grid((-0.1, 0.1), (6, 10), 0.05))
    assert np.isfinite(image).all()
    if method is not qpat.dmas:  # which multiplies pairs of elements
        assert centroid(image)[1] == pytest.approx(8, abs=0.05)


@pytest.mark.parametrize("method", [qpat.das, qpat.dmas, qpat.fista])
@pytest.mark.parametrize("level", [0, 7])
def test_constant_signals_give_a_blank_image(level, method):
    scan = qpat.Scan(np.full((len(ARC), 900), level, "i2"), ARC, 40)
    assert not method(scan, around(0, 0, 0.5)).any()


@pytest.mark.parametrize("method", [qpat.das, qpat.dmas, qpat.fista])
@pytest.mark.parametrize("gain", [1e-18, 1e18])
def test_the_signals_unit_does_not_matter(gain, method):
    scan, grid = blob_scan(ARC, [(1, 2)]), around(1, 2, 0.8)
    plain, scaled = method(scan, grid), method(qpat.Scan(gain * scan.rf, ARC, 40), grid)
    assert np.allclose(scaled / gain, plain, atol=0.02 * float(plain.max()))


def test_a_scan_of_reversed_polarity_is_not_trusted(demo):
    result = qpat.load_model("ring").predict(-demo.image, demo.result["mask"])
    assert not result.reliable.any()


def test_a_huge_image_is_refused_before_memory_is_taken():
    huge = qpat.as_image(np.broadcast_to(np.float32(1), (4000, 8192, 8192)), 0.003)
    with pytest.raises(qpat.InputError, match="GB of memory"):
        qpat.load_model("ring").predict(huge)


@pytest.mark.parametrize("profile", [[], [0, 0], [1, -1], [1, np.nan]])
def test_impossible_light_is_refused(profile):
    with pytest.raises(qpat.InputError, match="irradiances"):
        qpat.fluence(qpat.as_image(disc() / 1000, 0.3), 1, {"top": profile})


def test_light_converges_through_nearly_clear_water():
    inside = disc(96, 96) > 0
    mua = qpat.as_image(0.02 * inside, 0.2)
    clear, murky = (qpat.fluence(mua, np.where(inside, 1, water), ALL) for water in (0, 1e-4))
    assert np.allclose(murky.values[inside], clear.values[inside], rtol=0.005)
