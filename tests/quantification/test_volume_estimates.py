"""µa and sO₂ of volumes."""

import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance

OXYGENATED, DEOXYGENATED = np.array([290, 586, 1058]), np.array([1794.28, 1548.52, 691.32])
"""Prahl's extinction at 700, 760 and 850 nm."""


def spectra(so2):
    so2 = np.asarray(so2, float)
    return np.multiply.outer(OXYGENATED, so2) + np.multiply.outer(DEOXYGENATED, 1 - so2)


def spectral_volume(values, z_mm):
    coords = {"wavelength": [700, 760, 850], "z": z_mm}
    return qpat.as_image(
        xr.DataArray(values, coords, ("wavelength", "z", "y", "x")), 0.5, "pressure"
    )


def test_a_region_is_unmixed_whole_with_each_slice_counting_by_its_volume():
    volume = spectral_volume(spectra([0.2, 0.5, 0.9])[..., None, None] * np.ones((4, 4)), [0, 1, 4])
    maps = qpat.unmix(volume)
    assert maps.so2.dims == ("z", "y", "x")
    np.testing.assert_allclose(maps.so2[:, 0, 0], [0.2, 0.5, 0.9], atol=1e-3)
    labels = np.ones((3, 4, 4), int)
    labels[2, 2:] = 0
    (row,) = qpat.unmix_regions(volume, labels).to_dict("records")
    assert row["so2"] == pytest.approx((0.2 * 16 + 0.5 * 32 + 0.9 * 24) / 72, abs=1e-3)


def test_streaks_in_an_empty_slice_of_a_volume_get_no_so2():
    pattern = np.random.default_rng(0).normal(0, 0.05, (2, 30, 30))
    pattern[0, 10:15, 10:15], pattern[1] = 1, abs(pattern[1]) / 2
    maps = qpat.unmix(spectral_volume(spectra(0.7)[:, None, None, None] * pattern, [0, 1]))
    assert maps.so2[0, 12, 12] == pytest.approx(0.7, abs=1e-3)
    assert maps.so2[1].notnull().mean() < 0.01


@pytest.fixture(scope="module")
def discs():
    y, x = (np.indices((48, 48)) - 23.5) * 0.5
    sample, frames = np.hypot(x, y) < 11, []
    for shift in (4, -4, 0):
        mua = qpat.as_image(0.02 * sample + 0.18 * (np.hypot(x - shift, y) < 3), 0.5)
        frames.append(
            mua * qpat.fluence(mua, 1.0 * sample, ["top", "bottom", "left", "right"]).values
        )
    return qpat.as_image(np.array(frames), 0.5, "pressure").assign_coords(
        position=("frame", [3.0, 1.0, 1.5])
    )


def test_a_network_takes_a_stack_of_slices_as_it_takes_their_frames(discs):
    model, volume = qpat.load_model("disc"), qpat.stack_slices(discs)
    result = model.predict(volume, (volume > 0).values, samples=1)
    assert result.estimate.dims == ("z", "y", "x")
    assert result.estimate[2, 24, 32] == pytest.approx(0.2, rel=0.25)
    assert result.estimate[0, 24, 32] == pytest.approx(0.02, rel=0.4)
    of_frames = model.predict(discs, discs > 0, samples=1)
    np.testing.assert_array_equal(result.estimate, of_frames.estimate[[1, 2, 0]])
    assert "edit" not in [step.name for step in read_provenance(result.estimate).steps]


def test_the_inversion_takes_a_stack_of_slices(discs):
    volume = qpat.stack_slices(discs[1:])
    result = qpat.invert(volume, musp=1.0 * (volume > 0), mask=volume > 0, scale=1)
    np.testing.assert_allclose(result.estimate[:, 24, 15], [0.2, 0.02], rtol=0.05)


@pytest.mark.parametrize("side", [8, 70])
def test_one_slice_of_a_3d_array_is_refused_however_large_that_is(side):
    rf = np.random.default_rng(0).normal(size=(side**2, 100))
    scan = qpat.Scan(rf, qpat.Probe.matrix(side, side, 0.2), 20)
    one = qpat.das(scan, qpat.Grid((-1, 1), (-1, 1), 0.2, z_mm=(3, 3.2))).isel(z=0)
    with pytest.raises(qpat.InputError, match="from a 3-D array"):
        qpat.invert(one, musp=1.0)


def test_other_volumes_are_refused_by_name(discs):
    solid = discs.drop_vars("position").rename(frame="z").assign_coords(z=[0, 1, 2])
    with pytest.raises(qpat.InputError, match=r"is a volume.*model disc"):
        qpat.load_model("disc").predict(solid)
    with pytest.raises(qpat.InputError, match=r"is a volume.*inversion"):
        qpat.invert(solid, musp=1.0)
