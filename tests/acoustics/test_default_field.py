from dataclasses import replace

import numpy as np
import pytest
from truths import LINE, blob_scan, blob_signals, centroid

import napari_qpat as qpat
from napari_qpat.data.default_field import usual_grid
from napari_qpat.data.stored_array import StoredArray
from napari_qpat.pipeline.model_input import image_for
from napari_qpat.pipeline.reconstruction import grid_for

ARC = qpat.Probe.arc(256, 40.5, 270)
RING = qpat.Probe.arc(128, 40.5)
TRAVELLED_MM = 1.5 * np.arange(2031) / 40


def disc(radius, centre=(0, 0), probe=ARC):
    """The signals of a uniform disc, from the angle that it fills as seen from each element."""
    away = np.hypot(probe.x_mm - centre[0], probe.y_mm - centre[1])[:, None]
    travelled = TRAVELLED_MM + 0.01
    cosine = (away**2 + travelled**2 - radius**2) / (2 * away * travelled)
    return np.diff(np.arccos(np.clip(cosine, -1, 1)))


def half_width(rf, probe=ARC, **more):
    return qpat.Scan(rf, probe, 40, **more).suggested_grid().x_mm[1]


USUAL = half_width(np.zeros((256, 2030)))


@pytest.mark.parametrize("probe", [ARC, RING])
@pytest.mark.parametrize(
    ("radius", "centre"),
    [(13.5, (0, 0)), (20, (0, 0)), (10, (4, 0)), (10, (0, 4)), (10, (0, -4)), (3, (-12, -12))],
)
def test_a_sample_beyond_the_usual_field_is_held(radius, centre, probe, rng):
    rf = disc(radius, centre, probe)
    reach = radius + np.abs(centre).max()
    assert reach < half_width(rf + rng.normal(0, 0.01 * rf.max(), rf.shape), probe) < reach + 6


@pytest.mark.parametrize("probe", [ARC, RING])
@pytest.mark.parametrize(("radius", "centre"), [(12, (0, 0)), (9, (2, -2.5)), (1, (10.5, -10.5))])
def test_a_field_that_holds_the_sample_stays(radius, centre, probe):
    assert half_width(disc(radius, centre, probe), probe) == USUAL


def test_a_faint_outline_around_bright_vessels_is_held():
    rf = disc(14) / disc(14).max() + 5 * disc(1, (3, 2)) / disc(1, (3, 2)).max()
    assert half_width(rf) > 14


def test_a_wider_field_keeps_the_usual_pixels():
    scan = qpat.Scan(disc(15), ARC, 40)
    wide, usual = scan.suggested_grid(), usual_grid(scan)
    added = (wide.shape[1] - usual.shape[1]) // 2
    assert wide.x[added:-added] == pytest.approx(usual.x)


@pytest.mark.parametrize("radius", [10, 14])
@pytest.mark.parametrize(
    "nuisance", ["flash", "offset", "drift", "noise", "membrane", "echo", "channels", "all"]
)
def test_what_is_not_the_sample_changes_nothing(nuisance, radius, rng):
    clean = disc(radius) / disc(radius).max()
    rf, time_us = clean.copy(), np.arange(2030) / 40
    if nuisance in ("flash", "all"):
        rf += 500 * np.exp(-time_us) * np.cos(2 * np.pi * 2 * time_us)
    if nuisance in ("offset", "all"):
        rf += rng.uniform(900, 1100, (256, 1))
    if nuisance in ("drift", "all"):
        rf += 3 * np.exp(-time_us / 20)
    if nuisance in ("noise", "all"):
        rf += rng.normal(0, 0.03, rf.shape)
    if nuisance in ("membrane", "all"):
        rf += 0.03 * disc(19) / disc(19).max()
    if nuisance in ("echo", "all"):
        rf -= 0.05 * np.roll(clean, 400, axis=1)
        rf[:, 1880] += 1  # from the elements, and far stronger
    if nuisance in ("channels", "all"):
        rf[[0, 40, 41, 42]] = 0
        rf[[100, 104, 108]] = rng.normal(0, 5, (3, 2030))
        rf[7, 300], rf[9] = np.inf, np.nan
    assert half_width(rf) == half_width(clean)


def test_noise_alone_keeps_the_usual_field(rng):
    assert half_width(rng.normal(size=(256, 2030))) == USUAL


def whole_body(read=None):
    """20 positions at two wavelengths. The body is 28 mm wide at one of them, and 18 elsewhere."""
    slim, wide = disc(9).astype(np.float32), disc(14).astype(np.float32)

    def pulse(number):
        if read is not None:
            read.append(number)
        return wide if number // 2 == 13 else slim

    rf = StoredArray.from_planes((20, 2, 256, 2030), np.dtype(np.float32), pulse)
    return qpat.Scan(rf, ARC, 40, positions_mm=np.arange(20.0), wavelengths_nm=[760, 850])


def test_one_field_serves_every_position_speed_and_route():
    read = []
    scan = whole_body(read)
    grid = scan.suggested_grid()
    assert grid.x_mm[1] > 14
    heard = len(read)
    assert {scan.at_speed(speed).suggested_grid() for speed in (1380, 1680)} == {grid}
    assert grid_for(scan) == grid
    assert len(read) == heard
    assert whole_body().at_speed(1680).single(0, 1).suggested_grid() == grid
    for image in (qpat.das(scan, lazy=True), image_for(scan, "ring"), qpat.dmas(scan.single(2))):
        assert image.x.values == pytest.approx(grid.x)


def test_a_field_that_is_given_reads_no_signals():
    read = []
    assert grid_for(whole_body(read), (-3, 3), (-3, 3)).spacing_mm == 0.075
    assert not read


def test_a_damaged_pulse_leaves_the_others_their_field():
    def pulse(number):
        if number == 1:
            raise qpat.InputError("damaged")
        return disc(14)

    assert half_width(StoredArray.from_planes((3, 256, 2030), np.dtype(float), pulse)) > 14


def test_sources_near_a_small_ring_are_in_the_picture():
    ring = qpat.Probe.arc(100, 15)
    image = qpat.das(blob_scan(ring, [(-8, 0), (0, 0), (8, 0)], samples=800))
    assert centroid(image.sel(x=slice(4, None))) == pytest.approx([8, 0], abs=0.05)


@pytest.mark.parametrize(("speed", "start", "depth"), [(1600, 0, 34.8), (1400, 10, 14.6)])
def test_a_line_holds_depths_that_only_its_own_speed_reaches(speed, start, depth):
    scan = blob_scan(LINE, [(1, depth)], speed=speed, start=start)
    assert centroid(qpat.das(scan)) == pytest.approx([1, depth], abs=0.1)
    midway = replace(scan, rf=blob_signals(LINE, [(1, 22)], speed=speed, start=start))
    assert midway.suggested_grid() == usual_grid(scan)


def test_measured_scans(shared_data):
    for name in ("Scan_9", "test_data.hdf5"):
        mouse = qpat.read_scan(shared_data / "patato" / name)
        assert mouse.suggested_grid().shape == (333, 333)
    for speed in (1440, 1500):  # its clutter and echoes do not count at a wrong speed either
        assert half_width(np.asarray(mouse.rf), mouse.probe, speed_of_sound=speed) < 18
    cylinder = np.load(shared_data / "cambridge-phantom" / "sinogram.npz")["rf"]
    assert 15 < half_width(cylinder, mouse.probe, speed_of_sound=1489) < 21
