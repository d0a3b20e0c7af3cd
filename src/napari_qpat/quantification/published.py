"""µa from the published EAPNet, exactly as its authors run it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr

from ..data.images import square_pixel_size
from ..data.provenance import Scale
from ..errors import InputError
from ..learning.card import PublishedCard
from ..learning.view import symmetric_views, undo_symmetries
from ..settings.absorption import InferSettings
from .estimator import MOST_RELATIVE_STD, PlaneEstimate, PlaneInput
from .outline import doubt_surface
from .priors import refuse_other_settings, require_quantitative

_MOST_PASSES = 4
"""The symmetries that keep the shape of an image that is not square."""


class PublishedEstimator:
    """An `Estimator` for the task "published": one plain pass on the image over its own peak.

    This network forecasts no error. The uncertainty is how far passes on the mirrored image
    differ from the first, joined with the held-out error where the model was trained here.
    """

    quantity = "absorption"
    scale_origin: Scale | None = "inferred for each image"
    follow_changes = None
    batch = 1

    def __init__(
        self,
        name: str,
        network: Any,
        card: PublishedCard,
        image: xr.DataArray,
        settings: InferSettings,
    ) -> None:
        refuse_other_settings(name, settings, usable={"samples", "attention"})
        require_quantitative(image)
        self._name, self._network, self._card, self._settings = name, network, card, settings
        self._spacing = square_pixel_size(image)
        self._device = next(network.parameters()).device
        self._passes = min(settings.samples or _MOST_PASSES, _MOST_PASSES, card.symmetries)
        self.details: dict[str, str | int] = {"passes": self._passes}

    def find_mask(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """This network has no part that outlines the sample."""
        raise InputError(f"The model {self._name} cannot find the sample; give a mask.")

    def find_scale(self, planes: Iterable[PlaneInput]) -> None:
        """Each image is divided by its own peak, so a stack shares no scale."""

    def estimate(self, planes: Sequence[PlaneInput], scale: None) -> list[PlaneEstimate | None]:
        """µa of each plane."""
        return [self._estimate(plane) for plane in planes]

    def _estimate(self, plane: PlaneInput) -> PlaneEstimate | None:
        values, inside = plane.values, plane.sample_mask
        if not np.any(values[inside] > 0):
            return None
        pressure = (np.nan_to_num(values) / np.nanmax(values)).astype(np.float32)
        outputs, attention = self._network(
            symmetric_views(pressure[None], self._passes).to(self._device),
            symmetric_views(inside[None], self._passes).to(self._device),
        )
        passes = torch.cat(undo_symmetries(outputs.cpu())).numpy()
        mua = np.where(inside, passes[0], np.nan)
        variance = np.square(passes - mua).sum(0) / max(self._passes - 1, 1)
        std = np.sqrt(variance + (self._card.relative_std * mua) ** 2)
        return PlaneEstimate(
            estimate=mua,
            uncertainty=std,
            shared_uncertainty=std,
            reliable=(std < MOST_RELATIVE_STD * mua) & np.isfinite(values),
            mask=inside,
            attention=attention[0, 0].cpu().numpy() if self._settings.attention else None,
            doubts=(doubt_surface(np.nan_to_num(values), inside, self._spacing),),
        )
