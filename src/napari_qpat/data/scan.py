"""Recorded signals with all that is needed to turn them into images."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, in_range
from ..settings.answers import SPEED_RANGE
from .default_field import NOMINAL_SPEED as NOMINAL_SPEED
from .default_field import default_grid
from .grid import Grid
from .probe import Probe
from .snapshot import identifying_checksum
from .stored_array import StoredArray
from .survey import Survey

if TYPE_CHECKING:
    import xarray as xr

NOT_QUANTITATIVE = (
    "The scanner's gain may vary with depth or element: the image is not quantitative."
)
"""The note that a reader adds where it sets `Scan.quantitative` to False."""
FILE_CHECKSUMS = "sha256"
"""A key of `ScanOrigin.answers`."""
_MOST_SAMPLES = 2**22
"""In a trace: 0.1 s at 40 MHz, in which sound travels over 150 m."""


@dataclass(frozen=True, eq=False)
class ScanOrigin:
    """How a scan came from its file. It is kept through `dataclasses.replace`, to show changes."""

    as_read: "Scan"
    answers: dict[str, Any]
    """What the user supplied. The probe is there only if the scan's own is not a record of it.

    Under `FILE_CHECKSUMS` is the SHA-256 of each file that an answer names, by that answer.
    """
    own_probe: bool
    """Whether the probe that was read follows from the file and those answers."""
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
        ``([frame, [wavelength,]] element, sample)``, of any real type. From `read_scan` it
        stays on disk until it is indexed; ``numpy.asarray`` reads all of it.
    probe
        The elements, in the order of `rf`.
    sampling_rate_mhz
        In MHz, which is samples per µs.
    speed_of_sound
        In m/s. With two speeds, this is that of the coupling water.
    start_us
        The time of sample 0 after the laser pulse, in µs.
    wavelengths_nm
        The laser's wavelengths in nm, one for each index of that axis.
    times_s, positions_mm
        When and where, along the scanner's axis, each frame was taken, in s and mm.
    positions_are_z
        False if the positions only tell apart poses that turn, or that do not step across the
        imaging plane. The frames then make no volume.
    pulse_energy
        The relative energy of each pulse, ``(frame, wavelength)``. Reconstruction divides by it.
    water_transmission
        The share of each wavelength that crosses the bath. Reconstruction divides by it.
    time_gain
        The amplifier's relative gain, ``(sample,)``, ``(element, 1)`` or ``(element, sample)``.
        These are positive factors, not dB. Reconstruction divides by them.
    polarity
        1 if a rise in pressure is recorded as positive, and -1 if the amplifier inverts it.
        If it is None, signals that are clearly reversed are righted for images of pressure.
    measured
        Whether the signals are known to come from a real scanner.
    source
        The name of the file that was read.
    notes
        What the reader had to estimate or leave out.
    quantitative
        False if the scanner's gain varied with depth or element, and `time_gain` does not say
        exactly how. No µa is estimated then.
    speed_note
        The one of `notes` that says how the speed of sound was estimated, if it was.
    ultrasound
        B-mode pictures as an image ``([frame,] y, x)`` with its own pixels, in the probe's
        coordinates. `read_scan` gives those of the file, and `with_ultrasound` adds others.
    origin
        Set by `read_scan`, for recipes.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_qpat as qpat
    >>> rf = np.zeros((3, 2, 64, 1000))
    >>> scan = qpat.Scan(rf, qpat.Probe.arc(64, 40), 40, wavelengths_nm=[760, 850])
    >>> scan.frames, scan.wavelengths, scan.samples
    (3, 2, 1000)
    """

    rf: np.ndarray | StoredArray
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
    time_gain: np.ndarray | None = None
    polarity: int | None = None
    measured: bool = False
    source: str = ""
    notes: tuple[str, ...] = ()
    quantitative: bool = True
    speed_note: str = ""
    positions_are_z: bool = True
    ultrasound: "xr.DataArray | None" = None
    origin: ScanOrigin | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rf, StoredArray):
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
        if self.polarity not in (None, 1, -1):
            raise InputError(f"polarity is {self.polarity!r}; give 1, or -1 for inverted signals.")
        in_range("The number of samples in a trace", shape[-1], 2, _MOST_SAMPLES)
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
        if self.time_gain is not None:
            object.__setattr__(self, "time_gain", _checked_gain(self.time_gain, *shape[-2:]))
        if self.ultrasound is not None:
            from .ultrasound import checked_ultrasound

            pictures = checked_ultrasound(self.ultrasound, self.probe, self.frames)
            object.__setattr__(self, "ultrasound", pictures)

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
        """The raw ``(element, sample)`` signals of one pulse.

        Parameters
        ----------
        frame, wavelength
            Indices from 0. That of an axis which the scan lacks is ignored.

        Returns
        -------
        numpy.ndarray
            As it was recorded, in the type of `rf`.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_qpat as qpat
        >>> scan = qpat.Scan(np.zeros((3, 8, 100)), qpat.Probe.line(8, 0.3), 40)
        >>> scan.pulse(2, 0).shape
        (8, 100)
        """
        return self.rf[(frame, wavelength)[: self.rf.ndim - 2]]

    def at_speed(self, speed_of_sound: float) -> "Scan":
        """The scan with a speed of sound that was chosen, in place of any that was estimated.

        Parameters
        ----------
        speed_of_sound
            In m/s.

        Returns
        -------
        Scan
            With the same signals and default field, and without the note on an estimated speed.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_qpat as qpat
        >>> scan = qpat.Scan(np.zeros((8, 100)), qpat.Probe.line(8, 0.3), 40)
        >>> scan.at_speed(1480).speed_of_sound
        1480.0
        """
        notes = tuple(note for note in self.notes if note != self.speed_note)
        tuned = replace(self, speed_of_sound=speed_of_sound, notes=notes, speed_note="")
        return self._sharing_survey(tuned)

    def with_ultrasound(
        self,
        picture: Any,
        pixel_mm: float | None = None,
        left_mm: float | None = None,
        top_mm: float | None = None,
        pixel_height_mm: float | None = None,
    ) -> "Scan":
        """The scan with a B-mode picture, which its exports and reports then hold.

        Parameters
        ----------
        picture
            An array or an image, ``(y, x)`` for all frames or ``(frame, y, x)``. Whatever an
            image states of its pixels need not be given; nothing else is assumed.
        pixel_mm
            The width of a pixel, in mm.
        left_mm, top_mm
            The x and y of the picture's outer corner, in the coordinates of the probe.
        pixel_height_mm
            For pixels that are not square.

        Returns
        -------
        Scan
            With the picture as `ultrasound`, in place of any that it had.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_qpat as qpat
        >>> scan = qpat.Scan(np.zeros((8, 100)), qpat.Probe.line(8, 0.3), 40)
        >>> scan = scan.with_ultrasound(np.eye(4), pixel_mm=0.5, left_mm=-1, top_mm=0)
        >>> scan.ultrasound.x.values.tolist()
        [-0.75, -0.25, 0.25, 0.75]
        """
        from .ultrasound import place_ultrasound

        placed = place_ultrasound(picture, pixel_mm, left_mm, top_mm, pixel_height_mm)
        return self._sharing_survey(replace(self, ultrasound=placed))

    def beside_ultrasound(self, images: "xr.DataArray | xr.Dataset") -> "xr.Dataset":
        """Images that were made from the scan, and its ultrasound on their pixels, to be written.

        Parameters
        ----------
        images
            An image or a result, of all or some frames.

        Returns
        -------
        xarray.Dataset
            With one more image, ``ultrasound``, if the scan has one. It is NaN beyond its edges.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_qpat as qpat
        >>> scan = qpat.Scan(np.zeros((8, 100)), qpat.Probe.line(8, 0.3), 40)
        >>> scan = scan.with_ultrasound(np.eye(4), pixel_mm=0.5, left_mm=-1, top_mm=0)
        >>> list(scan.beside_ultrasound(qpat.das(scan)))
        ['pressure', 'ultrasound']
        """
        from .ultrasound import with_ultrasound

        return with_ultrasound(images, self.ultrasound)

    def single(self, frame: int, wavelength: int = 0) -> "Scan":
        """One raw pulse as a scan of its own in memory, with all that is known of that pulse.

        Parameters
        ----------
        frame, wavelength
            Indices from 0.

        Returns
        -------
        Scan
            With the pulse's wavelength, time, position, energy and bath transmission. Its default
            field, and a polarity that is told from the signals, are those of the whole scan.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_qpat as qpat
        >>> rf = np.zeros((3, 2, 8, 100))
        >>> scan = qpat.Scan(rf, qpat.Probe.line(8, 0.3), 40, wavelengths_nm=[760, 850])
        >>> scan.single(frame=2, wavelength=1).wavelengths_nm.tolist()
        [850.0]
        """
        in_range("frame", frame, 0, self.frames - 1)
        in_range("wavelength", wavelength, 0, self.wavelengths - 1)
        place = int(frame), int(wavelength)
        single, origin = self._cut(place, self.pulse(*place)), self.origin
        if origin is None:
            return self._sharing_survey(single)
        if self.has_signals_as_read:  # otherwise the difference from `as_read` stays in sight
            as_read = origin.as_read._cut(place, single.rf)
            pulse = origin.pulse or place
            origin = replace(origin, as_read=as_read, pulse=pulse, checksum=self.checksum)
        return self._sharing_survey(replace(single, origin=origin))

    def _sharing_survey(self, other: "Scan") -> "Scan":
        vars(other)["survey"] = self.survey  # where `cached_property` keeps its value
        return other

    @cached_property
    def survey(self) -> Survey:
        """What has been found out from the signals, at the speed of sound before any tuning."""
        untuned = self.origin.as_read if self.origin else self
        return Survey(replace(self, speed_of_sound=untuned.speed_of_sound))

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
        if self.ultrasound is not None:
            kept["ultrasound"] = self.ultrasound.isel(frame=frame, missing_dims="ignore")
        return replace(self, rf=rf, **kept)

    @cached_property
    def checksum(self) -> str:
        """A hash of the first pulse, which tells this scan from others under any file name."""
        if self.origin and self.origin.checksum:
            return self.origin.checksum
        places = np.ndindex(self.frames, self.wavelengths)
        return identifying_checksum(self.pulse(*place) for place in places)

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
        """The pixels that hold the whole sample, for all frames and wavelengths.

        The field is the middle of a concave array, or all that lies in front of a linear or
        convex one. It is made larger if sound comes from outside it, which a few pulses are read
        to tell. Pixels are a quarter of the central wavelength, or else two samples, at 1500 m/s.
        The grid stays the same while the speed of sound is tuned with `at_speed`.

        A 3-D array gets a volume, whose voxels are enlarged until there are about 8 million at
        most. A flat one is refused unless it is known on which side of it the sample is.

        Returns
        -------
        Grid
            In mm. It is what reconstruction uses if it is given none.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_qpat as qpat
        >>> scan = qpat.Scan(np.zeros((256, 2030)), qpat.read_probe("inVision-256"), 40)
        >>> scan.suggested_grid().spacing_mm
        0.075
        """
        return self.survey.find(default_grid, self)


def _checked_gain(time_gain: Any, elements: int, samples: int) -> np.ndarray:
    gain = np.array(time_gain, float)
    if gain.shape not in ((samples,), (elements, 1), (elements, samples)):
        raise InputError(
            f"time_gain has shape {gain.shape}; rf needs {(samples,)} for a gain that varies with "
            f"time, {(elements, 1)} for one that varies with the element, or {(elements, samples)}."
        )
    if not np.all(np.isfinite(gain) & (gain > 0)):
        raise InputError(
            "time_gain is not positive and finite throughout; give factors of amplitude, "
            "which are 10 ** (dB / 20)."
        )
    return gain


def require_scan(scan: object) -> None:
    """Refuse an argument `scan` that is something else, such as a path or an array."""
    if not isinstance(scan, Scan):
        raise InputError(f"scan is a {type(scan).__name__}; give a Scan, as read_scan returns.")
