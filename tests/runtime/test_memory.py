"""Limits on memory. The cgroups are folders laid out as the kernel's documentation describes."""

import subprocess
import sys

import pytest

import napari_qpat as qpat
from napari_qpat.runtime import memory
from napari_qpat.runtime.device import free_memory
from napari_qpat.runtime.limits import require_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
MB = 10**6
V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes")
V2 = ("memory.max", "memory.current")


@pytest.fixture
def join(tmp_path, monkeypatch):
    def join(groups, mounted, file_system):
        (tmp_path / "cgroup").write_text(groups)
        (tmp_path / "mountinfo").write_text(
            "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
            f"30 22 0:26 {mounted} {tmp_path}/tree rw,nosuid shared:4 - {file_system}\n"
        )
        monkeypatch.setattr(memory, "_PROC", tmp_path)
        return tmp_path / "tree"

    return join


def state(folder, names, limit, usage, **statistics):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in zip(names, (limit, usage), strict=True):
        (folder / name).write_text(f"{value}\n")
    (folder / "memory.stat").write_text("".join(f"{k} {v}\n" for k, v in statistics.items()))


def test_a_jobs_limit_holds_for_its_steps_and_the_page_cache_is_free(join):
    tree = join("0::/job/step/task\n", "/", "cgroup2 cgroup2 rw")
    state(tree / "job/step/task", V2, "max", 50 * MB)
    state(tree / "job/step", V2, 900 * MB, 50 * MB)
    cache = {"file": 300 * MB, "active_file": 50 * MB, "inactive_file": 100 * MB}
    state(tree / "job", V2, 500 * MB, 450 * MB, **cache)
    assert free_memory("cpu") == 200 * MB
    require_memory(190 * MB, "This", "do less")
    with pytest.raises(qpat.InputError, match=r"0\.21 GB of memory and 0\.20 GB are free; do less"):
        require_memory(210 * MB, "This", "do less")


@pytest.mark.parametrize(("inherited", "room"), [(2**63 - 4096, 300), (400 * MB, 200)])
def test_a_container_of_version_1_sees_its_own_cgroup_as_the_root(join, inherited, room):
    tree = join("5:cpu:/other\n4:memory:/docker/a\n0::/\n", "/docker/a", "cgroup cgroup rw,memory")
    statistics = {"total_inactive_file": 100 * MB, "hierarchical_memory_limit": inherited}
    state(tree, V1, 500 * MB, 300 * MB, **statistics)
    assert memory.available_memory() == room * MB


@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_what_is_said_to_be_free_under_a_ulimit_can_be_had_and_no_more(limit, used):
    script = f"""
import psutil, resource
from napari_qpat.runtime.memory import available_memory
cap = psutil.Process().memory_info().{used} + 100_000_000
resource.setrlimit(resource.{limit}, (cap, cap))
free = available_memory()
bytes(free - 5_000_000)
try:
    bytes(free + 5_000_000)
except MemoryError:
    print("full")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "full"
