"""The command that measures a response over time."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import InputError
from ..settings.dynamics import DynamicsSettings
from .analysis import Labels
from .options import Spacing, Stack, TissueNames, check_outputs, with_settings
from .terminal import show_table

_SHOWN = (
    *("label", "name", "position_mm", "wavelength_nm", "baseline", "peak_change"),
    *("peak_change_uncertainty", "time_to_peak_s", "auc", "auc_uncertainty", "responding_share"),
)


@with_settings(DynamicsSettings, skip=("variable",))
def dynamics(
    image: Annotated[str, Argument(help="A stack over time, as FILE or FILE:VARIABLE.")],
    out: Annotated[Path | None, Option(help="A file of images to write the maps to.")] = None,
    labels: Labels = None,
    tissues: TissueNames = None,
    table: Annotated[
        Path | None, Option(help="A .csv or .xlsx for each region's response.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="The regions' courses, as a picture or as a .csv or .xlsx.")
    ] = None,
    spacing_mm: Spacing = None,
    stack: Stack = None,
    **settings: Any,
) -> None:
    """Measure the change from a baseline, as after a gas challenge or a dye."""
    from ..data.tissues import attached_tissues
    from ..io.images.choosing import read_one_image, split_variable
    from ..io.images.files import read_images, writable_suffixes, write_images
    from ..io.tables.spreadsheets import SUFFIXES, export_table
    from ..measure.dynamics.results import measure_dynamics
    from ..pipeline.medium import with_tissues
    from ..reporting.display import column_heading
    from ..reporting.plots import PICTURES
    from ..reporting.responses import response_plot
    from ..reporting.signal_fit import tissue_notes

    path, variable = split_variable(image)
    chosen = DynamicsSettings(variable=variable, **settings)
    outputs = {out: writable_suffixes(), table: SUFFIXES, plot: PICTURES + SUFFIXES}
    check_outputs(outputs, None, None, [image, labels, tissues])
    if table and plot and table.resolve() == plot.resolve():
        raise InputError(f"{table} is named for --table and for --plot; choose two names.")
    regions = read_one_image(labels, ["labels", "mask"], stack=stack) if labels else None
    regions = with_tissues(regions, tissues)
    images = read_images(path, spacing_mm, stack)  # type: ignore[arg-type]
    found = measure_dynamics(images, chosen, regions, with_regions=True)
    if out:
        write_images(found.maps, out)
    if table:
        export_table(found.table, table)
    if plot:
        response_plot(found, attached_tissues(regions)).save(plot)
    show_table(found.table.filter(_SHOWN).rename(columns=column_heading))
    for note in tissue_notes(found.table):
        print(note)


COMMANDS = (dynamics,)
