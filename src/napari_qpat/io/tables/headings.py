"""A column's heading, as the name of a quantity and its unit."""

import re
from dataclasses import dataclass

from ...data.units import in_plain_characters, optional_factor

_LENGTH = (
    r"(?:(?:nano|micro|milli|centi)?met(?:er|re)s?|microns?|inch(?:es)?|pixels?|px|[nuμmcd]?m)"
    r"(?![^\W\d_])"
)
_POWER_OF_TEN = r"[x×]?\s*10\s*(?:\^|\*\*|-)|\d[.\d]*e[-+]?\d"
_INVERSE = rf"(?:per|inv|inverse|reciprocal)(?:[\s_]|(?={_LENGTH}))|1_(?={_LENGTH})"
_UNIT_START = rf"{_INVERSE}|[1l]?\s*/|{_POWER_OF_TEN}|{_LENGTH}|in$|%"
_BRACKETED = re.compile(r"(.*?)(?<![/^*])[(\[]((?:[^()\[\]]|\([^()]*\))*)[)\]]")
"""As in "x (mm)" and "Hb [1/(M cm)]". The brackets of "mua 1/(cm)" are part of its unit."""
_UNBRACKETED = re.compile(
    rf"(.*?)(?:^|[\s_,]+(?:in[\s_]+)?|(?=/))((?:{_UNIT_START}).*)", re.IGNORECASE
)
"""As in "x_mm", "x/mm", "x in µm" and "mua per cm"."""
_UNIT_CELL = re.compile(
    rf"[(\[].*[)\]]|(?:{_UNIT_START})\S*(?:\s\S+)?|a\.?\s?u\.?|od|deg(?:rees)?|°|[-–]*",
    re.IGNORECASE,
)
_SCALING = re.compile(rf"{_POWER_OF_TEN}|[×*/]\s*\d|\bx\s*10+\b|m-1|/", re.IGNORECASE)
_SLASH_IN_NAME = re.compile(rf"^(?:1_|per|inv)(?={_LENGTH})", re.IGNORECASE)
"""As in mua_1_cm and mua_percm, from programs that allow no slash in a name."""
_NOISE = re.compile(r"[(\[].*")


@dataclass(frozen=True)
class Heading:
    """What stands above a column."""

    text: str
    """As it was typed."""
    name: str
    """Its words before any unit or remark, in lower case and one space apart."""
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Heading":
        """Split a heading. A factor outside its unit stays with that, which then fails to parse."""
        plain = in_plain_characters(text)
        parts = _BRACKETED.fullmatch(plain) or _UNBRACKETED.fullmatch(plain)
        before, unit = parts.groups() if parts else (plain, "")
        if scaling := _SCALING.search(before):
            before, unit = before[: scaling.start()], plain[scaling.start() :]
        words = re.findall(r"[^\W_]+['′]?", _NOISE.sub("", before).lower())
        unit = _SLASH_IN_NAME.sub("1/", unit)
        return cls(text, " ".join(words), re.sub(r"^in\s+", "", unit.replace("_", " ").strip()))

    def factor(self, wanted: str) -> float | None:
        """What turns the column into a length or an inverse length; None if it is neither.

        Letter case does not matter, but for the M of mol/L in a heading that is not all capitals.
        """
        is_molar = re.search(r"(?<![a-zA-Z])[mnuμ]?M(?![a-zA-Z])", self.unit)
        if wanted == "1/mm" and is_molar and not self.text.isupper():
            return None
        return self._factor(self.unit.lower(), wanted)

    def factor_as_typed(self, wanted: str) -> float | None:
        """`factor` for a unit in which letter case matters, as it does between mM and mm."""
        return self._factor(self.unit.replace("CM", "cm"), wanted)

    @staticmethod
    def _factor(unit: str, wanted: str) -> float | None:
        """A slash may only part the unit from the name, as in "x/mm" and "mua / cm-1"."""
        return optional_factor(unit, wanted) or optional_factor(unit.removeprefix("/"), wanted)


def starts_with_length(unit: str) -> bool:
    """Whether the text starts with a unit of length or its inverse, as written in lower case."""
    return bool(re.match(rf"(?:{_INVERSE})?{_LENGTH}", unit))


def is_unit_row(cells: list[str]) -> bool:
    """Whether each cell is a unit, a dash or empty."""
    return all(_UNIT_CELL.fullmatch(in_plain_characters(cell)) for cell in cells)


def with_unit(name: str, unit: str) -> str:
    """The heading that a name and the unit in the row below it make."""
    unit = unit.strip("-–")
    if not unit:
        return name
    return f"{name} {unit}" if unit.startswith(("(", "[")) else f"{name} ({unit})"
