"""Images that no scanner makes, from which a model learns when to say that it cannot tell."""

import numpy as np
from scipy import ndimage

from .phantoms import log_uniform, smooth_noise


def out_of_distribution_image(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Noise, something like a photograph, or a sample lit from one side only."""
    y, x = np.indices(shape) / max(shape)
    kind = rng.choice(["noise", "picture", "picture", "one side"])
    if kind == "noise":
        noise = ndimage.gaussian_filter(rng.standard_normal(shape), rng.choice([0, 0, 1, 3]))
        return noise + rng.choice([0, rng.uniform(1, 5)]) * noise.std()
    picture = np.full(shape, rng.random())
    for _ in range(int(log_uniform(rng, 3, 80))):  # things in front of each other
        offset = (x - rng.random() + 1j * (y - rng.random())) * np.exp(2j * np.pi * rng.random())
        size, stretch = log_uniform(rng, 0.02, 0.4), log_uniform(rng, 1, 6)
        across = np.hypot if rng.random() < 0.6 else np.maximum
        picture[across(abs(offset.real), stretch * abs(offset.imag)) < size] = rng.random() ** 1.5
    if kind == "one side":
        return np.exp(-y / log_uniform(rng, 0.03, 0.2)) * (0.3 + picture)
    texture = sum(0.2 * rng.random() * smooth_noise(rng, shape, n) for n in (3, 12, 50))
    picture = ndimage.gaussian_filter(picture, rng.uniform(0, 1.5)) + 0.3 * rng.random()
    return picture * np.exp(texture + 0.05 * rng.random() * rng.standard_normal(shape))
