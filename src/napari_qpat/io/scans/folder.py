"""A folder that is one scan, with a file for each pulse, frame or wavelength."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np

from ...data.probe import Probe
from ...data.stored_array import StoredArray
from ...errors import InputError
from ...runtime.progress import track
from ...settings.answers import Answers, Unanswered
from ...settings.layout import ANY_LENGTH, shape_in_words
from ..containers.stored import Array, read_pulse
from ..formats import TEXT, holds_signals, recognise_scan
from ..reading import FileError, decoding, existing
from .contents import ScanContents
from .file_names import in_natural_order, skip_notes
from .file_wavelengths import in_whole_frames, wavelengths_by_count, wavelengths_in_names
from .metadata import has_name_of_metadata
from .sweeps import repeats, with_sweeps_as_frames
from .wavelengths import pulse_counts, wavelengths_in_words

FileReader = Callable[[Path, Answers], ScanContents]
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SHARED_BY_ALL = ("sampling_rate_mhz", "speed_of_sound", "start_us", "polarity", "time_gain")
_MOST_LISTED = 6


def signal_patterns(folder: Path) -> dict[str, int]:
    """The kinds of name that a folder's files of signals have, such as ``pulse_*.dat``, counted."""
    kinds: dict[str, list[Path]] = defaultdict(list)
    for file in matching_files(folder, "*"):
        kinds[name_pattern(file)].append(file)
    return {
        pattern: len(files)
        for pattern, files in kinds.items()
        if any(map(_holds_signals, files[:_MOST_LISTED]))
    }


def name_pattern(file: Path) -> str:
    """What fits a file's name with any other numbers in it."""
    suffix = ".*" if file.suffix[1:].isdecimal() else escape(file.suffix)
    return _NUMBER.sub("*", escape(file.stem)) + suffix


def _holds_signals(file: Path) -> bool:
    """One that is too damaged to tell is taken, so that the error can name it."""
    try:
        return holds_signals(file)
    except InputError:
        return True


def matching_files(folder: Path, pattern: str) -> list[Path]:
    """The files that fit a pattern in any letter case, in the order of their names."""
    files = [
        file
        for file in folder.iterdir()
        if fnmatchcase(file.name.lower(), pattern.lower())
        and not (file.name.startswith(".") or has_name_of_metadata(file) or file.is_dir())
    ]
    return in_natural_order(files)


def read_folder(folder: Path, answers: Answers, read_file: FileReader) -> ScanContents:
    """The files that `answers.files` names, as one scan."""
    if not answers.files:
        patterns = signal_patterns(folder)
        kinds = [f"{count} named {pattern}" for pattern, count in patterns.items()]
        listed = ", ".join(kinds[:_MOST_LISTED])
        raise Unanswered.about(folder, {"files": f"holds several kinds of file ({listed})"})
    files = matching_files(folder, answers.files)
    if not files:
        raise InputError(f"no file is named {answers.files}; correct files, as in pulse_*.dat.")
    reader = _FolderReader(files, answers, read_file)
    first = reader.first
    if first.rf is None or first.questions:
        return first
    parts = reader.survey()
    joined = _joined(folder, reader, parts)
    wavelengths_nm = _wavelengths_of_files(files, parts, answers)
    if wavelengths_nm is not None:
        reader.most_open += len(np.unique(np.concatenate(wavelengths_nm)))  # a frame needs them all
        return _with_a_wavelength_per_file(joined, files, parts, wavelengths_nm)
    frames, wavelengths = pulse_counts(first.rf)
    may_be_either = len(answers.wavelengths_nm) > 1 and frames > 1 and wavelengths == 1
    if may_be_either and answers.each_file is None and len(files) > 1:
        joined.questions["each_file"] = (
            f"has {len(files)} files of {frames} pulses, and the wavelength could change with "
            "each file or with each pulse"
        )
    return joined


@dataclass(frozen=True)
class _Part:
    """What is kept of each file while its signals stay on disk."""

    pulses: int
    dtype: np.dtype
    contents: ScanContents


@dataclass
class _FolderReader:
    """Opens a file when its pulses are asked for, and keeps only the last few open."""

    files: list[Path]
    answers: Answers
    read_file: FileReader
    most_open: int = 2
    first: ScanContents = field(init=False)
    _pulses: list[int] = field(init=False, default_factory=list)
    _starts: np.ndarray = field(init=False)
    _open: dict[int, Array] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.first = self._read(0)

    def _read(self, number: int) -> ScanContents:
        file = existing(self.files[number])
        with decoding(file):
            return self.read_file(file, self.answers)

    def _checked(self, number: int) -> ScanContents:
        """A file's contents, which must go with those of the first."""
        contents, first = self._read(number), self.first
        file, first_name = self.files[number], self.files[0].name
        remedy = "move it out of the folder, or name the scan's files with files"
        if contents.rf is None or contents.questions:
            reasons = "; it ".join(contents.questions.values())
            raise FileError(f"{file} {reasons}, unlike {first_name}; {remedy}.")
        assert first.rf is not None
        layouts = [(pulse_counts(rf)[1], *rf.shape[-2:]) for rf in (contents.rf, first.rf)]
        pulses = int(np.prod(contents.rf.shape[:-2]))
        if layouts[0] != layouts[1] or (self._pulses and pulses != self._pulses[number]):
            raise FileError(
                f"{file} has signals of {shape_in_words(contents.rf.shape)}, and {first_name} of "
                f"{shape_in_words(first.rf.shape)}; {remedy}."
            )
        for name in _SHARED_BY_ALL:
            is_answered = getattr(self.answers, name, None) is not None
            if not is_answered and not np.array_equal(
                getattr(contents, name), getattr(first, name)
            ):
                one_for_all = f"give one {name} for all, " if name in Answers.model_fields else ""
                raise FileError(f"{file} and {first_name} differ in {name}; {one_for_all}{remedy}.")
        return contents

    def survey(self) -> list[_Part]:
        """Look into each file. Text is slow to read, so it is checked only when it is used."""
        is_text = recognise_scan(self.files[0]) is TEXT and ANY_LENGTH not in self.answers.shape
        parts = []
        for number in track("Opening files", range(len(self.files))):
            is_assumed = number == 0 or (is_text and self.first.wavelengths_nm is None)
            contents = self.first if is_assumed else self._checked(number)
            assert contents.rf is not None
            pulses = int(np.prod(contents.rf.shape[:-2]))
            parts.append(_Part(pulses, contents.rf.dtype, replace(contents, rf=None)))
        self.first = replace(self.first, load_probe=None)  # which could not be pickled
        self._pulses = [part.pulses for part in parts]
        self._starts = np.cumsum([0, *self._pulses])
        return parts

    def read_pulse(self, number: int) -> np.ndarray:
        """One pulse, counted through all the files."""
        file = int(np.searchsorted(self._starts, number, side="right")) - 1
        rf = self._open.get(file)
        if rf is None:
            rf = self._checked(file).rf
            assert rf is not None
            # A new dictionary, since other threads may be reading the old one.
            self._open = dict([*self._open.items(), (file, rf)][-self.most_open :])
        return read_pulse(rf, number - int(self._starts[file]))


def _joined(folder: Path, reader: _FolderReader, parts: list[_Part]) -> ScanContents:
    """The files' frames, one after another."""
    first, files = reader.first, reader.files
    assert first.rf is not None
    _, wavelengths = pulse_counts(first.rf)
    frames = sum(part.pulses for part in parts) // wavelengths
    stack = (frames, wavelengths) if first.rf.ndim == 4 else (frames,)
    dtype = np.result_type(*{part.dtype for part in parts})

    def of_each_pulse(name: str) -> np.ndarray | None:
        values = [getattr(part.contents, name) for part in parts]
        if any(one is None for one in values):
            return None
        counts = [(part.pulses // wavelengths, wavelengths) for part in parts]
        pairs = zip(values, counts, strict=True)
        return np.vstack([np.broadcast_to(np.reshape(v, (n[0], -1)), n) for v, n in pairs])

    notes = [f"{len(files)} files were joined, from {files[0].name} to {files[-1].name}."]
    notes += [f"{files[0].name}: {note}" for note in first.notes if note != first.speed_note]
    notes += [first.speed_note] if first.speed_note else []
    notes += _notes_of_later_files(files, parts) + skip_notes(files)
    if first.ultrasound is not None:
        notes.append("The files' ultrasound was left out.")
    return replace(
        first,
        rf=StoredArray.from_planes(
            (*stack, *first.rf.shape[-2:]), dtype, reader.read_pulse, folder
        ),
        load_probe=lambda: _shared_probe(files, parts),
        times_s=None,  # each file counts from its own first frame
        positions_mm=of_each_pulse("positions_mm"),
        poses=None,  # which count from each file's own first frame too
        pose_rows=None,
        pulse_energy=of_each_pulse("pulse_energy"),
        ultrasound=None,
        quantitative=all(part.contents.quantitative for part in parts),
        notes=notes,
        questions={},
    )


def _shared_probe(files: list[Path], parts: list[_Part]) -> Probe | None:
    loaders = (part.contents.load_probe for part in parts)
    probes = [load() if load else None for load in loaders]
    for file, probe in zip(files, probes, strict=True):
        if probe != probes[0]:
            raise FileError(f"{file} and {files[0].name} state different probes; give one for all.")
    return probes[0]


def _notes_of_later_files(files: list[Path], parts: list[_Part]) -> list[str]:
    """Those that the first file lacks. Of notes that differ only in numbers, one stands for all."""
    usual = parts[0].contents.notes
    kinds: dict[str, list[tuple[Path, str]]] = defaultdict(list)
    for file, part in zip(files, parts, strict=True):
        for note in part.contents.notes:
            is_its_metadata = note.replace(f"from {file.stem}", f"from {files[0].stem}") in usual
            if note not in usual and not is_its_metadata:
                kinds[_NUMBER.sub("", note)].append((file, note))
    return [
        f"{file.name}{f' (and {len(others)} more)' if others else ''}: {note}"
        for (file, note), *others in kinds.values()
    ]


def _wavelengths_of_files(
    files: list[Path], parts: list[_Part], answers: Answers
) -> list[np.ndarray] | None:
    """Each file's wavelengths, if they differ from file to file."""
    stored: list[Any] = [part.contents.wavelengths_nm for part in parts]
    if any(not np.array_equal(one, stored[0]) for one in stored):
        for file, one in zip(files, stored, strict=True):
            if one is None:
                raise FileError(f"{file} states no wavelength, unlike other files; move it away.")
        return [np.ravel(one) for one in stored]
    named = wavelengths_in_names(files, answers.wavelengths_nm)
    stated = answers.wavelengths_nm
    if named is None and len(stated) > 1 and stored[0] is None:
        is_single = all(part.pulses == 1 for part in parts)
        if is_single or answers.each_file == "wavelength":
            named = wavelengths_by_count(files, stated)
    return None if named is None else [np.array([one]) for one in named]


def _read_kept(rf: Array, kept: np.ndarray, number: int) -> np.ndarray:
    return read_pulse(rf, int(kept[number]))


def _with_a_wavelength_per_file(
    joined: ScanContents, files: list[Path], parts: list[_Part], wavelengths_nm: list[np.ndarray]
) -> ScanContents:
    """The pulses of all files, sorted into frames that each have every wavelength."""
    rf = joined.rf
    assert isinstance(rf, StoredArray)
    if pulse_counts(rf)[1] != len(wavelengths_nm[0]):
        raise InputError(
            f"its files are named for one wavelength, and have {pulse_counts(rf)[1]} each; "
            "correct axes."
        )

    is_whole, notes = [True] * len(files), list(joined.notes)
    if len(wavelengths_nm[0]) == 1:
        is_whole = in_whole_frames(files, [float(nm[0]) for nm in wavelengths_nm])
    kept = np.flatnonzero(np.repeat(is_whole, [part.pulses for part in parts]))
    if lone := [file.name for file, whole in zip(files, is_whole, strict=True) if not whole]:
        notes.append(
            f"{len(lone)} file(s) whose frame lacks a wavelength were left out, "
            f"such as {', '.join(lone[:_MOST_LISTED])}."
        )

    def of_each_pulse(values: list[Any]) -> np.ndarray:
        pairs = zip(values, parts, strict=True)
        return np.concatenate([np.resize(one, part.pulses) for one, part in pairs])[kept]

    def in_one_frame(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values.reshape(1, -1)[:, kept]

    listed = of_each_pulse(wavelengths_nm)
    baths = [part.contents.water_transmission for part in parts]
    shown = zip(files[:_MOST_LISTED], wavelengths_nm, strict=False)
    note = "; ".join(f"{file.name} is at {wavelengths_in_words(nm)}" for file, nm in shown)
    contents = with_sweeps_as_frames(
        replace(
            joined,
            rf=StoredArray.from_planes(
                (1, len(listed), *rf.shape[-2:]), rf.dtype, partial(_read_kept, rf, kept), rf.path
            ),
            wavelengths_nm=listed,
            water_transmission=None if any(b is None for b in baths) else of_each_pulse(baths),
            positions_mm=in_one_frame(joined.positions_mm),
            pulse_energy=in_one_frame(joined.pulse_energy),
            notes=[*notes, note + ("; and so on." if len(files) > _MOST_LISTED else ".")],
        )
    )
    if repeats(contents.wavelengths_nm):
        counts = ", ".join(f"{n} at {nm:g} nm" for nm, n in Counter(listed.tolist()).items())
        raise InputError(f"its pulses are {counts}; give as many of each.")
    return contents
