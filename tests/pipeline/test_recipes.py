import shutil

import pytest

import napari_qpat as qpat
from napari_qpat.learning.card import model_path
from napari_qpat.pipeline.batch import run_recipe
from napari_qpat.pipeline.recipe_files import read_recipe, write_recipe
from napari_qpat.settings.reconstruction import DasSettings


def saved(folder, steps):
    path = folder / "recipe.yaml"
    path.write_text("version: 1\nsteps:\n" + steps, "utf-8")
    return path


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("- das:\n    ouput: envelope", "line 4: ouput is not a setting of das; use output"),
        ("- das: {output: envelop}", "line 3: in das, output is 'envelop'; use envelope"),
        ("- das:\n    average: 2\n    high_mhz: -3", "line 5: in das, high_mhz is '-3'"),
        ("- das: {spacing_mm: 0.1}", "it belongs to the step images or grid"),
        ("- focus\n- fist", "line 4: fist is not a step; use fista"),
        ("- reconstruct", "use das or fista"),
        ("- das\n- focus", "line 4: focus cannot follow das; put it first"),
        ("- das\n- fista", "keep one of them"),
        ("- das:\n  output: envelope", "indent its settings"),
        ("- das: {average: 2, average: 3}", "average is given twice"),
        ("- das: envelope", "names with values"),
        ("- unmix", "no step makes an image"),
        ("- images\n- das", "das needs a scan"),
        ("- grid: {x_mm: [5, -5]}\n- das", "the lower first"),
        ("- read: {speed_of_sound: 1.5}\n- das", "line 3: in read, speed_of_sound"),
        ("- das\n- infer: {model: rings}", "line 4: in infer.*use ring"),
        ("- das\n- infer: {model: recipe.yaml}", "not a whole model file"),
        ("- das\n- measure: {labels: absent}", "absent does not exist"),
        ("- das:\n\toutput: envelope", "line 4 is not YAML"),
        ("- das\nstep: []", "line 4: step is not a key of a recipe; use steps"),
    ],
)
def test_a_fault_is_refused_with_its_place_before_any_work(tmp_path, steps, message):
    with pytest.raises(qpat.InputError, match=message):
        run_recipe(saved(tmp_path, steps), tmp_path / "scan.hdf5", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("{version: 99, stages: []}", "upgrade"), ("steps: [das]", "needs version"), ("#", "names")],
)
def test_the_version_is_checked(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(qpat.InputError, match=message):
        read_recipe(tmp_path / "r.yaml")


def test_a_recipe_runs_no_code(tmp_path):
    steps = f"- das: {{device: !!python/object/apply:os.mkdir ['{tmp_path}/ran']}}"
    with pytest.raises(qpat.InputError, match="device"):
        read_recipe(saved(tmp_path, steps))
    assert not (tmp_path / "ran").exists()


def test_values_mean_what_they_say_and_not_what_yaml_guesses(tmp_path):
    steps = "- das: {low_mhz: 5e-2, average: 010, excluded: 7-9, output: Envelope, high_mhz: }"
    wanted = DasSettings(low_mhz=0.05, average=10, excluded=(7, 8, 9), output="envelope")
    assert read_recipe(saved(tmp_path, steps)).steps == {"das": wanted}


def test_a_recipe_moves_with_the_files_beside_it(tmp_path):
    (first := tmp_path / "first").mkdir()
    shutil.copy(model_path("ring"), first / "ring")  # named like the shipped one
    steps = "- das\n- infer: {model: ./ring, musp: 1, known_mua: {1: 0.02}}"
    write_recipe(read_recipe(saved(first, steps)), first / "again.yaml")
    moved = first.rename(tmp_path / "µ second")
    infer = read_recipe(moved / "again.yaml").steps["infer"]
    assert (infer.model, infer.known_mua) == (str(moved / "ring"), {1: 0.02})
