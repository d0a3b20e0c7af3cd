"""The jobs that one scan of a batch is split into. Any of them may safely run twice."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError, collecting_warnings, warn
from ..io.images.choosing import read_one_image
from ..io.images.files import read_images
from ..io.writing import atomically, require_disk
from . import execution
from .doubtful_frames import with_frames_flagged
from .first_look import anatomy, thumbnail
from .resuming import ResultFile, fingerprint, stamp
from .study_labels import followed_file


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
                speed = execution.sharpest_speed(source)
                with atomically(found) as draft:
                    draft.write_text(json.dumps(speed))
            source = replace(source, speed=json.loads(found.read_bytes()))
        parts = execution.split_into_parts(source)
        missing = [frames for frames in parts if not self.result.has(frames)]
        # The parts, the file that they are joined into, and any volume that is made of that.
        copies = len(missing) / len(parts) + 1 + (execution.volume_step(source) is not None)
        require_disk(self.result.path, copies * execution.least_bytes(source))
        return Plan(replace(self, source=source), parts, missing, execution.uses_gpu(source))

    def make(self, frames: slice) -> None:
        """Make and save some frames."""
        if not (self.result.has(frames) or self.result.is_finished()):
            images = execution.make_images(self.source, frames)
            self._require_unchanged()
            self.result.save(frames, images)

    def join(self, parts: list[slice], is_measured: bool) -> None:
        """Make the result from all saved frames, and its thumbnail unless `measure` will."""
        if not self.result.is_finished():
            self.result.join(parts, execution.volume_step(self.source))
            if not is_measured:
                self.result.save_thumbnail(thumbnail(anatomy(self.result.path), None))

    def measure(self, labels: Path | None) -> None:
        """Make the result's table, which is kept until the result or the labels change."""
        recipe = self.source.recipe
        key = fingerprint(recipe, self.result.fingerprint, {"tissues": labels} if labels else {})
        if self.result.read_table(key) is None:
            self.result.require_unedited()
            image = anatomy(images := read_images(self.result.path))
            try:
                with collecting_warnings() as notes:
                    table = execution.measure_result(self.result.path, images, self.source, labels)
            except InputError:
                if not self.result.thumbnail.exists():
                    self.result.save_thumbnail(thumbnail(image, None))
                raise
            for note in dict.fromkeys(notes):
                warn(f"{self.result.path.stem}: {note}")
            shown = dict(self.source.overlays).get("labels") if recipe.fit else labels
            if shown and "follow" in recipe.steps:
                shown = followed_file(self.result.path)
            with collecting_warnings():  # measuring has given them all
                regions = read_one_image(shown, ["labels"]) if shown else None
            self.result.save_thumbnail(thumbnail(image, regions))
            self.result.save_table(with_frames_flagged(table, image, regions), key)

    def _require_unchanged(self) -> None:
        source = self.source
        seen = fingerprint(source.recipe, stamp(source.path), dict(source.overlays))
        if seen != source.fingerprint:
            raise InputError(
                "It or a file of the recipe changed during the run, or a worker has another "
                "model or release of napari-qpat; make them the same, and run the command again."
            )
