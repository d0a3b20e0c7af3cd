"""Commands on whole studies."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..errors import InputError
from ..runtime.progress import Progress, watch
from ..settings.comparison import ComparisonSettings
from .options import with_settings
from .terminal import show_facts, show_table

DESIGN_HELP = (
    'Each scan\'s group, animal and visit: the end of its path, as in "{group}/{animal}/{visit}", '
    "or a CSV file with those columns and scan."
)
_LOG_SECONDS = 30

Results = Annotated[Path, Argument(help="The folder of a batch's results.")]


def run(
    recipe: Annotated[Path, Argument(help="The steps, as a YAML file.")],
    inputs: Annotated[list[Path], Argument(help="Scans, and folders that hold them.")],
    out: Annotated[Path, Option(help="The folder for the results.", show_default=False)],
    labels: Annotated[
        Path | None,
        Option(help="Measure, and fit, with these: a folder with a file per scan, or one file."),
    ] = None,
    design: Annotated[str | None, Option(metavar="PATTERN|FILE", help=DESIGN_HELP)] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Of a Dask cluster; by default, this computer.")
    ] = None,
) -> None:
    """Run a recipe on many scans. The same command finishes what is missing.

    The exit status is 1 if a scan failed.
    """
    from contextlib import nullcontext

    from ..pipeline.batch import RUNNING, Countdown, Outcome, run_recipe

    countdown, logged = Countdown(), time.monotonic()

    def log(progress: Progress) -> None:
        """A line now and then, for a log file, where a bar cannot be drawn."""
        nonlocal logged
        left = countdown.left(progress.done, progress.total) if progress.task == RUNNING else ""
        if time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            share = f"{progress.done / progress.total:.0%}" if progress.total else ""
            print(progress.task, share, left, file=sys.stderr, flush=True)

    def tell(scan: Outcome) -> None:
        if scan.status == "failed":
            print(f"Failed: {scan.input}: {scan.reason}", file=sys.stderr)
        else:
            print(f"{scan.status.capitalize()}: {scan.scan}.nc", flush=True)

    with nullcontext() if sys.stderr.isatty() else watch(log):
        study = run_recipe(
            recipe, inputs, out, labels=labels, design=design, scheduler=scheduler, on_scan=tell
        )
    print(study)
    if study.failed:
        raise Exit(1)


def recipe(
    result: Annotated[str, Argument(help="A result, as FILE or FILE:VARIABLE.")],
    out: Annotated[Path | None, Option(help="A .yaml to write; by default it is shown.")] = None,
) -> None:
    """Give the recipe behind a result."""
    from ..pipeline.recipe_files import write_recipe
    from ..pipeline.replay import recipe_in_file

    found = recipe_in_file(result)
    if out:
        write_recipe(found, out)
    print(found.text(brief=bool(out) or sys.stdout.isatty()), end="")


def design(
    results: Results,
    design: Annotated[
        str | None, Argument(metavar="[PATTERN|FILE]", help=f"{DESIGN_HELP} Or none.")
    ] = None,
) -> None:
    """Give a study its groups, animals and visits, or list its scans. No scan is made again."""
    import pandas as pd

    from ..pipeline.review import read_study, scan_flags, set_design

    if design is None:
        study = read_study(results)
    else:
        study = set_design(results, None if design.lower() == "none" else design)
    flags = [(name, "; ".join(own)) for name, own in scan_flags(study).items()]
    show_table(study.design.added_to(pd.DataFrame(flags, columns=["scan", "flags"])))
    print(study.design)


def correct(
    results: Results,
    scan: Annotated[str, Argument(help="The scan's name in the study's tables.")],
    labels: Annotated[
        str, Argument(help="As FILE or FILE:VARIABLE; or none, to undo the correction.")
    ],
) -> None:
    """Replace one scan's labels and its rows. Later runs keep the correction."""
    from ..io.images.choosing import read_one_image
    from ..pipeline.review import correct_labels

    regions = None if labels.lower() == "none" else read_one_image(labels, ["labels"])
    study = correct_labels(results, scan, regions)
    show_facts({"Updated": f"the rows of {scan} in {study.folder}"})


@with_settings(ComparisonSettings)
def compare(
    study: Annotated[Path, Argument(help="The folder of a batch's results, or a CSV file.")],
    value: Annotated[str, Argument(help="The column to compare, such as so2 or volume_mm3.")],
    between: Annotated[
        str,
        Option(
            metavar="groups|visits|changes",
            help="Groups at each visit, visits in pairs within each group, or the groups' changes.",
        ),
    ] = "groups",
    out: Annotated[Path | None, Option(help="A .csv or .xlsx for the tests.")] = None,
    animals: Annotated[Path | None, Option(help="A .csv or .xlsx for each animal's value.")] = None,
    plot: Annotated[Path | None, Option(help="A .pdf, .svg or .png of every animal.")] = None,
    **settings: Any,
) -> None:
    """Compare groups or visits, with the animal as the unit. --group none pools the groups."""
    from ..io.tables.spreadsheets import SUFFIXES, export_table
    from ..io.writing import check_output
    from ..measure.groups import compare
    from ..pipeline.review import own_files, read_rows
    from ..reporting.comparisons import readable_rows, save_comparison, statistics_text
    from ..reporting.plots import PICTURES

    for path, suffixes in ((out, SUFFIXES), (animals, SUFFIXES), (plot, PICTURES)):
        if path:
            folders = {study if study.is_dir() else study.parent, path.expanduser().parent}
            check_output(path, suffixes, [study, *(f for one in folders for f in own_files(one))])
    if out and animals and out.resolve() == animals.resolve():
        raise InputError(f"{out} is named for the tests and for the animals; choose two names.")
    table = read_rows(study, value, ComparisonSettings(**settings))
    comparison = compare(table, value, between, **settings)  # type: ignore[arg-type]
    show_table(readable_rows(comparison))
    print(f"\n{statistics_text([comparison])}")
    if out:
        export_table(comparison.rows, out)
    if animals:
        export_table(comparison.animal_table(), animals)
    if plot:
        save_comparison(comparison, plot)


@with_settings(ComparisonSettings)
def report_study(
    results: Results,
    out: Annotated[Path, Option(help="The .html to write.", show_default=False)],
    value: Annotated[
        list[str] | None, Option(help="A column to compare; by default so2, or else mean.")
    ] = None,
    **settings: Any,
) -> None:
    """Write a study's design, comparisons, plots, flags and methods as one HTML file."""
    from ..reporting.study_report import report_study

    report_study(results, out, value or (), **settings)
    show_facts({"Wrote": str(out)})


COMMANDS = (run, recipe, design, correct, compare, report_study)
