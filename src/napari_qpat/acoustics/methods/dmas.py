"""Signed delay, multiply and sum."""

from typing import Any

import numpy as np
import xarray as xr

from ...data.grid import Grid
from ...data.scan import Scan
from ...settings.reconstruction import ApertureSettings
from ..signals import PreprocessedSignals
from .das import Beamformer
from .stack import Solver, reconstruct_stack


def dmas(
    scan: Scan, grid: Grid | None = None, *, lazy: int = False, **settings: Any
) -> xr.DataArray:
    """Reconstruct by signed DMAS, which has less clutter than DAS but is not linear in absorption.

    With s the delayed signals of ``das(output="pressure")``, the image is the mean over pairs
    of elements of sign(sᵢsⱼ)√|sᵢsⱼ|, times the sign of Σs. Arguments are those of `das`, with
    the fields of `ApertureSettings`.
    """
    return reconstruct_stack("dmas", _prepare, scan, grid, ApertureSettings(**settings), lazy)


def _prepare(pulses: PreprocessedSignals, grid: Grid) -> Solver:
    beamformer = Beamformer(pulses, grid, "pressure")

    def solve(numbers: range) -> np.ndarray:
        windows = beamformer.windows(numbers)
        size = abs(windows)
        roots = windows / (size**0.5).clip(min=1e-18)
        plain, root, square = (beamformer.sums(part)[:, 0] for part in (windows, roots, size))
        return np.sign(plain) * (root**2 - square) / max(len(pulses.probe) - 1, 1)

    return beamformer.solver(solve, "dmas")
