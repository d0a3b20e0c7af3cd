"""A batch measures the labels in work that the viewer saved."""

from dataclasses import replace

import numpy as np
import pytest
from studies import GRID, recipe, write_scan

import napari_qpat as qpat
from napari_qpat.gui import hooks, layers
from napari_qpat.gui.label_sources import blank_labels
from napari_qpat.gui.ownership import lend, scan_identity
from napari_qpat.gui.tissue_layers import update_tissues
from napari_qpat.gui.workspace import capture_workspace
from napari_qpat.io.workspace import write_workspace
from napari_qpat.pipeline import execution

SOURCES = {"a": (2.0, -1.0), "b": (4.0, -3.0)}


@pytest.fixture
def scans(tmp_path):
    return {name: write_scan(tmp_path / f"scans/{name}.hdf5", at) for name, at in SOURCES.items()}


def paint(viewer, path, name="tissues", frame=None, label=1):
    """Opens a scan, and labels the pixels round its peak. Returns the layers and their mean."""
    image = qpat.das(qpat.read_scan(path), GRID)
    image = image if frame is None else image.isel(frame=[frame])
    (base,) = layers.add(viewer, [layers.layer_data(image, path.stem)])
    (labels,) = layers.add(viewer, [blank_labels(base)])
    plane = image.values[0, 0]
    labels.data[..., plane > plane.max() / 2] = label
    labels.name = name
    return base, labels, plane[plane > plane.max() / 2].mean()


def save(viewer, path, panels=None):
    write_workspace(capture_workspace(viewer.layers, panels)[0], path)
    return path


def run(tmp_path, labels):
    return qpat.run_recipe(recipe(), tmp_path / "scans", tmp_path / "out", labels=labels)


def means(study):
    return study.table.query("frame == 0").set_index("scan")["mean"].to_dict()


@pytest.mark.parametrize("given", ["work/monday.qpat", "work"])
def test_each_scan_gets_the_labels_that_were_drawn_on_it(
    viewer, scans, tmp_path, given, monkeypatch
):
    expected = {}
    for name, path in scans.items():
        base, labels, expected[name] = paint(viewer, path)
        update_tissues(labels, {1: qpat.Tissue(name="liver")})
    for layer in (base, labels):  # moved together, they still belong where they were drawn
        layer.translate = np.add(layer.translate, [0] * (layer.ndim - 1) + [7])
    save(viewer, tmp_path / "work/monday.qpat")
    study = run(tmp_path, tmp_path / given)
    assert means(study) == pytest.approx(expected, rel=1e-4)
    assert set(study.table["name"]) == {"liver"}

    labels.opacity = 0.9
    save(viewer, tmp_path / "work/monday.qpat")
    monkeypatch.delattr(execution, "measure_result")
    assert not run(tmp_path, tmp_path / given).failed


def test_labels_of_another_scan_and_rival_layers_are_refused(viewer, scans, tmp_path):
    _, _, expected = paint(viewer, scans["a"], "first")
    work = save(viewer, tmp_path / "work.qpat")
    (failed,) = run(tmp_path, work).failed
    assert "no labels that were drawn on b" in failed.cause

    (other,) = layers.add(viewer, hooks.read_layers(scans["b"]))
    lend(viewer.layers["first"], scan_identity(other), None)
    assert set(means(run(tmp_path, save(viewer, work)))) == {"a", "b"}

    paint(viewer, scans["a"], "second", label=2)
    with pytest.warns(qpat.InputWarning, match="“first” in .* and “second” in .* are all for a"):
        run(tmp_path, save(viewer, work))
    study = run(tmp_path, save(viewer, work, {"measure": {"labels": "second"}}))
    assert study.table.query("scan == 'a'")["label"].tolist() == [2, 2]
    assert means(study)["a"] == pytest.approx(expected, rel=1e-4)


def test_layers_that_were_drawn_slice_by_slice_are_joined(viewer, tmp_path):
    scan = qpat.read_scan(write_scan(tmp_path / "flat.hdf5", frames=3))
    qpat.write_scan(replace(scan, positions_mm=[5.0, 6.0, 7.0]), path := tmp_path / "scans/a.hdf5")
    expected = [paint(viewer, path, f"slice {frame}", frame)[2] for frame in (0, 2)]
    table = run(tmp_path, save(viewer, tmp_path / "work.qpat")).table
    assert table["position_mm"].tolist() == [5, 7]
    assert table["mean"].tolist() == pytest.approx(expected, rel=1e-4)


def test_labels_that_were_moved_count_where_they_lay(viewer, scans, tmp_path):
    scans.pop("b").unlink()
    base, labels, _ = paint(viewer, scans["a"])
    labels.translate = np.add(labels.translate, [0, 3 * GRID.spacing_mm])
    expected = base.data[0, 0][np.roll(labels.data, 3, axis=-1) > 0].mean()
    work = save(viewer, tmp_path / "work.qpat")
    assert means(run(tmp_path, work))["a"] == pytest.approx(expected, rel=1e-4)
    labels.rotate = 20
    with pytest.warns(qpat.InputWarning, match="turned against its image"):
        run(tmp_path, save(viewer, work))


def test_a_volumes_labels(viewer, tmp_path):
    values = np.arange(4 * 5 * 6.0).reshape(4, 5, 6)
    volume = qpat.as_image(values, 0.5, "pressure").rename(frame="z")
    qpat.write_images(volume.assign_coords(z=[1.0, 2, 3, 4]), path := tmp_path / "scans/a.nc")
    (base,) = layers.add(viewer, hooks.read_layers(path))
    (labels,) = layers.add(viewer, [blank_labels(base)])
    labels.data[1:3, ..., 1:3, 2:5] = 1
    work = save(viewer, tmp_path / "work.qpat")
    study = qpat.run_recipe({"version": 2, "steps": ["images"]}, path, tmp_path / "o", labels=work)
    found = study.table[["volume_mm3", "mean"]].values.tolist()
    assert found == [pytest.approx([3, values[1:3, 1:3, 2:5].mean()])]
