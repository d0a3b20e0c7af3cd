"""Commands that mark regions, follow the animal with them, and find it at rest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import InputError, whole_in_range
from ..settings.selection import StillSettings
from .options import Out, Spacing, Stack, TissueNames, check_outputs, with_settings
from .terminal import show_facts, show_table

if TYPE_CHECKING:
    import xarray as xr

Image = Annotated[str, Argument(help="An image or a stack, as FILE or FILE:VARIABLE.")]
_PLACE = "ROW,COLUMN"


def outline(
    image: Image,
    out: Out,
    point: Annotated[
        list[str] | None, Option(metavar=_PLACE, help="A pixel in a region. Repeat it for more.")
    ] = None,
    box: Annotated[
        list[str] | None,
        Option(metavar="TOP,LEFT,BOTTOM,RIGHT", help="Pixels round a region. Repeat it for more."),
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar=_PLACE, help="A further pixel inside a single region.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar=_PLACE, help="A pixel outside every region.")
    ] = None,
    tissues: TissueNames = None,
    frame: Annotated[int | None, Option(help="Of a stack, the frame, counted from 0.")] = None,
    wavelength_nm: Annotated[float | None, Option(help="Of a stack, the wavelength.")] = None,
    model: Annotated[
        Path | None, Option(help="A folder with SAM 2's config.json and model.safetensors.")
    ] = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
) -> None:
    """Outline a region at each point and in each box. The first use downloads a 156 MB model.

    The labels count from 1, points before boxes. Where regions overlap, the smaller one shows.
    """
    import numpy as np

    from ..data.images import quantity_attrs
    from ..measure.segmentation import with_region
    from ..outlining.region import outline_region
    from ..pipeline.medium import with_tissues

    _check(out, image, tissues)
    prompts: list[dict[str, Any]] = [{"point": one} for one in _numbers("--point", point, 2)]
    prompts += [{"box": one} for one in _numbers("--box", box, 4)]
    if not prompts:
        raise InputError("Nothing says which region is meant; give --point or --box.")
    if include and len(prompts) > 1:
        raise InputError("--include is for one region; give only one --point or --box with it.")
    further: dict[str, Any] = {
        "include": _numbers("--include", include, 2),
        "exclude": _numbers("--exclude", exclude, 2),
    }
    plane = _plane(_read(image, spacing_mm, stack), frame, wavelength_nm)
    regions = [outline_region(plane, **one, **further, model=model) for one in prompts]
    values = np.zeros(regions[0].shape, np.uint16)
    for label, region in enumerate(regions, 1):
        values = with_region(values, region.values, label)
    labels = regions[0].copy(data=values).drop_attrs(deep=False)
    _write(with_tissues(labels.assign_attrs(quantity_attrs("labels")), tissues), out)
    facts = {
        f"Label {label}": f"{np.sum(values == label)} pixels, confidence {region.confidence:.2f}"
        for label, region in enumerate(regions, 1)
    }
    show_facts(facts | {"Wrote": str(out)})


def follow(
    image: Image,
    labels: Annotated[str, Option(help="The regions, as FILE or FILE:VARIABLE.")],
    out: Out,
    frame: Annotated[
        int | None, Option(help="The frame that they were drawn on, counted from 0.")
    ] = None,
    drawn_on: Annotated[
        str | None, Option(help="The image of an earlier visit that they were drawn on.")
    ] = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
) -> None:
    """Move labels with the animal, to every frame and position or to its next visit."""
    from ..io.images.choosing import read_one_image
    from ..registration.following import follow_labels, match_table

    _check(out, image, labels, drawn_on)
    followed = follow_labels(
        read_one_image(labels, ["labels", "mask"], stack=stack),
        _read(image, spacing_mm, stack),
        frame=frame,
        drawn_on=_read(drawn_on, spacing_mm, stack) if drawn_on else None,
    )
    _write(followed, out)
    show_table(match_table(followed))


@with_settings(StillSettings)
def still(
    image: Image, out: Out, spacing_mm: Spacing = None, stack: Stack = None, **settings: Any
) -> None:
    """Write the mean of the still frames at each position, or the stillest frame."""
    from ..measure.still import describe_still, still_image

    _check(out, image)
    result = still_image(_read(image, spacing_mm, stack), StillSettings(**settings).keep)
    _write(result, out)
    show_facts({"Kept": describe_still(result), "Wrote": str(out)})


def _check(out: Path, *inputs: str | None) -> None:
    from ..io.images.files import writable_suffixes

    check_outputs({out: writable_suffixes()}, None, None, list(inputs))


def _read(given: str, spacing_mm: float | None, stack: str | None) -> "xr.DataArray":
    from ..io.images.choosing import read_one_image
    from ..registration.following import ANATOMY

    return read_one_image(given, ANATOMY, spacing_mm=spacing_mm, stack=stack)


def _write(image: "xr.DataArray", out: Path) -> None:
    from ..io.images.files import write_images

    write_images(image, out)


def _numbers(option: str, typed: list[str] | None, count: int) -> list[list[float]]:
    places = []
    for text in typed or ():
        try:
            places.append([float(word) for word in text.split(",")])
        except ValueError:
            places.append([])
        if len(places[-1]) != count:
            raise InputError(f"{option} is {text!r}; give {count} numbers with commas between.")
    return places


def _plane(image: "xr.DataArray", frame: int | None, wavelength_nm: float | None) -> "xr.DataArray":
    """The slices of a volume count as its frames."""
    from ..data.volumes import unstack_slices
    from ..pipeline.selection import only_frames, select_planes

    image = select_planes(
        unstack_slices(image), (), () if wavelength_nm is None else [wavelength_nm]
    )
    if frame is not None:
        count = image.sizes.get("frame", 1)
        image = only_frames(image, [whole_in_range("--frame", frame, 0, count - 1)])
    for dim, option in (("frame", "--frame"), ("wavelength", "--wavelength-nm")):
        if image.sizes.get(dim, 1) > 1:
            raise InputError(f"The image has {image.sizes[dim]} {dim}s; choose one with {option}.")
    return image


COMMANDS = (outline, follow, still)
