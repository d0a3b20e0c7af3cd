"""How a setting is shown in a form. It is stated once, on the setting's field."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import Field
from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class Display:
    """What a form needs of a setting beyond its type, title and description."""

    unit: str = ""
    unset: str = ""
    """What leaving it out means, in a word or two, such as "automatic"."""
    choices: tuple[str, ...] = ()
    """What a menu offers, for a setting that takes other words too."""
    widget: Literal["", "device", "file", "new file", "folder"] = ""
    files: str = ""
    """The filter of the file dialog."""
    column: str = ""
    """For a table of labels, the heading of its values."""


def setting(default: Any, title: str, display: Display | None = None, **limits: Any) -> Any:
    """A field with its label in a form. `limits` are pydantic's, such as ``gt=0``."""
    return Field(default, title=title, json_schema_extra=asdict(display or Display()), **limits)


def read_display(field: FieldInfo) -> Display:
    """How a field is to be shown."""
    stated: Any = field.json_schema_extra or {}
    return Display(**stated)
