"""The settings of the steps that choose the pixels and the speed of sound."""

from pydantic import Field, field_validator

from .base import Settings


class GridSettings(Settings):
    """The image's outer edges and pixel size. What is left out, the probe suggests."""

    x_mm: tuple[float, float] | None = None
    y_mm: tuple[float, float] | None = None
    spacing_mm: float | None = Field(None, ge=1e-4, le=100)

    @field_validator("x_mm", "y_mm")
    @classmethod
    def _edges_rise(cls, edges: tuple[float, float] | None) -> tuple[float, float] | None:
        if edges is not None and edges[1] <= edges[0]:
            raise ValueError(f"it is {edges}; give two edges, the lower first.")
        return edges


class FocusSettings(Settings):
    """Find each scan's speed of sound."""

    frame: int | None = Field(None, ge=0)
    """By default the middle one."""
