"""From a scan to µa and sO₂, by fitting light and sound to its signals."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.grid import Grid
from ...data.provenance import EstimationStep, Provenance
from ...data.scan import Scan, require_scan
from ...data.scanner import Scanner
from ...data.tissues import Tissues
from ...data.wording import with_count
from ...errors import InputError, warn
from ...io.scanners import as_scanner, scanner_to_dict
from ...runtime.limits import within_memory
from ...runtime.threads import one_blas_thread, parallel_map
from ...settings.signal_fit import QuantifySettings
from ..result import FEWER_FRAMES, ResultBuilder, check_frames
from .maps import PlaneMaps, plane_maps
from .oxygen_table import oxygen_rows
from .paintings import Paintings
from .pulses import Pulses, sign_against
from .series import MISSED_SHOT, FailedFrame, FittedFrame, Series
from .trust import HIDDEN_REGION, LABELS_SET_ASIDE, energy_note, misfit_doubt, region_spreads

ScannerLike = Scanner | str | Path | dict[str, Any]

_ASSUMES = (
    "a sample that goes on unchanged along the scanner's axis, in a clear bath, whose unnamed "
    "tissues turn light into sound as soft tissue does"
)
_CALIBRATED = "; and the gain, laser and bath that the scanner was calibrated with"
_NOTED_SHARE = 0.02
"""A smaller part of the sample is left out without a note."""


def quantify(
    scan: Scan,
    grid: Grid | None = None,
    scanner: ScannerLike | None = None,
    labels: ArrayLike | None = None,
    tissues: Tissues | None = None,
    musp: float | None = None,
    scatter_power: float | None = None,
    *,
    frames: slice | None = None,
    **settings: Any,
) -> xr.Dataset:
    """µa with its uncertainty, from the signals of a ring or an arc.

    The sample's outline and speed of sound are found, and the wavelengths of a frame are fitted
    together. Labels that miss the sample, and a fit that does not converge, are refused.

    Parameters
    ----------
    scan
        As `read_scan` gives it.
    grid
        The result's pixels, which do not affect the fit. By default those of `labels`, or else
        `Scan.suggested_grid`.
    scanner
        From `calibrate_scanner`, or its file. Without one, the level of µa is inferred.
    labels
        An image with a number for each tissue, and 0 where none is painted. Each gets one fitted
        µa. The rest of the sample is cut into regions by what the signals show.
    tissues
        A `Tissue` or a name for each label; by default those that `labels` carries. A name that
        `tissue_library` knows brings its priors.
    musp
        The sample's µs′ at 800 nm in 1/mm, if it is known.
    scatter_power
        b in µs′ ∝ wavelength^−b. By default it is fitted, from that of soft tissue.
    frames
        Those to fit; by default all.

    Other Parameters
    ----------------
    musp_uncertainty
        The standard deviation of `musp`, as a share of it; 0.15 by default.
    average, excluded, correct_energy, correct_water, trim_leftover
        As for `das`.

    Returns
    -------
    Dataset
        As from `Model.predict`: `estimate` in 1/mm, `uncertainty`, `shared_uncertainty`,
        `reliable` and `mask`. `misfit` is the pressure that the regions do not explain, as a
        share of theirs. Several wavelengths add `spectral_uncertainty`, for `unmix`.
        `tissue_table` makes a table of it.

    Examples
    --------
    Without a calibration; `calibrate_scanner` has an example with one.

    >>> import napari_qpat as qpat
    >>> from napari_qpat.simulation.virtual import virtual_scanner
    >>> virtual = virtual_scanner(seed=0, band_pass=False, light="slits", elements=128)
    >>> phantom = virtual.phantom(0)
    >>> result = qpat.quantify(phantom.scan, labels=phantom.labels)
    >>> table = qpat.tissue_table(result, phantom.labels, truth=phantom.mua)
    >>> bool((abs(table["mean"] - table["truth"]) < 2 * table["mean_uncertainty"]).all())
    True
    """
    chosen = QuantifySettings(musp=musp, scatter_power=scatter_power, **settings)
    return measure_scan(scan, grid, chosen, labels, tissues, frames, scanner).maps


@dataclass(frozen=True)
class Measurement:
    """What one fit of a scan gives."""

    maps: xr.Dataset
    oxygen: pd.DataFrame
    """Empty without labels, or without wavelengths that give sO₂."""
    notes: dict[int, str]
    """What has to be said of a frame's µa, by the frame's index in the whole stack."""


@within_memory("The fit", FEWER_FRAMES)
def measure_scan(
    scan: Scan,
    grid: Grid | None,
    settings: QuantifySettings,
    labels: ArrayLike | None = None,
    tissues: Tissues | None = None,
    frames: slice | None = None,
    scanner: ScannerLike | None = None,
    with_maps: bool = True,
    is_part: bool = False,
) -> Measurement:
    """`quantify` and `oxygenation` at once. `scanner` takes the place of the settings' own.

    `is_part` says that other calls take the other frames, so that these may all be left blank.
    """
    require_scan(scan)
    given = settings.scanner if scanner is None else scanner
    calibration = None if given is None else as_scanner(given)
    gains = None
    if calibration:
        calibration.require_own(scan)
        gains = calibration.channel_gains * sign_against(scan, calibration.polarity)
    if scan.wavelengths > 1 and scan.wavelengths_nm is None:
        raise InputError(f"{scan.source or 'The scan'} does not state its wavelengths; state them.")
    pulses = Pulses(scan, settings, gains)
    paintings = Paintings(pulses.signals, grid, labels, tissues)
    series = Series(pulses, paintings, settings, calibration)
    result = ResultBuilder(paintings.canvas, "absorption", frames) if with_maps else None
    wanted = range(len(pulses))[check_frames(paintings.canvas[..., :1, :1], frames)]

    rows: list[dict[str, Any]] = []
    cautions: Counter[str] = Counter()
    details: dict[str, str | int] = {}
    notes: dict[int, str] = {}
    for fitted in series.fits(wanted, is_part):
        if isinstance(fitted, FailedFrame):
            said, planes = [fitted.reason], list[PlaneMaps]()
        else:
            details = details or _describe(fitted)
            said, planes = _add_maps(series, fitted, result)
        cautions.update(said)
        notes[fitted.frame] = " ".join(said)
        rows += oxygen_rows(series, fitted, planes, said)
    if cautions and with_maps and not is_part:
        details["caution"] = note = describe_cautions(cautions, len(wanted))
        warn(note)
    maps = result.dataset(_provenance(series, details)) if result else xr.Dataset()
    return Measurement(maps, pd.DataFrame(rows), notes)


def _add_maps(
    series: Series, fitted: FittedFrame, result: ResultBuilder | None
) -> tuple[list[str], list[PlaneMaps]]:
    """Put a frame in the result. Returns what has to be said of it, and its planes."""
    spreads, doubt = region_spreads(fitted, series.scanner), misfit_doubt(fitted)
    with one_blas_thread():
        planes = parallel_map(lambda i: plane_maps(fitted, i, spreads[i]), range(len(spreads)))
    withheld = bool(doubt and doubt.withholds)
    is_hidden = max(plane.hidden_share for plane in planes) > _NOTED_SHARE and not withheld
    said = {
        str(doubt): doubt is not None,
        MISSED_SHOT: len(planes) < series.pulses.scan.wavelengths,
        LABELS_SET_ASIDE: fitted.labels_set_aside,
        HIDDEN_REGION: is_hidden,
    }
    for wavelength, plane in zip(fitted.wavelengths, planes, strict=True):
        plane.variables["reliable"] &= not withheld
        if result:
            result.add(
                (fitted.frame, int(wavelength))[: series.paintings.canvas.ndim - 2], plane.variables
            )
    return [text for text, holds in said.items() if holds], planes


def describe_cautions(cautions: Counter[str], frames: int) -> str:
    """One note, from how many of the frames each caution holds for."""
    return " ".join(with_count(text, count, frames, "frames") for text, count in cautions.items())


def _describe(fitted: FittedFrame) -> dict[str, str | int]:
    """What was found in the first frame, for people to read."""
    sample = fitted.sample
    musp = np.exp(sample.unknowns[sample.beliefs.parts["log_musp"]]) @ sample.beliefs.groups
    return {
        "speed in the sample": f"{sample.beliefs.speed(sample.unknowns):.0f} m/s",
        "fitted µs′": f"{np.average(musp, weights=sample.regions.pixels):.2g}/mm at 800 nm",
        "regions": len(sample.regions),
        "misfit": f"{fitted.misfit:.0%}",
    }


def _provenance(series: Series, details: dict[str, str | int]) -> Provenance:
    scan, scanner = series.pulses.scan, series.scanner
    settings = series.settings.model_dump(mode="json")
    settings["scanner"] = scanner and scanner_to_dict(scanner)
    if (scanner or scan.wavelengths > 1) and (note := energy_note(series)):
        details["calibration"] = note
    step = EstimationStep(
        name="quantify",
        settings=settings,
        model="signal fit",
        assumes=_ASSUMES + _CALIBRATED * bool(scanner),
        scale="measured" if scanner else "inferred",
        details=details,
    )
    return series.paintings.provenance(step)
