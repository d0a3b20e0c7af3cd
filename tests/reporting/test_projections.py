"""A volume's projections."""

import numpy as np
import pytest
import xarray as xr

from napari_qpat.reporting.projections import project, projections_figure


def volume(values, quantity):
    coords = {"z": [10, 11, 14.0], "y": [0, 1.0], "x": [-3, -2, -1, 0.0]}
    return xr.DataArray(values, coords, ("z", "y", "x"), attrs={"quantity": quantity})


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_bright_voxel_shows_at_its_place_in_each_projection(is_lazy):
    pressure = volume(np.zeros((3, 2, 4)), "pressure")
    pressure[2, 0, 1], pressure[0, 1] = 5, np.nan
    pressure = pressure.chunk(z=1) if is_lazy else pressure
    side = project(pressure, "y")
    assert (side.rows, side.columns, side.title) == ("z", "x", "maximum along y")
    assert side.image.sel(x=-2).to_series().to_dict() == {10: 0, 11: 0, 12: 0, 13: 5, 14: 5}
    assert project(pressure, "z").image.sel(y=0, x=-2) == 5
    assert project(pressure, "x").image.sel(y=10, x=1).isnull()


def test_so2_is_averaged_over_the_voxels_that_have_one():
    so2 = volume(np.array([0.2, np.nan, 0.6])[:, None, None] * np.ones((2, 4)), "saturation")
    np.testing.assert_allclose(project(so2).image, (0.2 * 1 + 0.6 * 3) / 4)


def test_the_figure_names_its_axes_and_has_one_scale():
    pressure = volume(np.arange(24.0).reshape(3, 2, 4), "pressure")
    *views, _ = projections_figure(pressure, "$a", (pressure > 20).astype(int)).axes
    assert [(axes.get_ylabel()[0], axes.get_xlabel()[0]) for axes in views] == [
        tuple(pair) for pair in ("yx", "zx", "zy")
    ]
    assert len({axes.images[0].get_clim() for axes in views}) == 1
