"""The coarse search: every angle, scale and mirror, each at every shift by FFT correlation.

Matrices here take an image's (row, column, 1) to the photograph's.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy import ndimage

from ..data.resampling import scaling_matrix, warp_antialiased
from ..runtime.jit import reordering_kernel
from ..runtime.progress import track
from ..runtime.threads import parallel_for
from .appearance import Appearance

_SIDE = 52
"""The image is searched for at this many pixels across."""
_ANGLES = np.deg2rad(np.arange(0, 360, 4.0))
_SCALES = np.geomspace(0.78, 1.29, 9)
"""The photograph's pixel size need be known only to a quarter."""
_MOST_POSES = 40
"""How many go on to be refined."""
_SAME_POSE_PIXELS = 4
"""Poses that put the image's corners this close are one."""
_DETAIL_PIXELS = (0.6, 4)
"""The sizes between which detail is compared. They are empirical, as are the three below."""
_EDGE_OVERSAMPLING = 3.0
"""Edges are found on pixels this many times finer than the search's."""
_ORIENTATION_WEIGHT = 1.4
"""How much an edge's angle to the probe counts, against its strength."""
_ENERGY_FLOOR = 0.1
"""A share of the mean contrast, which keeps blank parts of the photograph from being amplified."""


class _Pose(NamedTuple):
    score: float
    angle: float
    mirror: int
    scale: float
    matrix: np.ndarray


def band_pass(values: np.ndarray, fine: float, broad: float) -> np.ndarray:
    """Detail between two sizes in pixels: a difference of Gaussians."""
    return ndimage.gaussian_filter(values, fine) - ndimage.gaussian_filter(values, broad)


def _downscaled(values: np.ndarray, factor: float) -> np.ndarray:
    shape = tuple(max(int(side / factor), 2) for side in values.shape)
    return warp_antialiased(values, scaling_matrix(factor), shape)


def _features(ink: np.ndarray, factor: float, directional: bool) -> np.ndarray:
    """The coarse photograph; for a linear probe, its edges' strength times 1, cos 2θ and sin 2θ."""
    if not directional:
        planes = [_downscaled(ink, factor)]
    else:
        finer = min(factor, _EDGE_OVERSAMPLING)
        d_dy, d_dx = np.gradient(ndimage.gaussian_filter(_downscaled(ink, factor / finer), 0.7))
        strength = np.hypot(d_dy, d_dx) + np.float32(1e-6)
        cosine, sine = (d_dy**2 - d_dx**2) / strength, 2 * d_dy * d_dx / strength
        planes = [_downscaled(plane, finer) for plane in (strength, cosine, sine)]
    features = np.stack([band_pass(plane, *_DETAIL_PIXELS) for plane in planes])
    energy = ndimage.gaussian_filter((features**2).sum(0), _SIDE / 5)
    return features / np.sqrt(energy + _ENERGY_FLOOR * energy.mean() + 1e-12)


@reordering_kernel
def _warp_template(template: np.ndarray, linear: np.ndarray, out: np.ndarray) -> None:
    """Sample a template about its centre into `out`, about that one's; give it a norm of 1.

    A search does this 1,620 times, and `scipy.ndimage.affine_transform` takes five times as long.
    """
    rows, columns = template.shape
    middle = (len(out) - 1) / 2
    for i in range(len(out)):
        for j in range(len(out)):
            y = linear[0, 0] * (i - middle) + linear[0, 1] * (j - middle) + (rows - 1) / 2
            x = linear[1, 0] * (i - middle) + linear[1, 1] * (j - middle) + (columns - 1) / 2
            out[i, j] = 0
            if 0 <= y < rows - 1 and 0 <= x < columns - 1:
                r, c = int(y), int(x)
                upper = template[r, c] + (x - c) * (template[r, c + 1] - template[r, c])
                lower = template[r + 1, c] + (x - c) * (template[r + 1, c + 1] - template[r + 1, c])
                out[i, j] = upper + (y - r) * (lower - upper)
    out /= np.sqrt((out * out).sum()) + np.float32(1e-12)


def search_poses(ink: np.ndarray, ink_spacing: float, image: Appearance) -> list[np.ndarray]:
    """The likeliest placements, best first."""
    coarse_mm = max(np.sqrt(image.values.size) / _SIDE, 1) * image.spacing
    template = band_pass(_downscaled(image.values, coarse_mm / image.spacing), *_DETAIL_PIXELS)
    features = _features(ink, coarse_mm / ink_spacing, image.wavenumber is not None)
    side = int(np.hypot(*template.shape) * 1.1)  # room to turn it
    shape = [
        scipy.fft.next_fast_len(max(n + side // 2, side), real=True) for n in features.shape[1:]
    ]
    spectra = scipy.fft.rfft2(features, shape)
    centre, facing = (np.array(template.shape) - 1) / 2, np.mean(image.angles)
    poses: list[_Pose] = []

    def correlate(orientation: tuple[float, int]) -> None:
        """Add the best shift at each scale."""
        angle, mirror = orientation
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin * mirror], [sin, cos * mirror]])
        doubled = 2 * (angle + mirror * facing)  # twice the angle of the edges that face the probe
        weights = np.array(
            [1, _ORIENTATION_WEIGHT * np.cos(doubled), _ORIENTATION_WEIGHT * np.sin(doubled)],
            np.float32,
        )
        templates = np.empty((len(_SCALES), side, side), np.float32)
        for scale, out in zip(_SCALES, templates, strict=True):
            _warp_template(template, turn.T / scale, out)
        product = scipy.fft.fft(scipy.fft.rfft(templates, shape[1]), shape[0], axis=1).conj()
        product *= sum(weights[n] * spectrum for n, spectrum in enumerate(spectra))
        scores = scipy.fft.irfft2(product, shape, overwrite_x=True).reshape(len(_SCALES), -1)
        for scale, score in zip(_SCALES, scores, strict=True):
            best = score.argmax()
            place = (np.array(np.unravel_index(best, shape)) + (side - 1) / 2) % shape
            matrix = np.eye(3)
            matrix[:2, :2] = scale * turn
            matrix[:2, 2] = place - scale * turn @ centre
            poses.append(_Pose(float(score[best]) / scale, angle, mirror, scale, matrix))

    for angles in track("Searching", np.array_split(_ANGLES, 10)):
        parallel_for(correlate, [(angle, mirror) for angle in angles for mirror in (1, -1)])
    to_photo = scaling_matrix(coarse_mm / ink_spacing)
    from_image = np.linalg.inv(scaling_matrix(coarse_mm / image.spacing))
    return [to_photo @ matrix @ from_image for matrix in _best_distinct(poses, template.shape)]


def _best_distinct(poses: list[_Pose], shape: tuple[int, ...]) -> list[np.ndarray]:
    corners = np.array([[0, 0, 1], [shape[0] - 1, 0, 1], [0, shape[1] - 1, 1]]).T
    # Ties are broken by the pose, so that the order in which threads finish does not matter.
    ranked = sorted(poses, key=lambda p: (p.score, p.angle, p.mirror, p.scale), reverse=True)
    distinct: list[np.ndarray] = []
    for pose in ranked:
        distances = (abs((pose.matrix - other) @ corners).max() for other in distinct)
        if all(distance > _SAME_POSE_PIXELS for distance in distances):
            distinct.append(pose.matrix)
        if len(distinct) == _MOST_POSES:
            break
    return distinct
