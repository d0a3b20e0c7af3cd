import numpy as np

import napari_qpat as qpat
from napari_qpat.learning.view import remove_trend
from napari_qpat.quantification.pooling import pool_over_tissues

GRID = qpat.Grid.square(20, 160)
X, Y = np.meshgrid(GRID.x, GRID.y)
TRUE = np.where(np.hypot(X, Y) < 9, np.where(np.hypot(X - 3, Y) < 2.5, -2.0, -4.0), np.nan)


def test_a_tissues_well_known_part_corrects_the_rest():
    drift = 0.25 * np.exp(-((X + 3) ** 2 + Y**2) / 8)
    found = pool_over_tissues(TRUE + drift, 0.02 + drift, GRID.spacing_mm)
    assert np.array_equal(np.isnan(found), np.isnan(TRUE))
    assert np.nanmax(abs(found - TRUE)) < 0.02


def test_a_gradient_that_is_known_for_certain_stays():
    sloping = TRUE + 0.05 * X
    assert (
        np.nanmax(abs(pool_over_tissues(sloping, np.full(X.shape, 0.005), 0.125) - sloping)) < 0.013
    )


def test_skins_trend_is_the_light_and_not_the_steps():
    mua = np.where(Y > 0, 0.04, 0.06) * np.where(abs(X - Y) < 0.4, 10, 1)
    flat, _ = remove_trend(mua * np.exp(-0.6 * Y - X**2 / 200), np.ones(X.shape, bool), 0.125)
    assert np.ptp(np.log(flat / mua)) < 0.1
