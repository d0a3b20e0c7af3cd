import sys

import numpy as np
import pytest
import torch

import napari_qpat as qpat
from napari_qpat.learning.architectures import presets_for
from napari_qpat.learning.card import PublishedCard, StructureCard
from napari_qpat.learning.storage import new_network
from napari_qpat.learning.tasks import published
from napari_qpat.simulation.examples import Example


def test_an_authors_checkpoint_predicts_what_their_network_does(
    shared_data, rng, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(shared_data.parent / "accept")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    theirs = pytest.importorskip("reference_networks")
    weights = theirs.random_weights(theirs.EAPNET_LAYOUT, rng)
    torch.save({"state_dict": {f"module.{k}": v for k, v in weights.items()}}, tmp_path / "a.ckpt")
    pressure, mask = rng.random((32, 48)), rng.random((32, 48)) < 0.8
    result = qpat.load_model(tmp_path / "a.ckpt").predict(qpat.as_image(5 * pressure, 0.1), mask)
    assert np.allclose(
        result.estimate.values[mask], theirs.eapnet(pressure, mask, weights)[mask], atol=1e-4
    )


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_is_run_from_a_checkpoint(tmp_path):
    torch.save({"state_dict": Touches(tmp_path / "ran")}, tmp_path / "a.ckpt")
    with pytest.raises(qpat.InputError, match="run as code"):
        qpat.load_model(tmp_path / "a.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("loss", "expected"), [("mse", 7 / 4), ("msre", (3 + 1 / 4) / 4), ("balanced", 5 / 8)]
)
def test_the_papers_losses_on_a_case_worked_by_hand(loss, expected, rng):
    labels = np.array([[1, 1, 1, 2, 0]], np.uint8)
    mua = np.array([[1, 1, 1, 4, 0]], np.float32)
    card = PublishedCard(architecture="paper-eapnet", assumes="", loss=loss)
    sample = published.prepare_example(
        Example(mua, mua, labels, labels > 0, 0.1, 1), card, rng, False
    )
    batch = {name: values[None] for name, values in sample.items()}
    total, _ = published.loss(lambda image, _: (0 * image + 2, None), batch, card)
    assert float(total) == pytest.approx(expected)


def test_the_visibility_papers_network_has_its_size():
    with torch.device("meta"):
        network = new_network(StructureCard(assumes="", **presets_for("structure")["paper"]))
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(31e6, rel=0.02)


@pytest.mark.parametrize(
    ("kind", "preset"),
    [("disc", name) for name in ("paper", "paper-unet", "paper-no-attention", "paper-sigmoid")]
    + [("veins", "paper")],
)
def test_each_preset_trains_and_is_scored(kind, preset, tmp_path):
    qpat.simulate(tmp_path / "set.h5", kind=kind, count=3, pixels=32)
    card = qpat.train(
        tmp_path / "set.h5", tmp_path / "m.safetensors", preset=preset, steps=1, batch_size=2
    )
    scores = qpat.evaluate(tmp_path / "set.h5", [str(tmp_path / "m.safetensors")], 1, samples=4)
    if kind == "disc":
        assert scores["tmre"][0] == pytest.approx(card.scores["tmre"], rel=0.02)
    else:
        assert (card.architecture, card.loss) == ("paper-unet", "mse")
        assert 0 < scores["std_ratio"][0] < np.inf
