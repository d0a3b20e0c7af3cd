"""Commands that measure images."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Spacing, Stack
from .terminal import show_table


def measure(
    image: Annotated[str, Argument(help="A model's result, or an image as FILE or FILE:VARIABLE.")],
    labels: Annotated[str, Option(help="The tissues, as FILE or FILE:VARIABLE.")],
    truth: Annotated[str | None, Option(help="The true values, to score against.")] = None,
    out: Annotated[Path | None, Option(help="A .csv to write the table to.")] = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
) -> None:
    """Make the table of tissues."""
    from ..io.images import read_images
    from ..io.tables import write_table
    from ..io.writing import check_output
    from ..measure.table import tissue_table
    from ..workflows.inputs import chosen, one_image, split_name

    if out:
        check_output(out, (".csv",))
    path, variable = split_name(image)
    images = read_images(path, spacing_mm, stack)  # type: ignore[arg-type]
    whole = "estimate" in images and variable in ("", "estimate")
    table = tissue_table(
        images if whole else chosen(images, path, variable, ["absorption", "pressure"]),
        one_image(labels, ["labels"], stack=stack),
        one_image(truth, ["absorption"], stack=stack) if truth else None,
    )
    if out:
        write_table(table, out)
    show_table(table)


COMMANDS = (measure,)
