import pkgutil
from importlib import import_module

import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication, QSlider

from napari_qpat import settings
from napari_qpat.errors import InputError
from napari_qpat.gui import layers
from napari_qpat.gui.forms import SettingsForm
from napari_qpat.pipeline.steps import METHODS
from napari_qpat.settings.absorption import InferSettings, InvertSettings
from napari_qpat.settings.base import Settings
from napari_qpat.settings.training import TrainSettings

KEY = Qt.Key


@pytest.fixture
def form(qtbot):
    form = SettingsForm([InvertSettings])
    qtbot.addWidget(form)
    form.show()
    return form


def filled_in(form):
    return InvertSettings(**form.values(InvertSettings))


def type_in(qtbot, number, text):
    number.box.selectAll()
    qtbot.keyClick(number.box, KEY.Key_Delete)
    qtbot.keyClicks(number.box, text)
    qtbot.keyClick(number.box, KEY.Key_Return)


def test_every_setting_has_a_description():
    for module in pkgutil.iter_modules(settings.__path__):
        for one in vars(import_module(f"{settings.__name__}.{module.name}")).values():
            if isinstance(one, type) and issubclass(one, Settings):
                assert [name for name, f in one.model_fields.items() if not f.description] == []


@pytest.mark.parametrize("step", [*METHODS.values(), InferSettings, InvertSettings, TrainSettings])
def test_an_untouched_form_gives_the_defaults_under_their_titles(step, qtbot):
    form = SettingsForm([step])
    assert step(**form.values(step)) == step()
    assert all(form[name].label == field.title for name, field in step.model_fields.items())


def test_a_number_keeps_its_digits_shows_its_unit_and_can_be_cleared(form, qtbot):
    musp, changes = form["musp"], []
    musp.changed.connect(changes.append)
    assert (musp.box.text(), musp.box.edit.placeholderText()) == ("", "not known (/mm)")
    type_in(qtbot, musp, "1.23456789012345e-5")
    assert filled_in(form).musp == 1.23456789012345e-5
    type_in(qtbot, musp, "1.1")
    qtbot.keyClick(musp.box, KEY.Key_Up)
    assert musp.box.text() == "1.2 /mm"
    type_in(qtbot, musp, "")
    assert changes == [1.23456789012345e-5, 1.1, 1.2, None]


@pytest.mark.parametrize(("text", "cause"), [("60", "equal to 50"), ("1,5", "valid number")])
def test_a_bad_number_is_refused_and_not_changed_into_another(text, cause, form, qtbot):
    type_in(qtbot, form["musp"], text)
    with pytest.raises(InputError, match=cause):
        filled_in(form)


def test_a_table_of_labels_grows_as_it_is_typed_in(form, qtbot):
    view = form["known_mua"].table.native

    def type_row(row, *texts):
        for column, text in enumerate(texts):
            view.setCurrentCell(-1, -1)
            view.setCurrentCell(row, column)
            editor = view.indexWidget(view.currentIndex())
            editor.selectAll()
            qtbot.keyClicks(editor, text)
            qtbot.keyClick(editor, KEY.Key_Return)
            qtbot.wait(10)

    type_row(0, "1", "0.0161234")
    type_row(1, "4")
    with pytest.raises(InputError, match="one label and one value"):
        filled_in(form)
    type_row(1, "1", "0.2")
    with pytest.raises(InputError, match="label 1 has two values"):
        filled_in(form)
    type_row(1, "4", "0.2")
    assert filled_in(form).known_mua == {1: 0.0161234, 4: 0.2}


def test_light_from_no_edge_is_refused(form):
    for edge in ("top", "right"):
        form["light"].boxes[edge].native.click()
    assert filled_in(form).light == ("bottom", "left")
    form["light"].value = ()
    with pytest.raises(InputError, match="at least one"):
        filled_in(form)


def test_the_wheel_passes_over_fields_that_were_not_clicked_in(dock):
    panel = dock("Reconstruct")
    panel.setParent(None)
    panel.show()
    before = (panel.state(), panel.speed.value())
    for field in (panel.method.native, panel.options["tv"].box, panel.speed.findChild(QSlider)):
        field.clearFocus()
        place, turn = QPointF(5, 5), QPoint(0, -120)
        keys = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
        wheel = QWheelEvent(
            place, place, QPoint(), turn, *keys, Qt.ScrollPhase.NoScrollPhase, False
        )
        QApplication.sendEvent(field, wheel)
        assert not wheel.isAccepted()  # so the scroll area gets it
    assert (panel.state(), panel.speed.value()) == before
    panel.close()


def test_an_error_says_which_field_it_means(viewer, demo, dock, click):
    layers.add(viewer, [layers.layer_data(demo.image, "a")])
    panel = dock("Infer")
    panel.options["musp"].value = 60
    assert "musp is “Reduced scattering µs′”" in click(panel, "Estimate")


def test_the_menu_of_presets_has_those_of_every_network(qtbot):
    from napari_qpat.learning.architectures import ARCHITECTURES

    presets = {name for network in ARCHITECTURES.values() for name in network.presets}
    form = SettingsForm([TrainSettings])
    assert set(form["preset"].choices) == presets
