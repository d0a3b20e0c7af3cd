"""The wavelengths that a user states, laid on a scan's pulses."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.images import SAME_WAVELENGTH_NM
from ...data.stored_array import StoredArray
from ...data.ultrasound import every_nth_picture
from ...errors import InputError
from ...settings.wavelengths import energy_by_wavelength
from ..containers.stored import Array, read_pulse
from .contents import ScanContents
from .sweeps import with_sweeps_as_frames


def pulse_counts(rf: Array) -> tuple[int, int]:
    """The numbers of frames and of wavelengths."""
    frames, wavelengths = (*rf.shape[:-2], 1, 1)[:2]
    return frames, wavelengths


def wavelengths_in_words(wavelengths_nm: np.ndarray | tuple[float, ...]) -> str:
    """As in 750, 850 nm."""
    return f"{', '.join(f'{value:g}' for value in np.ravel(wavelengths_nm))} nm"


def with_wavelengths(contents: ScanContents, stated_nm: tuple[float, ...]) -> ScanContents:
    """The contents with these wavelengths, if there are any, and with a frame for each sweep.

    They name the axis of wavelengths. Where there is none, the pulses take them in turn.
    """
    if contents.rf is None or not stated_nm:
        return with_sweeps_as_frames(contents)
    if len(stated_nm) != pulse_counts(contents.rf)[1]:
        contents = with_sweeps_as_frames(contents)
    assert contents.rf is not None
    frames, wavelengths = pulse_counts(contents.rf)
    own_nm = contents.wavelengths_nm
    if len(stated_nm) == wavelengths:
        return with_sweeps_as_frames(_renamed(contents, np.array(stated_nm)))
    if own_nm is not None:
        raise InputError(
            f"wavelengths_nm lists {len(stated_nm)}, and the scan states {wavelengths}, "
            f"{wavelengths_in_words(own_nm)}; leave it out, or give one for each."
        )
    if wavelengths > 1 or frames % len(stated_nm):
        raise InputError(
            f"wavelengths_nm lists {len(stated_nm)}, and the signals are {frames} frame(s) × "
            f"{wavelengths} wavelength(s); give one for each wavelength, or those of a sweep that "
            "the frames repeat a whole number of times, or else correct axes."
        )
    return with_sweeps_as_frames(taken_in_turn(contents, np.array(stated_nm)))


def with_pulse_energy(contents: ScanContents, typed: str | None) -> ScanContents:
    """The contents with the energy that a user states for each wavelength, in all frames."""
    if contents.rf is None or not typed:
        return contents
    if contents.wavelengths_nm is None:
        raise InputError(
            "pulse_energy goes by wavelength, and the scan has none; give wavelengths_nm."
        )
    stated, own_nm = energy_by_wavelength(typed), np.ravel(contents.wavelengths_nm)
    apart_nm = abs(own_nm[:, None] - list(stated))
    if len(lacking_nm := own_nm[apart_nm.min(axis=1) > SAME_WAVELENGTH_NM]):
        raise InputError(
            f"pulse_energy has nothing for {wavelengths_in_words(lacking_nm)}; give an energy for "
            "each of the scan's wavelengths."
        )
    energies = np.array(list(stated.values()))[apart_nm.argmin(axis=1)]
    notes = contents.notes
    if contents.pulse_energy is not None:
        notes = [*notes, "The file's own pulse energies were replaced by those that were stated."]
    frames, _ = pulse_counts(contents.rf)
    return replace(contents, pulse_energy=np.tile(energies, (frames, 1)), notes=notes)


def _renamed(contents: ScanContents, stated_nm: np.ndarray) -> ScanContents:
    """Who lists the file's own wavelengths in another order hardly means to swap them."""
    own_nm = contents.wavelengths_nm
    if own_nm is None:
        return replace(contents, wavelengths_nm=stated_nm)
    own_nm = np.ravel(own_nm)
    is_same = own_nm.size == stated_nm.size and np.allclose(np.sort(own_nm), np.sort(stated_nm))
    if is_same:
        return contents
    require_same_order(own_nm, stated_nm)
    note = f"The file's {wavelengths_in_words(own_nm)} became {wavelengths_in_words(stated_nm)}."
    return replace(contents, wavelengths_nm=stated_nm, notes=[*contents.notes, note])


def require_same_order(own_nm: np.ndarray, stated_nm: np.ndarray) -> None:
    """Refuse wavelengths that are each nearest to one of a scan's own, but in another order."""
    nearest = abs(stated_nm[:, None] - own_nm).argmin(axis=1).tolist()
    if nearest != sorted(nearest) and sorted(nearest) == list(range(len(own_nm))):
        raise InputError(
            f"wavelengths_nm lists {wavelengths_in_words(stated_nm)} for what the scan calls "
            f"{wavelengths_in_words(own_nm)}; list them in that order."
        )


def taken_in_turn(contents: ScanContents, wavelengths_nm: np.ndarray) -> ScanContents:
    """A series of pulses as frames that each run through these wavelengths."""
    rf = contents.rf
    assert rf is not None
    pulses, _ = pulse_counts(rf)
    counts = (pulses // len(wavelengths_nm), len(wavelengths_nm))
    path = rf.path if isinstance(rf, StoredArray) else None

    def regrouped(values: np.ndarray | None) -> np.ndarray | None:
        return values if values is None or np.size(values) != pulses else np.reshape(values, counts)

    note = f"The {pulses} pulses were taken as {wavelengths_in_words(wavelengths_nm)}, in turn."
    return replace(
        contents,
        rf=StoredArray.from_planes(
            (*counts, *rf.shape[-2:]), rf.dtype, partial(read_pulse, rf), path
        ),
        wavelengths_nm=wavelengths_nm,
        times_s=regrouped(contents.times_s),
        positions_mm=regrouped(contents.positions_mm),
        pose_rows=regrouped(contents.pose_rows),
        pulse_energy=regrouped(contents.pulse_energy),
        water_transmission=None,
        ultrasound=every_nth_picture(contents.ultrasound, len(wavelengths_nm)),
        notes=[*contents.notes, note],
    )
