"""The CPU kernel that scatters a plane's pixels along their rays: the transpose of gathering."""

import numpy as np

from ...runtime.jit import kernel
from .lanes import (
    WIDTH,
    Lanes,
    add_pair,
    larger,
    load,
    pick,
    sqrt,
    store,
    store_pairs,
    store_whole,
    whole,
)
from .tiles import (
    BEFORE_MIDDLE,
    CAN_SHUFFLE,
    COLUMN,
    LANE,
    ROW,
    TILE,
    aligned_zeros,
    at_middle,
    between_nodes,
    nodes_around,
)

Gaps = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each element and gap between samples, all that was sent into it and, as the imaginary part,
the later sample's share of that; then room for some pixels' such pairs, and for their gaps."""

_BEFORE, _AFTER = np.maximum(LANE - 1, 0), np.minimum(LANE + 1, WIDTH - 1)
_NOT_LAST = (LANE < WIDTH - 1).astype(np.float32)


@kernel
def _delays(
    x: float, y: float, pitch: float, extra: np.ndarray | None, element: int, row: int, column: int
) -> Lanes:
    """The travel times from a tile's pixels to an element at (x, y)."""
    dy = (load(ROW, 0) + row) * pitch - y
    dx = (load(COLUMN, 0) + column) * pitch - x
    distance = sqrt(dx * dx + dy * dy)
    if extra is not None:
        return distance + between_nodes(nodes_around(extra, element, row, column), row, column)
    return distance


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
    total = load(LANE, 0) * 0
    for pixel in range(TILE):
        index = np.uintp(start + pixel)
        total = total + sent[index] * larger(load(LANE, 0), delays[index])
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
    """Add packed tiles to a few elements' traces: the transpose of `gathering.gather_tiles`."""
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
                nodes = nodes_around(weights, element, row, column)
                pixels = pixels * between_nodes(nodes, row, column)
            store(sent, element * WIDTH, pixels)
        if not by_ramps:
            add_one_by_one(delays, sent, gaps)
            continue
        for element in range(elements):
            at = element * WIDTH
            lowest[element] = np.int32(at_middle(delays, at) - BEFORE_MIDDLE)
            store(delays, at, load(delays, at) - lowest[element])
        for element in range(elements):
            store(ramps, element * WIDTH, tile_ramps(delays, sent, element * WIDTH))
        add_hats(ramps, lowest, traces)
    share_gaps(gaps, traces)
