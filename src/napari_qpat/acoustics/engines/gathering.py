"""The CPU kernels that sum traces along a plane's rays, linearly interpolated in time.

For a few frames, a vector holds a tile of one frame. For many, it holds one pixel of 16 frames,
which needs no shuffles, and so is quick for any processor and any size of pixel. Both kernels do
the same arithmetic in the same order, so an image does not depend on the frames beside it.
"""

import numpy as np

from ...runtime.jit import kernel
from ..geometry import CELL
from .lanes import (
    WIDTH,
    Lanes,
    has_wide_vectors,
    interpolate,
    load,
    pick,
    sqrt,
    store,
    store_whole,
    transpose,
    whole,
)
from .tiles import (
    BEFORE_MIDDLE,
    CAN_SHUFFLE,
    COLUMN,
    ROW,
    TILE,
    aligned_zeros,
    at_middle,
    between_nodes,
    nodes_around,
)

BLOCK = 32
"""Pixels a side of a block, whose sums stay in the cache while all elements are added."""
_PIXELS, _TILES = BLOCK * BLOCK, BLOCK // TILE
"""A block's pixels, which are stored tile by tile, and its tiles along a side."""
_MIDDLE_ROW, _MIDDLE_COLUMN = (
    np.float32(TILE * tiles + (TILE - 1) / 2) for tiles in np.divmod(np.arange(_TILES**2), _TILES)
)
_GROUP = 4
"""So many elements are added to a pixel's frames before those are stored."""
_FRAMES_FOR_LANES = 6
_FRAMES_FOR_LANES_OVER_SHUFFLES = 14
"""From so many frames on, `gather_frames` is the quicker kernel; the second number holds where
`gather_tiles` can shuffle a whole vector at once. Both are measured."""


def is_quicker_by_frames(frames: int, narrow: bool) -> bool:
    """Whether `gather_frames` suits up to 16 frames better than `gather_tiles`."""
    shuffles_at_once = narrow and has_wide_vectors()
    return frames >= (_FRAMES_FOR_LANES_OVER_SHUFFLES if shuffles_at_once else _FRAMES_FOR_LANES)


@kernel
def gather_tiles(
    traces: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    pitch: float,
    first: float,
    weights: np.ndarray | None,
    extra: np.ndarray | None,
    narrow: bool,
    images: np.ndarray,
    top: int,
) -> None:
    """Sum ``(element, frame, sample)`` traces into the row of blocks that starts at `top`."""
    elements, frames, samples = traces.shape
    sums, squares = aligned_zeros(_PIXELS * frames), aligned_zeros(2 * _TILES * WIDTH)
    gains, added = aligned_zeros(_PIXELS), aligned_zeros(_PIXELS)
    lowest, starts = aligned_zeros(_TILES**2), np.zeros(_TILES**2, np.int32)
    delays = aligned_zeros(_PIXELS)
    for left in range(0, images.shape[2], BLOCK):
        sums[:] = 0
        high, wide = _tiles_within(images, top, left)
        for element in range(elements):
            _fill_squares(x[element], y[element], pitch, top, left, squares)
            _fill_from_nodes(weights, element, top, left, gains, 0)
            _fill_from_nodes(extra, element, top, left, added, 0)
            if CAN_SHUFFLE and narrow:
                _fill_lowest(
                    x[element], y[element], pitch, first, extra, added, top, left, lowest, starts
                )
                for row in range(high):
                    for column in range(wide):
                        tile, at = np.uintp(row * _TILES + column), (row * _TILES + column) * WIDTH
                        delay = _delays(squares, first, extra, added, row, column) - lowest[tile]
                        start, place = element * frames * samples + starts[tile], at * frames
                        gain = load(gains, at)
                        _add(sums, place, _shuffled(traces, start, delay), weights, gain)
                        for _ in range(frames - 1):  # the first is apart, since it is often all
                            start, place = start + samples, place + WIDTH
                            _add(sums, place, _shuffled(traces, start, delay), weights, gain)
                continue
            for row in range(high):
                for column in range(wide):
                    at = (row * _TILES + column) * WIDTH
                    store(delays, at, _delays(squares, first, extra, added, row, column))
            for row in range(high):
                for at in range(row * _TILES * WIDTH, (row * _TILES + wide) * WIDTH, WIDTH):
                    delay, gain = load(delays, at), load(gains, at)
                    start, place = element * frames * samples, at * frames
                    for _ in range(frames):
                        _add(sums, place, interpolate(traces, start, delay), weights, gain)
                        start, place = start + samples, place + WIDTH
        _unpack(sums, frames, images, top, left)


def frames_last(traces: np.ndarray) -> np.ndarray:
    """``(element, sample, 16)`` of up to 16 frames, with silent elements to fill a last group."""
    elements, _, samples = traces.shape
    padded = (elements + _GROUP - 1) // _GROUP * _GROUP
    # numpy asks the system for large pages, and numba does not: small ones cost a quarter more.
    turned = aligned_zeros.py_func(padded * samples * WIDTH)
    _turn(traces, turned)
    return turned.reshape(padded, samples, WIDTH)


@kernel
def _turn(traces: np.ndarray, turned: np.ndarray) -> None:
    elements, frames, samples = traces.shape
    for element in range(elements):
        for sample in range(0, samples, WIDTH):
            place, start = (element * samples + sample) * WIDTH, element * frames * samples + sample
            transpose(turned, place, traces, start, samples, frames)


@kernel
def gather_frames(
    traces: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    pitch: float,
    first: float,
    weights: np.ndarray | None,
    extra: np.ndarray | None,
    narrow: bool,
    images: np.ndarray,
    top: int,
) -> None:
    """`gather_tiles` for traces from `frames_last`, whether or not they are `narrow`."""
    elements, samples, _ = traces.shape
    sums, squares = aligned_zeros(_PIXELS * WIDTH), aligned_zeros(2 * _TILES * WIDTH)
    gains, added = aligned_zeros(_GROUP * _PIXELS), aligned_zeros(_PIXELS)
    shares, earlier = aligned_zeros(_GROUP * _PIXELS), np.zeros(_GROUP * _PIXELS, np.int32)
    for left in range(0, images.shape[2], BLOCK):
        sums[:] = 0
        high, wide = _tiles_within(images, top, left)
        for group in range(0, elements, _GROUP):
            for member in range(_GROUP):
                element = min(group + member, len(x) - 1)
                _fill_squares(x[element], y[element], pitch, top, left, squares)
                _fill_from_nodes(weights, element, top, left, gains, member * _PIXELS)
                _fill_from_nodes(extra, element, top, left, added, 0)
                for row in range(high):
                    for column in range(wide):
                        at = member * _PIXELS + (row * _TILES + column) * WIDTH
                        delay = _delays(squares, first, extra, added, row, column)
                        store(shares, at, delay - whole(delay))
                        store_whole(earlier, at, whole(delay) * WIDTH)
            for row in range(high):
                for pixel in range(row * _TILES * WIDTH, (row * _TILES + wide) * WIDTH):
                    total = load(sums, pixel * WIDTH)
                    for member in range(_GROUP):
                        ray = np.uintp(member * _PIXELS + pixel)
                        start = (group + member) * samples * WIDTH + earlier[ray]
                        before, after = load(traces, start), load(traces, start + WIDTH)
                        heard = before + shares[ray] * (after - before)
                        total = total + _weighted(heard, weights, gains[ray])
                    store(sums, pixel * WIDTH, total)
        for tile in range(0, _PIXELS * WIDTH, WIDTH * WIDTH):
            transpose(sums, tile, sums, tile, WIDTH, WIDTH)
        _unpack(sums, WIDTH, images, top, left)


@kernel
def _tiles_within(images: np.ndarray, top: int, left: int) -> tuple[int, int]:
    """How many rows and columns of a block's tiles reach into the image."""
    high, wide = min(images.shape[1] - top, BLOCK), min(images.shape[2] - left, BLOCK)
    return (high + TILE - 1) // TILE, (wide + TILE - 1) // TILE


@kernel
def _fill_squares(x: float, y: float, pitch: float, top: int, left: int, out: np.ndarray) -> None:
    """The squared distances from (x, y) to each row of a block's tiles, then to each column."""
    for tile in range(_TILES):
        dy = (load(ROW, 0) + (top + TILE * tile)) * pitch - y
        dx = (load(COLUMN, 0) + (left + TILE * tile)) * pitch - x
        store(out, tile * WIDTH, dy * dy)
        store(out, (_TILES + tile) * WIDTH, dx * dx)


@kernel
def _fill_from_nodes(
    table: np.ndarray | None, element: int, top: int, left: int, out: np.ndarray, start: int
) -> None:
    """Interpolate a table, if there is one, over a block's tiles, into `out` from `start` on."""
    if table is None:
        return
    for row in range(0, min(BLOCK, CELL * (table.shape[1] - 1) - top), CELL):
        for column in range(0, min(BLOCK, CELL * (table.shape[2] - 1) - left), CELL):
            nodes = nodes_around(table, element, top + row, left + column)
            for down in range(0, CELL, TILE):
                for across in range(0, CELL, TILE):
                    place = start + (row + down) * BLOCK + (column + across) * TILE
                    store(out, place, between_nodes(nodes, down, across))


@kernel
def _fill_lowest(
    x: float,
    y: float,
    pitch: float,
    first: float,
    extra: np.ndarray | None,
    added: np.ndarray,
    top: int,
    left: int,
    lowest: np.ndarray,
    starts: np.ndarray,
) -> None:
    """The first of the 16 samples that each narrow tile hears, as floats and as integers."""
    for some in range(0, _TILES**2, WIDTH):
        dx = (load(_MIDDLE_COLUMN, some) + left) * pitch - x
        dy = (load(_MIDDLE_ROW, some) + top) * pitch - y
        store(lowest, some, sqrt(dx * dx + dy * dy) - first - BEFORE_MIDDLE)
    if extra is not None:
        for tile in range(_TILES**2):
            lowest[tile] += at_middle(added, tile * WIDTH)
    for some in range(0, _TILES**2, WIDTH):
        store_whole(starts, some, load(lowest, some))
        store(lowest, some, whole(load(lowest, some)))


@kernel
def _delays(
    squares: np.ndarray,
    first: float,
    extra: np.ndarray | None,
    added: np.ndarray,
    row: int,
    column: int,
) -> Lanes:
    """The places in an element's window at which it hears a tile of the block."""
    delay = sqrt(load(squares, row * WIDTH) + load(squares, (_TILES + column) * WIDTH)) - first
    if extra is not None:
        return delay + load(added, (row * _TILES + column) * WIDTH)
    return delay


@kernel
def _shuffled(traces: np.ndarray, start: int, delay: Lanes) -> Lanes:
    """`interpolate` for delays below 15, from one load."""
    before, after = pick(traces, start, delay), pick(traces, start, whole(delay) + 1)
    return before + (delay - whole(delay)) * (after - before)


@kernel
def _weighted(heard: Lanes, weights: np.ndarray | None, gain: Lanes) -> Lanes:
    return heard if weights is None else heard * gain


@kernel
def _add(
    sums: np.ndarray, place: int, heard: Lanes, weights: np.ndarray | None, gain: Lanes
) -> None:
    store(sums, place, load(sums, place) + _weighted(heard, weights, gain))


@kernel
def _unpack(sums: np.ndarray, stored: int, images: np.ndarray, top: int, left: int) -> None:
    """From ``(tile, frame, pixel)``, with so many frames `stored`, into the images."""
    frames, rows, columns = images.shape
    step = stored * WIDTH
    for frame in range(frames):
        for i in range(min(BLOCK, rows - top)):
            start = (i // TILE) * _TILES * step + frame * WIDTH + (i % TILE) * TILE
            for j in range(min(BLOCK, columns - left)):
                value = sums[np.uintp(start + (j >> 2) * step + (j & 3))]
                images[np.uintp(frame), np.uintp(top + i), np.uintp(left + j)] = value
