"""However a table states the unit of a spectrum, that unit is used."""

import math

import pytest

import napari_qpat as qpat
from napari_qpat.io.probes import read_outline
from napari_qpat.io.tables.absorption import read_spectra, read_tissues


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "dye.csv").write_text(text, "utf-8")
        return tmp_path / "dye.csv"

    return write


@pytest.mark.parametrize(
    ("head", "per_mm"),
    [
        *(
            (f"wavelength,ICG{unit}", 0.4)
            for unit in (" (cm–1)", " (cm¯¹)", " (inverse cm)", "_1_cm", "_percm")
        ),
        ("# units: nm, 1/cm\nwavelength,ICG", 0.4),
        ("Absorption in 1/cm\nwavelength,ICG", 0.4),
        ("# measured in water, 1 cm cuvette\nwavelength,ICG (in plasma)", 4),
        ("# units: 1/cm\nwavelength,ICG (1/mm)", 4),
        ("wavelength,Absorbance (cm-1)", 0.4 * math.log(10)),
        ("wavelength,ICG (OD/cm)", 0.4 * math.log(10)),
        ("wavelength,ICG (cm–1/M)", 0.4 * math.log(10)),
    ],
)
def test_units_of_a_spectrum(table, head, per_mm):
    (spectrum,) = read_spectra(table(f"{head}\n700,4\n800,20\n")).values()
    assert spectrum.values[0] == pytest.approx(per_mm)


@pytest.mark.parametrize("heading", ["ICG_cm1", "ICG extinction (1/cm)", "Transmittance"])
def test_what_may_not_be_mua_is_refused(table, heading):
    with pytest.raises(qpat.InputError, match=heading.split()[0]):
        read_spectra(table(f"wavelength,{heading}\n700,4\n800,20\n"))


def test_counters_and_spreads_are_no_absorbers(table):
    path = table("index,wavelength,ICG,ICG stdev,ICG sem,n\n0,700,4,1,1,3\n1,800,20,2,1,3\n")
    with pytest.warns(qpat.InputWarning, match="'index', 'ICG stdev', 'ICG sem', 'n'"):
        assert list(read_spectra(path)) == ["icg"]


def test_water_with_no_absorption_is_named_and_not_scored(table):
    with pytest.warns(qpat.InputWarning, match="not scored"):
        tissues = read_tissues(table("label,name,mua (1/cm)\n1,water,0\n2,ink,1\n"))
    assert [(one.name, one.reference) for one in tissues.values()] == [
        ("water", None),
        ("ink", 0.1),
    ]


def test_an_outline_lies_in_the_plane_in_which_it_varies(table):
    corners = read_outline(table("x_mm,y_mm,z_mm\n0,0,1\n4,0,1\n2,0,5\n"))
    assert corners.tolist() == [[0, 1], [4, 1], [2, 5]]
    with pytest.raises(qpat.InputError, match="varies along x, y and z"):
        read_outline(table("x_mm,y_mm,z_mm\n0,0,1\n4,1,1\n2,3,5\n"))
