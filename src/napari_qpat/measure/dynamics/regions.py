"""The response of each region, from its mean in each frame."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.overlays import align_to
from ...data.tissues import Tissue, attached_tissues, tissue_name
from ...runtime.progress import track
from ..review import with_review
from ..table import LEAST_OXYGEN_SHARE, everywhere, plane_columns, split_regions
from . import response
from .analysis import Analysis, with_scale_error

_LEAST_NET_SHARE = 0.5
"""A region's signed values cancel if their mean is less than this share of their mean size."""
_NOTES = {
    "blank": "Too few of its pixels have values in enough frames.",
    "none": "Its mean does not change beyond its noise and drift, so it has no peak.",
    "rising": "It is still changing at the end, so it has no peak yet.",
    "plateau": "It levels off and stays, so its peak has no time.",
    "cancels": "Its signed pressure mostly cancels; follow the envelope or the absorber instead.",
}


class Regions:
    """Labels that lie on a stack. With None, the whole image is one region."""

    def __init__(self, labels: ArrayLike | None, image: xr.DataArray) -> None:
        self._image, self.tissues = image, attached_tissues(labels)
        if labels is None:
            labels, self.tissues = everywhere(image), {1: Tissue(name="all")}
        self._labels = align_to(labels, image, "labels")
        frames = with_review(pd.DataFrame({"frame": image["frame"].values}), labels, image)
        self._is_lost = frames["review"].to_numpy() if "review" in frames else None
        """For labels that followed the animal, the frames that they matched poorly."""
        is_so2 = image.attrs.get("quantity") == "saturation"
        self._least_share = LEAST_OXYGEN_SHARE if is_so2 else 0

    def measure(self, analysis: Analysis) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each region of a course, and one for each region in each frame."""
        drawn = self._drawn(analysis, analysis.used[analysis.since <= 0][-1])
        means = self._means(analysis, list(drawn))
        review = {}
        if self._is_lost is not None:
            is_lost = self._is_lost[analysis.course.frames]
            means[is_lost], review = np.nan, {"review": bool(is_lost[analysis.used].any())}
        values, since = means[analysis.used], analysis.since
        before = since <= 0
        correlation = response.serial_correlation(values[before], since[before])
        correlation += 1 / np.sqrt(np.count_nonzero(before))  # its own error, to be safe
        found = response.measure_courses(values, since, correlation)
        scale_errors = np.array([_finite_mean(analysis.scale_error[one]) for one in drawn.values()])
        found = with_scale_error(found, scale_errors)
        place = self._place(analysis, 0)
        place = {name: one for name, one in place.items() if name not in ("frame", "time_s")}
        rows, frames = [], []
        for number, (label, pixels) in enumerate(drawn.items()):
            named = {"label": label} | (
                {"name": tissue_name(label, self.tissues)} if self.tissues else {}
            )
            row = {name: results[number] for name, results in found.items()}
            row |= self._shares(analysis, pixels)
            rows.append(named | place | row | review | self._remarks(analysis, pixels, row))
            course = {
                "frame": self._image["frame"].values[analysis.course.frames],
                "time_s": analysis.course.times,
                "mean": means[:, number],
                "change": means[:, number] - row["baseline"],
                "spoiled": analysis.spoiled,
            }
            frames.append(pd.DataFrame(named | place | course))
        return pd.DataFrame(rows), pd.concat(frames) if frames else pd.DataFrame()

    def _place(self, analysis: Analysis, frame: int) -> dict[str, Any]:
        course = analysis.course
        return plane_columns(self._image, (course.frames[frame], *course.wavelength))

    def _drawn(self, analysis: Analysis, frame: int) -> dict[int, np.ndarray]:
        course = analysis.course
        return dict(split_regions(self._labels[(course.frames[frame], *course.wavelength)]))

    def _means(self, analysis: Analysis, labels: list[int]) -> np.ndarray:
        """``(frame, region)``. A pixel that lacks a value in a frame changes as the others do."""
        baseline = analysis.pixels["baseline"]
        is_measured, is_same_drawing = np.isfinite(baseline), self._labels.strides[0] == 0
        means = np.full((len(analysis.course.frames), len(labels)), np.nan)
        for frame in track("Following regions", range(len(means))):
            if frame == 0 or not is_same_drawing:
                drawn = self._drawn(analysis, frame)
                regions = [drawn.get(label, np.empty(0, int)) for label in labels]
                measured = [pixels[is_measured[pixels]] for pixels in regions]
                levels = [_finite_mean(baseline[pixels]) for pixels in measured]
            change = analysis.values[frame] - baseline
            for number, pixels in enumerate(measured):
                if len(pixels) > self._least_share * len(regions[number]):
                    means[frame, number] = levels[number] + _finite_mean(change[pixels])
        return means

    def _shares(self, analysis: Analysis, pixels: np.ndarray) -> dict[str, float]:
        signs = analysis.pixels["response"][pixels]
        signs = signs[np.isfinite(signs)]
        reliable = len(signs) / len(pixels)
        responding = {"responding": signs != 0, "rising": signs > 0, "falling": signs < 0}
        shares = {
            f"{name}_share": chosen.mean() if reliable > self._least_share else np.nan
            for name, chosen in responding.items()
        }
        return shares | {"reliable_share": reliable}

    def _remarks(
        self, analysis: Analysis, pixels: np.ndarray, row: dict[str, float]
    ) -> dict[str, Any]:
        levels = analysis.pixels["baseline"][pixels]
        is_signed = self._image.attrs.get("quantity") in ("pressure", "modulated")
        notes = []
        if np.isnan(row["response"]):
            notes.append("blank")
        elif row["response"] == 0:
            notes.append("none")
        elif np.isnan(row["peak_change"]):
            notes.append("rising")
        elif np.isnan(row["time_to_peak_s"]):
            notes.append("plateau")
        if is_signed and abs(np.nansum(levels)) < _LEAST_NET_SHARE * np.nansum(abs(levels)):
            notes.append("cancels")
        return {
            "duration_s": analysis.since[-1],
            "frames_used": len(analysis.used),
            "unit": self._image.attrs.get("units", ""),
            "note": " ".join(_NOTES[note] for note in notes),
        }


def _finite_mean(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(values.mean(dtype=float)) if len(values) else np.nan
