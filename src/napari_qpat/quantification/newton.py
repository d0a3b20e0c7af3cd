"""Solving µa·Φ(µa) = scale·pressure for one plane.

Each round solves the transport equation once. What it then lacks or has too much of in absorbed
light is spread by diffusion, which makes the next fluence linear in the scale and in the light.
Those are chosen so that µa is as flat as it can be between neighbouring pixels, edges aside.
This is the two-step iteration of the literature, in a few rounds instead of hundreds.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from ..errors import InputError
from ..optics.diffusion import Diffusion
from ..optics.transport import FINE, ROUGH, Accuracy, Light, transport
from ..runtime.progress import track, watch
from .light_calibration import as_light, single_sources
from .priors import shortfall

_MOST_ROUNDS, _CONVERGED = 14, 7e-4
_USUAL_MUA, _MOST_MUA = 0.3, 10.0
_PAIRS, _REACH_MM = 8000, 3.0
_FLAT = 0.01
"""Pairs whose log µa differs by much more than this lie across an edge."""
_LIGHT_SPREAD = 0.3
"""How far a fitted source is expected to be from uniform."""
_OWN_SHARE = 0.7
"""Of the roughness, what is a pixel's own noise. Edges and the light's error make up the rest."""
_MODEL_ERROR = 0.003
"""Of the fluence, as measured against Monte Carlo; ten times that out of the plane."""


@dataclass(frozen=True)
class PlaneOptics:
    """One plane's optics. Without `light`, that of four nearly uniform edges is fitted."""

    musp: np.ndarray
    spacing: float
    light: Light | None
    g: float = 0.9
    beam_width: float | None = None


@dataclass(frozen=True)
class Solution:
    """The standard deviations are shares of µa."""

    mua: np.ndarray
    fluence: np.ndarray
    scale: float
    spread: np.ndarray
    shared_spread: np.ndarray
    roughness: float
    """The typical difference of log µa between nearby pixels, which flat tissues keep small."""


def solve_plane(
    pressure: np.ndarray,
    sample: PlaneOptics,
    scale: float | None = None,
    known: np.ndarray | None = None,
) -> Solution:
    """Invert a finite plane. Its `scale` is given, pinned by `known` µa, or else inferred."""
    level = float(np.maximum(pressure, 0).mean())
    if not level:
        raise InputError("The image has no positive values; give an image of initial pressure.")
    pressure = (np.maximum(pressure, 0) / level).astype(np.float32)
    musp, spacing, width = sample.musp.astype(np.float32), sample.spacing, sample.beam_width
    accuracy = _accuracy(musp, spacing, width)
    mua, light, sources = np.zeros_like(musp), sample.light, np.zeros((0, *musp.shape), np.float32)
    shares = np.zeros(0)
    if light is None:
        sources = single_sources(mua, musp, spacing, sample.g, width, ROUGH)
        # Only the light's shape can be fitted. What reaches the medium stays as much as from
        # uniform edges, which gives the scale a meaning.
        shares = sources[:, pressure > 0].sum(1)
        shares /= shares.sum()
        sources -= shares[:, None, None] * sources.sum(0)
    strengths = np.ones(len(sources))
    flatness = _Flatness(pressure, spacing)
    clear = None
    for _ in track("Inverting", range(_MOST_ROUNDS)):
        with watch(None):
            fluence = transport(
                mua, musp, spacing, light or as_light(strengths), sample.g, width, accuracy
            )
        clear = fluence if clear is None else clear
        diffusion = _diffusion(mua, musp, spacing, width)
        base, taken = fluence + diffusion.fluence(mua * fluence), diffusion.fluence(pressure)
        found = 0.0
        if len(sources) or (scale is None and known is None):
            found, change = flatness.best(base, taken, sources, strengths - 1)
            before, strengths = strengths, np.maximum(strengths + change - shares @ change, 0)
            base = base + np.tensordot(strengths - before, sources, 1)
        if scale is not None:
            found = scale * level
        elif known is not None:
            found = _pinned(pressure, base, taken, known)
        expected = np.maximum(base - found * taken, np.maximum(fluence / 4, 1e-12))
        mua = np.minimum(found * pressure / expected, _MOST_MUA).astype(np.float32)
        unsettled = abs(fluence / expected - 1)
        if unsettled[pressure > 0].mean() < _CONVERGED:
            break
    roughness = flatness.roughness(expected)
    # An error of the light grows with the share that absorption has taken. An inferred scale
    # takes up much of that, since it is fitted to the same error.
    growth = np.maximum(clear / expected, 1) ** (0.15 if scale is None and known is None else 1)
    shared = np.hypot(
        np.hypot(_MODEL_ERROR * (10 if width else 1), roughness / 3) * growth, unsettled
    )
    spread = np.hypot(shared, _OWN_SHARE * roughness)
    return Solution(mua, expected, found / level, spread, shared, roughness)


def _accuracy(musp: np.ndarray, spacing: float, width: float | None) -> Accuracy:
    """As fine as a few seconds allow. The pixels are divided alike in every round."""
    if width:
        return replace(FINE, side=64, tolerance=1e-3, thickest=np.inf)
    parts = math.ceil(spacing * (float(musp.max()) + _USUAL_MUA) / FINE.thickest)
    return replace(
        FINE, side=256, thickest=np.inf, parts=max(min(parts, 384 // max(musp.shape)), 1)
    )


def _diffusion(mua: np.ndarray, musp: np.ndarray, spacing: float, width: float | None) -> Diffusion:
    """Without absorption, since the absorbed light is the source; light may leave the plane."""
    extinction, cell = mua + musp, max(2 * spacing, spacing * max(musp.shape) / 96)
    if width is None:
        return Diffusion(0 * mua, extinction, spacing, cell)
    sideways = (np.pi / (width + spacing * max(musp.shape) / 2)) ** 2 / 3
    return Diffusion(
        sideways / np.maximum(extinction, 0.1) * (musp > 0), extinction, spacing, cell, 3
    )


def _pinned(pressure: np.ndarray, base: np.ndarray, taken: np.ndarray, known: np.ndarray) -> float:
    """The scale s at which s·p / (base − s·taken) is the known µa, on average."""
    return float(np.exp(shortfall((pressure + known * taken) / np.maximum(base, 1e-12), known)))


class _Flatness:
    """Random pairs of nearby pixels. Most lie in one tissue, and so have the same µa."""

    def __init__(self, pressure: np.ndarray, spacing: float) -> None:
        rng, reach = np.random.default_rng(0), max(round(_REACH_MM / spacing), 2)
        first = rng.choice(np.flatnonzero(pressure), _PAIRS)
        moved = np.unravel_index(first, pressure.shape) + rng.integers(
            -reach, reach + 1, (2, _PAIRS)
        )
        pairs = np.stack([first, np.ravel_multi_index(tuple(moved), pressure.shape, "clip")])
        self._pairs = pairs[:, (pressure.ravel()[pairs[1]] > 0) & (pairs[0] != pairs[1])]
        if self._pairs.shape[1] < 100:
            raise InputError(
                "Too few pixels have signal to invert; give an image of the whole sample."
            )
        self._steps = np.subtract(*np.log(pressure.ravel()[self._pairs], dtype=float))

    def _differences(self, fluence: np.ndarray) -> np.ndarray:
        return self._steps - np.subtract(*np.log(np.maximum(fluence, 1e-9)))

    def roughness(self, fluence: np.ndarray) -> float:
        """The noise of log µa, from the smaller differences, which edges do not reach."""
        smaller = np.quantile(abs(self._differences(fluence.ravel()[self._pairs])), 0.35)
        return float(smaller / 0.64)  # that quantile of the difference of two standard normals

    def best(
        self, base: np.ndarray, taken: np.ndarray, sources: np.ndarray, so_far: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The scale, and the change of each source, that leave µa flattest."""
        base, taken = (one.ravel()[self._pairs].astype(float) for one in (base, taken))
        rows, columns = np.divmod(self._pairs, sources.shape[2])
        sources = sources[:, rows, columns].astype(float)
        scales = np.quantile(base / np.maximum(taken, 1e-12), 0.02) * np.linspace(0.02, 1.2, 40)
        costs = [
            np.log1p((self._differences(base - s * taken) / (3 * _FLAT)) ** 2).sum() for s in scales
        ]

        def fluence(values: np.ndarray) -> np.ndarray:
            return np.maximum(base - values[0] * taken + np.tensordot(values[1:], sources, 1), 1e-9)

        def misfit(values: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [self._differences(fluence(values)), _FLAT * (so_far + values[1:]) / _LIGHT_SPREAD]
            )

        def slopes(values: np.ndarray) -> np.ndarray:
            shares = np.concatenate([-taken[None], sources]) / fluence(values)
            prior = _FLAT / _LIGHT_SPREAD * np.eye(len(values))[1:]
            return np.concatenate([(shares[:, 1] - shares[:, 0]).T, prior])

        start = np.array([scales[np.argmin(costs)], *0 * so_far])
        fitted = least_squares(
            misfit, start, slopes, loss="cauchy", f_scale=_FLAT, x_scale="jac", max_nfev=20
        ).x
        return max(float(fitted[0]), scales[0]), fitted[1:]
