"""EAPNet: an extractor, softmax spatial attention, and a per-pixel predictor.

After Wang, Tao and Zhao, Photoacoustics (2024), doi:10.1016/j.pacs.2024.100609, with three
changes. The extractor sees the medium at a fixed, low resolution, since fluence is smooth, and
the predictor runs on the image's own pixels, so any pixel size works. It works on logarithms,
where fluence is a term to subtract. And the image's unknown scale is estimated on its own, so
that the images of a stack can be given the same one.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..view import CHANNELS, FINDER_CHANNELS
from .unet import UNet, convolution, doubled, silent

TYPICAL_LOG_SCALE = -3.7
"""About the logarithm of the mean of µa times fluence, in 1/mm."""
_DETAIL, _HIDDEN, _CONTEXT = 16, 32, 64
_ATTENTION_GAIN = 0.5
"""The paper's β."""


@dataclass(frozen=True)
class Encoding:
    """What the extractor's contracting half has seen."""

    detail: Tensor
    levels: list[Tensor]
    summary: Tensor
    medium: Tensor
    log_scale: Tensor
    """The estimated logarithm of µa times fluence, per unit of the normalised image."""


def softmax_attention(logits: Tensor, medium: Tensor, total: Tensor | int) -> Tensor:
    """Pixels of the medium compete for attention, whose mean over `total` pixels is β."""
    logits = logits.float().masked_fill(~medium, -1e9)
    return _ATTENTION_GAIN * total * logits.flatten(1).softmax(1).view_as(logits)


def channel_statistics(features: Tensor) -> Tensor:
    """The mean and the largest of each pixel's features."""
    return torch.cat([features.mean(1, True), features.max(1, True).values], 1)


class SpatialAttention(nn.Module):
    """A 5 × 5 convolution of the pooled features, then the softmax."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = silent(convolution(2, 1, 5))

    def forward(self, features: Tensor, medium: Tensor) -> Tensor:
        total = medium.sum((2, 3), True)
        return softmax_attention(self.logits(channel_statistics(features)), medium, total).to(
            features.dtype
        )


class EAPNet(nn.Module):
    """Also holds `finder`, a much smaller U-Net that outlines the medium."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.detail = convolution(CHANNELS, _DETAIL)
        self.extractor = UNet(_DETAIL, widths, _CONTEXT)
        self.optics = silent(nn.Linear(4, _CONTEXT, bias=False))
        self.scale = silent(nn.Linear(_CONTEXT, 1))
        self.told = nn.Sequential(nn.Linear(_CONTEXT + 2, _CONTEXT), nn.SiLU())
        self.attention = SpatialAttention()
        self.from_features = convolution(widths[0], _HIDDEN, 1)
        self.from_detail = convolution(_DETAIL, _HIDDEN, 1)
        self.from_pixel = nn.Linear(2, _HIDDEN)
        self.predictor = nn.Sequential(
            nn.SiLU(True), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU(True), silent(nn.Linear(_HIDDEN, 4))
        )
        self.finder = UNet(FINDER_CHANNELS, (16, 24, 32, 48), 32)
        self.outline = convolution(16, 4, 1)

    def find(self, overview: Tensor) -> Tensor:
        """The logit that each pixel is medium."""
        levels = self.finder.encode(overview)
        features = self.finder.decode(levels, self.finder.summarise(levels))
        return F.pixel_shuffle(self.outline(features), 2).float()

    def encode(self, channels: Tensor, optics: Tensor) -> Encoding:
        """Look at a batch of views, whose first channel is the mask, and their `optics_of`."""
        detail = self.detail(channels).relu_()
        levels = self.extractor.encode(detail)
        with torch.autocast(detail.device.type, enabled=False):
            summary = self.extractor.summarise(levels) + self.optics(optics)
            log_scale = TYPICAL_LOG_SCALE + self.scale(summary)[:, 0]
        return Encoding(detail, levels, summary, F.max_pool2d(channels[:, :1], 2) > 0, log_scale)

    def decode(self, seen: Encoding, log_scale: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """The predictor's first layer on the view's grid, and the attention that went into it.

        The scale is `given`, or else the network's own estimate.
        """
        told = torch.stack([2 * (log_scale - TYPICAL_LOG_SCALE), given.float()], 1)
        features = self.extractor.decode(seen.levels, self.told(torch.cat([seen.summary, told], 1)))
        attention = self.attention(features, seen.medium)
        hidden = doubled(self.from_features(features * attention)) + self.from_detail(seen.detail)
        return hidden, attention

    def predict(self, hidden: Tensor, pixels: Tensor, log_scale: Tensor) -> Tensor:
        """Log µa, and the logs of its expected error in a pixel and in a tissue's mean.

        `hidden` is `decode`'s result at the ``(image, pixel)`` whose own values are `pixels`.
        """
        offset, gate, error, shared = self.predictor(hidden + self.from_pixel(pixels)).unbind(-1)
        log_mua = log_scale[:, None] + (1 + gate) * 2 * pixels[..., 0] + offset
        return torch.stack([log_mua, error - 2, shared - 2], -1)
