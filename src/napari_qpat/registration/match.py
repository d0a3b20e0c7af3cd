"""Where a photograph lies on an image, and the file that keeps that."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.images import pixels_to_mm, quantity_attrs, square_pixel_size
from ..errors import InputError
from ..io.reading import existing, reading
from ..io.versions import versioned_json
from ..io.writing import write_json
from ..runtime.threads import parallel_for
from .appearance import expected_appearance
from .ink import extract_ink, resampled
from .refinement import Refiner
from .search import candidates

VERSION = 1
MATCHED = 0.5
"""The least score of a match. Unrelated nets of veins reach about 0.35."""
_ROUNDS = ((0.02, 2, 8), (0.012, 4, 2), (0.004, 10, 1))
"""The blur, the steps, and how many candidates go on."""


@dataclass(frozen=True)
class Match:
    """`matrix` takes a photograph's (row, column, 1) to the image's (y_mm, x_mm, 1)."""

    matrix: np.ndarray
    score: float
    """The correlation of the image's detail with the detail that the photograph predicts."""

    @property
    def matched(self) -> bool:
        """Whether the two show the same thing."""
        return self.score >= MATCHED

    def save(self, path: str | Path) -> None:
        """Write JSON."""
        write_json({"qpat_transform": VERSION, "matrix": self.matrix, "score": self.score}, path)

    @classmethod
    def load(cls, path: str | Path) -> "Match":
        """Read what `save` wrote."""
        path = existing(path)
        with reading(path):
            stored = versioned_json(path, "qpat_transform", VERSION, "make one with qpat register")
            matrix = np.array(stored["matrix"], float).reshape(3, 3)
            if not abs(np.linalg.det(matrix)) > 0:
                raise InputError(f"The matrix in {path} cannot be inverted; register again.")
            return cls(matrix, float(stored["score"]))


@dataclass(frozen=True)
class Photograph:
    """A photograph as ink, with its rough pixel size. Make it once to register many images."""

    ink: np.ndarray
    spacing_mm: float

    @classmethod
    def of(cls, photo: "xr.DataArray | Photograph") -> "Photograph":
        """From ``as_image(picture, rough_spacing_mm)``, grey or colour."""
        if isinstance(photo, Photograph):
            return photo
        spacing = square_pixel_size(photo, "The photograph")
        return cls(extract_ink(np.squeeze(photo.values), spacing), spacing)

    def on(self, image: xr.DataArray, match: Match) -> xr.DataArray:
        """The ink on an image's pixels, as its ground truth."""
        values = resampled(
            self.ink, np.linalg.solve(match.matrix, pixels_to_mm(image)), image.shape[-2:]
        )
        attrs = quantity_attrs("structure", registration_score=round(match.score, 3))
        return xr.DataArray(
            values, {"y": image["y"].variable, "x": image["x"].variable}, ("y", "x"), "truth", attrs
        )


def register(
    photo: xr.DataArray | Photograph,
    image: xr.DataArray,
    *,
    points: tuple[ArrayLike, ArrayLike] | None = None,
    near: tuple[float, float] | None = None,
) -> Match:
    """Find the affine transform, mirror included, that lays a photograph on an image.

    Parameters
    ----------
    photo
        ``as_image(picture, spacing_mm)``, with the pixel size known to a quarter. Grey or colour,
        dark on light or the reverse. It may show much more than the image does.
    image
        One plane: the envelope or modulated image of a linear probe, or any image of structure.
    points
        Three or more of the photograph's (row, column) and the same in the image's (y_mm, x_mm).
        They take the place of the search, and the fit through them is refined.
    near
        The photograph's (row, column) within an image's width of the image's centre. Only its
        surroundings are searched.

    No match is a result: see `Match.matched`.
    """
    picture = Photograph.of(photo)
    square_pixel_size(image)
    if image.size != np.prod(image.shape[-2:]) or min(image.shape[-2:]) < 32:
        raise InputError(
            f"The image has shape {image.shape}; give one plane of 32 pixels a side or more."
        )
    seen, ink, origin = expected_appearance(image), picture.ink, np.eye(3)
    if near is not None and points is None:
        reach = 1.8 * max(image.shape[-2:]) * seen.spacing / picture.spacing_mm
        top, left = origin[:2, 2] = np.clip(
            np.subtract(near, reach), 0, np.subtract(ink.shape, 16)
        ).astype(int)
        ink = ink[
            top : max(int(near[0] + reach), top + 16), left : max(int(near[1] + reach), left + 16)
        ]
    if points is None:
        poses = candidates(ink, picture.spacing_mm, seen)
    else:
        poses = [np.linalg.solve(_through(*points), pixels_to_mm(image))]
    refiner = Refiner(ink, picture.spacing_mm, seen)
    clicked = refiner.refine(poses[0], _ROUNDS[-1][0], 0)
    for blur, steps, kept in _ROUNDS:
        ranked = _refined(refiner, poses, blur, steps)[:kept]
        score, poses = ranked[0][0], [matrix for _, matrix in ranked]
    if points is not None and score < MATCHED:
        score, poses[0] = clicked  # a refinement that finds no match must not undo the user's
    return Match(pixels_to_mm(image) @ np.linalg.inv(origin @ poses[0]), max(score, 0.0))


def _refined(
    refiner: Refiner, poses: list[np.ndarray], blur: float, steps: int
) -> list[tuple[float, np.ndarray]]:
    """Each pose refined, with its score, best first."""
    scored = {}
    parallel_for(
        lambda n: scored.update({n: refiner.refine(poses[n], blur, steps)}), range(len(poses))
    )
    return [scored[n] for n in sorted(scored, key=lambda n: (-scored[n][0], n))]


def _through(in_photo: ArrayLike, in_image: ArrayLike) -> np.ndarray:
    """The affine matrix that fits pairs of points best."""
    source, target = np.asarray(in_photo, float), np.asarray(in_image, float)
    if source.shape != target.shape or source.ndim != 2 or source.shape[1] != 2 or len(source) < 3:
        raise InputError("Give the same three or more points on the photograph and on the image.")
    for one in (source, target):
        longer, shorter = np.linalg.svd(one - one.mean(0), compute_uv=False)
        if shorter <= 0.05 * longer:
            raise InputError("The points lie nearly on one line; add one to the side of it.")
    fitted = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0]
    return np.vstack([fitted.T, [0, 0, 1]])
