import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.acoustics.two_speeds import focus_both

RADIUS_MM = 9
OUTLINE = (RADIUS_MM * np.exp(2j * np.pi * np.arange(48) / 48)).view(float).reshape(-1, 2).tolist()


def disc_scan(water, sample, span_deg):
    """Spheres in a disc. Each ray's length within the circle is found exactly."""
    probe, rng = (
        qpat.Probe.arc(96, 25, span_deg, center_frequency_mhz=2.5),
        np.random.default_rng(1),
    )
    sources = 8 * np.sqrt(rng.random(12)) * np.exp(2j * np.pi * rng.random(12))
    rays = (probe.x_mm + 1j * probe.y_mm) - sources[:, None]
    ahead = (sources[:, None].conj() * rays / abs(rays)).real
    inside = np.sqrt(ahead**2 + RADIUS_MM**2 - abs(sources[:, None]) ** 2) - ahead
    arrival_us = 1000 * (inside / sample + (abs(rays) - inside) / water)
    early_us = arrival_us[..., None] - np.arange(600) / 20
    return qpat.Scan(np.sum(early_us * np.exp(-((early_us / 0.12) ** 2)), axis=0), probe, 20)


@pytest.mark.parametrize(("water", "sample", "span_deg"), [(1470, 1590, 360), (1530, 1480, 270)])
def test_both_speeds_are_found_from_a_wrong_start(water, sample, span_deg):
    scan, grid = disc_scan(water, sample, span_deg), qpat.Grid.square(18, 150)
    outside, inside = focus_both(scan, grid, 0, outline_mm=OUTLINE)
    assert outside == pytest.approx(water, abs=6)
    assert inside == pytest.approx(sample, abs=12)
