"""Shapes layers on which the user draws for a panel. Each is known by its role, not its name."""

from enum import StrEnum
from typing import Any

from .ownership import SCAN_KEY, own_scan

ROLE_KEY = "qpat_role"
_EDGE_WIDTH_MM = 0.08


class Role(StrEnum):
    """What a sketch is for. Saved work holds these values, and each is a new layer's name."""

    FIELD = "field"
    OUTLINE = "outline"
    PROFILE_LINE = "profile line"
    TISSUE_SHAPE = "shape"


_MODES = {
    Role.FIELD: "add_rectangle",
    Role.OUTLINE: "add_polygon",
    Role.PROFILE_LINE: "add_line",
    Role.TISSUE_SHAPE: "add_ellipse",
}


def has_role(layer: Any, role: Role) -> bool:
    """Whether a layer is a sketch for this purpose."""
    return layer.metadata.get(ROLE_KEY) == role


def find_sketch(viewer: Any, role: Role, scan: str = "") -> Any:
    """The topmost layer with this role, or None. It is not another scan's."""
    found = [one for one in viewer.layers if has_role(one, role) and own_scan(one) in (scan, "")]
    return found[-1] if found else None


def new_sketch(viewer: Any, role: Role, scan: str = "") -> Any:
    """Add an empty layer to draw on."""
    return viewer.add_shapes(
        name=role.value,
        metadata={ROLE_KEY: role.value, SCAN_KEY: scan},
        ndim=2,
        units="mm",
        face_color="transparent",
        edge_color="cyan",
        edge_width=_EDGE_WIDTH_MM,
    )


def start_drawing(viewer: Any, layer: Any) -> Any:
    """Put a sketch under the mouse."""
    viewer.layers.selection.active = layer
    layer.visible, layer.mode = True, _MODES[layer.metadata[ROLE_KEY]]
    return layer
