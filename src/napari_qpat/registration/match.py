"""Where a photograph lies on an image, and the file that keeps that."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..data.history import read_provenance, with_provenance
from ..data.images import pixels_to_mm, quantity_attrs, square_pixel_size
from ..data.provenance import Provenance, Step
from ..data.resampling import warp_antialiased
from ..errors import InputError
from ..io.reading import decoding, entry, existing
from ..io.versions import versioned_json
from ..io.writing import write_json
from ..runtime.threads import parallel_for
from .appearance import expected_appearance
from .ink import LEAST_SIDE, extract_ink
from .refinement import Refiner
from .search import search_poses

VERSION = 1
MATCHED = 0.5
"""The least score of a match. Unrelated nets of veins reach about 0.35."""
_LEAST_IMAGE_SIDE = 32
_NEAR_REACH = 1.8
"""Image widths searched round `near`: one for its error, and the rest for the image's corners."""
_LEAST_ASPECT = 0.05
"""Points whose spread across their line is a smaller share of that along it fix no transform."""


class _Round(NamedTuple):
    blur: float
    """As a share of the image's side."""
    steps: int
    poses_kept: int


_ROUNDS = (_Round(0.02, 2, 8), _Round(0.012, 4, 2), _Round(0.004, 10, 1))
"""Refinement from coarse to fine. The values are empirical."""


@dataclass(frozen=True)
class Match:
    """Where a photograph lies on an image, as `register` found it.

    Parameters
    ----------
    matrix
        3 × 3. It takes the photograph's (row, column, 1) to the image's (y_mm, x_mm, 1).
    score
        The correlation, from 0 to 1, of the image's detail with that which the photograph predicts.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> qpat.Match(np.diag([0.01, 0.01, 1]), score=0.8).save("transform.json")
    >>> match = qpat.Match.load("transform.json")
    >>> match.matched, (match.matrix @ [200, 50, 1]).tolist()
    (True, [2.0, 0.5, 1.0])
    """

    matrix: np.ndarray
    score: float

    @property
    def matched(self) -> bool:
        """Whether the two show the same thing, which takes a score of 0.5."""
        return self.score >= MATCHED

    def save(self, path: str | Path) -> None:
        """Write the matrix and the score.

        Parameters
        ----------
        path
            A .json file.
        """
        write_json({"qpat_transform": VERSION, "matrix": self.matrix, "score": self.score}, path)

    @classmethod
    def load(cls, path: str | Path) -> "Match":
        """Read a transform.

        Parameters
        ----------
        path
            A file that `save`, ``qpat register`` or the Register panel wrote.

        Returns
        -------
        Match
        """
        path = existing(path)
        with decoding(path):
            stored = versioned_json(
                path, "qpat_transform", VERSION, "register a photograph, and save it"
            )
            rows, score = entry(stored, "matrix", list), entry(stored, "score", int | float)
        with decoding(path, TypeError, ValueError):
            matrix = np.array(rows, float).reshape(3, 3)
        if not (np.isfinite(matrix).all() and np.linalg.det(matrix)):
            raise InputError(f"The matrix in {path} cannot be inverted; register again.")
        return cls(matrix, float(score))


@dataclass(frozen=True)
class Photograph:
    """A photograph as ink, with its rough pixel size. Make it once to register many images."""

    ink: np.ndarray
    spacing_mm: float
    provenance: Provenance

    @classmethod
    def from_image(cls, photo: "xr.DataArray | Photograph") -> "Photograph":
        """From ``as_image(picture, rough_spacing_mm)``, grey or colour."""
        if isinstance(photo, Photograph):
            return photo
        spacing = square_pixel_size(photo, "The photograph")
        return cls(extract_ink(np.squeeze(photo.values), spacing), spacing, read_provenance(photo))

    def warp_to(self, image: xr.DataArray, match: Match) -> xr.DataArray:
        """The ink on an image's pixels, as its ground truth."""
        to_photo = np.linalg.solve(match.matrix, pixels_to_mm(image))
        values = warp_antialiased(self.ink, to_photo, image.shape[-2:])
        coords = {"y": image["y"].variable, "x": image["x"].variable}
        attrs = quantity_attrs("structure", registration_score=round(match.score, 3))
        truth = xr.DataArray(values, coords, ("y", "x"), "truth", attrs)
        step = Step(
            name="register",
            settings={
                "photo_spacing_mm": self.spacing_mm,
                "matrix": match.matrix.tolist(),
                "score": match.score,
            },
        )
        # Its values are the photograph's, so its history is too.
        return with_provenance(truth, self.provenance.then(step))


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

    Returns
    -------
    Match
        The best that was found, even if the two are unrelated: check its `matched`.

    References
    ----------
    Photographs as the truth for images: Godefroy, Arnal and Bossy, Photoacoustics, 2021,
    doi:10.1016/j.pacs.2020.100218.

    Examples
    --------
    An image that is part of a picture, turned by a quarter:

    >>> import numpy as np, napari_qpat as qpat
    >>> from scipy.ndimage import gaussian_filter
    >>> picture = gaussian_filter(np.random.default_rng(0).random((96, 96)) ** 40, 1.5)
    >>> image = qpat.as_image(np.rot90(picture[20:68, 30:78]), 0.05)
    >>> match = qpat.register(qpat.as_image(picture, 0.05), image)
    >>> match.matched, (match.matrix @ [43.5, 53.5, 1]).round(1).tolist()
    (True, [1.2, 1.2, 1.0])
    """
    if points is not None and near is not None:
        raise InputError("near narrows the search, and points replace it; give one of them.")
    picture, spacing = Photograph.from_image(photo), square_pixel_size(image)
    if image.size != np.prod(image.shape[-2:]) or min(image.shape[-2:]) < _LEAST_IMAGE_SIDE:
        raise InputError(
            f"The image has shape {image.shape}; give one frame and wavelength, of "
            f"{_LEAST_IMAGE_SIDE} pixels a side or more."
        )
    appearance, ink, from_crop = expected_appearance(image), picture.ink, np.eye(3)
    if near is not None:
        reach = _NEAR_REACH * max(image.shape[-2:]) * spacing / picture.spacing_mm
        rows, columns = _around(near[0], reach, ink.shape[0]), _around(near[1], reach, ink.shape[1])
        ink, from_crop[:2, 2] = ink[rows, columns], (rows.start, columns.start)
    if points is None:
        poses = search_poses(ink, picture.spacing_mm, appearance)
    else:
        poses = [np.linalg.solve(_fit_affine(*points), pixels_to_mm(image))]
    refiner, first_pose = Refiner(ink, picture.spacing_mm, appearance), poses[0]
    for blur, steps, poses_kept in _ROUNDS:
        ranked = _refined(refiner, poses, blur, steps)[:poses_kept]
        poses = [matrix for _, matrix in ranked]
    score, pose = ranked[0]
    if points is not None and score < MATCHED:
        # A refinement that finds no match must not undo the user's.
        score, pose = refiner.refine(first_pose, _ROUNDS[-1].blur, steps=0)
    return Match(pixels_to_mm(image) @ np.linalg.inv(from_crop @ pose), max(score, 0.0))


def _around(centre: float, reach: float, size: int) -> slice:
    """The pixels along one axis of a photograph that lie within `reach`, and never too few."""
    start = int(np.clip(centre - reach, 0, size - LEAST_SIDE))
    return slice(start, max(int(centre + reach), start + LEAST_SIDE))


def _refined(
    refiner: Refiner, poses: list[np.ndarray], blur: float, steps: int
) -> list[tuple[float, np.ndarray]]:
    """Each pose refined, with its score, best first."""
    scored = {}

    def refine(number: int) -> None:
        scored[number] = refiner.refine(poses[number], blur, steps)

    parallel_for(refine, range(len(poses)))
    return [scored[n] for n in sorted(scored, key=lambda n: (-scored[n][0], n))]


def _fit_affine(in_photo: ArrayLike, in_image: ArrayLike) -> np.ndarray:
    """The affine matrix that fits pairs of points best."""
    source, target = np.asarray(in_photo, float), np.asarray(in_image, float)
    if source.shape != target.shape or source.ndim != 2 or source.shape[1] != 2 or len(source) < 3:
        raise InputError("Give the same three or more points on the photograph and on the image.")
    for one in (source, target):
        longer, shorter = np.linalg.svd(one - one.mean(0), compute_uv=False)
        if shorter <= _LEAST_ASPECT * longer:
            raise InputError("The points lie nearly on one line; add one to the side of it.")
    fitted = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0]
    return np.vstack([fitted.T, [0, 0, 1]])
