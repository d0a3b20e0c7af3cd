"""How close an estimate is to a truth, as the two papers score it."""

import numpy as np


def mre(values: np.ndarray, truth: np.ndarray) -> float:
    """The mean relative error; NaN where the truth has a zero."""
    return float(np.mean(abs(values / truth - 1))) if truth.all() else np.nan


def psnr_db(values: np.ndarray, truth: np.ndarray) -> float:
    """The truth's own peak over the root-mean-square error, in dB."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(20 * np.log10(truth.max() / np.sqrt(np.mean((values - truth) ** 2))))
