"""What EAPNet learns from: its batches, its balanced loss, and its scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...simulation.examples import Example
from ...simulation.out_of_distribution import out_of_distribution_image
from ...simulation.sets import TrainingSet
from ..card import AbsorptionCard, StdFactors
from ..networks.eapnet import EAPNet
from ..out_of_distribution import FEWEST_EXAMPLES, feature_statistics, fit_weights
from ..view import (
    FINDER_SHAPE,
    apply_symmetry,
    encode_optics,
    pixel_features,
    prepare_overview,
    prepare_view,
    resize,
)
from .optics import describe_optics
from .protocol import Batch, rounded_scores

_PIXELS = 2048
"""The predictor is trained on this many pixels of each image."""
_SCORED_PIXELS = 128
"""Of those, this many set the size of the error bars."""
_LABEL_VALUES = 256
"""A training set's labels are bytes."""
_SCALE_WEIGHT, _FORECAST_WEIGHT, _OUTLINE_WEIGHT = 0.5, 0.01, 1.0
"""Of the other terms of the loss, against the error of log µa. Empirical."""
_IMAGES_PER_OUTLINE = 4
"""The outline is far easier to learn than µa, so only one image in this many trains it."""
_GIVEN_SHARE = 0.4
"""How often µs′, the beam's width and the scale are each given, as a user may give them."""
_WITHIN_ONE_STD = 0.6827
"""The share of a normal distribution."""
_OUT_OF_DISTRIBUTION_IMAGES = 2
"""Drawn for each held-out example."""
_JITTER_MM = 0.3
"""See `draw_balanced_pixels`. Empirical."""
_COARSE_SHARE, _FEWEST_PIXELS_A_SIDE = 0.15, 50
"""This share of the examples is thinned, to as few pixels as this, so that any size is known."""
_FIELDS_BY_KIND: dict[str, dict[str, Any]] = {
    "disc": {"physics_refines": True},
    "skin": {"view_shape": (64, 128)},
    "ring": {"noise_floor": 0.15},
}


def describe(sets: list[TrainingSet]) -> dict[str, Any]:
    """The fields of a card that the data decide."""
    return describe_optics(sets) | _FIELDS_BY_KIND[sets[0].settings.kind]


def prepare_example(
    example: Example, card: AbsorptionCard, rng: np.random.Generator, held_out: bool
) -> Batch:
    """An example, rotated or mirrored at random, with pixels drawn equally from each tissue.

    Drawing them so is the paper's balanced loss: a small tissue counts as much as a large one.
    """

    def is_given() -> bool:
        return rng.random() < _GIVEN_SHARE and not held_out

    symmetry = int(rng.integers(card.symmetries))
    augmented = not held_out and not card.lit_from_top
    step = 1
    if augmented and rng.random() < _COARSE_SHARE:
        step += int(rng.integers(max(len(example.mask) // _FEWEST_PIXELS_A_SIDE, 1)))
    spacing = step * example.spacing_mm
    image = apply_symmetry(example.pressure[::step, ::step], symmetry)
    mask = apply_symmetry(example.mask[::step, ::step], symmetry)
    labels = apply_symmetry(example.labels[::step, ::step], symmetry)
    mua = apply_symmetry(example.mua[::step, ::step], symmetry)

    view = prepare_view(image, mask, spacing, card)
    tissues = view.window.cut(labels * mask)
    row, column = draw_balanced_pixels(tissues, _JITTER_MM / spacing if augmented else 0, rng)
    places = np.stack([(column + 0.5) / view.window.columns, (row + 0.5) / view.window.rows], -1)
    musp = example.musp if is_given() and np.isfinite(example.musp) else None
    beam = example.beam_width_mm if is_given() and np.isfinite(example.beam_width_mm) else None

    batch = {}
    if held_out:
        outliers = []
        for _ in range(_OUT_OF_DISTRIBUTION_IMAGES):
            outlier = out_of_distribution_image(rng, mask.shape)
            outliers.append(prepare_view(outlier, mask, spacing, card).channels)
        batch["out_of_distribution"] = torch.stack(outliers)
    return batch | {
        "channels": view.channels,
        "places": torch.tensor(2 * places - 1, dtype=torch.float32),
        "pixels": pixel_features(torch.from_numpy(view.values[row, column]), card.noise_floor),
        "tissue": torch.from_numpy(tissues[row, column].astype(int)),
        "log_mua": torch.from_numpy(np.log(view.window.cut(mua)[row, column])),
        "log_scale": torch.tensor(np.log(example.scale * view.level), dtype=torch.float32),
        "scale_is_given": torch.tensor(is_given()),
        "optics": encode_optics(musp, beam),
        "overview": prepare_overview(image),
        "sample_mask": resize((labels > 0)[None], FINDER_SHAPE),
    }


def draw_balanced_pixels(
    tissues: np.ndarray, jitter: float, rng: np.random.Generator
) -> np.ndarray:
    """Rows and columns drawn equally from each tissue, then moved by about `jitter` pixels.

    That makes both sides of an edge count alike. Without it, a small tissue spreads into a
    large one wherever its edge is in doubt.
    """
    sizes = np.bincount(tissues.ravel())
    tissue = rng.choice(np.flatnonzero(sizes[1:]) + 1, _PIXELS)
    pixels_by_tissue = np.argsort(tissues, axis=None, kind="stable")
    starts = sizes.cumsum() - sizes
    pixels = pixels_by_tissue[starts[tissue] + rng.integers(sizes[tissue])]
    drawn = np.array(np.unravel_index(pixels, tissues.shape))
    moved = drawn + rng.normal(0, jitter, drawn.shape).round().astype(int)
    moved = moved.clip(0, np.subtract(tissues.shape, 1)[:, None])
    return np.where(tissues[tuple(moved)] > 0, moved, drawn)


@dataclass(frozen=True)
class _Errors:
    """A batch's errors. A last axis of two is a pixel's own, then that of its tissue's mean."""

    log_mua: Tensor
    log_forecast: Tensor
    """The logarithm of the size that the network expects `log_mua` to have."""
    log_scale: Tensor

    @property
    def pixels(self) -> Tensor:
        """The error of log µa in each ``(image, pixel)``."""
        return self.log_mua[..., 0]


def _errors(network: EAPNet, batch: Batch) -> _Errors:
    channels = batch["channels"].contiguous(memory_format=torch.channels_last)
    encoding = network.encode(channels, batch["optics"])
    log_scale = torch.where(batch["scale_is_given"], batch["log_scale"], encoding.log_scale)
    hidden, _ = network.decode(encoding, log_scale.detach(), batch["scale_is_given"])
    with torch.autocast(hidden.device.type, enabled=False):
        features = sample_features(hidden, batch["places"])
        predicted = network.predict(features, batch["pixels"], log_scale)
    log_mua, log_forecast = predicted[..., 0], predicted[..., 1:]
    error = log_mua - batch["log_mua"]
    tissue_means = error.new_zeros(len(error), _LABEL_VALUES).scatter_reduce(
        1, batch["tissue"], error.detach(), "mean", include_self=False
    )
    errors = torch.stack([error, tissue_means.gather(1, batch["tissue"])], -1)
    return _Errors(errors, log_forecast, encoding.log_scale - batch["log_scale"])


def sample_features(features: Tensor, places: Tensor) -> Tensor:
    """Bilinear samples ``(image, place, channel)`` at (x, y) from −1 to 1.

    Unlike `grid_sample` this reads whole rows of channels, and has a gradient on every device.
    """
    images, channels, rows, columns = features.shape
    last = places.new_tensor([columns - 1, rows - 1])
    place = ((places + 1) * (last + 1) / 2 - 0.5).clamp(0 * last, last - 1e-3)
    x, y = place.long().unbind(-1)
    across, down = place.frac()[..., None, :].unbind(-1)
    first = (torch.arange(images, device=x.device)[:, None] * rows + y) * columns + x
    corners = first + first.new_tensor([0, 1, columns, columns + 1])[:, None, None]
    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    values = table.index_select(0, corners.flatten()).view(*corners.shape, -1).float()
    top_left, top_right, bottom_left, bottom_right = values
    top = torch.lerp(top_left, top_right, across)
    bottom = torch.lerp(bottom_left, bottom_right, across)
    return torch.lerp(top, bottom, down)


def loss(network: EAPNet, batch: Batch, card: AbsorptionCard) -> tuple[Tensor, float]:
    """What is minimised, and the mean relative error per tissue that is part of it."""
    errors = _errors(network, batch)
    balanced = errors.pixels.abs().mean()
    # The negative log-likelihood of a Laplace distribution trains the forecast of the error.
    forecast = errors.log_mua.detach().abs() * (-errors.log_forecast).exp() + errors.log_forecast
    count = max(len(batch["overview"]) // _IMAGES_PER_OUTLINE, 1)
    overviews = batch["overview"][:count].contiguous(memory_format=torch.channels_last)
    outline = F.binary_cross_entropy_with_logits(
        network.find_sample(overviews), batch["sample_mask"][:count]
    )
    total = (
        balanced
        + _SCALE_WEIGHT * errors.log_scale.abs().mean()
        + _FORECAST_WEIGHT * forecast.mean()
        + _OUTLINE_WEIGHT * outline
    )
    return total, balanced.item()


@torch.inference_mode()
def score(network: EAPNet, card: AbsorptionCard, batches: Iterable[Batch]) -> AbsorptionCard:
    """The card with held-out scores, and factors at which one std covers 68% of the errors."""
    ratios, relative_errors, scale_errors, inliers, outliers = [], [], [], [], []
    for batch in batches:
        errors = _errors(network, batch)
        ratio = errors.log_mua.abs() / errors.log_forecast.exp()
        ratios.append(ratio[:, :_SCORED_PIXELS].flatten(0, 1).cpu())
        relative_errors.append(errors.pixels.expm1().abs().mean(1).cpu())
        scale_errors.append(errors.log_scale.abs().cpu())
        no_optics = batch["optics"][0]  # none are given for held-out examples
        inliers.append(feature_statistics(network.encode(batch["channels"], no_optics)))
        channels = batch["out_of_distribution"].flatten(0, 1)
        outliers.append(feature_statistics(network.encode(channels, no_optics)))
    factors = np.quantile(torch.cat(ratios).numpy(), _WITHIN_ONE_STD, axis=0)
    tmre = torch.cat(relative_errors)
    fields: dict[str, Any] = {
        "std_factors": StdFactors(*factors.tolist()),
        "scores": rounded_scores(
            tmre=tmre.mean(), median_tmre=tmre.median(), scale_error=torch.cat(scale_errors).mean()
        ),
    }
    if len(tmre) >= FEWEST_EXAMPLES:
        weights = fit_weights(np.concatenate(inliers), np.concatenate(outliers))
        fields["out_of_distribution_weights"] = weights
    return card.model_copy(update=fields)
