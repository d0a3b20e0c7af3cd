"""In which order k-Wave listed the sensors of a binary mask. The wrong one mirrors the image.

MATLAB, the compiled codes and k-wave-python's older functions go down the grid's columns.
k-wave-python's ``kspaceFirstOrder`` goes along its rows.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from ..containers.members import Container, container_kind
from ..containers.stored import Array
from .traces import arrived_energy

COLUMNS, ROWS = "columns", "rows"
NUMPY_ORDER: dict[str, Literal["C", "F"]] = {COLUMNS: "F", ROWS: "C"}
IN_WORDS = {
    COLUMNS: "by columns, as MATLAB and k-wave-python's kspaceFirstOrder2D list them",
    ROWS: "by rows, as k-wave-python's kspaceFirstOrder lists them",
}
_ADJACENT = 1.8
"""In grid steps. It takes in a cell's diagonal, which is √2 or √3."""
_CLEARLY_SMOOTHER = 0.5
"""The right order leaves under this share of the other's roughness. It is empirical."""
_SCIPY_PLATFORMS = (b"Platform: posix", b"Platform: nt")
"""In a MAT file's header, where MATLAB writes GLNXA64, PCWIN64 or the like."""
_HEADER_BYTES = 116


def order_by_signals(mask: np.ndarray, traces: np.ndarray) -> str | None:
    """The order in which adjacent sensors hear alike.

    Both do where the mask is its own transpose, as a ring is; then there is none.
    """
    arrived = arrived_energy(traces)
    by_columns = _roughness(np.argwhere(mask.T), arrived)
    by_rows = _roughness(np.argwhere(mask), arrived)
    if by_columns < _CLEARLY_SMOOTHER * by_rows:
        return COLUMNS
    if by_rows < _CLEARLY_SMOOTHER * by_columns:
        return ROWS
    return None


def _roughness(points: np.ndarray, arrived: np.ndarray) -> float:
    """The squared delay between adjacent sensors, in all."""
    from scipy.spatial import KDTree

    pairs = KDTree(points).query_pairs(_ADJACENT)
    return sum(float(abs(arrived[one] - arrived[other]).sum()) ** 2 for one, other in pairs)


def order_by_writer(path: Path, found: Mapping[str, Array], sensors: int) -> str | None:
    """The order of the program that the file's form points to, if it points to one."""
    if container_kind(path) == Container.MATLAB:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        is_from_python = any(platform in header for platform in _SCIPY_PLATFORMS)
        return COLUMNS if "sensor/mask" in found or not is_from_python else None
    # The older functions give (time, sensor), and so can the new one with a compiled code.
    signals = found.get("sensor_data/p", found.get("sensor_data"))
    return ROWS if signals is not None and signals.shape[0] == sensors else None
