"""Commands on photographs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..errors import InputError
from ..settings.answers import Answers
from .options import Out, Saved, Spacing, Stack, with_settings
from .terminal import show_facts, show_table

Two = tuple[float, float] | None


def register(
    photo: Annotated[Path, Argument(help="A JPEG, PNG or TIFF of the specimen.")],
    image: Annotated[str, Argument(help="Its image, as FILE or FILE:VARIABLE.")],
    photo_spacing_mm: Annotated[float, Option(help="The photograph's pixel size, to a quarter.")],
    out: Annotated[Path, Option(help="The .json to write the transform to.")],
    truth: Annotated[
        Path | None, Option(help="Also write the photograph on the image's grid.")
    ] = None,
    near: Annotated[Two, Option(help="The photograph's row and column near the image.")] = None,
    spacing_mm: Spacing = None,
) -> None:
    """Lay a photograph on an image. Exits with 1, and writes nothing, if they do not match."""
    from ..data.images import as_image
    from ..io.images.choosing import read_one_image, split_variable
    from ..io.images.files import writable_suffixes, write_images
    from ..io.images.photos import read_photo
    from ..io.writing import check_output
    from ..registration.match import MATCHED, Photograph, register

    inputs = [photo, split_variable(image)[0]]
    check_output(out, (".json",), inputs)
    if truth:
        check_output(truth, writable_suffixes(), inputs)
    plane = read_one_image(image, ["envelope", "modulated", "structure"], spacing_mm=spacing_mm)
    picture = Photograph.from_image(as_image(read_photo(photo), photo_spacing_mm))
    match = register(picture, plane, near=near)
    show_facts(
        {"Score": f"{match.score:.2f}", "Match": "yes" if match.matched else f"no: under {MATCHED}"}
    )
    if not match.matched:
        raise Exit(1)
    match.save(out)
    if truth:
        write_images(picture.warp_to(plane, match), truth)


@with_settings(Answers)
def pairs(
    sources: Annotated[
        list[Path], Argument(help="PHOTO SCANS for each specimen, or one .mat with X and Yf.")
    ],
    out: Out,
    photo_spacing_mm: Annotated[
        float | None, Option(help="The photographs' rough pixel size.")
    ] = None,
    x_mm: Annotated[Two, Option(help="A patch's outer edges.")] = None,
    y_mm: Annotated[Two, Option(help="A patch's outer edges.")] = None,
    spacing_mm: Annotated[float | None, Option(help="A patch's pixel size.")] = None,
    output: Annotated[
        str, Option(metavar="modulated|envelope", help="The network's input.")
    ] = "modulated",
    stage: Annotated[
        list[Path] | None, Option(help="For each specimen, a table of x_mm, y_mm.")
    ] = None,
    answers: Saved = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Make a training set (.h5) from experiments."""
    from ..data.grid import Grid
    from ..io.probes import read_positions
    from ..learning.pairs import Specimen, collect_pairs, convert_pairs

    if len(sources) == 1 and spacing_mm:
        show_facts(
            {
                "Wrote": str(out),
                "Pairs": str(convert_pairs(sources[0], out, spacing_mm, stack=stack)),
            }
        )
        return
    if len(sources) % 2 or not photo_spacing_mm or (stage and 2 * len(stage) != len(sources)):
        raise InputError(
            "Give a photograph and its scans for each specimen, with --photo-spacing-mm and a "
            "--stage for all or none; or one .mat with --spacing-mm."
        )
    specimens = [
        Specimen(
            photo, photo_spacing_mm, sources[2 * n + 1], read_positions(stage[n]) if stage else None
        )
        for n, photo in enumerate(sources[::2])
    ]
    grid = None
    if x_mm and y_mm and spacing_mm:
        grid = Grid(x_mm, y_mm, spacing_mm)
    elif x_mm or y_mm or spacing_mm:
        raise InputError("A patch needs all of --x-mm, --y-mm and --spacing-mm; give the others.")
    show_table(collect_pairs(specimens, out, grid, output, answers=answers, **settings))


COMMANDS = (register, pairs)
