"""What all writers share: a file is whole or absent, and never replaces an input."""

import json
import os
import tempfile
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
    folder = next(one for one in path.absolute().parents if one.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(
            f"{path} could not be written, since {folder} is read-only or no folder; "
            "choose a folder that you may write to."
        )
    sources = (Path(source) for source in inputs if source)
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path} is an input and would be lost; choose another name.")
    return path


@contextmanager
def atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded."""
    path = check_output(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".qpat-partial-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            yield draft
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({error.strerror or error}); "
            "choose a folder that has room and that you may write to."
        ) from error


def write_json(values: dict[str, Any], path: str | Path) -> None:
    """Write numbers, text and arrays as JSON."""
    with atomically(check_output(path, (".json",))) as draft:
        draft.write_text(
            json.dumps(values, default=lambda array: array.tolist(), indent=1), "utf-8"
        )
