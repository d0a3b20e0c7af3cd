"""The CPU kernels for volumes: gather along the rays, and scatter along the same rays.

They walk a volume in bricks of 4 × 4 × 4 voxels, a layer to a vector. A whole brick hears one run
of 16 samples of an element, or a few runs if its voxels are coarse, which are loaded and shuffled.
`geometry.Rays` explains the arguments; `places` holds its (x, y, z) for each element.
"""

import numpy as np

from ...runtime.jit import kernel
from ..geometry import DIRECTIVITY_STEPS, LEAST_DELAY, NARROW
from .lanes import (
    WIDTH,
    Lanes,
    by_sign,
    every,
    interpolate,
    larger,
    load,
    pick,
    smaller,
    sqrt,
    store,
    whole,
)
from .scattering import add_hats, add_one_by_one, empty_gaps, share_gaps, tile_ramps
from .tiles import BEFORE_MIDDLE, CAN_SHUFFLE, COLUMN, ROW, TILE, aligned_zeros

BLOCK = 16
"""Voxels a side of a block, whose sums stay in the first-level cache."""

Brick = tuple[Lanes, Lanes, Lanes, Lanes]

_BRICK = TILE * WIDTH
_TO_MIDDLE = np.float32((TILE - 1) / 2)
_TO_BLOCK_CORNER = np.float32(BLOCK * 3**0.5 / 2)
"""In voxels, from a block's middle."""
_MOST_RUNS = 3 if CAN_SHUFFLE else 1
"""Beyond so many runs, each voxel fetches its own samples."""
_SCATTER_NARROW = 2.48
"""Up to this many samples per voxel, a brick's delays span under 13, which `add_hats` needs."""


@kernel
def _shuffled(array: np.ndarray, start: int, at: Lanes) -> Lanes:
    """Interpolate linearly at places from 0 to under 16 after `start`."""
    if not CAN_SHUFFLE:
        return interpolate(array, start, at)
    before = pick(array, start, at)
    return before + (at - whole(at)) * (pick(array, start + 1, at) - before)


@kernel
def _coarse(array: np.ndarray, start: int, at: Lanes, runs: int) -> Lanes:
    """The same within several runs of 16, or, with none, at any places."""
    if not runs:
        return interpolate(array, start, at)
    heard = _shuffled(array, start, at)
    for _ in range(runs - 1):
        start, at = start + WIDTH, at - WIDTH
        heard = by_sign(at, heard, _shuffled(array, start, at))
    return heard


@kernel
def _distances(dx: Lanes, dy: Lanes, dz: float, pitch: float) -> Brick:
    """From an element to a brick's voxels, whose first layer is (dx, dy, dz) from it."""
    in_plane, step = dx * dx + dy * dy, every(pitch)
    second = dz + step
    third = second + step
    fourth = third + step
    return (
        sqrt(in_plane + dz * dz),
        sqrt(in_plane + second * second),
        sqrt(in_plane + third * third),
        sqrt(in_plane + fourth * fourth),
    )


@kernel
def _gain(gains: np.ndarray, steps: float, ahead: Lanes, distance: Lanes) -> Lanes:
    """An element's directivity for voxels that lie so far ahead of it, and so far from it.

    Without a table of `gains`, it is the cosine itself.
    """
    cosine = ahead / larger(distance, LEAST_DELAY)
    if not len(gains):
        return larger(cosine, 0)
    return _shuffled(gains, 0, smaller(larger(steps - steps * cosine, 0), DIRECTIVITY_STEPS))


@kernel
def _gains(gains: np.ndarray, steps: float, ahead: Lanes, rise: float, distances: Brick) -> Brick:
    """The same for a brick, each of whose layers lies further ahead by `rise`."""
    return (
        _gain(gains, steps, ahead, distances[0]),
        _gain(gains, steps, ahead + rise, distances[1]),
        _gain(gains, steps, ahead + rise + rise, distances[2]),
        _gain(gains, steps, ahead + rise + rise + rise, distances[3]),
    )


@kernel
def _is_deaf(ahead: float, squared_distance: float, steps: float, radius: float) -> bool:
    """Whether all of a ball, whose centre is so far from an element, lies outside its cone."""
    cosine = max(1 - DIRECTIVITY_STEPS / steps, -1)
    aside = np.sqrt(max(squared_distance - ahead * ahead, 0))
    return aside * cosine - ahead * np.sqrt(1 - cosine * cosine) > radius


@kernel
def gather_block(
    traces: np.ndarray,
    places: np.ndarray,
    pitch: float,
    first: float,
    normals: np.ndarray | None,
    gains: np.ndarray,
    steps: float,
    reach: float,
    corner: tuple[int, int, int],
    volumes: np.ndarray,
) -> None:
    """Sum ``(element, frame, sample)`` traces into the block whose first voxel is `corner`."""
    elements, frames, samples = traces.shape
    bricks, count = _bricks_of(corner, volumes.shape[1:])
    xs, ys, zs = bricks[0] * pitch, bricks[1] * pitch, bricks[2] * pitch
    across, down, to_middle = load(COLUMN, 0) * pitch, load(ROW, 0) * pitch, _TO_MIDDLE * pitch
    sums, lowest = aligned_zeros(count * frames * _BRICK), aligned_zeros(len(xs))
    runs = int(np.ceil(pitch / np.float32(NARROW)))
    runs = runs if runs <= _MOST_RUNS else 0
    half, radius = pitch * (BLOCK - 1) / 2, _TO_BLOCK_CORNER * pitch
    for element in range(elements):
        x, y, z = places[element, 0], places[element, 1], places[element, 2]
        mx, my, mz = xs[0] + half - x, ys[0] + half - y, zs[0] + half - z
        if mx * mx + my * my + mz * mz > (reach + radius) ** 2:
            continue
        if normals is not None:
            nx, ny, nz = normals[element, 0], normals[element, 1], normals[element, 2]
            if _is_deaf(nx * mx + ny * my + nz * mz, mx * mx + my * my + mz * mz, steps, radius):
                continue
        if runs:  # the first sample that each brick hears, from the delay of its middle
            before_middle = first + np.float32(runs * WIDTH - 1) / np.float32(2)
            for some in range(0, count, WIDTH):
                dx, dy = load(xs, some) + (to_middle - x), load(ys, some) + (to_middle - y)
                dz = load(zs, some) + (to_middle - z)
                store(lowest, some, whole(sqrt(dx * dx + dy * dy + dz * dz) - before_middle))
        # Each brick's roots are begun a turn early, so that nothing waits for them.
        to_column, to_row, place = across - x, down - y, 0
        upcoming = _distances(to_column + xs[0], to_row + ys[0], zs[0] - z, pitch)
        for brick in range(count):
            this, following = np.uintp(brick), np.uintp(brick + 1)
            delays = upcoming
            upcoming = _distances(
                to_column + xs[following], to_row + ys[following], zs[following] - z, pitch
            )
            weights = (every(1), every(1), every(1), every(1))
            if normals is not None:
                ahead = nx * (to_column + xs[this]) + ny * (to_row + ys[this]) + nz * (zs[this] - z)
                weights = _gains(gains, steps, ahead, nz * pitch, delays)
            start, origin = element * frames * samples + np.intp(lowest[this]), first + lowest[this]
            at = delays[0] - origin, delays[1] - origin, delays[2] - origin, delays[3] - origin
            for _ in range(frames):
                if runs == 1:  # apart, so that this loop is unrolled
                    for layer in range(TILE):
                        _add(
                            sums, place, layer, weights[layer] * _shuffled(traces, start, at[layer])
                        )
                else:
                    for layer in range(TILE):
                        _add(
                            sums,
                            place,
                            layer,
                            weights[layer] * _coarse(traces, start, at[layer], runs),
                        )
                start, place = start + samples, place + _BRICK
    _unpack(sums, bricks[:, :count], volumes)


@kernel
def _add(sums: np.ndarray, place: int, layer: int, values: Lanes) -> None:
    store(sums, place + layer * WIDTH, load(sums, place + layer * WIDTH) + values)


@kernel
def _bricks_of(corner: tuple[int, int, int], shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """The (x, y, z) of the first voxels of a block's bricks, with one to spare, and their count."""
    front, top, left = corner
    bricks, count = np.zeros((3, (BLOCK // TILE) ** 3 + 1), np.float32), 0
    for z in range(front, min(front + BLOCK, shape[0]), TILE):
        for y in range(top, min(top + BLOCK, shape[1]), TILE):
            for x in range(left, min(left + BLOCK, shape[2]), TILE):
                bricks[0, count], bricks[1, count], bricks[2, count] = x, y, z
                count += 1
    return bricks, count


@kernel
def _unpack(sums: np.ndarray, bricks: np.ndarray, volumes: np.ndarray) -> None:
    frames, slices, rows, columns = volumes.shape
    for brick in range(bricks.shape[1]):
        x, y, z = int(bricks[0, brick]), int(bricks[1, brick]), int(bricks[2, brick])
        for frame in range(frames):
            start = (brick * frames + frame) * _BRICK
            for k in range(min(TILE, slices - z)):
                for i in range(min(TILE, rows - y)):
                    for j in range(min(TILE, columns - x)):
                        volumes[frame, z + k, y + i, x + j] = sums[start + WIDTH * k + TILE * i + j]


@kernel
def pack_bricks(volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bricks of a volume that are not all zero: their first voxels, and their values."""
    slices, rows, columns = volume.shape
    most = (slices // TILE + 1) * (rows // TILE + 1) * (columns // TILE + 1)
    corners, values = np.empty((most, 3), np.float32), np.zeros((most, _BRICK), np.float32)
    count = 0
    for front in range(0, slices, TILE):
        for top in range(0, rows, TILE):
            for left in range(0, columns, TILE):
                used = False
                for k in range(min(TILE, slices - front)):
                    for i in range(min(TILE, rows - top)):
                        for j in range(min(TILE, columns - left)):
                            value = volume[front + k, top + i, left + j]
                            values[count, WIDTH * k + TILE * i + j] = value
                            used |= value != 0
                corners[count] = left, top, front
                count += used
    return corners[:count], values[:count]


@kernel
def scatter_bricks(
    corners: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    pitch: float,
    first: float,
    normals: np.ndarray | None,
    gains: np.ndarray,
    steps: float,
    traces: np.ndarray,
) -> None:
    """Add packed bricks to a few elements' traces: the transpose of `gather_block`."""
    elements = len(traces)
    delays, sent = aligned_zeros(elements * _BRICK), aligned_zeros(elements * _BRICK)
    ramps, lowest = aligned_zeros(elements * WIDTH), np.zeros(elements, np.intp)
    narrow, to_middle = CAN_SHUFFLE and pitch <= _SCATTER_NARROW, _TO_MIDDLE * pitch
    gaps = empty_gaps(traces, _BRICK, not narrow)
    for brick in range(len(corners)):
        for element in range(elements):
            x = corners[brick, 0] * pitch - places[element, 0]
            y = corners[brick, 1] * pitch - places[element, 1]
            z = corners[brick, 2] * pitch - places[element, 2]
            if narrow:
                middle = np.sqrt((x + to_middle) ** 2 + (y + to_middle) ** 2 + (z + to_middle) ** 2)
                lowest[element] = np.intp(middle - first - BEFORE_MIDDLE)
            origin = first + np.float32(lowest[element])
            dx, dy = x + load(COLUMN, 0) * pitch, y + load(ROW, 0) * pitch
            distances = _distances(dx, dy, z, pitch)
            weights = (every(1), every(1), every(1), every(1))
            if normals is not None:
                nx, ny, nz = normals[element, 0], normals[element, 1], normals[element, 2]
                weights = _gains(gains, steps, nx * dx + ny * dy + nz * z, nz * pitch, distances)
            for layer in range(TILE):
                voxels = load(values, brick * _BRICK + layer * WIDTH)
                store(delays, element * _BRICK + layer * WIDTH, distances[layer] - origin)
                store(sent, element * _BRICK + layer * WIDTH, voxels * weights[layer])
        if not narrow:
            add_one_by_one(delays, sent, gaps)
            continue
        for element in range(elements):
            at = element * _BRICK
            total = tile_ramps(delays, sent, at)
            for layer in range(1, TILE):
                total = total + tile_ramps(delays, sent, at + layer * WIDTH)
            store(ramps, element * WIDTH, total)
        add_hats(ramps, lowest, traces)
    share_gaps(gaps, traces)
