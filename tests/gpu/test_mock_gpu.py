"""The mock notices each thing that the other tests count on it to notice."""

import numpy as np
import pytest
import torch


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda values: values + torch.ones(4), "both the host and the GPU"),
        (lambda values: values[1:].exp() * np.ones(3, np.float32), "to numpy"),
        (lambda values: np.sqrt(values), "to numpy"),
        (lambda values: values.double(), "double precision"),
        (lambda values: torch.ones(4)[values.long()], "index on the GPU"),
        (lambda values: torch.fft.irfft(1j * values, 6), "cuFFT"),
    ],
)
def test_it_refuses_what_a_gpu_would(mistake, message, mock_gpu):
    with pytest.raises((RuntimeError, TypeError, AssertionError), match=message):
        mistake(torch.ones(4, device="cuda"))


@pytest.mark.parametrize(
    "waiting",
    [
        lambda values: float(values.sum()),
        lambda values: bool(values[0] > 0),
        lambda values: values.cpu().numpy(),
        lambda values: values[values > 0],
        lambda values: values[np.arange(2)],
        lambda values: values.nonzero(),
        lambda values: torch.ones(4).to(values),
        lambda values: torch.empty(4).copy_(values),
    ],
)
def test_it_counts_a_wait(waiting, mock_gpu):
    values = torch.ones(4, device="cuda")
    assert mock_gpu.counted(lambda: (2 * values).sum()) == (0, 0, 2)
    assert mock_gpu.counted(lambda: waiting(values))[0] == 1
