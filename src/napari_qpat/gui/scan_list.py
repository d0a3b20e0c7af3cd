"""A study's scans, each with its thumbnail, its place in the design and its flags."""

from magicgui.widgets import CheckBox
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from ..pipeline.study_folder import Study
from .widgets import text_style

_THUMBNAIL = QSize(64, 64)
_NAME, _IS_FLAGGED = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1
_LEAST_HEIGHT = 150


class ScanList(QWidget):
    """The list, above some `buttons`."""

    chosen = Signal()
    activated = Signal()
    """By a double click, or Enter."""

    def __init__(self, buttons: QWidget) -> None:
        super().__init__()
        self.only_flagged = CheckBox(text="Only scans with flags")
        self.list = QListWidget(iconSize=_THUMBNAIL, uniformItemSizes=True, spacing=1)
        self.list.setMinimumHeight(_LEAST_HEIGHT)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        for widget in (self.only_flagged.native, self.list, buttons):
            layout.addWidget(widget)
        self.only_flagged.changed.connect(self._filter)
        self.list.currentItemChanged.connect(lambda: self.chosen.emit())
        self.list.itemActivated.connect(lambda: self.activated.emit())

    @property
    def current(self) -> str:
        """The name of the scan that is chosen; empty if none is."""
        item = self.list.currentItem()
        return item.data(_NAME) if item else ""

    def show_study(self, study: Study | None, flags: dict[str, list[str]]) -> None:
        """List a study's scans. The one that was chosen stays so."""
        before, scrolled = self.current, self.list.verticalScrollBar().value()
        self.list.clear()
        corrected = set(study.corrected) if study else set()
        for scan in study.scans if study else ():
            assert study is not None
            stated = list(filter(None, study.design.scans.get(scan.scan, {}).values()))
            title = f"{scan.scan} (labels corrected)" if scan.scan in corrected else scan.scan
            own = flags[scan.scan]
            item = QListWidgetItem(_icon(study, scan.scan), "")
            item.setText(
                "\n".join([title, " · ".join(stated), ("⚑ " if own else "") + "; ".join(own)])
            )
            item.setToolTip(Qt.convertFromPlainText("\n".join([str(scan.input), *own])))
            item.setData(_NAME, scan.scan)
            item.setData(_IS_FLAGGED, bool(own))
            if own:
                style = text_style("problem" if scan.status == "failed" else "caution")
                item.setForeground(QColor(style.removeprefix("color: ")))
            self.list.addItem(item)
            if scan.scan == before:
                self.list.setCurrentItem(item)
        flagged = sum(map(bool, flags.values()))
        self.only_flagged.text = f"Only scans with flags ({flagged} of {len(flags)})"
        self._filter()
        self.list.verticalScrollBar().setValue(scrolled)

    def _filter(self) -> None:
        for item in map(self.list.item, range(self.list.count())):
            item.setHidden(self.only_flagged.value and not item.data(_IS_FLAGGED))


def _icon(study: Study, name: str) -> QIcon:
    """Blank for a scan with no thumbnail. Qt would keep a file's first picture for ever."""
    file, picture = study.thumbnails.get(name), QPixmap(_THUMBNAIL)
    picture.fill(Qt.GlobalColor.transparent)
    if file and file.exists():
        picture.loadFromData(file.read_bytes())
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)  # which would be tinted
    return icon
