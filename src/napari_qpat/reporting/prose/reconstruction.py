"""The probe, what was done to its signals, and how they became an image."""

from typing import Any

import numpy as np

from ...data.probe import Probe
from ...data.provenance import Provenance, ReconstructionStep
from ...data.wording import counted
from ...pipeline.steps import STEPS
from .words import joined, listed, other_settings, settings_of

_SHAPES = {
    "line": "in a line",
    "flat": "in a plane",
    "arc": "on an arc of radius {:.3g} mm",
    "ring": "on a ring of radius {:.3g} mm",
    "bowl": "on a spherical surface of radius {:.3g} mm",
    "cylinder": "on a cylinder of radius {:.3g} mm",
    "irregular": "in three dimensions",
}
_RING_GAP = 1.5
"""An arc is a ring if no gap between its elements is more than this many times the usual one."""
_CORRECTIONS = {
    "pulse energy": "divided by each pulse's energy",
    "bath absorption": "corrected for the absorption of light in the bath",
    "time gain": "corrected for the time gain",
    "reversed polarity": "inverted in sign",
    "leftover buffer": "cut off where the recording ended",
    "quadrature samples": "converted from in-phase and quadrature samples",
}
_RESPONSE = "impulse response"
_OUTPUTS = {
    "pressure": "Images of initial pressure were reconstructed by delay and sum of the "
    "filtered signals",
    "modulated": "Images were reconstructed by plain delay and sum",
    "envelope": "Envelope images were reconstructed by delay and sum of the analytic signals",
}
_METHODS = {
    "fista": "Images of initial pressure were reconstructed by model-based inversion with FISTA "
    "(Beck and Teboulle, 2009)",
    "dmas": "Images were reconstructed by signed delay, multiply and sum",
    "fourier": "Images of initial pressure were reconstructed in the Fourier domain",
}
_PENALTIES = {"tv": "total variation", "l1": "the L1 norm", "l2": "the L2 norm"}
PULSE_SETTINGS = ("correct_energy", "correct_water", "trim_leftover", "excluded", "average")
_SAID = (
    *(*PULSE_SETTINGS, "low_mhz", "high_mhz", "sample_speed", "outline_mm", "acceptance_deg"),
    *("apodisation", "output", "coherence", "iterations", "non_negative", *_PENALTIES),
)


def acquisition(provenance: Provenance) -> str:
    """The array and its sampling, as far as they are recorded."""
    known = provenance.acquisition
    read = next((step.settings for step in provenance.steps if step.name == "read"), {})
    if isinstance(steps_mm := read.get("raster_step_mm"), list):
        array = f"a detector that was moved in steps of {' × '.join(map(str, steps_mm))} mm"
    elif read.get("poses_as") == "array":
        array = "a probe that was moved"
        if known.probe is not None:
            array += f", which gave {len(known.probe)} positions of elements {_shape(known.probe)}"
    elif known.probe is not None:
        array = f"an array of {len(known.probe)} elements {_shape(known.probe)}"
    elif known.summary is not None:
        array = "a linear array" if known.summary.linear else "a transducer array"
    else:
        return ""
    if known.probe is not None and (centre := known.probe.center_frequency_mhz):
        array += f", with a centre frequency of {centre:.3g} MHz"
    rate = (
        f", and were sampled at {known.sampling_rate_mhz:.4g} MHz"
        if known.sampling_rate_mhz
        else ""
    )
    gain = "The gain varied with depth or element in a way that could not be corrected."
    return joined(f"The signals came from {array}{rate}.", gain * (not known.quantitative))


def _shape(probe: Probe) -> str:
    kind: str = probe.shape.kind
    if kind == "arc":
        across, along = ((probe.positions_mm - probe.shape.centre) @ probe.shape.axes[:2].T).T
        angles = np.sort(np.arctan2(along, across))
        gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
        kind = "ring" if gaps.max() < _RING_GAP * np.median(gaps) else kind
    return _SHAPES[kind].format(probe.shape.radius)


def preparation(settings: dict[str, Any], corrections: tuple[str, ...] = ()) -> str:
    """What was done to the signals before they were reconstructed or fitted."""
    done = [
        _CORRECTIONS.get(name, f"corrected for {name}") for name in corrections if name != _RESPONSE
    ]
    if settings.get("average", 1) > 1:
        done.append(f"averaged over up to {settings['average']} consecutive frames")
    low, high = settings.get("low_mhz"), settings.get("high_mhz")
    if low and high:
        done.append(f"band-pass filtered from {low:g} to {high:g} MHz")
    elif low or high:
        done.append(f"{'high' if low else 'low'}-pass filtered at {low or high:g} MHz")
    count = len(settings.get("excluded", ()))
    excluded = f"The analysis left out {counted(count, 'channel')}." if count else ""
    return joined(f"The signals were {listed(done)}." if done else "", excluded)


def reconstruction(step: ReconstructionStep, provenance: Provenance) -> str:
    """The method, with its grid, its speeds of sound and its options."""
    settings = settings_of(step)
    if step.name == "das":
        method = _OUTPUTS[settings["output"]]
    else:
        named = STEPS[step.name].description if step.name in STEPS else step.name
        method = _METHODS.get(step.name, f"Images were reconstructed by {named}")
    clauses = [method, _grid(provenance), _speeds(settings, provenance)]
    focused = any(one.name == "focus" for one in provenance.steps)
    where = " in the sample" if settings.get("sample_speed") else ""
    return joined(
        preparation(settings, step.corrections),
        ", ".join(filter(None, clauses)) + ".",
        f"The speed of sound{where} was chosen for the sharpest image." if focused else "",
        _weights(settings),
        "The probe's impulse response was allowed for." if _RESPONSE in step.corrections else "",
        _regularisation(settings) if step.name == "fista" else "",
        other_settings(step, _SAID),
    )


def _grid(provenance: Provenance) -> str:
    grid: Any = next((one.settings for one in provenance.steps if one.name == "grid"), None)
    if not grid:
        return ""
    sides = [edges[1] - edges[0] for axis in "xyz" if (edges := grid.get(f"{axis}_mm"))]
    field, cells = ("volume", "voxels") if len(sides) == 3 else ("field", "pixels")
    size = " × ".join(f"{side:.3g}" for side in sides)
    return f"in a {field} of {size} mm with {cells} of {grid['spacing_mm']:.3g} mm"


def _speeds(settings: dict[str, Any], provenance: Provenance) -> str:
    if (speed := provenance.acquisition.speed_of_sound) is None:
        return ""
    if inner := settings.get("sample_speed"):
        return (
            f"using speeds of sound of {inner:.5g} m/s within the sample's outline and "
            f"{speed:.5g} m/s outside it"
        )
    return f"using a speed of sound of {speed:.5g} m/s"


def _weights(settings: dict[str, Any]) -> str:
    angle, taper = settings.get("acceptance_deg"), settings.get("apodisation", "none")
    return joined(
        f"Each element contributed within {angle:g}° of its normal." if angle else "",
        f"The elements were apodised with a {taper.title()} window." if taper != "none" else "",
        "Each pixel was weighted by its coherence factor." if settings.get("coherence") else "",
    )


def _regularisation(settings: dict[str, Any]) -> str:
    used = {words: settings[name] for name, words in _PENALTIES.items() if settings[name]}
    penalties = "was not regularised"
    if used:
        weights = listed(f"{weight:g}" for weight in used.values())
        times = f"{weights} times " if set(used.values()) != {1} else ""
        penalties = f"penalised {listed(used)}, at {times}the weight that the noise suggested"
    count = settings["iterations"]
    ran = (
        f"ran for {counted(count, 'iteration')}"
        if count
        else "ran until its test of convergence or its limit of iterations was met"
    )
    positive = "allowed no negative pressure and " if settings["non_negative"] else ""
    return f"The inversion {penalties}; it {positive}{ran}."
