"""Any file written comes back whole; any file damaged gives its data or an InputError."""

import gzip
import struct
import tracemalloc
import warnings

import foreign
import h5py
import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile
import xarray as xr
from foreign import RF, write_hdf5, write_mat
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from truths import LINE, small_ithera

import napari_qpat as qpat
from napari_qpat.io.containers import hdf5
from napari_qpat.io.images import tiff

DTYPES = st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"])
PLANE = RF[:20, 260:290]
IMAGE = qpat.as_image(PLANE, 0.1, "pressure")


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".mat"])
@settings(max_examples=12)
@given(values=arrays(DTYPES, array_shapes(min_dims=2, max_dims=4, max_side=4)))
def test_any_image_comes_back(suffix, values, tmp_path_factory):
    path = tmp_path_factory.mktemp("images") / f"a{suffix}"
    if values.shape[-2:] == (1, 1):
        values = values.repeat(2, axis=-1)
    image = qpat.as_image(values, 0.07, "pressure").assign_attrs(source="a scan")
    qpat.write_images(image, path)
    back = qpat.read_images(path).image
    del back.attrs["provenance"]  # which says that it was read
    xr.testing.assert_identical(back, image.rename("image"))


@settings(max_examples=12)
@given(
    rf=arrays(DTYPES, st.tuples(*[st.integers(1, 3)] * 3, st.integers(2, 9))),
    start=st.floats(-9, 9),
)
def test_any_scan_comes_back(rf, start, tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "a.hdf5"
    qpat.write_scan(qpat.Scan(rf, qpat.Probe.line(rf.shape[2], 0.3), 31.25, 1480, start), path)
    back = qpat.read_scan(path)
    assert np.array_equal(back.rf, rf, equal_nan=True)
    assert (back.rf.dtype, back.start_us, back.sampling_rate_mhz) == (rf.dtype, start, 31.25)


def signals(path):
    return np.asarray(qpat.read_scan(path, LINE, 40, laser_delay_us=0).rf)


def pixels(path):
    return np.asarray(next(iter(qpat.read_images(path).values())))


def volume(path):
    nibabel.save(nibabel.Nifti1Image(PLANE, np.eye(4)), path)


PATATO = {"raw_data": RF[None, None], "GEOMETRY": np.zeros((64, 3))}
SUMMED = {
    "ours.hdf5": (lambda p: qpat.write_scan(qpat.Scan(RF, LINE, 40), p), signals),
    "packed.mat": (lambda p: write_mat(p, {"rf": RF}, "7"), signals),
    "a.npz": (lambda p: np.savez(p, rf=RF), signals),
    "ours.nc": (lambda p: qpat.write_images(IMAGE, p), pixels),
    "ours.mat": (lambda p: qpat.write_images(IMAGE, p), pixels),
    "ours.ome.tif": (lambda p: qpat.write_images(IMAGE, p), pixels),
    "a.nii.gz": (volume, pixels),
    "a.png": (lambda p: PIL.Image.fromarray((PLANE > 0).astype("u1")).save(p), pixels),
}
"""Files with a checksum over their values: how each is made, and how it is read."""
UNSUMMED = {
    "ipasc.hdf5": (foreign.ipasc, signals),
    "patato.hdf5": (lambda p: write_hdf5(p, PATATO), signals),
    "simpa.hdf5": (foreign.simpa, signals),
    "oadat.h5": (lambda p: write_hdf5(p, {"sc_raw": RF.T[None]}), signals),
    "run_output.h5": (foreign.kwave_binary, signals),
    "verasonics.mat": (lambda p: write_mat(p, foreign.workspace()), signals),
    "v73.mat": (lambda p: write_mat(p, {"data": {"rf": RF, "note": "a"}}, "7.3"), signals),
    "a.npy": (lambda p: np.save(p, RF), signals),
    "Scan_3.msot": (lambda p: small_ithera(p.parent), signals),
    "a.tif": (lambda p: tifffile.imwrite(p, PLANE), pixels),
    "a.nii": (volume, pixels),
    "a.jnii": (lambda p: foreign.jnifti(p, PLANE[..., None]), pixels),
}


def damaged(whole, rng, count):
    """Cut copies, and copies with a byte changed, mostly where files keep their structure."""
    for _ in range(count):
        yield True, whole[: rng.integers(len(whole))]
        for reach in (256, 4096, -4096, len(whole)):
            changed = bytearray(whole)
            changed[np.sign(reach) * rng.integers(min(abs(reach), len(whole)))] ^= rng.integers(
                1, 256
            )
            yield False, changed


@pytest.mark.parametrize("name", SUMMED | UNSUMMED)
def test_damage_gives_the_data_or_names_the_file(name, rng, tmp_path):
    (make, read), path = (SUMMED | UNSUMMED)[name], tmp_path / name
    make(path)
    truth, refusals = read(path), []
    for cut, content in damaged(path.read_bytes(), rng, 3):
        path.unlink()
        path.write_bytes(content)
        try:
            with warnings.catch_warnings(action="ignore"):
                values = read(path)
        except qpat.InputError as error:
            refusals.append(str(error))
        else:
            assert not (cut or name in SUMMED) or np.array_equal(values, truth)
    assert refusals
    assert all(name in message for message in refusals)


BUGS = [
    AttributeError,
    TypeError,
    KeyError,
    IndexError,
    ValueError,
    ZeroDivisionError,
    RuntimeError,
]


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.parametrize(
    ("name", "module", "function"),
    [("ipasc.hdf5", hdf5, "optional"), ("a.tif", tiff, "_pixel_size")],
)
def test_a_bug_in_a_reader_is_not_blamed_on_the_file(
    bug, name, module, function, monkeypatch, tmp_path
):
    def faulty(*arguments):
        raise bug("ours")

    make, read = UNSUMMED[name]
    make(tmp_path / name)
    monkeypatch.setattr(module, function, faulty)
    with pytest.raises(bug, match="ours") as caught:
        read(tmp_path / name)
    assert not isinstance(caught.value, qpat.InputError)


@pytest.mark.parametrize("name", [name for name in UNSUMMED if name.endswith((".hdf5", ".h5"))])
def test_an_item_of_the_wrong_kind_is_passed_over_or_named_as_damage(name, tmp_path):
    (make, read), path = UNSUMMED[name], tmp_path / name
    make(path)
    truth, whole, items, refusals = read(path), path.read_bytes(), [], []
    with h5py.File(path) as file:
        file.visit(items.append)
    for item in [item for item in items if item.count("/detectors/") == 0]:
        path.write_bytes(whole)
        with h5py.File(path, "r+") as file:
            if isinstance(file.pop(item), h5py.Group):
                file[item] = "text"
            else:
                file.create_group(item)
        try:
            with warnings.catch_warnings(action="ignore"):
                assert np.array_equal(read(path), truth)
        except qpat.InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(name in message for message in refusals)


def test_a_misplaced_chunk_is_not_read_as_silence(tmp_path):
    qpat.write_scan(qpat.Scan(RF, LINE, 40), path := tmp_path / "a.hdf5")
    changed = bytearray(path.read_bytes())
    changed[changed.index(b"TREE") + 56] ^= 1  # the frame in the key of the first chunk
    path.write_bytes(changed)
    with pytest.raises(qpat.InputError, match="damaged"):
        signals(path)


def huge_hdf5(path, name, shape, **items):
    with h5py.File(write_hdf5(path, items), "r+") as file:
        file.create_dataset(name, shape, "f4", chunks=(1,) * len(shape))


def huge_npy(path):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (64, 10**8)}
        np.lib.format.write_array_header_1_0(file, header)


def huge_mat(path, variable, found):
    whole = write_mat(path, {"rf": variable}).read_bytes()
    path.write_bytes(whole.replace(struct.pack("<2i", *found), struct.pack("<2i", 64, 10**7)))


def huge_nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1000, 1000, 1000))
    path.write_bytes(gzip.compress(header.binaryblock + bytes(4)))


def huge_tiff(path):
    tifffile.imwrite(path, PLANE, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(30_000)


def huge_jnifti(path):
    foreign.jnifti(path, PLANE)
    path.write_text(path.read_text().replace("[20, 30]", "[20000, 30000]"))


ABSURD = {
    "frames.hdf5": (lambda p: huge_hdf5(p, "binary_time_series_data", (64, 9, 1, 10**9)), signals),
    "samples.hdf5": (lambda p: huge_hdf5(p, "sc_raw", (1, 10**9, 64)), signals),
    "geometry.hdf5": (lambda p: huge_hdf5(p, "GEOMETRY", (10**8, 3), raw_data=[[RF]]), signals),
    "image.h5": (lambda p: huge_hdf5(p, "p", (30_000, 30_000)), pixels),
    "image.nc": (lambda p: huge_hdf5(p, "p", (30_000, 30_000)), pixels),
    "a.npy": (huge_npy, signals),
    "array.mat": (lambda p: huge_mat(p, RF, RF.shape), signals),
    "nested.mat": (lambda p: huge_mat(p, {"a": (1, 2, 3)}, (1, 3)), signals),
    "a.nii.gz": (huge_nifti, pixels),
    "a.tif": (huge_tiff, pixels),
    "a.jnii": (huge_jnifti, pixels),
}


@pytest.mark.parametrize("name", ABSURD)
def test_an_absurd_size_is_refused_before_memory_is_taken(name, tmp_path):
    make, read = ABSURD[name]
    make(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(qpat.InputError, match=rf"{name}.*claim"):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_scan_that_fails_midway_leaves_no_export(tmp_path):
    scan = qpat.read_scan(small_ithera(tmp_path / "scan"))
    with (tmp_path / "scan" / "Scan_3.bin").open("r+b") as file:
        file.truncate(300_000)
    with pytest.raises(qpat.InputError, match=r"Scan_3\.bin"):
        qpat.write_scan(scan, tmp_path / "out" / "a.hdf5")
    assert not list((tmp_path / "out").iterdir())
