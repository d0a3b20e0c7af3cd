"""From a few drawn slices to volumes, in the panels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers
from napari_qpat.gui.fill_button import FillButton
from napari_qpat.gui.fit_table import FitTable, region_notes
from napari_qpat.optics.spectra import built_in_spectra, mixing_matrix

Z_MM = [0, 1, 2, 3, 5, 7, 8, 9]
"""The slices from 2 to 7 mm stand for slabs of 1, 1.5, 2 and 1.5 mm."""
PRISM_MM3, MEAN_Z = 4 * 6, (2 + 3 * 1.5 + 5 * 2 + 7 * 1.5) / 6


def two_sweeps():
    """Each pixel holds its z, plus 100 in the second sweep and 1000 at the second wavelength."""
    positions = np.array([*Z_MM, *Z_MM[::-1]], float)
    planes = (positions + np.repeat([0, 100], len(Z_MM)))[:, None] + [0, 1000]
    image = qpat.as_image(planes[..., None, None] + np.zeros((10, 12)), 0.5, "absorption")
    return image.assign_coords(
        frame=range(len(positions)), position=("frame", positions), wavelength=[750, 850]
    )


def draw_square(window, layer, z_mm):
    """2 mm a side, as the brush would mark it at this place of the slider."""
    window.viewer.dims.set_point(0, z_mm)
    plane = np.round(layer.world_to_data(window.viewer.dims.point)[:3]).astype(int)
    rows, columns = np.mgrid[2:6, 3:7].reshape(2, -1)
    layer.data_setitem((*(np.full(16, index) for index in plane), rows, columns), 2)


def volumes(window):
    window.measure.tabs.setCurrentWidget(window.measure.volumes_tab)
    window.wait()
    return window.measure.volumes_tab.view.table


@pytest.mark.parametrize("per_frame", [False, True])
def test_two_drawn_slices_are_filled_and_measured_whole(window, tmp_path, per_frame):
    panel = window.measure
    window.show(two_sweeps(), "µa")
    labels = panel.new_labels(per_frame)
    window.viewer.dims.set_point((1, 2), (1, 1))
    draw_square(window, labels, 2), draw_square(window, labels, 7)
    assert volumes(window)["volume_mm3"].isna().all()
    assert "fill between its slices" in panel.runner.message.text()

    panel.findChild(FillButton).click()
    whole = volumes(window)
    assert whole[["volume_mm3", "mean"]].values.tolist() == [[PRISM_MM3, 1100 + MEAN_Z]]
    assert whole["volume_uncertainty_mm3"].item() == pytest.approx(4 * np.sqrt(2 / 12))
    panel.whole.export(tmp_path / "whole.csv"), panel.export(tmp_path / "slices.csv"), window.wait()
    sweeps = [100, 1100] if per_frame else [0, 1000, 100, 1100]
    assert pd.read_csv(tmp_path / "whole.csv")["mean"].tolist() == [MEAN_Z + one for one in sweeps]
    assert set(pd.read_csv(tmp_path / "slices.csv")["position_mm"]) == {2, 3, 5, 7}

    panel.tabs.setCurrentWidget(panel.table_tab)
    window.viewer.dims.set_point(0, 5)
    assert window.wait()[["area_mm2", "mean"]].values.tolist() == [[4, 1105]]
    labels.undo()
    assert window.wait().empty


def test_a_region_is_filled_through_the_body_that_is_drawn_round_it(window):
    window.show(two_sweeps(), "µa")
    labels = window.measure.new_labels()
    layers.edit_labels(labels, np.ones_like(layers.to_image(labels).values))
    draw_square(window, labels, 2), draw_square(window, labels, 7)
    window.measure.findChild(FillButton).click()
    assert volumes(window).set_index("label")["volume_mm3"][2] == PRISM_MM3


def test_a_volume_is_measured_by_slice_and_whole_and_refused_by_the_networks(window, tmp_path):
    z = np.arange(8) / 2
    axes = {"z": z, "y": np.arange(10) / 2, "x": np.arange(12) / 2}
    values = z[:, None, None] + np.zeros((10, 12))
    window.show(xr.DataArray(values, axes, attrs={"quantity": "pressure"}), "volume")
    labels = window.measure.new_labels()
    draw_square(window, labels, 1), draw_square(window, labels, 2.5)
    assert window.wait()[["area_mm2", "mean"]].values.tolist() == [[4, 2.5]]
    window.measure.findChild(FillButton).click()
    assert volumes(window)[["volume_mm3", "mean"]].values.tolist() == [[8, 1.75]]
    window.measure.export(tmp_path / "slices.csv"), window.wait()
    table = pd.read_csv(tmp_path / "slices.csv")
    assert table["position_mm"].tolist() == table["mean"].tolist() == [1, 1.5, 2, 2.5]
    plots = window.measure.plots
    plots.draw_line().add_lines([[1, 1], [3, 3]])
    window.measure.tabs.setCurrentWidget(plots), window.wait()
    assert set(plots.plot.table["value"]) == {2.5}
    assert "is a volume, and the model ring knows only slices" in window.run(window.infer)


def test_whole_regions_are_unmixed(window):
    blood = {name: built_in_spectra()[name] for name in ("hbo2", "hb")}
    oxy, deoxy = mixing_matrix(blood, np.array([750, 850])).T
    image = two_sweeps().isel(frame=slice(8))
    so2 = np.array(Z_MM)[:, None] / 10
    window.show(xr.ones_like(image) * (so2 * oxy + (1 - so2) * deoxy)[..., None, None], "blood")
    labels, tab = window.measure.new_labels(), window.measure.unmixing
    for z_mm in (2, 3, 5, 7):
        draw_square(window, labels, z_mm)
    window.measure.tabs.setCurrentWidget(tab), window.wait()
    assert tab.view.table["so2"].item() == pytest.approx(0.7, abs=1e-3)
    tab.whole.value = True
    window.wait()
    assert tab.view.table["so2"].item() == pytest.approx(MEAN_Z / 10, abs=1e-3)


def test_a_fits_repeats_are_told_apart_where_only_the_second_is_painted():
    image = two_sweeps()
    frames = [2, 3, 13, 12, 11]  # at 2 and 3 mm, and in the second sweep at 2, 3 and 5 mm
    rows = {"frame": frames, "position_mm": image["position"].values[frames], "mean": frames}
    rows |= {"label": [1] * 5, "area_mm2": [4.0] * 5, "level": ["measured"] * 5}
    table = FitTable(rows, "", {}, None, "", []).pooled(image)
    assert table[["frame", "volume_mm3"]].values.tolist() == [[0, 10], [1, 18]]


def test_quantify_fits_the_painted_slices_and_pools_them(viewer, dock, calibrated, wait, tmp_path):
    case, panel = calibrated.phantom, dock("Quantify")
    scan = replace(case.scan, rf=np.tile(case.scan.rf, (5, 1, 1, 1)), positions_mm=[1, 2, 4, 5, 6])
    base = hooks.scan_layer(scan)
    drawn = xr.concat([case.labels * painted for painted in (0, 1, 1, 0, 0)], "frame")
    drawn = drawn.assign_coords(position=("frame", scan.positions_mm)).assign_attrs(
        case.labels.attrs
    )
    layers.add(viewer, hooks.tie_together([base, layers.layer_data(drawn, "parts")]))
    panel.all_frames.value = True
    viewer.dims.set_point(0, 2)
    panel.run(), wait(viewer)
    assert "mm³" in panel.view.table
    panel.export(tmp_path / "whole.csv"), wait(viewer)
    panel.whole.value = False
    panel.export(tmp_path / "slices.csv"), wait(viewer)
    assert "mm³" not in panel.view.table
    whole, slices = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("whole", "slices"))
    areas = np.bincount(case.labels.values.ravel())[whole["label"]] * case.grid.spacing_mm**2
    assert whole["volume_mm3"].values == pytest.approx(3 * areas)
    assert whole["mean"].values == pytest.approx(slices.groupby("label")["mean"].mean(), rel=0.01)
    assert (whole["mean_uncertainty"] > 0).all()
    fitted = layers.to_image(viewer.layers[f"{base.options['name']} µa"])
    assert fitted["position"].values.tolist() == [2, 4]


def test_a_whole_regions_notes_repeat_no_caution():
    notes = ["sO₂: No energies.", "It is cut. sO₂: No energies. Too thin."]
    rows = pd.DataFrame({"label": [5, 6], "name": "kidney", "note": notes})
    assert region_notes(rows.assign(reliable_share=[0.5, 1]), ["No energies."]) == [
        "kidney 5: Only 50% of its volume has reliable values.",
        "kidney 6: It is cut.",
        "kidney 6: sO₂: Too thin.",
    ]


@pytest.mark.parametrize("z", [Z_MM, Z_MM[::-1], [0, 1, 2, 2.7, 4, 7, 8, 9]])
def test_a_volume_with_uneven_slices_keeps_their_slabs(window, z):
    z = np.array(z, float)
    axes = {"z": z, "y": np.arange(10) / 2, "x": np.arange(12) / 2}
    image = xr.DataArray(z[:, None, None] + np.zeros((10, 12)), axes)
    labels = xr.zeros_like(image, int).assign_attrs(quantity="labels")
    labels[2:6, 2:6, 3:7] = 2
    window.show(image.assign_attrs(quantity="pressure"), "volume"), window.show(labels, "labels")
    expected = [PRISM_MM3, np.average(z[2:6], weights=np.gradient(z)[2:6])]
    assert volumes(window)[["volume_mm3", "mean"]].values[0] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
def test_slices_are_not_measured_at_another_z_than_they_show(window):
    window.show(two_sweeps(), "µa")
    labels = window.measure.new_labels()
    for z_mm in (2, 3, 5, 7):
        draw_square(window, labels, z_mm)
    for entry, fault in (((0, 5), "moved"), ((0, 0), "stretched"), ((4, 0), "turned")):
        affine = np.eye(6)
        affine[entry] = 2  # as the transform tool does in an orthogonal view
        labels.affine = affine
        assert volumes(window).empty
        assert fault in window.measure.runner.message.text()
    labels.affine = np.eye(6) + np.diag([0, 0, 0, 0, 0.5], 1)  # in the plane, it may be moved
    assert volumes(window)["volume_mm3"].item() == PRISM_MM3
