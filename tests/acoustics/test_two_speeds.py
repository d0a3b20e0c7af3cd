import pytest
from spheres import OUTLINE, disc_scan

import napari_qpat as qpat
from napari_qpat.acoustics.two_speeds import focus_both


@pytest.mark.parametrize(("water", "sample", "span_deg"), [(1470, 1590, 360), (1530, 1480, 270)])
def test_both_speeds_are_found_from_a_wrong_start(water, sample, span_deg):
    scan, grid = disc_scan(water, sample, span_deg), qpat.Grid.square(18, 150)
    outside, inside = focus_both(scan, grid, 0, outline_mm=OUTLINE)
    assert outside == pytest.approx(water, abs=6)
    assert inside == pytest.approx(sample, abs=12)
