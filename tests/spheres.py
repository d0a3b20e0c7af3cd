"""The exact signals of small Gaussian spheres, at elements anywhere in space."""

import numpy as np

import napari_qpat as qpat

RATE_MHZ, SAMPLES, WIDTH_MM = 20.0, 1000, 0.25


def sphere_signals(positions_mm, centres_mm, samples=SAMPLES):
    """``(element, sample)`` at 1500 m/s, with a little noise."""
    travelled = np.arange(samples) / RATE_MHZ * 1.5
    rf = np.random.default_rng(0).normal(0, 5e-5, (len(positions_mm), samples))
    for centre in centres_mm:
        distance = np.linalg.norm(np.subtract(positions_mm, centre), axis=1)[:, None]
        ahead = distance - travelled
        rf += ahead / distance * np.exp(-0.5 * (ahead / WIDTH_MM) ** 2)
    return rf.astype(np.float32)


def spheres_scan(probe, centres_mm):
    return qpat.Scan(sphere_signals(probe.positions_mm, centres_mm), probe, RATE_MHZ)


def brightest_mm(volume):
    """The (x, y, z) of a volume's greatest value."""
    volume = volume.squeeze().compute()
    peak = volume[volume.argmax(...)]
    return [float(peak[axis]) for axis in "xyz"]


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
