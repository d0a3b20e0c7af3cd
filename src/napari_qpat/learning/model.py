"""A trained model, and µa with its uncertainty from an image."""

import json
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import xarray as xr
from numpy.typing import ArrayLike

from ..core.device import choose_device, describe_device
from ..core.errors import InputError
from ..core.images import described, laid_on, planes, square_pixel_size
from ..core.limits import require_memory
from ..core.progress import track
from ..core.settings import InferSettings, default
from .card import checksum, model_path, read_card
from .eapnet import Encoding
from .medium import find_medium
from .storage import load_network
from .view import View, pixel_features, turned, turned_back, view_of

_SYMMETRIES = 8
_SURVEYED = 8
"""At most this many images, spread through a stack, set its scale or a position's mask."""
_SIZE_TOLERANCE = 1.35
"""How far beyond the sizes of training a medium may be."""
_UNRELIABLE = 1.0
"""A pixel whose standard deviation exceeds this share of its value says nothing."""


def load_model(name: str | Path, device: str = default(InferSettings, "device")) -> "Model":
    """Load a shipped model by name, or a model file. No code is run from the file."""
    path = model_path(name)
    return _cached(path.resolve(), checksum(path), choose_device(device))


@lru_cache(maxsize=4)
def _cached(path: Path, sha256: str, device: str) -> "Model":
    return Model(path, sha256, device)


class Model:
    """A network with its `card`, on a `device`."""

    def __init__(self, path: Path, sha256: str, device: str) -> None:
        self.name, self.checksum, self.device = path.stem, sha256, device
        self.card = read_card(path)
        self._network = load_network(path, self.card).to(device).eval()

    def __repr__(self) -> str:
        return f"Model({self.name!r} on {self.device}: assumes {self.card.assumes})"

    @torch.inference_mode()
    def predict(
        self, image: xr.DataArray, mask: ArrayLike | None = None, samples: int | None = None
    ) -> xr.Dataset:
        """Estimate µa in 1/mm.

        Parameters
        ----------
        image
            Initial pressure, at any overall scale. All images of a stack are taken to share one.
        mask
            Non-zero in the medium. By default it is found, once for each position of a stack.
        samples
            The number of passes, each on the image turned or mirrored another way, up to the
            eight that there are. 1 is a single pass.

        Returns
        -------
        Dataset
            `estimate`; `uncertainty`, one standard deviation; `shared_uncertainty`, the part of
            it that a tissue's pixels have in common; `reliable`; and `mask`. Outside the mask,
            values are NaN.
        """
        turns = min(InferSettings(samples=samples).samples or _SYMMETRIES, _SYMMETRIES)
        spacing = square_pixel_size(image)
        self._check_quantity(image)
        require_memory(
            14 * image.size + 600 * np.prod(image.shape[-2:]), "The result", "use fewer frames"
        )
        medium = self._media(image) if mask is None else laid_on(mask, image, "mask") != 0
        result = np.full((3, *image.shape), np.nan, np.float32)
        reliable = np.zeros(image.shape, bool)

        def view(plane: tuple[int, ...]) -> View | None:
            values = _finite(image, plane)
            if not values[medium[plane]].any():
                return None
            return view_of(
                values, medium[plane], spacing, self.card.view_shape, self.card.noise_floor
            )

        for group in _sharing_a_scale(image):
            log_scale = None
            if len(group) > 1:
                surveyed = filter(None, map(view, _spread_out(group)))
                scales = [
                    self._encode(v, turns).log_scale.mean().item() - np.log(v.level)
                    for v in surveyed
                ]
                log_scale = float(np.mean(scales)) if scales else None
            for plane in track("Estimating µa", group):
                if (seen := view(plane)) is None:
                    continue
                self._check_size(seen, spacing)
                theirs, own = seen.window.overlap(image.shape[-2:])
                log_mua, spread, shared = self._passes(seen, turns, log_scale)[:, *own]
                mua = np.where(medium[plane][theirs], np.exp(log_mua), np.nan)
                np.moveaxis(result, 0, -3)[plane][:, theirs[0], theirs[1]] = (
                    mua,
                    mua * spread,
                    mua * np.minimum(shared, spread),
                )
                reliable[plane][theirs] = spread < _UNRELIABLE
                reliable[plane] &= medium[plane] & np.isfinite(np.asarray(image.data[plane]))
        if np.isnan(result[0]).all():
            raise InputError(
                "The image is blank within the mask; give one with signal in the medium."
            )
        return self._dataset(image, result, reliable, medium, turns, mask is None)

    def _check_quantity(self, image: xr.DataArray) -> None:
        wanted, attrs = self.card.input_quantity, image.attrs
        if attrs.get("quantity", wanted) != wanted:
            raise InputError(
                f"The image holds {attrs['quantity']} and the model {self.name} takes {wanted}; "
                "reconstruct it with das, output pressure, or with fista."
            )
        if attrs.get("probe_shape") == "line":
            raise InputError(
                f"The image is from a linear probe, and the model {self.name} knows only ring and "
                "arc scanners; use a model that was trained for this probe."
            )
        if attrs.get("origin") == "measured" and self.card.simulated_only:
            raise InputError(
                f"The image was measured, and the model {self.name} assumes the idealised light "
                "of a simulation; use the model ring."
            )

    def _check_size(self, view: View, spacing: float) -> None:
        width, (low, high) = view.window.columns * spacing, self.card.medium_mm
        if not low / _SIZE_TOLERANCE <= width <= high * _SIZE_TOLERANCE:
            raise InputError(
                f"The medium is {width:.3g} mm wide and the model {self.name} knows {low:g} to "
                f"{high:g} mm; check the pixel size ({spacing:g} mm) and the mask."
            )

    def _media(self, image: xr.DataArray) -> np.ndarray:
        """One mask for all images at a position; without positions, for each frame."""
        groups: dict[object, list[tuple[int, ...]]] = {}
        for plane in planes(image):
            frame = plane[0] if "frame" in image.dims else 0
            known = "frame" in image.dims and "position" in image.coords
            key = round(float(image["position"].values[frame]), 2) if known else frame
            groups.setdefault(key, []).append(plane)
        media = np.zeros(image.shape, bool)
        for group in track("Finding the medium", list(groups.values())):
            images = (_finite(image, plane) for plane in _spread_out(group))
            total = np.sum([values / (abs(values).max() or 1) for values in images], 0)
            if total.any():
                found = find_medium(self._network, total, self.device)
                for plane in group:
                    media[plane] = found
        return media

    def _encode(self, view: View, turns: int) -> Encoding:
        views = np.stack([turned(view.channels.numpy(), turn) for turn in range(turns)])
        batch = torch.from_numpy(views).to(self.device, memory_format=torch.channels_last)
        return self._network.encode(batch)

    def _passes(self, view: View, turns: int, log_scale: float | None) -> np.ndarray:
        """Log µa, its std and the shared part of that, on the window's own pixels."""
        seen = self._encode(view, turns)
        own = self._decode(view, seen, seen.log_scale, given=False)
        log_mua = own[:, 0]
        if log_scale is not None:
            # The stack's scale is itself an estimate, so the errors stay those without it.
            shared_scale = torch.full_like(seen.log_scale, log_scale + np.log(view.level))
            log_mua = self._decode(view, seen, shared_scale, given=True)[:, 0]
        spreads = np.exp(own[:, 1:].mean(0)) * np.reshape(self.card.calibration, (2, 1, 1))
        return np.stack([log_mua.mean(0), np.hypot(spreads[0], log_mua.std(0)), spreads[1]])

    def _decode(
        self, view: View, seen: Encoding, log_scale: torch.Tensor, given: bool
    ) -> np.ndarray:
        """The network's three outputs for each pass, turned back."""
        hidden = self._network.decode(seen, log_scale, torch.full_like(log_scale, given))
        outputs = []
        for turn in range(len(hidden)):
            values = torch.from_numpy(turned(view.values, turn)).to(self.device)
            here = F.interpolate(hidden[turn, None], tuple(values.shape), mode="bilinear")
            pixels = pixel_features(values.view(1, -1), self.card.noise_floor)
            predicted = self._network.predict(here.flatten(2).mT, pixels, log_scale[turn, None])
            outputs.append(
                turned_back(predicted[0].T.reshape(3, *values.shape).cpu().numpy(), turn)
            )
        return np.stack(outputs)

    def _dataset(
        self,
        image: xr.DataArray,
        result: np.ndarray,
        reliable: np.ndarray,
        medium: np.ndarray,
        turns: int,
        found: bool,
    ) -> xr.Dataset:
        made = image.attrs | {
            "model": self.name,
            "model_sha256": self.checksum,
            "assumes": self.card.assumes,
            "scale": "inferred from the image",
            "inference": json.dumps({"samples": turns, "mask": "found" if found else "given"}),
            "device": describe_device(self.device),
        }
        made = {key: value for key, value in made.items() if key != "quantity"}
        variables = {
            "estimate": (result[0], "absorption"),
            "uncertainty": (result[1], "absorption std"),
            "shared_uncertainty": (result[2], "absorption std"),
            "reliable": (reliable, "mask"),
            "mask": (medium, "mask"),
        }
        return xr.Dataset(
            {
                name: (image.dims, v, described(kind, **made))
                for name, (v, kind) in variables.items()
            },
            image.coords,
        )


def _finite(image: xr.DataArray, plane: tuple[int, ...]) -> np.ndarray:
    """One plane, with 0 for what is missing."""
    return np.nan_to_num(np.asarray(image.data[plane], float), posinf=0, neginf=0)


def _spread_out(group: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    chosen = np.linspace(0, len(group) - 1, min(len(group), _SURVEYED)).round().astype(int)
    return [group[index] for index in chosen]


def _sharing_a_scale(image: xr.DataArray) -> list[list[tuple[int, ...]]]:
    """All planes together, unless the frames are unrelated examples."""
    if image.attrs.get("unrelated_frames") and "frame" in image.dims:
        return [
            [plane for plane in planes(image) if plane[0] == frame] for frame in range(len(image))
        ]
    return [planes(image)]
