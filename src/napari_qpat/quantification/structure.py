"""Structure with its uncertainty, from a visibility network. Any size works, in tiles."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import xarray as xr

from ..data.images import square_pixel_size
from ..data.provenance import Scale
from ..learning.card import StructureCard
from ..learning.tasks.structure import monte_carlo_passes
from ..learning.whitening import network_input
from ..runtime.device import images_at_once, send
from ..runtime.threads import parallel_map, slices
from ..settings.absorption import InferSettings
from .estimator import PlaneEstimate, PlaneInput
from .priors import refuse_other_settings
from .structure_scope import find_scope

_PASSES = 20
_MOST_STD = 0.3
"""Pixels whose standard deviation exceeds this are not reliable; a full vein has a value of 1."""
_TILE, _OVERLAP = 640, 176
"""In pixels. The overlap is wider than the network can see, so tiles leave no seam."""
_BYTES_PER_PIXEL = 1024
"""To allow for the layers of a network, with room for wider ones than the shipped."""


class StructureEstimator:
    """An `Estimator` for the task "structure". Its scale is the images' root mean square.

    A whitened input has no scale, so there each plane stands alone.
    """

    quantity = "structure"
    scale_origin: Scale | None = None
    follow_changes = None

    def __init__(
        self,
        name: str,
        network: Any,
        card: StructureCard,
        image: xr.DataArray,
        settings: InferSettings,
    ) -> None:
        usable = {"samples", "center_frequency_mhz"} if card.pixel_wavelengths else {"samples"}
        refuse_other_settings(name, settings, usable)
        self._network, self._card = network, card
        self._device = next(network.parameters()).device
        self._scope = find_scope(name, card, image, settings.center_frequency_mhz)
        self._shape = image.shape[-2:]
        zoom = square_pixel_size(image) / self._scope.spacing_mm
        self._upright_shape = self._shape[::-1] if self._scope.turns % 2 else self._shape
        self._network_shape = tuple(max(round(side * zoom), 1) for side in self._upright_shape)
        pixels = max(math.prod(self._shape), math.prod(self._network_shape))
        self.batch = images_at_once(str(self._device), _BYTES_PER_PIXEL * pixels)
        self._passes = settings.samples or _PASSES
        self.details: dict[str, str | int] = {"passes": self._passes, **self._scope.details}

    def find_mask(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """The whole field."""
        return np.ones(self._shape, bool)

    def find_scale(self, planes: Iterable[PlaneInput]) -> float:
        """The root mean square of the planes; 0 if there are none."""
        values = np.nan_to_num([plane.values for plane in planes])
        return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0

    def estimate(
        self, planes: Sequence[PlaneInput], scale: float | None
    ) -> list[PlaneEstimate | None]:
        """The structure of each plane."""
        inputs = parallel_map(lambda plane: self._network_input(plane, scale), planes)
        shown = [number for number, channels in enumerate(inputs) if channels is not None]
        if not shown:
            return [None] * len(planes)
        restored = self._restore(np.stack([one for one in inputs if one is not None])).cpu()
        maps = dict(zip(shown, restored.split(1), strict=True))
        return parallel_map(
            lambda number: self._result(planes[number], maps[number]) if number in maps else None,
            range(len(planes)),
        )

    def _network_input(self, plane: PlaneInput, scale: float | None) -> np.ndarray | None:
        rms = self.find_scale([plane]) if scale is None or self._card.whitened else scale
        if not rms:
            return None
        upright = np.rot90(np.nan_to_num(plane.values) / rms, self._scope.turns)
        image = torch.from_numpy(upright.astype(np.float32, order="C"))[None, None]
        image = _resample(image, self._network_shape)
        return network_input(image[0, 0].numpy(), self._card.whitened)

    def _result(self, plane: PlaneInput, restored: torch.Tensor) -> PlaneEstimate:
        restored = _resample(restored, self._upright_shape)
        maps = np.rot90(restored[0].clamp(min=0).numpy(), -self._scope.turns, axes=(1, 2))
        estimate, std = np.where(plane.sample_mask, maps, np.nan)
        std *= self._card.std_factor
        return PlaneEstimate(
            estimate=estimate,
            uncertainty=std,
            reliable=(std < _MOST_STD) & np.isfinite(plane.values) & self._scope.known,
            mask=plane.sample_mask,
        )

    def _restore(self, channels: np.ndarray) -> torch.Tensor:
        """Each image's mean and std as two channels, a tile at a time."""
        rows, columns = channels.shape[-2:]
        multiple = 2 ** len(self._card.widths)
        padding = (0, 0), (0, 0), (0, -rows % multiple), (0, -columns % multiple)
        # Where noise is raised to the level of the rest, the edge of a blank margin is a vessel.
        padded = np.pad(channels, padding, "symmetric" if self._card.whitened else "constant")
        image = send(padded, self._device)
        height, width = image.shape[-2:]
        restored = image.new_empty(len(image), 2, height, width)
        for tile_rows, tile_columns in product(slices(height, _TILE), slices(width, _TILE)):
            wide_rows, kept_rows = _with_overlap(tile_rows)
            wide_columns, kept_columns = _with_overlap(tile_columns)
            tile = image[..., wide_rows, wide_columns]
            outputs = monte_carlo_passes(self._network, self._card, tile, self._passes)
            restored[..., tile_rows, tile_columns] = outputs[..., kept_rows, kept_columns]
        return restored[..., :rows, :columns]


def _with_overlap(tile: slice) -> tuple[slice, slice]:
    """A tile's pixels with those round them, and where in these its own lie."""
    start = max(tile.start - _OVERLAP, 0)
    return slice(start, tile.stop + _OVERLAP), slice(tile.start - start, tile.stop - start)


def _resample(images: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    if images.shape[-2:] == shape:
        return images
    return F.interpolate(images, shape, mode="bicubic", antialias=True)
