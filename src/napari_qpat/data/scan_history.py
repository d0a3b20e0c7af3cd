"""The start of an image's history: the scan, and all in which it differs from its file."""

from typing import Any

import numpy as np

from .acquisition import MOST_RECORDED_ELEMENTS, Acquisition, summarise_probe
from .provenance import Provenance, Step
from .scan import FILE_CHECKSUMS, Scan

_TIMING = ("sampling_rate_mhz", "speed_of_sound", "start_us")
_RECORDED = (
    *("wavelengths_nm", "times_s", "positions_mm"),
    *("pulse_energy", "water_transmission", "time_gain"),
)
"""What only a file can state, so that no recipe can supply another value."""
_MAKE_ARRAYS = {"probe", "poses_as", "raster_step_mm"}
"""With one of these answers, the step read may not take the scan's probe as it is."""
_NO_PROBE = (
    "The scan's 3-D array was not recorded, since it is large or was changed after it was read. "
    "Save the scan with qpat.write_scan, and reconstruct that file."
)


def scan_provenance(
    scan: Scan, polarity: int | None = None, notes: tuple[str, ...] = ()
) -> Provenance:
    """The acquisition of a scan, and the steps that give this scan again from its file.

    `polarity` is one that was told from the signals, which a recipe then states. `notes` are
    added to the scan's own.
    """
    origin = scan.origin
    is_own = bool(origin and origin.own_probe and scan.probe == origin.as_read.probe)
    is_recorded = scan.probe.is_planar or len(scan.probe) <= MOST_RECORDED_ELEMENTS
    acquisition = Acquisition(
        source=scan.source,
        measured=scan.measured,
        quantitative=scan.quantitative,
        probe=scan.probe if is_recorded else None,
        is_planar=scan.probe.is_planar,
        probe_from_file=is_own,
        summary=summarise_probe(scan.probe),
        notes=(*scan.notes, *notes),
        **{name: getattr(scan, name) for name in _TIMING},
    )
    steps = [_read_step(scan, polarity or scan.polarity)]
    is_derived = bool(origin and _MAKE_ARRAYS & origin.answers.keys())
    if not is_own and (is_derived or not is_recorded):
        steps[0] = steps[0].model_copy(update={"missing": steps[0].missing or _NO_PROBE})
    if origin and origin.pulse:
        frame, wavelength = origin.pulse
        steps.append(Step(name="pulse", settings={"frame": frame, "wavelength": wavelength}))
    return Provenance(acquisition=acquisition, source_checksum=scan.checksum, steps=tuple(steps))


def _read_step(scan: Scan, polarity: int | None) -> Step:
    """A scan that was built in memory has no file to leave anything to."""
    used = {name: getattr(scan, name) for name in _TIMING} | {"polarity": polarity}
    if scan.origin is None:
        return Step(name="read", settings=used)
    as_read = scan.origin.as_read
    settings: dict[str, Any] = dict(scan.origin.answers)
    files = settings.pop(FILE_CHECKSUMS, {})
    for name, value in used.items():
        if value != getattr(as_read, name):
            settings[name] = value
    if "start_us" in settings:
        settings.pop("laser_delay_us", None)  # the start counts from the laser
    changed = [name for name in _RECORDED if not _same(getattr(scan, name), getattr(as_read, name))]
    if not scan.has_signals_as_read:
        changed.insert(0, "rf")
    missing = ""
    if changed:
        missing = (
            f"The scan's {' and '.join(changed)} changed after it was read, which no recipe can "
            "repeat. Save it with qpat.write_scan, and reconstruct that file."
        )
    return Step(name="read", settings=settings, files=files, missing=missing)


def _same(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first, second, equal_nan=True)
