"""The table of steps. Recipes, batches, commands, panels and the methods' text all read it.

It imports only settings, so that ``qpat --help`` is quick. A function is loaded when it runs.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from pkgutil import resolve_name
from typing import Any

from ..settings.absorption import InferSettings, InvertSettings
from ..settings.base import Settings
from ..settings.dynamics import DynamicsSettings
from ..settings.field import FocusSettings, GridSettings
from ..settings.reading import ImageSettings, ReadSettings
from ..settings.reconstruction import ApertureSettings, DasSettings, FistaSettings, SignalSettings
from ..settings.regions import FollowSettings, MeasureSettings, MediumSettings
from ..settings.selection import PulseSettings, SelectSettings, StillSettings, ThresholdSettings
from ..settings.signal_fit import QuantifySettings
from ..settings.unmixing import UnmixSettings
from ..settings.volumes import VolumeSettings

OF_THE_COMPUTER = ("device",)
"""Settings that change no number, and so belong in neither a recipe nor a paper."""


class Stage(IntEnum):
    """The order of the work. A recipe has at most one step of each stage.

    The steps of RECONSTRUCT take ``(scan, grid, lazy=..., **settings)``, and those of ESTIMATE
    ``(image, settings, mask, labels, frames, musp)``, so a new one needs only its row.
    Only the `SIGNAL_FITS` differ: they estimate from the scan itself.
    """

    READ = auto()
    PULSE = auto()
    GRID = auto()
    FOCUS = auto()
    RECONSTRUCT = auto()
    SELECT = auto()
    STILL = auto()
    MEDIUM = auto()
    ESTIMATE = auto()
    THRESHOLD = auto()
    UNMIX = auto()
    VOLUME = auto()
    FOLLOW = auto()
    DYNAMICS = auto()
    MEASURE = auto()


class Cost(IntEnum):
    """How many images one job of a batch takes, which is the most that an interruption loses."""

    QUICK = 64
    SLOW = 16
    """For steps that take about a second an image."""


@dataclass(frozen=True)
class StepDefinition:
    """One row of the table."""

    name: str
    stage: Stage
    settings: type[Settings]
    function: str
    """As ``module:name`` within the package."""
    description: str
    """In a few words, as a paper's methods would name it."""
    cost: Cost = Cost.QUICK
    paths: tuple[str, ...] = ()
    """The settings that may name a file or a folder."""

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the step's function."""
        return resolve_name(f"napari_qpat.{self.function}")(*arguments, **keywords)


_TABLE = (
    StepDefinition(
        "read",
        Stage.READ,
        ReadSettings,
        "io.scans.opening:read_scan",
        "reading a scan",
        paths=("answers", "probe", "poses"),
    ),
    StepDefinition(
        "images", Stage.READ, ImageSettings, "io.images.files:read_images", "reading images"
    ),
    StepDefinition("pulse", Stage.PULSE, PulseSettings, "data.scan:Scan.single", "one pulse"),
    StepDefinition(
        "grid", Stage.GRID, GridSettings, "pipeline.reconstruction:grid_for", "the image's pixels"
    ),
    StepDefinition(
        "focus",
        Stage.FOCUS,
        FocusSettings,
        "pipeline.reconstruction:apply_focus",
        "the speed of sound that gives the sharpest image",
    ),
    StepDefinition(
        "das", Stage.RECONSTRUCT, DasSettings, "acoustics.methods.das:das", "delay and sum"
    ),
    StepDefinition(
        "fista",
        Stage.RECONSTRUCT,
        FistaSettings,
        "acoustics.methods.fista:fista",
        "model-based inversion (FISTA)",
        Cost.SLOW,
    ),
    StepDefinition(
        "dmas",
        Stage.RECONSTRUCT,
        ApertureSettings,
        "acoustics.methods.dmas:dmas",
        "signed delay, multiply and sum",
    ),
    StepDefinition(
        "fourier",
        Stage.RECONSTRUCT,
        SignalSettings,
        "acoustics.methods.fourier:fourier",
        "Fourier reconstruction",
    ),
    StepDefinition(
        "select",
        Stage.SELECT,
        SelectSettings,
        "pipeline.selection:select_planes",
        "some frames or wavelengths",
    ),
    StepDefinition(
        "still",
        Stage.STILL,
        StillSettings,
        "measure.still:still_image",
        "the frames in which the animal lies still",
    ),
    StepDefinition(
        "medium",
        Stage.MEDIUM,
        MediumSettings,
        "pipeline.medium:load_medium",
        "a mask, labels or a map of scattering",
        paths=("masks", "labels", "musp", "tissues"),
    ),
    StepDefinition(
        "infer",
        Stage.ESTIMATE,
        InferSettings,
        "quantification.estimate:estimate",
        "a neural network",
        paths=("model",),
    ),
    StepDefinition(
        "invert",
        Stage.ESTIMATE,
        InvertSettings,
        "quantification.estimate:estimate",
        "inversion of radiative transfer",
        Cost.SLOW,
        paths=("calibration",),
    ),
    StepDefinition(
        "quantify",
        Stage.ESTIMATE,
        QuantifySettings,
        "quantification.fit.quantify:measure_scan",
        "fitting a model of light and sound to the signals",
        paths=("scanner",),
    ),
    StepDefinition(
        "oxygenation",
        Stage.ESTIMATE,
        QuantifySettings,
        "quantification.oxygenation:measure_oxygen",
        "sO₂ from the signals, corrected for the light",
        paths=("scanner",),
    ),
    StepDefinition(
        "threshold",
        Stage.THRESHOLD,
        ThresholdSettings,
        "quantification.result:hide_unstable",
        "a limit on the standard deviation",
    ),
    StepDefinition(
        "unmix",
        Stage.UNMIX,
        UnmixSettings,
        "quantification.unmixing:unmix",
        "non-negative least squares",
        paths=("spectra",),
    ),
    StepDefinition(
        "volume",
        Stage.VOLUME,
        VolumeSettings,
        "data.volumes:stack_slices",
        "stacking the slices into a volume",
    ),
    StepDefinition(
        "follow",
        Stage.FOLLOW,
        FollowSettings,
        "registration.following:follow_labels",
        "labels that follow the animal, by registration",
        paths=("drawn_on",),
    ),
    StepDefinition(
        "dynamics",
        Stage.DYNAMICS,
        DynamicsSettings,
        "pipeline.dynamics:with_dynamics",
        "the change from a baseline",
    ),
    StepDefinition(
        "measure",
        Stage.MEASURE,
        MeasureSettings,
        "measure.table:tissue_table",
        "statistics of each labelled region",
        paths=("labels",),
    ),
)
STEPS = {step.name: step for step in _TABLE}
SIGNAL_FITS = ("quantify", "oxygenation")
METHODS = {step.name: step.settings for step in _TABLE if step.stage is Stage.RECONSTRUCT}
"""The settings of each method of reconstruction."""
