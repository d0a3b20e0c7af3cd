"""Small scans and recipes for the tests of batches."""

import numpy as np
import xarray as xr
from truths import RING, blob_signals

import napari_qpat as qpat

FIELD = {"x_mm": [0, 6], "y_mm": [-5, 1], "spacing_mm": 0.15}
GRID = qpat.Grid(**FIELD)


def recipe(**steps):
    """A dictionary with these steps on the small grid; das if none is given."""
    first = {name: steps.pop(name) for name in ("read",) if name in steps}
    steps = first | {"grid": FIELD} | (steps or {"das": None})
    return {"version": 1, "steps": [{name: settings} for name, settings in steps.items()]}


def write_scan(path, source=(3.0, -2.0), frames=2, speed=1500.0, spectrum=(1.0,)):
    """A sphere whose pressure in frame n is n + 1 times the first frame's."""
    gains = np.arange(1, frames + 1)[:, None] * np.array(spectrum)
    signals = blob_signals(RING, [source], samples=700, speed=speed, size=0.2)
    scan = qpat.Scan(
        (gains[..., None, None] * signals).astype("f4"),
        RING,
        40.0,
        times_s=0.1 * np.arange(frames),
        wavelengths_nm=[700, 800, 900][: len(spectrum)],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    qpat.write_scan(scan, path)
    return path


def write_labels(path, label=1, centre=(3.0, -2.0)):
    """The four pixels round `centre`."""
    near = (abs(GRID.y - centre[1]) < 0.15)[:, None] & (abs(GRID.x - centre[0]) < 0.149)
    labels = xr.DataArray(label * near, {"y": GRID.y, "x": GRID.x}, ("y", "x"), "labels")
    qpat.write_images(labels, path)
    return near


LEVELS = {
    "sham/01": (5.0, 5.2),
    "sham/NA": (6.0, 5.9),
    "sham/1e3": (5.5, 5.8),
    "drug/4": (5.4, 3.0),
    "drug/5": (6.1, 4.2),
}
"""Each animal's left half on days 7 and 14. Its right half is 10 times that."""
MEASURE = {"version": 2, "steps": ["images", "measure"]}
PATTERN = "{group}/{animal}/{visit}"


def halves(left, right, quantity="pressure"):
    values = np.repeat([[left, right]] * 16, 8, axis=1)
    return qpat.as_image(values, 0.5, quantity).rename(quantity)


def write_study(folder):
    """`images/GROUP/ANIMAL/VISIT.nc`, and `left.nc`, whose label 1 is their left half."""
    for animal, levels in LEVELS.items():
        for visit, level in zip(("day7", "day14"), levels, strict=True):
            qpat.write_images(halves(level, 10 * level), folder / f"images/{animal}/{visit}.nc")
    qpat.write_images(halves(1, 0, "labels"), folder / "left.nc")


def run_study(folder, design=None):
    images, labels = folder / "images", folder / "left.nc"
    return qpat.run_recipe(MEASURE, images, folder / "out", labels=labels, design=design)
