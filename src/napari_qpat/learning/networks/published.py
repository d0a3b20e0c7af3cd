"""The two papers' networks as published, for their checkpoints and as yardsticks.

Names follow the EAPNet authors' checkpoints, so that those load as they are.
"""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .eapnet import channel_statistics, softmax_attention
from .unet import channel_dropout

_DROPOUT = 0.5


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _double_convolution(
    inputs: int, outputs: int, size: int, normalised: bool = False
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv2d(width, outputs, size, padding=size // 2), nn.ReLU()]
        if normalised:
            layers.append(nn.BatchNorm2d(outputs))
    return _named(double_conv=nn.Sequential(*layers))


class _PlainUNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], regularised: bool) -> None:
        super().__init__()
        self.depth = len(widths) - 1
        self.dropout = _DROPOUT if regularised else 0.0
        self.inconv = _double_convolution(1, widths[0], 3, regularised)
        for level in range(1, len(widths)):
            block = _double_convolution(widths[level - 1], widths[level], 3, regularised)
            self.add_module(f"down{level}", _named(down=nn.Sequential(nn.MaxPool2d(2), block)))
            wide, narrow = widths[-level], widths[-level - 1]
            parts = {
                "up": nn.ConvTranspose2d(wide, narrow, 2, 2),
                "conv": _double_convolution(wide, narrow, 3, regularised),
            }
            self.add_module(f"up{level}", nn.ModuleDict(parts))

    def extract(self, image: Tensor, rng: torch.Generator | None = None) -> Tensor:
        """Features of an image of any size."""
        rows, columns = image.shape[-2:]
        features = self.inconv(
            F.pad(image, (0, -columns % 2**self.depth, 0, -rows % 2**self.depth))
        )
        skips = []
        for level in range(1, self.depth + 1):
            skips.append(features)
            features = self.get_submodule(f"down{level}")(features)
            if level >= self.depth - 1:
                features = channel_dropout(features, self.dropout, rng)
        for level in range(1, self.depth + 1):
            wider = self.get_submodule(f"up{level}.up")(features)
            features = self.get_submodule(f"up{level}.conv")(torch.cat([skips.pop(), wider], 1))
        return features[..., :rows, :columns]


class PaperEAPNet(_PlainUNet):
    """From pressure with a peak of 1 straight to µa. `attention` also selects the ablations."""

    def __init__(self, widths: tuple[int, ...], attention: str) -> None:
        super().__init__(widths, regularised=False)
        self.kind, plain = attention, attention.endswith("linear predictor")
        if not attention.startswith("none"):
            self.sa = _named(conv1=nn.Conv2d(2, 1, 5, padding=2, bias=False))
        self.outconv1 = nn.Identity() if plain else _double_convolution(widths[0], 16, 1)
        self.outconv2 = _named(conv=nn.Conv2d(widths[0] if plain else 16, 1, 1))

    def forward(self, image: Tensor, sample_mask: Tensor) -> tuple[Tensor, Tensor]:
        """µa, and the attention map."""
        features, attention = self.extract(image), torch.ones_like(image)
        if self.kind == "softmax":
            attention = softmax_attention(
                self.sa(channel_statistics(features)), sample_mask, sample_mask[0].numel()
            )
        elif self.kind == "sigmoid":
            attention = self.sa(channel_statistics(features)).sigmoid()
        return self.outconv2(self.outconv1(features * attention)).float(), attention


class PaperUNet(_PlainUNet):
    """The visibility paper's U-Net, with batch normalisation and dropout. See `VisibilityNet`."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__(widths, regularised=True)
        self.out = nn.Conv2d(widths[0], 1, 1)

    def encode(self, image: Tensor) -> Tensor:
        """Every pass runs the whole network, so passes share nothing but the image."""
        return image

    def decode(self, image: Tensor, rng: torch.Generator | None) -> Tensor:
        """The structure alone: this network forecasts no error."""
        return self.out(self.extract(image, rng)).float()
