import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from truths import ARC, LINE, RING, around, blob_scan, blob_signals, centroid, ncc

import napari_qpat as qpat
from napari_qpat.acoustics.geometry import TimeAxis
from napari_qpat.runtime.threads import one_core
from napari_qpat.simulation.scanner import record

METHODS = {
    "pressure": qpat.das,
    "envelope": partial(qpat.das, output="envelope"),
    "coherence": partial(qpat.das, coherence=True),
    "dmas": qpat.dmas,
    "fista": qpat.fista,
}
# A source on a pixel centre of 64 and 65 pixels, and a field that is no multiple of the pixel.
GRIDS = [
    qpat.Grid((1.375, 4.575), (8.475, 11.675), 0.05),
    qpat.Grid((1.375, 4.625), (8.975, 12.225), 0.05),
    qpat.Grid((1.975, 4.513), (8.475, 11.02), 0.05),
]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("probe", [ARC, LINE])
@pytest.mark.parametrize("method", METHODS)
def test_source_is_neither_mirrored_nor_shifted(method, probe, grid):
    image = METHODS[method](blob_scan(probe, [(3, 10)], start=2.0), grid)
    assert centroid(image) == pytest.approx([3, 10], abs=0.05 / 4)


def test_modulated_is_the_plain_sum_less_the_offset(rng):
    rf = rng.integers(30_000, 31_000, (len(LINE), 300), dtype=np.uint16)
    grid = qpat.Grid((-3, 4), (1, 14), 0.1)  # its far end is beyond the recording
    delays = np.hypot(grid.x - LINE.x_mm[:, None, None], grid.y[:, None]) * 40 / 1.5 - 40
    traces = np.pad(rf - rf.mean(1, keepdims=True), ((0, 0), (1, 1)))
    plain = sum(np.interp(d, range(-1, 301), t) for d, t in zip(delays, traces, strict=True))
    assert np.allclose(
        qpat.das(qpat.Scan(rf, LINE, 40, start_us=1), grid, "modulated"), plain, atol=1
    )


@pytest.mark.parametrize("method", [qpat.das, qpat.fista])
def test_a_whole_ring_returns_the_pressure_itself(method):
    """The arc integral of a disc is known in closed form."""
    probe, edges = qpat.Probe.arc(128, 20), (np.arange(901) - 0.5) * 1.5 / 40
    cosine = (20**2 + edges**2 - 2**2) / (2 * 20 * abs(edges))
    arcs = 3.0 * 2 * 20 * np.arccos(np.clip(cosine, -1, 1))
    image = method(
        qpat.Scan(np.tile(np.diff(arcs) / 2 / (1.5 / 40), (128, 1)), probe, 40), around(0, 0, 3)
    )
    assert float(image.sel(x=slice(-1, 1), y=slice(-1, 1)).mean()) == pytest.approx(3, rel=0.03)
    assert abs(float(image[:8, :8].mean())) < 0.06


@pytest.mark.parametrize("method", [qpat.das, qpat.fista])
def test_speed_of_sound_is_carried_through(method):
    scan = blob_scan(RING, [(1, 0.5)], speed=1470)
    right, wrong = (method(scan.at_speed(speed), around(0, 0, 3)) for speed in (1470, 1600))
    assert right.max() > 3 * wrong.max()
    assert (right.speed_of_sound, wrong.speed_of_sound) == (1470, 1600)


def test_traces_stay_with_their_elements(rng):
    scan, order = blob_scan(RING, [(1, 0.5)]), rng.permutation(len(RING))
    shuffled = qpat.Scan(scan.rf[order], qpat.Probe(RING.x_mm[order], RING.y_mm[order]), 40)
    images = [qpat.das(one, around(0, 0), apodisation="hann") for one in (scan, shuffled)]
    assert np.allclose(*images, atol=1e-3 * float(images[0].max()))


@pytest.mark.parametrize("samples", [800, 801])
def test_band_pass_keeps_amplitude_and_phase(samples):
    time, grid = np.arange(samples) / 40, qpat.Grid((-0.005, 0.005), (10, 20), 0.01)

    def passed(mhz):
        scan = qpat.Scan(np.sin(2 * np.pi * mhz * time)[None], qpat.Probe([0], [0]), 40)
        return qpat.das(scan, grid, "modulated", low_mhz=1, high_mhz=7).values[:, 0]

    assert np.allclose(passed(3), np.sin(2 * np.pi * 3 * grid.y / 1.5), atol=0.02)
    assert abs(passed(15)).max() < 0.01


def test_filters_run_along_time_in_a_square_recording():
    probe, rf = qpat.Probe.line(128, 0.1), np.zeros((128, 128))
    rf[40] = np.hanning(128) * np.sin(np.arange(128))
    scan, grid = qpat.Scan(rf, probe, 40), qpat.Grid((-4, 0), (1, 4), 0.05)
    assert qpat.das(scan, grid, "envelope", high_mhz=9).max() == pytest.approx(1, abs=0.05)
    assert not qpat.das(scan, grid, "envelope", high_mhz=9, excluded=[40]).any()


def test_aperture_turns_with_the_probe():
    turned = qpat.Probe(-ARC.y_mm, ARC.x_mm)
    options = {"acceptance_deg": 40, "apodisation": "hamming"}
    first = qpat.das(blob_scan(ARC, [(4, 1)]), around(0, 0, 6, 0.1), **options)
    second = qpat.das(blob_scan(turned, [(-1, 4)]), around(0, 0, 6, 0.1), **options)
    assert ncc(np.rot90(first, -1), second) > 0.999
    assert float(second.max()) == pytest.approx(float(first.max()), rel=0.01)


def test_acceptance_angle_shuts_out_oblique_sound():
    scan = qpat.Scan(np.sin(np.arange(900) / 9)[None], qpat.Probe([0], [0]), 40)
    image = qpat.das(scan, qpat.Grid((0, 12), (9, 11), 0.05), "envelope", acceptance_deg=30)
    assert image.sel(x=slice(0, 4.5)).min() > 0.9
    assert image.sel(x=slice(7.2, 12)).max() == 0


@pytest.mark.parametrize("method", ["coherence", "dmas"])
def test_nonlinear_methods_keep_the_peak_and_cut_the_streaks(method):
    scan = blob_scan(qpat.Probe.arc(16, 20), [(0, 0)])
    plain, clean = (METHODS[name](scan, around(0, 0, 3.025)) for name in ("pressure", method))
    assert float(clean.max()) == pytest.approx(float(plain.max()), rel=0.03)
    assert abs(clean[:30]).max() < 0.5 * abs(plain[:30]).max()


def test_fourier_agrees_with_das_and_refuses_a_ring():
    scan, grid = blob_scan(LINE, [(3, 10), (-2, 6)], start=1.0), qpat.Grid((-5, 6), (4, 12), 0.05)
    ours, das = (
        method(scan, grid, excluded=[5], low_mhz=0.5) for method in (qpat.fourier, qpat.das)
    )
    assert ncc(ours, das) > 0.98
    assert float(ours.max()) == pytest.approx(float(das.max()), rel=0.05)
    with pytest.raises(qpat.InputError, match="evenly spaced"):
        qpat.fourier(blob_scan(RING, [(0, 0)]))


@pytest.mark.parametrize("method", [qpat.das, qpat.fista])
def test_two_speeds_refocus_a_sample_in_water(method):
    # From the middle of a round sample, every ray has 8 mm of it and 12 mm of water.
    scan = blob_scan(RING, [(0, 0)], speed=20 / (8 / 1600 + 12 / 1480)).at_speed(1480)
    outline = [
        (8 * np.cos(a), 8 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 60, endpoint=False)
    ]
    two = method(scan, around(0, 0), sample_speed=1600, outline_mm=outline)
    assert two.max() > 0.8 * method(blob_scan(RING, [(0, 0)]), around(0, 0)).max()
    assert two.max() > 2 * method(scan, around(0, 0)).max()
    assert qpat.focus(scan, around(0, 0), outline_mm=outline) == pytest.approx(1600, abs=3)


@pytest.mark.parametrize("probe", [ARC, LINE])
def test_focus_finds_the_true_speed(probe):
    scan = blob_scan(probe, [(1, 6), (-1, 7.5), (0.3, 8)], speed=1543, size=0.06).at_speed(1500)
    assert qpat.focus(scan, around(0, 7, 2.5)) == pytest.approx(
        1543, abs=3.5 if probe.is_linear else 1
    )


def test_focus_admits_that_there_is_nothing_to_focus():
    with pytest.raises(qpat.InputError, match="into focus"):
        qpat.focus(qpat.Scan(np.zeros((64, 900)), RING, 40), around(0, 0))


def test_focus_averages_the_frames_that_a_reconstruction_would():
    """Each frame alone is drowned by an interference that cancels in the mean of a pair."""
    signals = blob_signals(RING, [(1, 0.5)], speed=1543)
    interference = 3 * blob_signals(RING, [(-1, 0)], speed=1450)
    rf = np.stack([interference, interference, signals + interference, signals - interference])
    scan, grid = qpat.Scan(rf, RING, 40), around(0, 0, 2, 0.08)
    assert qpat.focus(scan, grid, frame=3) == pytest.approx(1450, abs=2)
    assert qpat.focus(scan, grid, frame=3, average=2) == pytest.approx(1543, abs=2)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (qpat.das, {"device": "nonsense"}, "'nonsense' is not available"),
        (qpat.dmas, {"device": "nonsense"}, "'nonsense' is not available"),
        (qpat.fista, {"device": "nonsense"}, "'nonsense' is not available"),
        (qpat.focus, {"device": "nonsense"}, "'nonsense' is not available"),
        (qpat.fourier, {"device": "cpu"}, "device is not a setting"),
        (qpat.focus, {"sample_speed": 1550}, "outline"),
        (qpat.focus, {"output": "pressure"}, "output is not a setting"),
        (qpat.focus, {"frame": 0.5}, "whole number"),
        (qpat.das, {"lazy": -1}, "lazy is -1"),
        (qpat.das, {"lazy": "yes"}, "lazy is 'yes'"),
        (qpat.das, {"grid": 0}, "give a qpat.Grid"),
        (qpat.focus, {"grid": (10, 10)}, "give a qpat.Grid"),
        (qpat.estimate_response, {"grid": 0.1}, "give a qpat.Grid"),
    ],
)
def test_an_argument_that_cannot_be_used_is_refused(function, arguments, cause):
    with pytest.raises(qpat.InputError, match=cause):
        function(qpat.Scan(np.zeros((2, 64, 900)), LINE, 40), **arguments)


@pytest.mark.parametrize("grid", [None, around(0, 5)])
@pytest.mark.parametrize(
    "function", [qpat.das, qpat.dmas, qpat.fista, qpat.fourier, qpat.focus, qpat.estimate_response]
)
def test_elements_outside_the_plane_are_refused_by_name(function, grid):
    tilted = replace(LINE, z_mm=0.1 * LINE.x_mm, name="Tilted")
    with pytest.raises(qpat.InputError, match=r"Tilted .* 0\.63 mm from the imaging plane"):
        function(qpat.Scan(np.zeros((64, 900)), tilted, 40), grid)


def test_images_on_one_grid_share_no_coordinates():
    scan = blob_scan(RING, [(0, 0)])
    qpat.das(scan, around(0, 0)).x.attrs["units"] = "m"
    assert qpat.das(scan, around(0, 0)).x.attrs == {"units": "mm"}


@pytest.mark.parametrize("method", ["pressure", "envelope", "coherence", "dmas"])
def test_a_batch_holds_only_the_samples_that_its_rays_hear(method, rng):
    rf = rng.standard_normal((16, len(RING), 4000), np.float32)
    scan, grid = qpat.Scan(rf, RING, 40, polarity=1), qpat.Grid.square(2, 20)
    reconstruct = partial(METHODS[method], grid=grid, device="cpu")
    with one_core():
        reconstruct(scan)  # which compiles the kernels
        tracemalloc.start()
        stack = reconstruct(scan)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < rf.nbytes
    alone = reconstruct(replace(scan, rf=rf[5])).values
    np.testing.assert_allclose(stack[5], alone, atol=1e-5 * abs(alone).max())


def test_averaging_never_crosses_positions():
    rf = blob_signals(RING, [(0, 0)]) * np.array([1, 3, 5, 10, 20])[:, None, None]
    scan = qpat.Scan(rf, RING, 40, positions_mm=[1, 1, 1, 2, 2], times_s=[0, 1, 2, 3, 4])
    image = qpat.das(scan, around(0, 0), average=2)
    peaks = image.max(("y", "x")).values
    assert peaks / peaks[0] == pytest.approx([1, 2.5, 7.5], rel=1e-4)
    assert (image.position.values.tolist(), image.time.values.tolist()) == (
        [1, 1, 2],
        [0.5, 2, 3.5],
    )


@pytest.mark.parametrize("chunk", [True, 4, 7])
@pytest.mark.parametrize("lead", [(), (5,), (7, 3)])
def test_lazy_and_batched_stacks_equal_single_images(lead, chunk, rng):
    scan = qpat.Scan(rng.standard_normal((*lead, 64, 600)), RING, 40)
    whole, last = qpat.das(scan, around(0, 0)), (-1,) * len(lead)
    assert whole.dims == (*("frame", "wavelength")[: len(lead)], "y", "x")
    assert np.allclose(qpat.das(scan, around(0, 0), lazy=chunk), whole, atol=1e-5)
    assert np.allclose(
        qpat.das(replace(scan, rf=scan.rf[last]), around(0, 0)), whole[last], atol=1e-5
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_bad_sample_is_reported_and_does_not_spread(method):
    scan = blob_scan(RING, [(0, 0)])
    clean = METHODS[method](scan, around(0, 0))
    scan.rf[3, 100], scan.rf[9, 800] = np.nan, np.inf
    with pytest.warns(qpat.InputWarning, match="2 sample"):
        assert ncc(METHODS[method](scan, around(0, 0)), clean) > 0.9999


@pytest.mark.parametrize("method", METHODS)
def test_silence_gives_zeros(method):
    assert not METHODS[method](qpat.Scan(np.full((64, 900), 7, "i2"), RING, 40), around(0, 0)).any()


@pytest.mark.parametrize("method", [qpat.das, qpat.fista])
def test_impossible_jobs_are_refused(method):
    scan = blob_scan(RING, [(0, 0)])
    with pytest.raises(qpat.InputError, match="recording covers"):
        method(scan, around(200, 0))
    huge = replace(scan, rf=np.broadcast_to(scan.rf, (10_000, *scan.rf.shape)))
    with pytest.raises(qpat.InputError, match="GB of memory"):
        method(huge, around(0, 0, 8, 0.001))


@pytest.fixture(scope="module")
def vessels():
    fine = around(0, 0, 4, 0.04)
    truth = 1.0 * (abs(np.hypot(fine.x - 1, fine.y[:, None]) - 2) < 0.12) + (
        abs(fine.x + 2.5) < 0.2
    )
    probe = replace(qpat.Probe.arc(128, 20, 270), center_frequency_mhz=5, bandwidth=0.6)
    scan = record(truth, fine, probe, TimeAxis(40, 0, 900), 1500)
    noise = np.random.default_rng(0).normal(0, scan.rf.max() / 50, scan.rf.shape)
    return (
        replace(scan, rf=scan.rf + noise),
        around(0, 0, 4, 0.08),
        truth.reshape(100, 2, 100, 2).mean((1, 3)),
    )


def test_fista_beats_das_and_lowers_its_residual(vessels):
    scan, grid, truth = vessels
    reports = []
    with qpat.watch(reports.append):
        image = qpat.fista(scan, grid)
    residuals = [report.loss for report in reports if report.task == "FISTA"]
    assert ncc(image, truth) > max(0.9, ncc(qpat.das(scan, grid), truth) + 0.2)
    assert image.min() >= 0
    assert len(residuals) < 150
    assert residuals[-1] < 0.5 * residuals[0]


def test_each_penalty_does_what_it_says(vessels):
    scan, grid, _ = vessels
    none = {"tv": 0, "l1": 0, "non_negative": False}
    free, l1, l2, tv = (
        qpat.fista(scan, grid, 20, **none | one).values
        for one in ({}, {"l1": 3}, {"l2": 3}, {"tv": 3})
    )
    assert free.min() < 0
    assert np.mean(l1 == 0) > 0.3 > np.mean(free == 0)
    assert np.linalg.norm(l2) < 0.9 * np.linalg.norm(free)
    assert abs(np.diff(tv)).sum() < 0.8 * abs(np.diff(free)).sum()


def test_fista_shares_one_weight_and_ignores_the_overall_scale(vessels):
    scan, grid, _ = vessels
    reports = []
    with qpat.watch(reports.append):
        single = qpat.fista(scan, grid, 12)
    assert sum(report.task == "FISTA" for report in reports) == 12
    assert np.allclose(
        qpat.fista(replace(scan, rf=1e6 * scan.rf), grid, 12) / 1e6, single, atol=1e-3
    )
    # With a weight of its own, the faint frame would be an exact copy at a thousandth.
    pair = qpat.fista(replace(scan, rf=np.stack([scan.rf, 1e-3 * scan.rf])), grid, 12)
    assert pair[1].max() < 1e-4 * pair[0].max()
