"""sO₂ from a scan's signals, corrected for the light, under a ring or a handheld probe."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..acoustics.signals import require_planar_scan
from ..data.grid import Grid
from ..data.probe import is_handheld
from ..data.scan import Scan
from ..data.tissues import Tissues
from ..errors import InputError
from ..measure.review import with_review
from ..runtime.limits import within_memory
from ..settings.signal_fit import QuantifySettings
from .fit.oxygen_table import require_spectrum
from .fit.quantify import Measurement, ScannerLike, measure_scan
from .handheld.measure import measure_handheld
from .result import FEWER_FRAMES
from .unmixing import unmix


def oxygenation(
    scan: Scan,
    labels: ArrayLike,
    scanner: ScannerLike | None = None,
    tissues: Tissues | None = None,
    *,
    frames: slice | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """sO₂ of each labelled tissue, corrected for the light that reaches it.

    Under a ring it rests on the fit of `quantify`, but not on its level, so it needs no
    calibration. Under a handheld line or arc it is that of vessels, from the spectra of their rims.

    Parameters
    ----------
    scan
        With at least two wavelengths that tell the haemoglobins apart.
    labels, scanner, tissues, frames
        As for `quantify`. A handheld probe takes no `scanner`.

    Other Parameters
    ----------------
    musp, scatter_power, musp_uncertainty
        As for `quantify`.
    average, excluded, correct_energy, correct_water, trim_leftover
        As for `quantify`.

    Returns
    -------
    DataFrame
        A row for each label and frame: `so2` from 0 to 1, `so2_uncertainty`, and beside them
        `so2_uncorrected`, from unmixing the pressure or, for a handheld probe, the envelope.
        That also has `depth_mm`, below the skin. `note` gives the reason for any blank. With
        `area_mm2`, `whole_regions` pools the slices of a scan at several positions.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> from napari_qpat.simulation.virtual import virtual_scanner
    >>> virtual = virtual_scanner(seed=0, band_pass=False, light="slits", elements=128)
    >>> body = virtual.body(0, (760, 850))
    >>> table = qpat.oxygenation(body.scan, body.labels).set_index("name")
    >>> true_so2 = body.sample.so2[table["label"]["muscle"] - 1]
    >>> bool(abs(table["so2"]["muscle"] - true_so2) < 0.08)
    True
    """
    require_planar_scan(scan)
    require_spectrum(scan)
    if labels is None or not np.any(np.asarray(labels)):
        raise InputError(
            "sO₂ is given for each tissue; paint labels and give them, or use oxygenation_map."
        )
    chosen = QuantifySettings(**settings)
    found = measure_oxygen(scan, None, chosen, labels, tissues, frames, scanner, with_maps=False)
    return with_review(found.oxygen, labels, None)


def oxygenation_map(
    scan: Scan,
    grid: Grid | None = None,
    scanner: ScannerLike | None = None,
    labels: ArrayLike | None = None,
    tissues: Tissues | None = None,
    *,
    frames: slice | None = None,
    **settings: Any,
) -> xr.Dataset:
    """A map of sO₂, corrected for the light that reaches each place.

    Under a ring this unmixes the µa of `quantify`. Under a handheld line or arc each vessel that is
    heard gets one value, which is better if the vessel is painted.

    Parameters
    ----------
    scan, grid, scanner, labels, tissues, frames
        As for `quantify` and `oxygenation`.

    Other Parameters
    ----------------
    musp, scatter_power, musp_uncertainty
        As for `quantify`.
    average, excluded, correct_energy, correct_water, trim_leftover
        As for `quantify`.

    Returns
    -------
    Dataset
        `so2` from 0 to 1, and NaN where there is none; `so2_uncertainty`; and `mask`, the sample.
        A handheld probe adds `amplitude`, an envelope without the skin's clutter, to paint on.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> from napari_qpat.simulation.handheld import virtual_handheld
    >>> arm = virtual_handheld(seed=0, arc=False).forearm(0)
    >>> maps = qpat.oxygenation_map(arm.scan, labels=arm.labels)
    >>> vessel = maps[["so2", "so2_uncertainty"]].where(arm.labels == 5).mean()
    >>> bool(abs(vessel.so2 - arm.sample.so2[4]) < 2 * vessel.so2_uncertainty)
    True
    """
    chosen = QuantifySettings(**settings)
    return measure_oxygen(scan, grid, chosen, labels, tissues, frames, scanner).maps


@within_memory("The fit", FEWER_FRAMES)
def measure_oxygen(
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
    """`oxygenation` and `oxygenation_map` at once. The arguments are those of `measure_scan`."""
    require_planar_scan(scan)
    require_spectrum(scan)
    if is_handheld(scan.probe):
        if scanner is not None or settings.scanner is not None:
            raise InputError(
                "A calibration is for a ring or an arc round the sample, and this scan is from "
                f"{scan.probe}; leave the calibration out."
            )
        return measure_handheld(scan, grid, settings, labels, tissues, frames, with_maps, is_part)
    found = measure_scan(scan, grid, settings, labels, tissues, frames, scanner, with_maps, is_part)
    if not with_maps:
        return found
    maps = unmix(found.maps)[["so2", "so2_uncertainty"]]
    mask = found.maps["mask"].any("wavelength", keep_attrs=True)
    return replace(found, maps=maps.assign(mask=mask))
