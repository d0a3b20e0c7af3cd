"""Choosing a drawing or a truth for an image, so that it is never another scan's by accident."""

from collections.abc import Callable
from typing import Any

from napari.layers import Shapes

from . import placement
from .layer_choices import LayerChoice
from .listener import LayerListener
from .ownership import (
    SCAN_KEY,
    Position,
    describe_owner,
    end_loans,
    layer_positions,
    lend,
    own_scan,
    scan_identity,
    serves,
)


class OverlayChoice(LayerChoice):
    """A menu of layers to lay on the image that `base` gives.

    By itself it takes only those that are for that image's scan and slices. One of no known scan
    goes to the first image that it fits. Any other is used only if the user chooses it, which
    lends it to the slice in view. Call `follow` when `base` may give another layer.

    Parameters
    ----------
    by_slice
        Whether the layer must be for the slice in view, and not just for one of the image's.
    returns
        Whether a layer that was chosen before is taken again when its scan comes back.
    """

    def __init__(
        self,
        viewer: Any,
        accepts: Callable[[Any], Any],
        base: Callable[[], Any],
        nothing: str = "none",
        prefers: Callable[[Any], Any] | None = None,
        by_slice: bool = False,
        returns: bool = True,
        **widget: Any,
    ) -> None:
        self._base, self._by_slice, self._returns = base, by_slice, returns
        self._shown: tuple[str, tuple[Position, ...]] | None = None
        self._current: Any = None
        self._used: list[Any] = []
        self._by_user = False
        self._redrawn = LayerListener(self.follow, "data")
        super().__init__(viewer, accepts, nothing, prefers, **widget)
        self.changed.connect(self._chosen)
        self.native.activated.connect(self._chosen_again)

    def follow(self, event: Any = None) -> None:
        """Look at the image again, and give up a layer that is not for it."""
        if self._slices() != self._shown:
            self._refresh()
        elif self.layer is not None and not own_scan(self.layer):
            self._lay_on_base()  # the image may have been given a pixel size since

    def claim_new_layers_first(self) -> None:
        """Have a new layer of no known scan go to this menu's image, and not to another menu's."""
        self._viewer.layers.events.inserted.disconnect(self._refresh)
        self._viewer.layers.events.inserted.connect(self._refresh, position="first")

    def offer(self, value: Any) -> None:
        """Choose as saved work had it, which lends a layer only if it serves no slice."""
        self._by_user = False
        super().offer(value)
        self._by_user = True
        if self.layer is not None and (slices := self._slices()):
            if not serves(self.layer, *slices):
                self._lend()
            self._lay_on_base()

    def take_as_new(self, layer: Any) -> None:
        """Leave the choice as it is: running again says nothing of where a layer belongs."""

    def left_out(self) -> str:
        """Why the chosen layer, or else the newest, is not used for the slice in view."""
        base = self._base()
        candidates = [one for one in self._layers.values() if self._wanted(one)]
        layer = self.layer if self.layer is not None else next(iter(candidates), None)
        if base is None or layer is None or self._serves_view(layer):
            return ""
        owner = describe_owner(layer, scan_identity(base))
        return f"{owner}; to use it here, choose it under {self.label}."

    def _slices(self) -> tuple[str, tuple[Position, ...]] | None:
        if (base := self._base()) is None:
            return None
        return scan_identity(base), (self._in_view(),) if self._by_slice else layer_positions(base)

    def _in_view(self) -> Position:
        return placement.position_in_view(self._viewer, self._base())

    def _serves_view(self, layer: Any) -> bool:
        return serves(layer, scan_identity(self._base()), [self._in_view()])

    def _wanted(self, layer: Any) -> bool:
        return bool(self._prefers(layer)) or (self._returns and layer in self._used)

    def _refresh(self, event: Any = None) -> None:
        self._redrawn.follow([self._base()])
        self._by_user = False
        try:
            super()._refresh()
        finally:
            self._by_user = True
        self._remember()
        self._lay_on_base()

    def _choose(self, before: Any, fitting: list[Any], new: list[Any]) -> Any:
        slices, shown_before = self._slices(), self._shown
        self._shown = slices
        if slices is None:
            return super()._choose(before, fitting, new)
        suitable = [layer for layer in fitting if serves(layer, *slices)]
        for layer in (*reversed(new), before):
            if layer in suitable:
                return layer
        if before is None and slices == shown_before:
            return None
        earlier = [layer for layer in suitable if own_scan(layer) and self._wanted(layer)]
        return earlier[-1] if earlier else None

    def _remember(self) -> None:
        self._current = self.layer
        self._used = [one for one in self._layers.values() if one in (*self._used, self.layer)]

    def _lay_on_base(self) -> None:
        layer, base = self.layer, self._base()
        if layer is None or base is None or layer == base:
            return
        lies_there = isinstance(layer, Shapes) or placement.land(layer, base)
        if lies_there and not isinstance(layer, Shapes):
            placement.land_along_z(layer, base)
        if lies_there and not own_scan(layer):
            layer.metadata[SCAN_KEY] = scan_identity(base)

    def _chosen(self) -> None:
        if self._by_user and (base := self._base()) is not None:
            if self._current is not None and self._current != self.layer:
                end_loans(self._current, scan_identity(base), self._in_view())
            if self.layer is not None and not self._serves_view(self.layer):
                self._lend()
            self._lay_on_base()
        self._remember()

    def _chosen_again(self) -> None:
        """Choosing what the menu shows already changes no value, but asks for this slice too."""
        if None not in (self.layer, self._base()) and not self._serves_view(self.layer):
            self.changed.emit(self.value)

    def _lend(self) -> None:
        layer, base = self.layer, self._base()
        scan, positions = scan_identity(base), layer_positions(layer)
        if own_scan(layer) != scan and placement.land_again(layer, base):
            layer.metadata[SCAN_KEY] = scan
        if not self._serves_view(layer):
            is_of_one_slice = len(positions) == 1 and positions[0] is not None
            lend(layer, scan, self._in_view() if is_of_one_slice or self._by_slice else None)
