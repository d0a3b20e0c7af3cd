"""bfloat16, where the hardware makes it faster."""

from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features


def mixed_precision(device: str) -> torch.autocast:
    """A block in which convolutions run in bfloat16, if the device has instructions for it."""
    kind = torch.device(device).type
    return torch.autocast(kind, torch.bfloat16, enabled=_has_bfloat16(kind))


@cache
def _has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if kind == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        return bool(get_host_cpu_features()["avx512bf16"])
    return False
