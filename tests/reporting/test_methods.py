"""The methods paragraph says what was done, in prose."""

import re

import numpy as np
import pytest
import xarray as xr

import napari_qpat as qpat
from napari_qpat.data.history import read_provenance, with_provenance
from napari_qpat.data.provenance import Step
from napari_qpat.pipeline.steps import METHODS, STEPS
from napari_qpat.reporting.prose.words import other_settings

GRID = qpat.Grid((-2, 2), (-1, 2), 0.25)


def described(*arguments):
    """The paragraph, which holds nothing that a program would write."""
    text = qpat.describe_methods(*arguments)
    assert not re.search(r"\w_\w|[{}\[\]\n]|None|  |\.\.| [,.]", text), text
    assert text.endswith(".")
    return text


@pytest.fixture
def scan():
    rf = np.random.default_rng(0).normal(size=(12, 3, 32, 500))
    return qpat.Scan(
        rf,
        qpat.Probe.arc(32, 10, 360, center_frequency_mhz=4),
        40,
        1490,
        wavelengths_nm=[700, 760, 850],
        times_s=2.0 * np.arange(12),
        pulse_energy=np.ones((12, 3)),
        polarity=1,
    )


@pytest.mark.parametrize(
    ("method", "settings", "facts", "untrue"),
    [
        (
            "das",
            {"low_mhz": 0.5, "high_mhz": 7, "excluded": "3-4", "average": 2},
            [
                "32 elements on a ring of radius 10 mm",
                "4 MHz",
                "sampled at 40 MHz",
                "from 0.5 to 7 MHz",
                "2 channels",
                "up to 2 consecutive",
                "4 × 3 mm with pixels of 0.25 mm",
                "1490 m/s",
                "pulse's energy",
                "700, 760 and 850 nm",
            ],
            ["bath", "sharpest", "Envelope"],
        ),
        (
            "das",
            {
                "output": "envelope",
                "correct_energy": False,
                "acceptance_deg": 40,
                "apodisation": "hann",
            },
            ["Envelope images", "within 40°", "Hann window"],
            ["energy", "initial pressure"],
        ),
        (
            "dmas",
            {"sample_speed": 1550, "outline_mm": [(-1, -1), (1, -1), (0, 1)]},
            [
                "delay, multiply and sum",
                "1550 m/s within the sample's outline and 1490 m/s outside",
            ],
            [],
        ),
        (
            "fista",
            {"iterations": 2, "l1": 0, "tv": 3, "non_negative": False},
            ["FISTA", "penalised total variation, at 3 times", "2 iterations"],
            ["L1", "negative"],
        ),
    ],
)
def test_a_reconstruction(scan, method, settings, facts, untrue):
    text = described(getattr(qpat, method)(scan, GRID, lazy=True, **settings))
    assert [fact for fact in facts if fact not in text] == []
    assert [word for word in untrue if word in text] == []


def test_unmixing_and_dynamics(scan):
    maps = qpat.unmix(qpat.das(scan, GRID), absorbers="hbo2, hb", min_snr=2)
    text = described(qpat.dynamics(maps, (0, 9), variable="thb", until_s=20), np.ones(GRID.shape))
    facts = [
        "700, 760 and 850 nm was unmixed",
        "Prahl",
        "not corrected for fluence",
        "under 2 times the noise",
        "change in THb",
        "from 0 to 9 s, until 20 s",
        "excluded (0 of 12)",
        "responding fraction",
    ]
    assert [fact for fact in facts if fact not in text] == []
    assert text.index("delay and sum") < text.index("unmixed") < text.index("baseline")


def test_followed_regions_own_up_to_the_frames_they_lose(scan):
    maps = qpat.dynamics(qpat.das(scan, GRID), (0, 9), keep_moved=True)
    text = described(maps, xr.DataArray(np.ones(GRID.shape)).assign_coords(match=0.5))
    assert "No frame was excluded" not in text
    assert "flagged for review were left out" in text
    assert text.count("registration") == 1


def test_a_change_after_the_last_step_is_owned_up_to(scan):
    image = qpat.das(scan, GRID)
    assert "did not record" in described(image.copy(data=image.values**2))
    assert "a selection of 2 frames" in described(image[:2])
    assert "did not record" not in described(image)


def test_images_that_were_made_differently_are_told_apart(scan):
    first, second = (qpat.das(scan, GRID, lazy=True, high_mhz=limit) for limit in (5, 9))
    assert described([first, first]) == described(first)
    assert re.search("5 MHz.*For image 2, the signals were .* 9 MHz", described([first, second]))


def test_an_image_from_elsewhere_claims_nothing():
    text = described(qpat.as_image(np.eye(4), 0.2))
    assert text.partition(". ")[2] == "The images' pixels measured 0.2 × 0.2 mm."


def test_a_network(demo):
    text = described(demo.result)
    facts = ("Wang, Tao and Zhao", "“ring”", "simulations only", "without a calibration")
    assert all(fact in text for fact in facts)


def test_a_fit(calibrated_demo):
    text = described(calibrated_demo.result)
    assert all(
        fact in text for fact in ("to the signals", "calibration on 2 phantoms", "as priors")
    )
    assert "reconstructed" not in text


@pytest.mark.parametrize(
    "name",
    sorted(
        set(STEPS) - {*METHODS, "infer", "invert", "quantify", "oxygenation", "unmix", "dynamics"}
    ),
)
def test_every_smaller_step_has_its_words(name):
    image = qpat.as_image(np.eye(4), 0.2)
    text = described(with_provenance(image, read_provenance(image).then(Step(name=name))))
    assert name == "measure" or "The next step" not in text


def test_a_setting_with_no_sentence_of_its_own_is_still_named():
    step = Step(name="das", settings={"low_mhz": 0.5, "coherence": False, "device": "cuda"})
    assert other_settings(step, ()) == "Unlike by default, “Low cut-off” was 0.5 MHz."


def test_a_probe_that_was_moved_is_not_called_an_array(tmp_path):
    np.save(tmp_path / "rf.npy", np.random.default_rng(0).normal(size=(3, 8, 300)))
    (tmp_path / "poses.csv").write_text("z_mm\n0\n1\n2\n")
    swept = {"probe": qpat.Probe.line(8, 0.3), "poses": tmp_path / "poses.csv", "poses_as": "array"}
    for answers, words in (
        (swept, "a probe that was moved, which gave 24 positions of elements in a plane,"),
        ({"raster_step_mm": (0.1, 0.2)}, "a detector that was moved in steps of 0.1 × 0.2 mm,"),
    ):
        scan = qpat.read_scan(tmp_path / "rf.npy", sampling_rate_mhz=20, **answers)
        volume = qpat.das(scan, qpat.Grid((-1, 1), (1, 3), 0.5, z_mm=(1, 3)))
        assert f"The signals came from {words}" in described(volume)
