"""Scoring any models on a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.images import as_image, plane_indices
from ..errors import InputError
from ..io.images.choosing import choose_image
from ..io.images.files import read_images
from ..measure.comparison import cgcnr, tissue_scores
from ..measure.scores import ncc, sssim
from ..measure.table import tissue_table
from ..runtime.progress import track, watch
from ..settings.absorption import InferSettings, InvertSettings
from ..simulation.sets import SUFFIXES, TrainingSet
from ..simulation.veins import Pair
from .estimate import estimate

Case = tuple[xr.DataArray, np.ndarray, np.ndarray | None]
"""An image, its truth and, for absorption, its labels."""
_DERMIS, _VESSEL = 2, 3
_MEDIAN_OF_HALF_NORMAL = 0.6745


def evaluate(
    data: str | Path,
    models: Sequence[str],
    count: int | None = None,
    spacing_mm: float | None = None,
    samples: int | None = None,
) -> pd.DataFrame:
    """A row of the papers' scores for each model, over the first `count` examples.

    `data` is a training set, or a file of pressure, µa and labels such as the EAPNet authors'.
    The model "physics" is the inversion with uniform plane light and µs′ = 1/mm. Every pixel is
    scored, reliable or not. `std_ratio` is the error over the stated uncertainty; 1 is honest.
    """
    cases, is_skin = _cases(Path(data), count, spacing_mm)
    rows = []
    for model in models:
        settings = (
            InvertSettings(musp=1)
            if model == "physics"
            else InferSettings(model=model, samples=samples)
        )
        tables, scores = [], []
        for number in track(f"Scoring {Path(model).name}", range(len(cases))):
            image, truth, labels = cases[number]
            with watch(None):
                result = estimate(image, settings, None if labels is None else labels > 0)
            values, std = result["estimate"].values, result["uncertainty"].values
            if labels is None:
                ratio = np.linalg.norm(values - truth) / np.linalg.norm(std)
                scores.append(
                    {"ncc": ncc(values, truth), "sssim": sssim(values, truth), "std_ratio": ratio}
                )
                continue
            tables.append(tissue_table(result["estimate"], labels, truth).assign(image=number))
            ratios = abs(values - truth)[labels > 0] / np.maximum(std[labels > 0], 1e-12)
            scores.append({"std_ratio": np.median(ratios) / _MEDIAN_OF_HALF_NORMAL})
            if is_skin and np.any(labels == _VESSEL):
                scores[-1]["cgcnr"] = cgcnr(values, truth, labels == _VESSEL, labels == _DERMIS)
        per_tissue = tissue_scores(pd.concat(tables)) if tables else {}
        means = pd.DataFrame(scores).agg(
            {
                name: "median" if name == "std_ratio" else "mean"
                for score in scores
                for name in score
            }
        )
        rows.append({"model": Path(model).name, "images": len(cases), **per_tissue, **means})
    return pd.DataFrame(rows)


class _SetCases(Sequence[Case]):
    def __init__(self, examples: TrainingSet, count: int) -> None:
        self._examples, self._count = examples, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        one = self._examples[index]
        if isinstance(one, Pair):
            return (
                as_image(one.image, one.spacing_mm, self._examples.about["quantity"]),
                one.truth,
                None,
            )
        return as_image(one.pressure, one.spacing_mm, "pressure"), one.mua, one.labels


def _cases(path: Path, count: int | None, spacing_mm: float | None) -> tuple[Sequence[Case], bool]:
    if count is not None and count < 1:
        raise InputError(f"count is {count}; give 1 or more.")
    if path.suffix.lower() in SUFFIXES:
        examples = TrainingSet(path)
        usual = examples.about.get("held_out", len(examples))
        return _SetCases(
            examples, min(count or usual, len(examples))
        ), examples.settings.kind == "skin"
    images = read_images(path, spacing_mm)
    pressure, mua, labels = (
        choose_image(images, path, "", [kind]) for kind in ("pressure", "absorption", "labels")
    )
    cases = [
        (pressure[p], mua.values[p], labels.values[p].astype(int))
        for p in plane_indices(pressure)[:count]
    ]
    return cases, False
