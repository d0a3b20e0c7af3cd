import os
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from torch_devices import TORCH_DEVICES
from truths import ARC, LINE, RING, around, blob_scan, blob_signals, ncc

import napari_qpat as qpat
from napari_qpat.acoustics import operator
from napari_qpat.acoustics.engines import choice
from napari_qpat.acoustics.engines.gpu import TorchEngine
from napari_qpat.acoustics.geometry import CELL, SoundSpeedModel, TimeAxis, trace_rays
from napari_qpat.acoustics.operator import Operator, WhitenedOperator

BANDED = {"center_frequency_mhz": 5, "bandwidth": 0.7, "element_width_mm": 0.2}
PROBES = {
    "ring": RING,
    "arc with a band": replace(ARC, **BANDED),
    "line with a band": replace(LINE, **BANDED),
    "measured response": replace(
        RING, impulse_response=[0, -0.3, 1, -0.6, 0.1], response_rate_mhz=20
    ),
    "one element": qpat.Probe([0.5], [-1]),
}
SQUARE = ((-1, 3), (1, 3), (1, 5), (-1, 5))
SPEEDS = {
    "one speed": SoundSpeedModel(1480),
    "two speeds": SoundSpeedModel(1480, 1560, SQUARE),
    "bone": SoundSpeedModel(1480, 3500, SQUARE),
}
GRID = qpat.Grid((-2, 2.3), (2, 5.7), 0.1)


@pytest.mark.parametrize("path", ["numba", *TORCH_DEVICES])
@pytest.mark.parametrize("speeds", SPEEDS)
@pytest.mark.parametrize("probe", PROBES)
def test_adjoint_matches_forward(probe, speeds, path, through_torch, rng):
    if path != "numba":
        through_torch(path)
    # The recording starts late and ends early, so it cuts the rays' window at both ends.
    curved = probe in ("ring", "arc with a band", "measured response")
    time_axis = TimeAxis(40, 11, 200) if curved else TimeAxis(40, 2.5, 120)
    model = WhitenedOperator(
        Operator(PROBES[probe], GRID, time_axis, SPEEDS[speeds], "cpu"), lambda f: 1 / (1 + f)
    )
    put, get = model.engine.put, model.engine.get
    image = rng.standard_normal(GRID.shape, np.float32)
    heard = get(model.forward(put(image)))
    signals = heard + heard.std() * rng.standard_normal(heard.shape, np.float32)
    back = get(model.adjoint(put(signals)))
    assert heard.any()
    assert np.vdot(heard.astype(float), signals) == pytest.approx(
        np.vdot(image.astype(float), back), rel=1e-4
    )


@pytest.mark.parametrize("spacing", [0.02, 0.1068, 0.107, 0.4])
def test_kernels_interpolate_exactly_with_elements_inside_the_grid(spacing, rng):
    """0.1068 mm is the widest pixel that the shuffles take."""
    probe = qpat.Probe(*rng.uniform(-10, 45, (2, 200)) * spacing, facing_deg=np.zeros(200))
    grid = qpat.Grid((0, 37 * spacing), (0, 35 * spacing), spacing)
    rays = trace_rays(probe, grid, TimeAxis(40, 0, 1000), SoundSpeedModel(1500))
    engine = choice.NumbaEngine(rays)
    distances = np.hypot(
        grid.x - probe.x_mm[:, None, None], grid.y[:, None] - probe.y_mm[:, None, None]
    )
    delays = distances * 40 / 1.5 - rays.offset
    traces, image = rng.standard_normal((200, 3, rays.window)), rng.standard_normal(grid.shape)
    summed = sum(
        np.interp(d, range(rays.window), t[2]) for d, t in zip(delays, traces, strict=True)
    )
    assert rays.narrow == (spacing < 0.107)
    assert np.allclose(engine.gather(traces)[2], summed, atol=5e-3)
    hats = np.maximum(1 - abs(delays[::9, ..., None] - np.arange(rays.window)), 0)
    assert np.allclose(engine.scatter(image)[::9], np.einsum("eyxs,yx->es", hats, image), atol=2e-3)


@pytest.mark.parametrize("frames", [6, 14, 16, 35])
@pytest.mark.parametrize("spacing", [0.09, 0.4])
def test_many_frames_are_summed_as_each_is_alone(spacing, frames, rng):
    """With weights, a second speed, and sizes that fill no tile, block or group of elements."""
    probe = qpat.Probe(*rng.uniform(-10, 45, (2, 7)) * spacing, facing_deg=np.zeros(7))
    grid = qpat.Grid((0, 37 * spacing), (0, 67 * spacing), spacing)
    speeds = SoundSpeedModel(1500, 1540, ((1, 1), (3, 1), (3, 4), (1, 4)))
    rays = trace_rays(probe, grid, TimeAxis(40, 0, 1000), speeds, lambda _, cosine: 2 + cosine)
    assert rays.narrow == (spacing < 0.1)
    engine = choice.NumbaEngine(rays)
    traces = rng.standard_normal((7, frames, rays.window), np.float32)
    images = engine.gather(traces)

    pixels = np.indices(grid.shape)
    expected = np.zeros(grid.shape)
    for element in range(7):
        extra, weight = (
            map_coordinates(table[element], pixels / CELL, order=1)
            for table in (rays.extra, rays.weights)
        )
        distance = np.hypot(grid.x - probe.x_mm[element], grid.y[:, None] - probe.y_mm[element])
        delay = distance * 40 / 1.5 + extra - rays.offset
        expected += weight * np.interp(delay, range(rays.window), traces[element, -1])
    assert np.allclose(images[-1], expected, atol=5e-3)
    alone = [engine.gather(traces[:, [frame]])[0] for frame in range(frames)]
    assert np.array_equal(images, alone)


@pytest.mark.skipif(
    os.uname().machine != "x86_64" if hasattr(os, "uname") else True, reason="x86 only"
)
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_kernels_on_older_processors(features, tmp_path):
    cpu = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    tests = [
        f"{__file__}::test_kernels_interpolate_exactly_with_elements_inside_the_grid[0.1068]",
        f"{__file__}::test_many_frames_are_summed_as_each_is_alone[0.09-14]",
        *(
            f"{Path(__file__).with_name('test_volume_operator.py')}::"
            f"test_kernels_interpolate_exactly_with_elements_inside_the_volume[{per_voxel}-130]"
            for per_voxel in (2.48, 5.7)
        ),
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:napari",
        "-p",
        "no:pytest-qt",
        *tests,
    ]
    run = subprocess.run(command, env=os.environ | cpu, capture_output=True, text=True)
    assert "4 passed" in run.stdout, run.stdout


@pytest.mark.parametrize("memory", [None, 2e6])
@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_torch_gives_what_numba_gives(device, memory, through_torch):
    single = blob_scan(PROBES["arc with a band"], [(0.5, 4)])
    scan = replace(single, rf=single.rf * np.arange(1, 4)[:, None, None])
    two_speeds = {"sample_speed": 1550, "outline_mm": SQUARE, "device": "cpu"}

    def images():
        return [
            qpat.das(scan, GRID, "modulated", device="cpu"),
            qpat.das(scan, GRID, "envelope", apodisation="hann", coherence=True, **two_speeds),
            qpat.dmas(single, GRID, device="cpu"),
            qpat.fista(single, GRID, 5, **two_speeds),
        ]

    expected = images()
    through_torch(device, memory)
    for ours, theirs in zip(images(), expected, strict=True):
        assert np.quantile(abs(ours - theirs), 0.999) < 2e-3 * float(abs(theirs).max())


def test_one_thread_at_a_time_is_in_torch_however_dask_runs(through_torch, monkeypatch):
    single = blob_scan(RING, [(0.5, 4)])
    scan = replace(single, rf=single.rf * np.arange(1, 5)[:, None, None])
    inside, crowds = set(), []

    def watched(method):
        def call(*arguments):
            inside.add(threading.get_ident())
            time.sleep(0.001)  # lets any other thread in
            crowds.append(len(inside))
            result = method(*arguments)
            inside.discard(threading.get_ident())
            return result

        return call

    def both(**lazy):
        return qpat.das(scan, GRID, device="cpu", **lazy) + qpat.fista(
            scan, GRID, 2, device="cpu", **lazy
        )

    through_torch("cpu")
    expected, stack = both(), both(lazy=True)
    for name in ("put", "get", "rfft", "irfft", "gather", "scatter"):
        monkeypatch.setattr(TorchEngine, name, watched(getattr(TorchEngine, name)))
    made = stack.compute(scheduler="threads", num_workers=4)
    assert max(crowds) == 1
    assert np.allclose(made, expected, atol=1e-4 * float(expected.max()))


@pytest.mark.parametrize("start", [0.0, 9.3])
def test_forward_matches_the_exact_wave_of_a_sphere(start):
    grid = around(3, -2, 0.8, 0.04)
    sheet = np.exp(-((grid.x - 3) ** 2 + (grid.y[:, None] + 2) ** 2) / (2 * 0.12**2))
    ours = Operator(
        RING, grid, TimeAxis(40, start, 900), SoundSpeedModel(1470), "cpu", operator.EXACT
    ).record(sheet)
    exact = blob_signals(RING, [(3, -2)], speed=1470, start=start)
    # ½·d/dρ of the arc integral √(2π)σ·exp(−ρ²/2σ²), times r₀/r.
    assert np.allclose(ours, exact * 20 * np.sqrt(2 * np.pi) / 0.12, atol=0.05 * ours.max())


def test_directivity_is_about_each_elements_own_normal():
    probe = qpat.Probe([0, 0, 0], [0, 0, 0], 5, None, 0.15, facing_deg=[90, 60, -90])
    grid = around(0, 10, 0.05, 0.02)
    rf = Operator(probe, grid, TimeAxis(40, 0, 400), SoundSpeedModel(1500), "cpu").record(
        np.ones(grid.shape)
    )
    oblique = np.cos(np.pi / 6) * np.sinc(0.15 / 0.3 * 0.5)
    assert abs(rf).max(1) / abs(rf).max() == pytest.approx([1, oblique, 0], abs=0.01)


def test_extra_delay_is_the_length_inside_a_concave_outline():
    notched = ((1, -1), (5, -1), (5, 1), (4, 1), (4, -0.5), (2, -0.5), (2, 1), (1, 1))
    grid = qpat.Grid((0.45, 6.45), (-0.05, 0.05), 0.1)
    for outline in (notched, notched[::-1]):
        rays = trace_rays(
            qpat.Probe([0], [0]), grid, TimeAxis(1.5, 0, 99), SoundSpeedModel(1500, 750, outline)
        )
        x = 0.5 + 0.1 * CELL * np.arange(rays.extra.shape[-1])
        assert rays.extra[0, 0] == pytest.approx(
            np.clip(x - 1, 0, 1) + np.clip(x - 4, 0, 1), abs=1e-5
        )


def test_response_is_recovered_from_a_point_source(rng):
    time_us = np.arange(900) / 40 - np.hypot(RING.x_mm - 2, RING.y_mm + 1)[:, None] / 1.5
    fine = np.arange(-64, 64) / 40

    def response(t):
        return np.exp(-((t / 0.15) ** 2)) * np.cos(2 * np.pi * 5 * t + 0.8)

    rf = (response(time_us + 1e-4) - response(time_us - 1e-4)) / 2e-4
    scan = qpat.Scan(rf + rng.normal(0, 1, rf.shape), RING, 40)
    assert ncc(qpat.estimate_response(scan).impulse_response, response(fine)) > 0.99
    with pytest.raises(qpat.InputError, match="point source"):
        qpat.estimate_response(replace(scan, rf=rng.normal(size=rf.shape)))
