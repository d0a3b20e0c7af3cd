"""What a fit to the signals finds beside its maps: each tissue's sO₂, and notes on its frames.

A NetCDF result keeps them in an attribute of the file, as a line of JSON for each frame, so the
findings of a batch's parts are joined by writing one after the other.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from ..errors import InputError
from ..measure.table import plane_columns

ATTRIBUTE = "qpat_findings"
_OXYGEN = ["so2", "so2_uncertainty", "so2_uncorrected"]
_AREA = "area_mm2"
_DEPTH = "depth_mm"
"""Only a handheld probe's tissues have it."""


@dataclass(frozen=True)
class Findings:
    """For each frame: its number, whether it was fitted, its note, and its tissues' sO₂."""

    frames: list[dict[str, Any]]

    @classmethod
    def of_fit(cls, maps: xr.Dataset, oxygen: pd.DataFrame, notes: dict[int, str]) -> Self:
        """From the parts of a `Measurement`."""
        numbers = maps["frame"].values.tolist() if "frame" in maps.dims else [0]
        is_fitted = [bool(one.any()) for one in maps["mask"].values.reshape(len(numbers), -1)]
        tissues: dict[int, list[dict[str, Any]]] = {number: [] for number in numbers}
        for row in oxygen.to_dict("records"):
            kept = ("label", "name", _AREA, *_OXYGEN, _DEPTH, "note")
            tissues[row.get("frame", 0)].append({name: row[name] for name in kept if name in row})
        return cls(
            [
                {"frame": number, "fitted": fitted, "note": note, "tissues": tissues[number]}
                for number, fitted, note in zip(numbers, is_fitted, notes.values(), strict=True)
            ]
        )

    @classmethod
    def read(cls, *paths: Path) -> Self:
        """Those of a result, or of its parts. Any other file of images has no frames."""
        lines = []
        for path in filter(h5py.is_hdf5, paths):
            with h5py.File(path) as file:
                lines += file.attrs.get(ATTRIBUTE, "").splitlines()
        return cls([json.loads(line) for line in lines])

    def attrs(self) -> dict[str, str]:
        """For the Dataset that is written."""
        return {ATTRIBUTE: "\n".join(map(json.dumps, self.frames))} if self.frames else {}

    def require_fitted(self) -> None:
        """Refuse a fit in which every frame failed, for the first one's reason."""
        if self.frames and not any(one["fitted"] for one in self.frames):
            raise InputError(self.frames[0]["note"])

    @property
    def has_oxygen(self) -> bool:
        """Whether there were labels and a spectrum."""
        return any(one["tissues"] for one in self.frames)

    def oxygen(self) -> pd.DataFrame:
        """A row for each frame and painted label; none without a spectrum."""
        rows = [{"frame": one["frame"]} | row for one in self.frames for row in one["tissues"]]
        absent = [name for name in (_AREA, _DEPTH) if not any(name in row for row in rows)]
        columns = ["label", "name", "frame", _AREA, *_OXYGEN, _DEPTH, "note"]
        return pd.DataFrame(rows, columns=columns).drop(columns=absent)

    def oxygen_table(self, so2: xr.DataArray) -> pd.DataFrame:
        """As `oxygenation` gives it, with each frame's time and position from the map."""
        planes = np.ndindex(so2.shape[:-2])
        places = pd.DataFrame([{"frame": 0} | plane_columns(so2, plane) for plane in planes])
        table = self.oxygen().merge(places, how="left", on="frame")
        first = ["label", "name", *places]
        return table[[*first, *table.columns.drop(first)]]

    def added_to(self, table: pd.DataFrame) -> pd.DataFrame:
        """The tissue table of the fitted labels, with each row's sO₂, and `note` for any doubt."""
        frames = table.get("frame", pd.Series(0, table.index))
        notes = [frames.map({one["frame"]: one["note"] for one in self.frames})]
        if self.has_oxygen:
            oxygen = self.oxygen()
            rows = pd.MultiIndex.from_arrays([table["label"], frames])
            oxygen = oxygen.set_index(["label", "frame"]).reindex(rows).set_index(table.index)
            table = table.join(oxygen[_OXYGEN])
            notes.append(oxygen["note"].fillna(""))
        return table.assign(note=[_one_note(*row) for row in zip(*notes, strict=True)])


def _one_note(of_frame: str, of_oxygen: str = "") -> str:
    if of_oxygen and of_oxygen not in of_frame:
        return f"{of_frame} sO₂: {of_oxygen}".strip()
    return of_frame
