"""Layers and panels to saved work and back."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QTimer

from ..data.history import read_provenance
from ..data.tissues import attached_tissues
from ..io.reading import DamageError, decoding, entry
from ..io.workspace import SUFFIX, can_store, read_workspace
from .earlier_stacks import stack_earlier_work
from .layer_record import KEY, LIVE_KEY, LayerRecord, read_record
from .layer_state import (
    KINDS,
    apply_settings,
    colours_by_feature,
    layer_contents,
    layer_options,
    layer_settings,
    snapshot,
)
from .layers import LayerData
from .ownership import SCAN_KEY
from .panel import open_panels
from .saved_panels import migrate_panels, move_known_mua, restore_panels
from .sketches import ROLE_KEY, Role
from .sliders import attend_to
from .stacked_frames import StackedFrames
from .tissue_layers import tissue_options

AFTER = "qpat_after"
"""The key, in the metadata of a reopened layer, of what can only be set once it is in a viewer."""
_RECORD_FIELDS = tuple(field.name for field in fields(LayerRecord))


def capture_workspace(
    layers: Iterable[Any], panels: dict[str, Any] | None = None
) -> tuple[dict[str, Any], list[str]]:
    """Layers and the states of panels as they are now, and all of them that cannot be saved.

    The first is what `write_workspace` takes.
    """
    left_out: list[str] = []
    saved = (_saved(layer, left_out) for layer in layers if LIVE_KEY not in layer.metadata)
    return {"layers": list(filter(None, saved)), "panels": panels or {}}, left_out


def _saved(layer: Any, left_out: list[str]) -> dict[str, Any] | None:
    kind, data, options = layer_contents(layer)
    if kind not in KINDS or not can_store(data):
        left_out.append(f"the layer {layer.name}")
        return None

    def storable(values: dict[Any, Any], what: str) -> dict[Any, Any]:
        kept = {key: value for key, value in values.items() if can_store({key: value})}
        left_out.extend(f"the {what} {key} of {layer.name}" for key in values if key not in kept)
        return kept

    if "features" in options:
        features = options["features"] = storable(options["features"], "feature")
        if "feature_defaults" in options:
            options["feature_defaults"] = {
                key: options["feature_defaults"][key] for key in features
            }
    if colours_by_feature(layer):
        left_out.append(f"which feature colours {layer.name} (the colours themselves are kept)")
    about = None
    if KEY in layer.metadata:
        record = read_record(layer)
        about = {name: getattr(record, name) for name in _RECORD_FIELDS}
        about["attrs"] = storable(record.attrs, "attribute")
        about["coords"] = storable(record.coords, "coordinate")
    metadata = {key: value for key, value in layer.metadata.items() if key not in (KEY, AFTER)}
    return {
        "kind": kind,
        "data": data,
        "options": storable(options, "setting"),
        "settings": storable(layer_settings(layer), "setting"),
        "about": about,
        "metadata": storable(snapshot(metadata), "metadata"),
    }


def read_workspace_layers(path: str | Path) -> list[LayerData]:
    """The layers of saved work. The last one carries the panels' states."""
    work = read_workspace(path)
    with decoding(Path(path)):
        found = [_reopened(saved) for saved in entry(work, "layers", list)]
        panels = entry(work, "panels", dict)
        if "version" not in panels:
            _name_roles(found)
        _tie_to_scans(found)
        found = stack_earlier_work(found, entry(panels, "sliders", dict, {}))
        if found:
            found[-1].options["metadata"][AFTER]["panels"] = states = migrate_panels(panels)
            _choose_sketches(entry(states, "reconstruct", dict, {}), found)
            move_known_mua(found, entry(states, "infer", dict, {}))
    return found


def _name_roles(found: list[LayerData]) -> None:
    """Work whose panels have no version knew its sketches only by their names."""
    for _, options, kind in found:
        if kind == "shapes" and options["name"] in (Role.FIELD, Role.OUTLINE, Role.PROFILE_LINE):
            options["metadata"][ROLE_KEY] = options["name"]


def _tie_to_scans(found: list[LayerData]) -> None:
    """In the first release's work, a result names its scan only by the name of that scan's file."""
    ours = [options["metadata"] for _, options, _ in found if KEY in options["metadata"]]
    scans = [metadata[KEY].scan for metadata in ours if metadata[KEY].scan is not None]
    for metadata in ours:
        if SCAN_KEY not in metadata:
            source = read_provenance(metadata[KEY]).acquisition.source
            namesakes = {scan.checksum for scan in scans if source and scan.source == source}
            if len(namesakes) == 1:
                metadata[SCAN_KEY] = namesakes.pop()


def _choose_sketches(reconstruct: dict[str, Any], found: list[LayerData]) -> None:
    """Work from before Reconstruct had menus for them used the topmost field and outline."""
    for _, options, _ in reversed(found):
        if (role := options["metadata"].get(ROLE_KEY)) in (Role.FIELD, Role.OUTLINE):
            reconstruct.setdefault(role, options["name"])


def _reopened(saved: Any) -> LayerData:
    kind, data = entry(saved, "kind", str), entry(saved, "data", object)
    options = layer_options(kind, entry(saved, "options", dict))
    after = {"name": entry(options, "name", str), "settings": _settings(saved)}
    options["metadata"] = entry(saved, "metadata", dict) | {AFTER: after}
    if about := entry(saved, "about", dict, None):
        for name, kinds in (("dims", tuple), ("coords", dict), ("attrs", dict)):
            entry(about, name, kinds)
        record = LayerRecord(**{name: about.get(name) for name in _RECORD_FIELDS})
        options["metadata"][KEY] = record
        is_coloured = "colormap" in options or record.attrs.get("quantity") == "mask"
        if kind == "labels" and not is_coloured:
            options = tissue_options(attached_tissues(record)) | options
    can_be_painted = kind == "labels" and not options.get("multiscale")
    data = np.asarray(data) if can_be_painted else data
    if about and record.frame_table is not None:
        data = _stacked_again(data, record.frame_table)
    return LayerData(data, options, kind)


def _stacked_again(frames: Any, table: Any) -> StackedFrames:
    is_table = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind == "i"
    if not (is_table and table.size and np.ndim(frames) == 4 and table.max() < len(frames)):
        raise DamageError("the slices of a layer are not among its frames")
    return StackedFrames(frames, table)


def _settings(saved: dict[str, Any]) -> dict[str, Any]:
    """Before version 3 of the format there were only two, each with an entry of its own."""
    settings = entry(saved, "settings", dict, {})
    if (contour := entry(saved, "contour", int, None)) is not None:
        settings["contour"] = contour
    if (colorbar := entry(saved, "colorbar", bool, None)) is not None:
        settings["colorbar"] = {"visible": colorbar}
    return settings


def finish_opening(viewer: Any) -> None:
    """Give reopened layers the rest of their settings, and fill in the panels that are open."""
    renamed = {}
    for layer in list(viewer.layers):
        if not (after := layer.metadata.get(AFTER)):
            continue
        renamed[after["name"]] = layer.name  # napari numbers a name that is taken
        apply_settings(layer, after.pop("settings", {}))
        if open_panels(viewer):  # or else they wait for Measure
            del layer.metadata[AFTER]
            if states := after.get("panels"):
                restore_panels(viewer, states, renamed)


def _dropped(path: str) -> list[LayerData]:
    found = read_workspace_layers(path)
    if (viewer := napari.current_viewer()) is not None:
        attend_to(viewer)
        QTimer.singleShot(0, lambda: finish_opening(viewer))
    return found


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """What napari calls for a file that is dropped on it."""
    return _dropped if isinstance(path, str) and path.lower().endswith(SUFFIX) else None
