"""A study after its run: reading it, changing its design, and correcting a scan's labels."""

from pathlib import Path

import pandas as pd
import xarray as xr

from ..data.images import quantity_attrs
from ..data.overlays import align_to
from ..data.scan import Scan
from ..data.tissues import Tissue
from ..data.wording import some
from ..errors import InputError, collecting_warnings, warn
from ..io.images.choosing import read_one_image
from ..io.images.files import read_images, write_images
from ..io.tables.studies import read_measurements
from ..measure.animal_means import with_other_wavelengths
from ..measure.review import DRAWN, MATCH
from ..measure.table import split_regions
from ..measure.table_columns import cautions
from ..settings.base import default
from ..settings.comparison import ComparisonSettings
from .batch import run_recipe
from .design import Design
from .execution import Source
from .first_look import anatomy
from .recipe_files import parse_recipe
from .recipes import Recipe
from .resuming import ResultFile, stamp
from .scan_jobs import ScanJobs
from .steps import STEPS
from .study_folder import (
    SCANS,
    STUDY,
    Outcome,
    Study,
    StudyFolder,
    claim_folder,
    note_copies,
    note_taken_out,
    taken_out,
)
from .study_labels import DRAWN_ON, correction_file, followed_file

_FLAGGED_FRAMES = {
    "review": "labels need review in {} of {} frames",
    "spoiled": "{} of {} frames spoiled",
    "misfired": "the laser misfired in {} of {} frames",
}


def read_study(folder: str | Path) -> Study:
    """Read what a batch wrote. Unlike a CSV file that pandas reads, names such as 01 stay text.

    Parameters
    ----------
    folder
        The folder of results.

    Returns
    -------
    Study
        As from `run_recipe`, with every scan in the folder, and with any edits of the design's
        table. Warnings name the scans that `table` lacks, and those whose files are gone.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> qpat.write_images(qpat.as_image(np.ones((4, 4)), 0.5), "images/01.nc")
    >>> recipe = {"version": 2, "steps": ["images", "measure"]}
    >>> _ = qpat.run_recipe(recipe, "images", "results")
    >>> qpat.read_study("results").table[["scan", "area_mm2"]].values.tolist()
    [['01', 4.0]]
    """
    study = list_study(folder)
    measured = set() if study.table is None else set(study.table["scan"].unique())
    if lacking := [one.scan for one in study.scans if one.scan not in measured]:
        warn(f"The study has no rows for {some(lacking)}, which failed or had no labels.")
    note_taken_out(study.scans, study.folder)
    note_copies(study.copies)
    return study


def list_study(folder: str | Path) -> Study:
    """`read_study`, for a caller that shows the failed scans itself."""
    found = StudyFolder(_with_results(folder))
    if found.follow_design():
        warn(
            f"The design {found.design.source} was edited, and is used as it is now. {STUDY} and "
            f"{SCANS} keep the old one until you give it again, or run the batch."
        )
    return found.study()


def read_rows(path: Path, value: str, settings: ComparisonSettings) -> pd.DataFrame:
    """The table to compare, from a folder of results or from a CSV file."""
    if path.name == STUDY and path.is_file():  # whose design may have been corrected since
        beside = StudyFolder(path.parent)
        path = path.parent if beside.results() and not beside.is_edited(STUDY) else path
    if not path.is_dir():
        names = (settings.group, settings.subject, settings.visit)
        return read_measurements(path, value, [name for name in names if name])
    if (table := read_study(path).table) is None:
        raise InputError(f"No scan in {path} was measured; run the batch with labels.")
    return table


def own_files(folder: Path) -> list[Path]:
    """The tables and the design of any study in a folder, which no export may replace."""
    study = StudyFolder(folder)
    tables = [folder / STUDY, folder / SCANS] if study.has_scans() else []
    return [*tables, *filter(None, [study.design.file])]


def set_design(folder: str | Path, design: str | Path | None) -> Study:
    """Give the scans in a folder of results their groups, animals and visits. None is made again.

    Parameters
    ----------
    folder
        The folder of results.
    design
        As for `run_recipe`: a pattern of the scans' paths, or a table. None removes the design.

    Returns
    -------
    Study
        With the design's columns in its `table`, as study.csv and scans.csv now have them.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> qpat.write_images(qpat.as_image(np.ones((4, 4)), 0.5), "images/sham/01_day7.nc")
    >>> _ = qpat.run_recipe({"version": 2, "steps": ["images", "measure"]}, "images", "results")
    >>> study = qpat.set_design("results", "{group}/{animal}_{visit}")
    >>> study.table[["group", "animal", "visit"]].values.tolist()
    [['sham', '01', 'day7']]
    """
    with claim_folder(_with_results(folder)) as claimed:
        claimed.protect_tables()
        claimed.design = Design.read(design, claimed.inputs()) if design else Design()
        claimed.update_tables([])
        return claimed.study()


def correct_labels(folder: str | Path, scan: str, labels: xr.DataArray | None) -> Study:
    """Replace the labels of one scan of a study, and measure it again.

    They are kept as ``corrected/<scan>.nc`` among the results, and every later run takes them in
    place of the labels that it is given. If the recipe fits the signals, the scan is fitted again.

    Parameters
    ----------
    folder
        The folder of results.
    scan
        The scan's name in the tables.
    labels
        An image of labels that lies on the scan's result. None goes back to the labels that the
        batch was given, and keeps the correction as ``corrected/<scan>.undone.nc``.

    Returns
    -------
    Study
        With the new rows, as study.csv now has them.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> qpat.write_images(qpat.as_image([[1.0, 3.0], [1.0, 3.0]], 0.5), "images/m1.nc")
    >>> _ = qpat.run_recipe({"version": 2, "steps": ["images", "measure"]}, "images", "results")
    >>> right = qpat.as_image([[0, 1], [0, 1]], 0.5, "labels")
    >>> qpat.correct_labels("results", "m1", right).table["mean"].tolist()
    [3.0]
    """
    out = _with_results(folder)
    with claim_folder(out) as claimed:
        result, path = _correctable(claimed, scan), claimed.inputs()[scan]
        images, file = read_images(result.path), correction_file(out, scan)
        image, recipe = anatomy(images), result_recipe(images)
        claimed.follow_design()
        if labels is not None:
            _write_correction(labels, image, measured_labels(claimed, scan), file, result.content)
        else:
            _require_undoable(claimed, scan, recipe)
            file.replace(file.with_suffix(".undone.nc"))
        if not recipe.fit:
            used = claimed.used_labels(scan)
            if used or claimed.noted_labels(scan) == "":
                ScanJobs(Source(path, recipe.text(), result.fingerprint), result).measure(used)
            else:  # it had no rows before it was corrected
                result.forget_table()
            claimed.update_tables([Outcome(scan, "done", "", path)])
            return claimed.study()
    if not path.exists():
        raise InputError(f"The labels are saved, but fitting them needs {path}; run the batch.")
    if failed := run_recipe(recipe, path, out).failed:
        raise InputError(f"The labels are saved, but {scan} failed with them: {failed[0].cause}")
    return StudyFolder(out).study()


def _require_undoable(folder: StudyFolder, scan: str, recipe: Recipe) -> None:
    """Refuse to give up a scan's rows, if what would make the earlier ones is out of reach."""
    if not (file := correction_file(folder.out, scan)).exists():
        raise InputError(f"{scan} has no correction to undo.")
    needed = [folder.noted_labels(scan)]
    if recipe.fit:
        needed += [str(folder.inputs()[scan]), recipe.settings("medium").labels]
    if gone := [one for one in needed if isinstance(one, str) and not Path(one).exists()]:
        raise InputError(
            f"To undo the correction of {scan} needs {gone[0]}, which is gone. Put it back; or "
            f"rename {file}, and run the batch again."
        )


def labels_in_use(folder: Path, scan: str) -> xr.DataArray | None:
    """The labels that a scan's rows are of, if it has any. It must have a result to correct."""
    study = StudyFolder(folder)
    _correctable(study, scan)
    file = measured_labels(study, scan)
    return read_one_image(file, ["labels"]) if file else None


def measured_labels(study: StudyFolder, scan: str) -> Path | None:
    """The file of the labels that a scan's rows are of, after any following."""
    result, file = study.out / f"{scan}.nc", study.used_labels(scan)
    follows = file and followed_file(result).exists() and "follow" in result_recipe(result).steps
    return followed_file(result) if follows else file


def fitted_scan(folder: Path, scan: str) -> Scan | None:
    """The signals behind a result that was fitted to them, if they are within reach."""
    recipe, path = result_recipe(folder / f"{scan}.nc"), StudyFolder(folder).inputs()[scan]
    if not (recipe.fit and path.exists()):
        return None
    return STEPS["read"].run(path, **recipe.settings("read").given())


def result_recipe(result: Path | xr.Dataset) -> Recipe:
    """The steps that made a batch's result."""
    return parse_recipe(anatomy(result).attrs["recipe"], None)


def _with_results(folder: str | Path) -> Path:
    out = Path(folder).expanduser().resolve()
    if not (out.is_dir() and StudyFolder(out).has_scans()):
        raise InputError(f"{folder} holds no results of a batch; give the folder that one wrote.")
    return out


def _correctable(folder: StudyFolder, scan: str) -> ResultFile:
    """A scan's result, unless it is missing, or is left over from other signals or settings."""
    outcomes, results = {one.scan: one for one in folder.outcomes()}, folder.results()
    if scan not in outcomes:
        raise InputError(f"{folder.out} has no scan {scan}; use one of {some(outcomes)}.")
    outcome, result = outcomes[scan], results.get(scan)
    if outcome.status != "failed":
        return results[scan]
    finished = [results[name] for name, one in outcomes.items() if one.status != "failed"]
    if (
        result is None
        or folder.is_unfinished(scan)
        or (outcome.input.exists() and stamp(outcome.input) != result.stamp)
        or any(one.recipe_fingerprint != result.recipe_fingerprint for one in finished)
    ):
        raise InputError(f"{scan} has no images to paint on, since it failed: {outcome.cause}")
    return result


def _write_correction(
    labels: xr.DataArray, image: xr.DataArray, before: Path | None, file: Path, content: str
) -> None:
    if not isinstance(labels, xr.DataArray):
        raise InputError("The labels are not an image; wrap an array with qpat.as_image first.")
    align_to(labels, image, "The labels")
    if not list(split_regions(labels.fillna(0).values)):
        raise InputError("The labels mark nothing; paint a tissue first.")
    if MATCH in labels.coords and before:
        labels = _with_edits_accepted(labels, read_one_image(before, ["labels"]))
    attrs = quantity_attrs("labels") | {DRAWN_ON: content}
    write_images(labels.assign_attrs(attrs).rename("labels"), file)


def _with_edits_accepted(labels: xr.DataArray, before: xr.DataArray) -> xr.DataArray:
    """A frame that was corrected counts as drawn, so it needs no review and is not moved again."""
    with collecting_warnings():
        is_edited = labels.variable != align_to(before, labels, "The labels before")
    match = labels[MATCH].variable
    is_edited = is_edited.any([dim for dim in labels.dims if dim not in match.dims])
    return labels.assign_coords({MATCH: match.where(~is_edited, DRAWN)})


def usual_tissues(study: Study) -> dict[int, Tissue]:
    """The name that each label has in most of a study's rows."""
    if study.table is None or "name" not in study.table:
        return {}
    counts = study.table[["label", "name"]].value_counts(ascending=True)
    return {int(label): Tissue(name=name) for label, name in counts.index}


def scan_flags(study: Study) -> dict[str, list[str]]:
    """For each scan, what someone should look at before trusting its rows."""
    flags: dict[str, list[str]] = {one.scan: [] for one in study.scans}
    for one in study.failed:
        flags[one.scan].append(f"failed: {one.reason}")
    table = pd.DataFrame(columns=["scan"]) if study.table is None else study.table
    measured = set(table["scan"].unique())
    for name in (name for name, own in flags.items() if not own and name not in measured):
        flags[name].append("not measured")
    for name in taken_out(study.scans):
        flags[name].append("its file is gone, but it still counts")
    for names in study.copies:
        for name in names:
            flags[name].append(f"the same data as {some(one for one in names if one != name)}")
    for name in with_other_wavelengths(table, "scan"):
        flags[name].append("other wavelengths than most scans")
    if not table.empty:
        for name, flag in (*_doubtful_tissues(table), *_doubtful_frames(table), *_notes(table)):
            flags[name].append(flag)
    return flags


def _tissue_names(table: pd.DataFrame) -> pd.Series:
    numbered = "tissue " + table["label"].astype(str)
    return table.get("name", numbered).fillna(numbered)


def _doubtful_tissues(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Tissues that most scans have and some lack, and those with few reliable pixels."""
    tissue = _tissue_names(table).str.casefold().rename("tissue")
    shares = table.get("reliable_share", pd.Series(1.0, table.index)).fillna(1)
    shares = shares.groupby([table["scan"], tissue]).mean().unstack()
    least = default(ComparisonSettings, "min_reliable_share")
    found = []
    for name, share in shares.items():
        if share.notna().mean() > 0.5:
            found += [(scan, f"no {name}") for scan in share.index[share.isna()]]
        found += [(scan, f"{name} mostly unreliable") for scan in share.index[share < least]]
    return found


def _doubtful_frames(table: pd.DataFrame) -> list[tuple[str, str]]:
    found = []
    frames = table.get("frame", pd.Series(0, table.index)).fillna(0)
    counts = frames.groupby(table["scan"]).nunique()
    for column, flag in _FLAGGED_FRAMES.items():
        if column in table:
            flagged = frames[table[column].isin([True])].groupby(table["scan"]).nunique()
            found += [(scan, flag.format(n, counts[scan])) for scan, n in flagged.items()]
    return found


def _notes(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Each scan's cautions, after the names of their tissues unless they hold for all."""
    tissues, found = _tissue_names(table), []
    counts = tissues.groupby(table["scan"]).nunique()
    for column in table.filter(["note", "response_note"]):
        for (scan, note), own in tissues.groupby([table["scan"], cautions(table[column])]):
            which = "" if own.nunique() == counts[scan] else f"{some(own)}: "
            if note:
                found.append((scan, which + note))
    return found
