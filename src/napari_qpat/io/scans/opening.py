"""Opening a scan: the table of formats, and what the user supplies on top of a file."""

from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ...data.probe import NotPlanar, Probe
from ...data.scan import NOMINAL_SPEED, Scan, ScanOrigin
from ...errors import InputError
from ...settings.answers import Answers, Unanswered
from ..answers import read_answers, with_probe
from ..containers import members
from ..images.matlab import holds_our_images
from ..reading import existing, reading
from . import bare, ipasc, ithera, kwave, oadat, patato, simpa, verasonics

FORMATS: dict[str, ModuleType] = {
    "iThera": ithera,
    "PATATO": patato,
    "IPASC": ipasc,
    "SIMPA": simpa,
    "OADAT": oadat,
    "Verasonics": verasonics,
    "k-Wave": kwave,
    "bare array": bare,
}
"""Each module has ``recognises(path)`` and ``read(path, answers)``, which gives a `Scan`'s fields.

A field that the file lacks is None. ``probe`` is a function, so that a file whose geometry is
unusable still opens with the user's; ``used`` marks those of its elements that were recorded.
``estimated_speed``, with its ``basis``, stands in for a speed that is not stored. ``questions``
are the answers that the reader cannot do without, with the reason for each.
"""
_NEEDED = {"probe": "states no probe", "sampling_rate_mhz": "states no sampling rate"}


def scan_format(path: str | Path) -> str | None:
    """The name of the format of a file or folder of signals, told by its content.

    It is None for an array that could as well be an image, which `read_scan` still takes.
    """
    path = existing(path)
    with reading(path):
        if holds_our_images(path):
            return None
        return next((name for name, module in FORMATS.items() if module.recognises(path)), None)


def signal_arrays(path: str | Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array that `variable` can name; none in a format that leaves no choice."""
    path, name = existing(path), scan_format(path)
    with reading(path):
        if name == "OADAT":
            return {key: parts[0].shape for key, parts in oadat.signals_of(path).items()}
        if name not in (None, "bare array", "k-Wave"):
            return {}
        return {key: a.shape for key, a in bare.candidates(members.arrays(path)).items()}


def seems_scan(path: str | Path) -> bool:
    """Whether a file is a scan, or has an array that is shaped like signals."""
    path = existing(path)
    with reading(path):
        return bool(scan_format(path)) or (
            not holds_our_images(path) and bare.may_hold_signals(path)
        )


def read_scan(
    path: str | Path,
    probe: Probe | str | Path | None = None,
    sampling_rate_mhz: float | None = None,
    speed_of_sound: float | None = None,
    start_us: float | None = None,
    *,
    answers: Answers | str | Path | None = None,
    **more: Any,
) -> Scan:
    """Open a scan. Its signals stay on disk until a frame is asked for.

    The other arguments supply or override what the file holds. Whatever had to be estimated is
    stated in ``scan.notes``, and in every image made from the scan.

    Parameters
    ----------
    answers
        Saved answers, or their file. Arguments that are given take their place.
    **more
        Any other field of `Answers`: `laser_delay_us`, `variable`, `axes` or `acquisitions`.

    Raises
    ------
    Unanswered
        An `InputError` that names all that the file lacks.
    """
    path = existing(path)
    timing = {"sampling_rate_mhz": sampling_rate_mhz, "speed_of_sound": speed_of_sound}
    answers = merge_answers(answers, probe=probe, start_us=start_us, **timing, **more)
    name = scan_format(path)
    with reading(path):
        if name is None and (not members.container_kind(path) or holds_our_images(path)):
            raise InputError(
                f"{path} holds no signals in a known format; give a scan from "
                f"{', '.join(list(FORMATS)[:-1])}, or an array in {', '.join(members.SUFFIXES)}."
            )
        fields = (FORMATS[name] if name else bare).read(path, answers)
        scan = Scan(**_completed(path, fields, answers), source=path.resolve().name)
    if answers.speed_of_sound is not None:
        scan = scan.at_speed(answers.speed_of_sound)
    given = answers.model_dump(mode="json", exclude={"probe"}, exclude_defaults=True)
    return replace(scan, origin=ScanOrigin(scan, given, own_probe=answers.probe is None))


def merge_answers(saved: Answers | str | Path | None, **given: Any) -> Answers:
    """Saved answers with these in their place, and the probe loaded."""
    if not isinstance(saved, Answers):
        saved = read_answers(saved) if saved else Answers()
    values = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in given.items()}
    return with_probe(saved.updated(**values))


def _completed(path: Path, fields: dict[str, Any], answers: Answers) -> dict[str, Any]:
    """A reader's fields with the user's answers, as the arguments of a `Scan`."""
    questions, used = fields.pop("questions", {}), fields.pop("used", None)
    try:
        fields["probe"] = answers.probe or fields["probe"]()
    except NotPlanar:
        fields["probe"] = None
        questions["probe"] = "has elements that lie in no plane, and only 2-D arrays can be imaged"
    given = {name: getattr(answers, name) for name in ("sampling_rate_mhz", "start_us")}
    fields = {k: v for k, v in (*fields.items(), *given.items()) if v is not None}
    if questions := {k: reason for k, reason in _NEEDED.items() if k not in fields} | questions:
        raise Unanswered.about(path, questions)
    if used is not None and len(fields["probe"]) == len(used) and not used.all():
        fields["probe"] = fields["probe"].subset(np.flatnonzero(used))
    notes = list(fields.get("notes", ()))
    if answers.laser_delay_us is not None:
        if answers.start_us is not None:
            raise InputError("start_us already counts from the laser; give it or laser_delay_us.")
        fields["start_us"] = start = np.squeeze(fields.get("start_us", 0)) - answers.laser_delay_us
        notes.append(
            f"With the laser {answers.laser_delay_us:g} µs late, sample 0 is at {start:.4g} µs."
        )
    estimate = fields.pop("estimated_speed", None)
    basis = fields.pop("basis", "estimated from its header")
    if answers.speed_of_sound is not None:
        fields["speed_of_sound"] = answers.speed_of_sound
    elif "speed_of_sound" not in fields:
        fields["speed_of_sound"] = speed = estimate or NOMINAL_SPEED
        how = basis if estimate else "assumed"
        fields["speed_note"] = f"The file stores no single speed of sound; {speed:g} m/s was {how}."
        notes.append(fields["speed_note"])
    return fields | {"notes": tuple(notes)}
