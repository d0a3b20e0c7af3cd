"""The speed of sound at which an image is sharpest."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.grid import Grid
from ..data.scan import Scan
from ..errors import InputError
from ..runtime.progress import track, watch
from ..settings.reconstruction import ApertureSettings
from .methods.das import das

SEARCHED = (1380, 1680)
"""From fat to cartilage, in m/s."""
_LEAST_CONTRAST = 1.02
"""The sharpest image must beat the median one by this factor."""


def focus(
    scan: Scan, grid: Grid | None = None, *, frame: int | None = None, **settings: Any
) -> float:
    """Find the speed of sound, in m/s, from the signals alone.

    Sharpness is mean(e²)/mean(e)² of the envelope e, which depends on neither the image's scale
    nor its energy. It is taken from one `frame`, by default the middle one, at the first
    wavelength. `settings` are fields of `ApertureSettings`. With `outline_mm` the result is the
    speed inside the outline, and the scan's own speed stays that of the water.
    """
    inside = bool(len(settings.get("outline_mm", ())))
    options = ApertureSettings(
        **settings | {"sample_speed": scan.speed_of_sound if inside else None}
    )
    pulse = scan.single(scan.frames // 2 if frame is None else frame)
    pulse = replace(pulse, pulse_energy=None, water_transmission=None)  # sharpness has no scale
    usual = scan.suggested_grid()
    grid = grid or usual
    # Pixels finer than the probe resolves would only cost time.
    coarsest = min(usual.spacing_mm, min(grid.shape) * grid.spacing_mm / 256)
    grid = replace(grid, spacing_mm=max(grid.spacing_mm, coarsest))
    # Long waves add up whatever the speed, and in a real scan they would drown the rest.
    typical = scan.probe.center_frequency_mhz or scan.sampling_rate_mhz / 8
    options = options.model_copy(update={"low_mhz": options.low_mhz or typical / 3})

    def sharpness(speed: float) -> float:
        trial, field, chosen = pulse, grid, options.model_dump()
        if inside:
            chosen["sample_speed"] = speed
        else:
            trial, field = pulse.at_speed(speed), _following(grid, scan, speed)
        with watch(None):
            image = das(trial, field, "envelope", **chosen).values
        image = image / (image.max() or 1)
        return float(np.mean(image**2) / (image.mean() ** 2 or 1))

    def survey(speeds: np.ndarray) -> np.ndarray:
        return np.array([sharpness(speed) for speed in track("Focusing", speeds.tolist())])

    # The peak is only as wide as the error that moves the sample by about a wavelength.
    distance = abs(complex(grid.x.mean(), grid.y.mean()) - scan.probe.positions).mean()
    wavelength = scan.speed_of_sound / 1000 / typical
    step = np.clip(scan.speed_of_sound * wavelength / max(distance, 1) / 3, 2, 10)
    coarse = np.arange(SEARCHED[0], SEARCHED[1] + step, step)
    scores = survey(coarse)
    if scores.argmax() in (0, len(coarse) - 1) or scores.max() <= _LEAST_CONTRAST * np.median(
        scores
    ):
        raise InputError(
            f"No speed from {SEARCHED[0]} to {SEARCHED[1]} m/s brings {scan.source or 'the scan'} "
            "into focus; choose a grid with fine structure in it, and check the start time."
        )
    fine = coarse[scores.argmax()] + np.linspace(-step, step, 9)
    scores = survey(fine)
    best = int(np.clip(scores.argmax(), 1, len(fine) - 2))
    before, peak, after = scores[best - 1 : best + 2]
    shift = np.clip((after - before) / (2 * (2 * peak - before - after) or 1), -1, 1)
    return round(float(fine[best] + step / 4 * shift), 1)


def _following(grid: Grid, scan: Scan, speed: float) -> Grid:
    """The grid, changed as the speed changes what it holds.

    Every blur grows with the speed, and so does depth under a linear probe.
    """
    zoom, centre = speed / scan.speed_of_sound, complex(np.mean(grid.x_mm), np.mean(grid.y_mm))
    if scan.probe.is_linear:
        normal = scan.probe.normals[0]
        centre += normal * ((centre - scan.probe.positions[0]) / normal).real * (zoom - 1)
    spacing = zoom * grid.spacing_mm
    y, x = (
        (middle - count * spacing / 2, middle + count * spacing / 2)
        for middle, count in zip((centre.imag, centre.real), grid.shape, strict=True)
    )
    return Grid(x, y, spacing)
