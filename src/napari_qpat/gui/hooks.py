"""What napari calls: the reader, the writer and the samples."""

from collections.abc import Callable
from pathlib import Path

import xarray as xr

from ..core.errors import InputError
from ..core.scan import Scan
from ..io.images import FORMATS, read_images, write_images
from ..io.scans import read_scan, scan_format
from ..io.writing import check_output
from ..workflows.inputs import reconstructed
from .layers import KEY, LayerData, image_from, layer_data, result_layers

_MODEL_RESULT = ("estimate", "uncertainty", "shared_uncertainty", "reliable", "mask")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Take scans and image files. A damaged one is taken too, so that the error can name it."""
    if not isinstance(path, str):
        return None
    try:
        ours = Path(path).suffix.lower() in FORMATS or scan_format(path)
    except InputError:
        ours = True
    return read_layers if ours else None


def read_layers(path: str | Path) -> list[LayerData]:
    """The layers of a scan or of a file of images."""
    if scan_format(path):
        return [scan_layer(read_scan(path))]
    images, stem = read_images(path), Path(path).name.partition(".")[0]
    whole = [
        name for name in _MODEL_RESULT if name in images and {"estimate", "reliable"} <= set(images)
    ]
    layers = [layer_data(image, str(name)) for name, image in images.items() if name not in whole]
    if len(images) == 1:
        layers[0][1]["name"] = stem
    layers += result_layers(images[whole], stem) if whole else []
    for _, options, _ in layers:
        options["metadata"]["path"] = str(Path(path).resolve())
    return sorted(layers, key=lambda layer: layer[2] == "labels")


def scan_layer(scan: Scan) -> LayerData:
    """A scan as its DAS image, reconstructed a plane at a time as the sliders move."""
    image = reconstructed(scan, "das", lazy=True, device="cpu")
    return layer_data(image, scan.source.partition(".")[0] or "scan", scan=scan)


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    """Save layers of one grid in one file. An estimate brings its model's whole result."""
    images: dict[str, xr.DataArray] = {}
    for data, state, _ in layers:
        check_output(path, inputs=[state["metadata"].get("path")])
        known = state["metadata"].get(KEY)
        if known and known.result is not None and "estimate" not in images:
            images |= {str(name): image for name, image in known.result.items()}
        else:
            images[state["name"].replace("/", "_")] = image_from(data, state)
    try:
        aligned = xr.align(*images.values(), join="exact")
    except ValueError as error:
        raise InputError("These layers lie on different grids; save them one at a time.") from error
    write_images(xr.Dataset(dict(zip(images, aligned, strict=True))), path)
    return [path]
