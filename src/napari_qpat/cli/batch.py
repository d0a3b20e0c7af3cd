"""Commands on whole studies."""

import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..runtime.progress import Progress, watch

DESIGN_HELP = (
    'Each scan\'s group, animal and visit: the end of its path, as in "{group}/{animal}/{visit}", '
    "or a CSV file with those columns and scan."
)
_LOG_SECONDS = 30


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
            print(
                f"Failed: {scan.input}: {scan.cause.removeprefix(f'{scan.input}: ')}",
                file=sys.stderr,
            )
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


COMMANDS = (run, recipe)
