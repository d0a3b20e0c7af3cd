"""What the network is shown of an image, the same in training and in use."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.fft import dctn, idctn
from torch import Tensor

from ..optics.diffusion import Diffusion
from .card import Card

CHANNELS = 8
FINDER_CHANNELS = 2
FINDER_SHAPE = (96, 96)
_TYPICAL_WIDTH_MM = 20.0


def resized(planes: np.ndarray | Tensor, shape: tuple[int, int]) -> Tensor:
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
        rows, columns = (np.flatnonzero(mask.any(axis))[[0, -1]] for axis in (1, 0))
        zoom = (1 + margin) * max((np.ptp(rows) + 1) / shape[0], (np.ptp(columns) + 1) / shape[1])
        height, width = round(zoom * shape[0]), round(zoom * shape[1])
        return cls((rows.sum() + 1 - height) // 2, (columns.sum() + 1 - width) // 2, height, width)

    def overlap(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The part that lies in an image: as the image's slices, and as the window's."""
        top, bottom = max(self.top, 0), min(self.top + self.rows, shape[0])
        left, right = max(self.left, 0), min(self.left + self.columns, shape[1])
        own = np.s_[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return np.s_[top:bottom, left:right], own

    def cut(self, image: np.ndarray) -> np.ndarray:
        """The window's pixels, with zeros where it overhangs."""
        result = np.zeros((self.rows, self.columns), image.dtype)
        theirs, own = self.overlap(image.shape)
        result[own] = image[theirs]
        return result


@dataclass(frozen=True)
class View:
    """The medium of one image, cut out and freed of the image's scale."""

    window: Window
    level: float
    """The mean size of the image's values in the medium, which they were divided by."""
    values: np.ndarray
    """The window at the image's own pixels."""
    channels: Tensor
    """The extractor's input."""


def pixel_features(values: Tensor, noise_floor: float) -> Tensor:
    """Half a logarithm that turns linear in the noise, and a nearly linear value."""
    logarithm = torch.asinh(values / noise_floor) + np.log(noise_floor / 2)
    return torch.stack([logarithm / 2, torch.asinh(values)], -1)


def prepare_view(image: np.ndarray, mask: np.ndarray, spacing_mm: float, card: Card) -> View:
    """Prepare an image whose values within `mask` are finite and not all zero."""
    shape, window = card.view_shape, Window.around(mask, card.view_shape)
    level = float(abs(image[mask]).mean(dtype=float))
    values, inside = (
        window.cut((np.where(mask, image, 0) / level).astype(np.float32)),
        window.cut(mask),
    )
    if card.lit_from_top:
        values, clues = _detrended(values, inside, spacing_mm)
    medium, small = resized(np.stack([inside, values]), shape)
    features = [
        torch.ones(shape),
        *pixel_features(small / medium.clamp(min=0.05), card.noise_floor).unbind(-1),
        small.clamp(max=16) / 2,
        *(resized(clues, shape) if card.lit_from_top else _diffused(small, medium)),
        torch.full(shape, 3 * np.log(window.columns * spacing_mm / _TYPICAL_WIDTH_MM)),
    ]
    return View(window, level, values, torch.stack(features) * medium)


def _diffused(image: Tensor, medium: Tensor) -> list[Tensor]:
    """Depth, and the image diffused within the medium.

    In the diffusion approximation the latter is, up to the unknown scale, the light that
    absorption has taken away. The grid is given a typical size, so that both keep their range.
    """
    step = _TYPICAL_WIDTH_MM / image.shape[1]
    diffusion = Diffusion(np.zeros(image.shape, np.float32), medium.numpy(), step, 4 * step)
    depth, taken = (torch.from_numpy(diffusion.fluence(v.numpy())) for v in (medium, image))
    deepest = depth.max()
    return [
        2 * depth / deepest - 1,
        3 * taken / deepest - 1,
        2 * taken / (depth + 0.02 * deepest) - 1.5,
    ]


def _detrended(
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
            steps = ndimage.median_filter(steps, 5, mode="mirror", axes=[along])
        slopes.append(steps)
        divergence += np.diff(steps, axis=axis, prepend=0, append=0)
    rows, columns = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in values.shape)
    trend = idctn(dctn(divergence) / np.minimum(rows[:, None] + columns, -1e-9))
    trend += np.median((logarithm - trend)[inside])
    down = np.pad(slopes[0], ((0, 1), (0, 0)), "edge") / spacing_mm
    steps = np.diff(logarithm, axis=0, append=logarithm[-1:]) / spacing_mm
    clues = [trend / 2.5 + 1, 2 * np.arcsinh(down + 0.7), np.tanh(steps / 3) * 2]
    return (values / np.exp(trend)).astype(np.float32), np.stack(clues)


def encode_optics(musp: float | None, beam_width_mm: float | None) -> Tensor:
    """Whether µs′ and the beam's width are known, and their logarithms if so."""
    known = ((musp, 1.0), (beam_width_mm, 12.0))
    return torch.tensor(
        [v for one, usual in known for v in ((1, 2 * np.log(one / usual)) if one else (0, 0))],
        dtype=torch.float32,
    )


def prepare_overview(image: np.ndarray) -> Tensor:
    """The finder's input: a whole square image, on a logarithmic and a linear scale."""
    small = resized(image[None] / (abs(image).max() or 1), FINDER_SHAPE)[0]
    small = small / small.abs().mean().clamp(min=1e-12)
    return torch.stack([torch.asinh(10 * small) / 2, torch.asinh(small - small.median())])


def turned(array: np.ndarray, turn: int) -> np.ndarray:
    """One of the eight symmetries of a square. The first two keep row 0 on top."""
    array = array[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
    return np.ascontiguousarray(array.swapaxes(-1, -2) if turn & 4 else array)


def turned_back(maps: Tensor, turn: int) -> Tensor:
    """The inverse of `turned`, for what a network gives."""
    maps = maps.mT if turn & 4 else maps
    return maps.flip([axis for axis, bit in ((-2, 2), (-1, 1)) if turn & bit]) if turn & 3 else maps
