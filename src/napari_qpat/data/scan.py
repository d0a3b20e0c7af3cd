"""Recorded signals with all that is needed to turn them into images."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, in_range
from ..runtime.limits import require_memory, require_size
from ..settings.answers import SPEED_RANGE
from .grid import Grid
from .probe import Probe
from .snapshot import plane_checksum

NOMINAL_SPEED = 1500.0
NOT_QUANTITATIVE = (
    "The scanner's gain may vary with depth or element: the image is not quantitative."
)
"""The note that a reader adds where it sets `Scan.quantitative` to False."""


@dataclass(frozen=True)
class StoredSignals:
    """Signals that stay on disk until they are indexed.

    `read` takes the number of a pulse, counted through the leading axes, and returns its
    ``(element, sample)`` array.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int], np.ndarray]

    def __post_init__(self) -> None:
        require_size(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        key, lead = np.index_exp[key], self.shape[:-2]
        if len(key) == len(lead) and all(isinstance(part, int) for part in key):
            place = [range(count)[part] for part, count in zip(key, lead, strict=True)]
            return np.array(
                self.read(int(np.ravel_multi_index(place, lead))), self.dtype, order="C"
            )
        if any(part is Ellipsis or part is None for part in key):
            return self[()][key]
        pulses = np.arange(math.prod(lead)).reshape(lead)[key[: len(lead)]]
        shape = (*pulses.shape, *self.shape[-2:])
        require_memory(math.prod(shape) * self.dtype.itemsize, "The scan", "read fewer frames")
        signals = np.empty(shape, self.dtype)
        for where, pulse in np.ndenumerate(pulses):
            signals[where] = self.read(int(pulse))
        return signals[(slice(None),) * pulses.ndim + key[len(lead) :]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)


@dataclass(frozen=True, eq=False)
class ScanOrigin:
    """How a scan came from its file. It is kept through `dataclasses.replace`, to show changes."""

    as_read: "Scan"
    answers: dict[str, Any]
    """What the user supplied, but for the probe."""
    own_probe: bool
    """Whether the probe that was read is the file's."""
    pulse: tuple[int, int] | None = None
    """The frame and wavelength that `Scan.single` took."""
    checksum: str = ""
    """That of the whole scan, once it is cut to one pulse."""


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """Signals as they were recorded, uncorrected.

    Parameters
    ----------
    rf
        ``([frame, [wavelength,]] element, sample)``, of any real type.
    probe
        The elements, in the order of `rf`.
    sampling_rate_mhz
        Samples per µs.
    speed_of_sound
        In m/s. With two speeds, this is that of the coupling water.
    start_us
        The time of sample 0 after the laser pulse.
    wavelengths_nm
        One per wavelength.
    times_s, positions_mm
        When and where, along the scanner's axis, each frame was taken.
    pulse_energy
        The relative energy of each pulse, ``(frame, wavelength)``. Reconstruction divides by it.
    water_transmission
        The share of each wavelength that crosses the bath. Reconstruction divides by it.
    measured
        Whether the signals are known to come from a real scanner.
    source
        The name of the file that was read.
    notes
        What the reader had to estimate or leave out.
    quantitative
        False if the scanner's gain varied with depth or element. No µa is estimated then.
    speed_note
        The one of `notes` that says how the speed of sound was estimated, if it was.
    origin
        Set by `read_scan`, for recipes.
    """

    rf: np.ndarray | StoredSignals
    probe: Probe
    sampling_rate_mhz: float
    speed_of_sound: float = NOMINAL_SPEED
    start_us: float = 0.0
    _: KW_ONLY
    wavelengths_nm: np.ndarray | None = None
    times_s: np.ndarray | None = None
    positions_mm: np.ndarray | None = None
    pulse_energy: np.ndarray | None = None
    water_transmission: np.ndarray | None = None
    measured: bool = False
    source: str = ""
    notes: tuple[str, ...] = ()
    quantitative: bool = True
    speed_note: str = ""
    origin: ScanOrigin | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rf, StoredSignals):
            object.__setattr__(self, "rf", np.asarray(self.rf))
        shape = self.rf.shape
        if self.rf.dtype.kind not in "iuf" or not 2 <= len(shape) <= 4 or 0 in shape:
            raise InputError(
                f"rf is {self.rf.dtype} of shape {shape}; give real signals as "
                "([frame, [wavelength,]] element, sample)."
            )
        if shape[-2] != len(self.probe):
            swapped = ", or swap its last two axes" if shape[-1] == len(self.probe) else ""
            raise InputError(
                f"rf has {shape[-2]} traces and the probe {len(self.probe)} elements; "
                f"give the probe that recorded it{swapped}."
            )
        in_range("The number of samples in a trace", shape[-1], 2, 2**22)
        for name, low, high, unit in (
            ("sampling_rate_mhz", 0.1, 10_000, "MHz"),
            ("speed_of_sound", *SPEED_RANGE, "m/s"),
            ("start_us", -1e4, 1e4, "µs"),
        ):
            object.__setattr__(self, name, in_range(name, getattr(self, name), low, high, unit))
        for name, wanted in (
            ("wavelengths_nm", (self.wavelengths,)),
            ("times_s", (self.frames,)),
            ("positions_mm", (self.frames,)),
            ("pulse_energy", (self.frames, self.wavelengths)),
            ("water_transmission", (self.wavelengths,)),
        ):
            if getattr(self, name) is not None:
                values = np.array(getattr(self, name), float)
                if values.squeeze().shape != tuple(length for length in wanted if length > 1):
                    raise InputError(f"{name} has shape {values.shape}; rf needs {wanted}.")
                object.__setattr__(self, name, values.reshape(wanted))

    def __repr__(self) -> str:
        return (
            f"Scan({self.source or 'in memory'}: {self.frames} × {self.wavelengths} pulses, "
            f"{self.probe}, {self.sampling_rate_mhz:g} MHz, {self.speed_of_sound:g} m/s)"
        )

    @property
    def frames(self) -> int:
        """The number of frames."""
        return self.rf.shape[0] if self.rf.ndim > 2 else 1

    @property
    def wavelengths(self) -> int:
        """The number of wavelengths."""
        return self.rf.shape[1] if self.rf.ndim > 3 else 1

    @property
    def samples(self) -> int:
        """The length of a trace."""
        return self.rf.shape[-1]

    def pulse(self, frame: int, wavelength: int) -> np.ndarray:
        """The raw ``(element, sample)`` signals of one pulse."""
        return self.rf[(frame, wavelength)[: self.rf.ndim - 2]]

    def at_speed(self, speed_of_sound: float) -> "Scan":
        """The scan with a speed of sound that was chosen, in place of any that was estimated."""
        notes = tuple(note for note in self.notes if note != self.speed_note)
        return replace(self, speed_of_sound=speed_of_sound, notes=notes, speed_note="")

    def single(self, frame: int, wavelength: int = 0) -> "Scan":
        """One raw pulse as a scan of its own in memory, with all that is known of that pulse."""
        in_range("frame", frame, 0, self.frames - 1)
        in_range("wavelength", wavelength, 0, self.wavelengths - 1)
        place = int(frame), int(wavelength)
        single, origin = self._cut(place, self.pulse(*place)), self.origin
        if origin is None:
            return single
        if self.has_signals_as_read:  # otherwise the difference from `as_read` stays in sight
            as_read = origin.as_read._cut(place, single.rf)
            pulse = origin.pulse or place
            origin = replace(origin, as_read=as_read, pulse=pulse, checksum=self.checksum)
        return replace(single, origin=origin)

    def _cut(self, place: tuple[int, int], rf: Any) -> "Scan":
        frame, wavelength = place
        indices = {
            "wavelengths_nm": wavelength,
            "water_transmission": wavelength,
            "times_s": frame,
            "positions_mm": frame,
            "pulse_energy": place,
        }
        kept = {
            name: getattr(self, name)[index]
            for name, index in indices.items()
            if getattr(self, name) is not None
        }
        return replace(self, rf=rf, **kept)

    @cached_property
    def checksum(self) -> str:
        """A hash of the first pulse, which tells this scan from others under any file name."""
        if self.origin and self.origin.checksum:
            return self.origin.checksum
        return plane_checksum(self.pulse(0, 0))

    @cached_property
    def has_signals_as_read(self) -> bool:
        """Whether `rf` still holds what `read_scan` gave."""
        if self.origin is None:
            return False
        as_read = self.origin.as_read
        if self.rf is as_read.rf:
            return True
        if self.rf.shape != as_read.rf.shape:
            return False
        try:
            return all(
                np.array_equal(self.pulse(*place), as_read.pulse(*place), equal_nan=True)
                for place in np.ndindex(self.frames, self.wavelengths)
            )
        except InputError:  # its file has gone
            return False

    def suggested_grid(self) -> Grid:
        """The middle of a concave array, or all that lies in front of a linear or convex one.

        Pixels are a quarter of the central wavelength, or else two samples, at 1500 m/s, so
        that the grid stays the same while the speed of sound is tuned.
        """
        probe, speed = self.probe, NOMINAL_SPEED / 1000
        if probe.is_linear or probe.is_convex:
            depth = speed * (self.start_us + self.samples / self.sampling_rate_mhz)
            near = max(speed * self.start_us, 0)
            depths = np.array([[near], [max(depth, near + speed / self.sampling_rate_mhz)]])
            corners = probe.positions + depths * probe.normals
        else:
            centre, radius = probe.circle
            corners = centre + round(radius / 1.62, 1) / 2 * np.array([-1 - 1j, 1 + 1j])
        x, y = ((float(part.min()), float(part.max())) for part in (corners.real, corners.imag))
        highest = probe.center_frequency_mhz or self.sampling_rate_mhz / 8
        spacing = float(f"{max(speed / highest / 4, np.ptp(x) / 1024, np.ptp(y) / 1024):.2g}")

        def whole_pixels(low: float, high: float) -> tuple[float, float]:
            half = max(round((high - low) / spacing), 1) * spacing / 2
            return round((low + high) / 2 - half, 5), round((low + high) / 2 + half, 5)

        return Grid(whole_pixels(*x), whole_pixels(*y), spacing)
