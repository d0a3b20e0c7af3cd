"""A network's or the physical estimate, from the settings that panel, command and recipe share."""

import xarray as xr
from numpy.typing import ArrayLike

from ..errors import InputError
from ..settings.absorption import InferSettings, InvertSettings
from .result import check_frames


def estimate(
    image: xr.DataArray,
    settings: InferSettings | InvertSettings,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    frames: slice | None = None,
    musp: ArrayLike | None = None,
) -> xr.Dataset:
    """The result of one step, which records its settings. `frames` are those to return.

    Each method is imported when it is used, since the inversion need not wait for torch.
    """
    check_frames(image, frames)  # before the seconds that torch takes to load
    if isinstance(settings, InferSettings):
        from .loading import load_model

        if musp is not None:
            raise InputError(
                "A network takes µs′ as one number, not as a map; give musp so, or use the "
                "inversion by physics."
            )
        options = settings.model_dump(exclude={"model", "device"}, exclude_defaults=True)
        model = load_model(settings.model, settings.device)
        return model.predict(image, mask, labels=labels, frames=frames, **options)
    from .inversion import run_inversion

    return run_inversion(image, settings, mask, labels, frames, musp)
