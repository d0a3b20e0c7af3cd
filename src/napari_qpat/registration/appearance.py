"""What an image would show of some ink, so that like is compared with like.

A linear probe sees only the edges that face it, and only in its band. Comparing its envelope
with the photograph itself would pull the fit toward those edges.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import xarray as xr

from ..data.history import read_provenance
from ..data.images import square_pixel_size
from ..data.scan import NOMINAL_SPEED

_USUAL_BANDWIDTH = 0.65
"""As a share of the centre frequency, for a probe that states none."""
_USUAL_HALF_ANGLE = 0.65
"""Radians: half the angle that a 13 mm array spans from a depth of 8.5 mm."""
_ANGLE_TAPER = 0.25
"""Radians over which the view fades at the array's ends."""
_USUAL_CYCLES_PER_PIXEL, _MOST_CYCLES_PER_PIXEL = 0.2, 0.35
"""The band's centre where nothing states it, and its limit, which keeps it under Nyquist's 0.5."""


@dataclass(frozen=True)
class Appearance:
    """An image's `values`, and the waves (in cycles per mm) and angles (from +y) that it holds.

    Without a `wavenumber` it shows ink as it is.
    """

    values: np.ndarray
    spacing: float
    wavenumber: float | None = None
    bandwidth: float = _USUAL_BANDWIDTH
    angles: tuple[float, float] = (-_USUAL_HALF_ANGLE, _USUAL_HALF_ANGLE)

    def gain(self, shape: tuple[int, ...]) -> np.ndarray:
        """The one-sided filter whose modulus is the envelope."""
        assert self.wavenumber
        ky, kx = np.meshgrid(*(np.fft.fftfreq(n, self.spacing) for n in shape), indexing="ij")
        k, angle = np.hypot(kx, ky), np.arctan2(kx, ky)
        band = 0.5 ** (4 * ((k / self.wavenumber - 1) / self.bandwidth) ** 2)
        margin = np.minimum(angle - self.angles[0], self.angles[1] - angle)
        inside = np.clip(margin / _ANGLE_TAPER + 0.5, 0, 1)
        return (np.sqrt(k) * band * inside * np.cos(angle) ** 2).astype(np.float32)

    def render(self, ink: np.ndarray, gain: np.ndarray | None) -> np.ndarray:
        """Ink on this image's pixels, as it would appear."""
        return ink if gain is None else abs(scipy.fft.ifft2(scipy.fft.fft2(ink) * gain))


def expected_appearance(image: xr.DataArray) -> Appearance:
    """From one plane, and what its provenance says of the probe."""
    spacing, provenance = square_pixel_size(image), read_provenance(image)
    probe, reconstruction = provenance.acquisition.summary, provenance.reconstruction
    values = np.nan_to_num(np.asarray(image, float).reshape(image.shape[-2:]), posinf=0, neginf=0)
    values = (values / (abs(values).max() or 1)).astype(np.float32)
    quantity = image.attrs.get("quantity")
    if (
        not (probe and probe.linear)
        or quantity in ("structure", "absorption")
        or (reconstruction and reconstruction.name == "fista")
    ):
        return Appearance(values, spacing)
    spectrum, ky = scipy.fft.fft(values, axis=0), np.fft.fftfreq(len(values), spacing)
    wavenumber = None
    if probe.center_frequency_mhz:
        speed = provenance.acquisition.speed_of_sound or NOMINAL_SPEED
        wavenumber = 1000 * probe.center_frequency_mhz / speed
    if quantity != "envelope":  # take the envelope along depth
        power = (abs(spectrum) ** 2).sum(1)
        wavenumber = wavenumber or float(abs(ky) @ power / (power.sum() or 1))
        values = abs(scipy.fft.ifft(spectrum * (2 * (ky > 0))[:, None], axis=0)).astype(np.float32)
    wavenumber = min(
        wavenumber or _USUAL_CYCLES_PER_PIXEL / spacing, _MOST_CYCLES_PER_PIXEL / spacing
    )
    angles = Appearance.angles
    if probe.aperture_mm and probe.middle_mm:
        offset = float(image["x"].mean()) - probe.middle_mm[0]
        ends = offset + np.array([-0.5, 0.5]) * probe.aperture_mm
        depth = float(image["y"].mean()) - probe.middle_mm[1]
        low, high = np.sort(np.arctan(ends / (depth or spacing)))
        angles = (low, high)
    return Appearance(values, spacing, wavenumber, probe.bandwidth or _USUAL_BANDWIDTH, angles)
