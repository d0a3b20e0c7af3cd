"""Volumes go to files and come back in their place, also by way of other programs' libraries."""

import shutil
import tracemalloc

import dask.array
import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.history import ATTRIBUTE

SUFFIXES = [".nc", ".ome.tif", ".nii", ".nii.gz", ".mat"]
Y, X = 2 + 0.1 * np.arange(6), -3 + 0.1 * np.arange(8)


def stack(positions, wavelengths=(760, 850)):
    values = np.random.default_rng(0).random((len(positions), len(wavelengths), 6, 8), "f4")
    coords = {"frame": range(len(positions)), "wavelength": list(wavelengths), "y": Y, "x": X}
    frames = xr.DataArray(values, coords, name="pressure", attrs={"quantity": "pressure"})
    return frames.assign_coords(position=("frame", np.array(positions, float), {"units": "mm"}))


def solid(z_mm=(5, 5.5, 6, 6.5)):
    volume = qpat.stack_slices(stack(z_mm)).isel(wavelength=0, drop=True)
    return volume.reset_coords(drop=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("positions", [[5, 5.5, 6], [7, 5, 5.3, 7, 5.3]], ids=["even", "uneven"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_result_comes_back_whole(tmp_path, suffix, positions, is_lazy):
    frames = stack(positions)
    result = qpat.stack_slices(xr.Dataset({"estimate": frames, "mask": frames[:, 0] > 0.5}))
    qpat.write_images(result.chunk(z=2) if is_lazy else result, tmp_path / f"a{suffix}")
    read = qpat.read_images(tmp_path / f"a{suffix}")
    xr.testing.assert_equal(read, result)
    assert read.mask.dtype == bool
    xr.testing.assert_equal(qpat.unstack_slices(read.estimate), frames)


def test_nibabel_finds_a_voxel_at_its_place(tmp_path):
    volume = 0 * solid([5, 5.5, 7])
    volume[2, 1, 3] = 1
    qpat.write_images(volume, tmp_path / "a.nii.gz")
    other = nibabel.load(tmp_path / "a.nii.gz")
    assert other.header.get_xyzt_units()[0] == "mm"
    voxel = np.argwhere(other.get_fdata())[-1]
    for affine in (other.get_sform(), other.get_qform()):
        np.testing.assert_allclose(affine @ [*voxel, 1], [X[3], Y[1], 7, 1], atol=1e-5)


def test_ome_states_the_steps_and_places(tmp_path):
    qpat.write_images(qpat.stack_slices(stack([5, 5.5, 6.5])), tmp_path / "a.ome.tif")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (file.series[0].axes, file.series[0].shape) == ("CZYX", (2, 4, 6, 8))
    assert (pixels["PhysicalSizeZ"], pixels["PhysicalSizeZUnit"]) == (0.5, "mm")
    assert {(one["TheZ"], one["PositionZ"]) for one in pixels["Plane"]} == set(
        enumerate([5, 5.5, 6, 6.5])
    )


@pytest.mark.parametrize("keeps_header", [False, True])
@pytest.mark.parametrize("z_mm", [[0, 0.5, 1, 1.5], [7, 6, 5.5, 4]], ids=["from 0", "uneven"])
def test_labels_drawn_on_our_nifti_lie_on_the_frames(tmp_path, keeps_header, z_mm):
    frames = stack(z_mm, [800])
    qpat.write_images(frames, tmp_path / "a.nii")
    other = nibabel.load(tmp_path / "a.nii")
    drawn = (other.get_fdata() > 0.7).astype(np.int16)
    labels = nibabel.Nifti1Image(drawn, other.affine, other.header if keeps_header else None)
    labels.header.set_xyzt_units("mm")
    nibabel.save(labels, tmp_path / "labels.nii")
    labels = qpat.read_images(tmp_path / "labels.nii").labels
    table = qpat.tissue_table(frames, labels)
    np.testing.assert_allclose(
        table["mean"], frames.where(frames > 0.7).mean(["y", "x"])[:, 0], 1e-6
    )


def test_a_crop_whose_origin_counts_from_the_corner_lies_in_its_place(tmp_path):
    z, y, x = (start + 0.5 * np.arange(20) for start in (-30, 40, 60))
    volume = xr.DataArray(z[:, None, None] * np.ones((20, 20)), {"z": z, "y": y, "x": x})
    affine = np.diag([-0.5, -0.5, 0.5, 1])
    affine[:3, 3] = -2, -3, 4
    crop = nibabel.Nifti1Image(np.ones((4, 4, 3), np.uint8), affine)
    crop.header.set_xyzt_units("mm")
    nibabel.save(crop, tmp_path / "labels.nii")
    table = qpat.tissue_table(volume, qpat.read_images(tmp_path / "labels.nii").labels)
    assert (table["mean"][0], table["volume_mm3"][0]) == (-25.5, 48 / 8)


@pytest.mark.parametrize(
    ("options", "z_step"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeZ": 300}}, 0.3),
        ({"ome": True, "metadata": {}}, None),
        ({"imagej": True, "metadata": {"spacing": 0.3, "unit": "mm"}}, 0.3),
        ({"imagej": True, "metadata": {"spacing": 0.1, "unit": "mm"}}, None),
    ],
)
def test_another_programs_tiff_is_a_volume_if_it_states_a_step(tmp_path, options, z_step):
    metadata = options["metadata"] | {"axes": "ZYX", "PhysicalSizeX": 100, "PhysicalSizeY": 100}
    options = options | {"metadata": metadata, "resolution": (10, 10), "photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "a.tif", solid().values, **options)
    image = qpat.read_images(tmp_path / "a.tif").a
    assert image.dims[0] == ("z" if z_step else "frame")
    if z_step:
        np.testing.assert_allclose(np.diff(image.z), z_step)


def test_another_programs_netcdf_keeps_its_z(tmp_path):
    volume = solid().assign_coords(z=("z", [5e-3, 6e-3, 7e-3, 9e-3], {"units": "m"}))
    volume = volume.assign_coords({a: volume[a].assign_attrs(units="mm") for a in "yx"})
    volume.expand_dims(t=2).transpose("x", "t", "z", "y").rename(z="Z").to_netcdf(tmp_path / "a.nc")
    read = qpat.read_images(tmp_path / "a.nc").pressure
    assert (read.dims, read.z.values.tolist()) == (("frame", "z", "y", "x"), [5, 6, 7, 9])
    np.testing.assert_array_equal(read[1], volume)


def lazy_ones(shape, chunks):
    coords = {axis: np.arange(length) * 0.1 for axis, length in zip("zyx", shape, strict=True)}
    return xr.DataArray(dask.array.ones(shape, dtype="f4", chunks=chunks), coords, name="big")


def test_a_volume_is_written_and_read_a_block_at_a_time(tmp_path):
    volume = lazy_ones((320, 256, 256), (8, -1, -1)) * 2
    reports = []
    tracemalloc.start()
    with qpat.watch(reports.append):
        qpat.write_images(volume, tmp_path / "a.nc")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < volume.nbytes / 4
    assert [one.done for one in reports] == list(range(41))
    assert qpat.read_images(tmp_path / "a.nc").big[-1].mean() == 2


def test_a_volume_that_the_disk_cannot_hold_is_refused_before_any_work(tmp_path):
    slices = shutil.disk_usage(tmp_path).free // (4 * 16_000**2) + 10
    with pytest.raises(qpat.InputError, match="GB free"):
        qpat.write_images(lazy_ones((slices, 16_000, 16_000), (1, -1, -1)), tmp_path / "a.nc")
    assert not list(tmp_path.iterdir())


def test_nifti_keeps_a_history_and_spares_another_programs_file(tmp_path):
    scan = qpat.Scan(np.zeros((8, 200)), qpat.Probe.line(8, 0.3), 40)
    qpat.write_images(qpat.das(scan), tmp_path / "a.nii")
    image = qpat.read_images(tmp_path / "a.nii").pressure
    assert ATTRIBUTE in image.attrs
    assert "das" in qpat.recipe_of(image).steps
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4)), np.eye(4)), tmp_path / "b.nii")
    with pytest.raises(qpat.InputError, match="is an input"):
        qpat.write_images(qpat.read_images(tmp_path / "b.nii", 0.1), tmp_path / "b.nii")


def drawn_on_export(tmp_path, starts):
    """A volume with one bright block, and nibabel's threshold of its NIfTI file."""
    values = np.zeros((8, 10, 12), "f4")
    values[1:3, 2:4, 7:10] = 1
    coords = {
        a: start + 0.5 * np.arange(n)
        for a, start, n in zip("zyx", starts, values.shape, strict=True)
    }
    volume = xr.DataArray(values, coords, name="a")
    qpat.write_images(volume, tmp_path / "a.nii")
    other = nibabel.load(tmp_path / "a.nii")
    return volume, nibabel.Nifti1Image(np.uint8(other.get_fdata() > 0), other.affine)


def mean_under(volume, labels, tmp_path, unit="mm"):
    labels.header.set_xyzt_units(unit)
    nibabel.save(labels, tmp_path / "labels.nii")
    return qpat.tissue_table(volume, qpat.read_images(tmp_path / "labels.nii").labels)["mean"][0]


@pytest.mark.parametrize("unit", ["mm", "unknown"])
@pytest.mark.parametrize("starts", [(1, -2.25, -2.75), (1, 0, 0)], ids=["centred", "from 0"])
@pytest.mark.parametrize("signs", [(1, 1, -1), (-1, 1, 1), (1, -1, -1)])
def test_labels_that_were_flipped_with_their_affine_lie_in_place(tmp_path, signs, starts, unit):
    volume, labels = drawn_on_export(tmp_path, starts)
    flipped = labels.as_reoriented(np.column_stack([range(3), signs]))
    assert mean_under(volume, flipped, tmp_path, unit) == 1


def test_labels_that_may_be_turned_by_half_are_refused(tmp_path):
    volume, labels = drawn_on_export(tmp_path, (1, -2.25, -2.75))
    with pytest.raises(qpat.InputError, match="LPS"):
        mean_under(volume, labels.as_reoriented(np.array([[0, -1], [1, -1], [2, 1]])), tmp_path)


def test_a_crop_counts_from_the_first_slice_or_is_refused_if_that_cannot_be_told(tmp_path):
    affine = np.diag([-0.5, -0.5, 0.5, 1])
    affine[:3, 3] = -3.5, -1, 0.5
    crop = nibabel.Nifti1Image(np.ones((3, 2, 2), np.uint8), affine)
    volume, _ = drawn_on_export(tmp_path, (1, 40, 60))
    assert mean_under(volume.assign_coords(z=volume.z.values[::-1]), crop, tmp_path) == 1
    volume, _ = drawn_on_export(tmp_path, (0.5, 0, 0))
    with pytest.raises(qpat.InputError, match="from the first slice"):
        mean_under(volume, crop, tmp_path)
