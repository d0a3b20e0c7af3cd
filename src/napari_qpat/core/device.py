"""The one place where the computing device is chosen."""

import os
import sys
from functools import cache

from .errors import InputError
from .threads import cores


@cache
def _usable() -> tuple[str, ...]:
    import torch

    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return (*(name for name, usable in found.items() if usable), "cpu")


def choose_device(wanted: str = "auto", *, small: bool = False) -> str:
    """Return CUDA, else Apple's MPS, else the CPU, unless `wanted` or QPAT_DEVICE names one.

    A `small` job stays on the CPU while torch is not loaded, since it would be over before the
    import is.
    """
    if wanted == "auto":
        wanted = os.environ.get("QPAT_DEVICE", "auto")
    if wanted == "cpu" or (wanted == "auto" and small and "torch" not in sys.modules):
        return "cpu"
    if wanted == "auto":
        return _usable()[0]
    if wanted.partition(":")[0] not in _usable():
        raise InputError(f"The device {wanted!r} is not available; use {' or '.join(_usable())}.")
    return wanted


def describe_device(device: str) -> str:
    """A device's name as it is shown to the user."""
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device == "mps" else f"CPU ({cores()} core{'s' * (cores() > 1)})"


def free_memory(device: str) -> int:
    """How many bytes a job can still take on a device."""
    if device.startswith("cuda"):
        import torch

        held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held
    import psutil  # Apple's GPU shares the computer's memory

    return psutil.virtual_memory().available
