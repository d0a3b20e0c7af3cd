"""The traces that a user keeps of any scan: its valid samples, and its channels in their order."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.stored_array import StoredArray
from ...errors import InputError
from ...settings.answers import Answers
from ..containers.stored import Array, read_pulse
from .contents import ScanContents


def with_chosen_traces(contents: ScanContents, answers: Answers) -> ScanContents:
    """The contents with the answers `samples` and `channel_order` applied. No signals are read."""
    rf = contents.rf
    if rf is None or not (answers.samples or answers.channel_order):
        return contents
    channels, recorded = rf.shape[-2:]
    samples = answers.samples or recorded
    if samples > recorded:
        raise InputError(
            f"samples is {samples}, and its {channels} traces have {recorded} each; give the "
            "number that are valid, or leave it out."
        )
    rows, notes = _rows(answers.channel_order, channels)
    return replace(with_traces(contents, rows, samples), notes=[*contents.notes, *notes])


def with_traces(
    contents: ScanContents, rows: np.ndarray, samples: int | None = None
) -> ScanContents:
    """The contents with these rows of each pulse, and their first samples."""
    rf = contents.rf
    assert rf is not None
    samples = samples or rf.shape[-1]
    shape = (*rf.shape[:-2], len(rows), samples)
    path = rf.path if isinstance(rf, StoredArray) else None
    gain = contents.time_gain
    if gain is not None:
        gain = gain[:samples] if gain.ndim == 1 else gain[rows, :samples]
    return replace(
        contents,
        rf=StoredArray.from_planes(shape, rf.dtype, partial(_read_traces, rf, rows, samples), path),
        time_gain=gain,
    )


def arrived_energy(traces: np.ndarray) -> np.ndarray:
    """The share of each trace's energy that has arrived by each sample.

    Unlike the trace itself, it changes little from one element to the next, however short the
    pulses are. So it tells which traces are those of neighbours.
    """
    arrived = np.cumsum(np.square(traces, dtype=float), axis=1)
    return arrived / np.maximum(arrived[:, -1:], np.finfo(float).tiny)


def _rows(order: tuple[int, ...], channels: int) -> tuple[np.ndarray, list[str]]:
    """The row of the signals for each element, and what to note of that."""
    if not order:
        return np.arange(channels), []
    rows = np.array(order)
    if len(rows) == channels and (rows.min(), rows.max()) == (1, channels):
        return rows - 1, [f"channel_order runs from 1 to {channels}, so it was counted from 1."]
    if rows.max() >= channels:
        raise InputError(
            f"channel_order names channel {rows.max()}, and the signals have {channels} channels; "
            f"count them from 0 to {channels - 1}."
        )
    if len(rows) < channels:
        return rows, [f"{len(rows)} of the {channels} channels are used, counted from 0."]
    return rows, []


def _read_traces(rf: Array, rows: np.ndarray, samples: int, number: int) -> np.ndarray:
    return read_pulse(rf, number)[rows, :samples]
