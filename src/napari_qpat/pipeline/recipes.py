"""Recipes: the steps from a scan to its table, with their settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..learning.card import model_path
from ..settings.absorption import InferSettings, InvertSettings
from ..settings.base import Settings
from ..settings.regions import MeasureSettings
from ..settings.signal_fit import QuantifySettings
from .steps import SIGNAL_FITS, STEPS, Stage

VERSION = 2
"""Version 1 is the same, without the steps pulse, select and threshold or anything embedded."""
NOT_SHOWN = "(not shown)"
_ONE_LINE = 10**9
"""A width at which YAML never folds a step."""
_LONGEST_SHOWN = 200
"""Characters of a calibration, probe or image that a brief text still shows."""


@dataclass(frozen=True)
class Recipe:
    """Checked steps, by name. `read_recipe` and `recipe_of` make one."""

    steps: Mapping[str, Any]
    caveats: tuple[str, ...] = field(default=(), compare=False)
    """What its user has to check. They are written as comments."""

    def step_at(self, stage: Stage) -> str | None:
        """The name of the recipe's step of one stage, if it has one."""
        return next((name for name in self.steps if STEPS[name].stage is stage), None)

    @property
    def method(self) -> str | None:
        """The step that reconstructs; None if the recipe starts from images, or has a `fit`."""
        return self.step_at(Stage.RECONSTRUCT)

    @property
    def fit(self) -> str | None:
        """The step that fits the scan's signals, if the recipe has one."""
        return next((name for name in SIGNAL_FITS if name in self.steps), None)

    @property
    def estimator(self) -> InferSettings | InvertSettings | QuantifySettings | None:
        """The settings of the step that infers, inverts or fits the signals."""
        name = self.step_at(Stage.ESTIMATE)
        return self.steps[name] if name else None

    def settings(self, step: str) -> Any:
        """A step's settings, or its defaults if the recipe does not have it."""
        return self.steps.get(step) or STEPS[step].settings()

    def with_steps(self, **steps: Settings | None) -> "Recipe":
        """The recipe with these steps added, replaced or, for None, removed."""
        merged = {**self.steps, **steps}
        names = [name for name, settings in merged.items() if settings is not None]
        names.sort(key=lambda name: STEPS[name].stage)
        return replace(self, steps={name: merged[name] for name in names})

    def with_labels(self, labels: str | None) -> "Recipe":
        """The recipe that measures these labels, or else its own. A `fit` is given them too."""
        if "follow" in self.steps and not (labels or self.settings("measure").labels):
            raise InputError("The step follow moves labels, and none are given; give the labels.")
        if "dynamics" in self.steps and "measure" not in self.steps:  # its maps come with the table
            return self.with_steps(measure=MeasureSettings()).with_labels(labels)
        if not self.fit:
            return self.with_steps(measure=MeasureSettings(labels=labels)) if labels else self
        medium = self.settings("medium")
        if fitted := labels or medium.labels or self.settings("measure").labels:
            medium = medium.model_copy(update={"labels": fitted})
            return self.with_steps(medium=medium, measure=MeasureSettings())
        return self

    def files(self) -> list[Path]:
        """The models, probes, spectra and other single files that the steps read."""
        paths = []
        for name, settings in self.steps.items():
            for setting in STEPS[name].paths:
                value = getattr(settings, setting)
                if value and isinstance(value, str):
                    paths.append(model_path(value) if setting == "model" else Path(value))
        return [path for path in paths if path.is_absolute() and path.is_file()]

    def text(self, folder: Path | None = None, brief: bool = False) -> str:
        """As YAML, without the defaults. Paths within `folder` are written relative to it.

        A `brief` text is only for reading: it leaves out a calibration, probe or image.
        """
        lines = [f"# {' '.join(caveat.split())}" for caveat in self.caveats]
        lines += [f"version: {VERSION}", "steps:"]
        for name, settings in self.steps.items():
            values = settings.model_dump(mode="json", exclude_defaults=True)
            for setting in STEPS[name].paths:
                path = values.get(setting)
                if folder and isinstance(path, str) and Path(path).is_relative_to(folder):
                    values[setting] = f"./{Path(path).relative_to(folder).as_posix()}"
                elif brief and isinstance(path, dict) and len(str(path)) > _LONGEST_SHOWN:
                    values[setting] = NOT_SHOWN
            flow = yaml.safe_dump(
                values,
                default_flow_style=True,
                sort_keys=False,
                allow_unicode=True,
                width=_ONE_LINE,
            )
            lines.append(f"  - {name}: {flow.strip()}" if values else f"  - {name}")
        return "\n".join(lines) + "\n"

    def conflict(self) -> str | None:
        """Why some steps, each of them right, do not go together; None if they do."""
        steps = self.steps
        methods = [name for name, step in STEPS.items() if step.stage is Stage.RECONSTRUCT]
        if "dynamics" in steps and "still" in steps:
            return "dynamics needs every frame, and still keeps one; remove one of the two."
        if "dynamics" in steps and "volume" in steps:
            return "dynamics follows each slice by itself; remove volume, or use two recipes."
        if "dynamics" in steps and steps["dynamics"].baseline_s is None:
            return "dynamics has no baseline; give it as in {baseline_s: [0, 40]}."
        if self.fit:
            return self._conflict_with_fit(self.fit)
        if "images" not in steps and not self.method:
            return (
                f"no step makes an image; add {' or '.join(methods)}, or quantify or "
                "oxygenation, or start with images."
            )
        for name in steps:
            if "images" in steps and Stage.READ < STEPS[name].stage <= Stage.RECONSTRUCT:
                return f"{name} needs a scan, and this starts from images; remove one of the two."
            if name in ("medium", "threshold") and not self.estimator:
                return f"{name} serves only infer or invert, or quantify; add one, or remove it."
        if self.settings("medium").musp and "invert" not in steps:
            return "a map of musp serves only invert; give infer one value as its musp."
        if self.settings("medium").tissues:
            return "the tissues of medium serve only quantify and oxygenation; remove them."
        return None

    def _conflict_with_fit(self, fit: str) -> str | None:
        for name in ("images", "focus", self.method, "select", "still"):
            if name in self.steps:
                return f"{fit} fits a scan's signals, so it cannot follow {name}; keep one."
        if "follow" in self.steps:
            return f"{fit} needs its labels before any image; make them with qpat follow first."
        for name in ("threshold", "unmix"):
            if fit == "oxygenation" and name in self.steps:
                return f"{name} needs µa or pressure, and oxygenation gives sO₂; remove it."
        medium, measured = self.settings("medium"), self.settings("measure").labels
        if medium.masks:
            return f"{fit} finds the sample's outline, or takes that of the labels; remove masks."
        if medium.musp:
            return f"a map of musp serves only invert; give {fit} one value as its musp."
        if medium.labels and measured and medium.labels != measured:
            return f"the labels that {fit} fits are those that are measured; give them once."
        return None
