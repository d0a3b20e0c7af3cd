"""What another program's file says of its axes and units is used, or the file is refused."""

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image
from scipy.io import loadmat, savemat

import napari_qpat as qpat
from napari_qpat.data.images import plane_coords, quantity_attrs
from napari_qpat.data.overlays import align_to

STEP = 0.25
CENTRES = (np.arange(40) + 0.5) * STEP - 5
SPOT = np.zeros((40, 40), "u1")
SPOT[4:10, 26:36] = 1
IMAGE = xr.DataArray(
    0.01 + 0.19 * SPOT,
    plane_coords(CENTRES, CENTRES),
    ("y", "x"),
    "mua",
    quantity_attrs("absorption"),
)
LABELS = xr.DataArray(SPOT, IMAGE.coords, ("y", "x"), "labels")
NO_UNITS = LABELS.assign_coords(y=CENTRES, x=CENTRES)
SLICES = np.stack([np.roll(SPOT, 10 * n, 0) for n in range(3)])
STACK = IMAGE.expand_dims(frame=[0, 1, 2]).assign_coords(
    position=("frame", [40.0, 41, 42]), time=("frame", [0.0, 1, 2])
)
SPECTRAL = IMAGE.expand_dims(wavelength=[700.0, 800, 850]) * np.array([1, 2, 3])[:, None, None]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def only(path, **options):
    (image,) = qpat.read_images(path, **options).values()
    return image


def netcdf(image):
    image.to_netcdf("a.nc", engine="h5netcdf")
    return only("a.nc")


def mat(**variables):
    savemat("a.mat", variables)
    return only("a.mat")


def itk(values, steps, origin):
    """As ITK writes NIfTI: steps and origin are (x, y), and both are negated."""
    affine = np.diag([-steps[0], -steps[1], 1, 1])
    affine[:2, 3] = np.negative(origin)
    volume = nibabel.Nifti1Image(values.T, affine)
    volume.header.set_xyzt_units("mm")
    nibabel.save(volume, "a.nii")
    return only("a.nii")


def in_mm(values, y, x):
    return netcdf(xr.DataArray(values, plane_coords(y, x), ("y", "x"), "labels"))


def placed(overlay, image=IMAGE, **rule):
    return align_to(overlay, image, "labels", **rule)


FROM_CORNER = np.arange(40) * STEP
ON_THE_SPOT = {
    "itk shrink": lambda: itk(SPOT[::2, ::2], (0.5, 0.5), (0.125, 0.125)),
    "itk expand": lambda: itk(SPOT.repeat(2, 0).repeat(2, 1), (0.125, 0.125), (-0.0625, -0.0625)),
    "itk pad": lambda: itk(np.pad(SPOT, 30), (STEP, STEP), (-7.5, -7.5)),
    "itk flip": lambda: itk(SPOT[::-1], (STEP, -STEP), (0, 9.75)),
    "itk crop": lambda: itk(SPOT[4:10, 26:36], (STEP, STEP), (6.5, 1)),
    "itk from the probe": lambda: itk(SPOT[2:, 9:], (STEP, STEP), CENTRES[[9, 2]]),
    "from the first centre": lambda: in_mm(SPOT, FROM_CORNER, FROM_CORNER),
    "from the outer corner": lambda: in_mm(SPOT, FROM_CORNER + 0.125, FROM_CORNER + 0.125),
    "a crop of ours": lambda: netcdf(LABELS[2:12, 22:]),
    "descending with no unit": lambda: netcdf(NO_UNITS[::-1]),
    "units in the names": lambda: netcdf(NO_UNITS.T.rename(x="x_mm", y="y_mm")),
    "other names": lambda: netcdf(LABELS.T.rename(x="x_pos", y="y_pos")),
    "nan outside": lambda: netcdf(LABELS.where(LABELS > 0)),
    "bare nan": lambda: np.where(SPOT, 1, np.nan),
    "mat descending": lambda: mat(labels=SPOT[::-1], x_mm=CENTRES, y_mm=CENTRES[::-1]),
    "mat with x first": lambda: mat(labels=SPOT[:30].T, x_mm=CENTRES, y_mm=CENTRES[:30]),
}


@pytest.mark.parametrize("name", ON_THE_SPOT)
def test_labels_land_where_they_were_drawn(name):
    assert np.array_equal(placed(ON_THE_SPOT[name]()), SPOT)


def test_the_images_very_coordinates_are_exact_where_a_corner_would_fit_too():
    assert np.array_equal(placed(netcdf(LABELS[24:30, 26:36] * 0 + 1)), np.roll(SPOT, 20, 0))


def test_a_crop_of_ours_that_misses_the_image_is_not_moved_onto_it():
    with pytest.raises(qpat.InputError, match="probe or from the corner"):
        placed(netcdf(LABELS[30:34, 30:34]), IMAGE[:28, :28])


def test_an_image_that_counts_from_its_corner_takes_our_labels():
    assert np.array_equal(placed(LABELS, in_mm(IMAGE.values, FROM_CORNER, FROM_CORNER)), SPOT)


def test_itks_flip_lands_on_an_image_with_no_origin():
    assert np.array_equal(placed(ON_THE_SPOT["itk flip"](), qpat.as_image(SPOT, STEP)), SPOT)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: itk(SPOT[4:10, 8:16], (STEP, STEP), (2, 1)), "probe or from the corner"),
        (lambda: netcdf(NO_UNITS.assign_coords(x=CENTRES + 2)), "with no unit"),
        (lambda: netcdf(LABELS.rename(x="a", y="b")), "which are y and x"),
        (lambda: netcdf(LABELS.expand_dims(run=[7, 3, 5])), "out of order along run"),
    ],
)
def test_what_cannot_be_told_is_refused(make, cause):
    with pytest.raises(qpat.InputError, match=cause):
        placed(make())


@pytest.mark.parametrize("name", ["wavelength_nm", "wl", "Lambda"])
def test_wavelengths_under_other_names(name):
    backward = SPECTRAL[::-1].rename("mua")
    for truth in (
        netcdf(backward.rename(wavelength=name)),
        netcdf(backward.rename(wavelength=name).swap_dims({name: "band"})),
        mat(mua=backward.values.transpose(1, 2, 0), **{name: [850, 800, 700]}),
    ):
        assert np.array_equal(placed(truth, SPECTRAL, spectral=True), SPECTRAL)
    for one in (netcdf(backward[0].rename(wavelength=name)), mat(mua=IMAGE.values, **{name: 850})):
        with pytest.raises(qpat.InputError, match="is for 850 nm"):
            placed(one, SPECTRAL, spectral=True)


@pytest.mark.parametrize(
    ("dim", "values", "unit"),
    [
        ("slice", [42, 41, 40], "mm"),
        ("z", [4.2, 4.1, 4], "cm"),
        ("time", [9, 8, 7], "s"),
        ("slice", [3, 2, 1], None),
    ],
)
def test_frames_in_another_order(dim, values, unit):
    coords = {dim: (dim, values, {"units": unit} if unit else {}), **IMAGE.coords}
    labels = netcdf(xr.DataArray(SLICES[::-1], coords, (dim, "y", "x"), "labels"))
    assert np.array_equal(placed(labels, STACK), SLICES)


def test_a_nifti_truth_with_a_default_z_goes_by_order():
    assert np.array_equal(placed(itk(SLICES * 0.3, (STEP, STEP), (0, 0)), STACK), SLICES * 0.3)


def test_stated_units_are_used():
    per_cm = 10 * IMAGE.drop_attrs(deep=False)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("mua", data=per_cm.values).attrs["units"] = "1/cm"
    stated = [{"unit": "1/cm"}, {"Units": "cm–1"}, {"long_name": "mua [cm$^{-1}$]"}]
    images = [only("a.h5"), *(netcdf(per_cm.assign_attrs(attrs)) for attrs in stated)]
    images += [mat(mua=per_cm.values, **{key: "1/cm"}) for key in ("units", "mua_unit")]
    for image in images:
        assert image.units == "1/mm"
        assert image.values == pytest.approx(IMAGE.values)


def test_a_files_one_unit_is_not_that_of_its_labels_or_its_pressure():
    savemat("a.mat", {"mua": SPOT * 0.5, "p0": SPOT * 0.5, "labels": SPOT, "units": "1/cm"})
    assert [float(one.max()) for one in qpat.read_images("a.mat").values()] == [0.05, 0.5, 1]


def edited(image, **changes):
    qpat.write_images(image, "ours.mat")
    return mat(**{k: v for k, v in loadmat("ours.mat").items() if k[0] != "_"} | changes)


def test_our_mat_after_matlab_has_edited_it():
    assert edited(LABELS, labels=300.0 * SPOT).max() == 300
    assert np.array_equal(placed(edited(LABELS, labels=SPOT[::-1], y_mm=CENTRES[::-1])), SPOT)
    assert np.array_equal(placed(edited(LABELS, labels=SPOT[2:20], y_mm=CENTRES[2:20])), SPOT)
    for values in (IMAGE.values[:30].T, IMAGE.values[:9]):
        image = edited(IMAGE[:30], mua=values)
        assert np.array_equal(image, values)
        assert (image.quantity, "x" in image.coords) == ("absorption", False)


def test_tifffiles_channels_are_whichever_planes_fit():
    tifffile.imwrite("a.tif", SLICES, imagej=True)
    for image in (STACK, SPECTRAL, SPECTRAL.expand_dims(frame=2)):
        assert (placed(only("a.tif"), image) == SLICES).all()
    with pytest.raises(qpat.InputError, match="frames or its wavelengths"):
        placed(only("a.tif"), SPECTRAL.expand_dims(frame=3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_shows_it(orientation):
    tifffile.imwrite("a.tif", SPOT, extratags=[(274, "H", 1, orientation)])
    with Image.open("a.tif") as picture:
        picture.load()
        assert np.array_equal(only("a.tif"), np.array(picture))


@pytest.mark.parametrize("ink", [0, 255])
def test_a_png_drawn_in_its_opacity(ink):
    Image.fromarray(np.dstack([np.full((40, 40, 3), ink, "u1"), 255 * SPOT])).save("a.png")
    assert np.array_equal(only("a.png"), 255 * SPOT)
