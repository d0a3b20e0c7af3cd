"""The table of formats: napari's manifest agrees with it, and a new row is all a format needs."""

from importlib.resources import files

import numpy as np
import pytest
import xarray as xr
import yaml
from foreign import RF
from truths import LINE, small_ithera

import napari_qpat as qpat
from napari_qpat.io.formats import FORMATS, Format, all_suffixes
from napari_qpat.io.scans.contents import ScanContents
from napari_qpat.io.scans.opening import scan_format
from napari_qpat.pipeline.study import find_inputs, scan_files


def contributions(kind, command):
    manifest = yaml.safe_load((files("napari_qpat") / "napari.yaml").read_text("utf-8"))
    found = [one for one in manifest["contributions"][kind] if one["command"] == command]
    assert found
    return found


def test_napari_offers_to_open_the_formats_of_the_table():
    (reader,) = contributions("readers", "napari-qpat.read")
    offered = reader["filename_patterns"]
    suffixes = all_suffixes(one for one in FORMATS if one.in_viewer)
    assert set(offered) == {f"*{suffix}" for suffix in suffixes}


@pytest.mark.parametrize(
    ("command", "writer"),
    [("napari-qpat.write", "write_images"), ("napari-qpat.write_scan", "write_scan")],
)
def test_napari_offers_every_writable_format_and_no_other(command, writer):
    writable = [one for one in FORMATS if getattr(one, writer)]
    for entry in contributions("writers", command):
        offered = entry["filename_extensions"]
        named = [one.name for end in offered for one in writable if end.endswith(one.suffixes)]
        assert set(named) == {one.name for one in writable}
        assert len(named) == len(offered)


@pytest.fixture
def add_format():
    before = list(FORMATS)
    yield lambda **fields: FORMATS.append(Format(**fields))
    FORMATS[:] = before


def test_a_new_format_of_scans_is_written_read_and_found_by_a_batch(add_format, tmp_path):
    add_format(
        name="Text",
        suffixes=(".traces",),
        read_scan=lambda path, answers: ScanContents(rf=np.loadtxt(path), sampling_rate_mhz=40),
        write_scan=lambda scan, path: np.savetxt(path, scan.pulse(0, 0)),
        companions=lambda path: [path.with_suffix(".log"), path.with_suffix(".absent")],
    )
    qpat.write_scan(qpat.Scan(RF, LINE, 40), path := tmp_path / "a.TRACES")
    (tmp_path / "a.log").write_text("run 1")
    assert np.array_equal(qpat.read_scan(path, LINE).rf, RF)
    with pytest.raises(qpat.InputError, match="states no probe"):
        qpat.read_scan(path)
    assert find_inputs([tmp_path], False, tmp_path / "out") == [path]
    assert scan_files(path) == [path, tmp_path / "a.log"]


def test_a_new_format_of_images_is_written_read_and_found_by_a_batch(add_format, tmp_path):
    add_format(
        name="Text",
        suffixes=(".map",),
        read_images=lambda path, stack: {"map": xr.DataArray(np.loadtxt(path), dims=("y", "x"))},
        write_images=lambda images, path: np.savetxt(path, images["image"]),
    )
    qpat.write_images(qpat.as_image(RF[:3, 270:274], 0.1), path := tmp_path / "a.map")
    assert np.array_equal(qpat.read_images(path)["map"], RF[:3, 270:274])
    assert find_inputs([tmp_path], True, tmp_path / "out") == [path]


def test_a_new_format_is_tried_before_bare_arrays(add_format, tmp_path):
    np.savez(path := tmp_path / "a.npz", rf=RF)
    assert scan_format(path) == "bare array"
    add_format(name="Ours", suffixes=(".npz",), read_scan=lambda path, answers: ScanContents())
    assert scan_format(path) == "Ours"


@pytest.mark.parametrize(
    ("name", "companion"),
    [("a_output.h5", "a_input.h5"), ("a.hdf5", "a_ipasc.hdf5"), ("a.mc2", "a.json")],
)
def test_a_batch_watches_the_companions_of_a_file(name, companion, tmp_path):
    for file in {name, companion, "a.json", "b.bin"}:
        (tmp_path / file).touch()
    assert [file.name for file in scan_files(tmp_path / name)] == [name, companion]


def test_a_folder_stands_for_its_ithera_scan(tmp_path):
    folder = small_ithera(tmp_path / "Scan_3")
    (folder / "Scan_3.img").touch()
    assert find_inputs([tmp_path], False, tmp_path / "out") == [folder]
    assert set(scan_files(folder)) == set(scan_files(folder / "Scan_3.msot"))
    assert {file.suffix for file in scan_files(folder)} - {".irf"} == {".msot", ".bin"}
