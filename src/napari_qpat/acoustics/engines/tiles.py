"""How the CPU kernels of a plane walk it: in tiles of 4 × 4 pixels, one to a vector.

`geometry.Rays` explains the arguments that the kernels share. Unsigned indices spare numba its test
for negative ones.
"""

import numpy as np

from ...runtime.jit import kernel
from ..geometry import CELL
from .lanes import WIDTH, Lanes, can_shuffle, load

TILE = 4
CAN_SHUFFLE = can_shuffle()
BEFORE_MIDDLE = np.float32(6.5)
"""The 16 samples that a narrow tile hears begin so many before the delay of its middle."""

LANE = np.arange(WIDTH, dtype=np.float32)
ROW, COLUMN = np.divmod(LANE, np.float32(TILE))
_MIDDLE_LANES = 5, 10
"""Two pixels that lie on either side of a tile's middle."""

Corners = tuple[float, float, float, float]


@kernel
def aligned_zeros(count: int) -> np.ndarray:
    """Zeros that begin on a vector's boundary in memory."""
    spare = np.zeros(count + WIDTH, np.float32)
    start = -np.intp(spare.ctypes.data // 4) % WIDTH
    return spare[start : start + count]


@kernel
def nodes_around(table: np.ndarray, element: int, row: int, column: int) -> Corners:
    """A table's values at the corners of the cell that holds a pixel."""
    e, one = np.uintp(element), np.uintp(1)
    i, j = np.uintp(row) // np.uintp(CELL), np.uintp(column) // np.uintp(CELL)
    return table[e, i, j], table[e, i, j + one], table[e, i + one, j], table[e, i + one, j + one]


@kernel
def between_nodes(nodes: Corners, row: int, column: int) -> Lanes:
    """Interpolate over the tile of their cell whose first pixel is (row, column)."""
    down = (load(ROW, 0) + (row & (CELL - 1))) * (1 / CELL)
    across = (load(COLUMN, 0) + (column & (CELL - 1))) * (1 / CELL)
    upper = nodes[0] + across * (nodes[1] - nodes[0])
    lower = nodes[2] + across * (nodes[3] - nodes[2])
    return upper + down * (lower - upper)


@kernel
def at_middle(tiles: np.ndarray, start: int) -> np.float32:
    """The value at the middle of the tile that is stored from `start` on."""
    one, other = np.uintp(start + _MIDDLE_LANES[0]), np.uintp(start + _MIDDLE_LANES[1])
    return np.float32(0.5) * (tiles[one] + tiles[other])
