"""FISTA for any linear model, on numpy arrays or torch tensors alike.

Beck and Teboulle, SIAM J. Imaging Sci. 2, 183 (2009).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add, iadd
from typing import Protocol

from ..runtime.progress import track
from .engines.choice import Array

_DUAL_STEPS = 2
"""Per iteration. Each starts from the last, so few are enough."""
_AVERAGED_ITERATIONS = 10
"""The mean change over so many counts too, since total variation makes a noisy image jitter."""
_LONGEST_RUN = 10
"""Iterations from one exact gradient to the next; empirical, as are the next three."""
_WELL_FORESEEN = 0.8
"""The true curvature along a run, as a share of the foreseen one. Below this, runs get shorter, as
they do above 1."""
_UNSTABLE = 2
"""Above this share, a run has done more harm than good, and the image is begun anew."""
_FIRST_MOMENTUM = 4.0
"""Of runs, which are there for the slow parts of an image."""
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


class QuickNormal(Protocol):
    """A quick likeness of AᵀA, with the step that suits it."""

    step: Array

    def __call__(self, image: Array) -> Array: ...


@dataclass(frozen=True)
class Penalty:
    """l1·‖p‖₁ + l2·‖p‖²/2 + tv·‖∇p‖₁, and whether p must be non-negative."""

    l1: float
    l2: float
    tv: float
    non_negative: bool


@dataclass(frozen=True)
class Iterate:
    """The state after one iteration, or after a run of them."""

    image: Array
    residual: float
    """As a share of the data."""
    change: float
    """In one iteration, as a share of the image."""
    iterations: int
    """So far."""


def dot(one: Array, other: Array) -> float:
    """The inner product."""
    return float((one * other).sum())


def norm(array: Array) -> float:
    """The Euclidean norm."""
    return dot(array, array) ** 0.5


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
    return _descend(model, data, step, _Descent(_Proximal(step, penalty), 0 * step))


def _descend(
    model: LinearModel, data: Array, step: Array, descent: "_Descent"
) -> Iterator[Iterate]:
    data_norm = norm(data) or 1
    earlier: Array = 0
    while True:
        misfit = model.forward(descent.extrapolated) - data
        descent.step_down(step * model.adjoint(misfit))
        if descent.has_overshot(descent.change):
            descent.momentum = 1.0
        descent.extrapolate()
        moved = norm(descent.change)
        if descent.steps % _AVERAGED_ITERATIONS == 0:
            moved = min(moved, norm(descent.image - earlier) / _AVERAGED_ITERATIONS)
            earlier = descent.image
        change = moved / (norm(descent.image) or 1)
        yield Iterate(descent.image, norm(misfit) / data_norm, change, descent.steps)


def iterate_in_runs(
    model: LinearModel,
    normal: QuickNormal,
    data: Array,
    exact_step: Callable[[], Array],
    penalty: Penalty,
) -> Iterator[Iterate]:
    """The same, with the model used only once in each run of iterations.

    Within a run, `normal` foresees how the gradient changes. Where the image no longer moves the
    gradient is exact, so the minimum is the model's own. If too little is foreseen, plain
    iterations take over, and only then is their `exact_step` asked for.
    """
    descent = _Descent(_Proximal(normal.step, penalty), 0 * normal.step, _FIRST_MOMENTUM)
    misfit, data_norm = -data, norm(data) or 1
    length, pace = _LONGEST_RUN, 1.0
    while length > 1:
        before, anchor, exact = descent.image, descent.extrapolated, model.adjoint(misfit)
        drift = descent.change
        descent.step_down(normal.step * exact)
        if restarted := descent.has_overshot(drift):
            descent.momentum = 1.0
        descent.extrapolate()
        for _ in range(length - 1):
            descent.step_down(normal.step * (exact + normal(descent.extrapolated - anchor)))
            descent.extrapolate()
        change = norm(descent.image - before) / (length * pace) / (norm(descent.image) or 1)
        if restarted:  # then the image moves slowly, however far it has yet to go
            change = math.inf
        yield Iterate(descent.image, norm(misfit) / data_norm, change, descent.steps)
        last_move = descent.extrapolated - anchor
        earlier, misfit = misfit, model.forward(descent.extrapolated) - data
        curvature = norm(misfit - earlier) ** 2 / (dot(last_move, normal(last_move)) or 1)
        if curvature > _UNSTABLE:
            yield from iterate(model, data, exact_step(), penalty)
        pace = min(curvature / _WELL_FORESEEN, 1)  # too stiff a likeness holds the image back
        length = round(_LONGEST_RUN * pace / max(curvature, 1) ** 3)
    descent.proximal = _Proximal(exact_step(), penalty)
    yield from _descend(model, data, exact_step(), descent)


class _Descent:
    """An image on its way down, and the one ahead of it at which the next gradient is wanted."""

    def __init__(self, proximal: "_Proximal", start: Array, momentum: float = 1.0) -> None:
        self.proximal, self.momentum, self.steps = proximal, momentum, 0
        self.image = self.extrapolated = self.change = start

    def step_down(self, scaled_gradient: Array) -> None:
        previous, self.image = self.image, self.proximal(self.extrapolated - scaled_gradient)
        self.steps += 1
        self.change = self.image - previous

    def has_overshot(self, move: Array) -> bool:
        """Whether the last step down went against this move."""
        return dot(self.extrapolated - self.image, move) > 0

    def extrapolate(self) -> None:
        earlier, self.momentum = self.momentum, (1 + (1 + 4 * self.momentum**2) ** 0.5) / 2
        self.extrapolated = (earlier - 1) / self.momentum * self.change
        self.extrapolated += self.image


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
