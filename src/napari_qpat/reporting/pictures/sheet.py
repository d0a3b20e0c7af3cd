"""Tiles laid out on a page, all on one scale. Lengths on the page are in mm."""

import math
import textwrap
from itertools import groupby
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...data.tissues import tissue_colour, tissue_name
from ...errors import InputError
from ..figures import draw_scale_bar
from .drawing import draw_colour_bar, draw_tile, field_of
from .tiles import Look, Tile

MM_PER_INCH = 25.4
_MM_PER_POINT = MM_PER_INCH / 72
_TALLEST = 2.6
"""A page's height as a multiple of its width: that of one column of a journal."""
_MOST_ACROSS = 4
_MOST_NAMED = 12
"""Tissues in the legend."""
# The rest are in multiples of the font's size.
_LINE, _CHARACTER = 1.25, 0.58
_GAP, _BAR, _BAR_TEXT, _BAR_INSET = 0.6, 0.8, 3.0, 1.5
_TICK_ROOM, _SWATCH_ROOM, _NARROWEST = 5.0, 4.0, 6.0


class Sheet:
    """A figure whose tiles can be replaced, as a movie needs.

    `samples` are all the tiles that decide the colour bars' ends and the legend.
    """

    def __init__(
        self,
        tiles: list[Tile],
        looks: dict[Any, Look],
        samples: list[Tile],
        width_mm: float,
        font_pt: float,
        columns: int | None,
        lettered: bool,
    ) -> None:
        self._looks, self._samples, self._em = looks, samples, font_pt * _MM_PER_POINT
        self._lettered = lettered and 1 < len(tiles) <= len(ascii_lowercase)
        columns = min(columns or _columns_for(len(tiles)), len(tiles))
        self._rows = [tiles[first : first + columns] for first in range(0, len(tiles), columns)]
        self._width, gap = width_mm, _GAP * self._em
        self._cell = (width_mm - gap * (columns + 1)) / columns
        if self._cell < _NARROWEST * self._em:
            raise InputError(
                f"{columns} pictures side by side leave no room for their text; use fewer "
                "columns, or a greater width."
            )
        self._field = np.max([field_of(tile).size for tile in tiles], 0)
        self._entries = self._legend_entries()
        around = sum(map(self._room_around, range(len(self._rows)))) + self._legend_height() + gap
        natural = self._cell * self._field[1] / self._field[0]
        allowed = max((_TALLEST * width_mm - around) / len(self._rows), self._cell)
        self._tile_height = min(natural, allowed)
        self._height = around + len(self._rows) * self._tile_height
        self.axes: list[Axes] = []
        self._places: list[Any] = []
        with rc_context({"font.size": font_pt, "text.usetex": False}):
            self.figure = Figure((width_mm / MM_PER_INCH, self._height / MM_PER_INCH))
            self.figure.set_layout_engine("none")
            self._lay_out()
        self.show(tiles)

    @property
    def changing(self) -> list[Artist]:
        """All that `show` changes."""
        return [*self.axes, *self._places]

    def show(self, tiles: list[Tile]) -> None:
        """Draw these in the places of the first ones."""
        for axes, place, tile in zip(self.axes, self._places, tiles, strict=True):
            draw_tile(axes, tile, self._looks[tile.scale])
            place.set_text("\n".join(self._wrapped(tile.place)))
            (left, top), (right, bottom) = field_of(tile).get_points()
            x, y, (width, height) = (left + right) / 2, (top + bottom) / 2, self._field
            axes.set(xlim=(x - width / 2, x + width / 2), ylim=(y + height / 2, y - height / 2))

    def _wrapped(self, text: str, indent: int = 0) -> list[str]:
        return textwrap.wrap(text, int(self._cell / (_CHARACTER * self._em)) - indent)

    def _lines(self, row: int) -> tuple[int, int]:
        """Of a row's titles, and of the places under them."""
        tiles = self._rows[row]
        titles = max(len(self._wrapped(one.title, 2 * self._lettered)) for one in tiles)
        same = [one for one in self._samples if one.title in {tile.title for tile in tiles}]
        return max(titles, self._lettered), max(len(self._wrapped(one.place)) for one in same)

    def _has_bars(self, row: int) -> bool:
        """One bar under the last of them serves rows that are all on one scale."""
        tiles = [tile for one in self._rows[row : row + 2] for tile in one]
        return row == len(self._rows) - 1 or len({tile.scale for tile in tiles}) > 1

    def _room_around(self, row: int) -> float:
        bars = (_GAP + _BAR + _BAR_TEXT) * self._has_bars(row)
        return self._em * (_GAP + _LINE * sum(self._lines(row)) + bars)

    def _add_axes(self, left: float, top: float, width: float, height: float) -> Axes:
        bottom = self._height - top - height
        page = np.tile([self._width, self._height], 2)
        return self.figure.add_axes(tuple(np.divide([left, bottom, width, height], page)))

    def _add_text(self, left: float, top: float, text: str, **style: Any) -> Any:
        x, y = left / self._width, 1 - top / self._height
        return self.figure.text(x, y, text, va="top", parse_math=False, **style)

    def _lay_out(self) -> None:
        em, top = self._em, 0.0
        gap, line = _GAP * em, _LINE * em
        for number, row in enumerate(self._rows):
            titles, places = self._lines(number)
            lefts = gap + (self._cell + gap) * np.arange(len(row))
            under_text = top + gap + line * (titles + places)
            for left, tile in zip(lefts, row, strict=True):
                self._add_title(left, top + gap, tile)
                self._places.append(
                    self._add_text(left, top + gap + line * titles, "", color="0.3")
                )
                self.axes.append(self._add_axes(left, under_text, self._cell, self._tile_height))
                self.axes[-1].set_axis_off()
            if self._has_bars(number):
                self._add_bars(row, lefts, under_text + self._tile_height + gap)
            top += self._room_around(number) + self._tile_height
        widths = [field_of(tile).size[0] for row in self._rows for tile in row]
        widest = self.axes[int(np.isclose(widths, self._field[0]).argmax())]
        widest.set_xlim(0, self._field[0])
        draw_scale_bar(widest)
        self._add_legend()

    def _add_title(self, left: float, top: float, tile: Tile) -> None:
        indent = 2 * self._lettered
        if self._lettered:
            self._add_text(left, top, ascii_lowercase[len(self.axes)], weight="bold")
        title = "\n".join(self._wrapped(tile.title, indent))
        self._add_text(left + indent * _CHARACTER * self._em, top, title)

    def _add_bars(self, row: list[Tile], lefts: np.ndarray, top: float) -> None:
        inset = _BAR_INSET * self._em
        for scale, run in groupby(range(len(row)), key=lambda index: row[index].scale):
            first, *others = run
            width = lefts[max([first, *others])] - lefts[first] + self._cell - 2 * inset
            axes = self._add_axes(lefts[first] + inset, top, width, _BAR * self._em)
            ticks = int(np.clip(width / (_TICK_ROOM * self._em), 2, 6))
            tiles = [one for one in self._samples if one.scale == scale]
            draw_colour_bar(axes, tiles, self._looks[scale], ticks)

    def _legend_entries(self) -> list[tuple[str, Any]]:
        tissues: dict[tuple[str, str], None] = {}
        blanks: dict[str, None] = {}
        for tile in self._samples:
            for label in () if tile.labels is None else np.unique(tile.labels[tile.labels != 0]):
                name = tissue_name(int(label), tile.tissues)
                tissues[name, tissue_colour(int(label), tile.tissues)] = None
            if tile.ultrasound is None and np.isnan(tile.image.values).any():
                blanks[self._looks[tile.scale].blank] = None
        named = tissues if len(tissues) <= _MOST_NAMED else {}
        entries: list[tuple[str, Any]] = [
            (name, Line2D([], [], color=colour)) for name, colour in named
        ]
        return entries + [("no value", Patch(facecolor=colour)) for colour in blanks]

    def _legend_columns(self) -> int:
        longest = max((len(name) for name, _ in self._entries), default=0)
        return max(int(self._width / (self._em * (_SWATCH_ROOM + _CHARACTER * longest))), 1)

    def _legend_height(self) -> float:
        return 1.5 * self._em * math.ceil(len(self._entries) / self._legend_columns())

    def _add_legend(self) -> None:
        if not self._entries:
            return
        names, handles = zip(*self._entries, strict=True)
        legend = self.figure.legend(
            handles,
            [" "] * len(names),  # matplotlib would drop a name that starts with _
            loc="lower center",
            ncols=self._legend_columns(),
            frameon=False,
            borderaxespad=0,
            handlelength=1.4,
            columnspacing=1.4,
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, parse_math=False)


def _columns_for(count: int) -> int:
    """As few rows as will do, filled evenly."""
    return math.ceil(count / math.ceil(count / _MOST_ACROSS))
