"""The networks on a GPU give the CPU's estimates, in batches, and can be trained there."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from truths import LINE, blob_signals

import napari_qpat as qpat
from napari_qpat.runtime import device


def discs(frames):
    """Ideal images of unlike sizes and contents, of which the second is blank, and their masks."""
    y, x = (np.indices((64, 64)) - 31.5) * 0.4
    images = []
    for frame in range(frames):
        sample = np.hypot(x, y) < 12 - frame % 3
        mua = 0.02 * sample + (0.1 + 0.02 * frame) * (np.hypot(x - 4, y - frame % 4) < 3)
        mua = qpat.as_image(mua, spacing_mm=0.4)
        images.append(
            mua * qpat.fluence(mua, 1.0 * sample, ["top", "bottom", "left", "right"]).values
        )
    stack = xr.concat(images, "frame").assign_coords(position=("frame", np.arange(frames) * 1.0))
    mask = stack.values > 0
    stack[1] = 0
    return stack, mask


def beads(frames):
    """Modulated images of beads under a linear probe, of which the second is blank."""
    probe = replace(LINE, center_frequency_mhz=5, bandwidth=0.7)
    places = np.random.default_rng(0).uniform((-2, 5), (2, 8), (frames, 4, 2))
    rf = np.stack([blob_signals(probe, sources, size=0.06) for sources in places])
    rf[1] = 0
    grid = qpat.Grid((-3, 3), (4, 9), 0.06)
    return qpat.das(qpat.Scan(rf, probe, 40), grid, "modulated", device="cpu"), None


CASES = {
    "disc, one pass": ("disc", discs, {"samples": 1, "attention": True}),
    "disc": ("disc", discs, {}),
    "ring": ("ring", discs, {"samples": 3}),
    "visibility": ("visibility", beads, {"samples": 5}),
}


def assert_alike(ours, theirs, share):
    for name in ("estimate", "uncertainty", *({"attention"} & set(theirs))):
        np.testing.assert_array_equal(np.isnan(ours[name]), np.isnan(theirs[name]))
        for frame, expected in zip(*np.nan_to_num([ours[name], theirs[name]]), strict=True):
            assert np.linalg.norm(frame - expected) <= share * np.linalg.norm(expected)
    assert (ours.reliable != theirs.reliable).mean() <= share


@pytest.mark.filterwarnings("ignore::napari_qpat.InputWarning")
@pytest.mark.parametrize("case", CASES)
def test_an_estimate_is_the_cpus_in_any_batch(case, gpu, monkeypatch):
    name, make, settings = CASES[case]
    image, mask = make(5)
    model = qpat.load_model(name, gpu)
    together = model.predict(image, mask, **settings)
    assert together.estimate[[0, 2, 3, 4]].max(("y", "x")).min() > 0
    assert_alike(together, qpat.load_model(name, "cpu").predict(image, mask, **settings), 5e-3)
    monkeypatch.setattr(device, "_MOST_IMAGES", 2)
    assert_alike(model.predict(image, mask, **settings), together, 5e-3)


@pytest.mark.filterwarnings("ignore::napari_qpat.InputWarning")
@pytest.mark.parametrize("case", ["disc, one pass", "ring", "visibility"])
def test_the_rounding_of_tf32_is_far_below_the_uncertainty(case, mock_gpu):
    """So CUDA's default for convolutions is left on."""
    name, make, settings = CASES[case]
    image, mask = make(3)
    model = qpat.load_model(name, "cuda")
    exact = model.predict(image, mask, **settings)
    mock_gpu.uses_tf32 = True
    rounded = model.predict(image, mask, **settings)
    assert_alike(rounded, exact, 1e-3)
    assert 0 < (abs(rounded.estimate - exact.estimate) / exact.uncertainty).max() < 0.05


def test_the_sample_is_found_and_a_scale_is_pinned_as_on_the_cpu(gpu):
    image = discs(2)[0][0]
    labels = 1 * (np.hypot(image.x - image.x.mean() + 5, image.y - image.y.mean()).T < 3).values
    ours, theirs = (
        qpat.load_model("disc", where).predict(image, samples=1, labels=labels, known_mua={1: 0.02})
        for where in (gpu, "cpu")
    )
    np.testing.assert_allclose(ours.estimate, theirs.estimate, rtol=5e-3)


@pytest.mark.filterwarnings("ignore::napari_qpat.InputWarning")
@pytest.mark.parametrize("case", ["disc, one pass", "visibility"])
def test_more_images_and_passes_in_a_batch_cost_no_more_waits(case, mock_gpu):
    name, make, _ = CASES[case]
    model = qpat.load_model(name, "cuda")

    def waits_in_the_batch(frames, passes):
        image, mask = make(frames)
        # What the first frame costs includes the survey of the stack's scale.
        first = mock_gpu.counted(lambda: model.predict(image, mask, passes, frames=slice(1)))
        convolutions = mock_gpu.operations["conv2d"]
        whole = mock_gpu.counted(lambda: model.predict(image, mask, passes))
        assert mock_gpu.operations["conv2d"] == convolutions
        assert whole[0] == first[0]
        return whole[0]

    assert waits_in_the_batch(7, 1) == waits_in_the_batch(7, 2)


@pytest.mark.filterwarnings("ignore::napari_qpat.InputWarning")
def test_one_click_outlines_what_it_does_on_the_cpu(outlining_model, mock_gpu):
    image = discs(2)[0][0]
    click = [(float(image.x[41]), float(image.y[32]))]
    ours, theirs = (qpat.outline_region(image, click, device=where) for where in ("cuda", "cpu"))
    assert mock_gpu.operations["conv2d"]
    assert np.sum(np.asarray(ours) != np.asarray(theirs)) < 0.1 * np.sum(np.asarray(theirs))


@pytest.mark.parametrize(
    ("kind", "preset"), [("disc", "default"), ("disc", "paper"), ("veins", "default")]
)
def test_training_runs_and_resumes_on_the_device(kind, preset, gpu, tmp_path):
    data, out = tmp_path / "set.h5", tmp_path / "model.safetensors"
    qpat.simulate(
        data, kind=kind, count=3, pixels=64, **({"images": "ideal"} if kind == "disc" else {})
    )
    options = {"steps": 3, "batch_size": 2, "preset": preset, "device": gpu}

    def stop(progress):
        if progress.done == 2:
            raise qpat.Stopped

    with pytest.raises(qpat.Stopped), qpat.watch(stop):
        qpat.train(data, out, **options)
    card = qpat.train(data, out, **options)
    assert np.isfinite(list(card.scores.values())).all()
    assert qpat.load_model(out, "cpu").card == card
    if kind == "disc":
        image, mask = (one[0] for one in discs(2))
        with warnings.catch_warnings(action="ignore", category=qpat.InputWarning):
            ours, theirs = (
                qpat.load_model(out, where).predict(image, mask, 1) for where in (gpu, "cpu")
            )
        np.testing.assert_allclose(ours.estimate, theirs.estimate, rtol=0.02, atol=1e-3)
