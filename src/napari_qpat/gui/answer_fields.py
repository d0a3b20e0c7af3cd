"""The open form's fields for all that is not the probe. Those that a file cannot use are hidden."""

from typing import Any

from ..io.formats import BINARY, TEXT
from ..io.scans import verasonics
from ..io.scans.hints import Overview
from ..settings.answers import RAW_LAYOUT, Answers
from ..settings.display import read_display
from ..settings.layout import (
    NUMBER_TYPES,
    channels_in_words,
    number_type_code,
    shape_in_words,
)
from .fields import Menu
from .forms import make_field
from .number_field import Number
from .polarity import PolarityMenu
from .widgets import FormLayout

LAYOUT = ("files", "each_file", "variable", *RAW_LAYOUT, "axes", "channel_order", "samples")
"""Those that say where the samples are, which come before the probe."""
_VERASONICS_ONLY = ("laser_delay_us", "acquisitions")
ACQUISITION = (
    *("raster_step_mm", "zigzag", "poses", "poses_as", "sample_side"),
    *("sampling_rate_mhz", "speed_of_sound", "start_us", *_VERASONICS_ONLY),
    *("mask_order", "wavelengths_nm", "pulse_energy", "polarity"),
)
_MENUS: dict[str, dict[str, str]] = {
    "variable": {},
    "dtype": {
        number_type_code(name + order): name + order
        for order in ("", " big-endian", " little-endian")
        for name in NUMBER_TYPES
    },
    "each_file": {"wavelength": "one wavelength", "sweeps": "sweeps through the wavelengths"},
    "mask_order": {"columns": "by columns", "rows": "by rows"},
    "zigzag": {"none": "none", "x": "every second row", "y": "every second column"},
    "poses_as": {"frames": "an image at each pose", "array": "one image or volume from all"},
    "sample_side": {side: side for side in ("+z", "-z", "+y", "-y", "+x", "-x")}
    | {"plane": "neither side: a slice through the elements"},
}
_IN_WORDS: dict[str, Any] = {"shape": shape_in_words, "channel_order": channels_in_words}


def _field(name: str) -> Any:
    if name == "polarity":
        return PolarityMenu()
    if name not in _MENUS:
        return make_field(Answers, name)
    setting = Answers.model_fields[name]
    nothing = read_display(setting).unset
    return Menu(_MENUS[name], nothing, name=name, label=setting.title, tooltip=setting.description)


class AnswerFields(dict[str, Any]):
    """The fields, by the names of their answers."""

    def __init__(self, form: FormLayout) -> None:
        super().__init__()
        self._form = form
        self._usable: set[str] = set()

    def add(self, names: tuple[str, ...]) -> None:
        """Put some fields at the end of the form."""
        for name in names:
            self[name] = _field(name)
            self._form.add_field(self[name])

    def typed(self) -> dict[str, Any]:
        """What is filled in, unchecked."""
        return {name: field.value for name, field in self.items()}

    def show_for(self, seen: Overview) -> None:
        """Offer what applies to a file."""
        arrays = {name: f"{name}: {shape_in_words(shape)}" for name, shape in seen.shapes.items()}
        self["variable"].set_items(arrays, self["variable"].value)
        is_raw = seen.format is BINARY
        applies = dict.fromkeys(RAW_LAYOUT, is_raw) | {
            "files": bool(seen.patterns),
            "each_file": False,
            "mask_order": False,
            "sample_side": False,
            "zigzag": False,
            "raster_step_mm": is_raw or any(len(shape) > 2 for shape in seen.shapes.values()),
            "variable": len(arrays) > 1,
            "shape": is_raw or seen.format is TEXT,
            "axes": is_raw or bool(arrays),
        }
        applies |= dict.fromkeys(_VERASONICS_ONLY, seen.format.read_scan is verasonics.read_scan)
        self._usable = {name for name in self if applies.get(name, True)}
        self._show_rows()

    def offer(self, name: str) -> None:
        """Show a field that has turned out to apply."""
        self._usable.add(name)
        self._show_rows()

    def ask_for(self, names: set[str]) -> None:
        """Show that the file cannot be opened without these."""
        for name in names & self.keys():
            self._usable.add(name)
            if isinstance(self[name], Number):
                self[name].when_blank("needed")
            elif name in ("axes", "acquisitions"):
                self[name].edit.setPlaceholderText("needed")
            elif name in ("sample_side", "poses_as", "zigzag") and self[name].value is None:
                self[name].native.setItemText(0, "needed: choose one")
        self._show_rows()

    def fill(self, answers: Answers, names: tuple[str, ...]) -> None:
        """Show answers in the fields of these names. Those that they lack are cleared."""
        given = answers.given()
        for name in names:
            value = given.get(name)
            if isinstance(value, tuple):
                value = _IN_WORDS.get(name, _listed)(value)
            if name == "variable" and value not in self[name].choices:
                value = None
            self[name].value = value
        self._show_rows()

    def _show_rows(self) -> None:
        for name, field in self.items():  # nothing may apply unseen
            self._form.show_row(field, name in self._usable or field.value is not None)


def _listed(numbers: tuple[float, ...]) -> str:
    return ", ".join(f"{number:.10g}" for number in numbers)
