"""µa with its uncertainty, from EAPNet and, where an image is ideal, from physics too."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import xarray as xr
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.progress import track
from ..core.results import UNRELIABLE, Plane, Result, by_place, sharing_a_scale, spread_out
from ..core.settings import InferSettings
from ..optics.changes import Baseline
from ..optics.inversion import variables
from ..optics.known import Known, shortfall
from ..optics.newton import Sample, Solution, solve_plane
from .eapnet import Encoding
from .familiarity import is_familiar
from .medium import media_of
from .model import Model
from .view import View, optics_of, pixel_features, resized, turned, turned_back, view_of

_SIZE_TOLERANCE = 1.35
"""How far beyond the sizes of training a medium or a beam may be."""
_IDEAL = 0.012
"""Physics takes over where it leaves µa no rougher than this."""


@dataclass(frozen=True)
class _Seen:
    """One plane, encoded once for each pass."""

    values: np.ndarray
    medium: np.ndarray
    view: View
    encoding: Encoding
    stretch: float
    """µs′ over the one that the network is told: lengths grow by this, and µa shrinks."""
    musp: float
    pins: np.ndarray | None = None
    """Known µa, and 0 elsewhere."""

    @property
    def offset(self) -> float:
        """From the logarithm of the image's scale to that of the view's."""
        return float(np.log(self.view.level / self.stretch))


class AbsorptionModel(Model):
    """See `Model.predict`."""

    def _fill(
        self,
        result: Result,
        image: xr.DataArray,
        spacing: float,
        mask: ArrayLike | None,
        labels: ArrayLike | None,
        options: InferSettings,
    ) -> dict[str, Any]:
        self._check(image, options)
        known, pinned = Known(image, options, labels), bool(options.known_mua)
        turns = min(options.samples or 8, self.card.symmetries)
        medium_of = media_of(image, mask, self._network, self.card, self.device)
        refined = ""

        def see(place: list[Plane]) -> _Seen | None:
            """The mean of a few of a place's planes; of those with known µa, if it has any."""
            chosen = spread_out([p for p in place if pinned and known.mua(p).any()] or place)
            values = np.mean([known.pressure(plane) for plane in chosen], 0)
            musp = options.musp and options.musp * float(
                np.mean([known.scattering(p) for p in chosen])
            )
            seen = self._see(
                values, medium_of(chosen[0]), spacing, musp, options.beam_width_mm, turns
            )
            return seen and replace(seen, pins=known.mua(chosen[0]) if pinned else None)

        for group in sharing_a_scale(image):
            if not result.wanted(group):
                continue
            # Only the model for real scanners has light that `Baseline` can follow.
            places = by_place(image, group) if self.card.beam_width_mm else [[p] for p in group]
            log_scale, exact_scale, ideal = (
                None,
                None,
                self.card.physics_refines and options.samples != 1,
            )
            if pinned or len(places) > 1:
                judges = set(known.surveyed(group))
                surveyed = filter(None, (see(place) for place in places if judges & set(place)))
                log_scale, exact_scale = self._scales(surveyed, spacing, ideal)
                ideal = exact_scale is not None
            for place in track("Estimating µa", [one for one in places if result.wanted(one)]):
                if (seen := see(place)) is None:
                    continue
                planes = self._estimate(
                    seen, log_scale, pinned, options.attention, "method" in image.attrs
                )
                if solution := ideal and _physics(seen, spacing, exact_scale, None):
                    planes |= variables(solution, seen.medium, planes["reliable"])
                    refined = "by physics"
                each: Iterable[tuple[Plane, dict[str, np.ndarray]]] = [(place[0], planes)]
                if len(place) > 1:
                    refined = "by physics, between the images of one position"
                    each = self._changed(
                        seen, planes, result.wanted(place), known, medium_of, spacing
                    )
                for plane, values in each:
                    result.add(
                        plane, **values | ({"pinned": known.mua(plane) > 0} if pinned else {})
                    )
        found = "found" if mask is None else "given"
        return known.statement() | {"passes": turns, "medium": found, "refined": refined}

    def _scales(
        self, surveyed: Iterable[_Seen], spacing: float, ideal: bool
    ) -> tuple[float | None, float | None]:
        """A stack's scale: its logarithm for the network and, if all is `ideal`, for physics."""
        scales, solved = [], []
        for seen in surveyed:
            scales.append(self._scale(seen, seen.pins))
            solved.append(_physics(seen, spacing, None, seen.pins) if ideal else None)
        exact = (
            float(np.median([one.scale for one in solved if one]))
            if solved and all(solved)
            else None
        )
        return float(np.mean(scales)) if scales else None, exact

    def _changed(
        self,
        seen: _Seen,
        mean: dict[str, np.ndarray],
        wanted: list[Plane],
        known: Known,
        medium_of: Callable[[Plane], np.ndarray],
        spacing: float,
    ) -> Iterator[tuple[Plane, dict[str, np.ndarray]]]:
        """The variables of each plane of a place, from those of its mean image."""
        settings = known.settings
        beam = settings.beam_width_mm or _middle(self.card.beam_width_mm)
        baseline = Baseline(np.nan_to_num(seen.values), mean["estimate"], seen.musp, spacing, beam)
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
        if image.attrs.get("origin") == "measured" and card.simulated_only:
            raise InputError(
                f"The image was measured, and the model {self.name} assumes the idealised light "
                "of a simulation; use the model ring."
            )
        if image.attrs.get("probe_shape") == "line" or (
            card.lit_from_top and "method" in image.attrs
        ):
            knows = "ideal pressure" if card.lit_from_top else "ring and arc scanners"
            raise InputError(
                f"The image is from {image.attrs.get('probe', 'a linear probe')}, and "
                f"the model {self.name} knows only {knows}; use ring for a ring or an arc, and "
                "visibility, which gives structure, for a linear probe."
            )
        if width and not (card.beam_width_mm and _within(width, card.beam_width_mm)):
            raise InputError(
                f"The model {self.name} does not know beams {width:g} mm wide; use qpat invert, or "
                f"train on qpat simulate --kind ring --beam-width-mm {width:g}."
            )

    def _see(
        self,
        values: np.ndarray,
        medium: np.ndarray,
        spacing: float,
        musp: float | None,
        beam: float | None,
        turns: int,
    ) -> _Seen | None:
        """Light is the same if lengths and 1/µ grow together, which brings any µs′ into range."""
        if not np.nan_to_num(values[medium]).any():
            return None
        card = self.card
        told = musp and float(np.clip(musp, *card.musp))
        stretch = musp / told if musp and told else 1.0
        view = view_of(np.nan_to_num(values), medium, spacing * stretch, card)
        width = view.window.columns * spacing
        squat = medium.sum() < 0.75 * view.values.size and card.lit_from_top
        if card.medium_mm and (squat or not _within(width * stretch, card.medium_mm)):
            low, high = np.divide(card.medium_mm, stretch)
            raise InputError(
                f"The medium is {width:.3g} mm wide and the model {self.name} knows {low:.3g} to "
                f"{high:.3g} mm{', by half as deep' * card.lit_from_top}; check the pixel size "
                f"({spacing:g} mm) and the mask, or train on qpat simulate --width-mm {width:.3g}."
            )
        views = np.stack([turned(view.channels.numpy(), turn) for turn in range(turns)])
        batch = torch.from_numpy(views).to(self.device, memory_format=torch.channels_last)
        beam = beam and beam * stretch
        optics = optics_of(told if card.musp[0] < card.musp[1] else None, beam).to(self.device)
        return _Seen(
            values,
            medium,
            view,
            self._network.encode(batch, optics),
            stretch,
            musp or _middle(card.musp),
        )

    def _scale(self, seen: _Seen, known: np.ndarray | None) -> float:
        """The logarithm of one plane's scale: inferred, or such that its known µa comes out."""
        log_scale = seen.encoding.log_scale.mean().item() - seen.offset
        if known is None:
            return log_scale
        slope, before = 1.0, None
        for _ in range(4):
            lacking = shortfall(np.exp(self._decode(seen, log_scale)[0][:, 0].mean(0)), known)
            if before and abs(before[1]) > 1e-3:
                slope = float(np.clip((before[1] - lacking) / (log_scale - before[0]), 0.4, 3))
            before, log_scale = (log_scale, lacking), log_scale + lacking / slope
        return log_scale

    def _estimate(
        self,
        seen: _Seen,
        log_scale: float | None,
        pinned: bool,
        attention: bool,
        reconstructed: bool,
    ) -> dict[str, np.ndarray]:
        """The variables of one plane."""
        own, attended = self._decode(seen, None)
        passes = own if log_scale is None else self._decode(seen, log_scale)[0]
        # A stack's inferred scale is itself an estimate, so the errors stay those without it.
        forecast = np.exp((passes if pinned else own)[:, 1:].mean(0))
        spread = np.hypot(self.card.calibration[0] * forecast[0], passes[:, 0].std(0))
        shared = np.minimum(self.card.calibration[1] * forecast[1], spread)
        mua = np.exp(passes[:, 0].mean(0))
        familiar = is_familiar(seen.encoding, self.card, reconstructed)
        planes = {
            "estimate": mua,
            "uncertainty": mua * spread,
            "shared_uncertainty": mua * shared,
            "reliable": (spread < UNRELIABLE) & np.isfinite(seen.values) & familiar,
            "mask": seen.medium,
        }
        if attention:
            planes["attention"] = _placed(seen, resized(attended, seen.view.values.shape).numpy())[
                0
            ]
        return planes

    def _decode(self, seen: _Seen, log_scale: float | None) -> tuple[np.ndarray, np.ndarray]:
        """The network's three outputs for each pass, on the image's pixels; and its attention."""
        scale, given = seen.encoding.log_scale, log_scale is not None
        if log_scale is not None:
            scale = torch.full_like(scale, log_scale + seen.offset)
        hidden, attention = self._network.decode(
            seen.encoding, scale, torch.full_like(scale, given)
        )
        outputs = []
        for turn in range(len(hidden)):
            values = torch.from_numpy(turned(seen.view.values, turn)).to(self.device)
            here = F.interpolate(hidden[turn, None], tuple(values.shape), mode="bilinear")
            pixels = pixel_features(values.view(1, -1), self.card.noise_floor)
            predicted = self._network.predict(here.flatten(2).mT, pixels, scale[turn, None])
            outputs.append(
                turned_back(predicted[0].T.reshape(3, *values.shape).cpu().numpy(), turn)
            )
        passes = _placed(seen, np.stack(outputs))
        passes[:, 0] += np.log(seen.stretch)
        maps = [turned_back(one, turn) for turn, one in enumerate(attention.cpu().numpy())]
        return passes, np.mean(maps, 0)


def _placed(seen: _Seen, planes: np.ndarray) -> np.ndarray:
    """Planes of the window on the whole image, with NaN outside the medium."""
    theirs, own = seen.view.window.overlap(seen.medium.shape)
    whole = np.full((*planes.shape[:-2], *seen.medium.shape), np.nan, np.float32)
    np.copyto(
        whole[..., theirs[0], theirs[1]], planes[..., own[0], own[1]], where=seen.medium[theirs]
    )
    return whole


def _middle(span: tuple[float, float] | None) -> float:
    return float(np.sqrt(np.prod(span or 1)))


def _within(value: float, known: tuple[float, float]) -> bool:
    return known[0] / _SIZE_TOLERANCE <= value <= known[1] * _SIZE_TOLERANCE


def _physics(
    seen: _Seen, spacing: float, scale: float | None, known: np.ndarray | None
) -> Solution | None:
    """The inversion with fitted light, if the image is ideal and that explains it."""
    if not np.all(seen.values[seen.medium] > 0) or np.any(seen.values[~seen.medium]):
        return None
    solution = solve_plane(
        seen.values, Sample(seen.musp * seen.medium, spacing, None), scale, known
    )
    return solution if solution.roughness < _IDEAL else None
