"""The rows of a region's slices, pooled into one for the whole region."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..data.positions import SAME_POSITION_MM, number_positions, require_along_z
from ..data.volumes import nearest_slices
from ..data.wording import with_count
from ..errors import InputError
from .extents import COLUMNS, extent_columns, thicknesses

_KEYS = ("layer", "label", "name", "frame", "wavelength_nm", "wavelength", "unit")
"""Rows that differ in one of these are never pooled."""
_AVERAGED = (
    ("mean", "mean_uncertainty", "truth"),
    ("so2", "so2_uncertainty", "so2_uncorrected"),
    ("so2_unmixed", "so2_unmixed_uncertainty"),
    ("thb", "thb_uncertainty"),
)
"""Each value, with the columns that are averaged over the same slices as it is. The slices of one
scan share most of their error, so an uncertainty is averaged too, and does not shrink."""
_NEEDED = ("label", "position_mm", "area_mm2")


def whole_regions(table: pd.DataFrame, positions_mm: ArrayLike | None = None) -> pd.DataFrame:
    """Pool a table of slices into a row for each whole region, with its volume.

    Each slice counts by the volume in which it has a value. Rows that are `spoiled` have none.

    Parameters
    ----------
    table
        From `oxygenation`, or from `tissue_table` of frames at several positions.
    positions_mm
        Those of all the scan's frames, as in `Scan.positions_mm`. By default the table's own are
        taken to be all that there are.

    Returns
    -------
    DataFrame
        `volume_mm3` and `volume_uncertainty_mm3`; whichever the table has of `mean`, `so2` and
        `thb`, with their uncertainties; `reliable_share`, the share of the region that has a value;
        and `note`. With repeats, `frame` counts them at each position.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = qpat.as_image(np.multiply.outer([0, 0.01, 0.03, 0], np.ones((10, 10))), 0.1)
    >>> mua = mua.assign_coords(position=("frame", [10, 11, 12, 13]))
    >>> slices = qpat.tissue_table(mua, (mua > 0).values)
    >>> qpat.whole_regions(slices, mua.position)[["label", "volume_mm3", "mean"]]
       label  volume_mm3  mean
    0      1         2.0  0.02
    """
    if lacking := [name for name in _NEEDED if name not in getattr(table, "columns", ())]:
        raise InputError(
            f"The table has no column {lacking[0]}; give that of a scan at several positions, "
            "from oxygenation or tissue_table."
        )
    require_along_z(positions_mm)
    z_mm, slices = _slices(table["position_mm"].to_numpy(float), positions_mm)
    rows = table.assign(slice=slices)
    rows["frame"], taken = _repeats(rows, z_mm, positions_mm)
    keys = [key for key in _KEYS if key in rows]
    if rows.duplicated([*keys, "slice"]).any():
        raise InputError("The table has two rows for one region in one frame; give one scan's.")
    pooled = []
    for names, group in rows.groupby(keys, dropna=False):
        row = dict(zip(keys, names, strict=True))
        pooled.append(row | _pooled(group, z_mm, is_lacking=taken <= row["frame"]))
    values = [name for names in _AVERAGED for name in names if name in table]
    first = [key for key in keys if key != "unit" and (key != "frame" or rows["frame"].any())]
    stated = [name for name in ("unit", "match", "review") if name in table]
    last = ["reliable_share", *stated, "note"]
    return pd.DataFrame(pooled, columns=[*first, *COLUMNS, *values, *last])


def _slices(own_mm: np.ndarray, all_mm: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The z of each slice of the scan, and the slice of each row."""
    all_mm = own_mm if all_mm is None else np.ravel(np.asarray(all_mm, float))
    if not len(own_mm):
        return all_mm, np.empty(0, int)
    if len(all_mm) and np.isfinite(all_mm).all():
        numbers = number_positions(all_mm)
        z_mm = np.bincount(numbers, all_mm) / np.bincount(numbers)
        slices = nearest_slices(z_mm, own_mm)
        if np.all(abs(z_mm[slices] - own_mm) <= SAME_POSITION_MM):
            return z_mm, slices
    raise InputError("The table has rows at other positions than the scan's; give this scan's.")


def _repeats(rows: pd.DataFrame, z_mm: np.ndarray, all_mm: Any) -> tuple[Any, np.ndarray]:
    """How many frames were taken at each row's position before its own, and at each slice in all.

    A frame in which nothing is drawn has no row, so they are counted from the scan's positions.
    """
    if "frame" not in rows or rows.empty:
        return 0, np.ones(len(z_mm))
    own = rows.groupby("frame")["slice"].first()
    slices = own
    if all_mm is not None:
        numbers = getattr(all_mm, "coords", {}).get("frame", np.arange(np.size(all_mm)))
        listed = pd.Series(nearest_slices(z_mm, np.ravel(all_mm)), np.ravel(numbers)).sort_index()
        if listed.index.is_unique and listed.reindex(own.index).eq(own).all():
            slices = listed
    taken = np.bincount(slices, minlength=len(z_mm))
    if slices is own and np.ptp(taken[taken > 0]):
        raise InputError(
            "The table has more frames at some positions than at others, so its repeats cannot be "
            "counted; give positions_mm, with the position of every frame of its image."
        )
    repeats = rows["frame"].map(slices.groupby(slices).cumcount())
    return repeats, taken if slices is not own else np.full(len(z_mm), taken.max())


def _pooled(rows: pd.DataFrame, z_mm: np.ndarray, is_lacking: np.ndarray) -> dict[str, Any]:
    areas_mm2 = np.bincount(rows["slice"], rows["area_mm2"], len(z_mm))
    whole = extent_columns(areas_mm2, z_mm, is_lacking)
    volumes = rows["area_mm2"] * thicknesses(z_mm)[rows["slice"]]
    counted = volumes.mask(rows.get("spoiled", pd.Series(False, rows.index)).astype(bool), 0)
    shares = []
    for value, *others in (names for names in _AVERAGED if names[0] in rows):
        weights = counted * (rows.get("reliable_share", 1) if value == "mean" else 1)
        used = rows[value].notna() & (weights > 0)
        shares.append(weights[used].sum() / volumes.sum())
        if used.any():
            for name in (name for name in (value, *others) if name in rows):
                whole[name] = np.average(rows[name][used], weights=weights[used])
    if "review" in rows:
        whole |= {"match": rows["match"].min(), "review": rows["review"].any()}
    notes = rows.get("note", pd.Series()).fillna("").value_counts(sort=False)
    said = [with_count(note, count, len(rows), "slices") for note, count in notes.items() if note]
    whole["note"] = " ".join([whole["note"], *said]).strip()
    return whole | {"reliable_share": min(shares, default=np.nan)}
