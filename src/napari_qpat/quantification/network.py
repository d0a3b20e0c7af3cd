"""µa with its uncertainty, from EAPNet and, where an image is ideal, from physics too."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance
from ..data.stacks import Plane, evenly_sampled, group_by_position, group_by_scale
from ..errors import InputError
from ..learning.familiarity import is_familiar, looks_like_pressure
from ..runtime.progress import track
from ..settings.absorption import InferSettings
from .changes import Baseline
from .encoding import AugmentedEncoding
from .inversion import variables
from .model import Model
from .newton import PlaneOptics, Solution, solve_plane
from .pooling import pool_over_tissues
from .priors import OpticalPriors
from .result import UNRELIABLE, ResultBuilder
from .sample_mask import sample_masks

_SIZE_TOLERANCE = 1.35
"""How far beyond the sizes of training a medium or a beam may be."""
_Seen = tuple[AugmentedEncoding, np.ndarray | None]
"""A plane, and its known µa, which is 0 where there is none."""
_FEWEST_PIXELS = 200
_IDEAL = 0.012
"""Physics takes over where it leaves µa no rougher than this."""


class AbsorptionModel(Model):
    """See `Model.predict`."""

    def _fill(
        self,
        result: ResultBuilder,
        image: xr.DataArray,
        spacing: float,
        mask: ArrayLike | None,
        labels: ArrayLike | None,
        options: InferSettings,
    ) -> dict[str, Any]:
        self._check(image, options)
        known, pinned = OpticalPriors(image, options, labels), bool(options.known_mua)
        turns = min(options.samples or 8, self.card.symmetries)
        medium_of = sample_masks(image, mask, self._network, self.card, self.device)
        refined = ""

        def see(place: list[Plane]) -> _Seen | None:
            """The mean of a few of a place's planes; of those with known µa, if it has any."""
            chosen = evenly_sampled([p for p in place if pinned and known.mua(p).any()] or place)
            values, medium = np.mean([known.pressure(p) for p in chosen], 0), medium_of(chosen[0])
            if not np.nan_to_num(values[medium]).any():
                return None
            if medium.sum() < _FEWEST_PIXELS:
                raise InputError(
                    f"The medium has {medium.sum()} pixels, too few to tell light from "
                    "absorption; reconstruct with smaller pixels, and check the mask."
                )
            musp = options.musp and options.musp * np.mean([*map(known.scattering, chosen)]).item()
            optics = spacing, musp, options.beam_width_mm
            passes = AugmentedEncoding(self._network, self.card, values, medium, *optics, turns)
            self._check_size(passes)
            return passes, known.mua(chosen[0]) if pinned else None

        for group in group_by_scale(image):
            if not result.wanted(group):
                continue
            # Only the model for real scanners has light that `Baseline` can follow.
            places = (
                group_by_position(image, group) if self.card.beam_width_mm else [[p] for p in group]
            )
            log_scale, exact_scale, ideal = (
                None,
                None,
                self.card.physics_refines and options.samples != 1,
            )
            if pinned or len(places) > 1:
                judges = set(known.surveyed(group))
                surveyed = filter(None, (see(place) for place in places if judges & set(place)))
                log_scale, exact_scale = _scales(surveyed, ideal)
                ideal = exact_scale is not None
            for place in track("Estimating µa", [one for one in places if result.wanted(one)]):
                if (both := see(place)) is None:
                    continue
                seen = both[0]
                planes = self._estimate(
                    seen,
                    log_scale,
                    pinned,
                    options.attention,
                    bool(read_provenance(image).reconstruction),
                )
                if solution := ideal and _physics(seen, exact_scale, None):
                    planes |= variables(solution, seen.medium, planes["reliable"])
                    refined = "by physics"
                each: Iterable[tuple[Plane, dict[str, np.ndarray]]] = [(place[0], planes)]
                if len(place) > 1:
                    refined = "by physics, between the images of one position"
                    each = self._changed(seen, planes, result.wanted(place), known, medium_of)
                for plane, values in each:
                    result.add(
                        plane, **values | ({"pinned": known.mua(plane) > 0} if pinned else {})
                    )
        found = "found" if mask is None else "given"
        return known.statement() | {"passes": turns, "medium": found, "refined": refined}

    def _changed(
        self,
        seen: AugmentedEncoding,
        mean: dict[str, np.ndarray],
        wanted: list[Plane],
        known: OpticalPriors,
        medium_of: Callable[[Plane], np.ndarray],
    ) -> Iterator[tuple[Plane, dict[str, np.ndarray]]]:
        """The variables of each plane of a place, from those of its mean image."""
        settings = known.settings
        beam = settings.beam_width_mm or float(np.sqrt(np.prod(self.card.beam_width_mm or 1)))
        baseline = Baseline(
            np.nan_to_num(seen.values), mean["estimate"], seen.musp, seen.spacing, beam
        )
        for plane in track("Following changes", wanted):
            values, medium = known.pressure(plane), seen.medium & medium_of(plane)
            if not np.nan_to_num(values[medium]).any():
                continue
            musp = settings.musp * known.scattering(plane) if settings.musp else seen.musp
            factor = np.where(medium, baseline.factor(np.nan_to_num(values), musp), np.nan)
            scaled = {
                name: mean[name] * factor
                for name in ("estimate", "uncertainty", "shared_uncertainty")
            }
            yield (
                plane,
                mean
                | scaled
                | {"reliable": mean["reliable"] & medium & np.isfinite(values), "mask": medium},
            )

    def _check(self, image: xr.DataArray, options: InferSettings) -> None:
        card, width = self.card, options.beam_width_mm
        if options.scatter_power and not options.musp:
            raise InputError("scatter_power needs a µs′ to start from; give musp too.")
        provenance = read_provenance(image)
        probe = provenance.acquisition.summary
        if provenance.acquisition.measured and card.simulated_only:
            raise InputError(
                f"The image was measured, and the model {self.name} assumes the idealised light "
                "of a simulation; use the model ring."
            )
        if (probe and probe.linear) or (card.lit_from_top and provenance.reconstruction):
            knows = "ideal pressure" if card.lit_from_top else "ring and arc scanners"
            raise InputError(
                f"The image is from {probe.description if probe else 'a scan'}, and "
                f"the model {self.name} knows only {knows}; use ring for a ring or an arc, and "
                "visibility, which gives structure, for a linear probe."
            )
        if width and not (card.beam_width_mm and _within(width, card.beam_width_mm)):
            raise InputError(
                f"The model {self.name} does not know beams {width:g} mm wide; use qpat invert, or "
                f"train on qpat simulate --kind ring --beam-width-mm {width:g}."
            )

    def _check_size(self, seen: AugmentedEncoding) -> None:
        card, width = self.card, seen.view.window.columns * seen.spacing
        squat = seen.medium.sum() < 0.75 * seen.view.values.size and card.lit_from_top
        if card.medium_mm and (squat or not _within(width * seen.stretch, card.medium_mm)):
            low, high = np.divide(card.medium_mm, seen.stretch)
            raise InputError(
                f"The medium is {width:.3g} mm wide and the model {self.name} knows {low:.3g} to "
                f"{high:.3g} mm{', by half as deep' * card.lit_from_top}; check the pixel size "
                f"({seen.spacing:g} mm) and the mask, or train on qpat simulate --width-mm "
                f"{width:.3g}."
            )

    def _estimate(
        self,
        seen: AugmentedEncoding,
        log_scale: float | None,
        pinned: bool,
        attention: bool,
        reconstructed: bool,
    ) -> dict[str, np.ndarray]:
        """The variables of one plane."""
        own, attended = seen.decoded(None)
        scaled = own if log_scale is None else seen.decoded(log_scale)[0]
        # A stack's inferred scale is itself an estimate, so the errors stay those without it.
        forecast = np.exp((scaled if pinned else own)[1:3])
        spread = np.hypot(self.card.calibration[0] * forecast[0], scaled[3])
        shared = np.minimum(self.card.calibration[1] * forecast[1], spread)
        if self.card.physics_refines and len(seen.encoding.medium) > 1:
            scaled[0] = pool_over_tissues(scaled[0], spread, seen.spacing)
        mua, familiar = np.exp(scaled[0]), is_familiar(seen.encoding, self.card, reconstructed)
        familiar &= looks_like_pressure(seen.view.values[seen.view.window.cut(seen.medium)])
        return {
            "estimate": mua,
            "uncertainty": mua * spread,
            "shared_uncertainty": mua * shared,
            "reliable": (spread < UNRELIABLE) & np.isfinite(seen.values) & familiar,
            "mask": seen.medium,
        } | ({"attention": seen.enlarged(attended)} if attention else {})


def _within(value: float, known: tuple[float, float]) -> bool:
    return known[0] / _SIZE_TOLERANCE <= value <= known[1] * _SIZE_TOLERANCE


def _scales(surveyed: Iterable[_Seen], ideal: bool) -> tuple[float | None, float | None]:
    """A stack's scale: its logarithm for the network and, if all is `ideal`, for physics."""
    scales, exact = [], []
    for seen, known in surveyed:
        scales.append(seen.log_scale(known))
        solution = _physics(seen, None, known) if ideal else None
        ideal = solution is not None
        exact += [solution.scale] if solution else []
    return (
        float(np.mean(scales)) if scales else None,
        float(np.median(exact)) if ideal and exact else None,
    )


def _physics(
    seen: AugmentedEncoding, scale: float | None, known: np.ndarray | None
) -> Solution | None:
    """The inversion with fitted light, if the image is ideal and that explains it."""
    if not np.all(seen.values[seen.medium] > 0) or np.any(seen.values[~seen.medium]):
        return None
    sample = PlaneOptics(seen.musp * seen.medium, seen.spacing, None)
    solution = solve_plane(seen.values, sample, scale, known)
    return solution if solution.roughness < _IDEAL else None
