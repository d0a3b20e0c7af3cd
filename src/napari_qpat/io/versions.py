"""Each of our formats carries a version; a file from a later release is refused by name."""

from pathlib import Path

from ..core.errors import InputError


def require_version(path: Path, found: object, known: int) -> None:
    """Refuse a file whose format version this release does not know."""
    if str(found).removesuffix(".0") not in map(str, range(1, known + 1)):
        raise InputError(
            f"{path} has format version {found} and this release reads up to {known}; "
            "upgrade napari-qpat."
        )
