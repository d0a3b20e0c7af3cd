"""A scan's pulses, made ready for reconstruction. The scanner's corrections are applied here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.positions import number_positions
from ..data.probe import require_planar
from ..data.recording import Traces, find_recording
from ..data.scan import Scan, require_scan
from ..errors import InputError, warn
from ..runtime.jit import reordering_kernel
from ..runtime.threads import parallel_for, parallel_map, slices
from ..settings.reconstruction import PulseCorrections
from .engines.choice import Array, Engine
from .filters import cut_window
from .geometry import TimeAxis
from .polarity import Polarity, judge_polarity

_RIGHTED = (
    "The signals are clearly reversed, as by an inverting amplifier, so their sign was changed. "
    "Set the scan's polarity to -1 to confirm this, or to 1 to keep them as they were recorded."
)
_SUSPECT = (
    "The image's strongest values are negative, and the signals do not tell why. If the amplifier "
    "inverts them, set the scan's polarity to -1. If it does not, the probe's band is the cause: "
    "give the probe its measured impulse response."
)
_FALLING = (
    "The sound begins with a fall, as from an inverting amplifier, and its sign was left as it is. "
    "If the amplifier inverts, set the scan's polarity to -1, or else to 1."
)
_LEFTOVER = (
    "From sample {} on, the traces hold what was left over in a buffer, so that was left out. "
    "State the number of valid samples to confirm this, or turn trim_leftover off to keep them all."
)
_PAIRS = (
    "Each second sample is the quadrature part of the one before, so only the in-phase samples "
    "were used."
)
_LEVEL_BLOCK, _LEVEL_BLOCKS = 8, 3
"""A trace's level at an end is the least of the means of so many blocks, if they agree in sign."""
_LEAST_LEVEL = 0.7
"""In standard deviations of those samples. Drift reaches this, and noise does not."""
_FADE = 0.5 + 0.5 * np.cos(np.linspace(0, np.pi, 48, endpoint=False))
"""The share of that level that is taken off each sample, from the end inward."""
_SENT_AS_STORED = tuple(map(np.dtype, (np.int8, np.uint8, np.int16, np.uint16, np.float32)))
"""The types of sample that single precision holds exactly, and that every device takes."""

Upload = Callable[[], Array]
"""Moves pulses that were read to an engine, and returns ``(element, pulse, sample)`` traces."""


class _Shot(NamedTuple):
    """One firing of the laser."""

    frame: int
    sound: Traces
    gain: float


class PreprocessedSignals:
    """The pulses that become images: corrected, averaged, and without offset or bad channels.

    They are numbered through frames and wavelengths, wavelength fastest. A stated polarity is
    always applied. `for_pressure` also rights signals that are clearly reversed. For a `plain_sum`,
    pairs of in-phase and quadrature samples stay as they were stored. A 3-D array is refused unless
    the signals are `for_volume`.
    """

    def __init__(
        self,
        scan: Scan,
        settings: PulseCorrections,
        for_pressure: bool = False,
        plain_sum: bool = False,
        for_volume: bool = False,
    ) -> None:
        if not for_volume:
            require_planar_scan(scan)
        self.scan = scan
        self.time_axis = TimeAxis(scan.sampling_rate_mhz, scan.start_us, scan.samples)
        self.elements = elements_used(len(scan.probe), settings.excluded)
        """The numbers of the channels that are used."""
        self.probe = scan.probe.subset(self.elements) if settings.excluded else scan.probe
        self.frame_groups = _group_frames(scan, settings.average)
        """The frames that are averaged into each frame of the result."""
        self._gains, self.corrections = _correction_gains(scan, settings)
        self.polarity = scan.polarity
        """As it was stated or, for signals that were righted, found."""
        self.notes: tuple[str, ...] = ()
        self._recording = find_recording(scan)
        if not settings.trim_leftover:
            self._recording = replace(self._recording, leftover_from=None)
        if plain_sum:
            self._recording = replace(self._recording, in_pairs=False)
        self.repairs: list[str] = []
        """What was mended. Unlike `corrections`, these leave the signals' scale as it was."""
        self._describe_recording()
        self.highest_mhz = scan.sampling_rate_mhz / (4 if self._recording.in_pairs else 2)
        """The Nyquist frequency of the samples that are used."""
        if for_pressure and scan.polarity is None:
            verdict = judge_polarity(scan)
            if verdict is Polarity.REVERSED:
                self.polarity, self.notes = -1, (*self.notes, _RIGHTED)
                warn(f"{scan.source or 'The scan'}: {_RIGHTED}")
            elif verdict is Polarity.SUSPECT:
                self.notes += (_SUSPECT,)
            elif verdict is Polarity.FALLING:
                self.notes += (_FALLING,)
                warn(f"{scan.source or 'The scan'}: {_FALLING}")
        if self.polarity == -1:
            self._gains = -self._gains
            self.corrections.append("reversed polarity")

    def _describe_recording(self) -> None:
        if self.scan.time_gain is not None:
            self.corrections.append("time gain")
        if self._recording.leftover_from:
            self.repairs.append("leftover buffer")
            self.notes += (_LEFTOVER.format(self._recording.leftover_from),)
            warn(f"{self.scan.source or 'The scan'}: {self.notes[-1]}")
        if self._recording.in_pairs:
            self.repairs.append("quadrature samples")
            self.notes += (_PAIRS,)

    @property
    def is_metered(self) -> bool:
        """Whether each wavelength's light is accounted for, by its energy and by the bath."""
        return {"pulse energy", "bath absorption"} <= {*self.corrections}

    def __len__(self) -> int:
        return len(self.frame_groups) * self.scan.wavelengths

    def read(self, pulses: range, start: int = 0, count: int | None = None) -> np.ndarray:
        """`count` samples from `start`, as ``(element, pulse, sample)``; zeros beyond the ends."""
        traces = np.zeros((len(self.probe), len(pulses), count or self.scan.samples), np.float32)
        for place, pulse in enumerate(pulses):
            self._warn_of(self._add(self._shots(pulse), start, traces, place))
        return traces

    def read_for(
        self, engine: Engine, pulses: range, start: int = 0, count: int | None = None
    ) -> Upload:
        """The host's part of `read`, which any thread may do while the engine is at work."""
        if not engine.is_remote:
            return partial(engine.put, self.read(pulses, start, count))
        count = count or self.scan.samples
        shots: Sequence[Iterable[_Shot]]
        if all(len(self._frames(pulse)) == 1 for pulse in pulses):
            shots = parallel_map(lambda pulse: list(self._shots(pulse)), pulses)
            if upload := self._as_stored(engine, [shot for (shot,) in shots], start, count):
                return upload
        else:  # an average is smaller than its frames, so it is taken here, a frame at a time
            shots = [self._shots(pulse) for pulse in pulses]
        traces = engine.staging((len(self.probe), len(pulses), count), np.float32)

        def add(place: int) -> dict[int, int]:
            traces[:, place] = 0
            return self._add(shots[place], start, traces, place)

        for bad in parallel_map(add, range(len(pulses))):
            self._warn_of(bad)
        return partial(engine.put, traces)

    def _as_stored(
        self, engine: Engine, shots: list[_Shot], start: int, count: int
    ) -> Upload | None:
        """Samples that need no repair travel as they are, and are corrected on the device."""
        samples, dtype = self.scan.samples, shots[0].sound.values.dtype
        is_whole = all(
            shot.sound.values.dtype == dtype
            and (shot.sound.stop - shot.sound.first == samples).all()
            for shot in shots
        )
        if not is_whole or dtype not in _SENT_AS_STORED or samples < 2 * len(_FADE):
            return None
        raw = engine.staging((len(shots), len(self.elements), samples), dtype)
        offsets = np.empty((3, *raw.shape[:2], 1), np.float32)

        def stage(place: int) -> None:
            shots[place].sound.values.take(self.elements, 0, raw[place], mode="clip")
            offsets[:, place, :, 0] = _offsets(raw[place])

        parallel_for(stage, range(len(shots)))
        if not np.isfinite(offsets).all():
            return None
        gains = np.array([shot.gain for shot in shots], np.float32)

        def upload() -> Array:
            stored, (mean, first_level, last_level) = engine.put(raw), engine.put(offsets)
            fade, fade_back = engine.put(np.array([_FADE, _FADE[::-1]], np.float32))
            traces = stored - mean
            traces[..., : len(_FADE)] -= first_level * fade
            traces[..., -len(_FADE) :] -= last_level * fade_back
            traces *= engine.put(gains)[:, None, None]
            return cut_window(engine, traces.swapaxes(0, 1), start, count)

        return upload

    def _frames(self, pulse: int) -> range:
        return range(self.scan.frames)[self.frame_groups[pulse // self.scan.wavelengths]]

    def _shots(self, pulse: int) -> Iterable[_Shot]:
        """What is averaged into a pulse. Each is read when it is asked for."""
        frames, wavelength = self._frames(pulse), pulse % self.scan.wavelengths
        for frame in frames:
            sound = self._recording.traces(self.scan.pulse(frame, wavelength), self.scan.time_gain)
            yield _Shot(frame, sound, self._gains[frame, wavelength] / len(frames))

    def _add(
        self, shots: Iterable[_Shot], start: int, traces: np.ndarray, place: int
    ) -> dict[int, int]:
        """Add to ``traces[:, place]``; return how many samples of each frame were bad."""
        bad = {}
        for frame, sound, gain in shots:
            recorded = _for_kernel(sound.values), sound.first, sound.stop
            bad[frame] = _add_centred(*recorded, self.elements, gain, start, traces, place)
        return bad

    def _warn_of(self, bad: dict[int, int]) -> None:
        for frame, samples in bad.items():
            if samples:
                warn(
                    f"{self.scan.source or 'The scan'}: {samples} sample(s) of frame {frame} are "
                    "not finite, and were left out."
                )

    def read_one(self, pulse: int) -> np.ndarray:
        """The whole ``(element, sample)`` traces of one pulse."""
        return self.read(range(pulse, pulse + 1))[:, 0]


def require_planar_scan(scan: Scan) -> None:
    """Refuse anything but a scan whose elements lie in the imaging plane."""
    require_scan(scan)
    require_planar(scan.probe)


def _for_kernel(raw: np.ndarray) -> np.ndarray:
    """numba reads only this computer's byte order, and no half precision."""
    smallest = np.float32 if raw.dtype.kind == "f" else np.uint8
    return np.ascontiguousarray(raw, np.promote_types(raw.dtype, smallest))


def elements_used(count: int, excluded: tuple[int, ...]) -> np.ndarray:
    """The numbers of the channels that are not excluded."""
    if outside := [channel for channel in excluded if not 0 <= channel < count]:
        raise InputError(f"excluded names channel {outside[0]}; use numbers from 0 to {count - 1}.")
    used = np.delete(np.arange(count), list(excluded))
    if not used.size:
        raise InputError("excluded names every channel; keep at least one.")
    return used


def _group_frames(scan: Scan, most: int) -> list[slice]:
    """Runs of at most `most` consecutive frames at one position."""
    if most == 1 or scan.positions_mm is None:
        return slices(scan.frames, most)
    places = number_positions(scan.positions_mm)
    groups, start = [], 0
    for frame, place in enumerate(places):
        if frame - start == most or place != places[start]:
            groups.append(slice(start, frame))
            start = frame
    return [*groups, slice(start, scan.frames)]


def _correction_gains(scan: Scan, settings: PulseCorrections) -> tuple[np.ndarray, list[str]]:
    """What each ``(frame, wavelength)`` is multiplied by, and the corrections' names."""
    gains, names = np.ones((scan.frames, scan.wavelengths), np.float32), []
    for name, setting, divisor in (
        ("pulse energy", "correct_energy", scan.pulse_energy),
        ("bath absorption", "correct_water", scan.water_transmission),
    ):
        if divisor is None or not getattr(settings, setting):
            continue
        usable = np.isfinite(divisor) & (divisor > 0)
        if not usable.all():
            raise InputError(
                f"{scan.source or 'The scan'} has no usable value of {name} for "
                f"{np.sum(~usable)} of {usable.size} entries; turn {setting} off to go without "
                "this correction."
            )
        gains /= divisor
        names.append(name)
    return gains, names


@reordering_kernel
def _add_centred(
    raw: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    elements: np.ndarray,
    gain: float,
    start: int,
    traces: np.ndarray,
    place: int,
) -> int:
    """Add each trace less its mean to ``traces[:, place]``; return how many samples were bad.

    Only samples from `first` to `stop` count, and their level is faded to 0 toward those ends,
    since a filter would ring at a step.
    """
    bad = 0
    for row, element in enumerate(elements):
        trace = raw[element, first[element] : stop[element]]
        samples, shift, total = len(trace), first[element] - start, _total(trace)
        low, high = max(-shift, 0), min(traces.shape[2] - shift, samples)
        wanted, sums = trace[low : max(low, high)], traces[row, place, low + shift :]
        if np.isfinite(total):
            mean = total / samples
            for sample in range(len(wanted)):
                sums[sample] += gain * np.float32(wanted[sample] - mean)
        else:
            total, good = 0.0, 0
            for sample in range(samples):
                if np.isfinite(trace[sample]):
                    total, good = total + trace[sample], good + 1
            bad, mean = bad + samples - good, total / good
            for sample in range(len(wanted)):
                if np.isfinite(wanted[sample]):
                    sums[sample] += gain * np.float32(wanted[sample] - mean)
        if samples < 2 * len(_FADE):
            continue
        if low < len(_FADE):
            level = gain * _level(trace, mean)
            for sample in range(low, min(high, len(_FADE))):
                sums[sample - low] -= level * _FADE[sample]
        if high > samples - len(_FADE):
            level = gain * _level(trace[::-1], mean)
            for sample in range(max(low, samples - len(_FADE)), high):
                sums[sample - low] -= level * _FADE[samples - 1 - sample]
    return bad


@reordering_kernel
def _offsets(raw: np.ndarray) -> np.ndarray:
    """Three rows: each trace's mean, and its level as it begins and as it ends."""
    offsets = np.empty((3, len(raw)))
    for row in range(len(raw)):
        offsets[0, row] = mean = _total(raw[row]) / raw.shape[1]
        offsets[1, row], offsets[2, row] = _level(raw[row], mean), _level(raw[row, ::-1], mean)
    return offsets


@reordering_kernel
def _total(trace: np.ndarray) -> float:
    total = 0.0
    for sample in range(len(trace)):
        total += trace[sample]
    return total


@reordering_kernel
def _level(trace: np.ndarray, mean: float) -> float:
    """How far a trace stands off its mean as it begins."""
    least, most, spread = np.inf, -np.inf, 0.0
    for block in range(_LEVEL_BLOCKS):
        total, squares = 0.0, 0.0
        for sample in range(block * _LEVEL_BLOCK, (block + 1) * _LEVEL_BLOCK):
            total, squares = total + trace[sample] - mean, squares + (trace[sample] - mean) ** 2
        level = total / _LEVEL_BLOCK
        least, most = min(least, level), max(most, level)
        spread += (squares - total * level) / ((_LEVEL_BLOCK - 1) * _LEVEL_BLOCKS)
    level = max(least, 0.0) + min(most, 0.0)
    return level if level**2 > _LEAST_LEVEL**2 * spread else 0.0  # 0 beside a NaN, too
