"""Settings that only the panels ask for: their files, and the sizes that their tools need."""

from .base import Settings
from .display import Display, setting


class PhotographSettings(Settings):
    """A photograph that is to be registered."""

    spacing_mm: float | None = setting(
        None, "Photo's pixel size", Display(unit="mm", unset="roughly, ± 25%"), gt=0
    )
    """The side of one of the photograph's pixels, in mm. The search refines it."""


class SeedSettings(Settings):
    """Growing a region from one click."""

    tolerance_percent: float = setting(25.0, "Tolerance", Display(unit="%"), ge=1, le=200)
    """How far a pixel may differ from the seed."""


class PhantomFields(Settings):
    """What is typed for each calibration phantom, beside its parts' µa."""

    musp: float | None = setting(None, "µs′", Display(unit="/mm", unset="needed"), ge=0.1, le=5)
    """The phantom's µs′ in 1/mm, at the wavelength of its µa; with a scatter power, at 800 nm."""


class TrainingFiles(Settings):
    """What training reads and writes."""

    data: str | None = setting(
        None,
        "Training set",
        Display(widget="file", files="Training sets (*.h5 *.hdf5)", unset="an HDF5 file"),
    )
    """Simulated examples, or pairs of images and photographs."""
    out: str | None = setting(
        None,
        "Save model as",
        Display(widget="new file", files="Models (*.safetensors)", unset="a new file"),
    )
    """Where the trained model goes."""


class BatchSettings(Settings):
    """What a batch needs beside its scans."""

    recipe: str | None = setting(
        None, "Recipe", Display(widget="file", files="Recipes (*.yaml *.yml)", unset="a YAML file")
    )
    """The steps and their settings."""
    labels: str | None = setting(
        None, "Tissue labels", Display(widget="folder", unset="none: no table of tissues")
    )
    """A folder with a file of labels for each scan, named as the scan is, or with saved work."""
    out: str | None = setting(None, "Results", Display(widget="folder", unset="a folder"))
    """Where the results go. Finished ones are kept."""
    scheduler: str | None = setting(None, "Scheduler", Display(unset="none: this computer"))
    """The address of a Dask cluster, as in tcp://head-node:8786."""


class StudyFields(Settings):
    """Which study is open, and what its scans are."""

    folder: str | None = setting(
        None, "Results", Display(widget="folder", unset="a batch's folder")
    )
    """The folder that a batch wrote its results into."""
    design: str | None = setting(None, "Design", Display(unset="as in {group}/{animal}/{visit}"))
    """What the end of each scan's path means, with * for a part that says nothing; or the path of
    a CSV file with the columns scan, group, animal and visit."""
