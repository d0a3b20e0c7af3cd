"""What napari calls to open a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..acoustics.channels import channels
from ..data.scan import Scan
from ..errors import InputError, warn
from ..io.containers.members import container_kind
from ..io.images.files import all_images, image_format, project_format
from ..io.reading import decoding
from ..io.scans.opening import is_folder_of_files, read_scan, seems_scan
from ..pipeline.reconstruction import live_image
from ..settings.answers import Unanswered
from .layer_files import offer_writers_first
from .layer_record import KEY
from .layers import LayerData, at_their_slices, layer_data
from .ownership import SCAN_KEY, picture_identity
from .results import find_result, oxygen_layers, result_layers
from .sliders import attend_to
from .ultrasound import over_their_ultrasound

_MOST_WITH_MAPS = 256
"""Pulses. The images stored with a longer scan would hold up its first frame."""


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    """Take scans and image files. A damaged one is taken too, so that the error can name it."""
    if not isinstance(path, str):
        return None
    try:
        return _dropped if _is_ours(Path(path)) else None
    except InputError:
        return _dropped


def _is_ours(path: Path) -> bool:
    """HDF5 holds all sorts of things, so any but those that we know are left to other plugins."""
    with decoding(path):
        if path.is_dir() or (container_kind(path) == "HDF5" and path.suffix.lower() != ".nc"):
            return seems_scan(path) or bool(project_format(path))
        return bool(image_format(path)) or seems_scan(path)


def _dropped(path: str) -> list[Any]:
    """The layers of a file, or a form for what it lacks, which adds them itself."""
    import napari

    offer_writers_first()
    if (viewer := napari.current_viewer()) is not None:
        attend_to(viewer)
    # The files of a folder may as well be separate scans, so they are not joined unseen.
    if viewer is None or not is_folder_of_files(Path(path)):
        try:
            return at_their_slices(read_layers(path), viewer.layers if viewer else ())
        except Unanswered:
            if viewer is None:
                raise
    show_open_form(viewer, path)
    return [(None,)]


def show_open_form(viewer: Any, path: str | Path) -> Any:
    """Show the form for a scan, over the viewer's window."""
    from qtpy.QtWidgets import QApplication, QMainWindow

    from .open_form import OpenForm

    windows = [one for one in QApplication.topLevelWidgets() if isinstance(one, QMainWindow)]
    form = OpenForm(viewer, path, max(windows, key=lambda one: one.isActiveWindow()))
    form.show()
    return form


def read_layers(path: str | Path) -> list[LayerData]:
    """The layers of a scan or of a file of images.

    A short scan of SIMPA's or PATATO's brings the maps and regions in its file, hidden beneath it.
    """
    if not seems_scan(path):
        return image_layers(path)
    scan = read_scan(path)
    if faults := channels(scan).faults():
        warn(f"{scan.source} has faulty channels; see Signals in the Reconstruct panel. {faults}")
    beside = []
    try:
        if scan.frames * scan.wavelengths <= _MOST_WITH_MAPS and project_format(path):
            beside = _stored_layers(path)
    except InputError as error:
        warn(f"The signals were opened without their images. {error}")
    for _, options, _ in beside:
        options["visible"] = False
    return _labels_on_top(tie_together([*beside, scan_layer(scan, path)]))


def image_layers(path: str | Path) -> list[LayerData]:
    """The layers of a file of images, with labels on top."""
    return _labels_on_top(tie_together(_stored_layers(path)))


def _labels_on_top(layers: list[LayerData]) -> list[LayerData]:
    return sorted(layers, key=lambda layer: layer.kind == "labels")


def _stored_layers(path: str | Path) -> list[LayerData]:
    images, stem = all_images(path), Path(path).name.partition(".")[0]
    result = find_result(images)
    layers = [layer_data(image, name) for name, image in images.items() if name not in result]
    if len(images) == 1:
        layers[0].options["name"] = stem
    if result:
        layers += (result_layers if "estimate" in result else oxygen_layers)(result, stem)
    for _, options, _ in layers:
        options["metadata"]["path"] = str(Path(path).resolve())
    return layers


def scan_layer(scan: Scan, path: str | Path | None = None) -> LayerData:
    """A scan as its DAS image, reconstructed a plane at a time as the sliders move."""
    image = live_image(scan)
    layer = layer_data(image, scan.source.partition(".")[0] or "scan", scan=scan)
    if path is not None:
        layer.options["metadata"]["path"] = str(Path(path).resolve())
    return layer


def tie_together(layers: list[LayerData]) -> list[LayerData]:
    """Give the labels and truths that come with a scan, or with its image, to that scan.

    Any ultrasound goes beneath them.
    """
    scan = next((layer.scan for layer in layers if layer.kind == "image" and layer.scan), "")
    for array, options, _ in layers:
        if not scan and options["metadata"][KEY].attrs.get("quantity") == "pressure":
            scan = picture_identity(array)
    for layer in layers:
        if not layer.scan:
            layer.options["metadata"][SCAN_KEY] = scan
    return over_their_ultrasound(layers)
