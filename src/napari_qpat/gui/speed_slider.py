"""A slider for a speed of sound."""

from qtpy.QtCore import Qt
from superqt import QLabeledDoubleSlider

_RANGE = (1380.0, 1680.0)
"""In m/s: that of water and soft tissues, with room on both sides."""
_LEAST_ROOM = 50.0
"""In m/s, on each side of a speed that lies outside that range or near its end."""
_DECIMALS = 1


class SpeedSlider(QLabeledDoubleSlider):
    """In m/s."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setDecimals(_DECIMALS)
        self.setRange(*_RANGE)

    def start_at(self, speed: float) -> None:
        """Show a scan's speed, without announcing a change."""
        self.blockSignals(True)
        self.setRange(min(_RANGE[0], speed - _LEAST_ROOM), max(_RANGE[1], speed + _LEAST_ROOM))
        self.setValue(speed)
        self.blockSignals(False)

    def shows(self, speed: float) -> bool:
        """Whether the slider is at a speed, to the decimals that it has."""
        return abs(self.value() - speed) <= 0.51 * 10**-_DECIMALS
