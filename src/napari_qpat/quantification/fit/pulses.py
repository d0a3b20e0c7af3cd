"""A scan's pulses as a fit takes them, and the canvas on which labels and maps are laid."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ...acoustics.channels import channels
from ...acoustics.signals import PreprocessedSignals, require_planar_scan
from ...data.grid import Grid
from ...data.images import pixel_size
from ...data.positions import number_positions
from ...data.scan import Scan
from ...data.ultrasound import states_place
from ...errors import InputError
from ...measure.misfires import FRAMES_BESIDE, full_shots
from ...settings.reconstruction import PulseCorrections
from .orders import round_the_arc, span_deg
from .shots import hearing_channels, strengths

_LEAST_SPAN_DEG, _LEAST_ELEMENTS = 240, 48
_SHORT_DEG = 4
"""An arc's elements span a little less than it does."""
_ROUNDNESS = 0.05
"""Elements may lie so far from a circle, as a share of its radius."""
_MOST_FAULTY = 0.25


class Pulses:
    """Corrected traces, with the sign that they were recorded with: a fit finds the polarity."""

    def __init__(
        self, scan: Scan, settings: PulseCorrections, channel_gains: np.ndarray | None = None
    ) -> None:
        """Each channel is divided by its gain, and one with a gain of 0 is left out."""
        _require_ring(scan)
        self.scan, self.probe = scan, scan.probe
        self.name = scan.source or "The scan"
        self.signals = PreprocessedSignals(replace(scan, polarity=1), settings)
        each = settings.model_copy(update={"excluded": (), "average": 1})
        self._shots = PreprocessedSignals(replace(scan, polarity=1), each)
        gains = np.ones(len(scan.probe)) if channel_gains is None else channel_gains.copy()
        gains[list(settings.excluded)] = 0
        self._factors = np.divide(1, gains, where=gains != 0, out=np.zeros(len(gains)))
        self._used = round_the_arc(self.probe, np.flatnonzero(gains))
        positions = scan.positions_mm
        self._places = np.zeros(scan.frames) if positions is None else number_positions(positions)
        self._strengths: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.signals.frame_groups)

    def place(self, frame: int) -> int:
        """A number that the frames at one position share."""
        return int(self._places[self.signals.frame_groups[frame].start])

    def read(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """A frame's ``(wavelength, element, sample)`` traces, and the indices of those wavelengths.

        Weak and missed shots are left out of its average, and a wavelength with no other is absent.
        """
        total, counts = np.float32(0), np.zeros(self.scan.wavelengths, np.float32)
        for recorded in range(self.scan.frames)[self.signals.frame_groups[frame]]:
            is_full = full_shots(
                self._strength(recorded), *(self._beside(recorded, way) for way in (-1, 1))
            )
            total, counts = (
                total + self._recorded(recorded) * is_full[:, None, None],
                counts + is_full,
            )
        heard = np.flatnonzero(counts)
        return np.asarray(total)[heard] / counts[heard, None, None], heard

    def _beside(self, frame: int, way: int) -> list[np.ndarray]:
        """The strengths of the next few frames that way, at the same position."""
        near = (frame + way * step for step in range(1, FRAMES_BESIDE + 1))
        there = (one for one in near if 0 <= one < self.scan.frames)
        return [self._strength(one) for one in there if self._places[one] == self._places[frame]]

    def _recorded(self, frame: int) -> np.ndarray:
        count = self.scan.wavelengths
        traces = self._shots.read(range(frame * count, (frame + 1) * count)).transpose(1, 0, 2)
        return traces * self._factors[:, None].astype(np.float32)

    def _strength(self, frame: int) -> np.ndarray:
        if frame not in self._strengths:
            traces = self._recorded(frame)[:, self._used]
            self._strengths[frame] = strengths(traces, self.scan.sampling_rate_mhz)
        return self._strengths[frame]

    def working(self, frame: int, wavelength: int, traces: np.ndarray) -> np.ndarray:
        """The channels that are neither dead, clipped nor left out, from that pulse's `traces`."""
        found = channels(self.scan, self.signals.frame_groups[frame].start, wavelength)
        working = self._used[~np.isin(self._used, [*found.clipped, *found.not_finite])]
        if len(working) > 2:
            working = working[hearing_channels(traces[working], self.scan.sampling_rate_mhz)]
        if len(working) < (1 - _MOST_FAULTY) * len(self.probe):
            raise InputError(
                f"{self.name} has sound in only {len(working)} of its {len(self.probe)} channels, "
                f"and {len(found.clipped)} are clipped; check that the laser fired on a sample, "
                "average frames if they are noisy, or scan with less gain if they clip."
            )
        if (span := span_deg(self.probe, working)) < _LEAST_SPAN_DEG - _SHORT_DEG:
            raise InputError(
                f"{self.name}'s usable channels span only {span:.0f}°, and the fit needs "
                f"{_LEAST_SPAN_DEG}°; exclude fewer, or have the dead ones mended."
            )
        return np.sort(working)


def sign_against(scan: Scan, polarity: int | None) -> int:
    """-1 if a scan states the opposite of a polarity that is known, and else 1."""
    return -1 if polarity and scan.polarity == -polarity else 1


def _require_ring(scan: Scan) -> None:
    require_planar_scan(scan)
    name, probe = scan.source or "The scan", scan.probe
    if not scan.quantitative:
        raise InputError(
            f"{name}'s gain varied with depth or element, so its signals do not give µa; record "
            "with one gain throughout."
        )
    if not probe.is_linear and len(probe) >= _LEAST_ELEMENTS:
        radii = np.linalg.norm(probe.positions_mm - probe.center_mm, axis=1)
        is_round = np.ptp(radii) < 2 * _ROUNDNESS * probe.radius_mm
        if is_round and span_deg(probe, np.arange(len(probe))) >= _LEAST_SPAN_DEG - _SHORT_DEG:
            return
    raise InputError(
        f"{name} is from {probe}, and the fit to the signals needs a ring or arc of at least "
        f"{_LEAST_SPAN_DEG}° and {_LEAST_ELEMENTS} elements; for a handheld probe, use "
        "oxygenation, and for others reconstruct an image and use qpat.invert."
    )


def grid_under(overlay: object, scan: Scan) -> Grid:
    """`own_grid`, and else the scan's usual pixels."""
    return own_grid(overlay) or scan.suggested_grid()


def own_grid(overlay: object) -> Grid | None:
    """The pixels of an image that states where it lies."""
    if not isinstance(overlay, xr.DataArray) or not states_place(overlay):
        return None
    height, width = pixel_size(overlay)
    x_mm, y_mm = (
        (float(overlay[axis].min()) - step / 2, float(overlay[axis].max()) + step / 2)
        for axis, step in (("x", width), ("y", height))
    )
    return Grid(x_mm, y_mm, min(height, width))
