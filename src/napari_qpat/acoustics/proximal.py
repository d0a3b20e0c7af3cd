"""FISTA for any linear model, on numpy arrays or torch tensors alike.

Beck and Teboulle, SIAM J. Imaging Sci. 2, 183 (2009).

Arrays hold a batch of frames along their first axis. Each frame has its own momentum, runs and
end, so it takes the same steps in any batch. The host looks at the device only between runs.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import numpy as np

from ..runtime.progress import track
from .engines.arrays import Array, beside, is_on_host, on_host, where, zeros_beside
from .penalty import Penalty, ProximalMap

_AVERAGED_ITERATIONS = 10
"""The mean change over so many counts too, since total variation makes a noisy image jitter."""
_BETWEEN_LOOKS = 10
"""So many plain iterations are queued on a device before the host waits to see which have ended."""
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


class LinearModel(Protocol):
    """A linear map from images to data, frame by frame."""

    def forward(self, images: Array) -> Array: ...

    def adjoint(self, signals: Array) -> Array: ...


class QuickNormal(Protocol):
    """A quick likeness of AᵀA, with the step that suits it. It returns a new array."""

    step: Array

    def __call__(self, images: Array) -> Array: ...


@dataclass(frozen=True)
class StoppingRule:
    """A frame ends after `most` iterations, or once one changes it by under `tolerance`."""

    most: int
    tolerance: float = 0.0
    """As a share of the image."""


@dataclass(frozen=True)
class Iterate:
    """The state whenever the host has looked."""

    images: Array
    """Of all frames. Later iterations write to this same array."""
    residual: float
    """As a share of the data: the largest, of the frames that were worked on."""
    iterations: int
    """So far: the most, of the same frames."""


def dots(one: Array, other: Array) -> Array:
    """The inner product of each frame."""
    return (one * other).reshape(len(one), -1).sum(1)


def norms(array: Array) -> Array:
    """The Euclidean norm of each frame."""
    return dots(array, array) ** 0.5


def _ratio(above: Array, below: Array) -> Array:
    """A quotient, in which a blank frame's 0 counts as 1."""
    return above / (below + (below == 0))


def _as_images(per_frame: Array, images: Array) -> Array:
    """One value for each frame, in a shape that broadcasts to these images."""
    return per_frame.reshape(-1, *[1] * (images.ndim - 1))


def largest_eigenvalue(model: LinearModel, scaling: Array, start: Array) -> float:
    """An upper estimate for scaling·AᵀA, by power iteration from the one image `start`."""
    image, turns = start[None], range(_POWER_ITERATIONS)
    for _ in track("Preparing FISTA", turns) if start.ndim == 3 else turns:  # a volume is slow
        image = scaling * model.adjoint(model.forward(_ratio(image, norms(image))))
    dilution = max(math.prod(start.shape) / _MANY_PIXELS, 1) ** 0.5
    return _EIGENVALUE_MARGIN * dilution ** (1 / _POWER_ITERATIONS) * float(norms(image)[0])


def iterate(
    model: LinearModel, data: Array, step: Array, penalty: Penalty, rule: StoppingRule
) -> Iterator[Iterate]:
    """Minimise ‖A p − data‖²/2 + penalty, for each frame of `data`.

    `step` holds each pixel's step size; step·AᵀA must have no eigenvalue above 1.
    """
    proximal, frames = ProximalMap(step, penalty), np.arange(len(data))
    images = zeros_beside(step, len(data), *step.shape)
    allowed = np.full(len(data), rule.most)
    descent = _Descent.from_zero(proximal, frames, data)
    return _descend(model, proximal, descent, allowed, rule, images)


def _descend(
    model: LinearModel,
    proximal: ProximalMap,
    descent: "_Descent",
    allowed: np.ndarray,
    rule: StoppingRule,
    images: Array,
) -> Iterator[Iterate]:
    """Plain iterations, up to the number that each frame is `allowed`, which end up in `images`.

    A frame that ends between two looks is carried along, but its image is kept as it was.
    """
    tolerance = rule.tolerance
    between_looks = 1 if is_on_host(images) else _BETWEEN_LOOKS
    limits, kept, earlier = beside(images, allowed), descent.image, 0 * descent.image
    is_going = limits > 0
    for done in count(1):
        misfit = model.forward(descent.extrapolated) - descent.data
        descent.step_down(proximal, model.adjoint(misfit))
        descent.restart_if_overshot(descent.change)
        descent.extrapolate()
        kept = where(_as_images(is_going, kept), descent.image, kept)
        is_going &= done < limits
        if tolerance:
            has_converged = _ratio(norms(descent.change), size := norms(descent.image)) < tolerance
            if done % _AVERAGED_ITERATIONS == 0:
                mean_move = norms(descent.image - earlier) / _AVERAGED_ITERATIONS
                has_converged |= _ratio(mean_move, size) < tolerance
                earlier = descent.image
            is_going &= ~has_converged
        if done % between_looks and done < allowed.max():
            continue
        goes_on, residual = on_host(is_going, _ratio(norms(misfit), descent.data_norm))
        images[beside(images, descent.frames)] = kept
        yield Iterate(
            images, float(residual.max()), min(rule.most - int(allowed.min()) + done, rule.most)
        )
        if not goes_on.any():
            return
        descent, allowed = descent.chosen(goes_on > 0), allowed[goes_on > 0]
        limits, kept, earlier, is_going = _chosen(goes_on > 0, limits, kept, earlier, is_going)


def iterate_in_runs(
    model: LinearModel,
    normal: QuickNormal,
    data: Array,
    exact_step: Callable[[], Array],
    penalty: Penalty,
    rule: StoppingRule,
    backprojected: Array | None = None,
) -> Iterator[Iterate]:
    """The same, with the model used only once in each run of iterations.

    Within a run, `normal` foresees how the gradient changes. Where the image no longer moves the
    gradient is exact, so the minimum is the model's own. If too little is foreseen, plain
    iterations take over, and only then is their `exact_step` asked for. `backprojected` is
    ``model.adjoint(data)``, if that is at hand.
    """
    proximal = ProximalMap(normal.step, penalty)
    images = zeros_beside(normal.step, len(data), *normal.step.shape)
    descent = _Descent.from_zero(proximal, np.arange(len(data)), data, _FIRST_MOMENTUM)
    # These are of all frames, by their number.
    lengths, pace = np.full(len(data), _LONGEST_RUN), np.ones(len(data))
    allowed = np.full(len(data), rule.most)
    left_to_plain: list[_Descent] = []
    misfit = -data
    exact = model.adjoint(misfit) if backprojected is None else -backprojected
    while True:
        frames, before, anchor = descent.frames, descent.image, descent.extrapolated
        has_restarted = _run(descent, proximal, normal, exact, lengths[frames])
        moved, restarted, residual = on_host(
            _ratio(norms(descent.image - before), norms(descent.image)),
            has_restarted,
            _ratio(norms(misfit), descent.data_norm),
        )
        images[beside(images, frames)] = descent.image
        allowed[frames] -= lengths[frames]
        yield Iterate(images, float(residual.max()), rule.most - max(int(allowed[frames].min()), 0))
        # After a restart an image moves slowly, however far it has yet to go.
        has_converged = (moved < rule.tolerance * lengths[frames] * pace[frames]) & (restarted == 0)
        goes_on = ~has_converged & (allowed[frames] > 0)
        if not goes_on.any():
            break
        descent, (anchor, earlier) = descent.chosen(goes_on), _chosen(goes_on, anchor, misfit)

        frames, last_move = descent.frames, descent.extrapolated - anchor
        misfit = model.forward(descent.extrapolated) - descent.data
        foreseen = dots(last_move, normal(last_move))
        (curvature,) = on_host(_ratio(norms(misfit - earlier) ** 2, foreseen))
        is_stable = curvature <= _UNSTABLE
        curvature = np.where(is_stable, curvature, np.inf)
        pace[frames] = np.minimum(curvature / _WELL_FORESEEN, 1)  # a stiff likeness holds it back
        lengths[frames] = np.rint(_LONGEST_RUN * pace[frames] / np.maximum(curvature, 1) ** 3)
        stays = lengths[frames] > 1
        if not is_stable.all():
            unstable = descent.chosen(~is_stable)
            left_to_plain.append(_Descent.from_zero(proximal, unstable.frames, unstable.data))
            allowed[unstable.frames] = rule.most
        if (is_stable & ~stays).any():
            left_to_plain.append(descent.chosen(is_stable & ~stays))
        if not stays.any():
            break
        descent, (misfit,) = descent.chosen(stays), _chosen(stays, misfit)
        exact = model.adjoint(misfit)

    for descent in left_to_plain:
        descent.duals[...] = 0  # they belong to the other step
        plain = ProximalMap(exact_step(), penalty)
        yield from _descend(model, plain, descent, allowed[descent.frames], rule, images)


def _run(
    descent: "_Descent",
    proximal: ProximalMap,
    normal: QuickNormal,
    exact: Array,
    lengths: np.ndarray,
) -> Array:
    """One step with the `exact` gradient, and the rest of each frame's run with a foreseen one.

    Returns whether each frame's momentum was restarted.
    """
    anchor, drift = descent.extrapolated, descent.change
    descent.step_down(proximal, exact)
    has_restarted = descent.restart_if_overshot(drift)
    descent.extrapolate()
    done = 1
    for length in np.unique(lengths):
        is_in = lengths >= length
        part, (part_anchor, part_exact) = descent.chosen(is_in), _chosen(is_in, anchor, exact)
        for _ in range(length - done):
            gradient = normal(part.extrapolated - part_anchor)
            gradient += part_exact
            part.step_down(proximal, gradient)
            part.extrapolate()
        descent.update(is_in, part)
        done = length
    return has_restarted


def _chosen(is_chosen: np.ndarray, *arrays: Array) -> tuple[Array, ...]:
    """Some frames of each array."""
    if is_chosen.all():
        return arrays
    places = beside(arrays[0], np.flatnonzero(is_chosen))
    return tuple(array[places] for array in arrays)


@dataclass
class _Descent:
    """Images on their way down, and those ahead of them at which the next gradient is wanted."""

    frames: np.ndarray
    """Their numbers in the batch."""
    data: Array
    data_norm: Array
    image: Array
    extrapolated: Array
    change: Array
    duals: Array
    momentum: Array

    _MOVING = ("image", "extrapolated", "change", "duals", "momentum")

    @classmethod
    def from_zero(
        cls, proximal: ProximalMap, frames: np.ndarray, data: Array, momentum: float = 1.0
    ) -> "_Descent":
        blank = zeros_beside(proximal.step, len(frames), *proximal.step.shape)
        momenta = zeros_beside(blank, len(frames)) + momentum
        duals = proximal.new_duals(len(frames))
        return cls(frames, data, norms(data), blank, blank, blank, duals, momenta)

    def chosen(self, is_chosen: np.ndarray) -> "_Descent":
        """A copy of some frames, or this very descent if all are chosen."""
        if is_chosen.all():
            return self
        moving = (getattr(self, name) for name in self._MOVING)
        arrays = _chosen(is_chosen, self.data, self.data_norm, *moving)
        return _Descent(self.frames[is_chosen], *arrays)

    def update(self, is_chosen: np.ndarray, part: "_Descent") -> None:
        """Take back the frames that were `chosen`."""
        if part is not self:
            places = beside(self.image, np.flatnonzero(is_chosen))
            for name in self._MOVING:
                getattr(self, name)[places] = getattr(part, name)

    def step_down(self, proximal: ProximalMap, gradient: Array) -> None:
        downhill = self.extrapolated - proximal.step * gradient
        previous, self.image = self.image, proximal(downhill, self.duals)
        self.change = self.image - previous

    def restart_if_overshot(self, move: Array) -> Array:
        """Drop the momentum of each frame whose last step down went against this move."""
        has_overshot = dots(self.extrapolated - self.image, move) > 0
        self.momentum = where(~has_overshot, self.momentum, 1.0)
        return has_overshot

    def extrapolate(self) -> None:
        earlier, self.momentum = self.momentum, 0.5 + (0.25 + self.momentum**2) ** 0.5
        self.extrapolated = _as_images((earlier - 1) / self.momentum, self.change) * self.change
        self.extrapolated += self.image
