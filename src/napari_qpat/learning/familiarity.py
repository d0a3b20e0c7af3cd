"""Whether an image is anything like those that a model was trained on.

A linear rule on the extractor's features gives about 0 for held-out examples and 1 for noise,
pictures, and samples lit from one side.
"""

import numpy as np
import torch

from .card import Card
from .networks.eapnet import Encoding

ENOUGH = 50
"""With fewer held-out examples, no rule is fitted."""
_RIDGE = 10.0
_LEAST_POSITIVE = 0.1
_LIMITS = {"simulation": 0.5, "unknown": 0.75, "scan": 0.9}
"""By an image's origin. A real mouse is less like its simulation than a simulation is."""


def traits(seen: Encoding) -> np.ndarray:
    """For each view, the mean and the spread of every feature."""
    maps = [one.float() for one in (seen.detail, *seen.levels)]
    parts = []
    for one in maps:  # torch's own std is several times as slow on these
        mean = one.mean((2, 3), True)
        parts += [mean.flatten(1), (one - mean).square_().mean((2, 3)).sqrt()]
    return torch.cat([*parts, seen.summary], 1).cpu().numpy().astype(float)


def fitted_rule(familiar: np.ndarray, strange: np.ndarray) -> tuple[float, ...]:
    """A weight for each of `traits`, and a constant, by ridge regression."""
    both = np.concatenate([familiar, strange])
    wanted = np.arange(len(both)) >= len(familiar)
    mean, spread = both.mean(0), both.std(0) + 1e-3
    scaled = (both - mean) / spread
    normal = scaled.T @ scaled + _RIDGE * np.eye(len(mean))
    weights = np.linalg.solve(normal, scaled.T @ (wanted - wanted.mean())) / spread
    return tuple(float(f"{value:.6g}") for value in (*weights, wanted.mean() - weights @ mean))


def strangeness(seen: Encoding, card: Card) -> float:
    """The rule's mean over the views of one image; 0 for a model that has no rule."""
    if not card.strangeness:
        return 0.0
    return float(traits(seen).mean(0) @ card.strangeness[:-1] + card.strangeness[-1])


def looks_like_pressure(values: np.ndarray) -> bool:
    """Whether a medium's values fill it, and stand out upward. Reversed polarity fails this."""
    return bool(np.mean(values > 0) > _LEAST_POSITIVE and np.vdot(values * values, values) > 0)


def is_familiar(seen: Encoding, card: Card, reconstructed: bool) -> bool:
    """Whether the model can speak for an image, which may be known to come from a scan."""
    origin = "simulation" if card.simulated_only else "scan" if reconstructed else "unknown"
    return strangeness(seen, card) < _LIMITS[origin]
