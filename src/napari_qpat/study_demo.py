"""A simulated study of two groups at two visits, in which a drug lowers the tumours' sO₂."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from .acoustics.geometry import TimeAxis
from .data.grid import Grid
from .data.probe import Probe
from .data.scan import NOMINAL_SPEED, Scan
from .demo import own_paths, recording
from .io.images.files import write_images
from .io.scans.ipasc import write_scan
from .io.tables.text import write_table
from .optics.directions import EDGES
from .optics.transport import ROUGH, TISSUE_ANISOTROPY, transport
from .runtime.progress import track
from .simulation.body import BEAM_WIDTH_MM, Organ, mouse_phantom
from .simulation.scanner import record, with_noise

EFFECT = -0.15
"""What the drug adds to a tumour's sO₂ by the second visit. It changes nothing else."""
_ANIMALS = {"control": ("01", "02", "03", "04", "05"), "treated": ("06", "07", "08", "09", "10")}
_VISITS = ("day0", "day7")
_ORGANS = {
    "muscle": Organ(0j, (8.5, 8.0), 0.01, 0.6),
    "tumour": Organ(-3.6 - 3.4j, (2.6, 2.3), 0.03, 0.55),
    "kidney": Organ(3.8 + 3j, (2.0, 2.6), 0.05, 0.75),
}
_BETWEEN_ANIMALS, _BETWEEN_VISITS = 0.05, 0.02
"""Standard deviations of each organ's sO₂."""
_WAVELENGTHS_NM = (760.0, 850.0)
_FRAMES, _SWELLING, _NOISE = 6, 1.07, 0.05
_BREATHING = ("03", "day7")
"""The scan in which one frame catches a breath."""
_GRID = Grid.square(20, 64)
_PROBE, _TIME_AXIS = Probe.arc(96, 20, 360, name="Demo ring"), TimeAxis(10, 0, 256)
_RECORD = ".qpat-study-demo"


def write_study(folder: Path, seed: int = 0) -> None:
    """Write ``scans/GROUP/ANIMAL/VISIT.hdf5``, their labels, and the true sO₂ as truth.csv."""
    rng, truth = np.random.default_rng(seed), []
    animals = [(group, animal) for group, names in _ANIMALS.items() for animal in names]
    places = ["/".join([*animal, visit]) for animal, visit in product(animals, _VISITS)]
    names = [f"scans/{place}.hdf5" for place in places] + [f"labels/{one}.nc" for one in places]
    paths = own_paths(folder, ["truth.csv", *names], _RECORD)
    with recording(paths, _RECORD):
        for group, animal in track("Simulating", animals):
            own, size = rng.normal(0, _BETWEEN_ANIMALS, len(_ORGANS)), rng.uniform(0.92, 1.08)
            for visit in _VISITS:
                so2 = own + rng.normal(0, _BETWEEN_VISITS, len(_ORGANS))
                is_treated = group == "treated" and visit == _VISITS[-1]
                so2[list(_ORGANS).index("tumour")] += EFFECT * is_treated
                organs = {
                    name: organ._replace(so2=organ.so2 + change)
                    for (name, organ), change in zip(_ORGANS.items(), so2, strict=True)
                }
                scan, labels = _simulated(organs, size, (animal, visit) == _BREATHING)
                place = f"{group}/{animal}/{visit}"
                write_scan(with_noise(scan, _NOISE, rng), folder / f"scans/{place}.hdf5")
                write_images(labels, folder / f"labels/{place}.nc")
                truth += [(group, animal, visit, name, one.so2) for name, one in organs.items()]
        columns = ["group", "animal", "visit", "name", "so2"]
        write_table(pd.DataFrame(truth, columns=columns), paths[0])


def _simulated(organs: dict[str, Organ], size: float, breathes: bool) -> tuple[Scan, xr.DataArray]:
    body = mouse_phantom(_GRID, _WAVELENGTHS_NM, size, organs)
    frames = [_signals(body)] * _FRAMES
    if breathes:
        frames[3] = _signals(mouse_phantom(_GRID, _WAVELENGTHS_NM, _SWELLING * size, organs))
    scan = Scan(np.array(frames), _PROBE, _TIME_AXIS.rate_mhz, times_s=np.arange(_FRAMES) / 2)
    return replace(scan, wavelengths_nm=np.array(_WAVELENGTHS_NM)), body["labels"]


def _signals(body: xr.Dataset) -> list[np.ndarray]:
    """At each wavelength."""
    light = (_GRID.spacing_mm, list(EDGES), TISSUE_ANISOTROPY, BEAM_WIDTH_MM, ROUGH)
    pressures = (mua * transport(mua, body["musp"].values, *light) for mua in body["mua"].values)
    return [
        np.asarray(record(one, _GRID, _PROBE, _TIME_AXIS, NOMINAL_SPEED).rf) for one in pressures
    ]
