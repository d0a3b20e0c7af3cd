"""The main path: calibrate on phantoms, then read each tissue's µa and sO₂."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.errors import InputError, collecting_warnings
from napari_qpat.gui import hooks, layers, placement, samples
from napari_qpat.gui.fit_table import row_notes
from napari_qpat.gui.known_mua import known_mua
from napari_qpat.gui.layer_record import layer_provenance, read_record
from napari_qpat.gui.phantoms import added_phantoms
from napari_qpat.gui.saved_panels import move_known_mua
from napari_qpat.gui.window import dock_panels
from napari_qpat.pipeline.findings import Findings
from napari_qpat.quantification.fit.phantoms import stated_phantoms


def test_from_phantoms_to_a_table_that_never_passes_for_newer_than_it_is(
    make_napari_viewer, calibrated, wait, tmp_path
):
    viewer, body = make_napari_viewer(), calibrated.body
    panels = dock_panels(viewer)
    calibrate, quantify = panels["Calibrate"], panels["Quantify"]
    layers.add(viewer, samples.phantom_layers(calibrated.known))
    *_, organs = layers.add(viewer, samples.mouse_layers(body))
    wait(viewer)
    assert "inferred" in quantify.advice.text()
    calibrate.run(), wait(viewer)
    calibrate.save(tmp_path / "scanner.json"), wait(viewer)
    assert quantify.calibration.menu.current_choice == "scanner.json"
    assert not quantify.advice.text()

    quantify.run(), wait(viewer)
    quantify.export(tmp_path / "table.csv"), wait(viewer)
    table = pd.read_csv(tmp_path / "table.csv")
    true = qpat.tissue_table(body.mua, body.labels)
    assert np.median(abs(table["mean"] / true["mean"] - 1)) < 0.25
    assert np.median(abs(table["so2"] - body.sample.so2[table["label"] - 1])) < 0.06
    assert set(table["level"]) == {"measured"}
    assert {"mouse µa", "mouse µa std", "mouse misfit"} <= {one.name for one in viewer.layers}
    details = layer_provenance(viewer.layers["mouse µa"]).estimation.details
    assert details["calibration"] in quantify.cautions.text()
    shown = quantify.view.table
    viewer.layers["mouse µa"].save(str(tmp_path / "mua.nc"), plugin="napari-qpat")
    saved = Findings.read(tmp_path / "mua.nc").oxygen()
    assert saved["so2"].values == pytest.approx(table["so2"][: len(saved)].values, nan_ok=True)

    def refused_for(cause):
        with pytest.raises(InputError, match=f"Out of date: {cause} changed"):
            quantify.export(tmp_path / "stale.csv")
        return not quantify.view.isEnabled()

    organs.paint((75, 75), 20)
    assert refused_for("the tissues")
    organs.undo()
    chosen, quantify.calibration.chosen = quantify.calibration.chosen, None
    assert refused_for("the calibration")
    quantify.calibration.chosen, quantify.musp.value = chosen, 1.1
    assert refused_for("the settings")
    quantify.musp.value = None
    panels["Measure"].autosave.save(tmp_path / "work.qpat"), wait(viewer)
    panels["Reconstruct"].speed.setValue(1450), wait(viewer)
    assert refused_for("the scan")
    quantify.scan.value = "phantom 1"
    calibrate.scan.value = "phantom 1"
    calibrate.musp.value = 2.0
    wait(viewer)
    assert quantify.view.table.empty
    assert "phantoms have changed" in calibrate.status.text()

    (tmp_path / "scanner.json").unlink()
    viewer = make_napari_viewer()
    panels = dock_panels(viewer)
    panels["Measure"].autosave.reopen(tmp_path / "work.qpat"), wait(viewer)
    assert panels["Quantify"].view.table.equals(shown)
    assert not panels["Quantify"].status.text()
    assert len(panels["Calibrate"].view.table) == 2
    assert not panels["Calibrate"].status.text()


def test_a_calibration_serves_reconstruction_and_only_its_own_probe(
    viewer, dock, calibrated, mice, wait
):
    quantify, reconstruct = dock("Quantify"), dock("Reconstruct")
    (layer,) = layers.add(viewer, [hooks.scan_layer(calibrated.phantom.scan)])
    reconstruct.calibration.open(calibrated.path), wait(viewer)
    assert read_record(layer).scan.probe == qpat.read_scanner(calibrated.path).probe
    reconstruct.calibration.chosen = None
    reconstruct.calibration.picked.emit(), wait(viewer)
    assert read_record(layer).scan.probe == calibrated.virtual.probe

    (other,) = layers.add(viewer, [hooks.scan_layer(mice[1])])
    reconstruct.calibration.open(calibrated.path), wait(viewer)
    assert "for another probe" in reconstruct.runner.message.text()
    assert (reconstruct.calibration.chosen, read_record(other).scan.probe) == (None, mice[1].probe)
    quantify.calibration.chosen = quantify.calibration.listed[0]
    with pytest.raises(InputError, match="for another probe"):
        quantify.run()


def test_a_found_outline_and_a_typed_spectrum_calibrate_score_and_pin(
    viewer, dock, calibrated, wait
):
    case = calibrated.known[0]
    rf = np.tile(case.scan.rf, (3, 2, 1, 1))
    scan = replace(case.scan, rf=rf, wavelengths_nm=[760, 850], positions_mm=[1, 2, 3])
    calibrate, infer = dock("Calibrate"), dock("Infer")
    (layer,) = layers.add(viewer, [hooks.scan_layer(scan)])
    viewer.dims.set_point(0, 3)  # mm
    calibrate.find_outline(), wait(viewer)
    parts = calibrate.parts.layer
    area = np.count_nonzero(parts.data) * np.prod(parts.scale[-2:])
    assert area == pytest.approx(np.count_nonzero(case.labels) * case.grid.spacing_mm**2, rel=0.06)
    with pytest.raises(InputError, match="background has no known µa"):
        calibrate.add()
    for index, mua in enumerate((0.012, 0.009)):
        viewer.dims.set_point(2, index)
        assert calibrate.tools.fields.reference.value is None
        calibrate.tools.fields.reference.value = mua
    calibrate.musp.value = 1.0
    calibrate.add()

    stated = stated_phantoms(added_phantoms(viewer)[0].stated(), scatter_power=0)
    assert [(one.frame, one.wavelength_nm) for one in stated] == [(2, 760), (2, 850)]
    assert [one.mua.item() for one in stated] == pytest.approx([0.012, 0.009])
    infer.pins.pinned.value = [1]
    assert (infer.settings().known_mua, infer.settings().known_at_nm) == ({1: 0.009}, 850)
    flat = xr.full_like(layers.to_image(layer).compute(), 0.018)
    flat = flat.assign_attrs(quantity="absorption", units="1/mm")
    (estimate,) = layers.add(viewer, [layers.layer_data(flat, "flat", layer)])
    scores = placement.to_subject(viewer, estimate, parts).table()
    assert scores["mre"].tolist() == pytest.approx([0.5, 1.0])


def test_a_scan_with_fewer_wavelengths_is_not_hidden_behind_another(viewer, dock, calibrated):
    panel = dock("Calibrate")
    _, mouse, organs = layers.add(viewer, samples.mouse_layers(calibrated.body))
    viewer.dims.set_point(1, 1)
    (phantom,) = layers.add(viewer, [hooks.scan_layer(calibrated.phantom.scan)])
    panel.scan.reveal()
    assert ([one for one in viewer.layers if one.visible], viewer.dims.point[1]) == ([phantom], 0)
    panel.scan.layer = mouse
    panel.scan.reveal()
    assert [one for one in viewer.layers if one.visible] == [mouse, organs]
    assert panel.parts.layer == organs


def test_each_reason_for_a_blank_is_said_once_with_its_tissues():
    rows = pd.DataFrame({"label": [1, 2, 3], "name": ["liver", "vein", "dye"], "so2": np.nan})
    notes = ["Poor fit. sO₂: Poor fit. Too thin."] * 2 + ["Poor fit. sO₂: No blood."]
    rows = rows.assign(reliable_share=[1, 0, 1], note=notes)
    assert list(row_notes(rows, ["Poor fit."])) == [
        "liver, vein: No sO₂: Too thin.",
        "vein: No pixel is reliable, so µa is withheld.",
        "dye: No sO₂: No blood.",
    ]


def test_the_pins_of_earlier_work_become_their_tissues_known_mua(calibrated):
    chosen, other = (layers.layer_data(calibrated.phantom.labels, name) for name in "ab")
    other.options["metadata"]["qpat_pins"] = {"known_mua": [[2, 0.3]], "grueneisen": []}
    chosen.options["metadata"]["qpat_pins"] = {"known_mua": [[1, 9.0]], "grueneisen": []}
    infer = {"labels": "a", "known_mua": [[1, 0.02]], "known_at_nm": 760.0}
    with collecting_warnings() as notes:
        move_known_mua([chosen, other], infer)
    found = [known_mua(one.options["metadata"]["qpat"]) for one in (chosen, other)]
    assert found == [{1: {760: 0.02}}, {2: {760: 0.3}}]
    assert (infer, notes) == ({"labels": "a", "pinned": [1]}, [])
    assert other.options["metadata"]["qpat_pins"]["pinned"] == [2]
