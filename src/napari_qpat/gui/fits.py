"""The Quantify panel's work, for a ring and for a handheld probe. It touches no layer."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..data.history import read_provenance
from ..data.provenance import EstimationStep
from ..data.scan import Scan
from ..errors import InputError, warn
from ..measure.table import result_variables, tissue_table
from ..pipeline.findings import Findings
from ..reporting.whole_subjects import drawn_along
from ..settings.signal_fit import QuantifySettings
from .calibrations import Calibration
from .known_mua import known_truth


class Fit(NamedTuple):
    """The maps, the table, and a few sentences on what was found."""

    maps: xr.Dataset
    rows: pd.DataFrame
    facts: str


def is_from_handheld(scan: Scan) -> bool:
    """Whether a scan gives the sO₂ of vessels, and no µa."""
    from ..data.probe import is_handheld

    return is_handheld(scan.probe)


def why_no_oxygen(scan: Scan) -> str:
    """Why a scan's wavelengths give no sO₂; empty if they do."""
    from ..quantification.fit.oxygen_table import require_spectrum

    try:
        require_spectrum(scan)
    except InputError as error:
        return str(error)
    return ""


def painted_frames(labels: xr.DataArray, image: xr.DataArray) -> slice | None:
    """From the first of an image's frames on which a label lies to the last."""
    drawn = np.flatnonzero(drawn_along("frame", labels, image))
    return slice(int(drawn[0]), int(drawn[-1]) + 1) if len(drawn) else None


def fit_scan(
    scan: Scan,
    image: xr.DataArray,
    settings: QuantifySettings,
    labels: xr.DataArray | None,
    frames: slice | None,
    calibration: Calibration | None,
) -> Fit:
    """Some frames or all, on the labels' pixels or else those of the scan's `image`."""
    from ..quantification.fit.pulses import grid_under
    from ..quantification.fit.quantify import measure_scan
    from ..quantification.oxygenation import measure_oxygen

    grid = grid_under(image if labels is None else labels, scan)
    measure: Any = measure_oxygen if (is_handheld := is_from_handheld(scan)) else measure_scan
    found = measure(scan, grid, settings, labels, None, frames, calibration and calibration.scanner)
    step = read_provenance(result_variables(found.maps)["estimate"]).estimation
    assert step is not None
    if of_wavelengths := step.details.get("calibration"):
        warn(str(of_wavelengths))
    findings = Findings.of_fit(found.maps, found.oxygen, found.notes)
    findings.require_fitted()
    maps, facts = found.maps.assign_attrs(findings.attrs()), _describe(step, labels)
    if is_handheld:
        return Fit(maps, found.oxygen, facts)
    if scan.wavelengths > 1:
        if reason := why_no_oxygen(scan):
            warn(reason)
        elif labels is None:
            warn("sO₂ is given for each tissue; click New, paint some, and quantify again.")
    rows = findings.added_to(tissue_table(maps, labels, known_truth(labels, maps["estimate"])))
    return Fit(maps, rows.assign(level="measured" if calibration else "inferred"), facts)


def _describe(step: EstimationStep, labels: xr.DataArray | None) -> str:
    """Where any level and the priors came from, and what else was found."""
    from ..reporting.signal_fit import describe_level, describe_priors, found_details, is_under_skin

    found = found_details(step).items()
    if is_under_skin(step):
        sentences = [f"{name[0].upper()}{name[1:]}: {text}." for name, text in found]
    else:
        listed = "; ".join(f"{name} {text}" for name, text in found)
        sentences = [f"Its level was {describe_level(step)}.", f"Found: {listed}."]
    if labels is not None:
        sentences.append(f"Priors: {describe_priors(labels, step)}.")
    return " ".join(sentences)
