"""The CPU kernels for volumes: gather along the rays, and scatter along the same rays.

They walk a volume in bricks of 4 × 4 × 4 voxels, a layer to a vector. Unless the voxels are coarse,
a whole brick hears 16 samples of an element, which are loaded once and shuffled. `geometry.Rays`
explains the arguments; `places` holds its (x, y, z) for each element.
"""

import numpy as np

from ...runtime.jit import kernel
from ..geometry import DIRECTIVITY_STEPS, LEAST_DELAY, NARROW
from .kernels import COLUMN, ROW, TILE, add_hats, add_one_by_one, aligned_zeros, tile_ramps
from .lanes import WIDTH, Lanes, gather, larger, load, pick, smaller, sqrt, store, whole

BLOCK = (8, 16, 16)
"""The slices, rows and columns of a block, whose sums stay in the first-level cache."""

_DEPTH, _SIDE, _ = BLOCK
_BRICK = TILE * WIDTH
_TO_MIDDLE = np.float32((TILE - 1) / 2)
_TO_BLOCK_CORNER = np.float32(np.linalg.norm(BLOCK) / 2)
"""In voxels, from a block's middle."""
_SCATTER_NARROW = 2.48
"""Up to this many samples per voxel, a brick's delays span under 13, which `add_hats` needs."""


@kernel
def _shuffled(array: np.ndarray, start: int, at: Lanes) -> Lanes:
    """Interpolate linearly at places from 0 to under 16 after `start`."""
    before = pick(array, start, at)
    return before + (at - whole(at)) * (pick(array, start + 1, at) - before)


@kernel
def _fetched(array: np.ndarray, start: int, at: Lanes) -> Lanes:
    """The same at any places, several times more slowly."""
    before = gather(array, start, at)
    return before + (at - whole(at)) * (gather(array, start + 1, at) - before)


@kernel
def _gain(gains: np.ndarray, steps: float, ahead: Lanes, distance: Lanes) -> Lanes:
    """An element's directivity for voxels that lie so far ahead of it, and so far from it."""
    off_axis = steps - steps * (ahead / larger(distance, LEAST_DELAY))
    return _shuffled(gains, 0, smaller(larger(off_axis, 0), DIRECTIVITY_STEPS))


@kernel
def _is_deaf(
    normal: np.ndarray, steps: float, dx: float, dy: float, dz: float, radius: float
) -> bool:
    """Whether all of a ball at (dx, dy, dz) from an element lies outside its cone."""
    cosine = max(1 - DIRECTIVITY_STEPS / steps, -1)
    ahead = normal[0] * dx + normal[1] * dy + normal[2] * dz
    aside = np.sqrt(max(dx * dx + dy * dy + dz * dz - ahead * ahead, 0))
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
    front, top, left = corner
    slices, rows, columns = volumes.shape[1:]
    bricks_deep = (min(_DEPTH, slices - front) + TILE - 1) // TILE
    bricks_down = (min(_SIDE, rows - top) + TILE - 1) // TILE
    bricks_across = (min(_SIDE, columns - left) + TILE - 1) // TILE
    sums, lowest = aligned_zeros(_DEPTH * _SIDE * _SIDE * frames), aligned_zeros(WIDTH)
    radius, narrow = _TO_BLOCK_CORNER * pitch, pitch <= NARROW
    for element in range(elements):
        # From the element to the block's first voxel, and to its middle.
        x = np.float32(left) * pitch - places[element, 0]
        y = np.float32(top) * pitch - places[element, 1]
        z = np.float32(front) * pitch - places[element, 2]
        half_side, half_depth = pitch * (_SIDE - 1) / 2, pitch * (_DEPTH - 1) / 2
        mx, my, mz = x + half_side, y + half_side, z + half_depth
        if mx * mx + my * my + mz * mz > (reach + radius) ** 2:
            continue
        if normals is not None:
            if _is_deaf(normals[element], steps, mx, my, mz, radius):
                continue
            nx, ny, nz = normals[element, 0], normals[element, 1], normals[element, 2]
        place = 0
        for deep in range(bricks_deep):
            # The first sample that each brick hears, from the delay of its middle.
            brick_z = z + np.float32(TILE * deep) * pitch
            dx = x + (load(COLUMN, 0) * TILE + _TO_MIDDLE) * pitch
            dy = y + (load(ROW, 0) * TILE + _TO_MIDDLE) * pitch
            dz = brick_z + _TO_MIDDLE * pitch
            store(lowest, 0, whole(sqrt(dx * dx + dy * dy + dz * dz) - (first + np.float32(7.5))))
            for down in range(bricks_down):
                dy = y + (load(ROW, 0) + TILE * down) * pitch
                for across in range(bricks_across):
                    dx = x + (load(COLUMN, 0) + TILE * across) * pitch
                    in_plane = dx * dx + dy * dy
                    skipped = lowest[np.uintp(TILE * down + across)] if narrow else np.float32(0)
                    start, origin = element * frames * samples + np.intp(skipped), first + skipped
                    delays = (
                        sqrt(in_plane + brick_z**2),
                        sqrt(in_plane + (brick_z + pitch) ** 2),
                        sqrt(in_plane + (brick_z + np.float32(2) * pitch) ** 2),
                        sqrt(in_plane + (brick_z + np.float32(3) * pitch) ** 2),
                    )
                    if normals is None:
                        one = load(ROW, 0) * 0 + 1
                        weights = (one, one, one, one)
                    else:
                        ahead, rise = nx * dx + ny * dy + nz * brick_z, nz * pitch
                        weights = (
                            _gain(gains, steps, ahead, delays[0]),
                            _gain(gains, steps, ahead + rise, delays[1]),
                            _gain(gains, steps, ahead + np.float32(2) * rise, delays[2]),
                            _gain(gains, steps, ahead + np.float32(3) * rise, delays[3]),
                        )
                    for _ in range(frames):
                        if narrow:
                            heard = (
                                _shuffled(traces, start, delays[0] - origin),
                                _shuffled(traces, start, delays[1] - origin),
                                _shuffled(traces, start, delays[2] - origin),
                                _shuffled(traces, start, delays[3] - origin),
                            )
                        else:
                            heard = (
                                _fetched(traces, start, delays[0] - origin),
                                _fetched(traces, start, delays[1] - origin),
                                _fetched(traces, start, delays[2] - origin),
                                _fetched(traces, start, delays[3] - origin),
                            )
                        for layer in range(TILE):
                            store(sums, place, load(sums, place) + weights[layer] * heard[layer])
                            place += WIDTH
                        start += samples
    _unpack(sums, volumes, corner, bricks_down, bricks_across)


@kernel
def _unpack(
    sums: np.ndarray, volumes: np.ndarray, corner: tuple[int, int, int], down: int, across: int
) -> None:
    frames, slices, rows, columns = volumes.shape
    front, top, left = corner
    step = frames * _BRICK
    for frame in range(frames):
        for k in range(min(_DEPTH, slices - front)):
            for i in range(min(_SIDE, rows - top)):
                start = ((k // TILE) * down + i // TILE) * across * step + frame * _BRICK
                start += (k % TILE) * WIDTH + (i % TILE) * TILE
                row = volumes[frame, front + k, top + i, left:]
                for j in range(min(_SIDE, columns - left)):
                    row[np.uintp(j)] = sums[np.uintp(start + (j >> 2) * step + (j & 3))]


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
    narrow, to_middle = pitch <= _SCATTER_NARROW, _TO_MIDDLE * pitch
    for brick in range(len(corners)):
        for element in range(elements):
            x = corners[brick, 0] * pitch - places[element, 0]
            y = corners[brick, 1] * pitch - places[element, 1]
            z = corners[brick, 2] * pitch - places[element, 2]
            if narrow:
                middle = np.sqrt((x + to_middle) ** 2 + (y + to_middle) ** 2 + (z + to_middle) ** 2)
                lowest[element] = np.intp(middle - first - np.float32(6.5))
            origin = first + np.float32(lowest[element])
            dx, dy = x + load(COLUMN, 0) * pitch, y + load(ROW, 0) * pitch
            for layer in range(TILE):
                dz = z + np.float32(layer) * pitch
                distance = sqrt(dx * dx + dy * dy + dz * dz)
                voxels = load(values, brick * _BRICK + layer * WIDTH)
                if normals is not None:
                    nx, ny, nz = normals[element, 0], normals[element, 1], normals[element, 2]
                    voxels = voxels * _gain(gains, steps, nx * dx + ny * dy + nz * dz, distance)
                store(delays, element * _BRICK + layer * WIDTH, distance - origin)
                store(sent, element * _BRICK + layer * WIDTH, voxels)
        if not narrow:
            add_one_by_one(delays, sent, traces)
            continue
        for element in range(elements):
            at = element * _BRICK
            total = tile_ramps(delays, sent, at)
            for layer in range(1, TILE):
                total = total + tile_ramps(delays, sent, at + layer * WIDTH)
            store(ramps, element * WIDTH, total)
        add_hats(ramps, lowest, traces)
