"""bfloat16, where the hardware makes it faster."""

import torch


def mixed_precision(device: str) -> torch.autocast:
    """A block in which convolutions run in bfloat16, if the device has instructions for it."""
    kind = device.partition(":")[0]
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(kind, torch.bfloat16, enabled=native)
