"""Each of our formats carries a version; a file from a later release is refused by name."""

import json
from pathlib import Path
from typing import Any

from .reading import FileError


def versioned_json(path: Path, key: str, known: int, remedy: str) -> dict[str, Any]:
    """The other entries of a JSON file whose version is under `key`. Call it within `decoding`."""
    stored = json.loads(path.read_bytes())
    if not isinstance(stored, dict) or key not in stored:
        raise FileError(f"{path} holds no {key.removeprefix('qpat_')}; {remedy}.")
    require_version(path, stored.pop(key), known)
    return stored


def require_version(path: Path, found: object, known: int) -> None:
    """Refuse a file whose format version this release does not know."""
    if str(found).removesuffix(".0") not in map(str, range(1, known + 1)):
        raise FileError(
            f"{path} has format version {found} and this release reads up to {known}; "
            "upgrade napari-qpat."
        )
