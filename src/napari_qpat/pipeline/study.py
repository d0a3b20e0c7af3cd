"""The files of a study: which scans there are, what their results are called, and their labels."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import InputError, warn
from ..io.containers.members import container_kind
from ..io.formats import (
    BINARY,
    FORMATS,
    TEXT,
    all_suffixes,
    companion_files,
    holds_signals,
    recognise_scan,
    scan_formats,
)
from ..io.images.files import image_suffixes
from ..io.scans.folder import matching_files
from ..io.scans.metadata import metadata_beside, read_metadata
from ..io.scans.opening import is_folder_of_files
from ..settings.answers import Answers

_FOLDERS_IN_NAME = 3
"""How many of the folders above a scan may be added to its name, before a hash is."""
_OVERLAY = re.compile(r"[ ._-](labels?|masks?|tissues)$")


def find_inputs(
    given: Iterable[str | Path], images: bool, out: Path, answers: Answers | None = None
) -> list[Path]:
    """The files that were named, and the scans or `images` anywhere below the folders that were.

    Each is listed once. One that is missing or damaged is listed too, to fail in its turn.
    `answers` are those of the recipe, which may describe raw files or folders of files.
    """
    found: dict[Path, Path] = {}
    for one in given:
        path = Path(os.path.abspath(Path(one).expanduser()))  # noqa: PTH100, keeps a link's name
        if images and path.resolve() == out:
            raise InputError(f"Results in {out} would be taken for inputs; choose another folder.")
        inputs: dict[Path, Path] = {}
        if path.is_dir() and images:
            inputs = {file: file for file in _files_below(path, image_suffixes(), out)}
        elif path.is_dir():
            inputs = _scans_below(path, out, answers or Answers())
        for file, stands_for_it in (inputs or {path: path}).items():
            if stands_for_it.resolve() == out and is_folder_of_files(out):
                raise InputError(
                    f"Results in {out} would be taken for its pulses; choose another folder."
                )
            found.setdefault(file.resolve(), stands_for_it)
    if not found:
        raise InputError("There is nothing to run on; give scans, or folders that hold them.")
    return list(found.values())


def _scans_below(top: Path, out: Path, answers: Answers) -> dict[Path, Path]:
    """Each scan's file, with the path that stands for it."""
    if answers.files:
        folders = dict.fromkeys(file.parent for file in _files_below(top, ("",), out))
        return {folder: folder for folder in folders if matching_files(folder, answers.files)}
    files = _files_below(top, all_suffixes(scan_formats()), out)
    stands_for = _scan_folders(files)
    plain = all_suffixes([BINARY, TEXT])
    return {
        file: stands_for.get(file, file)
        for file in files
        if (_is_described(file, answers) if file.name.lower().endswith(plain) else _is_scan(file))
    }


def _is_described(file: Path, answers: Answers) -> bool:
    """Text and raw files may be anything. They count if the recipe or their metadata has them."""
    with suppress(InputError, OSError):
        found, metadata = recognise_scan(file), metadata_beside(file)
        if found is BINARY:
            return bool(answers.dtype or answers.shape or metadata.layout)
        return found is TEXT and not answers.dtype and bool(answers.probe or metadata.path)
    return True


def _scan_folders(files: list[Path]) -> dict[Path, Path]:
    """The folder that stands for each file, in formats whose scans are folders."""
    suffixes = all_suffixes(one for one in scan_formats() if one.is_folder)
    headers = [file for file in files if file.name.lower().endswith(suffixes)]
    per_folder = Counter(file.parent for file in headers)
    return {file: file.parent for file in headers if per_folder[file.parent] == 1}


def _files_below(
    folder: Path, suffixes: tuple[str, ...], skipped: Path | None = None
) -> list[Path]:
    files = []
    for root, folders, names in os.walk(folder, followlinks=True):
        here = Path(root).resolve()
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and Path(root, name).resolve() not in (skipped, here, *here.parents)
        ]
        files += [Path(root, n) for n in names if n[0] != "." and n.lower().endswith(suffixes)]
    return sorted(files)


def _is_scan(file: Path) -> bool:
    """Whether a file holds signals, or is too damaged to tell."""
    with suppress(InputError, OSError):
        if container_kind(file) and not holds_signals(file):
            if read_metadata(file):
                return False
            warn(f"{file} holds no signals in a known format, and was left out.")
            return False
    return True


def scan_files(scan: Path) -> list[Path]:
    """All files that reading a scan may touch."""
    if scan.is_dir() and is_folder_of_files(scan):
        only_images = all_suffixes(one for one in FORMATS if not one.read_scan)
        others = tuple(set(only_images) - set(all_suffixes(scan_formats())))
        files = (one for one in sorted(scan.iterdir()) if one.is_file() and one.name[0] != ".")
        return [file for file in files if not file.name.lower().endswith(others)]
    own = [scan] if scan.is_file() else []
    return own + companion_files(scan)


def scan_stem(path: Path) -> str:
    """A scan's own name, without its suffix."""
    return path.name if path.is_dir() else re.sub(r"\.(ome|nii)$", "", path.stem, flags=re.I)


def possible_names(scan: Path) -> Iterator[str]:
    """What a scan may be called, from its own name to one that nothing else can have."""
    parts = [*scan.parent.parts[1:][-_FOLDERS_IN_NAME:], scan_stem(scan)]
    yield from ("_".join(parts[-count:]) for count in range(1, len(parts) + 1))
    yield f"{parts[-1]}_{hashlib.sha256(os.fsencode(scan)).hexdigest()[:8]}"


def result_names(
    scans: list[Path], owned: Mapping[Path, str], taken: Iterable[str]
) -> dict[Path, str]:
    """The shortest name for each scan that is no other's, whatever the case of its letters.

    `owned` are the names of the results that these scans have already, and `taken` those of all
    results in the folder.
    """
    wanted = Counter(name.casefold() for scan in scans for name in possible_names(scan))
    wanted.update(name.casefold() for name in taken)
    names = {}
    for scan in scans:
        *plain, unique = possible_names(scan)
        free = (name for name in plain if wanted[name.casefold()] == 1)
        names[scan] = owned.get(scan) or next(free, unique)
    return names


class Overlays:
    """Labels or masks: none, one file for every scan, or a folder with a file for each."""

    def __init__(
        self, source: str | None, others: Iterable[Path], suffixes: tuple[str, ...] = ()
    ) -> None:
        """`others` are the study's inputs and results, which may lie in the same folder."""
        self.source, taken = Path(source) if source else None, {path.resolve() for path in others}
        self._files: dict[str, list[Path]] = {}
        self.files: list[Path] = []
        """Those in the folder with one of the `suffixes`; by default, of any format of images."""
        if not self.source:
            return
        for file in _files_below(self.source, suffixes or image_suffixes()):
            if file.resolve() in taken:
                continue
            self.files.append(file)
            folders = file.parent.relative_to(self.source).parts
            name = "_".join([*folders, scan_stem(file)]).casefold()
            for key in {name, _OVERLAY.sub("", name)}:
                self._files.setdefault(key, []).append(file)

    def find(self, scan: Path, name: str) -> Path | None:
        """The file for one scan. A folder must have one."""
        if not (self.source and self.source.is_dir()):
            return self.source
        if file := self.named(scan, name):
            return file
        raise InputError(
            f"{self.source} has nothing for {name}; save it there as {name}.nc or "
            f"{name}_labels.tif."
        )

    def named(self, scan: Path, name: str) -> Path | None:
        """The folder's file that has the scan's `name`, or a longer name of the scan.

        A shorter name would not tell it from another scan.
        """
        names = list(possible_names(scan))
        # A scan that was renamed has a result under its old name.
        fitting = names[names.index(name) :] if name in names else [name, *names]
        for key in reversed(fitting):
            files = self._files.get(key.casefold(), [])
            if len(files) > 1:
                raise InputError(f"{' and '.join(map(str, files))} both fit {name}; keep one.")
            if files:
                return files[0]
        return None
