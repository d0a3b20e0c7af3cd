"""Which scan and slices a drawing or a truth is for.

Each has a scan of its own, and the positions that its coordinates state; with none, it is for all
that scan's slices. The user can lend it to another scan or slice, by choosing it there. All this
lies in the layer's metadata, so saved work keeps it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data.positions import SAME_POSITION_MM
from ..data.snapshot import identifying_checksum
from ..errors import InputError
from ..io.layer_keys import LOANS_KEY, SCAN_KEY
from .layer_record import layer_provenance, read_record
from .stacked_frames import own_array

SCAN_ATTRIBUTE = "drawn_on"
"""Holds `SCAN_KEY` in a file of labels."""
ONE_SLICE_KEY = "qpat_only_at"
"""Of a stack that is right for only one of its slices: the position of that one."""
_PICTURE_KEY = "qpat_picture"

Position = float | None
"""In mm; None where a scan states none."""


def own_scan(layer: Any) -> str:
    """The scan that a layer was made from or drawn on; empty if that is not known."""
    if (scan := read_record(layer).scan) is not None:
        return scan.checksum
    return layer.metadata.get(SCAN_KEY) or layer_provenance(layer).source_checksum


def scan_identity(image_layer: Any) -> str:
    """What tells the scan behind an image from any other. One from no scan stands for itself."""
    if scan := own_scan(image_layer):
        return scan
    if _PICTURE_KEY not in image_layer.metadata:
        image_layer.metadata[_PICTURE_KEY] = picture_identity(image_layer.data)
    return image_layer.metadata[_PICTURE_KEY]


def picture_identity(array: Any) -> str:
    """What tells an image's array from any other."""
    array = own_array(array)
    return identifying_checksum(np.asarray(array[index]) for index in np.ndindex(array.shape[:-2]))


def layer_positions(layer: Any) -> tuple[Position, ...]:
    """The position of each frame of a layer; only None if it states none."""
    stated = read_record(layer).coords.get("position")
    return (None,) if stated is None else tuple(np.ravel(stated.values).tolist())


def is_among(position: Position, positions: Iterable[Position]) -> bool:
    """Whether a slice is one of some others, as far as their positions can tell."""
    return position is None or any(
        other is None or abs(other - position) <= SAME_POSITION_MM for other in positions
    )


def loans(layer: Any, scan: str) -> list[Position]:
    """The slices of a scan to which the user has lent a layer."""
    return [position for lent_to, position in layer.metadata.get(LOANS_KEY, ()) if lent_to == scan]


def serves(layer: Any, scan: str, positions: Iterable[Position]) -> bool:
    """Whether a layer is for any of these slices. One of no known scan may be for any scan."""
    own = layer_positions(layer) if own_scan(layer) in (scan, "") else ()
    served = {*own, *loans(layer, scan)}
    return bool(served) and any(is_among(position, served) for position in set(positions))


def lend(layer: Any, scan: str, position: Position) -> None:
    """Let a layer serve a slice that is not its own; with None, every slice of the scan."""
    layer.metadata[LOANS_KEY] = [*layer.metadata.get(LOANS_KEY, ()), [scan, position]]


def end_loans(layer: Any, scan: str, position: Position = None) -> None:
    """Take a layer back from a slice that it was lent to; by default from all of a scan's."""
    layer.metadata[LOANS_KEY] = [
        [lent_to, lent_at]
        for lent_to, lent_at in layer.metadata.get(LOANS_KEY, ())
        if lent_to != scan or not is_among(position, [lent_at])
    ]


def describe_owner(layer: Any, scan: str) -> str:
    """What a layer belongs to, said to one who looks at a slice that it does not serve."""
    if own_scan(layer) not in (scan, ""):
        return f"“{layer.name}” belongs to another scan"
    positions = layer_positions(layer)
    if len(set(positions)) == 1 and positions[0] is not None:
        return f"“{layer.name}” belongs to the slice at {positions[0]:g} mm"
    return f"“{layer.name}” belongs to other slices"


def require_every_slice(name: str, metadata: dict[str, Any]) -> None:
    """Refuse to use all of a scan's layer while it shows one slice's field or outline."""
    if (position := metadata.get(ONE_SLICE_KEY)) is not None:
        raise InputError(
            f"The field or outline of {name} is for the slice at {position:g} mm only. In "
            "Reconstruct, click Reconstruct to get that slice, or tick Use on every slice."
        )
