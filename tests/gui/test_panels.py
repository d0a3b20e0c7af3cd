import threading
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from truths import centroid, small_ithera

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers, window
from napari_qpat.gui.layer_record import read_record
from napari_qpat.gui.results import result_layers
from napari_qpat.gui.sketches import Role

pytestmark = pytest.mark.filterwarnings("error:Inconsistent units")


@pytest.fixture
def scan_layer(viewer, tmp_path):
    return viewer.open(small_ithera(tmp_path / "Süd 1"), plugin="napari-qpat")[0]


def test_a_dropped_scan_is_an_image_in_mm_with_three_sliders(scan_layer):
    plane = np.asarray(scan_layer.data[1, 0, 1])
    peak = scan_layer.data_to_world((1, 0, 1, *np.unravel_index(plane.argmax(), plane.shape)))
    assert scan_layer.data.shape[:3] == (2, 2, 2)
    assert peak == pytest.approx((6, 0, 1, -2, 3), abs=0.05)
    assert [f"{unit:~}" for unit in scan_layer.units] == ["mm", "pixel", "pixel", "mm", "mm"]


def test_other_peoples_hdf5_is_declined(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["temperature"] = [20.5]
    assert hooks.get_reader(str(tmp_path / "other.h5")) is None


@pytest.mark.parametrize("dims", [(), ("frame",), ("wavelength",), ("frame", "wavelength")])
def test_layers_convert_both_ways(dims, viewer, rng):
    image = qpat.as_image(rng.random((5, 3)), 0.1, "pressure").expand_dims(
        {d: [0, 7, 8] for d in dims}
    )
    image = image.assign_coords(x=2 - image.x)
    back = layers.to_image(layers.add(viewer, [layers.layer_data(image, "a")])[0])
    assert (back.dims, back.attrs) == (image.dims, image.attrs)
    assert all(np.allclose(back[dim], image[dim]) for dim in image.dims)


def test_a_layer_in_microns_is_converted(viewer):
    layer = viewer.add_image(np.ones((4, 4)), scale=(50, 100), translate=(1000, 0), units="um")
    image = layers.to_image(layer)
    assert (image.y.values[1], image.x.values[1]) == pytest.approx((1.05, 0.1))


def test_the_slider_redraws_and_auto_focuses(scan_layer, dock, click, settle):
    panel, sharp = dock("Reconstruct"), float(scan_layer.data[0, 0, 0].max())
    assert "pulse energy, bath absorption" in panel.facts.text()
    for speed in (1540, 1560, 1580):
        panel.speed.setValue(speed)
    settle(panel)
    assert layers.to_image(scan_layer).speed_of_sound == 1580
    assert float(scan_layer.data[0, 0, 0].max()) < 0.5 * sharp
    click(panel, "Auto")
    assert layers.to_image(scan_layer).speed_of_sound == pytest.approx(1497, abs=2)


def test_a_drawn_field_and_the_frame_in_view_are_reconstructed(
    viewer, scan_layer, dock, click, settle
):
    panel = dock("Reconstruct")
    viewer.dims.set_point(0, 6)
    panel.draw(Role.FIELD).add_rectangles([[-3, 2], [0, 4.25]])
    panel.draw(Role.OUTLINE).add_polygons([[-4, 1], [-4, 5], [1, 5], [1, 1]])
    settle(panel)
    panel.method.value = "fista"
    click(panel, "Reconstruct")
    image = layers.to_image(viewer.layers["Süd 1 fista"])
    assert (image.shape, image.position.item()) == ((1, 2, 40, 30), 6)
    assert viewer.layers["Süd 1 fista"].translate[0] == 6
    assert centroid(image[0, 0]) == pytest.approx([3, -2], abs=0.03)
    assert '"sample_speed": 1497' in image.settings


def test_stop_keeps_the_image_so_far(viewer, scan_layer, dock, click, qtbot):
    panel = dock("Reconstruct")
    panel.method.value = "fista"
    panel.options["iterations"].value = 100000
    panel.run()
    qtbot.waitUntil(lambda: len(panel.curve.values) > 3, timeout=120_000)
    assert click(panel, "Stop") == "Stopped."
    assert viewer.layers[-1].name not in dock("Infer").image.choices
    assert centroid(layers.to_image(viewer.layers[-1])) == pytest.approx([3, -2], abs=0.03)
    assert panel.curve.values[-1] < panel.curve.values[0]


def test_work_is_off_the_window_and_a_runtime_error_frees_the_panel(dock, settle):
    def fail():
        raise RuntimeError(
            f"out of memory; main: {threading.current_thread() is threading.main_thread()}"
        )

    panel = dock("Infer")
    panel.runner.start(fail, print)
    assert settle(panel) == "RuntimeError: out of memory; main: False"


def test_infer_asks_then_lands_on_its_input_and_takes_a_corrected_mask(viewer, demo, dock, click):
    layer, panel = viewer.add_image(demo.image.values, name="bare", rotate=20), dock("Infer")
    assert "no pixel size" in click(panel, "Estimate")
    panel.spacing.field.value = 0.075
    assert "what it holds" in click(panel, "Estimate")
    panel.quantity.value = "pressure"
    assert "made on" in click(panel, "Estimate")
    estimate = viewer.layers["bare µa"]
    assert estimate.data_to_world((7, 300)) == pytest.approx(layer.data_to_world((7, 300)))
    assert estimate.colorbar.visible
    assert np.nanmedian(estimate.data) == pytest.approx(
        float(demo.result.estimate.median()), rel=0.02
    )
    viewer.layers["bare mask"].data[:60] = 0
    assert np.isfinite(estimate.data[:60]).any()
    click(panel, "Estimate")
    assert np.isnan(estimate.data[:60]).all()


def test_a_saved_estimate_reopens_with_its_uncertainty(viewer, demo, tmp_path):
    layers.add(viewer, result_layers(demo.result, "a"))
    viewer.layers["a µa"].save(str(tmp_path / "saved.nc"), plugin="napari-qpat")
    viewer.open(tmp_path / "saved.nc", plugin="napari-qpat")
    result = read_record(viewer.layers["saved µa"]).result
    assert np.array_equal(result.shared_uncertainty, demo.result.shared_uncertainty, equal_nan=True)


def test_a_layer_that_cannot_be_saved_says_why(viewer, demo, tmp_path):
    (layer,) = layers.add(viewer, [layers.layer_data(demo.image, "a")])
    (tmp_path / "a.nc").mkdir()
    with pytest.raises(OSError, match="is a folder"):
        layer.save(str(tmp_path / "a.nc"), plugin="napari-qpat")


def test_the_demo_is_drawn(make_napari_viewer, calibrated, settle):
    viewer = make_napari_viewer(show=True)
    panels = window.dock_panels(viewer)
    demo = SimpleNamespace(
        phantoms=calibrated.known, scanner=calibrated.scanner, body=calibrated.body
    )
    window.show_demo(viewer, panels, demo)
    settle(panels["Quantify"]), settle(panels["Measure"])
    assert "level was measured" in panels["Quantify"].facts.text()
    assert panels["Measure"].view.table["mre"].median() < 0.5
    assert viewer.screenshot(flash=False)[..., :3].std() > 10


def test_the_sample_is_in_the_menu(viewer):
    assert [layer.name for layer in viewer.open_sample("napari-qpat", "phantom")] == [
        "true µa",
        "phantom",
        "tissues",
    ]
