import socket

import numpy as np
import pytest
from animals import Animal, dice, middle

import napari_qpat as qpat
from napari_qpat.outlining import model_files, region
from napari_qpat.outlining.prompts import checked_prompt
from napari_qpat.outlining.vote import region_from

huggingface_hub = pytest.importorskip("huggingface_hub")


@pytest.fixture(scope="module")
def body():
    """Not square, so that swapped axes would show."""
    return Animal(1).pose(grid=qpat.Grid((-15, 15), (-12, 12), 0.12))


def test_a_click_or_a_box_outlines_an_organ_with_no_network(outlining_model, body, monkeypatch):
    def refuse(*_):
        raise AssertionError("the network was used")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    image, truth = body
    for label in np.unique(truth)[1:]:
        organ = (truth == label).values
        found = qpat.outline_region(image, middle(organ))
        assert dice(found, organ) > 0.85
        pixels = np.argwhere(organ)
        assert dice(qpat.outline_region(image, box=(*pixels.min(0), *pixels.max(0))), organ) > 0.85
    area = qpat.tissue_table(image, found)["area_mm2"].item()
    assert area == pytest.approx(organ.sum() * 0.12**2, rel=0.25)


@pytest.mark.filterwarnings("ignore:This outline is uncertain")
def test_further_points_add_and_remove(outlining_model, body):
    image, truth = body
    first, second = ((truth == label).values for label in np.unique(truth)[1:3])
    both = qpat.outline_region(image, middle(first), include=[middle(second)]).values
    assert min(both[first].mean(), both[second].mean()) > 0.7
    pixels = np.argwhere(first | second)
    box = (*pixels.min(0), *pixels.max(0))
    one = qpat.outline_region(image, middle(first), box=box, exclude=[middle(second)]).values
    assert one[first].mean() > 0.7
    assert one[second].mean() < 0.3


def test_an_image_that_was_changed_in_place_is_encoded_again(outlining_model, body):
    image, truth = (one.values.copy() for one in body)
    qpat.outline_region(image, middle(truth == 3))
    image[:], truth = image[::-1, ::-1].copy(), truth[::-1, ::-1]
    image[:3] = np.nan
    assert dice(qpat.outline_region(image, middle(truth == 3)), truth == 3) > 0.85


def test_a_click_on_nothing_is_called_uncertain(outlining_model, body):
    with pytest.warns(qpat.InputWarning, match="uncertain"):
        qpat.outline_region(body[0], (8, 8))


def test_the_region_obeys_its_points_whatever_the_model_says():
    evidence = np.full((256, 256), -1.0)
    evidence[20:120, 20:120] = evidence[200:220, 20:40] = 1  # the organ, and a speck
    evidence[40:50, 40:50] = evidence[90:100, 90:100] = -1  # two vessels in it
    points = {"point": (70, 70), "include": [(200, 200)], "exclude": [(95, 95)]}
    prompt = checked_prompt(np.ones((256, 256), bool), box=None, **points)
    found = region_from(evidence, prompt, (256, 256))
    assert found[[45, 95, 200, 210], [45, 95, 200, 30]].tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give a point in it, or a box"),
        ({"exclude": [(5, 5)]}, "give a point in it, or a box"),
        ({"point": (5, 40)}, "lies outside the image"),
        ({"point": (-1, 4)}, "lies outside the image"),
        ({"point": (1, 2, 3)}, "two numbers"),
        ({"point": (np.nan, 2)}, "two numbers"),
        ({"point": (0, 0)}, "no value under the point"),
        ({"box": (3, 3, 3, 9)}, "covers no pixel"),
        ({"box": (30, 50, 40, 60)}, "covers no pixel"),
    ],
)
def test_a_wrong_place_is_refused_before_any_download(arguments, message, rng, monkeypatch):
    monkeypatch.setattr(region, "model_folder", None)
    image = rng.random((20, 30))
    image[0, 0] = np.nan
    with pytest.raises(qpat.InputError, match=message):
        qpat.outline_region(image, **arguments)


def test_a_stack_and_a_blank_are_refused():
    with pytest.raises(qpat.InputError, match="one plane"):
        qpat.outline_region(np.ones((2, 9, 9)), (4, 4))
    with pytest.raises(qpat.InputError, match="real numbers"):
        qpat.outline_region(1j * np.eye(9), (4, 4))
    with pytest.raises(qpat.InputError, match="blank"):
        qpat.outline_region(np.ones((9, 9)), (4, 4))


def test_without_the_extra_it_says_what_to_install(monkeypatch, rng):
    monkeypatch.setattr(model_files, "find_spec", lambda name: None)
    with pytest.raises(qpat.InputError, match=r"napari-qpat\[segment\]"):
        qpat.outline_region(rng.random((9, 9)), (4, 4))


def test_a_folder_needs_sound_safetensors(outlining_model, tmp_path, rng):
    image = rng.random((9, 9))
    (tmp_path / "config.json").write_bytes((outlining_model / "config.json").read_bytes())
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(qpat.InputError, match=r"has no model\.safetensors"):
        qpat.outline_region(image, (4, 4), model=tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(qpat.InputError, match="damaged"):
        qpat.outline_region(image, (4, 4), model=tmp_path)


def test_the_download_reports_progress_and_sends_no_login_or_telemetry(monkeypatch, tmp_path):
    def download(name, file, token, tqdm_class):
        assert token is False
        assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        with tqdm_class(total=4000, initial=1000, unit="B") as bar:
            bar.update(2000)
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    reports = []
    with qpat.watch(reports.append):
        assert model_files.download_model() == tmp_path
    assert (reports[-1].done, reports[-1].total) == (3, 4)


def test_a_failed_download_names_the_other_way(monkeypatch):
    def download(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(qpat.InputError, match=r"no route.*into a folder"):
        model_files.download_model()
