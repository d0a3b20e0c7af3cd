import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
from scipy.io import savemat
from truths import around, small_ithera

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance, with_provenance
from napari_qpat.io.writing import atomically


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    scan = qpat.read_scan(small_ithera(tmp_path_factory.mktemp("scan")))
    return qpat.das(scan, qpat.Grid((1, 5), (-3, 0), 0.1))


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".MAT"])
@pytest.mark.parametrize(
    "part", [{}, {"frame": 1}, {"wavelength": 0}, {"frame": 0, "wavelength": 1}]
)
def test_images_come_back_whole(suffix, part, stack, tmp_path):
    image = stack.isel(part)
    mask = (image > 0).assign_attrs(image.attrs)
    images = xr.Dataset(
        {"µa of <it>": image, "mask": with_provenance(mask, read_provenance(image))}
    )
    qpat.write_images(images, tmp_path / f"Süd 1{suffix}")
    back = qpat.read_images(tmp_path / f"Süd 1{suffix}")
    for name, original in images.items():
        xr.testing.assert_identical(back[name], original)
        assert back[name].dtype == original.dtype


def test_a_lazy_stack_is_written_a_chunk_at_a_time(tmp_path):
    scan = qpat.read_scan(small_ithera(tmp_path / "scan"))
    qpat.write_images(qpat.das(scan, around(3, -2), lazy=4), tmp_path / "out.nc")
    xr.testing.assert_allclose(
        qpat.read_images(tmp_path / "out.nc").pressure, qpat.das(scan, around(3, -2))
    )


def test_other_programs_see_our_pixel_size(stack, tmp_path):
    qpat.write_images(stack, tmp_path / "a.ome.tif")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (pytest.approx(0.1), "mm")
    assert (pixels["SizeT"], pixels["SizeC"]) == (3, 2)


def test_stated_pixel_sizes_are_converted_and_dpi_is_not_one(tmp_path):
    values = np.zeros((20, 30), "f4")
    tifffile.imwrite(
        tmp_path / "fiji.tif",
        values,
        imagej=True,
        resolution=(1 / 50, 1 / 80),
        metadata={"unit": "um"},
    )
    tifffile.imwrite(tmp_path / "print.tif", values, resolution=(300, 300), resolutionunit="inch")
    metres = {
        axis: (axis, 1e-4 * np.arange(n), {"units": "m"}) for axis, n in (("x", 20), ("y", 30))
    }
    xr.Dataset({"p": (("x", "y"), values)}, metres).to_netcdf(tmp_path / "other.nc", engine="scipy")
    fiji, other = qpat.read_images(tmp_path / "fiji.tif"), qpat.read_images(tmp_path / "other.nc")
    assert (fiji.x.values[1], fiji.y.values[1]) == pytest.approx((0.075, 0.12))
    assert (other.p.dims, other.x.values[1]) == (("y", "x"), pytest.approx(0.1))
    assert "x" not in qpat.read_images(tmp_path / "print.tif").coords
    assert qpat.read_images(tmp_path / "print.tif", spacing_mm=0.2).x[0] == 0.1


def write_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.asarray(values).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def test_a_short_last_axis_is_a_stack_in_every_container(rng, tmp_path):
    values = rng.random((40, 30, 3))
    savemat(tmp_path / "v5.mat", {"p": values, "fs": 40.0, "note": "text"})
    write_v73(tmp_path / "v73.mat", p=values, fs=[[40.0]])
    np.save(tmp_path / "p.npy", values)
    for name in ("v5.mat", "v73.mat", "p.npy"):
        images = qpat.read_images(tmp_path / name)
        assert list(images) == ["p"]
        assert np.array_equal(images.p, np.moveaxis(values, 2, 0))


def test_an_unclear_stack_is_asked_about(tmp_path):
    np.save(tmp_path / "p.npy", np.zeros((30, 40, 50)))
    with pytest.raises(qpat.InputError, match="first or last"):
        qpat.read_images(tmp_path / "p.npy")
    assert qpat.read_images(tmp_path / "p.npy", stack="last").p.shape == (50, 30, 40)


@pytest.mark.parametrize("suffix", [".nc", ".tif", ".mat", ".npy"])
@pytest.mark.parametrize("damage", ["empty", "cut", "text", "absent"])
def test_bad_files_are_named(suffix, damage, stack, tmp_path):
    path = tmp_path / f"bad{suffix}"
    np.save(path, stack) if suffix == ".npy" else qpat.write_images(stack, path)
    whole = path.read_bytes()
    path.unlink()
    if damage != "absent":
        path.write_bytes(
            {"empty": b"", "cut": whole[: len(whole) // 2], "text": b"notes\n" * 50}[damage]
        )
    with pytest.raises(qpat.InputError, match=path.name):
        qpat.read_images(path)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, {}], [{}, {}]]))
    with pytest.raises(qpat.InputError, match="objects"):
        qpat.read_images(tmp_path / "objects.npy")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with atomically(tmp_path / "out.nc") as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "out.nc").write_text("old")
    with pytest.raises(qpat.InputError, match="No space"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_an_error_and_no_crash(tmp_path):
    code = (
        "import resource, numpy as np, napari_qpat as qpat\n"
        "image = qpat.as_image(np.ones((40, 100, 100)), 1)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n"
        "qpat.write_images(image, 'out.nc')"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1
    assert "InputError: out.nc could not be written" in run.stderr
    assert not list(tmp_path.iterdir())
