from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import napari_qpat as qpat
from napari_qpat.learning.architectures import ARCHITECTURES
from napari_qpat.learning.card import model_path, read_card
from napari_qpat.learning.networks.eapnet import SpatialAttention
from napari_qpat.learning.tasks import absorption
from napari_qpat.simulation.examples import Example


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("sets") / "discs.h5"
    qpat.simulate(path, kind="disc", count=5, pixels=64, seed=11)
    return path


def stop_at(step):
    def listen(progress):
        if progress.done == step:
            raise qpat.Stopped

    return qpat.watch(listen)


def test_a_resumed_run_gives_the_same_model(data, tmp_path):
    whole, resumed, options = (
        tmp_path / "a.safetensors",
        tmp_path / "b.safetensors",
        {"steps": 4, "batch_size": 2},
    )
    qpat.train(data, whole, **options)
    with pytest.raises(qpat.Stopped), stop_at(2):
        qpat.train(data, resumed, **options)
    assert not resumed.exists()
    with pytest.raises(qpat.InputError, match="other data or settings"):
        qpat.train(data, resumed, **options, seed=1)
    steps = []
    with qpat.watch(lambda progress: steps.append(progress.done)):
        qpat.train(data, resumed, **options)
    assert steps == [3, 4]
    assert resumed.read_bytes() == whole.read_bytes()
    assert sorted(tmp_path.iterdir()) == [whole, resumed]


def test_training_lowers_the_error_and_records_how(data, tmp_path):
    losses = []
    with qpat.watch(lambda progress: losses.append(progress.loss)):
        card = qpat.train(
            data, tmp_path / "m.safetensors", steps=30, batch_size=2, learning_rate=0.01
        )
    assert np.mean(losses[-6:]) < 0.75 * np.mean(losses[:6])
    assert qpat.load_model(tmp_path / "m.safetensors").card == card
    assert "--seed 11" in card.made_by[0]
    assert str(tmp_path) not in card.model_dump_json()


def test_a_small_tissue_counts_as_much_as_a_large_one(rng):
    labels = np.ones((64, 64), np.uint8)
    labels[10:13, 40:43] = 2
    mua = np.float32(0.1) * labels
    example = Example(mua, mua, labels, labels > 0, 0.3, 1.0)
    sample = absorption.sample_of(example, read_card(model_path("disc")), rng, True)
    assert (sample["tissue"] == 2).float().mean() == pytest.approx(0.5, abs=0.05)
    assert np.allclose(sample["log_mua"].exp(), 0.1 * sample["tissue"])


def test_both_sides_of_an_edge_count_alike(rng):
    labels = np.ones((128, 128), np.uint8)
    labels[:, :12] = 2
    _, columns = absorption._balanced(labels, 3, rng)
    within, beyond = (np.sum(columns == column) for column in (11, 12))
    assert 0.6 < beyond / within < 1.2  # a tenth, if pixels stayed where they were drawn


def test_training_samples_features_where_inference_does():
    features, places = torch.randn(2, 5, 8, 12), 2 * torch.rand(2, 50, 2) - 1
    expected = F.grid_sample(features, places[:, None], padding_mode="border", align_corners=False)
    assert torch.allclose(absorption._at(features, places), expected[:, :, 0].mT, atol=0.01)


def test_attention_is_a_fixed_total_within_the_medium():
    attention, medium = SpatialAttention(), torch.rand(2, 1, 9, 9) < 0.5
    torch.nn.init.normal_(attention.logits.weight)
    shares = attention(torch.randn(2, 4, 9, 9), medium)
    assert torch.allclose(shares.sum((1, 2, 3)), 0.5 * medium.sum((1, 2, 3)))
    assert not shares[~medium].any()


def test_a_new_network_needs_only_a_row(data, tmp_path, monkeypatch):
    row = replace(ARCHITECTURES["eapnet"], presets={"mine": {"widths": (8, 8)}})
    monkeypatch.setitem(ARCHITECTURES, "mine", row)
    qpat.train(data, out := tmp_path / "m.safetensors", preset="mine", steps=1, batch_size=1)
    card = qpat.load_model(out).card
    assert (card.architecture, card.widths) == ("mine", (8, 8))
