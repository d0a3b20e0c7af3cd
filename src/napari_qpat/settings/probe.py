"""The numbers that describe a probe of a regular shape. `Probe` checks their ranges."""

from .base import Settings
from .display import Display, setting

NEEDED = ("elements", "pitch_mm", "radius_mm", "span_deg", "columns", "rows")
"""The settings that a shape which has them cannot do without."""


class _ShapeSettings(Settings):
    elements: int | None = setting(None, "Elements", Display(unset="needed"), ge=1)
    """How many elements the probe has."""


class LineSettings(_ShapeSettings):
    """A linear array, as for `Probe.line`."""

    pitch_mm: float | None = setting(None, "Pitch", Display(unit="mm", unset="needed"), gt=0)
    """From the centre of one element to that of the next, in mm."""


class MatrixSettings(Settings):
    """A flat matrix that faces +z, as for `Probe.matrix`."""

    columns: int | None = setting(None, "Elements along x", Display(unset="needed"), ge=1)
    """The channels run along x first."""
    rows: int | None = setting(None, "Elements along y", Display(unset="needed"), ge=1)
    """How many rows of elements there are."""
    pitch_mm: float | None = setting(None, "Pitch", Display(unit="mm", unset="needed"), gt=0)
    """From the centre of one element to that of the next, in mm."""


class ArcSettings(_ShapeSettings):
    """An arc or a ring, as for `Probe.arc`."""

    radius_mm: float | None = setting(None, "Radius", Display(unit="mm", unset="needed"), gt=0)
    """From the centre to the elements, in mm."""
    span_deg: float | None = setting(
        None, "Span", Display(unit="°", unset="needed; 360 is a ring"), gt=0, le=360
    )
    """The angle that the elements cover, in degrees. 360 is a ring."""
    middle_deg: float | None = setting(None, "Middle", Display(unit="°", unset="90"))
    """The direction of the arc's middle, in degrees from +x toward +y."""
    first_deg: float | None = setting(
        None, "First element at", Display(unit="°", unset="as the middle implies")
    )
    """The direction of the first element, in degrees from +x toward +y, in place of the middle."""
    anticlockwise: bool = setting(False, "Numbered anticlockwise")
    """From +x toward −y, which is anticlockwise in the viewer, where y points down."""
