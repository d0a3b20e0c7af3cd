"""µa from the published EAPNet, exactly as its authors run it."""

from typing import Any

import numpy as np
import torch
import xarray as xr
from numpy.typing import ArrayLike

from ..data.images import plane_indices
from ..data.overlays import align_to
from ..data.stacks import read_plane
from ..errors import InputError
from ..learning.view import turned, turned_back
from ..runtime.progress import track
from ..settings.absorption import InferSettings
from .model import Model
from .result import UNRELIABLE, ResultBuilder


class PublishedModel(Model):
    """The estimate is one plain pass on the image over its own peak.

    This network forecasts no error. The uncertainty is how far passes on the mirrored image
    differ from it, joined with the held-out error where the model was trained here.
    """

    def _fill(
        self,
        result: ResultBuilder,
        image: xr.DataArray,
        spacing: float,
        mask: ArrayLike | None,
        labels: ArrayLike | None,
        options: InferSettings,
    ) -> dict[str, Any]:
        self._refuse_knowledge(options, "attention")
        if mask is None:
            raise InputError(f"The model {self.name} cannot find the medium; give a mask.")
        media, turns = (
            align_to(mask, image, "mask"),
            min(options.samples or 4, 4, self.card.symmetries),
        )
        for plane in track("Estimating µa", result.wanted(plane_indices(image))):
            values, medium = read_plane(image, plane), media[plane] != 0
            if not np.any(values[medium] > 0):
                continue
            pressure = (np.nan_to_num(values) / np.nanmax(values)).astype(np.float32)
            inputs = (
                np.stack([turned(one[None], turn) for turn in range(turns)])
                for one in (pressure, medium)
            )
            outputs, attention = self._network(
                *(torch.from_numpy(one).to(self.device) for one in inputs)
            )
            passes = np.stack(
                [turned_back(one[0], turn).numpy() for turn, one in enumerate(outputs.cpu())]
            )
            mua = np.where(medium, passes[0], np.nan)
            differing = np.square(passes - mua).sum(0) / max(turns - 1, 1)
            std = np.sqrt(differing + (self.card.calibration[0] * mua) ** 2)
            reliable = (std < UNRELIABLE * mua) & np.isfinite(values)
            result.add(
                plane,
                estimate=mua,
                uncertainty=std,
                shared_uncertainty=std,
                reliable=reliable,
                mask=medium,
            )
            if options.attention:
                result.add(plane, attention=attention[0, 0].cpu().numpy())
        return {"scale": "inferred for each image", "passes": turns}
