"""Saved work as format version 3 wrote it. It must open, whole, for ever."""

from pathlib import Path

import numpy as np
from napari.layers import Layer

from napari_qpat.gui.workspace import read_workspace_layers


def test_layers_keep_their_place_and_their_text():
    stored = read_workspace_layers(Path(__file__).with_name("stored") / "3" / "layers.qpat")
    labels, points = (Layer.create(*layer) for layer in stored)
    assert np.array_equal(labels.data, np.eye(3, 4))
    assert [*labels.scale, *labels.translate] == [0.5, 0.5, 1, 2]
    assert points.text.values.tolist() == ["vein"]
