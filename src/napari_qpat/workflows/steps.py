"""A recipe applied to one scan, some frames at a time. How it is split changes no result."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from ..core.device import choose_device
from ..core.errors import InputError
from ..core.grid import Grid
from ..core.scan import Scan
from ..core.threads import slices
from ..io.images import read_images
from ..io.scans import read_scan
from .inputs import chosen, focused, grid_for, one_image, reconstructed
from .recipe_files import parse_recipe
from .recipes import Recipe

_IMAGES_IN_A_PART = 64
_SLOW_IMAGES_IN_A_PART = 16
"""For steps that take seconds an image."""
_PIXELS_IN_A_PART = 2**23


@dataclass(frozen=True)
class Source:
    """One input, with all that a worker needs to make any of its frames."""

    path: Path
    recipe_text: str
    fingerprint: str
    """Of the recipe and the files, so that what a worker keeps open is never out of date."""
    mask: Path | None = None
    labels: Path | None = None
    speed: float | None = None
    """What focusing found."""

    @property
    def recipe(self) -> Recipe:
        """The steps that make the images."""
        return _parsed(self.recipe_text)


@lru_cache(maxsize=2)
def _parsed(text: str) -> Recipe:
    return parse_recipe(text, None)


def sharpest_speed(source: Source) -> float:
    """The result of the step focus."""
    scan, settings = focused(*_job(source), source.recipe.settings("focus").frame)
    return settings.get("sample_speed") or scan.speed_of_sound


def _job(source: Source) -> tuple[Scan, Grid, dict[str, Any]]:
    recipe = source.recipe
    scan = read_scan(source.path, **recipe.settings("read").given())
    settings = recipe.settings(str(recipe.method)).model_dump()
    if source.speed and settings.get("outline_mm"):
        settings["sample_speed"] = source.speed
    elif source.speed:
        scan = scan.at_speed(source.speed)
    return scan, grid_for(scan, **recipe.settings("grid").model_dump()), settings


@lru_cache(maxsize=4)
def _stack(source: Source) -> xr.DataArray:
    """All images of an input, not yet made. It is set up once in each process."""
    recipe = source.recipe
    if not recipe.method:
        given = recipe.settings("images")
        images = read_images(source.path, given.spacing_mm, given.stack)
        return chosen(images, source.path, given.variable, ["pressure", "absorption"])
    scan, grid, settings = _job(source)
    # An estimate also surveys single images from all over the stack.
    chunk = (
        1 if recipe.estimator else scan.wavelengths * _part(recipe, scan.wavelengths, grid.shape)
    )
    return reconstructed(scan, recipe.method, grid, lazy=chunk, **settings)


def forget() -> None:
    """Let go of the inputs that this process has open."""
    _stack.cache_clear()


def _part(recipe: Recipe, wavelengths: int, shape: tuple[int, ...]) -> int:
    """How many frames a job takes."""
    slow = {"fista", "invert"} & set(recipe.steps)
    most = _SLOW_IMAGES_IN_A_PART if slow else _IMAGES_IN_A_PART
    return max(min(most, _PIXELS_IN_A_PART // (shape[-2] * shape[-1])) // wavelengths, 1)


def _parts(recipe: Recipe, image: xr.DataArray) -> list[slice]:
    size = _part(recipe, image.sizes.get("wavelength", 1), image.shape)
    return slices(image.sizes.get("frame", 1), size)


def parts_of(source: Source) -> list[slice]:
    """The runs of frames that an input is split into, the same on any computer."""
    return _parts(source.recipe, _stack(source))


def uses_gpu(source: Source) -> bool:
    """Whether a step runs on a GPU of this computer."""
    recipe = source.recipe
    if recipe.method and not _stack(source).attrs["device"].startswith("CPU"):
        return True
    return "infer" in recipe.steps and choose_device(recipe.settings("infer").device) != "cpu"


def images_of(source: Source, frames: slice) -> xr.Dataset:
    """What each step makes of some frames. Every image carries the recipe."""
    recipe, stack = source.recipe, _stack(source)
    made: dict[Any, xr.DataArray] = {}
    if settings := recipe.estimator:
        from .absorption import estimate

        mask = one_image(source.mask, ["mask", "labels"]) if source.mask else None
        labels = one_image(source.labels, ["labels"]) if source.labels else None
        made |= estimate(stack, settings, mask, labels, frames=frames).data_vars
    if recipe.method or not made:
        image = stack.isel(frame=frames, missing_dims="ignore").compute(scheduler="synchronous")
        made = {stack.name or "image": image} | made
    if "unmix" in recipe.steps:
        from ..optics.unmixing import unmix

        mixed = _last(xr.Dataset(made), recipe)
        unmixed = unmix(mixed, **recipe.settings("unmix").model_dump())
        if taken := set(unmixed.data_vars) & set(made):
            raise InputError(f"The absorber {taken.pop()} has an image's name; rename its column.")
        made |= unmixed.data_vars
    return xr.Dataset({name: v.assign_attrs(recipe=source.recipe_text) for name, v in made.items()})


def _last(images: xr.Dataset, recipe: Recipe) -> xr.Dataset | xr.DataArray:
    """What is unmixed and measured: the whole estimate, or without one the first image."""
    return images if recipe.estimator else next(iter(images.data_vars.values()))


def table_of(result: Path, recipe: Recipe, labels_file: Path | None) -> pd.DataFrame:
    """The tissue table of a finished result. After unmixing, each row has its frame's sO₂."""
    from ..measure.table import tissue_table
    from ..optics.unmixing import unmix_regions

    images = read_images(result)
    labels: Any = one_image(labels_file, ["labels"]) if labels_file else None
    drawn = 1 if labels is None else labels.sizes.get("frame", 1)
    first = next(iter(images.data_vars.values()))
    if drawn not in (1, first.sizes.get("frame", 1)):
        raise InputError(
            f"{labels_file} has {drawn} frames and {result.name} has "
            f"{first.sizes.get('frame', 1)}; give labels for one frame or for all."
        )
    if "frame" in images.dims and "frame" not in images.coords:
        images = images.assign_coords(frame=range(images.sizes["frame"]))
    tables = []
    for frames in _parts(recipe, first):
        part = _last(images, recipe).isel(frame=frames, missing_dims="ignore")
        part = part.compute(scheduler="synchronous")
        regions = labels.isel(frame=frames) if drawn > 1 else labels
        table = tissue_table(part, regions)
        if "unmix" in recipe.steps:
            blood = unmix_regions(part, regions, **recipe.settings("unmix").model_dump())
            keys = [key for key in ("label", "frame") if key in blood]
            table = table.merge(blood[[*keys, *blood.columns.drop(table, "ignore")]], "left", keys)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
