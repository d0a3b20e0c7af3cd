"""Commands that measure images."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from ..settings.unmixing import UnmixSettings
from .options import Out, Spacing, Stack, TissueNames, Whole, check_outputs, with_settings
from .terminal import show_facts, show_table

if TYPE_CHECKING:
    from ..reporting.subjects import Subject

Image = Annotated[str, Argument(help="A model's result, or an image as FILE or FILE:VARIABLE.")]
Labels = Annotated[
    str | None, Option(help="The regions, as FILE or FILE:VARIABLE. By default the whole image.")
]
Truth = Annotated[str | None, Option(help="The true values, to score against.")]


def measure(
    image: Image,
    labels: Labels = None,
    truth: Truth = None,
    tissues: TissueNames = None,
    out: Annotated[Path | None, Option(help="A .csv or .xlsx to write the table to.")] = None,
    breathing: Annotated[bool, Option(help="Flag the frames that breathing spoiled.")] = False,
    whole: Whole = False,
    spacing_mm: Spacing = None,
    stack: Stack = None,
) -> None:
    """Make the table of tissues."""
    from ..io.tables.spreadsheets import SUFFIXES, export_table
    from ..measure.frames import with_spoiled
    from ..measure.whole_regions import whole_regions
    from ..reporting.subjects import mean_errors, read_subject

    _check(out, SUFFIXES, image, labels, truth, tissues)
    subject = read_subject(image, labels, truth, tissues, spacing_mm=spacing_mm, stack=stack)
    if whole and breathing:
        slices = with_spoiled(subject.table(), subject.image)
        table = whole_regions(slices, subject.image.coords.get("position"))
    else:
        table = (_as_volume(subject) if whole else subject).table()
        table = with_spoiled(table, subject.image) if breathing else table
    if out:
        export_table(table, out)
    show_table(table)
    if scores := mean_errors(table):
        print(scores)


@with_settings(UnmixSettings)
def unmix(
    image: Image,
    out: Annotated[Path | None, Option(help="A file of images to write the maps to.")] = None,
    labels: Labels = None,
    table: Annotated[Path | None, Option(help="A .csv or .xlsx for the regions' sO₂.")] = None,
    whole: Whole = False,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Unmix pressure or µa into absorbers, with sO₂ and total haemoglobin.

    --wavelengths-nm chooses among a stack's wavelengths, or names the planes of one that has none.
    """
    from ..io.images.files import writable_suffixes, write_images
    from ..io.tables.spreadsheets import SUFFIXES, export_table
    from ..quantification.unmixing import unmix
    from ..reporting.subjects import read_subject

    options = UnmixSettings(**settings)
    for path, suffixes in ((out, writable_suffixes()), (table, SUFFIXES)):
        _check(path, suffixes, image, labels, options.spectra)
    subject = read_subject(image, labels, spacing_mm=spacing_mm, stack=stack)
    subject = _with_named_planes(subject, options.wavelengths_nm)
    if out:
        write_images(
            subject.beside_ultrasound(unmix(subject.measured, **options.model_dump())), out
        )
    regions = (_as_volume(subject) if whole else subject).unmixed(options)
    if table:
        export_table(regions, table)
    show_table(regions)


@with_settings(UnmixSettings)
def report(
    image: Image,
    out: Out,
    labels: Labels = None,
    truth: Truth = None,
    tissues: TissueNames = None,
    frame: Annotated[int, Option(help="The frame to show, counted from 0.")] = 0,
    line_mm: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="X Y X Y", help="The ends of a profile."),
    ] = None,
    unmix: Annotated[bool, Option(help="Add sO₂. Any option of unmixing implies this.")] = False,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Write images, tables, plots and methods as one HTML file."""
    from ..reporting.report import SUFFIXES, write_report
    from ..reporting.subjects import read_subject

    options = UnmixSettings(**settings)
    _check(out, SUFFIXES, image, labels, truth, tissues, options.spectra)
    subject = read_subject(image, labels, truth, tissues, spacing_mm=spacing_mm, stack=stack)
    subject = _with_named_planes(subject, options.wavelengths_nm)
    if not 0 <= frame < (count := subject.image.sizes.get("frame", 1)):
        raise InputError(f"There is no frame {frame}; use a number from 0 to {count - 1}.")
    line = (line_mm[:2], line_mm[2:]) if line_mm else None
    subject = replace(subject, view={"frame": frame})
    write_report([subject], out, line, options if unmix or settings else None)
    show_facts({"Wrote": str(out)})


def _as_volume(subject: "Subject") -> "Subject":
    from ..data.volumes import stack_slices

    measured: Any = subject.measured
    return replace(subject, measured=stack_slices(measured), ultrasound=None)


def _with_named_planes(subject: "Subject", wavelengths_nm: tuple[float, ...]) -> "Subject":
    """Labels and truths that have a plane for each of the stack's follow it."""
    from ..data.plane_names import with_named_planes

    if "wavelength" in subject.image.coords:
        return subject
    overlays: dict[str, Any] = {
        name: with_named_planes(overlay, wavelengths_nm)
        for name in ("labels", "truth")
        if (overlay := getattr(subject, name)) is not None and overlay.shape == subject.image.shape
    }
    measured: Any = subject.measured
    return replace(subject, measured=with_named_planes(measured, wavelengths_nm), **overlays)


def _check(out: Path | None, suffixes: tuple[str, ...], *inputs: str | Path | None) -> None:
    check_outputs({out: suffixes}, None, None, list(inputs))


COMMANDS = (measure, unmix, report)
