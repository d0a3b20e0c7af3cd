"""What all readers share: telling a damaged file from a bug, and naming the file in each error."""

import binascii
import csv
import json
import lzma
import struct
import traceback
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..runtime.limits import require_memory
from ..settings.answers import Unanswered


class FileError(InputError):
    """An `InputError` whose message names its file already."""


class DamageError(Exception):
    """What a reader raises when a file breaks the rules of its format, with the rule in words."""


_DAMAGE = (
    DamageError,
    OSError,
    EOFError,
    UnicodeDecodeError,
    binascii.Error,
    csv.Error,
    lzma.LZMAError,
    struct.error,
    zlib.error,
)
"""Errors that come from what a file holds, wherever they are raised."""
_DECODERS = (
    "base64.",
    "h5netcdf.",
    "h5py.",
    "json.",
    "nibabel.",
    "PIL.",
    "scipy.io.",
    "tifffile.",
    "torch.serialization.",
    "xarray.backends.",
    "xml.",
    "yaml.",
    "zipfile.",
)
"""Libraries that decode files. A changed byte makes them raise errors of any class."""
_MOST_INFLATION = 10_000
"""Deflate shrinks data by 1,032 times at most, and LZMA by about 7,000."""


def existing(path: str | Path) -> Path:
    """The path of a file or folder that has something in it."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileError(f"{path} does not exist; check the name and the folder.")
    if path.is_file() and not path.stat().st_size:
        raise FileError(f"{path} is empty; copy or export it again.")
    return path


def read_text(path: Path) -> str:
    """The text of a file that a person typed or saved."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise FileError(
            f"{path}, line {line}, is not UTF-8 text; save it again with the encoding UTF-8 "
            '(in Excel, as "CSV UTF-8").'
        ) from error


def require_room(path: Path, shape: Sequence[int], size: float, packed: bool) -> None:
    """Refuse an array of `size` bytes that its file cannot hold, or that memory cannot."""
    if not 0 <= size <= path.stat().st_size * (_MOST_INFLATION if packed else 1):
        raise DamageError(f"it claims an array of shape {tuple(shape)}")
    require_memory(2 * size, "Its array", "split the file")


def entry(record: object, key: str, kind: Any, default: Any = ...) -> Any:
    """A value of type `kind` from a record that was decoded from a file.

    Without a `default`, a record that lacks the key is damaged.
    """
    if not isinstance(record, Mapping):
        raise DamageError(f"what should hold {key} is no record")
    if record.get(key) is None and default is not ...:
        return default
    if not isinstance(record.get(key), kind):
        raise DamageError(f"its {key} is missing or of the wrong kind")
    return record[key]


@contextmanager
def decoding(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Turn whatever is wrong with `path` into an `InputError` that names it.

    A `TypeError`, `KeyError`, `ValueError` or the like is damage only if it arose within a library
    that decodes files. Elsewhere it is a bug, and passes through; so a reader checks what it
    relies on, and raises `DamageError`. `damage` adds classes, for a block of one library call.
    """
    try:
        yield
    except (FileError, Unanswered):
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except PermissionError as error:
        raise FileError(f"{path} may not be read; change its permissions.") from error
    except json.JSONDecodeError as error:
        raise FileError(
            f"{path}, line {error.lineno}, is damaged or not JSON ({error.msg}); correct it."
        ) from error
    except MemoryError as error:
        raise FileError(f"{path} claims more than fits in memory; split it.") from error
    except Exception as error:
        if not (isinstance(error, _DAMAGE + damage) or _arose_in_decoder(error)):
            raise
        raise FileError(
            f"{path} is cut short, damaged or not what its name says ({error}); "
            "copy or export it again."
        ) from error


def _arose_in_decoder(error: Exception) -> bool:
    """Whether one of `_DECODERS` raised the error after the last line of ours that ran."""
    in_decoder = False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = f"{frame.f_globals.get('__name__')}."
        if module.startswith(_DECODERS):
            in_decoder = True
        elif module.startswith("napari_qpat."):
            in_decoder = False
    return in_decoder
