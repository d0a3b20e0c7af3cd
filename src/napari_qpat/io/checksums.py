"""The checksums by which results and batches know a file again."""

import hashlib
from pathlib import Path


def file_checksum(path: Path) -> str:
    """The SHA-256 of a file, which results record."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
