"""Photographs: JPEG, PNG, TIFF and whatever else Pillow opens."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..reading import FileError, decoding, existing

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")


def read_photo(path: str | Path) -> np.ndarray:
    """A picture as ``(row, column[, 3])``, turned upright as its EXIF tag says."""
    path = existing(path)
    with decoding(path):
        try:
            with Image.open(path) as stored:
                picture = ImageOps.exif_transpose(stored)
        except Image.DecompressionBombError as error:
            raise FileError(f"{path} has too many pixels; scale it down.") from error
        grey = picture.mode[0] in "IF" or picture.mode == "L"
        return np.asarray(picture if grey else picture.convert("RGB"))


def photos_in(folder: str | Path) -> list[Path]:
    """The pictures of a folder, or the one that is named."""
    folder = existing(folder)
    files = sorted(folder.iterdir()) if folder.is_dir() else [folder]
    found = [f for f in files if f.suffix.lower() in SUFFIXES and not f.name.startswith(".")]
    if not found:
        raise FileError(f"{folder} holds no pictures; give {', '.join(SUFFIXES)}.")
    return found
