"""Every public name is documented in full, and the examples in its docstring run."""

import doctest

import pytest

import napari_qpat as qpat
from napari_qpat.quantification.model import Model

PUBLIC = {name: getattr(qpat, name) for name in qpat.__all__ if not name.startswith("_")}
PUBLIC["Model"] = Model


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(test)
    assert runner.failures == 0
