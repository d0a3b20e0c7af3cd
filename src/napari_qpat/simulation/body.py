"""A mouse-sized body whose organs hold blood of known saturation, and its scan as it breathes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..acoustics.geometry import TimeAxis
from ..data.grid import Grid
from ..data.images import plane_coords, quantity_attrs
from ..data.probe import Probe
from ..data.scan import NOMINAL_SPEED, Scan
from ..data.tissues import Tissue, tissue_attrs
from ..optics.directions import EDGES
from ..optics.spectra import BLOOD_G_PER_L, HAEMOGLOBINS, built_in_spectra, mixing_matrix
from ..optics.transport import ROUGH, TISSUE_ANISOTROPY, transport
from ..runtime.progress import track
from .scanner import RADIUS_MM, RATE_MHZ, record, with_noise


class Organ(NamedTuple):
    """An ellipse of uniform blood content."""

    centre_mm: complex
    """As x + iy."""
    half_axes_mm: tuple[float, float]
    blood_fraction: float
    so2: float


WAVELENGTHS_NM = (700.0, 730.0, 760.0, 800.0, 850.0)
ORGANS = {
    "muscle": Organ(0j, (10.0, 9.2), 0.045, 0.55),
    "liver": Organ(-4.6 - 3.4j, (3.2, 2.8), 0.25, 0.45),
    "kidney": Organ(4.8 + 3j, (2.2, 2.9), 0.18, 0.75),
    "spleen": Organ(4.6 - 4.6j, (2.4, 1.3), 0.3, 0.6),
    "artery": Organ(0.2 + 0.6j, (0.9, 0.9), 0.6, 0.97),
    "vein": Organ(-3 + 4.2j, (1.1, 1.1), 0.6, 0.65),
}
BEAM_WIDTH_MM = 10.0
BREATHS = (3, 8)
"""The frames of the scan that catch the body swollen by a breath."""
_FRAMES, _FRAME_SECONDS, _SWELLING = 12, 0.5, 1.06


def mouse_phantom(
    grid: Grid,
    wavelengths: Sequence[float] = WAVELENGTHS_NM,
    size: float = 1,
    organs: Mapping[str, Organ] = ORGANS,
) -> xr.Dataset:
    """The `labels`, `so2`, `mua` and `musp` of the body, which is `size` times its size at rest."""
    labels = np.zeros(grid.shape, np.uint16)
    x, y = grid.x / size, grid.y[:, None] / size
    for label, (centre, (wide, high), _, _) in enumerate(organs.values(), 1):
        labels[np.hypot((x - centre.real) / wide, (y - centre.imag) / high) < 1] = label
    blood = np.array([0] + [organ.blood_fraction for organ in organs.values()])
    so2 = np.array([0] + [organ.so2 for organ in organs.values()])
    spectra = {name: built_in_spectra()[name] for name in HAEMOGLOBINS}
    mua = mixing_matrix(spectra, np.array(wavelengths)) @ (BLOOD_G_PER_L * blood * [so2, 1 - so2])
    names = tissue_attrs({label: Tissue(name=name) for label, name in enumerate(organs, 1)})
    plane = ("y", "x")
    return xr.Dataset(
        {
            "labels": (plane, labels, quantity_attrs("labels", **names)),
            "so2": (plane, so2[labels], quantity_attrs("saturation")),
            "mua": (("wavelength", *plane), mua[:, labels], quantity_attrs("absorption")),
            "musp": (plane, 1.0 * (labels > 0), {"units": "1/mm"}),
        },
        plane_coords(grid.y, grid.x)
        | {"wavelength": ("wavelength", list(wavelengths), {"units": "nm"})},
    )


def body_scan(frames: int = _FRAMES, seed: int = 0) -> Scan:
    """The body in a 270° array, at `WAVELENGTHS_NM`, with the frames `BREATHS` spoiled."""
    probe, time_axis = Probe.arc(256, RADIUS_MM, 270, name="Demo"), TimeAxis(RATE_MHZ, 0, 2030)
    grid, states = Grid.square(22, 256), []
    sizes = (1, _SWELLING) if frames > BREATHS[0] else (1,)
    for size in track("Simulating", sizes):
        sample, signals = mouse_phantom(grid, size=size), []
        musp = sample["musp"].values
        for mua in sample["mua"].values:
            fluence = transport(
                mua, musp, grid.spacing_mm, list(EDGES), TISSUE_ANISOTROPY, BEAM_WIDTH_MM, ROUGH
            )
            signals.append(record(mua * fluence, grid, probe, time_axis, NOMINAL_SPEED).rf)
        states.append(signals)
    at_rest, swollen = states[0], states[-1]
    scan = Scan(
        np.array([swollen if frame in BREATHS else at_rest for frame in range(frames)]),
        probe,
        RATE_MHZ,
        wavelengths_nm=np.array(WAVELENGTHS_NM),
        times_s=_FRAME_SECONDS * np.arange(frames),
        source="body",
    )
    return with_noise(scan, 0.1, np.random.default_rng(seed))
