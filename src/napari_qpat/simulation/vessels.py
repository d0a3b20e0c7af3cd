"""Drawn veins and vessels, and cuts from the user's pictures. Lengths are in pixels."""

from functools import lru_cache

import numpy as np
from scipy.spatial import Voronoi

from ..core.ink import ink_of, resampled
from ..core.jit import kernel
from ..io.photos import photos_in, read_photo
from .phantoms import log_uniform, smooth_noise

_PIECES = 5
"""Straight pieces to a curved stroke."""


class _Sheet:
    """Strokes between points x + iy, all bent by one smooth field so that they stay joined."""

    def __init__(
        self, rng: np.random.Generator, shape: tuple[int, int], bend: float, scale: float
    ) -> None:
        self.rng, self.ink = rng, np.zeros(shape, np.float32)
        cells = int(np.clip(max(shape) / scale, 2, 60))
        self._bend = bend * (smooth_noise(rng, shape, cells) + 1j * smooth_noise(rng, shape, cells))

    def draw(
        self, starts: np.ndarray, ends: np.ndarray, widths: np.ndarray | float, pieces: int
    ) -> None:
        """Add strokes."""
        points = starts[:, None] + (ends - starts)[:, None] * np.linspace(0, 1, pieces + 1)
        rows, columns = (
            np.clip(v, 0, n - 1).astype(int)
            for v, n in zip((points.imag, points.real), self.ink.shape, strict=True)
        )
        points = points + self._bend[rows, columns]
        radii = np.repeat(np.broadcast_to(widths, starts.shape) / 2, pieces)
        _capsules(self.ink, points[:, :-1].ravel(), points[:, 1:].ravel(), radii)

    def anywhere(self, count: int, margin: float = 0.0) -> np.ndarray:
        """Random points."""
        y, x = (self.rng.uniform(-margin, side + margin, count) for side in self.ink.shape)
        return x + 1j * y


@kernel
def _capsules(ink: np.ndarray, starts: np.ndarray, ends: np.ndarray, radii: np.ndarray) -> None:
    for start, end, radius in zip(starts, ends, radii):  # noqa: B905
        along, reach = end - start, radius + 2
        top, bottom = min(start.imag, end.imag) - reach, max(start.imag, end.imag) + reach
        left, right = min(start.real, end.real) - reach, max(start.real, end.real) + reach
        for row in range(max(int(top), 0), min(int(bottom), ink.shape[0])):
            for column in range(max(int(left), 0), min(int(right), ink.shape[1])):
                offset = complex(column, row) - start
                share = (offset * along.conjugate()).real / (along.real**2 + along.imag**2 + 1e-9)
                offset -= min(max(share, 0.0), 1.0) * along
                cover = radius + 0.5 - np.sqrt(offset.real**2 + offset.imag**2)
                ink[row, column] = max(ink[row, column], min(cover, 1.0))


def net(rng: np.random.Generator, shape: tuple[int, int], cell: float, width: float) -> np.ndarray:
    """A leaf's skeleton: cells about `cell` across, within larger ones that have thicker veins."""
    sheet = _Sheet(rng, shape, cell * rng.uniform(0.01, 0.09), cell * log_uniform(rng, 0.3, 1.5))
    broken, stubs, unequal = rng.choice([0, 1]) * rng.uniform(0, (0.3, 1.2, 0.25))
    for level in range(rng.integers(2, 4)):
        size, thickness = (
            cell * rng.uniform(1.9, 2.7) ** level,
            width * rng.uniform(1.4, 1.9) ** level,
        )
        count = int((shape[0] / size + 2) * (shape[1] / size + 2)) + 4
        seeds, stretch = sheet.anywhere(count, size), log_uniform(rng, 0.75, 1.33)
        diagram = Voronoi(np.column_stack([seeds.real * stretch, seeds.imag]))
        corners, edges = diagram.vertices @ [1 / stretch, 1j], np.array(diagram.ridge_vertices)
        starts, ends = corners[edges[(edges >= 0).all(1)]].T
        kept = (abs(ends - starts) < 6 * size) & (rng.random(len(starts)) > broken * (level == 0))
        starts, ends = starts[kept], ends[kept]
        widths = thickness * np.exp(unequal * rng.standard_normal(len(starts)))
        sheet.draw(starts, ends, widths, _PIECES * (1 + level) + 3)
        if level == 0 and len(starts):  # veinlets that end freely
            parent = rng.integers(len(starts), size=int(stubs * len(starts)))
            along = ends[parent] - starts[parent]
            roots = starts[parent] + along * rng.random(len(parent))
            aside = np.angle(along) + rng.choice([-1, 1], len(parent)) * rng.normal(
                1.5, 0.35, len(parent)
            )
            tips = roots + size * rng.uniform(0.1, 0.5, len(parent)) * np.exp(1j * aside)
            sheet.draw(roots, tips, 0.85 * widths[parent], _PIECES)
    return sheet.ink


def trees(
    rng: np.random.Generator, shape: tuple[int, int], cell: float, width: float
) -> np.ndarray:
    """Vessels that branch about every `cell`, and thin down to about `width`."""
    sheet = _Sheet(rng, shape, cell * rng.uniform(0.02, 0.12), cell * rng.uniform(0.6, 2))
    count = max(
        round(rng.uniform(0.02, 0.07) * shape[0] * shape[1] / cell**2), int(rng.integers(1, 4))
    )
    tips, heading = sheet.anywhere(count), rng.uniform(0, 2 * np.pi, count)
    tips, heading = np.tile(tips, 2), np.concatenate([heading, heading + np.pi])
    widths = np.tile(width * rng.uniform(1.3, 2.6, count), 2)
    for _ in range(6):
        ends = tips + cell * rng.uniform(0.4, 1.4, len(tips)) * np.exp(1j * heading)
        sheet.draw(tips, ends, widths, _PIECES)
        turn = rng.choice([-1, 1], len(tips)) * rng.uniform(0.4, 1.4, len(tips))
        heading = np.concatenate([heading - turn / 4, heading + turn])
        widths = np.concatenate([0.88 * widths, rng.uniform(0.4, 0.8, len(tips)) * widths])
        alive = widths > 0.8 * width
        tips, heading, widths = np.tile(ends, 2)[alive], heading[alive], widths[alive]
    return sheet.ink


def sparse(
    rng: np.random.Generator, shape: tuple[int, int], cell: float, width: float
) -> np.ndarray:
    """Vessels that cross the plane as dots, with a few large ones and a few that run along it."""
    sheet, count = _Sheet(rng, shape, 0.04 * cell, cell), int(rng.integers(2, 30))
    starts, kind = sheet.anywhere(count), rng.random(count)
    lengths = np.where(kind < 0.15, 2.5 * cell, width) * rng.random(count)
    widths = width * np.where(kind > 0.9, rng.uniform(2, 8, count), rng.uniform(0.7, 2, count))
    sheet.draw(starts, starts + lengths * np.exp(2j * np.pi * rng.random(count)), widths, _PIECES)
    return sheet.ink


@lru_cache(maxsize=1)
def _inks(folder: str, spacing_mm: float) -> list[np.ndarray]:
    return [ink_of(read_photo(path), spacing_mm) for path in photos_in(folder)]


def cut(
    rng: np.random.Generator,
    shape: tuple[int, int],
    spacing_mm: float,
    folder: str,
    its_spacing_mm: float,
) -> np.ndarray:
    """Part of one of the user's pictures: turned, mirrored, sheared and slightly scaled."""
    inks = _inks(folder, its_spacing_mm)
    for _ in range(20):
        ink, angle, matrix = inks[rng.integers(len(inks))], rng.uniform(0, 2 * np.pi), np.eye(3)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        shear = [[1, rng.uniform(-0.15, 0.15)], [rng.uniform(-0.15, 0.15), rng.choice([-1, 1])]]
        matrix[:2, :2] = turn @ shear * log_uniform(rng, 0.8, 1.25) * spacing_mm / its_spacing_mm
        matrix[:2, 2] = rng.uniform(0, ink.shape) - matrix[:2, :2] @ np.divide(shape, 2)
        if (part := resampled(ink, matrix, shape, "mirror")).mean() > 0.01:
            break
    return part
