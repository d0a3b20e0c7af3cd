"""Opening a scan: what its file holds, with what the user supplies on top."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.acquisition import MOST_RECORDED_ELEMENTS
from ...data.probe import Probe
from ...data.scan import FILE_CHECKSUMS, NOMINAL_SPEED, Scan, ScanOrigin
from ...data.sides import faces_origin, with_side
from ...errors import InputError
from ...settings.answers import FILE_ANSWERS, RAW_LAYOUT, Answers, Unanswered
from ...settings.docstrings import lists_settings
from ..answers import read_answers, with_probe
from ..checksums import file_checksum
from ..containers.members import container_kind
from ..formats import ARRAYS, BINARY, TEXT, Format, holds_signals, recognise_scan, scan_formats
from ..images.matlab import is_written_by_us
from ..probes import PRESETS
from ..reading import FileError, decoding, existing
from . import ithera
from .contents import ScanContents, SpeedEstimate
from .folder import read_folder, signal_patterns
from .metadata import described_files, metadata_beside, read_metadata
from .poses import with_poses
from .pulse_order import with_blocks_noted
from .raster_order import in_raster_order
from .traces import with_chosen_traces
from .wavelengths import with_pulse_energy, with_wavelengths

_FACES_ORIGIN = (
    "The flat array is taken to face the origin of its coordinates, unless sample_side or a field "
    "that is given puts the sample on its other side."
)


def scan_format(path: str | Path) -> str | None:
    """The name of the format of a file or folder of signals, told by its content.

    It is None for an array that could as well be an image, and for a folder of files that could
    each be a scan. `read_scan` still takes those.
    """
    found = recognise_scan(existing(path))
    return found.name if found else None


def signal_arrays(path: str | Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array that `variable` can name; none in a format that leaves no choice."""
    path = existing(path)
    found = format_to_read(path, Answers())
    with decoding(path):
        return found.list_signals(path) if found and found.list_signals else {}


def seems_scan(path: str | Path) -> bool:
    """Whether a file is a scan or is shaped like signals, or a folder holds such files."""
    path = samples_file(existing(path))
    with decoding(path):
        return bool(signal_patterns(path)) if is_folder_of_files(path) else holds_signals(path)


def is_folder_of_files(path: Path) -> bool:
    """Whether `path` is a folder that no scanner's format claims."""
    return path.is_dir() and recognise_scan(path) is None


def samples_file(path: Path) -> Path:
    """The file to open for metadata, or for an iThera scan's signals; or else the path itself."""
    if header := ithera.header_of(path):
        return header
    with suppress(InputError):  # the reader will name the damage
        if not holds_signals(path) and read_metadata(path):
            described = [file for file in described_files(path) if holds_signals(file)]
            if len(described) == 1:
                return described[0]
    return path


def format_to_read(path: Path, answers: Answers) -> Format | None:
    """The format that a user means who asks for a file's signals."""
    if found := recognise_scan(path):
        return found
    if ithera.header_of(path) or ithera.lacks_header(path):
        raise FileError(
            f"{path} holds an iThera scan's signals; open them by their header, "
            f"{path.stem}{ithera.HEADER_SUFFIX}, which must lie beside them."
        )
    with decoding(path):
        if container_kind(path):
            return None if is_written_by_us(path) else ARRAYS
    if path.is_dir():
        return None
    if TEXT.has_suffix(path):
        return TEXT
    is_described = answers.dtype or answers.shape or metadata_beside(path).layout
    return BINARY if is_described else None


@lists_settings(Answers)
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
    path
        An iThera folder or header; a PATATO, IPASC, SIMPA, OADAT, Verasonics or k-Wave file; an
        array in a MATLAB, NumPy, HDF5, text or raw binary file; or a folder with such a file for
        each pulse or wavelength.
    probe
        A `Probe`, the name of a preset, or a file that `read_probe` takes.
    sampling_rate_mhz
        In MHz, which is samples per µs.
    speed_of_sound
        In m/s.
    start_us
        The time of sample 0 after the laser pulse, in µs.
    answers
        Saved answers, or their file. Arguments that are given take their place.

    Returns
    -------
    Scan
        The signals as they were recorded, uncorrected.

    Raises
    ------
    InputError
        If the file is damaged, or lacks something that was not given. All that it lacks is named.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_qpat as qpat
    >>> np.save("signals.npy", np.zeros((1000, 128)))
    >>> scan = qpat.read_scan("signals.npy", probe="L11-5v", sampling_rate_mhz=40)
    >>> scan.rf.shape
    (128, 1000)
    >>> scan.notes
    ('The file stores no single speed of sound; 1500 m/s was assumed.',)
    """
    path = samples_file(existing(path))
    named = merge_answers(
        answers,
        probe=probe,
        sampling_rate_mhz=sampling_rate_mhz,
        speed_of_sound=speed_of_sound,
        start_us=start_us,
        **more,
    )
    answers = with_probe(named)
    if answers.raster_step_mm and answers.probe is not None:
        raise InputError(
            "raster_step_mm takes the place of a probe; give one of them. For a raster with a "
            "band, give a matrix as the probe, and y,x,sample as axes."
        )
    with decoding(path):
        if is_folder_of_files(path):
            answers = _with_files(path, answers)
            contents = read_folder(path, answers, read_file)
        elif answers.files or answers.each_file:
            raise InputError(
                "files and each_file describe a folder with a file for each pulse or wavelength; "
                "give that folder, or leave them out."
            )
        else:
            contents = read_file(path, answers)
        if not contents.questions:
            contents = with_wavelengths(contents, answers.wavelengths_nm)
            contents = with_pulse_energy(contents, answers.pulse_energy)
            if answers.wavelengths_nm:
                contents = with_blocks_noted(contents)
        scan = _complete_scan(path, contents, answers)
    posed = with_poses(scan, contents, answers)
    was_joined = posed.probe is not scan.probe
    scan = _facing_its_sample(posed, answers, is_one_detector=len(scan.probe) == 1)
    if answers.speed_of_sound is not None:
        scan = scan.at_speed(answers.speed_of_sound)
    return replace(scan, origin=_origin(scan, answers, named.probe, was_joined))


def _facing_its_sample(scan: Scan, answers: Answers, is_one_detector: bool) -> Scan:
    """One detector has a side only once its poses have made an array of it."""
    if is_one_detector and answers.sample_side:
        return replace(scan, probe=with_side(scan.probe, answers.sample_side))
    return replace(scan, notes=(*scan.notes, _FACES_ORIGIN)) if faces_origin(scan.probe) else scan


def _origin(scan: Scan, answers: Answers, named_probe: Any, was_joined: bool) -> ScanOrigin:
    """A probe that the scan does not show as it was given is kept with the other answers."""
    given = answers.model_dump(mode="json", exclude={"probe"}, exclude_defaults=True)
    if (probe := answers.probe) is not None:
        is_large = len(probe) > MOST_RECORDED_ELEMENTS
        if is_large and isinstance(named_probe, str | Path):
            given["probe"] = named_probe
        elif was_joined and not is_large:
            presets = {preset: name for name, preset in PRESETS.items()}
            given["probe"] = presets.get(probe) or probe.to_dict()
    if was_joined:
        given["poses_as"] = "array"
    for name in FILE_ANSWERS:
        if isinstance(file := given.get(name), str | Path) and file not in PRESETS:
            given[name] = str(existing(file).resolve())
            given.setdefault(FILE_CHECKSUMS, {})[name] = file_checksum(existing(file))
    return ScanOrigin(scan, given, own_probe=probe is None or "probe" in given)


def merge_answers(saved: Answers | str | Path | None, **given: Any) -> Answers:
    """Saved answers with these in their place."""
    if not isinstance(saved, Answers):
        saved = read_answers(saved) if saved else Answers()
    values = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in given.items()}
    return saved.updated(**values)


def _with_files(folder: Path, answers: Answers) -> Answers:
    """The answers with the names of a folder's files, if they are all of one kind."""
    if answers.files:
        return answers
    patterns = signal_patterns(folder)
    if not patterns:
        raise _unknown_format(folder)
    return answers.updated(files=next(iter(patterns))) if len(patterns) == 1 else answers


def read_file(path: Path, answers: Answers) -> ScanContents:
    """What one file holds, as the answers lay it out. Call it within `decoding`."""
    found = format_to_read(path, answers)
    if found is None or found.read_scan is None:
        raise _unknown_format(path)
    for name in RAW_LAYOUT:
        applies = found is BINARY or (found is TEXT and name == "shape")
        if getattr(answers, name) and not applies:
            raise InputError(
                f"{name} describes raw binary, and this is of the format {found.name}; "
                "leave it out."
            )
    return with_chosen_traces(found.read_scan(path, answers), answers)


def _unknown_format(path: Path) -> FileError:
    names = ", ".join(one.name for one in scan_formats() if not one.is_fallback)
    return FileError(
        f"{path} holds no signals in a known format; give a scan from {names}, or an array in "
        f"{', '.join(ARRAYS.suffixes + TEXT.suffixes)}. If it is raw binary, give its dtype and "
        "shape" + (", and name its files with files." if path.is_dir() else ".")
    )


def _complete_scan(path: Path, contents: ScanContents, answers: Answers) -> Scan:
    """The scan that a file's contents and the user's answers make together."""
    questions = {}
    if answers.raster_step_mm and not (contents.is_raster or contents.questions):
        raise InputError("raster_step_mm is for a bare array (y, x, sample); leave it out.")
    probe = _choose_probe(contents, answers)
    if probe is None and not answers.raster_step_mm:
        questions["probe"] = contents.questions.get("probe", "states no probe")
    if probe is not None:
        contents = in_raster_order(contents, probe, answers)
    rate_mhz = _first_given(answers.sampling_rate_mhz, contents.sampling_rate_mhz)
    if rate_mhz is None:
        reason = contents.questions.get("sampling_rate_mhz", "states no sampling rate")
        questions["sampling_rate_mhz"] = reason
    for name, reason in contents.questions.items():
        questions.setdefault(name, reason)
    if questions or probe is None or rate_mhz is None:
        raise Unanswered.about(path, questions)
    assert contents.rf is not None, "A reader gives either signals or questions."

    notes, ultrasound = list(contents.notes), contents.ultrasound
    if ultrasound is not None and not probe.is_planar:
        notes.append("The ultrasound has no stated place in a volume, and was left out.")
        ultrasound = None
    start_us = _first_given(answers.start_us, contents.start_us) or 0.0
    if answers.laser_delay_us is not None:
        if answers.start_us is not None:
            raise InputError("start_us already counts from the laser; give it or laser_delay_us.")
        start_us -= answers.laser_delay_us
        notes.append(
            f"With the laser {answers.laser_delay_us:g} µs late, sample 0 is at {start_us:.4g} µs."
        )
    speed = _first_given(answers.speed_of_sound, contents.speed_of_sound)
    speed_note = contents.speed_note
    if speed is None:
        estimate = contents.speed_estimate or SpeedEstimate(NOMINAL_SPEED, "assumed")
        speed = estimate.m_per_s
        speed_note = (
            f"The file stores no single speed of sound; {speed:g} m/s was {estimate.basis}."
        )
        notes.append(speed_note)
    return Scan(
        contents.rf,
        probe,
        rate_mhz,
        speed,
        start_us,
        wavelengths_nm=contents.wavelengths_nm,
        times_s=contents.times_s,
        positions_mm=contents.positions_mm,
        pulse_energy=contents.pulse_energy,
        water_transmission=contents.water_transmission,
        time_gain=contents.time_gain,
        ultrasound=ultrasound,
        polarity=answers.polarity or contents.polarity,
        measured=contents.measured,
        source=path.resolve().name,
        notes=tuple(notes),
        quantitative=contents.quantitative,
        positions_are_z=contents.positions_are_z,
        speed_note=speed_note,
    )


def _first_given(answered: float | None, stored: float | None) -> float | None:
    return stored if answered is None else answered


def _choose_probe(contents: ScanContents, answers: Answers) -> Probe | None:
    """The user's probe or else the file's, without the elements that were not recorded."""
    probe = answers.probe
    if probe is None and contents.load_probe:
        probe = contents.load_probe()
    if probe is not None and len(probe) > 1 and answers.sample_side:
        probe = with_side(probe, answers.sample_side)
    recorded = contents.recorded_elements
    if probe is None or recorded is None or len(probe) != len(recorded) or recorded.all():
        return probe
    return probe.subset(np.flatnonzero(recorded))
