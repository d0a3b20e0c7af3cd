"""The order in which a raster's or a matrix's traces were stored, against what its signals show.

Neighbouring positions hear alike. A stage that goes back and forth, or rows that are taken for
columns, leave a volume that looks real and has each source twice, or in the wrong place.
"""

from dataclasses import replace

import numpy as np

from ...data.probe import Probe
from ...errors import InputError, warn
from ...settings.answers import Answers
from ..containers.stored import read_pulse
from .contents import ScanContents
from .traces import arrived_energy, with_traces

_FEWEST = 4
"""Rows and columns. The signals of fewer show no order."""
_JUDGED = 1000
"""So many pairs of neighbours stand for all."""
_STANDARD_ERRORS = 3.5
"""By so many an order must be smoother than another, which noise alone all but never makes it."""


def rows_and_columns(probe: Probe) -> tuple[int, int] | None:
    """Those of a flat array that is numbered along x first, as `Probe.matrix` is; else None."""
    columns = int(np.argmax(probe.y_mm != probe.y_mm[0]))
    if columns < 2 or len(probe) % columns or np.ptp(probe.positions_mm[:, 2]):
        return None
    x, y = probe.x_mm.reshape(-1, columns), probe.y_mm.reshape(-1, columns)
    return None if np.ptp(x, axis=0).any() or np.ptp(y, axis=1).any() else (len(x), columns)


def in_raster_order(contents: ScanContents, probe: Probe, answers: Answers) -> ScanContents:
    """The contents with the answer `zigzag` applied, or with the question if it is needed."""
    is_described = answers.probe is not None or contents.is_raster
    shape = rows_and_columns(probe) if is_described else None
    if shape is None and answers.zigzag:
        raise InputError("zigzag is for a raster, or a matrix that you give; leave it out.")
    if shape is None or contents.rf is None or contents.rf.shape[-2] != len(probe):
        return contents
    if answers.zigzag in ("x", "y"):
        return with_traces(contents, _traces_by_place(shape, answers.zigzag).ravel())
    if answers.zigzag or min(shape) < _FEWEST:
        return contents
    pulse = read_pulse(contents.rf, 0)
    if _has_rows_of(pulse, *shape):
        doubt = (
            f"The signals fit rows of {shape[0]} positions better than the {shape[1]} that "
            "were stated; check the numbers of rows and columns."
        )
        warn(doubt)
        return replace(contents, notes=[*contents.notes, doubt])
    if axis := _zigzag_axis(pulse, shape):
        reason = f"has signals in which every second line along {axis} seems to run backward"
        return replace(contents, questions=contents.questions | {"zigzag": reason})
    return contents


def _traces_by_place(shape: tuple[int, int], zigzag: str = "none") -> np.ndarray:
    """``(row, column)``: the number of the trace that was taken at each place."""
    numbers = np.arange(shape[0] * shape[1]).reshape(shape)
    lines = numbers.T if zigzag == "y" else numbers
    if zigzag != "none":
        lines[1::2] = lines[1::2, ::-1].copy()
    return numbers


def _zigzag_axis(pulse: np.ndarray, shape: tuple[int, int]) -> str | None:
    """The axis along which adjacent lines hear alike only once every second one is reversed."""
    for axis in "xy":
        straight, turned = _traces_by_place(shape), _traces_by_place(shape, axis)
        if axis == "y":
            straight, turned = straight.T, turned.T
        if _is_smoother(_roughness(pulse, turned), _roughness(pulse, straight)):
            return axis
    return None


def _has_rows_of(pulse: np.ndarray, length: int, stated: int) -> bool:
    """Whether traces that are `length` apart are neighbours, in place of those `stated` apart.

    They must also be more alike than those at half that distance, as they are not along a tube.
    """
    if length == stated:
        return False
    numbers = np.arange(len(pulse))
    found, *others = (
        _roughness(pulse, np.stack([numbers[:-apart], numbers[apart:]]))
        for apart in (length, stated, length // 2)
    )
    return all(_is_smoother(found, other) for other in others)


def _is_smoother(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one order's roughness is below another's by more than chance."""
    error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return bool(second.mean() - first.mean() > _STANDARD_ERRORS * error)


def _roughness(pulse: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The squared delays between traces and those beside them in the next line."""
    pairs = np.column_stack([lines[:-1].ravel(), lines[1:].ravel()])
    if len(pairs) > _JUDGED:
        pairs = np.random.default_rng(0).choice(pairs, _JUDGED, replace=False)
    first, second = (
        arrived_energy(traces - traces.mean(axis=1, keepdims=True)) for traces in pulse[pairs.T]
    )
    return abs(first - second).sum(axis=1) ** 2
