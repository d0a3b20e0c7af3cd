"""Calibrating a scanner on phantoms whose optics are known."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...data.instrument import COUNT, LIGHT, PARTS, Instrument
from ...data.scanner import Comparison, Scanner, probe_difference
from ...errors import InputError
from ...optics.tissue_library import REFERENCE_NM
from ...runtime.progress import track
from ...runtime.threads import one_blas_thread
from ...settings.signal_fit import PhantomSettings
from .beliefs import JITTER, Beliefs, Material, Shared
from .borders import PAINTED_SLACKS_MM, border_shift
from .drawing import Drawing
from .layout import Layout
from .leftover import pressure_images, usable_band
from .phantoms import Phantom, named_grueneisen, stated_phantoms
from .pulses import sign_against
from .regions import Regions
from .sample import Sample
from .setting_out import lay_out
from .solver import Solution, require_converged, solve
from .unknown_scanner import any_ring_scanner, first_hearing
from .whole_band import Placed, channel_gains, with_response

_UNEVENNESS = 0.5
_PART_SPREAD = 0.02
"""Between a phantom's parts. What they share is added to the gain's uncertainty afterwards."""
_ROUNDS, _FIRST_STEPS, _STEPS = 4, 8, 5
_GOOD_FIT = 0.15
"""A larger misfit gets a second attempt."""
_LOOSE_SPREAD, _LOOSE_LEVEL = 0.5, 1.0
_MOST_DISAGREEMENT, _SIGNIFICANT = 0.35, 3.5
"""Stated optics are refused if the signals want them this far off in log, by so many std."""
_MOST_LEVEL_DISAGREEMENT = 0.6
_MOST_UNEXPLAINED = 0.4
_GRUENEISEN_SPREAD = 0.1
"""Of one that is stated."""
_SPECTRAL_SHARE = 0.2
"""The light at another wavelength differs by this share of what any scanner's might."""
_GAIN_PER_OPTICS = 0.8
"""The relative change of the signals for one of µa and µs′."""


def calibrate_scanner(phantoms: Iterable[tuple[Any, Any, Any]], **settings: Any) -> Scanner:
    """Find a ring scanner's gain, response, delay, polarity and light from known phantoms.

    Parameters
    ----------
    phantoms
        ``(scan, mua, musp)`` for each; two of different size and µa are best. `mua` is in 1/mm:
        an image that is 0 outside the phantom, labels whose tissues have reference values, or one
        number for a uniform phantom, whose outline is then found. `musp` is a number or an image.
        For a scan of several wavelengths, each is a dictionary by wavelength in nm, or an image
        with that axis; only those wavelengths are calibrated.

    Other Parameters
    ----------------
    scatter_power
        b in µs′ ∝ wavelength^−b. With it, `musp` is one value at 800 nm for all wavelengths.
    uncertainty
        The standard deviation of the stated µa and µs′, as a share of them; 0.05 by default.
    grueneisen
        The phantoms' Γ. By default it is that of the material that their labels name, and else
        that of soft tissue, 0.2, as for a water-based gel at 37 °C.

    Returns
    -------
    Scanner
        For `quantify`, `oxygenation` and `write_scanner`. Optics that cannot explain the signals
        are refused.

    Examples
    --------
    A simulated scanner is calibrated on one phantom, and measures another to within a tenth or so:

    >>> import napari_qpat as qpat
    >>> from napari_qpat.simulation.virtual import virtual_scanner
    >>> virtual = virtual_scanner(seed=0, band_pass=False, light="slits", elements=128)
    >>> scan, mua, musp = virtual.calibration(0).known
    >>> scanner = qpat.calibrate_scanner([(scan, mua, musp)])
    >>> other = virtual.phantom(0)
    >>> result = qpat.quantify(other.scan, None, scanner, other.labels, musp=other.known[2])
    >>> table = qpat.tissue_table(result, other.labels, truth=other.mua)
    >>> bool(abs(table["mean"] / table["truth"] - 1).max() < 0.25)
    True
    """
    known = PhantomSettings(**settings)
    if not isinstance(phantoms, Iterable) or not (entries := list(phantoms)):
        raise InputError("There is no phantom; give a list of (scan, mua, musp).")
    stated = [one for entry in entries for one in stated_phantoms(entry, known.scatter_power)]
    _require_one_scanner(stated)
    grueneisen = known.grueneisen or named_grueneisen([entry[1] for entry in entries])
    wavelengths = sorted({one.wavelength_nm for one in stated}, key=lambda nm: nm or 0)
    stated_polarity = next((p for one in stated if (p := one.pulses.scan.polarity)), None)
    fits: dict[float | None, _Fit] = {}
    with one_blas_thread():
        # The wavelength with most phantoms gives the hearing, and the others start from it.
        main = max(wavelengths, key=lambda nm: sum(one.wavelength_nm == nm for one in stated))
        for nm in track("Calibrating", sorted(wavelengths, key=lambda nm: nm != main)):
            fits[nm] = _fit(
                [one for one in stated if one.wavelength_nm == nm], fits.get(main), stated_polarity
            )
        first = fits[main]
        probe, polarity, delay_us = with_response(
            first.placed, first.solution.change, stated_polarity
        )
    gain_spread = np.hypot(
        _GAIN_PER_OPTICS * known.uncertainty, _GRUENEISEN_SPREAD * bool(grueneisen)
    )
    return Scanner(
        probe=probe,
        wavelengths_nm=tuple(nm for nm in wavelengths if nm is not None),
        instruments=tuple(fits[nm].instrument(gain_spread) for nm in wavelengths),
        polarity=polarity,
        delay_us=delay_us,
        channel_gains=first.gains,
        grueneisen=grueneisen,
        corrections=tuple(stated[0].pulses.signals.corrections),
        comparisons=tuple(one for nm in wavelengths for one in fits[nm].comparisons()),
    )


def _require_one_scanner(phantoms: list[Phantom]) -> None:
    first = phantoms[0]
    for other in phantoms[1:]:
        if difference := probe_difference(first.pulses.probe, other.pulses.probe):
            raise InputError(
                f"The phantoms were scanned with different probes: {difference}. Calibrate each "
                "scanner on its own scans."
            )
        if (first.wavelength_nm is None) != (other.wavelength_nm is None):
            raise InputError("Only some phantoms' scans state their wavelength; state it for all.")
        if first.pulses.signals.corrections != other.pulses.signals.corrections:
            raise InputError(
                "Only some phantoms' scans hold the pulse energy or the bath's transmission, so "
                "their signals cannot be compared; save and read them all in the same way."
            )


@dataclass(frozen=True)
class _Fit:
    """The phantoms of one wavelength, fitted together."""

    phantoms: list[Phantom]
    placed: list[Placed]
    prior: Instrument
    solution: Solution
    gains: np.ndarray
    covariance: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return self.prior.values + self.solution.change

    @property
    def log_variance(self) -> float:
        return sum(weighting.log_variance for weighting in self.solution.weightings)

    def instrument(self, gain_spread: float) -> Instrument:
        """With the error that all the stated optics share, since one instrument measured them."""
        covariance, gain = self.covariance.copy(), PARTS["log_gain"]
        covariance[gain, gain] += gain_spread**2
        return Instrument(self.values, covariance)

    def comparisons(self) -> list[Comparison]:
        found = []
        for phantom, (sample, _), weighting in zip(
            self.phantoms, self.placed, self.solution.weightings, strict=True
        ):
            listening, band = sample.layout.listening, usable_band(weighting)
            [predicted], [lacking] = pressure_images(sample, self.solution.change, band)
            found.append(
                Comparison(
                    phantom.pulses.scan.source,
                    phantom.wavelength_nm,
                    sample.layout.radius_mm,
                    weighting.unexplained,
                    listening.span_us,
                    listening.traces(band * np.concatenate([sample.measured, sample.modelled])),
                    listening.grid,
                    np.array([predicted + lacking, predicted]),
                )
            )
        return found


def _fit(phantoms: list[Phantom], main: _Fit | None, polarity: int | None) -> _Fit:
    """Everything, or at a further wavelength only the light and the gain."""
    recorded = [sign_against(one.pulses.scan, polarity) * one.traces() for one in phantoms]
    layouts = list(map(_lay_out, phantoms, recorded))
    attempt = partial(_fit_marks, phantoms, recorded, layouts, main)
    fit = attempt([])
    if fit.solution.unexplained > _GOOD_FIT:  # perhaps the marks are rough
        slacks_mm = sorted(2 * PAINTED_SLACKS_MM, reverse=True)
        fit = min(fit, attempt(slacks_mm), key=lambda one: one.log_variance)
    _require_explained(phantoms, fit.solution)
    _require_stated_optics(fit)
    return fit


def _fit_marks(
    phantoms: list[Phantom],
    recorded: list[np.ndarray],
    layouts: list[Layout],
    main: _Fit | None,
    slacks_mm: list[float],
) -> _Fit:
    """One attempt, whose first rounds allow the marks some slack."""
    prior, free = any_ring_scanner(_UNEVENNESS), np.arange(COUNT)
    gains = np.ones(len(phantoms[0].pulses.probe))
    if main:
        spreads = np.where(free < LIGHT.stop, _SPECTRAL_SHARE, 1) * prior.stds
        prior, gains = Instrument(main.values, np.diag(spreads**2)), main.gains
        free = np.r_[LIGHT, PARTS["log_gain"], PARTS["delay_us"]]
    drawings = [
        Drawing(layout, one.painting, with_rim=False)
        for layout, one in zip(layouts, phantoms, strict=True)
    ]

    def drawn(index: int, before: Sample | None, slack_mm: float) -> Sample:
        layout, regions = layouts[index], drawings[index].regions()
        evened = recorded[index] / np.where(gains, gains, 1).astype(np.float32)[:, None]
        beliefs = _beliefs(phantoms[index], regions, layout, _PART_SPREAD, 0.0)
        if slack_mm:
            beliefs.hold("log_speed")
        sample = Sample(layout, regions, beliefs, layout.measured(evened), prior.values[None], free)
        if before and len(before.unknowns) == len(sample.unknowns):
            sample.unknowns = before.unknowns
        sample.trace_light(change)
        sample.correct_diffusion()
        return sample

    change, slacks_mm = np.zeros(COUNT), [*slacks_mm, *[0.0] * _ROUNDS]
    samples = [drawn(index, None, slacks_mm[0]) for index in range(len(phantoms))]
    if not main:
        for sample in samples:
            sample.predict(change)
        change = first_hearing(samples, prior)
    solution = solve(samples, prior.covariance, change, _FIRST_STEPS, True, slacks_mm[0])
    for round_number in track("Placing borders", range(1, len(slacks_mm))):
        change, slack_mm = solution.change, slacks_mm[round_number]
        for sample, drawing, weighting in zip(samples, drawings, solution.weightings, strict=True):
            drawing.move(border_shift(sample, change, weighting))
        if not main and round_number == len(slacks_mm) - 2:
            gains = channel_gains(list(zip(samples, recorded, strict=True)), change)
        samples = [drawn(index, before, slack_mm) for index, before in enumerate(samples)]
        solution = solve(samples, prior.covariance, change, _STEPS, True, slack_mm)
    covariance = main.covariance if main else solution.covariance[:COUNT, :COUNT]
    placed = list(zip(samples, recorded, strict=True))
    return _Fit(phantoms, placed, prior, solution, gains, covariance)


def _lay_out(phantom: Phantom, traces: np.ndarray) -> Layout:
    pulses, painting = phantom.pulses, phantom.painting
    working = pulses.working(phantom.frame, phantom.wavelength, traces[0])
    return lay_out(pulses, traces, working, None if painting is None else painting.outline_mm())


def _beliefs(
    phantom: Phantom, regions: Regions, layout: Layout, spread: float, shared_spread: float
) -> Beliefs:
    parts = np.maximum(regions.labels - 1, 0)
    materials = [
        Material(phantom.mua[[part]], spread, float(phantom.musp[part]), 0.0) for part in parts
    ]
    shared = Shared(
        shared_spread,
        _PART_SPREAD,
        0.0,
        1.0,
        layout.sample_speed,
        np.array([JITTER]),
    )
    return Beliefs(materials, shared, np.array([REFERENCE_NM]))


def _name(phantom: Phantom, number: int) -> str:
    at = "" if phantom.wavelength_nm is None else f" at {phantom.wavelength_nm:g} nm"
    return f"{phantom.pulses.scan.source or f'Phantom {number}'}{at}"


def _require_explained(phantoms: list[Phantom], solution: Solution) -> None:
    for number, (phantom, weighting) in enumerate(
        zip(phantoms, solution.weightings, strict=True), 1
    ):
        if not weighting.unexplained < _MOST_UNEXPLAINED:
            misfit = f"{weighting.unexplained:.0%}" if weighting.unexplained < 1 else "over 100%"
            raise InputError(
                f"{_name(phantom, number)}: its stated optics cannot explain its signals, which "
                f"differ from the best prediction by {misfit}. Check that the marks lie on this "
                "scan, that every inclusion is marked, the µa of each, and the speed of sound."
            )
    require_converged(solution, "The calibration")


def _require_stated_optics(fit: _Fit) -> None:
    """Let each part's µa go free, and refuse a value that the signals clearly contradict."""
    phantoms, change, loose = fit.phantoms, fit.solution.change, []
    for phantom, (held, _) in zip(phantoms, fit.placed, strict=True):
        beliefs = _beliefs(phantom, held.regions, held.layout, _LOOSE_SPREAD, _LOOSE_LEVEL)
        sample = Sample(
            held.layout, held.regions, beliefs, held.measured, held.instruments, held.free
        )
        sample.unknowns, sample.transport_ratios = held.unknowns, held.transport_ratios
        loose.append(sample)
    solution = solve(loose, fit.prior.covariance, change, _FIRST_STEPS, follow_light=True)
    starts = np.cumsum([len(loose[0].free), *(len(sample.unknowns) for sample in loose)])
    places = [
        (index, region) for index, one in enumerate(loose) for region in range(len(one.regions))
    ]
    indices = [starts[index] + region for index, region in places]
    departures = np.array([(loose[i].unknowns - loose[i].beliefs.mean)[r] for i, r in places])
    covariance = solution.covariance[np.ix_(indices, indices)]
    level, level_std = departures.mean(), np.sqrt(covariance.mean())
    if abs(level) > max(_MOST_LEVEL_DISAGREEMENT, _SIGNIFICANT * level_std):
        raise InputError(
            "The stated optics cannot explain the signals: the light fades as if every µa were "
            f"{np.exp(level):.2g} times as large. Check that µa and µs′ are in 1/mm, and that µa "
            "is to base e, which is 2.3 times an absorbance."
        )
    # A smaller common factor passes for the gain, so each part is set against the mean.
    against_mean = np.eye(len(places)) - 1 / len(places)
    stds = np.sqrt(np.diag(against_mean @ covariance @ against_mean))
    contrasts = against_mean @ departures
    excess = abs(contrasts) - np.maximum(_MOST_DISAGREEMENT, _SIGNIFICANT * stds)
    if excess.max() > 0:
        index, region = places[excess.argmax()]
        stated = loose[index].beliefs.mua(loose[index].beliefs.mean)[0, region]
        factor = np.exp(contrasts[excess.argmax()] * len(places) / (len(places) - 1))
        raise InputError(
            f"{_name(phantoms[index], index + 1)}: its stated optics cannot explain its signals. "
            f"Beside the other parts, the one stated as {stated:.3g}/mm looks like "
            f"{stated * factor:.2g}/mm. Check each µa and µs′, their units and wavelength, and "
            "that all scans had the same gain."
        )
