"""Structure with its uncertainty, from a visibility network. Any size works, in tiles."""

from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance
from ..data.images import plane_indices
from ..data.overlays import align_to
from ..data.stacks import evenly_sampled, read_plane
from ..errors import InputError
from ..learning.tasks.structure import sampled
from ..runtime.progress import track
from ..runtime.threads import slices
from ..settings.absorption import InferSettings
from .model import Model
from .result import ResultBuilder

SAMPLES = 20
UNSTABLE = 0.3
"""Pixels whose standard deviation exceeds this are not reliable; a full vein has a value of 1."""
_TILE, _OVERLAP = 640, 176
"""The overlap is wider than the network can see, so tiles leave no seam."""
_TOLERANCE = {"center_frequency_mhz": 1.2, "aperture_mm": 1.3}


class StructureModel(Model):
    """See `Model.predict`."""

    def _fill(
        self,
        result: ResultBuilder,
        image: xr.DataArray,
        spacing: float,
        mask: ArrayLike | None,
        labels: ArrayLike | None,
        options: InferSettings,
    ) -> dict[str, Any]:
        self._refuse_knowledge(options)
        self._check(image, spacing)
        samples, shape = options.samples or SAMPLES, image.shape[-2:]
        media = align_to(np.ones(shape) if mask is None else mask, image, "mask")
        surveyed = np.nan_to_num(
            [read_plane(image, plane) for plane in evenly_sampled(plane_indices(image))]
        )
        level = np.sqrt(np.mean(np.square(surveyed)))
        own = float(np.clip(spacing, *self.card.pixel_mm or (spacing, spacing)))
        seen = tuple(max(round(side * spacing / own), 1) for side in shape)
        for plane in track("Restoring", result.wanted(plane_indices(image)) if level else []):
            values, medium = read_plane(image, plane), media[plane] != 0
            tensor = torch.tensor(
                np.nan_to_num(values) / level, dtype=torch.float32, device=self.device
            )
            both = _resized(self._tiled(_resized(tensor[None, None], seen), samples), shape)
            estimate, std = np.where(medium, both[0].clamp(min=0).cpu().numpy(), np.nan)
            std *= self.card.calibration[0]
            result.add(
                plane,
                estimate=estimate,
                uncertainty=std,
                reliable=(std < UNSTABLE) & np.isfinite(values),
                mask=medium,
            )
        return {"passes": samples}

    def _check(self, image: xr.DataArray, spacing: float) -> None:
        card, probe = self.card, read_provenance(image).acquisition.summary
        attrs = probe.model_dump(exclude_none=True) if probe else {}
        remedy = (
            "run qpat simulate --kind veins {} --out set.h5, then qpat train set.h5 --out MODEL"
        )
        differs = [
            name
            for name, factor in _TOLERANCE.items()
            if name in attrs
            and name in card.probe
            and not 1 / factor <= attrs[name] / card.probe[name] <= factor
        ]
        if differs or (probe and not probe.linear and "aperture_mm" in card.probe):
            known = ", ".join(
                f"{name} = {card.probe[name]:.3g}" for name in _TOLERANCE if name in card.probe
            )
            raise InputError(
                f"The image is from {attrs.get('description', 'another probe')}, and {self.name} "
                f"knows a line with {known}; {remedy.format('--probe PROBE')}."
            )
        if card.pixel_mm and spacing > 1.6 * card.pixel_mm[1]:
            raise InputError(
                f"Pixels of {spacing:g} mm lose the waves that the model {self.name} reads; "
                f"reconstruct with pixels of {card.pixel_mm[1]:g} mm."
            )
        if probe and probe.middle_mm and (known_depths := card.reach_mm):
            depths = abs(image["y"].values[[0, -1]] - probe.middle_mm[1])
            if depths.min() < known_depths[0] - spacing or depths.max() > known_depths[1] + spacing:
                raise InputError(
                    f"The image lies {depths.min():.3g} to {depths.max():.3g} mm deep, and "
                    "{} knows {:.3g} to {:.3g} mm; crop it, or ".format(self.name, *known_depths)
                    + remedy.format(f"--depth-mm {depths.min():.3g}-{depths.max():.3g}")
                    + "."
                )

    def _tiled(self, image: torch.Tensor, samples: int) -> torch.Tensor:
        """The mean and the std, as two channels."""
        rows, columns = image.shape[-2:]
        multiple = 2 ** len(self.card.widths)
        image = F.pad(image, (0, -columns % multiple, 0, -rows % multiple))
        both = image.new_empty(1, 2, *image.shape[-2:])
        for parts in product(*(slices(side, _TILE) for side in image.shape[-2:])):
            wide = [slice(max(part.start - _OVERLAP, 0), part.stop + _OVERLAP) for part in parts]
            kept = [
                slice(p.start - w.start, p.stop - w.start) for p, w in zip(parts, wide, strict=True)
            ]
            drawn = sampled(self._network, image[..., wide[0], wide[1]], samples)
            both[..., parts[0], parts[1]] = torch.stack(drawn, 1)[..., kept[0], kept[1]]
        return both[..., :rows, :columns]


def _resized(images: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    if images.shape[-2:] == shape:
        return images
    return F.interpolate(images.cpu(), shape, mode="bicubic", antialias=True).to(images.device)
