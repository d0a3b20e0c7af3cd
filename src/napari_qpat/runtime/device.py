"""The one place where the computing device is chosen."""

import os
import runpy
import shutil
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError
from .memory import available_memory
from .threads import cores, register_torch

_BATCH_SHARE, _LARGEST_BATCH_BYTES, _MOST_IMAGES = 1 / 3, 2**33, 64
"""A batch takes at most this share of the free memory. At this size no layer has 2³¹ values, which
is the most that some of CUDA's kernels take."""
_gpus_looked_for = threading.Event()
"""Once set, torch is loaded, and sending work to a GPU costs no import."""


@cache
def _available_devices() -> tuple[str, ...]:
    """The best comes first."""
    import torch

    devices = []
    if torch.cuda.is_available():
        devices.append("cuda")
        devices += [f"cuda:{card}" for card in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        devices.append("mps")
    _gpus_looked_for.set()
    return (*devices, "cpu")


def _requested(wanted: str) -> str:
    if wanted == "auto":
        return os.environ.get("QPAT_DEVICE") or "auto"
    return wanted


def choose_device(wanted: str = "auto") -> str:
    """Return CUDA, else Apple's MPS, else the CPU, unless `wanted` or QPAT_DEVICE names one.

    All work in torch starts here, which is what keeps it to one core in a batch.
    """
    register_torch()
    device = _requested(wanted)
    if device == "cpu":
        return device
    available = _available_devices()
    if device == "auto":
        return available[0]
    if device not in available:
        origin = "" if device == wanted else ", named by the environment variable QPAT_DEVICE,"
        raise InputError(
            f"The device {device!r}{origin} is not available; use {' or '.join(available)}."
        )
    return device


def choose_kernel_device(wanted: str, *, small: bool, suits_gpu: bool) -> str:
    """`choose_device` for work that needs no torch on the CPU.

    A `small` job would be over before torch is imported, so it stays on the CPU unless other
    work has already looked for a GPU. A job that no GPU suits goes to one only by name.
    """
    device = _requested(wanted)
    if device == "cpu":
        return device
    if device == "auto" and (not suits_gpu or (small and not _gpus_looked_for.is_set())):
        return "cpu"
    return choose_device(wanted)


def idle_card() -> str:
    """What to do if there is an NVIDIA card that this torch cannot use; else nothing.

    torch is not imported: the file that says how it was built is read on its own.
    """
    torch = find_spec("torch")
    if not (shutil.which("nvidia-smi") and torch and torch.origin):
        return ""
    if runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]:
        return ""
    return (
        "This computer has an NVIDIA card, but torch was installed without CUDA, so the CPU does "
        "the work. To use the card, run pip uninstall torch, then the command that "
        "https://pytorch.org/get-started/locally gives for CUDA, and restart."
    )


def describe_device(device: str) -> str:
    """A device's name as it is shown to the user."""
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_name(device)
    if device == "mps":
        return "Apple GPU"
    return "CPU (1 core)" if cores() == 1 else f"CPU ({cores()} cores)"


def free_memory(device: str) -> int:
    """How many bytes a job can still take on a device."""
    if device.startswith("cuda"):
        import torch

        held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held
    return available_memory()  # Apple's GPU shares the computer's memory


def images_at_once(device: str, bytes_each: float) -> int:
    """How many images a network should be given together, if each needs so much memory.

    A CPU is quickest with one, which its cache holds.
    """
    if device == "cpu":
        return 1
    room = min(_BATCH_SHARE * free_memory(device), _LARGEST_BATCH_BYTES)
    return max(min(int(room / bytes_each), _MOST_IMAGES), 1)


def send(values: Any, device: Any) -> Any:
    """A numpy array, or a tensor on the host, as a tensor on a device.

    CUDA copies ordinary memory aside before it returns, so the work that is queued on the card
    need not be waited for. Page-locked memory it would read later, when it may have been reused.
    """
    import torch

    tensor = torch.as_tensor(values)
    is_copied_aside = torch.device(device).type == "cuda" and not tensor.is_pinned()
    return tensor.to(device, non_blocking=is_copied_aside)
