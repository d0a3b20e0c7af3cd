"""What networks and physics alike return."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import input_provenance, with_provenance
from ..data.images import quantity_attrs
from ..data.overlays import align_to
from ..data.provenance import Provenance, Step
from ..data.stacks import Plane
from ..errors import InputError
from ..runtime.limits import require_memory

UNRELIABLE = 1.0
"""A µa whose standard deviation exceeds this share of it says nothing."""


class ResultBuilder:
    """Collects the planes of some `frames` of an image, and becomes a Dataset."""

    def __init__(self, image: xr.DataArray, quantity: str, frames: slice | None = None) -> None:
        self._is_part = frames is not None
        frames = frames if frames and "frame" in image.dims else slice(None)
        self._frames = range(image.sizes.get("frame", 0))[frames]
        self._image = image.isel(frame=frames, missing_dims="ignore")
        require_memory(
            16 * self._image.size + 600 * np.prod(image.shape[-2:]),
            "The result",
            "use fewer frames",
        )
        spread = f"{quantity} std"
        self._quantities = {
            "estimate": quantity,
            "uncertainty": spread,
            "shared_uncertainty": spread,
        }
        self._arrays: dict[str, np.ndarray] = {}

    def wanted(self, group: list[Plane]) -> list[Plane]:
        """Those of some planes that lie in the frames."""
        return [plane for plane in group if not self._frames or plane[0] in self._frames]

    def add(self, plane: Plane, **values: np.ndarray) -> None:
        """Set one plane of each named variable."""
        place = (self._frames.index(plane[0]), *plane[1:]) if self._frames else plane
        for name, part in values.items():
            if name not in self._arrays:
                blank = False if part.dtype == bool else np.float32(np.nan)
                self._arrays[name] = np.full(self._image.shape, blank)
            self._arrays[name][place] = part

    def dataset(self, provenance: Provenance) -> xr.Dataset:
        """The variables, each with this history."""
        if not self._arrays and self._is_part:  # the rest of the stack may have signal
            shared = ["shared_uncertainty"] * (self._quantities["estimate"] == "absorption")
            for name in ("estimate", "uncertainty", *shared, "reliable", "mask"):
                blank = np.float32(np.nan) if name in self._quantities else False
                self._arrays[name] = np.full(self._image.shape, blank)
        if not self._arrays:
            raise InputError(
                "The image is blank within the mask; give one with signal in the medium."
            )
        variables = {}
        for name, values in self._arrays.items():
            quantity = "mask" if values.dtype == bool else self._quantities.get(name, name)
            inherited = {k: v for k, v in self._image.attrs.items() if k != "quantity"}
            attrs = quantity_attrs(quantity, **inherited)
            variable = xr.DataArray(values, self._image.coords, self._image.dims, attrs=attrs)
            variables[name] = with_provenance(variable, provenance)
        return xr.Dataset(variables)


def boolean_mask(mask: ArrayLike, image: xr.DataArray) -> np.ndarray:
    """A mask as booleans in the image's shape. One that serves all planes is held only once."""
    aligned = align_to(mask, image, "mask")
    distinct = aligned[tuple(slice(None) if step else slice(1) for step in aligned.strides)]
    return np.broadcast_to(distinct != 0, image.shape)


def hide_unstable(result: xr.Dataset, max_std: float) -> xr.Dataset:
    """A result in which a std over `max_std` is not reliable; for µa, over that share of it."""
    estimate, uncertainty, reliable = result["estimate"], result["uncertainty"], result["reliable"]
    limit = max_std * estimate if estimate.attrs.get("quantity") == "absorption" else max_std
    step = Step(name="threshold", settings={"max_std": float(max_std)})
    provenance = input_provenance(estimate, uncertainty, reliable).then(step)
    result = result.assign(reliable=reliable.copy(data=(reliable & (uncertainty <= limit)).values))
    return xr.Dataset({name: with_provenance(one, provenance) for name, one in result.items()})
