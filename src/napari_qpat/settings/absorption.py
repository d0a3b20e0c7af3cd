"""The settings of the steps that follow reconstruction: inference, inversion and unmixing."""

from pydantic import (
    Field,
)

from .base import Edges, PerLabel, Settings


class PriorSettings(Settings):
    """What the user knows of the sample, for networks and physics alike."""

    musp: float | None = Field(None, gt=0, le=50)
    """Reduced scattering µs′ in 1/mm."""
    scatter_power: float = Field(0.0, ge=0, le=4)
    """b in µs′ ∝ wavelength^−b; about 1.2 for soft tissue."""
    musp_at_nm: float = Field(800.0, ge=100, le=20_000)
    """The wavelength at which musp holds."""
    beam_width_mm: float | None = Field(None, ge=0.5, le=1000)
    """The light's width across the imaging plane."""
    known_mua: PerLabel = Field({})
    """Labels of known µa in 1/mm, as in 1=0.016. They pin the scale."""
    known_at_nm: float | None = Field(None, gt=0)
    """The wavelength at which known_mua holds, if there are several."""
    grueneisen: PerLabel = Field({})
    """Labels whose Grüneisen parameter differs, as a multiple of the rest's: 3=1.5."""


class InferSettings(PriorSettings):
    """A network's estimate."""

    model: str = "ring"
    """ring for real ring and arc scanners; disc or skin for simulations; visibility; or a file."""
    samples: int | None = Field(None, ge=1, le=1000)
    """Monte Carlo passes: by default 8 for µa and 20 for structure. 1 is one plain pass."""
    attention: bool = False
    """Also give the network's attention map."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""


class InvertSettings(PriorSettings):
    """Absorption from the physics of light alone. It needs musp."""

    light: Edges = Field(("top", "bottom", "left", "right"), min_length=1)
    """The edges from which uniform light comes."""
    calibration: str | dict[str, tuple[float, ...]] | None = None
    """A file from qpat calibrate, or the irradiances along each edge, in place of uniform light."""
    g: float = Field(0.9, ge=0, le=0.99)
    """The anisotropy of scattering."""
    scale: float | None = Field(None, gt=0)
    """µa × fluence per unit of the image, if it has been measured. By default it is inferred."""
