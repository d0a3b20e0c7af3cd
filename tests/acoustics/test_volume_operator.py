"""The kernels and the operator of volumes, on both engines."""

from dataclasses import replace

import numpy as np
import pytest
from spheres import spheres_scan
from torch_devices import TORCH_DEVICES

import napari_qpat as qpat
from napari_qpat.acoustics import operator
from napari_qpat.acoustics.engines.choice import engine_on
from napari_qpat.acoustics.geometry import (
    Directivity,
    SoundSpeedModel,
    TimeAxis,
    trace_volume_rays,
)
from napari_qpat.acoustics.operator import Operator, WhitenedOperator
from napari_qpat.acoustics.penalty import Penalty
from napari_qpat.acoustics.proximal import StoppingRule, iterate

BOWL = qpat.Probe.bowl(40, 15)
PROBES = {
    "bowl": BOWL,
    "matrix with a band": qpat.Probe.matrix(
        6, 5, 1, center_frequency_mhz=3, bandwidth=0.7, element_width_mm=0.4, facing=(0, 0, 1)
    ),
    "wide elements": replace(BOWL, center_frequency_mhz=4, element_width_mm=3),
}
GRID = qpat.Grid((-2, 2.2), (-1, 2.6), 0.2, z_mm=(-0.4, 3.4))


@pytest.mark.parametrize("path", ["numba", *TORCH_DEVICES])
@pytest.mark.parametrize("probe", PROBES)
def test_adjoint_matches_forward(probe, path, through_torch, rng):
    if path != "numba":
        through_torch(path)
    # The recording cuts the rays' window at both ends, and the matrix lies inside the grid.
    time_axis = TimeAxis(20, 0.7, 50) if "matrix" in probe else TimeAxis(20, 10, 40)
    model = WhitenedOperator(
        Operator(PROBES[probe], GRID, time_axis, SoundSpeedModel(1480), "cpu"),
        lambda f: 1 / (1 + f),
    )
    volume = rng.standard_normal(GRID.shape, np.float32)
    heard = model.engine.get(model.forward(model.engine.put(volume)))
    signals = heard + heard.std() * rng.standard_normal(heard.shape, np.float32)
    back = model.engine.get(model.adjoint(model.engine.put(signals)))
    assert heard.any()
    assert np.sum(heard * signals, dtype=float) == pytest.approx(
        np.sum(volume * back, dtype=float), rel=1e-4
    )


@pytest.mark.parametrize("widest_deg", [None, 25, 90, 130])
@pytest.mark.parametrize("per_voxel", [0.5, 2.48, 2.85, 2.86, 5.7, 8.5, 20])
def test_kernels_interpolate_exactly_with_elements_inside_the_volume(per_voxel, widest_deg, rng):
    """2.48 and 2.85 samples are the widest voxels that one shuffle scatters and gathers."""
    grid = qpat.Grid((0, 21), (0, 18), 1, z_mm=(0, 11))
    positions = rng.uniform(-15, 35, (60, 3))
    positions[:8] = 9.5 + 30 * (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5)  # along diagonals
    positions[8] = 2.5  # on a voxel
    normals = rng.normal(size=(60, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    z, y, x = np.meshgrid(grid.z, grid.y, grid.x, indexing="ij")
    offsets = np.stack([x, y, z], -1) - positions[:, None, None, None]
    distances = np.linalg.norm(offsets, axis=-1)
    directivity, weights = None, np.ones_like(distances)
    if widest_deg:
        edge = np.cos(np.radians(widest_deg))
        directivity = Directivity.of(normals, lambda cosine: cosine - edge, widest_deg)
        cosines = np.einsum("ezyxi,ei->ezyx", offsets, normals) / distances.clip(1e-9)
        weights = np.maximum(cosines - edge, 0)
    rays = trace_volume_rays(positions, grid, TimeAxis(per_voxel, 0, 999), 1000, directivity)
    engine, delays = engine_on("cpu", rays), distances * per_voxel - rays.offset

    traces, volume = rng.standard_normal((60, 3, rays.window)), rng.standard_normal(grid.shape)
    volume[:5] = 0  # bricks that are passed over
    heard = [np.interp(d, range(rays.window), t[2]) for d, t in zip(delays, traces, strict=True)]
    np.testing.assert_allclose(engine.gather(traces)[2], np.sum(weights * heard, 0), atol=5e-3)
    for element, trace in enumerate(engine.scatter(volume)):
        early, late = np.divmod(delays[element].ravel(), 1)
        sent = (weights[element] * volume).ravel()
        expected = np.bincount(early.astype(int), sent * (1 - late), rays.window)
        expected += np.bincount(early.astype(int) + 1, sent * late, rays.window)
        np.testing.assert_allclose(trace, expected, atol=5e-3)


def test_forward_matches_the_exact_wave_of_a_sphere():
    grid = qpat.Grid((2, 4), (-3, -1), 0.08, z_mm=(0, 2))
    z, y, x = np.meshgrid(grid.z - 1, grid.y + 2, grid.x - 3, indexing="ij")
    sphere = np.exp(-(x**2 + y**2 + z**2) / (2 * 0.25**2))
    model = Operator(BOWL, grid, TimeAxis(20, 0, 400), SoundSpeedModel(1500), "cpu", operator.EXACT)
    exact = spheres_scan(BOWL, [(3, -2, 1)]).rf[:, :400] / 2
    np.testing.assert_allclose(model.record(sphere), exact, atol=0.03 * exact.max())


def test_directivity_is_about_each_elements_own_normal():
    facing = [(0, 0, 1), (0, 0.5, 0.75**0.5), (0, 0, -1), (1, 0, 0)]
    probe = qpat.Probe(
        [0, 0.01, 0, 0], [0, 0, 0.01, 0], 5, None, 0.15, z_mm=[0, 0, 0, 0.01], facing=facing
    )
    grid = qpat.Grid((-0.04, 0.04), (-0.04, 0.04), 0.02, z_mm=(9.96, 10.04))
    model = Operator(probe, grid, TimeAxis(160, 0, 1600), SoundSpeedModel(1500), "cpu")
    loudness = model.record(np.ones(grid.shape)).std(axis=1)
    oblique = np.cos(np.pi / 6) * np.sinc(0.15 / 0.3 * 0.5)
    assert loudness / loudness[0] == pytest.approx([1, oblique, 0, 0], abs=0.02)


@pytest.mark.parametrize("memory", [None, 2e6])
@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_torch_gives_what_numba_gives(device, memory, through_torch):
    single = spheres_scan(PROBES["wide elements"], [(0.5, 1, 1)])
    scan = replace(single, rf=single.rf * np.arange(1, 3)[:, None, None])

    def volumes():
        return [
            qpat.das(scan, GRID, device="cpu"),
            qpat.das(scan, GRID, "modulated", device="cpu"),
            qpat.das(scan, GRID, "envelope", acceptance_deg=20, coherence=True, device="cpu"),
            qpat.fista(single, GRID, 4, device="cpu"),
        ]

    expected = volumes()
    through_torch(device, memory)
    for ours, theirs in zip(volumes(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3 * float(abs(theirs).max()))


@pytest.mark.parametrize("axis", range(3))
def test_total_variation_lowers_a_step_along_any_axis_as_it_should(axis):
    """Each side of a step moves toward the other by the weight over its thickness."""

    class Identity:
        forward = adjoint = staticmethod(lambda image: image)

    step = np.moveaxis(np.ones((3, 3, 1)) * [0, 0, 0, 0, 1, 1], 2, axis)
    penalty, rule = Penalty(0, 0, 0.2, False), StoppingRule(200)
    *_, last = iterate(Identity(), step[None], np.ones_like(step), penalty, rule)
    np.testing.assert_allclose(last.images[0], np.where(step, 1 - 0.2 / 2, 0.2 / 4), atol=1e-3)
