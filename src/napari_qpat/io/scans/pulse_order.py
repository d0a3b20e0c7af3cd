"""Whether pulses that were taken to run through the wavelengths in turn came in blocks instead.

Many lasers give all pulses of one wavelength before they tune to the next. Read in turn, each
frame then has one wavelength under several names, and its sO₂ means nothing.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...errors import warn
from ..containers.stored import Array, read_pulse
from .contents import ScanContents
from .wavelengths import pulse_counts

_LEAST_REACH = 4
"""So many steps from pulse to pulse, to either side, show how large a usual one is."""
_STANDS_OUT = 5
"""The step between blocks is above the largest of those by this many times their range."""
_LEAST_EXCESS = 0.02
"""And by this share of it, since simulated steps may all be the same."""


def with_blocks_noted(contents: ScanContents) -> ScanContents:
    """The contents with a note, and a warning, if the signals change once and not in turn."""
    if contents.rf is None or not _comes_in_blocks(contents.rf):
        return contents
    frames, _ = pulse_counts(contents.rf)
    doubt = (
        f"The signals change after pulse {frames} far more than from one wavelength to the next. "
        f"If the laser gave {frames} pulses at each wavelength before it tuned, list each pulse's "
        "own in wavelengths_nm, or give wavelength,frame,element,sample as axes, with that shape."
    )
    warn(doubt)
    return replace(contents, notes=[*contents.notes, doubt])


def _comes_in_blocks(rf: Array) -> bool:
    """Whether the step at the end of the first block stands out from those of the sweeps round it.

    Those include the same step of another sweep, at which a stage may have moved.
    """
    frames, wavelengths = pulse_counts(rf)
    if not 1 < wavelengths < frames:
        return False
    reach = min(max(wavelengths, _LEAST_REACH), frames - 1)
    numbers = range(frames - 1 - reach, frames + reach + 1)
    pulses = (np.asarray(read_pulse(rf, number), np.float32) for number in numbers)
    steps = np.array([np.linalg.norm(after - before) for before, after in pairwise(pulses)])
    usual = np.delete(steps, reach)
    margin = max(_STANDS_OUT * np.ptp(usual), _LEAST_EXCESS * usual.max())
    return bool(steps[reach] > usual.max() + margin)
