"""A small residual U-Net, whose decoder can be conditioned on the image as a whole."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...runtime.device import send


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    """A convolution that keeps the variance of what a ReLU passes."""
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - stride + 1) // 2)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return layer


def zero_initialised(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    """The layer, set to start by adding nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def upsample(features: Tensor) -> Tensor:
    """Twice the rows and columns."""
    return F.interpolate(features, scale_factor=2, mode="bilinear")


class Residual(nn.Module):
    """Two convolutions, added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            convolution(width, width),
            zero_initialised(convolution(width, width)),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features.relu()).relu_())


class UNet(nn.Module):
    """Each of `widths` is a level at half the size of the one before, or of the input.

    `encode` and `decode` are apart so that one encoding can be decoded under several contexts.
    """

    def __init__(self, inputs: int, widths: tuple[int, ...], context: int = 0) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(convolution(before, after, 2, 2), Residual(after))
            for before, after in pairwise((inputs, *widths))
        )
        if context:
            self.summary = nn.Sequential(
                nn.Linear(2 * widths[-1], 2 * context), nn.SiLU(), nn.Linear(2 * context, context)
            )
            self.steer = nn.ModuleList(
                zero_initialised(nn.Linear(context, 2 * width)) for width in widths
            )
        self.narrow = nn.ModuleList(
            convolution(wide, narrow, 1) for narrow, wide in pairwise(widths)
        )
        self.up = nn.ModuleList(Residual(width) for width in widths)

    def encode(self, features: Tensor) -> list[Tensor]:
        """The features of each level."""
        levels = []
        for down in self.down:
            features = down(features)
            levels.append(features)
        return levels

    def summarise(self, levels: list[Tensor]) -> Tensor:
        """A vector that sums up the whole image."""
        pooled = torch.cat([levels[-1].mean((2, 3)), levels[-1].amax((2, 3))], 1).float()
        with torch.autocast(pooled.device.type, enabled=False):
            return self.summary(F.layer_norm(pooled, pooled.shape[1:]))

    def decode(self, levels: list[Tensor], context: Tensor | None = None) -> Tensor:
        """Features at the size of the first level."""
        features = levels[-1]
        for level in reversed(range(len(levels))):
            if level < len(self.narrow):
                features = levels[level] + upsample(self.narrow[level](features))
            if context is not None:
                gain, shift = self.steer[level](context)[..., None, None].chunk(2, 1)
                features = torch.addcmul(shift, features, 1 + gain)
            features = self.up[level](features)
        return features


def channel_dropout(features: Tensor, share: float, rng: torch.Generator | None) -> Tensor:
    """Drop whole channels, as `rng` draws them, so that tiles agree; without it, drop none.

    Outside training all images lose the same ones, so that none depends on its place in a batch.
    """
    if rng is None or not share:
        return features
    images = len(features) if torch.is_grad_enabled() else 1
    kept = torch.rand(images, features.shape[1], 1, 1, generator=rng) >= share
    return features * send((kept / (1 - share)).to(features.dtype), features.device)
