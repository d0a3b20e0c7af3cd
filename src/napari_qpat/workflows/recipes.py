"""Recipes: the steps from a scan to its table, with their settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, model_validator

from ..core.analysis_settings import InferSettings, InvertSettings, UnmixSettings
from ..core.answers import Answers
from ..core.grid import Grid
from ..core.method_settings import METHODS
from ..core.scan import SPEED_RANGE
from ..core.settings import Settings
from ..learning.card import model_path

VERSION = 1


class ReadSettings(Answers):
    """The arguments of `read_scan`, with their ranges checked before any scan is opened."""

    answers: str | None = None
    """A file of saved answers. The other settings take their place."""
    probe: str | None = None
    """A preset, a probe file or a table of positions."""
    sampling_rate_mhz: float | None = Field(None, ge=0.1, le=10_000)
    speed_of_sound: float | None = Field(None, ge=SPEED_RANGE[0], le=SPEED_RANGE[1])
    start_us: float | None = Field(None, ge=-1e4, le=1e4)


class ImageSettings(Settings):
    """Start from files of images in place of scans, as for `read_images`."""

    variable: str = ""
    """Which image of a file that holds several."""
    spacing_mm: float | None = Field(None, ge=1e-5, le=100)
    stack: Literal["first", "last"] | None = None


class GridSettings(Settings):
    """The image's outer edges and pixel size. What is left out, the probe suggests."""

    x_mm: tuple[float, float] | None = None
    y_mm: tuple[float, float] | None = None
    spacing_mm: float | None = Field(None, ge=1e-4, le=100)

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        spacing = self.spacing_mm or 0.1
        Grid(self.x_mm or (0, spacing), self.y_mm or (0, spacing), spacing)
        return self


class FocusSettings(Settings):
    """Find each scan's speed of sound."""

    frame: int | None = Field(None, ge=0)
    """By default the middle one."""


class MediumSettings(Settings):
    """What was drawn for inference or inversion: a folder with a file per scan, or one file."""

    masks: str | None = None
    """Non-zero in the medium. By default it is found."""
    labels: str | None = None
    """The regions that known_mua and grueneisen name."""


class MeasureSettings(Settings):
    """The table of tissues."""

    labels: str | None = None
    """A folder with a file per scan, or one file for all. By default the whole medium or image."""


_STAGES: tuple[dict[str, type[Settings]], ...] = (
    {"read": ReadSettings, "images": ImageSettings},
    {"grid": GridSettings},
    {"focus": FocusSettings},
    dict(METHODS),
    {"medium": MediumSettings},
    {"infer": InferSettings, "invert": InvertSettings},
    {"unmix": UnmixSettings},
    {"measure": MeasureSettings},
)
"""In the order of the work. A recipe has at most one step of each stage."""
STEPS = {name: kind for stage in _STAGES for name, kind in stage.items()}
STAGE_OF = {name: number for number, stage in enumerate(_STAGES) for name in stage}
PATHS = ("answers", "probe", "model", "calibration", "spectra", "masks", "labels")
"""The settings that may name a file or folder."""


@dataclass(frozen=True)
class Recipe:
    """Checked steps, by name. `read_recipe` makes one."""

    steps: Mapping[str, Any]

    @property
    def method(self) -> str | None:
        """The step that reconstructs; None if the recipe starts from images."""
        return next((name for name in self.steps if name in METHODS), None)

    @property
    def estimator(self) -> InferSettings | InvertSettings | None:
        """The settings of the step that infers or inverts."""
        return self.steps.get("infer") or self.steps.get("invert")

    def settings(self, step: str) -> Any:
        """A step's settings, or its defaults if the recipe does not have it."""
        return self.steps.get(step) or STEPS[step]()

    def with_steps(self, **steps: Settings | None) -> "Recipe":
        """The recipe with these steps added, replaced or, for None, removed."""
        kept = {name: one for name, one in {**self.steps, **steps}.items() if one is not None}
        return Recipe(dict(sorted(kept.items(), key=lambda step: STAGE_OF[step[0]])))

    def files(self) -> list[Path]:
        """The models, probes, spectra and other single files that the steps read."""
        named = [(k, v) for step in self.steps.values() for k, v in step if k in PATHS and v]
        paths = [model_path(v) if key == "model" else Path(v) for key, v in named]
        return [path for path in paths if path.is_absolute() and path.is_file()]

    def text(self, folder: Path | None = None) -> str:
        """As YAML, without the defaults. Paths within `folder` are written relative to it."""
        lines = [f"version: {VERSION}", "steps:"]
        for name, settings in self.steps.items():
            values = settings.model_dump(mode="json", exclude_defaults=True)
            for key in set(values) & set(PATHS):
                if folder and Path(values[key]).is_relative_to(folder):
                    values[key] = f"./{Path(values[key]).relative_to(folder).as_posix()}"
            flow = yaml.safe_dump(
                values, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**9
            )
            lines.append(f"  - {name}: {flow.strip()}" if values else f"  - {name}")
        return "\n".join(lines) + "\n"
