"""What iThera's files and PATATO's copies of them have in common."""

import numpy as np

from ...data.probe import Probe
from ..reading import DamageError

TICKS_PER_SECOND = 10**7
"""The scanner counts time in steps of 100 ns."""
ULTRASOUND_NOTE = "The ultrasound is placed as PATATO places it; check that on a landmark."


def msot_probe(
    positions_m: np.ndarray | None, response: np.ndarray | None, rate_mhz: float | None
) -> Probe | None:
    """The probe of an ``(element, 3)`` table in metres, with its response if it has one."""
    if positions_m is None:
        return None
    if positions_m.ndim != 2 or positions_m.shape[1] not in (2, 3):
        raise DamageError(f"its elements' positions have shape {positions_m.shape}")
    if response is not None and not response.any():
        response = None
    return Probe.from_positions(
        1000 * positions_m, impulse_response=response, response_rate_mhz=rate_mhz, name="MSOT"
    )


def bath_transmission(
    absorption_per_m: np.ndarray | None, path_m: float | None
) -> np.ndarray | None:
    """The share of light that crosses the bath.

    The scanner labels the path "cm", but its 0.03 makes sense only in metres.
    """
    if absorption_per_m is None or path_m is None or np.isnan(absorption_per_m).all():
        return None
    return np.exp(-absorption_per_m * path_m)


def energy_notes(energy: np.ndarray | None) -> list[str]:
    """What to tell the user of pulse energies that `recorded_energy` leaves out."""
    if energy is None or np.isnan(energy).all() or recorded_energy(energy) is not None:
        return []
    return ["The file's pulse energies are all zero, so the pulses are not corrected for energy."]


def recorded_energy(energy: np.ndarray | None) -> np.ndarray | None:
    """Pulse energies, or None from a scanner that leaves them all at zero."""
    return energy if energy is not None and np.nan_to_num(energy).any() else None
