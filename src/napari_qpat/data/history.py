"""Reading an image's provenance, and adding a step to it.

A step calls `input_provenance` on what it is given, and `with_provenance` on what it returns.
The record lies in the attribute `provenance` as JSON, so xarray's own writers keep it. The other
attributes repeat parts of it for people to read, and no code reads them back.
"""

import json
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from pydantic import ValidationError

from ..errors import InputError
from ..version import __version__
from .embedded import MOST_CHARACTERS, embed_array
from .migration import migrate_attributes
from .provenance import VERSION, Provenance, Step
from .snapshot import Snapshot, as_taken, identifying_checksum, take_snapshot
from .tissues import Tissues

ATTRIBUTE = "provenance"
_SCALES = {
    "inferred": "inferred from the image",
    "inferred for each image": "inferred from each image alone",
    "pinned": "pinned by a region of known µa",
    "measured": "measured",
}


def read_provenance(image: Any) -> Provenance:
    """The history of an image, or of anything else that has its `attrs`."""
    attrs = getattr(image, "attrs", {})
    return _parse(attrs[ATTRIBUTE]) if ATTRIBUTE in attrs else migrate_attributes(attrs)


@lru_cache(maxsize=32)
def _parse(text: str) -> Provenance:
    try:
        stored = json.loads(text)
        if stored["version"] > VERSION:
            raise InputError(
                f"The image's history has format version {stored['version']} and this release "
                f"reads up to {VERSION}; upgrade napari-qpat."
            )
        return Provenance.model_validate(stored)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
        raise InputError(
            f"The image's attribute {ATTRIBUTE} is damaged; make the image again."
        ) from error


def provenance_attrs(provenance: Provenance) -> dict[str, Any]:
    """The attributes of an image with this history: the record, and its main facts in words."""
    return describe_provenance(provenance) | {ATTRIBUTE: provenance.model_dump_json()}


def with_provenance(image: xr.DataArray, provenance: Provenance) -> xr.DataArray:
    """The image that the last step of `provenance` made, with that history in its attributes."""
    provenance = provenance.model_copy(update={"snapshot": take_snapshot(image)})
    marked = image.copy(deep=False)
    marked.attrs = image.attrs | provenance_attrs(provenance) | {"version": __version__}
    marked.attrs.pop("recipe", None)  # that of a batch, which this step has gone beyond
    return marked


def describe_provenance(provenance: Provenance) -> dict[str, Any]:
    """The main facts of a history, for people to read."""
    acquisition = provenance.acquisition
    facts: dict[str, Any] = {
        "source": acquisition.source,
        "probe": acquisition.summary.description if acquisition.summary else None,
        "speed_of_sound": acquisition.speed_of_sound,
        "sampling_rate_mhz": acquisition.sampling_rate_mhz,
        "start_us": acquisition.start_us,
        "notes": " ".join(acquisition.notes),
    }
    if reconstruction := provenance.reconstruction:
        facts["method"] = reconstruction.name
        facts["corrections"] = ", ".join(reconstruction.corrections) or "none"
        facts["settings"] = json.dumps(reconstruction.settings)
        facts["device"] = reconstruction.device
    if estimation := provenance.estimation:
        facts["model"] = estimation.model
        facts["model_sha256"] = estimation.files.get("model")
        if estimation.trained_on_measured_data is not None:
            measured = estimation.trained_on_measured_data
            facts["trained_on"] = "measured data" if measured else "simulations only"
        facts["assumes"] = estimation.assumes
        facts["scale"] = _SCALES[estimation.scale] if estimation.scale else None
        facts["device"] = estimation.device
        facts |= estimation.details
    if unmixing := provenance.unmixing:
        facts["unmixed_from"] = unmixing.input_quantity or "image"
        facts["spectra"] = json.dumps(unmixing.sources)
    return {name: value for name, value in facts.items() if value not in (None, "")}


def input_provenance(image: xr.DataArray, *companions: xr.DataArray) -> Provenance:
    """The history of a step's input, with whatever was done to it since its own last step.

    A choice of frames or wavelengths becomes the step "select". Any other change becomes a step
    that no recipe can repeat. `companions` are the other variables of a result that the step
    reads, such as its uncertainty.
    """
    provenance = read_provenance(image)
    if provenance.is_computed and provenance.snapshot is None:
        return provenance
    now = take_snapshot(image)
    if not provenance.is_computed:
        provenance = _as_source(image, provenance, now)
    return _with_changes(image, provenance, now, *companions)


def _with_changes(
    image: xr.DataArray, provenance: Provenance, now: Snapshot, *companions: xr.DataArray
) -> Provenance:
    """The history, with a step for any difference between its snapshot and `now`."""
    before = provenance.snapshot
    if before is None:
        return provenance
    if (
        before.matches_pixels(now)
        and before.includes_planes(now)
        and all(map(_is_intact, companions))
    ):
        selection = _selection(as_taken(image), before, now)
        if selection is not None:
            return (
                provenance.then(Step(name="select", settings=selection))
                if selection
                else provenance
            )
    last = provenance.steps[-1].name
    missing = (
        f"The image was changed after the step {last}, in a way that no recipe can repeat. Save "
        "the changed image, and go on from that file, whose results then have a recipe."
    )
    return provenance.then(Step(name="edit", missing=missing))


def is_as_made(image: xr.DataArray) -> bool:
    """Whether an image has the values that its last step gave it, in some or all of its planes."""
    before = read_provenance(image).snapshot
    if before is None:
        return True
    now = take_snapshot(image)
    return before.pixels == now.pixels and before.includes_planes(now)


def _is_intact(image: xr.DataArray) -> bool:
    before = read_provenance(image).snapshot
    return before is not None and before.includes_planes(take_snapshot(image))


def _selection(image: xr.DataArray, before: Snapshot, now: Snapshot) -> dict[str, Any] | None:
    """The settings of "select"; none if all planes are there, and None if they have no names."""
    selection: dict[str, Any] = {}
    frames = np.ravel(image["frame"].values) if "frame" in image.coords else None
    in_order = frames is None or bool(np.all(np.diff(frames) > 0))
    if now.frames != before.frames or not in_order:
        if frames is None or frames.dtype.kind not in "iu" or now.frames > before.frames:
            return None
        selection["frames"] = frames.tolist()
    elif now.positions != before.positions:
        return None
    if now.wavelengths != before.wavelengths or now.wavelengths_nm != before.wavelengths_nm:
        if not now.wavelengths_nm:
            return None
        selection["wavelengths_nm"] = list(now.wavelengths_nm)
    if not selection and before.checksums and now.checksums not in ((), before.checksums):
        return None  # the same planes, under other coordinates
    return selection


def _as_source(image: xr.DataArray, provenance: Provenance, now: Snapshot) -> Provenance:
    """The history of an image that no step has computed, with any pixel size that it was given."""
    settings = dict(provenance.steps[0].settings) if provenance.steps else {}
    snapshot = provenance.snapshot
    as_read = snapshot is not None and snapshot.matches_pixels(now)
    if not as_read and (spacing := _given_spacing(image)):
        settings["spacing_mm"] = spacing
        if snapshot is not None:
            snapshot = snapshot.model_copy(update={"extent_mm": now.extent_mm})
    checksum = provenance.source_checksum or first_plane_checksum(image)
    step = Step(name="images", settings=settings)
    return provenance.model_copy(
        update={"steps": (step,), "snapshot": snapshot, "source_checksum": checksum}
    )


def _given_spacing(image: xr.DataArray) -> float | None:
    """The `spacing_mm` with which `as_image` gives these coordinates, if there is one."""
    if "x" not in image.coords or "y" not in image.coords:
        return None
    spacing = 2 * float(image["x"].values[0])
    for axis in "yx":
        centres = (np.arange(image.sizes[axis]) + 0.5) * spacing
        if spacing <= 0 or not np.allclose(image[axis].values, centres, rtol=1e-9, atol=0):
            return None
    return spacing


def first_plane_checksum(image: xr.DataArray) -> str:
    """What tells an image that came from no scan from any other."""
    return identifying_checksum(np.asarray(image.data[i]) for i in np.ndindex(image.shape[:-2]))


def as_read(image: xr.DataArray, settings: dict[str, Any]) -> xr.DataArray:
    """An image that was just read from a file, with the `settings` of the step "images".

    One that a step here computed keeps that history. If it was written a part at a time, its
    values are recorded now.
    """
    provenance = read_provenance(image)
    reading, now = Step(name="images", settings=settings), take_snapshot(image)
    snapshot = provenance.snapshot
    if not provenance.is_computed:
        provenance = provenance.model_copy(update={"steps": (reading,), "source_checksum": ""})
    elif snapshot is not None:
        checked = _with_changes(image, provenance, now)
        if checked.steps[-1].name == "edit":
            provenance = checked.then(reading)  # a recipe can start from this file
        elif len(checked.steps) > len(provenance.steps):
            now = snapshot  # by which the next step will see that these planes were chosen
    provenance = provenance.model_copy(update={"snapshot": now})
    return image.assign_attrs({ATTRIBUTE: provenance.model_dump_json()})


def medium_steps(
    provenance: Provenance, tissues: Tissues | None = None, /, **overlays: np.ndarray | None
) -> tuple[Step, ...]:
    """The step "medium" for the overlays that were given, or no step if none was.

    Each is named as its setting is (`masks`, `labels` or `musp`), and has the image's shape.
    The labels carry the names of their `tissues`, where a step has used those.
    """
    settings: dict[str, Any] = {}
    missing = ""
    for name, values in overlays.items():
        if values is None:
            continue
        embedded = embed_array(values, provenance.source_checksum)
        if name == "labels" and tissues:
            embedded["names"] = {str(label): one.name for label, one in tissues.items()}
        if len(embedded["values"]) <= MOST_CHARACTERS:
            settings[name] = embedded
        else:
            missing = (
                f"The {name} that were given are too large to be recorded. Save them, and name "
                f"the file in the recipe's step medium, as {name}."
            )
    return (Step(name="medium", settings=settings, missing=missing),) if settings or missing else ()
