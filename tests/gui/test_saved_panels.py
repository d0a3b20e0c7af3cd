"""stored/1/panels.qpat was saved by the first release's panels, with every field filled in."""

# ruff: noqa: C408

from pathlib import Path

import pytest

from napari_qpat.errors import InputError
from napari_qpat.gui.jobs import Runner
from napari_qpat.gui.saved_panels import migrate_panels
from napari_qpat.gui.window import dock_panels

pytestmark = pytest.mark.filterwarnings("ignore:Inconsistent units")
STORED = Path(__file__).parent / "stored" / "1" / "panels.qpat"

# What was typed, under today's keys. Saved work depends on these keys, so none may change.
TYPED = {
    "reconstruct": dict(
        scan="scan", field="field", outline="outline",
        method="fista", spacing_mm=0.25, all_frames=True, keep=True,
        trim_leftover=True,  # later than the stored work, which gets its default
        z_from_mm=None, z_to_mm=None,  # as these do
        correct_energy=False, correct_water=False, low_mhz=0.123456789, high_mhz=7,
        excluded="0, 7-9", average=2, device="cpu", acceptance_deg=60, apodisation="hann",
        output="envelope", coherence=True, iterations=12, tv=0.5, l1=2e-3, l2=3, non_negative=False,
    ),
    "register": dict(image="scan", photograph="photo", spacing_mm=0.0125),
    "infer": dict(
        image="bare", spacing_mm=0.075, quantity="envelope", model="physics", mask="scan medium",
        labels="tissues", keep=True, truth="other", musp=1.25, scatter_power=1.2, musp_at_nm=750,
        beam_width_mm=8, pinned=[1, 4], fit_labels=False, grueneisen=[[3, 1.5]],
        samples=4, attention=True, device="cuda:1", light=("top", "left"),
        calibration="light.json", g=0.8, scale=1.5e-7, center_frequency_mhz=None,
    ),
    "measure": dict(
        image="scan", also=["other"], labels="tissues", truth="reference", spacing_mm=0.3,
        tissue=2, plot="so2_course", absorbers=("hbo2", "melanin"), keep=True,
        tolerance_percent=25, spectra="dye.csv", wavelengths_nm="700, 800", noise=0.001, min_snr=5,
        unmix_whole=False,
    ),
    "train": dict(
        data="set.h5", out="new.safetensors", start=None, preset="paper", loss="mse", steps=60,
        batch_size=2, learning_rate=3e-5, patience=7, seed=9, device="cpu",
    ),
    "batch": dict(
        layer="other", recipe="recipe.yaml", scans="", labels="labels", out="results",
        scheduler="tcp://head-node:8786", design=None,
    ),
}  # fmt: skip


def test_the_releases_work_reopens_with_every_field_and_saves_again(
    make_napari_viewer, qtbot, tmp_path, monkeypatch
):
    monkeypatch.setenv("QPAT_RECOVERY", str(tmp_path / "recovery"))

    def wait(panels):
        runners = [one for panel in panels.values() for one in panel.findChildren(Runner)]
        for _ in range(2):
            qtbot.wait(50)
            qtbot.waitUntil(lambda: not any(one.busy for one in runners), timeout=60_000)

    for path in (STORED, tmp_path / "again.qpat"):
        viewer = make_napari_viewer()
        panels = dock_panels(viewer)
        reconstruct, measure = panels["Reconstruct"], panels["Measure"]
        viewer.open(path, plugin="napari-qpat")
        wait(panels)
        for panel in panels.values():
            assert panel.key not in TYPED or panel.state() == TYPED[panel.key]
        pins = panels["Infer"].pins.settings(None)  # which had a table of their own
        assert pins == {"known_mua": {1: 0.016, 4: 0.2}, "known_at_nm": 760}
        assert (measure.tissues.name.value, measure.tissues.reference.value) == ("liver", 0.1)
        assert reconstruct.sample_speed.value() == 1560
        assert reconstruct.sketches.field_mm() == ((-2, 2), (-2, 2))
        assert len(reconstruct.sketches.outline_mm()) == 3
        assert measure.plots.line_mm()[1] == pytest.approx([1, 0])
        assert "scan medium" not in measure.labels.choices
        if path == STORED:
            viewer.layers["profile line"].name = "my line"  # it is known by its role from now on
            measure.autosave.save(tmp_path / "again.qpat")
            wait(panels)


def test_blank_and_mistyped_text_of_the_release_keeps_its_meaning(dock):
    options = {"musp": "1,5", "g": "", "light": "", "device": "", "grueneisen": "1"}
    old = {"InferPanel": {"model": "physics (no network)", "options": options}, "sliders": {}}
    panel = dock("Infer")
    panel.restore(migrate_panels(old)["infer"])
    with pytest.raises(InputError, match=r"musp is '1,5'.*grueneisen: each row needs"):
        panel.settings()
    panel.options["musp"].value, panel.options["grueneisen"].value = 1.5, []
    assert panel.settings().model_dump(exclude_defaults=True) == {"musp": 1.5}


def test_panels_of_a_later_release_are_refused():
    with pytest.raises(InputError, match="upgrade"):
        migrate_panels({"version": 99})
