"""The jobs that one scan of a batch is split into. Any of them may safely run twice."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from ..errors import InputError
from ..io.writing import atomically
from . import execution
from .resuming import WORK, ResultFile, fingerprint, stamp


@dataclass(frozen=True)
class Plan:
    """What opening a scan showed."""

    jobs: "ScanJobs"
    """For the scan in focus."""
    parts: list[slice]
    missing: list[slice]
    on_gpu: bool


@dataclass(frozen=True)
class ScanJobs:
    """A few paths and settings, which is all that travels to a worker."""

    source: execution.Source
    result: ResultFile

    def plan(self) -> Plan:
        """Open and focus the scan, and see which of its frames are still to be made."""
        self._require_unchanged()
        source = self.source
        if "focus" in source.recipe.steps:
            # Kept, since another device might find a speed that the saved parts do not have.
            found = self.result.folder / "speed.json"
            if not found.exists():
                _keep(execution.sharpest_speed(source), found)
            source = replace(source, speed=json.loads(found.read_bytes()))
        parts = execution.split_into_parts(source)
        missing = [frames for frames in parts if not self.result.has(frames)]
        return Plan(replace(self, source=source), parts, missing, execution.uses_gpu(source))

    def make(self, frames: slice) -> None:
        """Make and save some frames."""
        if not (self.result.has(frames) or self.result.is_finished()):
            images = execution.make_images(self.source, frames)
            self._require_unchanged()
            self.result.save(frames, images)

    def join(self, parts: list[slice]) -> None:
        """Make the result from all saved frames."""
        if not self.result.is_finished():
            self.result.join(parts)

    def measure(self, labels: Path | None) -> pd.DataFrame:
        """The result's table, which is kept until the result or the labels change."""
        recipe = self.source.recipe
        folder = self.result.path.parent / WORK / "tables" / self.result.path.name
        overlays = {"tissues": labels} if labels else {}
        kept = folder / f"{fingerprint(recipe, self.result.fingerprint, overlays)}.json"
        with suppress(OSError, ValueError):
            return pd.DataFrame(json.loads(kept.read_bytes()))
        columns = execution.measure_result(self.result.path, recipe, labels).to_dict("list")
        for old in folder.glob("*.json"):
            old.unlink(missing_ok=True)
        _keep(columns, kept)
        return pd.DataFrame(columns)

    def _require_unchanged(self) -> None:
        source = self.source
        seen = fingerprint(source.recipe, stamp(source.path), dict(source.overlays))
        if seen != source.fingerprint:
            raise InputError(
                "It or a file of the recipe changed during the run, or a worker has another "
                "model or release of napari-qpat; make them the same, and run the command again."
            )


def _keep(value: object, path: Path) -> None:
    with atomically(path) as draft:
        draft.write_text(json.dumps(value))
