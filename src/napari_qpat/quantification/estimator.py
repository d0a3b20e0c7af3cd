"""What `driver.estimate_stack` needs of a method, what it gives one, and what it gets back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..data.provenance import Scale
from .doubt import Doubt

MOST_RELATIVE_STD = 1.0
"""A µa whose standard deviation exceeds this share of it says nothing."""


@dataclass(frozen=True)
class PlaneInput:
    """One image, with what is known of its sample."""

    values: np.ndarray
    """As if the Grüneisen parameter were the same throughout. NaN where missing."""
    sample_mask: np.ndarray
    musp: np.ndarray | float | None
    """In 1/mm at the plane's wavelength, if it was given."""
    known_mua: np.ndarray | None
    """In 1/mm, and 0 where it is not known. None unless the scale is pinned."""
    mask_is_given: bool = False
    labels: np.ndarray | None = None
    """The painted tissues, and 0 elsewhere."""


@dataclass(frozen=True, kw_only=True)
class PlaneEstimate:
    """One plane of a result. Each array becomes the variable of its name."""

    estimate: np.ndarray
    uncertainty: np.ndarray
    shared_uncertainty: np.ndarray | None = None
    spectral_uncertainty: np.ndarray | None = None
    """The part of the uncertainty that the other wavelengths of the frame do not share."""
    reliable: np.ndarray
    mask: np.ndarray
    attention: np.ndarray | None = None
    fluence: np.ndarray | None = None
    refined: str = ""
    """What was done beyond the method's usual estimate, in words."""
    too_changed: float = 0.0
    """Of a plane that follows from another: the share that an estimate of its own should get."""
    doubts: tuple[Doubt | None, ...] = ()
    """What each check found. The driver withholds values and tells the user."""

    def scaled(self, factor: np.ndarray) -> "PlaneEstimate":
        """With the estimate and its errors multiplied, pixel by pixel."""
        scaled: dict[str, Any] = {
            name: values * factor
            for name, values in self.variables().items()
            if name == "estimate" or name.endswith("uncertainty")
        }
        return replace(self, **scaled)

    def widened(self, relative_std: np.ndarray | float) -> "PlaneEstimate":
        """With a further error that a tissue's pixels share, as a share of the estimate."""
        std = self.estimate * relative_std
        shared = self.uncertainty if self.shared_uncertainty is None else self.shared_uncertainty
        total, shared = np.hypot(self.uncertainty, std), np.hypot(shared, std)
        return replace(self, uncertainty=total, shared_uncertainty=shared)

    def variables(self) -> dict[str, np.ndarray]:
        """The arrays that there are."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


PlaneFunction = Callable[[PlaneInput], PlaneEstimate | None]
"""Gives None for a plane that has no signal in its sample."""


class Estimator(Protocol):
    """One method, set up for one image with its settings. It refuses those that it cannot use."""

    quantity: str
    """"absorption" or "structure"."""
    scale_origin: Scale | None
    """Where the level of µa comes from, unless a region pins it."""
    details: dict[str, str | int]
    """For people to read in the result's attributes."""
    batch: int
    """How many planes `estimate` should be given at once."""

    @property
    def follow_changes(self) -> Callable[[PlaneInput, PlaneEstimate], PlaneFunction] | None:
        """From an image and its estimate, to a function for others of the sample in that pose.

        None for a method that estimates every plane by itself.
        """

    def find_mask(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """The sample in some images of one position, where the user gave no mask."""

    def find_scale(self, planes: Iterable[PlaneInput]) -> Any:
        """The scale that a stack's planes share, in whatever form `estimate` takes it.

        Blank planes are not among `planes`, so a blank stack gives none.
        """

    def estimate(self, planes: Sequence[PlaneInput], scale: Any) -> Sequence[PlaneEstimate | None]:
        """The result of each plane, whatever the others are, or None for one without signal.

        With None as `scale`, each plane sets its own.
        """
