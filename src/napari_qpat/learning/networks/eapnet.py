"""EAPNet: an extractor, softmax spatial attention, and a per-pixel predictor.

After Wang, Tao and Zhao, Photoacoustics (2024), doi:10.1016/j.pacs.2024.100609, with three
changes. The extractor sees the sample at a fixed, low resolution, since fluence is smooth, and
the predictor runs on the image's own pixels, so any pixel size works. It works on logarithms,
where fluence is a term to subtract. And the image's unknown scale is estimated on its own, so
that the images of a stack can be given the same one.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..view import CHANNELS, FINDER_CHANNELS
from .unet import UNet, convolution, upsample, zero_initialised

TYPICAL_LOG_SCALE = -3.7
"""About the logarithm of the mean of µa times fluence, in 1/mm."""
_START_LOG_ERROR = -2
"""The untrained network forecasts an error of e⁻², or 14%."""
_DETAIL, _HIDDEN, _CONTEXT = 16, 32, 64
"""Channels: of the first convolution, of the predictor, and of an image's summary."""
_ATTENTION_GAIN = 0.5
"""The paper's β."""


@dataclass(frozen=True)
class Encoding:
    """What the extractor's contracting half makes of a batch of views."""

    detail: Tensor
    levels: list[Tensor]
    summary: Tensor
    sample_mask: Tensor
    log_scale: Tensor
    """The estimated logarithm of µa times fluence, per unit of the normalised image."""


def softmax_attention(logits: Tensor, sample_mask: Tensor, total: Tensor | int) -> Tensor:
    """Pixels of the sample compete for attention, whose mean over `total` pixels is β."""
    logits = logits.float().masked_fill(~sample_mask, -1e9)
    return _ATTENTION_GAIN * total * logits.flatten(1).softmax(1).view_as(logits)


def channel_statistics(features: Tensor) -> Tensor:
    """The mean and the largest of each pixel's features."""
    return torch.cat([features.mean(1, True), features.max(1, True).values], 1)


class SpatialAttention(nn.Module):
    """A 5 × 5 convolution of the pooled features, then the softmax."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = zero_initialised(convolution(2, 1, 5))

    def forward(self, features: Tensor, sample_mask: Tensor) -> Tensor:
        total = sample_mask.sum((2, 3), True)
        return softmax_attention(self.logits(channel_statistics(features)), sample_mask, total).to(
            features.dtype
        )


def _migrate_weights(_network: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Files of format version 1, and their checkpoints, have another name for `conditioning`."""
    for name in ("0.weight", "0.bias"):
        if f"{prefix}told.{name}" in weights:
            weights[f"{prefix}conditioning.{name}"] = weights.pop(f"{prefix}told.{name}")


class EAPNet(nn.Module):
    """Also holds `finder`, a much smaller U-Net that outlines the sample."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.detail = convolution(CHANNELS, _DETAIL)
        self.extractor = UNet(_DETAIL, widths, _CONTEXT)
        self.optics = zero_initialised(nn.Linear(4, _CONTEXT, bias=False))
        self.scale = zero_initialised(nn.Linear(_CONTEXT, 1))
        self.conditioning = nn.Sequential(nn.Linear(_CONTEXT + 2, _CONTEXT), nn.SiLU())
        self.attention = SpatialAttention()
        self.from_features = convolution(widths[0], _HIDDEN, 1)
        self.from_detail = convolution(_DETAIL, _HIDDEN, 1)
        self.from_pixel = nn.Linear(2, _HIDDEN)
        self.predictor = nn.Sequential(
            nn.SiLU(True),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(True),
            zero_initialised(nn.Linear(_HIDDEN, 4)),
        )
        self.finder = UNet(FINDER_CHANNELS, (16, 24, 32, 48), 32)
        self.outline = convolution(16, 4, 1)
        self.register_load_state_dict_pre_hook(_migrate_weights)

    def find_sample(self, overview: Tensor) -> Tensor:
        """The logit that each pixel lies in the sample."""
        levels = self.finder.encode(overview)
        features = self.finder.decode(levels, self.finder.summarise(levels))
        return F.pixel_shuffle(self.outline(features), 2).float()

    def encode(self, channels: Tensor, optics: Tensor) -> Encoding:
        """Look at a batch of views, whose first channel is the mask, and their `encode_optics`."""
        detail = self.detail(channels).relu_()
        levels = self.extractor.encode(detail)
        with torch.autocast(detail.device.type, enabled=False):
            summary = self.extractor.summarise(levels) + self.optics(optics)
            log_scale = TYPICAL_LOG_SCALE + self.scale(summary)[:, 0]
        return Encoding(detail, levels, summary, F.max_pool2d(channels[:, :1], 2) > 0, log_scale)

    def decode(self, encoding: Encoding, log_scale: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """The predictor's first layer on the view's grid, and the attention that went into it.

        The scale is `given`, or else the network's own estimate.
        """
        scale = torch.stack([2 * (log_scale - TYPICAL_LOG_SCALE), given.float()], 1)
        context = self.conditioning(torch.cat([encoding.summary, scale], 1))
        features = self.extractor.decode(encoding.levels, context)
        attention = self.attention(features, encoding.sample_mask)
        hidden = upsample(self.from_features(features * attention)) + self.from_detail(
            encoding.detail
        )
        return hidden, attention

    def predict(self, hidden: Tensor, pixels: Tensor, log_scale: Tensor) -> Tensor:
        """Log µa, and the logs of its expected error in a pixel and in a tissue's mean.

        `hidden` is `decode`'s result at the ``(image, pixel)`` whose own values are `pixels`.
        """
        offset, gate, error, shared = self.predictor(hidden + self.from_pixel(pixels)).unbind(-1)
        log_mua = log_scale[:, None] + (1 + gate) * 2 * pixels[..., 0] + offset
        return torch.stack([log_mua, error + _START_LOG_ERROR, shared + _START_LOG_ERROR], -1)
