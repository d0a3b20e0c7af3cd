"""FISTA's shortcut: runs of iterations in which a filter stands in for the model."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import nnls

import napari_qpat as qpat
from napari_qpat.acoustics.geometry import SoundSpeedModel, TimeAxis
from napari_qpat.acoustics.normal_filter import NormalFilter
from napari_qpat.acoustics.operator import Operator, WhitenedOperator
from napari_qpat.acoustics.penalty import Penalty
from napari_qpat.acoustics.proximal import StoppingRule, iterate_in_runs
from napari_qpat.simulation.scanner import record

ARC = qpat.Probe.arc(128, 20, 270)
GRID = qpat.Grid((-4, 4), (-3, 3.5), 0.1)
TIME = TimeAxis(40, 0, 900)


def model_of(probe, grid=GRID):
    operator = Operator(probe, grid, TIME, SoundSpeedModel(1500), "cpu")
    return WhitenedOperator(operator, lambda f: operator.anti_aliasing(f) / (0.2 + f) ** 0.5)


@pytest.fixture(scope="module")
def body():
    """A disc with a vessel, whose level is the slowest part of the image."""
    x, y = GRID.x, GRID.y[:, None]
    truth = 1.0 * (np.hypot(x, y) < 2.5) + 2.0 * (np.hypot(x - 1, y + 0.5) < 0.4)
    scan = record(truth, GRID, replace(ARC, center_frequency_mhz=3, bandwidth=1.4), TIME, 1500)
    noise = np.random.default_rng(0).normal(0, scan.rf.max() / 50, scan.rf.shape)
    return replace(scan, rf=scan.rf + noise)


@pytest.mark.parametrize("waves_per_mm", [(0, 0), (1.5, 0), (0, 1.5), (0.5, 2)])
def test_the_filter_is_like_the_model(waves_per_mm):
    x, y = GRID.x, GRID.y[:, None]
    wave = np.cos(2 * np.pi * (waves_per_mm[0] * x + waves_per_mm[1] * y))
    image, model = (wave * np.exp(-(x**2) - y**2)).astype(np.float32), model_of(ARC)
    exact = model.adjoint(model.forward(image))
    assert np.linalg.norm(NormalFilter(model)(image) - exact) < 0.35 * np.linalg.norm(exact)


def test_no_filter_stands_in_for_few_elements_or_a_narrow_view():
    assert NormalFilter(model_of(ARC)).is_apt
    assert not NormalFilter(model_of(qpat.Probe.arc(12, 20, 270))).is_apt
    assert not NormalFilter(model_of(qpat.Probe.arc(128, 20, 100))).is_apt


@dataclass
class Matrix:
    values: np.ndarray

    def forward(self, image):
        return image @ self.values.T

    def adjoint(self, signals):
        return signals @ self.values

    def __call__(self, image):
        return self.adjoint(self.forward(image))

    @property
    def step(self):
        return np.full(self.values.shape[1], np.linalg.norm(self.values, 2) ** -2)


@pytest.mark.parametrize("error", [0.05, 0.6, 1, 1.5, 30])
def test_the_minimum_is_the_models_own_however_poor_its_likeness(error, rng):
    model, data = Matrix(rng.normal(size=(60, 20))), rng.normal(size=60)
    likeness = Matrix(error**0.5 * (model.values + 0.2 * rng.normal(size=(60, 20))))
    penalty, rule = Penalty(0, 0, 0, True), StoppingRule(300)
    *_, last = iterate_in_runs(model, likeness, data[None], lambda: model.step, penalty, rule)
    np.testing.assert_allclose(last.images[0], nnls(model.values, data)[0], atol=1e-5)


@pytest.mark.parametrize(
    "penalty", [{}, {"tv": 5}, {"l1": 0, "tv": 0, "l2": 1}, {"non_negative": False}]
)
def test_a_few_runs_reach_the_image_of_many_plain_iterations(body, penalty):
    reports = []
    with qpat.watch(reports.append):
        image = qpat.fista(body, GRID, **penalty)
    settled = qpat.fista(body, GRID, 200, **penalty)
    assert np.linalg.norm(image - settled) < 0.03 * np.linalg.norm(settled)
    assert sum(report.task == "FISTA" for report in reports) < 15


def test_a_frame_does_not_depend_on_those_made_before_it(body):
    scan = replace(body, rf=np.stack([body.rf, 0.5 * body.rf[::-1], 2 * body.rf]))
    together, lazy = qpat.fista(scan, GRID), qpat.fista(scan, GRID, lazy=True)
    for frame in (2, 0, 1):
        np.testing.assert_array_equal(lazy[frame], together[frame])


def test_torch_makes_the_same_runs(body, through_torch):
    image = qpat.fista(body, GRID)
    through_torch("cpu")
    np.testing.assert_allclose(qpat.fista(body, GRID), image, atol=1e-3 * float(image.max()))
