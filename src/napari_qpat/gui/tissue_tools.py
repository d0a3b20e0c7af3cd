"""All that a panel needs for marking tissues: the menu of labels, their fields, and the tools."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QMenu, QToolButton, QWidget

from ..io.tables.absorption import read_tissues
from . import layers
from .annotate import Annotator, Tool
from .fill_button import FillButton
from .jobs import Runner
from .known_mua import without_further
from .label_sources import blank_labels, imported_labels, read_labels
from .layer_choices import LayerChoice
from .layer_record import marks_tissues, read_record, update_attrs
from .movement import MovementTools
from .overlay_choice import OverlayChoice
from .ownership import SCAN_KEY, scan_identity
from .panel import dock_panel, open_panels
from .tissue_fields import NO_LABELS, TissueFields
from .tissue_layers import update_tissues
from .widgets import FormLayout, ask_open, button

LABEL_CHANGES = (
    *("paint", "labels_update", "set_data", "data", "features", "name"),
    *("scale", "translate", "rotate", "shear", "affine"),
)
"""The events after which a layer has to be measured again. Some come before the change."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_IMPORTS = "Masks, scans with regions, tables of tissues (*)"


class TissueTools:
    """Marks tissues on the layer that is chosen in `image`.

    `base` gives that layer ready to be drawn on, or says why it is not. The tools' work runs on
    `jobs`. Call ``labels.follow`` when another image is chosen.
    """

    def __init__(
        self, viewer: Any, jobs: Runner, image: LayerChoice, base: Callable[[], Any], label: str
    ) -> None:
        self._viewer, self._jobs, self._base = viewer, jobs, base
        self.imported: list[str] = []
        """The files that were read, which no output may replace."""
        self.labels = OverlayChoice(
            viewer,
            marks_tissues,
            lambda: image.layer,
            prefers=lambda layer: layer.visible or layers.is_put_aside(layer),
            label=label,
            tooltip="The labels that mark them",
        )
        self.fields = TissueFields(viewer, jobs, self.labels, image)
        self.annotator = Annotator(viewer, jobs, self.labels, base)
        self.movement = MovementTools(viewer, jobs, image, self.labels, base, self._add_labels)

    def add_to(self, form: FormLayout, moving: bool = True) -> None:
        """Put the rows in a panel's form. A sample that is not `moving` is not followed."""
        act = self._jobs.guarded
        new = QToolButton(text="New", popupMode=QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        new.clicked.connect(act(self.new_labels))
        new.setToolTip("Make labels that lie on the image")
        new.setMinimumWidth(56)
        new.setMenu(QMenu(new))
        new.menu().addAction("One drawing for all frames", act(lambda: self.new_labels(False)))
        new.menu().addAction("A drawing for each frame", act(lambda: self.new_labels(True)))
        load = act(lambda: ask_open(new, "Import", _IMPORTS, self.load))
        tip = "A mask, PATATO's regions, or a table of tissues"
        form.add_field(self.labels, new, button("Import…", load, tip))
        form.addRow(self.fields)
        form.addRow(self.annotator)
        form.addRow(FillButton(self._jobs, self.labels, self._base))
        if moving:
            form.addRow(self.movement)
        else:  # it shows itself whenever it has work to do
            unseen = QWidget(form.parentWidget(), visible=False)
            self.movement.setParent(unseen)

    def new_labels(self, per_frame: bool | None = None) -> Any:
        """Add empty labels that lie on the chosen image, ready for the brush."""
        base = self._base()
        layer = self._add_labels(blank_labels(base, per_frame), base)
        self.fields.ask_name()
        return layer

    def _add_labels(self, data: layers.LayerData, base: Any) -> Any:
        if "measure" not in open_panels(self._viewer):  # which saves labels as they are painted
            dock_panel(self._viewer, "Measure", in_front=False)
        if not data.scan:  # or another panel might take them for its own image
            data.options["metadata"][SCAN_KEY] = scan_identity(base)
        (layer,) = layers.add(self._viewer, [data])
        self.labels.layer = layer
        self.annotator.use(Tool.BRUSH)
        return layer

    def load(self, path: str | Path) -> None:
        """Import a mask, a scan's regions, or a table of tissues."""
        self.imported.append(str(path))
        if Path(path).suffix.lower() in _TABLE_SUFFIXES:
            layer = self.labels.required(NO_LABELS)

            def replace(tissues: Any) -> None:
                update_attrs(layer, without_further(read_record(layer), tissues))
                update_tissues(layer, tissues)

            self._jobs.start(lambda: read_tissues(path), replace)
            return
        base, name = self._base(), Path(path).name.partition(".")[0]
        image = layers.to_image(base)
        self._jobs.start(
            lambda: read_labels(path, image),
            lambda labels: self._add_labels(imported_labels(labels, name, base), base),
        )
