"""Photon transport by Monte Carlo, as a truth for light. It shares no code with the product.

Packets travel through the pixels, scatter by the Henyey–Greenstein law, and lose weight to
absorption along their way. The fluence is their weighted track length per volume.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

EDGES = ("top", "bottom", "left", "right")
_ROULETTE_WEIGHT = 1e-2
"""A lighter packet is ended, or goes on ten times as heavy, so that no energy is lost."""


class Photons(NamedTuple):
    fluence: np.ndarray
    """Per unit irradiance; with a beam, in its middle."""
    escaped: dict[str, float]
    """The share of the light that leaves through each edge."""


def follow_photons(mua, musp, spacing_mm, edges, g=0.9, beam_width_mm=None, count=100_000, seed=1):
    """Light `edges` evenly and squarely, with `count` packets each.

    Without a beam width light stays in the plane, and turns by ±θ as in MCX's 2-D mode.
    """
    mua = np.asarray(mua, float)
    mus = np.broadcast_to(musp, mua.shape) / (1 - g)
    rng, fluence, escaped = np.random.default_rng(seed), np.zeros(mua.shape), np.zeros(4)
    for edge in edges:
        track, left = _follow(
            mua * spacing_mm,
            mus * spacing_mm,
            g,
            EDGES.index(edge),
            beam_width_mm / spacing_mm / 2 if beam_width_mm else 0.0,
            count,
            rng,
        )
        edge_pixels = mua.shape[1] if edge in ("top", "bottom") else mua.shape[0]
        fluence += track * edge_pixels / count
        escaped += left / count / len(edges)
    return Photons(fluence, dict(zip(EDGES, escaped, strict=True)))


@njit(cache=True, error_model="numpy")
def _follow(mua, mus, g, edge, half_width, count, rng):
    """Lengths are in pixels.

    The sample is the same at every z, so the middle of a beam gets as much as a line of light at
    z = 0 gives to the whole width of the beam. That is what is scored, for far less noise.
    """
    rows, columns = mua.shape
    track, escaped = np.zeros(mua.shape), np.zeros(4)
    for packet in range(count):
        along = (packet + rng.random()) / count
        if edge == 0:
            x, y, ux, uy = along * columns, 0.0, 0.0, 1.0
        elif edge == 1:
            x, y, ux, uy = along * columns, float(rows), 0.0, -1.0
        elif edge == 2:
            x, y, ux, uy = 0.0, along * rows, 1.0, 0.0
        else:
            x, y, ux, uy = float(columns), along * rows, -1.0, 0.0
        row, column = min(int(y), rows - 1), min(int(x), columns - 1)
        z, uz, weight, free_paths = 0.0, 0.0, 1.0, rng.standard_exponential()
        while weight > 0:
            absorption, scattering = mua[row, column], mus[row, column]
            to_column = (column + (ux > 0) - x) / ux if ux else math.inf
            to_row = (row + (uy > 0) - y) / uy if uy else math.inf
            to_scatter = free_paths / scattering if scattering else math.inf
            step = min(to_column, to_row, to_scatter)
            lost = -weight * math.expm1(-absorption * step)
            if half_width == 0 or abs(z + uz * step / 2) < half_width:
                track[row, column] += lost / absorption if absorption else weight * step
            x, y, z, weight = x + ux * step, y + uy * step, z + uz * step, weight - lost
            free_paths -= scattering * step
            if step == to_scatter:
                ux, uy, uz = _scatter(ux, uy, uz, g, half_width == 0, rng)
                free_paths = rng.standard_exponential()
                if weight < _ROULETTE_WEIGHT:
                    weight = 10 * weight if rng.random() < 0.1 else 0.0
                continue
            if step == to_column:
                column += 1 if ux > 0 else -1
            else:
                row += 1 if uy > 0 else -1
            if not (0 <= row < rows and 0 <= column < columns):
                escaped[0 if row < 0 else 1 if row == rows else 2 if column < 0 else 3] += weight
                break
    return track, escaped


@njit(cache=True, error_model="numpy")
def _scatter(ux, uy, uz, g, in_plane, rng):
    ratio = (1 - g * g) / (1 - g + 2 * g * rng.random())
    cosine = (1 + g * g - ratio * ratio) / (2 * g)
    sine = math.sqrt(max(1 - cosine * cosine, 0.0))
    if in_plane:
        sine = sine if rng.random() < 0.5 else -sine
        return cosine * ux - sine * uy, cosine * uy + sine * ux, 0.0
    azimuth = 2 * math.pi * rng.random()
    first, second = sine * math.cos(azimuth), sine * math.sin(azimuth)
    level = math.sqrt(ux * ux + uy * uy)
    return (
        cosine * ux + (first * ux * uz - second * uy) / level,
        cosine * uy + (first * uy * uz + second * ux) / level,
        cosine * uz - first * level,
    )
