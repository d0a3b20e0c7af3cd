"""Where an image lies whose coordinates another program wrote.

They may count from the probe, as ours do. They may also count from the corner of the picture: ITK
opens a TIFF at origin 0, and gives a crop of it an origin that counts from there.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..errors import InputError
from .images import pixel_size
from .origin import UNITLESS, Span, foreign_origin, has_default_origin, whole_span

_MOSTLY = 2 / 3
"""A reading is plausible if it puts this share of an area on the image. It is empirical."""
_SAME_PLACE = 0.02
"""In pixels. NIfTI holds its origin and its steps in single precision."""
_MM_PER_UNIT = (1, 10, 1000, 0.001)
"""What coordinates with no unit may be in: mm, cm, m or µm."""


@dataclass(frozen=True)
class _Axis:
    """One reading of an axis: ``shift + sign * coordinate``, against the image's axis."""

    own: Span
    image: Span
    sign: float = 1
    shift: float = 0

    @property
    def _edges(self) -> np.ndarray:
        return np.sort(self.shift + self.sign * np.array([self.own.start, self.own.end]))

    @property
    def _margins(self) -> np.ndarray:
        """How far it reaches beyond the image's low edge and beyond its high one, in mm."""
        return (self._edges - sorted([self.image.start, self.image.end])) * [-1, 1]

    @property
    def overlap(self) -> float:
        """In mm."""
        return max(0.0, self.image.length + float(self._margins.clip(max=0).sum()))

    @property
    def off_centre(self) -> float:
        """In mm."""
        return float(np.ptp(self._margins)) / 2

    @property
    def is_whole(self) -> bool:
        """Whether it is the whole image, perhaps resampled or evenly padded."""
        pixel = max(self.own.step, self.image.step)
        return self.off_centre < (0.5 - _SAME_PLACE) * pixel and self._margins.min() > -pixel

    @property
    def has_same_edges(self) -> bool:
        """Whether it covers the image and no more."""
        return bool(np.all(abs(self._margins) < _SAME_PLACE * self.image.step))

    @property
    def is_nested(self) -> bool:
        """Whether one of the two lies within the other."""
        shorter = min(self.own.length, self.image.length)
        return self.overlap > shorter - _SAME_PLACE * self.image.step

    @property
    def is_on_grid(self) -> bool:
        """Whether its edges are edges of the image's pixels, or of its own if those are finer."""
        pixels = self._margins / min(self.own.step, self.image.step)
        return bool(np.all(abs(pixels - pixels.round()) < _SAME_PLACE))


Reading = tuple[_Axis, ...]
"""Of y and of x."""


def with_origin_settled(overlay: xr.DataArray, image: xr.DataArray, name: str) -> xr.DataArray:
    """The overlay in the image's coordinates, where either has another program's origin.

    It is returned as it is if its coordinates count as the image's do, or if they tell nothing.
    """
    if has_default_origin(overlay):
        return overlay
    if foreign_origin(overlay):
        reading = _choose_reading(overlay, image, name)
        moves = [(axis.sign, axis.shift) for axis in reading]
    elif foreign_origin(image):
        reading = _choose_reading(image, overlay, "The image")
        moves = [(axis.sign, -axis.sign * axis.shift) for axis in reading]
    else:
        return overlay
    if not moves:
        return overlay
    coords = {
        axis: (axis, shift + sign * overlay[axis].values, {"units": "mm"})
        for axis, (sign, shift) in zip("yx", moves, strict=True)
    }
    return overlay.assign_coords(coords)


def _spans(image: xr.DataArray) -> list[Span]:
    return [whole_span(image, a, step) for a, step in zip("yx", pixel_size(image), strict=True)]


def _choose_reading(foreign: xr.DataArray, other: xr.DataArray, name: str) -> Reading:
    """The one plausible reading; none where the two can only be laid edge to edge."""
    own, theirs = _spans(foreign), _spans(other)
    from_probe = tuple(map(_Axis, own, theirs))
    from_corner = _corner_readings(own, theirs, foreign_origin(foreign) == "origin")
    if has_default_origin(other):  # edge to edge, but perhaps the other way up
        return next((one for one in from_corner if all(axis.has_same_edges for axis in one)), ())
    readings = [from_probe, *from_corner]
    if whole := [one for one in readings if all(axis.is_whole for axis in one)]:
        return min(whole, key=_off_centre_pixels)
    # A program that crops or pads a picture keeps to its pixels.
    corner = max(from_corner, key=lambda one: (_fits_a_crop(one), _overlap(one)))
    # A list of centres that are the image's own was copied from it. A single origin can be chance.
    is_listed = foreign_origin(foreign) == "listed" or foreign_origin(other)
    is_copied = is_listed and _has_same_grid(from_probe) and not all(map(_starts_at_zero, own))
    if is_copied and all(axis.is_nested for axis in from_probe):
        return from_probe
    smaller_area = np.prod([min(axis.own.length, axis.image.length) for axis in from_probe])
    probe_fits = is_copied or _overlap(from_probe) > _MOSTLY * smaller_area
    if _is_mostly_on_image(corner):
        if _is_same_place(from_probe, corner):
            return from_probe
        if not probe_fits and (_fits_a_crop(corner) or not _overlap(from_probe)):
            return corner
    elif probe_fits or _overlap(from_probe) >= _overlap(corner):
        return from_probe
    raise InputError(
        f"{name} starts at x = {foreign['x'].values[0]:g} mm, y = {foreign['y'].values[0]:g} mm, "
        "which its program may have counted from the probe or from the corner of the picture, "
        "and the two give different places; save it uncropped, as large as the image."
    )


def _corner_readings(own: list[Span], theirs: list[Span], may_be_negated: bool) -> list[Reading]:
    """0 is the centre of the first pixel, or its outer corner. NIfTI may negate both axes."""
    readings = []
    for negated in (1, -1) if may_be_negated else (1,):
        for inset in (0.5, 0):
            axes = []
            for span, image in zip(own, theirs, strict=True):
                forward = np.sign(image.end - image.start)
                zero = image.start + forward * inset * image.step
                axes.append(_Axis(span, image, negated * forward, zero))
            readings.append(tuple(axes))
    return readings


def _off_centre_pixels(reading: Reading) -> float:
    """Rounded, so that of readings that are as good the first is taken."""
    return round(sum(axis.off_centre / axis.image.step for axis in reading), 1)


def _overlap(reading: Reading) -> float:
    return float(np.prod([axis.overlap for axis in reading]))


def _is_mostly_on_image(reading: Reading) -> bool:
    return _overlap(reading) > _MOSTLY * float(np.prod([axis.own.length for axis in reading]))


def _fits_a_crop(reading: Reading) -> bool:
    return _is_mostly_on_image(reading) and all(axis.is_on_grid for axis in reading)


def _has_same_grid(reading: Reading) -> bool:
    return all(
        axis.is_on_grid and abs(axis.own.step / axis.image.step - 1) < _SAME_PLACE
        for axis in reading
    )


def _starts_at_zero(span: Span) -> bool:
    return abs(span.start) < span.step


def _is_same_place(first: Reading, second: Reading) -> bool:
    return all(
        one.sign == other.sign
        and abs(one.shift - other.shift) < (0.5 + _SAME_PLACE) * one.image.step
        for one, other in zip(first, second, strict=True)
    )


def in_order_of_image(overlay: xr.DataArray, image: xr.DataArray, name: str) -> xr.DataArray:
    """An overlay whose coordinates have no unit, with its rows and columns in the image's order.

    They have to be the image's own, in any order, or else to count up from the corner.
    """
    for axis, unitless in UNITLESS.items():
        if unitless not in overlay.coords or overlay.sizes[axis] < 2:
            continue
        own = overlay[unitless].values
        step = own[1] - own[0]
        stated = next((image[key].values for key in (unitless, axis) if key in image.coords), None)
        if stated is not None and _are_same_centres(own, stated):
            continue
        if stated is not None and _are_same_centres(own[::-1], stated):
            flipped = overlay.isel({axis: slice(None, None, -1)})
            kept = {axis: overlay[axis].variable} if axis in overlay.coords else {}
            overlay = flipped.assign_coords(kept)
        elif step <= 0 or (stated is not None and not 0 <= own[0] <= step * (1 + _SAME_PLACE)):
            raise InputError(
                f"{name} has {axis} from {own[0]:g} to {own[-1]:g} with no unit, which are not "
                f"the image's; state the unit, as units = mm or by the name {axis}_mm."
            )
    return overlay


def _are_same_centres(own: np.ndarray, stated: np.ndarray) -> bool:
    return own.shape == stated.shape and any(
        np.allclose(mm * own, stated, rtol=0, atol=_SAME_PLACE * abs(stated[1] - stated[0]))
        for mm in _MM_PER_UNIT
    )
