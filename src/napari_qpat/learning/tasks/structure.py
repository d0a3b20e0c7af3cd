"""What the visibility networks learn from, and how they are scored and calibrated."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...measure.scores import ncc, sssim
from ...simulation.sets import TrainingSet
from ...simulation.veins import Pair
from ..card import Card
from ..view import turned
from .protocol import Batch, span

_CROP = 160
_SQUARES_WEIGHT, _SSIM_WEIGHT, _ERROR_WEIGHT = 8.0, 1.5, 0.02
_SHIFT = 0.25
"""In pixels: how far an error of 1 m/s in the speed of sound moves an edge 8 mm deep."""
_SSIM_WINDOW = 7
_SCORED = 48
"""sSSIM needs a search, so it is taken from no more than this many pairs."""


def describe(sets: list[TrainingSet]) -> dict[str, Any]:
    """The fields of a card that the data decide."""
    measured = any(one.measured for one in sets)
    return {
        "input_quantity": sets[0].about["quantity"],
        "probe": json.loads(sets[0].about["probe"]),
        "image_pixels": len(sets[0][0].image),
        "depth_mm": span(sets, "depth_mm"),
        "assumes": "thin absorbers in the imaging plane, like the veins of a leaf; the result is "
        "their structure, not µa",
        "seen_measured_data": measured,
    }


def normalised(image: np.ndarray) -> np.ndarray:
    """An image with a root mean square of 1."""
    return (image / (np.sqrt(np.mean(np.square(image, dtype=float))) or 1)).astype(np.float32)


def sample_of(pair: Pair, card: Card, rng: np.random.Generator, held_out: bool) -> Batch:
    """A pair, mirrored at random. Our own network learns faster from crops."""
    both = turned(
        np.stack([normalised(pair.image), pair.truth]), int(rng.integers(card.symmetries))
    )
    multiple = 2 ** len(card.widths)
    whole = held_out or card.architecture != "visibility"
    sizes = [
        side // multiple * multiple if whole else min(_CROP, side // multiple * multiple)
        for side in both.shape[1:]
    ]
    # Crops reach the edges more often than chance would have it, so that edges are learned too.
    top, left = (
        np.clip(rng.integers(-8, side - size + 9), 0, side - size)
        for side, size in zip(both.shape[1:], sizes, strict=True)
    )
    image, truth = torch.from_numpy(
        both[:, None, top : top + sizes[0], left : left + sizes[1]].copy()
    )
    return {
        "image": image * (1 if held_out else float(np.exp(rng.normal(0, 0.15)))),
        "truth": truth,
    }


def _ssim(first: Tensor, second: Tensor) -> Tensor:
    moments = torch.cat([first, second, first * first + second * second, first * second], 1)
    kernel = moments.new_full((4, 1, _SSIM_WINDOW, _SSIM_WINDOW), _SSIM_WINDOW**-2)
    a, b, squares, product = F.conv2d(moments, kernel, stride=2, groups=4).unbind(1)
    level = (2 * a * b + 1e-4) / (a * a + b * b + 1e-4)
    return (level * (2 * (product - a * b) + 9e-4) / (squares - a * a - b * b + 9e-4)).mean()


def _pass(network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    image = batch["image"].contiguous(memory_format=torch.channels_last)
    return (
        network.draw(network.shared(image), torch.default_generator if network.training else None)
        .contiguous()
        .split(1, 1)
    )


def loss(network: Any, batch: Batch, card: Card) -> tuple[Tensor, float]:
    """What is minimised, and the mean squared error that is part of it."""
    structure, log_error = _pass(network, batch)
    squares = (structure - batch["truth"]).square()
    if card.architecture != "visibility":
        return squares.mean(), squares.mean().item()
    with torch.autocast(squares.device.type, enabled=False):
        unlike = 1 - _ssim(structure, batch["truth"])
    # A Gaussian likelihood, weighted by the forecast itself, so that empty pixels do not rule it.
    variance = (2 * log_error).exp() + 1e-4
    likelihood = (squares.detach() / variance + variance.log()) * variance.detach().sqrt() * 10
    total = (
        _SQUARES_WEIGHT * squares.mean() + _SSIM_WEIGHT * unlike + _ERROR_WEIGHT * likelihood.mean()
    )
    return total, squares.mean().item()


@torch.inference_mode()
def calibrated(network: Any, card: Card, batches: Iterable[Batch]) -> Card:
    """The card with held-out scores, and the factor that makes the std as large as the error."""
    correlations, errors, forecasts = [], [], []
    similarities: list[float] = []
    for batch in batches:
        structure, spread = (part.cpu().numpy() for part in sampled(network, batch["image"], 4))
        for estimate, std, truth in zip(
            structure, spread, batch["truth"][:, 0].cpu().numpy(), strict=True
        ):
            correlations.append(ncc(estimate, truth))
            errors.append(np.linalg.norm(estimate - truth))
            forecasts.append(np.linalg.norm(std))
            if len(similarities) < _SCORED and truth.any():
                similarities.append(sssim(estimate, truth))
    factor = float(np.sum(errors) / np.sum(forecasts))
    scores = {"ncc": np.mean(correlations), "sssim": np.mean(similarities or 0)}
    rounded = {name: round(float(value), 4) for name, value in scores.items()}
    return card.model_copy(update={"calibration": (factor, factor), "scores": rounded})


def sampled(network: Any, image: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """The mean of Monte Carlo passes, and their spread joined with the forecast error.

    Every second pass sees the image mirrored. The spread also allows for a shift in depth.
    """
    total = squares = forecast = torch.zeros((), device=image.device)
    rng = torch.Generator().manual_seed(0) if samples > 1 else None  # the same on every run
    for mirror in range(min(samples, 2)):
        seen = image.flip(-1) if mirror else image
        features = network.shared(seen.contiguous(memory_format=torch.channels_last))
        for _ in range(mirror, samples, 2):
            drawn = network.draw(features, rng)
            structure, log_error = (drawn.flip(-1) if mirror else drawn).unbind(1)
            total, squares = total + structure, squares + structure**2
            forecast = forecast + log_error
    mean = total / samples
    variance = (squares / samples - mean**2).clamp(min=0) + (2 * forecast / samples).exp()
    shifted = _SHIFT * torch.gradient(mean, dim=-2)[0]
    return mean, (variance + shifted**2).sqrt()
