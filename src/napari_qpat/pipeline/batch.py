"""A recipe run on a whole study: a result for each scan, and one table."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError, warn
from ..io.reading import existing
from ..io.scans.opening import merge_answers
from ..io.writing import check_output
from ..runtime.cluster import Job, Workers, outcomes, workers_at
from . import execution
from .earlier_results import find_owners
from .recipe_files import read_recipe
from .recipes import Recipe
from .resuming import ResultFile, content_sample, fingerprint, stamp
from .scan_jobs import Plan, ScanJobs
from .study import Overlays, find_inputs, result_names
from .study_folder import Outcome, Status, Study, StudyFolder, claim_folder
from .study_labels import (
    StudyLabels,
    correction_file,
    move_corrections_with_scans,
    require_own_correction,
)

RUNNING = "Frames"
"""The task whose progress tells how long is left."""
_log = logging.getLogger(__name__)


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
    design: str | Path | None = None,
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
        A folder with a file for each scan, or one file for all, in place of the recipe's. The
        step quantify fits them too. Saved work serves the scans that its labels were drawn on.
        Labels that were corrected, as by `correct_labels`, take the place of any others.
    design
        Each scan's group, animal and visit, which become columns of the tables: a pattern of the
        end of the scans' paths, such as ``"{group}/{animal}/{visit}"``, or a CSV file with those
        columns and `scan`. Later runs into the folder keep it. Changing it makes no scan again.
    scheduler
        The address of a ``dask.distributed`` scheduler, whose workers see the same files.
        By default the work runs on this computer's cores.
    on_scan
        Called with each scan's outcome, as that scan ends.

    Returns
    -------
    Study
        `scans` lists each one's `status` and `cause`, and `failed` those that were not finished.
        `table` has the tissues of every measured scan in the folder, from earlier runs too.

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
    checked = checked.with_labels(str(existing(labels).resolve()) if labels else None)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give a folder for the results.")
    given = [inputs] if isinstance(inputs, str | Path) else inputs
    reading = checked.settings("read").given()
    answers = merge_answers(reading.pop("answers", None), **reading)
    found = find_inputs(given, "images" in checked.steps, out, answers)
    recipe_file = Path(recipe).expanduser().resolve() if isinstance(recipe, str | Path) else None
    with claim_folder(out) as folder, workers_at(scheduler) as workers:
        folder.protect_edits(recipe_file)
        try:
            scans = _Batch(checked, found, folder, design, on_scan).run(workers)
        finally:
            execution.close_inputs()
        return Study(out, scans, folder.finish(scans, checked, recipe_file), folder.design)


class _Batch:
    """Turns scans into jobs, and tells what became of each."""

    def __init__(
        self,
        recipe: Recipe,
        inputs: list[Path],
        folder: StudyFolder,
        design: str | Path | None,
        on_scan: Callable[[Outcome], object] | None,
    ) -> None:
        out = folder.out
        self.folder, self.on_scan = folder, on_scan
        self.recipe = recipe.with_steps(measure=None)  # new labels are no reason for new images
        self.text = self.recipe.text()
        self.measures = "measure" in recipe.steps
        earlier = folder.results()
        self.names = result_names(inputs, find_owners(inputs, earlier), earlier)
        self.recipe_fingerprint = fingerprint(self.recipe, "", {})
        folder.require_one_recipe(self.recipe_fingerprint, set(self.names.values()), self.measures)
        scans = {name: path for path, name in self.names.items()}
        folder.enrol(scans, design)
        move_corrections_with_scans(out, scans)
        self.inputs = {path.resolve() for path in (*inputs, *recipe.files())}
        others = [*inputs, *(out / f"{name}.nc" for name in self.names.values())]
        self.medium: dict[str, Overlays | StudyLabels] = {
            setting: StudyLabels(given, others, recipe, out)
            if setting == "labels"
            else Overlays(given, others)
            for setting, given in recipe.settings("medium")
            if isinstance(given, str)
        }
        self.labels = StudyLabels(recipe.settings("measure").labels, others, recipe, out)
        self.ended: dict[Path, Outcome] = {}

    def run(self, workers: Workers) -> list[Outcome]:
        scans = {}
        for path in self.names:
            try:
                scans[path] = self._scan(path)
            except InputError as error:
                self._end(path, error)
        plans = self._plans(workers, scans)
        self.folder.withdraw({self.names[path] for path in plans})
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
        return [self.ended[path] for path in self.names]

    def _scan(self, path: Path) -> ScanJobs:
        name, input_stamp = self.names[path], stamp(path)
        file = check_output(self.folder.out / f"{name}.nc")
        if file.resolve() in self.inputs:
            raise InputError(f"{file} is an input and would be lost; choose another folder.")
        overlays = {}
        for setting in dict.fromkeys([*self.medium, "labels"]):
            files = self.medium.get(setting)
            if setting == "labels" and self.recipe.fit:
                overlay = self._labels(files, path)
            else:
                overlay = files.find(path, name) if files else None
            if overlay:
                overlays[setting] = overlay
        found = fingerprint(self.recipe, input_stamp, overlays)
        result = ResultFile(
            file, path, input_stamp, content_sample(path), found, self.recipe_fingerprint
        )
        result.require_replaceable()
        result.tidy()
        return ScanJobs(execution.Source(path, self.text, found, tuple(overlays.items())), result)

    def _labels(self, given: Overlays | StudyLabels | None, path: Path) -> Path | None:
        """The labels that a scan's rows are to be of."""
        name = self.names[path]
        corrected = correction_file(self.folder.out, name)
        if corrected.exists():
            require_own_correction(corrected, path)
        try:
            file = given.find(path, name) if given else None
        except InputError:
            if corrected.exists():
                return corrected
            raise
        if file or self.measures:
            self.folder.note_labels(name, file)
        return corrected if corrected.exists() else file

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
        path, measure, is_measured = scan.source.path, None, False
        if self.measures or correction_file(self.folder.out, self.names[path]).exists():
            try:
                labels = None if self.recipe.fit else self._labels(self.labels, path)
                measure, is_measured = partial(scan.measure, labels), True
            except InputError as error:  # its images are still worth having
                if not plan and scan.result.read_table() is not None:
                    warn(f"{self.names[path]} keeps its rows from an earlier run: {error}")
                    return []
                measure = partial(_fail, error)
        jobs = []
        if plan:
            for part in plan.missing:
                jobs.append(Job(partial(plan.jobs.make, part), weight=part.stop - part.start))
            join = partial(scan.join, plan.parts, is_measured)
            jobs.append(Job(join, range(first, first + len(jobs))))
        if measure:
            jobs.append(Job(measure, [first + len(jobs) - 1] if jobs else []))
        return jobs

    def _end(self, path: Path, outcome: Any, status: Status = "done") -> None:
        cause = ""
        if isinstance(outcome, InputError):
            status, cause = "failed", str(outcome)
        elif isinstance(outcome, Exception):
            _log.error("%s failed", path, exc_info=outcome)
            status, cause = "failed", f"{type(outcome).__name__}: {outcome}"
        self.ended[path] = Outcome(self.names[path], status, cause, path)
        if self.on_scan:
            self.on_scan(self.ended[path])


def _fail(error: Exception) -> None:
    raise error
