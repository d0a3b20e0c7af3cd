"""What napari calls: the reader, the writer and the samples."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from ..acoustics.channels import channels
from ..data.scan import Scan
from ..errors import InputError, warn
from ..io.containers.members import container_kind
from ..io.images.files import all_images, image_format, project_format, write_images
from ..io.reading import reading
from ..io.scans.ipasc import write_scan
from ..io.scans.opening import read_scan, seems_scan
from ..io.writing import check_output
from ..pipeline.reconstruction import run_method
from ..settings.answers import Unanswered
from .layer_record import KEY
from .layers import LayerData, image_from, layer_data
from .results import find_result, result_layers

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
    with reading(path):
        if path.is_dir() or (container_kind(path) == "HDF5" and path.suffix.lower() != ".nc"):
            return seems_scan(path) or bool(project_format(path))
        return bool(image_format(path)) or seems_scan(path)


def _dropped(path: str) -> list[Any]:
    """The layers of a file, or a form for what it lacks, which adds them itself."""
    import napari

    try:
        return read_layers(path)
    except Unanswered:
        if (viewer := napari.current_viewer()) is None:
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
            beside = image_layers(path)
    except InputError as error:
        warn(f"The signals were opened without their images. {error}")
    for _, options, _ in beside:
        options["visible"] = False
    return sorted([*beside, scan_layer(scan, path)], key=lambda layer: layer.kind == "labels")


def image_layers(path: str | Path) -> list[LayerData]:
    """The layers of a file of images, with labels on top."""
    images, stem = all_images(path), Path(path).name.partition(".")[0]
    result = find_result(images)
    layers = [layer_data(image, name) for name, image in images.items() if name not in result]
    if len(images) == 1:
        layers[0].options["name"] = stem
    if result:
        layers += result_layers(result, stem)
    for _, options, _ in layers:
        options["metadata"]["path"] = str(Path(path).resolve())
    return sorted(layers, key=lambda layer: layer.kind == "labels")


def scan_layer(scan: Scan, path: str | Path | None = None) -> LayerData:
    """A scan as its DAS image, reconstructed a plane at a time as the sliders move."""
    image = run_method(scan, "das", lazy=True, device="cpu")
    layer = layer_data(image, scan.source.partition(".")[0] or "scan", scan=scan)
    if path is not None:
        layer.options["metadata"]["path"] = str(Path(path).resolve())
    return layer


@contextmanager
def _failing_aloud() -> Iterator[None]:
    """`layer.save` takes a `ValueError`, as `InputError` is, to mean that there is no writer."""
    try:
        yield
    except InputError as error:
        raise OSError(str(error)) from None


@_failing_aloud()
def write_scan_layer(path: str, data: Any, state: dict[str, Any]) -> list[str]:
    """Save the signals behind a scan's layer as IPASC, with its present probe and speed."""
    scan = getattr(state["metadata"].get(KEY), "scan", None)
    if scan is None:
        raise InputError(f"{state['name']} has no signals; choose a scan's own layer, or save .nc.")
    write_scan(scan, check_output(path, inputs=[state["metadata"].get("path")]))
    return [path]


@_failing_aloud()
def write_layers(path: str, layers: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """Save layers of one grid in one file. An estimate brings its model's whole result."""
    images: dict[str, xr.DataArray] = {}
    for data, state, _ in layers:
        check_output(path, inputs=[state["metadata"].get("path")])
        record = state["metadata"].get(KEY)
        if record and record.result is not None and "estimate" not in images:
            images |= {str(name): image for name, image in record.result.items()}
        else:
            images[state["name"].replace("/", "_")] = image_from(data, state)
    try:
        aligned = xr.align(*images.values(), join="exact")
    except ValueError as error:
        raise InputError("These layers lie on different grids; save them one at a time.") from error
    write_images(xr.Dataset(dict(zip(images, aligned, strict=True))), path)
    return [path]
