"""A scan's images, tables, plots and methods as one HTML file that needs no other."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..data.overlays import align_to
from ..data.positions import has_frames_along_z
from ..data.tissues import Tissues, tissue_colour
from ..data.volumes import is_volume, unstack_slices
from ..errors import InputError
from ..io.writing import atomically, check_output
from ..measure.table import plane_columns, result_variables
from ..measure.truths import has_no_scale, place_truth
from ..measure.whole_regions import whole_regions
from ..runtime.progress import track
from ..settings.unmixing import UnmixSettings
from . import plots
from .display import cell_text, column_heading, contrast_limits, reliable_only
from .figures import draw_image, draw_outlines, draw_over_ultrasound, draw_scale_bar
from .methods import methods_text, things_to_check
from .projections import projections_figure
from .subjects import Subject, join_tables, mean_errors
from .summary import describe_attributes
from .whole_subjects import as_volume, has_extent_in_z

SUFFIXES = (".html",)


def write_report(
    subjects: Sequence[Subject],
    path: str | Path,
    line_mm: tuple[ArrayLike, ArrayLike] | None = None,
    unmixing: UnmixSettings | None = None,
) -> None:
    """Write the images, tables, plots and methods of the frame in view.

    The report has every plot that the first subject allows. `line_mm`, two ``(x, y)`` points,
    adds a profile, and `unmixing` the sO₂ of each tissue.
    """
    path, first = check_output(path, SUFFIXES), subjects[0]
    table = join_tables(subjects, lambda one: one.at("frame").table())
    is_so2 = first.image.attrs.get("quantity") == "saturation"
    tables = {"The map's mean sO₂ in each tissue" if is_so2 else "Tissues": table}
    if first.oxygen is not None and is_volume(first.image):
        frames = unstack_slices(first.image[..., :1, :1])
        tables["sO₂ of whole regions"] = _whole_oxygen(first.oxygen, frames)
    elif first.oxygen is not None:
        oxygen = first.oxygen
        if "frame" in oxygen:
            frame = plane_columns(first.at().image, ()).get("frame", 0)
            oxygen = oxygen[oxygen["frame"] == frame]
        tables["sO₂ of the tissues that were fitted"] = oxygen
    if unmixing:
        tables["Unmixing of each tissue's mean spectrum"] = first.at("frame").unmixed(unmixing)
    if has_frames_along_z(first.image) and has_extent_in_z(first):
        tables |= _whole_regions(first)
    found = [plots.profile_plot(subjects, *line_mm)] if line_mm is not None else []
    for make in (plots.truth_plot, plots.spectrum_plot, plots.course_plot):
        with suppress(InputError):  # these data have no such plot
            found.append(make(first))
    images = [image for subject in subjects for image in subject_images(subject)]
    if unmixing:
        images += _saturation(first, unmixing)
    write_page(
        path,
        "report.html",
        title=first.name,
        images=[(caption, encoded(one)) for caption, one in track("Drawing", images)],
        tables={title: table_cells(one, first.tissues) for title, one in tables.items()},
        scores=mean_errors(table),
        plots=[(plot.caption, encoded(plot.figure())) for plot in track("Plotting", found)],
        methods=methods_text(subjects, unmixing),
        cautions=things_to_check(subjects),
        records={subject.name: describe_attributes(subject.image) for subject in subjects},
    )


def write_page(path: Path, template: str, **parts: Any) -> None:
    """Fill in one of this package's templates. Whatever users typed stays text."""
    templates = Environment(autoescape=True, loader=PackageLoader(str(__package__), "."))
    text = templates.get_template(template).render(parts)
    with atomically(path) as draft:
        draft.write_text(text, "utf-8")


def _whole_regions(subject: Subject) -> dict[str, pd.DataFrame]:
    tables = {"Whole regions": as_volume(replace(subject, truth=None), in_view=True).table()}
    if subject.oxygen is not None:
        tables["sO₂ of whole regions"] = _whole_oxygen(subject.oxygen, subject.image)
    return tables


def _whole_oxygen(oxygen: pd.DataFrame, frames: xr.DataArray) -> pd.DataFrame:
    positions = dict(zip(frames["frame"].values, frames["position"].values, strict=True))
    slices = oxygen.assign(position_mm=oxygen["frame"].map(positions))
    return whole_regions(slices, frames["position"])


def subject_images(subject: Subject) -> Iterator[tuple[str, Figure]]:
    """The plane in view. A volume, or a scan at several positions, is shown as projections."""
    yield from _images(subject.at().loaded())
    if has_frames_along_z(subject.image):
        drawn = replace(subject, labels=subject.labels if has_extent_in_z(subject) else None)
        volume = as_volume(replace(drawn, truth=None), in_view=True, every_slice=True)
        yield next(_images(volume.at().loaded()))


def _images(subject: Subject) -> Iterator[tuple[str, Figure]]:
    """One plane with its tissues, then its standard deviation, misfit and truth if it has them."""
    parts, image = result_variables(subject.measured), subject.image
    shown = {subject.name: image}
    if "reliable" in parts:
        names = {"estimate": subject.name, "uncertainty": f"{subject.name}, standard deviation"}
        shown = {
            title: reliable_only(parts, name) for name, title in names.items() if name in parts
        }
    elif "uncertainty" in parts:
        shown[f"{subject.name}, standard deviation"] = parts["uncertainty"]
    for name in ("misfit", "amplitude"):
        if name in getattr(subject.measured, "data_vars", ()):
            shown[f"{subject.name}, {name}"] = subject.measured[name]
    if subject.truth is not None:
        truth = image.copy(data=place_truth(subject.truth, image))
        truth = truth.drop_attrs(deep=False).assign_attrs(subject.truth.attrs)
        if "units" in image.attrs and not has_no_scale(image, truth):
            truth.attrs["units"] = image.attrs["units"]
        shown[f"{subject.name}, truth"] = truth
    place = plane_columns(image, ())
    where = ", ".join(f"{column_heading(name)} {cell_text(value)}" for name, value in place.items())
    alike = [
        t for t, one in shown.items() if one.attrs.get("quantity") == image.attrs.get("quantity")
    ]
    lows, highs = zip(*(contrast_limits(shown[title]) for title in alike), strict=True)
    for title, one in shown.items():
        if is_volume(one):
            labels = subject.labels if title == subject.name else None
            caption = f"{title}, projected along each axis"
            yield (
                f"{caption} ({where})" if where else caption,
                projections_figure(one, title, labels),
            )
            continue
        figure = Figure((4.8, 4), layout="constrained")
        axes = figure.subplots()
        draw_image(axes, one, title, (min(lows), max(highs)) if title in alike else None)
        draw_scale_bar(axes)
        if subject.labels is not None and title == subject.name:
            draw_outlines(axes, image, align_to(subject.labels, image, "labels"), subject.tissues)
        yield (f"{title} ({where})" if where else title), figure
    if subject.ultrasound is not None and not is_volume(image):
        title = f"{subject.name}, over the ultrasound"
        yield (f"{title} ({where})" if where else title), _blended(subject, shown[subject.name])


def _blended(subject: Subject, image: xr.DataArray) -> Figure:
    assert subject.ultrasound is not None
    figure = Figure((4.8, 4), layout="constrained")
    axes = figure.subplots()
    draw_over_ultrasound(axes, image, subject.ultrasound, subject.name)
    draw_scale_bar(axes)
    if subject.labels is not None:
        draw_outlines(axes, image, align_to(subject.labels, image, "labels"), subject.tissues)
    return figure


def _saturation(subject: Subject, unmixing: UnmixSettings) -> list[tuple[str, Figure]]:
    from ..quantification.unmixing import unmix

    maps = unmix(subject.at("frame").loaded().measured, **unmixing.model_dump())
    if "so2" not in maps:
        return []
    pictures = subject.at().ultrasound
    return list(_images(Subject(f"{subject.name} sO₂", maps["so2"], ultrasound=pictures)))


def table_cells(table: pd.DataFrame, tissues: Tissues | None = None) -> dict[str, Any]:
    """A table as the templates take it. With tissues, each row has its label's colour."""
    return {
        "header": [column_heading(name) for name in table],
        "rows": [
            (
                "" if tissues is None else tissue_colour(row["label"], tissues),
                [cell_text(cell) for cell in row.values()],
            )
            for row in table.to_dict("records")
        ],
    }


def encoded(figure: Figure) -> str:
    """A figure as a PNG that can stand in a page."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return as_base64(picture.getvalue())


def as_base64(picture: bytes) -> str:
    """The bytes of a picture as text."""
    return base64.b64encode(picture).decode("ascii")
