from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import napari_qpat as qpat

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
def outlining_model():
    """The folder of the model that outlines regions, which is downloaded once."""
    from napari_qpat.outlining.model_files import model_folder

    try:
        return model_folder()
    except qpat.InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def demo():
    from napari_qpat.demo import run_demo

    return run_demo()


@pytest.fixture(scope="session")
def calibrated_demo():
    from napari_qpat.demo import run_calibrated_demo

    return run_calibrated_demo()


@pytest.fixture(scope="session")
def forearm():
    from napari_qpat.forearm_demo import simulate_forearm

    return simulate_forearm()


class Calibrated:
    """A virtual scanner, its calibration and two samples. Each is made when it is first used."""

    def __init__(self, folder):
        self.folder = folder

    @cached_property
    def virtual(self):
        """All that is true of the scanner."""
        from napari_qpat.simulation.virtual import virtual_scanner

        return virtual_scanner(seed=0, band_pass=False, light="slits", elements=128)

    @cached_property
    def known(self):
        """The two phantoms that it is calibrated on, at 800 nm."""
        return [self.virtual.calibration(number) for number in (0, 1)]

    @cached_property
    def scanner(self):
        return qpat.calibrate_scanner([case.known for case in self.known])

    @cached_property
    def path(self):
        """The calibration's file. Copy it before you change it."""
        qpat.write_scanner(self.scanner, self.folder / "scanner.json")
        return self.folder / "scanner.json"

    @cached_property
    def phantom(self):
        """Another phantom, at 800 nm."""
        return self.virtual.phantom(0)

    @cached_property
    def body(self):
        """A body, at 760 and 850 nm."""
        return self.virtual.body(0, (760, 850))


@pytest.fixture(scope="session")
def calibrated(tmp_path_factory):
    """Calibrating takes seconds, so all tests share this one."""
    return Calibrated(tmp_path_factory.mktemp("calibrated"))
