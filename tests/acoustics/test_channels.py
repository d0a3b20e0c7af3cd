from dataclasses import replace

import numpy as np
import pytest
from truths import RING, blob_scan

import napari_qpat as qpat
from napari_qpat.acoustics.channels import channels


def test_dead_clipped_and_broken_channels_are_told_from_sound_ones(rng):
    scan = blob_scan(RING, [(3, -2), (-5, 1)])
    rf = np.round(2000 + 1500 * scan.rf / scan.rf.max() + rng.normal(0, 3, scan.rf.shape))
    rf[:, 8:16] = 4095  # the laser's flash
    assert channels(replace(scan, rf=rf)).faults() == ""
    rf[7], rf[8], rf[20, 400] = 2000, rng.normal(2000, 3, 900), np.nan
    rf[40] = np.clip(2000 + 4 * (rf[40] - 2000), 0, 4095)
    assert channels(replace(scan, rf=rf)).faults() == "Dead: 7-8. Clipped: 40. Not finite: 20."


def test_the_spectrum_peaks_at_a_tones_frequency():
    tone = 9 + np.sin(2 * np.pi * 3 * np.arange(400) / 40)
    frequency, level = channels(qpat.Scan(tone[None], qpat.Probe.line(1, 1), 40)).spectrum(0)
    assert frequency[level.argmax()] == pytest.approx(3)


def test_a_healthy_scanner_has_no_faults(shared_data):
    assert channels(qpat.read_scan(shared_data / "patato" / "Scan_9")).faults() == ""
