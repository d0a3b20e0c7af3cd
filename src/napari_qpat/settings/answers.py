"""What a user tells us of a scan, on top of what its file holds."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, field_validator

from ..errors import InputError
from .base import Settings, flag, split_words, whole_numbers
from .display import Display, setting
from .layout import ANY_LENGTH, number_type_code, require_each_once, typed_channels, typed_shape
from .wavelengths import Wavelengths, energy_by_wavelength

SPEED_RANGE = (300.0, 7000.0)
"""From air to metal, in m/s. A speed in mm/µs or mm/s falls outside."""
AXES = {"f": "frame", "w": "wavelength", "e": "element", "s": "sample", "b": "bank"}
_LETTERS = {name: letter for letter, name in AXES.items()} | {
    "channel": "e",
    "detector": "e",
    "sensor": "e",
    "time": "s",
    "pulse": "f",
    "x": "e",
    "y": "b",
}
"""A raster's rows are joined one after another, as banks are."""
FILE_ANSWERS = ("probe", "poses")
"""The answers that may name a file."""
RAW_LAYOUT = ("dtype", "shape", "header_bytes", "gap_bytes")
"""The answers that describe a raw binary file."""


class Answers(Settings):
    """Each supplies or overrides what a file holds. One set serves all the files of a rig."""

    probe: Any = setting(None, "Probe")
    """A preset, a table of positions, or a file from qpat probe."""
    raster_step_mm: tuple[PositiveFloat, ...] = setting(
        (), "Raster steps (mm)", Display(unset="not a raster; or 0.05, 0.1"), max_length=2
    )
    """In place of a probe, for an array (y, x, sample): one step in mm, or those along x and y."""
    zigzag: Literal["none", "x", "y"] | None = setting(
        None, "Lines that run back", Display(unset="none, unless the signals show it")
    )
    """Rasters: x or y if every second line along that axis is stored backward, or none."""
    poses: str | None = setting(None, "Table of poses", Display(widget="file"))
    """For a probe that moved: a row for each frame, with x_mm to z_mm or rx_deg to rz_deg."""
    poses_as: Literal["frames", "array"] | None = setting(
        None, "The poses give", Display(unset="what suits the probe")
    )
    """frames for an image at each pose; array for one image or volume from all of them."""
    sample_side: Literal["+x", "-x", "+y", "-y", "+z", "-z", "plane"] | None = setting(
        None, "The sample lies toward", Display(unset="as the probe states")
    )
    """Flat arrays: the side that the sample is on, or plane for a slice through the elements."""
    sampling_rate_mhz: float | None = setting(
        None, "Sampling rate", Display(unit="MHz", unset="as in the file")
    )
    """Samples per µs, which is MHz."""
    speed_of_sound: float | None = setting(
        None, "Speed of sound", Display(unit="m/s", unset="as in the file")
    )
    """The speed of sound, in m/s."""
    start_us: float | None = setting(
        None, "First sample at", Display(unit="µs", unset="0, or as in the file")
    )
    """The time of sample 0 after the laser pulse, in µs."""
    laser_delay_us: float | None = setting(
        None, "Laser delay", Display(unit="µs", unset="not stated"), ge=-1e4, le=1e4
    )
    """From the scanner's trigger to the light pulse. 1 µs moves the image by 1.5 mm."""
    polarity: Literal[1, -1] | None = setting(
        None, "Polarity", Display(unset="told from the signals")
    )
    """1 if a rise in pressure is recorded as positive, and -1 if the amplifier inverts it."""
    wavelengths_nm: Wavelengths = setting(
        (), "Wavelengths (nm)", Display(unset="as in the file; or 750, 850")
    )
    """The laser's wavelengths in nm. Pulses with no axis of wavelengths take them in turn."""
    pulse_energy: str | None = setting(
        None, "Pulse energy", Display(unset="as in the file; or 750=12.5, 850=9.8")
    )
    """The laser's energy at each wavelength in nm, in any one unit, as in 750=12.5,850=9.8."""
    files: str | None = setting(None, "Files", Display(unset="as in pulse_*.dat"))
    """Folders: the names of the files that make one scan together, as in pulse_*.dat."""
    each_file: Literal["wavelength", "sweeps"] | None = setting(
        None, "Each file holds", Display(unset="told from the names")
    )
    """Folders: whether a file of several pulses has one wavelength, or sweeps through them all."""
    variable: str | None = setting(None, "Array", Display(unset="the one that fits"))
    """The array that holds the signals, where a file has several."""
    dtype: str | None = setting(None, "Type of sample", Display(unset="not stated"))
    """Raw binary: the type of a sample, as in int16, float32 or "uint16 big-endian"."""
    shape: tuple[int, ...] = setting((), "Shape", Display(unset="as in 128 × 2048"))
    """Raw binary: the lengths of the axes, the fastest last. The first may be -1, for all."""
    header_bytes: int | None = setting(None, "Header", Display(unit="bytes", unset="none"), ge=0)
    """Raw binary: the bytes before the first sample."""
    gap_bytes: int | None = setting(None, "Gap", Display(unit="bytes", unset="none"), ge=0)
    """Raw binary: the bytes between entries of the first axis, such as each frame's own header."""
    axes: str | None = setting(None, "Axes", Display(unset="told from the shape"))
    """The order of an array's axes, as in sample,element,frame. Others: wavelength, bank, x, y."""
    channel_order: tuple[NonNegativeInt, ...] = setting(
        (), "Channel order", Display(unset="as stored; or 0-63, 127-64")
    )
    """The channel of each element, counted from 0, as in 0-63,127-64 or 0-126/2,1-127/2."""
    samples: int | None = setting(None, "Valid samples", Display(unset="all"), ge=2)
    """How many samples at the start of each trace are signal. The rest are left out."""
    acquisitions: tuple[int, ...] = setting((), "Acquisitions")
    """Verasonics: the photoacoustic Receive entries of the first frame, counted from 1."""

    mask_order: Literal["columns", "rows"] | None = setting(
        None, "Mask order", Display(unset="told from the file")
    )
    """k-Wave: a mask's sensors are listed by columns (MATLAB) or by rows (k-wave-python 0.6)."""

    @field_validator("polarity", mode="before")
    @classmethod
    def _sign(cls, value: Any) -> Any:
        typed = {"1": 1, "+1": 1, "-1": -1, "−1": -1}
        return typed.get(value.strip(), value) if isinstance(value, str) else value

    @field_validator("raster_step_mm", mode="before")
    @classmethod
    def _typed_steps(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return [value] if isinstance(value, int | float) else value
        if re.search(r"(?<![.\d])\d+,\d+(?![.\d])", value):
            raise ValueError(f"{value!r} may have a decimal comma; write as in 0.05, 0.1.")
        return re.findall(r"[^,;\sx×]+", value.lower())

    @field_validator("poses", mode="before")
    @classmethod
    def _file_name(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value or None

    @field_validator("acquisitions", mode="before")
    @classmethod
    def _numbers(cls, value: Any) -> Any:
        return whole_numbers(value) if isinstance(value, str) else value

    @field_validator("pulse_energy", mode="before")
    @classmethod
    def _energies(cls, value: Any) -> str | None:
        if value is None or value == "":
            return None
        return ", ".join(f"{nm:g}={one:g}" for nm, one in energy_by_wavelength(value).items())

    @field_validator("dtype", mode="before")
    @classmethod
    def _number_type(cls, value: Any) -> str | None:
        return None if value is None else number_type_code(value)

    @field_validator("shape", mode="before")
    @classmethod
    def _typed_shape(cls, value: Any) -> Any:
        return typed_shape(value) if isinstance(value, str) else value

    @field_validator("shape")
    @classmethod
    def _shape(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        fixed = shape[1:] if shape[:1] == (ANY_LENGTH,) else shape
        if shape and (not 2 <= len(shape) <= len(AXES) or min(fixed) < 1):
            raise ValueError(
                f"{shape} is not the shape of signals; give 2 to {len(AXES)} lengths, as in "
                "128,2048. The first may be -1, for as many as the file holds."
            )
        return shape

    @field_validator("channel_order", mode="before")
    @classmethod
    def _typed_channels(cls, value: Any) -> Any:
        return typed_channels(value) if isinstance(value, str) else value

    @field_validator("channel_order")
    @classmethod
    def _channels(cls, channels: tuple[int, ...]) -> tuple[int, ...]:
        require_each_once(channels)
        return channels

    @field_validator("axes")
    @classmethod
    def _axes(cls, value: str | None) -> str | None:
        if value is None:
            return None
        words = split_words(value)
        letters = "".join(_LETTERS.get(word.removesuffix("s"), "?") for word in words)
        if "?" in letters or len(set(letters)) < len(letters) or not {"e", "s"} <= set(letters):
            raise ValueError(
                f"{value!r} is not an order of axes; name element and sample, and frame, "
                "wavelength and bank if there are such axes, once each. A raster has x and y in "
                "place of element."
            )
        pairs = zip(words, letters, strict=True)
        return ",".join(word if word in ("x", "y") else AXES[letter] for word, letter in pairs)

    @property
    def letters(self) -> str:
        """`axes`, with the keys of `AXES`; empty if it was not given."""
        return "".join(_LETTERS[word] for word in self.axes.split(",")) if self.axes else ""

    def given(self) -> dict[str, Any]:
        """The answers that are not blank."""
        return {name: value for name, value in self if value not in (None, ())}

    def updated(self, **values: Any) -> Self:
        """These answers, with the values that are not None in their place."""
        return type(self)(**self.given() | {k: v for k, v in values.items() if v is not None})


def axes_in_words(letters: str) -> str:
    """The value of `Answers.axes` for keys of `AXES`."""
    return ",".join(AXES[letter] for letter in letters if letter in AXES)


class Unanswered(InputError):
    """A scan cannot be opened until its user gives some `Answers`."""

    questions: Mapping[str, str] = {}
    """Why each is needed, by the name of its field."""
    cause: str = ""
    """The file, and all that it lacks. Each caller knows where its user can supply that."""

    @classmethod
    def about(cls, source: object, questions: Mapping[str, str]) -> Self:
        """The error that names all that is missing at once, with the settings that supply it."""
        cause = f"{source} {'; it '.join(questions.values())}."
        error = cls(
            f"{cause} Give {' and '.join(questions)}, or saved answers, to read_scan or a recipe's "
            f"step read (to qpat reconstruct, {' and '.join(map(flag, questions))})."
        )
        error.questions, error.cause = dict(questions), cause
        return error
