"""A recipe applied to one scan, some frames at a time. How it is split changes no result."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from ..data.grid import Grid
from ..data.history import provenance_attrs, read_provenance, with_provenance
from ..data.overlays import match_stack
from ..data.scan import Scan
from ..data.snapshot import positions_checksum
from ..errors import InputError
from ..io.images.choosing import choose_image, read_one_image
from ..io.images.files import read_images
from ..measure.table import result_variables
from ..runtime.device import choose_device
from ..runtime.threads import slices
from .recipe_files import parse_recipe
from .recipes import Recipe
from .reconstruction import apply_speed, record_focus
from .steps import STEPS, Stage

_PIXELS_IN_A_PART = 2**23
"""Bounds a job's memory: 32 MB for each variable of its result."""


@dataclass(frozen=True)
class Source:
    """One input, with all that a worker needs to make any of its frames."""

    path: Path
    recipe_text: str
    fingerprint: str
    """Of the recipe and the files, so that what a worker keeps open is never out of date."""
    overlays: tuple[tuple[str, Path], ...] = ()
    """This input's file for each setting of the step medium that names files."""
    speed: float | None = None
    """What focusing found."""

    @property
    def recipe(self) -> Recipe:
        """The steps that make the images."""
        return _parse(self.recipe_text)


@lru_cache(maxsize=2)
def _parse(text: str) -> Recipe:
    return parse_recipe(text, None)


def _apply(recipe: Recipe, step: str, *arguments: Any) -> Any:
    """Call a step's function with these arguments, and its settings as keywords."""
    return STEPS[step].run(*arguments, **recipe.settings(step).model_dump())


def _open_scan(source: Source) -> tuple[Scan, Grid, dict[str, Any]]:
    """The scan before focusing, its grid, and the settings of its reconstruction."""
    recipe = source.recipe
    scan = STEPS["read"].run(source.path, **recipe.settings("read").given())
    if "pulse" in recipe.steps:
        scan = _apply(recipe, "pulse", scan)
    return scan, _apply(recipe, "grid", scan), recipe.settings(str(recipe.method)).model_dump()


def sharpest_speed(source: Source) -> float:
    """The result of the step focus."""
    scan, settings = _apply(source.recipe, "focus", *_open_scan(source))
    return settings.get("sample_speed") or scan.speed_of_sound


def _reconstruct_lazily(source: Source) -> xr.DataArray:
    recipe = source.recipe
    unfocused, grid, settings = _open_scan(source)
    scan = unfocused
    if source.speed:
        scan, settings = apply_speed(unfocused, settings, source.speed)
    if recipe.estimator or "select" in recipe.steps:
        images_at_a_time = 1  # these take single images from all over the stack
    else:
        images_at_a_time = scan.wavelengths * _frames_per_part(recipe, scan.wavelengths, grid.shape)
    stack = STEPS[str(recipe.method)].run(scan, grid, lazy=images_at_a_time, **settings)
    return record_focus(stack, unfocused, recipe.settings("focus")) if source.speed else stack


@lru_cache(maxsize=4)
def _open_images(source: Source) -> dict[str, xr.DataArray]:
    """An input's stack, not yet made or read; of an estimate, all its variables after that.

    It is set up once in each process.
    """
    recipe = source.recipe
    if recipe.method:
        stack = _reconstruct_lazily(source)
        opened = {str(stack.name): stack}
    else:
        given = recipe.settings("images")
        images = STEPS["images"].run(source.path, given.spacing_mm, given.stack)
        if "estimate" in images and given.variable in ("", "estimate") and not recipe.estimator:
            opened = result_variables(images)  # without its error bars, µa would seem exact
        else:
            stack = choose_image(images, source.path, given.variable, ["pressure", "absorption"])
            opened = {str(stack.name or "image"): stack}
    if "select" in recipe.steps:
        return {name: _apply(recipe, "select", stack) for name, stack in opened.items()}
    return opened


def _open_stack(source: Source) -> xr.DataArray:
    return next(iter(_open_images(source).values()))


def close_inputs() -> None:
    """Let go of the inputs that this process has open."""
    _open_images.cache_clear()


def _images_per_part(recipe: Recipe) -> int:
    return min(STEPS[name].cost for name in recipe.steps)


def _frames_per_part(recipe: Recipe, wavelengths: int, shape: tuple[int, ...]) -> int:
    images = min(_images_per_part(recipe), _PIXELS_IN_A_PART // (shape[-2] * shape[-1]))
    return max(images // wavelengths, 1)


def _parts(recipe: Recipe, image: xr.DataArray) -> list[slice]:
    size = _frames_per_part(recipe, image.sizes.get("wavelength", 1), image.shape)
    return slices(image.sizes.get("frame", 1), size)


def split_into_parts(source: Source) -> list[slice]:
    """The runs of frames that an input is split into, the same on any computer."""
    return _parts(source.recipe, _open_stack(source))


def uses_gpu(source: Source) -> bool:
    """Whether a step runs on a GPU of this computer."""
    recipe = source.recipe
    reconstruction = read_provenance(_open_stack(source)).reconstruction
    if recipe.method and reconstruction and reconstruction.on_gpu:
        return True
    return "infer" in recipe.steps and choose_device(recipe.settings("infer").device) != "cpu"


def make_images(source: Source, frames: slice) -> xr.Dataset:
    """What each step makes of some frames. Every image carries the recipe."""
    recipe, stack = source.recipe, _open_stack(source)
    made: dict[Any, xr.DataArray] = {}
    if recipe.estimator:
        made |= _estimate(source, stack, frames).data_vars
    if recipe.method or not made:
        made = {name: _take_part(one, frames) for name, one in _open_images(source).items()} | made
    if "unmix" in recipe.steps:
        unmixed = _apply(recipe, "unmix", _final_result(xr.Dataset(made)))
        if taken := set(unmixed.data_vars) & set(made):
            raise InputError(f"The absorber {taken.pop()} has an image's name; rename its column.")
        made |= unmixed.data_vars
    return xr.Dataset({name: _as_part(one, stack, source) for name, one in made.items()})


def _take_part(stack: xr.DataArray, frames: slice) -> xr.DataArray:
    """Some frames in memory. The split into parts is no step of their history."""
    part = stack.isel(frame=frames, missing_dims="ignore").compute(scheduler="synchronous")
    return with_provenance(part, read_provenance(stack))


def _estimate(source: Source, stack: xr.DataArray, frames: slice) -> xr.Dataset:
    recipe = source.recipe
    given = STEPS["medium"].run(stack, recipe.settings("medium"), dict(source.overlays))
    result = STEPS[str(recipe.step_at(Stage.ESTIMATE))].run(
        stack, recipe.estimator, given["masks"], given["labels"], frames, given["musp"]
    )
    return _apply(recipe, "threshold", result) if "threshold" in recipe.steps else result


def _as_part(image: xr.DataArray, stack: xr.DataArray, source: Source) -> xr.DataArray:
    """An image with the attributes of the whole result, which takes those of its first part."""
    provenance, frames = read_provenance(image), stack.sizes.get("frame", 1)
    if provenance.snapshot and provenance.snapshot.frames != frames:
        of_stack = {"frames": frames, "positions": positions_checksum(stack), "checksums": ()}
        whole = provenance.snapshot.model_copy(update=of_stack)
        image = image.assign_attrs(
            provenance_attrs(provenance.model_copy(update={"snapshot": whole}))
        )
    return image.assign_attrs(recipe=source.recipe_text)


def _final_result(images: xr.Dataset) -> xr.Dataset | xr.DataArray:
    """What is unmixed and measured: the whole estimate, or without one the first image."""
    return images if "estimate" in images else next(iter(images.data_vars.values()))


def measure_result(result: Path, recipe: Recipe, labels_file: Path | None) -> pd.DataFrame:
    """The tissue table of a finished result. After unmixing, each row has its frame's sO₂."""
    images = read_images(result)
    labels: Any = read_one_image(labels_file, ["labels"]) if labels_file else None
    first = next(iter(images.data_vars.values()))
    if labels is not None:
        labels = match_stack(labels, first, str(labels_file))
    if "frame" in images.dims and "frame" not in images.coords:
        images = images.assign_coords(frame=range(images.sizes["frame"]))
    tables = []
    for frames in _parts(recipe, first):
        part = _final_result(images).isel(frame=frames, missing_dims="ignore")
        part = part.compute(scheduler="synchronous")
        regions = None if labels is None else labels.isel(frame=frames, missing_dims="ignore")
        table = STEPS["measure"].run(part, regions)
        if "unmix" in recipe.steps:
            table = _with_unmixed_regions(table, part, regions, recipe)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _with_unmixed_regions(
    table: pd.DataFrame, images: Any, labels: Any, recipe: Recipe
) -> pd.DataFrame:
    from ..quantification.unmixing import unmix_regions

    unmixed = unmix_regions(images, labels, **recipe.settings("unmix").model_dump())
    keys = [key for key in ("label", "frame") if key in unmixed]
    added = [column for column in unmixed if column not in table]
    return table.merge(unmixed[keys + added], how="left", on=keys)
