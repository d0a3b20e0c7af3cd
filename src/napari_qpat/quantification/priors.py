"""What the user knows of a sample, applied plane by plane for networks and physics alike."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance
from ..data.overlays import align_to
from ..data.scan import NOT_QUANTITATIVE
from ..data.stacks import Plane, evenly_sampled, plane_coordinate, read_plane
from ..errors import InputError
from ..optics.scattering import scattering_factor
from ..settings.absorption import PriorSettings


class OpticalPriors:
    """An image with the user's `PriorSettings` and the `labels` that they refer to."""

    def __init__(
        self, image: xr.DataArray, settings: PriorSettings, labels: ArrayLike | None
    ) -> None:
        self.image, self.settings = image, settings
        if not read_provenance(image).acquisition.quantitative:
            raise InputError(
                f"{NOT_QUANTITATIVE} Undo that gain in the signals, or estimate structure."
            )
        if named := sorted({*settings.known_mua, *settings.grueneisen}):
            if labels is None:
                raise InputError("known_mua and grueneisen refer to labels; give the labels too.")
            self._labels = align_to(labels, image, "labels")
            if absent := set(named) - set(np.unique(np.asarray(labels)).tolist()):
                raise InputError(f"There is no label {min(absent)}; paint it, or leave it out.")
        if settings.known_mua and image.sizes.get("wavelength", 1) > 1:
            stated = image.coords.get("wavelength")
            if stated is None or not np.isclose(stated, settings.known_at_nm or 0, atol=0.5).any():
                raise InputError(
                    "known_mua holds at one wavelength; set known_at_nm to one of the image's."
                )

    def _per_label(self, plane: Plane, values: dict[int, float], other: float) -> np.ndarray:
        result = np.full(self.image.shape[-2:], other)
        for label, value in values.items():
            result[self._labels[plane] == label] = value
        return result

    def pressure(self, plane: Plane) -> np.ndarray:
        """The plane as if its Grüneisen parameter were the same throughout; NaN where missing."""
        values = read_plane(self.image, plane)
        return (
            values / self._per_label(plane, self.settings.grueneisen, 1.0)
            if self.settings.grueneisen
            else values
        )

    def scattering(self, plane: Plane) -> float:
        """What µs′ is multiplied by in this plane."""
        return scattering_factor(
            self.image, plane, self.settings.scatter_power, self.settings.musp_at_nm
        )

    def mua(self, plane: Plane) -> np.ndarray:
        """The known µa of each pixel, and 0 where none is known."""
        wavelength, at = (
            plane_coordinate(self.image, plane, "wavelength"),
            self.settings.known_at_nm,
        )
        holds = wavelength is None or at is None or abs(wavelength - at) <= 0.5
        return self._per_label(plane, self.settings.known_mua if holds else {}, 0.0)

    def surveyed(self, group: list[Plane]) -> list[Plane]:
        """The planes that set a group's scale: where there are known regions, planes with them."""
        if not self.settings.known_mua:
            return evenly_sampled(group)
        if pinned := evenly_sampled([plane for plane in group if self.mua(plane).any()]):
            return pinned
        raise InputError(
            "No region of known µa lies in the image; check the labels and known_at_nm."
        )

    def statement(self) -> dict[str, Any]:
        """For a result's attributes: what was given, and where the scale came from."""
        given = self.settings.model_dump(
            include=set(PriorSettings.model_fields), exclude_defaults=True
        )
        scale = "pinned" if self.settings.known_mua else "inferred"
        return {
            "given": "; ".join(f"{name} = {value}" for name, value in given.items()),
            "scale": scale,
        }


def shortfall(mua: np.ndarray, known: np.ndarray) -> float:
    """The logarithm of the factor that takes an estimate's mean, where µa is known, to that."""
    used = (known > 0) & np.isfinite(mua)
    if not used.any() or np.mean(mua[used] / known[used]) <= 0:
        raise InputError(
            "The region of known µa lies outside the medium, or is blank; paint it anew."
        )
    return -float(np.log(np.mean(mua[used] / known[used])))
