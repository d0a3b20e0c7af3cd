"""Planes as EAPNet sees them: encoded once for each symmetry, and decoded at any scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..learning.card import AbsorptionCard
from ..learning.networks.eapnet import EAPNet
from ..learning.out_of_distribution import feature_statistics
from ..learning.view import (
    encode_optics,
    pixel_features,
    prepare_view,
    resize,
    symmetric_views,
    undo_symmetries,
)
from ..runtime.device import send
from ..runtime.threads import slices
from .estimator import PlaneInput
from .priors import log_pin_factor, without_rims

_PIXELS_AT_A_TIME = {"cpu": 2**13, "gpu": 2**21}
"""For the predictor. On a CPU its layers then stay in the cache."""
_MOST_PIN_ROUNDS = 12
_PIN_MET = 0.05
"""The miss of log µa that a pin may be left with."""
_MOST_PIN_FACTOR = 10.0
"""A pin may move the scale this far from the inferred one, which errs by far less in training."""
_MOST_FORCED_FACTOR = 5.0
"""A pin that no scale meets is forced, if it lies within this factor of the estimate without it.
That is about three standard deviations of a real scanner's level."""
_PIN_ROUNDS, _PIN_SLOPES, _PIN_TOLERANCE = 4, (0.4, 3), 1e-3
"""The secant method for a pinned scale: its fewest rounds, its slope's limits, and the miss
below which the slope is kept."""
_MOST_LOG = 20.0
"""An image unlike any in training can give any logarithm. Products of these do not overflow."""


@dataclass(frozen=True)
class NetworkOutputs:
    """The means over the passes, on the image's pixels and NaN outside the sample."""

    log_mua: np.ndarray
    log_error: np.ndarray
    """The logarithm of the error that the network expects of `log_mua`."""
    log_tissue_error: np.ndarray
    """The same, of a tissue's mean."""
    std_over_passes: np.ndarray
    """Of `log_mua`."""
    attention: np.ndarray
    """On the network's own grid."""


class NetworkScale(NamedTuple):
    """Both are logarithms."""

    given: float
    """The scale that the network is told."""
    forced: float = 0.0
    """The factor that its µa still lacks, where no scale meets a pin."""


class ViewedPlane:
    """A plane, and what the network is shown of it.

    Light is the same if lengths and 1/µ grow together, which brings any µs′ into the card's
    range: `stretch` is µs′ over the one that the network is given.
    """

    def __init__(
        self, card: AbsorptionCard, plane: PlaneInput, spacing: float, beam_width: float | None
    ) -> None:
        self.plane = plane
        least_musp, greatest_musp = card.musp
        self.musp, self.stretch = float(np.sqrt(least_musp * greatest_musp)), 1.0
        network_musp = None
        if plane.musp is not None:
            self.musp = float(plane.musp)
            nearest_trained = float(np.clip(self.musp, least_musp, greatest_musp))
            self.stretch = self.musp / nearest_trained
            if least_musp < greatest_musp:
                network_musp = nearest_trained
        self.optics = encode_optics(network_musp, beam_width * self.stretch if beam_width else None)

        values = np.nan_to_num(plane.values)
        self.view = prepare_view(values, plane.sample_mask, spacing * self.stretch, card)
        self.pixels = pixel_features(torch.from_numpy(self.view.values), card.noise_floor)
        self.log_normalisation = float(np.log(self.view.level / self.stretch))

    def enlarge(self, attention: np.ndarray) -> np.ndarray:
        """An attention map on the image's pixels."""
        return self.place_in_image(resize(attention[None], self.view.values.shape).numpy())[0]

    def place_in_image(self, planes: np.ndarray) -> np.ndarray:
        """Planes of the window on the whole image, with NaN outside the sample."""
        inside = self.plane.sample_mask
        in_image, in_window = self.view.window.overlap(inside.shape)
        whole = np.full((len(planes), *inside.shape), np.nan, np.float32)
        np.copyto(whole[:, *in_image], planes[:, *in_window], where=inside[in_image])
        return whole


class AugmentedEncoding:
    """The extractor's features of a batch of planes, each rotated and mirrored for every pass."""

    def __init__(self, network: EAPNet, planes: Sequence[ViewedPlane], passes: int) -> None:
        self.planes, self._passes = planes, passes
        self._network, self._device = network, next(network.parameters()).device
        views = torch.cat([symmetric_views(one.view.channels.numpy(), passes) for one in planes])
        self._features = network.encode(
            send(views, self._device).contiguous(memory_format=torch.channels_last),
            self._for_each_pass(torch.stack([one.optics for one in planes])),
        )
        self._pixels = [send(one.pixels, self._device) for one in planes]

    def _for_each_pass(self, of_planes: Tensor) -> Tensor:
        return send(of_planes.repeat_interleave(self._passes, 0), self._device)

    @cached_property
    def statistics(self) -> list[np.ndarray]:
        """The `feature_statistics` of each plane's passes."""
        return np.split(feature_statistics(self._features), len(self.planes))

    def scale(self, may_force: bool) -> NetworkScale:
        """The scale of a batch's only plane: inferred, or such that its known µa comes out."""
        (viewed,) = self.planes
        inferred = self._features.log_scale.mean().item() - viewed.log_normalisation
        if viewed.plane.known_mua is None:
            return NetworkScale(inferred)
        known_mua = without_rims(viewed.plane.known_mua, viewed.plane.sample_mask)

        def miss_at(log_scale: float) -> float:
            return log_pin_factor(np.exp(self.decode(log_scale)[0].log_mua), known_mua)

        log_scale = inferred
        slope, last_log_scale, last_miss = 1.0, log_scale, 0.0
        for done in range(1, _MOST_PIN_ROUNDS + 1):
            miss = miss_at(log_scale)
            if abs(last_miss) > _PIN_TOLERANCE:
                secant = (last_miss - miss) / (log_scale - last_log_scale)
                slope = float(np.clip(secant, *_PIN_SLOPES))
            last_log_scale, last_miss = log_scale, miss
            log_scale += miss / slope
            if abs(log_scale - inferred) > np.log(_MOST_PIN_FACTOR):
                break
            if done >= _PIN_ROUNDS and abs(miss) < _PIN_MET:
                return NetworkScale(log_scale)
        if may_force and abs(miss := miss_at(inferred)) < np.log(_MOST_FORCED_FACTOR):
            return NetworkScale(inferred + miss, miss_at(inferred + miss))
        raise InputError(
            "The model finds no scale at which the pinned region has its known µa. Check that "
            "known_mua is in 1/mm and names the right label. If it does, the model cannot explain "
            "this image, and its level is not to be trusted without the pin either."
        )

    def decode(self, log_scale: float | None) -> list[NetworkOutputs]:
        """Each plane's outputs at this scale or, with None, at the one that each pass infers."""
        scale, count = self._features.log_scale, len(self.planes)
        if log_scale is not None:
            normalised = [log_scale + one.log_normalisation for one in self.planes]
            scale = self._for_each_pass(torch.tensor(normalised, dtype=torch.float32))
        is_given = torch.full_like(scale, log_scale is not None)
        hidden, attention = (
            undo_symmetries(maps.unflatten(0, (count, -1)).swapaxes(0, 1))
            for maps in self._network.decode(self._features, scale, is_given)
        )
        channels_last = torch.stack([maps.permute(0, 2, 3, 1) for maps in hidden], 1)
        predicted = [
            self._predict_pixels(*of_plane).flatten(1)
            for of_plane in zip(channels_last, self._pixels, scale.view(count, -1), strict=True)
        ]
        # Windows differ in size, so they are fetched as one long row.
        fetched = torch.cat(predicted, 1).clamp_(-_MOST_LOG, _MOST_LOG).cpu()
        windows = fetched.split([one.shape[1] for one in predicted], 1)
        attention_maps = torch.stack(attention).mean(0)[:, 0].cpu().numpy()
        outputs = []
        for viewed, window, attention_map in zip(self.planes, windows, attention_maps, strict=True):
            planes = viewed.place_in_image(window.numpy().reshape(-1, *viewed.view.values.shape))
            log_mua, log_error, log_tissue_error, std_over_passes = planes
            log_mua += np.log(viewed.stretch)
            outputs.append(
                NetworkOutputs(log_mua, log_error, log_tissue_error, std_over_passes, attention_map)
            )
        return outputs

    def _predict_pixels(self, hidden: Tensor, pixels: Tensor, scale: Tensor) -> Tensor:
        """From ``(pass, y, x, channel)`` on the network's grid to four planes of the window.

        `hidden` is interpolated a few rows at a time, since all of it would fill the memory.
        """
        rows, columns = pixels.shape[:2]
        passes, hidden_rows = hidden.shape[:2]
        hidden_row = (torch.arange(rows, device=self._device) + 0.5) * hidden_rows / rows - 0.5
        hidden_row = hidden_row.clamp(0, hidden_rows - 1.001)
        planes = hidden.new_empty(4, rows, columns)
        at_a_time = _PIXELS_AT_A_TIME["cpu" if self._device.type == "cpu" else "gpu"]
        for part in slices(rows, max(at_a_time // (passes * columns), 1)):
            above, share = hidden_row[part].long(), hidden_row[part].frac()[:, None, None]
            between = torch.lerp(hidden[:, above], hidden[:, above + 1], share).permute(0, 3, 1, 2)
            here = F.interpolate(between, (len(above), columns), mode="bilinear")
            outputs = self._network.predict(
                here.permute(0, 2, 3, 1).flatten(1, 2), pixels[part].view(1, -1, 2), scale
            )
            mean = outputs.mean(0)
            log_mua_std = (outputs[..., 0] - mean[:, 0]).square().mean(0).sqrt()
            planes[:, part] = torch.cat([mean.T, log_mua_std[None]]).view(4, -1, columns)
        return planes
