"""Where labels are kept as they are painted, and which of them earlier sessions left behind."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil
from platformdirs import user_state_path

from ..io.workspace import SUFFIX


def _folder() -> Path:
    return Path(os.environ.get("QPAT_RECOVERY") or user_state_path("napari-qpat") / "recovery")


def _session(pid: int) -> str:
    """A running process. Its start is part of it, since numbers are used again."""
    return f"{pid}-{psutil.Process(pid).create_time():.0f}"


def new_recovery_file() -> Path:
    """A name that no other viewer uses."""
    return _folder() / f"{_session(os.getpid())}-{uuid4().hex[:8]}{SUFFIX}"


def left_behind() -> list[Path]:
    """The recovery files of sessions that have ended, newest first."""

    def ended(path: Path) -> bool:
        with suppress(psutil.Error, ValueError):
            return not path.name.startswith(_session(int(path.name.partition("-")[0])))
        return True

    changed = {}
    for path in filter(ended, _folder().glob(f"*{SUFFIX}")):
        with suppress(FileNotFoundError):  # another thread or viewer has just taken it
            changed[path] = path.stat().st_mtime
    return sorted(changed, key=changed.__getitem__, reverse=True)
