"""What the network is shown of an image, the same in training and in use."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..optics.diffusion import Diffusion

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


def view_of(
    image: np.ndarray,
    mask: np.ndarray,
    spacing_mm: float,
    shape: tuple[int, int],
    noise_floor: float,
) -> View:
    """Prepare an image whose values within `mask` are finite and not all zero.

    Beside the image, the network gets its diffusion within the medium. In the diffusion
    approximation that is, up to the unknown scale, the light that absorption has taken away.
    """
    window = Window.around(mask, shape)
    level = float(abs(image[mask]).mean(dtype=float))
    values = window.cut((np.where(mask, image, 0) / level).astype(np.float32))
    medium, small = resized(np.stack([window.cut(mask), values]), shape)
    width_mm = window.columns * spacing_mm
    # The grid is given a typical size, so that the channels keep their range.
    step, turbid = _TYPICAL_WIDTH_MM / shape[1], medium.numpy()
    diffusion = Diffusion(np.zeros(shape, np.float32), turbid, step, 4 * step)
    depth, taken = (torch.from_numpy(diffusion.fluence(v.numpy())) for v in (medium, small))
    deepest = depth.max()
    features = [
        torch.ones(shape),
        *pixel_features(small / medium.clamp(min=0.05), noise_floor).unbind(-1),
        small / 2,
        2 * depth / deepest - 1,
        3 * taken / deepest - 1,
        2 * taken / (depth + 0.02 * deepest) - 1.5,
        torch.full(shape, 3 * np.log(width_mm / _TYPICAL_WIDTH_MM)),
    ]
    return View(window, level, values, torch.stack(features) * medium)


def overview_of(image: np.ndarray) -> Tensor:
    """The finder's input: a whole square image, on a logarithmic and a linear scale."""
    small = resized(image[None] / (abs(image).max() or 1), FINDER_SHAPE)[0]
    small = small / small.abs().mean().clamp(min=1e-12)
    return torch.stack([torch.asinh(10 * small) / 2, torch.asinh(small - small.median())])


def turned(array: np.ndarray, turn: int) -> np.ndarray:
    """One of the eight symmetries of a square. The first two keep row 0 on top."""
    array = array[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
    return np.ascontiguousarray(array.swapaxes(-1, -2) if turn & 4 else array)


def turned_back(array: np.ndarray, turn: int) -> np.ndarray:
    """The inverse of `turned`."""
    return turned(turned(array, turn & 4), turn & 3)
