"""Absorption from the physics of light alone."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import input_provenance, medium_steps, read_provenance
from ..data.images import plane_indices, square_pixel_size
from ..data.overlays import align_to
from ..data.provenance import EstimationStep
from ..data.stacks import Plane, evenly_sampled, group_by_scale, read_plane
from ..errors import InputError
from ..io.checksums import file_checksum
from ..optics.transport import Light, coefficient, edge_profiles
from ..runtime.device import describe_device
from ..runtime.progress import track
from ..settings.absorption import InvertSettings
from .light_calibration import read_light
from .newton import PlaneOptics, Solution, solve_plane
from .priors import OpticalPriors
from .result import UNRELIABLE, ResultBuilder, boolean_mask

_ROUGHEST = 0.15
"""An image whose µa stays rougher than this is not one that this light explains."""


def invert_absorption(
    pressure: xr.DataArray, musp: xr.DataArray | float, light: Light, **settings: Any
) -> xr.DataArray:
    """Find the µa, in 1/mm, whose absorbed light is `pressure`. This is `invert`'s estimate."""
    return invert(pressure, musp, light, **settings)["estimate"].fillna(0)


def invert(
    pressure: xr.DataArray,
    musp: xr.DataArray | np.ndarray | float,
    light: Light,
    *,
    mask: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    frames: slice | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Solve µa·Φ(µa) = scale·pressure. It suits ideal or very good images.

    Parameters
    ----------
    pressure
        Initial pressure. Unless it is given or pinned, the scale is the one that makes µa
        flattest within tissues. All images of a stack share it.
    musp, light
        As for `fluence`; `light` may come from `calibrate_light`.
    mask
        Outside it, µs′ is 0.
    labels
        The regions that `known_mua` and `grueneisen` refer to.
    frames
        Return only these, with the scale of the whole stack.
    **settings
        Other fields of `InvertSettings`, such as `g`, `beam_width_mm`, `scale` or `known_mua`.

    Returns
    -------
    Dataset
        As a model's `predict`, with `fluence` too.
    """
    square_pixel_size(pressure)
    musp_map = None
    if isinstance(musp, Real) and musp > 0:
        settings["musp"] = float(musp)
    else:
        musp_map = musp
    profiles = edge_profiles(light)
    if isinstance(light, Mapping):
        settings["calibration"] = {edge: values.tolist() for edge, values in profiles.items()}
    else:
        settings["light"] = tuple(profiles)
    # A recipe without a mask takes the non-zero pixels, so the whole field has to be recorded.
    if mask is None and not _signal_fills_field(pressure):
        mask = np.ones(pressure.shape[-2:], bool)
    return run_inversion(pressure, InvertSettings(**settings), mask, labels, frames, musp_map)


def _nonzero_pixels(image: xr.DataArray) -> np.ndarray | None:
    """The sample in an ideal image, which is exactly zero round it; None for any other image."""
    if read_provenance(image).reconstruction:
        return None
    planes = evenly_sampled(plane_indices(image))
    values = np.nan_to_num([read_plane(image, plane) for plane in planes])
    return None if values.min() < 0 else values.max(0) > 0


def _signal_fills_field(image: xr.DataArray) -> bool:
    nonzero = _nonzero_pixels(image)
    return nonzero is not None and bool(nonzero.all())


def run_inversion(
    pressure: xr.DataArray,
    options: InvertSettings,
    mask: ArrayLike | None,
    labels: ArrayLike | None,
    frames: slice | None,
    musp_map: Any,
) -> xr.Dataset:
    """The step "invert". Without a mask, the sample is where an ideal image is not zero."""
    spacing = square_pixel_size(pressure)
    musp: Any = options.musp if musp_map is None else musp_map
    if musp is None:
        raise InputError("The inversion needs the sample's µs′; give musp.")
    recorded, files = options.model_dump(mode="json"), {}
    light: Any = options.calibration or options.light
    if isinstance(light, str):
        path = Path(light).expanduser().absolute()
        light = read_light(path)
        recorded["calibration"], files["calibration"] = str(path), file_checksum(path)
    sample_mask = _nonzero_pixels(pressure) if mask is None else mask
    if sample_mask is None:
        raise InputError(
            "The medium of a reconstructed image cannot be told from its zeros; give a mask."
        )
    if (quantity := pressure.attrs.get("quantity", "pressure")) != "pressure":
        raise InputError(f"The image holds {quantity}; reconstruct pressure, with das or fista.")
    if options.scale and options.known_mua:
        raise InputError("scale and known_mua both set the scale; give one of them.")
    known, scattering = (
        OpticalPriors(pressure, options, labels),
        coefficient(musp, pressure, "musp"),
    )
    inside = boolean_mask(sample_mask, pressure)
    light, result = edge_profiles(light), ResultBuilder(pressure, "absorption", frames)

    def solve(plane: Plane, scale: float | None) -> tuple[Solution, np.ndarray] | None:
        values, turbid = (
            known.pressure(plane),
            scattering[plane] * (inside[plane] != 0) * known.scattering(plane),
        )
        # Round a scattering medium lies water, whose signal is noise.
        medium = turbid > 0 if turbid.any() else np.ones(turbid.shape, bool)
        if not np.any(values[medium] > 0):
            return None
        sample = PlaneOptics(turbid, spacing, light, options.g, options.beam_width_mm)
        pinned = known.mua(plane) if options.known_mua else None
        return solve_plane(np.nan_to_num(values) * medium, sample, scale, pinned), medium

    for group in group_by_scale(pressure):
        wanted, scale = result.wanted(group), options.scale
        if wanted and scale is None and len(group) > 1:
            surveyed = filter(None, (solve(plane, None) for plane in known.surveyed(group)))
            scale = float(np.median([solution.scale for solution, _ in surveyed] or 1))
        for plane in track("Estimating µa", wanted):
            if solved := solve(plane, scale):
                result.add(plane, **variables(*solved, known.pressure(plane) > 0))
                if options.known_mua:
                    result.add(plane, pinned=known.mua(plane) > 0)
    beam = (
        f"beams {options.beam_width_mm:g} mm wide"
        if options.beam_width_mm
        else "light that stays in the plane"
    )
    even = "uniform" if all(np.ptp(profile) == 0 for profile in light.values()) else "calibrated"
    stated = known.statement() | ({"scale": "measured"} if options.scale else {})
    assumes = f"µs′ up to {scattering.max():g}/mm, g = {options.g:g}; {beam}, {even}"
    step = EstimationStep(
        name="invert",
        settings=recorded,
        files=files,
        model="physics",
        assumes=f"{assumes}, from {', '.join(light)}",
        scale=stated.pop("scale"),
        device=describe_device("cpu"),
        details=stated,
    )
    provenance = input_provenance(pressure)
    uses_labels = options.known_mua or options.grueneisen
    overlays = medium_steps(
        provenance,
        masks=None if mask is None else inside,
        labels=align_to(labels, pressure, "labels") if labels is not None and uses_labels else None,
        musp=None if musp_map is None else scattering,
    )
    return result.dataset(provenance.then(*overlays, step))


def variables(solution: Solution, medium: np.ndarray, usable: np.ndarray) -> dict[str, np.ndarray]:
    """A solution as one plane of a result."""
    mua = np.where(medium, solution.mua, np.nan)
    return {
        "estimate": mua,
        "uncertainty": mua * solution.spread,
        "shared_uncertainty": mua * solution.shared_spread,
        "reliable": medium
        & usable
        & (solution.spread < UNRELIABLE)
        & (solution.roughness < _ROUGHEST),
        "mask": medium,
        "fluence": solution.fluence,
    }
