"""Signals as a bare array, with whatever the variables beside it say of them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...data.probe import Probe
from ...errors import InputError
from ...settings.answers import Answers
from ..containers.members import arrays, container_kind
from ..containers.stored import Array, number, pulses
from ..images.matlab import EAPNET
from ..probes import stored_positions
from .axes import SHORTEST_TRACE, axes_note, inferred_axes, stated_axes

_SIGNAL_NAMES = re.compile(
    r"(^|/)(rf|(rf|raw|channel|sensor|rcv)_?data(/p)?|sinogram|sigmat|signals?|\w*time_?series\w*)$",
    re.IGNORECASE,
)
_RATE_NAMES = re.compile(r"f_?s|f_?sampling|(ad_)?sampl(e|ing)_?(rate|freq(uency)?)(_?m?hz)?")
_SPEED_NAMES = re.compile(r"c0?|sos|speed_?of_?sound|sound_?speed")


def recognises(path: Path) -> bool:
    """Whether `path` has an array whose name says that it holds signals."""
    return bool(container_kind(path)) and any(map(_SIGNAL_NAMES.search, candidates(arrays(path))))


def may_hold_signals(path: Path) -> bool:
    """Whether an array of `path` has the long, narrow shape of traces rather than of an image."""
    found = candidates(arrays(path)) if container_kind(path) else {}
    return not EAPNET.keys() & found.keys() and any(map(_like_traces, found.values()))


def _like_traces(array: Array) -> bool:
    *_, third, short, long = sorted((1, *array.shape))
    return long >= max(4 * SHORTEST_TRACE, 3 * short) and third < short >= 8


def candidates(found: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays that could be signals. A table of positions is too narrow to be."""
    return {
        name: array
        for name, array in found.items()
        if array.dtype.kind != "b" and sum(n > 3 for n in array.shape) >= 2
    }


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    found = arrays(path)
    return described(path, found, answers, lambda: _stored_probe(found))


def described(
    path: Path, found: Mapping[str, Array], answers: Answers, geometry: Callable[[], Probe | None]
) -> dict[str, Any]:
    """The fields of a `Scan`, from a file's arrays. `geometry` gives the file's own probe."""
    probe = answers.probe or geometry()
    rate, rate_note = _rate(found)
    speeds = {s for s in _numbers(found, _SPEED_NAMES).values() if 1000 <= s <= 2500}
    fields: dict[str, Any] = {
        "probe": lambda: probe,
        "sampling_rate_mhz": rate,
        "speed_of_sound": speeds.pop() if len(speeds) == 1 else None,
        "start_us": number(found.get("start_us")),
        "notes": () if answers.sampling_rate_mhz else rate_note,
    }
    fitting = _fitting(path, found, answers, probe)
    if len(fitting) > 1:
        return fields | {"questions": {"variable": f"holds several arrays ({listed(fitting)})"}}
    ((name, array),) = fitting.items()
    if not answers.variable and len(candidates(found)) > 1:
        fields["notes"] += (f"Of the file's arrays, {name} was taken as the signals.",)
    layout = laid_out(path, array, answers, probe)
    colours = found.get("wavelengths_nm")
    if colours is not None and "rf" in layout and layout["rf"].ndim != 3:
        layout["wavelengths_nm"] = np.ravel(colours)
    return fields | layout | {"notes": fields["notes"] + layout.get("notes", ())}


def laid_out(path: Path, array: Array, answers: Answers, probe: Probe | None) -> dict[str, Any]:
    """The field ``rf`` of an array, or the question that stands in its way."""
    if answers.axes:
        return {"rf": pulses(path, array, stated_axes(array.shape, answers))}
    if probe is None:
        return {"questions": {"probe": f"states no probe for its {array.shape} array"}}
    if axes := inferred_axes(array.shape, len(probe)):
        return {"rf": pulses(path, array, axes), "notes": axes_note(array.shape, axes)}
    example = ",".join(["element", "sample", "frame", "wavelength"][: array.ndim])
    reason = f"has a {array.shape} array whose axes could be {example} or in another order"
    return {"questions": {"axes": reason}}


def listed(found: Mapping[str, Array]) -> str:
    """Arrays by name and shape."""
    shown = [f"{name} {' × '.join(map(str, a.shape))}" for name, a in found.items()]
    return ", ".join(shown[:12] + ["…"] * (len(shown) > 12))


def _fitting(
    path: Path, found: Mapping[str, Array], answers: Answers, probe: Probe | None
) -> dict[str, Array]:
    """The array that the user named, or else those that suit the probe, by name and shape."""
    fitting = candidates(found)
    if answers.variable:
        wanted = {answers.variable, answers.variable.replace(".", "/").strip("/")}
        if named := {name: a for name, a in found.items() if name in wanted and a.ndim >= 2}:
            return named
        if container_kind(path) != "npy":  # whose array has the name of each file in turn
            raise InputError(
                f"{path} has no array {answers.variable}; name one of {listed(fitting)}."
            )
    if not fitting:
        raise InputError(
            f"{path} holds no signals; give a file with a real array of elements × samples."
        )
    if probe is not None:
        fitting = {name: a for name, a in fitting.items() if len(probe) in a.shape} or fitting
    fitting = {name: a for name, a in fitting.items() if _SIGNAL_NAMES.search(name)} or fitting
    return {name: a for name, a in fitting.items() if _like_traces(a)} or fitting


def _numbers(found: Mapping[str, Array], names: re.Pattern[str]) -> dict[str, float]:
    named = (name for name in found if names.fullmatch(name.rpartition("/")[2].lower()))
    return {name: value for name in named if (value := number(found[name]))}


def _rate(found: Mapping[str, Array]) -> tuple[float | None, tuple[str, ...]]:
    """The rate in MHz, if all that the file says of it agrees and fits only one unit."""
    rates = {}
    for name, value in _numbers(found, _RATE_NAMES).items():
        if name.lower().endswith("mhz") or 5 <= value <= 1000:
            rates[f"{name}, taken as MHz"] = value
        elif value >= 1e6:
            rates[f"{name}, taken as Hz"] = value / 1e6
    for name, value in _numbers(found, re.compile("dt")).items():
        if 1e-10 <= value <= 1e-5:
            rates[f"{name}, taken as seconds"] = 1e-6 / value
    origin, rate = next(iter(rates.items()), ("", None))
    if rate is None or not np.allclose(list(rates.values()), rate, 1e-5):
        return None, ()
    return rate, (f"The sampling rate comes from {origin}.",)


def _stored_probe(found: Mapping[str, Array]) -> Probe | None:
    positions = stored_positions(found)
    return None if positions is None else Probe.in_plane(positions)
