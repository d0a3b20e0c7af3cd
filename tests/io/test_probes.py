from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from truths import ARC

import napari_qpat as qpat
from napari_qpat.io.tables.text import as_text


def test_a_probe_saves_and_loads_whole(tmp_path):
    probe = replace(
        ARC.subset(np.arange(5, 50)),
        impulse_response=[0, 1, -0.1],
        response_rate_mhz=40,
        name="Süd",
    )
    qpat.write_probe(probe, tmp_path / "probe.json")
    assert qpat.read_probe(tmp_path / "probe.json") == probe


def test_the_invision_preset_has_the_real_scanners_elements(shared_data):
    real = qpat.read_scan(shared_data / "patato" / "Scan_9").probe
    assert abs(qpat.read_probe("INVISION-256").positions_mm - real.positions_mm).max() < 0.01


@pytest.mark.parametrize(
    "text",
    [
        "x_mm,y_mm\n-1.5,0.25\n0,2\n1.5,4\n",
        "\ufeffX (mm);Y (mm)\r\n-1,5;0,25\r\n\r\n0;2\r\n1,5;4\r\n;\r\n",
        "Probe 7, bench 2\n\nelement\tx [cm]\tz [cm]\n1\t-0.15\t0.025\n2\t0\t0.2\n3\t0.15\t0.4\n",
        "# metres\ny/m x/m\n2.5E-4 -1.5e-3\n2e-3   0\n4e-3 1.5e-3".replace("/", "_"),
        '"x in µm","y in µm","z in µm"\n"-1500","0","250"\n0,0,2000\n1500,0,4000\n',
        ",x_mm,y_mm,\n,-1.5,0.25,\n,0,2,\n,1.5,4,\n",
        "X\tY\n[cm]\t[mm]\n-0,15\t0,25\n0\t2\n0,15\t4\n",
        "x/mm, y/mm\n−1.5, 0.25\n0, 2\n1.5, 4\n",
    ],
)
def test_tables_read_the_same_however_they_are_saved(text, tmp_path):
    (tmp_path / "positions.csv").write_text(text, "utf-8", newline="")
    assert qpat.read_probe(tmp_path / "positions.csv").positions_mm == pytest.approx(
        np.array([[-1.5, 0.25, 0], [0, 2, 0], [1.5, 4, 0]])
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n0.01,0\n0.02,0\n", "no unit"),
        ("0.01,0\n0.02,0\n", "no unit"),
        ("x_mm,y_mm\n1,0\n2,\n3,0\n", "line 3"),
        ("x_mm,y_mm\n1,\n2,0\n3,0\n", "line 2"),
        ("x_mm,y_mm\n#DIV/0!,1\n2,0\n3,0\n", "line 2"),
        ("x_mm;y_mm\n1;0\n#N/A;1\n3;0\n", "line 3"),
        ("x_mm;y_mm\n1,5;0\n2.5;0\n", "mixes"),
        ("a,b\n1,2\n", "x_mm"),
        ("nothing here", "no rows"),
    ],
)
def test_unclear_tables_are_asked_about(text, cause, tmp_path):
    (tmp_path / "positions.csv").write_text(text)
    with pytest.raises(qpat.InputError, match=cause):
        qpat.read_probe(tmp_path / "positions.csv")


def test_exported_text_is_never_a_formula():
    table = pd.DataFrame({"name": ["=1+1", "liver"], "mean": [-0.5, 2.0]})
    assert as_text(table) == "name,mean\n'=1+1,-0.5\nliver,2\n"
