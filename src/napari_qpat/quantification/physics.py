"""The inversion of light transport, as an estimator."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from ..data.history import read_provenance
from ..data.images import plane_indices, square_pixel_size
from ..data.provenance import Scale
from ..data.stacks import evenly_sampled, read_plane
from ..errors import InputError
from ..optics.transport import Light
from ..settings.absorption import InvertSettings
from .doubt import REVERSED_SIGN
from .estimator import PlaneEstimate, PlaneInput
from .newton import PlaneOptics, Solution, StackScale, median_scale, solve_plane
from .outline import doubt_surface
from .priors import require_quantitative


class PhysicsEstimator:
    """An `Estimator` that solves µa·Φ(µa) = scale·pressure, for planes whose µs′ is given."""

    quantity = "absorption"
    follow_changes = None
    batch = 1

    def __init__(self, image: xr.DataArray, settings: InvertSettings, light: Light) -> None:
        self._spacing = square_pixel_size(image)
        if (quantity := image.attrs.get("quantity", "pressure")) != "pressure":
            raise InputError(f"The image holds {quantity}; reconstruct pressure, by DAS or FISTA.")
        if settings.scale and settings.known_mua:
            raise InputError("scale and known_mua both set the scale; give one of them.")
        require_quantitative(image)
        self._image, self._settings, self._light = image, settings, light
        self._measured = StackScale(settings.scale) if settings.scale else None
        self._nonzero: np.ndarray | None = None
        self.scale_origin: Scale | None = "measured" if settings.scale else "inferred"
        self.details: dict[str, str | int] = {}

    def find_mask(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """Where an ideal image is not zero. One mask serves the whole stack."""
        if self._nonzero is None:
            self._nonzero = nonzero_pixels(self._image)
        if self._nonzero is None:
            raise InputError(
                "Only an ideal image is exactly zero round its sample, and this one is not ideal; "
                "give a mask that marks the sample."
            )
        return self._nonzero

    def find_scale(self, planes: Iterable[PlaneInput]) -> StackScale | None:
        """The measured scale, or else the median of the planes' own."""
        if self._measured:
            return self._measured
        solutions = (self._solve(plane, scale=None) for plane in planes)
        return median_scale(solution for solution in solutions if solution)

    def estimate(
        self, planes: Sequence[PlaneInput], scale: StackScale | None
    ) -> list[PlaneEstimate | None]:
        """µa and the fluence of each plane."""
        return [self._estimate(plane, scale) for plane in planes]

    def _estimate(self, plane: PlaneInput, scale: StackScale | None) -> PlaneEstimate | None:
        solution = self._solve(plane, scale or self._measured)
        if solution is None:
            return None
        inside = _solved_pixels(plane)
        result = solution.as_estimate(inside, usable=plane.values > 0)
        values = np.nan_to_num(plane.values)
        if values[inside].sum() < 0:
            return replace(result, doubts=(REVERSED_SIGN,))
        of_mask = doubt_surface(values, inside, self._spacing)
        return replace(result, doubts=(of_mask, *result.doubts))

    def _solve(self, plane: PlaneInput, scale: StackScale | None) -> Solution | None:
        inside, settings = _solved_pixels(plane), self._settings
        if not np.any(plane.values[inside] > 0):
            return None
        musp = plane.sample_mask * plane.musp
        optics = PlaneOptics(musp, self._spacing, self._light, settings.g, settings.beam_width_mm)
        return solve_plane(np.nan_to_num(plane.values) * inside, optics, scale, plane.known_mua)


def _solved_pixels(plane: PlaneInput) -> np.ndarray:
    """Round a scattering sample lies water, whose signal is noise. A clear one has no such edge."""
    scatters = plane.sample_mask * plane.musp > 0
    return scatters if scatters.any() else plane.sample_mask


def nonzero_pixels(image: xr.DataArray) -> np.ndarray | None:
    """The sample in an ideal image, which is exactly zero round it; None for any other image."""
    if read_provenance(image).reconstruction:
        return None
    planes = evenly_sampled(plane_indices(image))
    values = np.nan_to_num([read_plane(image, plane) for plane in planes])
    return None if values.min() < 0 else values.max(0) > 0
