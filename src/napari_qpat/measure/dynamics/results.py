"""`dynamics` and `dynamics_table`: a stack's response as maps, and as a row for each region."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.history import input_provenance, with_provenance
from ...data.images import quantity_attrs
from ...data.positions import frames_by_position
from ...data.provenance import DynamicsStep
from ...data.quantity_names import quantity_name
from ...data.volumes import is_stack_of_slices, stack_slices, unstack_slices
from ...errors import InputError
from ...runtime.limits import require_memory, within_memory
from ...settings.docstrings import lists_settings
from ...settings.dynamics import DynamicsSettings
from ..table import Measured, result_variables, tissue_table
from .analysis import TimeSeries, with_scale_error
from .courses import with_times
from .regions import Regions

MAPS = {
    "baseline": ("baseline", "baseline"),
    "response": ("response", "response"),
    "mean_change": ("change", "mean change"),
    "mean_change_uncertainty": ("change std", "mean change std"),
    "peak_change": ("change", "peak change"),
    "peak_change_uncertainty": ("change std", "peak change std"),
    "time_to_peak_s": ("delay", "time to peak"),
    "time_to_peak_uncertainty_s": ("delay std", "time to peak std"),
    "time_to_half_s": ("delay", "time to half the peak"),
    "auc": ("area under the curve", "area under the curve"),
    "auc_uncertainty": ("area under the curve std", "area under the curve std"),
}
"""Each map's quantity, and its name in words."""
_AREA_UNITS = {"1": "s", "1/mm": "s/mm"}
_UNPAINTED = "The labels mark no pixel of these frames; paint a tissue."
_FEWER_PIXELS = "choose fewer wavelengths, positions or pixels"


@dataclass(frozen=True)
class Dynamics:
    """All that one pass through a stack gives."""

    maps: xr.Dataset
    table: pd.DataFrame
    """A row for each region, position and wavelength."""
    courses: pd.DataFrame
    """A row for each of those in each frame, with its `mean`, its `change`, and `spoiled`."""
    baseline_s: tuple[float, float]


@lists_settings(DynamicsSettings)
def dynamics(stack: Measured, baseline_s: tuple[float, float], **settings: Any) -> xr.Dataset:
    """Map how each pixel changes from its baseline, as after a gas challenge or a dye.

    Frames that breathing spoiled are left out. Each position and wavelength is a course of its
    own. A lazy stack is read once, in bounded memory.

    Parameters
    ----------
    stack
        Frames with a coordinate `time` in s: of pressure, sO₂ or an absorber's amount, or the
        whole result of `unmix`, `quantify`, `oxygenation_map` or a model.
    baseline_s
        The start and end of the time before the challenge. It needs three frames or more.

    Returns
    -------
    Dataset
        `baseline`, and `mean_change` and `auc`, the mean and the area of the change from it.
        `response` is 1 for a rise, −1 for a fall, and 0 for no change beyond noise and drift.
        Where there is a response that has stopped growing, `peak_change` and `time_to_half_s`;
        where it comes back too, `time_to_peak_s`. Times count from the baseline's end. Those
        named `uncertainty` are standard deviations. What cannot be told is NaN. With several
        positions, there is a frame for each.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> time = np.arange(0.0, 200, 2)
    >>> bolus = 3 * np.exp(-(((time - 70) / 8) ** 2))
    >>> frames = 10 + bolus[:, None, None] * np.ones((4, 4))
    >>> stack = qpat.as_image(frames, 0.1).assign_coords(time=("frame", time))
    >>> maps = qpat.dynamics(stack, baseline_s=(0, 40))
    >>> print(f"{maps.peak_change.mean():.1f} after {maps.time_to_peak_s.mean():.0f} s")
    3.0 after 30 s
    """
    return measure_dynamics(stack, DynamicsSettings(baseline_s=baseline_s, **settings)).maps


@lists_settings(DynamicsSettings)
def dynamics_table(
    stack: Measured, labels: ArrayLike | None, baseline_s: tuple[float, float], **settings: Any
) -> pd.DataFrame:
    """Measure how each region's mean changes from its baseline, and how much of it responds.

    Parameters
    ----------
    stack, baseline_s
        As for `dynamics`.
    labels
        As for `tissue_table`. With None, the image is one region.

    Returns
    -------
    DataFrame
        A row for each label, position and wavelength, with the columns that `dynamics` has as
        maps. `responding_share`, `rising_share` and `falling_share` are of the pixels that were
        measured, which are `reliable_share` of the region. `note` says why a cell is blank.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> time = np.arange(0.0, 200, 2)
    >>> frames = np.full((100, 4, 4), 0.5)
    >>> frames[time > 40, 0] = 0.7  # a quarter of the region follows a change of gas
    >>> so2 = qpat.as_image(frames, 0.1, "saturation").assign_coords(time=("frame", time))
    >>> table = qpat.dynamics_table(so2, np.ones((4, 4), int), baseline_s=(0, 40))
    >>> table[["label", "peak_change", "responding_share"]].round(3)
       label  peak_change  responding_share
    0      1         0.05              0.25
    """
    chosen = DynamicsSettings(baseline_s=baseline_s, **settings)
    return measure_dynamics(stack, chosen, labels, with_regions=True).table


@within_memory("Measuring the dynamics", _FEWER_PIXELS)
def measure_dynamics(
    stack: Measured,
    settings: DynamicsSettings,
    labels: ArrayLike | None = None,
    with_regions: bool = False,
) -> Dynamics:
    """The maps, and `with_regions` the tables too."""
    images = stack.data_vars.values() if isinstance(stack, xr.Dataset) else [stack]
    is_stacked = isinstance(stack, Measured) and any(map(is_stack_of_slices, images))
    if is_stacked:
        stack = unstack_slices(stack)  # type: ignore[type-var]
        labels = unstack_slices(labels) if isinstance(labels, xr.DataArray) else labels
    series = TimeSeries(stack, settings)
    regions = Regions(labels, series.image) if with_regions else None
    like = _one_frame_a_position(series.image)
    require_memory(4 * like.size * len(MAPS), "The maps", _FEWER_PIXELS)
    maps = {name: np.full(like.shape, np.nan, np.float32) for name in MAPS}
    tables, spoiled, frames = [], 0, 0
    for analysis in series.analyses():
        course = analysis.course
        found = with_scale_error(analysis.pixels, analysis.scale_error)
        for name, values in maps.items():
            values[course.position, *course.wavelength] = found[name].reshape(series.shape)
        spoiled, frames = spoiled + analysis.spoiled.sum(), frames + len(course.frames)
        if regions:
            tables.append(regions.measure(analysis))
    result = _as_dataset(maps, like, series.image)
    result = stack_slices(result) if is_stacked else result
    provenance = input_provenance(*series.variables.values())
    variable = settings.variable
    if provenance.unmixing and not variable:  # a recipe has to choose among all the maps
        variable = series.image.attrs.get("long_name", "").replace("sO₂", "so2")
    step = DynamicsStep(
        name="dynamics",
        settings=settings.model_dump(mode="json") | {"variable": variable},
        input_quantity=series.image.attrs.get("quantity"),
        images=frames,
        spoiled_images=int(spoiled),
    )
    provenance = provenance.then(step)
    result = xr.Dataset({name: with_provenance(one, provenance) for name, one in result.items()})
    if not regions:
        return Dynamics(result, pd.DataFrame(), pd.DataFrame(), series.baseline_s)
    table, courses = (pd.concat(parts, ignore_index=True) for parts in zip(*tables, strict=True))
    if table.empty:
        raise InputError(_UNPAINTED)
    return Dynamics(result, table, courses, series.baseline_s)


def plain_courses(stack: Measured, settings: DynamicsSettings, labels: Any) -> pd.DataFrame:
    """Each region's `mean` at each `time_s`, from which to choose a baseline."""
    image = with_times(result_variables(stack)["estimate"], settings.frame_interval_s)
    timed = stack.assign_coords(time=image["time"].variable)
    table = tissue_table(timed, labels, quick=True)
    if table.empty:
        raise InputError(_UNPAINTED)
    return table.sort_values("time_s").assign(spoiled=False)


def _one_frame_a_position(image: xr.DataArray) -> xr.DataArray:
    """The shape and the coordinates of the maps, with no values."""
    first = [frames[0] for frames in frames_by_position(image)]
    blank = image.copy(deep=False, data=np.broadcast_to(np.float32(0), image.shape))
    return blank.isel(frame=first).drop_vars("time")


def _as_dataset(maps: dict[str, np.ndarray], like: xr.DataArray, image: xr.DataArray) -> xr.Dataset:
    unit, variables = image.attrs.get("units", ""), {}
    followed = quantity_name(image)
    for name, values in maps.items():
        quantity, title = MAPS[name]
        attrs = image.attrs | quantity_attrs(quantity)
        attrs["long_name"] = f"{followed} {title}".strip()
        if quantity.startswith(("baseline", "change")):
            attrs["units"] = unit or "a.u."
        elif quantity.startswith("area"):
            attrs["units"] = _AREA_UNITS.get(unit or "a.u.", f"{unit or 'a.u.'}·s")
        variables[name] = (like.dims, values, attrs)
    result = xr.Dataset(variables, like.coords)
    if result.sizes["frame"] == 1:
        return result.isel(frame=0).drop_vars("frame", errors="ignore")
    return result
