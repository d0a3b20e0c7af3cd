"""A region's mean spectrum, in one plane or over the slices of a volume."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..measure.table import LEAST_NET_SHARE, independent_pixels
from .envelopes import Envelopes
from .spectral_fit import MeasuredSpectra


@dataclass(frozen=True)
class RegionSpectrum:
    """Values for each wavelength, with standard deviations."""

    mean: np.ndarray
    std: np.ndarray
    pixels: int
    size: float
    """The mean of the values' magnitudes, summed over the wavelengths."""
    spectral_std: np.ndarray | None = None
    is_heard: bool | None = None
    """Known only for envelopes."""

    @classmethod
    def of(
        cls, spectra: MeasuredSpectra, shared_std: np.ndarray, pixels: np.ndarray, pixel_area: float
    ) -> Self:
        """The pixels' own errors average out, and the one that they share does not."""
        shared_std, values = shared_std[:, pixels], spectra.values[:, pixels]
        own_variance = np.maximum(spectra.variance[:, pixels] - shared_std**2, 0).mean(1)
        own_variance /= independent_pixels(len(pixels), pixel_area)
        std = np.sqrt(shared_std.mean(1) ** 2 + own_variance)
        found = cls(values.mean(1), std, len(pixels), float(abs(values).mean(1).sum()))
        if spectra.spectral_variance is None:
            return found
        return replace(found, spectral_std=np.sqrt(spectra.spectral_variance[:, pixels]).mean(1))

    @classmethod
    def of_envelopes(
        cls, envelopes: Envelopes, is_heard: np.ndarray, pixels: np.ndarray, pixel_area: float
    ) -> Self:
        """The root mean square above the floor of noise."""
        mean, variance = envelopes.region(pixels, independent_pixels(len(pixels), pixel_area))
        heard = envelopes.is_region_heard(pixels, is_heard)
        return cls(mean, np.sqrt(variance), len(pixels), float(mean.sum()), is_heard=heard)

    @property
    def cancels(self) -> bool:
        """Whether its signed values mostly average away."""
        return bool(self.mean.sum() < LEAST_NET_SHARE * self.size)


def over_slices(slices: list[tuple[RegionSpectrum, float]]) -> RegionSpectrum:
    """One spectrum from each slice's, with its thickness. Their errors count as all shared."""
    spectra = [spectrum for spectrum, _ in slices]
    if len(spectra) == 1:
        return spectra[0]
    weights = np.array([spectrum.pixels * thickness for spectrum, thickness in slices])

    def averaged(name: str) -> np.ndarray:
        return np.average([getattr(one, name) for one in spectra], 0, weights)

    whole = RegionSpectrum(
        averaged("mean"),
        averaged("std"),
        sum(one.pixels for one in spectra),
        float(averaged("size")),
        None if spectra[0].spectral_std is None else averaged("spectral_std"),
    )
    if spectra[0].is_heard is None:
        return whole
    signal = weights * [one.size for one in spectra]
    is_heard = np.array([one.is_heard for one in spectra])
    return replace(whole, is_heard=bool(signal[is_heard].sum() > signal[~is_heard].sum()))
