"""How often `qpat.dynamics` finds a response, how well its error bars cover, and how fast it is.

python benchmarks/dynamics.py
"""

import resource
import time

import dask.array
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import napari_qpat as qpat

RNG = np.random.default_rng(7)
TIME = np.cumsum(RNG.uniform(1, 3, 150))
BASELINE = (0, 40)
SINCE = np.maximum(TIME - 40, 0)
BOLUS, PLATEAU = (SINCE / 30) ** 2 * np.exp(2 - SINCE / 15), 1 - np.exp(-SINCE / 15)
CASES = {
    "noise": (0 * TIME, 0),
    "noise, correlated by 0.5": (0 * TIME, 0.5),
    "noise, correlated by 0.8": (0 * TIME, 0.8),
    "a steady drift of 15": (0.05 * TIME, 0),
    "a drift of 10 that settles": (10 * np.exp(-TIME / 150), 0),
    "a bolus of 3": (3 * BOLUS, 0),
    "a bolus of 10": (10 * BOLUS, 0),
    "a bolus of 10, correlated by 0.5": (10 * BOLUS, 0.5),
    "a plateau of 3": (3 * PLATEAU, 0),
    "a plateau of 5": (5 * PLATEAU, 0),
}
"""Each one's change, in standard deviations of a frame's noise, and the noise's correlation."""


def noisy(change, correlation):
    white = RNG.normal(size=(200, 50, 50))
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=0)[50:]
    stack = qpat.as_image(20 + change[:, None, None] + noise, 0.1)
    return stack.assign_coords(time=("frame", TIME))


def accuracy(change, correlation):
    maps = qpat.dynamics(noisy(change, correlation), BASELINE)
    row = {"responds": float((maps.response != 0).mean())}
    if change[0] != 0 or not change.any():
        return row
    for name, error, truth in (
        ("peak_change", "peak_change_uncertainty", change.max()),
        ("time_to_peak_s", "time_to_peak_uncertainty_s", 30 if change[-1] < 1 else np.nan),
        ("auc", "auc_uncertainty", np.trapezoid(change, TIME)),
    ):
        misses = ((maps[name] - truth) / maps[error]).values
        if len(misses := abs(misses[np.isfinite(misses)])):
            row[name] = f"{np.mean(misses < 1):.0%}, {np.mean(misses < 2):.0%}"
    return row


def regions(baseline_frames):
    """Each pixel is a region here, so that no neighbour tells of its noise."""
    labels, baseline = 1 + np.arange(2500).reshape(50, 50), (0, TIME[baseline_frames - 1])
    for name in ("noise, correlated by 0.5", "noise, correlated by 0.8", "a bolus of 10"):
        stack = noisy(*CASES[name])
        table = qpat.dynamics_table(stack, labels, baseline, keep_moved=True)
        share = (table["response"].abs() == 1).mean()
        print(f"Regions with {baseline_frames} baseline frames, {name}: {share:.1%} respond")


def speed(frames, side):
    """A lazy stack. The time to make its frames is counted too."""
    anatomy = RNG.random((side // 8, side // 8)).repeat(8, 0).repeat(8, 1).astype(np.float32)
    times = np.linspace(0, 300, frames)
    noise = dask.array.random.default_rng(0).random((frames, side, side), chunks=(8, -1, -1))
    course = dask.array.from_array(np.interp(times, TIME, BOLUS), 8)
    values = (1 + course[:, None, None]) * anatomy + 0.1 * noise
    stack = qpat.as_image(np.broadcast_to(0, values.shape), 0.1).copy(data=values)
    start = time.process_time()
    qpat.dynamics(stack.assign_coords(time=("frame", times)), BASELINE)
    most_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    seconds = time.process_time() - start
    print(f"{frames} frames of {side}²: {seconds:.1f} s of CPU time, at most {most_mb:.0f} MB")


if __name__ == "__main__":
    rows = {name: accuracy(*case) for name, case in CASES.items()}
    print("The share of pixels that respond, and those within one and two error bars of the truth:")
    print(pd.DataFrame(rows).T.fillna("").to_string())
    regions(5)
    regions(10)
    speed(150, 256)
    speed(3000, 256)
