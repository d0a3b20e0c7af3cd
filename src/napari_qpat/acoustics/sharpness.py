"""Measures of how well an image is focused, and the choice among their peaks.

They take the analytic image z, whose modulus is the envelope e. None depends on its scale.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_BORNE_OUT = 0.75
"""A measure bears out a speed at which it has this share of its own peak. Empirical."""
_BACKGROUND_ROWS = 32
"""The background's level is smoothed over so many rows."""
_NOISE_PERCENTILE, _NOISE_HEIGHT = 99, 3.2
"""This percentile of the envelope of pure noise is 2.6 times its median."""
_ABOVE_CHANCE = 4
"""Views agree by chance to under this, over the root of the number of resolved spots."""


@dataclass(frozen=True)
class Measure:
    """A number that peaks at the right speed of sound."""

    of: Callable[[np.ndarray], float]
    contrast: float
    """A clear peak is so many times the median of all trials. Empirical."""


def _sharpness(image: np.ndarray) -> float:
    envelope = _envelope(image)
    return float(np.mean(envelope**2) / (envelope.mean() ** 2 or 1))


def _skewness(image: np.ndarray) -> float:
    envelope = _envelope(image)
    power = envelope**2
    return float(np.mean(power * envelope) / (power.mean() ** 1.5 or 1))


def _kurtosis(image: np.ndarray) -> float:
    power = _over_background(image) ** 2
    return float(np.mean(power**2) / (power.mean() ** 2 or 1))


def is_mostly_noise(image: np.ndarray) -> bool:
    """Whether all but a few of an image's pixels are as noise makes them."""
    return bool(np.percentile(_over_background(image), _NOISE_PERCENTILE) < _NOISE_HEIGHT)


def _over_background(image: np.ndarray) -> np.ndarray:
    """The envelope over its median at each depth, since a scanner's gain lifts late noise."""
    envelope = _envelope(image).astype(float).reshape(len(image), -1)
    background = ndimage.uniform_filter1d(np.median(envelope, axis=1), _BACKGROUND_ROWS)
    return envelope / np.maximum(background, np.finfo(np.float32).eps)[:, None]


def _envelope(image: np.ndarray) -> np.ndarray:
    envelope = abs(image)
    return envelope / (envelope.max() or 1)


def _agreement(image: np.ndarray) -> float:
    """Each view puts waves of its own direction into z, so in Σz² only opposite ones remain."""
    image = image / (abs(image).max() or 1)
    return float(abs(np.sum(image**2)) / (np.sum(abs(image) ** 2) or 1))


SHARPNESS = Measure(_sharpness, contrast=1.02)
"""mean(e²)/mean(e)². It counts all structure, and so is the most exact, but noise drowns it."""
SKEWNESS = Measure(_skewness, contrast=1.02)
"""mean(e³)/mean(e²)^1.5, which takes its place in a volume. There, mean(e) is mostly streaks."""
KURTOSIS = Measure(_kurtosis, contrast=1.25)
"""mean(e⁴)/mean(e²)². It finds a few sources in a wide field of noise, and is only for that:
among vessels, it prefers the speed at which the rim of one shrinks to a point."""
AGREEMENT = Measure(_agreement, contrast=1.5)
"""|Σz²|/Σ|z|², of the views from opposite sides. The other two are fooled by discs, whose near
edges meet in a point at too high a speed."""


def chance_agreement(field_mm2: float, wavelength_mm: float) -> float:
    """The agreement that noise stays under, in an image whose shortest waves have this length."""
    return _ABOVE_CHANCE * wavelength_mm / field_mm2**0.5


def best_trial(scores: dict[Measure, np.ndarray]) -> tuple[Measure, int] | None:
    """The measure to go by, and the trial at which it peaks; None if none has a clear peak.

    `scores` lists the measures from the most exact to the hardest to fool. Each overrules those
    before it, unless it bears them out.
    """
    best = None
    for measure, values in scores.items():
        peak = int(values.argmax())
        if peak in (0, len(values) - 1) or values[peak] <= measure.contrast * np.median(values):
            continue
        if best is None or values[best[1]] < _BORNE_OUT * values[peak]:
            best = measure, peak
    return best
