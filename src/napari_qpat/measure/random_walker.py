"""Grady's random walker, in time and memory that grow only as the pixels do.

scikit-image's solves for the whole image and for all labels at once, which takes 2 GB for a million
pixels. Here a large image is labelled at half its size first, and only the borders between labels
and the edges in the image are then labelled anew. The weights are the same as scikit-image's.

Seeds are numbered from 1, with `OPEN` for the pixels to label and `BLOCKED` for those to skip.
"""

from itertools import product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from skimage.measure import block_reduce, label
from skimage.segmentation import watershed

from ..runtime.limits import require_memory
from ..runtime.progress import track, watch
from ..runtime.threads import slices

OPEN, BLOCKED = 0, -1
_EDGE_STIFFNESS = 500
"""How hard it is for a walk to cross a step, over the image's standard deviation. Empirical."""
_LEAST_WEIGHT = 1e-10
"""Even the steepest step can be crossed, so that every walk ends."""
_MOST_PIXELS_AT_ONCE = 512**2
_BYTES_PER_SOLVED_PIXEL = 3000
"""Measured. The sparse solver reserves more than it fills, and crashes if it cannot have it."""
_LABELS_AT_ONCE = 8
_BORDER_PIXELS = 9
"""The width of the band in which a border from the image of half the size may move."""
_TILE, _OVERLAP = 192, 16
"""In pixels. The overlap is several borders wide, so tiles leave no seam."""


def random_walker(image: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The seeds with every open pixel labelled. Each must be connected to some seed."""
    if np.count_nonzero(seeds == OPEN) <= _MOST_PIXELS_AT_ONCE:
        return _solve(image, seeds, image.std())
    guess = _guess_at_half_size(image, seeds)
    unsure = _near_borders(guess) & (seeds == OPEN)
    spare_pixels = _MOST_PIXELS_AT_ONCE - int(unsure.sum())
    if spare_pixels <= 0:
        return _solve_in_tiles(image, guess, unsure)
    unsure |= _near_edges(image, seeds == OPEN, spare_pixels)
    return _solve(image, np.where(unsure, OPEN, guess), image.std())


def _guess_at_half_size(image: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    rows, columns = image.shape
    even = np.pad(image, ((0, rows % 2), (0, columns % 2)), "edge")
    coarse_seeds = block_reduce(seeds, 2, np.max, cval=BLOCKED)
    coarse = random_walker(block_reduce(even, 2, np.mean), coarse_seeds)
    guess = np.where(seeds == OPEN, coarse.repeat(2, 0).repeat(2, 1)[:rows, :columns], seeds)

    # Large pixels bridge thin gaps, so a patch may have a label that no walk from it can reach.
    patches = label(guess, background=BLOCKED, connectivity=1)
    stray = (seeds == OPEN) & ~np.isin(patches, patches[seeds > 0])
    if stray.any():
        nearby = ndimage.binary_dilation(stray) & (seeds != BLOCKED)
        steps = ndimage.morphological_gradient(image, size=3)
        guess[stray] = watershed(steps, guess * (nearby & ~stray), mask=nearby)[stray]
    return guess


def _near_borders(labels: np.ndarray) -> np.ndarray:
    highest = ndimage.maximum_filter(labels, _BORDER_PIXELS)
    unblocked = np.where(labels == BLOCKED, labels.max(), labels)
    return highest != ndimage.minimum_filter(unblocked, _BORDER_PIXELS)


def _near_edges(image: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    """The pixels beside the steepest steps, where a vessel may have been too thin to be guessed."""
    steps = ndimage.morphological_gradient(image, size=2)
    steepest = ndimage.maximum_filter(steps, _BORDER_PIXELS) * among
    noticeable = np.sqrt(image.std() / _EDGE_STIFFNESS)
    return steepest > max(np.quantile(steepest, 1 - most / image.size), noticeable)


def _solve_in_tiles(image: np.ndarray, guess: np.ndarray, unsure: np.ndarray) -> np.ndarray:
    """The guess serves as seeds, except where it is `unsure`."""
    found, std = guess.copy(), image.std()
    tiles = list(product(slices(image.shape[0], _TILE), slices(image.shape[1], _TILE)))
    for tile in track("Refining the borders", tiles):
        if not unsure[tile].any():
            continue
        wide = tuple(slice(max(part.start - _OVERLAP, 0), part.stop + _OVERLAP) for part in tile)
        # The outermost pixels keep their label, so that no walk has to leave the tile.
        inner = tuple(
            slice(1 if part.start else 0, -1 if part.stop < side else None)
            for part, side in zip(wide, image.shape, strict=True)
        )
        tile_seeds = found[wide].copy()
        tile_seeds[inner][unsure[wide][inner]] = OPEN
        with watch(None):
            found[wide] = _solve(image[wide], tile_seeds, std)
    return found


def _solve(image: np.ndarray, seeds: np.ndarray, std: float) -> np.ndarray:
    """The chance that a walk first meets a label obeys Laplace's equation on the pixels' graph."""
    found = seeds.flatten()
    open_pixels = np.flatnonzero(found == OPEN)
    if not len(open_pixels):
        return seeds
    require_memory(
        _BYTES_PER_SOLVED_PIXEL * len(open_pixels), "Completing the labels", "crop the image"
    )
    weights = _weights(image, seeds, std)[open_pixels]
    laplacian = sparse.diags_array(weights.sum(axis=1)) - weights[:, open_pixels]
    # The matrix is symmetric and needs no pivoting, which halves the size of its factors.
    factors = splu(
        laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    steps = weights.tocoo()
    onto_seed = found[steps.col] > 0
    labels, numbers = np.unique(found[steps.col[onto_seed]], return_inverse=True)
    arrivals = sparse.csc_array(
        (steps.data[onto_seed], (steps.row[onto_seed], numbers)), (len(open_pixels), len(labels))
    )
    best_chance = np.full(len(open_pixels), -np.inf)
    for some in track("Completing the labels", slices(len(labels), _LABELS_AT_ONCE)):
        chances = factors.solve(arrivals[:, some].toarray())
        for candidate, chance in zip(labels[some], chances.T, strict=True):
            better = chance > best_chance
            best_chance[better], found[open_pixels[better]] = chance[better], candidate
    return found.reshape(seeds.shape)


def _weights(image: np.ndarray, seeds: np.ndarray, std: float) -> sparse.csr_array:
    """How readily a walk steps from each open pixel (a row) to each neighbour (a column)."""
    pixels = np.arange(image.size).reshape(image.shape)
    starts, ends = [], []
    for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        for start, end in ((before, after), (after, before)):
            possible = (seeds[start] == OPEN) & (seeds[end] != BLOCKED)
            starts.append(pixels[start][possible])
            ends.append(pixels[end][possible])
    rows, columns = np.concatenate(starts), np.concatenate(ends)
    steps = image.ravel()[rows] - image.ravel()[columns]
    weights = np.exp(-_EDGE_STIFFNESS * steps**2 / (std or 1)) + _LEAST_WEIGHT
    return sparse.csr_array((weights, (rows, columns)), (image.size, image.size))
