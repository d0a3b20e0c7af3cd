"""The checksums by which results and batches know a file again."""

import hashlib
from pathlib import Path

import xxhash


def quick_checksum(path: Path) -> str:
    """A hash at the disk's speed, which shows whether a large file has been edited."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def file_checksum(path: Path) -> str:
    """The SHA-256 of a file, which results record."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
