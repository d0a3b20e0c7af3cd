"""Each of our formats carries a version; a file from a later release is refused by name."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import InputError
from .reading import FileError, read_text


def versioned_json(path: Path, key: str, known: int, remedy: str) -> dict[str, Any]:
    """The other entries of a JSON file whose version is under `key`. Call it within `decoding`."""
    stored = json.loads(read_text(path), object_pairs_hook=_each_once)
    if not isinstance(stored, dict) or key not in stored:
        raise FileError(f"{path} holds no {key.removeprefix('qpat_')}; {remedy}.")
    require_version(path, stored.pop(key), known)
    return stored


def _each_once(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON itself lets the last of two entries win."""
    for name, count in Counter(name for name, _ in entries).items():
        if count > 1:
            raise InputError(f"{name} is given {count} times; keep one.")
    return dict(entries)


def require_version(path: Path, found: object, known: int) -> None:
    """Refuse a file whose format version this release does not know."""
    if str(found).removesuffix(".0") not in map(str, range(1, known + 1)):
        raise FileError(
            f"{path} has format version {found} and this release reads up to {known}; "
            "upgrade napari-qpat."
        )
