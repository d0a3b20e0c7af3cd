"""An array of ultrasound elements: where they are, where they face and what they hear."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, in_range

MAX_ELEMENTS = 16_384


class NotPlanar(InputError):
    """The elements of a 3-D array."""


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    """A read-only copy of a row or column of finite numbers."""
    try:
        array = np.atleast_1d(np.array(values, dtype=float).squeeze())
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or not array.size or not np.isfinite(array).all():
        raise InputError(f"The probe's {name} is not a list of finite numbers; give one.")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Probe:
    """Elements in the imaging plane, in the order of the signals.

    Parameters
    ----------
    x_mm, y_mm
        The elements' centres. For a linear probe y is depth.
    center_frequency_mhz, bandwidth
        A Gaussian band. `bandwidth` is its full width at half amplitude over its centre.
    element_width_mm
        The elements' width in the plane, which sets their directivity. None is a point.
    facing_deg
        The direction that each element faces, from +x toward +y. By default a line faces +y,
        and any other array faces inward.
    impulse_response, response_rate_mhz
        The measured electrical response, with time zero at sample ``len // 2``, and its
        sampling rate. It takes the place of the Gaussian band.
    name
        What results call the probe.
    """

    x_mm: np.ndarray
    y_mm: np.ndarray
    center_frequency_mhz: float | None = None
    bandwidth: float | None = None
    element_width_mm: float | None = None
    _: KW_ONLY
    facing_deg: np.ndarray | None = None
    impulse_response: np.ndarray | None = None
    response_rate_mhz: float | None = None
    name: str = ""

    def __post_init__(self) -> None:
        for name in ("x_mm", "y_mm", "facing_deg", "impulse_response"):
            if name.endswith("mm") or getattr(self, name) is not None:
                object.__setattr__(self, name, _vector(name, getattr(self, name)))
        for name, low, high in (
            ("center_frequency_mhz", 0.01, 1000),
            ("bandwidth", 0.01, 4),
            ("element_width_mm", 1e-4, 100),
            ("response_rate_mhz", 0.1, 10_000),
        ):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, in_range(name, getattr(self, name), low, high))
        for name in ("y_mm", "facing_deg"):
            if (values := getattr(self, name)) is not None and len(values) != len(self):
                raise InputError(
                    f"The probe has {len(self)} values of x_mm and {len(values)} of {name}; "
                    "give one of each per element."
                )
        in_range("The number of elements", len(self), 1, MAX_ELEMENTS)
        if self.impulse_response is not None:
            if self.response_rate_mhz is None:
                raise InputError("impulse_response has no sampling rate; give response_rate_mhz.")
            if not self.impulse_response.any():
                raise InputError(
                    "impulse_response is zero throughout; give a measured one or None."
                )

    @classmethod
    def line(cls, elements: int, pitch_mm: float, **properties: Any) -> "Probe":
        """A linear array along x, centred on the origin and facing +y."""
        in_range("elements", elements, 1, MAX_ELEMENTS)
        x = (np.arange(elements) - (elements - 1) / 2) * in_range("pitch_mm", pitch_mm, 1e-4, 100)
        return cls(x, np.zeros(elements), **properties)

    @classmethod
    def arc(
        cls,
        elements: int,
        radius_mm: float,
        span_deg: float = 360.0,
        middle_deg: float = 90.0,
        **properties: Any,
    ) -> "Probe":
        """An arc or, by default, a whole ring about the origin.

        Each element takes an equal share of `span_deg`, which is centred on `middle_deg`.
        Angles and element numbers run from +x toward +y.
        """
        in_range("elements", elements, 1, MAX_ELEMENTS)
        in_range("radius_mm", radius_mm, 0.1, 1000, "mm")
        in_range("span_deg", span_deg, 1, 360, "degrees")
        angle = np.deg2rad(middle_deg + span_deg * ((np.arange(elements) + 0.5) / elements - 0.5))
        return cls(radius_mm * np.cos(angle), radius_mm * np.sin(angle), **properties)

    @classmethod
    def in_plane(cls, positions_mm: np.ndarray, **properties: Any) -> "Probe":
        """From ``(element, 2 or 3)`` positions, dropping the axis that leaves the imaging plane."""
        if positions_mm.shape[1] == 3:
            extent = np.ptp(positions_mm, axis=0)
            flat = [axis for axis in (2, 1, 0) if extent[axis] <= 1e-3 * extent.max()]
            if not flat:
                raise NotPlanar(
                    "The elements do not lie in a plane of two axes, and only 2-D arrays can be "
                    "reconstructed; give a probe to use instead."
                )
            positions_mm = np.delete(positions_mm, flat[0], axis=1)
        return cls(*positions_mm.T, **properties)

    def to_dict(self) -> dict[str, Any]:
        """The arguments that make this probe again, as plain numbers, lists and text."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in given.items()
            if value is not None
        }

    def __len__(self) -> int:
        return len(self.x_mm)

    def __repr__(self) -> str:
        shape = "line" if self.is_linear else f"arc of radius {self.circle[1]:.3g} mm"
        band = f", {self.center_frequency_mhz:g} MHz" if self.center_frequency_mhz else ""
        return f"{self.name or 'Probe'} ({len(self)} elements, {shape}{band})"

    @cached_property
    def _key(self) -> tuple[object, ...]:
        values = (getattr(self, field.name) for field in fields(self))
        return tuple(v.tobytes() if isinstance(v, np.ndarray) else v for v in values)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Probe) and self._key == other._key

    @cached_property
    def positions(self) -> np.ndarray:
        """The elements' centres as x + iy."""
        return self.x_mm + 1j * self.y_mm

    @cached_property
    def is_linear(self) -> bool:
        """Whether the elements lie on a straight line, to a hundredth of its length."""
        offsets = self.positions - self.positions.mean()
        return bool(abs(np.sum(offsets**2)) >= (1 - 2e-4) * np.sum(abs(offsets) ** 2))

    @cached_property
    def is_convex(self) -> bool:
        """Whether the elements lie on a curve and face away from its centre."""
        if self.facing_deg is None or self.is_linear:
            return False
        return bool(np.vdot(self.normals, self.positions - self.circle[0]).real > 0)

    @cached_property
    def circle(self) -> tuple[complex, float]:
        """The centre (x + iy) and radius of the circle that fits a curved array best."""
        design = np.column_stack([2 * self.x_mm, 2 * self.y_mm, np.ones(len(self))])
        x, y, _ = np.linalg.lstsq(design, abs(self.positions) ** 2)[0]
        return complex(x, y), float(abs(self.positions - complex(x, y)).mean())

    @cached_property
    def normals(self) -> np.ndarray:
        """The unit vectors that the elements face along, as x + iy."""
        if self.facing_deg is not None:
            return np.exp(1j * np.deg2rad(self.facing_deg))
        offsets = self.positions - self.positions.mean()
        if self.is_linear:
            across = 1j * np.exp(0.5j * np.angle(np.sum(offsets**2)))
            return np.full(len(self), across if across.imag > 1e-9 else 1.0 + 0j)
        from scipy.spatial import KDTree

        # Neighbours are found by place, since channels need not be numbered in order.
        distinct = np.unique(self.positions.round(6))
        tree = KDTree(np.column_stack([distinct.real, distinct.imag]))
        near = distinct[tree.query(np.column_stack([self.x_mm, self.y_mm]), k=3)[1]]
        near -= near.mean(1, keepdims=True)
        across = 1j * np.exp(0.5j * np.angle(np.sum(near**2, axis=1)))
        inward = self.circle[0] - self.positions
        return np.where((across * inward.conj()).real < 0, -across, across)

    def subset(self, elements: np.ndarray) -> "Probe":
        """The probe with only these elements, which keep the way they face."""
        facing = np.angle(self.normals[elements], deg=True)
        return replace(self, x_mm=self.x_mm[elements], y_mm=self.y_mm[elements], facing_deg=facing)

    def reversed(self) -> "Probe":
        """The probe with its elements numbered from the other end."""
        return self.subset(np.arange(len(self))[::-1])

    def response(self, frequency_mhz: np.ndarray) -> np.ndarray:
        """The complex gain at non-negative frequencies; 1 where nothing is known of the band."""
        if self.impulse_response is not None and self.response_rate_mhz:
            taps = len(self.impulse_response)
            length = 1 << (max(16 * taps, 4096) - 1).bit_length()
            padded = np.roll(np.pad(self.impulse_response, (0, length - taps)), -(taps // 2))
            known = np.fft.rfftfreq(length, 1 / self.response_rate_mhz)
            return np.interp(frequency_mhz, known, np.fft.rfft(padded), right=0)
        if self.center_frequency_mhz and self.bandwidth:
            widths = (frequency_mhz / self.center_frequency_mhz - 1) / self.bandwidth
            return 0.5 ** (4 * widths**2) + 0j
        return np.ones_like(frequency_mhz, complex)
