"""Commands that make a volume of slices, take one apart, and fill regions between slices."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..settings.volumes import VolumeSettings
from .options import Out, Spacing, Stack, check_outputs, with_settings
from .terminal import show_facts

Images = Annotated[Path, Argument(help="A file of images, labels or results.")]


@with_settings(VolumeSettings)
def volume(
    file: Images, out: Out, spacing_mm: Spacing = None, stack: Stack = None, **settings: Any
) -> None:
    """Lay the frames of a scan at several positions along z, as a volume."""
    from ..data.volumes import stack_slices

    step_mm = VolumeSettings(**settings).step_mm
    _rewrite(file, out, lambda images: stack_slices(images, step_mm), spacing_mm, stack)


def slices(file: Images, out: Out) -> None:
    """Make each slice of a volume a frame, with its z as its position."""
    from ..data.volumes import unstack_slices

    _rewrite(file, out, unstack_slices)


def fill(
    labels: Annotated[str, Argument(help="Drawn on some slices, as FILE or FILE:VARIABLE.")],
    out: Out,
    image: Annotated[
        str | None, Option(help="What they were drawn on, if they lack its slices or positions.")
    ] = None,
    label: Annotated[int | None, Option(help="The one region to fill; by default all.")] = None,
) -> None:
    """Fill each region on the slices between those on which it is drawn."""
    from ..io.images.choosing import read_one_image
    from ..io.images.files import writable_suffixes, write_images
    from ..measure.slices import fill_between_slices, on_all_slices
    from ..reporting.subjects import read_subject
    from ..reporting.summary import describe_image

    check_outputs({out: writable_suffixes()}, None, None, [labels, image])
    drawn = read_one_image(labels, ["labels", "mask"])
    if image:
        drawn = on_all_slices(drawn, read_subject(image).image)
    filled = fill_between_slices(drawn, label)
    write_images(filled, out)
    planes = int((filled.fillna(0) != drawn.fillna(0)).any(["y", "x"]).sum())
    facts = {"Wrote": str(out), "Labels": describe_image(filled)}
    show_facts(facts | {"Filled": f"{planes} plane(s)"})


def _rewrite(
    file: Path,
    out: Path,
    change: Callable[[Any], Any],
    spacing_mm: float | None = None,
    stack: Any = None,
) -> None:
    from ..io.images.files import read_images, writable_suffixes, write_images
    from ..pipeline.findings import Findings
    from ..reporting.summary import describe_image

    check_outputs({out: writable_suffixes()}, None, None, [file])
    images = change(read_images(file, spacing_mm, stack))
    write_images(images.assign_attrs(Findings.read(file).attrs()), out)
    show_facts(
        {"Wrote": str(out)} | {str(name): describe_image(one) for name, one in images.items()}
    )


COMMANDS = (volume, slices, fill)
