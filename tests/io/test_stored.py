"""Files as each version of our formats wrote them. They must open, whole, for ever."""

from pathlib import Path

import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.data.tissues import attached_tissues
from napari_qpat.io.answers import read_answers
from napari_qpat.io.workspace import read_workspace
from napari_qpat.quantification.light_calibration import read_light
from napari_qpat.simulation.sets import TrainingSet

FIRST = Path(__file__).with_name("stored") / "1"
PROBE = qpat.Probe.line(3, 0.3, center_frequency_mhz=5, bandwidth=0.6, name="three")


@pytest.mark.parametrize("suffix", [".nc", ".ome.tif", ".mat"])
def test_images(suffix):
    images = qpat.read_images(FIRST / f"images{suffix}")
    assert np.array_equal(images.mua, np.arange(24).reshape(2, 1, 3, 4))
    assert images.mua.units == "1/mm"
    assert [*images.y.values, *images.position.values] == [0.25, 0.75, 1.25, 1, 2]
    assert attached_tissues(images.labels) == {1: qpat.Tissue(name="Leber µ", reference=0.2)}


def test_a_scan():
    scan = qpat.read_scan(FIRST / "scan.hdf5")
    assert np.array_equal(scan.rf, np.arange(48).reshape(2, 1, 3, 8))
    assert (scan.sampling_rate_mhz, scan.speed_of_sound, scan.start_us) == (40, 1480, 1.5)
    assert scan.pulse_energy.tolist() == [[1], [2]]
    assert scan.probe.x_mm == pytest.approx(PROBE.x_mm)


def test_a_scan_with_time_gain_and_ultrasound():
    saved = read_workspace(FIRST.with_name("4") / "ultrasound.qpat")["scan"]
    for scan in (qpat.read_scan(FIRST.with_name("3") / "scan.hdf5"), saved):
        assert scan.time_gain.tolist() == list(range(1, 9))
        assert np.array_equal(scan.ultrasound, np.arange(24).reshape(2, 3, 4))
        assert scan.ultrasound.y.values.tolist() == [2.25, 2.75, 3.25]


def test_text_formats():
    assert qpat.read_probe(FIRST / "probe.json") == PROBE
    answers = {"probe": PROBE, "sampling_rate_mhz": 40, "axes": "sample,element"}
    assert read_answers(FIRST / "answers.json").given() == answers
    assert read_light(FIRST / "light.json")["top"].tolist() == [1, 0.5]
    assert qpat.Match.load(FIRST / "transform.json").matrix.diagonal().tolist() == [0.1, 0.2, 1]
    steps = qpat.read_recipe(FIRST / "recipe.yaml").steps
    assert (steps["das"].high_mhz, steps["infer"].known_mua) == (7, {1: 0.02})


def test_answers_that_describe_a_folder_of_raw_files():
    answers = read_answers(FIRST.with_name("2") / "answers.json")
    assert (answers.dtype, answers.shape, answers.header_bytes) == (">i2", (-1, 3, 300), 16)
    assert (answers.channel_order, answers.samples) == ((2, 0, 1), 280)
    assert (answers.files, answers.wavelengths_nm, answers.probe) == ("pa_*.dat", (750, 850), PROBE)


def test_a_3d_array_and_the_answers_about_one():
    matrix = qpat.Probe.matrix(3, 3, 0.5, facing=(0, 0, -1))
    assert qpat.read_probe(FIRST.with_name("2") / "probe.json") == matrix
    assert qpat.read_scan(FIRST.with_name("4") / "scan.hdf5").probe == matrix
    answers = read_answers(FIRST.with_name("3") / "answers.json")
    assert (answers.raster_step_mm, answers.axes) == ((0.1, 0.2), "frame,y,x,sample")
    assert (answers.poses_as, answers.sample_side) == ("array", "-z")
    assert Path(answers.poses) == FIRST.with_name("3") / "poses.csv"


def test_a_calibration():
    scanner = qpat.read_scanner(FIRST / "scanner.json")
    (instrument,), (phantom,) = scanner.instruments, scanner.comparisons
    assert (len(scanner.probe), scanner.wavelengths_nm, scanner.polarity) == (64, (800,), 1)
    assert len(scanner.probe.impulse_response) == 1250
    assert instrument["log_gain"] == pytest.approx(11.989679)
    assert np.sqrt(instrument.covariance[24, 24]) == pytest.approx(0.133971)
    assert (phantom.radius_mm, phantom.images.shape) == (pytest.approx(12.098611), (2, 124, 125))


def test_saved_work():
    (layer,) = read_workspace(FIRST / "work.qpat")["layers"]
    assert np.array_equal(layer["data"], np.eye(3, 4))
    assert layer["options"]["name"] == "tissues"


def test_a_training_set():
    pair = TrainingSet(FIRST / "set.h5")[0]
    assert np.array_equal(pair.truth, 1 - np.eye(4))
    assert pair.spacing_mm == 0.02


def test_a_model_predicts_what_it_did():
    model = qpat.load_model(FIRST / "model.safetensors")
    result = model.predict(qpat.as_image(np.eye(16), 0.02), samples=1)
    assert float(result.estimate.mean()) == pytest.approx(0.119336, rel=1e-4)
