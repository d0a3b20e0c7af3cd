"""The settings of the step that makes a volume of slices."""

from .base import Settings
from .display import Display, setting


class VolumeSettings(Settings):
    """Lay the frames along z by their positions, and measure each region whole."""

    step_mm: float | None = setting(
        None, "Step (mm)", Display(unset="from the positions"), ge=1e-5, le=100
    )
    """The distance from each frame to the next, only for a stack that states no positions."""
