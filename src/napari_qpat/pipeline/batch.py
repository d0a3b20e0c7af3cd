"""A recipe run on a whole study: a result for each scan, and one table."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ..errors import InputError
from ..io.reading import existing, reading
from ..io.tables.text import write_table
from ..io.writing import atomically, check_output
from ..runtime.cluster import Job, Workers, outcomes, workers_at
from ..settings.regions import MeasureSettings
from . import execution
from .recipe_files import read_recipe, write_recipe
from .recipes import Recipe
from .resuming import WORK, ResultFile, fingerprint, owns, require_replaceable, stamp
from .scan_jobs import Plan, ScanJobs
from .study import Overlays, find_inputs, result_names

Status = Literal["done", "kept", "failed"]
SCANS, STUDY, STUDY_RECIPE = "scans.csv", "study.csv", "study.recipe.yaml"
RUNNING = "Frames"
"""The task whose progress tells how long is left."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What became of one scan."""

    scan: str
    """Its name in the tables, and that of its result."""
    status: Status
    """kept: an earlier run had done it."""
    cause: str
    input: Path


@dataclass(frozen=True)
class Study:
    """What a batch wrote into `folder`."""

    folder: Path
    scans: list[Outcome]
    table: pd.DataFrame | None
    """The tissues of every scan, if the recipe measures."""

    @property
    def failed(self) -> list[Outcome]:
        """The scans that were not finished."""
        return [scan for scan in self.scans if scan.status == "failed"]

    def __str__(self) -> str:
        statuses: list[str] = [scan.status for scan in self.scans]
        done, kept, failed = map(statuses.count, ("done", "kept", "failed"))
        tables = SCANS if self.table is None else f"{SCANS} and {STUDY}"
        return (
            f"{done} done, {kept} kept from before, {failed} failed. See {tables} in {self.folder}."
        )


class Countdown:
    """Tells from the progress of a batch how long it has left."""

    def __init__(self) -> None:
        self._start: float | None = None

    def left(self, done: int, total: int) -> str:
        """As in ``0:12:30 left``; empty until some work is done."""
        self._start = self._start or time.monotonic()
        if not 0 < done < total:
            return ""
        seconds = (time.monotonic() - self._start) * (total - done) / done
        return f"{timedelta(seconds=round(seconds))} left"


def run_recipe(
    recipe: str | Path | Mapping[str, Any] | Recipe,
    inputs: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    labels: str | Path | None = None,
    scheduler: str | None = None,
    on_scan: Callable[[Outcome], object] | None = None,
) -> Study:
    """Run a recipe on many scans, and write ``out/<scan>.nc`` for each.

    A scan that fails is listed with its cause, and the rest go on. Work that an earlier run
    finished, with the same recipe, models and inputs, is kept.

    Parameters
    ----------
    recipe
        A YAML file, or a dictionary of the same form.
    inputs
        Scans, and folders that hold them.
    out
        The folder for the results.
    labels
        A folder with a file for each scan, or one file for all, in place of the recipe's.
    scheduler
        The address of a ``dask.distributed`` scheduler, whose workers see the same files.
        By default the work runs on this computer's cores.
    on_scan
        Called with each scan's outcome, as that scan ends.

    Returns
    -------
    Study
        `scans` lists each one's `status` and `cause`, and `failed` those that were not finished.
        `table` has the tissues of every scan, if the recipe measures.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((32, 800)), qpat.Probe.arc(32, 15), sampling_rate_mhz=40)
    >>> qpat.write_scan(scan, "scans/mouse.hdf5")
    >>> study = qpat.run_recipe({"version": 2, "steps": ["das"]}, "scans", "results")
    >>> [(one.scan, one.status) for one in study.scans]
    [('mouse', 'done')]
    """
    checked, out = read_recipe(recipe), Path(out).expanduser().resolve()
    if labels:
        checked = checked.with_steps(
            measure=MeasureSettings(labels=str(existing(labels).resolve()))
        )
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give a folder for the results.")
    given = [inputs] if isinstance(inputs, str | Path) else inputs
    batch = _Batch(checked, find_inputs(given, not checked.method, out), out, on_scan)
    with workers_at(scheduler) as workers:
        try:
            study = batch.run(workers)
        finally:
            execution.close_inputs()
    if study.table is not None:
        if not (isinstance(recipe, str | Path) and Path(recipe).resolve() == out / STUDY_RECIPE):
            write_recipe(checked, out / STUDY_RECIPE)
        write_table(study.table, out / STUDY)
    write_table(pd.DataFrame(study.scans).astype(str), out / SCANS)
    return study


class _Batch:
    """Turns scans into jobs, and the jobs' outcomes into a `Study`."""

    def __init__(
        self,
        recipe: Recipe,
        inputs: list[Path],
        out: Path,
        on_scan: Callable[[Outcome], object] | None,
    ) -> None:
        _check_folder(out)
        self.out, self.on_scan = out, on_scan
        self.recipe = recipe.with_steps(measure=None)  # new labels are no reason for new images
        self.measures = "measure" in recipe.steps
        self.names = result_names(inputs, lambda scan, name: owns(scan, out / f"{name}.nc"))
        self.inputs = {path.resolve() for path in (*inputs, *recipe.files())}
        others = [*inputs, *(out / f"{name}.nc" for name in self.names.values())]
        self.medium = {
            setting: Overlays(given, others)
            for setting, given in recipe.settings("medium")
            if isinstance(given, str)
        }
        self.labels = Overlays(recipe.settings("measure").labels, others)
        self.ended: dict[Path, Outcome] = {}
        self.tables: dict[Path, pd.DataFrame] = {}

    def run(self, workers: Workers) -> Study:
        scans = {}
        for path in self.names:
            try:
                scans[path] = self._scan(path)
            except InputError as error:
                self._end(path, error)
        plans = self._plans(workers, scans)
        if plans:  # the tables tell of results that are about to change
            (self.out / SCANS).unlink(missing_ok=True)
            (self.out / STUDY).unlink(missing_ok=True)
        jobs: list[Job] = []
        last_jobs = {}
        for path in [path for path in scans if path not in self.ended]:
            if own := self._jobs(scans[path], plans.get(path), len(jobs)):
                jobs += own
                last_jobs[len(jobs) - 1] = path
            else:
                self._end(path, None, "kept")
        on_gpu = any(plan.on_gpu for plan in plans.values())
        with closing(outcomes(workers, jobs, RUNNING, in_turn=on_gpu)) as running:
            for number, outcome in running:
                if number in last_jobs:
                    path = last_jobs[number]
                    self._end(path, outcome, "done" if path in plans else "kept")
        return Study(self.out, [self.ended[path] for path in self.names], self._table())

    def _scan(self, path: Path) -> ScanJobs:
        name, input_stamp = self.names[path], stamp(path)
        file = check_output(self.out / f"{name}.nc")
        if file.resolve() in self.inputs:
            raise InputError(f"{file} is an input and would be lost; choose another folder.")
        require_replaceable(file)
        overlays = {
            setting: overlay
            for setting, files in self.medium.items()
            if (overlay := files.find(path, name))
        }
        found = fingerprint(self.recipe, input_stamp, overlays)
        result = ResultFile(file, path, input_stamp, found)
        result.tidy()
        return ScanJobs(
            execution.Source(path, self.recipe.text(), found, tuple(overlays.items())), result
        )

    def _plans(self, workers: Workers, scans: dict[Path, ScanJobs]) -> dict[Path, Plan]:
        """Open the scans that are not finished."""
        paths, plans = [path for path, scan in scans.items() if not scan.result.is_finished()], {}
        jobs = [Job(scans[path].plan) for path in paths]
        with closing(outcomes(workers, jobs, "Opening scans")) as opened:
            for number, plan in opened:
                if isinstance(plan, Exception):
                    self._end(paths[number], plan)
                else:
                    plans[paths[number]] = plan
        return plans

    def _jobs(self, scan: ScanJobs, plan: Plan | None, first: int) -> list[Job]:
        """A scan's jobs, numbered from `first`. The last one fails if any of them does."""
        jobs = []
        if plan:
            for part in plan.missing:
                jobs.append(Job(partial(plan.jobs.make, part), weight=part.stop - part.start))
            jobs.append(Job(partial(scan.join, plan.parts), range(first, first + len(jobs))))
        if self.measures:
            try:
                path = scan.source.path
                measure = partial(scan.measure, self.labels.find(path, self.names[path]))
            except InputError as error:  # its images are still worth having
                measure = partial(_fail, error)
            jobs.append(Job(measure, [first + len(jobs) - 1] if jobs else []))
        return jobs

    def _end(self, path: Path, outcome: Any, status: Status = "done") -> None:
        cause = ""
        if isinstance(outcome, InputError):
            status, cause = "failed", str(outcome)
        elif isinstance(outcome, Exception):
            _log.error("%s failed", path, exc_info=outcome)
            status, cause = "failed", f"{type(outcome).__name__}: {outcome}"
        elif outcome is not None:
            self.tables[path] = outcome
        self.ended[path] = Outcome(self.names[path], status, cause, path)
        if self.on_scan:
            self.on_scan(self.ended[path])

    def _table(self) -> pd.DataFrame | None:
        tables = {n: self.tables[path] for path, n in self.names.items() if path in self.tables}
        if not tables:
            return pd.DataFrame(columns=["scan", "label"]) if self.measures else None
        return pd.concat(tables, names=["scan"]).reset_index(0).reset_index(drop=True)


def _check_folder(out: Path) -> None:
    """Refuse a folder that cannot be written to, or in which a table has one of our names."""
    for name, header in ((SCANS, b"scan,status,cause"), (STUDY, b"scan,label")):
        if check_output(out / name).exists():
            with reading(out / name), (out / name).open("rb") as table:
                if table.read(len(header)) != header:
                    raise InputError("it was not made by a batch and would be lost; move it away.")
    with atomically(out / WORK / "README") as draft:
        draft.write_text("Unfinished work of qpat run. Between runs this folder may be deleted.\n")


def _fail(error: Exception) -> pd.DataFrame:
    raise error
