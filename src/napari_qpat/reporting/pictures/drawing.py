"""Drawing one tile, and one colour bar."""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from scipy.ndimage import find_objects
from skimage.measure import find_contours

from ...data.images import pixels_to_mm
from ...data.tissues import tissue_colour
from ..display import contrast_limits
from ..figures import plane_extent
from .tiles import Look, Tile

_OUTLINE_PT = 0.6


def _placed(matrix: np.ndarray) -> Affine2D:
    """matplotlib's form, in ``(x, y)``, of a matrix in ``(y, x)``."""
    return Affine2D(matrix[np.ix_([1, 0, 2], [1, 0, 2])])


def field_of(tile: Tile) -> Bbox:
    """The part of the world, in mm, that a tile's image covers."""
    left, right, bottom, top = plane_extent(tile.image)
    corners = _placed(tile.to_world).transform(
        [(x, y) for x in (left, right) for y in (bottom, top)]
    )
    return Bbox([corners.min(0), corners.max(0)])


def _norm(look: Look) -> Normalize:
    return Normalize(*look.limits) if look.gamma == 1 else PowerNorm(look.gamma, *look.limits)


def draw_tile(axes: Axes, tile: Tile, look: Look) -> None:
    """Its ultrasound, its image and its outlines, in place of any that the axes hold."""
    for artist in (*axes.images, *axes.collections):
        artist.remove()
    placed: dict[str, Any] = {
        "transform": _placed(tile.to_world) + axes.transData,
        "interpolation": "none",
    }
    colormap = look.colormap
    if (picture := tile.ultrasound) is not None:
        picture = picture.compute(scheduler="synchronous")
        axes.imshow([[0]], "gray", extent=plane_extent(tile.image), **placed)
        grey = Normalize(*contrast_limits(picture))
        beneath = axes.imshow(picture, "gray", grey, extent=plane_extent(picture), **placed)
        beneath.set_clip_box(TransformedBbox(field_of(tile), axes.transData))
    else:
        colormap = colormap.with_extremes(bad=look.blank)
    colours = colormap(_norm(look)(np.ma.masked_invalid(tile.image.values)))
    colours[..., 3] *= look.opacity
    # As bytes, which is what every format holds, they are drawn in half the time.
    axes.imshow((255 * colours).astype(np.uint8), extent=plane_extent(tile.image), **placed)
    if tile.labels is not None:
        axes.add_collection(_outlines(axes, tile, tile.labels), autolim=False)


def _outlines(axes: Axes, tile: Tile, labels: np.ndarray) -> LineCollection:
    """As lines, which stay sharp in print. Each runs along the edges of its region's pixels."""
    contours = _contours(labels.tobytes(), labels.dtype, labels.shape)
    return LineCollection(
        [line for _, line in contours],
        colors=[tissue_colour(label, tile.tissues) for label, _ in contours],
        linewidths=_OUTLINE_PT,
        transform=_placed(tile.to_world @ pixels_to_mm(tile.image)) + axes.transData,
    )


@lru_cache(maxsize=4)
def _contours(
    labels: bytes, dtype: np.dtype, shape: tuple[int, ...]
) -> list[tuple[int, np.ndarray]]:
    """Each line's label and its ``(column, row)`` points. A movie's frames often share them."""
    values, numbers = np.unique(np.frombuffer(labels, dtype), return_inverse=True)
    numbers, contours = numbers.reshape(shape) + 1, []
    for number, (value, box) in enumerate(zip(values, find_objects(numbers), strict=True), 1):
        corner = np.array([box[0].start, box[1].start]) - 1
        for contour in find_contours(np.pad(numbers[box] == number, 1), 0.5) if value else ():
            contours.append((int(value), (contour + corner)[:, ::-1]))
    return contours


def draw_colour_bar(axes: Axes, tiles: list[Tile], look: Look, ticks: int) -> None:
    """A level bar for these tiles. It ends in a point where they have values beyond it."""
    low, high = look.limits
    under = any(bool((one.image.values < low).any()) for one in tiles)
    over = any(bool((one.image.values > high).any()) for one in tiles)
    bar = axes.figure.colorbar(
        ScalarMappable(_norm(look), look.colormap),
        cax=axes,
        orientation="horizontal",
        extend=("neither", "min", "max", "both")[under + 2 * over],
        ticks=MaxNLocator(ticks, steps=[1, 2, 5, 10]),
        format=FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")),
    )
    if tiles[0].image.attrs.get("quantity") == "response":
        bar.set_ticks([-1, 0, 1], labels=["falls", "none", "rises"])
    if tiles[0].ultrasound is not None:
        axes.set_facecolor("black")  # which shows through colours that fade
    bar.set_label(tiles[0].bar_title, labelpad=1.5, parse_math=False)
    bar.outline.set_linewidth(0.4)
    axes.tick_params(length=2, width=0.4, pad=1.5)
