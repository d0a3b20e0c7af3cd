"""A recipe applied to one scan, some frames at a time. How it is split changes no result."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from ..data.grid import Grid
from ..data.history import ATTRIBUTE, provenance_attrs, read_provenance, with_provenance
from ..data.images import quantity_attrs
from ..data.overlays import match_stack
from ..data.plane_names import with_named_planes
from ..data.scan import Scan
from ..data.scan_history import scan_provenance
from ..data.snapshot import positions_checksum
from ..data.ultrasound import at_frames_of, find_ultrasound, with_ultrasound
from ..data.volumes import is_stack_of_slices, is_volume, unstack_slices
from ..errors import InputError
from ..io.images.choosing import choose_image, read_one_image
from ..io.images.files import write_images
from ..measure.review import with_review
from ..measure.table import main_variable, result_variables
from ..measure.whole_regions import whole_regions
from ..runtime.device import choose_device
from ..runtime.threads import slices
from ..settings.answers import Unanswered
from ..settings.volumes import VolumeSettings
from .findings import Findings
from .medium import named_labels
from .recipe_files import parse_recipe
from .recipes import Recipe
from .reconstruction import apply_speed, record_focus
from .steps import STEPS, Stage
from .study_labels import CORRECTED, followed_file

_PIXELS_IN_A_PART = 2**23
"""Bounds a job's memory: 32 MB for each variable of its result."""
_LARGE_VOLUME_BYTES = 2**28
_BESIDE_THE_FITS = {"so2": "so2_unmixed", "so2_uncertainty": "so2_unmixed_uncertainty"}
"""What the columns of the step unmix are called, where quantify has given an sO₂ too."""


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


def _read_scan(source: Source) -> Scan:
    recipe = source.recipe
    try:
        scan = STEPS["read"].run(source.path, **recipe.settings("read").given())
    except Unanswered as error:
        names = " and ".join(error.questions)
        raise InputError(
            f"{error.cause} Give {names}, or saved answers, in the recipe's step read."
        ) from error
    return _apply(recipe, "pulse", scan) if "pulse" in recipe.steps else scan


def _open_scan(source: Source) -> tuple[Scan, Grid, dict[str, Any]]:
    """The scan before focusing, its grid, and the settings of its reconstruction."""
    recipe, scan = source.recipe, _read_scan(source)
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
        images_at_a_time = scan.wavelengths * _frames_per_part(recipe, scan.wavelengths, grid.size)
    stack = STEPS[str(recipe.method)].run(scan, grid, lazy=images_at_a_time, **settings)
    return record_focus(stack, unfocused, recipe.settings("focus")) if source.speed else stack


@lru_cache(maxsize=4)
def _open_for_fit(source: Source) -> tuple[Scan, Grid, xr.DataArray]:
    """The scan whose signals are fitted, the grid of its maps, and a blank stack of their shape."""
    from ..acoustics.methods.stack import blank_stack
    from ..acoustics.signals import PreprocessedSignals
    from ..quantification.fit.oxygen_table import require_spectrum
    from ..quantification.fit.pulses import Pulses, grid_under

    recipe, scan = source.recipe, _read_scan(source)
    if recipe.fit == "quantify":
        signals = Pulses(scan, recipe.settings("quantify")).signals
    else:
        require_spectrum(scan)
        signals = PreprocessedSignals(scan, recipe.settings("oxygenation"))
    if "grid" in recipe.steps:
        grid = _apply(recipe, "grid", scan)
    else:
        file = dict(source.overlays).get("labels")
        grid = grid_under(file and read_one_image(file, ["labels"]), scan)
    history = {ATTRIBUTE: scan_provenance(scan).model_dump_json()}
    return scan, grid, blank_stack(signals, grid).assign_attrs(history)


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
        images = _read_images(source)
        images = unstack_slices(images) if is_stack_of_slices(images) else images
        main = main_variable(images)
        if main and given.variable in ("", main) and not recipe.estimator:
            # Without its error bars, µa or sO₂ would seem exact.
            opened = {str(one.name): one for one in result_variables(images).values()}
        else:
            stack = choose_image(images, source.path, given.variable, ["pressure", "absorption"])
            opened = {str(stack.name or "image"): stack}
    if "select" in recipe.steps:
        opened = {name: _apply(recipe, "select", stack) for name, stack in opened.items()}
    if "still" in recipe.steps:
        if len(opened) > 1:
            raise InputError("The step still would drop an estimate's errors; put it before that.")
        opened = {name: _apply(recipe, "still", stack) for name, stack in opened.items()}
    if "unmix" in recipe.steps and not recipe.estimator:
        stated_nm = recipe.settings("unmix").wavelengths_nm
        opened = {name: with_named_planes(stack, stated_nm) for name, stack in opened.items()}
    return opened


@lru_cache(maxsize=4)
def _read_images(source: Source) -> xr.Dataset:
    given = source.recipe.settings("images")
    return STEPS["images"].run(source.path, given.spacing_mm, given.stack)


def volume_step(source: Source) -> VolumeSettings | None:
    """The settings with which the finished frames are stacked, if they are.

    They are tried at once, on one pixel. Stacked slices that were read are stacked again.
    """
    recipe = source.recipe
    if "images" in recipe.steps and is_stack_of_slices(_read_images(source)):
        return VolumeSettings()
    if "volume" in recipe.steps:
        _apply(recipe, "volume", _open_stack(source)[..., :1, :1])
    return recipe.steps.get("volume")


def least_bytes(source: Source) -> int:
    """What the result takes on disk at the least."""
    return _open_stack(source).nbytes


def _open_stack(source: Source) -> xr.DataArray:
    if source.recipe.fit:
        return _open_for_fit(source)[-1]
    return next(iter(_open_images(source).values()))


def close_inputs() -> None:
    """Let go of the inputs that this process has open."""
    _open_images.cache_clear()
    _read_images.cache_clear()
    _open_for_fit.cache_clear()
    _all_ultrasound.cache_clear()


def _images_per_part(recipe: Recipe) -> int:
    return min(STEPS[name].cost for name in recipe.steps)


def _frames_per_part(recipe: Recipe, wavelengths: int, pixels: int) -> int:
    images = min(_images_per_part(recipe), _PIXELS_IN_A_PART // pixels)
    return max(images // wavelengths, 1)


def _parts(recipe: Recipe, image: xr.DataArray) -> list[slice]:
    pixels = math.prod(image.sizes.get(axis, 1) for axis in "zyx")
    size = _frames_per_part(recipe, image.sizes.get("wavelength", 1), pixels)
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
    attrs = {}
    if recipe.estimator:
        result = _fit(source, frames) if recipe.fit else _estimate(source, stack, frames)
        attrs = result.attrs
        if "threshold" in recipe.steps:
            result = _apply(recipe, "threshold", result)
        made |= result.data_vars
    if recipe.method or not made:
        made = {name: _take_part(one, frames) for name, one in _open_images(source).items()} | made
    if "unmix" in recipe.steps:
        unmixed = _apply(recipe, "unmix", _final_result(xr.Dataset(made)))
        if taken := set(unmixed.data_vars) & set(made):
            raise InputError(f"The absorber {taken.pop()} has an image's name; rename its column.")
        made |= unmixed.data_vars
    parts = {name: _as_part(one, stack, source) for name, one in made.items()}
    return with_ultrasound(xr.Dataset(parts, attrs=attrs), _open_ultrasound(source, frames))


def _open_ultrasound(source: Source, frames: slice) -> xr.DataArray | None:
    """The B-mode pictures of some frames, if the input has any."""
    if (pictures := _all_ultrasound(source)) is None:
        return None
    return at_frames_of(pictures, _open_stack(source)).isel(frame=frames, missing_dims="ignore")


@lru_cache(maxsize=4)
def _all_ultrasound(source: Source) -> xr.DataArray | None:
    recipe = source.recipe
    if recipe.method or recipe.fit:
        return _read_scan(source).ultrasound
    pictures = find_ultrasound(_read_images(source))
    if pictures is not None and is_stack_of_slices(pictures):
        return unstack_slices(pictures)
    return pictures


def _take_part(stack: xr.DataArray, frames: slice) -> xr.DataArray:
    """Some frames. The split into parts is no step of their history."""
    return with_provenance(_loaded(stack, frames), read_provenance(stack))


def _loaded(images: Any, frames: slice) -> Any:
    """Some frames in memory, unless they are volumes so large that they go a block at a time."""
    part = images.isel(frame=frames, missing_dims="ignore")
    is_large = is_volume(part) and part.nbytes > _LARGE_VOLUME_BYTES
    return part if is_large else part.compute(scheduler="synchronous")


def _estimate(source: Source, stack: xr.DataArray, frames: slice) -> xr.Dataset:
    recipe = source.recipe
    given = STEPS["medium"].run(stack, recipe.settings("medium"), dict(source.overlays))
    return STEPS[str(recipe.step_at(Stage.ESTIMATE))].run(
        stack, recipe.estimator, given["masks"], given["labels"], frames, given["musp"]
    )


def _fit(source: Source, frames: slice) -> xr.Dataset:
    """The maps of a fit to the signals, with its findings as their attributes."""
    recipe, (scan, grid, stack) = source.recipe, _open_for_fit(source)
    labels = named_labels(stack, recipe.settings("medium"), dict(source.overlays))
    is_part = len(_parts(recipe, stack)) > 1
    step = STEPS[str(recipe.fit)]
    fit = step.run(scan, grid, recipe.estimator, labels, None, frames, is_part=is_part)
    maps = fit.maps
    if "estimate" in maps and "misfit" not in maps:  # no frame was fitted, as other parts' may be
        maps["misfit"] = maps["estimate"].assign_attrs(quantity_attrs("residual"))
    return maps.assign_attrs(Findings.of_fit(maps, fit.oxygen, fit.notes).attrs())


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
    return images if main_variable(images) else next(iter(images.data_vars.values()))


def measure_result(
    result: Path, images: xr.Dataset, source: Source, labels_file: Path | None
) -> pd.DataFrame:
    """The tissue table of a result's images. With a spectrum, each row has its frame's sO₂."""
    if not (source.recipe.fit and is_volume(images)):
        return _table(result, images, source, labels_file)
    frames = unstack_slices(images)  # a fit has found each slice's sO₂ by itself
    return whole_regions(_table(result, frames, source, labels_file), frames["position"])


def _table(
    result: Path, images: xr.Dataset, source: Source, labels_file: Path | None
) -> pd.DataFrame:
    recipe = source.recipe
    labels: Any = read_one_image(labels_file, ["labels"]) if labels_file else None
    first = next(iter(images.data_vars.values()))
    if recipe.fit:
        labels = named_labels(first, recipe.settings("medium"), dict(source.overlays))
    if labels is not None and "follow" in recipe.steps:
        labels = _followed(labels, first, source, labels_file)
        write_images(labels, followed_file(result))
    if labels is not None:
        labels = match_stack(labels, first, str(labels_file or "labels"))
    table = _tissue_rows(result, images, labels, recipe)
    if "dynamics" in recipe.steps:
        return STEPS["dynamics"].run(table, result, images, labels, recipe.settings("dynamics"))
    return table


def _tissue_rows(result: Path, images: xr.Dataset, labels: Any, recipe: Recipe) -> pd.DataFrame:
    if recipe.fit == "oxygenation":
        return with_review(_oxygen_table(result, images["so2"]), labels, images["so2"])
    if "frame" in images.dims and "frame" not in images.coords:
        images = images.assign_coords(frame=range(images.sizes["frame"]))
    first, tables = next(iter(images.data_vars.values())), []
    for frames in _parts(recipe, first):
        part = _loaded(_final_result(images), frames)
        regions = None if labels is None else labels.isel(frame=frames, missing_dims="ignore")
        table = STEPS["measure"].run(part, regions)
        if "unmix" in recipe.steps:
            table = _with_unmixed_regions(table, part, regions, recipe)
        tables.append(table)
    table = pd.concat(tables, ignore_index=True)
    if not recipe.fit:
        return table
    findings = Findings.read(result)
    return findings.added_to(table.rename(columns=_BESIDE_THE_FITS if findings.has_oxygen else {}))


def _followed(labels: xr.DataArray, image: xr.DataArray, source: Source, file: Any) -> xr.DataArray:
    """Labels that were corrected in the study lie on this scan already, and in their own frames."""
    from ..registration.following import ANATOMY

    settings, step = source.recipe.settings("follow"), STEPS["follow"]
    if file.parent.name == CORRECTED:
        return step.run(labels, image)
    earlier = read_one_image(settings.drawn_on, ANATOMY) if settings.drawn_on else None
    return step.run(labels, image, frame=settings.frame, drawn_on=earlier)


def _oxygen_table(result: Path, so2: xr.DataArray) -> pd.DataFrame:
    if not (findings := Findings.read(result)).has_oxygen:
        raise InputError("sO₂ is given for each tissue, and none is painted; give it labels.")
    return findings.oxygen_table(so2)


def _with_unmixed_regions(
    table: pd.DataFrame, images: Any, labels: Any, recipe: Recipe
) -> pd.DataFrame:
    from ..quantification.unmixing import unmix_regions

    unmixed = unmix_regions(images, labels, **recipe.settings("unmix").model_dump())
    keys = [key for key in ("label", "frame") if key in unmixed]
    added = [column for column in unmixed if column not in table]
    merged = table.merge(unmixed[keys + added], how="left", on=keys)
    if "note" in table and "note" in unmixed:
        of_unmixing = table[keys].merge(unmixed, how="left", on=keys)["note"].fillna("")
        merged["note"] = (merged["note"] + " " + of_unmixing).str.strip()
    return merged
