"""Truths, labels and a result's variables, laid on an image."""

import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.measure.comparison import absolute_error

BLOOD = np.array([0.316, 0.417, 0.527])
"""µa in 1/mm of 150 g/L of haemoglobin at an sO₂ of 0.8, from Prahl's table."""
MUA = qpat.as_image(BLOOD[None, :, None, None] * np.ones((2, 1, 6, 8)), 0.5, "absorption")
MUA = MUA.assign_coords(wavelength=[700, 760, 850])
LABELS = np.repeat([[1, 2]], 4, 1).repeat(6, 0)


def in_unit(image, unit, factor):
    return (factor * image).assign_attrs(units=unit)


def test_a_truth_goes_by_wavelength_and_is_converted():
    truth = in_unit(MUA.isel(wavelength=[2, 0, 1]), "cm**-1", 10)
    assert qpat.tissue_table(MUA, LABELS, truth)["mre"].values == pytest.approx(0, abs=1e-12)
    with pytest.raises(qpat.InputError, match="is for 700 nm"):
        qpat.tissue_table(MUA, LABELS, MUA.isel(wavelength=0))
    with pytest.raises(qpat.InputError, match="no stated unit"):
        qpat.tissue_table(MUA.drop_attrs(deep=False), LABELS, truth)


def test_only_what_a_truth_covers_is_scored():
    plane = MUA[0, 0]
    table = qpat.tissue_table(plane, LABELS, 2 * plane[:, :3])
    assert table["mre"].tolist() == pytest.approx([0.5, np.nan], nan_ok=True)
    error = absolute_error(plane * LABELS, plane[:, :3]).values
    assert not error[:, :3].any()
    assert np.isnan(error[:, 3:]).all()


def test_mua_in_another_unit_is_unmixed_and_scored_as_what_it_is():
    per_cm = in_unit(MUA, "1/cm", 10)
    assert qpat.unmix_regions(per_cm, None)["thb"].values == pytest.approx(150, rel=0.01)
    assert qpat.unmix(per_cm).thb.values == pytest.approx(150, rel=0.01)
    tissues = {1: qpat.Tissue(reference=BLOOD[0])}
    assert qpat.tissue_table(per_cm[0, 0], LABELS, tissues=tissues)["mre"][0] < 1e-12


def test_a_variable_with_fewer_axes_serves_every_plane():
    reliable = (("x", "y"), LABELS.T == 1)
    result = xr.Dataset({"estimate": MUA, "reliable": reliable})
    assert qpat.tissue_table(result, LABELS)["reliable_share"].tolist() == [1, 0] * 6
    assert qpat.unmix_regions(result, LABELS)["so2"].isna().tolist() == [False, True] * 2


def test_a_label_outside_the_mask_is_named_but_not_in_the_live_table():
    result = xr.Dataset({"estimate": MUA.where(LABELS == 1), "mask": (("y", "x"), LABELS == 1)})
    for measure in (qpat.tissue_table, qpat.unmix_regions):
        with pytest.warns(qpat.InputWarning, match=r"without values: label 2\."):
            measure(result, LABELS)
    assert len(qpat.tissue_table(result, LABELS, quick=True)) == 12


def test_regions_are_unmixed_by_frame_and_a_pixel_of_two_labels_is_in_neither():
    image = (MUA * np.where(LABELS == 1, 1, 0.5)).assign_coords(frame=[3, 4])
    labels = np.zeros(MUA.shape, int)
    labels[0, 0], labels[0, 1, :, :4] = 5, 1  # frame 4: label 5 is left on the right
    labels[1, 2, :, :4] = 2**31 - 1
    table = qpat.unmix_regions(image, MUA.copy(data=labels).assign_coords(frame=[4, 3]))
    assert table[["frame", "label"]].values.tolist() == [[3, 2**31 - 1], [4, 5]]
    assert table["thb"].values == pytest.approx([150, 75], rel=0.01)
