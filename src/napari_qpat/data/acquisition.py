"""What an image records of the scan that it was made from."""

from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from .probe import Probe
from .probe_band import measured_band

MOST_RECORDED_ELEMENTS = 4096
"""An image holds only the summary of a larger 3-D array, whose positions would take megabytes."""


class Record(BaseModel):
    """A frozen, typed part of an image's history."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="constants"
    )


class ProbeSummary(Record):
    """The few facts of a probe that models check and that registration uses."""

    description: str = "a probe that is not stated"
    """For messages only."""
    linear: bool
    center_frequency_mhz: float | None = None
    bandwidth: float | None = None
    aperture_mm: float | None = None
    """The length of a linear array."""
    middle_mm: tuple[float, float] | None = None
    """The (x, y) of a linear array's middle."""


def _to_probe(value: Any) -> Probe:
    return value if isinstance(value, Probe) else Probe(**value)


class Acquisition(Record):
    """How the signals were recorded. What is None is not known, as for another program's image."""

    source: str = ""
    """The name of the scan's file."""
    measured: bool = False
    """Whether the signals are known to come from a real scanner."""
    quantitative: bool = True
    """False if the scanner's gain varied with depth or element, so that no µa can follow."""
    probe: Annotated[Probe, PlainValidator(_to_probe), PlainSerializer(Probe.to_dict)] | None = None
    is_planar: bool = True
    """False for a 3-D array, also for one that is too large to be recorded as `probe`."""
    probe_from_file: bool = False
    """Whether the probe follows from the file and the step read, so a recipe need not add it."""
    summary: ProbeSummary | None = None
    """Known even for images of format version 1, which do not hold the whole probe."""
    sampling_rate_mhz: float | None = None
    speed_of_sound: float | None = None
    start_us: float | None = None
    notes: tuple[str, ...] = ()
    """For people to read. No behaviour depends on them."""


@lru_cache(maxsize=4)
def summarise_probe(probe: Probe) -> ProbeSummary:
    """A probe's shape and band. A measured response takes the place of the nominal band."""
    center, bandwidth = probe.center_frequency_mhz, probe.bandwidth
    if probe.impulse_response is not None and probe.response_rate_mhz:
        center, bandwidth = measured_band(probe.impulse_response, probe.response_rate_mhz)
    aperture = middle = None
    if probe.is_linear:
        middle = float(probe.x_mm.mean()), float(probe.y_mm.mean())
        aperture = 2 * float(np.hypot(probe.x_mm - middle[0], probe.y_mm - middle[1]).max())
    return ProbeSummary(
        description=repr(probe),
        linear=probe.is_linear,
        center_frequency_mhz=center,
        bandwidth=bandwidth,
        aperture_mm=aperture,
        middle_mm=middle,
    )
