"""A Verasonics workspace: ``RcvData`` with ``Trans``, ``Receive`` and ``Resource``.

Every frame of a buffer is laid out alike, so only the first frame's ``Receive`` entries are read.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...data.probe import Probe
from ...data.scan import NOT_QUANTITATIVE
from ...data.sides import with_side
from ...data.stored_array import StoredArray
from ...errors import InputError
from ...runtime.limits import require_size
from ...settings.answers import Answers
from ..containers.members import opened
from ..containers.stored import Array, Members, entries, number
from ..reading import DamageError
from .contents import ScanContents

_DEFAULT_SPEED = 1540.0
"""What the scanner's own software takes where a script sets none."""
_GAIN_STEP_US = 0.8
"""Between the values of ``TGC.Waveform``, from range 0, as Verasonics' computeTGCWaveform says."""
_DB_PER_GAIN_UNIT = 40 / 1023
"""As the toolbox zea reads ``TGC.Waveform``. It is nominal: no workspace states it."""
_MOST_GAIN_UNITS = 1023
_MOST_LISTED = 6
"""Numbers that a message lists. Of more, it gives the first and the last."""
Struct = Mapping[str, Any]


def holds_scan(path: Path) -> bool:
    """Whether `path` holds received data with the structures that describe them."""
    with opened(path) as members:
        return all(name in members for name in ("RcvData", "Trans", "Receive"))


def read_scan(path: Path, answers: Answers) -> ScanContents:
    """The photoacoustic acquisitions. Their start time counts from the event, not the laser."""
    with opened(path) as workspace:
        trans, resource = _struct(workspace["Trans"]), _struct(workspace.get("Resource"))
        parameters, buffers = (
            _struct(resource.get("Parameters")),
            entries(resource.get("RcvBuffer")),
        )
        stored_speed = number(parameters.get("speedOfSound"))
        frequency_mhz = _required(trans, "frequency")
        wave_mm = (stored_speed or _DEFAULT_SPEED) / 1000 / frequency_mhz
        unit_mm = 1.0 if str(trans.get("units")).lower() == "mm" else wave_mm
        elements = _array(trans, "ElementPos")
        if elements is None or elements.ndim != 2 or elements.shape[1] < 3:
            raise DamageError("Trans.ElementPos is no table of positions")
        contents = ScanContents(
            load_probe=lambda: _probe(elements, unit_mm, frequency_mhz),
            speed_of_sound=stored_speed,
            measured=not number(parameters.get("simulateMode")),
        )
        if answers.laser_delay_us is None and answers.start_us is None:
            contents.questions["laser_delay_us"] = (
                "does not say how long after the event the laser fired (1 µs is 1.5 mm)"
            )

        first_frame = _first_frame(entries(workspace["Receive"]), buffers)
        numbers, doubt, contents.notes = _photoacoustic(workspace, first_frame, answers)
        chosen = _distinct([first_frame[n] for n in numbers])
        first = chosen[0] if chosen else first_frame[min(first_frame)]
        contents.sampling_rate_mhz = _rate(first, frequency_mhz)
        wiring = np.array([_channels(trans, receive, len(elements)) for receive in chosen])
        if not doubt and (len(set(map(_timing, chosen))) > 1 or not _count_sweeps(wiring)):
            doubt = f"has acquisitions ({_list_numbers(numbers)}) that differ in timing or aperture"
        if doubt:
            contents.questions["acquisitions"] = doubt
            return contents
        _require_radio_frequency(first)

        lens_us = (number(trans.get("lensCorrection")) or 0) * unit_mm / wave_mm / frequency_mhz
        begin_us = 2 * (number(first.get("startDepth")) or 0) / frequency_mhz
        contents.start_us = begin_us - lens_us
        if answers.start_us is None:
            contents.notes.append(
                f"Recording began {begin_us:.4g} µs after the event, and the lens adds "
                f"{lens_us:.4g} µs, counted once."
            )
        if not _has_flat_gain(curves := entries(workspace.get("TGC")), chosen):
            rate_mhz = answers.sampling_rate_mhz or contents.sampling_rate_mhz
            contents.time_gain = _time_gain(curves, chosen, begin_us, rate_mhz)
            if contents.time_gain is not None:
                contents.notes.append("Time gain is undone by its nominal range of 40 dB.")
            contents.notes.append(NOT_QUANTITATIVE)
            contents.quantitative = False
        contents.recorded_elements = recorded = np.count_nonzero(wiring, axis=0) > 0
        if not contents.questions:  # a large buffer is not worth loading before that
            buffer = _index(first, "bufnum") - 1
            newest = int(number(_struct(buffers.get(buffer)).get("lastFrame")) or 0)
            data = entries(workspace["RcvData"]).get(buffer)
            contents.rf = _signals(path, data, newest, chosen, wiring[:, recorded])
        return contents


def _struct(member: Any) -> Struct:
    """A struct, or the first of an array of them; an empty one for anything else."""
    first = entries(member).get(0)
    return first if isinstance(first, Members) else {}


def _array(struct: Struct, *names: str) -> np.ndarray | None:
    """The first of these fields that is set."""
    for name in names:
        if (value := struct.get(name)) is not None:
            if not isinstance(value, Array):
                raise DamageError(f"{name} is no array of numbers")
            return np.array(value, float)
    return None


def _required(struct: Struct, name: str) -> float:
    if not (value := number(struct.get(name))):
        raise InputError(f"{name} is not set; save the workspace after VSX has run.")
    return value


def _index(struct: Struct, name: str) -> int:
    """A whole number that MATLAB counts from 1, which it is if it is not set."""
    return int(number(struct.get(name)) or 1)


def _list_numbers(numbers: list[int]) -> str:
    if len(numbers) > _MOST_LISTED:
        return f"{numbers[0]} … {numbers[-1]}"
    return ", ".join(map(str, numbers))


def _first_frame(receives: Mapping[int, Struct], buffers: Mapping[int, Any]) -> dict[int, Struct]:
    """The ``Receive`` entries of each buffer's first frame, by MATLAB's number."""
    found: dict[int, Struct] = {}
    index = run = 0
    while index < len(receives):
        receive = _struct(receives[index])
        index += 1
        if _index(receive, "framenum") == 1:
            found[index], run = receive, run + 1
            continue
        # The buffer's other frames are skipped, once its last entry is where it should be.
        buffer = _index(receive, "bufnum")
        frames = _index(_struct(buffers.get(buffer - 1)), "numFrames")
        end, run = index - 1 + run * (frames - 1), 0
        last = _struct(receives.get(end - 1))
        if end > index and (_index(last, "bufnum"), _index(last, "framenum")) == (buffer, frames):
            index = end
    if not found:
        raise DamageError("Receive describes no first frame")
    return found


def _photoacoustic(
    workspace: Members, first_frame: dict[int, Struct], answers: Answers
) -> tuple[list[int], str, list[str]]:
    """The entries during which nothing was transmitted, or else why that is in doubt; and notes."""
    if wrong := [n for n in answers.acquisitions if n not in first_frame]:
        raise InputError(
            f"Receive({wrong[0]}) is not in a first frame; use {_list_numbers(list(first_frame))}."
        )
    if answers.acquisitions:
        return sorted(answers.acquisitions), "", []
    transmits, silent = entries(workspace.get("TX")), dict[int, bool]()
    events = entries(workspace.get("Event")) if transmits else {}
    for event in map(_struct, events.values()):
        if (rcv := int(number(event.get("rcv")) or 0)) in first_frame:
            silent[rcv] = _is_silent(transmits, int(number(event.get("tx")) or 0))
            if len(silent) == len(first_frame):
                break
    if numbers := sorted(n for n, quiet in silent.items() if quiet):
        left_out = len(silent) - len(numbers)
        note = f"{left_out} pulse-echo acquisition(s) of each frame were left out."
        return numbers, "", [note] if left_out else []
    numbers = list(first_frame)
    if silent:
        return (
            [],
            f"transmits in every acquisition ({_list_numbers(numbers)}), as in pulse-echo",
            [],
        )
    if len(_distinct(list(first_frame.values()))) > 1:
        listed = _list_numbers(numbers)
        doubt = f"has no TX and Event to tell which acquisitions ({listed}) are photoacoustic"
        return [], doubt, []
    return numbers, "", ["The one acquisition of each frame was taken to be photoacoustic."]


def _is_silent(transmits: Mapping[int, Any], tx: int) -> bool:
    """Whether ``TX(tx)`` drives no element. An event with no transmission has 0."""
    if not tx:
        return True
    if tx - 1 not in transmits:
        raise DamageError(f"an event names TX({tx}), which is missing")
    weights = _array(_struct(transmits[tx - 1]), "Apod")
    return "Apod" in _struct(transmits[tx - 1]) and (weights is None or not weights.any())


def _distinct(receives: list[Struct]) -> list[Struct]:
    """Entries that accumulate into the same rows are one acquisition."""
    return list({(_index(r, "bufnum"), _index(r, "startSample")): r for r in receives}.values())


def _timing(receive: Struct) -> tuple[Any, ...]:
    stated = (number(receive.get(name)) for name in ("bufnum", "startDepth", "decimSampleRate"))
    samples = _required(receive, "endSample") - _required(receive, "startSample")
    return *stated, str(receive.get("sampleMode")), samples


def _rate(receive: Struct, frequency: float) -> float | None:
    per_wave = number(receive.get("samplesPerWave"))
    return number(receive.get("decimSampleRate")) or (per_wave and per_wave * frequency)


def _require_radio_frequency(receive: Struct) -> None:
    """Older workspaces name no mode, and keep I/Q pairs at under four samples per wave."""
    per_wave = number(receive.get("samplesPerWave")) or 4
    mode = receive.get("sampleMode")
    if not isinstance(mode, str) or not mode:
        mode = "NS200BW" if per_wave > 3 else f"{per_wave:g} per wave"
    if mode != "NS200BW" and (mode != "custom" or _index(receive, "quadDecim") != 1):
        raise InputError(
            f"The sample mode {mode} does not store plain RF samples; record with NS200BW."
        )


def _channels(trans: Struct, receive: Struct, elements: int) -> np.ndarray:
    """The channel, counted from 1, that each element was heard on; 0 if it was not."""
    apertures = _array(_struct(trans.get("HVMux")), "ApertureES", "Aperture")
    connector = _array(trans, "ConnectorES", "Connector")
    if apertures is not None:
        aperture = _index(receive, "aperture")
        if apertures.ndim != 2 or not 1 <= aperture <= apertures.shape[1]:
            raise DamageError(f"Trans.HVMux has no aperture {aperture}")
        connector = apertures[:, aperture - 1]
    channels = np.arange(1, elements + 1) if connector is None else connector.ravel().astype(int)
    if len(channels) != elements or channels.min() < 0:
        raise DamageError("Trans does not connect each element to a channel")
    if (weights := _array(receive, "Apod")) is not None:
        # A multiplexed probe's weights cover only the elements of its aperture.
        weighted = np.arange(elements) if weights.size == elements else np.flatnonzero(channels)
        if weights.size != len(weighted):
            raise DamageError("Receive.Apod does not have a weight for each element")
        channels[weighted[weights.ravel() == 0]] = 0
    return channels


def _count_sweeps(wiring: np.ndarray) -> int:
    """How often the acquisitions pass through their apertures; 0 if they follow no cycle."""
    period = len(np.unique(wiring, axis=0))
    count, left = divmod(len(wiring), period)
    return 0 if left or np.any(np.tile(wiring[:period], (count, 1)) != wiring) else count


def _has_flat_gain(curves: Mapping[int, Struct], receives: list[Struct]) -> bool:
    gains = []
    for receive in receives:
        points = _array(_struct(curves.get(_index(receive, "TGC") - 1)), "CntrlPts")
        if points is None:
            return False
        gains += points.ravel().tolist()
    return len(set(gains)) == 1


def _time_gain(
    curves: Mapping[int, Struct], receives: list[Struct], begin_us: float, rate_mhz: float | None
) -> np.ndarray | None:
    """The gain of each sample over the scanner's highest, if all were taken with one waveform."""
    used = {_index(receive, "TGC") for receive in receives}
    if len(used) != 1 or not rate_mhz:
        return None
    waveform = _array(_struct(curves.get(used.pop() - 1)), "Waveform")
    samples = _index(receives[0], "endSample") - _index(receives[0], "startSample") + 1
    if waveform is None or not np.all((waveform >= 0) & (waveform <= _MOST_GAIN_UNITS)):
        return None
    require_size((1, max(samples, 1)))
    times_us = begin_us + np.arange(samples) / rate_mhz
    units = np.interp(times_us, _GAIN_STEP_US * np.arange(waveform.size), waveform.ravel())
    return 10 ** (_DB_PER_GAIN_UNIT * (units - _MOST_GAIN_UNITS) / 20)


def _probe(elements: np.ndarray, unit_mm: float, frequency: float) -> Probe:
    """The fourth column turns an element from z toward x, which tells convex from concave."""
    positions = unit_mm * elements[:, :3]
    if np.ptp(positions[:, 1]):
        probe = Probe.from_positions(positions, center_frequency_mhz=frequency)
        is_matrix = probe.shape.kind == "flat" and not np.ptp(positions[:, 2])
        return with_side(probe, "+z") if is_matrix else probe  # z is the scanner's depth
    turned = elements.shape[1] > 3 and elements[:, 3].any()
    facing = 90 - np.rad2deg(elements[:, 3]) if turned else None
    return Probe.in_plane(positions[:, ::2], center_frequency_mhz=frequency, facing_deg=facing)


def _signals(
    path: Path, data: Any, newest: int, chosen: list[Struct], wiring: np.ndarray
) -> StoredArray:
    rows = [slice(_index(r, "startSample") - 1, _index(r, "endSample")) for r in chosen]
    if not isinstance(data, Array) or data.ndim not in (2, 3):
        raise DamageError("RcvData holds no buffer for these acquisitions")
    if any(not 0 <= part.start < part.stop for part in rows):
        raise DamageError("an acquisition ends before it starts")
    if max(part.stop for part in rows) > data.shape[0] or wiring.max(initial=0) > data.shape[1]:
        raise InputError(
            f"RcvData has shape {data.shape}, less than Receive and Trans describe; "
            "save them from the same run."
        )
    sweeps, frames = _count_sweeps(wiring), (*data.shape, 1)[2]
    shape = (frames * sweeps, wiring.shape[1], rows[0].stop - rows[0].start)
    read_sweep = _SweepReader(data, newest, rows, wiring, sweeps)
    return StoredArray.from_planes(shape, data.dtype, read_sweep, path.resolve())


@dataclass(frozen=True)
class _SweepReader:
    """Gathers one sweep through the apertures. The buffer is a ring, read oldest frame first."""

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
