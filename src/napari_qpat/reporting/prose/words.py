"""Lists, numbers and settings as they stand in a sentence."""

from collections.abc import Collection, Iterable
from typing import Any

from ...data.provenance import Step
from ...pipeline.steps import OF_THE_COMPUTER, STEPS
from ...settings.display import read_display

_MOST_LISTED = 12


def listed(words: Iterable[str]) -> str:
    """As in "a, b and c". Empty ones are left out."""
    words = [word for word in words if word]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def numbers(values: Iterable[float], unit: str, what: str) -> str:
    """As in "700 and 850 nm", or of many "71 wavelengths from 660 to 1000 nm"."""
    values = list(values)
    if len(values) > _MOST_LISTED:
        return f"{len(values)} {what} from {min(values):g} to {max(values):g} {unit}".strip()
    return f"{listed(f'{value:g}' for value in values)} {unit}".strip()


def joined(*sentences: str) -> str:
    """Those of some sentences that are not empty, as one text."""
    return " ".join(filter(None, sentences))


def continuing(text: str) -> str:
    """A sentence or a title as it goes on after other words. Symbols keep their case."""
    return text[0].lower() + text[1:] if text[1:2].islower() else text


def settings_of(step: Step) -> dict[str, Any]:
    """A step's settings, with today's default for any that its release did not have."""
    defaults = STEPS[step.name].settings().model_dump(mode="json") if step.name in STEPS else {}
    return defaults | step.settings


def other_settings(step: Step, said: Collection[str]) -> str:
    """A sentence on whatever differs from its default and has not been `said`."""
    if step.name not in STEPS:
        return ""
    kind, clauses = STEPS[step.name].settings, []
    defaults = kind().model_dump(mode="json")
    for name, value in step.settings.items():
        if name in (*said, *OF_THE_COMPUTER) or value == defaults.get(name, value):
            continue
        field = kind.model_fields[name]
        text = f"{_value(value)} {read_display(field).unit}".strip()
        clauses.append(f"“{field.title or name}” was {text}")
    return f"Unlike by default, {listed(clauses)}." if clauses else ""


def _value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return listed(map(_value, value))
    if isinstance(value, dict):
        return "given"
    return f"{value:g}" if isinstance(value, float) else str(value)
