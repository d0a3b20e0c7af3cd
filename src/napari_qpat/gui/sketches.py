"""Shapes layers on which the user draws for a panel. Each is known by its role, not its name."""

from enum import StrEnum
from typing import Any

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


def find_sketch(viewer: Any, role: Role) -> Any:
    """The topmost layer with this role, or None."""
    found = [layer for layer in viewer.layers if layer.metadata.get(ROLE_KEY) == role]
    return found[-1] if found else None


def start_drawing(viewer: Any, role: Role) -> Any:
    """Put a sketch under the mouse, adding its layer if there is none."""
    layer = find_sketch(viewer, role)
    if layer is None:
        layer = viewer.add_shapes(
            name=role.value,
            metadata={ROLE_KEY: role.value},
            ndim=2,
            units="mm",
            face_color="transparent",
            edge_color="cyan",
            edge_width=_EDGE_WIDTH_MM,
        )
    viewer.layers.selection.active = layer
    layer.visible, layer.mode = True, _MODES[role]
    return layer
