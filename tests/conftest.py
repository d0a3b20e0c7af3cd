from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_recovery_folder(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("QPAT_RECOVERY", str(tmp_path_factory.mktemp("recovery")))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def shared_data():
    """Files that other people wrote, which may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def demo():
    from napari_qpat.demo import run_demo

    return run_demo()
