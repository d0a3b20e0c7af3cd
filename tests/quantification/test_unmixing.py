import numpy as np
import pytest
import xarray as xr
from scipy.optimize import nnls

import napari_qpat as qpat
from napari_qpat.io.tables.absorption import read_spectra, read_tissues
from napari_qpat.optics.spectra import built_in_spectra
from napari_qpat.quantification.spectral_fit import non_negative_fit
from napari_qpat.quantification.unmixing import unmix, unmix_regions
from napari_qpat.simulation.body import ORGANS, mouse_phantom

# Prahl's molar extinction of HbO2 and Hb, in 1/(cm M).
PRAHL = {850: (1058, 691.32), 700: (290, 1794.28), 760: (586, 1548.52), 800: (816, 761.72)}


def blood(so2, grams=15.0, quantity="absorption"):
    per_gram = np.log(10) / 64500 / 10
    planes = [grams * per_gram * (so2 * oxy + (1 - so2) * hb) for oxy, hb in PRAHL.values()]
    image = qpat.as_image(np.array(planes), 0.1, quantity).rename(frame="wavelength")
    return image.assign_coords(wavelength=list(PRAHL))


def test_blood_of_known_saturation_at_wavelengths_in_no_order(rng):
    so2 = rng.random((6, 9))
    maps = unmix(xr.concat([blood(so2), blood(1 - so2)], "frame"))
    assert maps.so2.values == pytest.approx(np.array([so2, 1 - so2]), abs=1e-4)
    assert maps.thb.values == pytest.approx(15, rel=1e-4)
    assert maps.thb.units == "g/L"
    assert unmix(blood(so2, quantity="pressure")).thb.units == "a.u."


@pytest.mark.parametrize("axis", ["frame", "wavelength"])
def test_wavelengths_name_the_planes_of_a_stack_that_has_none(axis):
    stack = blood(np.full((4, 6), 0.7)).drop_vars("wavelength").rename(wavelength=axis)
    stated = {"wavelengths_nm": list(PRAHL)}
    assert unmix(stack, **stated).so2.values == pytest.approx(0.7, abs=1e-4)
    for shape in ((4, 6), stack.shape):
        table = unmix_regions(stack, np.ones(shape, int), **stated)
        assert table["so2"].tolist() == pytest.approx([0.7], abs=1e-4)


def test_the_fit_is_scipys(rng):
    matrix, values = rng.random((7, 4)) * [1, 1e-3, 1e3, 1], rng.normal(0.3, 1, (7, 200))
    expected = np.transpose([nnls(matrix, one)[0] for one in values.T])
    assert non_negative_fit(matrix, values)[0] == pytest.approx(expected, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("wavelengths", ["", "700, 850"])
def test_the_error_bar_is_the_spread_and_noise_alone_gets_no_so2(wavelengths, rng):
    inside = np.arange(100) < 60
    image = blood(np.full((80, 100), 0.7), 15 * inside)
    maps = unmix(image + rng.normal(0, 0.002, image.shape), wavelengths_nm=wavelengths)
    for name in ("so2", "thb"):
        stated = np.median(maps[f"{name}_uncertainty"][:, inside])
        assert stated == pytest.approx(np.std(maps[name].values[:, inside]), rel=0.2)
    assert np.isfinite(maps.so2[:, ~inside]).mean() < 0.01


def test_a_models_uncertainty_is_propagated_and_its_unreliable_pixels_left_out(rng):
    image = blood(np.full((50, 50), 0.4))
    reliable = xr.ones_like(image, bool)
    reliable[2, 0] = False
    result = xr.Dataset({"estimate": image, "uncertainty": 0.03 * image, "reliable": reliable})
    spread = unmix(image * rng.normal(1, 0.03, image.shape)).so2.std()
    maps = unmix(result)
    assert maps.so2_uncertainty[1:].values == pytest.approx(float(spread), rel=0.06)
    assert maps.so2[0].isnull().all()


def test_a_region_is_unmixed_from_its_mean_spectrum():
    image = blood(np.array([[1.0, 0.0, 0.5], [1.0, 0.0, 0.5]]), np.array([90, 10, 0]))
    first, second = unmix_regions(image, [[4, 4, 9]] * 2).to_dict("records")
    assert (first["so2"], first["thb"]) == pytest.approx((0.9, 50), rel=1e-4)
    assert first["residual"] < 1e-4
    assert np.isnan(second["so2"])
    image[1] *= 2
    assert unmix_regions(image, None)["residual"][0] > 0.1


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda i: i.assign_attrs(quantity="modulated"), {}, "linearly"),
        (lambda i: i.assign_attrs(quantity="dmas"), {}, "linearly"),
        (lambda i: i.assign_attrs(quantity="structure"), {}, "linearly"),
        (lambda i: i.assign_coords(wavelength=[799, 800, 801, 802]), {}, "cannot separate"),
        (lambda i: i.assign_coords(wavelength=[700, 800, 900, 1150]), {}, "covers 450 to 1100"),
        (
            lambda i: i.assign_coords(wavelength=[532, 700, 800, 850]),
            {"absorbers": "hb, icg"},
            "icg covers 660",
        ),
        (lambda i: i[[0, 2, 3]], {"absorbers": "hbo2 hb methylene_blue"}, "peak at 664 nm"),
        (lambda i: i.drop_vars("wavelength"), {}, "no axis of wavelengths"),
        (lambda i: i[:2], {"absorbers": "hbo2, hb, melanin"}, "cannot separate"),
        (lambda i: i, {"absorbers": "hb, gold"}, "not a known absorber"),
        (lambda i: i, {"wavelengths_nm": "700 900"}, "no 900 nm"),
        (lambda i: i, {"wavelengths_nm": "700-900/200 nm"}, "no 900 nm"),
        (lambda i: i, {"wavelengths_nm": "0.7, 0.85"}, "no wavelength of light"),
    ],
)
def test_what_cannot_be_unmixed_is_refused(change, settings, message):
    with pytest.raises(qpat.InputError, match=message):
        unmix(change(blood(np.ones((3, 3)))), **settings)


@pytest.mark.parametrize(
    "absorbers",
    ["hbo2,hb,ICG,Methylene blue", ["hbo2", "hb", "indocyanine green", "methylene-blue"]],
)
def test_dyes_are_unmixed_by_name_in_micromoles(absorbers):
    # Molar extinction at the wavelengths of PRAHL, from PATATO's and Prahl's tables.
    extinction = 5 * np.array([29618, 34720, 75059, 182180]) + 20 * np.array([0, 6511, 154, 121])
    dyes = xr.DataArray(np.log(10) * 1e-7 * extinction, {"wavelength": list(PRAHL)})
    image = (blood(np.full((3, 3), 0.8)) + dyes).assign_attrs(blood(np.ones((3, 3))).attrs)
    # A fifth wavelength, near the peak of methylene blue, tells it from Hb.
    per_cm = 15 / 64500 * (0.8 * 294 + 0.2 * 2795.12) + 5e-6 * 18753 + 20e-6 * 71089
    red = xr.full_like(image[:1], np.log(10) * per_cm / 10).assign_coords(wavelength=[670])
    maps = unmix(xr.concat([image, red], "wavelength"), absorbers=absorbers).isel(x=0, y=0)
    assert (maps.so2, maps.icg, maps.methylene_blue) == pytest.approx((0.8, 5, 20), rel=2e-3)
    assert maps.icg.units == "µM"


def test_spectra_reach_1100_nm_without_a_step_and_agree_with_other_tables():
    def at(name, nm):
        return np.interp(
            nm, built_in_spectra()[name].wavelengths_nm, built_in_spectra()[name].values
        )

    assert all(one.wavelengths_nm[-1] == 1100 for one in built_in_spectra().values())
    for name in ("hbo2", "hb", "water"):
        assert abs(np.diff(np.log(at(name, np.arange(990, 1101, 2))))).max() < 0.09
    assert at("water", 1069) == pytest.approx(0.0148, rel=0.2)  # Segelstein, 1981
    assert 150 * at("hbo2", 1065) == pytest.approx(0.45, rel=0.25)  # Bosschaart et al., 2014
    assert at("hbo2", 1064) > 5 * at("hb", 1064)
    assert 0.3 < qpat.tissue_library(1064).loc["artery", "mua"] < 0.45
    assert np.isfinite(qpat.tissue_library(1100)[["mua", "musp"]]).all(axis=None)


def test_a_users_dye_is_unmixed_beside_blood(tmp_path):
    path = tmp_path / "dye.csv"
    path.write_text("My dye\nWavelength (nm);ICG (1/cm)\n850;2,0\n700;4,0\n760;12,0\n800;20,0\n")
    dye = xr.DataArray([0.2, 0.4, 1.2, 2.0], {"wavelength": list(PRAHL)})
    maps = unmix(blood(np.full((3, 3), 0.8)) + 0.05 * dye, spectra=path)
    assert (maps.so2[0, 0], maps.icg[0, 0]) == pytest.approx((0.8, 0.05), rel=1e-3)
    path.write_text("nm,Hb\n700,1794\n850,691\n")
    with pytest.raises(qpat.InputError, match="different units"):
        unmix(blood(np.ones((3, 3))), spectra=path)


def test_reference_values_need_their_unit(tmp_path):
    path = tmp_path / "tissues.csv"
    path.write_text("Label;Name;µa [cm^-1]\n1;liver;2,5\n3;Left kidney;\n", "utf-8")
    found = {n: (one.name, one.reference) for n, one in read_tissues(path).items()}
    assert found == {1: ("liver", 0.25), 3: ("Left kidney", None)}
    path.write_text("label,mua\n1,2.5\n")
    with pytest.raises(qpat.InputError, match="no unit"):
        read_tissues(path)


def test_a_row_of_dashes_under_the_header_keeps_its_unit(tmp_path):
    (tmp_path / "s.csv").write_text("wavelength,ICG (1/cm)\n-,-\n700,4\n800,20\n")
    assert read_spectra(tmp_path / "s.csv")["icg"].values == pytest.approx([0.4, 2])


def test_built_in_spectra_agree_with_simpas_and_patatos_tables_open(shared_data):
    names = {"hbo2": "Oxyhemoglobin", "hb": "Deoxyhemoglobin", "lipid": "Fat"}
    for name in ("hbo2", "hb", "melanin", "water", "lipid"):
        ours = built_in_spectra()[name]
        theirs = np.load(shared_data / "spectra" / "simpa" / f"{names.get(name, name.title())}.npz")
        per_cm = 10 * ours.values * (150 if ours.unit == "g/L" else 1)
        assert per_cm[ours.wavelengths_nm <= 1000] == pytest.approx(theirs["values"][::2], rel=0.01)
    for file, name, at_800 in (("prahl.txt", "hbo2", 816), ("ICG.csv", "icg", 182180.0156)):
        one = read_spectra(shared_data / "spectra" / "patato" / file)[name]
        assert np.interp(800, one.wavelengths_nm, one.values) == at_800


def test_correcting_for_fluence_brings_deep_so2_within_three_points():
    sample, edges = (
        mouse_phantom(qpat.Grid.square(22, 48), (760, 850)),
        ("top", "bottom", "left", "right"),
    )
    pressure = sample.mua * qpat.fluence(sample.mua, sample.musp, edges)
    pressure.attrs = {"quantity": "pressure"}
    true = [organ[3] for organ in ORGANS.values()]
    corrected = qpat.invert_absorption(pressure, sample.musp, edges)
    before, after = (abs(unmix_regions(i, sample.labels).so2 - true) for i in (pressure, corrected))
    assert before.max() > 0.06
    assert after.max() < 0.03


def envelope_of(image, rng, noise):
    """With noise that is stronger at some wavelengths, as it is after the laser's are divided."""
    stds = noise * np.array([2, 1, 1, 1.5])[:, None, None]
    analytic = image + stds * (rng.normal(size=(*image.shape, 2)) @ (1, 1j))
    return abs(analytic).assign_attrs(quantity="envelope", units="a.u.")


@pytest.mark.parametrize("wavelengths", ["", "700, 850"])
def test_an_envelopes_noise_gets_no_so2_and_does_not_bias_a_vessels(wavelengths, rng):
    labels = np.zeros((200, 200), int)
    labels[20:40, 20:30], labels[150:, 100:] = 1, 2
    image = envelope_of(blood(np.full(labels.shape, 0.95), 15 * (labels == 1)), rng, 0.004)
    maps = unmix(image, wavelengths_nm=wavelengths)
    assert np.isfinite(maps.so2.values[labels != 1]).mean() < 1e-4
    assert np.isfinite(maps.so2.values[labels == 1]).mean() > 0.9
    labels[10:50, 10:40] = 1  # painted loosely
    vessel, noise = unmix_regions(image, labels, wavelengths_nm=wavelengths).to_dict("records")
    assert vessel["so2"] == pytest.approx(0.95, abs=0.015)
    assert (np.isnan(noise["so2"]), "noise" in noise["note"], vessel["note"]) == (True, True, "")


def test_a_dyes_amount_in_an_envelope_is_in_proportion_to_it(rng):
    icg = built_in_spectra()["icg"]
    spectrum = np.interp(list(PRAHL), icg.wavelengths_nm, icg.values)[:, None, None]
    labels = np.zeros((200, 200), int)
    labels[20:30, 20:60], labels[120:130, 20:60] = 1, 2
    dye = spectrum * np.array([0, 1.0, 4.0])[labels]
    image = envelope_of(blood(0 * labels, 0) + dye, rng, 0.15 * spectrum.max())
    amounts = unmix_regions(image, labels, absorbers="icg")["icg"]
    assert amounts.tolist() == pytest.approx([1, 4], rel=0.06)


def test_a_handheld_probes_vessels_are_unmixed_from_the_envelope_and_not_the_pressure(forearm):
    scan, true = forearm.scan(), qpat.tissue_table(forearm.true_so2, forearm.vessels)["mean"]
    table = unmix_regions(qpat.das(scan, output="envelope", low_mhz=1), forearm.vessels)
    assert table["so2"].count() >= 4
    assert abs(table["so2"] - true).mean() < 0.1
    with pytest.warns(qpat.InputWarning, match="unmix the envelope"):
        table = unmix_regions(qpat.das(scan), forearm.vessels)
    assert table["so2"].isna().sum() >= 3
    assert table["note"].str.contains("oxygenation").all()
