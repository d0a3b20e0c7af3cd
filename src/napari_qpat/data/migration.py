"""Format version 1, in which a history was prose in attributes and notes, as today's records."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError
from .acquisition import Acquisition, ProbeSummary
from .provenance import EstimationStep, Provenance, ReconstructionStep, Scale, Step, UnmixingStep

_NO_SPEED = "The file stores no single speed of sound"
_NOT_QUANTITATIVE = "the image is not quantitative."
_PRESETS = ("invision-256", "l22-8v", "l22-8v-256", "l11-5v", "l12-3v")
_SCALES: dict[str, Scale] = {
    "inferred from the image": "inferred",
    "inferred from each image alone": "inferred for each image",
    "pinned by a region of known µa": "pinned",
    "measured": "measured",
}


def migrate_notes(notes: Sequence[str]) -> dict[str, Any]:
    """The fields of a `Scan` that version 1 kept only in its notes."""
    return {
        "quantitative": not any(_NOT_QUANTITATIVE in note for note in notes),
        "speed_note": next((note for note in notes if note.startswith(_NO_SPEED)), ""),
    }


def migrate_attributes(attrs: Mapping[str, Any]) -> Provenance:
    """The history in an image's attributes. It is empty for an image that we did not write."""
    if "version" not in attrs and "source" not in attrs:
        return Provenance()
    try:
        steps = [*_reconstruction(attrs), *_estimation(attrs), *_unmixing(attrs)]
        if steps and "method" not in attrs:
            steps.insert(0, Step(name="images", settings=_batch_step(attrs, "images") or {}))
        release = {"release": str(attrs.get("version", ""))}
        return Provenance(
            acquisition=_acquisition(attrs),
            unrelated_frames=bool(attrs.get("unrelated_frames")),
            steps=tuple(step.model_copy(update=release) for step in steps),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The image's record of how it was made is damaged ({error}); make the image again."
        ) from error


def _acquisition(attrs: Mapping[str, Any]) -> Acquisition:
    summary = None
    if "probe_shape" in attrs:
        linear = attrs["probe_shape"] == "line"
        summary = ProbeSummary(
            description=attrs["probe"],
            linear=linear,
            center_frequency_mhz=attrs.get("center_frequency_mhz"),
            bandwidth=attrs.get("bandwidth"),
            aperture_mm=attrs.get("aperture_mm"),
            middle_mm=(attrs["probe_x_mm"], attrs["probe_y_mm"]) if linear else None,
        )
    notes = (attrs["notes"],) if "notes" in attrs else ()
    return Acquisition(
        source=attrs.get("source", ""),
        measured=attrs.get("origin") == "measured",
        quantitative=migrate_notes(notes)["quantitative"],
        summary=summary,
        sampling_rate_mhz=attrs.get("sampling_rate_mhz"),
        speed_of_sound=attrs.get("speed_of_sound"),
        start_us=attrs.get("start_us"),
        notes=notes,
    )


def _batch_step(attrs: Mapping[str, Any], name: str) -> dict[str, Any] | None:
    """The settings of one step of the recipe that a batch left; None if it has no such step."""
    import yaml

    for step in yaml.safe_load(attrs["recipe"])["steps"] if "recipe" in attrs else ():
        if step == name:
            return {}
        if isinstance(step, dict) and name in step:
            return step[name]
    return None


def _reconstruction(attrs: Mapping[str, Any]) -> list[Step]:
    if "method" not in attrs or "grid" not in attrs:
        return []
    if "recipe" in attrs:
        steps = [Step(name="read", settings=_batch_step(attrs, "read") or {})]
    else:
        timing = {name: float(attrs[name]) for name in ("sampling_rate_mhz", "start_us")}
        if _NO_SPEED not in attrs.get("notes", ""):
            timing["speed_of_sound"] = float(attrs["speed_of_sound"])
        name = attrs["probe"].partition(" (")[0].lower()
        preset = {"probe": name} if name in _PRESETS else {}
        caveat = (
            f"The image is of format version 1, which recorded its probe only as {attrs['probe']}, "
            "and no choice of frames. Check that the step read gives that probe, with its channels "
            "in the same order, and add a step select if only some frames were used."
        )
        steps = [Step(name="read", settings={**preset, **timing}, caveat=caveat)]
    steps.append(Step(name="grid", settings=json.loads(attrs["grid"])))
    if (focus := _batch_step(attrs, "focus")) is not None:
        steps.append(Step(name="focus", settings=focus))
    corrections = attrs["corrections"]
    method = ReconstructionStep(
        name=attrs["method"],
        settings=json.loads(attrs["settings"]),
        corrections=() if corrections == "none" else tuple(corrections.split(", ")),
        device=attrs["device"],
    )
    return [*steps, method]


def _estimation(attrs: Mapping[str, Any]) -> list[Step]:
    if "model" not in attrs:
        return []
    name = "invert" if attrs["model"] == "physics" else "infer"
    settings, missing = json.loads(attrs.get(name, "{}")), ""
    if name not in attrs:  # Python's own calls recorded their settings only as prose
        missing = (
            f"The image is of format version 1, which did not record the settings of {name}. "
            "Make it again."
        )
    steps = []
    needs_overlays = settings.get("known_mua") or settings.get("grueneisen")
    medium = _batch_step(attrs, "medium")
    # A panel may have estimated anew from a batch's image, which still carries that recipe.
    if medium is not None and _batch_step(attrs, name) is not None:
        steps.append(Step(name="medium", settings=medium))
    elif needs_overlays or attrs.get("medium") == "given":
        lacking = (
            "The image is of format version 1, which did not record the mask or the labels that "
            "were given. Make it again."
        )
        steps.append(Step(name="medium", missing=lacking))
    elif name == "invert":
        caveat = (
            "The image is of format version 1, which did not record whether a mask was given. If "
            "one was, name it in a step medium."
        )
        steps.append(Step(name="medium", caveat=caveat))
    details = {key: attrs[key] for key in ("given", "refined", "medium") if key in attrs}
    if "passes" in attrs:
        details["passes"] = int(attrs["passes"])
    estimation = EstimationStep(
        name=name,
        settings=settings,
        files={"model": attrs["model_sha256"]} if "model_sha256" in attrs else {},
        missing=missing,
        model=attrs["model"],
        assumes=attrs.get("assumes", ""),
        scale=_SCALES.get(attrs.get("scale", "")),
        trained_on_measured_data=(
            attrs["trained_on"] == "measured data" if "trained_on" in attrs else None
        ),
        device=attrs.get("device", ""),
        details=details,
    )
    return [*steps, estimation]


def _unmixing(attrs: Mapping[str, Any]) -> list[Step]:
    if "unmixing" not in attrs:
        return []
    settings = json.loads(attrs["unmixing"])
    unmixing = UnmixingStep(
        name="unmix",
        settings=settings,
        input_quantity=None if attrs["unmixed_from"] == "image" else attrs["unmixed_from"],
        wavelengths_nm=settings["wavelengths_nm"],
        sources=json.loads(attrs["spectra"]),
    )
    return [unmixing]
