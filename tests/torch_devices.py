"""Where the torch engine is tested."""

import pytest
import torch

REAL_GPUS = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")),
    pytest.param(
        "mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS")
    ),
]
TORCH_DEVICES = ["cpu", *REAL_GPUS]
