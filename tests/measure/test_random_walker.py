"""Large images take other routes than small ones, which these tests reach by lowering the limit."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import random_walker as skimage_walker

import napari_qpat as qpat
from napari_qpat.measure import random_walker

Y, X = np.mgrid[:301, :283]


@pytest.mark.filterwarnings("ignore:The probability range")
def test_a_small_image_gets_scikit_images_answer(rng):
    image = ndimage.gaussian_filter(rng.random((40, 50)), 3)
    seeds = np.zeros(image.shape, np.int32)
    seeds.flat[rng.choice(seeds.size, 20, replace=False)] = np.arange(1, 21)
    expected = skimage_walker(image, seeds, beta=5000, mode="bf")
    assert np.array_equal(random_walker.random_walker(image, seeds), expected)


@pytest.mark.parametrize("most_pixels", [20_000, 2_000], ids=["borders at once", "in tiles"])
def test_a_large_image_is_never_solved_whole_and_keeps_its_borders(most_pixels, monkeypatch, rng):
    sizes, splu = [], random_walker.splu

    def counting(matrix, *args, **options):
        sizes.append(matrix.shape[0])
        return splu(matrix, *args, **options)

    monkeypatch.setattr(random_walker, "splu", counting)
    monkeypatch.setattr(random_walker, "_MOST_PIXELS_AT_ONCE", most_pixels)
    radius = np.hypot(Y - 150, X - 140)
    true = np.select([radius < 50, radius < 120], [2**31 - 1, 7], 1)
    plane = np.select([radius < 50, radius < 120], [3, 2], 1) + rng.normal(0, 0.1, Y.shape)
    assert np.mean(qpat.complete_labels(plane, true * (Y == 150)) == true) > 0.995
    assert max(sizes) <= 20_000


def test_a_thin_vessel_is_followed_and_a_thin_gap_is_not_crossed(monkeypatch):
    monkeypatch.setattr(random_walker, "_MOST_PIXELS_AT_ONCE", 20_000)
    vessel = (abs(Y - 80 - 15 * np.sin(X / 30)) < 4) & (abs(X - 140) < 120)
    plane = np.where(Y == 201, np.nan, 1.0 + vessel)
    scribbles = np.zeros(Y.shape, int)
    scribbles[ndimage.binary_erosion(vessel, iterations=2) & (abs(X - 140) < 5)] = 2
    scribbles[198, 10:270], scribbles[295, 5] = 1, 3
    found = qpat.complete_labels(plane, scribbles)
    assert np.mean(found[vessel] == 2) > 0.8
    assert (found[202:] == 3).all()
    assert not found[201].any()
