"""Every public name is documented in full, and the examples in its docstring run."""

import doctest
import inspect
import re

import pytest

import napari_qpat as qpat
from napari_qpat.quantification.model import Model

PUBLIC = {name: getattr(qpat, name) for name in qpat.__all__ if not name.startswith("_")}
PUBLIC["Model"] = Model
FUNCTIONS = {name: one for name, one in PUBLIC.items() if inspect.isfunction(one)}
FUNCTIONS["Model.predict"] = Model.predict


def section(function, title):
    found = re.search(
        rf"^{title}\n-+\n(.*?)(?=^[\w ]+\n-+$|\Z)", inspect.getdoc(function), re.M | re.S
    )
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch, request):
    if name == "outline_region":
        request.getfixturevalue("outlining_model")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_and_the_result_are_described(name):
    function = FUNCTIONS[name]
    signature = inspect.signature(function)
    headings = re.findall(r"^\S.*", section(function, "Parameters"), re.M)
    described = set(re.findall(r"\w+", " ".join(headings)))
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            assert section(function, "Other Parameters"), f"**{parameter.name} hides its options"
        else:
            assert parameter.name in {*described, "self"}
    if signature.return_annotation is not None and name != "watch":  # which only opens a block
        assert section(function, "Returns")
