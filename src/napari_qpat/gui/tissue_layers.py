"""The names and colours of the tissues in a labels layer."""

from typing import Any

from napari.utils.colormaps import CyclicLabelColormap

from ..data.tissues import Tissues, attached_tissues, tissue_attrs, tissue_colour, tissue_name
from .layer_record import read_record, update_attrs

_FEWEST_COLOURS = 250
"""Labels beyond these, and beyond the named ones, repeat the colours."""
_MOST_COLOURS = 2**16 - 2
"""With the background's, as many as napari's colour map holds."""


def tissue_options(tissues: Tissues) -> dict[str, Any]:
    """The options of a labels layer that colour its tissues, and name them under the mouse."""
    count = min(max([_FEWEST_COLOURS, *tissues]), _MOST_COLOURS)
    colours = ["transparent", *(tissue_colour(label, tissues) for label in range(1, count + 1))]
    names = {
        "index": [0, *tissues],
        "name": ["", *(tissue_name(label, tissues) for label in tissues)],
    }
    return {"colormap": CyclicLabelColormap(colors=colours), "features": names}


def layer_tissues(layer: Any) -> Tissues:
    """The tissues that a labels layer names."""
    return attached_tissues(read_record(layer))


def update_tissues(layer: Any, tissues: Tissues) -> None:
    """Give some labels of a layer these names, colours and reference values."""
    tissues = {**layer_tissues(layer), **tissues}
    update_attrs(layer, tissue_attrs(tissues))
    for key, value in tissue_options(tissues).items():
        setattr(layer, key, value)
