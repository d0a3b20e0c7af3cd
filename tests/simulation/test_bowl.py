import numpy as np

import napari_qpat as qpat
from napari_qpat.simulation.bowl import bowl_sample


def test_the_bowls_signals_give_its_vessels_within_the_default_volume():
    sample = bowl_sample()
    truth = sample.truth
    edges = (-7.7, 7.7)
    volume = qpat.das(sample.scan, qpat.Grid(edges, edges, 0.14, z_mm=edges))
    is_vessel = truth.values > 0.3
    is_bright = volume.values >= np.sort(volume.values, axis=None)[-is_vessel.sum()]
    assert is_bright[is_vessel].mean() > 0.8
    assert truth[[0, -1]].max() == truth[:, [0, -1]].max() == truth[..., [0, -1]].max() == 0
    reach = truth.x[truth.max(("z", "y")) > 0.1]
    low, high = sample.scan.suggested_grid().x_mm
    assert low < reach.min() < reach.max() < high
