"""Structure with its uncertainty, from a visibility network. Any size works, in tiles."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import xarray as xr

from ..data.history import read_provenance
from ..data.images import square_pixel_size
from ..data.provenance import Scale
from ..errors import InputError
from ..learning.card import StructureCard
from ..learning.tasks.structure import monte_carlo_passes
from ..runtime.threads import slices
from ..settings.absorption import InferSettings
from .estimator import PlaneEstimate, PlaneInput
from .priors import refuse_other_settings

_PASSES = 20
_MOST_STD = 0.3
"""Pixels whose standard deviation exceeds this are not reliable; a full vein has a value of 1."""
_TILE, _OVERLAP = 640, 176
"""In pixels. The overlap is wider than the network can see, so tiles leave no seam."""
_PROBE_TOLERANCE = {"center_frequency_mhz": 1.2, "aperture_mm": 1.3}
"""The factors by which a probe may differ from that of training. Empirical."""
_PIXEL_TOLERANCE = 1.6
"""A wave is five pixels of training long. Pixels this much larger leave it about three."""
_RETRAIN = "run qpat simulate --kind veins {} --out set.h5, then qpat train set.h5 --out MODEL"


class StructureEstimator:
    """An `Estimator` for the task "structure". Its scale is the images' root mean square."""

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
        refuse_other_settings(name, settings, usable={"samples"})
        self._name, self._network, self._card = name, network, card
        self._device = next(network.parameters()).device
        spacing = square_pixel_size(image)
        self._check_probe(image)
        self._check_field(image, spacing)
        self._shape = image.shape[-2:]
        trained_spacing = float(np.clip(spacing, *card.pixel_mm)) if card.pixel_mm else spacing
        self._network_shape = tuple(
            max(round(side * spacing / trained_spacing), 1) for side in self._shape
        )
        self._passes = settings.samples or _PASSES
        self.details: dict[str, str | int] = {"passes": self._passes}

    def find_mask(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """The whole field."""
        return np.ones(self._shape, bool)

    def find_scale(self, planes: Iterable[PlaneInput]) -> float:
        """The root mean square of the planes; 0 if there are none."""
        values = np.nan_to_num([plane.values for plane in planes])
        return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0

    def estimate(self, plane: PlaneInput, scale: float | None) -> PlaneEstimate | None:
        """The structure of one plane."""
        rms = self.find_scale([plane]) if scale is None else scale
        if not rms:
            return None
        values = np.nan_to_num(plane.values) / rms
        image = torch.tensor(values, dtype=torch.float32, device=self._device)[None, None]
        restored = _resample(self._restore(_resample(image, self._network_shape)), self._shape)
        estimate, std = np.where(plane.sample_mask, restored[0].clamp(min=0).cpu().numpy(), np.nan)
        std *= self._card.std_factor
        return PlaneEstimate(
            estimate=estimate,
            uncertainty=std,
            reliable=(std < _MOST_STD) & np.isfinite(plane.values),
            mask=plane.sample_mask,
        )

    def _restore(self, image: torch.Tensor) -> torch.Tensor:
        """The mean and the std as two channels, a tile at a time."""
        rows, columns = image.shape[-2:]
        multiple = 2 ** len(self._card.widths)
        image = F.pad(image, (0, -columns % multiple, 0, -rows % multiple))
        height, width = image.shape[-2:]
        restored = image.new_empty(1, 2, height, width)
        for tile_rows, tile_columns in product(slices(height, _TILE), slices(width, _TILE)):
            wide_rows, kept_rows = _with_overlap(tile_rows)
            wide_columns, kept_columns = _with_overlap(tile_columns)
            tile = image[..., wide_rows, wide_columns]
            outputs = monte_carlo_passes(self._network, self._card, tile, self._passes)
            restored[..., tile_rows, tile_columns] = outputs[..., kept_rows, kept_columns]
        return restored[..., :rows, :columns]

    def _check_probe(self, image: xr.DataArray) -> None:
        probe, trained = read_provenance(image).acquisition.summary, self._card.probe
        if probe is None:
            return
        suits = probe.linear or "aperture_mm" not in trained
        for name, tolerance in _PROBE_TOLERANCE.items():
            value = getattr(probe, name)
            if value is not None and name in trained:
                suits = suits and 1 / tolerance <= value / trained[name] <= tolerance
        if not suits:
            known = ", ".join(f"{name} = {value:.3g}" for name, value in trained.items())
            raise InputError(
                f"The image is from {probe.description}, and the model {self._name} knows a "
                f"linear probe with {known}; {_RETRAIN.format('--probe PROBE')}."
            )

    def _check_field(self, image: xr.DataArray, spacing: float) -> None:
        card, probe = self._card, read_provenance(image).acquisition.summary
        if card.pixel_mm and spacing > _PIXEL_TOLERANCE * max(card.pixel_mm):
            raise InputError(
                f"Pixels of {spacing:g} mm lose the waves that the model {self._name} reads; "
                f"reconstruct with pixels of {max(card.pixel_mm):g} mm."
            )
        if not (probe and probe.middle_mm and card.reach_mm):
            return
        nearest, furthest = sorted(abs(image["y"].values[[0, -1]] - probe.middle_mm[1]))
        least, greatest = card.reach_mm
        if nearest < least - spacing or furthest > greatest + spacing:
            retrain = _RETRAIN.format(f"--depth-mm {nearest:.3g}-{furthest:.3g}")
            raise InputError(
                f"The image lies {nearest:.3g} to {furthest:.3g} mm deep, and the model "
                f"{self._name} knows {least:.3g} to {greatest:.3g} mm; crop it, or {retrain}."
            )


def _with_overlap(tile: slice) -> tuple[slice, slice]:
    """A tile's pixels with those round them, and where in these its own lie."""
    start = max(tile.start - _OVERLAP, 0)
    return slice(start, tile.stop + _OVERLAP), slice(tile.start - start, tile.stop - start)


def _resample(images: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    if images.shape[-2:] == shape:
        return images
    return F.interpolate(images.cpu(), shape, mode="bicubic", antialias=True).to(images.device)
