"""Each test here runs on a mock of a GPU, and on every real one that there is."""

import pytest
from mock_gpu import MockGpu
from torch_devices import REAL_GPUS


def _forget_devices():
    from napari_qpat.acoustics.methods import beamformer
    from napari_qpat.acoustics.operator import operator_for
    from napari_qpat.quantification import loading

    for kept in (beamformer._engine, operator_for, loading._load):
        kept.cache_clear()


@pytest.fixture
def mock_gpu(monkeypatch):
    """While it lasts, the device "cuda" is this mock."""
    mock = MockGpu()
    mock.install(monkeypatch)
    _forget_devices()
    with mock:
        yield mock
    _forget_devices()


@pytest.fixture(params=["mock", *REAL_GPUS])
def gpu(request):
    """The name of a device that is not the CPU."""
    if request.param != "mock":
        return request.param
    request.getfixturevalue("mock_gpu")
    return "cuda"
