"""A methods paragraph for a paper, written from the provenance of images."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import input_provenance, read_provenance
from ..data.images import has_spacing, pixel_size
from ..data.positions import frames_by_position
from ..data.provenance import (
    DynamicsStep,
    EstimationStep,
    Provenance,
    ReconstructionStep,
    Step,
    UnmixingStep,
)
from ..data.volumes import is_stack_of_slices, is_volume
from ..errors import InputError
from ..measure.review import MATCH
from ..measure.table import Measured, main_variable, result_variables
from ..settings.unmixing import UnmixSettings
from .prose import analysis
from .prose.estimation import estimation
from .prose.reconstruction import acquisition, reconstruction
from .prose.words import continuing, joined, listed, numbers
from .signal_fit import is_under_skin
from .subjects import Subject


def describe_methods(images: Measured | Sequence[Measured], labels: ArrayLike | None = None) -> str:
    """Write how images were made, as a paragraph for a paper.

    It says only what the images record, so add the animals, the laser and the protocol.

    Parameters
    ----------
    images
        An image or a result, or a list of them. Of a Dataset, the image made last counts.
    labels
        The regions, if they were measured with `tissue_table` or `dynamics_table`.

    Returns
    -------
    str
        Plain text on one line.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> scan = qpat.Scan(np.zeros((128, 600)), qpat.read_probe("L11-5v"), sampling_rate_mhz=30)
    >>> print(qpat.describe_methods(qpat.das(scan, qpat.Grid((-5, 5), (5, 15), 0.1), high_mhz=9)))
    Photoacoustic data were processed with napari-qpat ... The signals were low-pass filtered at
    9 MHz. Images of initial pressure were reconstructed by delay and sum ...
    """
    given: Any = images if isinstance(images, list | tuple) else [images]
    if not given or not all(isinstance(one, Measured) for one in given):
        raise InputError("Give images or results that napari-qpat made or read.")
    regions = labels if labels is None or isinstance(labels, xr.DataArray) else xr.DataArray(labels)
    subjects = [Subject(f"image {n}", made_last(one), regions) for n, one in enumerate(given, 1)]
    return methods_text(subjects)


def made_last(images: Measured) -> Measured:
    """Of a file's images, the one with the longest history; with its errors, if it is a result."""
    if isinstance(images, xr.DataArray):
        return images
    lengths = {name: len(read_provenance(image).steps) for name, image in images.items()}
    main = main_variable(images)
    if main and lengths[main] == max(lengths.values()):
        return images
    return images[max(lengths, key=lengths.__getitem__)]


def methods_text(subjects: Sequence[Subject], unmixing: UnmixSettings | None = None) -> str:
    """How the images were made and measured. What they do not record is not mentioned."""
    histories = [_history(subject.image) for subject in subjects]
    releases = sorted({step.release for history in histories for step in history.steps})
    said = [f"Photoacoustic data were processed with napari-qpat {listed(releases)}".strip() + "."]
    topics: dict[str, set[str]] = {}
    for subject, history in zip(subjects, histories, strict=True):
        earlier = set(topics)
        for topic, text in _passages(subject.image, history):
            if text and text not in topics.get(topic, ()):
                said.append(f"For {subject.name}, {continuing(text)}" if topic in earlier else text)
                topics.setdefault(topic, set()).add(text)
    said += _measurement(subjects)
    if unmixing:
        said.append(_unmixing_of_tissues(subjects[0], unmixing))
    return joined(*said)


def things_to_check(subjects: Sequence[Subject]) -> list[str]:
    """The notes and cautions in the images' histories, which are for their user and no paper."""
    notes: list[str] = []
    for subject in subjects:
        history = read_provenance(subject.image)
        notes += history.acquisition.notes
        if history.estimation and "caution" in history.estimation.details:
            notes.append(str(history.estimation.details["caution"]))
    return list(dict.fromkeys(notes))


def _history(image: xr.DataArray) -> Provenance:
    """With any later change. An estimate's error is shown only where it is reliable, as made."""
    is_error = str(image.attrs.get("quantity")).endswith(" std")
    return read_provenance(image) if is_error else input_provenance(image)


def _passages(image: xr.DataArray, history: Provenance) -> Iterator[tuple[str, str]]:
    """Each topic of a history, with its sentences."""
    yield "acquisition", acquisition(history)
    yield "planes", _planes(image, history)
    if history.reconstruction is None and has_spacing(image):
        height, width = pixel_size(image.isel(z=0, missing_dims="ignore"))
        yield "pixels", f"The images' pixels measured {width:.3g} × {height:.3g} mm."
    for step in history.steps:
        yield (step.name if step.kind == "step" else step.kind), _describe(step, history)


def _describe(step: Step, history: Provenance) -> str:
    if isinstance(step, ReconstructionStep):
        return reconstruction(step, history)
    if isinstance(step, EstimationStep):
        return estimation(step, history)
    if isinstance(step, UnmixingStep):
        return analysis.unmixing_of_pixels(step, history)
    if isinstance(step, DynamicsStep):
        return analysis.dynamics(step)
    return analysis.smaller_step(step, history)


def _planes(image: xr.DataArray, history: Provenance) -> str:
    """The wavelengths and the slices that an image has, unless a step names them."""
    clauses = []
    is_said = any(step.settings.get("wavelengths_nm") for step in history.steps)
    if not is_said and "wavelength" in image.coords and image["wavelength"].dtype.kind in "iuf":
        clauses.append(numbers(np.ravel(image["wavelength"].values), "nm", "wavelengths"))
    if is_stack_of_slices(image):
        positions = image["z"].values.tolist()
    elif "position" in image.coords and not is_volume(image):
        positions = [np.ravel(image["position"])[frames[0]] for frames in frames_by_position(image)]
    else:
        positions = []
    if len(positions) > 1:
        clauses.append(f"{len(positions)} positions over {np.ptp(positions):.3g} mm")
    return f"The analysis used data at {' and at '.join(clauses)}." if clauses else ""


def _unmixing_of_tissues(subject: Subject, unmixing: UnmixSettings) -> str:
    from ..optics.spectra import chosen_spectra

    sources = {name: spectrum.source for name, spectrum in chosen_spectra(unmixing).items()}
    used = unmixing.wavelengths_nm or subject.image["wavelength"].values
    quantity = subject.image.attrs.get("quantity")
    what = f"Each region's {'root-mean-square' if quantity == 'envelope' else 'mean'} spectrum"
    return analysis.unmixing(what, sources, used, quantity)


def _measurement(subjects: Sequence[Subject]) -> list[str]:
    first, sentences = subjects[0], []
    followed = MATCH in getattr(first.labels, "coords", ())
    if followed and all(step.name != "follow" for step in read_provenance(first.image).steps):
        sentences.append(analysis.FOLLOWED)
    if first.labels is not None and read_provenance(first.image).dynamics:
        sentences.append(analysis.dynamics_of_regions(followed))
    elif first.labels is not None and is_volume(first.image):
        sentences.append(analysis.WHOLE_REGIONS)
    elif first.labels is not None:
        sentences.append("Statistics were taken over each labelled region.")
    if any("uncertainty" in getattr(one.measured, "data_vars", ()) for one in subjects):
        sentences.append(
            "Pixels marked unreliable were left out. The uncertainty of a region's mean within one "
            "scan is one standard deviation, in which the error that its pixels share does not "
            "average away."
        )
    is_so2 = first.image.attrs.get("quantity") == "saturation"
    if is_so2 and "uncertainty" in result_variables(first.measured):
        sentences.append(
            "The uncertainty of sO₂ within one scan is one standard deviation. That of a region's "
            "mean is the mean of its pixels' own, since they share their error."
        )
    if first.oxygen is not None and is_under_skin(read_provenance(first.image).estimation):
        sentences.append("The uncorrected sO₂ of each vessel is that of its rim's envelope.")
    elif first.oxygen is not None:
        sentences.append(
            "The sO₂ of each fitted tissue is that of its fitted spectrum of µa, and the "
            "uncorrected one that of its mean spectrum of pressure."
        )
    if first.truth is not None:
        sentences.append(f"Scores are against {first.truth.name or 'the true image'}.")
    elif not is_so2 and any(tissue.reference for tissue in first.tissues.values()):
        sentences.append("Scores of µa are against each tissue's reference value.")
    return sentences
