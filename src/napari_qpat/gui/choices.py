"""Choosing among the viewer's layers, and following those that were chosen."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import (
    QMenu,
    QPushButton,
    QWidget,
)

from ..errors import InputError
from .widgets import choice, form


class Following:
    """Calls a method on some events of whichever layers it is told to follow."""

    def __init__(self, method: Callable[..., None], *events: str) -> None:
        self._method, self._names = method, events
        self._events: list[Any] = []

    def follow(self, layers: Iterable[Any]) -> None:
        """Follow these layers in place of the last. None is passed over."""
        for event in self._events:
            event.disconnect(self._method)
        groups = [layer.events for layer in layers if layer is not None]
        self._events = [
            getattr(g, name) for g in groups for name in self._names if hasattr(g, name)
        ]
        for event in self._events:
            event.connect(self._method)


class LayerChoice(QWidget):
    """A drop-down of the viewer's layers that pass a test, which follows the layer list.

    A choice that must be made goes to each new layer that is visible. With `nothing`, the text
    for no layer, the choice stays as it is. Either way `prefers` can say which new layers to take.
    """

    changed = Signal()

    def __init__(
        self,
        viewer: Any,
        accepts: Callable[[Any], Any],
        nothing: str | None = None,
        prefers: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__()
        self._prefers = prefers or (lambda layer: layer.visible and not nothing)
        self._viewer, self._accepts, self._nothing = viewer, accepts, nothing
        self._layers: list[Any] = []
        self._box = choice()
        form(self).addRow(self._box)
        self._box.activated.connect(self.changed)
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            event.connect(self._refresh)
        self._refresh()

    @property
    def layer(self) -> Any:
        """The chosen layer, or None."""
        return self._layers[self._box.currentIndex()] if self._layers else None

    @layer.setter
    def layer(self, layer: Any) -> None:
        self._box.setCurrentIndex(self._layers.index(layer))
        self.changed.emit()

    def required(self, remedy: str) -> Any:
        """The chosen layer; without one, the user is told what to do."""
        if self.layer is None:
            raise InputError(remedy)
        return self.layer

    def _refresh(self, event: Any = None) -> None:
        before = self.layer
        fitting = [layer for layer in self._viewer.layers if self._accepts(layer)]
        preferred = [layer for layer in fitting if self._prefers(layer)]
        new = [layer for layer in preferred if layer not in self._layers]
        self._layers = [None] * bool(self._nothing) + fitting[::-1]
        self._box.clear()
        self._box.addItems(
            [self._nothing if layer is None else layer.name for layer in self._layers]
        )
        kept = [before] if before in self._layers else []
        if wanted := new or kept or preferred:
            self._box.setCurrentIndex(self._layers.index(wanted[-1]))
        if self.layer != before:
            self.changed.emit()

    def choose(self, name: str | None) -> None:
        """Choose the layer of this name, or no layer, if that is on offer."""
        for layer in self._layers:
            if (None if layer is None else layer.name) == name:
                self.layer = layer


class LayerChecks(QPushButton):
    """Any number of the viewer's layers that pass a test, ticked in a menu."""

    changed = Signal()

    def __init__(self, viewer: Any, accepts: Callable[[Any], Any], text: str) -> None:
        super().__init__(text)
        self._viewer, self._accepts, self._text = viewer, accepts, text
        self._ticked: list[Any] = []
        self.setMenu(QMenu(self))
        self.menu().aboutToShow.connect(self._fill)
        viewer.layers.events.removed.connect(self._removed)

    @property
    def layers(self) -> list[Any]:
        """The ticked layers."""
        return list(self._ticked)

    @layers.setter
    def layers(self, layers: Iterable[Any]) -> None:
        self._ticked = list(layers)
        self.setText(f"{self._text} ({len(self._ticked)})" if self._ticked else self._text)
        self.changed.emit()

    def choose(self, names: list[str]) -> None:
        """Tick the layers of these names."""
        self.layers = [one for one in self._viewer.layers if one.name in names]

    def _fill(self) -> None:
        self.menu().clear()
        for layer in filter(self._accepts, reversed(list(self._viewer.layers))):
            action = self.menu().addAction(layer.name.replace("&", "&&"))
            action.setCheckable(True)
            action.setChecked(layer in self._ticked)
            action.toggled.connect(partial(self._tick, layer))

    def _tick(self, layer: Any, ticked: bool) -> None:
        self.layers = [one for one in self._ticked if one != layer] + [layer] * ticked

    def _removed(self, event: Any) -> None:
        if event.value in self._ticked:
            self._tick(event.value, False)
