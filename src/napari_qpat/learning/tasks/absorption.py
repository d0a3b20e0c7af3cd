"""What EAPNet learns from: its batches, its balanced loss, and its calibration."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...simulation.examples import Example
from ...simulation.out_of_distribution import out_of_distribution_image
from ...simulation.sets import TrainingSet
from ..card import Card
from ..familiarity import ENOUGH, fitted_rule, traits
from ..networks.eapnet import EAPNet
from ..view import (
    FINDER_SHAPE,
    Window,
    encode_optics,
    pixel_features,
    prepare_overview,
    prepare_view,
    resized,
    turned,
)
from .protocol import Batch, span

_PIXELS = 2048
"""The predictor is trained on this many pixels of each image."""
_SCALE_WEIGHT, _ERROR_WEIGHT, _FINDER_WEIGHT = 0.5, 0.01, 1.0
_ONE_SIGMA = 0.6827
_STRANGERS = 2
_STRAY_MM = 0.3
_COARSE_SHARE, _COARSEST = 0.15, 50
"""Some examples are thinned, to as few pixels a side as this, so that any pixel size is known."""


_KINDS: dict[str, dict[str, Any]] = {
    "disc": {"simulated_only": True, "physics_refines": True},
    "skin": {"simulated_only": True, "lit_from_top": True, "view_shape": (64, 128)},
    "ring": {"noise_floor": 0.15},
}
_ASSUMES = {
    "disc": "a disc of µa 0.008–0.03/mm with uniform inclusions of 0.02–0.4/mm, lit all round",
    "skin": "epidermis of µa 0.35–6.5/mm over dermis of 0.02–0.1/mm with vessels of 0.2–1/mm, lit "
    "evenly from row 0",
    "ring": "a disc or body of µa 0.005–0.6/mm, lit all round, in a ring or arc scanner",
}


def describe(sets: list[TrainingSet]) -> dict[str, Any]:
    """The fields of a card that the data decide."""
    kind, musp, beam = (
        sets[0].settings.kind,
        span(sets, "musp") or (1, 1),
        span(sets, "beam_width_mm"),
    )
    examples = (one[index] for one in sets for index in range(min(len(one), 200)))
    widths = [Window.around(e.mask, (1, 1)).columns * e.spacing_mm for e in examples]
    scattering = "–".join(dict.fromkeys(f"{end:.2g}" for end in musp))
    light = "beams {:.2g}–{:.2g} mm wide".format(*beam) if beam else "light that stays in the plane"
    return _KINDS[kind] | {
        "assumes": f"{_ASSUMES[kind]}; {light}; µs′ = {scattering}/mm and g = 0.9; "
        "one Grüneisen parameter",
        "medium_mm": (round(min(widths), 1), round(max(widths), 1)),
        "musp": musp,
        "beam_width_mm": beam,
    }


def sample_of(example: Example, card: Card, rng: np.random.Generator, held_out: bool) -> Batch:
    """An example, turned at random, with pixels drawn equally from each of its tissues.

    Drawing them so is the paper's balanced loss: a small tissue counts as much as a large one.
    """
    turn, step = int(rng.integers(card.symmetries)), 1
    if not (held_out or card.lit_from_top) and rng.random() < _COARSE_SHARE:
        step = int(rng.integers(max(len(example.mask) // _COARSEST, 1))) + 1
    spacing = step * example.spacing_mm
    image, mask, labels, mua = (
        turned(plane[::step, ::step], turn)
        for plane in (example.pressure, example.mask, example.labels, example.mua)
    )
    view = prepare_view(image, mask, spacing, card)
    tissues = view.window.cut(labels * mask)
    stray = 0 if held_out or card.lit_from_top else _STRAY_MM / spacing
    row, column = _balanced(tissues, stray, rng)
    places = np.stack([(column + 0.5) / view.window.columns, (row + 0.5) / view.window.rows], -1)
    musp, beam_width = (
        value if rng.random() < 0.4 and not held_out and np.isfinite(value) else None
        for value in (example.musp, example.beam_width_mm)
    )
    strangers = [
        prepare_view(out_of_distribution_image(rng, mask.shape), mask, spacing, card).channels
        for _ in range(_STRANGERS * held_out)
    ]
    return ({"strangers": torch.stack(strangers)} if held_out else {}) | {
        "channels": view.channels,
        "places": torch.tensor(2 * places - 1, dtype=torch.float32),
        "pixels": pixel_features(torch.from_numpy(view.values[row, column]), card.noise_floor),
        "tissue": torch.from_numpy(tissues[row, column].astype(int)),
        "log_mua": torch.from_numpy(np.log(view.window.cut(mua)[row, column])),
        "log_scale": torch.tensor(np.log(example.scale * view.level), dtype=torch.float32),
        "given": torch.tensor(rng.random() < 0.4 and not held_out),
        "optics": encode_optics(musp, beam_width),
        "overview": prepare_overview(image),
        "medium": resized((labels > 0)[None], FINDER_SHAPE),
    }


def _balanced(tissues: np.ndarray, stray: float, rng: np.random.Generator) -> np.ndarray:
    """Rows and columns drawn equally from each tissue, then moved by about `stray` pixels.

    That makes both sides of an edge count alike. Without it, a small tissue spreads into a
    large one wherever its edge is in doubt.
    """
    sizes = np.bincount(tissues.ravel())
    tissue = rng.choice(np.flatnonzero(sizes[1:]) + 1, _PIXELS)
    ranks = (sizes.cumsum() - sizes)[tissue] + rng.integers(sizes[tissue])
    drawn = np.array(np.divmod(np.argsort(tissues, None, "stable")[ranks], tissues.shape[1]))
    moved = drawn + rng.normal(0, stray, drawn.shape).round().astype(int)
    moved = moved.clip(0, np.subtract(tissues.shape, 1)[:, None])
    return np.where(tissues[tuple(moved)] > 0, moved, drawn)


def _errors(network: EAPNet, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """The error of log µa in each pixel and in its tissue's mean; their forecasts; the scale's."""
    seen = network.encode(
        batch["channels"].contiguous(memory_format=torch.channels_last), batch["optics"]
    )
    log_scale = torch.where(batch["given"], batch["log_scale"], seen.log_scale)
    hidden, _ = network.decode(seen, log_scale.detach(), batch["given"])
    with torch.autocast(hidden.device.type, enabled=False):
        predicted = network.predict(_at(hidden, batch["places"]), batch["pixels"], log_scale)
    error = predicted[..., 0] - batch["log_mua"]
    blank = error.new_zeros(len(error), 256)
    means = blank.scatter_reduce(1, batch["tissue"], error.detach(), "mean", include_self=False)
    errors = torch.stack([error, means.gather(1, batch["tissue"])], -1)
    return errors, predicted[..., 1:], seen.log_scale - batch["log_scale"]


def _at(features: Tensor, places: Tensor) -> Tensor:
    """Bilinear samples ``(image, place, channel)`` at (x, y) from −1 to 1.

    Unlike `grid_sample` this reads whole rows of channels, and has a gradient on every device.
    """
    images, channels, rows, columns = features.shape
    last = places.new_tensor([columns - 1, rows - 1])
    place = ((places + 1) * (last + 1) / 2 - 0.5).clamp(0 * last, last - 1e-3)
    (x, y), (across, down) = place.long().unbind(-1), place.frac()[..., None, :].unbind(-1)
    first = (torch.arange(images, device=x.device)[:, None] * rows + y) * columns + x
    corners = first + first.new_tensor([0, 1, columns, columns + 1])[:, None, None]
    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    a, b, c, d = table.index_select(0, corners.flatten()).view(*corners.shape, -1).float()
    return torch.lerp(torch.lerp(a, b, across), torch.lerp(c, d, across), down)


def loss(network: EAPNet, batch: Batch, card: Card) -> tuple[Tensor, float]:
    """What is minimised, and the mean relative error per tissue that is part of it."""
    errors, forecast, scale_error = _errors(network, batch)
    balanced = errors[..., 0].abs().mean()
    laplace = errors.detach().abs() * (-forecast).exp() + forecast
    few = max(len(errors) // 4, 1)  # the outline is far easier to learn
    found = network.find(batch["overview"][:few].contiguous(memory_format=torch.channels_last))
    outline = F.binary_cross_entropy_with_logits(found, batch["medium"][:few])
    total = balanced + _SCALE_WEIGHT * scale_error.abs().mean() + _ERROR_WEIGHT * laplace.mean()
    return total + _FINDER_WEIGHT * outline, balanced.item()


@torch.inference_mode()
def calibrated(network: EAPNet, card: Card, batches: Iterable[Batch]) -> Card:
    """The card with held-out scores, and factors at which one std covers 68% of the errors."""
    ratios, relative, scale, familiar, strange = [], [], [], [], []
    for batch in batches:
        errors, forecast, scale_error = _errors(network, batch)
        unknown = batch["optics"][0]
        familiar.append(traits(network.encode(batch["channels"], unknown)))
        strange.append(traits(network.encode(batch["strangers"].flatten(0, 1), unknown)))
        ratios.append((errors.abs() / forecast.exp())[:, :128].flatten(0, 1).cpu())
        relative.append(errors[..., 0].expm1().abs().mean(1).cpu())
        scale.append(scale_error.abs().cpu())
    factors = np.quantile(torch.cat(ratios).numpy(), _ONE_SIGMA, axis=0)
    tmre = torch.cat(relative)
    scores = {
        "tmre": tmre.mean(),
        "median_tmre": tmre.median(),
        "scale_error": torch.cat(scale).mean(),
    }
    rounded = {name: round(float(value), 4) for name, value in scores.items()}
    rule = (
        fitted_rule(np.concatenate(familiar), np.concatenate(strange))
        if len(tmre) >= ENOUGH
        else ()
    )
    return card.model_copy(
        update={"calibration": tuple(factors.tolist()), "scores": rounded, "strangeness": rule}
    )
