"""How µa, sO₂ or structure was estimated: by a network, by physics, or by a fit to the signals."""

from typing import Any

from ...data.provenance import EstimationStep, Provenance
from ...learning.card import shipped_models
from ...optics.tissue_names import library_name
from ...pipeline.steps import STEPS
from ...settings.absorption import PriorSettings
from ..signal_fit import describe_level, is_under_skin
from .reconstruction import PULSE_SETTINGS, preparation
from .words import joined, listed, other_settings, settings_of

_CHECKSUM_DIGITS = 12
_LEVELS = {
    "inferred": "The overall level of µa was inferred from the images, without a calibration.",
    "inferred for each image": "The overall level of µa was inferred from each image alone.",
    "pinned": "The overall level of µa was set by the regions of known µa.",
    "measured": "The overall level of µa was set by a measured scale of the images.",
    None: "",
}
_SAID = (
    *PriorSettings.model_fields,
    *("model", "samples", "attention", "light", "calibration", "g", "scale"),
)
_SAID_OF_FITS = (
    *(name for name in PULSE_SETTINGS if not name.startswith(("correct", "trim"))),
    *("scanner", "musp", "musp_uncertainty", "scatter_power"),
)


def estimation(step: EstimationStep, provenance: Provenance) -> str:
    """The method, what it assumes, and what it was given."""
    if step.name == "quantify":
        return _fit(step, provenance)
    if is_under_skin(step):
        return _fit_under_skin(step, provenance)
    settings = settings_of(step)
    if step.name == "infer":
        method = _network(step, settings)
    else:
        named = STEPS[step.name].description if step.name in STEPS else step.name
        method = (
            f"The optical absorption coefficient (µa) was estimated by {named}{_assuming(step)}."
        )
        method += (
            " The illumination was calibrated on a phantom." if settings.get("calibration") else ""
        )
    return joined(
        method,
        _optical_priors(settings),
        _LEVELS[step.scale],
        "The sample's outline was found in the images."
        if step.details.get("medium") == "found"
        else "",
        _refinement(str(step.details.get("refined", ""))),
        other_settings(step, _SAID),
    )


def _refinement(refined: str) -> str:
    ways = refined.replace("by physics", "by a model of light transport").split("; ")
    return f"The estimate was refined {listed(ways)}." if refined else ""


def _assuming(step: EstimationStep) -> str:
    return f", assuming {step.assumes}" if step.assumes else ""


def _network(step: EstimationStep, settings: dict[str, Any]) -> str:
    is_structure = step.scale is None
    network = "a neural network"
    if settings["model"] in shipped_models():
        network = (
            "a U-Net after Godefroy, Arnal and Bossy (2021)"
            if is_structure
            else "an extractor-attention-predictor network after Wang, Tao and Zhao (2024)"
        )
    what = (
        "Structures that the probe's limited view hides were restored"
        if is_structure
        else "The optical absorption coefficient (µa) was estimated"
    )
    checksum = step.files.get("model", "")[:_CHECKSUM_DIGITS]
    weights = f"the weights “{step.model}”" + (f" (SHA-256 {checksum})" if checksum else "")
    data = {True: "measured data", False: "simulations only", None: ""}[
        step.trained_on_measured_data
    ]
    facts = [
        f"was trained on {data}" if data else "",
        f"assumes {step.assumes}" if step.assumes else "",
    ]
    passes = step.details.get("passes", 1)
    return joined(
        f"{what} with {network}, using {weights}.",
        f"The network {listed(facts)}." if any(facts) else "",
        f"The estimate and its standard deviation came from {passes} passes."
        if passes != 1
        else "",
    )


def _optical_priors(settings: dict[str, Any]) -> str:
    given = []
    if musp := settings.get("musp"):
        power = settings["scatter_power"]
        at = f" at {settings['musp_at_nm']:g} nm (scatter power {power:g})" if power else ""
        given.append(f"a reduced scattering coefficient of {musp:g}/mm{at}")
    if width := settings.get("beam_width_mm"):
        given.append(f"a beam width of {width:g} mm")
    at = f" at {settings['known_at_nm']:g} nm" if settings.get("known_at_nm") else ""
    for label, mua in settings.get("known_mua", {}).items():
        given.append(f"a µa of {mua:g}/mm{at} in region {label}")
    for label, factor in settings.get("grueneisen", {}).items():
        given.append(f"a Grüneisen parameter in region {label} of {factor:g} times the rest's")
    return f"It was given {listed(given)}." if given else ""


def _fit(step: EstimationStep, provenance: Provenance) -> str:
    if (priors := _tissue_priors(provenance)) is not None:
        regions = f"Each labelled tissue had one µa at each wavelength{priors}."
    else:
        regions = "The sample was divided into regions by its signals, without labels."
    return joined(
        preparation(step.settings),
        "The optical absorption coefficient (µa) was estimated by fitting a model of light "
        f"transport and sound propagation to the signals{_assuming(step)}.",
        regions,
        f"The speed of sound in the bath was {provenance.acquisition.speed_of_sound:.5g} m/s; "
        "that in the sample and the sample's scattering were fitted too.",
        _scattering(step),
        f"The level of µa was {describe_level(step)}.",
        _assumed_of_laser(step),
        other_settings(step, _SAID_OF_FITS),
    )


def _fit_under_skin(step: EstimationStep, provenance: Provenance) -> str:
    if (priors := _tissue_priors(provenance)) is not None:
        vessels = f"Each labelled vessel had one sO₂{priors}."
    else:
        vessels = "The vessels were found in the images, without labels, and each had one sO₂."
    return joined(
        preparation(step.settings),
        "Blood oxygen saturation (sO₂) was estimated by fitting a model of light transport to the "
        "spectra of the edges that the probe detects, such as the skin and the vessels' rims"
        f"{_assuming(step)}.",
        f"The speed of sound was {provenance.acquisition.speed_of_sound:.5g} m/s.",
        vessels,
        "The skin's melanin was fitted too." if "melanin" in step.details else "",
        _scattering(step),
        _assumed_of_laser(step),
        other_settings(step, _SAID_OF_FITS),
    )


def _scattering(step: EstimationStep) -> str:
    settings, given = settings_of(step), []
    if musp := settings["musp"]:
        spread = settings["musp_uncertainty"]
        given.append(f"a reduced scattering coefficient of {musp:g}/mm (± {spread:.0%}) at 800 nm")
    if (power := settings["scatter_power"]) is not None:
        given.append(f"a scatter power of {power:g}")
    return f"The fit was given {listed(given)}." if given else ""


def _assumed_of_laser(step: EstimationStep) -> str:
    """A fit's note on its wavelengths, without the advice that follows a semicolon."""
    note = str(step.details.get("calibration", "")).partition(";")[0]
    return f"{note.rstrip('.')}." if note else ""


def _tissue_priors(provenance: Provenance) -> str | None:
    """A clause on the labels' names that the library knows; None if a fit had no labels."""
    medium: Any = next((one for one in provenance.steps if one.name == "medium"), None)
    if medium is None:
        return None
    names = medium.settings.get("labels", {}).get("names", {}).values()
    known = listed(dict.fromkeys(filter(None, map(library_name, names))))
    return f", with the published optical properties of {known} as priors" if known else ""
