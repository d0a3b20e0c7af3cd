"""How much more memory this process can take.

A cluster's scheduler or a container caps a job far below what the computer has. On Linux it does
so by the process's own limits, beyond which an allocation fails, or by a control group (cgroup),
beyond whose limit the process is killed.
"""

import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_PROC = Path("/proc/self")


class _CgroupFiles(NamedTuple):
    """The names under which one version of cgroups states its memory."""

    limit: str
    usage: str
    page_cache: tuple[str, ...]
    """Entries of memory.stat. They count as usage, but the kernel gives them back on demand."""


_VERSION_1 = _CgroupFiles(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file"))


def available_memory() -> int:
    """The bytes that are left under the tightest limit: the computer's, process's or cgroup's."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        room += _room_in_process()
        for folder, files in _cgroups():
            room += _room_in_cgroup(folder, files)
    return max(min(room), 0)


def _room_in_process() -> Iterator[int]:
    """What is left under `ulimit -v` and `ulimit -d`."""
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        limit, _ = process.rlimit(kind)
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken


def _cgroups() -> Iterator[tuple[Path, _CgroupFiles]]:
    """The folder of this process's cgroup, and of each one above it, whose limits hold too."""
    groups = {}
    for line in _read(_PROC / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups[_VERSION_2] = PurePosixPath(group)
        elif "memory" in controllers.split(","):
            groups[_VERSION_1] = PurePosixPath(group)
    for mounted_group, mount_point, files in _mounts():
        # A container sees only its own part of the tree, mounted as if it were the whole.
        if files in groups and groups[files].is_relative_to(mounted_group):
            own = groups[files].relative_to(mounted_group)
            for level in (own, *own.parents):
                yield mount_point / level, files


def _mounts() -> Iterator[tuple[str, Path, _CgroupFiles]]:
    """Each cgroup that is mounted, and where. proc(5) describes the lines of mountinfo."""
    for line in _read(_PROC / "mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        group, mount_point = mount.split(" ")[3:5]
        kind, *_, options = file_system.split(" ")
        if kind == "cgroup2":
            yield group, Path(mount_point), _VERSION_2
        elif kind == "cgroup" and "memory" in options.split(","):
            yield group, Path(mount_point), _VERSION_1


def _room_in_cgroup(folder: Path, files: _CgroupFiles) -> Iterator[int]:
    """What is left under a cgroup's limit, if it has one."""
    limit, usage = _read(folder / files.limit), _read(folder / files.usage)
    if not (limit.isdecimal() and usage.isdecimal()):  # "max", or memory is not controlled here
        return
    statistics = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    used = int(usage) - sum(int(statistics.get(name, 0)) for name in files.page_cache)
    yield int(limit) - used
    # Version 1 also tells the limit of the cgroups above, which a container cannot see.
    if inherited := statistics.get("hierarchical_memory_limit"):
        yield int(inherited) - used


def _read(path: Path) -> str:
    """One of the kernel's files; nothing where it is absent or hidden."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
