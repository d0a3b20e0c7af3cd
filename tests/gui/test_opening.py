import foreign
import numpy as np
import pytest
from foreign import RF, SOURCE
from qtpy.QtWidgets import QApplication
from truths import centroid, small_ithera

import napari_qpat as qpat
from napari_qpat.gui import layer_files, layers, open_form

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
    for name, lead in (("Scan_3.MSOT", (3, 2)), ("scan.HDF5", (4, 3)), ("MAPS.MAT", (3, 1))):
        (layer,) = viewer.open(folder / name, plugin="napari-qpat")
        assert (layer.data.shape[:2], layer.rgb) == (lead, False)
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
