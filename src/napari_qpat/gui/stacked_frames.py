"""The frames of a scan at several positions, as an array with an even axis z.

napari takes only evenly spaced slices, so one frame may have to show at several steps. The array
is therefore a view: each frame is held once, and a stroke at any of its steps paints that frame.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..data.volumes import NO_FRAME

_WHOLE_ARRAY_METHODS = ("all", "any", "astype", "copy", "max", "mean", "min", "sum")


class StackedFrames(NDArrayOperatorsMixin):
    """``(z, repeat, wavelength, y, x)``. What is read from it is a copy, as from a file.

    Parameters
    ----------
    frames
        ``(frame, wavelength, y, x)``, lazy or not.
    table
        ``(z, repeat)``: the frame that shows at each place, or `NO_FRAME`.
    """

    ndim = 5

    def __init__(self, frames: Any, table: np.ndarray) -> None:
        self.frames, self.table = frames, table
        self.shape, self.dtype = (*table.shape, *frames.shape[1:]), frames.dtype
        self.size = int(np.prod(self.shape))
        self._blank = np.nan if self.dtype.kind == "f" else 0
        is_lazy = not isinstance(frames, np.ndarray)
        self._made = _remembering(frames, len(np.unique(table[:, 0]))) if is_lazy else None

    def __len__(self) -> int:
        return len(self.table)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(one is self for one in options.get("out", ())):
            return NotImplemented
        arrays = (np.asarray(one) if isinstance(one, StackedFrames) else one for one in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in _WHOLE_ARRAY_METHODS:
            raise AttributeError(name)
        return lambda *args, **options: getattr(np.asarray(self), name)(*args, **options)

    def __getitem__(self, key: Any) -> Any:
        if (box := _as_box(key)) is not None:
            frames, wavelengths = self._planes_in(box)
            in_plane = np.broadcast_to(0, self.shape[-2:])[box[-2:]].shape
            values = np.full((*frames.shape, *in_plane), self._blank, self.dtype)
            for place in map(tuple, np.argwhere(frames != NO_FRAME)):
                values[place] = self._plane(int(frames[place]), int(wavelengths[place]))[box[-2:]]
            return values[()]
        if self._lists_voxels(key):
            frames = self.table[key[:2]]
            blank = self.dtype.type(self._blank)
            return np.where(frames == NO_FRAME, blank, self.frames[(frames, *key[2:])])
        return np.asarray(self)[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        """Only changes are written, so that a frame's other steps do not undo one."""
        before = self[key]
        values = np.broadcast_to(values, before.shape)
        changed = values != before
        if (box := _as_box(key)) is not None:
            frames, wavelengths = self._planes_in(box)
            for place in map(tuple, np.argwhere(frames != NO_FRAME)):
                pixels = (frames[place], wavelengths[place], *box[-2:])
                self.frames[pixels] = np.where(changed[place], values[place], self.frames[pixels])
        elif self._lists_voxels(key):
            voxels = np.broadcast_arrays(self.table[key[:2]], *key[2:])
            changed &= voxels[0] != NO_FRAME
            self.frames[tuple(axis[changed] for axis in voxels)] = values[changed]
        else:
            whole = np.asarray(self)
            whole[key] = values
            self[...] = whole

    def _plane(self, frame: int, wavelength: int) -> np.ndarray:
        return self._made(frame, wavelength) if self._made else self.frames[frame, wavelength]

    def _planes_in(self, box: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The frame and the wavelength of each plane that a box cuts."""
        frames, wavelengths = np.broadcast_arrays(self.table[..., None], np.arange(self.shape[2]))
        return np.asarray(frames[box[:3]]), np.asarray(wavelengths[box[:3]])

    def _lists_voxels(self, key: Any) -> bool:
        """Whether a key gives all five indices of some voxels, as napari's edits do."""
        is_whole = isinstance(key, tuple) and len(key) == self.ndim and not self._made
        return is_whole and all(np.asarray(one).dtype.kind in "iu" for one in key)


def own_array(data: Any) -> Any:
    """A layer's data, with each plane once."""
    return data.frames if isinstance(data, StackedFrames) else data


def _remembering(frames: Any, slices: int) -> Callable[[int, int], np.ndarray]:
    """Keeps one volume, since each orthogonal view asks for a line of all its slices."""
    return lru_cache(slices)(lambda frame, wavelength: np.asarray(frames[frame, wavelength]))


def _as_box(key: Any) -> tuple[Any, ...] | None:
    """A key as a number or a slice for each axis; None if it holds anything else."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(one is ... or isinstance(one, int | np.integer | slice) for one in parts):
        return None
    if ... not in parts:
        parts.append(...)
    gap = parts.index(...)
    parts[gap : gap + 1] = [slice(None)] * (StackedFrames.ndim + 1 - len(parts))
    return tuple(parts)
