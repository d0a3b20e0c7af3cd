"""An image's history as data: its acquisition, and the steps that made it.

Recipes, the methods' text and refusals all read this record. `history` reads and writes it.
"""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, JsonValue

from ..version import __version__
from .acquisition import Acquisition, Record
from .snapshot import Snapshot

VERSION = 1

Scale = Literal["inferred", "pinned", "measured", "inferred for each image"]
"""Where the level of an estimate of µa came from."""


class Step(Record):
    """One thing that was done."""

    kind: Literal["step"] = "step"
    name: str
    """As in a recipe, if a recipe can do it."""
    settings: dict[str, JsonValue] = {}
    """The fields of the step's settings, with the defaults, which a later release may change."""
    files: dict[str, str] = {}
    """The SHA-256 of each file that a setting names, by that setting."""
    missing: str = ""
    """What a recipe would lack to repeat the step, and the remedy. No recipe is given then."""
    caveat: str = ""
    """What the user has to check in a recipe, because it was not recorded."""
    release: str = __version__


class ReconstructionStep(Step):
    """From signals to an image."""

    kind: Literal["reconstruction"] = "reconstruction"  # type: ignore[assignment]
    corrections: tuple[str, ...] = ()
    device: str = ""
    """As it is shown to the user."""
    on_gpu: bool = False


class EstimationStep(Step):
    """From an image to µa or structure: "infer" with a network, or "invert" by physics."""

    kind: Literal["estimation"] = "estimation"  # type: ignore[assignment]
    model: str
    """The name of the model, or "physics"."""
    assumes: str = ""
    scale: Scale | None = None
    """None for structure, which has none."""
    trained_on_measured_data: bool | None = None
    """None for physics."""
    device: str = ""
    details: dict[str, str | int] = {}
    """For people to read, such as what was given and the number of passes."""


class UnmixingStep(Step):
    """From spectra to the amounts of absorbers."""

    kind: Literal["unmixing"] = "unmixing"  # type: ignore[assignment]
    input_quantity: str | None = None
    wavelengths_nm: tuple[float, ...] = ()
    sources: dict[str, str] = {}
    """Where each absorber's spectrum comes from."""


class DynamicsStep(Step):
    """From frames over time to their change from a baseline."""

    kind: Literal["dynamics"] = "dynamics"  # type: ignore[assignment]
    input_quantity: str | None = None
    images: int = 0
    spoiled_images: int = 0
    """Those of the `images` that were left out, since the sample had moved."""


AnyStep = Annotated[
    Step | ReconstructionStep | EstimationStep | UnmixingStep | DynamicsStep,
    Field(discriminator="kind"),
]
KindOfStep = TypeVar("KindOfStep", bound=Step)


class Provenance(Record):
    """How an image came to be. That of an image from elsewhere is empty."""

    version: int = VERSION
    acquisition: Acquisition = Field(default_factory=Acquisition)
    unrelated_frames: bool = False
    """Whether the frames are separate examples, each with a scale of its own."""
    source_checksum: str = ""
    """Of the first pulse or plane that was read. It ties a mask to the scan it was drawn on."""
    steps: tuple[AnyStep, ...] = ()
    snapshot: Snapshot | None = None
    """The image as the last step left it."""

    def then(self, *steps: Step) -> Self:
        """This history with more steps."""
        return self.model_copy(update={"steps": (*self.steps, *steps)})

    def _last(self, kind: type[KindOfStep]) -> KindOfStep | None:
        return next((step for step in reversed(self.steps) if isinstance(step, kind)), None)

    @property
    def reconstruction(self) -> ReconstructionStep | None:
        """The step that made an image of the signals, if that was done here."""
        return self._last(ReconstructionStep)

    @property
    def estimation(self) -> EstimationStep | None:
        """The step that estimated µa or structure, if there was one."""
        return self._last(EstimationStep)

    @property
    def unmixing(self) -> UnmixingStep | None:
        """The step that unmixed, if there was one."""
        return self._last(UnmixingStep)

    @property
    def dynamics(self) -> DynamicsStep | None:
        """The step that measured the change over time, if there was one."""
        return self._last(DynamicsStep)

    @property
    def is_computed(self) -> bool:
        """Whether anything but reading a file was done."""
        return any(step.name != "images" for step in self.steps)
