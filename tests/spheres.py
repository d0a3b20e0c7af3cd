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
