"""Images with the tissues and truths that lie on them, and their tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..data.images import STACK_DIMS, pixels_to_mm
from ..data.overlays import match_stack
from ..data.positions import frames_at
from ..data.tissues import Tissues, attached_tissues, tissue_name
from ..data.ultrasound import find_ultrasound, with_ultrasound
from ..io.images.choosing import choose_image, read_one_image, split_variable
from ..io.images.files import read_images
from ..measure import extents
from ..measure.table import Measured, main_variable, result_variables, tissue_table
from ..pipeline.findings import Findings
from ..pipeline.medium import with_tissues
from ..settings.unmixing import UnmixSettings

_REMEMBERED_BYTES = 2**24
"""A lazy image up to this size is computed once, since the live table asks at every stroke."""
_SIZES = ("area_mm2", *extents.COLUMNS)
_TRUTHS: dict[Any, list[str]] = {
    "structure": ["structure", "photograph"],
    "saturation": ["saturation"],
}
"""What is looked for in a file of truths, by the quantity of an image that is not µa."""


@dataclass(frozen=True)
class Subject:
    """One image or result to measure."""

    name: str
    measured: Measured
    labels: xr.DataArray | None = None
    truth: xr.DataArray | None = None
    view: dict[str, int] = field(default_factory=dict)
    """The index of the frame and wavelength that are looked at; the first by default."""
    pixels_to_world: np.ndarray | None = None
    """Takes ``(row, column, 1)`` to ``(y, x, 1)`` in mm, if the image's coordinates do not."""
    oxygen: pd.DataFrame | None = None
    """The sO₂ that a fit to the signals gave its tissues, as from `oxygenation`."""
    ultrasound: xr.DataArray | None = None
    """The B-mode pictures beneath it, in its coordinates."""

    @property
    def image(self) -> xr.DataArray:
        """The image, or a result's estimate."""
        return result_variables(self.measured)["estimate"]

    @property
    def tissues(self) -> Tissues:
        """What the labels stand for."""
        return attached_tissues(self.labels)

    @property
    def to_world(self) -> np.ndarray:
        """The matrix that takes the image's own ``(y, x, 1)`` to the world's."""
        if self.pixels_to_world is None:
            return np.eye(3)
        return self.pixels_to_world @ np.linalg.inv(pixels_to_mm(self.image))

    def at(self, *dims: str) -> Self:
        """Only the plane in view along these dimensions; by default along both."""
        return self._select({dim: self.view.get(dim, 0) for dim in dims or STACK_DIMS})

    def at_position(self) -> Self:
        """Only the frames that were taken where the one in view was."""
        frames = frames_at(self.image, self.view.get("frame", 0))
        is_run = frames[-1] - frames[0] < len(frames)  # which a slice takes without a copy
        return self._select({"frame": slice(frames[0], frames[-1] + 1) if is_run else frames})

    def _select(self, index: dict[str, Any]) -> Self:
        index = {dim: i for dim, i in index.items() if dim in self.image.dims}

        measured = self.measured.isel(index)

        def part(overlay: Any, name: str, **rule: Any) -> Any:
            if overlay is None:
                return None
            # First against the whole stack, since planes that state nothing go by their order.
            overlay = match_stack(overlay, self.image, name, **rule)
            return overlay.isel(index, missing_dims="ignore")

        return replace(
            self,
            measured=measured,
            labels=part(self.labels, "labels"),
            truth=part(self.truth, "truth", spectral=True, fill=np.nan),
            ultrasound=part(self.ultrasound, "The ultrasound"),
        )

    def beside_ultrasound(self, images: xr.Dataset) -> xr.Dataset:
        """Images that were made from this one, with its ultrasound if it has any."""
        return with_ultrasound(images, self.ultrasound)

    def frozen(self) -> Self:
        """With a copy of the labels, which may be painted on while they are measured."""
        return replace(self, labels=None if self.labels is None else self.labels.copy())

    def loaded(self) -> Self:
        """With a small lazy image made once, however often it is measured."""
        image = self.measured
        if isinstance(image, xr.Dataset) or not image.chunks or image.nbytes > _REMEMBERED_BYTES:
            return self
        return replace(
            self, measured=image.copy(data=_computed(_Lazy(image.data.name, image.data)))
        )

    def table(self, quick: bool = False) -> pd.DataFrame:
        """The tissue table, with areas and volumes as they are in the world."""
        table = tissue_table(self.loaded().measured, self.labels, self.truth, quick=quick)
        stretch = round(abs(np.linalg.det(self.to_world)), 9)
        return table.assign(**{name: table[name] * stretch for name in _SIZES if name in table})

    def unmixed(self, settings: UnmixSettings) -> pd.DataFrame:
        """The fit of each tissue's mean spectrum."""
        from ..quantification.unmixing import unmix_regions

        table = unmix_regions(self.loaded().measured, self.labels, **settings.model_dump())
        if tissues := self.tissues:
            table.insert(1, "name", [tissue_name(label, tissues) for label in table["label"]])
        return table


def read_subject(
    image: str | Path,
    labels: str | Path | None = None,
    truth: str | Path | None = None,
    tissues: str | Path | None = None,
    spacing_mm: float | None = None,
    stack: Any = None,
) -> Subject:
    """A subject from files, each given as ``FILE`` or ``FILE:VARIABLE``. `tissues` name labels."""
    path, variable = split_variable(image)
    images = read_images(path, spacing_mm, stack)
    whole = (main := main_variable(images)) is not None and variable in ("", main)
    measured = images if whole else choose_image(images, path, variable, ["absorption", "pressure"])
    regions = read_one_image(labels, ["labels", "mask"], stack=stack) if labels else None
    regions = with_tissues(regions, tissues)
    quantity = result_variables(measured)["estimate"].attrs.get("quantity")
    kinds = _TRUTHS.get(quantity, ["absorption"])
    known = read_one_image(truth, kinds, stack=stack) if truth else None
    findings = Findings.read(path)
    oxygen = findings.oxygen() if whole and findings.has_oxygen else None
    name, pictures = path.name.partition(".")[0], find_ultrasound(images)
    return Subject(name, measured, regions, known, oxygen=oxygen, ultrasound=pictures)


@dataclass(frozen=True)
class _Lazy:
    """A dask array, which its name identifies."""

    name: str
    array: Any = field(compare=False)


@lru_cache(maxsize=8)
def _computed(lazy: _Lazy) -> np.ndarray:
    return lazy.array.compute(scheduler="synchronous")


def join_tables(
    subjects: Sequence[Subject], make_table: Callable[[Subject], pd.DataFrame]
) -> pd.DataFrame:
    """The tables of some subjects as one. With several, the column `layer` tells them apart."""
    tables = [make_table(subject) for subject in subjects]
    if len(tables) == 1:
        return tables[0]
    columns: list[str] = []
    for table in tables:  # a column that only one table has stays beside its neighbour
        for before, name in zip([None, *table], table, strict=False):
            if name not in columns:
                columns.insert(columns.index(before) + 1 if before else 0, name)
    named = [table.assign(layer=one.name) for one, table in zip(subjects, tables, strict=True)]
    return pd.concat(named, ignore_index=True)[["layer", *columns]]


def mean_errors(table: pd.DataFrame) -> str:
    """The tMRE of each layer in a table, in words; nothing if it has no scores."""
    if "mre" not in table or table["mre"].isna().all():
        return ""
    if "layer" not in table:
        return f"tMRE {table['mre'].mean():.3f}"
    means = table.groupby("layer", sort=False)["mre"].mean().dropna()
    return "tMRE " + ", ".join(f"{value:.3f} ({name})" for name, value in means.items())
