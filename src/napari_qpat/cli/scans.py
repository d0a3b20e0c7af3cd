"""Commands on scans and probes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from ..pipeline.steps import METHODS
from ..settings.answers import Answers
from ..settings.base import flag, whole_numbers
from ..settings.field import FocusSettings
from ..settings.reconstruction import ApertureSettings
from .options import (
    Calibration,
    Edges,
    Keep,
    Out,
    Saved,
    Spacing,
    Stack,
    check_outputs,
    keep_answers,
    take_answers,
    with_settings,
)
from .terminal import show_facts

_IMAGES_AT_A_TIME = 64
"""Enough to keep all cores busy, while a scan of any length streams to its file."""
_SMALL_VOLUME_BYTES = 2**27
"""Volumes of no more than this are made in memory. Larger ones stream to their file."""
_PLACING = ("middle_deg", "first_deg", "anticlockwise")
_PROBE_OPTIONS = {
    "line": ("elements", "pitch_mm"),
    "arc": ("elements", "radius_mm", "span_deg", *_PLACING),
    "ring": ("elements", "radius_mm", *_PLACING),
    "matrix": ("columns", "rows", "pitch_mm", "row_pitch_mm"),
    "bowl": ("elements", "radius_mm", "span_deg"),
}
Depths = Annotated[tuple[float, float] | None, Option(help="For a 3-D array, the volume's too.")]
PixelSize = Annotated[float | None, Option(help="The size of a pixel or voxel.")]
Outline = Annotated[Path | None, Option(help="A table of the sample's corners: x_mm, y_mm.")]


@with_settings(Answers)
def info(
    file: Annotated[Path, Argument(help="A scan, a file of images, a model or a calibration.")],
    answers: Saved = None,
    **settings: Any,
) -> None:
    """Say what a file holds, what it lacks, and which channels are dead or clipped."""
    from ..reporting.summary import describe_file

    show_facts(describe_file(file, take_answers(answers, settings)))


@with_settings(Answers)
def convert(
    file: Annotated[Path, Argument(help="A scan or a file of images.")],
    out: Out,
    answers: Saved = None,
    save_answers: Keep = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Write a scan as IPASC (.hdf5), or a file's images as .nc, .ome.tif, .nii or .mat."""
    from ..io.images.files import read_images, writable_suffixes, write_images
    from ..io.scans import ipasc
    from ..io.scans.opening import read_scan
    from ..reporting.summary import describe_image, describe_scan

    inputs = [file, settings.get("probe")]
    check_outputs({out: ipasc.SUFFIXES + writable_suffixes()}, save_answers, answers, inputs)
    given = take_answers(answers, settings)
    if out.suffix.lower() in ipasc.SUFFIXES:
        ipasc.write_scan(scan := read_scan(file, answers=given), out)
        facts = describe_scan(scan) | keep_answers(given, save_answers)
    elif given.given() or save_answers:
        raise InputError(f"{out} would hold images; write .hdf5, or use qpat reconstruct.")
    else:
        write_images(images := read_images(file, spacing_mm, stack), out)  # type: ignore[arg-type]
        facts = {str(name): describe_image(image) for name, image in images.items()}
    show_facts({"Wrote": str(out)} | facts)


@with_settings(Answers, *METHODS.values(), skip=("outline_mm",))
def reconstruct(
    scan: Annotated[Path, Argument(help="The scanner's file or folder.")],
    out: Out,
    method: Annotated[
        str | None,
        Option(metavar="|".join(METHODS), help="By default das; for a large raster, fourier."),
    ] = None,
    x_mm: Edges = None,
    y_mm: Edges = None,
    z_mm: Depths = None,
    spacing_mm: PixelSize = None,
    frames: Annotated[str | None, Option(help="Only these, counted from 0, as in 0,7-9.")] = None,
    answers: Saved = None,
    save_answers: Keep = None,
    focus: Annotated[
        bool, Option(help="Find the speed of sound; with an outline, the sample's.")
    ] = False,
    outline: Outline = None,
    stack_slices: Annotated[
        bool, Option("--stack-slices", help="Write the slices of a probe that steps as a volume.")
    ] = False,
    scanner: Calibration = None,
    **settings: Any,
) -> None:
    """Turn a scan into images, or a 3-D array's into volumes (.nc, .ome.tif, .nii or .mat).

    A volume is written as it is made, so it may outgrow memory. With --scanner, images are
    corrected for the calibrated response, delay and polarity.
    """
    from ..data import volumes
    from ..data.history import describe_provenance, read_provenance, with_provenance
    from ..data.images import plane_indices
    from ..data.positions import NO_SLICES
    from ..io.images.files import writable_suffixes, write_images
    from ..io.probes import read_outline
    from ..io.scanners import read_scanner
    from ..io.scans.opening import read_scan
    from ..pipeline.reconstruction import (
        apply_focus,
        grid_for,
        record_focus,
        run_method,
        usual_method,
    )
    from ..pipeline.selection import only_frames, record_selection
    from ..reporting.summary import describe_image

    inputs = [scan, settings.get("probe"), outline, scanner]
    check_outputs({out: writable_suffixes()}, save_answers, answers, inputs)
    if scanner and "polarity" in settings:
        raise InputError("The calibration holds the polarity; leave --polarity out.")
    given = take_answers(answers, settings)
    signals = read_scan(scan, answers=given)
    if scanner:
        signals = read_scanner(scanner).apply(signals)
    if stack_slices and (signals.positions_mm is None or not signals.probe.is_planar):
        raise InputError(
            f"--stack-slices is for a 2-D probe whose frames state their positions, unlike {scan}; "
            "give those with --poses, or leave it out."
        )
    if stack_slices and not signals.positions_are_z:
        raise InputError(NO_SLICES)
    grid = grid_for(signals, x_mm, y_mm, spacing_mm, z_mm)
    if outline:
        settings["outline_mm"] = read_outline(outline).tolist()
    unfocused = signals
    if focus:
        signals, settings = apply_focus(signals, grid, settings)
    chosen = whole_numbers(frames or "")
    method = method or usual_method(signals)
    at_a_time = 1 if chosen or grid.is_volume else _IMAGES_AT_A_TIME
    image = run_method(signals, method, grid, lazy=at_a_time, **settings)
    if focus:
        image = record_focus(image, unfocused, FocusSettings())
    if chosen:
        image = record_selection(only_frames(image, chosen))
    is_small = len(plane_indices(image)) <= _IMAGES_AT_A_TIME
    if grid.is_volume:
        is_small = image.nbytes <= _SMALL_VOLUME_BYTES
    if is_small:  # in memory, its values are recorded too
        image = with_provenance(image.compute(scheduler="synchronous"), read_provenance(image))
    images = signals.beside_ultrasound(image)
    if stack_slices:
        images = volumes.stack_slices(images)
    write_images(images, out)
    facts = {"Wrote": str(out), "Image": describe_image(images[image.name])}
    facts |= keep_answers(given, save_answers)
    facts["Speed of sound"] = f"{signals.speed_of_sound:g} m/s" + (
        f"; {settings['sample_speed']} m/s in the sample" if outline else ""
    )
    made = describe_provenance(read_provenance(image))
    if grid.is_volume:
        facts["Method"] = method
    for name in ("corrections", "device", "notes"):
        if name in made:
            facts[name.capitalize()] = made[name]
    show_facts(facts)


@with_settings(Answers, ApertureSettings, skip=("outline_mm", "sample_speed"))
def focus(
    scan: Annotated[Path, Argument(help="The scanner's file or folder.")],
    x_mm: Edges = None,
    y_mm: Edges = None,
    z_mm: Depths = None,
    spacing_mm: PixelSize = None,
    frame: Annotated[int | None, Option(help="Counted from 0; by default the middle one.")] = None,
    outline: Outline = None,
    answers: Saved = None,
    **settings: Any,
) -> None:
    """Find the speed of sound of the sharpest image or volume; with --outline, both speeds."""
    from ..io.probes import read_outline
    from ..io.scans.opening import read_scan
    from ..pipeline.reconstruction import grid_for, sharpest_speeds

    signals = read_scan(scan, answers=take_answers(answers, settings))
    if outline:
        settings["outline_mm"] = read_outline(outline).tolist()
    grid = grid_for(signals, x_mm, y_mm, spacing_mm, z_mm)
    speed, in_sample = sharpest_speeds(signals, grid, settings, frame)
    facts = {"Speed of sound": f"{speed:g} m/s"}
    show_facts(facts | ({"In the sample": f"{in_sample:g} m/s"} if in_sample else {}))


@with_settings(Answers, skip=("probe",))
def probe(
    source: Annotated[
        str,
        Argument(
            help="line, arc, ring, matrix, bowl, a preset, a table of positions, or a probe file."
        ),
    ],
    out: Out,
    elements: Annotated[int | None, Option(help="For a line, an arc or a bowl.")] = None,
    columns: Annotated[int | None, Option(help="For a matrix: its elements along x.")] = None,
    rows: Annotated[int | None, Option(help="For a matrix: its elements along y.")] = None,
    pitch_mm: Annotated[float | None, Option(help="For a line or a matrix.")] = None,
    row_pitch_mm: Annotated[float | None, Option(help="A matrix's along y, if it differs.")] = None,
    radius_mm: Annotated[float | None, Option(help="For an arc or a bowl.")] = None,
    span_deg: Annotated[
        float | None, Option(help="For an arc, where 360 is a ring; or a bowl, by default 180.")
    ] = None,
    middle_deg: Annotated[float | None, Option(help="An arc's middle, from +x toward +y.")] = None,
    first_deg: Annotated[
        float | None, Option(help="Or its first element, from +x toward +y.")
    ] = None,
    anticlockwise: Annotated[
        bool | None,
        Option("--anticlockwise/--clockwise", help="How it is numbered, with y pointing down."),
    ] = None,
    unit: Annotated[
        str | None, Option(help="Of a table that states none: m, cm, mm or um.")
    ] = None,
    center_frequency_mhz: Annotated[float | None, Option(help="The middle of the band.")] = None,
    bandwidth: Annotated[float | None, Option(help="Its width over its middle, as in 0.6.")] = None,
    element_width_mm: Annotated[float | None, Option(help="Sets the directivity.")] = None,
    response_from: Annotated[
        Path | None, Option(help="A scan of one point source, to measure the impulse response.")
    ] = None,
    answers: Saved = None,
    **settings: Any,
) -> None:
    """Describe a probe once, and save it as .json.

    --sample-side turns a flat array to its sample. --answers and the other options after it
    describe the scan of --response-from.
    """
    from dataclasses import replace

    from ..data.probe import Probe
    from ..data.sides import is_side_unknown, with_side
    from ..io.probes import read_probe, write_probe

    def needed(**values: Any) -> dict[str, Any]:
        if missing := [flag(name) for name, v in values.items() if v is None]:
            raise InputError(f"A probe of the shape {source} needs {' and '.join(missing)}.")
        return values

    def given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    check_outputs({out: (".json",)}, None, answers, [source, response_from])
    side = Answers(sample_side=settings.pop("sample_side", None)).sample_side
    if not response_from and (of_scan := [*given(answers=answers), *settings]):
        raise InputError(
            f"{flag(of_scan[0])} describes the scan of --response-from; give that too."
        )
    options = {"elements": elements, "pitch_mm": pitch_mm, "radius_mm": radius_mm, "unit": unit}
    placing = given(middle_deg=middle_deg, first_deg=first_deg, anticlockwise=anticlockwise)
    options |= {
        "span_deg": span_deg,
        "columns": columns,
        "rows": rows,
        "row_pitch_mm": row_pitch_mm,
    }
    options |= placing
    for name in given(**options):
        if name not in _PROBE_OPTIONS.get(source, ("unit",)):
            raise InputError(f"{flag(name)} does not apply to the probe {source}; leave it out.")
    if source == "line":
        made = Probe.line(**needed(elements=elements, pitch_mm=pitch_mm))
    elif source == "arc":
        shape = needed(elements=elements, radius_mm=radius_mm, span_deg=span_deg)
        made = Probe.arc(**shape, **placing)
    elif source == "ring":
        made = Probe.arc(**needed(elements=elements, radius_mm=radius_mm), **placing)
    elif source == "matrix":
        shape = needed(columns=columns, rows=rows, pitch_mm=pitch_mm)
        shape["pitch_mm"] = [pitch_mm, *given(y=row_pitch_mm).values()]
        made = Probe.matrix(**shape)
    elif source == "bowl":
        made = Probe.bowl(
            **needed(elements=elements, radius_mm=radius_mm), **given(span_deg=span_deg)
        )
    else:
        made = read_probe(source, unit)
    if side:
        made = with_side(made, side)
    band = given(center_frequency_mhz=center_frequency_mhz, bandwidth=bandwidth)
    made = replace(made, **band, **given(element_width_mm=element_width_mm))
    if response_from:
        from ..acoustics.response import estimate_response
        from ..io.scans.opening import read_scan

        scan = read_scan(response_from, made, answers=take_answers(answers, settings))
        made = estimate_response(scan)
    write_probe(made, out)
    facts = {"Wrote": str(out), "Probe": repr(made)}
    if is_side_unknown(made):
        facts["Needs"] = "--sample-side, here or with each scan: the sample could be on either side"
    show_facts(facts)


COMMANDS = (info, reconstruct, focus, convert, probe)
