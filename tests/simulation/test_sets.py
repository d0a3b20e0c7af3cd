from dataclasses import replace

import numpy as np
import pytest

import napari_qpat as qpat
from napari_qpat.data.instrument import PARTS
from napari_qpat.runtime.threads import one_core
from napari_qpat.simulation import phantoms
from napari_qpat.simulation.reversal import time_reversed
from napari_qpat.simulation.sets import TrainingSet


@pytest.mark.parametrize("kind", ["disc", "ring", "skin"])
def test_a_set_depends_on_its_seed_alone(kind, tmp_path):
    qpat.simulate(tmp_path / "a.h5", kind=kind, count=4, pixels=64, seed=3)
    with one_core():
        qpat.simulate(tmp_path / "b.h5", kind=kind, count=3, pixels=64, seed=3)
    first, second = TrainingSet(tmp_path / "a.h5"), TrainingSet(tmp_path / "b.h5")
    assert np.array_equal(first[2].pressure, second[2].pressure)
    assert not np.array_equal(first[2].mua, first[1].mua)
    assert abs(first[3].pressure).max() == 1
    assert np.array_equal(first[3].mua > 0, first[3].labels > 0)


@pytest.mark.parametrize("kind", ["ring", "veins"])
def test_simulated_signals_are_never_taken_for_a_leftover_buffer(kind, tmp_path, monkeypatch):
    qpat.simulate(tmp_path / "a.h5", kind=kind, count=3, pixels=64)
    monkeypatch.setattr("napari_qpat.data.recording.leftover_start", lambda *_: 70)
    qpat.simulate(tmp_path / "b.h5", kind=kind, count=3, pixels=64)
    first, second = TrainingSet(tmp_path / "a.h5"), TrainingSet(tmp_path / "b.h5")
    for index in range(3):
        np.testing.assert_equal(vars(first[index]), vars(second[index]))


def test_a_set_for_one_scanner_has_its_light(calibrated, tmp_path):
    fitted = calibrated.scanner.instruments[0]
    values = fitted.values.copy()
    values[PARTS["log_power"]] = 0
    values[PARTS["log_power"].start] = 1.5  # the power goes as exp(1.5 cos θ)
    lit_from_the_right = replace(calibrated.scanner, instruments=(replace(fitted, values=values),))
    qpat.write_scanner(lit_from_the_right, tmp_path / "scanner.json")
    settings = {"kind": "ring", "shapes": "discs", "count": 4, "pixels": 96}
    qpat.simulate(tmp_path / "set.h5", scanner=str(tmp_path / "scanner.json"), **settings)
    examples = TrainingSet(tmp_path / "set.h5")
    assert examples.settings.scanner == "scanner.json"
    for example in (examples[index] for index in range(4)):
        background = example.labels == 1
        right = np.arange(96) > np.nonzero(example.labels)[1].mean()
        dark, bright = (np.median(example.pressure[background & side]) for side in (~right, right))
        assert bright > 1.5 * abs(dark)


def test_place_does_not_give_absorption_away(rng):
    grid, places, values = qpat.Grid.square(26, 48), [], []
    for _ in range(150):
        phantom = phantoms.disc(rng, grid, 12.8)
        for label in np.unique(phantom.labels)[2:]:
            y, x = np.mean(np.nonzero(phantom.labels == label), 1) - 23.5
            places.append((x, y, np.hypot(x, y)))
            values.append(np.log(phantom.mua[phantom.labels == label][0]))
    assert abs(np.corrcoef(np.transpose(places), values)[-1, :3]).max() < 0.12


def test_bodies_hold_whole_blood_and_scatter_as_asked(rng):
    """A network takes a body's level from its vessels, so paler ones would bias it."""
    grid, darkest = qpat.Grid.square(26, 96), []
    for _ in range(40):
        body = phantoms.animal_section(rng, grid, 12, 0j, (0.8, 0.8))
        assert body.musp[body.labels > 0].mean() == pytest.approx(0.8, rel=1e-4)
        assert np.array_equal(body.mua > 0, body.labels > 0)
        darkest.append(body.mua[body.labels == body.labels.max()].mean())
    # Blood with 150 g/l of haemoglobin absorbs 0.43/mm at 800 nm.
    assert np.median(darkest) == pytest.approx(0.43, rel=0.2)


def test_time_reversal_in_a_closed_ring_gives_the_pressure_back(rng):
    grid = qpat.Grid((-5, 5), (-4, 4), 0.1)
    pressure = np.exp(-((grid.x - 2) ** 2 + (grid.y[:, None] + 1) ** 2))
    image = time_reversed(pressure, grid, qpat.Probe.arc(1200, 7), 0, rng)
    assert abs(image - pressure).max() < 0.05


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kind": "skin", "probe": "L11-5v"}, "does not apply to the kind skin"),
        ({"scanner": "scanner.json"}, "does not apply to the kind disc"),
        ({"kind": "ring", "scanner": "scanner.json", "probe": "ring.json"}, "the place of probe"),
        ({"kind": "ring", "scanner": "ring.json"}, "holds no scanner"),
        ({"images": "ideal", "probe": "L11-5v"}, "probe has no effect on ideal"),
        ({"images": "time-reversal", "sampling_rate_mhz": 20}, "sampling_rate_mhz has no effect"),
        (
            {"kind": "skin", "shapes": "trees", "pictures": ".", "picture_spacing_mm": 1},
            "leave shapes out",
        ),
        ({"kind": "veins", "probe": "ring.json", "depth_mm": 8}, "depth_mm has no effect"),
    ],
)
def test_a_setting_with_no_effect_is_refused(settings, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    qpat.write_probe(qpat.Probe.arc(32, 20), "ring.json")
    with pytest.raises(qpat.InputError, match=cause):
        qpat.simulate("set.h5", count=1, pixels=32, **settings)
