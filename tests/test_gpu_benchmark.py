"""`benchmarks/gpu.py`, as far as it can be run without a GPU."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

ROOT = Path(__file__).parents[1]
ABSENT = ("napari", "npe2", "magicgui", "qtpy", "superqt", "PyQt6", "PySide6", "pytestqt")


@pytest.fixture
def benchmark_script(monkeypatch):
    monkeypatch.delenv("QPAT_DEVICE", raising=False)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    specification = importlib.util.spec_from_file_location("script", ROOT / "benchmarks" / "gpu.py")
    script = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(script)
    return script


def test_a_rehearsal_needs_no_napari_and_writes_no_figures(tmp_path):
    for name in ABSENT:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    manual = (ROOT / "docs" / "figures.md").read_bytes()
    run = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "gpu.py", "--rehearse"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert " passed" in run.stdout
    assert len(re.findall(r"\d (a second|s) \| [\d.,]+ (a second|s) \|", run.stdout)) == 6
    assert (ROOT / "docs" / "figures.md").read_bytes() == manual


@pytest.mark.skipif(torch.cuda.is_available() or torch.mps.is_available(), reason="has a GPU")
def test_without_a_gpu_it_refuses(benchmark_script, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["gpu.py"])
    with pytest.raises(SystemExit, match="finds no GPU"):
        benchmark_script.main()


@pytest.mark.parametrize("error", [1.02, np.nan])
def test_a_wrong_result_is_neither_timed_nor_written(error, benchmark_script, monkeypatch, capsys):
    script = benchmark_script
    job = script.JOBS["`das`"](script.TINY)
    right = job.checked("cpu")
    results = {"cpu": right, "mps": right.where(right.frame == 0, error * right)}
    script.JOBS = {"das": lambda _: replace(job, checked=results.get, timed=pytest.fail)}
    script.choose_device, script.run_tests = lambda: "mps", lambda _: None
    script.write_manual = lambda *_: pytest.fail("It was written.")
    monkeypatch.setattr(sys, "argv", ["gpu.py"])
    with pytest.raises(SystemExit, match="differs from the CPU"):
        script.main()
    assert "| wrong result |" in capsys.readouterr().out


def test_a_job_that_is_late_gives_no_figure(benchmark_script, monkeypatch):
    clock = iter(range(1000))
    monkeypatch.setattr(benchmark_script.time, "monotonic", lambda: next(clock))
    row = benchmark_script.measure("`fista`", benchmark_script.TINY, "cpu", deadline=2)
    assert row["Size"]
    assert row["GPU"] == row["CPU"] == "out of time"


def test_the_table_replaces_only_the_last_one(benchmark_script, tmp_path):
    manual = Path(shutil.copy(benchmark_script.MANUAL, tmp_path))
    before, after = re.split(
        "<!-- GPU table -->.*GPU table -->", manual.read_text("utf-8"), flags=re.S
    )
    for table in ("| old |", "| new |"):
        benchmark_script.write_manual(manual, table)
    between = "<!-- GPU table -->\n| new |\n<!-- end of the GPU table -->"
    assert manual.read_text("utf-8") == before + between + after
