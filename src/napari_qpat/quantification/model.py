"""A trained network, ready to predict."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import xarray as xr
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from ..data.images import square_pixel_size
from ..data.provenance import EstimationStep
from ..data.volumes import is_volume
from ..errors import InputError
from ..learning.card import SHIPPED, AnyCard
from ..runtime.device import describe_device
from ..settings.absorption import InferSettings
from ..settings.docstrings import lists_settings
from .driver import estimate_stack
from .estimator import Estimator
from .network import NetworkEstimator, is_for_scanners
from .priors import OpticalPriors
from .published import PublishedEstimator
from .slice_by_slice import require_slices, slice_by_slice
from .structure import StructureEstimator

_ESTIMATORS: dict[str, Callable[..., Estimator]] = {
    "absorption": NetworkEstimator,
    "published": PublishedEstimator,
    "structure": StructureEstimator,
}
"""What puts a network to use, by the task that it learned."""
_CHOSEN_ON_LOADING = ("model", "device")


@cache
def _numpy_blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


class Model:
    """A trained network, as `load_model` gives it.

    Attributes
    ----------
    name
        That of its file.
    card
        What it takes and gives (`input_quantity`, `output_quantity`), what it `assumes`, its
        held-out `scores`, and the commands that it was `made_by`.
    device
        Where it runs: "cpu", "cuda" or "mps".
    checksum
        The SHA-256 of its file.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> card = qpat.load_model("visibility").card
    >>> card.input_quantity, card.output_quantity
    ('modulated', 'structure')
    """

    def __init__(self, path: Path, network: Any, card: AnyCard, checksum: str, device: str) -> None:
        self.name, self.card, self.checksum, self.device = path.stem, card, checksum, device
        self._name_in_recipes = self.name if path.parent == SHIPPED.resolve() else str(path)
        self._network = network

    def __repr__(self) -> str:
        return f"Model({self.name!r} on {self.device}: assumes {self.card.assumes})"

    @lists_settings(InferSettings, without=_CHOSEN_ON_LOADING)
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

        A setting that the model cannot use is refused.

        Parameters
        ----------
        image
            ``([frame,] [wavelength,] y, x)`` with square pixels in mm, at any overall scale. All
            images of a stack are taken to share one. A volume from `stack_slices` is taken slice by
            slice, and any other is refused.
        mask
            Non-zero in the sample. For µa it is found by default, once for each position.
        samples
            The number of Monte Carlo passes; 1 is one plain pass and nothing else. For µa each
            pass sees the image rotated or mirrored another way, up to the eight that there are.
        labels
            Painted tissues, which need not cover the sample. `ring` fits each one's µa to the
            image. Other models take them only with `known_mua` or `grueneisen`, which name them.
        frames
            Return only these, with the scale and the masks of the whole stack.

        Returns
        -------
        Dataset
            `estimate`; `uncertainty`, one standard deviation; `reliable`; and `mask`, outside
            which values are NaN. For µa, `shared_uncertainty` is the part of the uncertainty
            that a tissue's pixels have in common.

        References
        ----------
        Wang, Tao and Zhao, Photoacoustics (2024), doi:10.1016/j.pacs.2024.100609, for µa.
        Godefroy, Arnal and Bossy, Photoacoustics (2021), doi:10.1016/j.pacs.2020.100218, for
        structure.

        Examples
        --------
        A disc of 0.02/mm with an inclusion of 0.2/mm, lit all round:

        >>> import numpy as np, napari_qpat as qpat
        >>> y, x = (np.indices((64, 64)) - 31.5) * 0.4
        >>> sample, inclusion = np.hypot(x, y) < 12, np.hypot(x - 5, y) < 3
        >>> mua = qpat.as_image(0.02 * sample + 0.18 * inclusion, spacing_mm=0.4)
        >>> fluence = qpat.fluence(mua, 1.0 * sample, ["top", "bottom", "left", "right"])
        >>> result = qpat.load_model("disc").predict(mua * fluence.values, samples=1)
        >>> print(f"{result.estimate.values[inclusion].mean():.1f} {result.estimate.units}")
        0.2 1/mm
        """
        for name in _CHOSEN_ON_LOADING:
            if name in settings:
                raise InputError(
                    f"The {name} is chosen when a model is loaded; give it to load_model."
                )
        require_slices(image, f"the model {self.name}")
        if is_volume(image):
            predict = partial(self.predict, samples=samples, **settings)
            return slice_by_slice(predict, image, frames, mask=mask, labels=labels)
        options = InferSettings(samples=samples, **settings)
        if options.center_frequency_mhz and self.card.task != "structure":
            raise InputError(
                f"The model {self.name} cannot use center_frequency_mhz; leave it out."
            )
        self._check_image(image)
        estimator = _ESTIMATORS[self.card.task](self.name, self._network, self.card, image, options)
        priors = OpticalPriors(image, options, labels, fits_labels=is_for_scanners(self.card))
        # numpy's BLAS threads spin after the smallest product, on the cores that torch needs.
        with torch.inference_mode(), _numpy_blas().limit(limits=1):
            return estimate_stack(image, estimator, priors, self._step(options), mask, frames)

    def _check_image(self, image: xr.DataArray) -> None:
        square_pixel_size(image)
        wanted = self.card.input_quantity
        quantity = image.attrs.get("quantity", wanted)
        if quantity == wanted:
            return
        if quantity in ("modulated", "envelope"):
            other = f"train a model on a set from qpat simulate --kind veins --images {quantity}"
        elif quantity == "pressure":
            other = "use the model ring"
        else:
            other = "choose another image"
        raise InputError(
            f"The image holds {quantity} and the model {self.name} takes {wanted}; reconstruct it "
            f"by DAS with the output {wanted}, or {other}."
        )

    def _step(self, options: InferSettings) -> EstimationStep:
        chosen = {"model": self._name_in_recipes, "device": self.device}
        return EstimationStep(
            name="infer",
            settings=options.model_dump(mode="json") | chosen,
            files={"model": self.checksum},
            model=self.name,
            assumes=self.card.assumes,
            trained_on_measured_data=self.card.seen_measured_data,
            device=describe_device(self.device),
        )
