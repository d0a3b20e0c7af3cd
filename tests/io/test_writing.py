"""No write costs an input, and what is written can be used by others."""

import os
import sys

import foreign
import numpy as np
import psutil
import pytest
import xarray as xr
from truths import LINE, around, small_ithera

import napari_qpat as qpat
from napari_qpat.io.images import netcdf
from napari_qpat.io.writing import atomically, check_output


def test_a_companion_is_an_input(tmp_path):
    simulation, exported = foreign.simpa(tmp_path / "a.h5"), foreign.ipasc(tmp_path / "a_ipasc.h5")
    output, folder = foreign.kwave_binary(tmp_path / "run"), small_ithera(tmp_path / "scan")
    (tmp_path / "light.mc2").write_bytes(b"1234")
    (tmp_path / "light.json").write_text("{}")
    for source, companion in (
        (simulation, exported),
        (output, tmp_path / "run_input.h5"),
        (tmp_path / "light.mc2", tmp_path / "light.json"),
        (folder, folder / "Scan_3.bin"),
        (folder / "Scan_3.msot", folder / "Scan_3.bin"),
    ):
        with pytest.raises(qpat.InputError, match="is an input"):
            check_output(companion, inputs=[source])
    for source, companion in ((simulation, exported), (output, tmp_path / "run_input.h5")):
        with pytest.raises(qpat.InputError, match="is an input"):
            qpat.write_scan(qpat.read_scan(source), companion)


def test_a_file_that_is_only_named_like_a_companion_can_be_replaced(tmp_path):
    scan = qpat.read_scan(foreign.ipasc(tmp_path / "a.h5"))
    for speed in (1480, 1490):
        qpat.write_scan(scan.at_speed(speed), tmp_path / "a_ipasc.h5")
    assert qpat.read_scan(tmp_path / "a_ipasc.h5").speed_of_sound == 1490


def test_images_do_not_replace_the_signals_or_maps_that_they_came_from(tmp_path):
    path = foreign.write_mat(tmp_path / "a.mat", {"rf": foreign.RF})
    image = qpat.das(qpat.read_scan(path, LINE, 40), around(*foreign.SOURCE))
    for images in (image, qpat.read_images(path)):
        with pytest.raises(qpat.InputError, match="is an input"):
            qpat.write_images(images, path)


@pytest.mark.skipif(sys.platform == "win32", reason="has no modes")
def test_a_draft_is_not_made_in_a_private_folder(tmp_path):
    before = os.umask(0o022)
    try:
        with atomically(tmp_path / "a.txt") as draft:
            draft.write_text("whole")
            assert draft.parent.stat().st_mode & 0o777 == 0o755
    finally:
        os.umask(before)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_a_large_netcdf_is_not_held_open(engine, monkeypatch, rng, tmp_path):
    monkeypatch.setattr(netcdf, "READ_AT_ONCE", 0)
    values = xr.DataArray(rng.random((3, 5, 7)), dims=("frame", "y", "x"))
    images, path = xr.Dataset({"p": values, "inside": values > 0.5}), tmp_path / "a.nc"
    packed = {"p": {"dtype": "i2", "scale_factor": 1e-4, "_FillValue": -1}}
    images.to_netcdf(path, engine=engine, encoding=packed)
    lazy = qpat.read_images(path)
    assert lazy.p.chunks[0] == (1, 1, 1)
    assert lazy.p.values == pytest.approx(values.values, abs=1e-4)
    assert lazy.inside.dtype == bool
    assert np.array_equal(lazy.inside, images.inside)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    qpat.write_images(images.isel(frame=[0]), path)
    with pytest.raises(qpat.InputError, match="replaced after it was opened"):
        lazy.p.compute()
