"""Commands on images."""

from typing import Annotated, Any

from typer import Argument, Option

from ..core.settings import InferSettings
from .options import Out, Spacing, Stack, with_settings
from .terminal import show_facts


@with_settings(InferSettings)
def infer(
    image: Annotated[str, Argument(help="A pressure image as FILE or FILE:VARIABLE, or a scan.")],
    out: Out,
    mask: Annotated[
        str | None, Option(help="Non-zero in the medium; by default it is found.")
    ] = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Estimate µa, with its standard deviation."""
    from ..io.images import WRITABLE, write_images
    from ..io.scans import read_scan, scan_format
    from ..io.writing import check_output
    from ..workflows.inputs import grid_for, one_image, reconstructed, split_name
    from ..workflows.summary import of_image

    options, path = InferSettings(**settings), split_name(image)[0]
    check_output(out, WRITABLE, [path, mask and split_name(mask)[0]])
    if scan_format(path):
        scan = read_scan(path)
        pressure = reconstructed(scan, "das", grid_for(scan, spacing_mm=spacing_mm))
    else:
        pressure = one_image(image, ["pressure"], spacing_mm=spacing_mm, stack=stack)
    medium = one_image(mask, ["mask", "labels"], stack=stack) if mask else None

    from ..learning.model import load_model  # after the checks, since torch is slow to import

    result = load_model(options.model, options.device).predict(pressure, medium, options.samples)
    write_images(result, out)
    attrs = result["estimate"].attrs
    facts = {"Wrote": str(out), "Estimate": of_image(result["estimate"])}
    facts["Reliable"] = (
        f"{float(result['reliable'].sum() / result['mask'].sum()):.0%} of the medium"
    )
    show_facts(
        facts
        | {
            k.capitalize(): attrs[k]
            for k in ("model", "assumes", "scale", "device", "notes")
            if k in attrs
        }
    )


COMMANDS = (infer,)
