"""A study's folder: one run at a time, tables that hold every scan in it, and no edit replaced."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

import pandas as pd
from filelock import FileLock, Timeout

from ..data.wording import some
from ..errors import InputError, warn
from ..io.checksums import file_checksum
from ..io.reading import decoding, entry
from ..io.tables.text import write_table
from ..io.versions import versioned_json
from ..io.writing import atomically, check_output, write_json
from .design import Design
from .recipe_files import write_recipe
from .recipes import Recipe
from .resuming import RECORDS, WORK, ResultFile, read_result_record
from .study_labels import correction_file

VERSION = 2
"""Version 1 has only the entries written and failed."""
SCANS, STUDY, STUDY_RECIPE = "scans.csv", "study.csv", "study.recipe.yaml"
Status = Literal["done", "kept", "failed"]
_UNFINISHED = "Its run was stopped, or is still going on; run the batch again."


@dataclass(frozen=True)
class Outcome:
    """What became of one scan."""

    scan: str
    """Its name in the tables, and that of its result."""
    status: Status
    """kept: an earlier run had done it."""
    cause: str
    input: Path

    @property
    def reason(self) -> str:
        """The cause, without the scan's path at its start."""
        return self.cause.removeprefix(f"{self.input}: ")


@dataclass(frozen=True)
class Study:
    """What a batch wrote into `folder`."""

    folder: Path
    scans: list[Outcome]
    """Those of this run; or from `read_study`, all in the folder."""
    table: pd.DataFrame | None
    """The tissues of every scan in the folder, those of earlier runs too."""
    design: Design = field(default_factory=Design)
    thumbnails: dict[str, Path] = field(default_factory=dict)
    """Of the scans that have a result. One from an earlier release may not exist."""
    copies: list[list[str]] = field(default_factory=list)
    """The scans of the design whose files are copies of each other."""

    @property
    def failed(self) -> list[Outcome]:
        """The scans that were not finished."""
        return [scan for scan in self.scans if scan.status == "failed"]

    @property
    def corrected(self) -> list[str]:
        """The scans whose labels were corrected."""
        return [one.scan for one in self.scans if correction_file(self.folder, one.scan).exists()]

    @property
    def measured_as_corrected(self) -> list[str]:
        """Those of them that did not fail."""
        failed = {one.scan for one in self.failed}
        return [name for name in self.corrected if name not in failed]

    def __str__(self) -> str:
        statuses: list[str] = [scan.status for scan in self.scans]
        done, kept, failed = map(statuses.count, ("done", "kept", "failed"))
        tables = SCANS if self.table is None else f"{SCANS} and {STUDY}"
        said = [f"{done} done, {kept} kept from before, {failed} failed."]
        if self.measured_as_corrected:
            said.append(f"The corrected labels of {some(self.measured_as_corrected)} were used.")
        if self.design.scans:
            said.append(str(self.design))
        return " ".join([*said, f"See {tables} in {self.folder}."])


def taken_out(scans: list[Outcome]) -> list[str]:
    """The scans that count, though their files are gone and those of others are not."""
    gone = [one.scan for one in scans if one.status != "failed" and not one.input.exists()]
    return gone if any(one.input.exists() for one in scans) else []


def note_taken_out(scans: list[Outcome], out: Path) -> None:
    """A file may have been archived or thrown out, and only the user knows which."""
    if gone := taken_out(scans):
        warn(
            f"The files of {some(gone)} are gone, but their results still count in the study. To "
            f"take one out, delete its result, such as {out / gone[0]}.nc, or exclude it."
        )


def note_copies(copies: list[list[str]]) -> None:
    """One scan may show two animals, but more often it was copied into the wrong folder."""
    for names in copies:
        warn(
            f"The scans {some(names)} hold the same data, and each counts in the study. Unless "
            "that is meant, replace the wrong file or exclude it."
        )


@contextmanager
def claim_folder(out: Path) -> Iterator["StudyFolder"]:
    """The folder, for this run alone. The system frees it if the run is killed."""
    check_output(out / SCANS)
    with atomically(out / WORK / "README") as draft:
        draft.write_text("Unfinished work of qpat run. Between runs this folder may be deleted.\n")
    lock = FileLock(out / WORK / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing into {out}; wait for it to end, or choose another folder."
        ) from None
    try:
        yield StudyFolder(out)
    finally:
        lock.release()


class StudyFolder:
    """The results of this run and of earlier ones, and the tables that tell of them."""

    def __init__(self, out: Path) -> None:
        self.out = out = out.resolve()
        self._manifest = out / RECORDS / "study.json"
        self._written: dict[str, list[str]] = {}
        """The checksums that each table may have, if nobody has edited it."""
        self._failed: list[list[str]] = []
        """The name, cause and input of each scan that an earlier run failed on."""
        self._unfinished: list[str] = []
        """The scans that a run has begun to make, and has not put into the tables yet."""
        self._inputs: dict[str, str] = {}
        """Each scan's path as it was last given. A result knows it only with links followed."""
        self._labels: dict[str, str] = {}
        """The labels that each scan was last given."""
        self.design = Design()
        if self._manifest.exists():
            with decoding(self._manifest, TypeError):
                stored = versioned_json(self._manifest, "qpat_study", VERSION, "delete it")
                self._written, self._failed = (
                    entry(stored, "written", dict),
                    entry(stored, "failed", list),
                )
                self._unfinished = entry(stored, "unfinished", list, [])
                self._inputs = entry(stored, "inputs", dict, {})
                self._labels = entry(stored, "labels", dict, {})
                self.design = Design(**entry(stored, "design", dict, {}))
                self._follow_move(Path(entry(stored, "folder", str, str(out))))

    def _follow_move(self, old_out: Path) -> None:
        """In a project that was moved or copied, take the files that came along with it."""

        def now(path: str) -> str:
            with suppress(ValueError):  # no path, or one on another drive
                moved = os.path.normpath(self.out / os.path.relpath(path, old_out))
                return moved if Path(moved).exists() else path
            return path

        if old_out != self.out:
            self._inputs = {name: now(path) for name, path in self._inputs.items()}
            self._labels = {name: now(path) for name, path in self._labels.items()}
            self._failed = [[name, cause, now(path)] for name, cause, path in self._failed]
            if self.design.file:
                self.design = replace(self.design, source=now(self.design.source))

    def follow_design(self) -> bool:
        """Take up any edits of the design's table, and tell whether there were some."""
        before, self.design = self.design, self.design.as_edited(self.inputs())
        return any(self.design.scans.get(name, own) != own for name, own in before.scans.items())

    def has_scans(self) -> bool:
        """Whether a batch has written here."""
        return self._manifest.exists() or bool(self.results())

    def outcomes(self, results: dict[str, ResultFile] | None = None) -> list[Outcome]:
        """Every scan of the study. One that a run has left unfinished counts as failed."""
        listed = {one.scan: one for one in self._earlier_outcomes(results or self.results(), [])}
        for name in self._unfinished:
            listed[name] = Outcome(name, "failed", _UNFINISHED, Path(self._inputs[name]))
        return [
            listed[name] for name in dict.fromkeys([*self.design.scans, *listed]) if name in listed
        ]

    def is_unfinished(self, name: str) -> bool:
        """Whether a run has begun to make a scan, and has not ended."""
        return name in self._unfinished

    def inputs(self) -> dict[str, Path]:
        """The path of every scan of the study, by its name."""
        return {one.scan: one.input for one in self.outcomes()}

    def study(self) -> Study:
        """The study as it stands."""
        results = self.results()
        scans = self.outcomes(results)
        tables = {
            one.scan: results[one.scan].read_table() for one in scans if one.status != "failed"
        }
        thumbnails = {name: one.thumbnail for name, one in results.items()}
        table = self.design.with_visits_ordered(self._join(tables, False))
        return Study(self.out, scans, table, self.design, thumbnails, self.copies(results))

    def copies(self, results: dict[str, ResultFile]) -> list[list[str]]:
        """The scans of the design whose files are copies of each other."""
        holders = defaultdict(list)
        for name, result in results.items():
            if name in self.design.scans and result.content:
                holders[result.content].append(name)
        return [names for names in holders.values() if len(names) > 1]

    def enrol(self, scans: dict[str, Path], design: str | Path | None) -> None:
        """Add a run's scans to the study, under this design or else the one that it has."""
        self._inputs |= {name: str(path) for name, path in scans.items()}
        given = {path.resolve() for path in scans.values()}
        earlier = self._earlier_outcomes(self.results(), [])
        kept = [one for one in earlier if not (one.cause and one.input.resolve() in given)]
        everyone = {one.scan: one.input for one in kept} | scans
        self.design = Design.read(design, everyone) if design else self.design.renewed(everyone)

    def note_labels(self, name: str, file: Path | None) -> None:
        """Remember the labels that a scan was given, for whoever corrects them."""
        self._labels[name] = str(file or "")

    def given_labels(self, name: str) -> Path | None:
        """The labels that a scan was last given, if they are still there."""
        file = Path(self._labels.get(name, ""))
        return file if file.is_file() else None

    def noted_labels(self, name: str) -> str | None:
        """Where those labels were. It is empty for a scan that was measured whole, with none."""
        return self._labels.get(name)

    def used_labels(self, name: str) -> Path | None:
        """A scan's corrected labels, or else those that it was given."""
        corrected = correction_file(self.out, name)
        return corrected if corrected.exists() else self.given_labels(name)

    def results(self) -> dict[str, ResultFile]:
        """Every finished result in the folder, by name."""
        found = {}
        for path in sorted(self.out.glob("*.nc")):
            if record := read_result_record(path):
                found[path.stem] = ResultFile.from_record(path, record)
        return found

    def protect_tables(self) -> None:
        """`protect_edits`, for work that leaves the recipe alone."""
        self.protect_edits(self.out / STUDY_RECIPE)

    def protect_edits(self, recipe_file: Path | None) -> None:
        """Refuse to go on if a table would be lost. `recipe_file` is this run's, which is kept."""
        for name in (SCANS, STUDY, STUDY_RECIPE):
            path = check_output(self.out / name)
            if path == recipe_file or not self.is_edited(name):
                continue
            # Without the folder's records an edit cannot be told, and the table is set aside.
            if self._manifest.exists() or not self.results():
                raise InputError(
                    f"{path} was edited, or was not made by a batch, and would be lost; rename it, "
                    "and run again."
                )

    def _set_aside(self, path: Path) -> None:
        """Keep a table under another name, where it is too late, or too uncertain, to refuse."""
        names = (path.with_name(f"earlier-{number}-{path.name}") for number in count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        warn(f"{path} may have been edited, and is kept as {kept.name}.")

    def require_one_recipe(self, recipe_fingerprint: str, remade: set[str], measures: bool) -> None:
        """Refuse a run whose table would join results of two recipes. It makes `remade` anew."""
        others = {name: one for name, one in self.results().items() if name not in remade}
        unlike = [
            name
            for name, result in others.items()
            if result.recipe_fingerprint != recipe_fingerprint
            and (measures or result.read_table() is not None)
        ]
        if unlike:
            raise InputError(
                f"{self.out} holds results of another recipe or release ({some(unlike)}), which "
                "one table must not mix with these. Give their scans too, so that they are made "
                "again; or move those results away, or choose another folder."
            )

    def withdraw(self, changing: set[str]) -> None:
        """Take results that are about to change out of the tables, in case the run is stopped."""
        self._unfinished = sorted({*self._unfinished, *changing})
        if changing & set(self.results()):
            self.update_tables([])
        if changing:
            self._save()

    def update_tables(self, outcomes: list[Outcome]) -> None:
        """Write the tables again, between runs."""
        self._write_tables(outcomes, set(self._unfinished), measures=False)

    def finish(
        self, outcomes: list[Outcome], recipe: Recipe, recipe_file: Path | None
    ) -> pd.DataFrame | None:
        """Write the tables of all scans in the folder, and return that of their tissues."""
        measures = "measure" in recipe.steps
        self._unfinished = []
        table = self._write_tables(outcomes, set(), measures)
        is_users = recipe_file == self.out / STUDY_RECIPE and self.is_edited(STUDY_RECIPE)
        if measures and not is_users:
            self._replace(STUDY_RECIPE, partial(write_recipe, recipe))
        results = self.results()
        note_taken_out(self.outcomes(results), self.out)
        note_copies(self.copies(results))
        return self.design.with_visits_ordered(table)

    def _write_tables(
        self, outcomes: list[Outcome], withheld: set[str], measures: bool
    ) -> pd.DataFrame | None:
        results = {name: one for name, one in self.results().items() if name not in withheld}
        listed = self._earlier_outcomes(results, outcomes) + outcomes
        self._failed = [[o.scan, o.cause, str(o.input)] for o in listed if o.status == "failed"]
        finished = [one.scan for one in listed if one.status != "failed"]
        tables = {name: results[name].read_table() for name in finished}
        if measures and (unmeasured := [name for name in finished if tables[name] is None]):
            warn(
                f"{STUDY} has no rows for {some(unmeasured)}, which no run has measured; give "
                "those scans too, with their labels."
            )
        table, scans = self._join(tables, measures), pd.DataFrame(listed).astype(str)
        for name, rows in (
            (STUDY, table),
            (SCANS, self.design.added_to(scans) if listed else None),
        ):
            if rows is None:
                self._remove(name)
            else:
                self._replace(name, partial(write_table, rows))
        return table

    def _join(self, tables: dict[str, pd.DataFrame | None], measures: bool) -> pd.DataFrame | None:
        if measured := {name: rows for name, rows in tables.items() if rows is not None}:
            joined = pd.concat(measured, names=["scan"]).reset_index(0).reset_index(drop=True)
            return self.design.added_to(joined)
        return pd.DataFrame(columns=["scan", "label"]) if measures else None

    def _earlier_outcomes(
        self, results: dict[str, ResultFile], outcomes: list[Outcome]
    ) -> list[Outcome]:
        """The scans that this run was not given. A failure counts while its input is there."""
        names = {one.scan for one in outcomes}
        inputs = {one.input.resolve() for one in outcomes}
        earlier = {
            name: Outcome(name, "kept", "", Path(self._inputs.get(name, one.scan)))
            for name, one in results.items()
        }
        for name, cause, path in self._failed:
            if Path(path).exists() and Path(path).resolve() not in inputs:
                earlier[name] = Outcome(name, "failed", cause, Path(path))
        return [outcome for name, outcome in earlier.items() if name not in names]

    def is_edited(self, name: str) -> bool:
        """Whether one of the tables is there, and is not as a batch wrote it."""
        path = self.out / name
        with decoding(path):
            return path.exists() and file_checksum(path) not in self._written.get(name, ())

    def _remove(self, name: str) -> None:
        if self.is_edited(name):
            self._set_aside(self.out / name)
        (self.out / name).unlink(missing_ok=True)

    def _replace(self, name: str, write: Callable[[Path], None]) -> None:
        """Write a table. One that the user has edited since this run began is set aside."""
        path = self.out / name
        draft = self.out / f".qpat-new-{name}"  # beside it, since a recipe's paths are relative
        write(draft)
        if self.is_edited(name):
            self._set_aside(path)
        # Both count until the next write, so that a run which is killed here blames no one.
        self._written[name] = [*self._written.get(name, [])[-1:], file_checksum(draft)]
        self._save()
        with atomically(path) as final:
            draft.replace(final)

    def _save(self) -> None:
        stored = {"qpat_study": VERSION, "written": self._written, "failed": self._failed}
        stored |= {"unfinished": self._unfinished, "inputs": self._inputs, "labels": self._labels}
        write_json(
            stored | {"design": asdict(self.design), "folder": str(self.out)}, self._manifest
        )
