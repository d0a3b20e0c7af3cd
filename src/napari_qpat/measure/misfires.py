"""Laser shots that were far weaker or stronger than those before and after them."""

import numpy as np
from scipy import ndimage

_WEAK_SHOT, _WEAK_AT_END, _MISSED_SHOT = 0.85, 0.5, 0.1
"""Shares of the sound of the frames before and after, and of the frame's other wavelengths."""
FRAMES_BESIDE = 3


def full_shots(own: np.ndarray, before: list[np.ndarray], after: list[np.ndarray]) -> np.ndarray:
    """Which wavelengths of a frame had a usual shot, by the strengths of the frames round it.

    A step or a slope may be the sample's own, so only a dip or a spike counts. At either end of a
    series they cannot be told apart, and only a far deeper dip does.
    """
    is_full = own > _MISSED_SHOT * own.max()
    sides = [np.median(side, axis=0) for side in (before, after) if side]
    if len(sides) == 1:
        is_full &= own > _WEAK_AT_END * sides[0]
    elif sides:
        is_full &= (own > _WEAK_SHOT * np.minimum(*sides)) & (
            own < np.maximum(*sides) / _WEAK_SHOT**2
        )
    return is_full


def misfires(strengths: np.ndarray) -> np.ndarray:
    """Which of the frames at one position and wavelength had no usual shot."""
    each, misfired = list(strengths[:, None]), np.zeros(len(strengths), bool)
    for at in range(len(each)) if len(each) > FRAMES_BESIDE else ():
        before, after = each[max(at - FRAMES_BESIDE, 0) : at], each[at + 1 : at + 1 + FRAMES_BESIDE]
        misfired[at] = not full_shots(each[at], before, after).item()
    return misfired


def weak_shots(strengths: np.ndarray) -> np.ndarray:
    """The `misfires` that are dips. In a challenge, a spike may be a quick bolus."""
    around = ndimage.median_filter(strengths, 2 * FRAMES_BESIDE + 1, mode="mirror")
    return misfires(strengths) & (strengths < around)
