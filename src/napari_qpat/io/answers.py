"""Answers about a rig, saved as JSON for its next file."""

from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from ..data.probe import Probe
from ..errors import InputError
from ..settings.answers import FILE_ANSWERS, Answers
from .probes import PRESETS, probe_from_dict, read_probe
from .reading import decoding, existing
from .versions import versioned_json
from .writing import write_json

VERSION = 3
"""Version 2 is the same, without rasters, poses, sides and energies. Version 1 also lacks what
describes raw files, folders, channels and wavelengths."""


def last_answers_path() -> Path:
    """Where the viewer keeps the answers that it was last given."""
    return user_config_path("napari-qpat") / "last-answers.json"


def with_probe(answers: Answers) -> Answers:
    """The answers with a `Probe` in place of a probe's name or file."""
    if answers.probe is None or isinstance(answers.probe, Probe):
        return answers
    if isinstance(answers.probe, dict):
        return answers.updated(probe=probe_from_dict(answers.probe))
    if not isinstance(answers.probe, str | Path):
        kind = type(answers.probe).__name__
        raise InputError(f"probe is a {kind}; give a qpat.Probe, a preset's name or a file.")
    return answers.updated(probe=read_probe(answers.probe))


def _stored(path: Path) -> dict[str, Any]:
    """A probe that is named is a preset, or a file beside this one, as is a table of poses."""
    with decoding(path):
        remedy = "save some in the viewer's form, or with qpat reconstruct --save-answers"
        stored = versioned_json(path, "qpat_answers", VERSION, remedy)
    if isinstance(probe := stored.get("probe"), str) and probe.lower() not in PRESETS:
        stored["probe"] = path.parent / probe
    if isinstance(poses := stored.get("poses"), str):
        stored["poses"] = path.parent / poses
    return stored


def read_answers(path: str | Path) -> Answers:
    """Load answers, with any probe that they name."""
    path = existing(path)
    with decoding(path):
        return with_probe(Answers(**_stored(path)))


def named_files(path: str | Path) -> list[Path]:
    """The files that saved answers take their probe and poses from, which are then inputs too."""
    stored = _stored(existing(path))
    return [stored[name] for name in FILE_ANSWERS if isinstance(stored.get(name), Path)]


def write_answers(answers: Answers, path: str | Path) -> None:
    """Save answers, with the whole probe inside. A table of poses is only named."""
    given = with_probe(answers).given()
    if "probe" in given:
        given["probe"] = given.pop("probe").to_dict()
    if "poses" in given:
        table, folder = existing(given["poses"]).resolve(), Path(path).expanduser().resolve().parent
        given["poses"] = str(table.relative_to(folder) if table.is_relative_to(folder) else table)
    write_json({"qpat_answers": VERSION} | given, path)
