"""Whether an image is anything like those that a model was trained on.

A linear score of the extractor's features is about 0 for held-out examples, and about 1 for
noise, pictures, and samples lit from one side.
"""

import numpy as np
import torch

from .card import AbsorptionCard
from .networks.eapnet import Encoding

FEWEST_EXAMPLES = 50
"""With fewer held-out examples, no score is fitted."""
_RIDGE = 10.0
"""The penalty on the weights of standardised features. Empirical."""
_LEAST_FEATURE_STD = 1e-3
"""Keeps a feature that never varies from being divided by zero."""
_LEAST_POSITIVE_SHARE = 0.1
"""Of a sample's pixels. With fewer, the image shows edges or noise, and not initial pressure."""
_LIMIT_FOR_SIMULATIONS, _LIMIT_FOR_UNKNOWN_ORIGIN, _LIMIT_FOR_SCANS = 0.5, 0.75, 0.9
"""Of the score. A real mouse is less like its simulation than a simulation is."""


def feature_statistics(encoding: Encoding) -> np.ndarray:
    """For each view, the mean and the standard deviation of every feature."""
    parts = []
    for maps in (encoding.detail, *encoding.levels):
        maps = maps.float()
        mean = maps.mean((2, 3), keepdim=True)
        std = (maps - mean).square_().mean((2, 3)).sqrt()  # several times as fast as torch's own
        parts += [mean.flatten(1), std]
    return torch.cat([*parts, encoding.summary], 1).cpu().numpy().astype(float)


def fit_weights(in_distribution: np.ndarray, out_of_distribution: np.ndarray) -> tuple[float, ...]:
    """A weight for each of `feature_statistics`, and last an intercept, by ridge regression."""
    features = np.concatenate([in_distribution, out_of_distribution])
    target = np.arange(len(features)) >= len(in_distribution)
    mean, std = features.mean(0), features.std(0) + _LEAST_FEATURE_STD
    standardised = (features - mean) / std
    normal_matrix = standardised.T @ standardised + _RIDGE * np.eye(len(mean))
    weights = np.linalg.solve(normal_matrix, standardised.T @ (target - target.mean())) / std
    intercept = target.mean() - weights @ mean
    return tuple(float(f"{value:.6g}") for value in (*weights, intercept))


def is_in_distribution(statistics: np.ndarray, card: AbsorptionCard, reconstructed: bool) -> bool:
    """Whether the model can speak for an image, which may be known to come from a scan.

    `statistics` are the `feature_statistics` of its views.
    """
    if not card.out_of_distribution_weights:
        return True
    *weights, intercept = card.out_of_distribution_weights
    score = float(statistics.mean(0) @ weights + intercept)
    if card.simulated_only:
        return score < _LIMIT_FOR_SIMULATIONS
    return score < (_LIMIT_FOR_SCANS if reconstructed else _LIMIT_FOR_UNKNOWN_ORIGIN)


def looks_like_pressure(values: np.ndarray) -> bool:
    """Whether a sample's values fill it, and stand out upward. Reversed polarity fails this."""
    third_moment = np.vdot(values * values, values)
    return bool(np.mean(values > 0) > _LEAST_POSITIVE_SHARE and third_moment > 0)
