"""What a batch finds wrong in a result's frames: breaths, misfires and lasting movement."""

from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from ..data.history import read_provenance
from ..data.images import plane_indices
from ..data.positions import frames_by_position, has_frames_along_z
from ..data.stacks import read_plane
from ..data.volumes import is_stack_of_slices, is_volume, unstack_slices
from ..data.wording import some
from ..errors import collecting_warnings
from ..measure.frames import with_flags, with_spoiled
from ..measure.misfires import misfires

_RECONSTRUCTED = ("pressure", "envelope")
_LEFT_BEHIND = "The animal moves from under this label during the scan; add the step follow."
_ODD_SLICE = (
    "The slice at {} mm has another spectrum than its neighbours, as after a misfire of the laser, "
    "which biases sO₂; look at it."
)


def with_frames_flagged(
    table: pd.DataFrame, image: xr.DataArray, labels: xr.DataArray | None
) -> pd.DataFrame:
    """A result's table with what is wrong in its frames, if they show one sample.

    That is the column `spoiled`, and for a reconstruction any misfires and lasting movement.
    """
    if read_provenance(image).unrelated_frames or "spoiled" in table:
        return table
    has_frames = image.sizes.get("frame", 1) > 1 and "frame" in table
    if has_frames:
        table = with_spoiled(table, image)
    if image.attrs.get("quantity") not in _RECONSTRUCTED:
        return table
    if is_stack_of_slices(image) and "wavelength" in image.dims:
        slices = unstack_slices(image)
        is_odd = _has_odd_spectrum(_strengths(slices))
        return _with_note(table, np.full(len(table), is_odd.any()), _odd_note(slices, is_odd))
    if is_volume(image) or not has_frames:
        return table
    table = _with_misfires(table, image)
    return table if labels is None else _with_movement_noted(table, image, labels)


def _strengths(image: xr.DataArray) -> np.ndarray:
    """How much pressure each plane holds, as ``(frame, wavelength)``."""
    planes = (np.nan_to_num(read_plane(image, plane)) for plane in plane_indices(image))
    return np.reshape([plane.std() for plane in planes], (image.sizes["frame"], -1))


def _with_misfires(table: pd.DataFrame, image: xr.DataArray) -> pd.DataFrame:
    """Repeats at one position prove a misfire. Neighbouring slices only suggest one."""
    strengths = _strengths(image)
    misfired = np.zeros(strengths.shape, bool)
    for frames, wavelength in product(frames_by_position(image), range(strengths.shape[1])):
        misfired[frames, wavelength] = misfires(strengths[frames, wavelength])
    if misfired.any():
        flags = image.isel(y=0, x=0, drop=True).copy(data=misfired.reshape(image.shape[:-2]))
        table = with_flags(table, flags.rename("misfired"))
    if not has_frames_along_z(image):
        return table
    is_odd = _has_odd_spectrum(strengths) & ~misfired.any(1)
    in_those = table["frame"].isin(image["frame"].values[is_odd])
    return _with_note(table, in_those, _odd_note(image, is_odd))


def _has_odd_spectrum(strengths: np.ndarray) -> np.ndarray:
    """Which frames do. From slice to slice the anatomy changes the brightness far more."""
    is_odd, is_lit = np.zeros(len(strengths), bool), strengths.any(1)
    shares = strengths[is_lit] / strengths[is_lit].sum(1, keepdims=True)
    is_odd[is_lit] = np.any([misfires(own) for own in shares.T], 0)
    return is_odd


def _odd_note(frames: xr.DataArray, is_odd: np.ndarray) -> str:
    return _ODD_SLICE.format(some(f"{one:g}" for one in frames["position"].values[is_odd]))


def _with_movement_noted(
    table: pd.DataFrame, image: xr.DataArray, labels: xr.DataArray
) -> pd.DataFrame:
    """Nothing says in which pose the labels were drawn, so no frame can be left out for it."""
    from ..registration.following import regions_left_behind

    numbers, is_left = image["frame"].values, pd.Series(False, table.index)
    spoiled = np.isin(numbers, table.loc[table["spoiled"].isin([True]), "frame"])
    with collecting_warnings():  # measuring has given them all
        for label, frames in regions_left_behind(labels, image, spoiled):
            is_left |= (table["label"] == label) & table["frame"].isin(numbers[frames])
    return _with_note(table, is_left, _LEFT_BEHIND)


def _with_note(table: pd.DataFrame, in_rows: pd.Series | np.ndarray, note: str) -> pd.DataFrame:
    if not in_rows.any():
        return table
    table = table.assign(note=table.get("note", ""))
    for column in table.filter(["note", "response_note"]):
        table.loc[in_rows, column] = (table[column].fillna("") + f" {note}").str.strip()
    return table
