"""µa with its uncertainty, from EAPNet and, where an image is ideal, from physics too."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np
import xarray as xr

from ..data.history import read_provenance
from ..data.images import square_pixel_size
from ..data.provenance import Scale
from ..errors import InputError
from ..learning.card import AbsorptionCard, AnyCard, Range
from ..learning.out_of_distribution import is_in_distribution, looks_like_pressure
from ..runtime.device import images_at_once
from ..runtime.threads import parallel_map
from ..settings.absorption import InferSettings
from .alignment import NO_OFFSET, Offset, describe_move, moved_back, offset_from_mask
from .appearance import doubt_light, doubt_low_frequencies
from .changes import Baseline
from .doubt import REVERSED_SIGN, Doubt
from .encoding import AugmentedEncoding, NetworkOutputs, NetworkScale, ViewedPlane
from .estimator import MOST_RELATIVE_STD, PlaneEstimate, PlaneFunction, PlaneInput
from .newton import PlaneOptics, Solution, StackScale, median_scale, solve_plane
from .outline import doubt_field, doubt_found, doubt_surface
from .painted import fit_painted
from .pooling import pool_over_tissues
from .priors import require_quantitative
from .sample_mask import doubt_given_mask, find_sample_mask

_SIZE_TOLERANCE = 1.35
"""The factor by which a sample or a beam may lie beyond the sizes of training. Empirical."""
_FEWEST_PIXELS = 200
_LEAST_FILL = 0.75
"""A layered sample that fills less of the network's view has other proportions than it knows."""
_IDEAL_ROUGHNESS = 0.012
"""Physics takes over where it leaves µa no rougher than this. Empirical."""
_LEVEL_STD = 0.5
"""Of log µa, for a real scanner. An image of unknown scale hardly shows its level, so a network
gives about that of its training samples, and forecasts its error on those. This is the further
error on simulated samples whose µa is scaled by up to a factor of three either way."""
_BYTES_PER_VIEW_PIXEL, _BYTES_PER_IMAGE_PIXEL = 2048, 128
"""To allow for the layers of one pass, and for a plane with its outputs."""
_FOLLOWED = "by physics, between the images of one position"


@dataclass(frozen=True)
class _SharedScale:
    for_network: NetworkScale | None
    for_physics: StackScale | None
    """None unless physics explains every plane that was surveyed."""
    offset: Offset


def is_for_scanners(card: AnyCard) -> bool:
    """Whether a model gives µa in a real scanner's light, which physics can then follow."""
    return isinstance(card, AbsorptionCard) and card.beam_width_mm is not None


class NetworkEstimator:
    """An `Estimator` for the task "absorption"."""

    quantity = "absorption"
    scale_origin: Scale | None = "inferred"

    def __init__(
        self,
        name: str,
        network: Any,
        card: AbsorptionCard,
        image: xr.DataArray,
        settings: InferSettings,
    ) -> None:
        self._name, self._network, self._card, self._settings = name, network, card, settings
        self._check_image(image)
        self._shape, self._spacing = image.shape[-2:], square_pixel_size(image)
        self._reconstructed = read_provenance(image).reconstruction is not None
        self._passes = min(settings.samples or card.symmetries, card.symmetries)
        for_passes = _BYTES_PER_VIEW_PIXEL * math.prod(card.view_shape) * self._passes
        for_plane = _BYTES_PER_IMAGE_PIXEL * math.prod(self._shape)
        self.batch = images_at_once(str(next(network.parameters()).device), for_passes + for_plane)
        self._refines = card.physics_refines and self._passes > 1
        self.details: dict[str, str | int] = {"passes": self._passes, "medium": "found"}
        self._for_scanners = is_for_scanners(card)
        self.follow_changes = self._follow_changes if self._for_scanners else None

    def find_mask(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """The outline that the network finds. A layered sample fills the field."""
        if self._card.lit_from_top:
            return np.ones(self._shape, bool)
        return find_sample_mask(self._network, images, self._spacing)

    def find_scale(self, planes: Iterable[PlaneInput]) -> _SharedScale:
        """The mean of the planes' own scales, and the first one's offset from its mask."""
        planes = filter(_has_signal, planes)
        if (first := next(planes, None)) is None:
            return _SharedScale(None, None, NO_OFFSET)
        offset = self._offset(first)
        encodings = (self._encode([plane], offset) for plane in chain([first], planes))
        return self._mean_scale(encodings, offset)

    def estimate(
        self, planes: Sequence[PlaneInput], scale: _SharedScale | None
    ) -> list[PlaneEstimate | None]:
        """The network's estimates or, where physics explains an image, that of physics."""
        has_signal = [_has_signal(plane) for plane in planes]
        shown = list(compress(planes, has_signal))
        batches = [shown] if scale and shown else [[plane] for plane in shown]
        estimates = chain.from_iterable(self._estimate_batch(batch, scale) for batch in batches)
        return [next(estimates) if is_shown else None for is_shown in has_signal]

    def _estimate_batch(
        self, planes: list[PlaneInput], scale: _SharedScale | None
    ) -> list[PlaneEstimate]:
        """Planes that share a scale, or one alone."""
        offset = scale.offset if scale else self._offset(planes[0])
        encoding = self._encode(planes, offset)
        if scale is None and planes[0].known_mua is not None:
            scale = self._mean_scale([encoding], offset)
        for_network = scale.for_network if scale else None
        inferred = encoding.decode(None)
        outputs = inferred if for_network is None else encoding.decode(for_network.given)
        doubts = [self._doubts(encoding, number) for number in range(len(planes))]

        def finish(number: int) -> PlaneEstimate:
            viewed = encoding.planes[number]
            result = self._from_outputs(viewed, inferred[number], outputs[number], for_network)
            result = replace(result, doubts=doubts[number], refined=describe_move(offset))
            return self._refined(viewed, result, scale)

        return parallel_map(finish, range(len(planes)))

    def _refined(
        self, viewed: ViewedPlane, result: PlaneEstimate, scale: _SharedScale | None
    ) -> PlaneEstimate:
        """The network's estimate, with what the painted tissues and physics add to it."""
        plane = viewed.plane
        if self._for_scanners:
            result = fit_painted(
                plane, result, self._spacing, self._musp(plane), self._beam_width()
            )
        if self._for_scanners and plane.known_mua is None:
            result = result.widened(_LEVEL_STD)

        solution = None
        if scale is None and self._refines:
            solution = self._solve_ideal(viewed, scale=None)
        elif scale is not None and scale.for_physics is not None:
            solution = self._solve_ideal(viewed, scale.for_physics)
        if solution is None:
            return result
        physical = solution.as_estimate(plane.sample_mask, result.reliable)
        doubts = (*result.doubts, *physical.doubts)
        refined = "; ".join(filter(None, [result.refined, "by physics"]))
        return replace(physical, attention=result.attention, refined=refined, doubts=doubts)

    def _offset(self, plane: PlaneInput) -> Offset:
        """From its mask, of a simulated disc that the mask has cut out."""
        if self._passes == 1:  # one pass is for speed, and looking would double its time
            return NO_OFFSET
        values, mask = plane.values, plane.sample_mask
        is_cut_out = np.isfinite(values).all() and not values[~mask].any()
        if self._card.physics_refines and is_cut_out:
            return offset_from_mask(values, mask, self._spacing)
        return NO_OFFSET

    def _doubts(self, encoding: AugmentedEncoding, number: int) -> tuple[Doubt | None, ...]:
        view, plane = encoding.planes[number].view, encoding.planes[number].plane
        values, mask = np.nan_to_num(plane.values), plane.sample_mask
        of_band = doubt_low_frequencies(values, mask, self._spacing) if self._for_scanners else None
        # The checks of the outline need an image of pressure, with the right sign.
        if of_band and of_band.withholds:
            return (of_band,)
        if not looks_like_pressure(view.values[view.window.cut(mask)]):
            return (REVERSED_SIGN,)
        doubts = (of_band, *self._doubt_outline(plane))
        if self._for_scanners and not any(doubt and doubt.withholds for doubt in doubts):
            doubts = (*doubts, doubt_light(values, mask, self._spacing))
        if self._for_scanners and self._reconstructed:
            # Real scans are as unlike the simulations as noise is. The checks above tell more.
            return doubts
        if is_in_distribution(encoding.statistics[number], self._card, self._reconstructed):
            return doubts
        unfamiliar = Doubt(
            f"The image is unlike any that the model {self._name} was trained on",
            "check its sign, its mask and its pixel size, and that the sample and its light are "
            "as the model assumes; if it is from a scan, start from the signals; or else choose "
            "or train another model",
            withholds=True,
        )
        return (*doubts, unfamiliar)

    def _doubt_outline(self, plane: PlaneInput) -> tuple[Doubt | None, ...]:
        values, mask = np.nan_to_num(plane.values), plane.sample_mask
        if self._card.lit_from_top:
            return (doubt_surface(values, mask, self._spacing),)
        if plane.mask_is_given:
            of_mask = doubt_given_mask(self._network, values, mask, self._spacing)
        else:
            of_mask = doubt_found(values, mask, self._spacing)
        return doubt_field(values, mask), of_mask

    def _encode(self, planes: list[PlaneInput], offset: Offset) -> AugmentedEncoding:
        viewed = parallel_map(lambda plane: self._view(moved_back(plane, offset)), planes)
        return AugmentedEncoding(self._network, viewed, self._passes)

    def _view(self, plane: PlaneInput) -> ViewedPlane:
        if (pixels := plane.sample_mask.sum()) < _FEWEST_PIXELS:
            raise InputError(
                f"The sample has {pixels} pixels, too few to tell light from absorption; "
                "reconstruct with smaller pixels, and check the mask."
            )
        viewed = ViewedPlane(self._card, plane, self._spacing, self._settings.beam_width_mm)
        self._check_size(viewed)
        return viewed

    def _mean_scale(self, encodings: Iterable[AugmentedEncoding], offset: Offset) -> _SharedScale:
        scales, solutions = [], []
        all_ideal = self._refines
        for encoding in encodings:
            scales.append(encoding.scale(may_force=self._for_scanners))
            solution = self._solve_ideal(encoding.planes[0], scale=None) if all_ideal else None
            if solution is None:
                all_ideal = False
            else:
                solutions.append(solution)
        for_physics = median_scale(solutions) if all_ideal else None
        return _SharedScale(NetworkScale(*np.mean(scales, axis=0).tolist()), for_physics, offset)

    def _from_outputs(
        self,
        viewed: ViewedPlane,
        inferred: NetworkOutputs,
        outputs: NetworkOutputs,
        scale: NetworkScale | None,
    ) -> PlaneEstimate:
        """From the outputs at the scale that the plane itself suggests, and at the given one."""
        plane, factors = viewed.plane, self._card.std_factors
        # A stack's inferred scale is itself an estimate, so only a pin narrows the errors.
        forecast = inferred if plane.known_mua is None else outputs
        std = np.hypot(factors.pixel * np.exp(forecast.log_error), outputs.std_over_passes)
        shared_std = np.minimum(factors.tissue_mean * np.exp(forecast.log_tissue_error), std)
        log_mua = outputs.log_mua
        if self._refines:
            log_mua = pool_over_tissues(log_mua, std, self._spacing).astype(np.float32)
        forced = scale.forced if scale else 0.0
        mua = np.exp(log_mua + forced)
        estimate = PlaneEstimate(
            estimate=mua,
            uncertainty=mua * std,
            shared_uncertainty=mua * shared_std,
            reliable=(std < MOST_RELATIVE_STD) & np.isfinite(plane.values),
            mask=plane.sample_mask,
            attention=viewed.enlarge(inferred.attention) if self._settings.attention else None,
        )
        # The network may have erred in the pinned tissue alone, or in all of them.
        return estimate.widened(abs(forced)) if forced else estimate

    def _solve_ideal(self, viewed: ViewedPlane, scale: StackScale | None) -> Solution | None:
        """The inversion with fitted light, if the image is ideal and that explains it."""
        plane = viewed.plane
        values, inside = plane.values, plane.sample_mask
        if not np.all(values[inside] > 0) or np.any(values[~inside]):
            return None
        optics = PlaneOptics(viewed.musp * inside, self._spacing, light=None)
        solution = solve_plane(values, optics, scale, plane.known_mua)
        return solution if solution.roughness < _IDEAL_ROUGHNESS else None

    def _follow_changes(self, first_plane: PlaneInput, first: PlaneEstimate) -> PlaneFunction:
        values, musp = np.nan_to_num(first_plane.values), self._musp(first_plane)
        baseline = Baseline(values, first.estimate, musp, self._spacing, self._beam_width())

        def follow(plane: PlaneInput) -> PlaneEstimate | None:
            inside = first.mask & plane.sample_mask
            values = np.nan_to_num(plane.values)
            if not values[inside].any():
                return None
            change = baseline.change(values, self._musp(plane))
            changed = first.scaled(np.where(inside, change.factor, np.nan))
            return replace(
                changed.widened(change.std),
                spectral_uncertainty=changed.estimate * change.std,
                too_changed=change.excess,
                reliable=first.reliable & inside & np.isfinite(plane.values),
                mask=inside,
                refined="; ".join(filter(None, [first.refined, _FOLLOWED])),
            )

        return follow

    def _musp(self, plane: PlaneInput) -> float:
        return float(plane.musp or _geometric_mean(self._card.musp))

    def _beam_width(self) -> float:
        return self._settings.beam_width_mm or _geometric_mean(self._card.beam_width_mm)

    def _check_image(self, image: xr.DataArray) -> None:
        card, provenance = self._card, read_provenance(image)
        probe, beam_width = provenance.acquisition.summary, self._settings.beam_width_mm
        if provenance.acquisition.measured and card.simulated_only:
            raise InputError(
                f"The image was measured, and the model {self._name} assumes the idealised light "
                "of a simulation; use the model ring."
            )
        if (probe and probe.linear) or (card.lit_from_top and provenance.reconstruction):
            knows = "ideal pressure" if card.lit_from_top else "ring and arc scanners"
            raise InputError(
                f"The image is from {probe.description if probe else 'a scan'}, and "
                f"the model {self._name} knows only {knows}; use ring for a ring or an arc, and "
                "visibility, which gives structure, for a linear probe."
            )
        if beam_width and not (card.beam_width_mm and _within(beam_width, card.beam_width_mm)):
            raise InputError(
                f"The model {self._name} does not know beams {beam_width:g} mm wide; use the "
                "inversion by physics, or train a model on a set from qpat simulate --kind ring "
                f"--beam-width-mm {beam_width:g}."
            )
        require_quantitative(image)

    def _check_size(self, viewed: ViewedPlane) -> None:
        card, view = self._card, viewed.view
        if not card.medium_mm:
            return
        width = view.window.columns * self._spacing
        fill = viewed.plane.sample_mask.sum() / view.values.size
        wrong_shape = card.lit_from_top and fill < _LEAST_FILL
        if wrong_shape or not _within(width * viewed.stretch, card.medium_mm):
            low, high = np.divide(card.medium_mm, viewed.stretch)
            depth = ", by half as deep" if card.lit_from_top else ""
            raise InputError(
                f"The sample is {width:.3g} mm wide and the model {self._name} knows {low:.3g} to "
                f"{high:.3g} mm{depth}; check the pixel size ({self._spacing:g} mm) and the mask, "
                f"or train a model on a set from qpat simulate --width-mm {width:.3g}."
            )


def _has_signal(plane: PlaneInput) -> bool:
    return bool(np.nan_to_num(plane.values[plane.sample_mask]).any())


def _within(value: float, trained: Range) -> bool:
    least, greatest = trained
    return least / _SIZE_TOLERANCE <= value <= greatest * _SIZE_TOLERANCE


def _geometric_mean(trained: Any) -> float:
    return float(np.sqrt(np.prod(trained)))
