"""A Verasonics workspace: ``RcvData`` with ``Trans``, ``Receive`` and ``Resource``.

Every frame of a buffer is laid out alike, so only the first frame's ``Receive`` entries are read.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...data.probe import Probe
from ...data.scan import NOT_QUANTITATIVE, StoredSignals
from ...errors import InputError
from ...settings.answers import Answers
from ..containers.members import opened
from ..containers.stored import Array, Members, entries, number

_DEFAULT_SPEED = 1540.0
"""What the scanner's own software takes where a script sets none."""
Struct = Mapping[str, Any]


def recognises(path: Path) -> bool:
    """Whether `path` holds received data with the structures that describe them."""
    with opened(path) as members:
        return all(name in members for name in ("RcvData", "Trans", "Receive"))


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`. Its start time counts from the event, not from the laser."""
    with opened(path) as workspace:
        trans, resource = _struct(workspace["Trans"]), _struct(workspace.get("Resource"))
        receives, buffers = entries(workspace["Receive"]), entries(resource.get("RcvBuffer"))
        stored_speed = number(_struct(resource.get("Parameters")).get("speedOfSound"))
        frequency = _required(trans, "frequency")
        wave_mm = (stored_speed or _DEFAULT_SPEED) / 1000 / frequency
        unit_mm = 1.0 if str(trans.get("units")).lower() == "mm" else wave_mm
        elements = np.array(trans["ElementPos"], float)
        fields: dict[str, Any] = {
            "probe": lambda: _probe(elements, unit_mm, frequency),
            "speed_of_sound": stored_speed,
            "measured": not number(_struct(resource.get("Parameters")).get("simulateMode")),
            "questions": {},
        }
        if answers.laser_delay_us is None and answers.start_us is None:
            reason = "does not say how long after the event the laser fired (1 µs is 1.5 mm)"
            fields["questions"]["laser_delay_us"] = reason
        first_frame = _first_frame(receives, buffers)
        numbers, doubt, notes = _photoacoustic(workspace, first_frame, answers)
        chosen = _distinct([first_frame[n] for n in numbers])
        first = (chosen or list(first_frame.values()))[0]
        fields["sampling_rate_mhz"] = _rate(first, frequency)
        wiring = np.array([_channels(trans, receive, len(elements)) for receive in chosen])
        if not doubt and (len(set(map(_timing, chosen))) > 1 or not _sweeps(wiring)):
            doubt = f"has acquisitions ({_some(numbers)}) that differ in timing or aperture"
        if doubt:
            fields["questions"]["acquisitions"] = doubt
            return fields
        _require_radio_frequency(first)
        lens_us = (number(trans.get("lensCorrection")) or 0) * unit_mm / wave_mm / frequency
        begin_us = 2 * (number(first.get("startDepth")) or 0) / frequency
        if answers.start_us is None:
            notes.append(
                f"Recording began {begin_us:.4g} µs after the event, and the lens adds "
                f"{lens_us:.4g} µs, counted once."
            )
        if not _flat_gain(entries(workspace.get("TGC")), chosen):
            notes.append(NOT_QUANTITATIVE)
            fields["quantitative"] = False
        fields |= {"start_us": begin_us - lens_us, "notes": tuple(notes)}
        fields["used"] = wiring.any(axis=0)
        if not fields["questions"]:  # a large buffer is not worth loading before that
            buffer = _whole(first, "bufnum") - 1
            newest = int(number(_struct(buffers.get(buffer)).get("lastFrame")) or 0)
            data = entries(workspace["RcvData"])[buffer]
            fields["rf"] = _signals(path, data, newest, chosen, wiring[:, fields["used"]])
        return fields


def _struct(member: Any) -> Struct:
    first = entries(member).get(0)
    return first if isinstance(first, Members) else {}


def _required(struct: Struct, name: str) -> float:
    if not (value := number(struct.get(name))):
        raise InputError(f"{name} is not set; save the workspace after VSX has run.")
    return value


def _whole(struct: Struct, name: str) -> int:
    return int(number(struct.get(name)) or 1)


def _some(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers)) if len(numbers) < 7 else f"{numbers[0]} … {numbers[-1]}"


def _first_frame(receives: Mapping[int, Struct], buffers: Mapping[int, Any]) -> dict[int, Struct]:
    """The ``Receive`` entries of each buffer's first frame, by MATLAB's number."""
    found: dict[int, Struct] = {}
    index = run = 0
    while index < len(receives):
        receive, index = receives[index], index + 1
        if _whole(receive, "framenum") == 1:
            found[index], run = receive, run + 1
            continue
        buffer = _whole(receive, "bufnum")
        frames = _whole(_struct(buffers.get(buffer - 1)), "numFrames")
        end, run = index - 1 + run * (frames - 1), 0
        last = receives.get(end - 1) or {}
        if end > index and (_whole(last, "bufnum"), _whole(last, "framenum")) == (buffer, frames):
            index = end
    if not found:
        raise ValueError("Receive describes no first frame")
    return found


def _photoacoustic(
    workspace: Members, first_frame: dict[int, Struct], answers: Answers
) -> tuple[list[int], str, list[str]]:
    """The entries during which nothing was transmitted, or else why that is in doubt; and notes."""
    if wrong := [n for n in answers.acquisitions if n not in first_frame]:
        raise InputError(
            f"Receive({wrong[0]}) is not in a first frame; use {_some(list(first_frame))}."
        )
    if answers.acquisitions:
        return sorted(answers.acquisitions), "", []
    transmits, silent = entries(workspace.get("TX")), dict[int, bool]()
    for event in entries(workspace.get("Event") if transmits else None).values():
        if (rcv := int(number(event.get("rcv")) or 0)) in first_frame:
            tx = int(number(event.get("tx")) or 0)
            silent[rcv] = not tx or not np.any(transmits[tx - 1].get("Apod", 1))
            if len(silent) == len(first_frame):
                break
    if numbers := sorted(n for n, quiet in silent.items() if quiet):
        left_out = len(silent) - len(numbers)
        note = f"{left_out} pulse-echo acquisition(s) of each frame were left out."
        return numbers, "", [note] * bool(left_out)
    numbers = list(first_frame)
    if silent:
        return [], f"transmits in every acquisition ({_some(numbers)}), as in pulse-echo", []
    if len(_distinct(list(first_frame.values()))) > 1:
        doubt = (
            f"has no TX and Event to tell which acquisitions ({_some(numbers)}) are photoacoustic"
        )
        return [], doubt, []
    return numbers, "", ["The one acquisition of each frame was taken to be photoacoustic."]


def _distinct(receives: list[Struct]) -> list[Struct]:
    """Entries that accumulate into the same rows are one acquisition."""
    return list({(_whole(r, "bufnum"), _whole(r, "startSample")): r for r in receives}.values())


def _timing(receive: Struct) -> tuple[Any, ...]:
    stated = (number(receive.get(name)) for name in ("bufnum", "startDepth", "decimSampleRate"))
    samples = _required(receive, "endSample") - _required(receive, "startSample")
    return *stated, receive.get("sampleMode"), samples


def _rate(receive: Struct, frequency: float) -> float | None:
    per_wave = number(receive.get("samplesPerWave"))
    return number(receive.get("decimSampleRate")) or (per_wave and per_wave * frequency)


def _require_radio_frequency(receive: Struct) -> None:
    """Older workspaces name no mode, and keep I/Q pairs at under four samples per wave."""
    per_wave = number(receive.get("samplesPerWave")) or 4
    mode = receive.get("sampleMode") or ("NS200BW" if per_wave > 3 else f"{per_wave:g} per wave")
    if mode != "NS200BW" and (mode != "custom" or _whole(receive, "quadDecim") != 1):
        raise InputError(
            f"The sample mode {mode} does not store plain RF samples; record with NS200BW."
        )


def _channels(trans: Struct, receive: Struct, elements: int) -> np.ndarray:
    """The channel, counted from 1, that each element was heard on; 0 if it was not."""
    mux = _struct(trans.get("HVMux"))
    apertures = mux.get("ApertureES", mux.get("Aperture"))
    connector = trans.get("ConnectorES", trans.get("Connector"))
    if apertures is not None:
        connector = apertures[:, _whole(receive, "aperture") - 1]
    channels = np.arange(1, elements + 1) if connector is None else np.ravel(connector).astype(int)
    if len(channels) != elements or channels.min() < 0:
        raise ValueError("Trans does not connect each element to a channel")
    if receive.get("Apod") is not None:
        off = np.ravel(receive["Apod"]) == 0
        # A multiplexed probe's weights cover only the elements of its aperture.
        channels[off if len(off) == elements else np.flatnonzero(channels)[off]] = 0
    return channels


def _sweeps(wiring: np.ndarray) -> int:
    """How often the acquisitions pass through their apertures; 0 if they follow no cycle."""
    period = len(np.unique(wiring, axis=0))
    count, left = divmod(len(wiring), period)
    return 0 if left or np.any(np.tile(wiring[:period], (count, 1)) != wiring) else count


def _flat_gain(curves: Mapping[int, Struct], receives: list[Struct]) -> bool:
    used: list[Any] = [
        curves.get(_whole(receive, "TGC") - 1, {}).get("CntrlPts") for receive in receives
    ]
    return all(points is not None for points in used) and len(np.unique(np.hstack(used))) == 1


def _probe(elements: np.ndarray, unit_mm: float, frequency: float) -> Probe:
    """The fourth column turns an element from z toward x, which tells convex from concave."""
    turned = elements.shape[1] > 3 and elements[:, 3].any() and not np.ptp(elements[:, 1])
    facing = 90 - np.rad2deg(elements[:, 3]) if turned else None
    positions = unit_mm * elements[:, :3]
    if not np.ptp(positions[:, 1]):
        positions = positions[:, ::2]
    return Probe.in_plane(positions, center_frequency_mhz=frequency, facing_deg=facing)


def _signals(
    path: Path, data: Any, newest: int, chosen: list[Struct], wiring: np.ndarray
) -> StoredSignals:
    rows = [slice(_whole(r, "startSample") - 1, _whole(r, "endSample")) for r in chosen]
    if not isinstance(data, Array) or data.ndim not in (2, 3):
        raise ValueError("RcvData holds no buffer for these acquisitions")
    if max(part.stop for part in rows) > data.shape[0] or wiring.max(initial=0) > data.shape[1]:
        raise InputError(
            f"RcvData has shape {data.shape}, less than Receive and Trans describe; "
            "save them from the same run."
        )
    sweeps, frames = _sweeps(wiring), (*data.shape, 1)[2]
    shape = (frames * sweeps, wiring.shape[1], rows[0].stop - rows[0].start)
    return StoredSignals(shape, data.dtype, _Pulse(path, data, newest, rows, wiring, sweeps))


@dataclass(frozen=True)
class _Pulse:
    """Gathers one sweep through the apertures. The buffer is a ring, read oldest frame first."""

    path: Path
    data: Array
    newest: int
    rows: list[slice]
    wiring: np.ndarray
    sweeps: int

    def __call__(self, pulse: int) -> np.ndarray:
        frame, sweep = divmod(pulse, self.sweeps)
        slot = [(frame + self.newest) % count for count in self.data.shape[2:]]
        shape = (self.wiring.shape[1], self.rows[0].stop - self.rows[0].start)
        signals = np.zeros(shape, self.data.dtype)
        for index in np.arange(len(self.rows)).reshape(self.sweeps, -1)[sweep]:
            channels = self.wiring[index]
            block = self.data[self.rows[index], :, *slot]
            signals[channels > 0] = block[:, channels[channels > 0] - 1].T
        return signals
