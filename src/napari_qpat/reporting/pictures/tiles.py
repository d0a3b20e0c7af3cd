"""The planes that a figure shows, each with its title, its overlays and its colours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeVar, cast

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, to_rgba_array
from numpy.typing import ArrayLike

from ...data.history import read_provenance
from ...data.images import SAME_WAVELENGTH_NM, pixel_size
from ...data.overlays import align_to
from ...data.positions import number_positions
from ...data.quantity_names import quantity_name
from ...data.tissues import Tissues, attached_tissues
from ...data.ultrasound import find_ultrasound, is_ultrasound
from ...data.volumes import is_volume
from ...errors import InputError
from ...measure.table import Measured, main_variable, result_variables
from ...settings.figures import LookSettings
from ..display import (
    AMPLITUDES,
    OVERLAY_OPACITY,
    choose_colormap,
    contrast_limits,
    overlay_colours,
    overlay_limits,
    reliable_only,
)
from ..figures import with_unit
from ..projections import project, project_labels
from ..subjects import Subject

Images = Measured | Sequence[Measured] | Mapping[str, Measured]
"""One image or result, several, or several by their titles."""
_Timed = TypeVar("_Timed", bound=Measured)
_MOST_DECIMALS = 6
_BLANKS = (
    *("#d0d0d0", "#202020", "#9db8cc", "#5c7a5c"),
    *("#" + "".join(rgb) for rgb in product(("66", "99", "cc", "33"), repeat=3)),
)
"""The colours for a pixel with no value. The first that is in no colour map is taken."""
_UNLIKE = 0.25
"""The least distance in RGB, from 0 to 1, at which two colours are told apart."""


@dataclass(frozen=True)
class Look:
    """How values become colours."""

    colormap: Colormap
    limits: tuple[float, float]
    gamma: float = 1.0
    opacity: float = 1.0
    blank: str = _BLANKS[0]
    """The colour of what is withheld."""


@dataclass(frozen=True)
class Shown:
    """An image to show. In the viewer it has a look already."""

    subject: Subject
    look: Look | None = None


@dataclass(frozen=True)
class Tile:
    """One picture of a figure."""

    title: str
    place: str
    """Its time, position and wavelength, in words."""
    image: xr.DataArray
    """``(y, x)``, with NaN for what is withheld."""
    scale: tuple[Any, ...]
    """Tiles that have the same share a colour bar."""
    look: Look | None = None
    labels: np.ndarray | None = None
    tissues: Tissues = field(default_factory=dict)
    ultrasound: xr.DataArray | None = None
    to_world: np.ndarray = field(default_factory=lambda: np.eye(3))

    @property
    def bar_title(self) -> str:
        """Its quantity and unit."""
        return with_unit(quantity_name(self.image) or "value", self.image.attrs.get("units", ""))


def as_shown(images: Images, labels: ArrayLike | None) -> list[Shown]:
    """Each image, or each result's estimate. Other Datasets give all their images."""
    if isinstance(images, Measured | np.ndarray):
        images = [images]
    titled = images.items() if isinstance(images, Mapping) else [("", one) for one in images]
    shown = []
    for title, one in titled:
        one = _in_seconds(one) if isinstance(one, Measured) else one
        pictures = find_ultrasound(one) if isinstance(one, xr.Dataset) else None
        parts: list[Measured] = [one]
        if isinstance(one, xr.Dataset) and not main_variable(one):
            parts = [image for image in one.data_vars.values() if not is_ultrasound(image)]
        for part in parts:
            image = result_variables(part)["estimate"]
            name = str(title) or quantity_name(image) or str(image.name or "")
            regions = _as_image(labels, image)
            shown.append(Shown(Subject(name, part, regions, ultrasound=pictures)))
    if not shown:
        raise InputError("There is no image to show; give at least one.")
    return shown


def _in_seconds(images: _Timed) -> _Timed:
    """With times that are numbers. Dates count from the earliest."""
    if "time" not in images.coords or (kind := images["time"].dtype.kind) in "iuf":
        return images
    if kind not in "Mm":
        raise InputError("The stack's times are neither numbers nor dates; give them in s.")
    times = images["time"] - images["time"].min() if kind == "M" else images["time"]
    seconds = (times.dims, times.values / np.timedelta64(1, "s"), {"units": "s"})
    return cast(_Timed, images.assign_coords(time=seconds))


def _as_image(labels: Any, image: xr.DataArray) -> xr.DataArray | None:
    if labels is None or isinstance(labels, xr.DataArray):
        return None if labels is None else _in_seconds(labels)
    return xr.DataArray(align_to(labels, image, "labels"), image.coords, image.dims)


def frame_index(subject: Subject, number: int) -> int:
    """Where the frame with this number lies in a stack."""
    numbers = subject.image["frame"].values
    if number not in numbers:
        raise InputError(
            f"{subject.name} has no frame {number}; choose from {numbers.min()} to {numbers.max()}."
        )
    return int(np.argmax(numbers == number))


def wavelength_index(subject: Subject, wavelength_nm: float) -> int:
    """Where a wavelength lies in a stack."""
    own = np.ravel(subject.image["wavelength"].values)
    if abs(own - wavelength_nm).min() > SAME_WAVELENGTH_NM:
        choices = ", ".join(f"{one:g}" for one in own)
        raise InputError(f"{subject.name} has no {wavelength_nm:g} nm; choose among {choices}.")
    return int(abs(own - wavelength_nm).argmin())


def tiles_at(
    shown: Shown, number: int, view: Mapping[str, int], settings: LookSettings
) -> list[Tile]:
    """One frame and wavelength of the image with this number: its plane, or its projections."""
    subject = replace(shown.subject, view={**shown.subject.view, **view})
    whole, subject = subject.image, subject.at("frame", "wavelength")
    parts = result_variables(subject.measured)
    image = reliable_only(parts, "estimate") if "reliable" in parts else parts["estimate"]
    if image.attrs.get("quantity") == "labels":
        raise InputError(f"{subject.name} holds labels; give it as labels, with an image.")
    pixel_size(image.isel(z=0, missing_dims="ignore"), subject.name)
    image = image.compute(scheduler="synchronous")
    if np.isinf(image.values).any():
        image = image.where(np.isfinite(image))
    labels = None if subject.labels is None else align_to(subject.labels, image, "labels")
    image, labels = _cropped(image, labels, settings, subject.name)
    tile = Tile(
        title=subject.name,
        place=_place(image, whole, view),
        image=image,
        scale=_scale(image, number),
        look=shown.look,
        labels=labels,
        tissues=attached_tissues(subject.labels),
        ultrasound=subject.ultrasound,
        to_world=subject.to_world,
    )
    if not is_volume(image):
        tiles = [tile]
    elif image.sizes["z"] == 1:
        tiles = [replace(tile, image=image[0], labels=None if labels is None else labels[0])]
    else:
        tiles = [_projected(tile, along) for along in "zyx"]
    return [replace(one, image=one.image.astype(float)) for one in tiles]


def _cropped(
    image: xr.DataArray, labels: np.ndarray | None, settings: LookSettings, name: str
) -> tuple[xr.DataArray, np.ndarray | None]:
    for axis, edges in (("y", settings.y_mm), ("x", settings.x_mm)):
        if edges is None:
            continue
        centres = image[axis].values
        if np.count_nonzero(inside := (centres >= edges[0]) & (centres <= edges[1])) < 2:
            raise InputError(
                f"{name} spans {axis} = {centres.min():g} to {centres.max():g} mm; make "
                f"{axis}_mm hold some of that."
            )
        image = image.isel({axis: inside})
        labels = None if labels is None else labels.compress(inside, image.get_axis_num(axis))
    return image, labels


def _projected(tile: Tile, along: str) -> Tile:
    view = project(tile.image, along)
    labels = None if tile.labels is None else project_labels(tile.labels, tile.image, along)
    return replace(
        tile,
        place=", ".join(filter(None, [tile.place, view.title])),
        image=view.image,
        labels=labels,
        ultrasound=None,
        to_world=tile.to_world if along == "z" else np.eye(3),
    )


def _place(plane: xr.DataArray, whole: xr.DataArray, view: Mapping[str, int]) -> str:
    """A plane's wavelength, and whatever else tells it from the stack's others."""

    def varies(name: str) -> bool:
        return name in plane.coords and not plane[name].ndim and np.ptp(whole[name].values) > 0

    words = []
    if varies("time"):
        decimals = _decimals(whole["time"].values)
        words.append(f"{float(plane['time']):.{decimals}f} {plane['time'].attrs.get('units', 's')}")
    if varies("position"):
        positions = whole["position"].values
        places = positions[np.unique(number_positions(positions), return_index=True)[1]]
        words.append(f"at {round(float(plane['position']), max(_decimals(places), 2)):g} mm")
    if not words and whole.sizes.get("frame", 1) > 1:
        words.append(f"frame {whole['frame'].values[view.get('frame', 0)]}")
    if "wavelength" in plane.coords:
        words.append(f"{float(plane['wavelength']):g} nm")
    return ", ".join(words)


def _decimals(values: ArrayLike) -> int:
    """As many as tell these values apart, and at least one."""
    steps = np.diff(np.unique(np.round(values, _MOST_DECIMALS)))  # type: ignore[arg-type]
    least = steps[np.isfinite(steps)].min(initial=1).round(_MOST_DECIMALS)
    return int(np.clip(math.ceil(-math.log10(least)), 1, _MOST_DECIMALS))


def _scale(image: xr.DataArray, number: int) -> tuple[Any, ...]:
    """Arbitrary units are alike for one method and kind of array; unnamed ones, in one image."""
    quantity, unit = image.attrs.get("quantity"), image.attrs.get("units", "")
    if quantity is None:
        return (number, None)
    record = read_provenance(image)
    made = record.reconstruction
    method = (made.name, record.acquisition.is_planar) if made and "a.u." in unit else None
    return (number, (quantity, quantity_name(image), unit, method))


def with_scales(tiles: list[Tile], settings: LookSettings) -> list[Tile]:
    """The tiles with what decides their colour bar: their quantity, or else their image."""
    return [
        replace(one, scale=(one.scale[1], one.ultrasound is None))
        if settings.shared_colours and one.scale[1]
        else one
        for one in tiles
    ]


def choose_looks(tiles: list[Tile], settings: LookSettings) -> dict[tuple[Any, ...], Look]:
    """A look for each colour bar, whose range holds those of all its tiles."""
    found: dict[tuple[Any, ...], list[Look]] = {}
    for tile in tiles:
        is_blank = tile.look is None and not np.isfinite(tile.image.values).any()
        found.setdefault(tile.scale, []).extend([] if is_blank else [tile.look or _usual(tile)])
    if settings.limits and len({one.bar_title for one in tiles}) > 1:
        raise InputError("limits would hold for different quantities; leave it out, or show one.")
    if settings.colormap and settings.colormap not in colormaps:
        raise InputError(f"colormap is {settings.colormap}; give one of matplotlib's, as viridis.")
    looks = {}
    for scale, own in found.items():
        own = own or [_usual(next(one for one in tiles if one.scale == scale))]
        lows, highs = zip(*(look.limits for look in own), strict=True)
        looks[scale] = replace(
            own[0],
            limits=settings.limits or (min(lows), max(highs)),
            colormap=colormaps[settings.colormap] if settings.colormap else own[0].colormap,
        )
    blank = _blank_colour(list(looks.values()))
    return {scale: replace(look, blank=blank) for scale, look in looks.items()}


def _blank_colour(looks: list[Look]) -> str:
    """One for a whole figure, which no value has."""
    colours = np.concatenate([look.colormap(np.linspace(0, 1, 256)) for look in looks])[:, :3]
    distances = np.linalg.norm(to_rgba_array(_BLANKS)[:, None, :3] - colours, axis=2).min(1)
    return _BLANKS[int(np.argmax(np.minimum(distances, _UNLIKE)))]


def _usual(tile: Tile) -> Look:
    image = tile.image
    if tile.ultrasound is not None and image.attrs.get("quantity") in AMPLITUDES:
        return Look(ListedColormap(overlay_colours()), overlay_limits(image.data))
    opacity = 1 if tile.ultrasound is None else OVERLAY_OPACITY
    return Look(colormaps[choose_colormap(image)], contrast_limits(image), opacity=opacity)
