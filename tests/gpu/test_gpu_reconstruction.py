"""Reconstruction on a GPU gives the CPU's images, in batches, without waiting inside a loop."""

import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from spheres import spheres_scan
from truths import blob_signals

import napari_qpat as qpat
from napari_qpat.acoustics.engines import gpu as torch_engine
from napari_qpat.acoustics.geometry import SoundSpeedModel, TimeAxis, trace_rays
from napari_qpat.acoustics.penalty import Penalty
from napari_qpat.acoustics.proximal import StoppingRule, iterate_in_runs
from napari_qpat.acoustics.signals import PreprocessedSignals
from napari_qpat.data.history import read_provenance
from napari_qpat.data.stored_array import StoredArray
from napari_qpat.errors import collecting_warnings
from napari_qpat.settings.reconstruction import PulseCorrections

ARC = qpat.Probe.arc(96, 20, 270, center_frequency_mhz=3, bandwidth=1.4)
GRID = qpat.Grid((-2, 2.3), (-2, 1.7), 0.1)
SQUARE = ((-1, -1), (1, -1), (1, 1), (-1, 1))


def counts(frames=5, probe=ARC, dtype=np.uint16):
    """Frames of unlike sources, as a digitiser stores them: with an offset, drift and noise."""
    rng = np.random.default_rng(0)
    rf = np.stack(
        [
            blob_signals(probe, rng.uniform(-1.5, 1.5, (1 + frame, 2)), size=0.12 * (1 + frame % 4))
            for frame in range(frames)
        ]
    )
    drift = np.linspace(-20, 20, rf.shape[-1]) * rng.normal(size=(len(probe), 1))
    offset = 40_000 if dtype == np.uint16 else 300
    rf = (offset + 2e5 * rf + drift + rng.normal(0, 3, rf.shape)).astype(dtype)
    energy = 1 + 0.1 * np.arange(frames)[:, None]
    return qpat.Scan(rf, probe, 40, polarity=1, pulse_energy=energy)


def assert_alike(ours, theirs, share):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    for frame, expected in zip(ours, theirs, strict=True):
        assert np.linalg.norm(frame - expected) <= share * np.linalg.norm(expected)


METHODS = {
    "pressure": qpat.das,
    "modulated": partial(qpat.das, output="modulated"),
    "envelope": partial(qpat.das, output="envelope", coherence=True, apodisation="hann"),
    "two speeds": partial(qpat.das, sample_speed=1550, outline_mm=SQUARE, low_mhz=0.5),
    "dmas": qpat.dmas,
    "fista in runs": qpat.fista,
    "fista, plain": partial(qpat.fista, iterations=12, l2=1, non_negative=False),
    "fista, few elements": partial(qpat.fista, excluded=tuple(n for n in range(96) if n % 12)),
}


@pytest.mark.parametrize("method", METHODS)
def test_a_frame_is_the_cpus_in_any_batch(method, gpu, monkeypatch):
    scan, run = counts(), METHODS[method]
    together = run(scan, GRID, device=gpu)
    assert read_provenance(together).reconstruction.on_gpu
    assert_alike(together, run(scan, GRID, device="cpu"), 2e-3)
    monkeypatch.setattr(torch_engine, "_MOST_FRAMES", 2)  # the last frame is alone
    assert_alike(run(scan, GRID, device=gpu), together, 2e-4)


@pytest.mark.parametrize(
    "method",
    [
        qpat.das,
        partial(qpat.das, output="envelope", coherence=True),
        partial(qpat.fista, iterations=3),
    ],
)
def test_a_volume_is_the_cpus(method, gpu):
    single = spheres_scan(qpat.Probe.bowl(48, 20), [(0.5, 0, 0.3)])
    scan = replace(single, rf=single.rf * np.arange(1, 3)[:, None, None])
    grid = qpat.Grid((-1, 1.4), (-1, 1), 0.2, z_mm=(-1, 0.8))
    assert_alike(method(scan, grid, device=gpu), method(scan, grid, device="cpu"), 2e-3)


def test_a_volume_goes_to_a_gpu_only_if_that_is_named(mock_gpu, monkeypatch):
    monkeypatch.setattr("napari_qpat.acoustics.engines.choice._SMALL_JOB", 0)
    scan = spheres_scan(qpat.Probe.bowl(48, 20), [(0.5, 0, 0.3)])
    volume = partial(qpat.das, scan, qpat.Grid((-1, 1), (-1, 1), 0.2, z_mm=(-1, 1)))
    images = qpat.das(counts(1), GRID), volume(), volume(device="cuda")
    assert [read_provenance(one).reconstruction.on_gpu for one in images] == [True, False, True]


def padded(scan):
    return replace(scan, rf=np.pad(scan.rf, ((0, 0), (0, 0), (0, 50))))


SIGNALS = {
    "unsigned": (counts, {}, True),
    "signed": (partial(counts, dtype=np.int16), {"excluded": (0, 7)}, True),
    "single precision": (partial(counts, dtype=np.float32), {}, True),
    "double precision": (partial(counts, dtype=np.float64), {}, False),
    "big-endian": (partial(counts, dtype=">i2"), {}, False),
    "averaged": (counts, {"average": 2}, False),
    "padded": (lambda: padded(counts()), {}, False),
    "time gain": (lambda: replace(counts(), time_gain=np.linspace(1, 3, 900)), {}, True),
}


@pytest.mark.parametrize("window", [(0, None), (-30, 500), (700, 400)])
@pytest.mark.parametrize("kind", SIGNALS)
def test_signals_are_corrected_on_the_device_as_on_the_host(kind, window, gpu, monkeypatch):
    make, settings, is_corrected_there = SIGNALS[kind]
    signals = PreprocessedSignals(make(), PulseCorrections(**settings))
    rays = trace_rays(signals.probe, GRID, signals.time_axis, SoundSpeedModel(1500))
    engine, pulses = torch_engine.TorchEngine(rays, gpu), range(1, 3)
    expected = signals.read(pulses, *window)
    if is_corrected_there:
        monkeypatch.delattr("napari_qpat.acoustics.signals._add_centred")
    traces = engine.get(signals.read_for(engine, pulses, *window)())
    np.testing.assert_allclose(traces, expected, atol=0.01)  # of one count


def test_a_bad_sample_is_left_out_and_told_of_from_the_reading_thread(gpu, monkeypatch):
    scan = counts(dtype=np.float32)
    scan.rf[3, 5, 500] = np.nan
    monkeypatch.setattr(torch_engine, "_MOST_FRAMES", 2)
    with collecting_warnings() as messages:
        image = qpat.das(scan, GRID, device=gpu)
    assert [message for message in messages if "1 sample(s) of frame 3" in message]
    with pytest.warns(qpat.InputWarning):
        assert_alike(image, qpat.das(scan, GRID, device="cpu"), 2e-3)


def test_the_next_batch_is_read_while_the_device_works(gpu, monkeypatch):
    scan, is_working, was_read = counts(4), threading.Event(), threading.Event()
    gather, overlaps = torch_engine.TorchEngine.gather, []

    def read(frame):
        if is_armed and frame == 2:
            overlaps.append(is_working.wait(10))
            was_read.set()
        return scan.rf[frame]

    def slow_gather(engine, windows):
        is_working.set()
        overlaps.append(was_read.wait(10))
        return gather(engine, windows)

    is_armed = False
    stored = replace(scan, rf=StoredArray.from_planes(scan.rf.shape, scan.rf.dtype, read))
    expected = qpat.das(stored, GRID, device=gpu)
    monkeypatch.setattr(torch_engine, "_MOST_FRAMES", 2)
    monkeypatch.setattr(torch_engine.TorchEngine, "gather", slow_gather)
    is_armed = True
    assert_alike(qpat.das(stored, GRID, device=gpu), expected, 1e-5)
    assert overlaps == [True] * 3


def test_a_long_recording_of_a_small_field_fits_the_memory():
    rays = trace_rays(ARC, GRID, TimeAxis(40, 0, 50_000), SoundSpeedModel(1500))
    batch = torch_engine.TorchEngine(rays, "cpu", memory=1e9).batch(50_000)
    spectra_bytes = 4 * len(ARC) * 50_000
    assert rays.window < 1000
    assert 8 * batch * spectra_bytes < 1e9


def test_a_full_card_is_an_error_with_a_remedy(mock_gpu, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(torch_engine, "_MOST_FRAMES", 2)
    monkeypatch.setattr(torch_engine.TorchEngine, "gather", fail)
    with pytest.raises(qpat.InputError, match="set the device to cpu"):
        qpat.das(counts(), GRID, device="cuda")
    assert not [one for one in threading.enumerate() if one.name.startswith("qpat-reader")]


@pytest.mark.parametrize("method", list(METHODS)[:5])
def test_a_batch_is_summed_with_one_wait_whatever_its_size(method, mock_gpu):
    few, many = (partial(METHODS[method], counts(n), GRID, device="cuda") for n in (2, 12))
    few()
    waits, *rest = mock_gpu.counted(many)
    assert waits == 1
    assert (waits, *rest) == mock_gpu.counted(few)


def test_plain_iterations_wait_once_in_ten_whatever_the_batch(mock_gpu):
    def cost(frames, iterations):
        scan = counts(frames)
        return np.array(mock_gpu.counted(lambda: qpat.fista(scan, GRID, iterations, device="cuda")))

    cost(6, 1)
    waits, uploads, operations = ten_more = cost(6, 20) - cost(6, 10)
    assert (waits, uploads) == (1, 1)
    assert operations < 10 * 300
    np.testing.assert_array_equal(cost(12, 20) - cost(6, 10), ten_more)


def test_a_run_waits_for_its_convergence_and_its_curvature_alone(mock_gpu):
    scan, reports = counts(6), []
    with qpat.watch(lambda report: reports.append((report.task, mock_gpu.waits.total()))):
        qpat.fista(scan, GRID, device="cuda")
    waits = np.diff([waited for task, waited in reports if task == "FISTA"])
    assert len(waits) > 1
    assert set(waits) == {2}


class Scaled:
    """Each pixel is heard on its own, with a gain that its likeness takes to be 1."""

    def __init__(self, gains):
        self.forward = self.adjoint = lambda values: gains * values
        self.step = 0 * gains + 1

    def __call__(self, images):
        return 1 * images


def test_frames_that_part_ways_end_as_they_would_alone(gpu):
    """One keeps full runs, two get shorter ones, two go on plainly, and one begins anew."""
    curvatures = np.array([0.9, 0.4, 1.3, 0.05, 1.95, 9, 1], np.float32)
    data = np.diag(np.float32([1, 2, 3, 4, 5, 6, 0]))

    def solved(put, data):
        model, step = Scaled(put(curvatures**0.5)), put(np.full(7, 0.1, np.float32))
        penalty, rule = Penalty(0, 0, 0, True), StoppingRule(300, 1e-4)
        *_, last = iterate_in_runs(model, model, put(data), lambda: step, penalty, rule)
        return last.images

    together = solved(lambda array: torch.from_numpy(array).to(gpu), data).cpu().numpy()
    np.testing.assert_allclose(together, data / curvatures**0.5, rtol=0.02)
    alone = np.concatenate([solved(np.asarray, frame[None]) for frame in data])
    np.testing.assert_allclose(together, alone, rtol=1e-5)
