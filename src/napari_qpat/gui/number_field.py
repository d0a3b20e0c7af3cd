"""A spin box for a number that has a unit, may be left out, and is kept as it was typed.

magicgui's own cannot be blank. It also rounds to its decimals, and drops a digit that would leave
its range, so that 60 becomes 6. Here the settings refuse a bad number, with the reason.
"""

import math
from contextlib import suppress
from typing import Any

from magicgui.widgets.bases import ValuedContainerWidget
from qtpy.QtWidgets import QAbstractSpinBox, QSizePolicy

_STEP_DIGITS = 12
"""Significant digits after a step, which is few enough to drop the noise of adding floats."""


class _SpinBox(QAbstractSpinBox):
    """Hands its arrows to a `Number`."""

    def __init__(self, number: "Number") -> None:
        super().__init__()
        self._number = number
        self.edit = self.lineEdit()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def stepEnabled(self) -> Any:
        return self.StepEnabledFlag.StepUpEnabled | self.StepEnabledFlag.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        self._number.step_by(steps)


class Number(ValuedContainerWidget[Any]):
    """Its value is None while it is blank, and the text itself if that is no number.

    `changed` is emitted when the typing ends. The arrows stay within `limits`.
    """

    def __init__(
        self,
        unit: str = "",
        whole: bool = False,
        limits: tuple[float, float] = (-math.inf, math.inf),
        **widget: Any,
    ) -> None:
        super().__init__(labels=False, layout="horizontal", nullable=True, **widget)
        self._unit, self._whole, self._limits = unit, whole, limits
        self._announced: Any = None
        self._automatic: float | None = None
        self.box = _SpinBox(self)
        self.margins = (0, 0, 0, 0)
        self.native.layout().addWidget(self.box)
        self.box.editingFinished.connect(lambda: self.set_value(self.get_value()))

    def when_blank(self, meaning: str, number: float | None = None) -> None:
        """Say what a blank box means, and which number then applies, if that is known."""
        self._automatic = number
        if number is not None:
            text = f"{meaning}: {number:g} {self._unit}"
        else:
            text = f"{meaning} ({self._unit})" if self._unit else meaning
        self.box.edit.setPlaceholderText(text.strip())

    def get_value(self) -> float | str | None:
        return self._parse(self.box.text())

    def set_value(self, value: float | str | None) -> None:
        value = None if value is None else self._parse(str(value))
        if value is None or isinstance(value, str):
            text = value or ""
        else:
            text = f"{str(value).removesuffix('.0')} {self._unit}".strip()
        if text != self.box.text():
            self.box.edit.setText(text)
        if value != self._announced:
            self._announced = value
            self.changed.emit(value)

    def _parse(self, text: str) -> float | str | None:
        text = text.strip().removesuffix(self._unit).strip()
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return int(number) if self._whole and number.is_integer() else number
        return text or None

    def step_by(self, steps: int) -> None:
        """Change the second significant digit, or the last of a whole number."""
        value = self.get_value()
        lowest, highest = self._limits
        if not isinstance(value, int | float):
            self.set_value(self._automatic or min(max(1, lowest), highest))
            return
        size = 1 if self._whole else 10.0 ** (math.floor(math.log10(abs(value) or 1)) - 1)
        stepped = float(f"{value + steps * size:.{_STEP_DIGITS}g}")
        self.set_value(min(max(stepped, lowest), highest))
