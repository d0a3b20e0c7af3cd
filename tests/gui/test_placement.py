"""Layers keep their place in files, and those with none land on their image."""

import npe2
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr

import napari_qpat as qpat
from napari_qpat.gui import layers
from napari_qpat.gui.pixel_size import PixelSizeRow
from napari_qpat.gui.results import result_layers

TURN = np.array([[0.8, -0.6, 0.33], [0.6, 0.8, -0.21], [0, 0, 1]])
MOVES = {
    "dragged": {"affine": [[1, 0, 1.0], [0, 1, -0.5], [0, 0, 1]]},
    "stretched": {"affine": np.diag([1.3, -0.7, 1])},
    "turned": {"affine": TURN},
    "rotated": {"rotate": 5, "translate": (-3.1, -3.3)},
}


@pytest.fixture
def ramp():
    """Its value tells the place: 100 y + x. Its origin is stated, and is not its corner."""
    blank = qpat.as_image(np.zeros((60, 80)), 0.1, "pressure")
    blank = blank.assign_coords(y=blank.y.values - 3, x=blank.x.values - 4)
    return blank.copy(data=(blank + 100 * blank.y + blank.x).values)


def drawing(shape=(60, 80)):
    values = np.zeros(shape, np.uint8)
    values[shape[0] // 3 : shape[0] // 2, shape[1] // 2 : shape[1] * 3 // 4] = 1
    return values


def from_fiji(path, values, spacing_mm):
    tifffile.imwrite(
        path, values, imagej=True, resolution=(1 / spacing_mm,) * 2, metadata={"unit": "mm"}
    )
    return path


def save_as_the_dialog_does(layer, path):
    """It takes the first writer for that kind of layer, whatever the suffix."""
    from napari.components import LayerList

    kind = layer.as_layer_data_tuple()[2]
    writer = next(npe2.PluginManager.instance().iter_compatible_writers([kind]))
    return LayerList([layer]).save(str(path), _writer=writer)


@pytest.mark.parametrize(("move", "suffix"), list(zip(MOVES, [".nc", ".tif"] * 2, strict=True)))
def test_saved_labels_give_the_panels_table(move, suffix, window, ramp, tmp_path):
    window.show(ramp, "ramp")
    labels = window.measure.new_labels()
    labels.data = drawing()
    for name, value in MOVES[move].items():
        setattr(labels, name, value)
    table = window.wait()
    y, x = labels.data_to_world((24.5, 49.5))
    assert table["mean"].item() == pytest.approx(100 * y + x, abs=3)
    save_as_the_dialog_does(labels, tmp_path / f"a{suffix}")
    saved = qpat.read_images(tmp_path / f"a{suffix}")["tissues"]
    pd.testing.assert_frame_equal(qpat.tissue_table(ramp, saved), table)


def test_an_image_keeps_its_place_in_a_tiff_and_other_formats_go_to_napari(window, ramp, tmp_path):
    save_as_the_dialog_does(window.show(ramp, "ramp"), tmp_path / "a.tif")
    assert qpat.read_images(tmp_path / "a.tif")["ramp"].x.values == pytest.approx(ramp.x.values)
    assert save_as_the_dialog_does(
        window.viewer.add_image(drawing(), units="mm"), tmp_path / "a.png"
    )


@pytest.mark.parametrize("name", ["plain.tif", "plain"])
def test_a_layer_in_pixels_is_saved_as_napari_saves_it(name, viewer, dock, tmp_path):
    dock("Infer")
    save_as_the_dialog_does(viewer.add_labels(drawing()), tmp_path / name)
    with tifffile.TiffFile(tmp_path / "plain.tif") as file:
        assert not file.is_ome
        assert np.array_equal(file.asarray(), drawing())


def test_a_moved_result_is_saved_where_it_lies(viewer, demo, tmp_path):
    layers.add(viewer, result_layers(demo.result, "a"))
    viewer.layers["a µa"].affine = MOVES["dragged"]["affine"]
    viewer.layers["a µa"].save(str(tmp_path / "a.nc"))
    saved = qpat.read_images(tmp_path / "a.nc")
    assert saved.y.values == pytest.approx(demo.result.y.values + 1)
    assert np.array_equal(saved.reliable, demo.result.reliable)


@pytest.mark.parametrize("way", ["dropped", "imported"])
@pytest.mark.parametrize("coarser", [1, 2])
def test_labels_from_fiji_land_on_their_image_until_moved(way, coarser, window, ramp, tmp_path):
    window.show(ramp, "ramp")
    path = from_fiji(
        tmp_path / "labels.tif", drawing((60 // coarser, 80 // coarser)), 0.1 * coarser
    )
    if way == "dropped":
        window.viewer.open(path, plugin="napari-qpat")
    else:
        window.measure.load(path)
    assert window.wait()["mean"].item() == pytest.approx(100 * -0.5 + 1)
    labels = window.viewer.layers[-1]
    assert labels.get_value((-0.5, 1), world=True) == 1
    labels.translate = labels.translate + np.array([1, 0])
    assert window.wait()["mean"].item() == pytest.approx(100 * 0.5 + 1)


@pytest.mark.filterwarnings("ignore:Inconsistent units")
def test_labels_in_pixels_land_on_a_stack_that_was_turned(window, ramp):
    image = window.show(ramp.expand_dims(frame=[0, 1]), "ramp")
    image.affine = TURN
    labels = window.viewer.add_labels(drawing())
    assert window.wait()["mean"].item() == pytest.approx(-49)
    assert labels.data_to_world((7, 9)) == pytest.approx(image.data_to_world((0, 0, 7, 9))[2:])


@pytest.mark.parametrize("name", ["labels_fiji.tif", "labels_itk.nii.gz"])
def test_other_programs_labels_lie_pixel_on_pixel(name, window, shared_data):
    folder = shared_data / "other-programs"
    image = window.viewer.open(folder / "image.nc", plugin="napari-qpat")[0]
    (labels,) = window.viewer.open(folder / name, plugin="napari-qpat")
    expected = qpat.tissue_table(layers.to_image(image), labels.data)
    assert window.wait()["mean"].values == pytest.approx(expected["mean"].values)
    assert labels.extent.world[:, -2:] == pytest.approx(image.extent.world[:, -2:])


def test_labels_of_another_size_are_refused_and_wait_for_their_image(window, ramp, tmp_path):
    window.show(ramp.isel(x=slice(50)), "cropped")
    window.viewer.open(from_fiji(tmp_path / "labels.tif", drawing(), 0.1), plugin="napari-qpat")
    assert window.wait().empty
    assert "cannot be lined up" in window.measure.runner.message.text()
    window.show(ramp, "whole")
    assert window.wait()["mean"].item() == pytest.approx(-49)


def test_labels_that_are_moved_on_an_image_from_fiji_are_measured_where_they_lie(
    window, ramp, tmp_path
):
    path = from_fiji(tmp_path / "image.tif", ramp.values.astype("f4"), 0.1)
    window.viewer.open(path, plugin="napari-qpat")
    labels = window.measure.new_labels()
    labels.data = drawing()
    labels.save(str(tmp_path / "labels.nc"))
    saved = qpat.read_images(tmp_path / "labels.nc")["tissues"]
    assert qpat.tissue_table(ramp, saved)["mean"].item() == pytest.approx(-49)
    labels.translate = labels.translate + np.array([1, 0])
    assert window.wait()["mean"].item() == pytest.approx(51)


def test_a_truth_goes_by_its_wavelengths(window, ramp):
    mua = qpat.as_image(np.array([1.0, 2])[None, :, None, None] * np.ones((9, 9)), 1, "absorption")
    mua = mua.isel(frame=0).assign_coords(wavelength=[700, 800])
    window.show(mua.isel(wavelength=[1, 0]), "truth")
    window.show(mua, "estimate")
    window.viewer.dims.set_point(1, 0)
    assert window.wait()[["mean", "truth"]].values.tolist() == [[1, 1]]


def test_our_formats_come_first_whichever_plugin_was_found_first(viewer, dock):
    plugins = npe2.PluginManager.instance()
    plugins._contrib._writers.sort(key=lambda entry: entry[-1].plugin_name != "napari")
    assert next(plugins.iter_compatible_writers(["labels"])).plugin_name == "napari"
    dock("Infer")
    assert next(plugins.iter_compatible_writers(["labels"])).plugin_name == "napari-qpat"


def test_labels_that_count_from_the_pictures_corner_land_on_it(window, ramp, tmp_path):
    window.show(ramp, "ramp")
    centres = {"y": (0.1 * np.arange(60)), "x": (0.1 * np.arange(80))}
    coords = {axis: (axis, values, {"units": "mm"}) for axis, values in centres.items()}
    labels = xr.DataArray(drawing(), coords, ("y", "x"), "labels")
    labels.to_netcdf(tmp_path / "labels.nc", engine="h5netcdf")
    window.measure.load(tmp_path / "labels.nc")
    assert window.wait()["mean"].item() == pytest.approx(-49)
    assert window.viewer.layers[-1].get_value((-0.5, 1), world=True) == 1


@pytest.mark.filterwarnings("ignore:Inconsistent units")
def test_labels_upside_down_with_no_unit_go_by_their_coordinates(window, ramp, tmp_path):
    window.show(ramp, "ramp")
    coords = {"y": ramp.y.values[::-1], "x": ramp.x.values}
    labels = xr.DataArray(drawing()[::-1], coords, ("y", "x"), "labels")
    labels.to_netcdf(tmp_path / "labels.nc", engine="h5netcdf")
    window.measure.load(tmp_path / "labels.nc")
    assert window.wait()["mean"].item() == pytest.approx(-49)


@pytest.mark.filterwarnings("ignore:Inconsistent units")
def test_a_typed_pixel_size_is_not_given_to_another_image(window):
    first, second = (
        window.viewer.add_image(np.random.default_rng(n).random((9, 9))) for n in (0, 1)
    )
    row = PixelSizeRow(window.viewer, window.measure.form)
    row.field.value = 0.2
    row.apply(first)
    assert [layer.scale[-1] for layer in (first, second)] == [0.2, 1]
