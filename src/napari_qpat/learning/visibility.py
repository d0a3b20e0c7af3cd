"""The U-Net that restores what a linear probe cannot see.

After Godefroy, Arnal and Bossy, Photoacoustics (2021), at a thirtieth of their size. Dropout
comes only before the last layers, so all else runs once however many samples are drawn. Its
spread ranks errors well but is far too small, so the network also forecasts its own error.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .unet import UNet, convolution, dropped

_DROPOUT = 0.1
_HEAD = 16


class VisibilityNet(nn.Module):
    """Takes an image with a root mean square of 1, whose sides are multiples of 2**len(widths)."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = convolution(1, widths[0], 6, 2)
        self.body = UNet(widths[0], widths[1:])
        self.lift = convolution(widths[1], widths[0], 1)
        self.first, self.second = (
            convolution(widths[0], widths[0]),
            convolution(widths[0], widths[0]),
        )
        self.head = nn.Sequential(
            convolution(widths[0], _HEAD, 1), nn.ReLU(), convolution(_HEAD, 8)
        )
        with torch.no_grad():
            self.head[-1].weight.mul_(0.1)  # type: ignore[operator]

    def shared(self, image: Tensor) -> Tensor:
        """All that the passes have in common."""
        fine = self.first(self.stem(image).relu_()).relu_()
        coarse = self.lift(self.body.decode(self.body.encode(fine)))
        return self.second(
            (fine + F.interpolate(coarse, scale_factor=2, mode="bilinear")).relu_()
        ).relu_()

    def draw(self, features: Tensor, rng: torch.Generator | None) -> Tensor:
        """One pass: the structure from 0 to about 1, and the logarithm of its expected error."""
        outputs = F.pixel_shuffle(self.head(dropped(features, _DROPOUT, rng)), 2).float()
        return torch.cat([(outputs[:, :1] - 2).sigmoid(), outputs[:, 1:] - 2], 1)
