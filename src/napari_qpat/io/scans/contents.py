"""What a reader finds in a file of signals, before the user's answers complete it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ...data.probe import Probe
from ...data.stored_array import StoredArray

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class SpeedEstimate:
    """A speed of sound that stands in for one that the file does not store."""

    m_per_s: float
    basis: str = "estimated from its header"
    """It completes the note "1500 m/s was ..."."""


def estimate_speed(m_per_s: float | None, basis: str = SpeedEstimate.basis) -> SpeedEstimate | None:
    """A `SpeedEstimate`, or None where there was nothing to estimate it from."""
    return SpeedEstimate(m_per_s, basis) if m_per_s else None


@dataclass(frozen=True)
class StatedPoses:
    """The poses of a probe that moved, as its scan's file has them."""

    poses: np.ndarray | None
    """``(pose, 6)``, as in `data.poses`; None if it is in doubt what the file's numbers mean."""
    placing: np.ndarray
    """``(3, 4)``. It takes a 2-D probe's coordinates to those of the poses."""
    note: str
    """The one of the notes that says how the poses became the frames' positions."""


@dataclass(kw_only=True, slots=True)
class ScanContents:
    """The fields of a `Scan` that a file states. One that it does not state is None."""

    rf: np.ndarray | StoredArray | None = None
    """``([frame, [wavelength,]] element, sample)``. It may be None only if there are questions."""
    load_probe: Callable[[], Probe | None] | None = None
    """Called only if the user gives no probe, so that unusable geometry does not bar the file."""
    recorded_elements: np.ndarray | None = None
    """Which of the probe's elements have a trace in `rf`, if not all do."""
    sampling_rate_mhz: float | None = None
    speed_of_sound: float | None = None
    speed_estimate: SpeedEstimate | None = None
    start_us: float | None = None
    wavelengths_nm: np.ndarray | None = None
    times_s: np.ndarray | None = None
    positions_mm: np.ndarray | None = None
    """These two are for each frame or, where the file states that, ``(frame, wavelength)``."""
    poses: StatedPoses | None = None
    pose_rows: np.ndarray | None = None
    """Which of the poses each frame, or each ``(frame, wavelength)``, was taken at."""
    is_raster: bool = False
    """Whether the probe was made from the answer `raster_step_mm`."""
    pulse_energy: np.ndarray | None = None
    water_transmission: np.ndarray | None = None
    time_gain: np.ndarray | None = None
    ultrasound: "xr.DataArray | None" = None
    polarity: int | None = None
    measured: bool = False
    quantitative: bool = True
    positions_are_z: bool = True
    notes: list[str] = field(default_factory=list)
    speed_note: str = ""
    questions: dict[str, str] = field(default_factory=dict)
    """The fields of `Answers` that the reader cannot do without, with the reason for each."""
