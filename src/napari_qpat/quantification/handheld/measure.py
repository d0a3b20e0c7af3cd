"""From a handheld probe's scan to maps and a table of sO₂."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...acoustics.signals import PreprocessedSignals
from ...data.grid import Grid
from ...data.images import quantity_attrs
from ...data.provenance import EstimationStep
from ...data.scan import Scan
from ...data.tissues import Tissues
from ...errors import InputError, warn
from ...runtime.progress import track
from ...runtime.threads import one_blas_thread
from ...settings.signal_fit import QuantifySettings
from ..fit.paintings import Paintings
from ..fit.quantify import Measurement, describe_cautions
from ..result import check_frames, record_provenance
from .findings import label_values, pixel_values, readings
from .series import FittedFrame, Series

_ASSUMES = (
    "light from beside the probe, through gel or water, skin and layers of tissue that go on "
    "unchanged across the image plane; and vessels that hold only blood"
)
_MAPS = {
    "so2": ("saturation", "sO₂"),
    "so2_uncertainty": ("saturation std", "sO₂ std"),
    "amplitude": ("envelope", "amplitude without the skin"),
    "mask": ("mask", "under the skin"),
}
"""Each one's quantity and name."""
_NO_ENERGIES = (
    "The scan holds no pulse energies, so the laser is taken to be about equally strong at each "
    "wavelength; if you know its energy at each, open the scan with pulse_energy."
)
_UNEVEN = (
    "The skin's spectrum shows that the laser was not equally strong at each wavelength, so the "
    "skin served as its meter, with wider error bars; measure the laser's energy at each, and open "
    "the scan with pulse_energy."
)
_MISSED = "A laser shot was missed, and its wavelength was left out."
_SKIN_UNHEARD = (
    "The skin's own signal is not heard, or is clipped, so its tone is known less well and the "
    "error bars are wider; use a thicker layer of gel, or less gain."
)


@one_blas_thread()
def measure_handheld(
    scan: Scan,
    grid: Grid | None,
    settings: QuantifySettings,
    labels: ArrayLike | None,
    tissues: Tissues | None,
    frames: slice | None,
    with_maps: bool,
    is_part: bool,
) -> Measurement:
    """As `measure_oxygen`, whose checks it has passed."""
    paintings = Paintings(PreprocessedSignals(scan, settings), grid, labels, tissues)
    canvas = paintings.canvas.isel(wavelength=0, drop=True)
    frames = check_frames(canvas if with_maps else canvas[..., :1, :1], frames)
    wanted, canvas = range(len(canvas))[frames], canvas[frames]
    series = Series(scan, settings, paintings)
    maps = {
        name: np.full(canvas.shape, False if name == "mask" else np.float32(np.nan))
        for name in _MAPS
        if with_maps
    }
    under = series.view.pixels_under(paintings.grid) if with_maps else None
    has_energies = scan.pulse_energy is not None and settings.correct_energy

    rows: list[dict[str, Any]] = []
    notes: dict[int, str] = {}
    cautions: Counter[str] = Counter()
    failures: list[InputError] = []
    details: dict[str, str | int] = {}
    for place, frame in enumerate(track("Fitting light to the vessels", wanted)):
        painting = paintings.of(frame)
        own_rows = paintings.blank_oxygen_rows(frame, painting)
        try:
            fitted = series.fit(frame, painting)
        except InputError as error:
            failures.append(error)
            said = [str(error)]
            rows += [row | {"note": str(error)} for row in own_rows]
        else:
            details = details or _describe(fitted)
            said, heard = _cautions(fitted, scan), readings(fitted)
            is_assumed_even = not (has_energies or fitted.is_laser_uneven)
            general = [*said, _NO_ENERGIES] if is_assumed_even else said
            for row in own_rows:
                row |= label_values(fitted, heard, row["label"])
                if np.isfinite(row["so2"]):
                    row["note"] = " ".join([row["note"], *general]).strip()
            rows += own_rows
            if under is not None:
                for name, plane in pixel_values(fitted, heard).items():
                    np.copyto(maps[name][place], plane.ravel()[under], where=under >= 0)
        cautions.update(said)
        notes[frame] = " ".join(said)
    if len(failures) == len(wanted) and not is_part:
        raise failures[0]
    if cautions and with_maps and not is_part:
        details["caution"] = note = describe_cautions(cautions, len(wanted))
        warn(note)
    if not has_energies and cautions[_UNEVEN] < len(wanted) - len(failures):
        details["calibration"] = _NO_ENERGIES
    step = EstimationStep(
        name="oxygenation",
        settings=settings.model_dump(mode="json"),
        model="edges under the skin",
        assumes=_ASSUMES,
        details=details,
    )
    variables = {
        name: (canvas.dims, values, quantity_attrs(_MAPS[name][0], long_name=_MAPS[name][1]))
        for name, values in maps.items()
    }
    result = xr.Dataset(variables, canvas.coords)
    table = pd.DataFrame(rows)
    if rows:
        table = table.reindex(
            columns=[*table.columns.drop(["depth_mm", "note"], "ignore"), "depth_mm", "note"]
        )
    return Measurement(record_provenance(result, paintings.provenance(step)), table, notes)


def _cautions(fitted: FittedFrame, scan: Scan) -> list[str]:
    said = {
        _UNEVEN: fitted.is_laser_uneven,
        _MISSED: len(fitted.wavelengths_nm) < scan.wavelengths,
        _SKIN_UNHEARD: fitted.anatomy.has_skin and not fitted.sightings.has_skin,
    }
    return [text for text, holds in said.items() if holds]


def _describe(fitted: FittedFrame) -> dict[str, str | int]:
    """What was found in the first frame, for people to read."""
    if (solution := fitted.solution) is None:
        return {}
    details: dict[str, str | int] = {"edges heard": len(fitted.sightings.heard)}
    if fitted.anatomy.has_skin:
        model, place = solution.model, solution.model.parts["log_melanin"].start
        thickness = np.exp(model.means[place] + model.stds[place] * solution.unknowns[place])
        factor = np.exp(model.stds[place] * np.sqrt(solution.covariance[place, place]))
        details["melanin"] = (
            f"an optical thickness of {thickness:.2g} at 800 nm, within a factor of {factor:.1f}"
        )
    return details
