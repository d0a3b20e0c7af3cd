import foreign
import numpy as np
import pytest
from foreign import RF, SOURCE
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from truths import centroid, small_ithera

import napari_qpat as qpat
from napari_qpat.gui import layer_files, layers, open_form
from napari_qpat.io.answers import read_answers

pytestmark = pytest.mark.filterwarnings("error:Inconsistent units")


@pytest.fixture
def drop(viewer, qtbot, tmp_path, monkeypatch):
    """Drops a file that lacks something, and returns the form that asks for it."""
    monkeypatch.setattr(open_form, "last_answers_path", lambda: tmp_path / "last.json")

    def drop(path):
        assert viewer.open(path, plugin="napari-qpat") == []
        forms = (w for w in QApplication.topLevelWidgets() if isinstance(w, open_form.OpenForm))
        form = next(one for one in forms if one.path == path)
        qtbot.waitUntil(lambda: bool(form.notes.text()), timeout=60_000)
        return form

    return drop


def test_a_bare_array_is_asked_about_once(viewer, drop, qtbot, tmp_path):
    def finish(form, count):
        qtbot.waitUntil(form.open_button.isEnabled, timeout=60_000)
        assert centroid(form.trial.image) == pytest.approx(SOURCE, abs=0.03)
        form.open_button.click()
        qtbot.waitUntil(lambda: len(viewer.layers) == count, timeout=60_000)
        assert centroid(layers.to_image(viewer.layers[-1])) == pytest.approx(SOURCE, abs=0.03)

    np.save(tmp_path / "first.npy", RF[::-1, 80:].T)
    form = drop(tmp_path / "first.npy")
    assert "no sampling rate" in form.notes.text()
    assert not form.open_button.isEnabled()
    form.probe.numbers["pitch_mm"].value = 0.2
    form.probe.reverse.value = True
    form.fields["sampling_rate_mhz"].value = 40
    form.fields["start_us"].value = 2
    form.fields["polarity"].value = 1
    finish(form, 1)
    form = drop(foreign.write_mat(tmp_path / "NEXT.MAT", {"data": RF[::-1, 80:]}))
    form.load(tmp_path / "last.json")
    assert form.answers().polarity == 1
    finish(form, 2)


def test_a_long_image_can_still_be_opened_as_one(viewer, drop, qtbot, tmp_path):
    np.save(tmp_path / "strip.npy", RF)
    drop(tmp_path / "strip.npy").as_image.click()
    qtbot.waitUntil(lambda: len(viewer.layers) == 1, timeout=60_000)
    assert np.array_equal(viewer.layers[0].data, RF)


def test_the_signal_view_follows_the_slider_and_leaves_channels_out(viewer, dock, settle, tmp_path):
    rf = np.stack([RF, RF], axis=-1)[:, :, None]
    rf[9, :, 0, 1] = 0
    (layer,) = viewer.open(foreign.ipasc(tmp_path / "a.h5", rf, range(4)), plugin="napari-qpat")
    panel = dock("Reconstruct")
    viewer.dims.set_point(0, 0)
    window = panel.show_signals()
    settle(window)
    assert window.view.faults.text() == "No dead or clipped channels."
    viewer.dims.set_point(0, 1)
    settle(window)
    assert window.view.faults.text() == "Dead: 9."
    window.leave_out.click()
    settle(panel)
    assert '"excluded": [9]' in layers.to_image(layer).settings
    window.runner.wait()
    window.close()


def test_odd_names_and_short_last_axes_open_grey_and_signals_save(viewer, rng, tmp_path):
    folder = small_ithera(tmp_path / "Maus Süd")
    (folder / "Scan_3.msot").rename(folder / "Scan_3.MSOT")
    foreign.ipasc(folder / "scan.HDF5", np.tile(RF[..., None, None], (3, 4)), range(4))
    foreign.write_mat(folder / "MAPS.MAT", {"p": rng.random((128, 128, 3)), "spacing_mm": 0.1})
    for name, lead in (("Scan_3.MSOT", (2, 2, 2)), ("scan.HDF5", (4, 3)), ("MAPS.MAT", (3, 1))):
        (layer,) = viewer.open(folder / name, plugin="napari-qpat")
        assert (layer.data.shape[:-2], layer.rgb) == (lead, False)
    viewer.layers[0].save(str(tmp_path / "copy.hdf5"), plugin="napari-qpat")
    assert np.array_equal(qpat.read_scan(tmp_path / "copy.hdf5").rf, qpat.read_scan(folder).rf)
    viewer.open(tmp_path / "copy.hdf5", plugin="napari-qpat")
    for index, cause in ((3, "is an input"), (2, "no signals")):
        data, state, _ = viewer.layers[index].as_layer_data_tuple()
        with pytest.raises(OSError, match=cause):
            layer_files.write_scan_layer(str(tmp_path / "copy.hdf5"), data, state)


@pytest.mark.filterwarnings("ignore:.*not finite:napari_qpat.InputWarning")
def test_blank_and_nan_data_have_usable_limits(viewer, tmp_path):
    broken = RF.copy()
    broken[3, 100] = np.nan
    for rf, fault in ((0 * RF, "Dead: 0-63"), (broken, "Not finite: 3")):
        path = foreign.ipasc(tmp_path / f"{fault[:3]}.h5", rf)
        with pytest.warns(qpat.InputWarning, match=fault):
            (layer,) = viewer.open(path, plugin="napari-qpat")
        assert np.isfinite(np.asarray(layer.data)).all()
    mua = qpat.as_image(np.where(RF > 0, 0.02, np.nan), 0.1, "absorption")
    qpat.write_images(mua, tmp_path / "mua.nc")
    viewer.open(tmp_path / "mua.nc", plugin="napari-qpat")
    assert all(0 < np.diff(layer.contrast_limits)[0] < np.inf for layer in viewer.layers)


def test_a_simulation_brings_its_truths_and_labels(viewer, tmp_path):
    maps = {"mua/700": np.ones((40, 30)), "seg": np.ones((40, 30))}
    more = {f"simulations/simulation_properties/{name}": v for name, v in maps.items()}
    opened = viewer.open(foreign.simpa(tmp_path / "sim.hdf5", more=more), plugin="napari-qpat")
    assert [(one.name, type(one).__name__, one.visible) for one in opened] == [
        ("mua", "Image", False),
        ("sim", "Image", True),
        ("seg", "Labels", False),
    ]


@pytest.fixture
def fill_in(qtbot):
    """Types in a form's fields with the keyboard, and waits for the preview."""

    def fill_in(form, **texts):
        for name, text in texts.items():
            field = (form.fields | form.probe.numbers)[name]
            box = field.box if hasattr(field, "box") else field.edit
            assert box.isVisible(), name
            box.selectAll()
            qtbot.keyClicks(box, text)
        qtbot.waitUntil(lambda: not (form._timer.isActive() or form.runner.busy), timeout=60_000)

    return fill_in


def open_with_a_click(form, viewer, qtbot):
    count = len(viewer.layers)
    qtbot.mouseClick(form.open_button, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: len(viewer.layers) > count, timeout=60_000)
    return layers.to_image(viewer.layers[-1])


def test_raw_files_are_described_by_sight_and_joined(viewer, drop, fill_in, qtbot, tmp_path):
    counts = np.round(1000 * RF / abs(RF).max()).astype(">i2")
    for mouse in ("m1", "m2"):
        (tmp_path / mouse).mkdir()
        for nm in (750, 850):
            (tmp_path / mouse / f"pa_{nm}nm.dat").write_bytes(b"h" * 24 + counts.tobytes())
    form = drop(tmp_path / "m1" / "pa_750nm.dat")
    fill_in(form, elements="64")
    assert form.chart.pulse is None  # nothing is applied until it is chosen
    qtbot.keyClick(form.suggestions.native, Qt.Key.Key_Down)
    fill_in(form)
    assert np.array_equal(form.chart.pulse, counts)
    assert not form.open_button.isEnabled()
    fill_in(form, pitch_mm="0.2", sampling_rate_mhz="40", header_bytes="26")
    assert "need 64,026 bytes, and the file has 64,024" in form.runner.message.text()
    qtbot.mouseClick(form.all_files, Qt.MouseButton.LeftButton)
    fill_in(form, header_bytes="24", samples="450", channel_order="0-63")
    first = open_with_a_click(form, viewer, qtbot)
    assert first.wavelength.values.tolist() == [750, 850]
    assert centroid(first[0, 1]) == pytest.approx(SOURCE, abs=0.03)

    form = drop(tmp_path / "m2")
    form.load(tmp_path / "last.json")
    fill_in(form)
    assert form.answers() == read_answers(tmp_path / "last.json")
    assert np.array_equal(open_with_a_click(form, viewer, qtbot), first)


def test_a_ring_is_turned_in_the_form(drop, fill_in, qtbot, tmp_path):
    np.savetxt(tmp_path / "ring.csv", RF, delimiter=",")
    form = drop(tmp_path / "ring.csv")
    form.probe.kind.value = "arc"
    form.probe.numbers["anticlockwise"].value = True
    fill_in(form, radius_mm="10", span_deg="360", first_deg="0", sampling_rate_mhz="40")
    corners = form.trial.scan.probe.positions_mm[[0, 16], :2]
    assert corners == pytest.approx(np.array([[10, 0], [0, -10]]), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "typed", "depth_mm"),
    [
        ("imagio/pulse_750.dat", ("0.4", "30", "1480", "0"), 10),
        ("alpinion/phantom_RF.mat", ("0.3", "40", "1410", "-1.025"), 12.9),
    ],
)
def test_measured_scans_open_with_the_first_suggestion(
    name, typed, depth_mm, shared_data, viewer, drop, fill_in, qtbot
):
    form = drop(shared_data / name)
    fill_in(form)
    qtbot.keyClick(form.suggestions.native, Qt.Key.Key_Down)
    names = ("pitch_mm", "sampling_rate_mhz", "speed_of_sound", "start_us")
    fill_in(form, **dict(zip(names, typed, strict=True)))
    image = abs(open_with_a_click(form, viewer, qtbot).squeeze().compute()).sel(y=slice(6, None))
    assert float(image.max("x").idxmax("y")) == pytest.approx(depth_mm, abs=0.6)
