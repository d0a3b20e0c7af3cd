"""Our own records, each with one entry of the wrong type, as editing by hand leaves them."""

import json
import shutil

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file

import napari_qpat as qpat
from napari_qpat.learning.card import model_path, read_card
from napari_qpat.quantification.light_calibration import read_light
from napari_qpat.simulation.sets import TrainingSet

WRONG = [None, "text", {"a": 1}, [[1], {}], [None]]


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize(
    ("read", "record", "name"),
    [
        (qpat.Match.load, {"qpat_transform": 1, "score": 1}, "matrix"),
        (qpat.Match.load, {"qpat_transform": 1, "matrix": np.eye(3).tolist()}, "score"),
        (read_light, {"qpat_light": 1}, "top"),
    ],
)
def test_a_transform_or_a_calibration(read, record, name, wrong, tmp_path):
    (path := tmp_path / "edited.json").write_text(json.dumps(record | {name: wrong}))
    with pytest.raises(qpat.InputError, match=r"edited\.json"):
        read(path)


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("name", ["format_version", "task", "widths", "calibration"])
def test_a_card(name, wrong, tmp_path):
    card = json.loads(read_card(model_path("ring")).header()) | {name: wrong}
    if name == "calibration":
        card["format_version"] = 1
    save_file({}, path := tmp_path / "edited.safetensors", {"card": json.dumps(card)})
    with pytest.raises(qpat.InputError, match=r"edited\.safetensors"):
        read_card(path)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    path = tmp_path_factory.mktemp("sets") / "discs.h5"
    qpat.simulate(path, kind="disc", images="ideal", count=1, pixels=32)
    return path


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        *[("settings", wrong) for wrong in (3, "[1]", '{"kind": 3}')],
        ("held_out", "two"),
        *[("mua", wrong) for wrong in (None, "text", np.zeros((5, 2)))],
        ("spacing_mm", 0.1),
    ],
)
def test_a_training_set(discs, name, wrong, tmp_path):
    with h5py.File(path := shutil.copy(discs, tmp_path / "edited.h5"), "r+") as file:
        holder = file if name in file else file.attrs
        holder.pop(name, None)
        if wrong is not None:
            holder[name] = wrong
    with pytest.raises(qpat.InputError, match=r"edited\.h5"):
        TrainingSet(path)
