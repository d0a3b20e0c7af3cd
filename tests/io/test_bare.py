import json
import struct
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from foreign import RF, write_hdf5, write_mat
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from truths import ARC, LINE, ncc

import napari_qpat as qpat
from napari_qpat.io.answers import read_answers, write_answers
from napari_qpat.io.containers import members, numpy_files
from napari_qpat.io.scans.opening import scan_format, seems_scan
from napari_qpat.settings.answers import AXES, Answers, Unanswered

KINDS = ("5", "7", "7.3", "npy", "npz", "packed npz", "h5")


def save(folder, kind, values, **more):
    path = folder / f"data.{'mat' if kind[0].isdigit() else kind.split()[-1]}"
    if kind == "npy":
        np.save(path, values)
    elif kind.endswith("npz"):
        (np.savez if kind == "npz" else np.savez_compressed)(path, data=values, **more)
    elif kind == "h5":
        write_hdf5(path, {"run/data": values}, **more)
    else:
        write_mat(path, {"data": values} | more, kind)
    return path


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(
    rf=arrays(
        st.sampled_from(["i2", "u2", "f4", ">f8"]), (2, 3, 5, 7), elements=st.integers(0, 999)
    ),
    order=st.sampled_from(list(permutations(range(4)))),
)
def test_any_order_of_axes_comes_back(kind, rf, order, tmp_path_factory):
    path = save(tmp_path_factory.mktemp("bare"), kind, rf.transpose(order))
    axes = ", ".join(list(AXES.values())[axis] for axis in order)
    scan = qpat.read_scan(path, qpat.Probe.line(5, 1), 40, axes=axes)
    assert np.array_equal(scan.rf, rf)


def test_a_large_archive_is_read_in_place(monkeypatch, tmp_path):
    monkeypatch.setattr(numpy_files, "READ_AT_ONCE", 0)
    path = save(tmp_path, "npz", np.asfortranarray(RF), fs=40)
    assert np.array_equal(qpat.read_scan(path, LINE).rf, RF)


def test_the_probe_tells_the_axes_apart_and_a_square_is_asked_about(rng, tmp_path):
    for elements, samples in ((10, 200), (200, 70)):
        rf, probe = rng.random((elements, samples)), qpat.Probe.line(elements, 0.1)
        for values in (rf, rf.T):
            assert np.array_equal(qpat.read_scan(save(tmp_path, "npy", values), probe, 40).rf, rf)
    path = save(tmp_path, "npy", RF[:, :64].T)
    with pytest.raises(Unanswered, match="--axes"):
        qpat.read_scan(path, LINE, 40)
    assert np.array_equal(qpat.read_scan(path, LINE, 40, axes="Time, Sensors").rf, RF[:, :64])
    with pytest.raises(Unanswered, match="--axes"):
        qpat.read_scan(save(tmp_path, "npy", np.zeros((300, 64, 400), "i1")), LINE, 40)


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_both_versions_of_mat_keep_short_axes_text_and_structs(version, rng, tmp_path):
    values = rng.random((200, 16, 1, 3))
    path = save(tmp_path, version, values, note="Süd", setup={"Fs": 31.25e6, "c": 1480})
    scan = qpat.read_scan(path, qpat.Probe.line(16, 0.3))
    assert np.array_equal(scan.rf, values.transpose(3, 2, 1, 0))
    assert (scan.frames, scan.sampling_rate_mhz, scan.speed_of_sound) == (3, 31.25, 1480)
    assert "setup/Fs, taken as Hz" in scan.notes[0]
    assert members.contents(path)["note"] == "Süd"


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_a_cell_can_hold_the_wavelengths(version, tmp_path):
    path = save(tmp_path, version, (RF.T, 2 * RF.T), wavelengths_nm=np.array([700, 850]))
    scan = qpat.read_scan(path, LINE, 40, axes="wavelength,sample,element")
    assert np.array_equal(scan.rf, [[RF, 2 * RF]])
    assert scan.wavelengths_nm.tolist() == [700, 850]


def test_a_matlab_object_does_not_hide_the_other_variables(tmp_path):
    path = save(tmp_path, "5", RF)
    body = struct.pack("<4I", 6, 8, 17, 0) + struct.pack("<2I8s", 1, 5, b"kgrid")
    whole = path.read_bytes()
    path.write_bytes(whole[:128] + struct.pack("<2I", 14, len(body)) + body + whole[128:])
    assert np.array_equal(qpat.read_scan(path, LINE, 40).rf, RF)


def test_files_that_matlab_itself_wrote_pass_our_checks():
    samples = sorted(
        (Path(scipy.io.matlab.__file__).parent / "tests/data").glob("test*_[67].*.mat")
    )
    if not samples:
        pytest.skip("SciPy is installed without its samples")
    for path in samples:
        found = members.arrays(path)
        if path.name.startswith("test3dmatrix"):
            assert np.array_equal(np.ravel(found["test3dmatrix"], "F"), np.arange(1, 25))


def test_all_that_is_missing_is_named_at_once(tmp_path):
    path = save(tmp_path, "npz", RF, dark=0 * RF, fs=40_000)  # Hz or kHz
    with pytest.raises(
        Unanswered, match=r"data\.npz.*--probe and --sampling-rate-mhz and --variable"
    ):
        qpat.read_scan(path)
    assert np.array_equal(qpat.read_scan(path, LINE, 40, variable="data").rf, RF)
    with pytest.raises(qpat.InputError, match="name one of data 64 × 500, dark"):
        qpat.read_scan(path, LINE, 40, variable="rf")
    with pytest.raises(qpat.InputError, match="probe 96 elements"):
        qpat.read_scan(path, ARC, 40, variable="data")


def test_images_are_not_taken_for_signals(tmp_path):
    assert seems_scan(save(tmp_path, "npy", RF))
    assert scan_format(tmp_path / "data.npy") is None
    assert not seems_scan(save(tmp_path, "npy", np.zeros((400, 32, 32))))
    for name in ("ours.mat", "ours.nc"):
        qpat.write_images(qpat.as_image(RF, 0.1).rename("rf"), tmp_path / name)
        assert not seems_scan(tmp_path / name)


def test_signals_are_found_among_a_workspaces_images(tmp_path):
    path = save(tmp_path, "7.3", RF, p=np.ones((64, 64)), Nx=64, Nt=500, dt=25e-9)
    scan = qpat.read_scan(path, LINE)
    assert np.array_equal(scan.rf, RF)
    assert "data was taken" in str(scan.notes)


def test_answers_serve_the_next_file_and_yield_to_arguments(tmp_path):
    answers = Answers(probe=LINE, sampling_rate_mhz=40, start_us=-1.5, axes="sample,element")
    write_answers(answers, tmp_path / "rig.json")
    assert read_answers(tmp_path / "rig.json") == answers
    scan = qpat.read_scan(save(tmp_path, "h5", RF.T), None, 50, answers=tmp_path / "rig.json")
    assert (scan.probe, scan.start_us, scan.sampling_rate_mhz) == (LINE, -1.5, 50)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ({"qpat_answers": 4}, "upgrade"),
        ({"start_us": 1}, "no answers"),
        ({"qpat_answers": 1, "start": 1}, "start_us"),
        ({"qpat_answers": 1, "axes": "x,y"}, "order of axes"),
        ({"qpat_answers": 1, "probe": "gone.csv"}, "gone.csv"),
    ],
)
def test_bad_answers_are_named(stored, cause, tmp_path):
    (tmp_path / "rig.json").write_text(json.dumps(stored))
    with pytest.raises(qpat.InputError, match=rf"rig\.json.*{cause}"):
        read_answers(tmp_path / "rig.json")


def test_positions_in_an_array_need_their_unit(tmp_path):
    path = save(tmp_path, "5", np.array([ARC.x_mm, ARC.y_mm]) / 10)
    with pytest.raises(qpat.InputError, match="no unit"):
        qpat.read_probe(path)
    assert qpat.read_probe(path, "CM").positions_mm == pytest.approx(ARC.positions_mm)


def test_a_measured_sinogram_matches_a_plain_backprojection(shared_data):
    case = np.load(shared_data / "cases" / "rotating.npz")
    probe = qpat.Probe(case["probe_x"], case["probe_y"])
    scan = qpat.read_scan(shared_data / str(case["source"]), probe, case["sampling_rate_mhz"])
    assert ncc(qpat.das(scan, qpat.Grid.square(24, 240), "modulated"), case["expected"]) > 0.99
