"""The labels of each scan of a study: from a file of images, from saved work, or corrected."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr

from ..data.history import first_plane_checksum, read_provenance
from ..data.positions import SAME_POSITION_MM, number_positions
from ..data.tissues import Tissue, attached_tissues, tissue_attrs
from ..errors import InputError, warn
from ..io.images.choosing import read_one_image
from ..io.images.files import write_images
from ..io.saved_labels import SavedLabels, read_saved_labels
from ..io.workspace import SUFFIX
from .recipes import Recipe
from .resuming import RECORDS, content_sample, digest
from .steps import STEPS
from .study import Overlays

CORRECTED = "corrected"
"""The folder, among the results, of labels that take the place of those that a run is given."""
DRAWN_ON = "corrected_scan"
"""The attribute of corrected labels that holds the `content_sample` of their scan."""


def correction_file(out: Path, name: str) -> Path:
    """Where the corrected labels of a scan are, if it has any."""
    return out / CORRECTED / f"{name}.nc"


def _drawn_on(correction: Path) -> str:
    """Empty if the file does not say."""
    return str(read_one_image(correction, ["labels"]).attrs.get(DRAWN_ON, ""))


def require_own_correction(correction: Path, scan: Path) -> None:
    """Refuse corrected labels that were drawn on other data, whatever the scan is called."""
    if _drawn_on(correction) not in ("", content_sample(scan)):
        raise InputError(
            f"The correction {correction} was drawn on other data than {scan} holds now. Rename "
            "or delete it, and run again; if it still fits, then give it to qpat correct."
        )


def move_corrections_with_scans(out: Path, scans: Mapping[str, Path]) -> None:
    """Where scans have taken each other's names, give each the correction that was drawn on it."""
    files = {name: file for name in scans if (file := correction_file(out, name)).exists()}
    if not files:
        return
    holders: dict[str, list[str]] = {}
    for name, path in scans.items():
        with suppress(InputError):  # it fails in its turn
            holders.setdefault(content_sample(path), []).append(name)
    moves: dict[str, str] = {}
    for name, file in files.items():
        with suppress(InputError):
            own = holders.get(_drawn_on(file), [])
            if len(own) == 1 and own != [name] and own[0] not in moves.values():
                moves[name] = own[0]
    while blocked := [name for name, to in moves.items() if to in files and to not in moves]:
        del moves[blocked[0]]
    aside = {name: files[name].rename(files[name].with_suffix(".moving.nc")) for name in moves}
    for name, to in moves.items():
        aside[name].rename(correction_file(out, to))
        warn(f"The scan that was {name} is now {to}, and its corrected labels have gone with it.")


def followed_file(result: Path) -> Path:
    """Where the step follow keeps a result's labels, as they were moved to each frame."""
    return result.parent / "followed" / result.name


class StudyLabels:
    """The labels that a run is given: none, one file, or a folder."""

    def __init__(self, source: str | None, others: Iterable[Path], recipe: Recipe, out: Path):
        """`others` are the study's inputs and results, which may lie in the same folder."""
        self._recipe, self._out = recipe, out
        self._images, self._works = Overlays(source, others), Overlays(source, (), (SUFFIX,))

    def find(self, scan: Path, name: str) -> Path | None:
        """A file of images with this scan's labels. Those in saved work are copied into one."""
        source = self._images.source
        if source and source.is_file() and source.suffix.lower() == SUFFIX:
            return self._copied(scan, name, self._saved, is_named=True)
        if not self._works.files or self._images.named(scan, name):
            return self._images.find(scan, name)
        if work := self._works.named(scan, name):
            return self._copied(scan, name, read_saved_labels(work), is_named=True)
        return self._copied(scan, name, self._saved, is_named=False)

    @cached_property
    def _saved(self) -> list[SavedLabels]:
        files = self._works.files or [Path(str(self._works.source))]
        return [layer for file in files for layer in read_saved_labels(file)]

    def _copied(self, scan: Path, name: str, layers: list[SavedLabels], is_named: bool) -> Path:
        """Under a name that only the labels decide, so that saving again makes nothing anew."""
        checksums, positions = self._identify(scan)
        own = [one for one in layers if checksums & {one.scan, *(to for to, _ in one.loans)}]
        if not own and is_named:
            own = [one for one in layers if not one.scan]
        if not own:
            raise InputError(
                f"{self._works.source} has no labels that were drawn on {name}; paint them and "
                f"save the work there, or save them as {name}.nc."
            )
        labels = _on_their_slices(own, checksums, positions, name)
        coords = {str(key): one.values for key, one in labels.coords.items()}
        pixels = hashlib.sha256(labels.values.tobytes()).hexdigest()
        content = digest(pixels, dict(labels.sizes), coords, labels.attrs.get("tissues"))
        origin = digest(str(self._works.source))  # medium and measure may each have their own
        file = self._out / RECORDS / f"{name}.nc" / f"labels-{origin}" / f"{content}.nc"
        if not file.exists():
            write_images(labels, file)
        for earlier in set(file.parent.glob("*.nc")) - {file}:
            earlier.unlink()
        return file

    def _identify(self, path: Path) -> tuple[set[str], np.ndarray | None]:
        """What layers know an input by, and the positions of its frames."""
        if "images" not in self._recipe.steps:
            scan = STEPS["read"].run(path, **self._recipe.settings("read").given())
            return {scan.checksum}, scan.positions_mm
        given = self._recipe.settings("images")
        images = STEPS["images"].run(path, given.spacing_mm, given.stack)
        checksums = {
            read_provenance(one).source_checksum or first_plane_checksum(one)
            for one in images.data_vars.values()
        }
        return checksums, np.ravel(images["position"]) if "position" in images.coords else None


def _on_their_slices(
    layers: list[SavedLabels], checksums: set[str], positions: np.ndarray | None, name: str
) -> xr.DataArray:
    """One image from the layers of a scan, which may each be for some of its slices."""
    if positions is None or any("frame" in one.image().dims for one in layers):
        layer = _the_chosen(layers, name)
        if layer.scan in checksums or "frame" in layer.image().dims:
            return layer.image()
        return layer.image().drop_vars("position", errors="ignore")
    _, firsts = np.unique(number_positions(positions), return_index=True)
    at_each = [[one for one in layers if _serves(one, checksums, at)] for at in positions[firsts]]
    used = [_the_chosen(serving, name) if serving else None for serving in at_each]
    planes = {id(one): one.image().reset_coords(drop=True) for one in used if one}
    if not planes:
        raise InputError(f"{layers[0]} is for a slice that {name} does not have; paint it again.")
    first = next(iter(planes.values()))
    if all(one is used[0] for one in used):
        return first
    tissues: dict[int, Tissue] = {}
    for plane in planes.values():
        own = attached_tissues(plane)
        agree = all(tissues.get(label, one).name == one.name for label, one in own.items())
        if not (agree and plane.coords.equals(first.coords)):
            raise InputError(
                f"The slices of {name} in {layers[0].file} have layers with other pixels, or other "
                "names for one number; give them the same."
            )
        tissues |= own
    stack = xr.concat([planes[id(one)] if one else xr.zeros_like(first) for one in used], "frame")
    stack = stack.assign_coords(position=("frame", positions[firsts]))
    return stack.assign_attrs(first.attrs | tissue_attrs(tissues))


def _serves(layer: SavedLabels, checksums: set[str], position: float) -> bool:
    served = [at for lent_to, at in layer.loans if lent_to in checksums]
    if layer.scan in (*checksums, ""):
        drawn_at = layer.image().coords.get("position")
        served.append(None if drawn_at is None else drawn_at.item())
    return any(at is None or abs(at - position) <= SAME_POSITION_MM for at in served)


def _the_chosen(layers: list[SavedLabels], name: str) -> SavedLabels:
    chosen = [one for one in layers if one.is_chosen] if len(layers) > 1 else layers
    if len(chosen) != 1 or len({one.file for one in layers}) > 1:
        raise InputError(
            f"{' and '.join(map(str, layers))} are all for {name}; keep one, or choose one in the "
            "Measure panel and save the work again."
        )
    return chosen[0]
