import numpy as np
import pytest
import tifffile
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data import units
from napari_qpat.data.units import UnitError, conversion_factor

FACTORS = {
    "mm": {"µm": 1e-3, "μm": 1e-3, "um": 1e-3, "microns": 1e-3, "metres": 1e3, "in": 25.4},
    "1/mm": {"cm-1": 0.1, "cm**-1": 0.1, "cm⁻¹": 0.1, "cm^−1": 0.1, "per cm": 0.1, "/m": 1e-3},
    "MHz": {"kHz": 1e-3, "Hz": 1e-6, "1/µs": 1, "mHz": 1e-9},
    "1/mm/M": {"cm-1/M": 0.1, "cm-1 mM-1": 100, "L/mol/cm": 0.1},
}


@pytest.mark.parametrize("wanted", FACTORS)
def test_units_are_converted_in_any_spelling(wanted):
    assert {unit: conversion_factor(unit, wanted) for unit in FACTORS[wanted]} == FACTORS[wanted]


@pytest.mark.parametrize(
    "unit",
    [
        *("", "mM", "MM", "Mm", "M", "pixel", "point", "a.u.", "cm-1", "10 mm", "mm/", None, 3),
        *("9**9**9", "m**9**9**9", "m^99", "(m", "m" * 10_000, "__import__('os')", "dimensionless"),
    ],
    ids=lambda unit: str(unit)[:20],
)
def test_what_is_no_length_is_refused(unit):
    with pytest.raises(UnitError, match="cannot be converted to mm"):
        conversion_factor(unit, "mm")


@pytest.mark.parametrize(("unit", "mm"), [("MM", 1), ("Mm", 1), ("M", 1e3), ("Microns", 1e-3)])
def test_a_typed_length_may_have_any_letter_case(unit, mm, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"x ({unit}),y ({unit})\n1,0\n2,0\n")
    assert qpat.read_probe(path).x_mm.tolist() == [mm, 2 * mm]
    path.write_text("x point,y point\n1,0\n2,0\n")
    assert qpat.read_probe(path, unit).x_mm.tolist() == [mm, 2 * mm]


def test_netcdf_is_converted_to_mm(tmp_path):
    coords = {axis: (axis, [0, 0.001], {"units": "meters"}) for axis in "yx"}
    image = xr.DataArray(np.full((2, 2), 30.0), coords, ("y", "x"), "mua", {"units": "m**-1"})
    image.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    mua = qpat.read_images(tmp_path / "a.nc").mua
    assert (mua.x.values.tolist(), mua.units, mua.values[0, 0]) == ([0, 1], "1/mm", 0.03)


@pytest.mark.parametrize(
    ("unit", "x_mm"), [(r"\u00B5m", [0.025, 0.075]), ("inch", None), ("pixel", None)]
)
def test_imagej_has_a_pixel_size_only_if_it_was_calibrated(unit, x_mm, tmp_path):
    options = {"imagej": True, "resolution": (0.02, 0.02), "metadata": {"unit": unit}}
    tifffile.imwrite(tmp_path / "a.tif", np.ones((2, 2), "f4"), **options)
    image = qpat.read_images(tmp_path / "a.tif").a
    assert (image.x.values.round(9).tolist() if "x" in image.coords else None) == x_mm


@pytest.mark.parametrize("name", ["a.nc", "a.ome.tif", "a.mat"])
def test_our_own_files_need_no_conversion(name, monkeypatch, tmp_path):
    monkeypatch.delattr(units, "_factor")
    qpat.write_images(qpat.as_image(np.ones((2, 2)), 0.5, "absorption"), tmp_path / name)
    assert qpat.read_images(tmp_path / name).image.x.values.tolist() == [0.25, 0.75]


def foreign_stack(path, dim, name, values, unit, **attrs):
    coords = {name: (dim, values, {"units": unit} if unit else {})}
    image = xr.DataArray(np.full((2, 2, 2), 70.0), coords, (dim, "y", "x"), "a", attrs)
    image.to_netcdf(path / "a.nc", engine="h5netcdf")
    return qpat.read_images(path / "a.nc").a


@pytest.mark.parametrize(
    ("stated", "name", "expected"),
    [
        (("wavelength", "wavelength", np.float32([0.76, 0.85]), "µm"), "wavelength", [760, 850]),
        (("lambda", "lambda", [7.6e-7, 8.5e-7], "m"), "wavelength", [760, 850]),
        (("frame", "position", [0, 0.001], "m"), "position", [0, 1]),
        (("z", "z", [0, 500], "um"), "z", [0, 0.5]),
        (("z", "z", [500, 500], "um"), "position", [0.5, 0.5]),
        (("frame", "time", [0, 100], "ms"), "time", [0, 0.1]),
        (("time", "time", [5, 7], "minutes since 2024-03-01"), "time", [0, 120]),
    ],
)
def test_a_stacks_coordinates_are_converted(stated, name, expected, tmp_path):
    assert foreign_stack(tmp_path, *stated)[name].values.tolist() == expected


@pytest.mark.parametrize(
    ("stated", "attrs", "cause"),
    [
        (("wavelength", "wavelength", [0.76, 0.85], None), {}, "has no unit"),
        (("frame", "position", [0, 1], "deg"), {}, "'deg'"),
        (("frame", "time", [0, 1], "s"), {"quantity": "absorption", "units": "dB/cm"}, "dB/cm"),
    ],
)
def test_a_unit_that_cannot_be_converted_is_refused(stated, attrs, cause, tmp_path):
    with pytest.raises(qpat.InputError, match=cause):
        foreign_stack(tmp_path, *stated, **attrs)


def test_saturation_in_per_cent_becomes_a_share(tmp_path):
    so2 = foreign_stack(tmp_path, "frame", "time", [0, 1], "s", quantity="saturation", units="%")
    assert (float(so2.max()), so2.units) == (0.7, "1")
