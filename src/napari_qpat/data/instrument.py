"""A ring scanner at one wavelength, as numbers that can be fitted: its light and its hearing.

An element at the distance r from a source hears it through

    H(f, r) = gain · exp(a(f) + iφ(f) − 2πi f delay) · (1 + b₁(f) u + b₂(f) u²) · r₀/r,

where r₀ is the probe's radius and u = (r − r₀) / 10 mm. The last bracket takes up the focus in
elevation. The light is a ring of beams that shine at the axis, whose power varies round it.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

KNOTS_MHZ = np.array([0.06, 0.12, 0.22, 0.38, 0.6, 0.9, 1.3, 1.8, 2.5])
"""The response's logarithm is a spline through its values at these frequencies."""
FOCUS_KNOTS_MHZ = np.array([0.15, 0.7, 2.5])
FOCUS_SCALE_MM = 10.0
HARMONICS = 10
"""The highest order of the light's variation round the ring: twice that of five lobes."""

SIZES = {
    "beam_log_width": 1,
    "beam_log_height": 1,
    "beam_tilt": 1,
    "beam_offset": 1,
    "log_power": 2 * HARMONICS,
    "log_gain": 1,
    "delay_us": 1,
    "log_amplitude": len(KNOTS_MHZ),
    "phase": len(KNOTS_MHZ),
    "focus": 4 * len(FOCUS_KNOTS_MHZ),
}
"""How many numbers each part has. Those of the light come first."""
PARTS = {
    name: slice(end - size, end)
    for (name, size), end in zip(SIZES.items(), accumulate(SIZES.values()), strict=True)
}
COUNT = sum(SIZES.values())
LIGHT, HEARING = slice(0, PARTS["log_power"].stop), slice(PARTS["log_power"].stop, COUNT)


def spline_basis(frequency_mhz: np.ndarray, knots_mhz: np.ndarray) -> np.ndarray:
    """Each knot's weight at each frequency, as ``(knot, frequency)``.

    The spline is natural in log f, and goes on straight beyond its ends, as a power law does.
    """
    from scipy.interpolate import CubicSpline  # which loads half of scipy

    place, knots = np.log(np.maximum(frequency_mhz, knots_mhz[0] / 10)), np.log(knots_mhz)
    spline = CubicSpline(knots, np.eye(len(knots)), axis=1, bc_type="natural")
    within = np.clip(place, knots[0], knots[-1])
    return spline(within) + spline(within, 1) * (place - within)


class ResponseBasis:
    """How the numbers of the hearing act at some frequencies."""

    def __init__(self, frequency_mhz: np.ndarray) -> None:
        splines = spline_basis(frequency_mhz, KNOTS_MHZ)
        self.logarithm = np.vstack(
            [np.ones_like(frequency_mhz), -2j * np.pi * frequency_mhz, splines, 1j * splines]
        )
        """The change of log H with the gain, the delay, the amplitudes and the phases."""
        focus = spline_basis(np.clip(frequency_mhz, *FOCUS_KNOTS_MHZ[[0, -1]]), FOCUS_KNOTS_MHZ)
        self.focus = np.vstack([focus, 1j * focus])
        """The change of b₁, and of b₂, with each of its numbers."""

    def response(self, hearing: np.ndarray) -> np.ndarray:
        """H at the probe's centre."""
        return np.exp(hearing[: len(self.logarithm)] @ self.logarithm)

    def focus_terms(self, hearing: np.ndarray) -> np.ndarray:
        """b₁ and b₂, as ``(2, frequency)``."""
        return hearing[len(self.logarithm) :].reshape(2, -1) @ self.focus


@dataclass(frozen=True, eq=False)
class Instrument:
    """All the numbers, in the order of `SIZES`, with the covariance of their errors."""

    values: np.ndarray
    covariance: np.ndarray

    def __getitem__(self, part: str) -> np.ndarray:
        return self.values[PARTS[part]]

    @cached_property
    def stds(self) -> np.ndarray:
        """The standard deviation of each number."""
        return np.sqrt(np.diag(self.covariance))


def power_round_the_ring(light: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The beams' power at some angles in radians, relative to its mean over them."""
    phases = np.outer(np.arange(1, HARMONICS + 1), angles)
    harmonics = np.stack([np.cos(phases), np.sin(phases)], 1).reshape(2 * HARMONICS, -1)
    power = np.exp(light[PARTS["log_power"]] @ harmonics)
    return power / power.mean()
