"""A whole study as one HTML file: its design, comparisons, scans and methods."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.history import read_provenance
from ..data.wording import counted, some
from ..errors import InputError, warn
from ..io.images.files import read_images
from ..io.writing import check_output
from ..measure.animal_means import require_column, usual_value
from ..measure.groups import Comparison, compare, possible_comparisons
from ..measure.table import main_variable
from ..pipeline import dynamics
from ..pipeline.first_look import anatomy, most_labelled_frame
from ..pipeline.recipes import Recipe
from ..pipeline.review import measured_labels, read_study, result_recipe, scan_flags
from ..pipeline.study_folder import Study, StudyFolder
from ..runtime.progress import track
from ..settings.comparison import ComparisonSettings
from .comparisons import (
    MOST_PLOTS,
    TITLES,
    comparison_caption,
    comparison_figure,
    readable_rows,
    statistics_text,
)
from .methods import methods_text, things_to_check
from .prose import analysis
from .prose.words import joined
from .report import SUFFIXES, as_base64, encoded, subject_images, table_cells, write_page
from .subjects import Subject, read_subject
from .value_names import value_name

_MOST_EXAMPLES = 4


def report_study(
    folder: str | Path, path: str | Path, values: str | Sequence[str] = (), **settings: Any
) -> None:
    """Write a study as one HTML file: its design, comparisons, plots, flags and methods.

    It has each comparison that the design allows: of groups, of visits, and of the groups'
    changes. One that cannot be made gets its reason there, and a warning.

    Parameters
    ----------
    folder
        The folder of a batch's results.
    path
        It ends in ``.html``.
    values
        The columns to compare. By default that is "so2", or without it "mean".

    Other Parameters
    ----------------
    **settings
        Those of `compare_groups`.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> for name, level in {"sham/1": 5, "sham/2": 6, "drug/3": 2, "drug/4": 4}.items():
    ...     qpat.write_images(qpat.as_image(np.full((4, 4), level), 0.5), f"images/{name}.nc")
    >>> recipe = {"version": 2, "steps": ["images", "measure"]}
    >>> _ = qpat.run_recipe(recipe, "images", "results", design="{group}/{animal}")
    >>> qpat.report_study("results", "study.html")
    """
    path, options = check_output(path, SUFFIXES), ComparisonSettings(**settings)
    study = read_study(folder)
    made, sections = _comparisons(study, [values] if isinstance(values, str) else values, options)
    examples = _examples(study)
    recipe = result_recipe(study.folder / f"{examples[0].name}.nc") if examples else None
    write_page(
        path,
        "study_report.html",
        title=study.folder.name,
        design=str(study.design),
        counts=_counts(study),
        sections=sections,
        scans=_scans(study),
        images=[
            (caption, encoded(figure))
            for subject in track("Drawing", examples)
            for caption, figure in subject_images(subject)
        ],
        methods=f"{_processing(study, examples[0], recipe)} {statistics_text(made)}"
        if recipe
        else "",
        cautions=things_to_check(examples),
        recipe=recipe and recipe.text(brief=True),
    )


def _comparisons(
    study: Study, values: Sequence[str], settings: ComparisonSettings
) -> tuple[list[Comparison], list[dict[str, Any]]]:
    """Those that could be made, and a section of the page for each that was tried."""
    made: list[Comparison] = []
    sections: list[dict[str, Any]] = []
    if study.table is None:
        return made, sections
    for value in values or [usual_value(study.table)]:
        require_column(study.table, value)
        for between in track("Comparing", possible_comparisons(study.table, settings)):
            section: dict[str, Any] = {"title": f"{TITLES[between]}: {value_name(value)}"}
            sections.append(section)
            try:
                comparison = compare(study.table, value, between, **settings.model_dump())
            except InputError as error:
                warn(f"The report does not compare {between} in {value}. {error}")
                section["problem"] = str(error)
                continue
            made.append(comparison)
            section["tests"] = table_cells(readable_rows(comparison))
            section["animals"] = table_cells(comparison.animal_table())
            if len(list(comparison.parts())) <= MOST_PLOTS:
                figure = comparison_figure(comparison)
                section["plot"] = comparison_caption(comparison), encoded(figure)
    return made, sections


def _counts(study: Study) -> dict[str, Any] | None:
    """How many animals each group has at each visit, in scans that were measured."""
    if study.table is None or "animal" not in study.table:
        return None
    keys = [name for name in ("group", "visit") if name in study.table]
    scans = study.table.drop_duplicates("scan").assign(study=study.folder.name)
    counts = scans.groupby(keys or ["study"], sort=False, observed=True).agg(
        animals=("animal", "nunique"), scans=("scan", "size")
    )
    return table_cells(counts.reset_index())


def _scans(study: Study) -> list[dict[str, Any]]:
    flags, corrected = scan_flags(study), study.corrected
    cards = []
    for name in flags:
        file = study.thumbnails.get(name)
        stated = study.design.scans.get(name, {})
        cards.append(
            {
                "name": name,
                "design": ", ".join(filter(None, stated.values())),
                "picture": as_base64(file.read_bytes()) if file and file.exists() else "",
                "flags": flags[name],
                "is_corrected": name in corrected,
            }
        )
    return cards


def _examples(study: Study) -> list[Subject]:
    """The first finished scan of each group, at the frame that is labelled most."""
    firsts: dict[str, str] = {}
    for one in study.scans:
        if one.status != "failed":
            firsts.setdefault(study.design.scans.get(one.scan, {}).get("group", ""), one.scan)
    folder, subjects = StudyFolder(study.folder), []
    for name in list(firsts.values())[:_MOST_EXAMPLES]:
        path = study.folder / f"{name}.nc"
        variable = main_variable(images := read_images(path)) or anatomy(images).name
        subject = read_subject(f"{path}:{variable}", measured_labels(folder, name))
        frame = most_labelled_frame(subject.labels, subject.image)
        subjects.append(replace(subject, name=name, view={"frame": frame}))
    return subjects


def _processing(study: Study, example: Subject, recipe: Recipe) -> str:
    """The methods, up to the tables."""
    unmixing = recipe.settings("unmix") if "unmix" in recipe.steps else None
    sentences = [methods_text([example], unmixing)]
    if (finished := len(study.scans) - len(study.failed)) > 1:
        sentences.append(
            f"All {finished} scans were processed alike; what may differ between them, such as the "
            f"speed of sound, is given for {example.name}."
        )
    if "follow" in recipe.steps and analysis.FOLLOWED not in sentences[0]:
        sentences.append("The regions were carried to each frame by image registration.")
    if (maps := study.folder / dynamics.FOLDER / f"{example.name}.nc").exists():
        step = read_provenance(anatomy(maps)).dynamics
        if step and "dynamics" in recipe.steps:
            sentences.append(analysis.dynamics(step))
            sentences.append(analysis.dynamics_of_regions("follow" in recipe.steps))
    if study.measured_as_corrected:
        scans = counted(len(study.measured_as_corrected), "scan")
        sentences.append(f"The regions of {scans} were corrected on review.")
    if study.failed:
        names = some(one.scan for one in study.failed)
        sentences.append(
            f"{counted(len(study.failed), 'other scan')} could not be analysed ({names})."
        )
    return joined(*sentences)
