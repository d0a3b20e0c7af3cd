"""How well and how fast organs are outlined and followed, on simulated bodies.

Run it with OMP_NUM_THREADS=1, since the times are of the CPU. No setting was chosen on these seeds.
"""

import time
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

import napari_qpat as qpat
from napari_qpat.measure.review import LEAST_MATCH
from napari_qpat.outlining.region import LEAST_CONFIDENCE, encode
from napari_qpat.simulation.virtual import Detail, virtual_scanner

SEEDS = range(500, 510)
MOVES = {"breath": (0, 0, 1.0), "shift": (0, 2.0, 0), "visit": (20, 2.0, 1.0)}
"""A turn in degrees, a shift in mm, and a bulge in mm."""


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def body(seed: int) -> tuple[xr.DataArray, np.ndarray]:
    """An image at the bath's speed of sound, and the labels of its organs."""
    scanner = virtual_scanner(seed, band_pass=seed % 2 == 1, detail=Detail(300, 60_000))
    case = scanner.body(0, (800,))
    organs = [n for n, one in case.tissues.items() if n > 2 and one.name != "blood"]
    labels = case.labels.where(case.labels.isin(organs), 0).values
    return qpat.das(case.scan.single(0, 0), case.grid), labels


def outlines(image: xr.DataArray, labels: np.ndarray, rng: np.random.Generator) -> list[dict]:
    start = time.process_time()
    encode(image, None)
    rows, encoding = [], time.process_time() - start
    for organ in (labels == label for label in np.unique(labels)[1:]):
        point, pixels = (
            rng.choice(np.argwhere(ndimage.binary_erosion(organ, iterations=6))),
            np.argwhere(organ),
        )
        start = time.process_time()
        found = qpat.outline_region(image, point)
        row = {"encode_s": encoding, "click_s": time.process_time() - start}
        boxed = qpat.outline_region(image, box=(pixels.min(0) - 2, pixels.max(0) + 2))
        row |= {"click": dice(found.values, organ), "box": dice(boxed.values, organ)}
        rows.append(row | {"uncertain": found.confidence < LEAST_CONFIDENCE})
    return rows


def moved(image: xr.DataArray, values: np.ndarray, move: tuple, order: int) -> np.ndarray:
    turn_deg, shift_mm, bulge_mm = move
    places = (image.y + 1j * (image.x - shift_mm)).values * np.exp(1j * np.deg2rad(turn_deg))
    places -= bulge_mm * np.exp(-(abs(places - 3) ** 2) / 50)
    pixels = (np.array([places.real, places.imag]) - image.x.values[0]) / np.diff(image.x)[0]
    return ndimage.map_coordinates(values, pixels, order=order, mode="nearest")


def followed(
    image: xr.DataArray, labels: np.ndarray, other: xr.DataArray, rng: np.random.Generator
) -> list[dict]:
    """Each frame gets noise of its own, a fifth as large as the image's fine detail."""
    frames = [image.values, *(moved(image, image.values, one, 1) for one in MOVES.values())]
    noise = 0.2 * (image.values - ndimage.gaussian_filter(image.values, 6)).std()
    frames = np.array([*frames, other.values])
    stack = qpat.as_image(frames + noise * rng.normal(size=frames.shape), 0.1)
    start = time.process_time()
    found = qpat.follow_labels(labels, stack, frame=0)
    seconds = (time.process_time() - start) / len(frames)
    rows = []
    for frame, name in enumerate([*MOVES, "another animal"], 1):
        match = found["match"].values[frame]
        row = {"move": name, "match": match, "flagged": match < LEAST_MATCH, "frame_s": seconds}
        if name in MOVES:
            truth, organs = moved(image, labels, MOVES[name], 0), np.unique(labels)[1:]
            for column, guess in (("dice", found.values[frame]), ("unmoved", labels)):
                row[column] = np.mean([dice(guess == label, truth == label) for label in organs])
        rows.append(row)
    return rows


def main() -> None:
    warnings.simplefilter("ignore", qpat.InputWarning)
    rng, bodies = np.random.default_rng(0), [body(seed) for seed in SEEDS]
    clicks = pd.DataFrame(row for one in bodies for row in outlines(*one, rng))
    print(clicks.agg(["count", "mean", "median"]).round(3))
    print(clicks.groupby("uncertain")["click"].agg(["count", "mean", "min"]).round(3))
    moves = [followed(*one, bodies[n - 2][0], rng) for n, one in enumerate(bodies)]
    moves = pd.DataFrame(row for rows in moves for row in rows).groupby("move", sort=False)
    print(moves.mean().join(moves["match"].agg(["min", "max"])).round(3))


if __name__ == "__main__":
    main()
