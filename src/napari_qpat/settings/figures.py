"""The settings of figures and movies."""

from typing import Any, Literal

from pydantic import NonNegativeInt, field_validator

from .base import Settings, split_words
from .display import Display, setting
from .selection import SelectSettings
from .wavelengths import Wavelengths


class LookSettings(Settings):
    """What figures and movies share."""

    x_mm: tuple[float, float] | None = setting(
        None, "Crop x (mm)", Display(unset="all; as in -5, 5")
    )
    """Show only this part, as its left and right edges in mm, as in -5,5."""
    y_mm: tuple[float, float] | None = setting(
        None, "Crop y (mm)", Display(unset="all; as in 0, 20")
    )
    """Show only this part, as its top and bottom edges in mm."""
    columns: int | None = setting(None, "Columns", Display(unset="automatic"), ge=1, le=12)
    """The number of pictures side by side."""
    shared_colours: bool = setting(True, "One colour bar for each quantity")
    """Show all images of one quantity and unit on one range of colours."""
    limits: tuple[float, float] | None = setting(None, "Range of colours")
    """The values at the two ends of the colour bar, as in 0,0.05. By default they are found."""
    colormap: str | None = setting(None, "Colour map")
    """One of matplotlib's, such as viridis. By default each quantity has its own."""

    @field_validator("limits", "x_mm", "y_mm", mode="before")
    @classmethod
    def _two_values(cls, value: Any) -> Any:
        value = split_words(value)
        if value is not None and (not hasattr(value, "__len__") or len(value) != 2):
            raise ValueError("give the lowest and the highest value, with a comma between them.")
        return value

    @field_validator("limits", "x_mm", "y_mm")
    @classmethod
    def _rise(cls, limits: tuple[float, float] | None) -> tuple[float, float] | None:
        if limits is not None and limits[1] <= limits[0]:
            raise ValueError(f"they are {limits}; give the lower first.")
        return limits


class FigureSettings(LookSettings, SelectSettings):
    """A figure for a paper."""

    frames: tuple[NonNegativeInt, ...] = setting(
        (), "Frames", Display(unset="the one in view; or as in 0, 20, 40")
    )
    """A picture for each of these frames, counted from 0, as in 0, 7-9. By default the first."""
    wavelengths_nm: Wavelengths = setting(
        (), "Wavelengths (nm)", Display(unset="the one in view; or as in 700, 850")
    )
    """A picture for each of these wavelengths, in nm. By default the first."""
    width_mm: float | None = setting(
        None, "Width", Display(unit="mm", unset="85, or 180 for many"), ge=40, le=1000
    )
    """The figure's width: by default 85 mm, one column, or for more than two pictures 180 mm."""
    font_pt: float = setting(7.0, "Size of text", Display(unit="pt"), ge=4, le=36)
    """The size of all text, in points."""
    dpi: int = setting(600, "Resolution of a PNG", Display(unit="dpi"), ge=50, le=1200)
    """Dots per inch of a PNG. A PDF or SVG holds each image's own pixels."""


class MovieSettings(LookSettings):
    """A movie of a stack."""

    through: Literal["auto", "time", "position", "wavelength"] = setting("auto", "Play through")
    """What changes. auto takes the first of time, position and wavelength that does."""
    frame: int | None = setting(None, "Frame", ge=0)
    """Keep to this frame's position, or through wavelengths to this frame. By default the first."""
    wavelength_nm: float | None = setting(None, "Wavelength", Display(unit="nm"), gt=0)
    """The wavelength to show, in nm. By default the first."""
    duration_s: float | None = setting(
        None, "Length", Display(unit="s", unset="automatic"), ge=0.1, le=600
    )
    """How long the movie plays, in s. By default long enough to show each frame, up to 60 s."""
    width_px: int | None = setting(
        None, "Width", Display(unit="pixels", unset="automatic"), ge=200, le=3840
    )
    """The movie's width in pixels. By default 640, or for more than two pictures 1280."""
