"""Taking any estimator through a stack.

Only this file knows which planes share a scale or a mask, which are wanted, and how the result
and its history are put together. An estimator sees a batch of planes at a time.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import input_provenance, medium_steps
from ..data.images import plane_indices, square_pixel_size
from ..data.overlays import align_to
from ..data.provenance import EstimationStep
from ..data.stacks import Plane, evenly_sampled, group_by_position, group_by_scale, read_plane
from ..data.wording import with_count
from ..errors import InputError, warn
from ..optics.coefficients import distinct_planes
from ..runtime.limits import within_memory
from ..runtime.progress import track
from ..runtime.threads import slices
from .changes import blend
from .doubt import NO_SAMPLE, TOO_UNCERTAIN, WITHHELD_PIXELS, Doubt
from .estimator import Estimator, PlaneEstimate, PlaneFunction, PlaneInput
from .movement import Pose, choose_reference
from .priors import OpticalPriors
from .result import FEWER_FRAMES, ResultBuilder

_TASKS = {"absorption": "Estimating µa", "structure": "Restoring"}
_MASKS_KEPT = 16
"""Found masks are kept for the survey of the scale and the estimate, but not for a whole stack."""

JointPlanes = list[Plane]
"""Planes that are estimated together: those of one position, or a single one."""


@within_memory("The estimate", f"{FEWER_FRAMES}; on a GPU, set the device to cpu")
def estimate_stack(
    image: xr.DataArray,
    estimator: Estimator,
    priors: OpticalPriors,
    step: EstimationStep,
    mask: ArrayLike | None,
    frames: slice | None,
) -> xr.Dataset:
    """The result for some `frames`, with the scale and the masks of the whole stack.

    `step` names the method and its settings. What the estimator reports is added to it.
    """
    result = ResultBuilder(image, estimator.quantity, frames)
    given_mask = None if mask is None else _boolean_mask(mask, image)
    stack = _Stack(image, estimator, priors, given_mask)

    details = {"given": priors.describe()} | estimator.details
    if given_mask is not None:
        details["medium"] = "given"
    doubted: Counter[Doubt] = Counter()
    estimated = 0
    for plane, estimate in stack.estimates(result):
        variables = estimate.variables()
        doubts = [doubt for doubt in estimate.doubts if doubt]
        if any(doubt.withholds for doubt in doubts):
            variables["reliable"] = np.zeros_like(estimate.reliable)
        elif estimator.quantity == "absorption" and not estimate.reliable.any():
            doubts.append(TOO_UNCERTAIN)
        elif estimator.quantity == "absorption" and np.any(estimate.mask & ~estimate.reliable):
            details["withheld"] = WITHHELD_PIXELS
        doubted.update(doubts)
        estimated += 1
        if (known_mua := priors.known_mua(plane)) is not None:
            variables["pinned"] = known_mua > 0
        result.add(plane, variables)
        if estimate.refined:
            details["refined"] = estimate.refined
    if doubted:
        details["caution"] = note = _describe_doubts(doubted, estimated)
        warn(note)

    scale = "pinned" if priors.pinned else estimator.scale_origin
    step = step.model_copy(update={"scale": scale, "details": details})
    provenance = input_provenance(image)
    medium = medium_steps(provenance, masks=given_mask, labels=priors.labels, musp=priors.musp_map)
    return result.dataset(provenance.then(*medium, step))


def _describe_doubts(doubted: Counter[Doubt], planes: int) -> str:
    return " ".join(with_count(str(one), count, planes, "images") for one, count in doubted.items())


def _boolean_mask(mask: ArrayLike, image: xr.DataArray) -> np.ndarray:
    """A mask in the image's shape. One that serves all planes is held only once."""
    return np.broadcast_to(distinct_planes(align_to(mask, image, "mask")) != 0, image.shape)


@dataclass(frozen=True)
class _Anchor:
    """A plane with an estimate of its own, from which those of the same pose follow."""

    outlined: Plane
    """The plane in which its mask is found."""
    pose: Pose
    follow: PlaneFunction


class _Stack:
    """An image, whose planes are read as an estimator needs them."""

    def __init__(
        self,
        image: xr.DataArray,
        estimator: Estimator,
        priors: OpticalPriors,
        given_mask: np.ndarray | None,
    ) -> None:
        self._image, self._estimator, self._priors = image, estimator, priors
        self._given_mask = given_mask
        self._positions = group_by_position(image, plane_indices(image))
        self._position_numbers = {
            plane: number for number, planes in enumerate(self._positions) for plane in planes
        }

        self._spacing = square_pixel_size(image)
        self._has_spectra = image.sizes.get("wavelength", 1) > 1

        def find_mask(planes: tuple[Plane, ...]) -> np.ndarray:
            return estimator.find_mask(read_plane(image, plane) for plane in planes)

        def find_reference(planes: tuple[Plane, ...]) -> Plane:
            return planes[choose_reference([self._pose(plane) for plane in planes])]

        self._found_mask = lru_cache(_MASKS_KEPT)(find_mask)
        self._found_reference = lru_cache(_MASKS_KEPT)(find_reference)

    def estimates(self, result: ResultBuilder) -> Iterator[tuple[Plane, PlaneEstimate]]:
        """Each plane that the result wants, unless it is blank."""
        if self._has_spectra and self._estimator.follow_changes is not None:
            result.expect("spectral_uncertainty")
        work = []
        for group in group_by_scale(self._image):
            wanted = [joint for joint in self._split(group) if result.wanted(joint)]
            work += [(group, batch) for batch in self._batches(wanted)]
        scaled_group, scale = None, None
        for group, batch in track(_TASKS[self._estimator.quantity], work):
            if group is not scaled_group:
                scaled_group, scale = group, self._shared_scale(group)
            if len(joint := batch[0]) > 1:
                yield from self._followed(self._reference(joint), result.wanted(joint), scale)
                continue
            planes = [plane for (plane,) in batch]
            estimates = self._estimator.estimate([self._read(plane) for plane in planes], scale)
            for plane, estimate in zip(planes, estimates, strict=True):
                if estimate is not None:
                    yield plane, estimate

    def _batches(self, parts: list[JointPlanes]) -> Iterator[list[JointPlanes]]:
        """Single planes that follow each other, or else the planes of one position."""
        for is_single, run in groupby(parts, lambda joint: len(joint) == 1):
            alike = list(run)
            size = self._estimator.batch if is_single else 1
            yield from (alike[batch] for batch in slices(len(alike), size))

    def _followed(
        self, reference: Plane, planes: list[Plane], scale: object
    ) -> Iterator[tuple[Plane, PlaneEstimate]]:
        """The planes of one position. No frame depends on which others are wanted."""
        if (first := self._anchor(reference, reference, scale)) is None:
            return

        @cache
        def position_scale() -> object:
            return scale or self._estimator.find_scale([self._read(reference)])

        frame_axes = int("frame" in self._image.dims)
        frames = [list(frame) for _, frame in groupby(planes, lambda plane: plane[:frame_axes])]
        for frame in track("Following changes", frames):
            # The reference's wavelength comes first: it shows what has changed with time alone.
            frame.sort(key=lambda plane: plane[frame_axes:] != reference[frame_axes:])
            yield from self._followed_frame(first, frame, position_scale)

    def _followed_frame(
        self, first: _Anchor, planes: list[Plane], scale: Callable[[], object]
    ) -> Iterator[tuple[Plane, PlaneEstimate]]:
        """Each plane follows from the position's reference, or from another of its frame.

        Where the sample has moved, or has changed much with time, it gets an estimate of its own.
        """
        anchors: list[_Anchor] = []
        for plane in planes:
            pose = self._pose(plane)
            if not first.pose.shows_same_sample(pose):
                if (estimate := self._follow(first, plane)) is not None:
                    yield plane, replace(estimate, doubts=(*estimate.doubts, NO_SAMPLE))
                continue
            anchor = next((one for one in (*anchors, first) if one.pose.matches(pose)), None)
            estimate = None if anchor is None else self._follow(anchor, plane)
            if estimate is None or (estimate.too_changed and plane == planes[0]):
                outlined = plane if anchor is None else anchor.outlined
                if (anchor := self._anchor(plane, outlined, scale(), estimate)) is None:
                    continue
                estimate = self._follow(anchor, plane)
            if anchor is None or estimate is None:
                continue
            if anchor not in anchors:
                anchors.append(anchor)
            if anchor is not anchors[0]:
                # The sample moved between two wavelengths, so their errors no longer cancel.
                estimate = replace(estimate, spectral_uncertainty=estimate.uncertainty)
            yield plane, estimate

    def _anchor(
        self, plane: Plane, outlined: Plane, scale: object, followed: PlaneEstimate | None = None
    ) -> _Anchor | None:
        given = self._read(plane, mask_from=outlined)
        (estimate,) = self._estimator.estimate([given], scale)
        if estimate is None or self._estimator.follow_changes is None:
            return None
        if followed is not None:
            estimate = blend(followed, estimate)
        return _Anchor(outlined, self._pose(plane), self._estimator.follow_changes(given, estimate))

    def _follow(self, anchor: _Anchor, plane: Plane) -> PlaneEstimate | None:
        estimate = anchor.follow(self._read(plane, mask_from=anchor.outlined))
        if estimate is None or self._has_spectra:
            return estimate
        return replace(estimate, spectral_uncertainty=None)

    def _pose(self, plane: Plane) -> Pose:
        return Pose(np.nan_to_num(read_plane(self._image, plane)), self._spacing)

    def _reference(self, joint: JointPlanes) -> Plane:
        """The plane that stands for some of one position; one with known µa, if there is any."""
        planes = evenly_sampled(self._priors.pinned_planes(joint) or joint)
        return planes[0] if len(planes) == 1 else self._found_reference(tuple(planes))

    def _split(self, group: list[Plane]) -> list[JointPlanes]:
        if self._estimator.follow_changes is None:
            return [[plane] for plane in group]
        return group_by_position(self._image, group)

    def _shared_scale(self, group: list[Plane]) -> object:
        """The scale from a few of a group's planes; None if all are estimated together."""
        candidates = self._priors.planes_for_scale(group)
        parts = self._split(group)
        if len(parts) == 1:
            return None
        return self._estimator.find_scale(self._survey(candidates, parts))

    def _survey(self, candidates: list[Plane], parts: list[JointPlanes]) -> Iterator[PlaneInput]:
        """A few of the parts that have signal. Only if the first few lack it are all looked at."""
        has_found = False
        for joint in _holding(parts, evenly_sampled(candidates)):
            if self._has_signal(plane := self._read(self._reference(joint))):
                has_found = True
                yield plane
        if has_found:
            return
        searched = map(self._reference, track("Looking for signal", _holding(parts, candidates)))
        with_signal = [plane for plane in searched if self._has_signal(self._read(plane))]
        if self._priors.pinned and not with_signal:
            raise InputError(
                "The images in which µa is known are blank, so nothing pins the scale; check the "
                "labels and known_at_nm."
            )
        yield from map(self._read, evenly_sampled(with_signal))

    def _has_signal(self, plane: PlaneInput) -> bool:
        if self._estimator.quantity == "structure":
            return bool(np.nan_to_num(plane.values).any())
        return bool(np.any(plane.values[plane.sample_mask] > 0))

    def _read(self, plane: Plane, mask_from: Plane | None = None) -> PlaneInput:
        """A plane. A method that follows changes finds its mask in one image, and others in all."""
        if self._given_mask is not None:
            sample_mask = self._given_mask[plane].copy()
        elif self._estimator.follow_changes is not None:
            sample_mask = self._found_mask((mask_from or plane,))
        else:
            position = self._positions[self._position_numbers[plane]]
            sample_mask = self._found_mask(tuple(evenly_sampled(position)))
        priors = self._priors
        return PlaneInput(
            priors.read(plane),
            sample_mask,
            priors.musp(plane),
            priors.known_mua(plane),
            mask_is_given=self._given_mask is not None,
            labels=None if priors.labels is None else priors.labels[plane],
        )


def _holding(parts: list[JointPlanes], planes: list[Plane]) -> list[JointPlanes]:
    """The parts that hold any of some planes."""
    wanted = set(planes)
    return [joint for joint in parts if wanted.intersection(joint)]
