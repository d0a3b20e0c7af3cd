import pickle

import foreign
import h5py
import numpy as np
import pytest
from foreign import RF, SOURCE, write_hdf5, write_mat
from truths import LINE, RING, around, blob_signals, centroid, small_ithera

import napari_qpat as qpat
from napari_qpat.io.scans.opening import scan_format
from napari_qpat.settings.answers import Unanswered

CARTESIAN = np.array([LINE.y_mm, LINE.x_mm]) / 1000
FILES = {
    "IPASC": foreign.ipasc,
    "IPASC, axes reversed": lambda p: foreign.ipasc(p, RF[..., None, None], (3, 2, 1, 0)),
    "SIMPA": foreign.simpa,
    "k-Wave, compiled": foreign.kwave_binary,
    "k-Wave, recording late": lambda p: foreign.kwave_binary(p, late=100),
    "k-Wave, Cartesian": lambda p: write_mat(
        p, {"sensor_data": {"p": RF, "ux": RF * 0}, "sensor": {"mask": CARTESIAN}, "dt": 25e-9}
    ),
    "k-Wave, binary": lambda p: write_mat(
        p,
        {
            "sensor_data": foreign.kwave_mask()[1],
            "sensor": {"mask": foreign.kwave_mask()[0]},
            "kgrid": {"dx": 2e-4, "dt": 25e-9},
        },
        "7.3",
    ),
    "bare array": lambda p: write_mat(p, {"rf": RF.T, "Fs": 4e7, "positions_m": CARTESIAN[::-1]}),
}


@pytest.mark.parametrize("name", FILES)
def test_an_off_centre_source_lies_where_it_was_whatever_the_file_is_called(name, tmp_path):
    path = FILES[name](tmp_path / "Süd 1.DAT")
    scan = pickle.loads(pickle.dumps(qpat.read_scan(path)))
    assert scan_format(path) == name.partition(",")[0]
    image = qpat.das(scan, around(*SOURCE))
    assert centroid(image[(0,) * (image.ndim - 2)]) == pytest.approx(SOURCE, abs=0.02)


def test_simpa_wavelengths_sort_as_numbers_and_a_curved_array_follows_its_parameters(tmp_path):
    angle = (np.arange(64) - 31.5) * 0.05
    bowl = qpat.Probe(-20 * np.sin(angle), -20 * np.cos(angle))
    device = {"pitch_mm": 1.0, "radius_mm": 20, "angular_origin_offset": np.pi}
    path = foreign.simpa(tmp_path / "a.h5", blob_signals(bowl, [(3, -2)]), "Curved", device)
    image = qpat.das(qpat.read_scan(path), around(3, -2))[0]
    assert image.wavelength.values.tolist() == [700, 1064]
    assert float(image[1].max() / image[0].max()) == pytest.approx(2)
    assert centroid(image[0]) == pytest.approx([3, -2], abs=0.02)


def test_simpas_own_file_gives_what_its_ipasc_export_does(shared_data, tmp_path):
    source = shared_data / "ipasc-simpa" / "CompletePipelineExample_4711.hdf5"
    (tmp_path / "alone.hdf5").write_bytes(source.read_bytes())
    ours = qpat.read_scan(tmp_path / "alone.hdf5")
    theirs = qpat.read_scan(source.with_stem(f"{source.stem}_ipasc"))
    assert np.allclose(ours.rf, theirs.rf, 1e-5)
    assert ours.probe.positions_mm == pytest.approx(theirs.probe.positions_mm)
    assert (ours.sampling_rate_mhz, ours.speed_of_sound) == pytest.approx((40, 1540))


def test_oadat_asks_for_its_array_and_keeps_wavelengths_apart_from_instances(tmp_path):
    raw = np.stack([RF.T, 2 * RF.T, 3 * RF.T])
    items = {"ms_raw_w850": 10 * raw, "ms_raw_w700": raw, "ms,ss32_raw_w700": 0 * raw}
    path = write_hdf5(tmp_path / "MSFD.h5", items | {"patientID": [7, 7, 7]})
    with pytest.raises(Unanswered, match="--probe"):
        qpat.read_scan(path)
    cup = {"transducerPos": np.c_[LINE.x_mm, LINE.y_mm, LINE.y_mm] / 1000}
    scan = qpat.read_scan(path, write_mat(tmp_path / "lineCup.mat", cup, "7.3"))
    assert scan.wavelengths_nm.tolist() == [700, 850]
    assert np.array_equal(scan.rf[2, 1], 10 * (3 * RF))
    assert scan.probe.positions_mm == pytest.approx(LINE.positions_mm)
    assert not np.any(qpat.read_scan(path, LINE, variable="ms,ss32_raw").rf)


def test_oadats_real_arrays_are_read_point_by_point(shared_data):
    ring = qpat.read_probe(shared_data / "oadat-arrays" / "ringCup.mat")
    assert np.rad2deg(np.arctan2(ring.y_mm, ring.x_mm)[[0, 255, 256]]) == pytest.approx(
        [-176.16, -3.84, 3.84], abs=0.01
    )
    assert ring.radius_mm == pytest.approx(40.73, abs=0.01)


def test_pacfishs_placeholder_values_are_named_and_can_be_replaced(shared_data):
    path = shared_data / "pacfish" / "ipasc_compatible_V1.hdf5"
    with pytest.warns(qpat.InputWarning), pytest.raises(Unanswered) as error:
        qpat.read_scan(path)
    assert set(error.value.questions) == {"sampling_rate_mhz"}
    with pytest.warns(qpat.InputWarning, match="wavelengths"):
        assert qpat.read_scan(path, qpat.Probe.line(4, 1), 40).rf.shape == (1, 2, 4, 100)


def test_the_gains_that_ipasc_states_are_undone(tmp_path):
    rising, uneven = np.linspace(1, 9, 500), np.linspace(0.5, 2, 64)
    more = {"meta_data/time_gain_compensation": rising, "meta_data/element_dependent_gain": uneven}
    scan = qpat.read_scan(foreign.ipasc(tmp_path / "a", RF * np.outer(uneven, rising), more=more))
    image, plain = (qpat.das(one, around(*SOURCE)) for one in (scan, qpat.Scan(RF, LINE, 40)))
    assert scan.quantitative
    assert np.allclose(image, plain, atol=0.02 * float(plain.max()))


def test_pacfish_reads_our_ipasc_back_equal(tmp_path):
    pacfish = pytest.importorskip("pacfish")
    scan = qpat.read_scan(small_ithera(tmp_path / "scan"))
    qpat.write_scan(scan, tmp_path / "ours.hdf5")
    theirs = pacfish.load_data(str(tmp_path / "ours.hdf5"))
    assert np.array_equal(theirs.binary_time_series_data, np.transpose(scan.rf, (2, 3, 1, 0)))
    assert theirs.get_detector_position() == pytest.approx(
        np.c_[RING.x_mm, 0 * RING.x_mm, RING.y_mm] / 1000
    )
    assert theirs.get_acquisition_wavelengths() == pytest.approx([700e-9, 900e-9])
    assert (theirs.get_sampling_rate(), theirs.get_speed_of_sound()) == (40e6, 1497)
    assert theirs.get_data_type() == "uint16"
    checker = pacfish.ConsistencyChecker()
    assert checker.check_acquisition_meta_data(theirs.meta_data_acquisition)
    assert checker.check_device_meta_data(theirs.meta_data_device)


def test_ithera_opens_beside_odd_vendor_results_and_unlisted_pulses(tmp_path):
    folder = small_ithera(tmp_path / "scan")
    (folder / "RECONs").mkdir()
    (folder / "RECONs" / "old.bin").write_bytes(b"123")
    whole = np.asarray(qpat.read_scan(folder).rf)
    with (folder / "Scan_3.bin").open("ab") as file:
        file.write(whole[0, 0].tobytes())
    with pytest.warns(qpat.InputWarning, match="last 1 pulses"):
        assert np.array_equal(qpat.read_scan(folder).rf, whole)


def test_older_patato_files_have_power_and_ticks(tmp_path):
    items = {"raw_data": np.ones((2, 1, 64, 9)), "GEOMETRY": np.c_[RING.x_mm, RING.y_mm] / 1000}
    items |= {"OverallCorrectionFactor": np.full((2, 1), np.nan), "POWER": [[2.0], [3.0]]}
    items["timestamp"] = 637371523560823431 + np.array([[0], [5 * 10**6]])
    scan = qpat.read_scan(write_hdf5(tmp_path / "old.hdf5", items, fs=4e7, speedofsound=np.nan))
    assert scan.pulse_energy.ravel().tolist() == [2, 3]
    assert scan.times_s == pytest.approx([0, 0.5], abs=1e-4)


def test_only_the_frame_in_use_is_read(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        signals = file.create_dataset("rf", (10**6, 64, 500), "f4", chunks=(1, 64, 500))
        signals[-1] = RF
    scan = qpat.read_scan(tmp_path / "huge.h5", LINE, 40, axes="frame,element,sample")
    assert np.array_equal(scan.rf[-1], RF)
