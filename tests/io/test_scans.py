import shutil
from dataclasses import fields, replace

import h5py
import numpy as np
import pytest
from truths import LINE, RING, around, blob_signals, centroid, ncc, small_ithera, write_ithera

import napari_qpat as qpat


@pytest.fixture
def folder(tmp_path):
    return small_ithera(tmp_path / "Maus (Süd)")


def test_ithera_frames_keep_time_position_and_wavelength(folder):
    scan = qpat.read_scan(folder)
    image = qpat.das(scan, around(3, -2))
    assert image.shape[:2] == (3, 2)
    assert image.time.values == pytest.approx([0, 0.2, 0.4])
    assert image.position.values.tolist() == [5, 5, 6]
    assert image.wavelength.values.tolist() == [700, 900]
    assert centroid(image[2, 1]) == pytest.approx([3, -2], abs=0.01)
    assert scan.speed_of_sound == 1497  # water at 25 °C
    assert "estimated" in image.notes


def test_energy_and_bath_are_corrected_exactly_once(folder, tmp_path):
    scan = qpat.read_scan(folder)
    qpat.write_scan(scan, tmp_path / "copy.hdf5")
    for one in (scan, qpat.read_scan(tmp_path / "copy.hdf5")):
        image = qpat.das(one, around(3, -2))
        assert np.allclose(image, image[0, 0], atol=1e-3 * float(image.max()))
        assert image.corrections == "pulse energy, bath absorption"
    raw = qpat.das(scan, around(3, -2), correct_energy=False, correct_water=False).max(("y", "x"))
    assert float(raw[0, 1] / raw[0, 0]) == pytest.approx(2 * np.exp(-0.27), rel=1e-3)


def test_signals_stay_on_disk_and_index_like_an_array(folder):
    scan = qpat.read_scan(folder / "Scan_3.msot")
    np.arange(np.prod(scan.rf.shape), dtype="<u2").tofile(folder / "Scan_3.bin")
    truth = np.arange(np.prod(scan.rf.shape), dtype="<u2").reshape(scan.rf.shape)
    for key in (1, (-1, 0), np.s_[::2, 1, 5:9], np.s_[..., 3], [2, 0]):
        assert np.array_equal(scan.rf[key], truth[key])


def test_names_in_capitals_and_an_unfinished_sweep(tmp_path):
    write_ithera(tmp_path, np.ones((3, 64, 50)), RING, [700, 800], [1] * 3, [0] * 3)
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_name(file.name.upper()))
    with pytest.warns(qpat.InputWarning, match="incomplete sweep"):
        assert qpat.read_scan(tmp_path).rf.shape == (1, 2, 64, 50)


def test_a_pulse_without_energy_is_not_divided_by(tmp_path):
    scan = qpat.read_scan(
        write_ithera(tmp_path, np.ones((2, 64, 900)), RING, [700], [1, 0], [0, 0])
    )
    with pytest.raises(qpat.InputError, match="correct_energy"):
        qpat.das(scan)


def test_patato_without_a_speed_says_what_it_assumed(tmp_path):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["raw_data"] = blob_signals(RING, [(3, -2)])[None, None]
        file["GEOMETRY"] = np.c_[RING.x_mm, RING.y_mm, 0 * RING.x_mm] / 1000
    with pytest.raises(qpat.InputError, match="sampling-rate-mhz"):
        qpat.read_scan(tmp_path / "scan.h5")
    image = qpat.das(qpat.read_scan(tmp_path / "scan.h5", sampling_rate_mhz=40), around(3, -2))
    assert centroid(image) == pytest.approx([3, -2], abs=0.01)
    assert "1500 m/s was assumed" in image.notes


def test_ipasc_keeps_all_of_a_scan_and_nothing_of_its_operator(folder, tmp_path):
    probe = replace(RING, center_frequency_mhz=5, impulse_response=[0, 1, -1], response_rate_mhz=40)
    scan = qpat.read_scan(folder, probe, start_us=1.25)
    qpat.write_scan(scan, tmp_path / "copy.hdf5")
    back = qpat.read_scan(tmp_path / "copy.hdf5")
    for field in fields(scan):
        if field.name not in ("source", "probe", "origin"):
            assert np.array_equal(getattr(back, field.name), getattr(scan, field.name)), field.name
    assert np.allclose(back.probe.positions_mm, probe.positions_mm)
    assert np.array_equal(back.probe.impulse_response, probe.impulse_response)
    assert b"Secret" not in (tmp_path / "copy.hdf5").read_bytes()
    with pytest.raises(qpat.InputError, match="is an input"):
        qpat.write_scan(back, tmp_path / "copy.hdf5")


def test_ipasc_detectors_are_sorted_by_number(tmp_path):
    probe = qpat.Probe.line(12, 0.8)
    with h5py.File(tmp_path / "old.hdf5", "w") as file:
        file["binary_time_series_data"] = blob_signals(probe, [(3, 10)])
        file["meta_data/ad_sampling_rate"], file["meta_data/speed_of_sound"] = 40e6, "None"
        file["meta_data/acquisition_optical_wavelengths"] = [850]
        for n, x in enumerate(probe.x_mm):
            file[f"meta_data_device/detectors/detection_element_{n}/detector_position"] = [
                x / 1e3,
                0,
                0,
            ]
    image = qpat.das(qpat.read_scan(tmp_path / "old.hdf5"), around(3, 10))
    assert centroid(image) == pytest.approx([3, 10], abs=0.03)
    assert image.wavelength == 850


def test_a_later_version_is_refused(tmp_path):
    qpat.write_scan(qpat.Scan(np.ones((64, 9)), LINE, 40), tmp_path / "new.hdf5")
    with h5py.File(tmp_path / "new.hdf5", "r+") as file:
        file["qpat"].attrs["version"] = 99
    with pytest.raises(qpat.InputError, match="upgrade"):
        qpat.read_scan(tmp_path / "new.hdf5")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "Scan_3.bin").unlink(), "Scan_3.bin is missing"),
        (lambda f: (f / "Scan_3.bin").write_bytes(b"12"), "has 2 bytes"),
        (lambda f: (f / "Scan_3.msot").write_text("<DataModelMsot"), "damaged"),
        (lambda f: (f / "Scan_3.msot").write_text("<other/>"), "not a whole iThera header"),
        (lambda f: (f / "Scan_3.irf").write_bytes(bytes(16)), "not as long"),
        (lambda f: (f / "Scan_3.msot").unlink(), "no shape"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_damaged_folders_are_named(damage, cause, folder):
    damage(folder)
    with pytest.raises(qpat.InputError, match=cause) as error:
        qpat.read_scan(folder)
    assert folder.name in str(error.value)


@pytest.mark.parametrize("name", ["ithera", "patato"])
def test_the_measured_mouse_matches_patatos_image(name, shared_data):
    case = np.load(shared_data / "cases" / f"{name}.npz")
    scan = qpat.read_scan(shared_data / str(case["source"]))
    image = qpat.das(scan)[0, -1]
    assert ncc(image, case["expected"]) > 0.97
    assert abs(image[-30:].median()) < 0.1 * image.max()  # water is dark
    assert qpat.focus(scan) == pytest.approx(1472, abs=6)


def test_a_probe_that_leaves_the_plane_is_not_flattened_by_an_export(tmp_path):
    probe = qpat.Probe([0, 1, 2], [0, 1, 0], z_mm=[0, 1, 3])
    qpat.write_scan(qpat.Scan(np.ones((3, 50)), probe, 40), tmp_path / "a.hdf5")
    assert qpat.read_scan(tmp_path / "a.hdf5").probe == probe


def test_a_scan_in_memory_may_replace_our_export_but_no_other_programs_file(tmp_path):
    qpat.write_scan(qpat.Scan(np.ones((64, 9)), LINE, 40), path := tmp_path / "a.hdf5")
    scan = qpat.read_scan(path)
    qpat.write_scan(replace(scan, rf=2 * np.asarray(scan.rf)), path)
    assert np.all(qpat.read_scan(path).rf[:] == 2)
    with h5py.File(path, "r+") as file:
        del file["qpat"]
    scan = qpat.read_scan(path)
    with pytest.raises(qpat.InputError, match="is an input"):
        qpat.write_scan(replace(scan, rf=np.asarray(scan.rf)), path)
