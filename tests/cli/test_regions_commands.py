import numpy as np
import pytest
from animals import Animal, dice, middle

import napari_qpat as qpat
from napari_qpat.cli.main import main

POSES = ({}, {}, {"breath_mm": 1.2}, {}, {"shift_mm": (2, -1)}, {})


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """The labels of each frame of stack.nc, whose first are in drawn.nc."""
    monkeypatch.chdir(tmp_path)
    stack, labels = Animal(1).frames(*POSES)
    qpat.write_images(stack, "stack.nc")
    qpat.write_images(labels[0], "drawn.nc")
    return labels


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        said = capsys.readouterr()
        assert ending.value.code == status, said.err
        return said.out + said.err

    return run


def test_organs_are_outlined_in_one_frame_and_followed_from_it(outlining_model, truth, run):
    first, second = ((truth[4] == label).values for label in np.unique(truth)[1:3])
    pixels = np.argwhere(second)
    places = "--point {},{} --box {},{},{},{}".format(
        *middle(first), *pixels.min(0), *pixels.max(0)
    )
    run(f"outline stack.nc --frame 4 {places} --tissues 1=liver --out organs.nc")
    assert dice(qpat.read_images("organs.nc")["labels"], first + 2 * second) > 0.85
    assert "review" in run("follow stack.nc --labels organs.nc --out followed.nc")
    assert dice(qpat.read_images("followed.nc")["labels"][0] == 1, truth[0] == 3) > 0.85
    assert "liver" in run("measure stack.nc --labels followed.nc")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("outline stack.nc --point 5,5 --out a.nc", "choose one with --frame"),
        ("outline stack.nc --frame 0 --out a.nc", "give --point or --box"),
        ("outline stack.nc --frame 0 --point 5;5 --out a.nc", "2 numbers with commas"),
        ("outline stack.nc --frame 9 --point 5,5 --out a.nc", "--frame is 9"),
        ("outline stack.nc --frame -1 --point 5,5 --out a.nc", "--frame is -1"),
        ("follow stack.nc --labels drawn.nc --out drawn.nc", "is an input"),
        ("still stack.nc --out stack.nc", "is an input"),
    ],
)
def test_bad_input_is_refused(truth, run, line, message):
    assert message in run(line, status=2)


def test_the_still_image_has_a_recipe_that_makes_it_again(truth, run):
    assert "mean of 4 still" in run("still stack.nc --out still.nc")
    (still,) = qpat.read_images("still.nc").data_vars.values()
    qpat.run_recipe(qpat.recipe_of(still), "stack.nc", "again")
    (again,) = qpat.read_images("again/stack.nc").data_vars.values()
    assert np.allclose(again, still)


def test_a_recipe_follows_the_animal_to_each_frame_and_visit(truth):
    follow = {"version": 2, "steps": ["images", {"follow": {"frame": 0}}]}
    table = qpat.run_recipe(follow, "stack.nc", "one", labels="drawn.nc").table
    expected = qpat.tissue_table(qpat.read_images("stack.nc"), truth)
    assert np.allclose(table["mean"], expected["mean"], rtol=0.03)
    assert not table["review"].any()
    with pytest.raises(qpat.InputError, match="none are given"):
        qpat.run_recipe(follow, "stack.nc", "none")

    qpat.write_images(Animal(1).pose(turn_deg=20)[0], "later/same.nc")
    qpat.write_images(Animal(2).pose()[0], "later/other.nc")
    follow["steps"][1]["follow"]["drawn_on"] = "stack.nc"
    with pytest.warns(qpat.InputWarning, match="need review"):
        table = qpat.run_recipe(follow, "later", "two", labels="drawn.nc").table
    assert table.groupby("scan")["review"].mean().to_dict() == {"other": 1, "same": 0}
