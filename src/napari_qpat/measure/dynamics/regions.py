"""The response of each region, from its mean in each frame."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.images import STACK_DIMS
from ...data.overlays import align_to
from ...data.tissues import Tissue, attached_tissues, tissue_name
from ...runtime.progress import track
from ..review import with_review
from ..table import LEAST_NET_SHARE, LEAST_OXYGEN_SHARE, everywhere, plane_columns, split_regions
from ..table_columns import NO_RESPONSE, PLATEAU, SHARES
from . import correlation, response
from .analysis import Analysis, with_scale_error

_SHOWN = tuple(name for name in response.RESULTS if name not in ("frames_used", "doubt"))
_MOST_UNDECIDED = 0.05
"""A region has no responding share if more of its measured pixels have no verdict."""
_MOVES, _GROWS = 0.5, 0.1
"""A region has left its pixels if its centre moves by so many, or its size changes by this part."""
_NOTES = {
    "blank": "Too few of its pixels have values in enough frames.",
    "none": NO_RESPONSE,
    "rising": "It is still changing at the end, so it has no peak yet.",
    "plateau": PLATEAU,
    "pause": "It passed half its peak in a pause between frames, so that has no time.",
    "moves": "Its labels move or match poorly, so no pixel keeps to one piece of tissue, and it "
    "has no responding share.",
    "undecided": "Too many of its pixels cannot be told from a drift, or lack frames that matter, "
    "so it has no responding share.",
    "early": "It changes within the baseline, which hides a response or makes it too small; end "
    "the baseline before the challenge.",
    "cancels": "Its signed pressure mostly cancels; follow the envelope or the absorber instead.",
}
_DOUBTS = {
    response.GAP: "Frames are missing where the response may be, so it has no peak or area.",
    response.LONE_FRAME: "One frame stands out, and the frames are too far apart to tell a bolus "
    "from a misfire, so it has no peak or area.",
    response.DRIFT: "It changes, but the baseline is too short to tell that from a drift, so it "
    "has no verdict or peak; record a longer baseline.",
}


class Regions:
    """Labels that lie on a stack. With None, the whole image is one region."""

    def __init__(self, labels: ArrayLike | None, image: xr.DataArray) -> None:
        self._image, self.tissues = image, attached_tissues(labels)
        if labels is None:
            labels, self.tissues = everywhere(image), {1: Tissue(name="all")}
        self._labels = align_to(labels, image, "labels")
        self._is_one_drawing = self._labels.strides[0] == 0
        frames = with_review(pd.DataFrame({"frame": image["frame"].values}), labels, image)
        self._is_lost = frames["review"].to_numpy() if "review" in frames else None
        """For labels that followed the animal, the frames that they matched poorly."""
        is_so2 = image.attrs.get("quantity") == "saturation"
        self._least_share = LEAST_OXYGEN_SHARE if is_so2 else 0

    def measure(self, analysis: Analysis) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each region of a course, and one for each region in each frame."""
        drawn = self._at_rest(analysis)
        means, is_astray = self._means(analysis, drawn)
        lost = 0
        if self._is_lost is not None:
            is_lost = self._is_lost[analysis.course.frames]
            means[is_lost], is_astray[is_lost] = np.nan, True
            lost = int(is_lost[analysis.used].sum())
        values = means[analysis.used]
        found = _responses(analysis, values, drawn)
        found["moves"] = is_astray[analysis.used].sum(0) >= response.FEWEST_FRAMES
        rows, frames = [], []
        for number, (label, pixels) in enumerate(drawn.items()):
            own = {name: results[number] for name, results in found.items()}
            which = self._which(analysis, label)
            rows.append(which | self._row(analysis, own, pixels, lost))
            course = {
                "frame": self._image["frame"].values[analysis.course.frames],
                "time_s": analysis.course.times,
                "mean": means[:, number],
                "change": means[:, number] - own["baseline"],
                "spoiled": analysis.spoiled,
            }
            frames.append(pd.DataFrame(which | course))
        return pd.DataFrame(rows), pd.concat(frames) if frames else pd.DataFrame()

    def _which(self, analysis: Analysis, label: int) -> dict[str, Any]:
        """The columns that name a region, its position and its wavelength."""
        columns: dict[str, Any] = {"label": label}
        if self.tissues:
            columns["name"] = tissue_name(label, self.tissues)
        columns |= plane_columns(
            self._image, (analysis.course.frames[0], *analysis.course.wavelength)
        )
        return {name: one for name, one in columns.items() if name not in ("frame", "time_s")}

    def _row(
        self, analysis: Analysis, found: dict[str, Any], pixels: np.ndarray, lost: int
    ) -> dict[str, Any]:
        """A region's results and its note. Its labels matched poorly in `lost` frames."""
        shares, of_shares = self._shares(analysis, pixels, found["moves"], found["is_early"])
        used = int(np.nan_to_num(found["frames_used"], nan=found["frames_with_value"]))
        notes = [_why_blank(found)]
        if lost:
            notes.append(f"Its labels match poorly in {lost} of the frames, which were left out.")
        if dropped := found["frames_with_value"] - used:
            notes.append(f"Lone outlying frames were dropped ({dropped}).")
        notes += [analysis.timing.early_end, of_shares]
        if self._cancels(analysis, pixels):
            notes.append(_NOTES["cancels"])
        row = {name: found[name] for name in _SHOWN} | shares
        if self._is_lost is not None:
            row["review"] = bool(lost)
        return row | {
            "duration_s": analysis.timing.since[-1],
            "frames_used": used,
            "unit": self._image.attrs.get("units", ""),
            "note": " ".join(filter(None, notes)),
        }

    def _drawn(self, analysis: Analysis, frame: int) -> dict[int, np.ndarray]:
        course = analysis.course
        return dict(split_regions(self._labels[(course.frames[frame], *course.wavelength)]))

    def _at_rest(self, analysis: Analysis) -> dict[int, np.ndarray]:
        """Each region at the baseline's end, or if it is not drawn there, in the nearest frame."""
        since = analysis.timing.since
        nearest_first = analysis.used[np.argsort(abs(since - since[since <= 0][-1]))]
        regions: dict[int, np.ndarray] = {}
        for frame in nearest_first[:1] if self._is_one_drawing else nearest_first:
            regions = self._drawn(analysis, frame) | regions
        return dict(sorted(regions.items()))

    def _means(
        self, analysis: Analysis, at_rest: dict[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each ``(frame, region)``'s mean, and whether the region has left its pixels `at_rest`.

        A pixel that lacks a value in a frame changes as the others do.
        """
        baseline = analysis.pixels["baseline"]
        is_measured = np.isfinite(baseline)
        means = np.full((len(analysis.course.frames), len(at_rest)), np.nan)
        is_astray = np.zeros(means.shape, bool)
        for frame in track("Following regions", range(len(means))):
            if frame == 0 or not self._is_one_drawing:
                drawn = self._drawn(analysis, frame)
                regions = [drawn.get(label, np.empty(0, int)) for label in at_rest]
                is_astray[frame] = list(map(self._has_moved, regions, at_rest.values()))
                measured = [pixels[is_measured[pixels]] for pixels in regions]
                levels = [_finite_mean(baseline[pixels]) for pixels in measured]
            change = analysis.values[frame] - baseline
            for number, pixels in enumerate(measured):
                if len(pixels) > self._least_share * len(regions[number]):
                    means[frame, number] = levels[number] + _finite_mean(change[pixels])
        return means, is_astray

    def _has_moved(self, pixels: np.ndarray, at_rest: np.ndarray) -> bool:
        if abs(len(pixels) / len(at_rest) - 1) > _GROWS:
            return True
        shape = [size for dim, size in self._image.sizes.items() if dim not in STACK_DIMS]
        now, then = (np.mean(np.unravel_index(one, shape), 1) for one in (pixels, at_rest))
        return bool(np.linalg.norm(now - then) >= _MOVES)

    def _shares(
        self, analysis: Analysis, pixels: np.ndarray, moves: bool, is_early: bool
    ) -> tuple[dict[str, float], str]:
        """With the reason why they are blank. A pixel's course stays in its place in the image."""
        signs = analysis.pixels["response"][
            pixels[np.isfinite(analysis.pixels["baseline"][pixels])]
        ]
        reliable, note = len(signs) / len(pixels), ""
        if is_early:
            note = _NOTES["early"]
        elif moves:
            note = _NOTES["moves"]
        elif np.count_nonzero(np.isnan(signs)) > _MOST_UNDECIDED * len(signs):
            note = _NOTES["undecided"]
        signs = signs[np.isfinite(signs)]
        shares = {
            name: chosen.mean() if reliable > self._least_share and not note else np.nan
            for name, chosen in zip(SHARES, (signs != 0, signs > 0, signs < 0), strict=True)
        }
        return shares | {"reliable_share": reliable}, note

    def _cancels(self, analysis: Analysis, pixels: np.ndarray) -> bool:
        levels = analysis.pixels["baseline"][pixels]
        is_signed = self._image.attrs.get("quantity") in ("pressure", "modulated")
        return is_signed and bool(abs(np.nansum(levels)) < LEAST_NET_SHARE * np.nansum(abs(levels)))


def _responses(
    analysis: Analysis, values: np.ndarray, drawn: dict[int, np.ndarray]
) -> dict[str, np.ndarray]:
    """`response.RESULTS` of the means ``(frame, region)``, and what else their notes need."""
    since = analysis.timing.since
    found = analysis.timing.measure(values, _correlation(values, since))
    found["is_early"] = response.responds_in_baseline(values, since)
    found["response"][found["is_early"] & (found["response"] == 0)] = np.nan
    found["frames_with_value"] = np.isfinite(values).sum(0)
    scale_errors = [_finite_mean(analysis.scale_error[pixels]) for pixels in drawn.values()]
    return with_scale_error(found, np.array(scale_errors))


def _correlation(values: np.ndarray, since: np.ndarray) -> np.ndarray:
    """The greater of two estimates, each with its own error added to be safe."""
    before = since <= 0
    return np.fmax(
        correlation.in_baseline(values[before], since[before]) + 1 / np.sqrt(before.sum()),
        correlation.in_whole_course(values, since) + 1 / np.sqrt(len(since)),
    )


def _why_blank(row: dict[str, Any]) -> str:
    if row["doubt"] in _DOUBTS:
        return _DOUBTS[row["doubt"]]
    if np.isnan(row["response"]):
        return "" if row["is_early"] else _NOTES["blank"]
    if row["response"] == 0:
        return _NOTES["none"]
    if np.isnan(row["peak_change"]):
        return _NOTES["rising"]
    times = {"plateau": row["time_to_peak_s"], "pause": row["time_to_half_s"]}
    return " ".join(_NOTES[name] for name, time in times.items() if np.isnan(time))


def _finite_mean(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(values.mean(dtype=float)) if len(values) else np.nan
