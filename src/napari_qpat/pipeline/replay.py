"""The recipe behind a result, from its provenance."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..data.history import is_as_made, read_provenance
from ..data.origin import has_default_positions
from ..data.provenance import Provenance, Step
from ..data.scan import Scan
from ..data.volumes import is_stack_of_slices, slice_edges
from ..errors import InputError, warn
from ..io.checksums import file_checksum
from ..io.images.choosing import choose_image, split_variable
from ..io.images.files import all_images
from ..io.probes import PRESETS
from ..learning.card import model_path, shipped_models
from .recipes import Recipe
from .steps import OF_THE_COMPUTER, STEPS, Stage

_TIMING = ("sampling_rate_mhz", "speed_of_sound", "start_us")


def recipe_of(image: xr.DataArray | xr.Dataset, scan: Scan | None = None) -> Recipe:
    """Give the recipe that makes a result again from its scan's file.

    The recipe fixes the grid and all that was supplied or changed, and leaves each scan what its
    own file states. It holds any probe, mask or labels that were given. A mask or labels held in
    this way serve only the scan that they were drawn on.

    Parameters
    ----------
    image
        An image, or a Dataset, of which the image that was made last counts.
    scan
        The scan as its file has it, for a result of a scan that was built in memory. The probe,
        speed and timing that this one has too are left out of the recipe.

    Returns
    -------
    Recipe
        For `run_recipe` or `write_recipe`. Its `text()` is the YAML.

    Raises
    ------
    InputError
        If no recipe would give the same numbers: the scan or an image was edited,
        or a file that a step read has changed or gone. The message says which.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((128, 600)), qpat.read_probe("L11-5v"), sampling_rate_mhz=30)
    >>> image = qpat.das(scan, qpat.Grid((-5, 5), (5, 15), 0.1), high_mhz=9)
    >>> print(qpat.recipe_of(image).text())
    version: 2
    steps:
      - read: {probe: l11-5v, sampling_rate_mhz: 30.0, speed_of_sound: 1500.0, start_us: 0.0}
      - grid: {x_mm: [-5.0, 5.0], y_mm: [5.0, 15.0], spacing_mm: 0.1}
      - das: {high_mhz: 9.0}
    <BLANKLINE>
    """
    images = image.data_vars.values() if isinstance(image, xr.Dataset) else [image]
    last = max(images, key=lambda one: _length(read_provenance(one)), default=xr.DataArray())
    provenance = read_provenance(last)
    if not provenance.is_computed:
        raise InputError(
            "The image does not say how it was made; choose one that was reconstructed, inferred "
            "or unmixed with napari-qpat."
        )
    if not is_as_made(last) or provenance.steps[-1].name == "images":
        raise InputError(
            "No recipe would give these numbers again: the image was changed after its last step. "
            "Choose it as that step made it."
        )
    provenance = _since_last_reading(provenance)
    if missing := [step.missing for step in provenance.steps if step.missing]:
        raise InputError(f"No recipe would give these numbers again. {missing[0]}")
    caveats = [step.caveat for step in provenance.steps if step.caveat]
    chosen: dict[str, dict[str, Any]] = {}
    for step in _steps_to_repeat(provenance):
        settings = {k: v for k, v in step.settings.items() if k not in OF_THE_COMPUTER}
        caveats += _check_files(step)
        if step.name == "read":
            settings = _read_settings(settings, provenance, scan)
        if settings or step.name not in ("read", "medium"):
            chosen[step.name] = chosen.get(step.name, {}) | settings
    if is_stack_of_slices(last):  # which is no step of its history, since it changes no value
        chosen["volume"] = {"step_mm": _given_step(last)}
    for caveat in caveats:
        warn(caveat)
    steps = {name: STEPS[name].settings(**settings) for name, settings in chosen.items()}
    return Recipe(steps, tuple(caveats)).with_steps()


def _given_step(volume: xr.DataArray) -> float | None:
    """The step between slices that state no positions of their own."""
    if not has_default_positions(volume):
        return None
    return round(float(np.diff(slice_edges(volume["z"].values)).min()), 9) or None


def recipe_in_file(given: str | Path) -> Recipe:
    """The recipe behind ``FILE`` or ``FILE:VARIABLE``."""
    path, variable = split_variable(given)
    images = all_images(path)
    if variable:
        return recipe_of(choose_image(images, path, variable, []))
    return recipe_of(max(images.values(), key=lambda image: _length(read_provenance(image))))


def _length(provenance: Provenance) -> int:
    return len(provenance.steps)


def _since_last_reading(provenance: Provenance) -> Provenance:
    """The history from the last file that was read, which is the recipe's input."""
    names = [step.name for step in provenance.steps]
    start = max((number for number, name in enumerate(names) if name == "images"), default=0)
    return provenance.model_copy(update={"steps": provenance.steps[start:]})


def _steps_to_repeat(provenance: Provenance) -> list[Step]:
    """The steps of a history, in an order that a recipe allows."""
    steps: list[Step] = []
    for number, step in enumerate(provenance.steps):
        if step.name not in STEPS:
            raise InputError(
                f"The image comes from {step.name}, which is not a step of recipes; choose an "
                "image that was reconstructed, inferred or unmixed."
            )
        later = [STEPS[one.name].stage for one in provenance.steps[number:] if one.name in STEPS]
        # A choice of planes changes only a still image, an estimate or dynamics: unmixing takes
        # each frame by itself, and records its own wavelengths.
        pools_planes = {Stage.STILL, Stage.ESTIMATE, Stage.DYNAMICS} & set(later)
        if step.name == "select" and max(later) > Stage.ESTIMATE and not pools_planes:
            continue
        selects_again = bool(steps) and step.name == steps[-1].name == "select"
        if steps and STEPS[step.name].stage <= STEPS[steps[-1].name].stage and not selects_again:
            raise InputError(
                f"The image went through {step.name} after {steps[-1].name}, which a recipe "
                "cannot do; save the image in between, and use one recipe for each part."
            )
        steps.append(step)
    return steps


def _read_settings(
    settings: dict[str, Any], provenance: Provenance, scan: Scan | None
) -> dict[str, Any]:
    """The settings of "read" with the probe, and without what `scan` has of itself."""
    probe = provenance.acquisition.probe
    is_own = provenance.acquisition.probe_from_file or (scan is not None and scan.probe == probe)
    if probe is not None and not is_own:
        presets = {preset: name for name, preset in PRESETS.items()}
        settings = {"probe": presets.get(probe) or probe.to_dict()} | settings
    if scan is None:
        return settings
    same = [name for name in _TIMING if settings.get(name) == getattr(scan, name)]
    return {name: value for name, value in settings.items() if name not in same}


def _check_files(step: Step) -> list[str]:
    """Refuse a step whose files are no longer those that it read. Return any caveats."""
    caveats = []
    for setting, recorded in step.files.items():
        name = str(step.settings.get(setting, ""))
        if setting == "model" and name in shipped_models():
            if file_checksum(model_path(name)) != recorded:
                caveats.append(
                    f"The model {name} has changed since release {step.release}, which made the "
                    "result, so the recipe gives other numbers."
                )
        elif not Path(name).is_file() or file_checksum(Path(name)) != recorded:
            raise InputError(
                f"No recipe would give these numbers again: {step.name} read {name} as its "
                f"{setting}, and that file has changed or gone. Put it back."
            )
    return caveats
