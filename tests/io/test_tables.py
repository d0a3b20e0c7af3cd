"""Typed tables are read right, or refused with the cause."""

import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.io.answers import read_answers
from napari_qpat.io.tables.absorption import read_spectra, read_tissues


@pytest.fixture
def typed(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "typed.csv").write_bytes(text.encode(encoding))
        return tmp_path / "typed.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "label,name,mua (10^-3 /mm)\n1,agar,16\n",
        "label,name,µa [×10⁻³ mm⁻¹]\n1,agar,16\n",
        "label,name,known µa (1/mm)\n1,agar,0.016\n",
        "name,label,mu_a / cm-1\nagar,1,0.16\n",
        "Label ID;Tissue;Absorption coefficient per m\n1;agar;16\n",
        "label name mua\n- - cm^{-1}\n1 agar 0.16\n",
        "colour,name,label,MUA (1/M)\n#ff0000,agar,1,16\n",
    ],
)
def test_a_reference_is_found_in_any_unit_and_column(text, typed):
    (tissue,) = read_tissues(typed(text)).values()
    assert (tissue.name, tissue.reference) == ("agar", pytest.approx(0.016))


@pytest.mark.parametrize(
    "text",
    [
        "label,mua (1/cm),wavelength (µm)\n1,0.16,0.76\n",
        "label,mua (1/cm) at 760 nm\n1,0.16\n",
        "label,mua_760 (1/cm)\n1,0.16\n",
    ],
)
def test_a_reference_keeps_its_wavelength(text, typed):
    assert read_tissues(typed(text))[1].reference_nm == 760


def test_scattering_is_not_absorption(typed):
    with pytest.warns(qpat.InputWarning, match="mu_s"):
        assert read_tissues(typed("label,mu_s (1/cm)\n1,10\n"))[1].reference is None
    with pytest.warns(qpat.InputWarning, match="mu_s"):
        tissues = read_tissues(typed("label,mu_s (1/cm),mu_a (1/cm)\n1,10,2\n"))
    assert tissues[1].reference == 0.2
    with pytest.warns(qpat.InputWarning, match="µs′"):
        assert list(read_spectra(typed("nm,ink,µs′ (1/cm)\n700,1,9\n800,2,8\n"))) == ["ink"]


def test_an_absorber_without_numbers_is_named(typed):
    with pytest.warns(qpat.InputWarning, match="'ICG' is empty"):
        assert list(read_spectra(typed("nm,ICG,ink\n700,,1\n800,,2\n"))) == ["ink"]


def test_names_may_hold_numbers(typed):
    tissues = read_tissues(typed("label,name,mua (1/cm)\n1,tube 1 2mm,0.16\n2,tube 2 3mm,2.3\n"))
    assert [tissue.name for tissue in tissues.values()] == ["tube 1 2mm", "tube 2 3mm"]


@pytest.mark.parametrize(
    "text",
    [
        "wavelength,Hb (cm-1/M)\n700,1794\n850,691\n",
        "WAVELENGTH (NM),HB (CM-1/M)\n700,1794\n850,691\n",
        "lambda\tHb\nnm\tcm-1/M\n700\t1794\n850\t691\n",
        "λ (µm),Hb [1/(mM cm)]\n0.7,1.794\n0.85,0.691\n",
        'nm,Hb L/(mol·cm)\n700,"1,794.0"\n850,691\n',
        "nm;Hb (M^-1 cm^-1)\n700;1.794,0\n850;691\n",
        "nm;Hb (cm-1 mM-1)\n700;1,794\n850;0,691\n",
    ],
)
def test_a_molar_extinction_coefficient_is_decadic(text, typed):
    spectrum = read_spectra(typed(text))["hb"]
    assert (spectrum.wavelengths_nm.tolist(), spectrum.unit) == ([700, 850], "M")
    assert spectrum.values == pytest.approx(2.302585 * np.array([179.4, 69.1]))


@pytest.mark.parametrize(
    "text",
    [
        "channel,x_mm,y_mm\n2,-1,0\n1,-3,0\n4,3,0\n3,1,0\n",
        "x_mm,y_mm,Element no.\n-1,0,E1\n-3,0,E0\n3,0,E3\n1,0,E2\n",
        "# y_m x_m\n0 -0.003\n0 -0.001\n0 0.001\n0 0.003\n",
        ",Position X (1e-3 m),Position Y (1e-3 m)\n0,-3,0\n1,-1,0\n2,1,0\n3,3,0\n",
    ],
)
def test_elements_are_in_the_order_of_their_channels(text, typed):
    assert qpat.read_probe(typed(text)).x_mm.tolist() == [-3, -1, 1, 3]


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_spectra, 'nm,hb\n700,"1,794"\n800,762\n', "line 2: the comma of 1,794"),
        (read_spectra, "nm;hb\n700;1.794\n800;762\n", "line 2: the point of 1.794"),
        (read_spectra, "nm,hb\n700,1,794\n800,762\n", "line 2, has 3 entries"),
        (read_spectra, "nm,hb (cm2/g)\n700,1\n800,2\n", "cm2/g"),
        (read_spectra, "nm,hb (1/mM)\n700,1\n800,2\n", "1/mM"),
        (read_spectra, "wavelength (THz),hb\n400,1\n380,2\n", "THz"),
        (read_spectra, "wavelength,hb\n0.7,1\n0.8,2\n", "0.7 nm"),
        (read_tissues, "label,mua x 1000 (1/mm)\n1,16\n", "no inverse length"),
        (read_tissues, "label,mua (cm-1/M)\n1,16\n", "no inverse length"),
        (read_tissues, "label,mua (1/cm)\n1,2,3\n", "line 2, has 3 entries"),
        (read_tissues, "label,mua_700 (1/cm),mua_800 (1/cm)\n1,2,3\n", "several columns"),
        (qpat.read_probe, "channel,x_mm,y_mm\n1,0,0\n1,1,0\n", "line 3"),
        (qpat.read_probe, ",x_mm,y_mm\n1,0,0\n0,1,0\n", "head it channel"),
        (lambda path: qpat.read_probe(path, "mm"), "x (px),y (px)\n0,0\n1,0\n", "px"),
        (lambda path: qpat.read_probe(path, "mm"), "2,5,0\n1,7,0\n3,9,0\n", "channel numbers"),
        (read_answers, '{"qpat_answers": 1, "start_us": 1, "start_us": 2}', "start_us is given 2"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause, typed):
    with pytest.raises(qpat.InputError, match=cause):
        read(typed(text))


def test_text_that_is_not_utf8_is_refused_with_its_line(typed):
    for read, text in (
        (read_tissues, "label,name\r\n1,Rückenmark\r\n"),
        (read_answers, '{"qpat_answers": 1,\n"variable": "Süd"}'),
    ):
        with pytest.raises(qpat.InputError, match="line 2, is not UTF-8"):
            read(typed(text, "cp1252"))
