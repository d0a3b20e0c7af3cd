"""The `qpat` command. Each command imports what it needs when it runs, so help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError, InputWarning
from ..runtime.limits import within_memory
from ..version import __version__
from . import (
    analysis,
    batch,
    dynamics,
    images,
    models,
    photos,
    publishing,
    regions,
    scans,
    signal_fit,
    volumes,
)
from .terminal import progress_bars, show_tissues

_OBJECTS_PER_COLLECTION = 50_000
"""At Python's 700, searching the libraries for garbage while they load slows every command."""

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _has_display() -> bool:
    return sys.platform != "linux" or bool(
        {"DISPLAY", "WAYLAND_DISPLAY"} & {k for k, v in os.environ.items() if v}
    )


@app.callback(invoke_without_command=True)
def viewer(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """From a photoacoustic scanner's file to µa per tissue. qpat [FILE]... opens the viewer."""
    if version:
        print(__version__)
        raise typer.Exit
    if context.invoked_subcommand:
        if context.invoked_subcommand != "demo":
            context.with_resource(progress_bars())
    else:
        _view([])


def _view(files: list[str]) -> None:
    if not _has_display():
        raise InputError("There is no display to open napari on; see qpat --help for the commands.")
    from ..gui.window import open_viewer

    open_viewer(files=files)


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(help="Write files here and open no viewer.")] = None,
    forearm: Annotated[
        bool, typer.Option("--forearm", help="Instead, a forearm's raw file from a linear probe.")
    ] = False,
    study: Annotated[
        bool, typer.Option("--study", help="Instead, the scans of two groups at two visits.")
    ] = False,
) -> None:
    """Calibrate a simulated scanner, then measure µa and sO₂ in a body's tissues."""
    from ..demo import demo_paths, run_calibrated_demo, run_demo, write_demo

    if study:
        _study_demo(out or Path("qpat-study"), forearm)
        return
    folder = out or (None if _has_display() else Path("qpat-demo"))
    if forearm:
        _forearm_demo(folder)
        return
    if folder:
        demo_paths(folder)  # refuses before the work
    with progress_bars():
        calibrated, stages = run_calibrated_demo(), run_demo() if folder else None
    print(f"A body, on a scanner that was calibrated on {len(calibrated.phantoms)} phantoms.")
    table = calibrated.table
    show_tissues(table[table["wavelength_nm"] == calibrated.scanner.wavelengths_nm[0]])
    if folder and stages:
        names = (path.name for path in write_demo(calibrated, stages, folder))
        print(f"\nWrote into {folder}:", ", ".join(names))
    else:
        from ..gui.window import open_viewer

        open_viewer(calibrated)


def _study_demo(folder: Path, forearm: bool) -> None:
    from ..study_demo import write_study

    if forearm:
        raise InputError("--study and --forearm are two demos; choose one.")
    with progress_bars():
        write_study(folder)
    print(f"Wrote into {folder}: scans, labels and truth.csv")


def _forearm_demo(folder: Path | None) -> None:
    from ..forearm_demo import forearm_paths, simulate_forearm, write_forearm

    if folder is None:
        from ..gui.window import open_viewer

        open_viewer(sample="forearm")
        return
    forearm_paths(folder)  # refuses before the work
    with progress_bars():
        arm = simulate_forearm()
        table = arm.table()
    print("A forearm under a linear probe.")
    show_tissues(table)
    print(f"\nWrote into {folder}:", ", ".join(path.name for path in write_forearm(arm, folder)))


for module in (
    scans,
    signal_fit,
    images,
    photos,
    models,
    regions,
    analysis,
    dynamics,
    volumes,
    publishing,
    batch,
):
    for command in module.COMMANDS:
        app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. What the user can put right is one message and exit status 2."""
    if arguments is None:  # the process is ours
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # or Python ends by searching them all several times
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe would refuse µs′ and sO₂
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.simplefilter("default", InputWarning)
        warnings.showwarning = _note
        try:
            words = sys.argv[1:] if arguments is None else arguments
            commands = {
                one.callback.__name__.replace("_", "-")
                for one in app.registered_commands
                if one.callback
            }
            if words and words[0] not in commands and Path(words[0]).exists():
                _view(words)
                sys.exit(0)
            with within_memory("The command"):
                app(words, prog_name="qpat")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)


def _note(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"Note: {message}", file=sys.stderr)
