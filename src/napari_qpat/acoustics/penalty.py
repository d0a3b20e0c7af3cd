"""FISTA's penalty, and its proximal map. Total variation goes by projected ascent on its dual.

Chambolle, J. Math. Imaging Vis. 20, 89 (2004). An image is taken as one long row of pixels, in
which the neighbour along each axis lies a `stride` further on.
"""

import math
from dataclasses import dataclass

import numpy as np

from .engines.arrays import Array, ahead, at_least, each, pixelwise, root, zeros_beside

_DUAL_STEPS = 2
"""Per iteration. Each starts from the last, so few are enough."""
_GRADIENT_NORM_SQUARED = 4
"""The bound on ‖∇‖² of forward differences, for each dimension, which sets the dual step."""
_ONE = np.float32(1)
"""A plain 1, like a plain 0, would have numba work in double precision."""


@dataclass(frozen=True)
class Penalty:
    """l1·‖p‖₁ + l2·‖p‖²/2 + tv·‖∇p‖₁, and whether p must be non-negative."""

    l1: float
    l2: float
    tv: float
    non_negative: bool


class ProximalMap:
    """The proximal map of a penalty, where `step` holds each pixel's step size."""

    def __init__(self, step: Array, penalty: Penalty) -> None:
        self.step, self._penalty = step, penalty
        self._pixels = math.prod(step.shape)
        self._strides = tuple(math.prod(step.shape[axis + 1 :]) for axis in range(step.ndim))
        dual_steps = zeros_beside(step, step.ndim, *step.shape)
        for axis in range(step.ndim):
            has_next = (*[slice(None)] * axis, slice(None, -1))
            dual_steps[axis][has_next] = 1 / (_GRADIENT_NORM_SQUARED * step.ndim * step[has_next])
        self._dual_steps = dual_steps.reshape(step.ndim, -1)

    def new_duals(self, frames: int) -> Array:
        """``(frame, axis, pixel)``, with a margin of zeros before the first pixel."""
        return zeros_beside(self.step, frames, self.step.ndim, self._strides[0] + self._pixels)

    def __call__(self, images: Array, duals: Array) -> Array:
        """Map ``(frame, [z,] y, x)`` images. Their `duals` are brought up to date."""
        penalty, frames = self._penalty, len(images)
        weights = float(penalty.l1), float(penalty.l2), bool(penalty.tv), penalty.non_negative
        given = images.reshape(frames, -1), duals, self.step.reshape(-1), self._strides, *weights
        if penalty.tv:
            guess = zeros_beside(images, frames, self._pixels + self._strides[0])
            for _ in range(_DUAL_STEPS):
                _shrink(guess, *given)
                _ascend(duals, guess, self._dual_steps, self._strides, float(penalty.tv))
        mapped = zeros_beside(images, frames, self._pixels)
        _shrink(mapped, *given)
        return mapped.reshape(images.shape)


@pixelwise
def _shrink(
    shrunk: Array,
    images: Array,
    duals: Array,
    step: Array,
    strides: tuple[int, ...],
    l1: float,
    l2: float,
    has_tv: bool,
    non_negative: bool,
) -> None:
    """Move the images by the divergence of their duals, and then toward zero."""
    margin, zero = strides[0], l1 - l1
    for frame in each(len(images)):
        for pixel in each(len(step)):
            value = images[frame, pixel]
            if has_tv:
                divergence = zero
                for axis in range(len(strides)):
                    divergence += duals[frame, axis, ahead(pixel, margin)]
                    divergence -= duals[frame, axis, ahead(pixel, margin - strides[axis])]
                value = value + step[pixel] * divergence
            threshold = step[pixel] * l1
            kept = at_least(value - threshold, zero)
            if not non_negative:
                kept -= at_least(-threshold - value, zero)
            if l2:
                kept /= step[pixel] * l2 + _ONE
            shrunk[frame, pixel] = kept


@pixelwise
def _ascend(
    duals: Array, guess: Array, dual_steps: Array, strides: tuple[int, ...], tv: float
) -> None:
    """Move the duals along the gradient of `guess`, and cut their length back to `tv`."""
    for frame in each(len(guess)):
        for pixel in each(dual_steps.shape[1]):
            here, squared = ahead(pixel, strides[0]), tv - tv
            for axis in range(len(strides)):
                rise = guess[frame, ahead(pixel, strides[axis])] - guess[frame, pixel]
                dual = duals[frame, axis, here] + dual_steps[axis, pixel] * rise
                duals[frame, axis, here] = dual
                squared += dual * dual
            share = tv / at_least(root(squared), tv)
            for axis in range(len(strides)):
                duals[frame, axis, here] *= share
