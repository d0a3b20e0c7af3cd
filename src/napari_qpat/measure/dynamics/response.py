"""What a time course says: its baseline, its peak and area, and whether it responds at all.

The peak is the mean over a window of consecutive frames. Of all windows, that one is taken whose
mean is surely the highest: a single frame where there is no noise, and a wide one on a noisy
plateau. Noise is taken to be correlated from one frame to the next, as an AR(1) process.
"""

import math

import numpy as np
from scipy import stats

from ...runtime.jit import kernel
from ...runtime.threads import parallel_for, slices

FEWEST_FRAMES = 3
"""Of a baseline, and after it. Fewer show no scatter about a trend."""
LEAST_SHARE = 0.8
"""A course needs values in this share of the baseline's frames, and of the later ones."""
FALSE_ALARMS = 0.01
"""At most this share of courses of pure noise, or of noise and a steady drift, respond."""
RESULTS = (
    *("baseline", "response", "mean_change", "mean_change_uncertainty"),
    *("peak_change", "peak_change_uncertainty", "time_to_peak_s", "time_to_peak_uncertainty_s"),
    *("time_to_half_s", "auc", "auc_uncertainty"),
)
_RESULT_COUNT = len(RESULTS)
_MOST_CORRELATION = 0.9
_LEAST_SHOWN = 0.3
"""The least share of the noise's variance that is taken to show between neighbouring frames."""
_WIDER = math.sqrt(2)
"""From one width of window to the next."""
_LOOKS = 20
"""Independent tests for each width's worth of frames, of all widths. It is from simulations."""
_FEWEST_TESTED = 3
"""Frames in a window that can show a response."""
_ROUNDING = 1e-6
"""The least noise, as a share of the largest value: that of single precision, with room."""
_FEWEST_TURNS = 3
"""A smooth response turns once or twice. More turns are noise."""
_BEYOND_TREND = 2.8
"""In standard deviations: how far a response has to outrun the trend that led up to it."""
_SELECTED = 1.25
"""A window's mean errs this much more for being the one chosen. It is from simulations."""
_SPIKE = 5.0
"""In standard deviations: a lone frame that stands out by more is a glitch, such as a misfire."""
_SURE_SLOPE = 3.0
"""In its standard deviations: a baseline's slope beyond this widens the error bars."""
_PLATEAU_MARGIN = 3.0
"""In standard deviations: a plateau's level is that of the window whose mean less this is best."""
_LEVELLED = 0.08
"""A course still rises if its last quarter exceeds the one before by this share of its peak."""
_COURSES_PER_JOB = 2048


def serial_correlation(baselines: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How alike the noise of successive frames is, in each ``(frame, course)``; NaN if unknown."""
    finite = np.isfinite(baselines)
    count = finite.sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        since = (times[:, None] - (times @ finite) / count) * finite
        values = np.where(finite, baselines, 0).astype(float)
        values = (values - values.sum(0) / count) * finite
        scatter = values - since * (since * values).sum(0) / (since**2).sum(0)
        found = (scatter[1:] * scatter[:-1]).sum(0) / (scatter**2).sum(0)
        return found + (2 + 5 * found) / count  # what taking off the line removes from it


def measure_courses(
    values: np.ndarray, times: np.ndarray, correlation: np.ndarray
) -> dict[str, np.ndarray]:
    """Each of `RESULTS` for each course.

    `values` are ``(frame, course)`` in the order of `times`, which count from the baseline's end.
    """
    before = np.count_nonzero(times <= 0)
    after = len(times) - before
    widths = np.unique(np.round(_WIDER ** np.arange(math.log(after, _WIDER) + 1e-9))).astype(int)
    # The scatter at a course's turns is worth about a third as many frames as it has.
    freedom = max(before - 2, len(times) // 3)
    thresholds = stats.t.isf(FALSE_ALARMS / (_LOOKS * after / widths), freedom)
    correlation = np.clip(np.nan_to_num(correlation), 0, _MOST_CORRELATION)
    found = np.full((values.shape[1], _RESULT_COUNT), np.nan)

    def measure(part: slice) -> None:
        courses = np.ascontiguousarray(values[:, part].T, float)
        _measure_all(courses, times, correlation[part], widths, thresholds, found[part])

    parallel_for(measure, slices(values.shape[1], _COURSES_PER_JOB))
    return dict(zip(RESULTS, found.T, strict=True))


@kernel
def _measure_all(
    courses: np.ndarray,
    times: np.ndarray,
    correlation: np.ndarray,
    widths: np.ndarray,
    thresholds: np.ndarray,
    found: np.ndarray,
) -> None:
    before = np.count_nonzero(times <= 0)
    for number, course in enumerate(courses):
        has_value = np.isfinite(course)
        if not (_has_enough(has_value[:before]) and _has_enough(has_value[before:])):
            continue
        values, own_times = course[has_value], times[has_value]
        jitter = _jitter(values, own_times)
        kept = ~_lone_spikes(values, jitter)
        values, own_times = values[kept], own_times[kept]
        if FEWEST_FRAMES <= np.count_nonzero(own_times <= 0) <= len(values) - FEWEST_FRAMES:
            found[number] = _measure(
                values, own_times, times[-1], jitter, correlation[number], widths, thresholds
            )


@kernel
def _has_enough(has_value: np.ndarray) -> bool:
    return int(has_value.sum()) >= max(LEAST_SHARE * len(has_value), FEWEST_FRAMES)


@kernel
def _jitter(values: np.ndarray, times: np.ndarray) -> float:
    """The noise, from how far the course's turns stand off the line between their neighbours.

    For normal noise their median is about one standard deviation. Other frames would count a
    quick rise as noise, and an amount that is mostly clipped at 0 as having none.
    """
    misses, turns = np.empty(len(values)), 0
    for i in range(1, len(values) - 1):
        if (values[i] - values[i - 1]) * (values[i] - values[i + 1]) > 0:
            share = (times[i] - times[i - 1]) / (times[i + 1] - times[i - 1])
            between = (1 - share) * values[i - 1] + share * values[i + 1]
            misses[turns] = abs(values[i] - between) / math.sqrt(1 + share**2 + (1 - share) ** 2)
            turns += 1
    typical = float(np.median(misses[:turns])) if turns >= _FEWEST_TURNS else 0.0
    return max(typical, _ROUNDING * np.abs(values).max())


@kernel
def _lone_spikes(values: np.ndarray, jitter: float) -> np.ndarray:
    """The frames that stand far from their four nearest, while those agree."""
    spikes = np.zeros(len(values), np.bool_)
    for i in range(len(values)):
        first, low, high = min(max(i - 2, 0), len(values) - 5), np.inf, -np.inf
        for other in range(first, first + 5):
            if other != i:
                low, high = min(low, values[other]), max(high, values[other])
        spikes[i] = abs(values[i] - (low + high) / 2) > max(_SPIKE * jitter, 3 * (high - low))
    return spikes


@kernel
def _variance_of_mean(count: int, correlation: float) -> float:
    """Of successive frames whose noise has a variance of 1."""
    ends = 2 * correlation * (1 - correlation**count) / (count * (1 - correlation) ** 2)
    return ((1 + correlation) / (1 - correlation) - ends) / count


@kernel
def _running_sums(change: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Those of the change, the time, its square and their product, before each frame."""
    sums = np.zeros((4, len(change) + 1))
    for i in range(len(change)):
        sums[0, i + 1] = sums[0, i] + change[i]
        sums[1, i + 1] = sums[1, i] + times[i]
        sums[2, i + 1] = sums[2, i] + times[i] ** 2
        sums[3, i + 1] = sums[3, i] + times[i] * change[i]
    return sums


@kernel
def _mean(sums: np.ndarray, start: int, stop: int) -> float:
    return (sums[stop] - sums[start]) / (stop - start)


@kernel
def _trend(sums: np.ndarray, count: int) -> tuple[float, float, float, float]:
    """The line through the first frames: its mean, its mean time, its slope and their spread."""
    mean, time = sums[0, count] / count, sums[1, count] / count
    spread = sums[2, count] - count * time**2
    return mean, time, (sums[3, count] - count * time * mean) / spread, spread


@kernel
def _surest_window(
    sums: np.ndarray, first: int, sign: float, widths: np.ndarray, errors: np.ndarray
) -> tuple[float, int, int]:
    """The window from a frame on whose mean is surely the highest, or with `sign` the lowest.

    Gives the bound of its mean, its start and the index of its width. A narrow window is one of
    many, so it has to stand higher above its error.
    """
    count, best = len(sums) - 1, (-np.inf, first, 0)
    for index, width in enumerate(widths):
        if width > count - first:
            break
        margin = errors[index] * math.sqrt(2 * math.log(math.e * (count - first) / width))
        for start in range(count - width, first - 1, -max(width // 8, 1)):
            bound = sign * _mean(sums, start, start + width) - margin
            if bound > best[0]:
                best = (bound, start, index)
    return best


@kernel
def _is_bent(sums: np.ndarray, before: int, widths: np.ndarray, least: np.ndarray) -> bool:
    """Whether some window differs from the baseline by other than one steady drift gives."""
    count = sums.shape[1] - 1
    _, _, slope, _ = _trend(sums, count)
    for index, width in enumerate(widths):
        for start in range(before, count - width + 1, max(width // 4, 1)):
            later_by = _mean(sums[1], start, start + width) - _mean(sums[1], 0, before)
            if abs(_mean(sums[0], start, start + width) - slope * later_by) > least[index]:
                return True
    return False


@kernel
def _departs(
    sums: np.ndarray,
    before: int,
    sign: float,
    widths: np.ndarray,
    least: np.ndarray,
    noise: float,
    correlation: float,
) -> bool:
    """Whether some window lies beyond the baseline, and beyond the trend of the earlier frames.

    A drift that settles, as of a scanner that warms up, stays behind its own trend.
    """
    count = sums.shape[1] - 1
    for index, width in enumerate(widths):
        for start in range(before, count - width + 1, max(width // 4, 1)):
            mean = _mean(sums[0], start, start + width)
            if sign * mean <= least[index]:
                continue
            earlier = max(before, start - 2 * width)
            level, time, slope, spread = _trend(sums, earlier)
            later_by = _mean(sums[1], start, start + width) - time
            of_trend = _variance_of_mean(earlier, correlation)
            of_trend *= 1 + earlier * later_by**2 / spread
            error = noise * math.sqrt(_variance_of_mean(width, correlation) + of_trend)
            if sign * (mean - level - slope * later_by) > _BEYOND_TREND * error:
                return True
    return False


@kernel
def _area_weights(times: np.ndarray, end: float) -> np.ndarray:
    """Those of the trapezoid rule from no change at time 0. The last value holds until `end`."""
    edges = np.empty(len(times) + 1)
    edges[0], edges[-1] = times[0] / 2, end
    edges[1:-1] = (times[1:] + times[:-1]) / 2
    return np.diff(edges)


@kernel
def _time_to_half(shares: np.ndarray, times: np.ndarray) -> float:
    """When a course, as a share of its peak, passes from mostly under a half to mostly over."""
    sums = np.zeros(len(shares))
    sums[1:] = np.cumsum(shares[:-1] - 0.5)
    over = np.argmin(sums)
    earlier, under = (times[over - 1], shares[over - 1]) if over else (0.0, 0.0)
    if shares[over] <= 0.5:
        return times[over]
    return earlier + (times[over] - earlier) * (0.5 - under) / (shares[over] - under)


@kernel
def _measure(
    values: np.ndarray,
    times: np.ndarray,
    end: float,
    jitter: float,
    correlation: float,
    widths: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[float, ...]:
    """`RESULTS` for one course with no gaps."""
    count, before = len(values), np.count_nonzero(times <= 0)
    baseline = values[:before].mean()
    change = values - baseline
    sums = _running_sums(change, times)
    _, baseline_time, slope, spread = _trend(sums, before)
    scatter = max((change[:before] ** 2).sum() - slope**2 * spread, 0) / (before - 2)
    # Correlated noise shows less between neighbours.
    noise = math.sqrt(max(scatter, jitter**2 / max(1 - correlation, _LEAST_SHOWN)))
    errors = noise * np.sqrt(np.array([_variance_of_mean(w, correlation) for w in widths]))
    of_baseline = noise**2 * _variance_of_mean(before, correlation)
    drift = slope if slope**2 * spread > _SURE_SLOPE**2 * before * of_baseline else 0.0

    weights = _area_weights(times[before:], end)
    area = (weights * change[before:]).sum()
    independent = (count - before) * _variance_of_mean(count - before, correlation)
    area_error = math.sqrt(
        noise**2 * independent * (weights**2).sum()
        + of_baseline * weights.sum() ** 2
        + (drift * (weights * (times[before:] - baseline_time)).sum()) ** 2
    )

    response, bound, start, index = 0.0, -np.inf, 0, 0
    least = np.where(widths < _FEWEST_TESTED, np.inf, thresholds * np.sqrt(errors**2 + of_baseline))
    is_bent = _is_bent(sums, before, widths, least)
    for sign in (1.0, -1.0):
        if is_bent and _departs(sums, before, sign, widths, least, noise, correlation):
            window = _surest_window(sums[0], before, sign, widths, errors)
            if window[0] > bound:
                response, (bound, start, index) = sign, window
    peak = peak_error = peak_time = time_error = half_time = np.nan
    if response:
        stop = start + widths[index]
        lowest_bound, _, _ = _surest_window(sums[0], stop, -response, widths, errors)
        comes_back = -lowest_bound < bound - 3 * errors[index]
        if not comes_back:  # so the peak is a plateau that lasts to the end
            means = np.array([_mean(sums[0], count - min(w, count), count) for w in widths])
            index = int(np.argmax(response * means - _PLATEAU_MARGIN * errors))
            start, stop = int(max(count - widths[index], before)), count
        highest, when = _mean(sums[0], start, stop), _mean(sums[1], start, stop)
        if comes_back or _has_levelled(sums[0], times, highest, noise, correlation):
            drifted = drift * (when - baseline_time)
            peak, peak_error = (
                highest,
                math.sqrt((_SELECTED * errors[index]) ** 2 + of_baseline + drifted**2),
            )
            half_time = _time_to_half(change[before:stop] / highest, times[before:stop])
        if comes_back:
            duration = (times[stop] + times[stop - 1] - times[start] - times[start - 1]) / 2
            peak_time, time_error = when, duration / math.sqrt(12)
    return (
        baseline,
        response,
        area / end,
        area_error / end,
        peak,
        peak_error,
        peak_time,
        time_error,
        half_time,
        area,
        area_error,
    )


@kernel
def _has_levelled(
    sums: np.ndarray, times: np.ndarray, peak: float, noise: float, correlation: float
) -> bool:
    """Whether the last quarter of the time adds little to the quarter before it."""
    count = len(times)
    last = min(np.searchsorted(times, 0.75 * times[-1]), count - 1)
    earlier = min(np.searchsorted(times, 0.5 * times[-1]), last - 1)
    rise = np.sign(peak) * (_mean(sums, last, count) - _mean(sums, earlier, last))
    variance = _variance_of_mean(count - last, correlation)
    variance += _variance_of_mean(last - earlier, correlation)
    return rise <= max(_LEVELLED * abs(peak), 2.5 * noise * math.sqrt(variance))
