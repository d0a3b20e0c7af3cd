import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import napari_qpat as qpat
from napari_qpat.data.acquisition import Acquisition
from napari_qpat.data.history import provenance_attrs
from napari_qpat.data.provenance import Provenance, ReconstructionStep
from napari_qpat.simulation.body import ORGANS, mouse_phantom

NAMES = ["=1+1", "{=A1}", "007", "<script>$a_$</script>"]


@pytest.fixture(autouse=True)
def files(run):
    sample = mouse_phantom(qpat.Grid.square(22, 40))
    step = ReconstructionStep(name="das", settings={"low_mhz": 0.7, "average": 1})
    made = provenance_attrs(
        Provenance(acquisition=Acquisition(speed_of_sound=1471.5), steps=[step])
    )
    qpat.write_images(sample.assign(mua=sample.mua.assign_attrs(made)), "body.nc")
    rows = [f"{n},{name},{n}" for n, name in enumerate(NAMES, 1)]
    Path("tissues.csv").write_text("\n".join(["label,name,mua (1/cm)", *rows]))


def test_names_stay_text_in_a_workbook(run):
    run("measure", "body.nc", "--labels", "body.nc", "--tissues", "tissues.csv", "--out", "t.xlsx")
    header, *rows = openpyxl.load_workbook("t.xlsx").active.iter_rows(max_row=5)
    assert [(row[1].value, row[1].data_type) for row in rows] == [(name, "s") for name in NAMES]
    column = [cell.value for cell in header].index("truth")
    assert [row[column].value for row in rows] == pytest.approx([0.1, 0.2, 0.3, 0.4])


def test_an_input_is_never_replaced(run):
    given = ("body.nc", "--labels", "body.nc")
    assert "is an input" in run("unmix", *given, "--out", "body.nc", status=2)
    table = ("--tissues", "tissues.csv", "--out", "tissues.csv")
    assert "is an input" in run("measure", *given, *table, status=2)


def test_unmix_writes_maps_and_a_table(run):
    run("unmix", "body.nc", "--labels", "body.nc", "--out", "so2.nc", "--table", "so2.csv")
    table = pd.read_csv("so2.csv")
    assert table["name"].tolist() == list(ORGANS)
    assert table["so2"].tolist() == pytest.approx([organ[3] for organ in ORGANS.values()])
    assert qpat.read_images("so2.nc").so2.sel(x=-4.6, y=-3.4, method="nearest") == pytest.approx(
        0.45
    )


def test_structure_is_scored_without_labels(run, rng):
    truth = qpat.as_image(rng.random((20, 20)), 0.1, "structure")
    qpat.write_images(truth, "truth.nc")
    qpat.write_images(truth.copy(data=truth + rng.random((20, 20))), "leaf.nc")
    run("measure", "leaf.nc", "--truth", "truth.nc", "--out", "t.csv")
    assert pd.read_csv("t.csv")["ncc"][0] == pytest.approx(np.sqrt(0.5), abs=0.06)


def test_a_report_stands_alone_and_says_what_was_done(run):
    given = ("--labels", "body.nc", "--tissues", "tissues.csv", "--line-mm", -9, -9, 9, 9)
    run("report", "body.nc", *given, "--unmix", "--out", "r.html")
    page = Path("r.html").read_text("utf-8")
    sources = re.findall(r'(?:src|href)="(.{22})', page)
    assert sources == ["data:image/png;base64,"] * 5  # µa, sO₂, profile, truth, spectrum
    assert "<script>" not in page
    methods = page.partition("<h2>Methods")[2].partition("</p>")[0]
    assert all(
        fact in methods
        for fact in ("delay and sum", "1471.5 m/s", "high-pass filtered at 0.7 MHz", "Prahl")
    )
    assert "average" not in methods
    assert "<td>0.97</td>" in page
