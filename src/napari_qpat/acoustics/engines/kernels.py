"""The CPU kernels: gather along the rays, and scatter along the same rays.

Both walk the image in tiles of 4 × 4 pixels, one to a vector, and interpolate linearly in time.
`geometry.Rays` explains the arguments that they share. Unsigned indices spare numba its test for
negative ones.
"""

import numpy as np

from ...runtime.jit import kernel
from ..geometry import CELL
from .lanes import (
    WIDTH,
    Lanes,
    add_pair,
    can_shuffle,
    interpolate,
    larger,
    load,
    pick,
    sqrt,
    store,
    store_pairs,
    store_whole,
    whole,
)

TILE = 4
BLOCK = 32
"""Pixels a side of a block, whose sums stay in the first-level cache."""

CAN_SHUFFLE = can_shuffle()

Gaps = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each element and gap between samples, all that was sent into it and, as the imaginary part,
the later sample's share of that; then room for some pixels' such pairs, and for their gaps."""

_LANE = np.arange(WIDTH, dtype=np.float32)
ROW, COLUMN = np.divmod(_LANE, np.float32(TILE))
_BEFORE, _AFTER = np.maximum(_LANE - 1, 0), np.minimum(_LANE + 1, WIDTH - 1)
_NOT_LAST = (_LANE < WIDTH - 1).astype(np.float32)


@kernel
def _between_nodes(table: np.ndarray, element: int, row: int, column: int) -> Lanes:
    """Interpolate a table over the tile whose first pixel is (row, column)."""
    e, one = np.uintp(element), np.uintp(1)
    i, j = np.uintp(row) // np.uintp(CELL), np.uintp(column) // np.uintp(CELL)
    down = (load(ROW, 0) + (row & (CELL - 1))) * (1 / CELL)
    across = (load(COLUMN, 0) + (column & (CELL - 1))) * (1 / CELL)
    upper = table[e, i, j] + across * (table[e, i, j + one] - table[e, i, j])
    lower = table[e, i + one, j] + across * (table[e, i + one, j + one] - table[e, i + one, j])
    return upper + down * (lower - upper)


@kernel
def _delays(
    x: float, y: float, pitch: float, extra: np.ndarray | None, element: int, row: int, column: int
) -> Lanes:
    """The travel times from a tile's pixels to an element at (x, y)."""
    dy = (load(ROW, 0) + row) * pitch - y
    dx = (load(COLUMN, 0) + column) * pitch - x
    distance = sqrt(dx * dx + dy * dy)
    if extra is not None:
        return distance + _between_nodes(extra, element, row, column)
    return distance


@kernel
def _lowest(delays: np.ndarray, start: int) -> np.int32:
    """The first of the 16 samples that a narrow tile hears, from its two middle pixels."""
    middle = delays[np.uintp(start + 5)] + delays[np.uintp(start + 10)]
    return np.int32(np.float32(0.5) * middle - np.float32(6.5))


@kernel
def aligned_zeros(count: int) -> np.ndarray:
    """Zeros that begin on a vector's boundary in memory."""
    spare = np.zeros(count + WIDTH, np.float32)
    start = -np.intp(spare.ctypes.data // 4) % WIDTH
    return spare[start : start + count]


@kernel
def gather_blocks(
    traces: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    pitch: float,
    first: float,
    weights: np.ndarray | None,
    extra: np.ndarray | None,
    narrow: bool,
    top: int,
    images: np.ndarray,
) -> None:
    """Sum ``(element, frame, sample)`` traces into the row of blocks that starts at `top`."""
    elements, frames, samples = traces.shape
    rows, columns = images.shape[1:]
    sums = aligned_zeros(BLOCK * BLOCK * frames)
    delays, gains = aligned_zeros(BLOCK * BLOCK), aligned_zeros(BLOCK * BLOCK)
    for left in range(0, columns, BLOCK):
        sums[:] = 0
        for element in range(elements):
            # Two short loops keep more tiles in flight than one long one.
            ex, ey, filled = x[element], y[element], 0
            for row in range(top, min(top + BLOCK, rows), TILE):
                for column in range(left, min(left + BLOCK, columns), TILE):
                    delay = _delays(ex, ey, pitch, extra, element, row, column)
                    store(delays, filled, delay - first)
                    if weights is not None:
                        store(gains, filled, _between_nodes(weights, element, row, column))
                    filled += WIDTH
            place = 0
            for tile in range(0, filled, WIDTH):
                start, at = element * frames * samples, load(delays, tile)
                if CAN_SHUFFLE and narrow:
                    lowest = _lowest(delays, tile)
                    start, early = start + lowest, whole(at) - lowest
                    share = at - whole(at)
                    rest = 1 - share
                    if weights is not None:
                        share, rest = share * load(gains, tile), rest * load(gains, tile)
                    for _ in range(frames):
                        total = load(sums, place) + rest * pick(traces, start, early)
                        store(sums, place, total + share * pick(traces, start, early + 1))
                        start, place = start + samples, place + WIDTH
                else:
                    for _ in range(frames):
                        heard = interpolate(traces, start, at)
                        if weights is not None:
                            heard = heard * load(gains, tile)
                        store(sums, place, load(sums, place) + heard)
                        start, place = start + samples, place + WIDTH
        _unpack(sums, images, top, left)


@kernel
def _unpack(sums: np.ndarray, images: np.ndarray, top: int, left: int) -> None:
    frames, rows, columns = images.shape
    width = min(BLOCK, columns - left)
    tiles, step = (width + TILE - 1) // TILE, frames * WIDTH
    for frame in range(frames):
        for i in range(min(BLOCK, rows - top)):
            start = (i // TILE) * tiles * step + frame * WIDTH + (i % TILE) * TILE
            for j in range(width):
                value = sums[np.uintp(start + (j >> 2) * step + (j & 3))]
                images[np.uintp(frame), np.uintp(top + i), np.uintp(left + j)] = value


@kernel
def pack_tiles(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tiles of an image that are not all zero: their (row, column) and their values."""
    rows, columns = image.shape
    most = (rows // TILE + 1) * (columns // TILE + 1)
    corners, values = np.empty((most, 2), np.intp), np.zeros((most, WIDTH), np.float32)
    count = 0
    for row in range(0, rows, TILE):
        for column in range(0, columns, TILE):
            used = False
            for i in range(min(TILE, rows - row)):
                for j in range(min(TILE, columns - column)):
                    values[count, TILE * i + j] = image[row + i, column + j]
                    used |= image[row + i, column + j] != 0
            corners[count, 0], corners[count, 1] = row, column
            count += used
    return corners[:count], values[:count]


@kernel
def _ramps(delays: np.ndarray, sent: np.ndarray, start: int) -> Lanes:
    """Σ sent · max(lane, delay) over four pixels."""
    total = load(_LANE, 0) * 0
    for pixel in range(TILE):
        index = np.uintp(start + pixel)
        total = total + sent[index] * larger(load(_LANE, 0), delays[index])
    return total


@kernel
def tile_ramps(delays: np.ndarray, sent: np.ndarray, at: int) -> Lanes:
    """The same over sixteen."""
    upper = _ramps(delays, sent, at) + _ramps(delays, sent, at + 4)
    return upper + (_ramps(delays, sent, at + 8) + _ramps(delays, sent, at + 12))


@kernel
def add_hats(ramps: np.ndarray, lowest: np.ndarray, traces: np.ndarray) -> None:
    """Add what each element's ramps stand for to its trace, from the sample `lowest` on.

    Linear interpolation is the second difference of a ramp, and a ramp fills all 16 samples in
    two instructions, with no collisions between pixels.
    """
    elements, samples = traces.shape
    for element in range(elements):
        at, start = element * WIDTH, element * samples + lowest[element]
        around = pick(ramps, at, load(_BEFORE, 0)) + pick(ramps, at, load(_AFTER, 0))
        hats = (around - 2 * load(ramps, at)) * load(_NOT_LAST, 0)
        store(traces, start, load(traces, start) + hats)


@kernel
def empty_gaps(traces: np.ndarray, run: int, wanted: bool) -> Gaps:
    """For `add_one_by_one`, with a `run` of pixels for each element."""
    count = len(traces) * run if wanted else 0
    sums = np.zeros((len(traces) if wanted else 0, traces.shape[1]), np.complex64)
    return sums, np.empty(count, np.complex64), np.empty(count, np.int32)


@kernel
def add_one_by_one(delays: np.ndarray, sent: np.ndarray, gaps: Gaps) -> None:
    """Add what each pixel sends to the gap between the two samples around its delay."""
    sums, pairs, earlier = gaps
    for at in range(0, len(pairs), WIDTH):
        delay, value = load(delays, at), load(sent, at)
        store_whole(earlier, at, delay)
        store_pairs(pairs, at, value, value * (delay - whole(delay)))
    elements, samples = sums.shape
    run = len(pairs) // elements
    # Elements take turns, since neighbouring pixels would wait for each other's sums.
    for first in range(0, run, TILE):
        for element in range(elements):
            for offset in range(TILE):
                pixel = element * run + first + offset
                add_pair(sums, element * samples + earlier[np.uintp(pixel)], pairs, pixel)


@kernel
def share_gaps(gaps: Gaps, traces: np.ndarray) -> None:
    """Add what the gaps hold to the samples on either side."""
    sums = gaps[0]
    for element in range(len(sums)):
        for sample in range(1, sums.shape[1]):
            own, before = sums[element, sample], sums[element, sample - 1]
            traces[element, sample] += own.real - own.imag + before.imag


@kernel
def scatter_tiles(
    corners: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    pitch: float,
    first: float,
    weights: np.ndarray | None,
    extra: np.ndarray | None,
    narrow: bool,
    traces: np.ndarray,
) -> None:
    """Add packed tiles to a few elements' traces: the transpose of `gather_blocks`."""
    elements = len(traces)
    delays, sent = aligned_zeros(elements * WIDTH), aligned_zeros(elements * WIDTH)
    ramps, lowest = aligned_zeros(elements * WIDTH), np.zeros(elements, np.int32)
    by_ramps = CAN_SHUFFLE and narrow
    gaps = empty_gaps(traces, WIDTH, not by_ramps)
    for tile in range(len(corners)):
        row, column = corners[tile, 0], corners[tile, 1]
        for element in range(elements):
            delay = _delays(x[element], y[element], pitch, extra, element, row, column)
            store(delays, element * WIDTH, delay - first)
            pixels = load(values, tile * WIDTH)
            if weights is not None:
                pixels = pixels * _between_nodes(weights, element, row, column)
            store(sent, element * WIDTH, pixels)
        if not by_ramps:
            add_one_by_one(delays, sent, gaps)
            continue
        for element in range(elements):
            at = element * WIDTH
            lowest[element] = _lowest(delays, at)
            store(delays, at, load(delays, at) - lowest[element])
        for element in range(elements):
            store(ramps, element * WIDTH, tile_ramps(delays, sent, element * WIDTH))
        add_hats(ramps, lowest, traces)
    share_gaps(gaps, traces)
