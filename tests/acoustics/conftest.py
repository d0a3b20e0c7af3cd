import pytest


@pytest.fixture
def through_torch(monkeypatch):
    """Returns a function that sends all later work through the torch engine."""
    from napari_qpat.acoustics import operator
    from napari_qpat.acoustics.engines.gpu import TorchEngine
    from napari_qpat.acoustics.methods import beamformer, volume_beamformer

    def switch(device, memory=None):
        for module in (beamformer, volume_beamformer, operator):
            monkeypatch.setattr(
                module, "engine_on", lambda _, rays: TorchEngine(rays, device, memory)
            )
        forget()

    def forget():
        beamformer._engine.cache_clear()
        operator.operator_for.cache_clear()

    yield switch
    forget()
