"""Training pairs from experiments: scans of specimens, with a photograph of each as the truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..acoustics.methods.das import das
from ..data.acquisition import ProbeSummary
from ..data.grid import Grid
from ..data.history import read_provenance
from ..data.images import as_image, plane_indices, square_pixel_size
from ..errors import InputError
from ..io.images.choosing import read_one_image
from ..io.images.files import read_images
from ..io.images.photos import read_photo
from ..io.reading import existing
from ..io.scans.opening import read_scan, scan_format
from ..io.writing import check_output
from ..registration.match import Match, Photograph, register
from ..runtime.progress import track, watch
from ..settings.reconstruction import Output
from ..simulation.sets import SUFFIXES, pair_facts, write_set
from ..simulation.veins import Pair

_HELD_OUT = 0.15


@dataclass(frozen=True)
class Specimen:
    """A photograph with its rough pixel size, and the scans of what it shows.

    `scans` is a scan or a file of images, each of whose frames is one patch, or a folder of
    such files. `stage_mm` holds the stage's (x, y) for each patch, and speeds up the search.
    """

    photo: str | Path
    photo_spacing_mm: float
    scans: str | Path
    stage_mm: np.ndarray | None = None


def collect_pairs(
    specimens: Sequence[Specimen],
    out: str | Path,
    grid: Grid | None = None,
    output: str = "modulated",
    **reading: Any,
) -> pd.DataFrame:
    """Register every patch, write the good ones as a training set, and list them all.

    Scans are reconstructed on `grid`; `reading` goes to `read_scan`. The last specimen is held
    out for validation or, if there is only one, an area that no training patch overlaps. The
    table's `use` is "training", "validation", "overlap" or "no match".
    """
    out = check_output(out, SUFFIXES, [path for one in specimens for path in _files(one.scans)])
    rows: list[dict[str, Any]] = []
    pairs, corners, first = {}, {}, None
    for number, specimen in enumerate(specimens):
        photo = Photograph.of(as_image(read_photo(specimen.photo), specimen.photo_spacing_mm))
        patches = list(_patches(specimen, grid, output, reading))
        if specimen.stage_mm is not None and len(specimen.stage_mm) != len(patches):
            raise InputError(
                f"{specimen.scans} has {len(patches)} patches; give a stage position for each."
            )
        anchor = None
        for index, (name, image) in enumerate(track(f"Registering specimen {number + 1}", patches)):
            first = image if first is None else first
            if image.shape != first.shape:
                raise InputError(
                    f"{name} has another size than the first patch; use one grid for all."
                )
            stage = None if specimen.stage_mm is None else specimen.stage_mm[index, 1::-1]
            with watch(None):
                image = image.compute(scheduler="synchronous")
                match = _matched(photo, image, stage, anchor)
            if match.matched:
                anchor = match, stage
                pairs[len(rows)] = _pair(image, photo.on(image, match).values)
                corners[len(rows)] = np.linalg.solve(match.matrix, _corners(image))[:2].T
            rows.append(
                {"specimen": number + 1, "patch": name, "score": match.score, "use": "no match"}
            )
    table = pd.DataFrame(rows)
    if len(pairs) < 2 or first is None:
        raise InputError(
            f"{len(pairs)} of {len(rows)} patches match their photograph; "
            "check its pixel size and the grid."
        )
    good = table.loc[list(pairs)]
    by_specimen = np.where(good["specimen"] == good["specimen"].max(), "validation", "training")
    table.loc[good.index, "use"] = (
        by_specimen
        if good["specimen"].nunique() > 1
        else _by_area(np.array(list(corners.values())))
    )
    validation, training = [
        [pairs[n] for n in table.index[table["use"] == use]] for use in ("validation", "training")
    ]
    probe = read_provenance(first).acquisition.summary
    _write(out, validation, training, first.attrs.get("quantity", output), probe)
    return table


def convert_pairs(path: str | Path, out: str | Path, spacing_mm: float, **reading: Any) -> int:
    """Make a training set of the visibility authors' file, with images `X` and truths `Yf`.

    The file does not say where its patches lie, so the last ones are held out. Returns the count.
    """
    out, images = check_output(out, SUFFIXES, [path]), read_images(path, spacing_mm, **reading)
    if not {"X", "Yf"} <= set(images):
        raise InputError(
            f"{path} holds no X and Yf of one shape; give a file of the authors' pairs."
        )
    pairs = [
        _pair(images["X"][plane], images["Yf"].values[plane])
        for plane in plane_indices(images["X"])
    ]
    count = max(round(_HELD_OUT * len(pairs)), 1)
    _write(
        out,
        pairs[-count:],
        pairs[:-count],
        "modulated" if images["X"].min() < 0 else "envelope",
        None,
    )
    return len(pairs)


def _files(scans: str | Path) -> list[Path]:
    path = existing(scans)
    if path.is_file() or scan_format(path):
        return [path]
    return sorted(file for file in path.iterdir() if not file.name.startswith("."))


def _patches(
    specimen: Specimen, grid: Grid | None, output: str, reading: dict[str, Any]
) -> Iterator[tuple[str, xr.DataArray]]:
    for path in _files(specimen.scans):
        if path.is_file() and path.samefile(specimen.photo):
            continue
        if not scan_format(path):
            stack = read_one_image(path, [output])
        elif grid is None:
            raise InputError(
                f"{path} is a scan; give the grid of a patch (--x-mm, --y-mm, --spacing-mm)."
            )
        else:
            stack = das(read_scan(path, **reading), grid, cast(Output, output), lazy=True)
        for plane in plane_indices(stack):
            yield " ".join([path.name, *map(str, plane)]), stack[plane]


def _corners(image: xr.DataArray) -> np.ndarray:
    y, x = np.meshgrid(image["y"].values[[0, -1]], image["x"].values[[0, -1]])
    return np.stack([y.ravel(), x.ravel(), np.ones(4)])


def _matched(
    photo: Photograph, image: xr.DataArray, stage: np.ndarray | None, anchor: Any
) -> Match:
    """Look where the stage says first. Which way its axes run is not known, so try each."""
    if stage is not None and anchor:
        match, there = anchor
        for signs in ((-1, -1), (1, 1), (1, -1), (-1, 1)):
            centre = _corners(image).mean(1) + np.append((stage - there) * signs, 0)
            row, column, _ = np.linalg.solve(match.matrix, centre)
            if (found := register(photo, image, near=(row, column))).matched:
                return found
    return register(photo, image)


def _pair(image: xr.DataArray, truth: np.ndarray) -> Pair:
    values, truth = (np.nan_to_num(np.asarray(one, np.float32)) for one in (image, truth))
    probe, depth = read_provenance(image).acquisition.summary, np.nan
    if probe and probe.middle_mm:
        depth = abs(float(image["y"].mean()) - probe.middle_mm[1])
    return Pair(
        values / (abs(values).max() or 1),
        truth / (truth.max() or 1),
        square_pixel_size(image),
        depth,
    )


def _by_area(corners: np.ndarray) -> np.ndarray:
    """Hold out one end of the specimen's longest direction, and drop what overlaps that end."""
    centres = corners.mean(1)
    along = corners @ np.linalg.svd(centres - centres.mean(0))[2][0]
    held_out = along.mean(1) >= np.quantile(along.mean(1), 1 - _HELD_OUT)
    return np.select(
        [held_out, along.max(1) <= along[held_out].min()], ["validation", "training"], "overlap"
    )


def _write(
    out: Path,
    validation: list[Pair],
    training: list[Pair],
    quantity: str,
    probe: ProbeSummary | None,
) -> None:
    if not training:
        raise InputError(
            "Every patch overlaps those held out; scan a wider area or a second specimen."
        )
    about = pair_facts(probe, quantity) | {
        "held_out": len(validation),
        "made_by": f"qpat pairs --out {out.name}",
    }
    write_set(out, enumerate([*validation, *training]), len(validation) + len(training), about)
