"""Listening to the events of whichever layers are chosen."""

from collections.abc import Callable, Iterable
from typing import Any


class LayerListener:
    """Calls a method on some events of the layers that it is told to follow."""

    def __init__(self, method: Callable[..., None], *events: str) -> None:
        self._method, self._names = method, events
        self._events: list[Any] = []

    def follow(self, layers: Iterable[Any]) -> None:
        """Follow these layers in place of the last. None is passed over."""
        for event in self._events:
            event.disconnect(self._method)
        groups = [layer.events for layer in layers if layer is not None]
        self._events = [
            getattr(group, name) for group in groups for name in self._names if hasattr(group, name)
        ]
        for event in self._events:
            event.connect(self._method)
