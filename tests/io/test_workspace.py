from dataclasses import fields

import dask.array
import h5py
import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.scan import ScanOrigin
from napari_qpat.io import workspace


@pytest.fixture
def saved(tmp_path, rng):
    image = qpat.as_image(rng.random((2, 3, 70, 80)), 0.1, "pressure")
    image = image.assign_coords(wavelength=("wavelength", [850, 700, 730], {"units": "nm"}))
    scan = qpat.Scan(
        rng.random((2, 3, 8, 50)), qpat.Probe(np.arange(8.0), np.zeros(8), 5), 40, 1470
    )
    contents = {"image": image, "set": xr.Dataset({"a": image, "b": image > 0.5}), "scan": scan}
    workspace.write_workspace(contents, tmp_path / "a.qpat")
    return tmp_path / "a.qpat", contents


@pytest.mark.parametrize("read_at_once", [2**28, 0])
def test_work_comes_back_even_when_saved_over_the_file_it_is_read_from(
    read_at_once, saved, monkeypatch
):
    monkeypatch.setattr(workspace, "READ_AT_ONCE", read_at_once)
    path, contents = saved
    first = workspace.read_workspace(path)
    workspace.write_workspace({"new": np.ones((2, 3, 70, 80))} | first, path)
    for back in (first, workspace.read_workspace(path)):
        assert back["image"].identical(contents["image"])
        assert back["set"].identical(contents["set"])
        assert np.array_equal(back["scan"].rf, contents["scan"].rf)
        assert (back["scan"].probe, back["scan"].speed_of_sound) == (contents["scan"].probe, 1470)


@pytest.mark.parametrize("damage", ["cut", "newer", "foreign kind"])
def test_a_damaged_or_newer_file_is_refused_by_name(damage, saved):
    path, _ = saved
    with h5py.File(path, "r+") as file:
        file.attrs["qpat_work"] = 99 if damage == "newer" else 1
        if damage == "foreign kind":
            file["contents"][()] = '["print", {}]'
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(qpat.InputError, match=r"a\.qpat"):
        workspace.read_workspace(path)


def test_each_block_of_a_lazy_stack_is_made_once(tmp_path, rng):
    values, made = rng.random((7, 3, 70, 80)), []

    def noted(block):
        made.append(block.size)
        return block

    lazy = dask.array.from_array(values, (3, 2, 40, -1)).map_blocks(noted, meta=values[:0])
    workspace.write_workspace({"stack": lazy}, tmp_path / "a.qpat")
    assert np.array_equal(workspace.read_workspace(tmp_path / "a.qpat")["stack"], values)
    assert sum(made) == values.size


def test_labels_are_compressed_and_a_changed_count_is_noticed(tmp_path, rng):
    labels, path = np.zeros((20, 100, 100), "u2"), tmp_path / "a.qpat"
    labels[:, 20:60, 30:70] = 3
    counts = rng.integers(0, 4096, (2, 100, 100), "i2")
    workspace.write_workspace({"labels": labels, "counts": counts}, path)
    assert np.array_equal(workspace.read_workspace(path)["counts"], counts)
    stored = bytearray(path.read_bytes())
    assert len(stored) < counts.nbytes + labels.nbytes / 10
    stored[stored.index(counts[1].tobytes()) + 500] ^= 1
    path.write_bytes(stored)
    with pytest.raises(qpat.InputError, match=r"a\.qpat"):
        workspace.read_workspace(path)


def test_every_field_of_a_scan_is_saved():
    assert set(workspace._SCAN_FIELDS) == {field.name for field in fields(qpat.Scan)}
    assert set(workspace._ORIGIN_FIELDS) == {field.name for field in fields(ScanOrigin)}
