"""What a card says of the samples and the light in a training set for µa."""

from typing import Any

from ...simulation.sets import TrainingSet
from ..view import Window
from .protocol import value_range

_MEASURED_EXAMPLES = 200
"""The samples' widths are taken from this many examples of each set."""
_ASSUMES = {
    "disc": "a disc of µa 0.008–0.03/mm with uniform inclusions of 0.02–0.4/mm, lit all round",
    "skin": "epidermis of µa 0.35–6.5/mm over dermis of 0.02–0.1/mm with vessels of 0.2–1/mm, lit "
    "evenly from row 0",
    "ring": "a disc or body of µa 0.005–0.6/mm, lit all round, in a ring or arc scanner",
}


def describe_optics(sets: list[TrainingSet]) -> dict[str, Any]:
    """The fields that all cards for µa share."""
    kind = sets[0].settings.kind
    musp = value_range(sets, "musp") or (1, 1)
    beam_width = value_range(sets, "beam_width_mm")
    widths = []
    for examples in sets:
        for index in range(min(len(examples), _MEASURED_EXAMPLES)):
            example = examples[index]
            widths.append(Window.around(example.mask, (1, 1)).columns * example.spacing_mm)
    scattering = "–".join(dict.fromkeys(f"{end:.2g}" for end in musp))
    light = "light that stays in the plane"
    if beam_width:
        light = "beams {:.2g}–{:.2g} mm wide".format(*beam_width)
    return {
        "assumes": f"{_ASSUMES[kind]}; {light}; µs′ = {scattering}/mm and g = 0.9; "
        "one Grüneisen parameter",
        "simulated_only": kind != "ring",
        "lit_from_top": kind == "skin",
        "medium_mm": (round(min(widths), 1), round(max(widths), 1)),
        "musp": musp,
        "beam_width_mm": beam_width,
    }
