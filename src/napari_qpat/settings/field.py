"""The settings of the steps that choose the pixels and the speed of sound."""

from pydantic import field_validator

from .base import Settings
from .display import Display, setting


class GridSettings(Settings):
    """The image's outer edges and pixel size. What is left out, the scan suggests."""

    x_mm: tuple[float, float] | None = setting(None, "Field along x", Display(unit="mm"))
    """The left and right edges, in mm."""
    y_mm: tuple[float, float] | None = setting(None, "Field along y", Display(unit="mm"))
    """The top and bottom edges, in mm."""
    z_mm: tuple[float, float] | None = setting(None, "Field along z", Display(unit="mm"))
    """For a 3-D array, the near and far faces of the volume, in mm."""
    spacing_mm: float | None = setting(
        None, "Pixel size", Display(unit="mm", unset="automatic"), ge=1e-4, le=100
    )
    """The side of a pixel, in mm. By default the probe suggests it."""

    @field_validator("x_mm", "y_mm", "z_mm")
    @classmethod
    def _edges_rise(cls, edges: tuple[float, float] | None) -> tuple[float, float] | None:
        if edges is not None and edges[1] <= edges[0]:
            raise ValueError(f"it is {edges}; give two edges, the lower first.")
        return edges


class FocusSettings(Settings):
    """Find each scan's speed of sound."""

    frame: int | None = setting(None, "Frame", Display(unset="the middle one"), ge=0)
    """The frame to focus on, counted from 0. By default the middle one."""
