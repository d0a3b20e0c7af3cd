"""What all kinds of model share."""

from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from typing import Any

import torch
import xarray as xr
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from ..data.history import input_provenance, medium_steps
from ..data.images import square_pixel_size
from ..data.overlays import align_to
from ..data.provenance import EstimationStep
from ..errors import InputError
from ..learning.card import SHIPPED, Card
from ..runtime.device import describe_device
from ..runtime.limits import within_memory
from ..settings.absorption import InferSettings
from .result import ResultBuilder, boolean_mask


@cache
def _numpy_blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


class Model(ABC):
    """A network with its `card`, on a `device`."""

    def __init__(self, path: Path, network: Any, card: Card, sha256: str, device: str) -> None:
        self.name, self.card, self.checksum, self.device = path.stem, card, sha256, device
        self._in_recipes = self.name if path.parent == SHIPPED.resolve() else str(path)
        self._network = network

    def __repr__(self) -> str:
        return f"Model({self.name!r} on {self.device}: assumes {self.card.assumes})"

    @within_memory("The estimate")
    def predict(
        self,
        image: xr.DataArray,
        mask: ArrayLike | None = None,
        samples: int | None = None,
        *,
        labels: ArrayLike | None = None,
        frames: slice | None = None,
        **settings: Any,
    ) -> xr.Dataset:
        """Estimate µa in 1/mm or, with a visibility model, structure.

        Parameters
        ----------
        image
            At any overall scale. All images of a stack are taken to share one.
        mask
            Non-zero in the medium. For µa it is found by default, once for each position.
        samples
            The number of Monte Carlo passes; 1 is one plain pass and nothing else. For µa each
            pass sees the image turned or mirrored another way, up to the eight that there are.
        labels
            The regions that `known_mua` and `grueneisen` refer to.
        frames
            Return only these, with the scale and the masks of the whole stack.
        **settings
            Other fields of `InferSettings`: what is known, such as `musp`, and `attention`.

        Returns
        -------
        Dataset
            `estimate`; `uncertainty`, one standard deviation; `reliable`; and `mask`, outside
            which values are NaN. For µa, `shared_uncertainty` is the part of the uncertainty
            that a tissue's pixels have in common.
        """
        options, spacing = InferSettings(samples=samples, **settings), square_pixel_size(image)
        if (
            quantity := image.attrs.get("quantity", self.card.input_quantity)
        ) != self.card.input_quantity:
            raise InputError(
                f"The image holds {quantity} and the model {self.name} takes "
                f"{self.card.input_quantity}; reconstruct it with das --output "
                f"{self.card.input_quantity}, or {self._other_model(quantity)}."
            )
        result = ResultBuilder(image, self.card.output_quantity, frames)
        # numpy's BLAS threads spin after the smallest product, on the cores that torch needs.
        with torch.inference_mode(), _numpy_blas().limit(limits=1):
            made = self._fill(result, image, spacing, mask, labels, options)
        step = EstimationStep(
            name="infer",
            settings=options.model_dump(mode="json")
            | {"model": self._in_recipes, "device": self.device},
            files={"model": self.checksum},
            model=self.name,
            assumes=self.card.assumes,
            scale=made.pop("scale", None),
            trained_on_measured_data=self.card.seen_measured_data,
            device=describe_device(self.device),
            details=made,
        )
        provenance = input_provenance(image)
        named = labels is not None and (options.known_mua or options.grueneisen)
        overlays = medium_steps(
            provenance,
            masks=None if mask is None else boolean_mask(mask, image),
            labels=align_to(labels, image, "labels")
            if labels is not None and named
            else None,
        )
        return result.dataset(provenance.then(*overlays, step))

    @staticmethod
    def _other_model(quantity: str) -> str:
        if quantity in ("modulated", "envelope"):
            return f"use a model from qpat simulate --kind veins --images {quantity} and qpat train"
        return "use the model ring" if quantity == "pressure" else "choose another image"

    @abstractmethod
    def _fill(
        self,
        result: ResultBuilder,
        image: xr.DataArray,
        spacing: float,
        mask: ArrayLike | None,
        labels: ArrayLike | None,
        options: InferSettings,
    ) -> dict[str, Any]:
        """Add every wanted plane to `result`, and return what else it should record."""

    def _refuse_knowledge(self, options: InferSettings, *allowed: str) -> None:
        if given := set(options.model_dump(exclude_defaults=True)) - {"samples", *allowed}:
            raise InputError(f"The model {self.name} cannot use {min(given)}; leave it out.")
