import numpy as np
import pytest
from foreign import SOURCE, workspace, write_mat
from truths import around, centroid

import napari_qpat as qpat
from napari_qpat.settings.answers import Unanswered


@pytest.fixture
def read(tmp_path):
    def read(variables, version="7", laser_delay_us=0, **answers):
        path = write_mat(tmp_path / "run.mat", variables, version)
        return qpat.read_scan(path, laser_delay_us=laser_delay_us, **answers)

    return read


@pytest.mark.parametrize(("units", "version"), [("mm", "7"), ("wavelengths", "7.3")])
def test_lens_start_depth_and_laser_delay_put_the_source_at_its_depth(units, version, read):
    scan = read(workspace(units, laser_us=0.8), version, laser_delay_us=0.8)
    image = qpat.das(scan, around(*SOURCE))
    assert centroid(image) == pytest.approx(SOURCE, abs=0.02)
    for shown in ("lens adds 0.5844 µs", "at 1.616 µs", "1 pulse-echo", "not quantitative"):
        assert shown in image.notes


def test_another_speed_does_not_stretch_the_probe(read):
    assert np.ptp(read(workspace("wavelengths"), speed_of_sound=1400).probe.x_mm) == pytest.approx(
        12.6
    )


def test_the_laser_delay_is_asked_for(read):
    with pytest.raises(Unanswered, match=r"1\.5 mm.*--laser-delay-us"):
        read(workspace(), laser_delay_us=None)


def test_a_stated_waveform_is_the_nominal_time_gain(tmp_path):
    rising = np.minimum(np.arange(512) * 1023 / 20, 1023)  # 2 dB in each step of 0.8 µs
    run = workspace()
    run["TGC"]["Waveform"] = rising
    scan = qpat.read_scan(write_mat(tmp_path / "a.mat", run), laser_delay_us=0)
    times_us = 3 + np.arange(512) / 40  # recording begins 15 wavelengths of 10 MHz deep
    assert 20 * np.log10(scan.time_gain) == pytest.approx(2.5 * times_us - 40)
    assert not scan.quantitative


def test_a_flat_gain_is_quantitative(read):
    assert "quantitative" not in str(read(workspace() | {"TGC": {"CntrlPts": np.ones(8)}}).notes)


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_the_ring_buffer_is_read_oldest_first(version, read):
    variables = workspace(frames=3)
    variables["Resource"]["RcvBuffer"]["lastFrame"] = 1
    peaks = np.max(read(variables, version).rf, axis=(1, 2))
    assert peaks / peaks.min() == pytest.approx([2, 3, 1])


def test_apertures_are_joined_and_unheard_elements_dropped(read):
    whole = np.asarray(read(workspace()).rf)
    assert np.array_equal(read(workspace(apertures=(slice(32), slice(32, 64)))).rf, whole)
    half = read(workspace(apertures=(slice(32, 64),) * 2))
    assert np.array_equal(half.rf, [whole[0, 32:]] * 2)
    assert half.probe.x_mm[0] == pytest.approx(0.1)


def test_a_multiplexer_maps_its_aperture(read):
    variables = workspace(apertures=(slice(16, 48),))
    plain = np.asarray(read(variables).rf)
    apertures = np.zeros((64, 2))
    apertures[16:48, 1] = variables["Trans"].pop("ConnectorES")[16:48, 0]
    variables["Trans"]["HVMux"] = {"Aperture": apertures}
    variables["Receive"] = [r | {"aperture": 2, "Apod": np.ones(32)} for r in variables["Receive"]]
    assert np.array_equal(read(variables).rf, plain)


@pytest.mark.parametrize("doubt", ["no events", "all transmit"])
def test_acquisitions_are_never_guessed(doubt, read):
    variables = workspace()
    expected = np.asarray(read(variables).rf)
    variables.pop("Event") if doubt == "no events" else variables["TX"][1].update(Apod=np.ones(64))
    with pytest.raises(Unanswered, match="--acquisitions"):
        read(variables)
    assert np.array_equal(read(variables, acquisitions="2").rf, expected)


@pytest.mark.parametrize("mode", ["BS100BW", "BS50BW", "BS67BW", "NS200BWI"])
def test_other_sample_modes_are_refused_by_name(mode, read):
    variables = workspace()
    variables["Receive"][1]["sampleMode"] = mode
    with pytest.raises(qpat.InputError, match=mode):
        read(variables)


def test_a_convex_probe_looks_outward(read):
    variables, angle = workspace(), np.linspace(-0.4, 0.4, 64)
    places = np.c_[30 * np.sin(angle), 0 * angle, 30 * np.cos(angle) - 30, angle]
    variables["Trans"]["ElementPos"] = places
    assert read(variables).suggested_grid().y_mm[1] > 15


def test_a_real_workspace_says_all_that_it_lacks(shared_data):
    with pytest.raises(Unanswered, match="laser fired") as error:
        qpat.read_scan(shared_data / "verasonics-workspace" / "sampleData.mat")
    assert set(error.value.questions) == {"laser_delay_us", "acquisitions"}
