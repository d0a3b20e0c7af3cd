"""The speeds of sound outside and inside an outline, found together.

Slower water and a faster sample give nearly the same travel times, so the sharpest images lie
along a narrow ridge. The search finds one point of it, follows it, and climbs to its top.

Sharpness is here the mean fourth power of the envelope. The measure of `focus` divides by the
envelope's mean, which drifts along the ridge and would move its top by about 10 m/s.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from ..data.default_field import typical_frequency_mhz
from ..data.grid import Grid
from ..data.scan import Scan
from ..errors import InputError
from ..runtime.progress import Progress, report_progress, watch
from .focus import SEARCHED, focus
from .geometry import lengths_inside
from .methods.das import das

_WATER_SEARCHED = (1400, 1570)
"""From cold heavy water to warm saline, in m/s."""
_RIDGE_STEP, _ACROSS_STEP = 10.0, 4.0
"""In m/s of the water along the ridge, and of the mean speed across it."""
_MOST_CLIMBS, _SETTLED = 60, 0.05
"""Images that the climb may take, and the share of a step at which it ends."""
_CLEARLY_SHARPER = 1.02
"""The water's speed changes only if the sharpness grows by this factor."""
_HIGH_PASS_DIVISOR = 3
_LEAST_SHARE = 0.02
"""Of a ray that lies in the outline, or outside it."""


def focus_both(scan: Scan, grid: Grid, frame: int, **settings: Any) -> tuple[float, float]:
    """The water's speed and that within `outline_mm`, in m/s. `settings` are those of `focus`.

    The scan's own speed stays that of the water, unless another is clearly sharper.
    """
    try:
        start = scan.speed_of_sound, focus(scan, grid, frame=frame, **settings)
    except InputError:  # the water is too far out for any sample to make up for it
        uniform = focus(scan, grid, frame=frame, **settings | {"outline_mm": ()})
        start = uniform, uniform
    ridge = _Ridge(scan, grid, frame, settings, start)
    along = (np.arange(*_WATER_SEARCHED, _RIDGE_STEP) - start[0]) / _RIDGE_STEP
    places = [np.array([step, 0.0]) for step in (0, *along)]
    blurs = [ridge.blur(place) for place in places]
    simplex = places[int(np.argmin(blurs))] + np.array([[0, 0], [1, 0], [0, 1]])
    options = {
        "initial_simplex": simplex,
        "maxfev": _MOST_CLIMBS,
        "xatol": _SETTLED,
        "fatol": np.inf,
    }
    top = minimize(ridge.blur, simplex[0], method="Nelder-Mead", options=options)
    water, sample = ridge.speeds(top.x) if top.fun < _CLEARLY_SHARPER * blurs[0] else start
    return round(water, 1), round(sample, 1)


class _Ridge:
    """Pairs of speeds, as steps along the ridge and across it from a start that is in focus."""

    def __init__(
        self,
        scan: Scan,
        grid: Grid,
        frame: int,
        settings: dict[str, Any],
        start: tuple[float, float],
    ) -> None:
        pulses = [scan.single(frame, wavelength) for wavelength in range(scan.wavelengths)]
        self._pulse = max(pulses, key=lambda one: np.nanstd(np.diff(np.float32(one.pulse(0, 0)))))
        low_mhz = settings.get("low_mhz") or typical_frequency_mhz(scan) / _HIGH_PASS_DIVISOR
        self._settings = settings | {"low_mhz": low_mhz, "average": 1}
        self._grid, self._start, self._trials = grid, start, 0
        outline = np.array(settings["outline_mm"], float)
        x, y = outline.mean(axis=0)[:, None]
        inside_mm = lengths_inside(outline, scan.probe.positions_mm, x, y).sum()
        whole_mm = np.hypot(scan.probe.x_mm - x, scan.probe.y_mm - y).sum()
        self._share = float(np.clip(inside_mm / whole_mm, _LEAST_SHARE, 1 - _LEAST_SHARE))

    def speeds(self, place: np.ndarray) -> tuple[float, float]:
        """The water's and the sample's. Along the ridge, sound from the middle keeps its time."""
        (water, sample), share = self._start, self._share
        mean = 1 / ((1 - share) / water + share / sample) + _ACROSS_STEP * place[1]
        water += _RIDGE_STEP * place[0]
        return float(water), float(share / (1 / mean - (1 - share) / water))

    def blur(self, place: np.ndarray) -> float:
        """Minus the sharpness; 0 beyond the speeds that are searched."""
        self._trials += 1
        most = len(np.arange(*_WATER_SEARCHED, _RIDGE_STEP)) + _MOST_CLIMBS + 1
        report_progress(Progress("Focusing both speeds", min(self._trials, most), most))
        water, sample = self.speeds(place)
        if not all(SEARCHED[0] <= speed <= SEARCHED[1] for speed in (water, sample)):
            return 0.0
        settings: dict[str, Any] = self._settings | {"sample_speed": sample}
        with watch(None):
            image = das(self._pulse.at_speed(water), self._grid, "envelope", **settings)
        return -float(np.mean(image.values.astype(float) ** 4))
