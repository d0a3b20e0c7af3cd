"""Volumes of spheres whose signals are known exactly. Each sphere's pressure peaks at 2."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from spheres import RATE_MHZ, WIDTH_MM, brightest_mm, sphere_signals, spheres_scan
from truths import LINE, RING, ncc

import napari_qpat as qpat
from napari_qpat.acoustics.channels import channels
from napari_qpat.acoustics.methods import stack, volume_beamformer
from napari_qpat.acoustics.surface import element_areas
from napari_qpat.data.history import read_provenance
from napari_qpat.pipeline.model_input import image_for
from napari_qpat.runtime import limits

PEAK = 2
CENTRES = np.array([(-1.6, 0.8, -1.6), (1.2, -1.2, 0), (0, 1.6, 1.6)])
"""They lie on voxels of the grid."""
GRID = qpat.Grid((-2.7, 2.7), (-2.5, 2.9), 0.2, z_mm=(-2.9, 2.7))
BOWL = qpat.Probe.bowl(400, 20)


def probe_at(positions, **properties):
    x, y, z = np.transpose(positions)
    return qpat.Probe(x, y, z_mm=z, **properties)


def raster(normal=2, height=-5.0, counts=(48, 40), pitches=(0.25, 0.3)):
    """Its elements come in no order."""
    flat = qpat.Probe.matrix(*counts, pitches).positions_mm[:, :2]
    return probe_at(np.random.default_rng(0).permutation(np.insert(flat, normal, height, axis=1)))


def turned_arc():
    """Half a ring, turned about its diameter, so that its elements crowd toward the poles."""
    polar, turn = np.meshgrid(np.radians(np.arange(1, 180, 2)), np.radians(np.arange(0, 360, 12)))
    across = np.sin(polar) * np.exp(1j * turn)
    return probe_at(20 * np.c_[across.real.ravel(), across.imag.ravel(), np.cos(polar).ravel()])


def turned_line():
    """A line, turned about its depth, so that its elements crowd and coincide in the middle."""
    places = np.outer(np.exp(1j * np.radians(np.arange(0, 180, 5))), np.arange(-20, 21) * 0.3)
    flat = np.c_[places.real.ravel(), places.imag.ravel(), np.full(places.size, -5)]
    return probe_at(flat, facing=(0, 0, 1))


def moved_bowl():
    """Its poses overlap, and lie on no one surface."""
    bowl = qpat.Probe.bowl(100, 20)
    moves = [(x, y, 0) for x in (-4, 0, 4) for y in (-4, 4)]
    positions = np.vstack([bowl.positions_mm + move for move in moves])
    return probe_at(positions, facing=np.tile(bowl.directions, (len(moves), 1)))


def cylinder():
    heights = np.repeat(np.arange(-8, 8.1, 2), len(RING))
    return probe_at(np.c_[np.tile(RING.positions_mm[:, :2], (9, 1)), heights])


def truth(grid=GRID):
    places = np.stack(np.meshgrid(grid.z, grid.y, grid.x, indexing="ij")[::-1], -1)
    squares = np.sum((places[..., None, :] - CENTRES) ** 2, axis=-1)
    return PEAK * np.exp(-0.5 * squares / WIDTH_MM**2).sum(axis=-1)


def at_centres(volume):
    return [float(volume.sel(x=x, y=y, z=z, method="nearest")) for x, y, z in CENTRES]


@pytest.mark.parametrize(
    "probe",
    [BOWL, raster(), raster(0, 6.0), cylinder(), turned_arc(), turned_line(), moved_bowl()],
    ids=["bowl", "raster below", "raster beside", "cylinder", "turned arc", "turned line", "moved"],
)
def test_backprojection_gives_the_true_pressure_at_any_depth(probe):
    volume = qpat.das(spheres_scan(probe, CENTRES), GRID)
    assert volume.dims == ("z", "y", "x")
    assert volume.z.attrs == {"units": "mm"}
    assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.04)
    assert float(volume.max()) < 1.04 * PEAK


def test_crowded_elements_count_for_less():
    """Counted alike, those near the poles would flatten each sphere."""
    probe = turned_arc()
    sines = np.hypot(probe.x_mm, probe.y_mm) / 20
    np.testing.assert_allclose(
        element_areas(probe), 400 * sines * np.radians(2) * np.radians(12), rtol=0.05, atol=0.06
    )
    assert ncc(qpat.das(spheres_scan(probe, CENTRES), GRID), truth()) > 0.98


def test_a_turned_lines_elements_stand_for_their_rings():
    probe = turned_line()
    radii = np.hypot(probe.x_mm, probe.y_mm)
    inside = (radii > 0.5) & (radii < 5.9)
    expected = radii * 0.3 * np.radians(5)
    np.testing.assert_allclose(element_areas(probe)[inside], expected[inside], rtol=0.05)


def test_the_rim_and_repeated_positions_get_their_share_of_area():
    probe = probe_at(np.vstack([BOWL.positions_mm, BOWL.positions_mm[:50]]))
    areas, even = element_areas(probe), 2 * np.pi * 20**2 / 400
    np.testing.assert_allclose(areas[50:400], even, rtol=0.15)
    np.testing.assert_allclose(areas[:50] + areas[400:], even, rtol=0.15)


def test_a_recording_that_ends_early_dims_nothing_that_it_holds():
    scan = qpat.Scan(sphere_signals(raster().positions_mm, CENTRES, 125), raster(), RATE_MHZ)
    deep = replace(GRID, z_mm=(-2.9, 8.1))
    for method in (qpat.das, qpat.fourier):
        volume = method(scan, deep)
        assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.08)
        assert float(abs(volume).max()) < 1.08 * PEAK
        assert not volume.sel(z=slice(4.7, None)).any()


def test_plain_sums_are_those_of_the_delayed_signals(rng):
    rf = rng.normal(size=(2, len(BOWL), 400))
    rf -= rf.mean(axis=-1, keepdims=True)
    volume = qpat.das(qpat.Scan(rf, BOWL, 20, start_us=2), GRID, "modulated")
    assert volume.dims == ("frame", "z", "y", "x")
    distances = np.linalg.norm(BOWL.positions_mm - (GRID.x[3], GRID.y[20], GRID.z[9]), axis=1)
    delayed = map(np.interp, (distances / 1.5 - 2) * 20, [range(400)] * len(BOWL), rf[1])
    assert float(volume[1, 9, 20, 3]) == pytest.approx(sum(delayed), abs=0.01)


@pytest.mark.parametrize("output", ["pressure", "envelope"])
def test_the_coherence_factor_is_one_where_all_elements_agree(output):
    scan = spheres_scan(BOWL, CENTRES[1:2])
    plain, weighted = (qpat.das(scan, GRID, output, coherence=on) for on in (False, True))
    assert brightest_mm(plain) == pytest.approx(CENTRES[1])
    assert float(weighted.max() / plain.max()) == pytest.approx(1, abs=0.06)
    assert abs(weighted).mean() < 0.3 * abs(plain).mean()


def test_an_acceptance_angle_keeps_the_pressure_and_shuts_out_the_rest():
    scan = spheres_scan(raster(), CENTRES)
    volume = qpat.das(scan, replace(GRID, x_mm=(-2.7, 12.1)), acceptance_deg=25, apodisation="hann")
    assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.08)
    assert not volume.sel(x=slice(9.6, None)).any()


def test_coarse_voxels_keep_a_small_source_wherever_it_lies():
    """Its pressure is spread over a voxel, and does not fall between their centres."""
    grid = qpat.Grid((-5, 5), (-5, 5), 1, z_mm=(-5, 5))
    for centre in [(0.5, 0.5, 0.5), (0, 0, 0)]:
        volume = qpat.das(spheres_scan(BOWL, [centre]), grid)
        near = volume.sel({axis: slice(-2.1, 2.6) for axis in "xyz"})
        assert float(near.sum()) == pytest.approx(PEAK * (2 * np.pi) ** 1.5 * WIDTH_MM**3, rel=0.3)
    banded = replace(spheres_scan(BOWL, CENTRES), probe=replace(BOWL, center_frequency_mhz=5))
    assert "voxels of 0.1 mm" in str(read_provenance(qpat.das(banded, grid)))
    assert "voxels of 0.1 mm" not in str(read_provenance(qpat.das(banded, grid, "envelope")))


def test_a_slab_of_one_slice_is_that_slice_of_the_volume():
    scan = spheres_scan(BOWL, CENTRES)
    slab = qpat.das(scan, GRID.slab(slice(14, 15)))
    assert slab.shape == (1, 27, 27)
    np.testing.assert_allclose(slab, qpat.das(scan, GRID)[14:15], atol=1e-3)


def test_a_measured_response_is_divided_out():
    response = [0, 0, 0, 0, 0, -0.5, -1, 0.3, 0]
    scan = spheres_scan(raster(), CENTRES)
    heard = np.array([np.convolve(trace, response, "same") for trace in scan.rf])
    probe = replace(scan.probe, impulse_response=response, response_rate_mhz=RATE_MHZ)
    for method in (qpat.das, qpat.fourier):
        volume = method(qpat.Scan(heard, probe, RATE_MHZ, polarity=1), GRID)
        assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.05)
        assert "impulse response" in volume.corrections


def test_fista_finds_the_true_pressure_from_few_elements():
    scan = spheres_scan(qpat.Probe.bowl(48, 20), CENTRES)
    previews = []
    with qpat.watch(lambda report: report.preview and previews.append(report.preview())):
        volume = qpat.fista(scan, GRID)
    assert ncc(volume, truth()) > 0.99 > 0.8 > ncc(qpat.das(scan, GRID), truth())
    assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.05)
    assert previews[0].dims == volume.dims


@pytest.mark.parametrize("method", [qpat.das, qpat.fourier, partial(qpat.fista, iterations=40)])
def test_nothing_is_mirrored_behind_a_flat_array(method):
    probe = replace(raster(height=-2.8, counts=(30, 30), pitches=0.3), facing=(0, 0, 1))
    volume = method(spheres_scan(probe, CENTRES[:1]), replace(GRID, z_mm=(-5.1, -0.5)))
    assert float(volume.max()) == pytest.approx(PEAK, rel=0.12)
    assert float(abs(volume.sel(z=slice(None, -2.9))).max()) < 0.01


def test_fista_stops_in_good_time_under_heavy_noise(rng):
    scan, done = spheres_scan(BOWL, CENTRES), []
    scan = replace(scan, rf=scan.rf + rng.normal(0, scan.rf.max(), scan.rf.shape))
    with qpat.watch(lambda report: done.append(report.done)):
        assert ncc(qpat.fista(scan, GRID), truth()) > 0.8
    assert max(done) <= 60


def test_fista_mends_what_a_matrix_does_not_see():
    scan = spheres_scan(raster(counts=(14, 14), pitches=1), CENTRES)
    assert ncc(qpat.fista(scan, GRID, 60), truth()) > 0.97


@pytest.mark.parametrize(("normal", "height"), [(2, -5.0), (2, 4.0), (1, -4.0), (0, 6.0)])
def test_fourier_takes_a_raster_across_any_axis_in_any_order(normal, height):
    scan = replace(spheres_scan(raster(normal, height), CENTRES), polarity=1)
    volume = qpat.fourier(scan, GRID)
    assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.04)
    assert ncc(volume, qpat.das(scan, GRID)) > 0.99


def test_fourier_with_a_late_start_rounded_positions_and_excluded_channels():
    probe = raster(pitches=(0.2507, 0.3003))
    rf = spheres_scan(probe, CENTRES).rf[:, 24:]
    rf[::9] = 1e3 * rf[::9, ::-1]
    scan = qpat.Scan(rf, probe_at(probe.positions_mm.round(3)), RATE_MHZ, start_us=1.2)
    volume = qpat.fourier(scan, GRID, excluded=range(0, len(probe), 9))
    assert at_centres(volume) == pytest.approx([PEAK] * 3, rel=0.05)


@pytest.fixture
def small_blocks(monkeypatch):
    def shrink():
        monkeypatch.setattr(stack, "_BLOCK_VOXELS", 8 * 27 * 27)
        monkeypatch.setattr(volume_beamformer, "_SAMPLES_AT_ONCE", 500_000)

    return shrink


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (qpat.das, {}),
        (qpat.das, {"output": "envelope", "coherence": True, "acceptance_deg": 40}),
        (qpat.fourier, {}),
    ],
)
def test_blocks_leave_no_seams(method, settings, small_blocks):
    single = spheres_scan(raster(1), CENTRES)
    scan = replace(single, rf=single.rf * np.array([[1, 2], [3, 4]], np.float32)[..., None, None])
    whole = method(scan, GRID, **settings)
    np.testing.assert_allclose(whole[1, 0], 3 * whole[0, 0], atol=1e-4 * float(whole.max()))
    small_blocks()
    lazy = method(scan, GRID, lazy=True, **settings)
    assert lazy.chunks[:3] == ((1, 1), (1, 1), (8, 8, 8, 4))
    for made in (lazy, method(scan, GRID, **settings)):
        np.testing.assert_allclose(made, whole, atol=2e-4 * float(whole.max()))


def test_blocks_report_progress_and_can_be_stopped(small_blocks):
    small_blocks()
    reports = []

    def listen(report):
        reports.append((report.task, report.done, report.total))
        if report.done == 2:
            raise qpat.Stopped

    with pytest.raises(qpat.Stopped), qpat.watch(listen):
        qpat.das(spheres_scan(raster(), CENTRES), GRID)
    assert reports == [
        ("Reconstructing", 0, 4),
        *(("Summing the elements", n, 4) for n in range(3)),
    ]


def test_a_volume_that_outgrows_memory_is_refused_unless_it_is_lazy(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10**9)
    scan, grid = spheres_scan(qpat.Probe.bowl(16, 20), CENTRES), replace(GRID, spacing_mm=0.008)
    with pytest.raises(qpat.InputError, match=r"700 × 675 × 675 voxels needs 1\.3.*lazy=True"):
        qpat.das(scan, grid)
    with pytest.raises(qpat.InputError, match=r"FISTA of .* das or fourier, which make .* blocks"):
        qpat.fista(scan, grid, lazy=True)
    one_slice = qpat.das(scan, grid, lazy=True).sel(z=0, method="nearest")
    assert float(one_slice.sel(x=1.2, y=-1.2, method="nearest")) == pytest.approx(PEAK, rel=0.1)


OUTLINE = {"sample_speed": 1540, "outline_mm": [(0, 0), (1, 0), (0, 1)]}
PLANE = qpat.Grid((-2, 2), (2, 4), 0.2)
MATRIX = qpat.Probe.matrix(8, 8, 1)


@pytest.mark.parametrize(
    ("function", "probe", "grid", "settings", "cause"),
    [
        (qpat.das, LINE, GRID, {}, "line.* images one plane"),
        (qpat.fista, RING, GRID, {}, "arc of radius 20 mm.* images one plane"),
        (qpat.fourier, LINE, GRID, {}, "images one plane"),
        (qpat.focus, replace(RING, z_mm=np.ones(64)), GRID, {}, "images one plane"),
        (qpat.das, BOWL, PLANE, {}, "without z_mm is for one plane, and .*bowl"),
        (qpat.fista, MATRIX, PLANE, {}, "is a 3-D array"),
        (qpat.dmas, BOWL, GRID, {}, "dmas is for one plane"),
        (qpat.dmas, RING, GRID, {}, "dmas works in one plane, and the grid is a volume"),
        (qpat.estimate_response, RING, GRID, {}, "the grid is a volume"),
        (qpat.quantify, RING, GRID, {}, "the grid is a volume"),
        (qpat.quantify, BOWL, None, {}, "needs a 2-D probe"),
        (qpat.das, BOWL, GRID, OUTLINE, "a volume takes one speed"),
        (qpat.focus, BOWL, GRID, {"outline_mm": OUTLINE["outline_mm"]}, "takes one speed"),
        (qpat.das, BOWL, GRID, {"low_mhz": 6}, "0.2 mm hold only the sound below low_mhz"),
        (partial(image_for, model="visibility"), LINE, GRID, {}, "A network works in one plane"),
        (qpat.fourier, BOWL, GRID, {}, "evenly spaced rows and columns"),
        (qpat.das, MATRIX, replace(GRID, z_mm=(-5, -1)), {}, "behind the elements"),
        (qpat.das, BOWL, replace(GRID, z_mm=(90, 95)), {}, "recording covers 0 to 75 mm"),
        (qpat.fourier, MATRIX, replace(GRID, z_mm=(90, 95)), {}, "recording covers"),
    ],
)
def test_what_cannot_be_right_is_refused_with_its_reason(function, probe, grid, settings, cause):
    with pytest.raises(qpat.InputError, match=cause):
        function(qpat.Scan(np.zeros((len(probe), 1000)), probe, RATE_MHZ), grid=grid, **settings)


def test_reversed_signals_are_pointed_out_and_a_stated_polarity_is_obeyed():
    upright = spheres_scan(BOWL, CENTRES)
    inverted = replace(upright, rf=-upright.rf)
    with pytest.warns(UserWarning, match="begins with a fall"):
        assert at_centres(qpat.das(inverted, GRID)) == pytest.approx([-PEAK] * 3, rel=0.04)
    np.testing.assert_array_equal(
        qpat.das(replace(inverted, polarity=-1), GRID), qpat.das(upright, GRID)
    )


def test_dead_elements_are_found_in_three_dimensions_and_can_be_excluded():
    scan = spheres_scan(BOWL, CENTRES)
    rf = scan.rf.copy()
    rf[:80:10] *= 0.01
    scan = replace(scan, rf=rf)
    dead = channels(scan).dead
    assert dead.tolist() == list(range(0, 80, 10))
    assert at_centres(qpat.das(scan, GRID, excluded=dead.tolist())) == pytest.approx(
        [PEAK] * 3, rel=0.03
    )


@pytest.mark.parametrize("probe", [qpat.Probe.bowl(128, 20), raster(counts=(24, 24), pitches=0.7)])
def test_focus_finds_the_speed_in_a_volume(probe):
    scan = qpat.Scan(sphere_signals(probe.positions_mm, CENTRES, 400), probe, 1.04 * RATE_MHZ)
    assert qpat.focus(scan, GRID, excluded=(3,)) == pytest.approx(1560, abs=6)


def test_focus_hears_shallow_sources_through_the_lasers_flash():
    """The same scene ten times as small: all of its sound comes in the first microsecond."""
    probe = raster(counts=(24, 24), pitches=0.7)
    rf = sphere_signals(probe.positions_mm, CENTRES, 400)
    rf += 5 * np.exp(-np.arange(400) / 30) * np.sin(np.arange(400) / 2)
    scan = qpat.Scan(rf, probe_at(probe.positions_mm / 10), 10.4 * RATE_MHZ)
    grid = qpat.Grid((-0.3, 0.3), (-0.3, 0.3), 0.02, z_mm=(-0.45, 0.3))
    assert qpat.focus(scan, grid) == pytest.approx(1560, rel=0.01)


def test_focus_refuses_a_volume_of_noise(rng):
    scan = qpat.Scan(rng.normal(size=(64, 500)), qpat.Probe.bowl(64, 20), RATE_MHZ)
    with pytest.raises(qpat.InputError, match="No speed"):
        qpat.focus(scan, GRID)
