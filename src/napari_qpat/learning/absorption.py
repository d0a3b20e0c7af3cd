"""µa with its uncertainty, from EAPNet and, where an image is ideal, from physics too."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import xarray as xr
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.progress import track
from ..core.results import UNRELIABLE, Plane, Result, sharing_a_scale
from ..core.settings import InferSettings
from ..optics.inversion import variables
from ..optics.known import Known, shortfall
from ..optics.newton import Sample, Solution, solve_plane
from .eapnet import Encoding
from .familiarity import is_familiar, traits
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
        known, turns = (
            Known(image, options, labels),
            min(options.samples or 8, self.card.symmetries),
        )
        medium_of = media_of(image, mask, self._network, self.card, self.device)
        refined = []

        @lru_cache(maxsize=1)
        def see(plane: Plane) -> _Seen | None:
            return self._see(known.pressure(plane), medium_of(plane), spacing, known, plane, turns)

        for group in sharing_a_scale(image):
            if not (wanted := result.wanted(group)):
                continue
            log_scale, exact_scale = None, None
            ideal = self.card.physics_refines and options.samples != 1
            if options.known_mua or len(group) > 1:
                scales, solved = [], []
                for plane in known.surveyed(group):
                    if seen := see(plane):
                        pins = known.mua(plane) if options.known_mua else None
                        scales.append(self._scale(seen, pins))
                        solved.append(_physics(seen, spacing, None, pins) if ideal else None)
                log_scale = float(np.mean(scales)) if scales else None
                if ideal := bool(solved) and all(solved):
                    exact_scale = float(np.median([one.scale for one in solved if one]))
            for plane in track("Estimating µa", wanted):
                if (seen := see(plane)) is None:
                    continue
                planes = self._estimate(seen, log_scale, bool(options.known_mua), options.attention)
                if solution := ideal and _physics(seen, spacing, exact_scale, None):
                    planes |= variables(solution, seen.medium, planes["reliable"])
                    refined.append(plane)
                if options.known_mua:
                    planes["pinned"] = known.mua(plane) > 0
                result.add(plane, **planes)
        found = "found" if mask is None else "given"
        return known.statement() | {
            "passes": turns,
            "medium": found,
            "refined": "by physics" * bool(refined),
        }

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
        known: Known,
        plane: Plane,
        turns: int,
    ) -> _Seen | None:
        """Light is the same if lengths and 1/µ grow together, which brings any µs′ into range."""
        if not np.nan_to_num(values[medium]).any():
            return None
        card, settings = self.card, known.settings
        musp = settings.musp and settings.musp * known.scattering(plane)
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
        beam = settings.beam_width_mm and settings.beam_width_mm * stretch
        optics = optics_of(told if card.musp[0] < card.musp[1] else None, beam).to(self.device)
        return _Seen(
            values, medium, view, self._network.encode(batch, optics), stretch, musp or card.musp[0]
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
        self, seen: _Seen, log_scale: float | None, pinned: bool, attention: bool
    ) -> dict[str, np.ndarray]:
        """The variables of one plane."""
        own, attended = self._decode(seen, None)
        passes = own if log_scale is None else self._decode(seen, log_scale)[0]
        # A stack's inferred scale is itself an estimate, so the errors stay those without it.
        forecast = np.exp((passes if pinned else own)[:, 1:].mean(0))
        spread = np.hypot(self.card.calibration[0] * forecast[0], passes[:, 0].std(0))
        shared = np.minimum(self.card.calibration[1] * forecast[1], spread)
        mua = np.exp(passes[:, 0].mean(0))
        typical = torch.tensor([np.nanmean(own[:, 1])])
        found = traits(
            seen.view.channels[None], seen.encoding.log_scale.mean(0, True).cpu(), typical
        )
        planes = {
            "estimate": mua,
            "uncertainty": mua * spread,
            "shared_uncertainty": mua * shared,
            "reliable": (spread < UNRELIABLE)
            & np.isfinite(seen.values)
            & is_familiar(found[0].numpy(), self.card),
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
