"""Spectral unmixing: how much of each absorber, sO₂ and total haemoglobin, with their errors."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import input_provenance, read_provenance
from ..data.images import DIMS, SAME_WAVELENGTH_NM, UNITS, pixel_size, plane_indices, quantity_attrs
from ..data.overlays import align_to
from ..data.plane_names import with_named_planes
from ..data.probe import is_handheld
from ..data.provenance import UnmixingStep
from ..data.stacks import Plane
from ..data.volumes import is_stack_of_slices, is_volume, slice_positions
from ..errors import InputError, warn
from ..io.checksums import file_checksum
from ..measure.extents import thicknesses
from ..measure.review import with_review
from ..measure.strays import StrayLabels
from ..measure.table import (
    everywhere,
    plane_columns,
    require_room_for_rows,
    result_variables,
    split_regions,
    whole_indices,
)
from ..optics.coefficients import factor_to_per_mm
from ..optics.spectra import chosen_spectra, mixing_matrix
from ..runtime.limits import require_memory, within_memory
from ..runtime.progress import track
from ..settings.base import default
from ..settings.docstrings import lists_settings
from ..settings.unmixing import UnmixSettings
from .envelopes import Envelopes
from .region_spectra import RegionSpectrum, over_slices
from .result import FEWER_FRAMES, WORKING_BYTES, record_provenance
from .spectral_fit import MeasuredSpectra, SpectralFit, streak_level

LINEAR = ("pressure", "absorption", "envelope")
"""The quantities that are proportional to absorption; an envelope only above its noise."""
_CANCELS = (
    "Under a handheld probe a vessel's signed pressure averages to almost 0, so its mean spectrum "
    "is not to be trusted. For sO₂ use oxygenation (Find sO₂, in the Quantify panel); for a dye, "
    "unmix the envelope from das."
)
_CANCELS_IN_VOLUME = (
    "Its signed pressure averages to almost 0, so it has no mean spectrum; paint only its bright "
    "core, or unmix the envelope from das or the pressure from fista."
)
_NOT_HEARD = (
    "It does not stand above the noise and the clutter; reconstruct without the lowest frequencies "
    "(low_mhz of 1), which make a haze, or average frames."
)
_DERIVED = {
    "so2": "saturation",
    "so2_uncertainty": "saturation std",
    "thb": "concentration",
    "thb_uncertainty": "concentration std",
    "residual": "residual",
}
"""The results beside the absorbers' amounts, each with its quantity."""
_WORKING_BYTES_PER_VALUE = 100
"""For the frame that is being fitted: about a dozen arrays in double precision."""


@within_memory("Unmixing", FEWER_FRAMES)
@lists_settings(UnmixSettings)
def unmix(image: xr.DataArray | xr.Dataset, **settings: Any) -> xr.Dataset:
    """Fit each pixel's spectrum with non-negative amounts of some absorbers.

    Parameters
    ----------
    image
        Pressure, an envelope or µa with a wavelength coordinate in nm, or a model's whole result,
        whose uncertainty is then propagated. Only µa is not coloured by the light's path. An
        envelope, which suits a handheld probe, first loses the power of its noise.

    Returns
    -------
    Dataset
        The amount of each absorber, and `residual`, the share of the spectrum that the fit leaves.
        With both haemoglobins also `so2` (0 to 1, and NaN without signal), `thb` (in g/L from µa),
        and the standard deviations `so2_uncertainty` and `thb_uncertainty`.

    References
    ----------
    S. Prahl, Tabulated molar extinction coefficient for hemoglobin in water, Oregon Medical Laser
    Center. The manual's page on unmixing lists the other spectra.

    Examples
    --------
    µa of blood with 150 g/L of haemoglobin, four fifths of it oxygenated:

    >>> import numpy as np, xarray as xr, napari_qpat as qpat
    >>> mua = np.array([0.316, 0.417, 0.527])[:, None, None] * np.ones((8, 8))
    >>> stack = xr.DataArray(mua, {"wavelength": [700, 760, 850]}, ("wavelength", "y", "x"))
    >>> maps = qpat.unmix(qpat.as_image(stack, 0.1, "absorption"))
    >>> print(f"{maps.so2.mean():.2f}, {maps.thb.mean():.0f} {maps.thb.units}")
    0.80, 150 g/L
    """
    stack = _SpectralStack(image, UnmixSettings(**settings))
    like = stack.image.isel(wavelength=0, drop=True)
    working = WORKING_BYTES + _WORKING_BYTES_PER_VALUE * np.prod(stack.image.shape[-3:])
    require_memory(4 * like.size * len(stack.columns) + working, "Unmixing", FEWER_FRAMES)
    maps = {name: np.full(like.shape, np.nan, np.float32) for name in stack.columns}
    for frame in track("Unmixing", plane_indices(like)):
        spectra, usable, _ = stack.read(frame)
        spectra = _at_pixels(spectra, usable)
        for name, values in stack.fit.solve(spectra).items():
            maps[name][frame].reshape(-1)[usable] = values
    provenance = input_provenance(*result_variables(image).values()).then(stack.step())
    variables = {}
    for name, values in maps.items():
        attrs = like.attrs | quantity_attrs(_DERIVED.get(name, "concentration"))
        attrs["units"] = stack.unit(name)
        attrs["long_name"] = name.replace("so2", "sO₂").replace("_uncertainty", " std")
        variables[name] = (like.dims, values, attrs)
    return record_provenance(xr.Dataset(variables, like.coords), provenance)


@within_memory("Unmixing", FEWER_FRAMES)
@lists_settings(UnmixSettings)
def unmix_regions(
    image: xr.DataArray | xr.Dataset, labels: ArrayLike | None, **settings: Any
) -> pd.DataFrame:
    """Unmix each region's mean spectrum, which unlike a mean of sO₂ is not biased by noise.

    Only pixels that are finite and reliable at every wavelength count. Of an envelope it is the
    root mean square. A handheld probe's signed pressure cancels over a vessel, so it gets a
    warning, and a region in which it mostly cancels is left blank. In a volume each region is
    unmixed whole.

    Parameters
    ----------
    image
        As for `unmix`.
    labels
        A whole number for each region, and 0 elsewhere. With None, the image is one region.

    Returns
    -------
    DataFrame
        A row for each label and frame, with the columns that `unmix` has as images. For an
        envelope or a handheld probe's pressure, `note` says what is in doubt.

    Examples
    --------
    >>> import numpy as np, xarray as xr, napari_qpat as qpat
    >>> labels = np.repeat([1, 2], 32).reshape(8, 8)
    >>> artery, vein = [0.155, 0.314, 0.567], [0.558, 0.571, 0.468]  # µa in 1/mm
    >>> mua = np.array([artery, vein]).T[:, labels - 1]
    >>> stack = xr.DataArray(mua, {"wavelength": [700, 760, 850]}, ("wavelength", "y", "x"))
    >>> table = qpat.unmix_regions(qpat.as_image(stack, 0.1, "absorption"), labels)
    >>> table["so2"].round(2).tolist()
    [1.0, 0.5]
    """
    stack = _SpectralStack(image, UnmixSettings(**settings))
    like = stack.image.isel(wavelength=0, drop=True)
    given = stack.image.transpose(*DIMS, ..., missing_dims="ignore")
    pixel_size(given)
    if labels is None:
        regions = align_to(everywhere(like), like, "labels")
    else:
        labels = _with_planes_named(labels, result_variables(image)["estimate"], given)
        regions = align_to(_for_all_wavelengths(labels, given), like, "labels")
    require_room_for_rows(regions)
    rows, strays, wholes = [], StrayLabels(), whole_indices(like)
    for whole in track("Unmixing regions", wholes):
        slices: dict[int, list[tuple[RegionSpectrum, float]]] = {}
        is_signed = False
        for plane, thickness in _slices_of(like, whole):
            if not (drawn := list(split_regions(regions[plane]))):
                continue
            if (sample_mask := stack.read_mask(plane)) is not None:
                strays.add(drawn, sample_mask)
            spectra, may_cancel = _region_spectra(stack, plane, drawn)
            is_signed |= may_cancel
            for label, _ in drawn:
                found = [(spectra[label], thickness)] if label in spectra else []
                slices.setdefault(label, []).extend(found)
        spectra = {label: over_slices(found) for label, found in slices.items() if found}
        fits, place = _fit_regions(stack, spectra, is_signed), plane_columns(like, whole)
        rows += [{"label": label, **place, **fits.get(label, {})} for label in sorted(slices)]
    strays.note()
    columns = ["label", *plane_columns(like, wholes[0]), *stack.columns]
    table, notes = pd.DataFrame(rows, columns=columns), [row.get("note", "") for row in rows]
    if "thb" in table:
        table["thb_unit"] = stack.unit("thb")
    table = with_review(table, labels, like)
    for note in {_CANCELS, _CANCELS_IN_VOLUME} & set(notes):
        warn(note)
    return table.assign(note=notes) if stack.is_envelope or stack.may_cancel else table


def _slices_of(image: xr.DataArray, whole: Plane) -> list[tuple[Plane, float]]:
    """The planes of one frame, each with its thickness."""
    if not is_volume(image):
        return [(whole, 1)]
    return [((*whole, z), one) for z, one in enumerate(thicknesses(slice_positions(image)))]


def _at_pixels(spectra: MeasuredSpectra, chosen: np.ndarray) -> MeasuredSpectra:
    """Unlike an index, `compress` keeps each wavelength's pixels together, which sums faster."""
    arrays = {name: one for name, one in vars(spectra).items() if isinstance(one, np.ndarray)}
    chosen_arrays: dict[str, Any] = {
        name: array.compress(chosen, axis=-1) for name, array in arrays.items()
    }
    return replace(spectra, **chosen_arrays)


def _with_planes_named(labels: ArrayLike, given: xr.DataArray, named: xr.DataArray) -> ArrayLike:
    """Labels that have a plane for each of an unnamed stack's follow it."""
    if "wavelength" in given.coords or np.shape(labels) != given.shape:
        return labels
    if not isinstance(labels, xr.DataArray):
        labels = xr.DataArray(np.asarray(labels), dims=given.dims)
    return with_named_planes(labels, named["wavelength"].values.tolist())


def _for_all_wavelengths(labels: ArrayLike, image: xr.DataArray) -> ArrayLike:
    """What was drawn at any wavelength. A pixel that has two different labels gets neither."""
    if not isinstance(labels, xr.DataArray) and np.ndim(labels) == image.ndim:
        labels = xr.DataArray(np.asarray(labels), dims=image.dims)
    if not isinstance(labels, xr.DataArray) or "wavelength" not in labels.dims:
        return labels
    highest = labels.max("wavelength", keep_attrs=True)
    agree = ((labels == highest) | (labels == 0)).all("wavelength")
    return highest.copy(data=highest.data * agree.data)


def _fit_regions(
    stack: "_SpectralStack", spectra: dict[int, RegionSpectrum], is_signed: bool
) -> dict[int, dict[str, Any]]:
    """The results of each label, which are all fitted at once."""
    found: dict[int, dict[str, Any]] = {label: {} for label in spectra}
    for label, spectrum in spectra.items():
        if is_signed and (spectrum.cancels or stack.is_handheld):
            found[label]["note"] = _CANCELS if stack.is_handheld else _CANCELS_IN_VOLUME
    kept = {label: one for label, one in spectra.items() if not (is_signed and one.cancels)}
    if not kept:
        return found

    def column(name: str) -> Any:
        values = [getattr(one, name) for one in kept.values()]
        return None if values[0] is None else np.transpose(values)

    spectral_std = column("spectral_std")
    fitted = stack.fit.solve(
        MeasuredSpectra(
            column("mean"),
            column("std") ** 2,
            stack.from_model,
            spectral_variance=None if spectral_std is None else spectral_std**2,
            is_heard=column("is_heard"),
        )
    )
    for index, (label, spectrum) in enumerate(kept.items()):
        found[label] |= {name: float(values[index]) for name, values in fitted.items()}
        if spectrum.is_heard is False:
            found[label]["note"] = _NOT_HEARD
    return found


def _region_spectra(
    stack: "_SpectralStack", plane: Plane, drawn: list[tuple[int, np.ndarray]]
) -> tuple[dict[int, RegionSpectrum], bool]:
    """Those of the labels that have usable pixels in a plane, and whether they may cancel."""
    spectra, usable, envelopes = stack.read(plane)
    shared_std, area = stack.read_shared_std(plane), float(np.prod(pixel_size(stack.image)))
    found = {}
    for label, pixels in drawn:
        if not len(used := pixels[usable[pixels]]):
            continue
        if envelopes and spectra.is_heard is not None:
            found[label] = RegionSpectrum.of_envelopes(envelopes, spectra.is_heard, used, area)
        else:
            found[label] = RegionSpectrum.of(spectra, shared_std, used, area)
    return found, stack.may_cancel and bool((spectra.values < 0).any())


class _SpectralStack:
    """A checked image at the chosen wavelengths, with the spectra to fit it with."""

    def __init__(self, image: xr.DataArray | xr.Dataset, settings: UnmixSettings) -> None:
        variables = {
            name: with_named_planes(variable, settings.wavelengths_nm)
            for name, variable in result_variables(image).items()
        }
        chosen = _chosen_wavelengths(variables["estimate"], settings.wavelengths_nm)
        if len(chosen) < variables["estimate"].sizes["wavelength"]:  # choosing makes a copy
            variables = {name: one.isel(wavelength=chosen) for name, one in variables.items()}
        self._variables = {
            name: variable.transpose(..., "wavelength", "y", "x")
            for name, variable in variables.items()
        }
        self._settings, self.image = settings, self._variables["estimate"]
        self._quantity = self.image.attrs.get("quantity")
        is_mua = self._quantity == "absorption"
        self._to_per_mm = factor_to_per_mm(self.image, "µa") if is_mua else 1.0
        self.is_envelope = self._quantity == "envelope"
        self.is_handheld = is_handheld_image(self.image)
        self._is_solid = is_volume(self.image) and not is_stack_of_slices(self.image)
        self.may_cancel = self._quantity == "pressure" and (self.is_handheld or self._is_solid)
        self._streak_levels: dict[Plane, float] = {}
        self.from_model = "uncertainty" in self._variables
        self._is_whole_result = self.from_model and "reliable" in self._variables
        if self.from_model:
            _refuse_noise_settings(settings)
        self._absorbers = chosen_spectra(settings)
        reserved = {*_DERIVED, "label", "note", *self.image.coords, *self.image.dims}
        if taken := set(self._absorbers) & reserved:
            raise InputError(f"{settings.spectra}: {min(taken)} names a result; rename the column.")
        matrix = mixing_matrix(self._absorbers, self.image["wavelength"].values.astype(float))
        self.fit = SpectralFit(list(self._absorbers), matrix, settings.min_snr)
        self.columns = [*(_DERIVED if self.fit.has_blood else ["residual"]), *self._absorbers]

    def read(self, frame: Plane) -> tuple[MeasuredSpectra, np.ndarray, Envelopes | None]:
        """A frame's spectra, which of its pixels count, and the powers if it is an envelope."""
        values = self._to_per_mm * self._read_variable("estimate", frame)
        usable = np.isfinite(values).all(0)
        if "reliable" in self._variables:
            usable &= self._read_variable("reliable", frame).all(0)
        if self.from_model:
            variance = (self._to_per_mm * self._read_variable("uncertainty", frame)) ** 2
            spectra = MeasuredSpectra(values, variance, from_model=True)
            if "spectral_uncertainty" in self._variables:
                std = self._to_per_mm * self._read_variable("spectral_uncertainty", frame)
                spectra = replace(spectra, spectral_variance=std**2)
            return spectra, usable, None
        values = np.where(usable, values, 0)
        stated = self._settings.noise
        if self.is_envelope:
            powers = Envelopes.of(values.reshape(self.image.shape[-3:]), stated)
            is_heard = powers.is_heard(self._settings.min_snr)
            spectra = MeasuredSpectra(powers.amplitudes, powers.variance, False, is_heard=is_heard)
            return spectra, usable, powers
        noise = self._to_per_mm * stated if stated else self.fit.noise(values)
        variance = np.broadcast_to(noise**2, values.shape)
        is_shared = self._is_solid  # an absorber casts streaks into every slice of a volume
        streaks = (
            self._volume_streaks(frame[:-1]) if is_shared else streak_level(values, usable.sum())
        )
        spectra = MeasuredSpectra(values, variance, from_model=False, streak_level=streaks)
        return spectra, usable, None

    def _volume_streaks(self, frame: Plane) -> float:
        """The level of the slice that has the strongest."""
        if frame not in self._streak_levels:
            slices = (
                self._read_variable("estimate", (*frame, z)) for z in range(self.image.sizes["z"])
            )
            self._streak_levels[frame] = self._to_per_mm * max(
                streak_level(np.nan_to_num(one), np.isfinite(one).all(0).sum()) for one in slices
            )
        return self._streak_levels[frame]

    def read_shared_std(self, frame: Plane) -> np.ndarray:
        """The error that a tissue's pixels share: all of it if a result does not say, or none."""
        for name in ("shared_uncertainty", "uncertainty"):
            if name in self._variables:
                return self._to_per_mm * self._read_variable(name, frame)
        return np.zeros((self.image.sizes["wavelength"], np.prod(self.image.shape[-2:])))

    def read_mask(self, frame: Plane) -> np.ndarray | None:
        """The pixels of a frame that are in a result's mask at any wavelength."""
        return self._read_variable("mask", frame).max(0) != 0 if "mask" in self._variables else None

    def _read_variable(self, name: str, frame: Plane) -> np.ndarray:
        """One frame as ``(wavelength, pixel)``."""
        values = np.asarray(self._variables[name].data[frame], float)
        return values.reshape(len(values), -1)

    def unit(self, name: str) -> str:
        """That of one result. Amounts have a unit of their own only if they come from µa."""
        quantity = _DERIVED.get(name, "concentration")
        if quantity.startswith("concentration") and self._quantity == "absorption":
            return self._absorbers["hb" if name in _DERIVED else name].unit
        return UNITS[quantity]

    def step(self) -> UnmixingStep:
        """What a history records of the fit."""
        wavelengths = self.image["wavelength"].values.tolist()
        settings = self._settings.model_dump(mode="json") | {"wavelengths_nm": wavelengths}
        files = {}
        if self._settings.spectra:
            path = Path(self._settings.spectra).expanduser().absolute()
            settings["spectra"], files["spectra"] = str(path), file_checksum(path)
        caveat = ""
        if read_provenance(self.image).estimation and not self._is_whole_result:
            caveat = (
                "µa was unmixed without its uncertainty or its reliable pixels. The recipe unmixes "
                "the whole result, so its error bars differ, and so may the pixels that get an sO₂."
            )
        return UnmixingStep(
            name="unmix",
            settings=settings,
            files=files,
            caveat=caveat,
            input_quantity=self._quantity,
            wavelengths_nm=wavelengths,
            sources={name: spectrum.source for name, spectrum in self._absorbers.items()},
        )


def is_handheld_image(image: xr.DataArray) -> bool:
    """Whether an image's history says that its probe saw the sample from one side."""
    acquisition = read_provenance(image).acquisition
    if acquisition.probe is None:
        return bool(acquisition.summary and acquisition.summary.linear)
    return is_handheld(acquisition.probe)


def _refuse_noise_settings(settings: UnmixSettings) -> None:
    """A result with an uncertainty keeps every reliable pixel, as `min_snr` 0 asks."""
    for name, harmless in (("noise", [None]), ("min_snr", [0, default(UnmixSettings, "min_snr")])):
        if getattr(settings, name) not in harmless:
            raise InputError(
                f"{name} is for a plain image, and this estimate states its own uncertainty; "
                "leave it at its default."
            )


def _chosen_wavelengths(image: xr.DataArray, wanted: tuple[float, ...]) -> list[int]:
    """The indices of the wavelengths to use, if the image can be unmixed at all."""
    quantity = image.attrs.get("quantity", LINEAR[0])
    if quantity == "saturation":
        raise InputError("The image holds sO₂ already; measure it, or unmix its scan's image.")
    if quantity not in LINEAR:
        raise InputError(
            f"The image holds {quantity}, which does not follow absorption linearly; unmix µa, "
            "pressure from das, fourier or fista, or the envelope from das."
        )
    if "wavelength" not in image.dims or "wavelength" not in image.coords:
        raise InputError(
            "The image has no axis of wavelengths in nm; unmix a scan with several, or name "
            "its planes with wavelengths_nm."
        )
    own = image["wavelength"].values
    if not wanted:
        return list(range(len(own)))
    matches = abs(own[:, None] - np.array(wanted)) <= SAME_WAVELENGTH_NM
    for wavelength, is_present in zip(wanted, matches.any(axis=0), strict=True):
        if not is_present:
            choices = ", ".join(f"{choice:g}" for choice in own)
            raise InputError(f"The image has no {wavelength:g} nm; choose among {choices}.")
    return np.flatnonzero(matches.any(axis=1)).tolist()
