"""The coarse search: every angle, scale and mirror, each at every shift by FFT correlation.

Matrices here take an image's (row, column, 1) to the photograph's.
"""

import numpy as np
import scipy.fft
from scipy import ndimage

from ..runtime.jit import reordering_kernel
from ..runtime.progress import track
from ..runtime.threads import parallel_for
from .appearance import Appearance
from .ink import resampled

_SIDE = 52
"""The image is searched for at this many pixels across."""
_ANGLES = np.deg2rad(np.arange(0, 360, 4.0))
_SCALES = np.geomspace(0.78, 1.29, 9)
"""The photograph's pixel size need be known only to a quarter."""
_CANDIDATES = 40


def contrast(values: np.ndarray, fine: float, broad: float) -> np.ndarray:
    """Detail between two sizes in pixels."""
    return ndimage.gaussian_filter(values, fine) - ndimage.gaussian_filter(values, broad)


def shrinking(factor: float) -> np.ndarray:
    """From coarse pixels to those `factor` times as small."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])


def _shrunk(values: np.ndarray, factor: float) -> np.ndarray:
    return resampled(
        values, shrinking(factor), tuple(max(int(n / factor), 2) for n in values.shape)
    )


def _features(ink: np.ndarray, factor: float, directional: bool) -> np.ndarray:
    """The coarse photograph. For a linear probe: its edges, and two parts that say their angle."""
    if not directional:
        planes = [_shrunk(ink, factor)]
    else:
        finer = min(factor, 3.0)
        down, across = np.gradient(ndimage.gaussian_filter(_shrunk(ink, factor / finer), 0.7))
        size = np.hypot(down, across) + np.float32(1e-6)
        parts = (size, (down**2 - across**2) / size, 2 * down * across / size)
        planes = [_shrunk(part, finer) for part in parts]
    features = np.stack([contrast(plane, 0.6, 4) for plane in planes])
    energy = ndimage.gaussian_filter((features**2).sum(0), _SIDE / 5)
    return features / np.sqrt(energy + 0.1 * energy.mean() + 1e-12)


@reordering_kernel
def _turned(template: np.ndarray, linear: np.ndarray, out: np.ndarray) -> None:
    """Sample a template about its centre into `out`, about that one's; give it a norm of 1."""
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


def candidates(ink: np.ndarray, ink_spacing: float, image: Appearance) -> list[np.ndarray]:
    """The likeliest placements, best first."""
    coarse = max(np.sqrt(image.values.size) / _SIDE, 1) * image.spacing
    template = contrast(_shrunk(image.values, coarse / image.spacing), 0.6, 4)
    features = _features(ink, coarse / ink_spacing, image.wavenumber is not None)
    side = int(np.hypot(*template.shape) * 1.1)
    shape = [
        scipy.fft.next_fast_len(max(n + side // 2, side), real=True) for n in features.shape[1:]
    ]
    spectra = scipy.fft.rfft2(features, shape)
    centre, facing = (np.array(template.shape) - 1) / 2, np.mean(image.angles)
    found = []

    def search(pose: tuple[float, int]) -> None:
        angle, mirror = pose
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [
            1,
            mirror,
        ]
        seen = 2 * (angle + mirror * facing)  # twice the angle of the edges that face the probe
        weights = np.array([1, 1.4 * np.cos(seen), 1.4 * np.sin(seen)], np.float32)[: len(spectra)]
        templates = np.empty((len(_SCALES), side, side), np.float32)
        for scale, out in zip(_SCALES, templates, strict=True):
            _turned(template, turn.T / scale, out)
        product = scipy.fft.fft(scipy.fft.rfft(templates, shape[1]), shape[0], axis=1).conj()
        product *= sum(weight * spectrum for weight, spectrum in zip(weights, spectra, strict=True))
        scores = scipy.fft.irfft2(product, shape, overwrite_x=True).reshape(len(_SCALES), -1)
        for scale, score in zip(_SCALES, scores, strict=True):
            best = score.argmax()
            place = (np.array(np.unravel_index(best, shape)) + (side - 1) / 2) % shape
            matrix = np.eye(3)
            matrix[:2, :2], matrix[:2, 2] = scale * turn, place - scale * turn @ centre
            found.append((float(score[best]) / scale, angle, mirror, scale, matrix))

    for angles in track("Searching", np.array_split(_ANGLES, 10)):
        parallel_for(search, [(angle, mirror) for angle in angles for mirror in (1, -1)])
    corners = np.array([[0, 0, 1], [2 * centre[0], 0, 1], [0, 2 * centre[1], 1]]).T
    distinct: list[np.ndarray] = []
    for *_, matrix in sorted(found, key=lambda one: one[:4], reverse=True):
        if all(abs((matrix - other) @ corners).max() > 4 for other in distinct):
            distinct.append(matrix)
        if len(distinct) == _CANDIDATES:
            break
    to_photo, from_image = (
        shrinking(coarse / ink_spacing),
        np.linalg.inv(shrinking(coarse / image.spacing)),
    )
    return [to_photo @ matrix @ from_image for matrix in distinct]
