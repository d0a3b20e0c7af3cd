"""Spectral unmixing: how much of each absorber, sO₂ and total haemoglobin, with their errors."""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import input_provenance, with_provenance
from ..data.images import UNITS, pixel_size, plane_indices, quantity_attrs
from ..data.overlays import align_to
from ..data.provenance import UnmixingStep
from ..errors import InputError
from ..io.checksums import file_checksum
from ..measure.table import independent_pixels, plane_columns, result_variables, split_regions
from ..optics.spectra import HAEMOGLOBINS, chosen_spectra, mixing_matrix
from ..runtime.limits import require_memory
from ..runtime.progress import track
from ..settings.unmixing import UnmixSettings

LINEAR = ("pressure", "absorption")
"""The quantities that are proportional to absorption."""
_DERIVED = {
    "so2": "saturation",
    "so2_uncertainty": "saturation std",
    "thb": "concentration",
    "thb_uncertainty": "concentration std",
    "residual": "residual",
}
_MAD_TO_STD = 1.4826


def unmix(image: xr.DataArray | xr.Dataset, **settings: Any) -> xr.Dataset:
    """Fit each pixel's spectrum with non-negative amounts of some absorbers.

    Parameters
    ----------
    image
        Pressure or µa with a wavelength coordinate in nm, or a model's whole result, whose
        uncertainty is then propagated. Pressure is coloured by the light's path; µa is not.
    settings
        Those of `UnmixSettings`.

    Returns
    -------
    Dataset
        The amount of each absorber, and `residual`, the share of the spectrum that the fit leaves.
        With both haemoglobins also `so2` (0 to 1, and NaN without signal), `thb`, and the standard
        deviations `so2_uncertainty` and `thb_uncertainty`.
    """
    fit = _Fit(image, UnmixSettings(**settings))
    like = fit.image.isel(wavelength=0, drop=True)
    require_memory(4 * like.size * len(fit.columns), "Unmixing", "use fewer frames")
    maps = {name: np.full(like.shape, np.nan, np.float32) for name in fit.columns}
    for frame in track("Unmixing", plane_indices(like)):
        values, variance, usable, floor = fit.pixels(frame)
        for name, found in fit.solve(values[:, usable], variance[:, usable], floor).items():
            maps[name][frame].reshape(-1)[usable] = found
    provenance = input_provenance(*result_variables(image).values()).then(fit.step())
    variables = {}
    for name, values in maps.items():
        attrs = like.attrs | quantity_attrs(_DERIVED.get(name, "concentration"))
        attrs["units"] = fit.unit(name)
        attrs["long_name"] = name.replace("so2", "sO₂").replace("_uncertainty", " std")
        variable = xr.DataArray(values, like.coords, like.dims, attrs=attrs)
        variables[name] = with_provenance(variable, provenance)
    return xr.Dataset(variables)


def unmix_regions(
    image: xr.DataArray | xr.Dataset, labels: ArrayLike | None, **settings: Any
) -> pd.DataFrame:
    """Unmix each region's mean spectrum, which unlike a mean of sO₂ is not biased by noise.

    There is a row for each label and frame, with the columns that `unmix` has as images. Only
    pixels that are finite and reliable at every wavelength count.
    """
    fit = _Fit(image, UnmixSettings(**settings))
    like, area = fit.image.isel(wavelength=0, drop=True), float(np.prod(pixel_size(fit.image)))
    if isinstance(labels, xr.DataArray) and "wavelength" in labels.dims:
        labels = labels.max("wavelength", keep_attrs=True)
    regions = align_to(np.ones(like.shape[-2:], bool) if labels is None else labels, like, "labels")
    rows = []
    for frame in track("Unmixing regions", plane_indices(like)):
        values, variance, usable, _ = fit.pixels(frame)
        shared = fit.flat("shared_uncertainty", frame, "uncertainty")
        shared = np.zeros_like(values) if shared is None else shared
        for label, pixels in split_regions(regions[frame]):
            row = {"label": label, **plane_columns(like, frame)}
            if len(used := pixels[usable[pixels]]):
                own = np.maximum(variance[:, used] - shared[:, used] ** 2, 0).mean(1)
                spread = shared[:, used].mean(1) ** 2 + own / independent_pixels(len(used), area)
                found = fit.solve(values[:, used].mean(1)[:, None], spread[:, None], 0)
                row |= {name: one.item() for name, one in found.items()}
            rows.append(row)
    columns = ["label", *plane_columns(like, plane_indices(like)[0]), *fit.columns]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(thb_unit=fit.unit("thb")) if "thb" in table else table


def non_negative_fit(matrix: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amounts ``(absorber, pixel)`` that fit `values` best, and each pixel's squared misfit.

    The best fit is the plain least-squares one of some subset of the absorbers. There are few,
    so every subset is tried on all pixels at once, which is exact and far quicker than a loop.
    """
    count = matrix.shape[1]
    amounts, misfit = np.zeros((count, values.shape[1])), (values**2).sum(0)
    for size in range(1, count + 1):
        for subset in combinations(range(count), size):
            trial = _inverse(matrix[:, subset]) @ values
            error = ((matrix[:, subset] @ trial - values) ** 2).sum(0)
            better = np.flatnonzero((trial >= 0).all(0) & (error < misfit))
            amounts[:, better], misfit[better] = 0, error[better]
            amounts[np.ix_(np.array(subset), better)] = trial[:, better]
    return amounts, misfit


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """The pseudo-inverse of columns whose units differ by many powers of ten."""
    lengths = np.linalg.norm(matrix, axis=0)
    return np.linalg.pinv(matrix / lengths) / lengths[:, None]


class _Fit:
    """A checked image with the spectra to fit it with."""

    def __init__(self, image: xr.DataArray | xr.Dataset, settings: UnmixSettings) -> None:
        parts = result_variables(image)
        chosen = _chosen_wavelengths(parts["estimate"], settings.wavelengths_nm)
        self.parts = {
            name: part.isel(wavelength=chosen).transpose(..., "wavelength", "y", "x")
            for name, part in parts.items()
            if "wavelength" in part.dims
        }
        self.settings, self.image = settings, self.parts["estimate"]
        self.input_quantity = self.image.attrs.get("quantity")
        self.spectra = chosen_spectra(settings)
        if taken := set(self.spectra) & {*_DERIVED, "label", *self.image.coords, *self.image.dims}:
            raise InputError(f"{settings.spectra}: {min(taken)} names a result; rename the column.")
        self.matrix = mixing_matrix(self.spectra, self.image["wavelength"].values.astype(float))
        self.inverse = _inverse(self.matrix)
        self.blood = [list(self.spectra).index(n) for n in HAEMOGLOBINS if n in self.spectra]
        self.columns = [*(_DERIVED if len(self.blood) == 2 else ["residual"]), *self.spectra]

    def flat(self, name: str, frame: tuple[int, ...], otherwise: str = "") -> Any:
        """One frame of one part as ``(wavelength, pixel)``, or None if there is no such part."""
        part = self.parts.get(name, self.parts.get(otherwise))
        if part is None:
            return None
        return np.asarray(part.data[frame], float).reshape(len(self.matrix), -1)

    def pixels(self, frame: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """A frame's values, their variance, which pixels count, and the level of its artefacts."""
        values = self.flat("estimate", frame)
        usable = np.isfinite(values).all(0)
        if "reliable" in self.parts:
            usable &= self.flat("reliable", frame).all(0)
        if "uncertainty" in self.parts:
            return values, self.flat("uncertainty", frame) ** 2, usable, 0
        values = np.where(usable, values, 0)
        variance = np.broadcast_to((self.settings.noise or self._noise(values)) ** 2, values.shape)
        # Streaks have the spectrum of what cast them, so the fit cannot tell them from signal.
        # Absorption is never negative, so the negative pixels show how strong they are.
        mean = values.mean(0)
        negative = mean[mean < 0]
        level = -np.quantile(negative, 0.01) if len(negative) > 0.02 * usable.sum() else 0
        return values, variance, usable, level

    def _noise(self, values: np.ndarray) -> float:
        """A pixel's noise, from the part of the spectra that no mixture explains."""
        lit = np.count_nonzero(values, 0) > 0
        if not lit.any():
            return 0
        if len(self.matrix) > len(self.spectra):
            spare = np.linalg.svd(self.matrix @ self.inverse)[0][:, len(self.spectra) :]
            return _MAD_TO_STD * np.median(abs(spare.T @ values[:, lit]))
        # With no wavelength to spare: the roughness of the combination that holds least signal.
        weakest = np.linalg.eigh(values @ values.T)[1][:, 0] @ values
        pairs = lit[2:] & lit[:-2]
        steps = (weakest[2:] - weakest[:-2])[pairs] if pairs.any() else weakest[lit]
        return _MAD_TO_STD * np.median(abs(steps)) / np.sqrt(2)

    def solve(self, values: np.ndarray, variance: np.ndarray, floor: float) -> dict[str, Any]:
        """Every result, for spectra ``(wavelength, pixel)`` whose mean has to exceed `floor`."""
        amounts, misfit = non_negative_fit(self.matrix, values)
        with np.errstate(divide="ignore", invalid="ignore"):
            found = dict(zip(self.spectra, amounts, strict=True))
            found["residual"] = np.sqrt(misfit / (values**2).sum(0))
            if len(self.blood) < 2:
                return found
            (oxy, deoxy), (by_oxy, by_deoxy) = amounts[self.blood], self.inverse[self.blood]
            thb, by_thb = oxy + deoxy, (by_oxy + by_deoxy)[:, None]
            modelled = "uncertainty" in self.parts
            # A model's reliable pixels have signal, and what they lack shows in the error bar.
            noise = 0 if modelled else np.sqrt((by_thb**2 * variance).sum(0))
            lit = thb > np.maximum(
                self.settings.min_snr * noise, 1e-6 * abs(by_thb * values).sum(0)
            )
            lit &= values.mean(0) > floor * bool(self.settings.min_snr)
            if spare := len(self.matrix) - len(self.spectra):
                variance = np.maximum(variance, misfit / spare)
            so2 = np.where(lit, oxy / thb, np.nan)
            by_so2 = (by_oxy[:, None] - so2 * by_thb) / thb
        thb_std = np.sqrt((by_thb**2 * variance).sum(0))
        if modelled:  # an error of scale is common to all wavelengths, and cancels only in sO₂
            thb_std = np.maximum(thb_std, abs((by_thb * np.sqrt(variance)).sum(0)))
        so2_std = np.sqrt((by_so2**2 * variance).sum(0))
        return found | dict(zip(_DERIVED, (so2, so2_std, thb, thb_std), strict=False))

    def unit(self, name: str) -> str:
        """That of one result. Amounts have a unit of their own only if they come from µa."""
        quantity = _DERIVED.get(name, "concentration")
        if quantity.startswith("concentration") and self.input_quantity == "absorption":
            return self.spectra["hb" if name in _DERIVED else name].unit
        return UNITS[quantity]

    def step(self) -> UnmixingStep:
        """What a history records of the fit."""
        wavelengths = self.image["wavelength"].values.tolist()
        settings = self.settings.model_dump(mode="json") | {"wavelengths_nm": wavelengths}
        files = {}
        if self.settings.spectra:
            path = Path(self.settings.spectra).expanduser().absolute()
            settings["spectra"], files["spectra"] = str(path), file_checksum(path)
        return UnmixingStep(
            name="unmix",
            settings=settings,
            files=files,
            input_quantity=self.input_quantity,
            wavelengths_nm=wavelengths,
            sources={name: spectrum.source for name, spectrum in self.spectra.items()},
        )


def _chosen_wavelengths(image: xr.DataArray, wanted: tuple[float, ...]) -> list[int]:
    """The indices of the wavelengths to use, if the image can be unmixed at all."""
    quantity = image.attrs.get("quantity", LINEAR[0])
    if quantity not in LINEAR:
        raise InputError(
            f"The image holds {quantity}, which does not follow absorption linearly; unmix µa, or "
            "pressure from das, fourier or fista."
        )
    if "wavelength" not in image.dims or "wavelength" not in image.coords:
        raise InputError(
            "The image has no axis of wavelengths in nm; unmix a scan with several, or state "
            "them with image.assign_coords(wavelength=[...])."
        )
    own = image["wavelength"].values
    for one in wanted:
        if abs(own - one).min() > 0.5:
            raise InputError(
                f"The image has no {one:g} nm; choose among {', '.join(f'{w:g}' for w in own)}."
            )
    return [i for i, w in enumerate(own) if not wanted or min(abs(w - np.array(wanted))) <= 0.5]
