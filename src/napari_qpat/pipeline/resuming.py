"""What a batch keeps on disk, so that the same command finishes exactly what is missing.

Each run of frames is saved as a part in a hidden folder, and the parts are joined into the
result. Every file appears whole or not at all, and records a fingerprint of all it came from.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from ..data.volumes import stack_slices
from ..errors import InputError
from ..io.answers import named_files, read_answers
from ..io.checksums import file_checksum, quick_checksum
from ..io.containers import hdf5
from ..io.images import netcdf
from ..io.reading import decoding, existing
from ..io.writing import atomically
from ..learning.card import model_path
from ..runtime.progress import track
from ..settings.volumes import VolumeSettings
from ..version import __version__
from .findings import Findings
from .recipes import Recipe
from .steps import STEPS
from .study import scan_files

WORK = ".qpat-work"
RECORDS = ".qpat-study"
"""Each result's checksum, rows and thumbnail. Unlike `WORK`, it outlasts the run."""
_SAMPLED_BYTES = 2**18
"""At each end of a file. That reaches past any header, into signals, whose noise never repeats."""
_RECORD = "qpat_batch"


def digest(*values: Any) -> str:
    """A short hash of arrays and whatever JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=np.ndarray.tolist).encode()).hexdigest()[:24]


def stamp(scan: Path) -> str:
    """Changes whenever a scan's files do, without reading their gigabytes.

    The time of the last change of status shows even an edit whose date was put back.
    """
    existing(scan)
    with decoding(scan):
        stats = [(file.name, file.stat()) for file in scan_files(scan)]
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def fingerprint(recipe: Recipe, input_stamp: str, overlays: Mapping[str, Path]) -> str:
    """Of the release, the settings, an input, and the content of all other files that are read.

    `overlays` are this input's masks and labels, by their part in the work. A file counts by its
    content and not by its path, so that a study can be moved.
    """
    steps = []
    for name, settings in recipe.steps.items():
        values = settings.model_dump(mode="json")
        for setting in STEPS[name].paths:
            if isinstance(values[setting], str):
                values[setting] = _content(name, setting, values[setting])
        steps.append((name, values))
    overlay_sums = {part: _checksum(file) for part, file in overlays.items()}
    answers = recipe.settings("read").answers
    probe = read_answers(answers).probe if answers else None  # which may be yet another file
    named = [_checksum(file) for file in named_files(answers)] if answers else []
    return digest(__version__, steps, input_stamp, overlay_sums, probe and probe.to_dict(), *named)


def _content(step: str, setting: str, name: str) -> str | None:
    """What stands for a setting's file in a fingerprint."""
    if step in ("medium", "measure"):
        return "files"  # these only say where to look for the overlays
    path = model_path(name) if setting == "model" else Path(name)
    return _checksum(path) if path.is_absolute() and path.is_file() else name


def _checksum(file: Path) -> str:
    with decoding(file):
        return file_checksum(file)


def read_record(path: Path) -> dict[str, str] | None:
    """What a result or part says that it came from: {} if no batch made it, None if it is gone."""
    try:
        with h5py.File(path) as file:
            return json.loads(file.attrs.get(_RECORD, "{}"))
    except OSError:  # absent, or cut short
        return None


def read_result_record(path: Path) -> dict[str, str] | None:
    """`read_record` for a result. One that was renamed or copied is the user's own file."""
    record = read_record(path)
    return {} if record and record.get("name", path.stem) != path.stem else record


def content_sample(scan: Path) -> str:
    """What tells a scan again after it was copied, moved or renamed, from the ends of its files."""
    samples = []
    with decoding(scan):
        for file in scan_files(scan):
            with file.open("rb") as stream:
                head = stream.read(_SAMPLED_BYTES)
                stream.seek(max(file.stat().st_size - _SAMPLED_BYTES, 0))
                samples.append(hashlib.sha256(head + stream.read()).hexdigest())
    return digest(sorted(samples))


@dataclass(frozen=True)
class ResultFile:
    """The file that a scan becomes, and the parts on the way to it."""

    path: Path
    scan: Path
    stamp: str
    content: str
    """The scan's `content_sample`."""
    fingerprint: str
    recipe_fingerprint: str
    """The part of `fingerprint` that all results of one study share."""

    @classmethod
    def from_record(cls, path: Path, record: dict[str, str]) -> Self:
        """The result that an earlier run left. Format version 1 lacks two of the entries."""
        return cls(
            path=path,
            scan=Path(record["input"]),
            stamp=record["stamp"],
            content=record.get("content", ""),
            fingerprint=record["fingerprint"],
            recipe_fingerprint=record.get("recipe", ""),
        )

    @property
    def folder(self) -> Path:
        """Where the unfinished work is."""
        return self.path.parent / WORK / self.path.name / self.fingerprint

    @property
    def _record(self) -> dict[str, str]:
        scan = str(self.scan.resolve())
        return {
            "input": scan,
            "stamp": self.stamp,
            "fingerprint": self.fingerprint,
            "recipe": self.recipe_fingerprint,
            "content": self.content,
            "name": self.path.stem,
        }

    def _kept(self, suffix: str) -> Path:
        return self.path.parent / RECORDS / self.path.name / f"{self.fingerprint}.{suffix}"

    def require_replaceable(self) -> None:
        """Refuse to replace anything but a batch's own unedited result, or the wreck of one."""
        with decoding(self.path):
            if not self.path.exists() or not self.path.stat().st_size or self.is_finished():
                return
            record = read_result_record(self.path)
            if record == {} or not h5py.is_hdf5(self.path):
                raise InputError("it was not made by a batch and would be lost; move it.")
        if record:
            self.from_record(self.path, record).require_unedited()

    def require_unedited(self) -> None:
        """Refuse a result whose content has changed since it was made."""
        with decoding(self.path):
            kept = self._kept("checksum")
            if kept.exists() and kept.read_text() != quick_checksum(self.path):
                raise InputError("it was edited; rename or move it, and it will be made again.")

    def save_table(self, table: pd.DataFrame, labels_fingerprint: str) -> None:
        """Keep the result's rows of the study's table."""
        with atomically(self._kept("json")) as draft:
            draft.write_text(
                json.dumps({"labels": labels_fingerprint, "columns": table.to_dict("list")})
            )

    def forget_table(self) -> None:
        """Take the result's rows out of the study."""
        self._kept("json").unlink(missing_ok=True)

    @property
    def thumbnail(self) -> Path:
        """Where its small picture is."""
        return self._kept("png")

    def save_thumbnail(self, picture: bytes) -> None:
        """Keep the small picture."""
        with atomically(self.thumbnail) as draft:
            draft.write_bytes(picture)

    def read_table(self, labels_fingerprint: str | None = None) -> pd.DataFrame | None:
        """The rows that were kept, if they are of these labels; by default, of any."""
        try:
            kept = json.loads(self._kept("json").read_bytes())
        except (OSError, ValueError):
            return None
        return (
            pd.DataFrame(kept["columns"]) if labels_fingerprint in (None, kept["labels"]) else None
        )

    def _part(self, frames: slice) -> Path:
        return self.folder / f"{frames.start}-{frames.stop}.nc"

    def is_finished(self) -> bool:
        """Whether the file is there, and was made from exactly these inputs."""
        return (read_result_record(self.path) or {}).get("fingerprint") == self.fingerprint

    def has(self, frames: slice) -> bool:
        """Whether these frames are saved."""
        return read_record(self._part(frames)) == self._record

    def tidy(self) -> None:
        """Remove what other recipes, inputs or killed writers left; once finished, everything."""
        others = [folder for folder in self.folder.parent.glob("*") if folder != self.folder]
        outdated = [self.folder.parent] if self.is_finished() else others
        for folder in outdated:
            shutil.rmtree(folder, ignore_errors=True)
        if self.is_finished():
            for kept in self._kept("json").parent.glob("*.*"):
                if kept.stem != self.fingerprint and kept.is_file():
                    kept.unlink(missing_ok=True)
        for draft in self.folder.glob(".*"):
            shutil.rmtree(draft, ignore_errors=True)

    def save(self, frames: slice, images: xr.Dataset) -> None:
        """Keep some frames."""
        images = images.drop_encoding().assign_attrs({_RECORD: json.dumps(self._record)})
        with atomically(self._part(frames)) as draft:
            netcdf.write(images, draft)

    def join(self, parts: list[slice], volume: VolumeSettings | None = None) -> None:
        """Make the result from its parts, as a `volume` if that is given, and remove them."""
        first, *others = map(self._part, parts)
        findings = Findings.read(first, *others)
        findings.require_fitted()
        whole = self.folder / "whole.nc"
        with atomically(whole) as draft, hdf5.writing(shutil.copyfile(first, draft)) as file:
            for part in track("Joining", others):
                _append(file, part)
            file.attrs.update(findings.attrs())
        if volume is not None:
            stacked = stack_slices(xr.Dataset(netcdf.read(whole, None)), volume.step_mm)
            attrs = {_RECORD: json.dumps(self._record)} | findings.attrs()
            with atomically(whole := self.folder / "volume.nc") as draft:
                netcdf.write(stacked.drop_encoding().assign_attrs(attrs), draft)
        with atomically(self._kept("checksum")) as draft:
            draft.write_text(quick_checksum(whole))
        with atomically(self.path) as draft:
            whole.replace(draft)
        self.tidy()


def _append(file: h5py.File, part: Path) -> None:
    """Add a part's frames. Images are copied as stored, checksums and all, at the disk's speed."""
    with h5py.File(part) as more:
        for name, own in file.items():
            if not netcdf.is_along_frames(own):
                continue
            added, start = more[name], len(own)
            own.resize(start + len(added), 0)
            if own.ndim == 1 or own.chunks[0] > 1:
                own[start:] = added[()]
                continue
            for chunk in added.iter_chunks():
                frame, *rest = (span.start for span in chunk)
                filters, stored = added.id.read_direct_chunk((frame, *rest))
                own.id.write_direct_chunk((start + frame, *rest), stored, filters)
