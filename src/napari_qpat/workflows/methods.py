"""A methods paragraph, written from what images record about how they were made."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.analysis_settings import InferSettings, InvertSettings, UnmixSettings
from ..core.images import pixel_size
from ..core.method_settings import METHODS
from ..core.settings import Settings
from ..core.version import __version__
from .subjects import Subject

_NOT_METHOD = ("device", "model")
_RECONSTRUCTIONS = {
    "das": "delay and sum",
    "fista": "model-based inversion (FISTA)",
    "dmas": "signed delay, multiply and sum",
    "fourier": "Fourier reconstruction",
}


def methods_text(subjects: Sequence[Subject], unmixing: UnmixSettings | None = None) -> str:
    """How the images were made and measured. What they do not record is not mentioned."""
    sentences = [f"Data were analysed with napari-qpat {__version__}."]
    for subject in subjects:
        attrs = subject.image.attrs
        sentences += [_reconstruction(subject), attrs.get("notes", ""), _inference(attrs)]
        if "unmixing" in attrs:
            sentences.append(_unmixing(json.loads(attrs["spectra"]), "Each pixel's spectrum"))
    sentences += _measurement(subjects)
    if unmixing:
        from ..optics.spectra import chosen_spectra

        sources = {name: one.source for name, one in chosen_spectra(unmixing).items()}
        used = unmixing.wavelengths_nm or subjects[0].image["wavelength"].values
        what = f"Each tissue's mean spectrum at {', '.join(f'{one:g}' for one in used)} nm"
        sentences.append(_unmixing(sources, what))
        if subjects[0].image.attrs.get("quantity") == "pressure":
            sentences.append(
                "The spectra were not corrected for fluence, which biases sO₂ at depth."
            )
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _reconstruction(subject: Subject) -> str:
    attrs = subject.image.attrs
    pixels = "{:.4g} × {:.4g} mm".format(*pixel_size(subject.image))
    if attrs.get("method") not in METHODS or "speed_of_sound" not in attrs:
        return f"The pixels of {subject.name} measure {pixels}."
    method = attrs["method"]
    changed = _changed(attrs.get("settings", "{}"), METHODS[method])
    if changed.get("outline_mm"):
        changed["outline_mm"] = f"a polygon of {len(changed['outline_mm'])} corners"
    source = f" of {attrs['source']}" if "source" in attrs else ""
    corrections = attrs.get("corrections", "none")
    return (
        f"The signals{source} ({attrs.get('probe', 'probe not stated')}) were reconstructed by "
        f"{_RECONSTRUCTIONS.get(method, method)} on pixels of {pixels}, with a speed of sound of "
        f"{attrs['speed_of_sound']:.5g} m/s and {_listed(changed) or 'default settings'}"
        + ("." if corrections == "none" else f", and corrected for {corrections}.")
    )


def _inference(attrs: Mapping[str, Any]) -> str:
    what = "Structure" if "structure" in attrs.get("quantity", "") else "The absorption coefficient"
    assumes = f", which assumes {attrs['assumes']}" if "assumes" in attrs else ""
    if "model" not in attrs:
        return f"{what} was estimated by a method{assumes}." if assumes else ""
    checksum = f" (SHA-256 {attrs['model_sha256'][:12]})" if "model_sha256" in attrs else ""
    key, step = ("invert", InvertSettings) if "invert" in attrs else ("infer", InferSettings)
    settings = _listed(_changed(attrs.get(key, "{}"), step))
    how = f"with the model {attrs['model']}{checksum}"
    how = "by inversion of radiative transfer" if attrs["model"] == "physics" else how
    return f"{what} was estimated {how}{assumes}." + (
        f" Its settings were the defaults but for {settings}." if settings else ""
    )


def _unmixing(sources: Mapping[str, str], what: str) -> str:
    cited: dict[str, list[str]] = {}
    for name, source in sources.items():
        cited.setdefault(source, []).append(name)
    absorbers = "; ".join(f"{' and '.join(names)} ({source})" for source, names in cited.items())
    return f"{what} was unmixed by non-negative least squares into {absorbers}."


def _measurement(subjects: Sequence[Subject]) -> list[str]:
    first = subjects[0]
    sentences = ["Statistics were taken over each labelled region."] * (first.labels is not None)
    if any("uncertainty" in getattr(one.measured, "data_vars", ()) for one in subjects):
        sentences.append(
            "Pixels marked unreliable were left out. Error bars are one standard deviation of a "
            "region's mean, in which the error that its pixels share does not average away."
        )
    if first.truth is not None:
        sentences.append(f"Scores are against {first.truth.name or 'the true image'}.")
    elif any(tissue.reference for tissue in first.tissues.values()):
        sentences.append("Scores of µa are against each tissue's reference value.")
    return sentences


def _changed(recorded: str, step: type[Settings]) -> dict[str, Any]:
    """Those of a step's recorded settings that are not its defaults."""
    fields = step.model_fields
    return {k: v for k, v in json.loads(recorded).items() if k in fields and v != fields[k].default}


def _listed(settings: Mapping[str, Any]) -> str:
    stated = {k: v for k, v in settings.items() if v not in (None, {}, []) and k not in _NOT_METHOD}
    return ", ".join(f"{name} = {value}" for name, value in stated.items())
