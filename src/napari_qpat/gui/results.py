"""The layers that show an estimate or an unmixing."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from ..data.history import read_provenance
from ..data.quantity_names import in_symbols
from ..data.tissues import Tissue
from ..measure.table import main_variable
from ..reporting.display import reliable_only
from .label_sources import one_for_all_frames
from .layers import LayerData, layer_data
from .tissue_layers import tissue_options

_ESTIMATE_AND_ERRORS = ("estimate", "uncertainty", "shared_uncertainty", "spectral_uncertainty")
"""These get no layers as they are: the first two show where they are reliable."""
_SKIN_COLOUR = "#00e0c0"
_OXYGEN_MAPS = ("so2", "so2_uncertainty", "amplitude", "mask")


def result_layers(result: xr.Dataset, name: str, like: Any = None) -> list[LayerData]:
    """A result's layers, ending in its standard deviation, its estimate and its mask.

    Unreliable pixels are left out. Only the estimate and an outline, if any, start visible. The
    estimate's layer holds the whole result.
    """
    mask = _outline(result["mask"])
    what = "structure" if result["estimate"].attrs.get("quantity") == "structure" else "µa"
    hidden = [
        layer_data(image, f"{name} {variable}", like)
        for variable, image in result.items()
        if _is_side_map(str(variable), image)
    ]
    hidden.append(layer_data(reliable_only(result, "uncertainty"), f"{name} {what} std", like))
    estimate = layer_data(reliable_only(result, "estimate"), f"{name} {what}", like, result=result)
    outline = layer_data(mask, f"{name} mask", like)
    for layer in hidden:
        layer.options["visible"] = False
    outline.options["visible"] = not bool(mask.all())
    return [*hidden, estimate, outline]


def oxygen_layers(maps: xr.Dataset, name: str) -> list[LayerData]:
    """The layers of `oxygenation_map`, ending in sO₂, which holds them all, and its mask."""
    std = layer_data(maps["so2_uncertainty"], f"{name} sO₂ std")
    std.options["visible"] = False
    so2, mask = layer_data(maps["so2"], f"{name} sO₂", result=maps), _outline(maps["mask"])
    if "amplitude" not in maps:
        return [std, so2, layer_data(mask, f"{name} mask")]
    amplitude = layer_data(maps["amplitude"], f"{name} amplitude")
    skin = layer_data(mask, f"{name} under the skin")
    skin.options.update(tissue_options({1: Tissue(colour=_SKIN_COLOUR)}), opacity=1)
    return [std, amplitude, so2, skin]


def _outline(mask: xr.DataArray) -> xr.DataArray:
    """One outline to correct, not one per frame, if they are all the same."""
    if (mask == mask[(0,) * (mask.ndim - 2)]).all():
        return one_for_all_frames(mask.isel(wavelength=0, missing_dims="ignore", drop=True))
    return mask


def _is_side_map(variable: str, image: xr.DataArray) -> bool:
    """Whether a variable is a map in its own right, such as the fluence."""
    qualifies_estimate = image.dtype == bool or image.attrs.get("quantity") == "mask"
    return not qualifies_estimate and variable not in _ESTIMATE_AND_ERRORS


def find_result(images: Mapping[str, xr.DataArray]) -> xr.Dataset:
    """Those of a file's images that were made together with its estimate or its map of sO₂."""
    if main_variable(images) == "so2":
        return xr.Dataset({name: images[name] for name in _OXYGEN_MAPS if name in images})
    if not {"estimate", "uncertainty", "reliable", "mask"} <= set(images):
        return xr.Dataset()
    estimate = images["estimate"]
    made = read_provenance(estimate)

    def belongs(name: str, image: xr.DataArray) -> bool:
        if name in (*_ESTIMATE_AND_ERRORS, "reliable", "mask"):
            return True
        own = read_provenance(image)
        same_run = own.estimation == made.estimation and own.acquisition == made.acquisition
        is_estimated = own.estimation is not None and own.unmixing is None
        return is_estimated and same_run and image.dims == estimate.dims

    return xr.Dataset({name: image for name, image in images.items() if belongs(name, image)})


def unmixed_layers(maps: xr.Dataset, like: Any) -> list[LayerData]:
    """The maps as layers, with only the last, sO₂ if there is one, visible."""
    made = []
    for name in sorted(map(str, maps), key=lambda one: (one == "so2", one != "residual")):
        absorber = name.removesuffix("_uncertainty")
        title = f"{like.name} {in_symbols(absorber)}"
        made.append(layer_data(maps[name], title if name == absorber else f"{title} std", like))
    for layer in made[:-1]:
        layer.options["visible"] = False
    return made
