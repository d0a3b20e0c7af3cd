"""Model-based reconstruction: the image whose signals best match the recorded ones."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import xarray as xr

from ...data.grid import Grid, describe_size
from ...data.images import quantity_attrs
from ...data.scan import Scan
from ...data.stacks import evenly_sampled
from ...runtime.limits import require_memory
from ...runtime.progress import Progress, report_progress
from ...runtime.threads import slices
from ...settings.docstrings import lists_settings
from ...settings.reconstruction import FistaSettings
from ..band import PowerSpectrum, widen_nominal_band
from ..engines.choice import Array, device_for
from ..filters import band_pass, raised_cosine
from ..geometry import distances_to_box
from ..normal_filter import NormalFilter
from ..operator import QUICK, Gain, Operator, WhitenedOperator, operator_for
from ..penalty import Penalty
from ..proximal import Iterate, StoppingRule, iterate, iterate_in_runs, largest_eigenvalue
from ..signals import PreprocessedSignals, Upload
from .stack import Solver, grid_coords, grid_dims, reconstruct_stack, sound_speed_model

_MOST_ITERATIONS = 300
_CONVERGED = 2e-3
"""The change in one iteration, as a share of the image."""
_QUICK_PIXELS = 2**18
"""Images up to this size are made side by side, one on each core, so that Stop has to wait for
them. Larger ones share the cores."""
_MOST_EXAMPLES = 6
"""At most this many pulses, spread through the scan, set the weights for all."""
_WEAKEST = 0.2
"""Frequencies heard at under this share of the best are not raised to its level."""
_MODEL_ERROR = 0.02
"""The share of a signal that the operator cannot be expected to explain."""
_L1, _TV = 0.4, 0.6
"""The default weights, in units of what noise and model error put into the gradient."""
_LEAST_SIGNAL_SHARE = 0.02
"""Of the power at a frequency. It keeps a frequency at the noise floor in the fit; empirical."""
_USUAL_VIEW_SR = 2 * np.pi
"""The solid angle over which a 3-D array's elements are taken to be spread."""
_ROLL_OFF = 0.8, 1.0
"""As shares of the Nyquist frequency, toward which the fit fades out."""
_LEAST_POWER = 1e-30
"""Keeps a silent scan from being divided by zero."""
_BYTES_PER_VOXEL, _BYTES_PER_SAMPLE = 96, 48
"""The memory to allow for a volume's iterations, and for their signals; measured."""
_MOST_EXAMPLE_SAMPLES = 2**24
"""A 3-D array with more samples than this in its examples has fewer of those."""


@lists_settings(FistaSettings)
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
    are the same for all frames and wavelengths, so that their images can be compared. The grid
    should hold the whole sample, since sound from outside it has nowhere to go.

    A probe with only a nominal band is taken to hear as far below it as the signals show.

    Parameters
    ----------
    scan
        The signals. They are divided by each pulse's energy and by the bath's transmission,
        where the scan holds those. If its polarity is not stated, signals that are clearly
        reversed are righted, with a warning.
    grid
        The pixels or, for a 3-D array, the voxels, in mm. By default, `Scan.suggested_grid`.
    iterations
        Run exactly this many, each with the whole model. By default it runs until the image stops
        changing, and in a ring or a wide arc most iterations then take a quick shortcut.
    lazy
        Return a dask-backed stack, whose images are made when they are asked for. A number
        sets how many images are made at a time.

    Returns
    -------
    DataArray
        Initial pressure in arbitrary units, on the scale of `das`.
        Its dimensions are ``([frame, [wavelength,]] [z,] y, x)``, led by those of ``scan.rf``.

    References
    ----------
    A. Beck and M. Teboulle, SIAM J. Imaging Sci. 2, 183 (2009).

    Examples
    --------
    A small sphere at (2, 1) mm:

    >>> import numpy as np, napari_qpat as qpat
    >>> probe = qpat.Probe.arc(64, radius_mm=15)
    >>> distance_mm = np.hypot(probe.x_mm - 2, probe.y_mm - 1)
    >>> ahead_mm = distance_mm[:, None] - 1.5 * np.arange(600) / 40
    >>> scan = qpat.Scan(ahead_mm * np.exp(-((ahead_mm / 0.2) ** 2)), probe, sampling_rate_mhz=40)
    >>> image = qpat.fista(scan, qpat.Grid.square(width_mm=8.1, pixels=81), iterations=10)
    >>> peak = image.isel(image.argmax(...))
    >>> round(float(peak.x), 1), round(float(peak.y), 1)
    (2.0, 1.0)
    """
    options = FistaSettings(iterations=iterations, **settings)
    return reconstruct_stack("fista", _prepare, scan, grid, options, lazy, volumes=True)


def _prepare(signals: PreprocessedSignals, grid: Grid, settings: FistaSettings) -> Solver:
    most = settings.iterations or _MOST_ITERATIONS
    device = device_for(settings.device, most * len(signals) * len(signals.probe), grid)
    speeds = sound_speed_model(signals.scan, settings)
    count = _MOST_EXAMPLES
    if grid.is_volume:
        samples = len(signals.probe) * signals.scan.samples
        count = min(count, max(_MOST_EXAMPLE_SAMPLES // samples, 1))
        _require_room(signals, grid)
    chosen = evenly_sampled(range(len(signals)), count)
    examples = np.stack([signals.read_one(pulse) for pulse in chosen])
    spectrum = PowerSpectrum.measure(examples, signals.time_axis.rate_mhz, signals.highest_mhz)
    probe = widen_nominal_band(signals.probe, spectrum)
    if probe is not signals.probe:
        signals.corrections.append("sound below the nominal band")
    operator = operator_for(probe, grid, signals.time_axis, speeds, device)
    engine = operator.engine
    weight = _whitening(operator, spectrum, signals.scan.speed_of_sound, settings)
    batch = 1 if grid.is_volume else engine.batch(signals.scan.samples)
    rule = StoppingRule(most, 0 if settings.iterations else _CONVERGED)
    with engine.exclusive():
        model = WhitenedOperator(operator, weight)
        step = cache(partial(_step_sizes, model))
        stds = []
        for backprojected in _backprojections(model, examples, batch):
            stds.append(engine.get(backprojected).std())
        penalty = _penalty(step, stds, spectrum.noise_power**0.5, settings)
        # Of a scan with one pulse, the last example has given the first gradient.
        states = _scheme(model, step, penalty, rule, backprojected if len(signals) == 1 else None)

    def solve(upload: Upload) -> np.ndarray:
        for state in states(model.data(upload().swapaxes(0, 1))):
            so_far = partial(preview, state.images)
            report_progress(Progress("FISTA", state.iterations, most, state.residual, so_far))
        return engine.get(state.images)

    def preview(images: Array) -> xr.DataArray:
        attrs = quantity_attrs("pressure")
        with engine.exclusive():
            values = engine.get(images[0]).copy()
        return xr.DataArray(values, grid_coords(grid), grid_dims(grid), attrs=attrs)

    is_quick = settings.iterations is None and not grid.is_volume and grid.size <= _QUICK_PIXELS
    return Solver(
        solve,
        "pressure",
        device,
        batch=batch if engine.is_remote else 1,  # a CPU's cache holds one frame
        parallel=engine.parallel if is_quick else 1,
        uses_response=True,
        exclusive=engine.exclusive,
        read=partial(signals.read_for, engine),
        reads_ahead=engine.is_remote and not grid.is_volume,
    )


def _scheme(
    model: WhitenedOperator,
    step: Callable[[], Array],
    penalty: Penalty,
    rule: StoppingRule,
    backprojected: Array | None,
) -> Callable[[Array], Iterator[Iterate]]:
    """From pulses' data to their images so far. A stated number of iterations are all plain."""
    if rule.tolerance and not model.operator.grid.is_volume:
        normal = NormalFilter(model)
        if normal.is_apt:
            known = None if backprojected is None else backprojected[None]
            return lambda data: iterate_in_runs(model, normal, data, step, penalty, rule, known)
    return partial(iterate, model, step=step(), penalty=penalty, rule=rule)


def _require_room(signals: PreprocessedSignals, grid: Grid) -> None:
    """Every voxel bears on every other, so FISTA cannot work in blocks."""
    nearest, furthest = distances_to_box(signals.probe.positions_mm, grid.x, grid.y, grid.z)
    begin, end = signals.time_axis.reach_mm(signals.scan.speed_of_sound)
    resampled = QUICK * max(furthest - nearest, end - begin) / grid.spacing_mm
    samples = len(signals.probe) * max(signals.scan.samples, resampled)
    require_memory(
        _BYTES_PER_VOXEL * grid.size + _BYTES_PER_SAMPLE * samples,
        f"FISTA of {describe_size(grid)} from {len(signals.probe):,} elements",
        "use larger voxels, or das or fourier, which make a volume in blocks",
    )


def _whitening(
    operator: Operator, spectrum: PowerSpectrum, speed_of_sound: float, settings: FistaSettings
) -> Gain:
    """The weight that makes all frequencies converge alike."""
    frequencies, rate = spectrum.frequency_mhz, spectrum.rate_mhz
    noise_share = spectrum.noise_power / np.maximum(spectrum.power, _LEAST_POWER)
    signal_share = np.clip(1 - noise_share, _LEAST_SIGNAL_SHARE, 1)
    grid_width_mm = operator.grid.spacing_mm * max(operator.grid.shape)
    lowest = speed_of_sound / 1000 / grid_width_mm  # one wave across the grid

    def normal_gain(frequency: np.ndarray) -> np.ndarray:
        """Roughly what AᵀA does to a wave of this frequency."""
        power = abs(operator.probe.response(frequency)) ** 2
        if not operator.grid.is_volume:
            return np.hypot(frequency, lowest) * power
        # One element's gain grows as f². Long waves are heard alike by several.
        return (frequency**2 + lowest**2 * len(operator.probe) / _USUAL_VIEW_SR) * power

    peak = np.max(normal_gain(frequencies) * operator.anti_aliasing(frequencies))

    def weight(frequency: np.ndarray) -> np.ndarray:
        share = np.interp(frequency, frequencies, signal_share)
        whitening = (normal_gain(frequency) / share + _WEAKEST**2 * peak) ** -0.5
        roll_off = raised_cosine(frequency / spectrum.highest_mhz, *_ROLL_OFF)
        usable = operator.anti_aliasing(frequency) * roll_off
        high_pass = raised_cosine(frequency, lowest, 0)
        return whitening * usable * band_pass(frequency, settings, rate) * high_pass

    return weight


def _step_sizes(model: WhitenedOperator) -> Array:
    """Each pixel's step: smaller near an element, where the same pressure gives more signal."""
    operator, engine = model.operator, model.engine
    scaling = engine.put(operator.diagonal_preconditioner)
    start = np.random.default_rng(0).standard_normal(operator.grid.shape, np.float32)
    return scaling / (largest_eigenvalue(model, scaling, engine.put(start)) or 1)


def _backprojections(model: WhitenedOperator, examples: np.ndarray, batch: int) -> Iterator[Array]:
    """The adjoint's image of white noise, and then that of each example."""
    noise = _white_noise if model.operator.grid.is_volume else _kept_white_noise
    traces = [noise(examples.shape[1:]), *examples]
    for part in slices(len(traces), batch):
        yield from model.adjoint(model.data(model.engine.put(np.stack(traces[part]))))


def _white_noise(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


_kept_white_noise = lru_cache(maxsize=1)(_white_noise)
"""Drawing it would be a noticeable part of a quick frame."""


def _penalty(
    step: Callable[[], Array],
    stds: list[float],
    noise_std: float,
    settings: FistaSettings,
) -> Penalty:
    """Weights in proportion to what noise, and the model's own error, put into the image.

    `stds` are those of the `_backprojections`.
    """
    from_noise, from_signal = noise_std * stds[0], np.mean(stds[1:])
    error = float(np.hypot(from_noise, _MODEL_ERROR * from_signal))
    lipschitz = 1 / float(step().mean()) if settings.l2 else 0
    return Penalty(
        l1=settings.l1 * _L1 * error,
        l2=settings.l2 * lipschitz * error / float(from_signal or 1),
        tv=settings.tv * _TV * error,
        non_negative=settings.non_negative,
    )
