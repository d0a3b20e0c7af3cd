"""What a time course says: its baseline, its peak and area, and whether it responds at all.

The peak is the mean over a window of consecutive frames. Of all windows, that one is taken whose
mean is surely the highest: a single frame where there is no noise, and a wide one on a noisy
plateau. Noise is taken to be correlated from one frame to the next, as an AR(1) process.
What lost frames leave open is judged in `gaps`.
"""

import math

import numpy as np
from scipy.special import stdtrit

from ...runtime.jit import kernel
from ...runtime.threads import parallel_for, slices
from .correlation import MOST_CORRELATION, in_whole_course, off_line
from .gaps import has_long_gap, hidden_above_peak, is_in_pause, shortest_pause, variance_of_pauses

FEWEST_FRAMES = 3
"""Of a baseline, and after it. Fewer show no scatter about a trend."""
LEAST_SHARE = 0.8
"""A course needs values in this share of the baseline's frames, and of the later ones."""
FALSE_ALARMS = 0.01
"""At most this share of courses of pure noise, or of noise and a steady drift, respond."""
RESULTS = (
    *("baseline", "response", "mean_change", "mean_change_uncertainty"),
    *("peak_change", "peak_change_uncertainty", "time_to_peak_s", "time_to_peak_uncertainty_s"),
    *("time_to_half_s", "auc", "auc_uncertainty", "frames_used", "doubt"),
)
AREAS = ("mean_change", "mean_change_uncertainty", "auc", "auc_uncertainty")
NO_DOUBT, GAP, LONE_FRAME, DRIFT = range(4)
"""The `doubt` for which results are blank: lost frames may hide the response, a lone frame may be
all of it, or it may be a drift."""
_RESULT_COUNT = len(RESULTS)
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
_MANY_TURNS, _OVER_BASELINE = 8, 5.0
"""Fewer turns may mostly be the response's, and count up to this times the baseline's noise."""
_RETURNS = 3.0
"""In standard deviations: how far a course has to fall from its peak to have come back."""
_BEYOND_TREND = 2.8
"""In standard deviations: how far a response has to outrun the trend that led up to it."""
_SELECTED = 1.25
"""A window's mean errs this much more for being the one chosen. It is from simulations."""
_SPIKE = 5.0
"""In standard deviations: a lone frame that stands out by more is a glitch, such as a misfire."""
_TRACE = 0.05
"""A frame is not lone if a neighbour shows this share of it, and that is beyond the noise."""
_BOLUS_S = 20.0
"""A bolus can come and go between frames that are so far apart, and show only in one between."""
_LONGEST_LEVER = 8.0
"""In standard deviations of a frame. A baseline whose line is less sure than this by the end is
too short to show a drift."""
_SURE_SLOPE = 3.0
"""In its standard deviations: a baseline's slope beyond this widens the error bars."""
_PLATEAU_MARGIN = 3.0
"""In standard deviations: a plateau's level is that of the window whose mean less this is best."""
_LEVELLED = 0.08
"""A course still rises if its last quarter exceeds the one before by this share of its peak."""
_EARLY_PARTS, _FEWEST_EARLY = (1 / 2, 1 / 4), 5
"""The rest of a baseline is tested against its first part: these shares, or so many frames."""
_COURSES_PER_JOB = 2048


def measure_courses(
    values: np.ndarray, times: np.ndarray, taken: np.ndarray, correlation: np.ndarray
) -> dict[str, np.ndarray]:
    """Each of `RESULTS` for each course.

    `values` are ``(frame, course)`` in the order of `times`, which count from the baseline's end.
    `taken` are the times after the baseline up to the last of those, with the frames left out.
    """
    before = np.count_nonzero(times <= 0)
    after = len(times) - before
    widths = np.unique(np.round(_WIDER ** np.arange(math.log(after, _WIDER) + 1e-9))).astype(int)
    # The scatter at a course's turns is worth about a third as many frames as it has.
    freedom = max(before - 2, len(times) // 3)
    thresholds = -stdtrit(freedom, FALSE_ALARMS / (_LOOKS * after / widths))  # of Student's t
    correlation = np.clip(np.nan_to_num(correlation), 0, MOST_CORRELATION)
    pause = shortest_pause(np.append(times[:before], taken))
    found = np.full((values.shape[1], _RESULT_COUNT), np.nan)

    def measure(part: slice) -> None:
        courses = np.ascontiguousarray(values[:, part].T, float)
        _measure_all(
            courses, times, taken, pause, correlation[part], widths, thresholds, found[part]
        )

    parallel_for(measure, slices(values.shape[1], _COURSES_PER_JOB))
    return dict(zip(RESULTS, found.T, strict=True))


def responds_in_baseline(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Which courses change before the baseline ends, as when the challenge began earlier.

    Such a change passes for the baseline's noise or trend, and so hides the whole response.
    The noise's correlation is therefore taken from the whole course.
    """
    correlation = in_whole_course(values, times) + 1 / math.sqrt(len(times))
    correlation = np.nan_to_num(correlation, nan=MOST_CORRELATION)
    values, times = values[times <= 0], times[times <= 0]
    responds = np.zeros(values.shape[1], bool)
    for count in {max(round(part * len(times)), _FEWEST_EARLY) for part in _EARLY_PARTS}:
        if len(times) - count >= FEWEST_FRAMES:
            since = times - times[count - 1]
            found = measure_courses(values, since, since[count:], correlation)
            responds |= abs(found["response"]) == 1
    return responds


@kernel
def _measure_all(
    courses: np.ndarray,
    times: np.ndarray,
    taken: np.ndarray,
    pause: float,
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
        lone = _possible_bolus(values, own_times, kept)
        values, own_times = values[kept], own_times[kept]
        if FEWEST_FRAMES <= np.count_nonzero(own_times <= 0) <= len(values) - FEWEST_FRAMES:
            found[number] = _measure(
                values,
                own_times,
                taken,
                pause,
                lone,
                jitter,
                correlation[number],
                widths,
                thresholds,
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
            misses[turns] = off_line(values, times, i - 1, i, i + 1)
            turns += 1
    typical = float(np.median(misses[:turns])) if turns >= _FEWEST_TURNS else 0.0
    if turns < _MANY_TURNS and values[times <= 0].std() > 0:
        typical = min(typical, _OVER_BASELINE * values[times <= 0].std())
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
        if spikes[i] and 2 <= i < len(values) - 2:
            around = np.sign(values[i] - low) * values[i - 2 : i + 3]
            spikes[i] = not (_lingers(around, jitter) or _lingers(around[::-1], jitter))
    return spikes


@kernel
def _lingers(around: np.ndarray, jitter: float) -> bool:
    """Whether the highest of five frames, in their middle, shows in the next, as a bolus does.

    A slope that runs through them goes on rising after that.
    """
    trace = around[3] - max(around[0], min(around[1], around[4]))
    is_clear = trace > max(_SPIKE * jitter, _TRACE * (around[2] - around[0]))
    return bool(is_clear and around[4] - around[3] < trace / 8)


@kernel
def _possible_bolus(values: np.ndarray, times: np.ndarray, kept: np.ndarray) -> float:
    """The greatest change in a lone frame that lies too far from others to be called a glitch."""
    greatest = 0.0
    for i in range(1, len(values)):
        between = times[min(i + 1, len(times) - 1)] - times[i - 1]
        if not kept[i] and times[i] > 0 and between >= _BOLUS_S:
            greatest = max(greatest, abs(values[i] - np.median(values[times <= 0])))
    return greatest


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
def _differs(
    sums: np.ndarray, before: int, sign: float, widths: np.ndarray, least: np.ndarray
) -> bool:
    """Whether some window lies beyond the baseline, whatever the cause."""
    for index, width in enumerate(widths):
        for start in range(before, len(sums) - width, max(width // 4, 1)):
            if sign * _mean(sums, start, start + width) > least[index]:
                return True
    return False


@kernel
def _comes_back(
    sums: np.ndarray,
    sign: float,
    window: tuple[float, int, int],
    widths: np.ndarray,
    errors: np.ndarray,
    margin: float,
) -> bool:
    """Whether a course is surely lower at some time after its `_surest_window`."""
    bound, start, index = window
    lowest_bound, _, _ = _surest_window(sums, start + widths[index], -sign, widths, errors)
    return bool(-lowest_bound < bound - margin * errors[index])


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
    taken: np.ndarray,
    pause: float,
    lone: float,
    jitter: float,
    correlation: float,
    widths: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[float, ...]:
    """`RESULTS` for the frames that one course has. `lone` is its `_possible_bolus`."""
    count, before, end = len(values), np.count_nonzero(times <= 0), taken[-1]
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
        + variance_of_pauses(change, times, pause)
    )

    response, bound, start, index = 0.0, -np.inf, 0, 0
    least = np.where(widths < _FEWEST_TESTED, np.inf, thresholds * np.sqrt(errors**2 + of_baseline))
    is_bent = _is_bent(sums, before, widths, least)
    cannot_show_drift = end - baseline_time > _LONGEST_LEVER * math.sqrt(spread)
    # Where a return decides the verdict, it has to allow for how well the noise is known.
    margin = thresholds[-1] if cannot_show_drift else _RETURNS
    comes_back, doubt = False, NO_DOUBT
    for sign in (1.0, -1.0):
        if not _differs(sums[0], before, sign, widths, least):
            continue
        window = _surest_window(sums[0], before, sign, widths, errors)
        returns = _comes_back(sums[0], sign, window, widths, errors, margin)  # as no drift does
        is_no_drift = cannot_show_drift and returns
        if is_bent and (
            is_no_drift or _departs(sums, before, sign, widths, least, noise, correlation)
        ):
            if window[0] > bound:
                response, comes_back, (bound, start, index) = sign, returns, window
        elif cannot_show_drift:
            doubt = DRIFT
    peak = peak_error = peak_time = time_error = half_time = np.nan
    hidden = 0.0
    if response:
        stop, doubt = start + widths[index], NO_DOUBT
        if not comes_back:  # so the peak is a plateau that lasts to the end
            means = np.array([_mean(sums[0], count - min(w, count), count) for w in widths])
            index = int(np.argmax(response * means - _PLATEAU_MARGIN * errors))
            start, stop = int(max(count - widths[index], before)), count
        highest, when = _mean(sums[0], start, stop), _mean(sums[1], start, stop)
        if comes_back:
            shares = change / highest
            hidden = hidden_above_peak(shares, times, taken, noise / abs(highest), start, stop)
        if comes_back or _has_levelled(sums[0], times, highest, noise, correlation):
            drifted = drift * (when - baseline_time)
            variance = (_SELECTED * errors[index]) ** 2 + of_baseline + drifted**2
            peak, peak_error = highest, math.sqrt(variance + (hidden * highest) ** 2)
            half_time = _time_to_half(change[before:stop] / highest, times[before:stop])
            half_time = np.nan if is_in_pause(half_time, times, pause) else half_time
        if comes_back:
            duration = (times[stop] + times[stop - 1] - times[start] - times[start - 1]) / 2
            peak_time, time_error = when, duration / math.sqrt(12)
    if lone > np.abs(change).max() + _SPIKE * noise:
        doubt = LONE_FRAME
    elif math.isinf(hidden) or has_long_gap(times[before:], taken):
        doubt = GAP
    if doubt in (GAP, LONE_FRAME):
        peak = peak_error = peak_time = time_error = half_time = area = area_error = np.nan
    if doubt and not response:
        response = np.nan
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
        float(count),
        float(doubt),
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
