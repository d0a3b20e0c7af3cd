"""Model-based reconstruction: the image whose signals best match the recorded ones."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from ...data.grid import Grid
from ...data.images import plane_coords, quantity_attrs
from ...data.scan import Scan
from ...data.stacks import evenly_sampled
from ...runtime.progress import Progress, report_progress
from ...settings.reconstruction import FistaSettings
from ..engines.choice import Array, device_for
from ..filters import band_pass, raised_cosine
from ..operator import Gain, Operator, WhitenedOperator, operator_for
from ..proximal import Penalty, iterate, largest_eigenvalue
from ..signals import PreprocessedSignals
from .stack import Solver, reconstruct_stack, sound_speed_model

_MOST_ITERATIONS = 300
_CONVERGED = 2e-3
"""The change in one iteration, as a share of the image."""
_SURVEYED = 6
"""At most this many pulses, spread through the scan, set the weights for all."""
_WEAKEST = 0.2
"""Frequencies heard at under this share of the best are not raised to its level."""
_MODEL_ERROR = 0.02
"""The share of a signal that the operator cannot be expected to explain."""
_L1, _TV = 0.4, 0.6
"""The default weights, in units of what noise and model error put into the gradient."""


def fista(
    scan: Scan,
    grid: Grid | None = None,
    iterations: int | None = None,
    *,
    lazy: int = False,
    **settings: Any,
) -> xr.DataArray:
    """Estimate initial pressure by inverting the acoustic operator.

    Minimises ``‖W(A p − s)‖²/2 + l1‖p‖₁ + l2‖p‖²/2 + tv‖∇p‖₁`` over ``p ≥ 0``. W evens out the
    probe's band as far as the noise allows. The step and the weights come from the data, and
    are the same for all frames and wavelengths, so that their images can be compared.

    Parameters
    ----------
    scan, grid, lazy
        As for `das`. The grid should hold the whole sample.
    iterations
        Run exactly this many; by default, until the image stops changing.
    **settings
        Any other field of `FistaSettings`, such as `tv`, `l1`, `l2` or `non_negative`.
    """
    options = FistaSettings(iterations=iterations, **settings)
    return reconstruct_stack("fista", _prepare, scan, grid, options, lazy)


def _prepare(pulses: PreprocessedSignals, grid: Grid) -> Solver:
    settings: Any = pulses.settings
    most = settings.iterations or _MOST_ITERATIONS
    pairs = most * len(pulses) * len(pulses.probe) * grid.shape[0] * grid.shape[1]
    device = device_for(settings.device, pairs)
    operator = operator_for(pulses.probe, grid, pulses.clock, sound_speed_model(pulses), device)
    engine = operator.engine
    surveyed = evenly_sampled(range(len(pulses)), _SURVEYED)
    survey = np.concatenate([pulses.read(range(n, n + 1)) for n in surveyed], 1).swapaxes(0, 1)
    weight, noise = _whitening(operator, pulses, survey)
    model = WhitenedOperator(operator, weight)
    step = _step(model)
    penalty = _penalty(model, step, survey, noise, settings)

    def solve(numbers: range) -> np.ndarray:
        data = model.data(pulses.read(numbers)[:, 0])
        for done, state in enumerate(islice(iterate(model, data, step, penalty), most), 1):
            so_far = partial(preview, state.image)
            report_progress(Progress("FISTA", done, most, state.residual, so_far))
            if settings.iterations is None and state.change < _CONVERGED:
                break
        return engine.get(state.image)[None]

    def preview(image: Array) -> xr.DataArray:
        attrs = quantity_attrs("pressure")
        return xr.DataArray(
            engine.get(image), plane_coords(grid.y, grid.x), ("y", "x"), attrs=attrs
        )

    measured = pulses.probe.impulse_response is not None
    return Solver(solve, "pressure", device, corrections=("impulse response",) * measured)


def _whitening(
    operator: Operator, pulses: PreprocessedSignals, survey: np.ndarray
) -> tuple[Gain, float]:
    """The weight that makes all frequencies converge alike, and the noise of one sample."""
    samples, rate = survey.shape[-1], pulses.clock.rate_mhz
    taper = np.hanning(samples + 2)[1:-1].astype(np.float32)
    power = (abs(np.fft.rfft(survey * taper)) ** 2).mean((0, 1)) / (taper**2).sum()
    noise_power = float(np.percentile(power, 20))
    known = np.fft.rfftfreq(samples, 1 / rate)
    grid = operator.grid
    slowest = pulses.scan.speed_of_sound / 1000 / (grid.spacing_mm * max(grid.shape))
    smoothed = ndimage.gaussian_filter1d(power, len(power) / 200)
    clean = np.clip(1 - noise_power / np.maximum(smoothed, 1e-30), 0.02, 1)

    def curvature(frequency: np.ndarray) -> np.ndarray:
        return np.hypot(frequency, slowest) * abs(pulses.probe.response(frequency)) ** 2

    peak = np.max(curvature(known) * operator.resolved(known))

    def weight(frequency: np.ndarray) -> np.ndarray:
        share = np.interp(frequency, known, clean)
        evened = (curvature(frequency) / share + _WEAKEST**2 * peak) ** -0.5
        usable = operator.resolved(frequency) * raised_cosine(frequency, 0.4 * rate, 0.5 * rate)
        return (
            evened
            * usable
            * band_pass(frequency, pulses.settings, rate)
            * raised_cosine(frequency, slowest, 0)
        )

    return weight, noise_power**0.5


def _step(model: WhitenedOperator) -> Array:
    """Each pixel's step: smaller near an element, where the same pressure is louder."""
    operator, engine = model.operator, model.engine
    scaling = engine.put(operator.quietness)
    start = np.random.default_rng(0).standard_normal(operator.grid.shape, np.float32)
    return scaling / (largest_eigenvalue(model, scaling, engine.put(start)) or 1)


def _penalty(
    model: WhitenedOperator, step: Array, survey: np.ndarray, noise: float, settings: FistaSettings
) -> Penalty:
    """Weights in proportion to what noise, and the model's own error, put into the image."""

    def backprojected(traces: np.ndarray) -> np.ndarray:
        return model.engine.get(model.adjoint(model.data(traces)))

    hiss = np.random.default_rng(0).standard_normal(survey.shape[1:], np.float32)
    random = noise * backprojected(hiss).std()
    signal = np.mean([backprojected(traces).std() for traces in survey])
    level = float(np.hypot(random, _MODEL_ERROR * signal))
    curvature = 1 / float(step.mean())
    return Penalty(
        settings.l1 * _L1 * level,
        settings.l2 * curvature * level / float(signal or 1),
        settings.tv * _TV * level,
        settings.non_negative,
    )
