"""Wavelengths that repeat are frames, and gains that a file states are kept."""

import pickle
from dataclasses import replace

import foreign
import h5py
import numpy as np
import pytest
from foreign import RF, write_hdf5, write_mat
from truths import LINE, RING

import napari_qpat as qpat
from napari_qpat.data.stored_array import StoredArray
from napari_qpat.io.workspace import read_workspace, write_workspace

A, B, C = 1064, 750, 800


def numbered(path, wavelengths_nm, shape=(-1, 1), poses_as=None, **fields):
    """Pulse n is n + 1 times as strong as the first, and has that energy."""
    strength = np.arange(1.0, len(wavelengths_nm) + 1)
    fields |= {"acquisition_wavelengths": np.array(wavelengths_nm) * 1e-9, "pulse_energy": strength}
    more = {f"meta_data/{name}": value for name, value in fields.items()}
    rf = RF[..., None, None] * strength.reshape(shape)
    return qpat.read_scan(foreign.ipasc(path, rf, (0, 1, 2, 3), more), poses_as=poses_as)


def pulse_numbers(scan):
    return np.round(np.asarray(scan.rf).max(axis=(2, 3)) / RF.max() - 1).tolist()


@pytest.mark.parametrize("shape", [(-1, 1), (1, -1)])
@pytest.mark.parametrize(
    ("listed", "wavelengths", "pulses", "left_out"),
    [
        ([A, B, A, B], [A, B], [[0, 1], [2, 3]], 0),
        ([A, A, B, B], [A, B], [[0, 2], [1, 3]], 0),
        ([A, A, A], [A], [[0], [1], [2]], 0),
        ([A, B, C, C, B, A], [A, B, C], [[0, 1, 2], [5, 4, 3]], 0),
        ([A, B, A, B, A], [A, B], [[0, 1], [2, 3]], 1),
        ([A, B, B, A, B, A, A, B], [A, B], [[0, 1], [3, 4], [6, 7]], 2),
        ([A, B, C, A], [A, B, C, A], [[0, 1, 2, 3]], 0),
    ],
)
def test_each_sweep_is_a_frame(listed, wavelengths, pulses, left_out, shape, tmp_path):
    clock = 100 + np.arange(len(listed)) / 10
    scan = numbered(tmp_path / "a.h5", listed, shape, measurement_timestamps=clock)
    assert isinstance(scan.rf, StoredArray)
    assert scan.wavelengths_nm.tolist() == wavelengths
    assert pulse_numbers(pickle.loads(pickle.dumps(scan))) == pulses
    assert (scan.pulse_energy - 1).tolist() == pulses
    assert scan.times_s == pytest.approx(np.array(pulses)[:, 0] / 10)
    assert (f"{left_out} pulse(s) of no whole sweep" in str(scan.notes)) == bool(left_out)


def test_a_recording_that_begins_within_a_sweep_pairs_the_pulses_that_are_close(tmp_path):
    clock = [1, 1.2, 1.202, 1.4, 1.402, 1.6]
    scan = numbered(tmp_path / "a.h5", [B, A, B, A, B, A], measurement_timestamps=clock)
    assert (scan.wavelengths_nm.tolist(), pulse_numbers(scan)) == ([A, B], [[1, 2], [3, 4]])


def test_the_pose_of_each_pulse_gives_its_sweep_a_position(tmp_path):
    poses = np.outer([0, 0, 2e-3, 2e-3], [0, 1, 0, 0, 0, 0])
    scan = numbered(
        tmp_path / "a.h5", [A, B, A, B], poses_as="frames", measurement_spatial_poses=poses
    )
    assert scan.positions_mm == pytest.approx([0, 2])


@pytest.mark.parametrize("typed", ["850 nm = 2; 750:8, 900=1", {750: 8, 850.0: 2}])
def test_a_stated_energy_goes_by_its_wavelength_and_is_divided_out(typed, tmp_path):
    pulse = np.random.default_rng(0).normal(size=(128, 300))
    np.save(tmp_path / "rf.npy", [8 * pulse, 2 * pulse] * 3)
    scan = qpat.read_scan(
        tmp_path / "rf.npy", "L11-5v", 40, wavelengths_nm=(750, 850), pulse_energy=typed
    )
    assert scan.pulse_energy.tolist() == [[8, 2]] * 3
    image = qpat.das(scan, qpat.Grid((-1, 1), (4, 6), 0.2))
    np.testing.assert_allclose(image[:, 0], image[:, 1], atol=1e-4 * float(image.max()))
    assert "750=8" in qpat.recipe_of(image).steps["read"].pulse_energy


@pytest.mark.parametrize(
    ("typed", "wavelengths_nm", "cause"),
    [
        ("750=8", (750, 850), "nothing for 850 nm"),
        ("750=8", (), "give wavelengths_nm"),
        ("8, 2", (750, 850), "one positive energy for each"),
        ("750=8,5, 850=2", (750, 850), "one positive energy for each"),
        ("750=8, 750=2", (750, 850), "one positive energy for each"),
        ("750=0, 850=2", (750, 850), "one positive energy for each"),
    ],
)
def test_unclear_energies_are_refused(typed, wavelengths_nm, cause, tmp_path):
    np.save(tmp_path / "rf.npy", np.zeros((2, 128, 300)))
    with pytest.raises(qpat.InputError, match=cause):
        qpat.read_scan(
            tmp_path / "rf.npy", "L11-5v", 40, wavelengths_nm=wavelengths_nm, pulse_energy=typed
        )


def noisy_pulses(gains, shifts=0):
    """One pattern at these strengths and depths, with noise and a laser that varies by 1%."""
    rng = np.random.default_rng(0)
    pattern = rng.normal(size=(128, 300))
    gains = np.multiply(gains, rng.normal(1, 0.01, len(gains)))
    shifted = [np.roll(pattern, shift, 1) for shift in np.broadcast_to(shifts, len(gains))]
    return gains[:, None, None] * shifted + rng.normal(0, 0.3, (len(gains), 128, 300))


@pytest.mark.parametrize("gains", [(1, 0.75), (1, 0.8, 0.7)])
def test_blocks_of_one_wavelength_are_not_silently_taken_in_turn(gains, tmp_path):
    np.save(tmp_path / "rf.npy", noisy_pulses(np.repeat(gains, 10)))
    wavelengths_nm = [700, 750, 850][: len(gains)]
    with pytest.warns(qpat.InputWarning, match="10 pulses at each wavelength"):
        scan = qpat.read_scan(tmp_path / "rf.npy", "L11-5v", 40, wavelengths_nm=wavelengths_nm)
    assert any("10 pulses at each" in note for note in scan.notes)
    listed = np.repeat(wavelengths_nm, 10)
    scan = qpat.read_scan(tmp_path / "rf.npy", "L11-5v", 40, wavelengths_nm=listed)
    assert not any("10 pulses at each" in note for note in scan.notes)
    heard = np.sqrt(np.mean(np.square(scan.rf), axis=(0, 2, 3)) - 0.3**2)
    assert heard == pytest.approx(gains, abs=0.02)


@pytest.mark.parametrize("steps", [False, True])
@pytest.mark.parametrize("gains", [(1, 1), (1, 0.75), (1, 0.8, 0.7)])
def test_sweeps_are_not_taken_for_blocks(gains, steps, tmp_path):
    shifts = np.repeat(np.arange(12), len(gains)) if steps else 0
    np.save(tmp_path / "rf.npy", noisy_pulses(np.tile(gains, 12), shifts))
    scan = qpat.read_scan(
        tmp_path / "rf.npy", "L11-5v", 40, wavelengths_nm=[700, 750, 850][: len(gains)]
    )
    assert not any("at each wavelength" in note for note in scan.notes)


def test_other_formats_are_read_by_the_sweep_too(tmp_path):
    rf = np.arange(1.0, 9).reshape(2, 4, 1, 1) * RF
    items = {"raw_data": rf, "GEOMETRY": np.c_[RING.x_mm, RING.y_mm] / 1000}
    items |= {"wavelengths": [A, B, A, B], "timestamp": 6e10 + np.arange(8).reshape(2, 4)}
    patato = qpat.read_scan(write_hdf5(tmp_path / "a.h5", items, fs=4e7))
    variables = {"rf": rf, "wavelengths_nm": np.array([A, B, A, B])}
    bare = qpat.read_scan(write_mat(tmp_path / "a.mat", variables), LINE, 40)
    for scan in (patato, bare):
        assert scan.wavelengths_nm.tolist() == [A, B]
        assert pulse_numbers(scan) == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert patato.times_s.tolist() == [0, 2, 4, 6]


def test_the_measured_imagio_scan_is_two_frames(shared_data):
    path = shared_data / "imagio" / "imagio_ipasc.hdf5"
    scan = qpat.read_scan(path)
    assert (scan.rf.shape, scan.wavelengths_nm.tolist()) == ((2, 2, 128, 2048), [A, B])
    assert scan.times_s == pytest.approx([0, 0.213])
    with h5py.File(path) as file:
        assert np.array_equal(scan.pulse(1, 0), file["binary_time_series_data"][:, :, 2, 0])
        assert np.array_equal(scan.pulse_energy.ravel(), file["meta_data/pulse_energy"])


RISING, UNEVEN = np.linspace(1, 9, 500), np.linspace(0.5, 1, 64)
BOTH = np.outer(UNEVEN, RISING)


def with_gain(path, in_time=(), by_element=()):
    more = {"time_gain_compensation": in_time, "element_dependent_gain": by_element}
    more = {f"meta_data/{name}": value for name, value in more.items()}
    return qpat.read_scan(foreign.ipasc(path, more=more))


@pytest.mark.parametrize(
    ("in_time", "by_element", "gain"),
    [
        (RISING, (), RISING),
        (RISING[:, None], np.ones(64), RISING),
        ((), UNEVEN, UNEVEN[:, None]),
        (RISING, UNEVEN[None], BOTH),
        (BOTH.T, (), BOTH),
    ],
)
def test_a_stated_gain_is_read_and_kept(in_time, by_element, gain, tmp_path):
    scan = with_gain(tmp_path / "a.h5", in_time, by_element)
    qpat.write_scan(scan, tmp_path / "b.h5")
    write_workspace({"scan": scan}, tmp_path / "c.qpat")
    saved = read_workspace(tmp_path / "c.qpat")["scan"]
    for one in (scan, scan.single(0), qpat.read_scan(tmp_path / "b.h5"), saved):
        assert np.array_equal(one.time_gain, gain)


@pytest.mark.parametrize("in_time", [RISING[:8], RISING - 1, np.r_[np.nan, RISING[1:]]])
def test_a_gain_that_cannot_be_undone_leaves_the_scan_not_quantitative(in_time, tmp_path):
    scan = with_gain(tmp_path / "a.h5", in_time, UNEVEN)
    assert (scan.time_gain, scan.quantitative) == (None, False)


@pytest.mark.parametrize(
    ("gain", "cause"), [(UNEVEN, r"\(64, 1\)"), (RISING - 1, "dB"), (np.inf * BOTH, "finite")]
)
def test_a_wrong_gain_is_refused(gain, cause):
    with pytest.raises(qpat.InputError, match=cause):
        replace(qpat.Scan(RF, LINE, 40), time_gain=gain)
