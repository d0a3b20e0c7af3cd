"""iThera MSOT scans: a folder with an XML header (.msot), signals (.bin) and a response (.irf)."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...data.scan import StoredSignals
from ...errors import InputError, warn
from ...settings.answers import Answers
from ..reading import reading
from .msot import TICKS_PER_SECOND, bath_transmission, probe_from, recorded_energy

_SAMPLE = np.dtype("<u2")
_WATER_SPEED = (1402.385, 5.038813, -5.799136e-2, 3.287156e-4, -1.398845e-6, 2.787860e-9)
"""m/s as a polynomial in °C: Marczak, J. Acoust. Soc. Am. 102, 2776 (1997)."""


def _headers(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [f for f in files if f.suffix.lower() == ".msot" and not f.name.startswith("._")]


def recognises(path: Path) -> bool:
    """Whether `path` is a header or a folder that holds one."""
    return bool(_headers(path))


def read(path: Path, answers: Answers) -> dict[str, Any]:
    """The fields of a `Scan`."""
    header, *others = _headers(path)
    if others:
        raise InputError(f"{path} holds {1 + len(others)} scans; give one of its .msot files.")
    root = ElementTree.parse(header).getroot()
    pulses = root.findall("ScanNode/ScanFrames/DataModelScanFrame/Frame")
    wavelengths = _numbers(root, "MEASUREMENT-DESC/WAVELENGTHS/WAVELENGTH")
    rate = root.find(_in_schema("HARDWARE-DESC/SAMPLING-FREQUENCY"))
    length = _numbers(root, "MEASUREMENT-DESC/RECORDED-LENGTH")
    positions = _positions(root)
    if rate is None or not (wavelengths.size and length.size and positions.size):
        raise InputError(f"{header} is not a whole iThera header; export the scan again.")
    prefix = {"M": 1.0, "k": 1e-3, "none": 1e-6}[rate.get("unit-modifier", "M")]
    rate_mhz = float(rate.text or "") * prefix

    signals, shape = _companion(header, ".bin"), (len(positions), int(length[0]))
    unlisted = _unlisted(header, signals, len(pulses), shape[0] * shape[1] * _SAMPLE.itemsize)
    frames, left_over = divmod(len(pulses), len(wavelengths))
    if not frames:
        raise InputError(f"{header} ends before its first sweep of wavelengths; scan again.")
    lost = left_over + unlisted
    notes = [f"The last {lost} pulses are an incomplete sweep and were left out."] * bool(lost)
    for note in notes:
        warn(f"{header}: {note}")
    pulses = pulses[: len(pulses) - left_over]

    def per_pulse(tag: str) -> np.ndarray:
        return np.array([float(p.findtext(tag) or "nan") for p in pulses]).reshape(frames, -1)

    if np.any(abs(per_pulse("WAVELENGTH") - wavelengths) > 1):
        raise InputError(
            f"{header} does not store its pulses as whole sweeps of {wavelengths} nm; "
            "export it with the frames of each wavelength averaged."
        )
    energy = per_pulse("POWER")
    energy = np.where(np.isnan(energy), per_pulse("OverallCorrectionFactor"), energy)
    ticks = np.array([int(pulse.get("timestamp", 0)) for pulse in pulses[:: len(wavelengths)]])
    heights = per_pulse("Z-POS")[:, 0]
    return {
        "rf": StoredSignals((frames, len(wavelengths), *shape), _SAMPLE, _Pulse(signals, shape)),
        "probe": lambda: probe_from(positions, _response(header, root), rate_mhz),
        "sampling_rate_mhz": rate_mhz,
        "estimated_speed": _estimated_speed(root, per_pulse("TEMPERATURE")),
        "wavelengths_nm": wavelengths,
        "times_s": (ticks - ticks[0]) / TICKS_PER_SECOND if ticks.all() else None,
        "positions_mm": heights if np.isfinite(heights).all() else None,
        "pulse_energy": recorded_energy(energy),
        "water_transmission": _bath(root),
        "measured": True,
        "notes": tuple(notes),
    }


@dataclass(frozen=True)
class _Pulse:
    path: Path
    shape: tuple[int, int]

    def __call__(self, pulse: int) -> np.ndarray:
        count = self.shape[0] * self.shape[1]
        with reading(self.path):
            signals = np.fromfile(
                self.path, _SAMPLE, count, offset=pulse * count * _SAMPLE.itemsize
            )
            return signals.reshape(self.shape)


def _in_schema(path: str) -> str:
    return "/".join(f"{{*}}{tag}" for tag in path.split("/"))


def _numbers(parent: ElementTree.Element, path: str) -> np.ndarray:
    found = parent.iterfind(_in_schema(path))
    return np.array([float(entry.get("coefficient") or entry.text or "") for entry in found])


def _positions(root: ElementTree.Element) -> np.ndarray:
    elements = root.iterfind(_in_schema("HARDWARE-DESC/FRAME-DESC/PROJECTION"))
    tables = ({value.get("axis-ref"): float(value.text or "") for value in e} for e in elements)
    return np.array([[table["1"], table["2"], table.get("3", 0.0)] for table in tables])


def _companion(header: Path, suffix: str) -> Path:
    """The header's sibling with this suffix, in any letter case."""
    wanted = header.with_suffix(suffix)
    siblings = header.parent.iterdir()
    return next((f for f in siblings if f.name.lower() == wanted.name.lower()), wanted).resolve()


def _unlisted(header: Path, signals: Path, pulses: int, pulse_bytes: int) -> int:
    """How many pulses an interrupted scan stored beyond those that its header lists."""
    if not signals.exists():
        raise InputError(
            f"The signal file {signals.name} is missing from {header.parent}; "
            "copy the whole folder from the scanner."
        )
    size, expected = signals.stat().st_size, pulses * pulse_bytes
    if not 0 <= size - expected < expected or size % pulse_bytes:
        raise InputError(
            f"{signals} has {size:,} bytes where its header describes {expected:,}; "
            "copy the whole folder from the scanner again."
        )
    return (size - expected) // pulse_bytes


def _response(header: Path, root: ElementTree.Element) -> np.ndarray | None:
    file = _companion(header, ".irf")
    if file.exists():
        stored = file.read_bytes()
    else:
        # The same tag also holds a preset's "true" or "false".
        texts = (tag.text or "" for tag in root.iterfind(".//{*}ImpulseResponse"))
        stored = next((base64.b64decode(text) for text in texts if len(text) > 100), b"")
        if not stored:
            return None
    response = np.frombuffer(stored, "<f8").copy()
    if len(response) != int(_numbers(root, "MEASUREMENT-DESC/RECORDED-LENGTH")[0]):
        raise InputError(f"{file} is not as long as a trace; copy it from the scanner again.")
    if response[0] > 500:
        response[0] -= 1000  # the scanner's marker
    return response


def _bath(root: ElementTree.Element) -> np.ndarray | None:
    table = "MEASUREMENT-DESC/WATER-ABSORPTION-COEFFICIENTS/WATER-ABSORPTION-COEFFICIENT"
    absorption, path = (
        _numbers(root, table),
        _numbers(root, "MEASUREMENT-DESC/PATH-LENGTH-IN-WATER"),
    )
    return bath_transmission(absorption if absorption.size else None, next(iter(path), None))


def _estimated_speed(root: ElementTree.Element, celsius: np.ndarray) -> float | None:
    """Water at the bath's temperature, plus the scanner's base and the operator's trim."""
    if not np.all((celsius > 0) & (celsius < 60)):
        return None
    base = _numbers(root, "HARDWARE-DESC/SPEED-OF-SOUND-BASE").sum()
    trim = _numbers(root, "ScanNode/TrimSpeedOfSound").sum()
    return round(np.polynomial.polynomial.polyval(celsius.mean(), _WATER_SPEED) + base + trim)
