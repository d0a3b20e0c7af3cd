"""What all readers share: naming the file in every error."""

import csv
import json
import lzma
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

from ..errors import InputError
from ..runtime.limits import require_memory

_DAMAGE = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    SyntaxError,
    TokenError,
    ArithmeticError,
    AttributeError,
    RuntimeError,
    lzma.LZMAError,
    zlib.error,
    BadZipFile,
    csv.Error,
    struct.error,
)
"""What libraries raise for a cut, damaged or unexpected file."""
_MOST_INFLATION = 10_000
"""Deflate shrinks data by 1,032 times at most, and LZMA by about 7,000."""


def require_room(path: Path, shape: Sequence[int], size: float, packed: bool) -> None:
    """Refuse an array of `size` bytes that its file cannot hold, or that memory cannot."""
    if size > path.stat().st_size * (_MOST_INFLATION if packed else 1):
        raise EOFError(f"it claims an array of shape {tuple(shape)}")
    require_memory(2 * size, str(path), "split it")


def existing(path: str | Path) -> Path:
    """The path of a file or folder that has something in it."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the name and the folder.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty; copy or export it again.")
    return path


@contextmanager
def reading(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` into an `InputError` that names it.

    `damage` adds the errors of a library that is imported only when it is needed.
    """
    try:
        yield
    except InputError as error:
        if path.name in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{path} may not be read; change its permissions.") from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, is damaged or not JSON ({error.msg}); correct it."
        ) from error
    except MemoryError as error:
        raise InputError(f"{path} claims more than fits in memory; split it.") from error
    except _DAMAGE + damage as error:
        raise InputError(
            f"{path} is cut short, damaged or not what its name says ({error}); "
            "copy or export it again."
        ) from error
