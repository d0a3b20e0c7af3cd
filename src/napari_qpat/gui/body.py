"""The sample for spectra and time courses."""

from .hooks import scan_layer
from .layers import LayerData


def body() -> list[LayerData]:
    """The scan of a simulated body."""
    from ..simulation.body import body_scan

    return [scan_layer(body_scan())]
