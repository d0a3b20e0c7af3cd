"""An array of ultrasound elements: where they are, where they face and what they hear."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, in_range, whole_in_range
from . import probe_shape
from .probe_band import gaussian_gain, measured_gain

MAX_ELEMENTS = 16_384
"""Of a probe that images one plane."""
MAX_POSITIONS = 2**20
"""Of a 3-D array, such as a raster of 1024 × 1024 steps."""
_LIMITS = {
    "center_frequency_mhz": (0.01, 1000, "MHz"),
    "bandwidth": (0.01, 4, "(a share of the centre frequency)"),
    "element_width_mm": (1e-4, 100, "mm"),
    "response_rate_mhz": (0.1, 10_000, "MHz"),
}
"""Wider than any real probe's, so that a value outside them is most likely in another unit."""
_MIDDLE_DEG = 90.0
"""An arc lies below the origin in the viewer, as a cup does."""
_IN_PLANE_MM = 1e-6
"""A z this small is the rounding of a zero."""
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
"""Elements that are this far apart in azimuth cover a bowl evenly."""
_LEAST_FORWARD = 0.62
"""The length of the mean of a handheld probe's directions. That of a half ring is 0.64."""


class NotPlanar(InputError):
    """The elements of a 3-D array."""


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    """A read-only copy of a row or column of finite numbers."""
    try:
        array = np.atleast_1d(np.array(values, dtype=float).squeeze())
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or not array.size or not np.isfinite(array).all():
        raise InputError(f"The probe's {name} is not a list of finite numbers; give one.")
    return _read_only(array)


def _facing_vectors(values: ArrayLike, elements: int) -> np.ndarray:
    """A read-only ``(3,)`` if all elements face one way, or else ``(element, 3)``."""
    try:
        vectors = np.array(values, dtype=float)
    except (TypeError, ValueError):
        vectors = np.empty(0)
    if vectors.shape not in ((3,), (elements, 3)) or not np.isfinite(vectors).all():
        raise InputError(
            "The probe's facing is not a direction; give (x, y, z), as in (0, 0, 1), or one for "
            f"each of its {elements} elements."
        )
    vectors = vectors.reshape(-1, 3)
    if not vectors.any(axis=1).all():
        raise InputError("The probe's facing is (0, 0, 0) for an element; give it a direction.")
    return _read_only(vectors if np.ptp(vectors, axis=0).any() else vectors[0].copy())


@dataclass(frozen=True, eq=False, repr=False)
class Probe:
    """An array of ultrasound elements, in the order of the signals.

    Parameters
    ----------
    x_mm, y_mm
        The elements' centres, in mm. For a linear probe y is depth.
    center_frequency_mhz, bandwidth
        A Gaussian band: its centre in MHz, and its full width at half amplitude over its centre.
    element_width_mm
        The elements' width in the plane, in mm, which sets their directivity. None is a point.
    z_mm
        The third coordinate of a 3-D array, in mm. None is all zeros. A curve in z = 0 images
        that plane; elements that leave it, or that cover an area of it, image a volume.
    facing_deg
        The direction that each element faces, in degrees from +x toward +y. By default a line
        faces +y, and any other curve faces inward.
    facing
        The same in 3-D: ``(x, y, z)`` for all elements, or ``(element, 3)``. It says on which
        side of a flat array the sample is. By default a 3-D array faces the grid.
    impulse_response, response_rate_mhz
        The measured electrical response, with time zero at sample ``len // 2``, and its
        sampling rate in MHz. It takes the place of the Gaussian band.
    name
        What results call the probe.

    Examples
    --------
    >>> import napari_qpat as qpat
    >>> probe = qpat.Probe(x_mm=[-0.3, 0, 0.3], y_mm=[0, 0, 0], center_frequency_mhz=5)
    >>> probe
    Probe (3 elements, line, 5 MHz)
    >>> probe.positions_mm
    array([[-0.3,  0. ,  0. ],
           [ 0. ,  0. ,  0. ],
           [ 0.3,  0. ,  0. ]])
    >>> probe.directions[0]
    array([0., 1., 0.])
    """

    x_mm: np.ndarray
    y_mm: np.ndarray
    center_frequency_mhz: float | None = None
    bandwidth: float | None = None
    element_width_mm: float | None = None
    _: KW_ONLY
    z_mm: np.ndarray | None = None
    facing_deg: np.ndarray | None = None
    facing: np.ndarray | None = None
    impulse_response: np.ndarray | None = None
    response_rate_mhz: float | None = None
    name: str = ""

    def __post_init__(self) -> None:
        for name in ("x_mm", "y_mm"):
            object.__setattr__(self, name, _vector(name, getattr(self, name)))
        for name in ("z_mm", "facing_deg", "impulse_response"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _vector(name, getattr(self, name)))
        for name, limits in _LIMITS.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, in_range(name, getattr(self, name), *limits))
        for name in ("y_mm", "z_mm", "facing_deg"):
            if (values := getattr(self, name)) is not None and len(values) != len(self):
                raise InputError(
                    f"The probe has {len(self)} values of x_mm and {len(values)} of {name}; "
                    "give one of each per element."
                )
        in_range("The number of elements", len(self), 1, MAX_POSITIONS)
        if self.z_mm is not None and abs(self.z_mm).max() <= _IN_PLANE_MM:
            object.__setattr__(self, "z_mm", None)
        if self.facing is not None:
            self._keep_facing(_facing_vectors(self.facing, len(self)))
        if len(self) > MAX_ELEMENTS and self.is_planar:
            in_range("The number of elements", len(self), 1, MAX_ELEMENTS, "for a 2-D probe")
        if self.impulse_response is not None:
            if self.response_rate_mhz is None:
                raise InputError("impulse_response has no sampling rate; give response_rate_mhz.")
            if not self.impulse_response.any():
                raise InputError(
                    "impulse_response is zero throughout; give a measured one, or leave it out."
                )

    def _keep_facing(self, vectors: np.ndarray) -> None:
        """Directions within the imaging plane have one form, `facing_deg`."""
        if self.facing_deg is not None:
            raise InputError("facing and facing_deg both say where the elements face; give one.")
        x, y, z = np.broadcast_to(vectors, (len(self), 3)).T
        if self.z_mm is None and np.all(abs(z) <= _IN_PLANE_MM * np.hypot(x, y)):
            object.__setattr__(self, "facing_deg", _read_only(np.rad2deg(np.arctan2(y, x))))
            object.__setattr__(self, "facing", None)
        else:
            object.__setattr__(self, "facing", vectors)

    @classmethod
    def line(cls, elements: int, pitch_mm: float, **properties: Any) -> "Probe":
        """A linear array along x, centred on the origin and facing +y.

        Parameters
        ----------
        elements
            The number of elements.
        pitch_mm
            The distance between neighbours' centres, in mm.
        **properties
            `center_frequency_mhz`, `bandwidth`, `element_width_mm`, `z_mm`, `facing_deg`,
            `impulse_response`, `response_rate_mhz` and `name`, as for `Probe`.

        Returns
        -------
        Probe

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.line(4, pitch_mm=0.3).x_mm
        array([-0.45, -0.15,  0.15,  0.45])
        """
        elements = whole_in_range("elements", elements, 1, MAX_ELEMENTS)
        pitch_mm = in_range("pitch_mm", pitch_mm, 1e-4, 100, "mm")
        x = (np.arange(elements) - (elements - 1) / 2) * pitch_mm
        return cls(x, np.zeros(elements), **properties)

    @classmethod
    def arc(
        cls,
        elements: int,
        radius_mm: float,
        span_deg: float = 360.0,
        middle_deg: float | None = None,
        *,
        first_deg: float | None = None,
        anticlockwise: bool = False,
        **properties: Any,
    ) -> "Probe":
        """An arc or, by default, a whole ring about the origin.

        Parameters
        ----------
        elements
            The number of elements.
        radius_mm
            The distance of their centres from the origin, in mm.
        span_deg
            The angle that the array covers, in degrees. Each element takes an equal share.
        middle_deg
            Where the middle of the array lies, in degrees from +x toward +y. By default 90.
        first_deg
            Where the first element lies, in degrees from +x toward +y, in place of `middle_deg`.
        anticlockwise
            Whether the elements are numbered from +x toward −y. That is anticlockwise in the
            viewer, where y points down. By default they are numbered toward +y.
        **properties
            `center_frequency_mhz`, `bandwidth`, `element_width_mm`, `z_mm`, `facing_deg`,
            `impulse_response`, `response_rate_mhz` and `name`, as for `Probe`.

        Returns
        -------
        Probe

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.arc(256, radius_mm=40.5, span_deg=270, center_frequency_mhz=5)
        Probe (256 elements, arc of radius 40.5 mm, 5 MHz)
        >>> ring = qpat.Probe.arc(4, radius_mm=10, first_deg=0, anticlockwise=True)
        >>> ring.x_mm.round().astype(int).tolist(), ring.y_mm.round().astype(int).tolist()
        ([10, 0, -10, 0], [0, -10, 0, 10])
        """
        elements = whole_in_range("elements", elements, 1, MAX_ELEMENTS)
        in_range("radius_mm", radius_mm, 0.1, 1000, "mm")
        if in_range("span_deg", span_deg, -360, 360, "degrees") < 1:
            raise InputError(
                f"span_deg is {span_deg:g}; give 1 to 360 degrees, and anticlockwise for elements "
                "that are numbered the other way round."
            )
        turn_deg = -span_deg if anticlockwise else span_deg
        if first_deg is None:
            middle_deg = _MIDDLE_DEG if middle_deg is None else middle_deg
            anchor_deg = in_range("middle_deg", middle_deg, -720, 720, "degrees")
            shares = (np.arange(elements) + 0.5) / elements - 0.5
        elif middle_deg is None:
            anchor_deg = in_range("first_deg", first_deg, -720, 720, "degrees")
            shares = np.arange(elements) / elements
        else:
            raise InputError("first_deg and middle_deg both place the arc; give one of them.")
        angle = np.deg2rad(anchor_deg + turn_deg * shares)
        return cls(radius_mm * np.cos(angle), radius_mm * np.sin(angle), **properties)

    @classmethod
    def matrix(
        cls, columns: int, rows: int, pitch_mm: float | tuple[float, float], **properties: Any
    ) -> "Probe":
        """A flat matrix, or a raster of one detector, in z = 0 about the origin and facing +z.

        Parameters
        ----------
        columns, rows
            The number of elements along x and along y. They are numbered along x first.
        pitch_mm
            The distance between neighbours' centres in mm, or those along x and along y.
        **properties
            `center_frequency_mhz`, `bandwidth`, `element_width_mm`, `facing`,
            `impulse_response`, `response_rate_mhz` and `name`, as for `Probe`.

        Returns
        -------
        Probe
            z is depth in its volumes.

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.matrix(32, 16, pitch_mm=0.5)
        Probe (512 elements, flat array of 15.5 × 7.5 mm)
        """
        columns = whole_in_range("columns", columns, 1, MAX_POSITIONS)
        rows = whole_in_range("rows", rows, 1, MAX_POSITIONS)
        in_range("The number of elements", columns * rows, 1, MAX_POSITIONS)
        pitches = [in_range("pitch_mm", one, 1e-4, 100, "mm") for one in np.ravel(pitch_mm)]
        if len(pitches) not in (1, 2):
            raise InputError(f"pitch_mm is {pitch_mm}; give one number, or two for x and y.")
        x, y = np.meshgrid(
            (np.arange(columns) - (columns - 1) / 2) * pitches[0],
            (np.arange(rows) - (rows - 1) / 2) * pitches[-1],
        )
        properties.setdefault("facing", (0, 0, 1))
        return cls(x.ravel(), y.ravel(), **properties)

    @classmethod
    def bowl(
        cls, elements: int, radius_mm: float, span_deg: float = 180.0, **properties: Any
    ) -> "Probe":
        """Part of a sphere about the origin, with its lowest point on −z, covered evenly.

        The elements lie on a Fibonacci spiral from that point to the rim. This serves for
        simulation: a real bowl's layout is its maker's, so give its table of positions.

        Parameters
        ----------
        elements
            The number of elements.
        radius_mm
            The distance of their centres from the origin, in mm.
        span_deg
            The angle from rim to rim, seen from the origin, in degrees. 180 is a hemisphere.
        **properties
            `center_frequency_mhz`, `bandwidth`, `element_width_mm`, `impulse_response`,
            `response_rate_mhz` and `name`, as for `Probe`.

        Returns
        -------
        Probe

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.bowl(512, radius_mm=40, center_frequency_mhz=4)
        Probe (512 elements, bowl of radius 40 mm, 4 MHz)
        """
        elements = whole_in_range("elements", elements, 4, MAX_POSITIONS)
        in_range("radius_mm", radius_mm, 0.1, 1000, "mm")
        rim = np.cos(np.deg2rad(in_range("span_deg", span_deg, 10, 360, "degrees") / 2))
        number = np.arange(elements)
        below = 1 - (1 - rim) * (number + 0.5) / elements
        across = radius_mm * np.sqrt(1 - below**2) * np.exp(1j * _GOLDEN_ANGLE * number)
        return cls(across.real, across.imag, z_mm=-radius_mm * below, **properties)

    @classmethod
    def from_positions(cls, positions_mm: ArrayLike, **properties: Any) -> "Probe":
        """A probe of any shape from a table of positions.

        Parameters
        ----------
        positions_mm
            ``(element, 2 or 3)``, in mm. A curve in a plane of two axes is a 2-D probe, as from
            `in_plane`. Any other array keeps its x, y and z.
        **properties
            `center_frequency_mhz`, `bandwidth`, `element_width_mm`, `facing`,
            `impulse_response`, `response_rate_mhz` and `name`, as for `Probe`. A `facing` that
            leaves a curve's plane makes that a 3-D array too.

        Returns
        -------
        Probe

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.from_positions([[-10, 7, 0], [0, 7, 10], [10, 7, 0]])
        Probe (3 elements, arc of radius 10 mm)
        >>> qpat.Probe.from_positions(qpat.Probe.bowl(64, 30).positions_mm)
        Probe (64 elements, bowl of radius 30 mm)
        """
        positions = np.array(positions_mm, float)
        if positions.ndim != 2 or positions.shape[1] not in (2, 3):
            raise InputError(f"The positions have shape {positions.shape}; give elements × 2 or 3.")
        if positions.shape[1] == 2:
            return cls(*positions.T, **properties)
        x, y, z = positions.T
        whole = cls(x, y, z_mm=z, **properties)
        unused = probe_shape.unused_axes(positions)
        if whole.facing is not None:
            leaving = abs(whole.directions).max(axis=0)
            unused = [axis for axis in unused if leaving[axis] < probe_shape.UNUSED_SHARE]
        if whole.is_planar or not unused or whole.shape.kind == "flat":
            return whole
        x, y = np.delete(positions, unused[0], axis=1).T
        facing = None
        if whole.facing is not None:
            facing = np.pad(np.delete(whole.directions, unused[0], axis=1), ((0, 0), (0, 1)))
        return replace(whole, x_mm=x, y_mm=y, z_mm=None, facing=facing)

    @classmethod
    def in_plane(cls, positions_mm: np.ndarray, **properties: Any) -> "Probe":
        """A probe from positions whose imaging plane is that of any two axes.

        Parameters
        ----------
        positions_mm
            ``(element, 2 or 3)``, in mm. The axis along which the elements do not vary is
            dropped, and the other two become x and y. If there is none, the array is refused.
        **properties
            `center_frequency_mhz`, `bandwidth`, `element_width_mm`, `facing_deg`,
            `impulse_response`, `response_rate_mhz` and `name`, as for `Probe`.

        Returns
        -------
        Probe

        Examples
        --------
        >>> import numpy as np, napari_qpat as qpat
        >>> qpat.Probe.in_plane(np.array([[-10, 7, 0], [0, 7, 10], [10, 7, 0]])).y_mm
        array([ 0., 10.,  0.])
        """
        if positions_mm.shape[1] == 3:
            flat = probe_shape.unused_axes(positions_mm)
            if not flat:
                raise NotPlanar(
                    "The elements do not lie in a plane of two axes, so they are no 2-D probe; "
                    "use Probe.from_positions, which keeps a 3-D array."
                )
            positions_mm = np.delete(positions_mm, flat[0], axis=1)
        return cls(*positions_mm.T, **properties)

    def to_dict(self) -> dict[str, Any]:
        """The arguments that make this probe again.

        Returns
        -------
        dict
            Plain numbers, lists and text, without the arguments that are None.

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.line(2, pitch_mm=1, name="pair").to_dict()
        {'x_mm': [-0.5, 0.5], 'y_mm': [0.0, 0.0], 'name': 'pair'}
        """
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in given.items()
            if value is not None
        }

    def properties(self) -> dict[str, Any]:
        """The arguments that do not depend on where the elements are, or on how many.

        Returns
        -------
        dict
            The band, the elements' width, the impulse response and the name.

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.matrix(8, 8, 0.3, **qpat.read_probe("L11-5v").properties())
        L11-5v (64 elements, flat array of 2.1 × 2.1 mm, 7.6 MHz)
        """
        return {name: getattr(self, name) for name in (*_LIMITS, "impulse_response", "name")}

    def __len__(self) -> int:
        return len(self.x_mm)

    def __repr__(self) -> str:
        shape = probe_shape.describe_shape(self.positions_mm, self.shape)
        if self.shape.kind in ("line", "arc") and not self.is_planar:
            shape += " in 3-D"
        band = f", {self.center_frequency_mhz:g} MHz" if self.center_frequency_mhz else ""
        return f"{self.name or 'Probe'} ({len(self)} elements, {shape}{band})"

    @cached_property
    def _key(self) -> tuple[object, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        # Adding zero turns -0.0 into 0.0, whose bytes differ.
        return tuple((v + 0.0).tobytes() if isinstance(v, np.ndarray) else v for v in values)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Probe) and self._key == other._key

    @cached_property
    def positions_mm(self) -> np.ndarray:
        """The elements' centres in mm, as ``(element, 3)``: x, y and z."""
        z_mm = np.zeros(len(self)) if self.z_mm is None else self.z_mm
        return _read_only(np.column_stack([self.x_mm, self.y_mm, z_mm]))

    @cached_property
    def directions(self) -> np.ndarray:
        """The unit vectors that the elements face along, as ``(element, 3)``."""
        if self.facing is not None:
            vectors = np.broadcast_to(self.facing, (len(self), 3))
            directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        elif self.facing_deg is not None:
            directions = probe_shape.directions_from_angles(np.deg2rad(self.facing_deg))
        elif not self.is_planar:
            is_curved = not self.shape.is_flat or probe_shape.is_ring(self.positions_mm, self.shape)
            target = self.center_mm if is_curved else np.zeros(3)
            directions = probe_shape.surface_directions(self.positions_mm, self.shape, target)
        elif self.is_linear:
            directions = probe_shape.line_directions(self.positions_mm)
        else:
            directions = probe_shape.curve_directions(self.positions_mm, self.center_mm)
        return _read_only(directions + 0.0)  # without -0.0

    @cached_property
    def shape(self) -> probe_shape.Shape:
        """What the elements lie on: its `kind` is line, arc, flat, bowl, cylinder or irregular."""
        return _shape_of(self)

    @property
    def center_mm(self) -> np.ndarray:
        """A curved array's centre of curvature (x, y, z) in mm, by least squares."""
        return _read_only(self.shape.centre)

    @property
    def radius_mm(self) -> float:
        """The elements' mean distance from `center_mm`, or from a cylinder's axis, in mm."""
        return self.shape.radius

    @property
    def is_planar(self) -> bool:
        """Whether the probe images the plane z = 0. If not, it is a 3-D array."""
        if self.z_mm is not None or self.facing is not None:
            return False
        return self.facing_deg is not None or self.shape.kind != "flat"

    @property
    def states_facing(self) -> bool:
        """Whether `directions` were given, and do not just follow from the positions."""
        return self.facing is not None or self.facing_deg is not None

    @cached_property
    def is_linear(self) -> bool:
        """Whether the elements lie on a straight line, to a hundredth of its length."""
        _, spanned = probe_shape.spanned_axes(self.positions_mm)
        return spanned <= 1

    @cached_property
    def is_convex(self) -> bool:
        """Whether the elements lie on a curve and face away from its centre."""
        if not self.states_facing or self.shape.kind in ("line", "flat"):
            return False
        return bool(np.sum(self.directions * (self.positions_mm - self.center_mm)) > 0)

    def subset(self, elements: np.ndarray) -> "Probe":
        """The probe with only some of its elements.

        Parameters
        ----------
        elements
            Their numbers, counted from 0, in the order wanted.

        Returns
        -------
        Probe
            The elements keep the way that they face, unless a 3-D array leaves that to the grid.

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.line(5, pitch_mm=1).subset([0, 2, 4]).x_mm
        array([-2.,  0.,  2.])
        """
        x_mm, y_mm, z_mm = self.positions_mm[elements].T
        facing = self.directions[elements] if self.is_planar or self.states_facing else None
        return replace(self, x_mm=x_mm, y_mm=y_mm, z_mm=z_mm, facing_deg=None, facing=facing)

    def reversed(self) -> "Probe":
        """The probe with its elements numbered from the other end, for an image that is mirrored.

        Returns
        -------
        Probe

        Examples
        --------
        >>> import napari_qpat as qpat
        >>> qpat.Probe.line(3, pitch_mm=1).reversed().x_mm
        array([ 1.,  0., -1.])
        """
        return self.subset(np.arange(len(self))[::-1])

    def response(self, frequency_mhz: np.ndarray) -> np.ndarray:
        """The elements' complex gain: from the measured response, or else the Gaussian band.

        Parameters
        ----------
        frequency_mhz
            An array of frequencies from 0 up, in MHz.

        Returns
        -------
        ndarray
            Of the same shape; 1 where nothing is known of the band.

        Examples
        --------
        >>> import numpy as np, napari_qpat as qpat
        >>> probe = qpat.Probe.line(128, 0.3, center_frequency_mhz=5, bandwidth=0.6)
        >>> abs(probe.response(np.array([3.5, 5, 6.5])))
        array([0.5, 1. , 0.5])
        """
        if self.impulse_response is not None and self.response_rate_mhz:
            return measured_gain(frequency_mhz, self.impulse_response, self.response_rate_mhz)
        if self.center_frequency_mhz and self.bandwidth:
            return gaussian_gain(frequency_mhz, self.center_frequency_mhz, self.bandwidth)
        return np.ones_like(frequency_mhz, complex)


def is_handheld(probe: Probe) -> bool:
    """Whether a probe looks at its sample from one side: a line, or at most half a ring."""
    return probe.is_planar and bool(np.linalg.norm(probe.directions.mean(0)) > _LEAST_FORWARD)


@lru_cache(maxsize=1)
def _shape_of(probe: Probe) -> probe_shape.Shape:
    """Kept for an equal probe, since finding it is a noticeable part of a quick frame."""
    return probe_shape.find_shape(probe.positions_mm)


def require_planar(probe: Probe) -> None:
    """Refuse a 3-D array, for work that is done in one plane."""
    if probe.is_planar:
        return
    where = "that cover an area of the imaging plane, or face out of it"
    if probe.z_mm is not None:
        where = f"up to {abs(probe.z_mm).max():.3g} mm from the imaging plane (z_mm)"
    raise NotPlanar(
        f"{probe} has elements {where}, and this needs a 2-D probe. A 3-D array gives a volume, "
        "on a grid with z_mm. For the slices of a 2-D probe that was moved, give poses_as frames."
    )
