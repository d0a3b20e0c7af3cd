"""One plane as EAPNet sees it: encoded once for each turn, and decoded at any scale."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..learning.card import Card
from ..learning.networks.eapnet import EAPNet
from ..learning.view import (
    encode_optics,
    pixel_features,
    prepare_view,
    resized,
    turned,
    turned_back,
)
from ..runtime.threads import slices
from .priors import shortfall

_BAND = 2**13
"""Pixels that the predictor takes at a time, so that its layers stay in the CPU's cache."""


class AugmentedEncoding:
    """A plane, its medium, and what is known of its optics.

    Light is the same if lengths and 1/µ grow together, which brings any µs′ into the card's
    range: `stretch` is µs′ over the one that the network is told.
    """

    def __init__(
        self,
        network: EAPNet,
        card: Card,
        values: np.ndarray,
        medium: np.ndarray,
        spacing: float,
        musp: float | None,
        beam_width: float | None,
        turns: int,
    ) -> None:
        self.values, self.medium, self.spacing = values, medium, spacing
        self._network, self._device = network, next(network.parameters()).device
        told = musp and float(np.clip(musp, *card.musp))
        self.stretch = musp / told if musp and told else 1.0
        self.musp = musp or float(np.sqrt(np.prod(card.musp)))
        self.view = view = prepare_view(np.nan_to_num(values), medium, spacing * self.stretch, card)
        self._pixels = pixel_features(torch.from_numpy(view.values), card.noise_floor)
        self._offset = float(np.log(view.level / self.stretch))
        views = np.stack([turned(view.channels.numpy(), turn) for turn in range(turns)])
        optics = encode_optics(
            told if card.musp[0] < card.musp[1] else None, beam_width and beam_width * self.stretch
        )
        self.encoding = network.encode(
            torch.from_numpy(views).to(self._device, memory_format=torch.channels_last),
            optics.to(self._device),
        )

    def log_scale(self, known: np.ndarray | None) -> float:
        """The logarithm of the plane's scale: inferred, or such that its `known` µa comes out."""
        log_scale = self.encoding.log_scale.mean().item() - self._offset
        if known is None:
            return log_scale
        slope, before = 1.0, None
        for _ in range(4):
            lacking = shortfall(np.exp(self.decoded(log_scale)[0][0]), known)
            if before and abs(before[1]) > 1e-3:
                slope = float(np.clip((before[1] - lacking) / (log_scale - before[0]), 0.4, 3))
            before, log_scale = (log_scale, lacking), log_scale + lacking / slope
        return log_scale

    def decoded(self, log_scale: float | None) -> tuple[np.ndarray, np.ndarray]:
        """Four planes on the image's pixels, and the attention on the network's own.

        They are the means of `EAPNet.predict`'s three outputs, and the spread of log µa.
        """
        scale, given = self.encoding.log_scale, log_scale is not None
        if log_scale is not None:
            scale = torch.full_like(scale, log_scale + self._offset)
        hidden, attention = self._network.decode(
            self.encoding, scale, torch.full_like(scale, given)
        )
        hidden, attention = (
            torch.stack([turned_back(one, turn).permute(1, 2, 0) for turn, one in enumerate(maps)])
            for maps in (hidden, attention)
        )
        planes = self._placed(self._predicted(hidden, scale).cpu().numpy())
        planes[0] += np.log(self.stretch)
        return planes, attention.mean(0)[..., 0].cpu().numpy()

    def _predicted(self, hidden: Tensor, scale: Tensor) -> Tensor:
        """From ``(pass, y, x, channel)`` on the network's grid to the window's own pixels."""
        (rows, columns), (count, height) = self.view.values.shape, hidden.shape[:2]
        place = (torch.arange(rows, device=self._device) + 0.5) * height / rows - 0.5
        place = place.clamp(0, height - 1.001)
        pixels, planes = self._pixels.to(self._device), hidden.new_empty(4, rows, columns)
        band = _BAND * (1 if self._device.type == "cpu" else 256)
        for part in slices(rows, max(band // (count * columns), 1)):
            above, share = place[part].long(), place[part].frac()[:, None, None]
            between = torch.lerp(hidden[:, above], hidden[:, above + 1], share).permute(0, 3, 1, 2)
            here = F.interpolate(between, (len(above), columns), mode="bilinear")
            outputs = self._network.predict(
                here.permute(0, 2, 3, 1).flatten(1, 2), pixels[part].view(1, -1, 2), scale
            )
            mean = outputs.mean(0)
            spread = (outputs[..., 0] - mean[:, 0]).square().mean(0).sqrt()
            planes[:, part] = torch.cat([mean.T, spread[None]]).view(4, -1, columns)
        return planes

    def enlarged(self, attention: np.ndarray) -> np.ndarray:
        """An attention map on the image's pixels."""
        return self._placed(resized(attention[None], self.view.values.shape).numpy())[0]

    def _placed(self, planes: np.ndarray) -> np.ndarray:
        """Planes of the window on the whole image, with NaN outside the medium."""
        theirs, own = self.view.window.overlap(self.medium.shape)
        whole = np.full((len(planes), *self.medium.shape), np.nan, np.float32)
        np.copyto(whole[:, *theirs], planes[:, *own], where=self.medium[theirs])
        return whole
