"""The one place where the computing device is chosen."""

import os
import runpy
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError
from .threads import cores


@cache
def _usable() -> tuple[str, ...]:
    import torch

    cards = [f"cuda:{n}" for n in range(torch.cuda.device_count() * torch.cuda.is_available())]
    return (*["cuda"] * bool(cards), *cards, *["mps"] * torch.backends.mps.is_available(), "cpu")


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
    if wanted not in _usable():
        raise InputError(f"The device {wanted!r} is not available; use {' or '.join(_usable())}.")
    return wanted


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
    return "Apple GPU" if device == "mps" else f"CPU ({cores()} core{'s' * (cores() > 1)})"


def free_memory(device: str) -> int:
    """How many bytes a job can still take on a device."""
    if device.startswith("cuda"):
        import torch

        held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held
    import psutil  # Apple's GPU shares the computer's memory

    return psutil.virtual_memory().available
