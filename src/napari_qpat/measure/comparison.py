"""The scores by which the two papers compare methods, and errors as images."""

import numpy as np
import pandas as pd
import xarray as xr

from ..data.history import input_provenance, with_provenance
from ..data.images import quantity_attrs
from ..data.positions import frames_by_position
from ..data.provenance import Step
from ..errors import InputError
from .truths import place_truth

_LOWEST_THRESHOLD = 0.75
"""The lowest threshold of `cgcnr`, as a share of the target's true mean."""


def cgcnr(
    values: np.ndarray, truth: np.ndarray, target: np.ndarray, background: np.ndarray
) -> float:
    """How well a threshold can tell `target` pixels from `background` ones, from 0 to 1.

    This is the generalised contrast-to-noise ratio, with the threshold no lower than 75% of the
    target's true mean, so that a target which is far too faint does not count as found.
    """
    inside, outside = np.sort(values[target]), np.sort(values[background])
    lowest = _LOWEST_THRESHOLD * truth[target].mean()
    thresholds = np.append(inside[inside > lowest], lowest)
    missed = np.searchsorted(inside, thresholds) / len(inside)
    false_alarms = 1 - np.searchsorted(outside, thresholds) / len(outside)
    return float(max(np.max(1 - missed - false_alarms), 0))


def tissue_scores(table: pd.DataFrame) -> dict[str, float]:
    """tMRE and tPSNR, means over each image's tissues, and tSD, the spread among tissues' means.

    `table` joins the tissue tables of many images, told apart by a column `image`.
    """
    images = table.groupby("image")[["mre", "psnr_db"]].mean()
    tissues = table.groupby("label")[["mre", "psnr_db"]].mean()
    return {
        "tmre": images["mre"].mean(),
        "tmre_sd": images["mre"].std(ddof=0),
        "tpsnr_db": images["psnr_db"].mean(),
        "tsd": tissues["mre"].std(ddof=0),
        "tsd_psnr_db": tissues["psnr_db"].std(ddof=0),
    }


def absolute_error(estimate: xr.DataArray, truth: xr.DataArray) -> xr.DataArray:
    """How far restored structure is from a truth, with the peak of each as 1.

    It is NaN where the truth does not reach, and the peaks are those of the rest.
    """
    true = place_truth(truth, estimate)
    covered = estimate.where(np.isfinite(true))
    error = abs(covered / covered.max() - true / (np.nanmax(true) or 1))
    error = error.assign_attrs(estimate.attrs | quantity_attrs("structure error"))
    step = Step(name="absolute_error", settings={"truth": str(truth.name or "")})
    return with_provenance(error, input_provenance(estimate).then(step))


def spread_over_repeats(estimate: xr.DataArray) -> xr.DataArray:
    """The standard deviation among frames that are repeated acquisitions of one place."""
    if estimate.sizes.get("frame", 1) < 2:
        raise InputError("The spread over repeats needs two or more frames; give a stack.")
    if len(frames_by_position(estimate)) > 1:
        raise InputError(
            "The frames were taken at several positions, so they are not repeats; choose the "
            "frames of one position."
        )
    quantity = estimate.attrs.get("quantity", "structure")
    spread = estimate.std("frame", ddof=1)
    spread = spread.assign_attrs(estimate.attrs | quantity_attrs(f"{quantity} std"))
    step = Step(name="spread_over_repeats", settings={"frames": estimate.sizes["frame"]})
    return with_provenance(spread, input_provenance(estimate).then(step))
