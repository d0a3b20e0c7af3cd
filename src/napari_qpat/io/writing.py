"""What all writers share: a file is whole or absent, and never replaces an input."""

import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError


def check_output(
    path: str | Path, suffixes: Collection[str] = (), inputs: Iterable[str | Path | None] = ()
) -> Path:
    """Refuse an output that could not be written, before the work that fills it."""
    path = Path(path).expanduser()
    if suffixes and not path.name.lower().endswith(tuple(suffixes)):
        raise InputError(
            f"{path} cannot be written in that format; end it in {', '.join(suffixes)}."
        )
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file.")
    folder = _nearest_folder(path)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(
            f"{path} could not be written, since {folder} is read-only or no folder; "
            "choose a folder that you may write to."
        )
    if path.exists():
        for source in inputs:
            if source and Path(source).expanduser().exists():
                _require_no_part(path, Path(source).expanduser())
    return path


def _nearest_folder(path: Path) -> Path:
    return next(one for one in path.absolute().parents if one.exists())


def require_disk(path: Path, size: float) -> None:
    """Refuse to start on a file of `size` bytes that the disk has no room for."""
    if size > (free := shutil.disk_usage(_nearest_folder(path)).free):
        raise InputError(
            f"{path} needs {size / 1e9:,.2f} GB and its disk has {free / 1e9:,.2f} GB free; use "
            "fewer pixels or frames, or write to another disk."
        )


def _require_no_part(path: Path, source: Path) -> None:
    from .formats import is_companion  # whose formats write through this module

    if path.samefile(source):
        raise InputError(f"{path} is an input and would be lost; choose another name.")
    if is_companion(path, source):
        raise InputError(
            f"{path} is an input, since it is read with {source.name}, and would be lost; "
            "choose another name."
        )


@contextmanager
def atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded."""
    path = check_output(path)
    # A folder from tempfile is private, and on Windows a file that is moved out of one stays so.
    folder = path.parent / f".qpat-partial-{secrets.token_hex(4)}"
    try:
        folder.mkdir(parents=True)
        try:
            yield folder / path.name
            (folder / path.name).replace(path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({error.strerror or error}); choose a folder that has "
            "room and that you may write to, and close the file in any other program."
        ) from error


def write_json(values: dict[str, Any], path: str | Path) -> None:
    """Write numbers, text and arrays as JSON."""
    with atomically(check_output(path, (".json",))) as draft:
        draft.write_text(
            json.dumps(values, default=lambda array: array.tolist(), indent=1), "utf-8"
        )
