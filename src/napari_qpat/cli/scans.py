"""Commands on scans and probes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.errors import InputError
from ..core.settings import METHODS, whole_numbers
from .options import Out, with_settings
from .terminal import show_facts

_IMAGES_AT_A_TIME = 64
Edges = Annotated[tuple[float, float] | None, Option(help="The field's outer edges, in mm.")]


def info(file: Annotated[Path, Argument(help="A scan, a file of images, or a model.")]) -> None:
    """Say what a file holds."""
    from ..workflows.summary import of_file

    show_facts(of_file(file))


@with_settings(*METHODS.values(), skip=("outline_mm",))
def reconstruct(
    scan: Annotated[Path, Argument(help="The scanner's file or folder.")],
    out: Out,
    method: Annotated[str, Option(metavar="|".join(METHODS), help="How to reconstruct.")] = "das",
    x_mm: Edges = None,
    y_mm: Edges = None,
    spacing_mm: Annotated[float | None, Option(help="The pixel size.")] = None,
    frames: Annotated[str | None, Option(help="Only these, counted from 0, as in 0,7-9.")] = None,
    probe: Annotated[str | None, Option(help="A preset, probe file or table of positions.")] = None,
    sampling_rate_mhz: Annotated[float | None, Option(help="In place of the file's.")] = None,
    speed_of_sound: Annotated[float | None, Option(help="In m/s, in place of the file's.")] = None,
    start_us: Annotated[float | None, Option(help="The time of sample 0 after the pulse.")] = None,
    focus: Annotated[
        bool, Option(help="Find the speed of sound; with an outline, the sample's.")
    ] = False,
    outline: Annotated[
        Path | None, Option(help="A table of the sample's corners: x_mm, y_mm.")
    ] = None,
    **settings: Any,
) -> None:
    """Turn a scan into images (.nc, .ome.tif or .mat)."""
    from ..io.images import WRITABLE, write_images
    from ..io.probes import read_positions, read_probe
    from ..io.scans import read_scan
    from ..io.writing import check_output
    from ..workflows.inputs import focused, grid_for, only_frames, reconstructed
    from ..workflows.summary import of_image

    check_output(out, WRITABLE, [scan, probe, outline])
    geometry = read_probe(probe) if probe else None
    signals = read_scan(scan, geometry, sampling_rate_mhz, speed_of_sound, start_us)
    grid = grid_for(signals, x_mm, y_mm, spacing_mm)
    if outline:
        settings["outline_mm"] = read_positions(outline)[:, :2].tolist()
    if focus:
        signals, settings = focused(signals, grid, settings)
    chosen = whole_numbers(frames or "")
    image = reconstructed(
        signals, method, grid, lazy=1 if chosen else _IMAGES_AT_A_TIME, **settings
    )
    image = only_frames(image, chosen) if chosen else image
    write_images(image, out)
    facts = {"Wrote": str(out), "Image": of_image(image)}
    facts["Speed of sound"] = f"{signals.speed_of_sound:g} m/s" + (
        f"; {settings['sample_speed']} m/s in the sample" if outline else ""
    )
    show_facts(
        facts
        | {
            k.capitalize(): image.attrs[k]
            for k in ("corrections", "device", "notes")
            if k in image.attrs
        }
    )


def probe(
    source: Annotated[
        str, Argument(help="line, arc, a preset, a table of positions, or a probe file.")
    ],
    out: Out,
    elements: Annotated[int | None, Option(help="For a line or an arc.")] = None,
    pitch_mm: Annotated[float | None, Option(help="For a line.")] = None,
    radius_mm: Annotated[float | None, Option(help="For an arc.")] = None,
    span_deg: Annotated[float | None, Option(help="For an arc; 360 is a ring.")] = None,
    middle_deg: Annotated[float | None, Option(help="An arc's middle, from +x toward +y.")] = None,
    unit: Annotated[
        str | None, Option(help="Of a table that states none: m, cm, mm or um.")
    ] = None,
    center_frequency_mhz: Annotated[float | None, Option(help="The middle of the band.")] = None,
    bandwidth: Annotated[float | None, Option(help="Its width over its middle, as in 0.6.")] = None,
    element_width_mm: Annotated[float | None, Option(help="Sets the directivity.")] = None,
    response_from: Annotated[
        Path | None, Option(help="A scan of one point source, to measure the impulse response.")
    ] = None,
) -> None:
    """Describe a probe once, and save it as .json."""
    from dataclasses import replace

    from ..core.probe import Probe
    from ..io.probes import read_probe, write_probe
    from ..io.writing import check_output

    def needed(**values: Any) -> dict[str, Any]:
        if missing := [f"--{name.replace('_', '-')}" for name, v in values.items() if v is None]:
            raise InputError(f"A probe of the shape {source} needs {' and '.join(missing)}.")
        return values

    def given(**values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    check_output(out, (".json",), [source, response_from])
    if source == "line":
        made = Probe.line(**needed(elements=elements, pitch_mm=pitch_mm))
    elif source == "arc":
        shape = needed(elements=elements, radius_mm=radius_mm, span_deg=span_deg)
        made = Probe.arc(**shape, **given(middle_deg=middle_deg))
    else:
        made = read_probe(source, unit)
    band = given(center_frequency_mhz=center_frequency_mhz, bandwidth=bandwidth)
    made = replace(made, **band, **given(element_width_mm=element_width_mm))
    if response_from:
        from ..acoustics.response import estimate_response
        from ..io.scans import read_scan

        made = estimate_response(read_scan(response_from, made))
    write_probe(made, out)
    show_facts({"Wrote": str(out), "Probe": repr(made)})


COMMANDS = (info, reconstruct, probe)
