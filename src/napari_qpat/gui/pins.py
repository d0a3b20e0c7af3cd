"""The values that the user knows for some labels: µa, and the Grüneisen parameter."""

from typing import Any

from .forms import SettingsForm
from .layer_choices import LayerChoice
from .layer_record import marks_tissues
from .overlay_choice import OverlayChoice
from .ownership import scan_identity

_TABLES = ("known_mua", "grueneisen")
_KEY = "qpat_pins"


class Pins:
    """The menu of labels, with which the tables come and go: label 1 of another drawing differs."""

    def __init__(self, viewer: Any, image: LayerChoice, options: SettingsForm) -> None:
        self._image, self._tables = image, {name: options[name] for name in _TABLES}
        self._layer: Any = None
        self._scan: str | None = None
        self.labels = OverlayChoice(
            viewer,
            marks_tissues,
            lambda: image.layer,
            prefers=self._may_take,
            label="Labels",
            tooltip="Those that the tables below name. Each labels layer has its own tables.",
        )
        self.labels.changed.connect(self._labels_chosen)
        image.changed.connect(self._image_chosen)
        self._image_chosen()
        self._labels_chosen()

    def _is_filled_in(self) -> bool:
        return any(table.value for table in self._tables.values())

    def _may_take(self, layer: Any) -> bool:
        """A new drawing must not displace one that pins the scale."""
        return layer.visible and (self._layer is None or not self._is_filled_in())

    def _fill_in(self, values: dict[str, Any]) -> None:
        for name, table in self._tables.items():
            table.value = values.get(name, [])

    def _image_chosen(self) -> None:
        layer = self._image.layer
        scan = self._scan if layer is None else scan_identity(layer)
        if self._layer is None and self._scan not in (None, scan):
            self._fill_in({})
        self._scan = scan
        self.labels.follow()

    def _labels_chosen(self) -> None:
        old, new = self._layer, self.labels.layer
        if old == new:
            return
        self._layer = new
        if old is not None:
            old.metadata[_KEY] = {name: table.value for name, table in self._tables.items()}
        if old is not None or not self._is_filled_in():  # else they were typed for these labels
            self._fill_in({} if new is None else new.metadata.get(_KEY, {}))
