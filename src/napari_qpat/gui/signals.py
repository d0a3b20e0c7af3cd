"""The signal view. In the canvas, its axis in µs would cost all layers their mm."""

from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QDialog, QLabel, QSpinBox, QVBoxLayout, QWidget

from ..acoustics.channels import Channels, channels
from ..data.scan import Scan
from .chart import Chart
from .jobs import Runner
from .widgets import ACCENT, button, note, row

_RED, _ORANGE = "#ff5a4a", "#f0b030"


class SignalView(QWidget):
    """The sinogram of a pulse, one of its traces, and that trace's spectrum."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: Channels | None = None
        self.channel, self.faults = QSpinBox(), note()
        self.chart = Chart([["all", "all"], ["trace", "spectrum"]], height_ratios=(3, 2))
        self._sinogram: Any = None
        layout = QVBoxLayout(self)
        layout.addWidget(self.chart, 1)
        self.bar = row(QLabel("Channel"), self.channel, self.faults)
        for index, stretch in enumerate((0, 0, 1)):
            self.bar.layout().setStretch(index, stretch)
        layout.addWidget(self.bar)
        self.channel.valueChanged.connect(self._show_trace)
        self.chart.mpl_connect("button_press_event", self._clicked)

    def show_channels(self, pulse: Channels, title: str = "") -> None:
        """Draw a pulse, with its faulty channels marked at the edge."""
        self.shown, times, count = pulse, pulse.times_us, len(pulse.traces)
        axes = self._sinogram = self.chart.cleared("all", "Time (µs)", "Channel", title)
        extent, limit = (times[0], times[-1], count - 0.5, -0.5), pulse.limit
        axes.imshow(pulse.traces, "gray", vmin=-limit, vmax=limit, extent=extent, aspect="auto")
        marks = (("dead", pulse.dead, _RED), ("clipped", pulse.clipped, _ORANGE))
        for name, found, colour in marks:
            if len(found):
                axes.plot([times[-1]] * len(found), found, "<", c=colour, label=name, clip_on=False)
        if len(pulse.faulty):
            axes.legend(loc="lower left", fontsize=8)
        self._marker = axes.axhline(0, color=ACCENT, linewidth=0.8)
        self.faults.setText(pulse.faults() or "No dead or clipped channels.")
        self.channel.setMaximum(count - 1)
        self._show_trace()

    def _show_trace(self) -> None:
        if self.shown is None:
            return
        channel, style = self.channel.value(), {"color": ACCENT, "linewidth": 0.8}
        self._marker.set_ydata([channel, channel])
        trace = self.chart.cleared("trace", "Time (µs)", "Signal less its mean")
        trace.plot(self.shown.times_us, self.shown.traces[channel], **style)
        spectrum = self.chart.cleared("spectrum", "Frequency (MHz)", "Amplitude (dB)")
        spectrum.plot(*self.shown.spectrum(channel), **style)
        spectrum.set_ylim(-70, 3)
        self.chart.draw_idle()

    def _clicked(self, event: Any) -> None:
        if event.inaxes is not None and event.inaxes is self._sinogram:
            self.channel.setValue(round(event.ydata))


class SignalWindow(QDialog):
    """The signal view in a window of its own, which reads its pulses off the main thread."""

    excluded = Signal(object)
    """The channels that the user asked to leave out."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Signals")
        self.view, self.runner = SignalView(), Runner()
        self.leave_out = button("Leave them out", self._leave_out, "Of every reconstruction")
        self.leave_out.setAutoDefault(False)
        self.view.bar.layout().addWidget(self.leave_out)
        layout = QVBoxLayout(self)
        layout.addWidget(self.view, 1)
        layout.addWidget(self.runner)
        self.resize(820, 600)

    def show_pulse(self, scan: Scan, frame: int, wavelength: int) -> None:
        """Show one pulse of a scan."""

        def show(pulse: Channels) -> None:
            self.view.show_channels(pulse, f"Frame {frame}, wavelength {wavelength}")
            self.leave_out.setEnabled(bool(len(pulse.faulty)))

        self.runner.start(lambda: channels(scan, frame, wavelength), show, queue=True)

    def _leave_out(self) -> None:
        if self.view.shown is not None:
            self.excluded.emit(self.view.shown.faulty)
