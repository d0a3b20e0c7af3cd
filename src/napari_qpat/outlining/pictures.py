"""An image as pictures in which a model that was trained on photographs finds its regions.

Photoacoustic images fade with depth, a few vessels outshine all else, and many probes hear only
the edges of an organ. Each picture makes up for that in another way, and the model errs
differently on each. None depends on the image's unit or scale.
"""

import numpy as np
from scipy import fft, ndimage

_LARGEST_PIXELS = 768
"""The side beyond which the model would see no more detail."""
_COARSE_BAND, _FINE_BAND = (3, 9), (18, 36)
"""In cycles across the image: the sizes of organs, and of their edges."""
_PHOTOGRAPH_SLOPE = 1.2
"""The amplitudes of a photograph fall about as the frequency to the minus this power."""
_MOST_BOOST, _BOOST_CORNER = 1.5, 6
"""The largest power that is added to the slope, and the cycles below which it levels off."""
_REGION_BLURS, _EDGE_BLURS = (0.004, 0.06, 0.04), (0.0033, 0.017, 0.027)
"""As shares of the image's side: against noise, of the background, and of the local contrast."""
_CLIPPED_PERCENT = 0.2


def pictures(plane: np.ndarray) -> list[np.ndarray]:
    """Four pictures of a plane, with values from 0 to 1. Missing pixels become the lowest."""
    from skimage.transform import resize

    known = np.isfinite(plane)
    values = np.where(known, plane, plane[known].min()).astype(float)
    values /= abs(values).max()
    if max(values.shape) > _LARGEST_PIXELS:
        values = resize(values, np.minimum(values.shape, _LARGEST_PIXELS), anti_aliasing=True)
    filled = _with_low_frequencies(values)
    return [
        _compressed(filled),
        1 - _even_contrast(values, _REGION_BLURS),
        _even_contrast(filled, _EDGE_BLURS),
        _even_contrast(filled, _REGION_BLURS),
    ]


def _with_low_frequencies(values: np.ndarray) -> np.ndarray:
    """Fill in regions that show only their edges, by tilting the spectrum to a photograph's."""
    spectrum = fft.dctn(values - values.mean())
    cycles = np.hypot(*np.indices(values.shape)) / 2
    bands = [spectrum[(low < cycles) & (cycles < high)] for low, high in (_COARSE_BAND, _FINE_BAND)]
    if not all(band.any() for band in bands):
        return values
    coarse, fine = (np.sqrt(np.mean(band**2)) for band in bands)
    slope = np.log(coarse / fine) / np.log(sum(_FINE_BAND) / sum(_COARSE_BAND))
    boost = np.clip(_PHOTOGRAPH_SLOPE - slope, 0, _MOST_BOOST)
    return fft.idctn(spectrum * np.hypot(cycles, _BOOST_CORNER) ** -boost)


def _compressed(values: np.ndarray) -> np.ndarray:
    """Linear near the median and logarithmic far from it, so that vessels do not set the scale."""
    centred = values - np.median(values)
    typical = max(np.percentile(abs(centred), 75), abs(centred).mean() / 2)
    return _from_0_to_1(np.arcsinh(centred / (typical or 1)))


def _even_contrast(values: np.ndarray, blurs: tuple[float, ...]) -> np.ndarray:
    """The difference from the surroundings, over its local size, which undoes the fading."""
    noise, background, nearby = np.sqrt(values.size) * np.array(blurs)
    smooth = ndimage.gaussian_filter(values, noise)
    detail = smooth - ndimage.gaussian_filter(smooth, background)
    contrast = ndimage.gaussian_filter(abs(detail), nearby)
    return _from_0_to_1(np.arcsinh(detail / (contrast + (contrast.mean() or 1) / 2)))


def _from_0_to_1(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT])
    if low == high:  # one small thing on a blank
        low, high = values.min(), values.max()
    return np.clip((values - low) / (high - low or 1), 0, 1)
