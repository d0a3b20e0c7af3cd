"""Labels from other programs land on the image that they were drawn on."""

import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
from scipy.io import savemat

import napari_qpat as qpat
from napari_qpat.data.images import plane_coords

SPOT = np.zeros((20, 30), "u1")
SPOT[3:6, 20:24] = 1
IMAGE = xr.DataArray(
    (0.5 + 9.75 * SPOT).astype("f4"),
    plane_coords(-0.95 + 0.1 * np.arange(20), -1.45 + 0.1 * np.arange(30)),
    ("y", "x"),
    "pressure",
    {"quantity": "pressure", "units": "a.u."},
)


def only(path, **options):
    (image,) = qpat.read_images(path, **options).values()
    return image


def means(labels, image=IMAGE):
    return qpat.tissue_table(image, labels)["mean"].tolist()


def nifti(path, values, steps, origin=(0, 0, 0)):
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = origin
    volume = nibabel.Nifti1Image(values.T, affine)
    volume.header.set_xyzt_units("mm")
    nibabel.save(volume, path)
    return path


def saved_by_fiji(folder, values, image=IMAGE):
    """As Bio-Formats saves what was made from our file: with our description."""
    qpat.write_images(image, folder / "ours.ome.tif")
    with tifffile.TiffFile(folder / "ours.ome.tif") as file:
        about = {"Description": tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Description"]}
    about |= {"PhysicalSizeX": 100, "PhysicalSizeY": 100}
    tifffile.imwrite(folder / "drawn.ome.tif", values, metadata=about)
    return folder / "drawn.ome.tif"


WRITERS = {
    "imagej.tif": lambda path: tifffile.imwrite(
        path, SPOT, imagej=True, resolution=(10, 10), metadata={"unit": "mm", "xorigin": 7}
    ),
    "stage.ome.tif": lambda path: tifffile.imwrite(
        path,
        SPOT,
        metadata={"PhysicalSizeX": 100, "PhysicalSizeY": 100, "Plane": {"PositionX": 4e4}},
    ),
    "itk.nii.gz": lambda path: nifti(path, SPOT, (-0.1, -0.1, 1)),
    "itk_crop.nii": lambda path: nifti(path, SPOT[2:, 10:], (-0.1, -0.1, 1), (0.45, 0.75, 0)),
    "zero_origin.nii": lambda path: nifti(path, SPOT, (0.1, 0.1, 1)),
    "y_upward.nii": lambda path: nifti(path, SPOT[::-1], (0.1, -0.1, 1), (-1.45, 0.95, 0)),
    "sized.mat": lambda path: savemat(path, {"labels": SPOT, "spacing_mm": 0.1}),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("spacing_mm", [None, 0.1])
def test_labels_land_on_their_spot(name, spacing_mm, tmp_path):
    WRITERS[name](tmp_path / name)
    assert means(only(tmp_path / name, spacing_mm=spacing_mm)) == [10.25]


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_labels_under_our_description_are_no_pressure(dtype, tmp_path):
    stack = IMAGE.expand_dims(wavelength=[700, 800])
    for image in (IMAGE, stack):
        labels = only(saved_by_fiji(tmp_path, SPOT.astype(dtype), image))
        assert labels.attrs.get("quantity") != "pressure"
        assert means(labels, IMAGE[2:, 10:]) == [10.25]


def test_an_image_that_fiji_saved_again_is_still_that_image(tmp_path):
    image = only(saved_by_fiji(tmp_path, IMAGE.values))
    assert (image.quantity, float(image.x[0])) == ("pressure", -1.45)


def test_a_crop_under_our_description_cannot_be_placed(tmp_path):
    with pytest.raises(qpat.InputError, match="does not state where it lies"):
        means(only(saved_by_fiji(tmp_path, SPOT[2:, 10:])))


def test_itks_slices_are_the_frames_that_they_were_drawn_on(tmp_path):
    stack = IMAGE.expand_dims(frame=2).assign_coords(position=("frame", [5.0, 5.0]))
    path = nifti(tmp_path / "labels.nii", np.stack([SPOT, 1 - SPOT]), (-0.1, -0.1, 1))
    assert means(only(path), stack) == [10.25, 0.5]


def test_only_another_pixel_size_takes_the_origin_away(tmp_path):
    qpat.write_images(IMAGE, tmp_path / "a.nc")
    assert only(tmp_path / "a.nc", spacing_mm=0.1).x[0] == -1.45
    assert only(tmp_path / "a.nc", spacing_mm=0.2).x[0] == 0.1


@pytest.mark.parametrize("name", ["labels_fiji.tif", "labels_itk.nii.gz"])
def test_real_programs_labels_give_the_regions_mean(name, shared_data):
    folder = shared_data / "other-programs"
    assert means(only(folder / name), only(folder / "image.nc")) == pytest.approx([10])
