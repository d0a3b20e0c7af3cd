"""Listing, in a function's docstring, the keywords that it takes as ``**settings``."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from .base import Settings

Function = TypeVar("Function", bound=Callable[..., Any])
_NEXT_SECTION = re.compile(r"^(?:Returns|Raises|Notes|References|Examples)\n-+$|\Z", re.MULTILINE)
_WIDTH = 92


def lists_settings(
    settings: type[Settings], *, without: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    """Add the section "Other Parameters", with each field's default and description.

    Fields that are named arguments of the function, or are in `without`, are left out.
    """

    def decorate(function: Function) -> Function:
        named = inspect.signature(function).parameters
        lines = ["Other Parameters", "----------------"]
        for name, field in settings.model_fields.items():
            if name not in named and name not in without:
                default = (
                    "optional" if field.default in (None, (), {}) else f"default {field.default!r}"
                )
                lines.append(f"{name} : {default}")
                lines += textwrap.wrap(
                    field.description or "", _WIDTH, initial_indent="    ", subsequent_indent="    "
                )
        section = "\n".join(lines) + "\n\n"
        text = inspect.cleandoc(function.__doc__ or "") + "\n\n"
        function.__doc__ = _NEXT_SECTION.sub(lambda found: section + found[0], text, 1).rstrip()
        return function

    return decorate
