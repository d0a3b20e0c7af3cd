"""The recipe behind an image, from what its attributes say of how it was made."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr

from ..core.answers import Answers
from ..core.errors import InputError
from ..core.method_settings import METHODS
from ..core.scan import NO_SPEED, Scan
from ..core.settings import Settings
from ..io.images import read_images
from ..io.probes import PRESETS, read_probe, write_probe
from ..io.scans import read_scan
from ..io.writing import check_output
from .inputs import chosen, split_name
from .recipe_files import SUFFIXES, parse_recipe, write_recipe
from .recipes import PATHS, STEPS, Recipe

_LATER_STEPS = {"infer": "infer", "invert": "invert", "unmix": "unmixing"}
"""The attribute in which each of them records its settings."""
_LAYOUT = ("variable", "axes", "acquisitions")
"""The answers about a scan that its images do not record."""


def recipe_of(image: xr.DataArray | xr.Dataset, scan: Scan | None = None) -> Recipe:
    """The steps that make this image again, or for a Dataset the image that was made last.

    They fix the grid, and the speed of sound unless it was only estimated. Given the `scan` as
    its file has it, they leave each scan its own speed, timing and probe where the image did.
    """
    if isinstance(image, xr.Dataset):
        recipes = [recipe_of(one, scan) for one in image.data_vars.values()]
        return max(recipes, key=lambda recipe: len(recipe.steps))
    attrs = image.attrs
    try:
        later = {
            step: _settings(step, json.loads(attrs[key]))
            for step, key in _LATER_STEPS.items()
            if key in attrs
        }
        if "recipe" in attrs:  # from a batch, though a panel may have gone on from there
            start = parse_recipe(attrs["recipe"], None)
            same = start.estimator and start.estimator in later.values()
            medium = start.steps.get("medium") if same else None
            start = start.with_steps(**dict.fromkeys(_LATER_STEPS), medium=medium)
        elif attrs.get("method") in METHODS:
            start = _reconstruction(attrs, scan)
        elif later:
            start = Recipe({"images": STEPS["images"]()})
        else:
            raise KeyError("method")
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{image.name or 'The image'} does not say how it was made; choose one that was "
            "reconstructed, inferred or unmixed here."
        ) from error
    return start.with_steps(**later)


def recipe_in_file(given: str | Path) -> Recipe:
    """The recipe behind ``FILE`` or ``FILE:VARIABLE``."""
    path, variable = split_name(given)
    images = read_images(path)
    made = [name for name in images if {"method", *_LATER_STEPS.values()} & set(images[name].attrs)]
    return recipe_of(
        chosen(images, path, variable, []) if variable else images[made or list(images)]
    )


def export_recipe(
    image: xr.DataArray,
    path: str | Path,
    scan: Scan | None = None,
    file: str | Path | None = None,
    answers: Answers | None = None,
) -> Recipe:
    """Save the recipe behind an image of a `scan` that was read from a `file` with `answers`.

    A probe that is neither the file's nor a preset is saved beside the recipe.
    """
    path, stored = check_output(path, SUFFIXES).absolute(), None
    layout = {k: v for k, v in (answers.given() if answers else {}).items() if k in _LAYOUT}
    with suppress(InputError):  # it cannot be opened without what the user supplied
        stored = read_scan(file, **layout) if file else None
    recipe = recipe_of(image, stored)
    if scan and "recipe" not in image.attrs:
        read = recipe.settings("read").updated(**layout)
        implied = read_probe(read.probe) if read.probe else stored and stored.probe
        if scan.probe != implied and repr(scan.probe) == image.attrs["probe"]:
            write_probe(scan.probe, beside := path.with_suffix(".probe.json"))
            read = read.updated(probe=str(beside))
        recipe = recipe.with_steps(read=read if read.given() else None)
    write_recipe(recipe, path)
    return recipe


def _reconstruction(attrs: Mapping[str, Any], scan: Scan | None) -> Recipe:
    read = {
        name: float(attrs[name])
        for name in ("sampling_rate_mhz", "speed_of_sound", "start_us")
        if attrs[name] != getattr(scan, name, None)
    }
    if NO_SPEED in attrs.get("notes", ""):
        read.pop("speed_of_sound", None)
    presets = {repr(probe): probe.name for probe in PRESETS.values()}
    own = scan is not None and repr(scan.probe) == attrs["probe"]
    probe = {"probe": presets[attrs["probe"]]} if attrs["probe"] in presets and not own else {}
    return Recipe({}).with_steps(
        read=_settings("read", probe | read) if probe or read else None,
        grid=_settings("grid", json.loads(attrs["grid"])),
        **{attrs["method"]: _settings(attrs["method"], json.loads(attrs["settings"]))},
    )


def _settings(step: str, values: dict[str, Any]) -> Settings:
    """Recorded settings, fit for another folder and another computer's device."""
    for key in set(PATHS) & set(values):
        if values[key] and Path(values[key]).suffix and Path(values[key]).is_file():
            values[key] = str(Path(values[key]).absolute())
    return STEPS[step](**{key: value for key, value in values.items() if key != "device"})
