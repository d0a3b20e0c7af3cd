"""PATATO's HDF5 files."""

from pathlib import Path
from typing import Any

import h5py

from ..core.errors import InputError
from ..core.scan import StoredSignals
from .hdf5 import PulseReader, holds, optional
from .msot import bath_transmission, probe_from, recorded_energy


def recognises(path: Path) -> bool:
    """Whether `path` holds PATATO's raw signals."""
    return holds(path, "raw_data", "GEOMETRY")


def read(path: Path) -> dict[str, Any]:
    """The fields of a `Scan`."""
    with h5py.File(path) as file:
        raw = file["raw_data"]
        if raw.ndim != 4:
            raise InputError(
                f"raw_data has shape {raw.shape}, not (frame, wavelength, element, sample); "
                "export the scan from PATATO again."
            )
        attrs = {**file.attrs, **raw.attrs}
        rate_mhz = attrs["fs"] / 1e6 if "fs" in attrs else None
        positions, response = file["GEOMETRY"][()], optional(file, "irf")
        times, heights = optional(file, "timestamp"), optional(file, "Z-POS")
        water = file.get("water-absorption-coefficients")
        return {
            "rf": StoredSignals(
                raw.shape, raw.dtype, PulseReader(path.resolve(), "raw_data", raw.shape[1])
            ),
            "probe": lambda: probe_from(positions, response if rate_mhz else None, rate_mhz),
            "measured": response is not None and bool(response.any()),
            "sampling_rate_mhz": rate_mhz,
            "speed_of_sound": attrs.get("speedofsound"),
            "wavelengths_nm": optional(file, "wavelengths"),
            "times_s": None if times is None else times[:, 0] - times[0, 0],
            "positions_mm": None if heights is None else heights[:, 0],
            "pulse_energy": recorded_energy(optional(file, "OverallCorrectionFactor")),
            "water_transmission": bath_transmission(
                optional(file, "water-absorption-coefficients"),
                None if water is None else water.attrs.get("pathlength"),
            ),
        }
