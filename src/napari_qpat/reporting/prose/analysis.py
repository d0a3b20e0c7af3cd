"""What followed an image or an estimate: unmixing, dynamics, and the smaller steps."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...data.provenance import DynamicsStep, Provenance, Step, UnmixingStep
from ...data.quantity_names import in_symbols
from ...data.wording import counted
from ...measure.review import LEAST_MATCH
from ...pipeline.steps import STEPS
from .words import joined, listed, numbers, other_settings, settings_of

_ABSORBERS = {
    "hbo2": "oxyhaemoglobin (HbO₂)",
    "hb": "deoxyhaemoglobin (Hb)",
    "icg": "indocyanine green",
}
_UNSAID = ("read", "images", "grid", "focus", "volume")
"""Other sentences cover these."""
FOLLOWED = (
    "The regions were carried from the frames in which they were drawn to the others by rigid and "
    "then non-rigid (Lucas–Kanade) registration; frames whose local correlation with the drawn "
    f"one was below {LEAST_MATCH:g} were flagged for review."
)
WHOLE_REGIONS = (
    "Each region was measured over all its slices. Its volume is the sum of its areas, each times "
    "the thickness of a slab that reaches halfway to the neighbouring slices, and each slice "
    "counted toward its values by that volume."
)
_SENTENCES = {
    "edit": "The images were then changed in a way that the software did not record.",
    "pulse": "A single laser pulse was used.",
    "register": "A photograph of the sample was registered to the image by an affine transform.",
    "follow": FOLLOWED,
    "absolute_error": "The error is the absolute difference from the true image, with the peak of "
    "each scaled to 1.",
    "spread_over_repeats": "The standard deviation was taken over {frames} repeated acquisitions.",
    "fluence": "The fluence was computed from µa by solving the radiative transfer equation.",
}


def unmixing(
    what: str, sources: Mapping[str, str], wavelengths_nm: Iterable[float], quantity: str | None
) -> str:
    """The fit of `what`, a spectrum of this quantity."""
    cited: dict[str, list[str]] = {}
    for name, source in sources.items():
        cited.setdefault(source, []).append(_ABSORBERS.get(name) or in_symbols(name))
    absorbers = listed(name for names in cited.values() for name in names)
    at = (
        f" at {wavelengths}"
        if (wavelengths := numbers(wavelengths_nm, "nm", "wavelengths")) != "nm"
        else ""
    )
    has_blood = {"hbo2", "hb"} <= set(sources)
    biased = "sO₂" if has_blood else "the amounts"
    is_raw = quantity in ("pressure", "envelope")
    return joined(
        f"{what}{at} was unmixed by {STEPS['unmix'].description} into {absorbers}.",
        f"The absorbers' spectra were from: {'; '.join(cited)}." if cited else "",
        "The power of the noise was first taken off the envelope."
        if quantity == "envelope"
        else "",
        "Oxygen saturation (sO₂) is HbO₂ / (HbO₂ + Hb)." if has_blood else "",
        f"The spectra were not corrected for fluence, which biases {biased} at depth."
        if is_raw
        else "",
    )


def unmixing_of_pixels(step: UnmixingStep, provenance: Provenance) -> str:
    """The step unmix."""
    settings, least = settings_of(step), ""
    has_own_errors = provenance.estimation is not None and not step.caveat
    if {"hbo2", "hb"} <= set(step.sources) and settings["min_snr"] and not has_own_errors:
        noise = f" of {settings['noise']:g}" if settings["noise"] else ""
        least = (
            f"Pixels whose haemoglobin was under {settings['min_snr']:g} times the noise{noise} "
            "were given no sO₂."
        )
    fit = unmixing("Each pixel's spectrum", step.sources, step.wavelengths_nm, step.input_quantity)
    return joined(fit, least)


def dynamics(step: DynamicsStep) -> str:
    """The step dynamics."""
    settings = settings_of(step)
    start, end = settings["baseline_s"]
    name = in_symbols(settings["variable"] if settings["variable"] != "estimate" else "")
    followed = name or in_symbols(step.input_quantity or "") or "the signal"
    until = "" if settings["until_s"] is None else f", until {settings['until_s']:g} s"
    interval = settings["frame_interval_s"]
    if settings["keep_moved"]:
        moved = "The images were not screened for breathing or other movement."
    else:
        moved = (
            "Images in which breathing or another movement had displaced the sample, or in which "
            "the laser was weak, were detected automatically and excluded "
            f"({step.spoiled_images} of {step.images})."
        )
    return joined(
        f"The change in {followed} was measured in each pixel from its mean over a baseline from "
        f"{start:g} to {end:g} s{until}.",
        f"The frames were taken to be {interval:g} s apart." if interval else "",
        moved,
        "Isolated outlying values were dropped.",
        "The area under the curve was found by the trapezoid rule, and times count from the end "
        "of the baseline.",
        "A pixel was counted as responding if its mean over three or more consecutive frames "
        "departed both from the baseline and from a steady drift (p < 0.01, allowing for the "
        "number of such windows and for autocorrelated noise), and outran the preceding trend.",
        "Where the baseline was too short to show a drift, a change that returned counted too, and "
        "any other that did not outrun the trend was left undecided.",
        "Its peak was the mean over the window with the greatest lower confidence bound; no peak "
        "was given to a response that was still growing at the end, and no time to peak to one "
        "that did not return.",
        "No peak or area was given where missing frames could have hidden the response.",
    )


def dynamics_of_regions(followed: bool) -> str:
    """What a table of dynamics holds, with labels that may have `followed` the animal."""
    return joined(
        "The values of each labelled region were found in the same way from its mean in each "
        "frame, and its responding fraction is that of its measured pixels.",
        "Frames flagged for review were left out of that mean, and a region that moved was "
        "given no responding fraction."
        if followed
        else "",
    )


def smaller_step(step: Step, provenance: Provenance) -> str:
    """Any other step. One that is not known here is still named, with its settings."""
    settings: dict[str, Any] = settings_of(step)
    if step.name in _UNSAID:
        return ""
    if step.name in _SENTENCES:
        return _SENTENCES[step.name].format(**settings)
    if step.name == "select":
        frames = len(settings["frames"])
        wavelengths = settings["wavelengths_nm"]
        kept = [
            f"a selection of {counted(frames, 'frame')}" if frames else "",
            f"the images at {numbers(wavelengths, 'nm', 'wavelengths')}" if wavelengths else "",
        ]
        return f"The analysis was limited to {listed(kept)}." if any(kept) else ""
    if step.name == "still":
        if settings["keep"] == "mean":
            return "At each position, the frames in which the sample lay still were averaged."
        return "At each position, the frame in which the sample lay stillest was used."
    if step.name == "medium":
        given = {
            "masks": "A mask defined the medium.",
            "musp": "The scattering was given as a map.",
        }
        return joined(*(words for name, words in given.items() if settings.get(name)))
    if step.name == "threshold":
        limit, is_mua = (
            settings["max_std"],
            bool(provenance.estimation and provenance.estimation.scale),
        )
        over = f"{100 * limit:g}% of their value" if is_mua else f"{limit:g}"
        return f"Pixels with a standard deviation over {over} were marked as unreliable."
    named = STEPS[step.name].description if step.name in STEPS else step.name.replace("_", " ")
    return joined(f"The next step was {named}.", other_settings(step, ()))
