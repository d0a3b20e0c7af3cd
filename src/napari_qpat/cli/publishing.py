"""Commands that give what goes into a paper: figures, movies and the methods."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import InputError, warn
from ..settings.figures import FigureSettings, MovieSettings
from .options import Out, Spacing, Stack, TissueNames, check_outputs, with_settings
from .terminal import show_facts

if TYPE_CHECKING:
    from ..reporting.pictures.tiles import Shown

Images = Annotated[list[str], Argument(help="Results, or images as FILE or FILE:VARIABLE.")]
Outlined = Annotated[str | None, Option(help="Regions to outline, as FILE or FILE:VARIABLE.")]
Titles = Annotated[list[str] | None, Option(help="Give it once for each image, in their order.")]


@with_settings(FigureSettings)
def figure(
    images: Images,
    out: Out,
    labels: Outlined = None,
    tissues: TissueNames = None,
    title: Titles = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Put images side by side on one scale, as PDF, SVG or PNG."""
    from ..reporting.pictures.paper import SUFFIXES
    from ..reporting.pictures.still import save_still

    chosen = FigureSettings(**settings)
    check_outputs({out: SUFFIXES}, None, None, [*images, labels, tissues])
    save_still(_shown(images, title, labels, tissues, spacing_mm, stack), out, chosen)
    show_facts({"Wrote": str(out)})


@with_settings(MovieSettings)
def movie(
    images: Images,
    out: Out,
    labels: Outlined = None,
    tissues: TissueNames = None,
    title: Titles = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Play a stack with its time, as MP4 or GIF."""
    from ..reporting.pictures.movie import WRITERS, save_movie

    chosen = MovieSettings(**settings)
    check_outputs({out: tuple(WRITERS)}, None, None, [*images, labels, tissues])
    save_movie(_shown(images, title, labels, tissues, spacing_mm, stack), out, chosen)
    show_facts({"Wrote": str(out)})


def methods(
    images: Images,
    regions: Annotated[bool, Option(help="Say too how labelled regions were measured.")] = False,
) -> None:
    """Print how images were made, as a paragraph for a paper."""
    import xarray as xr

    from ..io.images.choosing import choose_image, split_variable
    from ..io.images.files import read_images
    from ..reporting.methods import made_last, methods_text, things_to_check
    from ..reporting.subjects import Subject

    subjects = []
    for path, variable in map(split_variable, images):
        found = read_images(path)
        chosen = choose_image(found, path, variable, []) if variable else made_last(found)
        subjects.append(Subject(Path(path).stem, chosen, xr.DataArray() if regions else None))
    print(methods_text(subjects))
    for note in things_to_check(subjects):
        warn(note)


def _shown(
    images: list[str],
    titles: list[str] | None,
    labels: str | None,
    tissues: str | None,
    spacing_mm: float | None,
    stack: str | None,
) -> list["Shown"]:
    from ..reporting.pictures.reading import read_shown

    if titles and len(titles) != len(images):
        raise InputError(f"There are {len(images)} images; give --title once for each, or never.")
    return [
        read_shown(image, title, labels, tissues, spacing_mm, stack)
        for image, title in zip(images, titles or [""] * len(images), strict=True)
    ]


COMMANDS = (figure, movie, methods)
