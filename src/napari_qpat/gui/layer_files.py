"""What napari calls to save layers as files, as on Ctrl+S."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import napari
import npe2
import xarray as xr
from napari.utils import notifications

from ..data.images import has_spacing, quantity_attrs
from ..data.overlays import match_stack
from ..data.ultrasound import is_ultrasound, on_pixels_of
from ..errors import InputError, collecting_warnings
from ..io.images.files import writable_suffixes, write_images
from ..io.scans.ipasc import write_scan
from ..io.writing import check_output
from ..measure.table import main_variable
from .fit_table import findings_of
from .layer_record import UNFINISHED_KEY, record_in, shown_result
from .layers import image_from, is_grey_stack, space_coords
from .ownership import SCAN_ATTRIBUTE, SCAN_KEY, require_every_slice
from .transforms import in_world, is_turned, mm_per, state_to_world
from .ultrasound import with_shown_place

_NAPARI = "napari"
_TIFF = (".tif", ".tiff")


def offer_writers_first() -> None:
    """Put our formats first in napari's Save dialog, since its own drop a layer's size and place.

    The dialog writes with its first entry, whatever suffix is typed, and lists plugins in the order
    in which they happened to be found. npe2 has no public way to set that order.
    """
    writers = npe2.PluginManager.instance()._contrib._writers
    writers.sort(key=lambda entry: entry[-1].plugin_name == _NAPARI)


@contextmanager
def _aloud() -> Iterator[None]:
    """napari's saving hides warnings, and takes an `InputError` to mean that there is no writer."""
    try:
        with collecting_warnings() as notes:
            yield
    except InputError as error:
        raise OSError(str(error)) from None
    if notes:
        notifications.show_warning(" ".join(dict.fromkeys(notes)))


@_aloud()
def write_scan_layer(path: str, data: Any, state: dict[str, Any]) -> list[str]:
    """Save the signals behind a scan's layer as IPASC, with its present probe and speed."""
    scan = record_in(state["metadata"], data).scan
    if scan is None:
        raise InputError(f"{state['name']} has no signals; choose a scan's own layer, or save .nc.")
    if (viewer := napari.current_viewer()) is not None:
        scan = with_shown_place(viewer, scan)
    write_scan(scan, check_output(path, inputs=[state["metadata"].get("path")]))
    return [path]


@_aloud()
def write_layers(path: str, layers: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """Save layers of one grid in one file. An estimate brings its model's whole result.

    Other formats, and layers that are no concern of ours, are left to napari.
    """
    for _, state, _ in layers:
        if state["metadata"].get(UNFINISHED_KEY):
            raise InputError(f"{state['name']} is not finished; reconstruct again, and save that.")
        require_every_slice(state["name"], state["metadata"])
    are_ours = all(_is_ours(data, state) for data, state, _ in layers)
    if are_ours and not Path(path).suffix:
        path += ".nc"
    suffixes = [one for one in writable_suffixes() if are_ours or one not in _TIFF]
    if not path.lower().endswith((*suffixes, ".ome.tif")):
        return _write_with_napari(path, layers)
    images: dict[str, xr.DataArray] = {}
    findings = None
    for data, state, kind in layers:
        check_output(path, inputs=[state["metadata"].get("path")])
        images |= _images(data, state, kind, with_result=not main_variable(images))
        result = record_in(state["metadata"], data).result
        if result is not None and main_variable(images) and findings is None:
            findings = findings_of(result)
    write_images(_on_one_grid(images).assign_attrs(findings.attrs() if findings else {}), path)
    return [path]


def _is_ours(data: Any, state: dict[str, Any]) -> bool:
    """Whether a layer is a grey image or labels with a pixel size."""
    return is_grey_stack(data, state) and all(map(mm_per, state["units"][-2:]))


def _write_with_napari(path: str, layers: list[Any]) -> list[str]:
    try:
        # npe2 compares the start of each command's name, and ours start with "napari" too.
        return npe2.write(path, layers, plugin_name=f"{_NAPARI}.")
    except ValueError as error:
        raise InputError(f"{path} cannot be written in that format; end it in .nc.") from error


def _images(
    data: Any, state: dict[str, Any], kind: str, with_result: bool
) -> dict[str, xr.DataArray]:
    """A layer's images by name, with coordinates that hold its whole transform."""
    image, name = image_from(data, state), state["name"]
    if kind == "labels" and "quantity" not in image.attrs:
        image = image.assign_attrs(quantity_attrs("labels"))
    if kind == "labels" and (scan := state["metadata"].get(SCAN_KEY)):
        image = image.assign_attrs({SCAN_ATTRIBUTE: scan})
    images = {name.replace("/", "_"): image}
    record = record_in(state["metadata"], data)
    result = shown_result(record, image)
    if with_result and result is not None:
        if has_spacing(image):
            result = result.assign_coords(space_coords(image))
        images = {str(variable): one for variable, one in result.items()}
    if has_spacing(image) and is_turned(state):
        made_on = record.plane or image
        to_world = state_to_world(state)
        return {key: in_world(one, to_world, name, made_on) for key, one in images.items()}
    return images


def _has_fewer_frames(image: xr.DataArray, stack: xr.DataArray) -> bool:
    """Whether an image is of one slice, or has one frame for all the repeats at each position."""
    if "frame" not in image.dims:
        return True
    is_by_position = "position" in image.coords and "frame" not in image.coords
    return is_by_position and image.sizes["frame"] < stack.sizes.get("frame", 1)


def _on_one_grid(images: dict[str, xr.DataArray]) -> xr.Dataset:
    """A file has one set of frames, so a drawing of one slice is put on that slice's frames."""
    stack = max(images.values(), key=lambda one: (not is_ultrasound(one), one.ndim, one.size))
    for name, image in images.items():
        if image is not stack and is_ultrasound(image):
            images[name] = on_pixels_of(image, stack)
        elif image is not stack and "position" in stack.coords and _has_fewer_frames(image, stack):
            fitted = match_stack(image, stack, name)
            images[name] = fitted.drop_vars(["position", "frame", "time"], errors="ignore")
    try:
        aligned = xr.align(*images.values(), join="exact")
        return xr.Dataset(dict(zip(images, aligned, strict=True)))
    except ValueError as error:
        raise InputError("These layers lie on different grids; save them one at a time.") from error
