"""Opening a scan: the table of formats, and what the user supplies on top of a file."""

from pathlib import Path
from types import ModuleType

from ..core.errors import InputError
from ..core.probe import Probe
from ..core.scan import NO_SPEED, NOMINAL_SPEED, Scan
from . import ipasc, ithera, patato
from .reading import existing, reading

FORMATS: dict[str, ModuleType] = {"iThera": ithera, "PATATO": patato, "IPASC": ipasc}
"""Each module has ``recognises(path)``, and ``read(path)``, which returns fields of a `Scan`.

A field that the file lacks is None. ``probe`` is a function, so that a file whose geometry is
unusable still opens with the user's. ``estimated_speed`` stands in for a speed that is not stored.
"""


def scan_format(path: str | Path) -> str | None:
    """The name of the format of a file or folder of signals, told by its content."""
    path = existing(path)
    with reading(path):
        return next((name for name, module in FORMATS.items() if module.recognises(path)), None)


def read_scan(
    path: str | Path,
    probe: Probe | None = None,
    sampling_rate_mhz: float | None = None,
    speed_of_sound: float | None = None,
    start_us: float | None = None,
) -> Scan:
    """Open a scan. Its signals stay on disk until a frame is asked for.

    The other arguments supply or override what the file holds. Whatever had to be estimated is
    stated in ``scan.notes``, and in every image made from the scan.
    """
    path, name = existing(path), scan_format(path)
    if name is None:
        raise InputError(
            f"{path} holds no signals in a known format; give a scan from {', '.join(FORMATS)}."
        )
    with reading(path):
        fields = FORMATS[name].read(path)
        given = {
            "probe": probe or fields.pop("probe")(),
            "sampling_rate_mhz": sampling_rate_mhz,
            "speed_of_sound": speed_of_sound,
            "start_us": start_us,
        }
        fields = {k: v for k, v in (*fields.items(), *given.items()) if v is not None}
        for needed in ("probe", "sampling_rate_mhz"):
            if needed not in fields:
                flag = needed.replace("_", "-")
                raise InputError(f"{path} states no {needed}; give it (--{flag}).")
        estimate = fields.pop("estimated_speed", None)
        if "speed_of_sound" not in fields:
            fields["speed_of_sound"] = speed = estimate or NOMINAL_SPEED
            basis = "estimated from its header" if estimate else "assumed"
            note = f"{NO_SPEED}; {speed:g} m/s was {basis}."
            fields["notes"] = (*fields.get("notes", ()), note)
        scan = Scan(**fields, source=path.resolve().name)
    return scan if speed_of_sound is None else scan.at_speed(speed_of_sound)
