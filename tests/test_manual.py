"""The examples of the README and the manual run, in order, on the files that they name."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from truths import write_ithera

import napari_qpat as qpat
from napari_qpat.cli.main import main
from napari_qpat.demo import write_demo
from napari_qpat.forearm_demo import write_forearm
from napari_qpat.simulation.leaf import leaf_sample
from napari_qpat.study_demo import EFFECT

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?<!not run -->\n)^```(python|sh|yaml|csv)\n(.*?)^```", re.M | re.S)
PAGES = {
    page.name: BLOCK.findall(page.read_text("utf-8"))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
SHORTER = {"simulate": "--count 2 --pixels 64", "train": "--steps 1", "fista": "--iterations 3"}
"""Added to commands with these words, which would take minutes."""
TEXT_FILES = {"batches.md": "recipe.yaml", "measuring.md": "tissues.csv", "unmixing.md": "icg.csv"}
STUDIES = "studies.md"
"""It makes its own files, and has a test of its own."""
TEXT_FILES[STUDIES] = "study.yaml"


@pytest.fixture(scope="module")
def given(demo, calibrated_demo, forearm, tmp_path_factory):
    """A folder with the inputs that the examples name, and the variables that they assume."""
    folder, labels = tmp_path_factory.mktemp("manual"), demo.sample.labels
    scan, leaf = demo.sample.scan, leaf_sample()
    counts = 30_000 + 2e4 * scan.rf[None] / abs(scan.rf).max()
    write_ithera(folder / "Scan_9", counts, scan.probe, [800], [1], [0])
    colours = replace(scan, rf=np.stack([[scan.rf, 1.2 * scan.rf]]), wavelengths_nm=[760, 850])
    qpat.write_scan(colours, folder / "scans" / "a.hdf5")
    stepped = replace(scan, rf=np.stack([scan.rf] * 3), positions_mm=[10, 10.5, 11])
    qpat.write_scan(stepped, folder / "stepped.hdf5")
    drawn = labels.expand_dims(frame=3).assign_coords(position=("frame", stepped.positions_mm))
    qpat.write_images(drawn.where(drawn.position != 10.5, 0).rename("labels"), folder / "drawn.nc")
    for name in ("scans1", "scans2"):
        qpat.write_scan(leaf.scan, folder / name / "a.hdf5")
    for name in ("leaf.jpg", "leaf1.jpg", "leaf2.jpg"):
        Image.fromarray(leaf.photo).save(folder / name)
    for name in ("a.mat", "b.mat"):
        savemat(folder / name, {"rf": leaf.scan.rf})
    tifffile.imwrite(folder / "organs.tif", labels.values)
    tifffile.imwrite(folder / "body.tif", np.uint8(labels.values > 0))
    Image.fromarray(labels.values).save(folder / "organs.png")
    Image.fromarray(leaf.photo).convert("L").save(folder / "bmode.png")
    qpat.write_probe(qpat.Probe.arc(64, 30), folder / "my-ring.json")
    qpat.simulate(folder / "other-set.h5", kind="ring", count=1, pixels=64, seed=5)
    spectral = {"wavelength": [700, 730, 760, 800, 850]}
    result, stack = demo.result.expand_dims(spectral), demo.image.expand_dims(frame=3)
    truth = demo.sample.truth[::4, ::4]
    ideal = truth * qpat.fluence(truth, 1.0 * (truth > 0), ["top", "left"]).values
    for name, images in {
        "image.nc": demo.image,
        "stack.nc": stack,
        "pressure.nc": demo.image.expand_dims(spectral),
        "mua.nc": result,
        "labels/a.nc": labels,
        "phantom.nc": truth.to_dataset(name="truth").assign(
            pressure=ideal.assign_attrs(quantity="pressure")
        ),
        "leaf.nc": leaf.truth,
        "restored.nc": leaf.truth,
        "envelope.nc": qpat.das(leaf.scan, leaf.grid, "envelope"),
    }.items():
        qpat.write_images(images, folder / name)
    write_demo(calibrated_demo, demo, folder / "demo")
    write_forearm(forearm, folder / "arm")
    scribbles = labels.values * (np.indices(labels.shape).sum(0) % 9 == 0)
    leaves = {"scan": leaf.scan, "grid": leaf.grid, "photo": leaf.photo}
    others = {"labels": labels, "result": demo.result, "stack": stack, "scribbles": scribbles}
    return folder, {"qpat": qpat, "spectra": result} | leaves | others


@pytest.mark.parametrize("page", [page for page in PAGES if PAGES[page] and page != STUDIES])
def test_the_examples_run(page, given, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(given[0], tmp_path / "work"))
    run_examples(page, dict(given[1]), capsys)


def test_the_study_shows_the_planted_effect_and_no_other(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples(STUDIES, variables := {}, capsys)
    changes = pd.read_csv("so2.csv", index_col="name")
    assert changes["p_value"].tolist() == pytest.approx(variables["changes"]["p_value"].tolist())
    assert changes["p_adjusted"]["tumour"] < 0.001
    assert changes["ci_low"]["tumour"] < EFFECT < changes["ci_high"]["tumour"]
    others = changes.drop("tumour")
    assert len(others) == 2
    assert ((others["ci_low"] < 0) & (others["ci_high"] > 0) & (others["p_value"] > 0.05)).all()
    for rows, column, expected in (
        (variables["at_each_visit"], "visit", "day7"),
        (variables["in_pairs"], "group", "treated"),
    ):
        found = rows.loc[rows["p_adjusted"] < 0.05, ["name", column]]
        assert found.values.tolist() == [["tumour", expected]]
    assert Path("so2.pdf").read_bytes().startswith(b"%PDF")
    report = Path("study.html").read_text("utf-8")
    assert report.count('<figure class="scan"><img') == 20
    assert report.count("frames spoiled") == 1
    assert "control, n = 5; treated, n = 5" in report


def run_examples(page, variables, capsys):
    ran = 0
    for text in (text for kind, text in PAGES[page] if kind in ("yaml", "csv")):
        Path(TEXT_FILES[page]).write_text(text, "utf-8")
    for kind, text in PAGES[page]:
        if kind == "python":
            exec(text, variables)
            ran += 1
        for line in text.replace("\\\n", "").splitlines() if kind == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program == "qpat" and not Path(words[0]).exists():  # which would open the viewer
                with pytest.raises(SystemExit) as ending:
                    main(words + " ".join(SHORTER.get(word, "") for word in words).split())
                assert ending.value.code == 0, (line, capsys.readouterr().err)
                ran += 1
    assert ran


def test_the_citation_has_the_packages_version():
    assert f"\nversion: {qpat.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
