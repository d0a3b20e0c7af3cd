"""FISTA for any linear model, on numpy arrays or torch tensors alike.

Beck and Teboulle, SIAM J. Imaging Sci. 2, 183 (2009).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add, iadd
from typing import Protocol

from ..runtime.progress import track
from .engines.choice import Array

_DUAL_STEPS = 2
"""Per iteration. Each starts from the last, so few are enough."""
_POWER_ITERATIONS, _EIGENVALUE_MARGIN = 8, 1.15
"""Power iteration comes from below, so its result is raised. Both values are empirical."""
_MANY_PIXELS = 2**20
"""Beyond so many, the margin grows, since a random start holds ever less of the strongest mode."""
_GRADIENT_NORM_SQUARED = 4
"""The bound on ‖∇‖² of forward differences, for each dimension, which sets the dual step."""


class LinearModel(Protocol):
    """A linear map from images to data."""

    def forward(self, image: Array) -> Array: ...

    def adjoint(self, signals: Array) -> Array: ...


@dataclass(frozen=True)
class Penalty:
    """l1·‖p‖₁ + l2·‖p‖²/2 + tv·‖∇p‖₁, and whether p must be non-negative."""

    l1: float
    l2: float
    tv: float
    non_negative: bool


@dataclass(frozen=True)
class Iterate:
    """The state after one iteration."""

    image: Array
    residual: float
    """As a share of the data."""
    change: float
    """As a share of the image."""


def norm(array: Array) -> float:
    """The Euclidean norm."""
    return float((array * array).sum()) ** 0.5


def largest_eigenvalue(model: LinearModel, scaling: Array, start: Array) -> float:
    """An upper estimate for scaling·AᵀA, by power iteration from `start`."""
    value, turns = 0.0, range(_POWER_ITERATIONS)
    for _ in track("Preparing FISTA", turns) if start.ndim == 3 else turns:  # a volume is slow
        image = start / (norm(start) or 1)
        start = scaling * model.adjoint(model.forward(image))
        value = norm(start)
    dilution = max(math.prod(start.shape) / _MANY_PIXELS, 1) ** 0.5
    return _EIGENVALUE_MARGIN * dilution ** (1 / _POWER_ITERATIONS) * value


def iterate(model: LinearModel, data: Array, step: Array, penalty: Penalty) -> Iterator[Iterate]:
    """Minimise ‖A p − data‖²/2 + penalty, for as long as the caller asks.

    `step` holds each pixel's step size; step·AᵀA must have no eigenvalue above 1.
    """
    image = extrapolated = 0 * step  # zeros of the engine's own kind
    proximal = _Proximal(step, penalty)
    data_norm = norm(data) or 1
    momentum = 1.0
    while True:
        misfit = model.forward(extrapolated) - data
        previous, image = image, proximal(extrapolated - step * model.adjoint(misfit))
        change = image - previous
        if float(((extrapolated - image) * change).sum()) > 0:
            momentum = 1.0  # it has overshot, so restart
        next_momentum = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        extrapolated = image + (momentum - 1) / next_momentum * change
        momentum = next_momentum
        yield Iterate(image, norm(misfit) / data_norm, norm(change) / (norm(image) or 1))


class _Proximal:
    """The proximal map of a penalty; total variation by projected ascent on its dual."""

    def __init__(self, step: Array, penalty: Penalty) -> None:
        self._step, self._penalty = step, penalty
        self._threshold, self._l2_factor = step * penalty.l1, 1 / (1 + step * penalty.l2)
        self._dual_step = 1 / (_GRADIENT_NORM_SQUARED * step.ndim * step)
        self._duals, self._divergence = [0 * step for _ in step.shape], 0 * step
        self._neighbours = [
            ((*before, slice(None, -1)), (*before, slice(1, None)))
            for before in ((slice(None),) * axis for axis in range(step.ndim))
        ]
        """For each axis, the pixels that have a next one, and those next ones."""

    def _shrink(self, image: Array) -> Array:
        shrunk = (image - self._threshold).clip(min=0)
        if not self._penalty.non_negative:
            shrunk += (image + self._threshold).clip(max=0)
        return shrunk * self._l2_factor if self._penalty.l2 else shrunk

    def __call__(self, image: Array) -> Array:
        if not self._penalty.tv:
            return self._shrink(image)
        duals = self._duals
        for _ in range(_DUAL_STEPS):
            guess = self._shrink(image + self._step * self._divergence)
            for dual, (this, following) in zip(duals, self._neighbours, strict=True):
                dual[this] += self._dual_step[this] * (guess[following] - guess[this])
            squared = reduce(iadd, (dual * dual for dual in duals))
            excess = (squared**0.5 / self._penalty.tv).clip(min=1)
            for dual in duals:
                dual /= excess
            self._divergence = reduce(add, duals)
            for dual, (this, following) in zip(duals, self._neighbours, strict=True):
                self._divergence[following] -= dual[this]
        return self._shrink(image + self._step * self._divergence)
