import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truths import ARC, LINE, RING

import napari_qpat as qpat
from napari_qpat.data.images import pixel_size
from napari_qpat.data.overlays import align_to
from napari_qpat.data.positions import number_positions
from napari_qpat.errors import collecting_warnings, warn
from napari_qpat.runtime.device import choose_device
from napari_qpat.runtime.progress import track
from napari_qpat.runtime.threads import cores, parallel_for
from napari_qpat.settings.base import whole_numbers
from napari_qpat.settings.reconstruction import DasSettings


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("napari_qpat", {"torch", "numba", "qtpy", "numpy"}),
        ("napari_qpat.cli.main", {"torch", "numba", "qtpy", "numpy"}),
        ("napari_qpat.gui.infer", {"torch"}),
        ("napari_qpat.gui.reconstruct", {"torch"}),
    ],
)
def test_imports_stay_light(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_every_public_name_loads():
    assert all(getattr(qpat, name) for name in qpat.__all__)


def test_grid_takes_outer_edges():
    grid = qpat.Grid((-1, 2), (4, 5), 0.5)
    assert grid.x.tolist() == [-0.75, -0.25, 0.25, 0.75, 1.25, 1.75]
    assert grid.y.tolist() == [4.25, 4.75]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: qpat.Grid((1, -1), (0, 1), 0.1), "lower first"),
        (lambda: qpat.Grid((0, 1), (0, 1), 0), "spacing_mm"),
        (lambda: qpat.Grid((0, 1000), (0, 1), 0.001), "limit"),
        (lambda: qpat.Probe([0, 1], [0]), "one of each"),
        (lambda: qpat.Probe([0, np.nan], [0, 0]), "finite"),
        (lambda: qpat.Probe([0], [0], center_frequency_mhz=5e6), "center_frequency_mhz"),
        (lambda: qpat.Scan(np.zeros((100, 64)), RING, 40), "swap"),
        (lambda: qpat.Scan(np.zeros((64, 100)), RING, 40e6), "sampling_rate_mhz"),
        (lambda: qpat.Scan(np.zeros((64, 100)), RING, 40, 1.5), "speed_of_sound"),
        (lambda: qpat.Scan(np.zeros((64, 100), complex), RING, 40), "real"),
        (
            lambda: qpat.Scan(np.zeros((2, 3, 64, 9)), RING, 40, pulse_energy=np.ones((3, 2))),
            "shape",
        ),
        (lambda: qpat.as_image(np.zeros(5), 0.1), "shape"),
        (lambda: DasSettings(ouput="envelope"), "use output"),
        (lambda: DasSettings(low_mhz=5, high_mhz=2), "swap"),
        (lambda: DasSettings(sample_speed=1550), "outline"),
        (lambda: choose_device("tpu"), "not available"),
    ],
)
def test_bad_arguments_name_their_cause(make, cause):
    with pytest.raises(qpat.InputError, match=cause):
        make()


def test_elements_face_inward_in_any_order(rng):
    order = rng.permutation(len(ARC))
    probe = qpat.Probe(ARC.x_mm[order] + 3, ARC.y_mm[order] - 8)
    inward = -ARC.positions_mm[order] / 20
    assert np.sum(probe.directions * inward, 1).min() > np.cos(np.deg2rad(3))
    assert np.allclose(qpat.Probe(LINE.x_mm[::-1], LINE.y_mm).directions, [0, 1, 0])


def test_band_is_half_at_its_stated_width():
    probe = qpat.Probe([0], [0], center_frequency_mhz=5, bandwidth=0.6)
    assert np.allclose(probe.response(np.array([3.5, 5, 6.5])), [0.5, 1, 0.5])


def test_suggested_grids():
    msot = qpat.Scan(np.zeros((256, 2030)), qpat.Probe.arc(256, 40.5, 270), 40).suggested_grid()
    assert (msot.shape, msot.spacing_mm, msot.x[166]) == ((333, 333), 0.075, pytest.approx(0))
    line = qpat.Scan(np.zeros((64, 800)), LINE, 40).suggested_grid()
    assert line.x_mm == pytest.approx((-6.3, 6.3), abs=0.05)
    assert line.y_mm == pytest.approx((0, 30), abs=0.05)


def test_overlay_on_another_grid_is_looked_up_by_place():
    labels = qpat.as_image(np.array([[1, 2], [3, 4]]), 1.0)
    image = qpat.as_image(np.zeros((3, 4, 6)), 0.5)
    assert align_to(labels, image, "labels")[2, ::2].tolist() == [
        [1, 1, 2, 2, 0, 0],
        [3, 3, 4, 4, 0, 0],
    ]
    with pytest.raises(qpat.InputError, match="drawn on this image"):
        align_to(labels.values, image, "labels")
    with pytest.raises(qpat.InputError, match="lies on the image"):
        align_to(labels.assign_coords(x=labels.x + 50), image.assign_coords(x=-image.x), "labels")


def test_pixel_size_is_never_guessed():
    image = qpat.as_image(np.zeros((3, 3)), 0.1)
    with pytest.raises(qpat.InputError, match="no pixel size"):
        pixel_size(image.drop_vars(["x", "y"]))
    with pytest.raises(qpat.InputError, match="unevenly"):
        pixel_size(image.assign_coords(x=[0, 1, 3]))


@given(st.lists(st.integers(0, 999)), st.sampled_from([",", ", ", ";", " "]))
def test_lists_of_numbers_read_back(numbers, separator):
    assert whole_numbers(separator.join(map(str, numbers))) == tuple(numbers)


def test_ranges_include_both_ends():
    assert whole_numbers("0, 7 - 9") == (0, 7, 8, 9)
    with pytest.raises(qpat.InputError, match="rising"):
        whole_numbers("9-7")


def test_a_listener_stops_the_work():
    def listen(progress):
        if progress.done == 2:
            raise qpat.Stopped

    done = []
    with pytest.raises(qpat.Stopped), qpat.watch(listen):
        done.extend(track("Counting", range(9)))
    assert done == [0, 1]


def test_nested_and_concurrent_spreading_does_each_part_once():
    done = []

    def outer():
        parallel_for(lambda a: parallel_for(lambda b: done.append((a, b)), range(5)), range(7))

    threads = [threading.Thread(target=outer) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(done) == sorted([(a, b) for a in range(7) for b in range(5)] * 3)


@pytest.mark.skipif(cores() < 2, reason="needs two threads")
def test_other_threads_warnings_are_collected_but_their_progress_is_not_heard():
    side_by_side, reports = threading.Barrier(2, timeout=60), []

    def work(part):
        side_by_side.wait()
        warn(f"part {part}")
        list(track(threading.current_thread().name, []))

    with collecting_warnings() as notes, qpat.watch(reports.append):
        parallel_for(work, range(2))
    assert sorted(notes) == ["part 0", "part 1"]
    assert [report.task for report in reports] == [threading.current_thread().name]


def test_positions_that_jitter_are_one_place_and_a_slow_sweep_is_not():
    assert number_positions(np.array([5.004, 6, 5.006, 4.999])).tolist() == [0, 1, 0, 0]
    assert len(set(number_positions(0.015 * np.arange(100)))) == 50


def test_scans_that_start_with_a_blank_pulse_are_told_apart(rng):
    first, second = (
        qpat.Scan(np.stack([np.zeros((64, 9)), rng.random((64, 9))]), LINE, 40) for _ in range(2)
    )
    assert first.checksum != second.checksum
