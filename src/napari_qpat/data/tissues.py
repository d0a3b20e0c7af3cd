"""What labels stand for: each tissue's name, colour and reference µa.

They travel with a label image, as JSON in its attribute `tissues`. Readers of other
programs' files give only `label_names`.
"""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ..errors import InputError
from ..settings.base import Settings

_COLOURS = (
    *("#56b4e9", "#e69f00", "#00c48f", "#cc79a7", "#f0e442"),
    *("#ff6b4a", "#9d8cff", "#a6d854", "#3f7fd9", "#c49a6c"),
)


class Tissue(Settings):
    """What one label stands for.

    Parameters
    ----------
    name
        As tables and plots show it.
    colour
        As in ``"#56b4e9"``. By default each label has its own.
    reference
        The known µa in 1/mm, against which an estimate is scored.
    reference_nm
        The wavelength at which `reference` holds. Without one it holds at all.

    Examples
    --------
    >>> import numpy as np, napari_qpat as qpat
    >>> mua = qpat.as_image(np.full((4, 4), 0.25), 0.5, "absorption")
    >>> liver = qpat.Tissue(name="liver", reference=0.2)
    >>> table = qpat.tissue_table(mua, np.ones((4, 4), int), tissues={1: liver})
    >>> table["name"].item(), round(table["mre"].item(), 2)
    ('liver', 0.25)
    """

    name: str = ""
    colour: str | None = Field(None, pattern="^#[0-9a-fA-F]{6}$")
    """As in #56b4e9."""
    reference: float | None = Field(None, gt=0)
    """The known µa in 1/mm."""
    reference_nm: float | None = Field(None, gt=0)
    """The wavelength at which `reference` holds. Without one it holds at all."""


Tissues = Mapping[int, Tissue]


def attached_tissues(labels: Any) -> dict[int, Tissue]:
    """The tissues that a label image names."""
    attrs = getattr(labels, "attrs", {})
    try:
        names, stated = (json.loads(attrs.get(key, "{}")) for key in ("label_names", "tissues"))
        found = {label: {"name": name} for label, name in names.items()} | stated
        return {int(label): Tissue(**one) for label, one in found.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The labels' tissues are damaged ({error}); name them again.") from error


def tissue_attrs(tissues: Tissues) -> dict[str, str]:
    """The attributes that make a label image carry these tissues."""
    stated = {label: tissues[label].model_dump(exclude_defaults=True) for label in sorted(tissues)}
    return {"tissues": json.dumps(stated)}


def tissue_name(label: int, tissues: Tissues) -> str:
    """A tissue's name, or else its number."""
    if label in tissues and tissues[label].name:
        return tissues[label].name
    return f"tissue {label}"


def tissue_colour(label: int, tissues: Tissues) -> str:
    """A tissue's colour, the same in the viewer and in figures."""
    chosen = tissues[label].colour if label in tissues else None
    return chosen or _COLOURS[(label - 1) % len(_COLOURS)]
