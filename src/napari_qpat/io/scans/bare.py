"""Signals as a bare array, with whatever the variables beside it say of them."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...data.probe import Probe
from ...errors import InputError
from ...settings.answers import Answers
from ...settings.layout import ANY_LENGTH
from ..containers.members import Container, arrays, container_kind
from ..containers.stored import Array, as_signals
from ..images.matlab import EAPNET_QUANTITIES
from ..probes import stored_positions
from ..reading import FileError
from .axes import USUAL_TRACE, axes_notes, could_be_signals, inferred_axes, likely_axes, stated_axes
from .contents import ScanContents
from .metadata import Metadata, metadata_beside
from .named_values import (
    Entries,
    doubts,
    stated_rate,
    stated_speed,
    stated_start,
    stated_valid_samples,
    stated_wavelengths,
)
from .raster_order import rows_and_columns
from .traces import with_chosen_traces
from .wavelengths import pulse_counts, taken_in_turn, wavelengths_in_words

_SIGNAL_NAMES = re.compile(
    r"(^|/)(rf|(rf|raw|channel|sensor|rcv)_?data(/p)?|sinogram|sigmat|signals?|\w*time_?series\w*)$",
    re.IGNORECASE,
)
_FEWEST_TRACES, _SAMPLES_PER_TRACE = 8, 3
"""Signals have at least so many traces, and so many times more samples. Both are empirical."""
_MOST_LISTED = 12
"""Arrays that a message names."""


def holds_scan(path: Path) -> bool:
    """Whether `path` has an array whose name says that it holds signals."""
    return bool(container_kind(path)) and any(map(_SIGNAL_NAMES.search, list_signals(path)))


def list_signals(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array that could be signals."""
    return {name: array.shape for name, array in _possible_signals(arrays(path)).items()}


def may_hold_signals(path: Path) -> bool:
    """Whether an array of `path` has the long, narrow shape of traces rather than of an image."""
    shapes = list_signals(path) if container_kind(path) else {}
    if EAPNET_QUANTITIES.keys() & shapes.keys():
        return False
    return any(map(_is_shaped_like_traces, shapes.values()))


def _is_shaped_like_traces(shape: tuple[int, ...]) -> bool:
    *_, frames, traces, samples = sorted((1, *shape))
    is_long = samples >= max(USUAL_TRACE, _SAMPLES_PER_TRACE * traces)
    return is_long and traces >= _FEWEST_TRACES and traces > frames


def _possible_signals(found: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: array
        for name, array in found.items()
        if array.dtype.kind != "b" and could_be_signals(array.shape)
    }


def read_scan(path: Path, answers: Answers) -> ScanContents:
    """What the file says of its signals."""
    return interpret_with_metadata(path, arrays(path), answers, metadata_beside(path))


def interpret_with_metadata(
    path: Path, own: Entries, answers: Answers, metadata: Metadata
) -> ScanContents:
    """`interpret_arrays`, with what the file beside this one states, and any probe in either."""
    entries = {**metadata.numbers, **metadata.words, **own}
    found = {name: value for name, value in entries.items() if not isinstance(value, str)}
    probe = answers.probe
    if probe is None and (positions_mm := stored_positions(found)) is not None:
        probe = Probe.from_positions(positions_mm)
    contents = interpret_arrays(path, found, answers, probe)
    contents.notes[:0] = metadata.notes
    contents.questions |= {k: why for k, why in doubts(entries).items() if k not in answers.given()}
    return contents


def interpret_arrays(
    path: Path, found: Mapping[str, Array], answers: Answers, probe: Probe | None
) -> ScanContents:
    """Find the signals and their timing among the arrays of a file."""
    contents = ScanContents(load_probe=lambda: probe, start_us=stated_start(found))
    contents.sampling_rate_mhz, rate_origin = stated_rate(found)
    if rate_origin and not answers.sampling_rate_mhz:
        contents.notes.append(f"The sampling rate comes from {rate_origin}.")
    contents.speed_of_sound = stated_speed(found)

    fitting = _fitting_arrays(path, found, answers, probe)
    if len(fitting) > 1:
        contents.questions["variable"] = f"holds several arrays ({_list_arrays(fitting)})"
        return contents
    name, array = fitting.popitem()
    if not answers.variable and len(_possible_signals(found)) > 1:
        contents.notes.append(f"Of the file's arrays, {name} was taken as the signals.")

    if answers.raster_step_mm:
        if not (axes := _as_raster(array.shape, answers, contents)):
            return contents
    elif answers.axes:
        axes = stated_axes(array.shape, answers)
        _require_matrix_fits(array.shape, axes, answers, probe)
    elif probe is None:
        or_steps = " (a raster needs raster_step_mm instead)" if array.ndim > 2 else ""
        contents.questions["probe"] = f"states no probe for its {array.shape} array{or_steps}"
        return contents
    elif inferred := inferred_axes(
        _telling_shape(array, answers), _channels(array, probe, answers)
    ):
        axes = inferred
        contents.notes += axes_notes(array.shape, axes)
    else:
        channels = _channels(array, probe, answers)
        contents.questions["axes"] = (
            f"has a {array.shape} array whose axes, for {channels} channels, could be "
            f"{likely_axes(array.shape, channels)} or in another order"
        )
        return contents
    contents.rf = as_signals(path, array, axes)
    return _with_stated_wavelengths(_with_stated_samples(contents, found, answers), found, answers)


def _as_raster(shape: tuple[int, ...], answers: Answers, contents: ScanContents) -> str:
    """Give `contents` a raster's probe, and return its axes; or else ask for those."""
    if answers.axes:
        axes = stated_axes(shape, answers)
    elif len(shape) == 3 and shape[-1] > max(shape[:-1]):
        axes = "bes"
        contents.notes.append(f"The axes of the {shape} array were taken as y,x,sample.")
    else:
        contents.questions["axes"] = f"has a {shape} array that may not be in the order y,x,sample"
        return ""
    lengths = dict(zip(axes, shape, strict=False))
    columns, rows, steps_mm = lengths["e"], lengths.get("b", 1), answers.raster_step_mm
    if rows == 1 and len(steps_mm) > 1:
        raise InputError(
            f"raster_step_mm has a step along y, and the {shape} array has no axis y; give one "
            "step for a single line, or a matrix as the probe for lines that follow each other."
        )
    if rows == 1:  # one sweep of the detector images a plane
        probe = Probe.line(columns, steps_mm[0])
    else:
        probe = Probe.matrix(columns, rows, (steps_mm[0], steps_mm[-1]))
    contents.load_probe, contents.is_raster = lambda: probe, True
    return axes


def _require_matrix_fits(
    shape: tuple[int, ...], axes: str, answers: Answers, probe: Probe | None
) -> None:
    """Axes that are named x and y must be as long as a matrix's rows and columns."""
    if probe is None or not {"x", "y"} <= set(str(answers.axes).split(",")):
        return
    lengths, matrix = dict(zip(axes, shape, strict=False)), rows_and_columns(probe)
    if matrix and matrix != (lengths.get("b", 1), lengths["e"]) and not answers.channel_order:
        raise InputError(
            f"The signals have {lengths['e']} positions along x and {lengths.get('b', 1)} along "
            f"y, and the probe {matrix[1]} columns and {matrix[0]} rows; correct axes or the probe."
        )


def _with_stated_samples(
    contents: ScanContents, found: Mapping[str, Array], answers: Answers
) -> ScanContents:
    assert contents.rf is not None
    valid, name = stated_valid_samples(found)
    recorded = contents.rf.shape[-1]
    if answers.samples or valid is None or valid >= recorded:
        return contents
    contents.notes.append(f"By {name}, the first {valid} of {recorded} samples are valid.")
    return with_chosen_traces(contents, Answers(samples=valid))


def _with_stated_wavelengths(
    contents: ScanContents, found: Mapping[str, Array], answers: Answers
) -> ScanContents:
    """A list that is shorter than a series of pulses may be the laser's, and not this file's."""
    assert contents.rf is not None
    listed, name = stated_wavelengths(found)
    frames, wavelengths = pulse_counts(contents.rf)
    if listed is None:
        return contents
    if len(listed) == wavelengths:
        contents.wavelengths_nm = listed
    elif (len(listed), 1) == (frames, wavelengths) and "f" not in answers.letters:
        return taken_in_turn(contents, listed)
    elif not answers.wavelengths_nm:
        contents.notes.append(
            f"{name} lists {wavelengths_in_words(listed)} for {frames} frame(s) × {wavelengths} "
            "wavelength(s), and was not used; state the pulses' own as wavelengths_nm."
        )
    return contents


def _telling_shape(array: Array, answers: Answers) -> tuple[int, ...]:
    """An axis that may have any length, before whole pulses, is neither elements nor time."""
    pulses = array.shape[1:]
    is_open = answers.shape[:1] == (ANY_LENGTH,) and len(pulses) > 1 and max(pulses) >= USUAL_TRACE
    return (1, *pulses) if is_open else array.shape


def _channels(array: Array, probe: Probe, answers: Answers) -> int:
    """How many channels to look for. An order that leaves some out does not tell their number."""
    if not answers.channel_order:
        return len(probe)
    least = max(len(answers.channel_order), max(answers.channel_order))
    return min((n for n in sorted(array.shape)[:-1] if n >= least), default=len(probe))


def _list_arrays(found: Mapping[str, Array]) -> str:
    shown = [f"{name} {' × '.join(map(str, array.shape))}" for name, array in found.items()]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = ["…"]
    return ", ".join(shown)


def _fitting_arrays(
    path: Path, found: Mapping[str, Array], answers: Answers, probe: Probe | None
) -> dict[str, Array]:
    """The array that the user named, or else those that suit the probe, by name and shape."""
    fitting = _possible_signals(found)
    if answers.variable:
        wanted = {answers.variable, answers.variable.replace(".", "/").strip("/")}
        if named := {name: a for name, a in found.items() if name in wanted and a.ndim >= 2}:
            return named
        if container_kind(path) != Container.NPY:  # whose array has the name of each file in turn
            raise FileError(
                f"{path} has no array {answers.variable}; name one of {_list_arrays(fitting)}."
            )
    if not fitting:
        raise FileError(
            f"{path} holds no signals; give a file with a real array of elements × samples."
        )
    # Each test narrows the choice, unless no array passes it.
    if probe is not None:
        fitting = {name: a for name, a in fitting.items() if len(probe) in a.shape} or fitting
    fitting = {name: a for name, a in fitting.items() if _SIGNAL_NAMES.search(name)} or fitting
    return {name: a for name, a in fitting.items() if _is_shaped_like_traces(a.shape)} or fitting
