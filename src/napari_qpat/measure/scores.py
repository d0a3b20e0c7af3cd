"""How close an estimate is to a truth, as the two papers score it."""

import numpy as np


def mre(values: np.ndarray, truth: np.ndarray) -> float:
    """The mean relative error; NaN where the truth has a zero."""
    return float(np.mean(abs(values / truth - 1))) if truth.all() else np.nan


def psnr_db(values: np.ndarray, truth: np.ndarray) -> float:
    """The truth's own peak over the root-mean-square error, in dB."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(20 * np.log10(truth.max() / np.sqrt(np.mean((values - truth) ** 2))))


def ncc(values: np.ndarray, truth: np.ndarray) -> float:
    """The normalised cross-correlation; 0 if either image is flat."""
    first = np.ravel(values) - np.mean(values, dtype=float)
    second = np.ravel(truth) - np.mean(truth, dtype=float)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def sssim(values: np.ndarray, truth: np.ndarray) -> float:
    """The highest SSIM that a scale and a shift of a 2-D image reach; the truth's peak is 1."""
    from scipy.optimize import minimize
    from skimage.metrics import structural_similarity

    values = np.asarray(values, float) / (abs(values).max() or 1)
    truth = np.asarray(truth, float) / (abs(truth).max() or 1)

    def negative_ssim(scale_and_shift: np.ndarray) -> float:
        scale, shift = scale_and_shift
        return -structural_similarity(scale * values + shift, truth, data_range=1)

    # The search starts from the least-squares scale, with a small step in scale and in shift.
    gain = float(np.sum(values * truth) / (np.sum(values**2) or 1))
    starts = [[gain, 0], [1.2 * gain + 0.05, 0], [gain, -0.02]]
    options = {"initial_simplex": starts, "xatol": 1e-3, "fatol": 1e-4}
    return float(-minimize(negative_ssim, starts[0], method="Nelder-Mead", options=options).fun)
