"""Keeping the mouse wheel for scrolling, so that passing over a field does not change it."""

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QSlider, QWidget


class WheelGuard(QObject):
    """Lets the wheel change only the field that the user has clicked in."""

    def guard(self, parent: QWidget) -> None:
        """Guard the spin boxes, menus and sliders within a widget."""
        for kind in (QAbstractSpinBox, QComboBox, QSlider):
            for field in parent.findChildren(kind):
                field.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # the wheel gives no focus
                field.installEventFilter(self)

    def eventFilter(self, field: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and not field.hasFocus():
            event.ignore()  # so the panel scrolls
            return True
        return False
