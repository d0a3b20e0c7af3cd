"""What the terminal shows: progress, facts and tables. Users' text is never read as markup."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..runtime.progress import Progress, watch


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the progress of the work in the block, if a person is there to see it."""
    if not sys.stderr.isatty():
        yield
        return
    import rich.console
    import rich.progress

    bars = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
    tasks: dict[str, rich.progress.TaskID] = {}

    def show(progress: Progress) -> None:
        if progress.task not in tasks:
            tasks[progress.task] = bars.add_task(progress.task)
        text = progress.task if progress.loss is None else f"{progress.task} ({progress.loss:.3g})"
        bars.update(
            tasks[progress.task],
            description=text,
            completed=progress.done,
            total=progress.total or None,
            visible=progress.done < progress.total or not progress.total,
        )

    with bars, watch(show):
        yield


def show_facts(facts: dict[str, str]) -> None:
    """Names and values, in two columns."""
    width = max(map(len, facts)) + 2
    for name, value in facts.items():
        print(f"{name:{width}}" + value.replace("\n", "\n" + " " * width))


def show_table(table: Any) -> None:
    """A DataFrame, with as many digits as mean something. Remarks follow their row unpadded."""
    has_remarks = len(table) and table.shape[1] > 1 and table.columns[-1] in ("note", "flags")
    numbers = table.iloc[:, :-1] if has_remarks else table
    lines = numbers.to_string(index=False, float_format="{:.4g}".format).split("\n")
    if has_remarks:
        remarks = [table.columns[-1], *table.iloc[:, -1].fillna("")]
        lines = [f"{line} {remark}".rstrip() for line, remark in zip(lines, remarks, strict=True)]
    print("\n".join(lines))


def show_tissues(table: Any) -> None:
    """Each tissue's µa, sO₂ or both with their error bars, and the table's notes."""
    from ..reporting.signal_fit import tissue_lines, tissue_notes

    if table.empty:
        return
    lines = tissue_lines(table)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    named = lines.set_index([name for name in ("label", "name", "frame") if name in lines])
    fits = width is None or len(lines.to_string(index=False).partition("\n")[0]) <= width
    what = "µa in 1/mm" if "mean" in table else "sO₂ from 0 to 1"
    print(f"\n{what}, ± one standard deviation:")
    print(lines.to_string(index=False) if fits else named.to_string(line_width=width))
    for note in tissue_notes(table):
        print(note)
