"""`write_figure`: images side by side, for a paper."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...errors import InputError
from ...io.writing import check_output
from ...runtime.limits import require_memory
from ...runtime.progress import track
from ...settings.docstrings import lists_settings
from ...settings.figures import FigureSettings
from .paper import SUFFIXES, save_for_paper
from .sheet import Sheet
from .tiles import (
    Images,
    Shown,
    as_shown,
    choose_looks,
    frame_index,
    tiles_at,
    wavelength_index,
    with_scales,
)

ONE_COLUMN_MM, TWO_COLUMNS_MM = 85.0, 180.0
_MOST_PLANES = 48
_BYTES_PER_DOT = 16


@lists_settings(FigureSettings)
def write_figure(
    images: Images, path: str | Path, labels: ArrayLike | None = None, **settings: Any
) -> None:
    """Write images side by side on one scale, with a scale bar and colour bars in their units.

    Images of one quantity share a colour bar. A pixel that is NaN or not `reliable` gets a colour
    that no value has. A volume is shown as its three projections.

    Parameters
    ----------
    images
        An image, a list of them, or a dictionary of them by title. Give a model's whole result,
        so that its unreliable pixels are withheld; any other Dataset gives all its images. Each
        lies over the ultrasound of its Dataset.
    path
        It ends in ``.pdf``, ``.svg`` or ``.png``. In the first two, text stays text.
    labels
        Regions to outline on each image, as for `tissue_table`.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = qpat.as_image(np.random.default_rng(0).uniform(0, 0.1, (50, 60)), 0.2, "absorption")
    >>> qpat.write_figure({"before": mua, "after": 2 * mua}, "figure.pdf", width_mm=85)
    """
    save_still(as_shown(images, labels), path, FigureSettings(**settings))


def save_still(shown: Sequence[Shown], path: str | Path, settings: FigureSettings) -> None:
    """`write_figure`, for images that may have a look and a plane in view."""
    path = check_output(path, SUFFIXES)
    figure = draw_still(shown, settings)
    if path.suffix.lower() == ".png":
        dots = figure.get_size_inches().prod() * settings.dpi**2
        require_memory(_BYTES_PER_DOT * dots, "The figure", "lower its dpi, or write a PDF")
    save_for_paper(figure, path, settings.dpi)


def draw_still(shown: Sequence[Shown], settings: FigureSettings) -> Figure:
    """The figure itself."""
    for name, dim in (("frames", "frame"), ("wavelengths_nm", "wavelength")):
        if getattr(settings, name) and not any(dim in one.subject.image.dims for one in shown):
            raise InputError(f"No image has several {dim}s; leave {name} out.")
    planes = [(number, view) for number, one in enumerate(shown) for view in _views(one, settings)]
    if len(planes) > _MOST_PLANES:
        raise InputError(
            f"That would be {len(planes)} pictures; choose at most {_MOST_PLANES}, or make a movie."
        )
    tiles = [
        tile
        for number, view in track("Drawing", planes)
        for tile in tiles_at(shown[number], number, view, settings)
    ]
    tiles = with_scales(tiles, settings)
    width_mm = settings.width_mm or (ONE_COLUMN_MM if len(tiles) <= 2 else TWO_COLUMNS_MM)
    looks = choose_looks(tiles, settings)
    return Sheet(tiles, looks, tiles, width_mm, settings.font_pt, settings.columns, True).figure


def _views(shown: Shown, settings: FigureSettings) -> list[dict[str, int]]:
    """The planes of an image that are asked for. One that lacks an axis is shown once along it."""
    subject = shown.subject
    frames, wavelengths = ([subject.view.get(dim, 0)] for dim in ("frame", "wavelength"))
    if settings.frames and "frame" in subject.image.dims:
        frames = [frame_index(subject, number) for number in settings.frames]
    if settings.wavelengths_nm and "wavelength" in subject.image.dims:
        wavelengths = [wavelength_index(subject, one) for one in settings.wavelengths_nm]
    return [{"frame": one, "wavelength": other} for other, one in product(wavelengths, frames)]
