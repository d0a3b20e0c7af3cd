"""What the network is shown of an image, the same in training and in use.

The factors and offsets of the channels bring each to about ±1. They are empirical, and a trained
model's weights depend on them.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.fft import dctn, idctn
from torch import Tensor

from ..optics.diffusion import Diffusion
from .card import AbsorptionCard

CHANNELS = 8
FINDER_CHANNELS = 2
FINDER_SHAPE = (96, 96)
_TYPICAL_WIDTH_MM = 20.0
_TYPICAL_MUSP, _TYPICAL_BEAM_WIDTH_MM = 1.0, 12.0
_MEDIAN_PIXELS = 5
"""The running median of slopes over this many pixels ignores an edge that is two pixels wide."""
_MIRROR_COLUMNS, _MIRROR_ROWS, _TRANSPOSE = 1, 2, 4
"""The bits of a symmetry's number."""


def resize(planes: np.ndarray | Tensor, shape: tuple[int, int]) -> Tensor:
    """Resample the last two axes of ``(channel, y, x)``, averaging where it shrinks."""
    tensor = torch.as_tensor(planes, dtype=torch.float32)[None]
    return F.interpolate(tensor, shape, mode="bilinear", antialias=True)[0]


@dataclass(frozen=True)
class Window:
    """A rectangle of an image's pixels, which may overhang its edges."""

    top: int
    left: int
    rows: int
    columns: int

    @classmethod
    def around(cls, mask: np.ndarray, shape: tuple[int, int], margin: float = 0.0) -> "Window":
        """The smallest window with the proportions of `shape` that holds a mask."""
        rows = np.flatnonzero(mask.any(axis=1))[[0, -1]]
        columns = np.flatnonzero(mask.any(axis=0))[[0, -1]]
        zoom = (1 + margin) * max((np.ptp(rows) + 1) / shape[0], (np.ptp(columns) + 1) / shape[1])
        height, width = round(zoom * shape[0]), round(zoom * shape[1])
        return cls((rows.sum() + 1 - height) // 2, (columns.sum() + 1 - width) // 2, height, width)

    def overlap(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The part that lies in an image: as the image's slices, and as the window's."""
        top, bottom = max(self.top, 0), min(self.top + self.rows, shape[0])
        left, right = max(self.left, 0), min(self.left + self.columns, shape[1])
        in_window = np.s_[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return np.s_[top:bottom, left:right], in_window

    def cut(self, image: np.ndarray) -> np.ndarray:
        """The window's pixels, with zeros where it overhangs."""
        result = np.zeros((self.rows, self.columns), image.dtype)
        in_image, in_window = self.overlap(image.shape)
        result[in_window] = image[in_image]
        return result


@dataclass(frozen=True)
class View:
    """The sample in one image, cut out and freed of the image's scale."""

    window: Window
    level: float
    """The mean size of the image's values in the sample, which they were divided by."""
    values: np.ndarray
    """The window at the image's own pixels."""
    channels: Tensor
    """The extractor's input."""


def pixel_features(values: Tensor, noise_floor: float) -> Tensor:
    """Half a logarithm that turns linear in the noise, and a nearly linear value."""
    logarithm = torch.asinh(values / noise_floor) + np.log(noise_floor / 2)
    return torch.stack([logarithm / 2, torch.asinh(values)], -1)


def prepare_view(
    image: np.ndarray, mask: np.ndarray, spacing_mm: float, card: AbsorptionCard
) -> View:
    """Prepare an image whose values within `mask` are finite and not all zero."""
    shape, window = card.view_shape, Window.around(mask, card.view_shape)
    level = float(abs(image[mask]).mean(dtype=float))
    values = window.cut((np.where(mask, image, 0) / level).astype(np.float32))
    inside = window.cut(mask)
    if card.lit_from_top:
        values, trend_channels = remove_trend(values, inside, spacing_mm)
    coverage, small = resize(np.stack([inside, values]), shape)
    features = [
        torch.ones(shape),
        *pixel_features(small / coverage.clamp(min=0.05), card.noise_floor).unbind(-1),
        small.clamp(max=16) / 2,
        *(
            resize(trend_channels, shape)
            if card.lit_from_top
            else _diffusion_channels(small, coverage)
        ),
        torch.full(shape, 3 * np.log(window.columns * spacing_mm / _TYPICAL_WIDTH_MM)),
    ]
    return View(window, level, values, torch.stack(features) * coverage)


def _diffusion_channels(image: Tensor, coverage: Tensor) -> list[Tensor]:
    """Depth, and the image diffused within the sample.

    In the diffusion approximation the latter is, up to the unknown scale, the light that
    absorption has taken away. The grid is given a typical size, so that both keep their range.
    """
    step = _TYPICAL_WIDTH_MM / image.shape[1]
    diffusion = Diffusion(np.zeros(image.shape, np.float32), coverage.numpy(), step, 4 * step)
    depth = torch.from_numpy(diffusion.fluence(coverage.numpy()))
    absorbed = torch.from_numpy(diffusion.fluence(image.numpy()))
    deepest = depth.max()
    return [
        2 * depth / deepest - 1,
        3 * absorbed / deepest - 1,
        2 * absorbed / (depth + 0.02 * deepest) - 1.5,
    ]


def remove_trend(
    values: np.ndarray, inside: np.ndarray, spacing_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Divide out the smooth fall of an ideal image that spans many decades; also return that fall.

    An edge is one steep step among gentle ones, so a running median of the steps leaves the
    fluence's own. The fall is the surface that has those.
    """
    logarithm = np.log(np.maximum(values, 1e-8))
    slopes, divergence = [], 0
    for axis, both in enumerate([inside[1:] & inside[:-1], inside[:, 1:] & inside[:, :-1]]):
        steps = np.diff(logarithm, axis=axis) * both
        for along in (axis, 1 - axis):
            steps = ndimage.median_filter(steps, _MEDIAN_PIXELS, mode="mirror", axes=[along])
        slopes.append(steps)
        divergence += np.diff(steps, axis=axis, prepend=0, append=0)
    # Poisson's equation, solved by the cosine transform, whose eigenvalues these are.
    rows, columns = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in values.shape)
    trend = idctn(dctn(divergence) / np.minimum(rows[:, None] + columns, -1e-9))
    trend += np.median((logarithm - trend)[inside])
    down = np.pad(slopes[0], ((0, 1), (0, 0)), "edge") / spacing_mm
    steps = np.diff(logarithm, axis=0, append=logarithm[-1:]) / spacing_mm
    trend_channels = [trend / 2.5 + 1, 2 * np.arcsinh(down + 0.7), np.tanh(steps / 3) * 2]
    return (values / np.exp(trend)).astype(np.float32), np.stack(trend_channels)


def encode_optics(musp: float | None, beam_width_mm: float | None) -> Tensor:
    """Whether µs′ and the beam's width are known, and their logarithms if so."""
    features: list[float] = []
    for value, typical in ((musp, _TYPICAL_MUSP), (beam_width_mm, _TYPICAL_BEAM_WIDTH_MM)):
        features += [1, 2 * np.log(value / typical)] if value else [0, 0]
    return torch.tensor(features, dtype=torch.float32)


def prepare_overview(image: np.ndarray) -> Tensor:
    """The finder's input: a whole square image, on a logarithmic and a linear scale."""
    small = resize(image[None] / (abs(image).max() or 1), FINDER_SHAPE)[0]
    small = small / small.abs().mean().clamp(min=1e-12)
    return torch.stack([torch.asinh(10 * small) / 2, torch.asinh(small - small.median())])


def apply_symmetry(array: np.ndarray, symmetry: int) -> np.ndarray:
    """One of the eight symmetries of a square. The first two keep row 0 on top."""
    if symmetry & _MIRROR_COLUMNS:
        array = array[..., ::-1]
    if symmetry & _MIRROR_ROWS:
        array = array[..., ::-1, :]
    if symmetry & _TRANSPOSE:
        array = array.swapaxes(-1, -2)
    return np.ascontiguousarray(array)


def symmetric_views(array: np.ndarray, count: int) -> Tensor:
    """A batch of an array under each of the first `count` symmetries."""
    return torch.from_numpy(np.stack([apply_symmetry(array, number) for number in range(count)]))


def undo_symmetries(batch: Tensor) -> list[Tensor]:
    """What a network gives for `symmetric_views`, each put back as the image lies."""
    restored = []
    for symmetry, maps in enumerate(batch):
        if symmetry & _TRANSPOSE:
            maps = maps.mT
        axes = [axis for axis, bit in ((-2, _MIRROR_ROWS), (-1, _MIRROR_COLUMNS)) if symmetry & bit]
        restored.append(maps.flip(axes) if axes else maps)
    return restored
