"""The examples of CONTRIBUTING.md run, in order."""

import re
from pathlib import Path

import napari_qpat as qpat
from napari_qpat.acoustics import methods
from napari_qpat.io.formats import FORMATS
from napari_qpat.learning.architectures import ARCHITECTURES
from napari_qpat.pipeline.steps import STEPS

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "CONTRIBUTING.md").read_text("utf-8")


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    formats, variables = list(FORMATS), {}
    try:
        for code in re.findall(r"^```python\n(.*?)^```", TEXT, re.M | re.S):
            if module := re.match(r"# acoustics/methods/(\w+\.py)", code):
                (tmp_path / module[1]).write_text(code, "utf-8")
            else:
                exec(code, variables)
        assert len(FORMATS) == len(formats) + 2
    finally:
        FORMATS[:] = formats
        added = STEPS.pop("rectified", None), ARCHITECTURES.pop("mine", None)
    assert all(added)


def test_the_files_that_the_guides_name_exist():
    package = Path(qpat.__file__).parent
    text = TEXT + (ROOT / "docs" / "architecture.md").read_text("utf-8")
    named = set(re.findall(r"`((?:\w+/)+\w+\.pyi?)[`:]", text))
    absent = [n for n in named if not ((package / n).exists() or (ROOT / n).exists())]
    assert len(named) > 50
    assert [name for name in absent if "NAME" not in name] == []
